"""Nests of tuples, lists, dicts, namedtuples and dataclasses, with the names and arguments of `jax.tree`.

As in JAX, None holds no leaf, and a dict's leaves come in the order of its sorted keys.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from tfc.dialects.core import ArgumentError
from tfc.frontends.python import trees
from tfc.frontends.python.context import here

__all__ = ["flatten", "leaves", "map", "structure", "unflatten"]

_Predicate = Callable[[Any], bool] | None


def flatten(tree: Any, is_leaf: _Predicate = None) -> tuple[list[Any], trees.Structure]:
    """The leaves, and the structure that `unflatten` puts them back into. Equal structures compare equal."""
    try:
        return trees.flatten(tree, is_leaf, sort_keys=True)
    except TypeError as error:
        if "not supported between" not in str(error):
            raise
        raise ArgumentError(f"the keys of a dict in a nest must be sortable: {error}", here()) from None


def leaves(tree: Any, is_leaf: _Predicate = None) -> list[Any]:
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: _Predicate = None) -> trees.Structure:
    return flatten(tree, is_leaf)[1]


def unflatten(treedef: trees.Structure, leaves: Iterable[Any]) -> Any:
    """The nest of that structure, with these leaves."""
    if not isinstance(treedef, trees.Node | None):
        raise ArgumentError("unflatten takes the structure that flatten gave, and then the leaves", here())
    if len(given := list(leaves)) != (count := len(trees.paths(treedef))):
        raise ArgumentError(f"the structure has {count} leaves, found {len(given)}", here())
    return trees.unflatten(treedef, given)


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: _Predicate = None) -> Any:
    """The nest of `f(leaf, *others)`. Each of `rest` has the form of `tree`, down to the leaves of that."""
    first, form = flatten(tree, is_leaf)
    columns = [first]
    for position, other in enumerate(rest):
        try:
            columns.append(trees.flatten_like(form, other, whole_leaves=True))
        except trees.Mismatch as error:
            place = trees.spell(f"rest[{position}]", error.path)
            raise ArgumentError(
                f"`{place}` must be {error.wanted}, as in `tree`; found {error.found}", here()
            ) from None
    return trees.unflatten(form, [f(*row) for row in zip(*columns)])
