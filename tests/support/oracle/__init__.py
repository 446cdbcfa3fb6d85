"""Holds traced NumPy against NumPy itself, on drawn arguments. `rows.txt` has the expressions."""
