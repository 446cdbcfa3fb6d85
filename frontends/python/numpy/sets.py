"""Distinct values, and sets of them. The sizes of the results are known only at run time."""

from __future__ import annotations

from collections import namedtuple
from typing import Any

import numpy as np

from tfc.dialects import scans, sorting, tensor
from tfc.dialects.core import Value
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.operands import along, lift, promote_arrays
from tfc.frontends.python.tracer import Tracer

UniqueAllResult = namedtuple("UniqueAllResult", ["values", "indices", "inverse_indices", "counts"])
UniqueCountsResult = namedtuple("UniqueCountsResult", ["values", "counts"])
UniqueInverseResult = namedtuple("UniqueInverseResult", ["values", "inverse_indices"])


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    x, at = along(given := lift(ar), axis)
    firsts, groups = sorting.runs(x, equal_nan) if x.rank == 1 else sorting.slice_runs(x, at)
    inverse = tensor.reshape(groups, shape=given.shape) if axis is None else groups
    extras = (
        (firsts, return_index),
        (inverse, return_inverse),
        (sorting.populations(groups, firsts.shape[0]), return_counts),
    )
    values, *others = map(Tracer, [tensor.gather(x, firsts, axis=at), *(extra for extra, wanted in extras if wanted)])
    return (values, *others) if others else values


@implements(np.unique_all)
def unique_all(x: Any) -> UniqueAllResult:
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


@implements(np.unique_counts)
def unique_counts(x: Any) -> UniqueCountsResult:
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


@implements(np.unique_inverse)
def unique_inverse(x: Any) -> UniqueInverseResult:
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


@implements(np.unique_values)
def unique_values(x: Any) -> Any:
    return unique(x, equal_nan=False)


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Tracer:
    x, members = promote_arrays([element, test_elements])
    found = tensor.reshape(sorting.is_in(tensor.flatten(x), tensor.flatten(members)), shape=x.shape)
    return Tracer(~found if invert else found)


def _kept(x: Any, mask: Tracer) -> Value:
    return tensor.gather(tensor.flatten(lift(x)), scans.nonzero(tensor.flatten(mask.value)))


def _joined(*parts: Any) -> Tracer:
    return Tracer(tensor.concat(*map(tensor.flatten, promote_arrays(parts)), axis=0))


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(_joined(ar1, ar2))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    first, second = map(Tracer, promote_arrays([ar1, ar2]))
    return unique(Tracer(_kept(first, isin(first, second))))


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tracer:
    first = ar1 if assume_unique else unique(ar1)
    return Tracer(_kept(first, isin(first, ar2, invert=True)))


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return np.sort(_joined(setdiff1d(ar1, ar2, assume_unique), setdiff1d(ar2, ar1, assume_unique)))
