"""Vector loop nests for kernels."""
