"""Switches: the discontinuities in a model's equations, which hold their value through a step."""

from collections.abc import Callable, Sequence

import numpy as np

from ...compiler.arithmetic import ROUNDINGS, SMOOTH, apply, is_finite, where
from ...compiler.expr import Expr, Operand, Variable, constant, dependents, walk
from ...compiler.program import assign
from ...compiler.rewrite import Rewriter, inherit_origin, substitute
from ...graph.model import Model
from ...graph.rules import Kind

# The rules that are evaluated inside steps.
_WATCHED = (Kind.DERIVATIVE, Kind.WHEN, Kind.LATCH, Kind.DELAY)
# These are defined for only some numbers.
PARTIAL = ("sqrt", "power", "log", "log1p", "log2", "log10", "arcsin", "arccos", "arccosh", "arctanh")
_MAY_FAIL = (*PARTIAL, "divide")


def watched_formulas(model: Model) -> list[Expr]:
    return [operand for rule in model.of(*_WATCHED) for operand in rule.operands]


def _rewritten(model: Model, nodes: set[Expr], form: Callable[[Expr], Expr]) -> Model:
    if not nodes:
        return model

    def visit(old: Expr, new: Expr) -> Expr:
        if old not in nodes or new.op != old.op:
            return new
        parts = [inherit_origin(part, old.origin) for part in walk([form(new)], set(new.args))]
        return parts[-1]

    rewrite = Rewriter(visit=visit)
    return model.with_rules(rule.map(rewrite) if rule.kind in _WATCHED else rule for rule in model.rules)


def expose_switches(model: Model) -> Model:
    """Write each remainder and `copysign` of a continuous signal with the switch that makes it jump."""

    def with_switch(jump: Expr) -> Expr:
        a, b = jump.args
        if jump.op == "copysign":
            # A zero has a sign too, which only its reciprocal shows.
            is_negative = (b < 0) | ((b == 0) & (1 / where(b == 0, b, 1) == -np.inf))
            return where(is_negative, -abs(a), abs(a))
        return a - b * apply("floor" if jump.op == "remainder" else "trunc", a / b)

    moving = model.varying_within_steps(watched_formulas(model))
    remainders = {expr for expr in moving if expr.op in ("remainder", "fmod")}
    copied = (expr for expr in moving if expr.op == "copysign" and expr.args[1] in moving)
    signs = {expr for expr in copied if _root_of_size(expr.args[0]) is not expr.args[1]}
    products = {e for e in moving if e.op == "multiply" and any(_root_of_size(a) is not None for a in e.args)}
    return _rewritten(_rewritten(model, products, _without_switch), remainders | signs, with_switch)


def _root_of_size(expr: Expr, is_root: bool = False, depth: int = 6) -> Expr | None:
    """x, in a multiple of a root of a multiple of abs(x), at most `depth` operations down."""
    if expr.op == "absolute":
        return expr.args[0] if is_root else None
    is_power = expr.op in ("sqrt", "cbrt", "power")
    inner = expr.args if expr.op == "multiply" else expr.args[:1] if is_power or expr.op == "divide" else ()
    found = (_root_of_size(arg, is_root or is_power, depth - 1) for arg in inner if depth)
    return next((x for x in found if x is not None), None)


def _without_switch(product: Expr) -> Expr:
    """The flow sign(x) sqrt(abs(x)) does not jump. As a switch, it would seem to slide as x comes to rest."""
    x = _root_of_size(product)
    signs = [] if x is None else [x > 0, x < 0]
    return substitute([product], {sign: apply("less", *sign.args, attr=SMOOTH) for sign in signs})[0]


def _jumps(expr: Expr) -> bool:
    """Integers only count rows, in the search of a table or a history, where signals are continuous."""
    return (
        expr.op in ("less", "less_equal", *ROUNDINGS) and expr.attr != SMOOTH and expr.args[0].kind is float
    )


class Switches:
    """The switches in `formulas`. Each holds the value that it had at the last instant."""

    def __init__(self, model: Model, formulas: Sequence[Expr]) -> None:
        self.model = model
        nodes, moving = walk(formulas), model.varying_within_steps(formulas)
        # Inside an algebraic loop there is no value to hold until the loop is solved.
        unsolved = {expr.args[3] for expr in nodes if expr.op == "root"}
        for expr in nodes:
            if expr.op != "root" and not unsolved.isdisjoint(expr.args):
                unsolved.add(expr)
        self.held: dict[Expr, Variable] = {}
        # What moves only through other switches is constant through a step already.
        live = {expr for expr in moving if not expr.args}
        for expr in nodes:
            if _jumps(expr) and expr not in unsolved and not live.isdisjoint(expr.args):
                self.held[expr] = Variable("switch", expr.shape, expr.kind)
            elif not live.isdisjoint(expr.args):
                live.add(expr)
        self.size = sum(switch.size for switch in self.held)
        self._may_fail = dependents(
            formulas, (expr for expr in nodes if expr.op in _MAY_FAIL and expr in moving)
        )
        self.in_step = Rewriter(self.held, self._with_fallback)

    def _with_fallback(self, old: Expr, new: Expr) -> Expr:
        """Where a held branch is not finite, such as a root just past zero, the live condition chooses."""
        is_switched = old.op == new.op == "where" and new.args[0] is not old.args[0]
        if is_switched and new.kind is float and not self._may_fail.isdisjoint(old.args[1:]):
            return where(is_finite(new), new, where(old.args[0], *new.args[1:]))
        return new

    def hold(self) -> None:
        values = substitute(self.held, {self.model.t: self.model.now})
        assign(dict(zip(self.held.values(), values, strict=True)), fresh=True)

    def margins(self) -> list[Expr]:
        """How far each switch is from flipping."""
        margins = []
        for switch, held in self.held.items():
            args = [self.in_step(arg) for arg in switch.args]
            if switch.op in ROUNDINGS:
                below, above = _ROUNDING_RANGES[switch.op](held)
                margins += [args[0] - (held - below), (held + above) - args[0]]
            else:
                margins.append((args[1] - args[0]) * where(held, 1, -1))
        return margins

    def flipped(self) -> Expr:
        """The number, from 1, of a switch whose live value is not the held one, or else 0."""
        number = constant(0, int)
        for i, (switch, held) in enumerate(self.held.items(), start=1):
            now = apply(switch.op, *map(self.in_step, switch.args), attr=SMOOTH)
            differs = now ^ held if now.kind is bool else abs(now - held) > 0
            number = where(differs.any(), i, number)
        return number


_ROUNDING_RANGES: dict[str, Callable[[Expr], tuple[Operand, Operand]]] = {
    "floor": lambda k: (0, 1),
    "ceil": lambda k: (1, 0),
    "rint": lambda k: (0.5, 0.5),
    "trunc": lambda k: (k <= 0, k >= 0),
}
