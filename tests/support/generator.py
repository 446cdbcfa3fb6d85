"""Hypothesis strategies for well-typed programs, and arguments for them.

A program is drawn as a tree of seeds. Each seed makes one step, which picks its operands among the values so far, so
any step can be left out, and a loop's body is the same each time that the builder asks for it.
"""

import math
import random
from dataclasses import dataclass
from functools import partial

import numpy as np
from hypothesis import strategies as st
from support import steps
from support.lanes import edge_values

from tfc.check.runs import Run
from tfc.dialects import func, lists, tensor
from tfc.dialects.core import Builder, DType, Module, Symbol, TensorType, f32, f64, i32, i64, product
from tfc.dialects.core.sizes import substitute

FIXED_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17, 24, 32, 33, 48, 64, 70, 130, 530]
SMALL_SIZES, LARGE_SIZES = [0, 1, 1, 2, 3, 4, 5, 7, 9], [1, 3, 15, 16, 31, 64, 65, 100, 257, 600, 1100, 3001]
MAX_FIXED_ELEMENTS, MAX_ELEMENTS = 40_000, 200_000


class Maker:
    """A function in the making, and the values that its next step can see."""

    def __init__(self, seed):
        self.seed, self.rng = seed, random.Random(seed)
        self.builder = Builder(fold=self.chance(0.5), strict=False)
        self.dtype = self.pick([f32] * 6 + [f64] * 3 + [i32, *DType])
        self.spaces = []
        """Shapes that the reference has to hold, besides those of values."""
        vectors = [TensorType(f32, (Symbol(name=name).size,)) for name in "ABC"]
        self.symbols = [self.builder.argument(type).shape[0] for type in vectors]
        self.sizes = [self.pick(self.symbols if self.chance(0.5) else FIXED_SIZES) for _ in range(4)]
        self.values = [self.fresh(self.shape(self.pick([1, 2, 2, 2, 3])), self.dtype)]

    def pick(self, options):
        return self.rng.choice(list(options))

    def chance(self, probability):
        return self.rng.random() < probability

    def shape(self, rank):
        return self.bounded([self.pick(self.sizes if self.chance(0.8) else FIXED_SIZES) for _ in range(rank)])

    def fits(self, shape):
        return len(shape) <= 6 and substitute(product(shape), lambda symbol: 4) <= MAX_FIXED_ELEMENTS

    def bounded(self, shape):
        return tuple(shape) if self.fits(shape) else self.bounded([*shape[1:], 2])

    def recent(self, suits):
        """One of the values that suit, mostly a late one; or None."""
        found = [value for value in self.values if suits(value)]
        return found[-1 - int(self.rng.expovariate(0.6)) % len(found)] if found else None

    def tensor(self, kinds="fiub", rank=0):
        x = self.recent(lambda value: not value.is_list and value.rank >= rank)
        x = x or self.fresh(self.shape(rank), self.dtype)
        suitable = [dtype for dtype in DType if dtype.numpy.kind in kinds and not dtype.is_complex]
        return x if x.dtype in suitable else tensor.cast(x, dtype=f32 if f32 in suitable else self.pick(suitable))

    def like(self, shape, dtype):
        """A tensor of exactly this type, for choice one that the program has already."""
        found = self.recent(lambda value: not value.is_list and value.shape == tuple(shape))
        return tensor.cast(found, dtype=dtype) if found and self.chance(0.7) else self.fresh(tuple(shape), dtype)

    def fresh(self, shape, dtype):
        """An argument or a constant, spread along the axes whose sizes neither can have."""
        own = tuple(size if isinstance(size, int) or size in self.symbols else 1 for size in shape)
        numbers = np.random.default_rng(self.rng.getrandbits(32))
        if all(isinstance(size, int) for size in own) and math.prod(own) < 3000 and self.chance(0.3):
            x = self.builder.constant(random_array(numbers, dtype, own, "plain"))
        else:
            with self.builder.outside(0):
                x = self.builder.argument(TensorType(dtype, own), f"x{len(self.builder.region.arguments)}")
        if own == shape or not dtype.is_float:
            return tensor.broadcast_to(x, shape)
        ramp = tensor.reshape(tensor.arange(self.builder, product(shape)), shape=shape)
        return x + tensor.cast(ramp % 7, dtype=dtype)

    def below(self, size, shape=(), dtype=i64):
        """Indices, which are rarely out of range."""
        raw = self.like(shape, i64)
        if self.chance(0.02):
            return raw
        return tensor.cast(raw % tensor.maximum(self.builder.size(size), 1), dtype=dtype)

    def take(self, recipe):
        for seed, inner in recipe:
            outer, self.rng = self.rng, random.Random(seed ^ self.seed)
            made = self.pick(steps.NESTING)(self, inner) if inner else self.pick(steps.PLAIN)(self)
            made = made if isinstance(made, list | tuple) else [made]
            self.values += [value for value in made if value is not None and self.fits(value.shape)]
            self.rng = outer

    def body(self, recipe, finish):
        """A region's callback. `finish(*arguments)` picks what it yields."""
        return partial(self._body, self.rng.getrandbits(32), recipe, finish)

    def _body(self, seed, recipe, finish, *arguments):
        outer = self.rng, self.values
        self.rng, self.values = random.Random(seed), [*self.values, *arguments]
        self.take(recipe)
        results = finish(*arguments)
        self.rng, self.values = outer
        return results

    def module(self, recipe):
        variables = {}
        if self.chance(0.15):
            initial = random_array(np.random.default_rng(self.seed), self.dtype, (self.pick(FIXED_SIZES), 3), "plain")
            variables["state"] = initial
            self.values.append(func.read(self.builder, "state", initial))
        self.take(recipe)
        for name, initial in variables.items():
            func.write(name, self.like(initial.shape, self.dtype))
        used = {value for op in self.builder.region.ops for value in op.inputs}
        tensors = [value for value in self.values if not value.is_list]
        results = [value for value in tensors if value not in used or self.chance(0.15)] or tensors[-1:]
        names = [f"x{position}" for position in range(len(self.builder.region.arguments))]
        function = self.builder.finish("main", names, [f"r{position}" for position in range(len(results))], results)
        return Module({"main": function}, variables)


def random_array(numbers, dtype, shape, style):
    """Numbers of three styles: "plain" ones add up exactly, "rough" ones round, and "wild" ones include NaN."""
    array = numbers.integers(-6 if dtype.numpy.kind in "fi" else 0, 7 if dtype.numpy.kind != "b" else 2, shape)
    if dtype.is_float:
        array = array / 4 if style == "plain" else numbers.normal(size=shape)
    array = np.asarray(array).astype(dtype.numpy)
    if style == "wild":
        array = np.where(numbers.random(shape) < 0.1, numbers.choice(edge_values(dtype), shape), array)
    return array


def arguments_for(module, line):
    """The arguments that a line such as `rough 7 A=3 B=0` stands for: a style, a seed, and the symbols' sizes."""
    style, seed, *words = line.split()
    sizes = {name: int(size) for name, size in (word.split("=") for word in words)}
    numbers = np.random.default_rng(int(seed))
    return [
        random_array(numbers, x.dtype, [substitute(size, lambda symbol: sizes[symbol.name]) for size in x.shape], style)
        for x in module.entry().body.arguments
    ]


@dataclass
class Program:
    module: Module
    calls: list
    """Lines for `arguments_for`."""

    def __str__(self):
        """A file for tests/generated."""
        return "".join(f"// check: {line}\n" for line in self.calls) + str(self.module)


def call_line(maker, module, choices, style):
    body = module.entry().body
    shapes = [*maker.spaces, *(value.shape for op in body.walk() for value in op.results)]
    shapes += [argument.shape for argument in body.arguments]
    sizes = {name: maker.pick(choices) for name in "ABC"}

    def evaluate(size):
        """A size that comes from data may be added or subtracted, so both ends of its range are tried."""
        ends = (0, max(*sizes.values(), 4))
        return max(substitute(size, lambda symbol, end=end: sizes.get(symbol.name, end)) for end in ends)

    while max(math.prod(map(evaluate, shape)) for shape in shapes) > MAX_ELEMENTS:
        if max(sizes.values()) <= 2:
            return None
        name = maker.pick(sizes)
        sizes[name] -= sizes[name] // 3
    return " ".join([style, str(maker.rng.randrange(1000)), *(f"{name}={size}" for name, size in sizes.items())])


class _TooLarge(Exception):
    pass


class _MeasuredRun(Run):
    def check_sizes(self, op):
        super().check_sizes(op)
        for result in op.results:
            is_known = not result.is_list and not result.bound_symbols()
            if is_known and math.prod(map(self.size, result.shape)) > 16 * MAX_ELEMENTS:
                raise _TooLarge
        # Whether billions of slots fit in memory depends on the backend. Far more than that fail on both.
        length = {lists.set_: "index", lists.resize: "length"}.get(op.definition)
        if length and 16 * MAX_ELEMENTS < self.size(op.attrs[length]) < 2**40:
            raise _TooLarge


def is_affordable(module, line):
    """`call_line` can only guess at the sizes that come from data, so a run measures them."""
    try:
        _MeasuredRun(module).call("main", arguments_for(module, line))
    except _TooLarge:
        return False
    return True


def make_program(seed, recipe):
    maker = Maker(seed)
    module = maker.module(recipe)
    kinds = [(SMALL_SIZES[1:], "rough"), (SMALL_SIZES, "wild"), (LARGE_SIZES, maker.pick(["plain", "rough"]))]
    lines = [call_line(maker, module, *kind) for kind in kinds]
    return Program(module, [line for line in lines if line and is_affordable(module, line)])


_seeds = st.integers(0, 2**32 - 1)


def _recipes(depth):
    plain = st.tuples(_seeds, st.just(()))
    if not depth:
        return st.lists(plain, min_size=1, max_size=4)
    nesting = st.tuples(_seeds, _recipes(depth - 1))
    step = st.integers(0, 6).flatmap(lambda number: nesting if number == 6 else plain)
    return st.lists(step, min_size=1, max_size=6 * depth)


programs = st.builds(make_program, _seeds, _recipes(3))
