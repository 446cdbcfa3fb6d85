"""Arrays on the command line: `x=[4,9]`, `w=w.npy` and `inputs.npz` going in; text and `.npz` files coming out."""

from __future__ import annotations

import ast
import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from tfc.dialects.core import ArgumentError, Array, bf16, type_of
from tfc.dialects.core.types import is_bfloat16
from tfc.driver.files import read_bytes, write_files

ARRAY_SUFFIXES = (".npy", ".npz")
MAX_PRINTED = 1000

_WORDS: dict[str, complex] = {"true": True, "false": False, "inf": math.inf, "infinity": math.inf, "nan": math.nan}
_WORDS |= {"infj": complex(0, math.inf), "nanj": complex(0, math.nan)}
_DAMAGE = (ValueError, OSError, EOFError, OverflowError, MemoryError, RuntimeError, SyntaxError, TypeError)


def read_assignments(words: Sequence[str]) -> dict[str, Any]:
    """The value that each `NAME=VALUE` gives, and every array of each `FILE.npz`."""
    values: dict[str, Any] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals and not word.lower().endswith(".npz"):
            raise click.UsageError(f"expected NAME=VALUE or a .npz file, as in x=[4,9] or w=w.npy; found {word!r}")
        found = {name.strip(): _value(name, text)} if equals else _read_arrays(Path(word), "")
        for repeated in values.keys() & found.keys():
            raise click.UsageError(f"'{repeated}' is given twice")
        values.update(found)
    return values


def _value(name: str, text: str) -> Any:
    if text.lower().endswith(ARRAY_SUFFIXES):
        arrays = _read_arrays(Path(text).expanduser(), name)
        if name not in arrays and len(arrays) != 1:
            raise ArgumentError(f"{text} has no array '{name}'; it has {', '.join(arrays) or 'none'}")
        return arrays[name] if name in arrays else next(iter(arrays.values()))
    try:
        return _literal(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        expected = "a number, true or false, a list such as [[1,2],[3,4]], or a .npy file"
        fix = f"; put quotes round a list with spaces: '{name}=[1, 2]'" if text.endswith(",") else ""
        raise ArgumentError(f"the value of '{name}' must be {expected}; found {text[:80]!r}{fix}") from None


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.Constant(int() | float() | complex() as number):
            return number
        case ast.Name(word) if word.lower() in _WORDS:
            return _WORDS[word.lower()]
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant() | ast.Name() as operand):
            return -_literal(operand) if isinstance(sign, ast.USub) else _literal(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            real, imaginary = _literal(left), _literal(right)
            if isinstance(real, int | float) and isinstance(imaginary, complex):
                return complex(real, -imaginary.imag if isinstance(sign, ast.Sub) else imaginary.imag)
    raise ValueError


def _read_arrays(path: Path, name: str) -> dict[str, Array]:
    """The arrays of a `.npz` file, or the one of a `.npy` file under `name`."""
    contents = io.BytesIO(read_bytes(path))
    try:
        loaded = np.load(contents, allow_pickle=False)
        arrays = {name: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        # NumPy saves bfloat16 as pairs of raw bytes.
        return {key: array.view(bf16.numpy) if array.dtype == "V2" else array for key, array in arrays.items()}
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        reason = "it is not an array of numbers, and pickles are never read" if "pickle" in str(error) else error
        raise ArgumentError(f"cannot read {path}: {reason}") from None


def rank_of(value: Any) -> int:
    if isinstance(value, list):
        return 1 + (rank_of(value[0]) if value else 0)
    return int(np.ndim(value))


def describe(name: str, array: Array) -> str:
    """`name = values`, in the form that the command line reads. A large array is cut short, and shows its type."""
    prefix = f"{name} = "
    formats: Any = {"all": lambda number: str(number).lower().strip("()")}
    text = np.array2string(array, 110, separator=", ", prefix=prefix, formatter=formats, threshold=MAX_PRINTED)
    return prefix + text + ("" if 0 < array.size <= MAX_PRINTED else f"  // {type_of(array)}")


def save(path: Path, arrays: Mapping[str, Array]) -> None:
    """These files have no name for bfloat16, so it is saved as float32."""
    arrays = {name: x.astype(np.float32) if is_bfloat16(x.dtype) else x for name, x in arrays.items()}
    contents = io.BytesIO()
    if path.suffix.lower() == ".npy":
        np.save(contents, next(iter(arrays.values())))
    else:
        # `np.savez` takes names as keywords, so it cannot save a result named "file".
        with zipfile.ZipFile(contents, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    write_files({path: contents.getvalue()})
