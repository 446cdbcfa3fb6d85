"""Writes the list of NumPy's functions in docs/reference/numpy.md from the dispatch tables."""

import textwrap
from pathlib import Path

import numpy as np

from tfc.frontends.python.dispatch import FUNCTIONS, UFUNCS, public_name
from tfc.frontends.python.scipy import special
from tfc.frontends.python.tracer import Tracer

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "numpy.md"
MARKER = "<!-- tests/support/numpy_list.py writes what follows. -->\n"


def current_page():
    functions = {public_name(function) for function in FUNCTIONS}
    groups = {
        "Functions": {name[3:] for name in functions if name.startswith("np.") and name.count(".") == 1},
        "`np.linalg`": {name.removeprefix("np.linalg.") for name in functions if name.startswith("np.linalg.")},
        "`np.fft`": {name.removeprefix("np.fft.") for name in functions if name.startswith("np.fft.")},
        "Ufuncs": UFUNCS.keys() - special.ELEMENTWISE.keys(),
        "`scipy.special`": special.ELEMENTWISE.keys(),
        "Array methods and attributes": {name for name in dir(np.ndarray) if name in vars(Tracer) and name[0] != "_"},
    }
    sections = (
        f"\n## {title}\n\n{textwrap.fill(', '.join(f'`{name}`' for name in sorted(names)), 120)}\n"
        for title, names in groups.items()
    )
    return PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
