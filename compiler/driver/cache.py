"""Compiled objects on disk, by a key that covers all that went into them.

An entry appears whole or not at all, so processes can share the folder. Trouble with it only costs a compile.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import tempfile
from pathlib import Path

import llvmlite
import numpy as np
import platformdirs
import xxhash

from tfc import backends, dialects, lowering
from tfc.dialects.core import Function, ListType, Module, Poly, Region, Symbol, TensorType, Value
from tfc.dialects.core.sizes import spell

MAX_BYTES = 2 << 30
MAX_ENTRIES = 2000
OWN_FILE = re.compile(r"[0-9a-f]{64}\.(o|\w+\.part)")
"""The folder is the user's choice, so nothing else in it is ever removed."""


def folder() -> Path:
    return Path(os.environ.get("TFC_CACHE_DIR") or platformdirs.user_cache_dir("tfc"))


def key(module: Module, *options: object) -> str:
    fingerprint = _Fingerprint()
    fingerprint.add(_own_code(), llvmlite.__version__, np.__version__, options, tuple(module.variables.items()))
    for function in module.functions.values():
        fingerprint.add(function.name, function.argument_names, function.result_names)
        fingerprint.add_region(function.body)
    return fingerprint.digest.hexdigest()


def read(key: str) -> bytes | None:
    path = folder() / f"{key}.o"
    with contextlib.suppress(OSError):
        os.utime(path)
    try:
        return path.read_bytes()
    except OSError:
        return None


def write(key: str, image: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, partial = tempfile.mkstemp(".part", f"{key}.", folder())
        try:
            with open(handle, "wb") as file:
                file.write(image)
            os.replace(partial, folder() / f"{key}.o")
        finally:
            Path(partial).unlink(missing_ok=True)
        _evict()


def _evict() -> None:
    """Removes the entries that were used longest ago, until the rest are within the limits."""
    entries = [(entry.stat(), entry.path) for entry in os.scandir(folder()) if OWN_FILE.fullmatch(entry.name)]
    total = 0
    for count, (status, path) in enumerate(sorted(entries, key=lambda entry: -entry[0].st_mtime_ns), 1):
        total += status.st_size
        if total > MAX_BYTES or count > MAX_ENTRIES:
            Path(path).unlink(missing_ok=True)


@functools.cache
def _own_code() -> str:
    layers = [Path(layer.__path__[0]) for layer in (backends, dialects, lowering)]
    paths = [path for layer in (Path(__file__).parent, *layers) for path in layer.rglob("*.py")]
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(paths))).hexdigest()


class _Fingerprint:
    """A hash of the IR, which is much quicker than printing it. Locations count, since messages quote them."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.numbers: dict[Value | None, int] = {}

    def add(self, *items: object) -> None:
        self.digest.update(ascii(self.plain(items)).encode())

    def add_region(self, region: Region) -> None:
        self.add(len(region.ops), *((value, value.type) for value in region.arguments))
        for op in region.ops:
            results = tuple((value, value.type) for value in op.results)
            self.add(op.name, op.operands, tuple(op.attrs.items()), results, len(op.regions), str(op.location))
            for inner in op.regions:
                self.add_region(inner)
        self.add(*region.results)

    def plain(self, item: object) -> object:
        """Something whose `repr` tells all that matters of the item."""
        match item:
            case str() | int():
                return item
            case tuple():
                return [self.plain(part) for part in item]
            case Value():
                return self.number(item)
            case TensorType():
                return item.dtype, self.plain(item.shape)
            case ListType():
                return "list", self.plain(item.element)
            case Poly():
                return (spell(item, self.symbol),)
            case Function():
                return item.name
            case np.ndarray():
                contents = np.ascontiguousarray(item).reshape(-1).view(np.uint8)
                return item.dtype.str, item.shape, xxhash.xxh3_128_hexdigest(contents.data)
        return item

    def number(self, value: Value | None) -> int:
        return self.numbers.setdefault(value, len(self.numbers))

    def symbol(self, symbol: Symbol) -> str:
        return f"{symbol.name}%{self.number(getattr(symbol, 'value', None))}.{symbol.axis}"
