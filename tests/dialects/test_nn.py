"""The `nn` dialect against plain NumPy, finite differences and published numbers, on both backends."""

import itertools

import numpy as np
import pytest

import tfc
from tfc.dialects import ad, nn, tensor
from tfc.dialects.core import UNKNOWN, Builder, DType, Module, TensorType, f16, f32
from tfc.dialects.nn.random import philox

RANDOM = np.random.default_rng(0)
KEY = np.array([1, 2], np.uint64)
both_backends = pytest.mark.parametrize("backend", ["numpy", "llvm"])


def build(body, *examples, backend="numpy"):
    """Every size is unknown but the last."""
    builder = Builder()
    types = [TensorType(DType.of(x.dtype), (*[UNKNOWN] * (x.ndim - 1), x.shape[-1])) for x in examples]
    result = body(*map(builder.argument, types))
    function = builder.finish("main", [f"x{i}" for i in range(len(types))], ["y"], [result])
    return tfc.compile(Module({"main": function}), backend=backend)


def run(body, *arrays, backend="numpy"):
    return build(body, *arrays, backend=backend)(*arrays)


def plain_convolution(x, w, stride, dilation, margins, groups):
    x = np.pad(x, [(0, 0), margins, (0, 0)])
    count = (x.shape[1] - (len(w) - 1) * dilation - 1) // stride + 1
    y, (_, inputs, outputs) = np.zeros((len(x), count, w.shape[2])), w.shape
    for place, offset, output in itertools.product(range(count), range(len(w)), range(outputs)):
        first = output // (outputs // groups) * inputs
        y[:, place, output] += x[:, place * stride + offset * dilation, first : first + inputs] @ w[offset, :, output]
    return y


@both_backends
@pytest.mark.parametrize(("stride", "dilation", "groups", "outputs"), [(1, 1, 1, 3), (2, 2, 2, 6), (3, 1, 4, 4)])
def test_convolution(stride, dilation, groups, outputs, backend):
    x, w = RANDOM.normal(size=(2, 9, 4)), RANDOM.normal(size=(3, 4 // groups, outputs))
    program = build(lambda x, w: nn.convolve(x, w, [stride], [dilation], [(2, 1)], groups), x, w, backend=backend)
    for part in (x, x[:0], x[:, :3]):
        np.testing.assert_allclose(program(part, w), plain_convolution(part, w, stride, dilation, (2, 1), groups))


def pooling(pool):
    return lambda x: pool(x, nn.Windows.over(x.builder, x.shape, [1], [3], [2], padding="SAME"))


def square_convolution(shape, **options):
    def convolve(x):
        filter = tensor.reshape(tensor.slice_axis(tensor.flatten(x), 0, 0, int(np.prod(shape))), shape=shape)
        return nn.convolve(x, filter, **options)

    return convolve


LAYERS = {
    "softmax": lambda x: nn.softmax(x, axes=[1]),
    "log_softmax": lambda x: nn.log_softmax(x, axes=[0, 2]),
    "logsumexp": lambda x: nn.logsumexp(x, axes=[2]),
    "layer_norm": lambda x: nn.layer_norm(x, [2]),
    "softplus": nn.softplus,
    "max_pool": pooling(nn.max_pool),
    "average_pool": pooling(nn.average_pool),
    "conv": square_convolution([2, 4, 3], padding="SAME", dilations=[2]),
    "conv_wide_margin": square_convolution([2, 4, 1], padding=[(3, 0)]),
    "conv_grouped": square_convolution([3, 2, 4], padding="SAME"),
    "conv_depthwise_strided": square_convolution([2, 1, 4], strides=[2]),
}


@pytest.mark.parametrize("name", LAYERS)
def test_derivatives_to_second_order(name):
    x, direction = RANDOM.normal(size=(2, 2, 5, 4))
    x[0, 0, 0] = 0

    def slope(function):
        return lambda x: ad.grad([x], lambda x: [function(x)])[1]

    def wavy(function):
        return lambda x: tensor.sin(function(x))

    for function in (wavy(LAYERS[name]), wavy(slope(wavy(LAYERS[name])))):
        program = build(function, x)
        measured = (program(x + 1e-6 * direction).sum() - program(x - 1e-6 * direction).sum()) / 2e-6
        np.testing.assert_allclose(np.vdot(run(slope(function), x), direction), measured, 1e-5, 1e-7)


@both_backends
def test_max_pooling_never_gives_its_gradient_to_the_padding(backend):
    x = np.full((1, 3, 1), -np.inf)
    gradient = run(lambda x: ad.grad([x], lambda x: [pooling(nn.max_pool)(x)])[1], x, backend=backend)
    np.testing.assert_array_equal(gradient.ravel(), [1, 1, 0])


def test_logsumexp_at_the_extremes():
    x = np.array([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]])
    np.testing.assert_allclose(run(lambda x: nn.logsumexp(x, axes=[1]), x), [1000 + np.log(2), -np.inf, np.inf])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strides": [0]}, "strides must be positive"),
        ({"dilations": [1, 1]}, "expected 1 dilations"),
        ({"padding": "FULL"}, "SAME, VALID"),
        ({"padding": [(-1, 0)]}, "negative"),
        ({"groups": 2}, "2 groups must share"),
    ],
)
def test_bad_convolutions_are_refused(options, message):
    with pytest.raises(tfc.VerifyError, match=message):
        build(lambda x, w: nn.convolve(x, w, **options), np.zeros((1, 5, 4)), np.zeros((2, 2, 3)))


@both_backends
def test_philox_gives_its_published_answer(backend):
    key, block = (
        np.array([0x299F31D0_A4093822, 0x03707344_13198A2E], np.uint64),
        np.array([0x85A308D3_243F6A88], np.uint64),
    )
    words = run(lambda key, block: tensor.concat(*philox(key, block), axis=0), key, block, backend=backend)
    np.testing.assert_array_equal(words, [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1])


@pytest.mark.parametrize("dtype", [f16, f32])
@pytest.mark.parametrize(
    ("draw", "mean", "deviation", "bound"),
    [(nn.random_uniform, 0.5, 0.2887, 0.9999999), (nn.random_normal, 0, 1, 6), (nn.truncated_normal, 0, 0.8796, 2)],
)
def test_distributions(draw, mean, deviation, bound, dtype):
    numbers = run(lambda key: draw(key, (201, 199), dtype), KEY).astype(float)
    np.testing.assert_allclose([numbers.mean(), numbers.std()], [mean, deviation], atol=0.02)
    assert np.abs(numbers).max() <= bound


def test_multinomial_follows_the_logits():
    logits = np.array([[0, -np.inf, np.log(3), np.nan]])
    classes = run(lambda key, logits: nn.multinomial(key, logits, 10_000), KEY, logits)
    np.testing.assert_allclose(np.bincount(classes[0], minlength=4) / 10_000, [0.25, 0, 0.75, 0], rtol=0.05)
