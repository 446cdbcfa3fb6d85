"""Copies of an array with elements picked, left out or put in."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfc.dialects import tensor
from tfc.frontends.python.context import refuse
from tfc.frontends.python.dispatch import implements
from tfc.frontends.python.numpy.creation import arange, ones, zeros
from tfc.frontends.python.numpy.indexing import take
from tfc.frontends.python.operands import along, array_of, broadcast, choose, lift, promote, require, to_shape
from tfc.frontends.python.tracer import Tracer, from_size


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    flags = array_of(condition)
    if flags.ndim != 1:
        raise refuse(f"the condition must be a vector, found {flags.value.type}")
    return np.take(array_of(a), np.flatnonzero(flags), axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return compress(array_of(condition).ravel(), arr)


@implements(np.choose)
def choose_(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    choose("mode", mode, "raise", "wrap", "clip")
    which, *options = map(Tracer, broadcast(lift(a), *promote(*choices)))
    picks: Any = take(arange(len(options)), which, mode=mode)
    if mode == "raise":
        require(np.all(which >= 0), "a choice must not be negative")
    return np.take_along_axis(np.stack(options), picks[None], 0)[0]


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    x, axis = along(lift(arr), axis)
    whole = from_size(x.shape[axis])
    if isinstance(obj, slice) or lift(obj).rank:
        return compress(ones(whole, bool).at[obj].set(False), Tracer(x), axis)
    # Without one element, the size is known.
    places, gone = arange(whole - 1), arange(whole)[obj]
    require((obj >= -whole) & (obj < whole), "the index to delete is out of range")
    return np.take(Tracer(x), places + (places >= gone), axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    x, axis = along(lift(arr), axis)
    old: Any = Tracer(tensor.move_axis(x, axis, 0))
    whole, new = old.shape[0], array_of(values, old.dtype)
    places: Any = arange(whole)[obj] if isinstance(obj, slice) else array_of(obj)
    if places.ndim > 1 or places.dtype.kind not in "iu":
        raise refuse(f"the places to insert at must be an integer, a vector of them or a slice: {places.value.type}")
    require((places >= -whole) & (places <= whole), "a place to insert at is out of range")
    places = np.where(places < 0, places.astype(int) + whole, places.astype(int))
    new = new[(None,) * (x.rank - new.ndim)]
    is_several = bool(places.ndim)
    new = np.moveaxis(new, axis, 0) if is_several else new
    # One place takes all the values.
    count = np.where(places.size == 1, new.shape[0], places.size)
    places = array_of(np.broadcast_to(places, count))
    if is_several:
        order = np.argsort(places, kind="stable")
        places = places.at[order].add(arange(count))
    else:
        places = places + arange(count)
    kept = np.flatnonzero(ones(whole + count, bool).at[places].set(False))
    joined: Any = zeros((whole + count, *old.shape[1:]), old.dtype).at[kept].set(old).at[places].set(new)
    return np.moveaxis(joined, 0, axis)


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    flat, shape = array_of(a).ravel(), to_shape(new_shape)
    places = arange(zeros(new_shape).size) % np.maximum(flat.size, 1)
    # An empty array is resized with zeros.
    return Tracer(tensor.reshape(np.pad(flat, (0, 1))[places].value, shape=shape))


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    choose("trim", trim.lower(), "fb", "bf", "f", "b")
    x = array_of(filt)
    if x.ndim != 1:
        raise refuse(f"np.trim_zeros can be traced only for a vector, found {x.value.type}")
    places = arange(x.size)
    first = np.min(places, where=x != 0, initial=x.size) if "f" in trim.lower() else None
    last = np.max(places + 1, where=x != 0, initial=0) if "b" in trim.lower() else None
    return x[first:last]
