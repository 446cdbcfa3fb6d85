"""Imports ONNX models."""

from tfc.frontends.onnx.importer import import_model
from tfc.frontends.onnx.summary import summarise_model

__all__ = ["import_model", "summarise_model"]
