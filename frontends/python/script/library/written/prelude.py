"""The builtins, the methods of lists, `math`, and the NumPy functions that take lists or functions."""

from __future__ import annotations

from typing import Any

import numpy as np


def total(iterable: Any, /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


def product(iterable: Any, /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def exact_total(iterable: Any) -> Any:
    """`math.fsum`, by Shewchuk's method: the partial sums do not overlap, so none of them rounds."""
    partials: list[float] = []
    for item in iterable:
        high, kept = float(item), 0
        for position in range(len(partials)):
            high, low = _two_sum(high, partials[position])
            if low != 0 and low == low:
                partials[kept] = low
                kept += 1
        partials = [*partials[:kept], high]
    return total(partials, 0.0)


def _two_sum(a: float, b: float) -> tuple[float, float]:
    high = a + b
    return high, (b - (high - a) if abs(a) >= abs(b) else a - (high - b))


def reduce(function: Any, iterable: Any, *initial: Any) -> Any:
    items = [*initial, *iterable]
    result = items[0]
    for item in items[1:]:
        result = function(result, item)
    return result


def any_of(iterable: Any) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(iterable: Any) -> bool:
    return not any(not item for item in iterable)


def extreme(is_greatest: bool, iterable: Any, key: Any, default: tuple[Any, ...]) -> Any:
    best: Any = None
    for item in iterable:
        rank = item if key is None else key(item)
        if best is None or (rank > best[0] if is_greatest else rank < best[0]):
            best = (rank,) if key is None else (rank, item)
    if best is None:
        if not default:
            raise ValueError("max() or min() was given nothing to choose from")
        return default[0]
    return best[-1]


def mapped(function: Any, *iterables: Any) -> Any:
    return (function(*items) for items in zip(*iterables))


def filtered(function: Any, iterable: Any) -> Any:
    return (item for item in iterable if (item if function is None else function(item)))


def ordered(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    items = list(iterable)[::-1] if reverse else list(iterable)
    if not items:
        return items
    ranks = items if key is None else [key(item) for item in items]
    order = np.arange(len(items))
    # A stable sort by each field of a tuple, from the last to the first.
    for field in reversed(tuple(range(len(ranks[0])))) if isinstance(ranks[0], tuple) else [None]:
        column = np.array([rank if field is None else rank[field] for rank in ranks])
        order = order[np.argsort(column[order], stable=True)]
    return [items[at] for at in (order[::-1] if reverse else order)]


def contains(container: Any, wanted: Any) -> bool:
    return any(item == wanted for item in container)


def compare_sequences(compare: Any, left: Any, right: Any) -> Any:
    for a, b in zip(left, right):
        if a != b:
            return compare(a, b)
    return compare(len(left), len(right))


def repeated(items: list[Any], count: int) -> list[Any]:
    return [item for _ in range(count) for item in items]


def extend(items: list[Any], others: Any) -> None:
    for item in list(others):
        items.append(item)


def insert(items: list[Any], index: int, item: Any) -> None:
    items[index:index] = [item]


def remove(items: list[Any], wanted: Any) -> None:
    items.pop(items.index(wanted))


def index(items: Any, wanted: Any) -> int:
    for position, item in enumerate(items):
        if item == wanted:
            return position
    raise ValueError("the item is not in the list")


def count(items: Any, wanted: Any) -> int:
    return sum(1 for item in items if item == wanted)


def reverse(items: list[Any]) -> None:
    items[:] = items[::-1]


def sort(items: list[Any], *, key: Any = None, reverse: bool = False) -> None:
    items[:] = sorted(items, key=key, reverse=reverse)


def spliced(items: list[Any], span: slice, others: Any) -> list[Any]:
    taken = range(len(items))[span]
    return [*items[: taken.start], *others, *items[max(taken.start, taken.stop) :]]


def to_list(array: Any) -> Any:
    return [to_list(row) for row in array] if np.ndim(array) else array.item()


def concatenate(arrays: Any, axis: int = 0) -> Any:
    parts = [np.moveaxis(np.asarray(array), axis, 0) for array in arrays]
    joined, end = np.empty((sum(len(part) for part in parts), *parts[0].shape[1:]), parts[0].dtype), 0
    for part in parts:
        if part.shape[1:] != joined.shape[1:]:
            raise ValueError("the arrays must agree in size on every axis but the one that they are joined along")
        joined[end : end + len(part)] = part
        end += len(part)
    return np.moveaxis(joined, 0, axis).copy()


def stack(arrays: Any, axis: int = 0) -> Any:
    return np.moveaxis(np.array(arrays), 0, axis).copy()


def vstack(arrays: Any) -> Any:
    return concatenate([np.atleast_2d(array) for array in arrays])


def hstack(arrays: Any) -> Any:
    return concatenate([np.atleast_1d(array) for array in arrays], int(np.ndim(arrays[0]) > 1))


def column_stack(arrays: Any) -> Any:
    return concatenate([array if np.ndim(array) > 1 else np.reshape(array, (-1, 1)) for array in arrays], 1)


def gcd(*integers: int) -> int:
    a = 0
    for integer in integers:
        b = abs(int(integer))
        while b:
            a, b = b, a % b
    return a


def lcm(*integers: int) -> int:
    a = 1
    for b in integers:
        a = a // gcd(a, b) * abs(int(b)) if a and b else 0
    return a


def isqrt(n: int) -> int:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(np.sqrt(float(n)))
    return root - 1 if root and root > n // root else root + (root + 1 <= n // (root + 1))


def perm(n: int, k: int | None = None) -> int:
    if n < 0 or (k is not None and k < 0):
        raise ValueError("the arguments must not be negative")
    result = int(k is None or k <= n)
    for step in range(result * (n if k is None else k)):
        result *= int(n) - step
    return result


def comb(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("the arguments must not be negative")
    result = int(k <= n)
    for step in range(1, min(k, n - k) + 1):
        shared = gcd(result, step)  # Dividing first keeps every product within the result.
        result = result // shared * ((int(n) - step + 1) // (step // shared))
    return result


def modular_power(base: int, exponent: int, modulus: int) -> int:
    if exponent < 0:
        raise ValueError("a negative exponent with a modulus cannot be compiled")
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        exponent >>= 1
        base = base * base % modulus if exponent else base
    return result


def bit_length(n: int) -> int:
    n, bits = abs(n), 0
    while n:
        n, bits = n >> 1, bits + 1
    return bits


def bit_count(n: int) -> int:
    n, bits = abs(n), 0
    while n:
        n, bits = n & (n - 1), bits + 1
    return bits


def is_integer(x: float) -> bool:
    return x % 1 == 0


def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    gap = abs(a - b)
    return bool(a == b or (gap < np.inf and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol)))


def hypot(*coordinates: Any) -> float:
    length = 0.0
    for coordinate in coordinates:
        length = float(np.hypot(length, float(coordinate)))
    return length


def dist(p: Any, q: Any) -> float:
    length = 0.0
    for a, b in zip(p, q, strict=True):
        length = hypot(length, float(a) - float(b))
    return length


def polar(z: Any) -> tuple[float, float]:
    return abs(complex(z)), float(np.angle(complex(z)))


def rect(r: float, phi: float) -> complex:
    return complex(r * np.cos(float(phi)), r * np.sin(float(phi)))


def first(iterator: Any, *default: Any) -> Any:
    for item in iterator:
        return item
    if not default:
        raise StopIteration("the iterator is empty")
    return default[0]


def fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = np.array(list(iter), dtype)
    if len(items) < count:
        raise ValueError("the iterator is too short")
    return items[: count if count >= 0 else len(items)].copy()


def vectorised(function: Any, dtype: Any, *arrays: Any) -> Any:
    spread = np.broadcast_arrays(*arrays)
    results = [function(*items) for items in zip(*[np.ravel(array) for array in spread])]
    return np.array(results, dtype).reshape(np.shape(spread[0]))
