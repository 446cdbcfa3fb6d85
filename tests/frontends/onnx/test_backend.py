"""`tfc.onnx_backend` under the `onnx` package's own node tests, on the NumPy backend."""

import fnmatch
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator
from support.onnx_models import f32, model

import tfc
from tfc.frontends.onnx.tensors import declared

REFUSED = [
    "adagrad*",
    "adam*",
    "affine_grid_3d_align_corners_expanded",  # Its body has an If whose branches differ in rank.
    "ai_onnx_ml_*",
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",  # ONNX Runtime contradicts it.
    "dequantizepacked_*",
    "image_decoder_*",
    "*momentum*",
    "tfidfvectorizer_*",
]
RANDOM = ["bernoulli*", "training_dropout", "training_dropout_mask", "training_dropout_default*"]
"""These expect NumPy's own random numbers, so only types are compared. test_importing.py checks the distributions."""
UNREACHABLE = ["logsoftmax_small_log_probability_*_expanded*", "sce_small_loss_*_expanded"]
"""These expect digits that their own graphs round away, so the standard's evaluator gives their results."""
NOISY = {"attention_4d_causal_fp16*": 2**-11, "dft_inverse*": 2e-7}
"""These expect the rounding errors of the code that made them. Each has the size of those errors."""


def matching(name, patterns):
    return next((pattern for pattern in patterns if fnmatch.fnmatchcase(name, pattern)), None)


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def check(name, case):
    prepared = tfc.onnx_backend.prepare(case.model, backend="numpy")
    for inputs, outputs in case.data_sets:
        results, expected = prepared.run(list(inputs)), [*map(as_array, outputs)]
        if matching(name, RANDOM):
            assert [(x.dtype, x.shape) for x in results] == [(x.dtype, x.shape) for x in expected]
            continue
        if matching(name, UNREACHABLE):
            evaluator = ReferenceEvaluator(case.model)
            expected = [*map(as_array, evaluator.run(None, dict(zip(evaluator.input_names, map(as_array, inputs)))))]
        Runner.assert_similar_outputs(expected, results, case.rtol, NOISY.get(matching(name, NOISY), case.atol))


def test_the_node_tests():
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    outcomes = defaultdict(dict)
    for case in cases:
        name, graph = case.name.removeprefix("test_"), case.model.graph
        if not any(isinstance(declared(value.type).dtype, str) for value in (*graph.input, *graph.output)):
            try:
                outcomes["passed"][name] = check(name, case)
            except tfc.Error as error:
                outcomes["listed" if matching(name, REFUSED) else "refused"][name] = str(error)
            except AssertionError as error:
                outcomes["wrong"][name] = str(error)
    assert outcomes["wrong"] == {}
    assert outcomes["refused"] == {}
    assert [name for name in outcomes["passed"] if matching(name, REFUSED)] == []
    assert len(outcomes["passed"]) > 49 * len(outcomes["listed"])


def test_an_input_that_settles_an_axis_is_frozen_for_each_of_its_values():
    source = model("g (float[2,2] x, int64[1] axes) => (float[2] y) { y = ReduceSum <keepdims = 0> (x, axes) }")
    prepared, x = tfc.onnx_backend.prepare(source, backend="numpy"), f32([1, 2], [3, 4])
    assert prepared.run([x, np.array([0])]).y.tolist() == [4, 6]
    assert prepared.run({"axes": np.array([1]), "x": x})["y"].tolist() == [3, 7]


def test_one_node_runs_natively():
    (y,) = tfc.onnx_backend.run_node(onnx.helper.make_node("Relu", ["x"], ["y"]), [f32(-1, 2)])
    assert y.tolist() == [0, 2]


def test_what_it_does_not_take():
    assert issubclass(tfc.onnx_backend.Backend, onnx.backend.base.Backend)
    source = model("g (string[1] x) => (string[1] y) { y = Identity (x) }")
    assert not tfc.onnx_backend.is_compatible(source)
    with pytest.raises(tfc.Error, match="CUDA"):
        tfc.onnx_backend.prepare(source, "CUDA")
