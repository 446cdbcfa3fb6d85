"""The `com.microsoft` ops that ONNX Runtime's optimisers and quantisers write."""

from tfc.frontends.onnx.ops.microsoft import attention, fused, quantised  # noqa: F401
