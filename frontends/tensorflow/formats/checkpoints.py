"""Reads tensors from a checkpoint: an index with shards of data, or the self-contained files of before 2017."""

from __future__ import annotations

import filecmp
import functools
import glob
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tfc.dialects.core import Array, LoadError, Location, suggest
from tfc.dialects.core.weights import immutable
from tfc.frontends.tensorflow.formats.attributes import from_bytes, known_shape, listed_values, numpy_type
from tfc.frontends.tensorflow.formats.objects import ROOT, ObjectGraph
from tfc.frontends.tensorflow.formats.schema import new_message
from tfc.frontends.tensorflow.formats.sorted_tables import checksum, read_table, read_varints

PART = "#"
_FILE_ENDING = re.compile(r"(\.index|(\.data)?-[\d?]{5}-of-[\d?]{5})$")
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
Part = tuple[tuple[slice, ...], Array]


class Checkpoint:
    """`path` is a prefix, one of its files, or a folder whose `checkpoint` file names the prefix.

    It may end in `#` and the path of an object, and then only what that object holds counts.
    """

    def __init__(self, path: Path) -> None:
        given, is_divided, part = str(path).rpartition(PART)
        path, part = (Path(given), part) if is_divided and not (path.is_dir() or exists(_prefix(path))) else (path, "")
        with _reading(path):
            self.prefix = _latest(path) if path.is_dir() else _prefix(path)
            self.is_bundle = (index := Path(f"{self.prefix}.index")).is_file()
            self._entries: dict[bytes, bytes] = {}
            self._listed: dict[str, Any] = {}
            for file in [index] if self.is_bundle else _old_files(self.prefix):
                self._entries |= read_table(file.read_bytes())
                header = _parse("BundleHeader" if self.is_bundle else "SavedSlices", self._entries.pop(b"", b""))
                if self.is_bundle and header.endianness:
                    raise LoadError("it was written on a big-endian machine, which is not supported")
                self._shards = header.num_shards if self.is_bundle else 0
                self._listed |= {} if self.is_bundle else {saved.name: saved for saved in header.meta.tensor}
        if (root := self.objects.find(part) if part else ROOT) is None:
            paths = [*self.objects.paths().values()][1:]
            hint = suggest(part, paths) or f"; it has {', '.join(paths[:8]) or 'none'}"
            raise LoadError(f"the checkpoint has no object '{part}'{hint}", Location(str(path)))
        self.root: int = root

    def __contains__(self, key: str) -> bool:
        return key.encode() in self._entries if self.is_bundle else key in self._listed

    def read(self, key: str) -> Array:
        with _reading(self.prefix, f"'{key}' in "):
            if not self.is_bundle:
                return self._read_listed(key)
            entry = self._entry(key.encode())
            if not entry.slices:
                return self._array(entry)
            parts = [(_box(part), self._array(self._entry(_slice_key(key, part)))) for part in entry.slices]
            return _assemble(known_shape(entry.shape), parts)

    def shape(self, key: str) -> tuple[int, ...]:
        with _reading(self.prefix, f"'{key}' in "):
            return known_shape((self._entry(key.encode()) if self.is_bundle else self._listed[key]).shape)

    def are_equal(self, key: str, other: str) -> bool:
        return key == other or np.array_equal(self.read(key), self.read(other), equal_nan=True)

    @functools.cached_property
    def objects(self) -> ObjectGraph:
        """Empty, unless TensorFlow 2 wrote the checkpoint."""
        if not self.is_bundle or _OBJECT_GRAPH not in self:
            return ObjectGraph()
        with _reading(self.prefix):
            content = self._content(self._entry(_OBJECT_GRAPH.encode()))
            return ObjectGraph(_parse("ObjectGraph", content[read_varints(content, 0, 1)[1] + 4 :]).nodes)

    def _entry(self, key: bytes) -> Any:
        if key not in self._entries:
            raise LoadError("a part of it is missing")
        return _parse("BundleEntry", self._entries[key])

    def _content(self, entry: Any) -> bytes:
        shard = Path(f"{self.prefix}.data-{entry.shard_id:05}-of-{self._shards:05}")
        if not 0 <= entry.offset <= entry.offset + entry.size <= shard.stat().st_size:
            raise LoadError(f"{shard.name} is cut short")
        with shard.open("rb") as file:
            file.seek(entry.offset)
            return file.read(entry.size)

    def _array(self, entry: Any) -> Array:
        dtype, content = numpy_type(entry.dtype), self._content(entry)
        if checksum(content) != entry.checksum:
            raise LoadError("its data is damaged: it does not match its checksum")
        return immutable(from_bytes(content, dtype, known_shape(entry.shape)))

    @functools.cached_property
    def _saved_slices(self) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        for content in self._entries.values():
            saved = _parse("SavedSlices", content).data
            found.setdefault(saved.name, []).append(saved)
        return found

    def _read_listed(self, key: str) -> Array:
        dtype, saved = numpy_type(self._listed[key].type), self._saved_slices.get(key, [])
        parts = [(_box(part.slice), listed_values(part.data, dtype)) for part in saved]
        return _assemble(known_shape(self._listed[key].shape), parts)


@contextmanager
def _reading(path: Path, subject: str = "") -> Iterator[None]:
    try:
        yield
    except (LoadError, OSError, ValueError, DecodeError, text_format.ParseError) as error:
        reason = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
        raise LoadError(f"cannot read {subject}the checkpoint: {reason}", Location(str(path))) from None


def _parse(kind: str, content: bytes) -> Any:
    return new_message(kind).FromString(content)


def exists(prefix: Path) -> bool:
    return os.path.isfile(f"{prefix}.index") or os.path.isfile(prefix) or bool(_old_shards(prefix))


def _prefix(path: Path) -> Path:
    return Path(_FILE_ENDING.sub("", str(path)))


def _old_shards(prefix: Path) -> list[Path]:
    return sorted(map(Path, glob.glob(f"{glob.escape(str(prefix))}-{'[0-9]' * 5}-of-{'[0-9]' * 5}")))


def _old_files(prefix: Path) -> list[Path]:
    if prefix.is_file():
        return [prefix]
    if not (shards := _old_shards(prefix)):
        raise LoadError(f"there is no {prefix.name}.index; give the prefix of the files, such as model.ckpt-100")
    count = int(shards[0].name[-5:])
    if shards != [Path(f"{prefix}-{shard:05}-of-{count:05}") for shard in range(count)]:
        raise LoadError(f"it has {count} shards, found {', '.join(shard.name for shard in shards[:8])}")
    return shards


def _latest(folder: Path) -> Path:
    """The prefix that the folder's `checkpoint` file names. If the folder has moved, its start is out of date."""
    text = (folder / "checkpoint").read_text(encoding="utf-8-sig")
    state = text_format.Parse(text, new_message("CheckpointState"), allow_unknown_field=True)
    written = str(state.model_checkpoint_path)
    recorded = _prefix(Path(written.replace("\\", "/")))
    is_absolute, parts = bool(PureWindowsPath(written).anchor), recorded.parts
    # A relative path starts at the folder, or at the working directory of then, and so leads through the folder.
    starts = [at for at in range(1, len(parts)) if is_absolute or parts[at - 1] == folder.resolve().name]
    # Where this very file still lies on the path, that is the folder that it was written for.
    starts = [at for at in starts if is_absolute and _has_same_state(folder, Path(*parts[:at]))][-1:] or starts
    for prefix in (folder / recorded, *(folder.joinpath(*parts[at:]) for at in starts)):
        if exists(prefix):
            return prefix
    raise LoadError(f"its 'checkpoint' file names {written}, which is not there; give the prefix of the files instead")


def _has_same_state(folder: Path, other: Path) -> bool:
    try:
        return filecmp.cmp(folder / "checkpoint", other / "checkpoint", shallow=False)
    except OSError:
        return False


def _box(part: Any) -> tuple[slice, ...]:
    return tuple(slice(e.start, e.start + e.length) if e.HasField("length") else slice(None) for e in part.extent)


def _assemble(shape: tuple[int, ...], parts: Sequence[Part]) -> Array:
    if not parts or sum(values.size for _, values in parts) != math.prod(shape):
        raise LoadError(f"its parts do not make up the shape {list(shape)}")
    whole = np.zeros(shape, parts[0][1].dtype)
    for box, values in parts:
        whole[box[: whole.ndim]] = values.reshape(whole[box[: whole.ndim]].shape)
    return whole


def _slice_key(name: str, part: Any) -> bytes:
    """The key of one part of a partitioned variable, in an encoding that sorts as its numbers do."""

    def signed(number: int) -> bytes:
        length = max(number, ~number).bit_length() // 7 + 1
        return ((number ^ ((1 << length) - 1) << 7 * length) % (1 << 8 * length)).to_bytes(length)

    numbers = [n for extent in part.extent for n in (extent.start, extent.length if extent.HasField("length") else -1)]
    rank = bytes([1, len(part.extent)]) if part.extent else b"\0"
    return b"\0" + name.encode() + b"\0\1" + rank + b"".join(map(signed, numbers))
