"""Inlined math functions."""
