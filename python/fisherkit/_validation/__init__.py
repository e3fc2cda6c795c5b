"""Validates arguments, and converts them to the NumPy arrays that the core reads."""
