"""Loads an object file into this process, and calls it from Python."""
