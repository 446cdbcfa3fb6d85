"""Sorting, searching, the greatest elements and the distinct ones."""

from tfc.dialects.sorting.counting import ranks
from tfc.dialects.sorting.distinct import is_in, populations, runs, slice_runs, unique, unique_slices
from tfc.dialects.sorting.search import searchsorted
from tfc.dialects.sorting.sort import argsort, lexsort, sort
from tfc.dialects.sorting.top import top_indices

__all__ = [
    "argsort",
    "is_in",
    "lexsort",
    "populations",
    "ranks",
    "runs",
    "searchsorted",
    "slice_runs",
    "sort",
    "top_indices",
    "unique",
    "unique_slices",
]
