"""Where a name leads: to a variable of this function or of one around it, or to something from outside."""

from __future__ import annotations

import builtins
from collections.abc import Iterable
from functools import partial
from types import FunctionType
from typing import Any

from tfc.dialects.core import suggest
from tfc.frontends.python.context import refuse
from tfc.frontends.python.script.objects.values import DEAD, UNBOUND, Conflict, Maybe
from tfc.frontends.python.script.state import Variable, fail, state


class Outer:
    """The globals and closed-over variables of a function that Python made."""

    def __init__(self, function: FunctionType) -> None:
        self.globals = function.__globals__
        self.cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))

    def load(self, name: str) -> Any:
        read = state().surroundings.read
        if name in self.cells:
            return read(partial(getattr, self.cells[name], "cell_contents"), id(self.cells[name]))
        if name in self.globals:
            return read(partial(self.globals.get, name), (id(self.globals), name))
        if not hasattr(builtins, name):
            raise refuse(f"the name `{name}` is not defined{suggest(name, self.globals)}")
        return getattr(builtins, name)

    def store(self, name: str, value: Any) -> None:
        raise refuse(
            f"`{name}` belongs to code outside the compiled function, and cannot be assigned; return the value"
        )


class Scope:
    def __init__(self, names: Iterable[str], parent: Scope | Outer, global_names: Iterable[str] = ()) -> None:
        self.variables = {name: Variable(f"`{name}`", UNBOUND) for name in names}
        self.parent, self.global_names = parent, set(global_names)
        self.outer: Outer = parent if isinstance(parent, Outer) else parent.outer

    def _above(self, name: str) -> Scope | Outer:
        return self.outer if name in self.global_names else self.parent

    def load(self, name: str) -> Any:
        if name not in self.variables:
            return self._above(name).load(name)
        value, unbound = self.variables[name].load(), f"UnboundLocalError: `{name}` has no value yet"
        if isinstance(value, Maybe) and value.otherwise is UNBOUND:
            value = value.require(unbound)
        if value is UNBOUND:
            fail(unbound)
        if isinstance(value, Maybe) and isinstance(value.value, Conflict):
            value = value.value
        if isinstance(value, Conflict):
            raise value.error()
        if value is DEAD:
            raise refuse(f"`{name}` is read by a generator long after that was made; make the generator a list")
        return value

    def store(self, name: str, value: Any) -> None:
        if name in self.variables:
            self.variables[name].store(value)
        else:
            self._above(name).store(name, value)


class ClauseScope(Scope):
    """A comprehension's own variables, which no trip hands to the next."""

    def store(self, name: str, value: Any) -> None:
        if name in self.variables:
            self.variables[name].depth = state().frames[-1].depth
        super().store(name, value)
