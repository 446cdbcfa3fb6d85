"""What an object file says of itself, so that it can be checked and run without its source.

The manifest starts the object's read-only data: a magic string, the format's version, the length of the text, a
SHA-256 of the rest of the file, and then JSON. The weights follow it.
"""

from __future__ import annotations

import hashlib
import json
import struct
from dataclasses import dataclass

from tfc.backends.signature import Parameter, Signature
from tfc.dialects.core import LoadError
from tfc.dialects.core.types import DTYPES

FORMAT_VERSION = 2
"""Covers this layout, the exported routines, and the parts of the runtime's structures that the loader touches.

Earlier versions still load. Version 1 can neither trim a context nor share a variable.
"""

MAGIC = b"\x89tfc\0object\0\r\n\x1a\n"
HEAD = struct.Struct("<16sII")
DIGEST_BYTES = 32


def cached_parameter(number: int) -> Parameter:
    """How the runtime lists a cached value. It needs only its address."""
    return Parameter(f"tfc.cached.{number}", DTYPES["u8"], ())


@dataclass(frozen=True)
class Manifest:
    signature: Signature
    prefix: str
    """Empty for a bundle, which has no C interface."""
    platform: str
    cpu: str
    polls: bool
    """Whether it has loops, which can be told to stop."""
    guard_pages: bool
    writes_variables: bool = True
    cached: int = 0
    """How many values it computes from its weights and keeps."""
    version: int = FORMAT_VERSION

    def encode(self) -> bytes:
        """With a blank digest, which `sealed` fills."""
        signature = self.signature
        groups = (signature.arguments, signature.results, signature.variables)
        listed = [[(each.name, str(each.dtype), each.shape) for each in group] for group in groups]
        text = json.dumps({**vars(self), "signature": [signature.name, *listed]}).encode()
        return HEAD.pack(MAGIC, FORMAT_VERSION, len(text)) + bytes(DIGEST_BYTES) + text

    @staticmethod
    def read(image: bytes) -> Manifest:
        """Refuses all but an intact object. LLVM would end the process on a damaged one."""
        start = image.find(MAGIC)
        digest_start = start + HEAD.size
        text_start = digest_start + DIGEST_BYTES
        if start < 0 or len(image) < text_start:
            raise LoadError("expected an object file written by `tfc compile`, found something else")
        _, version, length = HEAD.unpack_from(image, start)
        if not 1 <= version <= FORMAT_VERSION:
            raise LoadError(f"expected format version {FORMAT_VERSION}, found {version}; compile it again")
        if image[digest_start:text_start] != _digest(memoryview(image), digest_start):
            raise LoadError("the file is damaged, or was linked or stripped; use the .o file as `tfc compile` wrote it")
        fields = json.loads(image[text_start : text_start + length])
        name, *listed = fields.pop("signature")
        groups = [tuple(Parameter(key, DTYPES[dtype], tuple(shape)) for key, dtype, shape in group) for group in listed]
        return Manifest(Signature(name, *groups), **fields | {"version": version})


def sealed(first: bytes | bytearray, *rest: bytes | memoryview) -> bytes:
    """Joins the pieces of an image, and fills in the digest of the manifest that the first one holds."""
    view, start = memoryview(first), first.find(MAGIC) + HEAD.size
    return b"".join([view[:start], _digest(view, start, *rest), view[start + DIGEST_BYTES :], *rest])


def _digest(first: memoryview, digest_start: int, *rest: bytes | memoryview) -> bytes:
    digest = hashlib.sha256()
    for piece in (first[:digest_start], first[digest_start + DIGEST_BYTES :], *rest):
        digest.update(piece)
    return digest.digest()
