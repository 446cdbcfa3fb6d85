import numpy as np
import pytest
from support.gradients import build

import tfc
from tfc.dialects import scf, tensor
from tfc.driver import pipeline


def recurrence(step):
    def loss(w, h, xs):
        last, outputs = tfc.scan(lambda h, x: (step(h @ w + x), h), h, xs)
        return np.mean(last * last) + np.sum(outputs[:, :, 0])

    return tfc.value_and_grad(loss, argnums=(0, 1, 2))


def converging(w, h, xs):
    return tfc.while_loop(lambda h: np.max(np.abs(h), initial=0) > 0.1, lambda h: h @ w / 4, h)


def counted(w, h, xs):
    def trip(state):
        count, h, total = state
        h = tfc.cond(count % 2 == 0, lambda h: np.tanh(h @ w), lambda h: h + xs[0], h)
        return count + 1, h, total + np.sum(h, axis=0)

    return tfc.while_loop(lambda state: state[0] < 3, trip, (0, h, np.zeros(40, np.float32)))


def running_sum_is_read(w, h, xs):
    return tfc.fori_loop(0, 3, lambda i, s: (s[0] * s[1], s[1] + np.mean(s[0])), (h, np.float32(0)))


def sum_starts_at_one(w, h, xs):
    return tfc.fori_loop(0, 3, lambda i, s: (s[0] @ w, s[1] + np.sum(s[0])), (h, np.float32(1)))


def normalised_first(w, h, xs):
    return tfc.fori_loop(0, 3, lambda i, h: np.sin(h @ w), h - np.sum(h, axis=0) / 50)[::-1]


CASES = {
    "recurrence": (recurrence(np.tanh), True),
    "counted while": (counted, True),
    "rows meet before and after": (normalised_first, True),
    "rows meet in the loop": (recurrence(lambda z: np.tanh(z - np.sum(z, axis=0) / 50)), False),
    "rows are reversed": (recurrence(lambda z: np.tanh(z[::-1])), False),
    "rows decide the trips": (converging, False),
    "running sum is read": (running_sum_is_read, False),
    "sum starts at one": (sum_starts_at_one, False),
}


@pytest.mark.parametrize("batch", ["B", "37"])
@pytest.mark.parametrize("name", CASES)
def test_loops_are_shared_out_only_where_rows_stay_apart(name, batch):
    function, is_sharded = CASES[name]
    module = tfc.trace(function, inputs={"w": "f32[40,40]", "h": f"f32[{batch},40]", "xs": f"f32[3,{batch},40]"})
    if is_sharded:
        assert "parallel = true" in str(pipeline.run_passes(module, pipeline.NATIVE))
    programs = [tfc.compile(module, "numpy"), tfc.compile(module, threads=1), tfc.compile(module, threads=3)]
    rng = np.random.default_rng(0)
    for rows in (1, 13, 37, 203) if batch == "B" else (37,):
        arguments = [(rng.normal(size=shape) / 6).astype(np.float32) for shape in ((40, 40), (rows, 40), (3, rows, 40))]
        results = [program(*arguments) for program in programs]
        for expected, alone, shared in zip(*(each if isinstance(each, tuple) else [each] for each in results)):
            np.testing.assert_allclose(alone, expected, rtol=1e-4, atol=1e-4, strict=True)
            assert alone.tobytes() == shared.tobytes()


def test_a_tensor_that_indexes_itself_is_not_cut_up():
    def jump(h, links):
        def trip(index, h, links):
            return [h + tensor.cast(links, dtype=h.dtype), tensor.gather(links, links)]

        return scf.for_(h.builder.size(0), h.builder.size(3), [h, links], trip)

    module, case = build(jump, "f32[B]", "i64[B]"), (np.zeros(5000, np.float32), np.roll(np.arange(5000), 1))
    np.testing.assert_array_equal(tfc.compile(module)(*case), tfc.compile(module, "numpy")(*case))
