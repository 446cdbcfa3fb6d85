"""Tells whoever is watching, such as the progress line, which stage the work has reached."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_watcher: ContextVar[Callable[[str], None] | None] = ContextVar("watcher", default=None)


def announce(stage: str) -> None:
    """The stage lasts until the next is announced."""
    if watcher := _watcher.get():
        watcher(stage)


@contextmanager
def watching(watcher: Callable[[str], None]) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
