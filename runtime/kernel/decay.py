"""Which states can be forgotten once they have decayed, because what is left can never matter again."""

from collections.abc import Collection

import networkx as nx

from ...compiler.derivative import is_flat
from ...compiler.expr import Expr, Role, Variable, dependents, variables_in, walk
from ...compiler.routines.sparse import Product
from ...graph.model import Model
from ...graph.rules import Kind

_SUMS = ("add", "subtract", "negative", "view", "assemble")
# These tell one tiny number from another.
_MAGNIFYING = ("log", "log2", "log10", "divide", "sqrt", "cbrt", "power", "arctan2")


def forgettable_states(model: Model) -> set[Variable]:
    """Those that nothing magnifies, and whose feedback, if any, is linear with constant coefficients.

    Such feedback that has made a state decay will always do so. Any other may turn round, as when a
    population that is all but extinct grows back.
    """
    sources: dict[Expr, list[Expr]] = {}
    for rule in model.of(Kind.DERIVATIVE, Kind.NEXT, Kind.HOLD, Kind.RESET, Kind.DELAY):
        sources.setdefault(rule.target, []).append(rule.input if rule.kind is Kind.DELAY else rule.value)
    nodes = walk(model.formulas)
    leaves = [expr for expr in nodes if isinstance(expr, Variable) and expr.role is not Role.PARAMETER]
    changing = dependents(model.formulas, leaves)
    reads = nx.DiGraph()
    for expr in nodes:
        if expr in changing and not is_flat(expr):
            reads.add_edges_from((expr, arg) for arg in sources.get(expr, expr.args) if arg in changing)
    magnified = (
        arg
        for expr in nodes
        if expr.op in _MAGNIFYING
        for arg in (expr.args[1:] if expr.op == "divide" else expr.args)
    )
    forgettable = {rule.target for rule in model.of(Kind.DERIVATIVE)}.difference(variables_in(magnified))
    for loop in nx.strongly_connected_components(reads):
        if len(loop) > 1 and not all(_is_linear(expr, loop, changing) for expr in loop):
            forgettable -= loop
    return forgettable


def _is_linear(expr: Expr, loop: Collection[Expr], changing: Collection[Expr]) -> bool:
    """Whether a node is linear in those of its `loop`, with coefficients that do not change."""
    if not expr.args or expr.op in _SUMS or (expr.op == "reduce" and expr.attr[0] == "add"):
        return True
    if expr.op in ("multiply", "multiply_add", "dot") or isinstance(expr.attr, Product):
        factors = expr.args[:2]
        return not all(f in changing for f in factors) or not any(f in loop for f in factors)
    if expr.op == "where":
        return expr.args[0] not in changing
    return expr.op in ("divide", "take", "history") and expr.args[1] not in changing
