"""NumPy's functions, on traced values. Importing this package fills the dispatch tables."""

from tfc.frontends.python.numpy import (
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
