"""Evaluates expressions, and assigns to targets."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from tfc.dialects.core import Error, TraceError, Value, VerifyError
from tfc.frontends.python.context import refuse
from tfc.frontends.python.script.boundary import known, plain
from tfc.frontends.python.script.flow.boxes import new_list
from tfc.frontends.python.script.flow.branches import branch
from tfc.frontends.python.script.flow.iteration import Body, Generated, collect, indexed, iteration, known_items
from tfc.frontends.python.script.flow.loops import Loop
from tfc.frontends.python.script.interpreter.scopes import ClauseScope, Scope
from tfc.frontends.python.script.library import builtins, containers, operators
from tfc.frontends.python.script.library.attributes import read_attribute, write_attribute
from tfc.frontends.python.script.library.calls import call
from tfc.frontends.python.script.objects.values import Box
from tfc.frontends.python.script.state import Cell, fail, state
from tfc.frontends.python.script.syntax.liveness import binds
from tfc.frontends.python.script.syntax.source import Definition

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


class Expressions:
    def __init__(self, definition: Definition, scope: Scope, is_library: bool) -> None:
        self.definition, self.scope = definition, scope
        self.is_library = is_library
        """Whether this is tfc's own code, whose work is put down to the line that called it."""

    def make_function(self, node: ast.FunctionDef | ast.Lambda) -> Any:
        raise NotImplementedError

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Gives the node's place to the ops and the errors that come of it."""
        trace = state().trace
        before = trace.place, trace.builder.location
        if not self.is_library:
            trace.place = trace.builder.location = self.definition.file.locate(node)
        try:
            yield
        except VerifyError as error:
            raise TraceError(error.message, trace.here(), error.notes) from None
        except Error:
            raise
        except (ArithmeticError, LookupError) as error:
            # These depend on values, so the path that has them may well never be taken.
            fail(f"{type(error).__name__}: {error}")
        except (TypeError, ValueError, AttributeError, ImportError) as error:
            if trace.refusal and trace.refusal.location == trace.place:
                raise trace.refusal from None
            raise refuse(f"{type(error).__name__}: {error}") from error
        finally:
            trace.place, trace.builder.location = before

    def evaluate(self, node: ast.expr | None) -> Any:
        if node is None or isinstance(node, ast.Constant):
            return node and node.value
        with self.at(node):
            return self._evaluate(node)

    def _evaluate(self, node: ast.expr) -> Any:
        evaluate = self.evaluate
        match node:
            case ast.Name():
                return self.scope.load(node.id)
            case ast.BinOp():
                return operators.binary(OPERATORS[type(node.op)], evaluate(node.left), evaluate(node.right))
            case ast.Subscript():
                return operators.read(evaluate(node.value), evaluate(node.slice))
            case ast.Attribute():
                return read_attribute(evaluate(node.value), node.attr)
            case ast.Call():
                function, args, kwargs = evaluate(node.func), self._items(node.args), self._keywords(node.keywords)
                with state().along(node):
                    return call(function, args, kwargs)
            case ast.UnaryOp(op=ast.Not()):
                return operators.negated(operators.as_bool(self.test(node.operand)))
            case ast.UnaryOp():
                return operators.unary(OPERATORS[type(node.op)], evaluate(node.operand))
            case ast.Compare():
                return self._chain(evaluate(node.left), list(zip(node.ops, node.comparators)))
            case ast.BoolOp():
                return self._short_circuit(node, node.values, evaluate)
            case ast.IfExp():
                return branch(self.test(node.test), partial(evaluate, node.body), partial(evaluate, node.orelse))
            case ast.Slice():
                return slice(evaluate(node.lower), evaluate(node.upper), evaluate(node.step))
            case ast.Tuple():
                return tuple(self._items(node.elts))
            case ast.List():
                return self._list(node.elts)
            case ast.Set():
                return builtins.to_set(tuple(self._items(node.elts)))
            case ast.Dict():
                return Box(Cell(self._entries(node)), dict)
            case ast.ListComp():
                return collect(self._generator(node.generators, node.elt))
            case ast.SetComp():
                return builtins.to_set(self._generator(node.generators, node.elt))
            case ast.DictComp():
                pair = ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node)
                return self._dict_of(self._generator(node.generators, pair))
            case ast.GeneratorExp():
                return self._generator(node.generators, node.elt).once()
            case ast.Lambda():
                return self.make_function(node)
            case ast.NamedExpr():
                self.assign(node.target, value := evaluate(node.value))
                return value
            case ast.JoinedStr():
                return "".join(map(evaluate, node.values))
            case ast.FormattedValue():
                value = operators.text_argument(evaluate(node.value))
                converted = CONVERSIONS[node.conversion](value) if node.conversion in CONVERSIONS else value
                return format(converted, evaluate(node.format_spec) or "")
        raise refuse(f"`{ast.unparse(node):.60}` cannot be compiled")

    def test(self, node: ast.expr) -> Value | bool:
        """The truth of an expression. In `a and b` the two may then be of any kinds."""
        with self.at(node):
            if isinstance(node, ast.BoolOp):
                as_bool = operators.as_bool
                return operators.truth(self._short_circuit(node, node.values, lambda part: as_bool(self.test(part))))
            return operators.truth(self.evaluate(node))

    def _short_circuit(self, node: ast.BoolOp, parts: Sequence[ast.expr], evaluate: Callable[[ast.expr], Any]) -> Any:
        value = evaluate(parts[0])
        if len(parts) == 1:
            return value
        sides = [lambda: self._short_circuit(node, parts[1:], evaluate), lambda: value]
        return branch(operators.truth(value), *(sides if isinstance(node.op, ast.And) else sides[::-1]))

    def _chain(self, left: Any, links: Sequence[tuple[ast.cmpop, ast.expr]]) -> Any:
        (operator, _), right = links[0], self.evaluate(links[0][1])
        if isinstance(operator, ast.Is | ast.IsNot):
            result = operators.identical(left, right)
        elif isinstance(operator, ast.In | ast.NotIn):
            result = operators.contains(right, left)
        else:
            result = operators.compare(OPERATORS[type(operator)], left, right)
        if isinstance(operator, ast.IsNot | ast.NotIn):
            result = operators.negated(result)
        if len(links) == 1:
            return result
        return branch(operators.truth(result), lambda: self._chain(right, links[1:]), lambda: result)

    def _items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items = []
        for node in nodes:
            items += known_items(self.evaluate(node.value)) if isinstance(node, ast.Starred) else [self.evaluate(node)]
        return items

    def _list(self, nodes: Sequence[ast.expr]) -> Box:
        if not any(isinstance(node, ast.Starred) for node in nodes):
            return new_list(self._items(nodes))
        made = new_list()
        for node in nodes:
            name, given = ("extend", node.value) if isinstance(node, ast.Starred) else ("append", node)
            with state().along(node):
                containers.method(made, name, self.evaluate(given))
        return made

    def _keywords(self, keywords: Sequence[ast.keyword]) -> dict[str, Any]:
        found: dict[Any, Any] = {}
        for keyword in keywords:
            value = self.evaluate(keyword.value)
            found |= containers.entries(value) if keyword.arg is None else {keyword.arg: value}
        return found

    def _entries(self, node: ast.Dict) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values):
            if key is None:
                found |= containers.entries(self.evaluate(value))
            else:
                name = known(plain(self.evaluate(key)))
                found[name] = self.evaluate(value)
        return found

    def _dict_of(self, pairs: Generated) -> Box:
        made = Box(Cell({}), dict)
        pairs.each(Loop.alone(), lambda pair: containers.write_item(made, *pair))
        return made

    def _generator(self, clauses: Sequence[ast.comprehension], element: ast.expr) -> Generated:
        inner = copy.copy(self)
        inner.scope = ClauseScope(binds(*(clause.target for clause in clauses)), self.scope)
        outermost = iteration(self.evaluate(clauses[0].iter))

        def run(loop: Loop, body: Body, unrolls: int, position: int = 0) -> None:
            if position == len(clauses):
                return body(inner.evaluate(element))
            clause = clauses[position]

            def filtered(tests: Sequence[ast.expr]) -> None:
                if not tests:
                    return run(loop, body, unrolls, position + 1)
                return branch(inner.test(tests[0]), partial(filtered, tests[1:]))  # type: ignore[no-any-return]

            def trip(item: Any) -> None:
                inner.assign(clause.target, item)
                filtered(clause.ifs)

            with inner.at(clause.target):
                return (iteration(inner.evaluate(clause.iter)) if position else outermost).each(loop, trip, unrolls)

        return Generated(run)

    def assign(self, target: ast.expr, value: Any) -> None:
        with self.at(target):
            match target:
                case ast.Name():
                    self.scope.store(target.id, value)
                case ast.Subscript():
                    operators.write(self.evaluate(target.value), self.evaluate(target.slice), value)
                case ast.Attribute():
                    write_attribute(self.evaluate(target.value), target.attr, value)
                case ast.Tuple() | ast.List():
                    self._unpack(target.elts, value)

    def _unpack(self, targets: Sequence[ast.expr], value: Any) -> None:
        star = next((at for at, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if star is None:
            items = known_items(value, len(targets))
        else:
            whole, after = collect(value), len(targets) - star - 1
            ends = [containers.read_item(whole, at) for at in (*range(star), *range(-after, 0))]
            if star + after:
                containers.position(star + after - 1, indexed(whole).count)
            items = [*ends[:star], containers.read_item(whole, slice(star, -after or None)), *ends[star:]]
        for target, item in zip(targets, items):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)
