"""Reads the sorted tables that checkpoints are kept in, which are LevelDB's."""

from __future__ import annotations

from collections.abc import Iterator

import cramjam
import google_crc32c

from tfc.dialects.core import LoadError

MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER_BYTES = 48
_SNAPPY = 1
_MAX_COMPRESSION = 32
_MAX_KEY_BYTES = 4096


def checksum(content: bytes) -> int:
    """The masked CRC-32C."""
    crc: int = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_varints(content: bytes, start: int, count: int) -> tuple[list[int], int]:
    """The numbers, and where they end."""
    numbers = []
    for _ in range(count):
        piece = content[start : start + 10]
        length = next((position + 1 for position, byte in enumerate(piece) if byte < 0x80), 0)
        if not length:
            raise LoadError("a number in it is cut short")
        numbers.append(sum((byte & 0x7F) << 7 * position for position, byte in enumerate(piece[:length])))
        start += length
    return numbers, start


def read_table(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key with its value."""
    if len(content) < _FOOTER_BYTES or not content.endswith(MAGIC):
        raise LoadError("it is cut short, or is not a checkpoint")
    (_, _, *index), _ = read_varints(content, len(content) - _FOOTER_BYTES, 4)
    end = 0
    for _, handle in _entries(_block(content, *index)):
        (start, size), _ = read_varints(handle, 0, 2)
        if start < end:
            raise LoadError("its blocks overlap")
        end = start + size
        yield from _entries(_block(content, start, size))


def _block(content: bytes, start: int, size: int) -> bytes:
    block, stored = content[start : start + size + 1], content[start + size + 1 : start + size + 5]
    if len(block) != size + 1 or checksum(block) != int.from_bytes(stored, "little"):
        raise LoadError("a block of it does not match its checksum")
    if block[-1] != _SNAPPY:
        return block[:-1]
    try:
        if cramjam.snappy.decompress_raw_len(block[:-1]) <= _MAX_COMPRESSION * size:
            return bytes(cramjam.snappy.decompress_raw(block[:-1]))
    except cramjam.DecompressionError:
        pass
    raise LoadError("a block of it cannot be decompressed")


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key shares a start with the one before it. The block ends in a list of offsets, then their number."""
    end, start, key = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1), 0, b""
    while start < end:
        (shared, own, size), start = read_varints(block, start, 3)
        if shared + own > _MAX_KEY_BYTES:
            raise LoadError(f"a name in it is longer than {_MAX_KEY_BYTES} bytes")
        key = key[:shared] + block[start : start + own]
        yield key, block[start + own : start + own + size]
        start += own + size
