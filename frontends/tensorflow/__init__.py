"""Imports TensorFlow models."""
