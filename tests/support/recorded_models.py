"""The models that tests/tools/record_tensorflow_models.py made, with TensorFlow's results for them."""

import itertools
import json
from pathlib import Path

import numpy as np

ARRAYS = np.load(Path(__file__).parents[1] / "frontends" / "recorded" / "models.npz")
NAMES = [key.removesuffix("/case") for key in ARRAYS if key.endswith("/case")]


def unpack(name, folder):
    """Writes the model's files into the folder, and gives the arguments for `tfc.load`."""
    for key in ARRAYS:
        if key.startswith(f"{name}/files/"):
            file = folder / key.removeprefix(f"{name}/files/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(ARRAYS[key].tobytes())
    case = json.loads(str(ARRAYS[f"{name}/case"]))
    return case | {key: folder / case[key] for key in ("path", "checkpoint") if key in case}


def calls(name):
    """The arguments and the results of each call, in order."""

    def numbered(prefix):
        return [ARRAYS[key] for key in itertools.takewhile(ARRAYS.__contains__, (f"{prefix}{k}" for k in range(99)))]

    return [(numbered(f"{name}/{run}/in"), numbered(f"{name}/{run}/out")) for run in range(3)]
