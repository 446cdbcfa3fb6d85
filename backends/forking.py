"""Lets an object mend itself in a child of `fork`, where the threads that were using it do not exist."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable

_methods: dict[int, weakref.WeakMethod[Callable[[], None]]] = {}


def after_fork(method: Callable[[], None]) -> None:
    """Calls a bound method in each child, without keeping its object alive."""
    reference = weakref.WeakMethod(method, lambda dead: _methods.pop(id(dead)))
    _methods[id(reference)] = reference


def _in_child() -> None:
    for reference in list(_methods.values()):
        if method := reference():
            method()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
