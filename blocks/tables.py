"""Blocks that read their signal from a file."""

__all__: list[str] = []
