"""Summaries and pictures of a model."""
