"""Matches a model's variables with those of a TensorFlow 2 checkpoint that was saved from other objects.

`Checkpoint(model=net)` keeps the model below its root, perhaps beside copies of it. The model's own paths are tried
from each object of the checkpoint. Names serve only where paths cannot, since a copy has the names of its original.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, NoReturn

from tfc.dialects.core import LoadError, Location
from tfc.frontends.tensorflow.formats.attributes import PartialShape
from tfc.frontends.tensorflow.formats.checkpoints import PART, Checkpoint
from tfc.frontends.tensorflow.formats.objects import ROOT, ObjectGraph

_UNNAMED = re.compile(r"(.*/)?Variable(_\d+)?")
_COUNTER = re.compile(r"_\d+(?=/|$)")
"""What Keras and TensorFlow add to make a name unique, which depends on what else the process had made."""


class Wanted(NamedTuple):
    """What a model says of one of its variables."""

    owner: int | None
    """Its number in the model's object graph."""
    attribute: str
    names: Sequence[str]
    shape: PartialShape
    is_needed: bool
    """The others are matched too, so that their keys go to no needed one."""


class _Match(NamedTuple):
    start: int
    """The checkpoint's object that stands for the model."""
    keys: dict[str, str]


def match_keys(objects: ObjectGraph, wanted: Mapping[str, Wanted], checkpoint: Checkpoint) -> dict[str, str]:
    """The checkpoint's key for each needed variable that it has."""
    matcher = _Matcher(objects, wanted, checkpoint)
    start, keys = matcher.by_path()
    if keys:  # An unnamed variable that lies beside the model's own could be anything, such as a learning rate.
        matcher.names = {key: name for key, name in matcher.names.items() if not _UNNAMED.fullmatch(name)}
    keys |= matcher.by_name(start, keys)
    if len(keys) < len(matcher.needed) and start != checkpoint.root:  # The paths may have met by chance.
        named = matcher.by_name(checkpoint.root, {})
        return named if len(named) == len(matcher.needed) and keys.items() <= named.items() else keys
    return keys


class _Matcher:
    def __init__(self, objects: ObjectGraph, wanted: Mapping[str, Wanted], checkpoint: Checkpoint) -> None:
        self.objects, self.wanted, self.checkpoint, self.saved = objects, wanted, checkpoint, checkpoint.objects
        self.needed = {name: variable for name, variable in wanted.items() if variable.is_needed}
        self.paths = self.saved.paths()
        self.names = {held.checkpoint_key: held.full_name for node in self.saved.nodes for held in node.attributes}
        others = {own for variable in wanted.values() for own in variable.names}
        others -= {own for variable in self.needed.values() for own in variable.names}
        self.foreign = {key for key, name in self.names.items() if name in others}
        """The keys that a name or a path gives to variables that are not needed."""

    def by_path(self) -> _Match:
        """The outermost object of the model that accounts for the most needed variables decides."""
        best, objects = [_Match(self.checkpoint.root, {})], self.objects
        owners = {variable.owner for variable in self.needed.values()} - {None}
        for own in objects.paths() if owners else ():
            # A list's paths are only numbers, which any other list has too.
            if own == ROOT or (not objects.is_list(own) and owners <= objects.paths(own).keys()):
                found, foreign = [], set(self.foreign)
                for start, keys in self._matches(own):
                    self.foreign.update(key for name, key in keys.items() if name not in self.needed)
                    if own == ROOT or not foreign.issuperset(keys.values()):
                        found.append(_Match(start, {name: key for name, key in keys.items() if name in self.needed}))
                if max((len(match.keys) for match in found), default=0) > len(best[0].keys):
                    best = found
        top = max(map(self._score, best))
        first, *others = (match for match in best if self._score(match) == top)
        for other in others:
            for name, key in first.keys.items():
                if not self.checkpoint.are_equal(key, other.keys.get(name, key)):
                    self._refuse(name, [key, other.keys[name]], self.paths[first.start])
        return first

    def _matches(self, own: int) -> Iterator[_Match]:
        for start in self.saved.paths(self.checkpoint.root):
            if not self.objects.children[own].keys().isdisjoint(self.saved.children[start]):
                paired = self.objects.pair(own, self.saved, start)
                keys = {
                    name: held.checkpoint_key
                    for name, variable in self.wanted.items()
                    if variable.owner in paired
                    for held in self.saved.nodes[paired[variable.owner]].attributes
                    if held.name == variable.attribute
                }
                yield _Match(start, keys)

    def _score(self, match: _Match) -> tuple[int, ...]:
        fitting = sum(self._fits(self.wanted[name], key) for name, key in match.keys.items())
        named = sum(self.names[key] in self.wanted[name].names for name, key in match.keys.items())
        return len(match.keys), match.start == self.checkpoint.root, fitting, named

    def by_name(self, start: int, taken: Mapping[str, str]) -> dict[str, str]:
        """The keys of the needed variables that have none yet, from among those that `start` holds."""
        named, used, everything = defaultdict(list), set(taken.values()), {}
        for key in self._held(start):
            if key not in used:
                named[self.names[key]].append(key)
        users: dict[str, str] = {}
        for name, variable in self.wanted.items():
            keys = [] if name in taken else next((named[own] for own in variable.names if own in named), [])
            keys = [key for key in keys if not (variable.is_needed and key in self.foreign)]
            if fitting := [key for key in keys if self._fits(variable, key)]:
                everything[name] = fitting[0]
            if variable.is_needed and (keys := fitting or keys[:1]):
                if not all(self.checkpoint.are_equal(keys[0], key) for key in keys[1:]):
                    self._refuse(name, keys, _parting(keys))
                if not (free := [key for key in keys if key not in users]):
                    message = f"the checkpoint's '{keys[0]}' could be the variable '{users[keys[0]]}' or '{name}'"
                    raise LoadError(f"{message}; give the variables names of their own", self._location)
                users[free[0]] = name
        # A SavedModel has no initialisers, so one that lacks a value is refused for that, which says more.
        if users and (len(users) + len(taken) == len(self.needed) or not self.objects.nodes):
            self._refuse_rivals(start, {name: key for name, key in taken.items() if key in self.names} | everything)
        return {name: key for key, name in users.items()}

    def _refuse_rivals(self, start: int, keys: Mapping[str, str]) -> None:
        """The keys must not straddle objects that could each be the whole model, were its names numbered otherwise."""
        kinds = {
            key: (_COUNTER.sub("", self.names[key]), self.checkpoint.shape(key))
            for key in self._held(start)
            if key in self.checkpoint
        }
        keys = {name: key for name, key in keys.items() if key in kinds}
        wanted = Counter(kinds[key] for key in set(keys.values()))
        holdings = {at: set(self._held(at)) for at in self.saved.paths(start)}
        holders = (at for at, held in holdings.items() if held.issuperset(keys.values()))
        for at in self.saved.paths(min(holders, key=lambda at: len(holdings[at]), default=start)):
            held = dict.fromkeys(key for key in self._held(at) if key in kinds)
            if len(held) >= wanted.total() and wanted <= Counter(map(kinds.__getitem__, held)):
                for name, key in keys.items():
                    if name in self.needed and key not in held:
                        rivals = [other for other in held if kinds[other] == kinds[key]]
                        if not any(self.checkpoint.are_equal(key, other) for other in rivals):
                            self._refuse(name, [key, rivals[0]], _parting([key, rivals[0]]))

    def _held(self, start: int) -> list[str]:
        """The keys of the variables with names that an object leads to."""
        inside = range(len(self.saved.nodes)) if start == ROOT else self.saved.paths(start)
        keys = (held.checkpoint_key for at in inside for held in self.saved.nodes[at].attributes)
        return [key for key in keys if key in self.names]

    def _fits(self, variable: Wanted, key: str) -> bool:
        if key not in self.checkpoint or not isinstance(variable.shape, tuple):
            return key in self.checkpoint
        found = self.checkpoint.shape(key)
        return len(found) == len(variable.shape) and all(n in (None, m) for n, m in zip(variable.shape, found))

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
