"""Nests of tuples, lists, dicts, namedtuples, dataclasses and None, taken apart into leaves and put together."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from tfc.dialects.core.diagnostics import redefines_operators
from tfc.frontends.python.statics import static_key

Path: TypeAlias = tuple[tuple[type, Any], ...]
"""The way down to a leaf: each container's class, with the key, field or position in it."""


class Node(NamedTuple):
    kind: type
    keys: tuple[Any, ...]
    children: tuple[Structure, ...]
    static: tuple[tuple[str, Any], ...] = ()
    """The fields of a dataclass that are marked `metadata={"static": True}`, with their values."""
    exact: object = None
    """What tells this apart from a node whose keys or static fields are merely equal, as 2 and 2.0 are."""


Structure: TypeAlias = Node | None
"""A nest without its leaves. None stands for a leaf."""


_CONTAINERS = (tuple, list, dict, type(None))


class Mismatch(Exception):
    """A nest differs from the structure that it should have, at `path`."""

    def __init__(self, path: Path, wanted: Structure, found: Structure) -> None:
        self.path, self.wanted, self.found = path, describe(wanted), describe(found)


def _is_dataclass(kind: type) -> bool:
    """tfc's own, such as its types, are leaves."""
    return hasattr(kind, "__dataclass_fields__") and not kind.__module__.startswith("tfc.")


def _static(tree: Any) -> tuple[tuple[str, Any], ...]:
    fields = dataclasses.fields(tree) if _is_dataclass(type(tree)) else ()
    return tuple((field.name, getattr(tree, field.name)) for field in fields if field.metadata.get("static"))


def _open(tree: Any) -> tuple[type, dict[Any, Any]] | None:
    if _is_dataclass(type(tree)):
        names = [*(field.name for field in dataclasses.fields(tree)), *getattr(tree, "__dict__", ())]
        skipped = {"__orig_class__", *dict(_static(tree))}
        return type(tree), {name: getattr(tree, name) for name in names if name not in skipped and hasattr(tree, name)}
    if type(tree) not in _CONTAINERS and not hasattr(tree, "_fields") and redefines_operators(tree):
        return None  # It would be rebuilt as a plain one.
    if isinstance(tree, dict):
        return OrderedDict if isinstance(tree, OrderedDict) else dict, tree
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree), dict(zip(tree._fields, tree))
    if isinstance(tree, tuple | list):
        return tuple if isinstance(tree, tuple) else list, dict(enumerate(tree))
    return (type(None), {}) if tree is None else None


def flatten(
    tree: Any, is_leaf: Callable[[Any], bool] | None = None, sort_keys: bool = False
) -> tuple[list[Any], Structure]:
    leaves = []

    def visit(item: Any) -> Structure:
        is_nest = isinstance(item, _CONTAINERS) or _is_dataclass(type(item))
        if not (is_leaf and is_leaf(item)) and is_nest and (opened := _open(item)):
            kind, children = opened
            keys = tuple(sorted(children) if sort_keys and kind is dict else children)
            static, is_keyed = _static(item), issubclass(kind, dict) and not all(type(key) is str for key in keys)
            exact = static_key(keys if is_keyed else static) if is_keyed or static else None
            return Node(kind, keys, tuple([visit(children[key]) for key in keys]), static, exact)
        leaves.append(item)
        return None

    return leaves, visit(tree)


def spread_prefix(prefix: Any, structure: Structure, path: Path = ()) -> list[Any]:
    """An item for each leaf, from a nest in which one item, or None, may stand for a whole part of the structure."""
    if prefix is None or not (opened := _open(prefix)):
        return [prefix] * len(paths(structure))
    kinds = {opened[0], structure.kind} if structure else set()
    if not structure or opened[1].keys() != set(structure.keys) or (len(kinds) > 1 and kinds != {tuple, list}):
        raise Mismatch(path, structure, flatten(prefix)[1])
    return [
        item
        for key, child in zip(structure.keys, structure.children)
        for item in spread_prefix(opened[1][key], child, (*path, (structure.kind, key)))
    ]


def flatten_like(structure: Structure, tree: Any, whole_leaves: bool = False, path: Path = ()) -> list[Any]:
    """The leaves of `tree` in the order of `structure`. With `whole_leaves`, a leaf's place may hold a whole nest."""
    opened = _open(tree)
    if structure is None and (whole_leaves or not opened):
        return [tree]
    if not structure or not opened or opened[0] is not structure.kind or opened[1].keys() != set(structure.keys):
        raise Mismatch(path, structure, flatten(tree)[1])
    if structure.static and structure.exact != static_key(_static(tree)):
        raise Mismatch(path, structure, flatten(tree)[1])
    return [
        leaf
        for key, child in zip(structure.keys, structure.children)
        for leaf in flatten_like(child, opened[1][key], whole_leaves, (*path, (structure.kind, key)))
    ]


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children, static, _ = structure
    items = [next(leaves) if child is None else _build(child, leaves) for child in children]
    if kind is tuple or kind is list:
        return kind(items)
    if _is_dataclass(kind):
        # Its constructor has run once already. Running it again could check or change a field twice.
        made: object = object.__new__(kind)
        for name, item in (*zip(keys, items), *static):
            object.__setattr__(made, name, item)
        return made
    return kind(zip(keys, items)) if issubclass(kind, dict) else kind(*items)


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return unflatten(structure, map(change, leaves))


def paths(structure: Structure) -> list[Path]:
    if structure is None:
        return [()]
    children = zip(structure.keys, structure.children)
    return [((structure.kind, key), *rest) for key, child in children for rest in paths(child)]


def spell(root: str, path: Path) -> str:
    """The path as Python would write it: `state['h'][0].weight`."""
    return root + "".join(
        f".{key}" if hasattr(kind, "_fields") or _is_dataclass(kind) else f"[{key!r}]" for kind, key in path
    )


def dotted(keys: Sequence[Any]) -> str:
    """The path as the name of a function's argument or result: `state.h.0.weight`."""
    return ".".join(map(str, keys))


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with `_` added to each that an earlier one has: the keys "a.b" and "a", "b" are dotted alike."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def describe(structure: Structure) -> str:
    if structure is None:
        return "an array"
    if issubclass(structure.kind, dict):
        return f"a {structure.kind.__name__} with the keys {list(structure.keys)}"
    if structure.static:
        return f"a {structure.kind.__name__} with {dict(structure.static)}"
    return "None" if structure.kind is type(None) else f"a {structure.kind.__name__} of {len(structure.keys)}"
