"""Simulated time: what a model does from one instant to the next, and running it."""
