"""Joins a generated function to the runtime, and exports the routines that C and Python call."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tfc.backends.llvm.code import NULL, Int, Reg, Unit, word
from tfc.backends.llvm.object.assembly import Assembly
from tfc.backends.llvm.object.manifest import Manifest, cached_parameter
from tfc.backends.llvm.object.services import EXPORTS, SERVICES, VARIABLE_EXPORTS
from tfc.backends.llvm.runtime import context, failures, guard, heap
from tfc.backends.llvm.runtime.layout import WORD, Record
from tfc.backends.llvm.runtime.routine import COLD, INLINE, Routine, Steps
from tfc.backends.signature import Parameter, Signature
from tfc.dialects.core import CompileError, Module, Shape, Size
from tfc.dialects.func import count_cached, writes_variables, written_variables


def assemble(
    unit: Unit, body: Reg, module: Module, prefix: str = "tfc", guard_pages: bool = False, has_weights: bool = True
) -> Assembly:
    """Completes a unit in which `body` is the module's only function.

    With no prefix it exports nothing, and its image is a bundle for this process. Without
    `has_weights` it lacks the values of its variables, and the loader must share them with it before any call.
    """
    function, target = module.entry(), unit.target
    signature = Signature.of(module, function)
    used = set(re.findall(r"@rt\.\w+", "\n".join(unit.definitions.values())))
    if guard_pages:
        guard.replace_heap(unit)
        prefix = prefix or "tfc"
    for service in SERVICES:
        if service.name in used:
            (service.define if prefix or service.attributes == INLINE else service.declare)(unit)
    _Tables(unit).define(body, signature, module, is_private=bool(prefix), has_weights=has_weights)
    if prefix:
        _export(unit, signature, prefix)
    traits = failures.poll.name in used, guard_pages, writes_variables(function), count_cached(function)
    return Assembly(unit, Manifest(signature, prefix, target.platform, target.instructions, *traits))


def _export(unit: Unit, signature: Signature, prefix: str) -> None:
    exports = {**EXPORTS, **(VARIABLE_EXPORTS if signature.variables else {})}
    exports |= {call_name(signature): _call(signature), trim_name(signature): heap.trim}
    defined = {f"@{prefix}_{name}": (routine, routine.define(unit)) for name, routine in exports.items()}
    for symbol, (routine, address) in defined.items():
        if symbol in unit.definitions:
            raise CompileError(f"{symbol[1:]} is a function of the C library; choose another --prefix")
        unit.definitions[symbol] = f"{symbol} = alias {routine.returns} ({', '.join(routine.parameters)}), {address}"


def identifier(name: str) -> str:
    """Letters, digits and single underscores, in place of any text."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", name))


def call_name(signature: Signature) -> str:
    """The name of the C function that runs the program, after the prefix."""
    name = identifier(signature.name) or "main"
    return f"{name}_" if name in (*EXPORTS, *VARIABLE_EXPORTS, "context") else name


def trim_name(signature: Signature) -> str:
    return "trim_" if call_name(signature) == "trim" else "trim"


def _call(signature: Signature) -> Routine:
    """The call as C makes it, with a parameter for each tensor."""

    def write(code: Steps, handle: Reg, *tensors: Reg) -> Reg:
        listed = code.stack("ptr", len(tensors))
        for index, tensor in enumerate(tensors):
            code.store(tensor, code.offset(listed, "ptr", index))
        return context.call(code, handle, listed)

    return Routine("@rt.main", "i32", ("ptr",) * (1 + len(signature.arguments) + len(signature.results)), COLD, write)


class _Tables:
    """The constants that describe a program to the runtime: `Program`, `Slot` and `Axis`."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.slots: list[Int] = []
        self.count = 0
        self.binders: dict[Size, tuple[int, str]] = {}

    def define(self, body: Reg, signature: Signature, module: Module, is_private: bool, has_weights: bool) -> None:
        function = module.entry()
        written, cached = written_variables(function), count_cached(function)
        for parameter, argument in zip(signature.arguments, function.body.arguments):
            self.add_slot("argument", parameter, argument.shape)
        for parameter, value in zip(signature.variables, module.variables.values()):
            data = self.unit.array(value) if has_weights else NULL
            initial = self.constant(f"@rt.initial.{self.count}", [data, *value.shape])
            self.add_slot("variable", parameter, value.shape, initial, is_weight=parameter.name not in written)
        for number in range(cached):
            self.add_slot("variable", cached_parameter(number), ())
        for parameter in signature.results:
            self.add_slot("result", parameter, ())
        counts = len(signature.arguments), len(signature.variables) + cached, len(signature.results)
        self.constant(context.PROGRAM.name, [body, *counts, self.constant("@rt.slots", self.slots), cached], is_private)

    def add_slot(
        self, role: str, parameter: Parameter, shape: Shape, initial: Reg = NULL, is_weight: bool = False
    ) -> None:
        string = self.unit.string
        label = f"{role} '{parameter.name}'".replace("{}", "{ }")
        axes: list[Int] = []
        for axis, size in enumerate(shape):
            place = self.count * Record.SIZE + Record.SHAPE.offset + axis * WORD
            message = f"{label}: expected {parameter.type}, found size {{}} on axis {axis}"
            if isinstance(size, int):
                axes += [size, place, string(message)]
            else:
                source, binder = self.binders.setdefault(size, (place, label))
                axes += [-1, source, NULL if source == place else string(f"{message}, but {size} is {{}} in {binder}")]
        self.slots += [
            string(parameter.name) if role == "variable" else NULL,
            len(parameter.shape),
            parameter.dtype.bytes,
            self.constant(f"@rt.axes.{self.count}", axes),
            initial,
            string(f"{label}: expected {parameter.type}, found a null pointer"),
            string(f"{label}: the size {{}} on axis {{}} is negative or too large") if shape else NULL,
            int(is_weight),
        ]
        self.count += 1

    def constant(self, name: str, fields: Sequence[Int], is_private: bool = True) -> Reg:
        if not fields:
            return NULL
        words = [word(field) for field in fields]
        types, values = ", ".join(each.type for each in words), ", ".join(map(str, words))
        self.unit.definitions[name] = f"{name} = {'private ' * is_private}constant {{{types}}} {{{values}}}"
        return Reg("ptr", name)
