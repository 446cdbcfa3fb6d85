"""Calls that give the same numbers in `jax.random` and `tfc.random`. With JAX, this file records its results."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np

RECORD = Path(__file__).parents[1] / "frontends" / "python" / "jax_random.json"
TABLE = np.arange(12.0).reshape(3, 4) % 5 / 2
CHANCES = np.array([0.1, 0, 0.2, 0.4, 0.3])

CALLS = {
    "key": lambda r, k: r.key_data(r.key(2**40 + 5)),
    "negative key": lambda r, k: r.key_data(r.key(-3)),
    "narrow key": lambda r, k: r.key_data(r.key(np.int32(-3))),
    "split": lambda r, k: r.key_data(r.split(k)),
    "split shape": lambda r, k: r.key_data(r.split(k, (2, 3))),
    "fold_in": lambda r, k: r.key_data(r.fold_in(k, 2**31 + 9)),
    "bits": lambda r, k: r.bits(k, (2, 2)),
    **{f"bits {t}": lambda r, k, t=t: r.bits(k, (5,), t) for t in ("uint8", "uint16", "uint32")},
    **{
        f"{name} {np.dtype(t)}": lambda r, k, name=name, t=t: getattr(r, name)(k, (2, 3), t)
        for name in ("uniform", "normal")
        for t in (np.float64, np.float32, np.float16, ml_dtypes.bfloat16)
    },
    "uniform scalar": lambda r, k: r.uniform(k),
    "uniform bounds": lambda r, k: r.uniform(k, (2, 4), minval=-TABLE[0], maxval=3),
    "normal tails": lambda r, k: np.array([1, -1]) * abs(r.normal(k, (2, 5000))).max(axis=1),
    "normal complex": lambda r, k: r.normal(k, (3,), np.complex128).imag,
    "exponential": lambda r, k: r.exponential(k, (4,)),
    "bernoulli": lambda r, k: r.bernoulli(k, CHANCES, (4, 5)),
    "bernoulli high": lambda r, k: r.bernoulli(k, 0.4, (12,), "high"),
    "randint": lambda r, k: r.randint(k, (2, 3), -5, np.array([100, 2**40, -7])),
    "randint i32": lambda r, k: r.randint(k, (4,), 3, 1000, np.int32),
    "randint all u8": lambda r, k: r.randint(k, (4,), 0, 256, np.uint8),
    "randint all u32": lambda r, k: r.randint(k, (4,), 0, 2**32, np.uint32),
    "categorical": lambda r, k: r.categorical(k, TABLE, shape=(4, 3)),
    "categorical axis": lambda r, k: r.categorical(k, TABLE, 0),
    "categorical distinct": lambda r, k: r.categorical(k, TABLE, shape=(2, 3), replace=False),
    "permutation": lambda r, k: r.permutation(k, 9),
    "permutation twice": lambda r, k: r.permutation(k, 2000)[:6],
    "permutation axis": lambda r, k: r.permutation(k, TABLE, 1),
    "permutation independent": lambda r, k: r.permutation(k, TABLE, 0, independent=True),
    "choice": lambda r, k: r.choice(k, TABLE, (2,), axis=1),
    "choice distinct": lambda r, k: r.choice(k, 9, (2, 2), replace=False),
    "choice weighted": lambda r, k: r.choice(k, 5, (3, 4), p=CHANCES),
    "choice weighted distinct": lambda r, k: r.choice(k, 5, (3,), False, CHANCES),
}

if __name__ == "__main__":
    import jax

    jax.config.update("jax_enable_x64", True)
    results = {name: np.asarray(call(jax.random, jax.random.key(42))) for name, call in CALLS.items()}
    lines = [f"{json.dumps(name)}: {json.dumps([str(x.dtype), x.tolist()])}" for name, x in results.items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
