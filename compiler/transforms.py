"""The loops, branches, derivatives and array makers of the Python front end, for use inside `jit` or outside it."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, overload

import numpy as np

from tfc import api, tree
from tfc.dialects import func
from tfc.dialects.core import ArgumentError, Module
from tfc.driver.loading import Names, as_names, with_function
from tfc.frontends.python import control, trees
from tfc.frontends.python.context import Trace, active, current, here, user_operation
from tfc.frontends.python.functions import require_function, signature_of, trace_function
from tfc.frontends.python.numpy import creation, indexing
from tfc.frontends.python.operands import listed, traced
from tfc.frontends.python.tracer import Tracer
from tfc.frontends.python.transforms import gradients, jacobians, mapping, products, rules
from tfc.jit.calls import check_names
from tfc.jit.scripted import Scripted
from tfc.lowering.autodiff import gradient_function, tangent_function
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


def _derived(method: Callable[..., Any], derivative: gradients.Derivative | mapping.Mapped) -> Callable[..., Any]:
    """A partial, since it pickles where a closure does not. It shows the signature of the function.

    That of a scripted function is compiled too, since the NumPy backend would take its loops an element at a time.
    """
    function = derivative.function
    require_function(function)
    derived = functools.update_wrapper(functools.partial(_call_anywhere, method, derivative), function, updated=())
    return function.derived(derived) if isinstance(function, Scripted) else derived


def grad_function(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    remat: bool = False,
) -> Callable[..., Any]:
    """The function that gives the gradient of the scalar that `fun` returns. `value_and_grad` has the options."""
    return _derived(gradients.Derivative.grad, gradients.Derivative(fun, argnums, has_aux, remat, holomorphic))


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
    return _by_kind("grad", grad_function, _grad_module, source, *arguments, **options)


def _by_kind(
    name: str,
    of_function: Callable[..., Any],
    of_module: Callable[..., Any],
    source: Any,
    /,
    *args: Any,
    **options: Any,
) -> Any:
    if callable(source) and not isinstance(source, Program):
        kind, differentiate = "function", of_function
    else:
        api.require_module(source, name)
        kind, differentiate = "module", of_module
    _, *known = (signature := inspect.signature(differentiate)).parameters
    if unknown := [option for option in options if option not in known]:
        raise ArgumentError(f"{name} of a {kind} takes {', '.join(known)}; found '{unknown[0]}'")
    try:
        signature.bind(source, *args, **options)
    except TypeError as error:
        raise ArgumentError(f"{name} of a {kind} takes {', '.join(known)}: {error}") from None
    return differentiate(source, *args, **options)


def _grad_module(
    module: Module, of: str | None = None, wrt: Names | None = None, *, remat: bool = False, entry: str | None = None
) -> Module:
    function = module.entry(entry)
    if of is not None:
        api.require(of, str, "`of` is the name of one result")
    return with_function(module, gradient_function(function, of, None if wrt is None else as_names(wrt), remat))


def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    remat: bool = False,
) -> Callable[..., Any]:
    """The function that gives both the scalar that `fun` returns and its gradient.

    Args:
        argnums: the position of the argument to differentiate for, or several, which gives a tuple of gradients.
        has_aux: `fun` returns `(value, aux)`, and the result is `((value, aux), gradient)`.
        holomorphic: `fun` is complex and holomorphic, and the result is its derivative.
        remat: loops keep less for the way back, and recompute the rest.
    """
    return _derived(
        gradients.Derivative.value_and_grad, gradients.Derivative(fun, argnums, has_aux, remat, holomorphic)
    )


def jacobian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, *, remat: bool = False
) -> Callable[..., Any]:
    """The function that gives every derivative of `fun`, with the result's axes before the argument's.

    It takes forward mode unless the arguments have more elements than the result, or only reverse mode applies.
    """
    return _derived(jacobians.jacobian, gradients.Derivative(fun, argnums, has_aux, remat))


def jacfwd(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """Like `jacobian`, in forward mode: a lane for each element of the arguments, and no tape."""
    return _derived(jacobians.jacfwd, gradients.Derivative(fun, argnums, has_aux, holomorphic=holomorphic))


def jacrev(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    remat: bool = False,
) -> Callable[..., Any]:
    """Like `jacobian`, in reverse mode: a lane for each element of the result."""
    return _derived(jacobians.jacrev, gradients.Derivative(fun, argnums, has_aux, remat, holomorphic))


def hessian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """The function that gives every second derivative of `fun`, as `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


@overload
def jvp(
    source: Module, /, of: Names | None = None, wrt: Names | None = None, *, entry: str | None = None
) -> Module: ...
@overload
def jvp(source: Callable[..., Any], /, primals: Any, tangents: Any, has_aux: bool = False) -> Any: ...
def jvp(source: Any, /, *arguments: Any, **options: Any) -> Any:
    """Differentiates a Python function or a module in forward mode, along one direction.

    `jvp(function, primals, tangents)` gives `(output, its tangent)`, as in JAX, and with `has_aux=True` the aux too.

    `jvp(module, of=["y"], wrt=["x"])` is a new module that takes the old arguments and then the tangent `d_x`, and
    gives the old results and then `d_y`. By default `of` is every float result and `wrt` every float argument.
    """
    return _by_kind("jvp", anywhere(products.jvp), _jvp_module, source, *arguments, **options)


def _jvp_module(
    module: Module, of: Names | None = None, wrt: Names | None = None, *, entry: str | None = None
) -> Module:
    names = [None if given is None else as_names(given) for given in (of, wrt)]
    return with_function(module, tangent_function(module.entry(entry), *names))


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`(output, pullback)`, and with `has_aux` the aux too. `pullback(cotangent)` gives a cotangent for each primal."""
    if active():
        return _call_anywhere(products.vjp, fun, *primals, has_aux=has_aux)
    require_function(fun)
    primals = copy.deepcopy(primals)
    frozen = _frozen(fun, primals)

    def output_and_aux() -> Any:
        output, _, *aux = products.vjp(frozen, *primals, has_aux=has_aux)
        return output, *aux

    def pullback(cotangent: Any) -> Any:
        return products.vjp(frozen, *primals, has_aux=has_aux)[1](cotangent)

    output, *aux = _call_anywhere(output_and_aux)
    return output, anywhere(pullback), *aux


def _frozen(fun: Callable[..., Any], arguments: Sequence[Any]) -> Callable[..., Any]:
    """The function as it is now, for such arguments, in a form that any later trace can call."""
    with Trace().running():
        leaves, structure = trees.flatten(trees.map_leaves(traced, arguments))
        types = {f"x{at}": leaf.value.type.leaf for at, leaf in enumerate(leaves)}
    weak = [name for name, leaf in zip(types, leaves) if leaf.weak]
    # The pullback may itself be differentiated.
    once = trace_function(Trace(order=2), lambda *given: fun(*trees.unflatten(structure, given)), types, weak, fun)

    def call(*given: Any) -> Any:
        results = func.inline(current().builder, once.module.entry(), [x.value for x in trees.flatten(given)[0]])
        return trees.unflatten(once.structure, map(Tracer, results))

    return functools.update_wrapper(call, fun, updated=())


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, axis_name: Any = None, axis_size: Any = None
) -> Callable[..., Any]:
    """The function that applies `fun` along an axis of its arguments, and stacks the results, as in JAX.

    Args:
        in_axes: the axis to map in each argument, or None for one that all lanes share. One entry may stand for all
            the arguments, or for a whole nest.
        out_axes: where the axis of lanes goes in each result, or None for one that is the same in all lanes.
        axis_name: has no effect, since lanes never communicate.
        axis_size: the number of lanes, if no argument gives it.
    """
    return _derived(mapping.Mapped.call, mapping.Mapped(fun, in_axes, out_axes, axis_size))


class _Custom:
    """A function with a derivative rule of the user's."""

    _needs: str

    def __init__(
        self, fun: Callable[..., Any], nondiff_argnums: int | Sequence[int] = (), nondiff_argnames: Sequence[str] = ()
    ) -> None:
        require_function(fun)
        functools.update_wrapper(self, fun, updated=())
        self._function, self._signature = fun, signature_of(fun)
        names = list(self._signature.parameters)
        check_names(self._signature, list(nondiff_argnames), "nondiff_argnames")
        self._fixed = sorted({*listed(nondiff_argnums), *map(names.index, nondiff_argnames)})
        self._rule: Callable[[Sequence[Any], Sequence[int]], Any] | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        trace = active()
        if trace is None or not trace.order:
            return self._function(*args, **kwargs)
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if self._rule is None or bound.kwargs:
            raise ArgumentError(f"{self._needs}, and takes no keyword-only arguments", here())
        return self._rule(bound.args, self._fixed)


class custom_vjp(_Custom):
    """A function whose derivative is given by `defvjp`, as in JAX. It serves reverse mode only.

    The arguments in `nondiff_argnums` or `nondiff_argnames` may be any objects, and get no gradient.
    """

    _needs = "a custom_vjp needs `defvjp(fwd, bwd)`"

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` returns `(output, residuals)`, and `bwd(*nondiff, residuals, cotangent)` returns a tuple
        with the gradient of each other argument, or None for zero."""
        self._rule = functools.partial(rules.call_with_vjp, fwd, bwd)


class custom_jvp(_Custom):
    """A function whose derivative is given by `defjvp`, as in JAX. Reverse mode transposes the rule.

    The arguments in `nondiff_argnums` or `nondiff_argnames` may be any objects, and get no tangent.
    """

    _needs = "a custom_jvp needs `defjvp(rule)`"

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """`jvp(*nondiff, primals, tangents)` returns `(output, tangent)`, and must be linear in the tangents."""
        self._rule = functools.partial(rules.call_with_jvp, jvp)
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """For each argument, `jvp(tangent, output, *primals)` returns its share of the tangent. None is zero."""
        if self._fixed:
            raise ArgumentError("defjvps cannot be used with nondiff_argnums; use defjvp", here())

        def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            output = self(*primals)
            shares = [jvp(tangent, output, *primals) for jvp, tangent in zip(jvps, tangents) if jvp]
            return output, tree.map(lambda leaf, *terms: sum(terms, np.zeros_like(leaf)), output, *shares)

        self.defjvp(rule)
