"""Compiles ordinary Python, with its control flow and its writes in place, to the pure IR.

`interpreter/` runs a function's syntax tree. Arithmetic and NumPy's functions go to the same tracer as under `jit`, so
no second NumPy is written. What this adds is state: `objects/` makes an array a cell that holds an SSA value, and a
view a cell with an index map; `flow/` builds branches and loops, which carry what they change.
"""
