"""Runs LLVM's passes."""

from __future__ import annotations

from typing import Any

from llvmlite.binding.newpassmanagers import NewPassManager


def run_once(manager: Any, module: Any, builder: Any) -> None:
    """Frees the manager afterwards. Its own `close` would not: it inherits an empty `_dispose` ahead of this one."""
    try:
        manager.run(module, builder)
    finally:
        NewPassManager._dispose(manager)
        manager.detach()
