"""Trains an LSTM to tell whether a sequence sums to more than 0. Each batch has its own size and length."""

import numpy as np

import tfc

UNITS = 16


def logits(params, xs, lengths):
    """`xs` is [time, batch, 1]. A sequence keeps its state once its own length has passed."""

    def cell(state, inputs):
        (h, c), (t, x) = state, inputs
        keep, write, show, candidate = np.split(np.concatenate([x, h], 1) @ params["w"] + params["b"], 4, axis=1)
        new_c = tfc.nn.sigmoid(keep + 1) * c + tfc.nn.sigmoid(write) * np.tanh(candidate)
        new_h = tfc.nn.sigmoid(show) * np.tanh(new_c)
        is_running = (t < lengths)[:, None]
        return (np.where(is_running, new_h, h), np.where(is_running, new_c, c)), None

    start = tfc.zeros((xs.shape[1], UNITS), np.float32)
    (h, _), _ = tfc.scan(cell, (start, start), (tfc.arange(xs.shape[0]), xs))
    return h @ params["out"]


def loss(params, xs, lengths, labels):
    return tfc.nn.cross_entropy(logits(params, xs, lengths), labels).mean()


# One program serves every length T and batch size B.
@tfc.jit(inputs={"xs": "f32[T,B,1]", "lengths": "i64[B]", "labels": "i64[B]"})
def train(params, xs, lengths, labels):
    value, gradients = tfc.value_and_grad(loss)(params, xs, lengths, labels)
    return value, {name: params[name] - 0.5 * gradients[name] for name in params}


def make_batch(random):
    lengths = random.integers(1, random.integers(5, 30), size=random.integers(16, 64))
    xs = random.normal(size=(lengths.max(), len(lengths), 1))
    totals = np.sum(xs[..., 0], axis=0, where=np.arange(len(xs))[:, None] < lengths)
    return xs, lengths, (totals > 0).astype(int)


def main():
    random = np.random.default_rng(0)
    shapes = {"w": (1 + UNITS, 4 * UNITS), "b": (4 * UNITS,), "out": (UNITS, 2)}
    params = {name: random.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}
    for epoch in range(6):
        values = []
        for _ in range(50):
            value, params = train(params, *make_batch(random))
            values.append(value)
        print(f"epoch {epoch}  loss {np.mean(values):.4f}")


if __name__ == "__main__":
    main()
