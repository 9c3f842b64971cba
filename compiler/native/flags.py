"""Booleans that stay in the words in which they were loaded.

A processor makes masks more slowly than it does anything else with vectors. A loop that switches, such as
a neuron's, waits for them, so a boolean from memory is used and updated without one.
"""

from collections.abc import Callable, Mapping

from ..expr import Expr
from .code import TRUE_WORD, Value


def choose(word: Value, yes: Value, no: Value) -> Value:
    """`where`, for floats and a condition in the lowest bit of each word."""
    a, b, ones = yes.bits_as("i64"), no.bits_as("i64"), 0 - (word & 1)
    return (b ^ ((a ^ b) & ones)).bits_as("double")


def word_of(
    expr: Expr, words: Mapping[Expr, Value], mask_of: Callable[[Expr], Value], depth: int = 2
) -> Value | None:
    """A boolean formula as words, if it only sets and clears one of the loaded `words`, as a latch does."""
    if expr in words or not depth or expr.op not in ("bitwise_and", "bitwise_or"):
        return words.get(expr)
    for kept, other in (expr.args, expr.args[::-1]):
        if (word := word_of(kept, words, mask_of, depth - 1)) is not None:
            choices = (word, 0) if expr.op == "bitwise_and" else (TRUE_WORD, word)
            return word.code.select(mask_of(other), *choices)
    return None
