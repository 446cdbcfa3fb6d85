"""The loops, branches, derivatives and array makers of the Python front end, for use inside `jit` or outside it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, overload

from tfc import api
from tfc.dialects.core import ArgumentError, Module
from tfc.driver.loading import Names, as_names, with_function
from tfc.frontends.python import control, gradients
from tfc.frontends.python.context import Trace, active, here, user_operation
from tfc.frontends.python.functions import require_function, signature_of, trace_function
from tfc.frontends.python.numpy import creation, indexing
from tfc.frontends.python.operands import listed
from tfc.jit.calls import check_names
from tfc.program import Program

Arguments = ParamSpec("Arguments")


def _call_anywhere(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Joins the trace in progress. Where there is none, it traces this one call and runs it on NumPy."""
    if active():
        with user_operation():
            return function(*args, **kwargs)
    traced = trace_function(Trace(), lambda: function(*args, **kwargs), {})
    return traced.nest(api.compile(traced.module, "numpy")())


def anywhere(function: Callable[Arguments, Any]) -> Callable[Arguments, Any]:
    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        return _call_anywhere(function, *args, **kwargs)

    return call


while_loop = anywhere(control.while_loop)
fori_loop = anywhere(control.fori_loop)
scan = anywhere(control.scan)
cond = anywhere(control.cond)
switch = anywhere(control.switch)
stop_gradient = anywhere(gradients.stop_gradient)

array = anywhere(creation.array)
zeros = anywhere(creation.zeros)
ones = anywhere(creation.ones)
full = anywhere(creation.full)
eye = anywhere(creation.eye)
arange = anywhere(creation.arange)
take = anywhere(indexing.take)


def _derived(method: Callable[..., Any], derivative: gradients.Derivative) -> Callable[..., Any]:
    """A partial, since it pickles where a closure does not. It shows the signature of the function."""
    require_function(derivative.function)
    return functools.update_wrapper(
        functools.partial(_call_anywhere, method, derivative), derivative.function, updated=()
    )


def grad_function(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, *, remat: bool = False
) -> Callable[..., Any]:
    """The function that gives the gradient of the scalar that `fun` returns. `value_and_grad` has the options."""
    return _derived(gradients.Derivative.grad, gradients.Derivative(fun, argnums, has_aux, remat))


@overload
def grad(
    source: Module, /, of: str | None = None, wrt: Names | None = None, *, remat: bool = False, entry: str | None = None
) -> Module: ...
@overload
def grad(source: Callable[..., Any], /, *arguments: Any, **options: Any) -> Callable[..., Any]: ...
def grad(source: Any, /, *arguments: Any, **options: Any) -> Any:
    """Differentiates a module or a Python function.

    `grad(module, of="loss", wrt=["x"])` is a new module that gives the old results and then `d_x`, the gradient of
    the sum of `loss`. By default `of` is the first float result and `wrt` is every float argument. With
    `remat=True`, loops keep less for the way back, and recompute the rest.

    `grad(function, argnums=0, has_aux=False)` is a function that gives the gradient, as in JAX.
    """
    differentiate: Callable[..., Any]
    if callable(source) and not isinstance(source, Program):
        kind, differentiate = "function", grad_function
    else:
        api.require_module(source, "grad")
        kind, differentiate = "module", _grad_module
    _, *known = inspect.signature(differentiate).parameters
    if unknown := [name for name in options if name not in known]:
        raise ArgumentError(f"grad of a {kind} takes {', '.join(known)}; found '{unknown[0]}'")
    return differentiate(source, *arguments, **options)


def _grad_module(
    module: Module, of: str | None = None, wrt: Names | None = None, *, remat: bool = False, entry: str | None = None
) -> Module:
    from tfc.lowering.autodiff import gradient_function

    function = module.entry(entry)
    if of is not None:
        api.require(of, str, "`of` is the name of one result")
    return with_function(module, gradient_function(function, of, None if wrt is None else as_names(wrt), remat))


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, *, remat: bool = False
) -> Callable[..., Any]:
    """The function that gives both the scalar that `fun` returns and its gradient.

    Args:
        argnums: the position of the argument to differentiate for, or several, which gives a tuple of gradients.
        has_aux: `fun` returns `(value, aux)`, and the result is `((value, aux), gradient)`.
        remat: loops keep less for the way back, and recompute the rest.
    """
    return _derived(gradients.Derivative.value_and_grad, gradients.Derivative(fun, argnums, has_aux, remat))


def jacobian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, *, remat: bool = False
) -> Callable[..., Any]:
    """The function that gives every derivative of `fun`, with the result's axes before the argument's."""
    return _derived(gradients.Derivative.jacobian, gradients.Derivative(fun, argnums, has_aux, remat))


class custom_vjp:
    """A function whose derivative is given by `defvjp`, as in JAX.

    The arguments in `nondiff_argnums` or `nondiff_argnames` may be any objects, and get no gradient.
    """

    def __init__(
        self, fun: Callable[..., Any], nondiff_argnums: int | Sequence[int] = (), nondiff_argnames: Sequence[str] = ()
    ) -> None:
        require_function(fun)
        functools.update_wrapper(self, fun, updated=())
        self._function, self._signature = fun, signature_of(fun)
        names = list(self._signature.parameters)
        check_names(self._signature, list(nondiff_argnames), "nondiff_argnames")
        self._fixed = sorted({*listed(nondiff_argnums), *map(names.index, nondiff_argnames)})
        self._rule: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` returns `(output, residuals)`, and `bwd(*nondiff, residuals, cotangent)` returns a tuple
        with the gradient of each other argument, or None for zero."""
        self._rule = fwd, bwd

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        trace = active()
        if trace is None or not trace.order:
            return self._function(*args, **kwargs)
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if self._rule is None or bound.kwargs:
            raise ArgumentError("a custom_vjp needs `defvjp(fwd, bwd)`, and takes no keyword-only arguments", here())
        return gradients.call_with_rule(*self._rule, bound.args, self._fixed)
