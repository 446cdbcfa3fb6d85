"""Runs a function's syntax tree on traced values."""
