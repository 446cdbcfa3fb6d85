"""Runs the statements of one call."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import numpy as np

from tfc.dialects.core import TraceError, Value, i64
from tfc.frontends.python.context import refuse
from tfc.frontends.python.operands import cast, lift
from tfc.frontends.python.script.flow.boxes import present
from tfc.frontends.python.script.flow.branches import branch
from tfc.frontends.python.script.flow.iteration import iteration
from tfc.frontends.python.script.flow.loops import RUNNING, HasEffects, Loop
from tfc.frontends.python.script.interpreter.expressions import OPERATORS, Expressions
from tfc.frontends.python.script.interpreter.scopes import Scope
from tfc.frontends.python.script.library import containers, operators
from tfc.frontends.python.script.library.attributes import read_attribute, write_attribute
from tfc.frontends.python.script.library.calls import call
from tfc.frontends.python.script.objects.values import DEAD, UNBOUND, Conflict, Exit, Flow
from tfc.frontends.python.script.state import Variable, fail
from tfc.frontends.python.script.syntax.liveness import Names, binds
from tfc.frontends.python.script.syntax.source import Definition
from tfc.frontends.python.tracer import Tracer

REFUSED: dict[type[ast.AST], str] = {
    ast.Try: "`try` cannot be compiled, since a failure ends the whole call; test for the case beforehand",
    ast.With: "`with` can be compiled only for np.errstate; move it around the call",
    ast.Match: "`match` cannot be compiled; write it with `if` and `elif`",
    ast.ClassDef: "a class cannot be defined in compiled code; define it outside the function",
}


class Statements(Expressions):
    def __init__(self, definition: Definition, scope: Scope, is_library: bool) -> None:
        super().__init__(definition, scope, is_library)
        self.liveness = definition.liveness
        self.flow, self.result = Variable("the exit", RUNNING), Variable("the result", DEAD)
        self.statement: ast.stmt | None = None

    def run(self) -> Any:
        self.block(self.definition.body)
        result = self.result.load()
        if isinstance(result, Conflict):
            raise result.error()
        return result

    def live_values(self) -> Iterator[Any]:
        """What the variables hold that may be read after the statement that is running."""
        live = self.liveness.after[self.statement] | self.liveness.always if self.statement else self.scope.variables
        return (variable.load() for name, variable in self.scope.variables.items() if name in live)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for position, statement in enumerate(statements):
            if self.flow.load().possible != {Exit.NONE}:
                with self.at(statement):
                    rest = partial(self._resume, statements[position:])
                    return Loop(self.flow).if_running(rest, partial(self._tidy_after, statements[-1]))
            self.statement = statement
            with self.at(statement):
                self._execute(statement)
        return None

    def _resume(self, statements: Sequence[ast.stmt]) -> None:
        self.result.store(DEAD)
        self.block(statements)

    def _keep(self, live: Names) -> None:
        """Marks every other variable as dead, so that paths which meet here need not agree on it."""
        for name, variable in self.scope.variables.items():
            if name not in live and name not in self.liveness.always and variable.load() is not DEAD:
                variable.store(DEAD)

    def _tidy_after(self, statement: ast.stmt) -> None:
        targets = self.liveness.targets[statement]
        live = {Exit.NONE: self.liveness.after[statement], Exit.BREAK: targets.after_break}
        live[Exit.CONTINUE] = targets.after_continue
        self._keep(frozenset().union(*(live.get(exit, ()) for exit in self.flow.load().possible)))

    def _execute(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign():
                value = self.evaluate(node.value)
                for target in node.targets:
                    self.assign(target, value)
            case ast.AugAssign():
                self._augment(node.target, partial(operators.in_place, OPERATORS[type(node.op)]), node.value)
            case ast.AnnAssign():
                if node.value:
                    self.assign(node.target, self.evaluate(node.value))
            case ast.Expr():
                self.evaluate(node.value)
            case ast.If():
                branch(self.test(node.test), *(partial(self._side, node, side) for side in (node.body, node.orelse)))
            case ast.For():
                self._for(node)
            case ast.While():
                self._while(node)
            case ast.Return():
                self.result.store(self.evaluate(node.value))
                self.flow.store(Flow.of(Exit.RETURN))
            case ast.Break() | ast.Continue():
                self.flow.store(Flow.of(Exit.BREAK if isinstance(node, ast.Break) else Exit.CONTINUE))
            case ast.Assert():
                holds = operators.truth(operators.negated(operators.as_bool(self.test(node.test))))
                branch(holds, partial(self._raise, "AssertionError", node.msg, ast.unparse(node.test)))
            case ast.Raise(exc=ast.Call(args=[message, *_]) as made):
                self._raise(ast.unparse(made.func), message, "")
            case ast.Raise(exc=ast.expr() as made):
                fail(ast.unparse(made).removesuffix("()"))
            case ast.FunctionDef():
                decorators, function = list(map(self.evaluate, node.decorator_list)), self.make_function(node)
                for decorator in reversed(decorators):
                    function = call(decorator, [function], {})
                self.scope.store(node.name, function)
            case ast.Delete():
                for target in node.targets:
                    self._delete(target)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.With() if all(self._sets_error_state(item) for item in node.items):
                self.block(node.body)
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                pass
            case _:
                raise refuse(REFUSED.get(type(node), "this statement cannot be compiled"))

    def _side(self, node: ast.stmt, statements: Sequence[ast.stmt]) -> None:
        self.block(statements)
        self._tidy_after(node)

    def _augment(self, target: ast.expr, combine: Callable[[Any, Any], Any], operand: ast.expr) -> None:
        if isinstance(target, ast.Subscript):
            owner, index = self.evaluate(target.value), self.evaluate(target.slice)
            old = operators.read(owner, index)
            new = combine(old, self.evaluate(operand))
            if new is not old or not operators.holds_in_place(owner, old):
                operators.write(owner, index, new)
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value)
            old = read_attribute(owner, target.attr)
            if (new := combine(old, self.evaluate(operand))) is not old:
                write_attribute(owner, target.attr, new)
        elif isinstance(target, ast.Name):
            self.assign(target, combine(self.scope.load(target.id), self.evaluate(operand)))

    def _loop(self, node: ast.For | ast.While) -> Loop:
        assigned = [self.scope.variables[name] for name in sorted(binds(node)) if name in self.scope.variables]
        return Loop(self.flow, assigned, partial(self._keep, self.liveness.at_head[node]))

    def _trip(self, node: ast.For | ast.While, loop: Loop) -> None:
        self._resume(node.body)
        self.flow.store(self.flow.load().resumed(Exit.CONTINUE))
        loop.tidy()

    def _for(self, node: ast.For) -> None:
        loop = self._loop(node)

        def trip(item: Any) -> None:
            self.assign(node.target, item)
            self._trip(node, loop)

        iteration(self.evaluate(node.iter)).each(loop, trip)
        flow = self.flow.load()
        self._finish(node, Exit.NONE in flow.possible and operators.truth(flow.code == 0))

    def _while(self, node: ast.While) -> None:
        loop = self._loop(node)
        if isinstance(node.test, ast.Constant) and node.test.value:
            self._until_exit(loop, partial(self._trip, node, loop))
            return self._finish(node, False)
        with suppress(HasEffects):
            loop.conditional(partial(self.test, node.test), partial(self._trip, node, loop))
            return self._finish(node, operators.truth(self.flow.load().code == 0))
        has_ended = Variable("the loop's end", False)

        def end() -> None:
            has_ended.store(True)
            self.flow.store(Flow.of(Exit.BREAK))
            loop.tidy()

        self._until_exit(loop, lambda: branch(self.test(node.test), partial(self._trip, node, loop), end))
        return self._finish(node, operators.truth(has_ended.load()))

    def _until_exit(self, loop: Loop, trip: Callable[[], None]) -> None:
        loop.conditional(None, trip)
        if len((flow := self.flow.load()).possible) > 1:
            self.flow.store(flow.without(Exit.NONE))

    def _finish(self, node: ast.For | ast.While, has_ended: Value | bool) -> None:
        """Ends a `break`, and runs the `else` of a loop that was not left early."""
        self.flow.store(self.flow.load().resumed(Exit.BREAK))

        def otherwise() -> None:
            self.flow.store(RUNNING)
            self._side(node, node.orelse)

        if node.orelse:
            branch(has_ended, otherwise, partial(self._tidy_after, node))

    def _raise(self, kind: str, message: ast.expr | None, default: str) -> NoReturn:
        """Fails with the message. Of run-time values it can show integers; for others it has their source."""
        text, shown = "", list[Value]()
        for part in message.values if isinstance(message, ast.JoinedStr) else [message] if message else []:
            try:
                value = self.evaluate(part.value if isinstance(part, ast.FormattedValue) else part)
                if isinstance(value, Tracer) and value.dtype.kind in "iu" and value.value.constant is None:
                    text, shown = text + "{}", [*shown, cast(lift(value), i64)]
                else:
                    text += str(operators.text_argument(self.evaluate(part)))
            except TraceError:
                text += ast.unparse(part)
        fail(f"{kind}: {text or default}", *shown)

    def _delete(self, target: ast.expr) -> None:
        if isinstance(target, ast.Name):
            self.scope.store(target.id, UNBOUND)
        elif isinstance(target, ast.Subscript):
            containers.delete_item(present(self.evaluate(target.value)), self.evaluate(target.slice))
        else:
            raise refuse("only a variable or an item can be deleted")

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                module = importlib.import_module(alias.name)
                self.scope.store(*((alias.asname, module) if alias.asname else _top_package(alias.name)))
            else:
                module = __import__(node.module or "", self.scope.outer.globals, None, [alias.name], node.level)
                self.scope.store(alias.asname or alias.name, read_attribute(module, alias.name))

    def _sets_error_state(self, item: ast.withitem) -> bool:
        """Compiled code has no floating-point warnings to silence."""
        made = item.context_expr
        if not isinstance(made, ast.Call) or self.evaluate(made.func) is not np.errstate:
            return False
        return all(self.evaluate(keyword.value) != "raise" for keyword in made.keywords)


def _top_package(name: str) -> tuple[str, Any]:
    top = name.partition(".")[0]
    return top, importlib.import_module(top)
