"""Parts of Python and NumPy, written in the Python that `tfc.script` compiles. They are followed, not called."""
