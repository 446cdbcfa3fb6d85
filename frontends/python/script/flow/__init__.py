"""Branches and loops, and what becomes of variables and objects where their paths meet."""
