"""Finds the loops whose trips are independent, and gives them to kernels or to threads."""
