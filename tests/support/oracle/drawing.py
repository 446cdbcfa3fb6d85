"""Draws the variables of a row: first what a program is compiled for, and then the sizes and values of each call."""

import functools

import numpy as np

REAL_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", *["f4", "f8"] * 4, "i8"]
ARRAYS = ["x", "y", "z", "a", "b", "row", "mask", "m", "m2", "q", "v", "u", "w", "idx", "values"]
NUMBERS = ["s", "k", "j", "count"]


class Case:
    """The element types, ranks and options of some calls. With `is_smooth`, floats are finite f64s."""

    def __init__(self, seed, has_extremes, is_smooth=False):
        self.seed, self.has_extremes, self.is_smooth = seed, has_extremes, is_smooth
        random = np.random.default_rng([seed, 0])
        types = ["f8"] if is_smooth else REAL_TYPES + ["c8", "c16"] * 4 * (random.random() < 0.15)
        shared = random.choice(types)
        self.dtypes = {name: np.dtype(shared if random.random() < 0.5 else random.choice(types)) for name in ARRAYS}
        self.dtypes |= {"mask": np.dtype(bool), "idx": np.dtype(random.choice(["i8", "i8", "i4", "i1", "u1"]))}
        self.ranks = {name: int(random.integers(4)) for name in ("x", "y", "z", "idx")}
        self.rank = int(random.choice([1, 1, 2, 2, 3]))
        self.axis = int(random.integers(-self.rank, self.rank))
        self.python_numbers = {name for name in ("y", "z", "values") if random.random() < 0.3}
        several = tuple(map(int, random.permutation(self.rank)[: random.integers(self.rank + 1)]))
        self.options = {
            "axis": self.axis,
            "maybe_axis": [None, self.axis, self.axis][random.integers(3)],
            "axes": [None, self.axis, several][random.integers(3)],
            "order": tuple(map(int, random.permutation(self.rank))),
            "flag": bool(random.integers(2)),
            "dtype": np.dtype(random.choice(types)),
        }

    def picker(self):
        """`pick(a, b, ...)` makes the same choices each time that the row is evaluated."""
        random = np.random.default_rng([self.seed, 1])
        return lambda *choices: choices[random.integers(len(choices))]

    def arguments(self, names, call):
        draw = Draw(self, np.random.default_rng([self.seed, 2, call]))
        return {name: draw.variable(name) for name in names if name in (*ARRAYS, *NUMBERS, "parts")}

    def index(self, parts):
        """An index into `a`, put together from the arrays and ints in `parts`."""
        items = []
        for kind, part in zip(self.index_kinds, parts):
            items.append(slice(*part) if kind == "slice" else {"new": None, "rest": ...}.get(kind, part))
        return items[0] if len(items) == 1 else tuple(items)

    @functools.cached_property
    def index_kinds(self):
        random = np.random.default_rng([self.seed, 3])
        kinds = list(random.choice(["int", "slice", "slice", "array", "mask"], random.integers(1, self.rank + 1)))
        if random.random() < 0.15:
            kinds = ["whole mask"]
        for extra in ("new", "rest"):
            if random.random() < 0.2:
                kinds.insert(random.integers(len(kinds) + 1), extra)
        return kinds


class Draw:
    """The variables of one call."""

    def __init__(self, case, random):
        self.case, self.random = case, random
        self.sizes = [self.size() for _ in range(3)]
        self.shape = self.sizes[: case.rank]
        self.oddness = random.choice([0, 0.15, 0.5])

    def size(self):
        return int(self.random.choice([0, 1, 1, 2, 2, 3, 3, 3, 4, 5, 9][self.case.is_smooth :]))

    def variable(self, name):
        random, case = self.random, self.case
        if name == "parts":
            return self.index_parts()
        if name in NUMBERS:
            low = 0 if name == "count" else -3
            return float(random.integers(-12, 13) / 4) if name == "s" else int(random.integers(low, 6))
        if name == "idx":
            shape = [self.size() for _ in range(min(case.ranks[name], 2))]
            return self.indices(self.shape[case.axis], shape, case.dtypes[name])
        array = self.numbers(case.dtypes[name], self.shape_of(name))
        return array.item() if name in case.python_numbers else array

    def shape_of(self, name):
        rows, columns, depth = self.sizes
        if name in self.case.python_numbers:
            return []
        if name in ("x", "y", "z"):  # These broadcast together.
            return [1 if self.random.random() < 0.2 else size for size in self.sizes[3 - self.case.ranks[name] :]]
        matrices = {"m": [rows, columns], "m2": [columns, depth], "q": [columns, columns]}
        vectors = {"v": [columns], "u": [columns], "w": [rows], "row": [self.shape[self.case.axis]], "values": [90]}
        return (matrices | vectors).get(name, self.shape)

    def numbers(self, dtype, shape):
        random = self.random
        if dtype.kind == "c":
            parts = random.integers(-12, 13, [2, *shape]) / 4
            return np.asarray(parts[0] + 1j * parts[1], dtype)
        if dtype.kind == "b":
            return np.asarray(random.random(shape) < 0.5)
        if self.case.is_smooth:
            usual, odd = random.uniform(-2, 2, shape), [0, 0, 1, -1, 2]
        elif dtype.kind == "f":
            usual, odd = random.integers(-12, 13, shape) / 4, [0, -0.0, np.inf, -np.inf, np.nan]
            if self.case.has_extremes:
                limits = np.finfo(dtype)
                magnitudes = [limits.max, limits.tiny, limits.smallest_subnormal, limits.eps, 1 - limits.eps, 0.1, 700]
                odd += [*magnitudes, *(-each for each in magnitudes), *random.normal(size=6) * 10]
        else:
            limits = np.iinfo(dtype)
            usual = random.integers(max(limits.min, -5), 9, shape)
            odd = [0, 1, 64, 100] + [limits.min, limits.max, limits.max // 2 + 1] * self.case.has_extremes
        return np.where(
            random.random(shape) < self.oddness, random.choice(np.array(odd, dtype), shape), usual.astype(dtype)
        )

    def indices(self, size, shape, dtype):
        reach = size + (self.random.random() < 0.1 or not size)
        return self.random.integers(-reach * (dtype.kind == "i"), reach, shape).astype(dtype)

    def index_parts(self):
        fixed, kinds, parts = np.random.default_rng([self.case.seed, 4]), self.case.index_kinds, []
        used = sum(kind not in ("new", "rest") for kind in kinds)
        sizes, count = list(self.shape), self.size()
        for kind in kinds:
            if kind in ("new", "rest", "whole mask"):
                parts.append(self.random.random(self.shape) < 0.5 if kind == "whole mask" else None)
                del sizes[: (len(self.shape) - used) * (kind == "rest")]
                continue
            size = sizes.pop(0)
            if kind == "slice":
                bounds = [*self.random.integers(-6, 7, 2), self.random.choice([1, 2, 3, -1, -2])]
                parts.append([int(bound) if fixed.random() < 0.5 else None for bound in bounds])
            elif kind == "mask":
                parts.append(self.random.permutation(size) < count)
            else:
                shape = [[count], [count], [2, 1]][fixed.integers(3)] if kind == "array" else []
                found = self.indices(size, shape, self.case.dtypes["idx"])
                parts.append(found if shape else int(found))
        return parts
