"""Loop optimisations."""
