"""Compares a row's traced values, and its first two derivatives, with NumPy's."""

import contextlib
import functools
import math
import re
import warnings

import numpy as np
from support.oracle.drawing import Case

import tfc
from tfc.frontends.python import trees
from tfc.frontends.python.context import active
from tfc.frontends.python.dispatch import call_function

# The errors that tfc may give where NumPy has an answer. docs/tracing.md has each.
DOCUMENTED = re.compile(
    "division by zero|out of bounds for|cannot be made an array|does not fit in the 64 bits|cannot become an int"
    "|is out of range|are out of range"
)
STEP = 2.0**-9
OFF_GRID = 0.37 * STEP
"""A staircase that rises once in each step looks like a line, except between the samples."""


class Find(AssertionError):
    pass


def make(function, *args, **kwargs):
    """Calls a function that NumPy does not hand over, since it takes no array."""
    return call_function(function, args, kwargs) if active() else function(*args, **kwargs)


def update(method, array, index, values):
    """`array.at[index].METHOD(values)`, with as many of the values as it takes."""
    if np.ndim(values):
        shape = array[index].shape[-2:]
        values = values[make(np.arange, math.prod(shape)) % 90].reshape(shape)
    if active():
        return getattr(array.at[index], method)(values)
    result = array.copy()
    if method == "set":
        result[index] = values
    else:
        ufunc = getattr(np, {"max": "maximum", "min": "minimum"}.get(method, method))
        ufunc.at(result, index, np.asarray(values, np.result_type(array, values)))
    return result


def left_singular_vectors(a):
    """LAPACK's are off by up to 100 roundings, so they get a Newton step in long doubles (Ogita and Aishima, 2018)."""
    vectors, values, _ = np.linalg.svd(a)
    if active():
        return vectors
    wide = vectors.astype(np.result_type(a, np.longdouble))
    excess, images = wide.conj().T @ wide - np.eye(len(a)), a.conj().T @ wide
    gaps = values**2 - values[:, None] ** 2 + np.eye(len(a))
    step = (images.conj().T @ images - values**2 * excess) / gaps
    np.fill_diagonal(step, -excess.diagonal() / 2)
    return (wide + wide @ step).astype(vectors.dtype)


def fits(x, dtype):
    """Whether C defines the conversion."""
    if np.asarray(x).dtype.kind not in "fc" or np.dtype(dtype).kind not in "iu":
        return True
    return np.all((np.real(x) > np.iinfo(dtype).min - 1) & (np.real(x) < float(np.iinfo(dtype).max)))


def real(*arrays):
    return not any(map(np.iscomplexobj, arrays))


def finite(*arrays):
    return all(np.isfinite(x).all() for x in arrays)


def is_exact_power(x, y):
    """NumPy takes a power of 0.5 for a root, even at -0 and minus infinity. A complex one magnifies its roundings."""
    if not real(x, y):
        return not np.any((np.abs(y) > 8) & (np.abs(y) < 1000))
    return not (np.any(np.equal(y, 0.5)) and np.any(np.isneginf(x) | (np.equal(x, 0) & np.signbit(x))))


def squares_bools(x, y):
    """NumPy's `**` gives int8 for the exponent 2, and int64 for any other int. A type cannot depend on a value."""
    return isinstance(x, np.ndarray) and x.dtype == bool and type(y) is int and y == 2


HELPERS = {"np": np, "math": math} | {
    each.__name__: each
    for each in (make, update, left_singular_vectors, fits, real, finite, is_exact_power, squares_bools)
}


def evaluate(code, case, arguments):
    names = {**HELPERS, **case.options, **arguments, "pick": case.picker()}
    if "parts" in arguments:
        names["index"] = case.index(arguments["parts"])
    return eval(code, names)


def draw(row, case, call):
    return case.arguments([*row.names, "parts"] if "index" in row.names else row.names, call)


@contextlib.contextmanager
def reporting(row, case, arguments):
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
    except Exception as error:
        options = {name: value for name, value in case.options.items() if name in row.names}
        options |= {"index": case.index_kinds} if "index" in row.names else {}
        raise Find(
            f"{row.expression}, seed {case.seed}\n{type(error).__name__}: {error}\n{options} {arguments}"
        ) from error


def by_numpy(row, case, arguments):
    """NumPy's answer, or its error, or None where the row does not apply."""
    try:
        return evaluate(row.codes[0], case, arguments) if evaluate(row.codes[1], case, arguments) else None
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        return error


def check_values(row, seed, calls=3, backend="numpy"):
    """Calls one jitted function at several sizes, and returns how many of the calls gave an answer to compare."""
    case, compared = Case(seed, has_extremes=row.accuracy != "summed"), 0
    jitted = tfc.jit(lambda arguments: evaluate(row.codes[0], case, arguments), backend=backend)
    for call in range(calls):
        arguments = draw(row, case, call)
        with reporting(row, case, arguments):
            if (wanted := by_numpy(row, case, arguments)) is None:
                continue
            try:
                found = jitted(arguments)
            except tfc.Error as error:
                leaves = trees.flatten(arguments)[0]
                is_complex = not real(*leaves) or ("dtype" in row.names and case.options["dtype"].kind == "c")
                is_refused = is_complex and isinstance(error, tfc.TraceError)
                if isinstance(wanted, Exception) or is_refused or DOCUMENTED.search(error.message):
                    continue
                raise
            if isinstance(wanted, TypeError) or (isinstance(wanted, OverflowError) and "C long" in str(wanted)):
                continue  # tfc takes a few types that NumPy has no loop for.
            assert not isinstance(wanted, Exception), f"NumPy raises {wanted!r}, but tfc gives {found}"
            compare(row.accuracy, found, wanted, arguments)
            compared += 1
    return compared


def compare(accuracy, found, wanted, arguments):
    found, wanted = (trees.flatten(each)[0] for each in (found, wanted))
    inputs = [np.asarray(x) for x in trees.flatten(arguments)[0]]
    for got, right in zip(found, map(np.asarray, wanted), strict=True):
        assert (got.dtype, got.shape) == (right.dtype, right.shape), f"expected {right!r}, found {got!r}"
        if right.dtype.kind not in "fc" or accuracy == "exact":
            agree = (got == right) | ((got != got) & (right != right))
        elif accuracy == "rounded" and right.dtype.kind == "f":
            limits = np.finfo(right.dtype)
            agree = np.isclose(
                got.astype(float), right, 4 * float(limits.eps), 2 * float(limits.smallest_subnormal), True
            )
        else:
            floats = [x for x in (right, *inputs) if x.dtype.kind in "fc"]
            tolerance = 16 * max(float(np.finfo(x.dtype).eps) for x in floats)
            scale = max(np.max(abs(x.astype(complex)), where=np.isfinite(x), initial=1) for x in (right, *inputs))
            agree = np.isclose(got.astype(complex), right, 0, tolerance * scale, True)
            if right.dtype.kind == "c":  # Which parts of an infinite result are NaN depends on the order of the work.
                agree |= ~np.isfinite(got) & ~np.isfinite(right)
        if accuracy != "summed" and right.dtype.kind == "f":
            agree &= (np.signbit(got) == np.signbit(right)) | np.isnan(right)
        assert agree.all(), f"expected {right[~agree]!r}, found {got[~agree]!r}, at {np.argwhere(~agree).tolist()[:4]}"


def one_sided(samples):
    """The first two derivatives at 0 of the polynomial through the samples at 0, 1, 2, ..."""
    coefficients = np.linalg.solve(np.vander(np.arange(len(samples)), increasing=True), samples)
    return coefficients[1:3] * [1 / STEP, 2 / STEP**2]


def differences(line):
    """The first two derivatives at 0, if the function is smooth there."""
    try:
        samples = np.array([line(np.float64(step * STEP)) for step in range(-6, 7)])
        between = line(np.float64(OFF_GRID))
    except (ArithmeticError, IndexError, ValueError):
        return None
    right, left = one_sided(samples[6:]), one_sided(samples[6::-1]) * [-1, 1]
    is_on_curve = np.isclose(between, samples[6] + right @ [OFF_GRID, OFF_GRID**2 / 2], 0, 1e-6)
    return right if abs(samples).max() < 1e4 and is_on_curve and np.allclose(left, right, 1e-7, 1e-6) else None


def is_sum_of_partials(along, directions, slope):
    """The median of three equal numbers is smooth along every line, and yet has no gradient."""
    total, still = 0, {name: np.zeros_like(direction) for name, direction in directions.items()}
    for name, direction in directions.items():
        for place in np.ndindex(np.shape(direction)):
            alone = still[name].copy()
            alone[place] = np.asarray(direction)[place]
            if (found := differences(functools.partial(along, still | {name: alone}))) is None:
                return False
            total += found[0]
    return np.isclose(total, slope, 1e-5, 1e-5)


def check_derivatives(row, seed, calls=1, backend="numpy"):
    """Moves all the float arguments along one line, which brings in every mixed derivative. Where NumPy's differences
    agree from both sides, tfc's derivatives must too. Returns at how many points they did."""
    case, random, compared = Case(seed, has_extremes=False, is_smooth=True), np.random.default_rng(seed), 0

    def results(arguments, directions, t):
        moved = {name: x + t * directions[name] if name in directions else x for name, x in arguments.items()}
        return trees.flatten(evaluate(row.codes[0], case, moved))[0]

    def along(arguments, directions, t):
        total = t * 0
        for number, leaf in enumerate(results(arguments, directions, t)):
            if np.result_type(leaf).kind in "fc":
                weights = np.cos(make(np.arange, np.size(leaf)) * 1.7 + number)
                total = total + np.sum(weights * np.ravel(np.real(leaf) + np.imag(leaf)))
        return total

    derivatives = tfc.jit(tfc.value_and_grad(tfc.grad(along, 2), 2), backend=backend)
    for call in range(calls):
        arguments = draw(row, case, call)
        floats = {name: x for name, x in arguments.items() if name != "parts" and np.asarray(x).dtype.kind == "f"}
        directions = {name: random.uniform(-1, 1, np.shape(x)) for name, x in floats.items()}
        with reporting(row, case, arguments):
            if not floats or isinstance(by_numpy(row, case, arguments), Exception | None):
                continue
            if (wanted := differences(functools.partial(along, arguments, directions))) is None:
                continue
            # A result can lose an element that is 0, which no sum shows.
            if len({tuple(map(np.shape, results(arguments, directions, t))) for t in (-STEP, 0, STEP)}) > 1:
                continue
            try:
                found = derivatives(arguments, directions, np.float64(0))
            except tfc.RunError as error:
                if DOCUMENTED.search(error.message):
                    continue
                raise
            if np.allclose(found, wanted, 1e-5, 1e-4):
                compared += 1
            elif is_sum_of_partials(functools.partial(along, arguments), directions, wanted[0]):
                raise AssertionError(f"expected the derivatives {wanted}, found {found}")
    return compared
