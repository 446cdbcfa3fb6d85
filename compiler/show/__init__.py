"""Ways to look at a model: a summary, a drawing, and a page with the IR after each pass."""
