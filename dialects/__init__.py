"""The IR and its dialects. Importing this package registers every op."""

from tfc.dialects import (
    ad,
    batch,
    func,
    image,
    kernel,
    linalg,
    lists,
    nn,
    quant,
    random,
    scans,
    scf,
    signal,
    sorting,
    special,
    tensor,
)
from tfc.dialects.core import REGISTRY

BUILT_IN = frozenset(REGISTRY.values())
"""Any other op was defined outside tfc."""

__all__ = [
    "ad",
    "batch",
    "func",
    "image",
    "kernel",
    "linalg",
    "lists",
    "nn",
    "quant",
    "random",
    "scans",
    "scf",
    "signal",
    "sorting",
    "special",
    "tensor",
]
