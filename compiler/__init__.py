"""Compile tensor programs with loops, branches and gradients to native CPU code."""
