"""The generated runtime."""
