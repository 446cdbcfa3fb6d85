"""Imports TensorFlow models."""

from tfc.frontends.tensorflow.importer import import_model

__all__ = ["import_model"]
