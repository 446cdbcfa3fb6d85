"""tfc as an `onnx.backend.base.Backend`. The module itself serves as one, as does the class `Backend`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from tfc import api
from tfc.dialects.core import ArgumentError, CompileError, LoadError
from tfc.driver.loading import load_module
from tfc.frontends.onnx.nodes import NeedsConstant
from tfc.frontends.onnx.tensors import declared
from tfc.program import Program

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

MAX_PROGRAMS = 16


class BackendRep(base.BackendRep):
    """A prepared model. Where inputs settle an axis or a rank, it keeps a program for each of their recent values."""

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._model, self._options = model, options
        stored = {tensor.name for tensor in model.graph.initializer}
        self._declared = {value.name: declared(value.type) for value in model.graph.input}
        self._required = [name for name in self._declared if name not in stored]
        self._results = base.namedtupledict("Outputs", [value.name for value in model.graph.output])
        self._frozen: set[str] = set()
        self._programs: dict[Hashable, Program] = {}
        if all(type.shape is not None or isinstance(type.dtype, str) for type in self._declared.values()):
            try:
                self._program(dict.fromkeys(self._required, np.zeros(())))
            except NeedsConstant as error:
                if not error.inputs:
                    raise
                self._frozen.update(error.inputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a sequence in the model's order, a mapping by name, or the one array."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(self._required):
                raise ArgumentError(
                    f"the model takes {len(self._required)} inputs, {self._required}; found {len(listed)}"
                )
            inputs = dict(zip(self._required, listed))
        arrays = {name: _as_array(value) for name, value in inputs.items()}
        while True:
            try:
                program = self._program(arrays)
                break
            except NeedsConstant as error:
                if not error.inputs:
                    raise
                self._frozen.update(error.inputs)
        results = program(*(array for name, array in arrays.items() if name not in self._frozen))
        return self._results(*map(np.asarray, results if isinstance(results, tuple) else [results]))

    def _program(self, arrays: Mapping[str, Any]) -> Program:
        constants = {name: array for name, array in arrays.items() if name in self._frozen}
        ranks = {
            name: array.ndim
            for name, array in arrays.items()
            if name not in self._declared or self._declared[name].shape is None
        }
        key = (*arrays, *ranks.values(), *((name, array.shape, array.tobytes()) for name, array in constants.items()))
        if key not in self._programs:
            fed = [name for name in arrays if name not in constants]
            module = load_module(self._model, inputs=fed, constants=constants, ranks=ranks)
            if len(self._programs) == MAX_PROGRAMS:
                del self._programs[next(iter(self._programs))]
            self._programs[key] = api.compile(module, **self._options)
        return self._programs[key]


def _as_array(value: Any) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


class Backend(base.Backend):
    """The keywords `backend`, `threads`, `cpu` and `seed` go to `tfc.compile`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the model imports. It is not compiled to native code."""
        try:
            cls.prepare(model, device, backend="numpy")
        except (LoadError, CompileError):
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        api.require(model, onnx.ModelProto, "prepare takes an onnx.ModelProto")
        if not cls.supports_device(device):
            raise CompileError(f"tfc compiles for the device 'CPU', not for {device!r}")
        return BackendRep(
            model, **{name: kwargs[name] for name in ("backend", "threads", "cpu", "seed") if name in kwargs}
        )

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """The keyword `opset_version` chooses the opset, which is the newest by default."""
        helper = onnx.helper
        arrays = {name: _as_array(value) for name, value in zip(filter(None, node.input), inputs)}
        fed = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        graph = helper.make_graph([node], "node", fed, [onnx.ValueInfoProto(name=name) for name in node.output if name])
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
