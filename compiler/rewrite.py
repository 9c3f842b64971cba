"""Building a changed copy of an expression graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .arithmetic import dot, elementwise, reduce
from .expr import Expr, walk
from .movement import assemble, broadcast_to, take, view

Visitor = Callable[[Expr, Expr], Expr]


def remake(expr: Expr, args: Sequence[Expr]) -> Expr:
    """The same operation on other operands of the same shapes."""
    match expr.op:
        case "view":
            return view(args[0], expr.attr, expr.shape)
        case "take":
            return take(args[0], args[1], expr.attr[0], expr.attr[1], expr.shape)
        case "assemble":
            return assemble(args, expr.attr, expr.shape)
        case "reduce":
            return reduce(expr.attr[0], args[0], expr.attr[1])
        case "dot":
            return dot(args[0], args[1], expr.attr[1])
        case "routine":
            result: Expr = expr.attr(*args)
            return result
    return broadcast_to(elementwise(expr.op, args, expr.kind, expr.attr), expr.shape)


def inherit_origin(new: Expr, origin: str | None) -> Expr:
    if new.origin is None and new.args:
        new.origin = origin
    return new


class Rewriter:
    """Rewrites graphs from the leaves up, and remembers its work from one call to the next.

    `replaced` gives nodes to swap outright. `visit(old, new)` then has the last word on every other
    node, where `new` is the node remade on rewritten operands.
    """

    def __init__(self, replaced: Mapping[Any, Expr] | None = None, visit: Visitor | None = None) -> None:
        self.done: dict[Expr, Expr] = dict(replaced or {})
        self.visit = visit

    def __call__(self, root: Expr) -> Expr:
        done = self.done
        for old in walk([root], done):
            args = [done[arg] for arg in old.args]
            new = old
            if any(a is not b for a, b in zip(args, old.args, strict=True)):
                new = inherit_origin(remake(old, args), old.origin)
            done[old] = inherit_origin(self.visit(old, new), old.origin) if self.visit else new
        return done[root]


def substitute(roots: Iterable[Expr], replaced: Mapping[Any, Expr]) -> list[Expr]:
    return list(map(Rewriter(replaced), roots))
