"""Turns programs into vector machine code, through LLVM."""
