"""Sorting, searching, the greatest elements and the distinct ones."""

from tfc.dialects.sorting.distinct import is_in, populations, unique, unique_slices
from tfc.dialects.sorting.search import searchsorted
from tfc.dialects.sorting.sort import argsort
from tfc.dialects.sorting.top import top_indices

__all__ = ["argsort", "is_in", "populations", "searchsorted", "top_indices", "unique", "unique_slices"]
