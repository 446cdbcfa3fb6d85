"""What a function's source says: its syntax tree, its variables, and where each is live."""
