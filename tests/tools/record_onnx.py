"""Records what ONNX Runtime computes, for tests/frontends/onnx. It needs torch, transformers and onnxruntime.

cd tests && python -m tools.record_onnx [NAME...]
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from tools.onnx_cases import CASES

RECORDING = Path(__file__).parents[1] / "frontends" / "recorded" / "onnx.npz"


def record(name, model, runs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    arrays = {f"{name}/model": np.frombuffer(model, np.uint8)}
    for run, inputs in enumerate(runs):
        outputs = session.run(None, {fed.name: np.asarray(x) for fed, x in zip(session.get_inputs(), inputs)})
        for kind, values in (("in", inputs), ("out", outputs)):
            arrays |= {f"{name}/{run}/{kind}/{at}": x for at, x in enumerate(values)}
    return arrays


def main(names):
    makers = dict(CASES)
    if not names or set(names) - makers.keys():
        from tools.torch_models import MODELS

        makers |= MODELS
    arrays = {key: x for key, x in np.load(RECORDING).items() if key.partition("/")[0] not in names} if names else {}
    for name in names or makers:
        arrays |= record(name, *makers[name]())
    np.savez_compressed(RECORDING, **arrays)


if __name__ == "__main__":
    main(sys.argv[1:])
