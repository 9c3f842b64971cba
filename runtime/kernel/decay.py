"""How far each state has to be followed as it decays towards 0."""

import enum
from collections.abc import Collection, Iterator, Mapping

import networkx as nx

from ...compiler.derivative import is_flat
from ...compiler.expr import Expr, Role, Variable, dependents, variables_in, walk
from ...compiler.routines.sparse import Product
from ...graph.model import Model
from ...graph.rules import Kind

_SUMS = ("add", "subtract", "negative", "view", "assemble")
# These tell one tiny number from another.
_MAGNIFYING = ("log", "log2", "log10", "divide", "sqrt", "cbrt", "power", "arctan2")


class Decay(enum.Enum):
    MAY_RETURN = "it may grow back, as a population that is all but extinct does, or something magnifies it"
    ALONE = "its feedback reads nothing else that changes, so once all of that loop has died out, it stays so"
    FADES = "its feedback, if any, is linear with constant coefficients, so what made it decay always will"
    RUNS_OUT = (
        "its rate takes its root, as a tank's does, so it gets to 0 in a finite time and forgets its past"
    )


def decays_of(model: Model) -> dict[Variable, Decay]:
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
    rates = {rule.target: rule.value for rule in model.of(Kind.DERIVATIVE)}
    magnified = _states_behind([arg for expr in nodes for arg in _magnified(expr)], sources, rates)
    roots = filter(_may_be_root, walk(rates.values()))
    rooted = {level for root in roots for level in _levels(root.args[0], changing)}
    # What is left of those is magnified by the root, so a state that it flows into is no better known.
    flows = _flows(walk(rates.values()), rooted.intersection(rates), changing)
    rooted |= {state for state, rate in rates.items() if rate in flows}
    decays = dict.fromkeys(rates, Decay.FADES)
    for loop in nx.strongly_connected_components(reads):
        if len(loop) > 1 and not all(_is_linear(expr, loop, changing) for expr in loop):
            states = [state for state in loop if state in rates]
            read = {v for v in variables_in(rates[state] for state in states) if v in changing}
            is_alone = read.issubset(states) and (magnified | rooted).isdisjoint(states)
            decays |= dict.fromkeys(states, Decay.ALONE if is_alone else Decay.MAY_RETURN)
    decays |= {state: Decay.MAY_RETURN for state in rates if state in magnified}
    return decays | {state: Decay.RUNS_OUT for state in rates if state in rooted}


def _magnified(expr: Expr) -> tuple[Expr, ...]:
    if expr.op == "power" and expr.args[1].op == "constant" and (expr.args[1].attr >= 1).all():
        return ()
    return () if expr.op not in _MAGNIFYING else expr.args[1:] if expr.op == "divide" else expr.args


def _states_behind(
    formulas: list[Expr], sources: Mapping[Expr, list[Expr]], states: Collection[Expr]
) -> set[Expr]:
    """The variables that formulas read, also through samples and delays."""
    found: set[Expr] = set()
    while fresh := set(variables_in(formulas)) - found:
        found |= fresh
        formulas = [source for v in fresh if v not in states for source in sources.get(v, ())]
    return found


def _may_be_root(expr: Expr) -> bool:
    if expr.op == "power" and expr.args[1].op == "constant":
        return bool(((expr.args[1].attr > 0) & (expr.args[1].attr < 1)).all())
    return expr.op in ("sqrt", "cbrt")


def _levels(expr: Expr, changing: Collection[Expr]) -> Iterator[Expr]:
    """What is left of a formula without clipping and constant factors. A difference leaves both its sides."""
    pending = [expr]
    while pending:
        expr = pending.pop()
        inner = dict.fromkeys(arg for arg in expr.args[expr.op == "where" :] if arg in changing)
        is_wrapped = expr.op in ("multiply", "divide", "maximum", "minimum", "absolute", "where", "view")
        if expr.op == "subtract" or (is_wrapped and len(inner) == 1):
            pending += inner
        else:
            yield expr


def _flows(nodes: list[Expr], levels: set[Expr], changing: Collection[Expr]) -> set[Expr]:
    """The roots of `levels`, and the sums that have one as a term."""
    flows: set[Expr] = set()
    for expr in nodes:
        is_root = _may_be_root(expr) and not levels.isdisjoint(_levels(expr.args[0], changing))
        if is_root or (not flows.isdisjoint(expr.args) and _is_linear(expr, flows, changing)):
            flows.add(expr)
    return flows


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
