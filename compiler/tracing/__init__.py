"""Traces a user's Python, so that it means on signals what it means on NumPy's numbers."""
