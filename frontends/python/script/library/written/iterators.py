"""`itertools`, for items whose number or values are known only at run time."""

from __future__ import annotations

import operator
from typing import Any


def chain(*iterables: Any) -> Any:
    return (item for iterable in iterables for item in iterable)


def repeat(object: Any, times: int) -> Any:
    return (object for _ in range(times))


def compress(data: Any, selectors: Any) -> Any:
    return (item for item, is_kept in zip(data, selectors) if is_kept)


def pairwise(iterable: Any) -> Any:
    items = list(iterable)
    return ((items[at], items[at + 1]) for at in range(len(items) - 1))


def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    totals = [] if initial is None else [initial]
    for item in iterable:
        totals.append((func or operator.add)(totals[-1], item) if totals else item)
    return totals


def takewhile(predicate: Any, iterable: Any) -> Any:
    taken = []
    for item in iterable:
        if not predicate(item):
            break
        taken.append(item)
    return taken


def combinations(iterable: Any, r: int) -> Any:
    items = list(iterable)
    return (tuple(items[at] for at in places) for places in _rising((), r, len(items)))


def _rising(places: tuple[int, ...], more: int, end: int) -> Any:
    if not more:
        return (places,)
    start = places[-1] + 1 if places else 0
    return (whole for at in range(start, end) for whole in _rising((*places, at), more - 1, end))
