"""Reads tensors from a checkpoint: an index with shards of data, or the single file of before 2017."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tfc.dialects.core import Array, LoadError, Location
from tfc.frontends.tensorflow.formats.attributes import from_bytes, known_shape, listed_values, numpy_type
from tfc.frontends.tensorflow.formats.schema import new_message
from tfc.frontends.tensorflow.formats.sorted_tables import checksum, read_table, read_varints

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
Part = tuple[tuple[slice, ...], Array]


class Checkpoint:
    """`path` is a prefix, its `.index` file, or a folder whose `checkpoint` file names the prefix."""

    def __init__(self, path: Path) -> None:
        with _reading(path):
            self.prefix = _latest(path) if path.is_dir() else Path(str(path).removesuffix(".index"))
            self.is_bundle = (index := Path(f"{self.prefix}.index")).is_file()
            if not self.is_bundle and not self.prefix.is_file():
                raise LoadError(f"there is no {index.name}; give the prefix of the files, such as model.ckpt-100")
            self._entries = dict(read_table((index if self.is_bundle else self.prefix).read_bytes()))
            header = _parse("BundleHeader" if self.is_bundle else "SavedSlices", self._entries.pop(b"", b""))
            if self.is_bundle and header.endianness:
                raise LoadError("it was written on a big-endian machine, which is not supported")
            self._shards = header.num_shards if self.is_bundle else 0
            self._listed = {} if self.is_bundle else {saved.name: saved for saved in header.meta.tensor}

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

    @functools.cached_property
    def keys_by_name(self) -> dict[str, str]:
        """TensorFlow 2 keys a variable by its path among objects, and records its name beside that."""
        if not self.is_bundle or _OBJECT_GRAPH not in self:
            return {}
        with _reading(self.prefix):
            content = self._content(self._entry(_OBJECT_GRAPH.encode()))
            objects = _parse("ObjectGraph", content[read_varints(content, 0, 1)[1] + 4 :])
        return {saved.full_name: saved.checkpoint_key for node in objects.nodes for saved in node.attributes}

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
        return from_bytes(content, dtype, known_shape(entry.shape))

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


def _latest(folder: Path) -> Path:
    """The folder may have moved since it was written, so only the last part of the recorded path counts."""
    text = (folder / "checkpoint").read_text(encoding="utf-8-sig")
    state = text_format.Parse(text, new_message("CheckpointState"), allow_unknown_field=True)
    return folder / str(state.model_checkpoint_path).replace("\\", "/").rpartition("/")[2]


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
