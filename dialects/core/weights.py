"""Arrays that a module and its programs can share, since nothing can change them."""

from __future__ import annotations

import numpy as np

from tfc.dialects.core.types import Array, DType

ALIGNMENT = 64


def immutable(array: Array) -> Array:
    """A contiguous, aligned and read-only array with these elements: this one if it is such, or else a copy."""
    owner = array.base
    is_fixed = isinstance(owner, np.ndarray) and owner.flags.owndata and not owner.flags.writeable
    is_laid_out = array.flags.c_contiguous and array.dtype.isnative and array.ctypes.data % ALIGNMENT == 0
    if is_fixed and is_laid_out and not array.flags.writeable:
        return array
    memory = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, DType.of(array.dtype).numpy, memory, -memory.ctypes.data % ALIGNMENT)
    copy[...] = array
    copy.flags.writeable = memory.flags.writeable = False
    return copy
