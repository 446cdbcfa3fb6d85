"""Derivatives and `vmap` of Python functions, with JAX's arguments. Each builds a region op."""
