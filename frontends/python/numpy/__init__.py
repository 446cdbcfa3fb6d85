"""NumPy's functions, on traced values. Importing this package fills the dispatch tables."""

from tfc.frontends.python.numpy import (
    complex_numbers,
    creation,
    elementwise,
    indexing,
    joining,
    linalg,
    products,
    reductions,
    shapes,
    sorting,
    ufuncs,
)

__all__ = [
    "complex_numbers",
    "creation",
    "elementwise",
    "indexing",
    "joining",
    "linalg",
    "products",
    "reductions",
    "shapes",
    "sorting",
    "ufuncs",
]
