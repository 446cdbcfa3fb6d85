"""Which variables may still be read at each point of a function. The others need not be carried or merged."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

Names: TypeAlias = frozenset[str]

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Targets(NamedTuple):
    """What is live where `break` and `continue` lead."""

    after_break: Names = frozenset()
    after_continue: Names = frozenset()


def reads(node: ast.AST) -> Names:
    names = (inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Load))
    return frozenset(names)


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The node and those inside it, without the insides of functions and the targets of comprehensions."""
    yield node
    if not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
        children = [node.iter, *node.ifs] if isinstance(node, ast.comprehension) else ast.iter_child_nodes(node)
        for child in children:
            yield from own_nodes(child)


def binds(*nodes: ast.AST) -> Names:
    """The names that running these nodes may assign."""
    names = set()
    for node in (inner for outer in nodes for inner in own_nodes(outer)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return frozenset(names)


def read_later(body: Sequence[ast.stmt]) -> Names:
    """The names that inner functions and stored generators use, which they may do at any time."""
    nodes = [node for statement in body for node in own_nodes(statement)]
    consumed = {argument for node in nodes if isinstance(node, ast.Call) for argument in node.args}
    lazy = [n for n in nodes if isinstance(n, FUNCTIONS) or (isinstance(n, ast.GeneratorExp) and n not in consumed)]
    return frozenset(inner.id for node in lazy for inner in ast.walk(node) if isinstance(inner, ast.Name))


class Liveness:
    """A backward analysis over the statements of one function."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.at_head: dict[ast.stmt, Names] = {}
        """For a loop, what is live between two trips or after the last."""
        self.targets: dict[ast.stmt, Targets] = {}
        self.always = read_later(body)
        self._block(body, frozenset(), Targets())

    def _block(self, statements: Sequence[ast.stmt], live: Names, targets: Targets) -> Names:
        for statement in reversed(statements):
            self.after[statement], self.targets[statement] = live, targets
            live = self._statement(statement, live, targets)
        return live

    def _statement(self, node: ast.stmt, live: Names, targets: Targets) -> Names:
        match node:
            case ast.If():
                return reads(node.test).union(*(self._block(side, live, targets) for side in (node.body, node.orelse)))
            case ast.For() | ast.While():
                return self._loop(node, live, targets)
            case ast.With():
                return self._block(node.body, live, targets).union(*map(reads, node.items))
            case ast.Break():
                return targets.after_break
            case ast.Continue():
                return targets.after_continue
            case ast.Return() | ast.Raise():
                return reads(node)
            case ast.Assign():
                return (live - _overwritten(*node.targets)) | reads(node)
            case ast.AnnAssign(value=ast.expr()):
                return (live - _overwritten(node.target)) | reads(node)
            case ast.AugAssign():
                return live | reads(node) | binds(node.target)
        return live | reads(node)

    def _loop(self, node: ast.For | ast.While, live: Names, targets: Targets) -> Names:
        # A generator's clauses are read again on every trip, as a condition is.
        steering = reads(node.iter if isinstance(node, ast.For) else node.test)
        head = self.at_head.get(node, frozenset()) | self._block(node.orelse, live, targets) | live | steering
        while True:
            entry = self._block(node.body, head, Targets(live, head))
            if isinstance(node, ast.For):
                entry = (entry - _overwritten(node.target)) | reads(node.target)
            if entry <= head:
                self.at_head[node] = head
                return head
            head |= entry


def _overwritten(*targets: ast.expr) -> Names:
    """The names that an assignment to these targets is certain to replace."""
    names: set[str] = set()
    for target in targets:
        if isinstance(target, ast.Name):
            names.add(target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            names |= _overwritten(*target.elts)
    return frozenset(names)
