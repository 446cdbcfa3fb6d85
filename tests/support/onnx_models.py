"""ONNX models from their text form."""

import numpy as np
import onnx

import tfc


def model(text, opset=21, **initializers):
    imports = f'"": {opset}, "local": 1, "com.microsoft": 1, "ai.onnx.ml": 3'
    parsed = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")
    parsed.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), n) for n, x in initializers.items())
    return parsed


def program(source, backend="numpy", **options):
    return tfc.compile(tfc.load(source, **options), backend)


def f32(*values):
    return np.array(values, np.float32)
