"""Runs the `equations` of a user's block as the Python and NumPy that they are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from types import MethodType
from typing import TYPE_CHECKING, Any

from ..compiler.expr import Expr, Shape
from ..compiler.tracing.branches import explored, joined
from ..compiler.tracing.values import Traced

if TYPE_CHECKING:
    from .block import Block


def traced_on(block: Block, method: Callable[[Any], Any]) -> Any:
    """What `method(block)` gives, over all its branches. One that raises is added to "requires"."""
    signals = {
        name: Traced(value, is_writable=False)
        for name, value in block.scope.items()
        if isinstance(value, Expr)
    }

    @cache
    def key(shape: Shape, number: int) -> Expr:
        drawn: Expr = block.scope[" new key"](shape)
        return drawn

    def run(bound: Callable[[], Any]) -> Any:
        draws.clear()
        return bound()

    def new_key(shape: Shape) -> Expr:
        """Every path draws the same random numbers."""
        draws[shape] += 1
        return key(shape, draws[shape])

    draws = Counter[Shape]()
    rules, requirements = joined(
        explored(MethodType(method, block.seeing(signals | {" new key": new_key})), run)
    )
    if requirements and isinstance(rules, Mapping):
        return {**rules, "requires": {**rules.get("requires", {}), **requirements}}
    return rules
