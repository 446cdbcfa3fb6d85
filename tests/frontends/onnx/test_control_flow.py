"""Loops, branches and sequences, in the forms that the standard's own tests leave out."""

import numpy as np
import pytest
from support.onnx_models import f32, model, program

import tfc

POWERS = """g (float[N] x, int64 n, float limit) => (float[N] y, float[T,N] all) {
  one = Constant <value = float {1}> ()
  y, all = Loop (n, "", x) <body = b (int64 i, bool go, float[N] v) => (bool on, float[N] next, float[N] row) {
    next = Mul (v, x)
    top = ReduceMax <keepdims = 0> (next)
    on = Less (top, limit)
    row = Identity (v)
  }>
}"""


@pytest.mark.parametrize(("count", "limit", "trips"), [(3, 100, 3), (9, 7, 2), (0, 100, 0), (-2, 100, 0)])
def test_a_loop_stops_at_its_count_or_its_condition(count, limit, trips):
    x = f32(2, 0.5)
    y, rows, slope = tfc.compile(tfc.grad(tfc.load(model(POWERS)), "y", ["x"]), "numpy")(x, count, limit)
    np.testing.assert_array_equal(y, x ** (trips + 1))
    np.testing.assert_array_equal(rows, x ** np.arange(1, trips + 1)[:, None])
    np.testing.assert_allclose(slope, (trips + 1) * x**trips)


def test_a_sequence_that_starts_empty_is_edited_at_run_time_positions():
    run = program(
        model("""g (float[N] x, int64 n, int64 at) => (float[M] y, int64 count) {
      empty = SequenceEmpty ()
      zero = Constant <value = int64[1] {0}> ()
      made = Loop (n, "", empty) <body = b (int64 i, bool go, seq(float) s) => (bool go, seq(float) longer) {
        end = Unsqueeze (i, zero)
        part = Slice (x, zero, end)
        front = Squeeze (zero)
        longer = SequenceInsert (s, part, front)
      }>
      fewer = SequenceErase (made, at)
      count = SequenceLength (fewer)
      y = ConcatFromSequence <axis = 0> (fewer)
    }""")
    )
    y, count = run(f32(1, 2, 3), 4, 1)
    assert (y.tolist(), count) == ([1, 2, 3, 1], 3)
    with pytest.raises(tfc.RunError, match="position 4 is out of range"):
        run(f32(1, 2, 3), 4, 4)


def test_a_tensor_of_any_length_is_split_and_mapped():
    run = program(
        model("""g (float[N] x, int64 width) => (float[M] y) {
      parts = SplitToSequence (x, width)
      sums = SequenceMap (parts) <body = b (float[K] part) => (float[1] sum) { sum = ReduceSum (part) }>
      y = ConcatFromSequence <axis = 0> (sums)
    }""")
    )
    assert run(f32(1, 2, 3, 4, 5), 2).tolist() == [3, 7, 5]


def test_an_optional_leaves_a_branch():
    run = program(
        model("""g (float[N] x, bool c) => (bool has, float[N] y) {
      held = If (c) <
        then_branch = t () => (optional(float[N]) o) { o = Optional (x) },
        else_branch = e () => (optional(float[N]) o) { o = Optional <type: type_proto = float[N]> () }>
      has = OptionalHasElement (held)
      y = If (has) <
        then_branch = t () => (float[N] o) { o = OptionalGetElement (held) },
        else_branch = e () => (float[N] o) { o = Neg (x) }>
    }""")
    )
    assert [(bool(has), y.tolist()) for has, y in (run(f32(2), True), run(f32(2), False))] == [
        (True, [2]),
        (False, [-2]),
    ]


def squeezing(output, rest):
    return model(f"""g (float[2,N] x) => ({output} y) {{
      one = Constant <value = int64[1] {{1}}> ()
      width = Shape <start = 1> (x)
      is_one = Equal (width, one)
      z = If (is_one) <
        then_branch = t () => (float[2] o) {{ o = Squeeze (x, one) }},
        else_branch = e () => (float[2,N] o) {{ o = Identity (x) }}>
      {rest}
    }}""")


@pytest.mark.parametrize(
    ("output", "rest", "width"),
    [("float[2]", "y = Neg (z)", 1), ("float[2,N]", "y = Neg (z)", 3), ("float[]", "y = Softmax <axis = 1> (z)", 3)],
)
def test_of_branches_that_differ_in_rank_the_one_that_fits_is_compiled(output, rest, width):
    run = program(squeezing(output, rest))
    assert run(np.ones((2, width), np.float32)).shape == ((2,) if width == 1 else (2, width))
    with pytest.raises(tfc.RunError, match="another rank"):
        run(np.ones((2, 4 - width), np.float32))


def test_a_branch_whose_types_do_not_fit_fails_only_if_it_runs():
    source = """g (float[2] x, bool c) => (float[2] y) { y = If (c) <
        then_branch = t () => (float[2] o) { o = Add (x, w) }, else_branch = e () => (float[2] o) { o = Neg (x) }> }"""
    run = program(model(source, w=f32(1, 2, 3)))
    assert run(f32(1, 2), False).tolist() == [-1, -2]
    with pytest.raises(tfc.RunError, match="then_branch was taken"):
        run(f32(1, 2), True)


def test_random_numbers_differ_between_nodes_trips_and_calls():
    source = model("""g (int64 n) => (float[T,2000] a, float[T,2000] b) {
      a, b = Loop (n, "") <body = body (int64 i, bool go) => (bool go, float[2000] p, float[2000] q) {
        p = RandomUniform <shape = [2000], low = 1.0, high = 3.0> ()
        q = RandomUniform <shape = [2000], low = 1.0, high = 3.0> ()
      }>
    }""")
    run, again = (tfc.compile(tfc.load(source), "numpy", seed=5) for _ in range(2))
    rows = np.concatenate([*run(3), *run(3)])
    assert abs(np.corrcoef(rows) - np.eye(12)).max() < 0.1
    assert 1 <= rows.min() < 1.01 and 2.99 < rows.max() < 3
    np.testing.assert_array_equal(again(3)[0], rows[:3])
