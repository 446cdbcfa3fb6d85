"""Matches a model's variables with those of a TensorFlow 2 checkpoint that was saved from other objects.

`Checkpoint(model=net)` keeps the model below its root, perhaps beside copies of it. The model's own paths are tried
from each object of the checkpoint. Names serve only where paths cannot, since a copy has the names of its original.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from tfc.dialects.core import LoadError, Location
from tfc.frontends.tensorflow.formats.attributes import PartialShape
from tfc.frontends.tensorflow.formats.checkpoints import PART, Checkpoint
from tfc.frontends.tensorflow.formats.objects import ROOT, ObjectGraph


class Wanted(NamedTuple):
    """What a model says of one of its variables."""

    owner: int | None
    """Its number in the model's object graph."""
    attribute: str
    names: Sequence[str]
    shape: PartialShape


class _Match(NamedTuple):
    start: int
    """The checkpoint's object that stands for the model."""
    keys: dict[str, str]


def match_keys(objects: ObjectGraph, wanted: Mapping[str, Wanted], checkpoint: Checkpoint) -> dict[str, str]:
    """The checkpoint's key for each variable that it has."""
    matcher = _Matcher(wanted, checkpoint)
    start, keys = matcher.by_path(objects)
    return keys | matcher.by_name(start, keys)


class _Matcher:
    def __init__(self, wanted: Mapping[str, Wanted], checkpoint: Checkpoint) -> None:
        self.wanted, self.checkpoint, self.saved = wanted, checkpoint, checkpoint.objects
        self.paths = self.saved.paths()
        self.names = {held.checkpoint_key: held.full_name for node in self.saved.nodes for held in node.attributes}

    def by_path(self, objects: ObjectGraph) -> _Match:
        """The outermost object of the model that accounts for the most variables decides."""
        best = [_Match(self.checkpoint.root, {})]
        owners = {variable.owner for variable in self.wanted.values()} - {None}
        for own in objects.paths() if owners else ():
            # A list's paths are only numbers, which any other list has too.
            if own == ROOT or (not objects.is_list(own) and owners <= objects.paths(own).keys()):
                found = list(self._matches(objects, own))
                if max((len(match.keys) for match in found), default=0) > len(best[0].keys):
                    best = found
        top = max(map(self._score, best))
        first, *others = (match for match in best if self._score(match) == top)
        for other in others:
            for name, key in first.keys.items():
                if not self._are_equal(key, other.keys.get(name, key)):
                    self._refuse(name, [key, other.keys[name]], self.paths[first.start])
        return first

    def _matches(self, objects: ObjectGraph, own: int) -> Iterator[_Match]:
        for start in self.saved.paths(self.checkpoint.root):
            if not objects.children[own].keys().isdisjoint(self.saved.children[start]):
                paired = objects.pair(own, self.saved, start)
                keys = {
                    name: held.checkpoint_key
                    for name, variable in self.wanted.items()
                    if variable.owner in paired
                    for held in self.saved.nodes[paired[variable.owner]].attributes
                    if held.name == variable.attribute
                }
                yield _Match(start, keys)

    def _score(self, match: _Match) -> tuple[int, ...]:
        pairs = [(self.wanted[name], key) for name, key in match.keys.items()]
        fitting = sum(self._fits(variable, key) for variable, key in pairs)
        named = sum(self.names[key] in variable.names for variable, key in pairs)
        return len(pairs), match.start == self.checkpoint.root, fitting, named

    def by_name(self, start: int, taken: Mapping[str, str]) -> dict[str, str]:
        named, used = defaultdict(list), set(taken.values())
        for at in range(len(self.saved.nodes)) if start == ROOT else self.saved.paths(start):
            for held in self.saved.nodes[at].attributes:
                if held.checkpoint_key not in used:
                    named[held.full_name].append(held.checkpoint_key)
        users: dict[str, str] = {}
        for name, variable in self.wanted.items():
            keys = [] if name in taken else next((named[own] for own in variable.names if own in named), [])
            if keys := [key for key in keys if self._fits(variable, key)] or keys[:1]:
                if not all(self._are_equal(keys[0], key) for key in keys[1:]):
                    self._refuse(name, keys, _parting(keys))
                if (key := next((key for key in keys if key not in users), None)) is None:
                    message = f"the checkpoint's '{keys[0]}' could be the variable '{users[keys[0]]}' or '{name}'"
                    raise LoadError(f"{message}; give the variables names of their own", self._location)
                users[key] = name
        return {name: key for key, name in users.items()}

    def _fits(self, variable: Wanted, key: str) -> bool:
        if key not in self.checkpoint or not isinstance(variable.shape, tuple):
            return key in self.checkpoint
        found = self.checkpoint.shape(key)
        return len(found) == len(variable.shape) and all(n in (None, m) for n, m in zip(variable.shape, found))

    def _are_equal(self, key: str, other: str) -> bool:
        return key == other or np.array_equal(self.checkpoint.read(key), self.checkpoint.read(other), equal_nan=True)

    @property
    def _location(self) -> Location:
        return Location(str(self.checkpoint.prefix))

    def _refuse(self, name: str, keys: Sequence[str], example: str) -> NoReturn:
        raise LoadError(
            f"the variable '{name}' could be the checkpoint's '{keys[0]}' or '{keys[1]}'; say which object is the "
            f"model, as in checkpoint='{self.checkpoint.prefix}{PART}{example}', or give the variables distinct names",
            self._location,
        )


def _parting(keys: Sequence[str]) -> str:
    """The first key's path, as far as where it leaves the second."""
    first, second = (key.split("/") for key in keys[:2])
    depth = next((at for at, (own, other) in enumerate(zip(first, second)) if own != other), 0)
    return "/".join(first[: depth + 1])
