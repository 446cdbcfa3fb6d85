"""Passes for loops that work an element at a time. Each returns the function itself if it finds nothing to do."""
