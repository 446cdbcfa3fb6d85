"""Reads and writes whole files, and reports what goes wrong as a `tfc.Error`."""

from __future__ import annotations

import os
import runpy
import sys
import traceback
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfc.dialects.core import Error, LoadError, Location, ParseError, suggest

OBJECTS = (".o", ".obj")
STATIC_LIBRARIES = (".a",)
SHARED_LIBRARIES = (".so", ".dll", ".dylib")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise missing(path) from None
    except (OSError, ValueError) as error:
        raise LoadError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def missing(path: Path) -> LoadError:
    beside = [other.name for other in path.parent.glob("*")]
    return LoadError(f"{path}: no such file{suggest(path.name, beside)}")


def decode(contents: bytes, filename: str) -> str:
    try:
        return contents.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        place = Location(filename, contents.count(b"\n", 0, error.start) + 1)
        fix = "save it as UTF-8, or if it is a TensorFlow graph, give a file whose name ends in .pb"
        raise ParseError(f"text IR must be UTF-8, and this is not; {fix}", place) from None


def run_python_file(path: Path) -> dict[str, Any]:
    """Runs a user's Python file, not as `__main__`, and gives its globals. It can import the modules beside it."""
    read_bytes(path)
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        return runpy.run_path(str(path), run_name=f"<{path.stem}>")
    except Error:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = (lines[-1] if lines else getattr(error, "lineno", 0)) or 0
        cause = traceback.format_exception_only(error)[-1].strip()
        raise LoadError(f"running this file failed: {cause}", Location(str(path), line)) from None
    finally:
        sys.path.remove(folder)


def write_files(files: Mapping[Path, bytes]) -> None:
    """Writes each file under another name and then renames them all, so that a failure leaves no partial file."""
    drafts: dict[Path, Path] = {}
    try:
        for path, contents in files.items():
            if path.exists() and not path.is_file():
                path.write_bytes(contents)  # A device or a pipe cannot be replaced.
            else:
                drafts[path] = path.resolve().with_name(f".{uuid.uuid4().hex}.tmp")
                drafts[path].write_bytes(contents)
        for path, draft in drafts.items():
            draft.replace(path.resolve())
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
    finally:
        for draft in filter(os.path.exists, drafts.values()):
            draft.unlink()
