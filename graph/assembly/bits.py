"""Checks that the operands of &, | and ~ in text are 0 or 1, where logic and bit masks agree."""

from collections import defaultdict

from ...compiler.expr import Expr, Role, Variable, dependents, is_constant, variables_in, walk
from ...compiler.movement import unspread
from ..language.evaluation import BIT, NO_BITS, are_bits
from ..model import Model
from ..rules import Kind, Rule
from .demands import demanded

# These give 0 or 1 if their operands do.
_CLOSED = ("to_float", "view", "assemble", "multiply", "maximum", "minimum", "absolute")


def with_bits_checked(model: Model) -> Model:
    formulas = model.formulas
    tests = [expr for expr in walk(formulas) if expr.op == "not_equal" and expr.attr == BIT]
    if not tests:
        return model
    changing = dependents(formulas, (v for v in variables_in(formulas) if v.role is not Role.PARAMETER))
    assigned = _assignments(model)
    checks: list[Rule] = []
    for test in tests:
        pending, seen = [test.args[0]], set[Expr]()
        while pending:
            if (expr := pending.pop()) in seen or expr.kind is bool:
                continue
            seen.add(expr)
            if expr not in changing:
                checks += demanded(are_bits(expr), test.origin, NO_BITS)
            elif sources := assigned.get(expr) or _sources(expr):
                pending += sources
            else:
                demanded(False, test.origin, NO_BITS)
    return model.with_rules([*model.rules, *checks])


def _assignments(model: Model) -> dict[Expr, list[Expr]]:
    """All that each state, event and delay is ever given. A state that is integrated has no such list."""
    assigned = defaultdict[Expr, list[Expr]](list)
    for rule in model.of(Kind.INITIAL, Kind.NEXT, Kind.HOLD, Kind.RESET, Kind.EMIT):
        assigned[rule.target].append(rule.value)
    for rule in model.of(Kind.DELAY, Kind.QUEUE):
        assigned[rule.target].append(rule.input)
    for rule in model.of(Kind.DERIVATIVE):
        if not is_constant(unspread(rule.value), 0):
            assigned.pop(rule.target, None)
    return assigned


def _sources(expr: Expr) -> tuple[Expr, ...]:
    """Nodes that make `expr` 0 or 1 if they are. It is empty if there are none."""
    if isinstance(expr, Variable):
        return ()
    if expr.op in _CLOSED or (expr.op == "reduce" and expr.attr[0] in _CLOSED):
        return expr.args
    if expr.op == "where" or (expr.op == "subtract" and is_constant(expr.args[0], 1)):
        return expr.args[1:]
    if expr.op == "remainder" and is_constant(expr.args[1], 2) and expr.args[0].op in ("floor", "rint"):
        return (expr != 0,)
    return expr.args[:1] if expr.op == "take" else expr.args[:3:2] if expr.op == "history" else ()
