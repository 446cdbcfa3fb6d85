"""Reads the table of expressions, and adds a row for each ufunc."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from tfc.frontends.python.numpy import ufuncs

# The sign of a zero is the CPU's choice, in NumPy's extremes.
UNSIGNED_ZEROS = {"maximum", "minimum", "fmax", "fmin"}
# Near 0 these have the error of a sum.
SUMS = {"logaddexp", "logaddexp2"}


@dataclasses.dataclass(frozen=True)
class Row:
    accuracy: str
    """"exact", "rounded" or "summed", as rows.txt explains."""
    expression: str
    condition: str = "True"

    @functools.cached_property
    def codes(self):
        return [compile(text, "<row>", "eval") for text in (self.expression, self.condition)]

    @functools.cached_property
    def names(self):
        def used(code):
            inner = (used(constant) for constant in code.co_consts if hasattr(constant, "co_names"))
            return set(code.co_names).union(*inner)

        return sorted(used(self.codes[0]) | used(self.codes[1]))


def read_table():
    for line in Path(__file__).with_name("rows.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            accuracy = line.strip("[]")
        elif line and not line.startswith("#"):
            yield Row(accuracy, *map(str.strip, line.split(" ; ")))


def ufunc_rows():
    for name in ufuncs.ELEMENTWISE | ufuncs.COMPARISONS | ufuncs.LOGIC:
        call = f"np.{name}({'x' if getattr(np, name).nin == 1 else '*pick((x, y), (y, x))'})"
        call += " + False" * (name in UNSIGNED_ZEROS)
        condition = "is_exact_power(x, y) and is_exact_power(y, x)" if name.endswith("power") else "True"
        yield Row("summed" if name in SUMS else "rounded", call, condition)


ROWS = [*read_table(), *ufunc_rows()]
