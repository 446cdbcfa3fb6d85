"""The verifier. It checks that:

1. every value is defined once, before its uses, and is used only in its region or those inside it;
2. the same holds for the value behind each symbol in a type or an attribute;
3. each op's operands, attributes and regions satisfy its type rule, and its results have the types that it gives;
4. what an op names in the module, such as a variable or a function, is as its definition demands;
5. a function takes and returns tensors, under distinct argument names.
"""

from __future__ import annotations

from collections.abc import Iterable

from tfc.dialects.core.builder import place
from tfc.dialects.core.diagnostics import Location, VerifyError
from tfc.dialects.core.ir import Function, Module, Op, Region, Value, sizes_in
from tfc.dialects.core.rewriter import declared_type
from tfc.dialects.core.sizes import symbols


def verify(module: Module) -> None:
    """Raises `VerifyError` at the first broken rule."""
    for function in module.functions.values():
        _check_signature(function)
        _Verifier(module).region(function.body, depth=0)


def _check_signature(function: Function) -> None:
    body = function.body
    if len(set(function.argument_names)) != len(body.arguments):
        raise VerifyError(f"each argument of @{function.name} needs a name of its own", body.location)
    for values, location in ((body.arguments, body.location), (body.results, body.end)):
        for value in values:
            if value.is_list:
                raise VerifyError(f"a function takes and returns tensors, found {value.type}", location)


class _Verifier:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.visible: set[Value] = set()
        self.defined: set[Value] = set()

    def region(self, region: Region, depth: int) -> None:
        self.define(region.arguments, region.location)
        for op in region.ops:
            self.use([*op.operands, *op.size_inputs()], op.location)
            for inner in op.regions:
                self.region(inner, depth + 1)
            try:
                self.types(op)
                if op.definition.verify:
                    op.definition.verify(op, self.module, depth)
            except VerifyError as error:
                raise place(error, op.definition, op.location) from None
            self.define(op.results, op.location)
        self.use(region.results, region.end)
        self.visible.difference_update(region.arguments, *(op.results for op in region.ops))

    def define(self, values: Iterable[Value], location: Location) -> None:
        for value in values:
            if value in self.defined:
                raise VerifyError(f"%{value.name or 'value'} is defined twice", location)
            self.defined.add(value)
            self.visible.add(value)
            self.use([symbol.value for size in sizes_in(value.type) for symbol in symbols(size)], location)

    def use(self, values: Iterable[Value], location: Location) -> None:
        for value in values:
            if value not in self.visible:
                fault = "outside the region that defines it" if value in self.defined else "where it is not defined"
                notes = [("it is defined here", value.location)]
                raise VerifyError(f"%{value.name or 'value'} is used {fault}", location, notes)

    def types(self, op: Op) -> None:
        op.definition.normalise(op.attrs)
        inferred, _ = op.definition.infer(op)
        found = [declared_type(result) for result in op.results]
        if found != list(inferred):
            raise VerifyError(f"the results should be {list(inferred)}, found {found}")
