"""TensorFlow's ops, expanded into primitives."""
