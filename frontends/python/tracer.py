"""The stand-in for an array while a function is traced."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from typing import Any, NoReturn

import numpy as np

from tfc.dialects import tensor
from tfc.dialects.core import Array, Size, TraceError, Value, f64, i64
from tfc.dialects.core.types import number_kind
from tfc.frontends.python import dispatch, integers, rounding
from tfc.frontends.python.context import active, current, refuse, scipy_complaint, user_operation

NOT_DISPATCHED = (
    "NumPy does not hand `np.array([x, y])`, `table[index]` or `np.zeros((n, 3))` over to traced values: "
    "use tfc.array, tfc.take, tfc.zeros or tfc.arange, and `x.astype(dtype)` for a conversion"
)
AS_ARRAY = f"a traced value cannot become a NumPy array. {NOT_DISPATCHED}"
AS_BOOL = (
    "Python's `if`, `while`, `and`, `or` and `not` cannot decide on a traced value; compile the function with "
    "tfc.script, or use tfc.cond or np.where for a branch, tfc.while_loop for a loop and `&`, `|` or `~` for logic, or "
    "name the argument in jit's static_argnums"
)
AS_INDEX = (
    "a traced value cannot become a Python int; compile the function with tfc.script, or use tfc.fori_loop in place of "
    f"`range` and tfc.switch to choose from a list, or name the argument in jit's static_argnums. {NOT_DISPATCHED}"
)
AS_NUMBER = (
    "a traced value cannot become a Python number; use NumPy's functions in place of `math`'s, `x.astype(dtype)` to "
    "convert it, and tfc.array or `x.at[index].set(value)` to put it in an array"
)
AS_SIZE = (
    "this needs a symbolic size as a Python number; give that size a number in `inputs`, or keep it traced with "
    "`x.shape[0]` in arithmetic, tfc.zeros, tfc.arange, tfc.fori_loop and tfc.cond"
)
AS_KEY = "a traced value cannot be a key or a static argument; pass it as an array"
IN_SCRIPT = (
    "this must be known while compiling, as an axis, a dict's key or a library's own argument must, and it is known "
    "only at run time; make it a constant, or name the argument that it comes from in static_argnames"
)
AS_LENGTH = "`len` and iteration need a size that is known while tracing; use `x.shape[0]`, tfc.scan or tfc.fori_loop"


class MissingAttribute(TraceError, AttributeError):
    """An attribute of arrays that traced values lack."""


def _operator(ufunc: np.ufunc, swapped: bool = False) -> Callable[..., Tracer]:
    def apply(*operands: Any) -> Any:
        # Beside a Python number, a list is no array: `[0] * n` repeats it.
        accepted = Number if operands[0].weak else Number | list | tuple
        if not all(isinstance(x, accepted) or hasattr(x, "__array__") for x in operands):
            return NotImplemented
        operands[0].check_scope()
        operands = operands[::-1] if swapped else operands
        if not all(map(is_weak, operands)):
            return dispatch.call_ufunc(ufunc, "__call__", operands, {})
        return _python_arithmetic(ufunc, operands)

    return apply


def _python_arithmetic(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    """An operator on Python numbers alone gives a Python number, and counts bools as integers."""
    if ufunc in integers.OPERATORS and all(map(_is_python_int, operands)):
        with user_operation():
            result = integers.OPERATORS[ufunc](*(python_int(x).value for x in operands))
        return tuple(Tracer(x, weak=True) for x in result) if isinstance(result, tuple) else Tracer(result, weak=True)
    if ufunc is np.invert and operands[0].dtype == bool:
        # On a Python bool, `~` gives -1 or -2. One that sizes decide must mean that at every size.
        current().need_sizes_behind(operands[0].value)
    if ufunc in integers.COMPARISONS and {_rounds_as(x) for x in operands} == {int, float}:
        with user_operation() as builder:
            x, y = (each.value if isinstance(each, Tracer) else builder.constant(np.asarray(each)) for each in operands)
            return Tracer(integers.compare_exactly(integers.COMPARISONS[ufunc], x, y), weak=True)
    if ufunc not in (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert):
        operands = [x.astype(int) if isinstance(x, Tracer) and x.dtype == bool else x for x in operands]
    result = dispatch.call_ufunc(ufunc, "__call__", operands, {})
    return tuple(map(_weakened, result)) if isinstance(result, tuple) else _weakened(result)


def _rounds_as(x: Any) -> type | None:
    """`int` or `float`, for a number of that type that may be past 2**53, where floats skip some ints."""
    if isinstance(x, Tracer):
        return {i64: int, f64: float}.get(x.value.dtype)
    return type(x) if type(x) in (int, float) and 2**53 <= abs(x) <= 2**63 - (type(x) is int) else None


def _is_python_int(x: Any) -> bool:
    if isinstance(x, Tracer):
        return x.dtype.kind in "biu"
    return isinstance(x, int) and integers.LOWEST <= x <= integers.HIGHEST


def python_int(x: Any) -> Tracer:
    """`int(x)`, for a scalar."""
    with user_operation() as builder:
        value = x.value if isinstance(x, Tracer) else builder.size(int(x))
        return Tracer(integers.convert(value, i64), weak=True)


def _weakened(x: Tracer) -> Tracer:
    return Tracer(x.value, weak=True)


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Tracer], Callable[..., Tracer], Callable[..., Tracer]]:
    """`x + y`, `y + x` and `x += y`. The last makes a new value, which keeps an array's element type as NumPy does."""
    forward = _operator(ufunc)

    def augmented(x: Tracer, y: Any) -> Tracer:
        result = forward(x, y)
        if result is NotImplemented or not x.ndim:
            return result
        if not np.can_cast(result.dtype, x.dtype, "same_kind"):
            raise refuse(f"an array of {x.dtype} cannot take a result of {result.dtype} in place; write `x = x + y`")
        if result.ndim != x.ndim:
            raise refuse(f"{x.value.type} cannot take a result of {result.value.type} in place; write `x = x + y`")
        with user_operation():
            return Tracer(tensor.expect_shape(result.value, x.value.shape)).astype(x.dtype)

    return forward, _operator(ufunc, swapped=True), augmented


def _method(function: Any) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: x.call(function, x, *args, **kwargs)


def _rounding(function: Callable[..., Any]) -> Callable[[Tracer], Tracer]:
    def to_integer(x: Tracer) -> Tracer:
        whole: Tracer = function(x) if number_kind(x.dtype) == "f" else x
        return whole.astype(int) if x.ndim else python_int(whole)

    return to_integer


class Tracer:
    """A value of the IR that behaves as an immutable NumPy array.

    A `weak` one stands for a Python number, which takes the element type of the arrays that it meets.
    """

    __slots__ = ("_region", "_value", "weak")

    def __init__(self, value: Value, weak: bool = False) -> None:
        self._value = value
        self._region = value.builder.region
        self.weak = weak

    def check_scope(self) -> None:
        trace = active()
        if trace is None or self._region not in trace.builder.open_regions:
            raise refuse(
                "this traced value was kept after the function, loop body or branch that made it had been traced; "
                "return it from there instead of storing it in an outer variable, list or attribute",
                ("it was made here", self._value.location),
            )

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Traces a NumPy function that this value is among the arguments of."""
        self.check_scope()
        return dispatch.call_function(function, args, kwargs)

    @property
    def value(self) -> Value:
        self.check_scope()
        return self._value

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.dtype.numpy

    @property
    def ndim(self) -> int:
        return self._value.rank

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(from_size, self.value.shape))

    @property
    def size(self) -> Any:
        return from_size(self.value.type.leaf.count)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    @property
    def at(self) -> At:
        """`x.at[index].set(values)` is a copy of x with the values written at the index."""
        return At(self)

    def __repr__(self) -> str:
        """Text made from a size may steer the code, so `jit` traces it again with the number."""
        if self.weak and (trace := active()):
            trace.need_sizes_behind(self._value)
        return f"<traced {self._value.type}>"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        self.check_scope()
        return dispatch.call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return self.call(function, *args, **kwargs)

    def concrete(self, complaint: str) -> Array:
        """The array itself, where that is known while tracing."""
        if (known := self.value.constant) is not None:
            return known
        trace = current()
        if trace.need_sizes_behind(self.value):
            complaint = AS_SIZE
        if trace.place and complaint in (AS_ARRAY, AS_BOOL, AS_INDEX, AS_NUMBER, AS_SIZE, AS_KEY):
            complaint = IN_SCRIPT
        trace.refusal = refuse(complaint, (f"the traced {self._value.type} comes from here", self._value.location))
        raise trace.refusal

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.concrete(scipy_complaint() or AS_ARRAY), dtype)

    def __bool__(self) -> bool:
        return bool(self.concrete(AS_BOOL))

    def __index__(self) -> int:
        return operator.index(self.concrete(AS_INDEX))

    def __int__(self) -> int:
        return int(self.concrete(AS_NUMBER))

    def __float__(self) -> float:
        return float(self.concrete(AS_NUMBER))

    def __complex__(self) -> complex:
        return complex(self.concrete(AS_NUMBER))

    def __hash__(self) -> int:
        return hash(self.concrete(AS_KEY).item())

    def item(self) -> Any:
        return self.concrete(AS_NUMBER).item()

    def tolist(self) -> Any:
        return self.concrete(AS_NUMBER).tolist()

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a scalar has no length")
        length = self.shape[0]
        return length if isinstance(length, int) else int(length.concrete(AS_LENGTH))

    def __iter__(self) -> Iterator[Tracer]:
        if not self.ndim:
            self.concrete(AS_INDEX)  # NumPy tries a size as a sequence of sizes first.
        return (self[position] for position in range(len(self)))

    def __getitem__(self, index: Any) -> Tracer:
        result: Tracer = self.call(operator.getitem, self, index)
        return result

    def __setitem__(self, index: Any, values: Any) -> NoReturn:
        raise refuse(
            "a traced array cannot be changed in place; write `x = x.at[index].set(values)`, or `.add`, "
            "or compile the function with tfc.script"
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a traced array has no attribute {name!r}")
        error = dispatch.unsupported(f"the array attribute `{name}`")
        raise MissingAttribute(error.message, error.location)

    def __copy__(self) -> Tracer:
        return self

    def __deepcopy__(self, memo: Any) -> Tracer:
        return self

    def __round__(self, ndigits: int | None = None) -> Tracer:
        if ndigits is None:
            return _rounding(np.round)(self)
        if not self.weak or self.dtype.kind == "c":
            return Tracer(self.round(ndigits).value, self.weak)
        with user_operation():
            if self.dtype.kind == "f":
                return Tracer(rounding.round_decimal(self.value, operator.index(ndigits)), weak=True)
            return Tracer(integers.round_decimal(python_int(self).value, operator.index(ndigits)), weak=True)

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Tracer:
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise refuse(f"{self.dtype} cannot be cast to {np.dtype(dtype)} by the rule {casting!r}")
        result: Tracer = self.call(np.astype, self, dtype)
        return result

    def __pow__(self, exponent: Any, modulus: Any = None) -> Tracer:
        if modulus is not None:
            raise refuse("`pow` with a modulus needs a loop; compile the function with tfc.script")
        return self._power(exponent)

    def compress(self, condition: Any, axis: Any = None) -> Any:
        return self.call(np.compress, condition, self, axis)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return self.call(np.reshape, self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Any:
        return self.call(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    _power, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __divmod__, __rdivmod__ = _operator(np.divmod), _operator(np.divmod, swapped=True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, (np.less, np.less_equal, np.greater, np.greater_equal))
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]
    __neg__, __pos__, __abs__, __invert__ = map(_operator, (np.negative, np.positive, np.absolute, np.invert))
    __floor__, __ceil__, __trunc__ = map(_rounding, (np.floor, np.ceil, np.trunc))

    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))
    real, imag = property(_method(np.real)), property(_method(np.imag))
    sum, prod, mean, var, std = map(_method, (np.sum, np.prod, np.mean, np.var, np.std))
    max, min, argmax, argmin, all, any = map(_method, (np.max, np.min, np.argmax, np.argmin, np.all, np.any))
    cumsum, cumprod, argsort, nonzero = map(_method, (np.cumsum, np.cumprod, np.argsort, np.nonzero))
    ravel, flatten, squeeze, swapaxes = map(_method, (np.ravel, np.ravel, np.squeeze, np.swapaxes))
    dot, trace, diagonal, take, repeat = map(_method, (np.dot, np.trace, np.diagonal, np.take, np.repeat))
    clip, round, copy, searchsorted, choose = map(_method, (np.clip, np.round, np.copy, np.searchsorted, np.choose))

    def conjugate(self) -> Tracer:
        return _operator(np.conjugate)(self) if self.dtype.kind == "c" else self

    conj = conjugate


def _update(ufunc: np.ufunc | None) -> Callable[[At, Any], Tracer]:
    def update(place: At, values: Any) -> Tracer:
        result: Tracer = place.array.call(operator.setitem, place.array, place.index, values, ufunc)
        return result

    return update


class At:
    """A place in an array. Where an index repeats, `set` keeps the last value and the others combine them all."""

    def __init__(self, array: Tracer, index: Any = ...) -> None:
        self.array, self.index = array, index

    def __getitem__(self, index: Any) -> At:
        return At(self.array, index)

    def get(self) -> Tracer:
        return self.array[self.index]

    set, add, subtract, multiply = map(_update, (None, np.add, np.subtract, np.multiply))
    divide, power, max, min = map(_update, (np.divide, np.power, np.maximum, np.minimum))


def is_weak(x: Any) -> bool:
    return x.weak if isinstance(x, Tracer) else type(x) in (bool, int, float, complex)


def from_size(size: Size) -> Any:
    """A size as the user sees it: an int, or a traced one."""
    if isinstance(size, int):
        return size
    with user_operation() as builder:
        return Tracer(builder.size(size), weak=True)
