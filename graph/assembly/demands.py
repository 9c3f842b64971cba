"""What a formula demands of the numbers that are known before the run."""

from ...compiler.expr import Expr, as_expr
from ...errors import DiagramError
from ..rules import Kind, Rule, path_in


def demanded(condition: Expr | bool, origin: str | None, message: str) -> list[Rule]:
    """The check of `condition`, unless it needs no parameter. With no origin, it comes from `stop`."""
    condition = as_expr(condition)
    if condition.op != "constant":
        return [
            Rule(Kind.CHECK, message if origin else f"stop: {message}", (condition,), path_in(origin or ""))
        ]
    if not condition.attr.all():
        raise DiagramError(f"{origin or 'stop'}: {message}")
    return []
