"""Each kind of kernel against the reference, at sizes that reach vector tails, tiles' edges and threads."""

import numpy as np
import pytest

import tfc
from tfc.backends.llvm.target import host_cpus
from tfc.dialects import lists, scf
from tfc.dialects import tensor as t
from tfc.dialects.core import Builder, Module, TensorType, f32, i32, parse_type


def build(make, types):
    builder = Builder()
    names = [f"a{position}" for position in range(len(types))]
    results = make(*[builder.argument(parse_type(type), name) for type, name in zip(types, names)])
    results = results if isinstance(results, list | tuple) else [results]
    return Module({"main": builder.finish("main", names, [f"r{at}" for at in range(len(results))], results)})


def softmax(x):
    raised = t.exp(x - t.expand_dims(t.reduce_max(x, axes=[1]), 1))
    return raised / t.expand_dims(t.reduce_sum(raised, axes=[1]), 1)


def windows(x, step=1):
    counts = [(size - 3) // step + 1 for size in x.shape[1:3]]
    return {"axes": [1, 2], "counts": counts, "sizes": [3, 3], "steps": [step, step], "dilations": [1, 1]}


def convolution(x, w):
    seen = t.window(x, **windows(x))
    y = t.contract(seen, w, spec="nhwcij,ijco->nhwo")
    spread = t.contract(y, w, spec="nhwo,ijco->nhwcij")
    return y, t.contract(seen, y, spec="nhwcij,nhwo->ijco"), t.unwindow(t.zeros_like(x), spread, **windows(x))


def recurrence(xs, w):
    builder, (steps, rows, width) = xs.builder, xs.shape

    def step(at, h, dw, tape, history):
        z = t.concat(t.row(xs, at), h, axis=1) @ w
        new = t.tanh(t.slice_axis(z, 1, 0, width)) * t.sigmoid(t.slice_axis(z, 1, width, width))
        earlier = t.row(history, 0)
        grown = dw + t.contract(h, z, spec="bi,bo->io")
        return [new, grown, lists.set_(tape, new, index=at), t.update_row(history, at, new + earlier)]

    initial = [t.full(builder, shape, 0, f32) for shape in ([rows, width], [width, 2 * width])]
    tape = lists.empty(builder, TensorType(f32, (rows, width)))
    h, dw, tape, history = scf.for_(builder.size(0), builder.size(steps), [*initial, tape, xs], step)
    return h, dw, lists.stack(tape, shape=xs.shape), history


def lookup(table, x):
    rows = t.cast(t.abs_(x) * 3, dtype=i32) % 5
    found = t.gather(table, rows)
    return found, t.scatter(table, found * 2, rows, combine="add"), t.scatter(table, found + 1, rows)


def spaced(x, y):
    """Loads that are turned over, a small stride apart, or reversed."""
    turned = [t.transpose(x, axes=axes) * 2 for axes in ([2, 0, 1], [1, 2, 0])]
    return [*turned, t.transpose(y, axes=[1, 0]), t.reverse(y, [1]), t.transpose(t.row(x, 0, axis=2), axes=[1, 0])]


CASES = {
    "elementwise": (lambda x, y: [x * y + 1, x > y], ["f32[M,N]", "f32[N]"]),
    "softmax": (softmax, ["f32[M,N]"]),
    "sums": (lambda x: [t.reduce_sum(x, axes=axes) for axes in ([0], [1], [0, 1])], ["f32[M,N]"]),
    "column sums": (lambda x: [t.reduce_sum(x * x, axes=[0, 1]), t.reduce_max(x, axes=[0, 1]), -x], ["f32[M,N,20]"]),
    "transpose": (lambda x: t.transpose(x, axes=[1, 0]) + 1, ["f64[M,N]"]),
    "spaced": (spaced, ["f32[M,N,3]", "i16[K,N]"]),
    "reverse and pad": (lambda x: t.pad(t.reverse(x, [1]), [(1, 2), (0, 3)]), ["f16[M,N]"]),
    "product": (lambda x, y: t.tanh(x @ y), ["f32[M,K]", "f32[K,N]"]),
    "transposed products": (
        lambda x, y: [t.contract(x, y, spec="ik,jk->ij"), t.contract(x, x, spec="ki,kj->ij")],
        ["f64[M,K]", "f64[N,K]"],
    ),
    "batched product": (lambda x, y: t.contract(x, y, spec="bihd,bjhd->bhij"), ["f32[M,9,2,N]", "f32[M,21,2,N]"]),
    "constant product": (lambda x: x @ x.builder.constant(np.arange(700).reshape(10, 70) / 700, f32), ["f32[M,10]"]),
    "vector products": (lambda x, u, v: [x @ u, v @ x, u @ u], ["f32[M,N]", "f32[N]", "f32[M]"]),
    "integer product": (lambda x, y: x @ y, ["i32[M,K]", "i32[K,N]"]),
    "convolution": (convolution, ["f32[M,7,9,3]", "f32[3,3,3,18]"]),
    "pooling": (lambda x: t.reduce_max(t.window(x, **windows(x, 2)), axes=[4, 5]), ["f32[M,7,9,N]"]),
    "recurrence": (recurrence, ["f32[5,M,24]", "f32[48,48]"]),
    "lookup": (lookup, ["f32[5,N]", "f32[M]"]),
}
SIZES = [(1, 1, 1), (0, 3, 2), (3, 0, 2), (4, 5, 0), (7, 19, 33), (16, 64, 16), (2, 300, 700), (211, 130, 77)]


def random_array(rng, type, sizes):
    parsed = parse_type(type)
    values = rng.normal(size=[sizes.get(str(size), size) for size in parsed.shape])
    return (values / 3 if parsed.dtype.is_float else values * 9).astype(parsed.dtype.numpy)


@pytest.mark.parametrize("cpu", host_cpus())
@pytest.mark.parametrize("name", CASES)
def test_kernels_match_the_reference_and_ignore_the_thread_count(name, cpu):
    make, types = CASES[name]
    module, rng = build(make, types), np.random.default_rng(0)
    reference, alone, shared = (
        tfc.compile(module, "numpy"),
        tfc.compile(module, threads=1, cpu=cpu),
        tfc.compile(module, threads=3, cpu=cpu),
    )
    for sizes in SIZES:
        arguments = [random_array(rng, type, dict(zip("MNK", sizes))) for type in types]
        results = [program(*arguments) for program in (reference, alone, shared)]
        for expected, first, second in zip(*(r if isinstance(r, tuple | list) else [r] for r in results)):
            scale = float(np.abs(np.nan_to_num(expected.astype(float), neginf=0)).max(initial=1))
            np.testing.assert_allclose(first, expected, rtol=1e-4, atol=2e-6 * scale, strict=True, err_msg=str(sizes))
            assert first.tobytes() == second.tobytes()


@pytest.mark.parametrize("cpu", host_cpus())
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_a_single_row_has_the_bits_that_it_has_in_a_batch(dtype, cpu):
    numbers = np.random.default_rng(0)
    x, w, fixed = (
        (numbers.normal(size=shape) / 20).astype(parse_type(dtype).dtype.numpy)
        for shape in [(7, 590), (590, 590), (590, 810)]
    )

    def model(x, w):
        return tfc.fori_loop(0, 3, lambda _, h: h + h @ w, x) @ fixed

    module = tfc.trace(model, inputs={"x": f"{dtype}[M,590]", "w": f"{dtype}[590,590]"})
    for threads in (1, 3):
        program = tfc.compile(module, cpu=cpu, threads=threads)
        np.testing.assert_array_equal(program(x[:1], w), program(x, w)[:1])
    np.testing.assert_allclose(program(x[:1], w), tfc.compile(module, backend="numpy")(x[:1], w), atol=1e-5)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_streamed_operand_gives_the_bits_of_tiles(threads):
    numbers, program = (
        np.random.default_rng(0),
        tfc.compile(build(CASES["product"][0], ["f32[M,K]", "f32[K,N]"]), threads=threads),
    )
    x, w = (numbers.standard_normal(shape, np.float32) / 30 for shape in [(7, 603), (603, 2101)])
    for rows in (1, 3):
        np.testing.assert_array_equal(program(x[:rows], w), program(x, w)[:rows])
    np.testing.assert_allclose(program(x[:1], w), np.tanh(x[:1] @ w), atol=1e-6)


@pytest.mark.parametrize("threads", [1, 3])
def test_indices_made_from_a_count_may_still_repeat(threads):
    def add_up(x, values, step):
        return t.scatter(x, values, t.arange(x.builder, values.shape[0]) * step, combine="add")

    program = tfc.compile(build(add_up, ["f64[M]", "f64[N]", "i64"]), threads=threads)
    assert program(np.zeros(2), np.ones(2_000_000), 0).tolist() == [2_000_000, 0]


def test_elements_wrap_round_even_where_they_are_indices():
    def wrapped(x, places, wide):
        narrow = t.cast(wide, dtype=i32)
        return t.scatter(x, x + 1, places * places), t.cast(narrow, dtype=wide.dtype) - wide

    program = tfc.compile(build(wrapped, ["f32[3]", "i32[3]", "i64[N]"]))
    written, lost = program(np.zeros(3, np.float32), np.full(3, 2**16, np.int32), np.array([2**32 + 1]))
    assert (written.tolist(), lost.tolist()) == ([1, 0, 0], [-(2**32)])
