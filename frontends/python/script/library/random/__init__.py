"""`np.random` and `random`. Every generator draws from the program's one stream, so seeding one changes nothing."""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfc.frontends.python import dispatch
from tfc.frontends.python.script.boundary import adopt, plain
from tfc.frontends.python.script.library.arrays import assign, assign_result
from tfc.frontends.python.script.library.calls import METHOD_STAND_INS, STAND_INS, follow
from tfc.frontends.python.script.library.random import distributions, standard
from tfc.frontends.python.script.objects.views import View
from tfc.frontends.python.script.state import state


def _draw(name: str, sampler: Callable[..., Any], /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    options = {key: plain(x) for key, x in kwargs.items()}
    if out is not None:
        options["size"] = plain(out).shape
    result = dispatch.call_implementation(f"np.random.{name}", sampler, plain(args), options)
    if out is None:
        return adopt(result)
    assign_result(out, result, "no")
    return out


def _shuffle(x: Any, axis: int = 0) -> None:
    if isinstance(x, View):
        assign(x, distributions.permutation(plain(x), axis))
    else:
        state().follow(standard.shuffle, [x], {})


def _always(result: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: result


def _methods(samplers: dict[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    return {name: partial(_draw, name, sampler) for name, sampler in samplers.items()} | {"shuffle": _shuffle}


# These only give their types to what is drawn from them.
GENERATOR, LEGACY = np.random.default_rng(0), np.random.RandomState(0)
SEEDS = ("SeedSequence", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")

METHOD_STAND_INS[np.random.Generator] = _methods(distributions.GENERATOR)
METHOD_STAND_INS[np.random.RandomState] = _methods(distributions.LEGACY) | {"seed": _always(None)}
METHOD_STAND_INS[random.Random] = {name: partial(follow, getattr(standard, name)) for name in standard.__all__}
METHOD_STAND_INS[random.Random]["seed"] = _always(None)

STAND_INS.update({getattr(np.random, name): _always(None) for name in ("seed", *SEEDS)})
STAND_INS.update(dict.fromkeys([np.random.default_rng, np.random.Generator], _always(GENERATOR)))
STAND_INS.update(dict.fromkeys([np.random.ranf, np.random.sample], METHOD_STAND_INS[np.random.RandomState]["random"]))
STAND_INS.update({np.random.RandomState: _always(LEGACY), random.Random: _always(random.Random(0))})
