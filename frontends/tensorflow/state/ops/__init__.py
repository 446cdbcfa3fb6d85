"""The ops that use state, or that take and give something other than tensors."""

from tfc.frontends.tensorflow.state.ops import (  # noqa: F401
    generators,
    optimisers,
    optionals,
    sources,
    tables,
    tensor_arrays,
    variables,
    variants,
)
