"""Neural-network layers, written in primitives."""
