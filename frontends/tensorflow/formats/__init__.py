"""Reads TensorFlow's files: graphs, SavedModels and checkpoints."""
