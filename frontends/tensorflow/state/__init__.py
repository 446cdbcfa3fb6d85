"""What outlives an op: variables, lists and generators."""
