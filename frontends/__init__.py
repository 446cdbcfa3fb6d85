"""Ways into the IR: TensorFlow graphs and traced Python."""
