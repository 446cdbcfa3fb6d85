"""The counterparts of library functions that NumPy's protocols never hand to a traced value, such as SciPy's.

Under `jit`, the refusal of such a call names what to write instead. Under `script`, the call is to the counterpart.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tfc.frontends.python.context import ALTERNATIVES
from tfc.frontends.python.dispatch import FUNCTIONS
from tfc.frontends.python.numpy import fft
from tfc.frontends.python.scipy import linalg, special

COUNTERPARTS: dict[str, Callable[..., Any]] = {"numpy.fft.fftfreq": fft.fftfreq, "numpy.fft.rfftfreq": fft.rfftfreq}
"""By the public name of the function that each stands for, whose arguments it takes. SciPy is never imported."""


def stands_for(name: str, implementation: Callable[..., Any], alternative: str) -> None:
    """`alternative` is what a user of `jit` should write instead."""
    COUNTERPARTS[name], ALTERNATIVES[name] = implementation, alternative


def counterpart(function: Any) -> Callable[..., Any] | None:
    """What to call in place of this function on traced values, if anything."""
    own = getattr(function, "__name__", None)
    for name, implementation in COUNTERPARTS.items():
        module, _, attribute = name.rpartition(".")
        if attribute == own and getattr(sys.modules.get(module), attribute, 0) is function:
            return implementation
    return None


def _fourier(name: str) -> Callable[..., Any]:
    def transform(x: Any, *args: Any, overwrite_x: bool = False, workers: int | None = None, **kwargs: Any) -> Any:
        return FUNCTIONS[getattr(np.fft, name)](x, *args, **kwargs)

    return transform


for _name in ("cho_solve", "expm", "lu_factor", "lu_solve"):
    stands_for(f"scipy.linalg.{_name}", getattr(linalg, _name), f"tfc.linalg.{_name}")
for _name in ("cho_factor", "cholesky", "solve_triangular"):
    stands_for(f"scipy.linalg.{_name}", getattr(linalg, f"checked_{_name}"), f"tfc.linalg.{_name}")
for _name in ("det", "eigh", "eigvalsh", "inv", "norm", "pinv", "qr", "solve", "svd", "svdvals"):
    stands_for(f"scipy.linalg.{_name}", getattr(linalg, _name), f"np.linalg.{_name}")
for _name in ("log_softmax", "logsumexp", "softmax"):
    stands_for(f"scipy.special.{_name}", getattr(special, _name), f"tfc.special.{_name}")
ALTERNATIVES |= {"scipy.linalg.lstsq": "np.linalg.lstsq", "scipy.linalg.lu": "tfc.linalg.lu_factor"}
for _name in (function.__name__ for function in FUNCTIONS if function.__module__ == "numpy.fft"):
    stands_for(f"scipy.fft.{_name}", _fourier(_name), f"np.fft.{_name}")
