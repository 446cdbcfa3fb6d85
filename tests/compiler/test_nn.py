import numpy as np
import pytest
import scipy.signal
import scipy.special as special
from support.tracing import assert_same

import tfc
from tfc import nn

X = np.random.default_rng(0).normal(size=(2, 6, 4)).astype(np.float32)
FILTER = np.random.default_rng(1).normal(size=(3, 4, 1)).astype(np.float32)
LABELS = np.arange(12).reshape(2, 6) % 4


def standard(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def correlated(x):
    return scipy.signal.correlate(x, FILTER[None, ..., 0], "valid", "direct")


LOSSES = -np.take_along_axis(special.log_softmax(X, -1), LABELS[..., None], -1)[..., 0]
CASES = {
    "sigmoid": (lambda x: nn.sigmoid(x * 99), special.expit(X * 99)),
    "log_sigmoid": (nn.log_sigmoid, special.log_expit(X)),
    "softplus": (nn.softplus, np.logaddexp(X, 0)),
    "relu": (nn.relu, np.maximum(X, 0)),
    "leaky_relu": (lambda x: nn.leaky_relu(x, 0.5), np.maximum(X, X / 2)),
    "elu": (nn.elu, np.where(X > 0, X, np.expm1(X))),
    "silu": (nn.silu, X * special.expit(X)),
    "gelu": (lambda x: nn.gelu(x, approximate=False), X * special.ndtr(X)),
    "softmax": (lambda x: nn.softmax(x, (0, -1)), special.softmax(X, (0, -1))),
    "log_softmax": (nn.log_softmax, special.log_softmax(X, -1)),
    "logsumexp": (lambda x: nn.logsumexp(x * 999, 1, keepdims=True), special.logsumexp(X * 999, 1, keepdims=True)),
    "one_hot": (lambda x: nn.one_hot(LABELS, x.shape[-1]), np.eye(4)[LABELS]),
    "cross_entropy": (lambda x: [nn.cross_entropy(x, y) for y in (LABELS, np.eye(4)[LABELS])], [LOSSES] * 2),
    "layer_norm": (lambda x: nn.layer_norm(x, X[0, 0], 1), standard(X, -1) * X[0, 0] + 1),
    "rms_norm": (nn.rms_norm, X / np.sqrt(np.mean(X * X, -1, keepdims=True) + 1e-6)),
    "batch_norm": (
        lambda x: (nn.batch_norm(x, X[0, :, 0], axis=1), nn.batch_norm(x, mean=1, variance=4, epsilon=0)),
        (standard(X, (0, 2)) * X[0, :, :1], (X - 1) / 2),
    ),
    "conv": (
        lambda x: (nn.conv(x, FILTER, 2), nn.conv(x, FILTER, padding="same"), nn.conv(x, FILTER, padding=[(2, 0)])),
        (correlated(X)[:, ::2], *(correlated(np.pad(X, [(0, 0), pair, (0, 0)])) for pair in [(1, 1), (2, 0)])),
    ),
    "max_pool": (lambda x: nn.max_pool(x[..., None], (3, 2)), X.reshape(2, 2, 3, 2, 2, 1).max((2, 4))),
    "avg_pool": (lambda x: nn.avg_pool(x, 2, 1), (X[:, 1:] + X[:, :-1]) / 2),
}


@pytest.mark.parametrize("name", nn.__all__)
def test_a_function_inside_jit_and_outside(name):
    function, expected = CASES[name]
    assert_same(function(X), expected)
    assert_same(tfc.jit(function, inputs=["f32[?,6,4]"], backend="numpy")(X), expected)
