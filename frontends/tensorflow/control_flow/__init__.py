"""Turns TensorFlow's loops and conditionals into regions."""
