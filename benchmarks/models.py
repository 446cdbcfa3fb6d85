"""Trained TensorFlow models, forwards, against TensorFlow itself. Lists those that take it over half a millisecond.

    python benchmarks/models.py PYTHON_WITH_TENSORFLOW ../shared/corpus/public/*/

Each folder is a conformance case. Its first run's inputs are used.
"""

import json
import statistics
import sys
from pathlib import Path

import numpy as np
from timing import ask, seconds_per_call

LONG_ENOUGH = 0.5e-3


def read_case(folder):
    case, run = json.loads((folder / "case.json").read_text()), np.load(folder / "run0.npz")
    return case, {name: run[f"in{position}"] for position, name in enumerate(case["inputs"])}


def tensorflow_call(folder):
    import tensorflow as tf
    from google.protobuf import text_format

    case, feeds = read_case(folder)
    path, v1, outputs = folder / case["graph"], tf.compat.v1, case["outputs"]
    if path.is_dir():
        loaded = tf.saved_model.load(
            path, tags=tf.__internal__.saved_model.parse_saved_model(path).meta_graphs[0].meta_info_def.tags
        )
        tensors = {name: tf.constant(array) for name, array in feeds.items()}
        return lambda: [
            v.numpy() for v in loaded.signatures[case.get("signature", "serving_default")](**tensors).values()
        ]
    session = v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        if path.suffix == ".meta":
            v1.train.import_meta_graph(str(path), clear_devices=True).restore(session, str(folder / case["checkpoint"]))
        elif path.suffix == ".pbtxt":
            v1.import_graph_def(text_format.Parse(path.read_text(), v1.GraphDef()), name="")
        else:
            v1.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), name="")
    session.run(case.get("init", []))

    def tensor(name):
        return name if ":" in name else f"{name}:0"

    fed = {tensor(name): array for name, array in feeds.items()}
    return lambda: session.run([*map(tensor, outputs), *case.get("targets", [])], fed)


def tfc_call(folder):
    import tfc

    case, feeds = read_case(folder)
    options = {key: case[key] for key in ("outputs", "signature", "init", "targets") if key in case}
    checkpoint = folder / case["checkpoint"] if "checkpoint" in case else None
    types = {name: f"{array.dtype.kind}{8 * array.itemsize}".replace("b8", "bool") for name, array in feeds.items()}
    inputs = {name: f"{types[name]}[{','.join('?' * array.ndim)}]" for name, array in feeds.items()}
    program = tfc.compile(tfc.load(folder / case["graph"], inputs=inputs, checkpoint=checkpoint, **options))
    return lambda: program(*feeds.values())


def measure(engine, folders):
    times = {}
    for folder in map(Path, folders):
        try:
            times[str(folder)] = seconds_per_call({"tensorflow": tensorflow_call, "tfc": tfc_call}[engine](folder), 0.3)
        except Exception as error:
            times[str(folder)] = f"{engine} cannot run it: {str(error)[:100]!r}"
    print(json.dumps(times))


def main(peer, folders):
    theirs = ask(peer, __file__, "--measure", "tensorflow", *(f for f in folders if Path(f, "run0.npz").exists()))
    chosen = [folder for folder, time in theirs.items() if not isinstance(time, str) and time > LONG_ENOUGH]
    ours, ratios = ask(sys.executable, __file__, "--measure", "tfc", *chosen), []
    for folder, time in (theirs | ours).items():
        if isinstance(time, str):
            print(f"{Path(folder).name:40} {time}")
        elif folder in ours:
            ratios.append(theirs[folder] / time)
            times = f"TensorFlow {theirs[folder] * 1e3:8.3f} ms  tfc {time * 1e3:8.3f} ms"
            print(f"{Path(folder).name:40} {times}  {ratios[-1]:5.1f}x")
    print(f"{len(ratios)} models: geometric mean {statistics.geometric_mean(ratios):.1f}x, least {min(ratios):.2f}x")


if __name__ == "__main__":
    measure(sys.argv[2], sys.argv[3:]) if sys.argv[1] == "--measure" else main(sys.argv[1], sys.argv[2:])
