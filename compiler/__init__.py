"""Traced NumPy: its derivatives, its batching, its interpreter and its machine code."""

from . import numpy_api as numpy_api  # Importing it teaches expressions NumPy's functions.
