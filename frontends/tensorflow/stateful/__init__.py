"""The ops that use state, or that take and give something other than tensors."""

from tfc.frontends.tensorflow.stateful import optimisers, sources, tensor_arrays, variables, variants  # noqa: F401
