"""NumPy's functions, on traced values. Importing this package fills the dispatch tables."""

from tfc.frontends.python.numpy import (
    complex_numbers,
    creation,
    editing,
    elementwise,
    grids,
    histograms,
    indexing,
    joining,
    linalg,
    products,
    reductions,
    series,
    shapes,
    sorting,
    statistics,
    ufuncs,
)

__all__ = [
    "complex_numbers",
    "creation",
    "editing",
    "elementwise",
    "grids",
    "histograms",
    "indexing",
    "joining",
    "linalg",
    "products",
    "reductions",
    "series",
    "shapes",
    "sorting",
    "statistics",
    "ufuncs",
]
