"""The Python objects of a scripted function, as they stand while it is traced."""
