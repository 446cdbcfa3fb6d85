"""A seeded lap of the NumPy oracle. `python -m tools.numpy_oracle`, from tests/, runs it for longer."""

import re
import zlib

import numpy as np
import pytest
from support.oracle.checks import Find, check_derivatives, check_values
from support.oracle.rows import ROWS, Row

from tfc.dialects import tensor
from tfc.frontends.python.dispatch import FUNCTIONS, UFUNCS
from tfc.frontends.python.tracer import At, Tracer


def seed_of(row):
    """A row keeps its cases when others are added."""
    return zlib.crc32(row.expression.encode())


@pytest.mark.parametrize("accuracy", ["exact", "rounded", "summed"])
def test_values(accuracy):
    rows = [row for row in ROWS if row.accuracy == accuracy]
    assert sum(check_values(row, seed_of(row), calls=2) for row in rows) > len(rows)


def test_derivatives():
    rows = [row for row in ROWS if row.accuracy != "exact" and seed_of(row) % 3 == 0]
    assert sum(check_derivatives(row, seed_of(row)) for row in rows) > len(rows) / 3


def test_all_that_traces_has_a_row():
    written = set(re.findall(r"\w+", " ".join(row.expression for row in ROWS)))
    methods = {name for name in dir(np.ndarray) if name in vars(Tracer)} - {"item", "tolist"}
    names = {*(function.__name__ for function in FUNCTIONS), *filter(vars(np).get, UFUNCS), *methods, *vars(At)}
    missing = {name for name in names - written if name[0] != "_"} - {"getitem", "setitem", "get"}
    assert not missing, "add a row to tests/support/oracle/rows.txt"


def test_a_wrong_value_or_derivative_is_found(monkeypatch):
    monkeypatch.setattr(tensor.sin, "partials", [lambda x, z: tensor.sqrt(1 - z * z)])
    monkeypatch.setattr(tensor.tan, "evaluate", np.tanh)
    for check, expression in [(check_derivatives, "np.sin(v * 3)"), (check_values, "np.tan(v)")]:
        with pytest.raises(Find, match="expected"):
            any(check(Row("rounded", expression), seed) is None for seed in range(5))
