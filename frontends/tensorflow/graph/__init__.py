"""Graphs of nodes: their inputs and outputs, what must run, and in what order."""
