"""Imports TensorFlow models."""

from tfc.frontends.tensorflow.importer import import_model
from tfc.frontends.tensorflow.summary import summarise_model

__all__ = ["import_model", "summarise_model"]
