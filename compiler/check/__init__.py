"""Holds passes and native code against the reference."""
