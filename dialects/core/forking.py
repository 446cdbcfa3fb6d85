"""Keeps a child of `fork` working, although the other threads, and whatever they were doing, do not exist in it."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

no_fork = threading.RLock()
"""A fork waits while another thread holds this. An import inside a function needs it: a child would wait for ever for
a module that was half loaded."""

_locks: list[Any] = [no_fork]
_methods: dict[int, weakref.WeakMethod[Callable[[], None]]] = {}


def hold_during_fork(lock: Any) -> None:
    """Makes each fork wait for a re-entrant lock, whose holders must not wait for `no_fork`."""
    with no_fork:
        _locks.append(lock)


def after_fork(method: Callable[[], None]) -> None:
    """Calls a bound method in each child, without keeping its object alive."""
    reference = weakref.WeakMethod(method, lambda dead: _methods.pop(id(dead)))
    _methods[id(reference)] = reference


def _acquire() -> None:
    for lock in _locks:
        lock.acquire()


def _release() -> None:
    for lock in reversed(_locks):
        lock.release()


def _in_child() -> None:
    _release()
    for reference in list(_methods.values()):
        if method := reference():
            method()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_in_child)
