"""Equality of continuous signals, which a solver can find only where it holds for a while.

clip(x, 0, 1) == 1 does, and so becomes two inequalities, which are located. x == 1 does not, and is refused.
"""

import math
from collections import defaultdict
from functools import reduce
from itertools import product
from operator import or_

from ...compiler.arithmetic import ELEMENTWISE
from ...compiler.derivative import is_flat
from ...compiler.expr import Expr, constant, dependents, is_constant, variables_in, walk
from ...compiler.movement import broadcast_to, unspread
from ...compiler.rewrite import Rewriter, remake
from ..model import Model, is_static
from ..rules import Kind, Rule
from .demands import demanded
from .rounding import slacks_of

NEVER_EQUAL = (
    "a continuous signal is tested for equality, or used as true or false, but it passes each value in "
    "no time. Use an inequality, as in t >= 2.5 or abs(x) > 0.001. For regular events, use a Clock. "
    "To test the time at ticks, give the block a period"
)
MOST_PIECES = 32
_CONDITIONS = (Kind.WHEN, Kind.LATCH)
_BETWEEN_TICKS = (*_CONDITIONS, Kind.DERIVATIVE, Kind.DELAY)
_AT_TICKS = (Kind.HOLD, Kind.NEXT, Kind.EMIT)

# The smooth formulas that a node switches between, or None if they are not known.
Pieces = list[Expr] | None


def with_equalities_resolved(model: Model) -> Model:
    tests = _written_equalities(model)
    if not tests:
        return model
    motion = _Motion(model)
    tests = [
        test for test in tests if not motion.moving.isdisjoint(test.args) and not _is_for_non_finite(test)
    ]
    if not tests:
        return model
    uses, checks = _Uses(model, motion), list[Rule]()
    for test in tests:
        if uses.must_be_found(test) and (may_last := motion.may_stay_equal(*test.args)) is not None:
            checks += demanded(may_last, test.origin, NEVER_EQUAL)
    conditions = [operand for rule in model.of(*_CONDITIONS) for operand in rule.operands]
    located = set(tests) - dependents(conditions, model.pulses) - uses.patches

    def visit(old: Expr, new: Expr) -> Expr:
        if old not in located or new.op != old.op:
            return new
        same = (new.args[0] <= new.args[1]) & (new.args[1] <= new.args[0])
        return same if new.op == "equal" else ~same

    rewrite = Rewriter(visit=visit)
    return model.with_rules([*(r.map(rewrite) if r.kind in _CONDITIONS else r for r in model.rules), *checks])


def _written_equalities(model: Model) -> list[Expr]:
    """Those of the user's own formulas. The library's blocks know what they are doing."""
    in_stop = set(walk(rule.value for rule in model.of(Kind.WHEN) if not rule.owner))
    return [
        expr
        for expr in walk(model.formulas)
        if expr.op in ("equal", "not_equal")
        and (expr.origin in model.users_origins if expr.origin else expr in in_stop)
    ]


def _is_for_non_finite(test: Expr) -> bool:
    """As isnan and isinf are."""
    return test.args[0] is test.args[1] or is_constant(test.args[1], math.inf)


class _Motion:
    """`moving` are the nodes that can change without a jump."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.rates = {
            r.target: r.value for r in model.of(Kind.DERIVATIVE) if not is_constant(unspread(r.value), 0)
        }
        self.inputs = {rule.target: rule.input for rule in model.of(Kind.DELAY)}
        nodes, slots = walk(model.formulas), set[Expr]()
        while True:
            self.moving: set[Expr] = {model.t, *self.rates, *slots}
            for expr in nodes:
                args = expr.args[:1] if expr.op == "history" else expr.args
                if not is_flat(expr) and not self.moving.isdisjoint(args):
                    self.moving.add(expr)
            # A delay moves if its input does, which may come from another delay.
            if slots == (slots := {slot for slot, x in self.inputs.items() if x in self.moving}):
                break

    def may_stay_equal(self, a: Expr, b: Expr) -> Expr | None:
        """Whether the two can be equal for a while, as a formula over parameters. None if that is unknown."""
        pieces = self._pieces([a, b], self._levels([a, b]))
        ones, others = pieces[a], pieces[b]
        if ones is None or others is None:
            return None
        chances = []
        for one, other in product(ones, others):
            if one is other:
                return None
            if one not in self.moving and other not in self.moving:
                chances.append((one == other).any())
        return reduce(or_, chances, constant(False)) if all(map(is_static, chances)) else None

    def _levels(self, formulas: list[Expr]) -> dict[Expr, Pieces]:
        """The pieces of states and delays. A state rests where an event puts it, if its rate can be 0."""
        levels: dict[Expr, Pieces] = {}
        for variable in variables_in(formulas):
            if (source := self.rates.get(variable, self.inputs.get(variable))) is None:
                continue
            pieces = self._pieces([source], {})[source]
            held = [piece for piece in pieces or () if piece not in self.moving]
            if variable in self.inputs:
                levels[variable] = None if pieces is None else [variable, *held]
            elif pieces is None or any(is_constant(unspread(p), 0) or not is_static(p) for p in held):
                resets = (rule.value for rule in self.model.of(Kind.RESET) if rule.target is variable)
                levels[variable] = [variable, *resets]
        return levels

    def _pieces(self, formulas: list[Expr], levels: dict[Expr, Pieces]) -> dict[Expr, Pieces]:
        pieces = dict(levels)
        for expr in walk(formulas, levels):
            found = (
                self._combined(expr, [pieces[arg] for arg in expr.args]) if expr in self.moving else [expr]
            )
            found = found and [*dict.fromkeys(broadcast_to(piece, expr.shape) for piece in found)]
            pieces[expr] = found if found and len(found) <= MOST_PIECES else None
        return pieces

    def _combined(self, expr: Expr, given: list[Pieces]) -> Pieces:
        operands = [pieces for pieces in given if pieces is not None]
        if len(operands) < len(given) or expr.op in ("take", "routine", "root", "copysign"):
            return None
        if expr.op == "assemble":
            return (
                [expr] if all(len(pieces) == 1 and pieces[0] in self.moving for pieces in operands) else None
            )
        if expr.op in ("where", "maximum", "minimum"):
            return [*operands[-2], *operands[-1]]
        if expr.op == "history":
            return [expr, *(piece for piece in operands[0] if piece not in self.moving), expr.args[2]]
        if expr.op == "reduce" and expr.attr[0] != "add":
            return None
        if expr.op not in (*ELEMENTWISE, "view", "reduce", "dot"):
            return [expr]
        found = [self._remade(expr, args) for args in product(*operands)]
        # A factor that is held may be a gate that is shut.
        is_gated = expr.op in ("multiply", "dot") and any(
            arg not in self.moving and not is_static(arg) for arg in expr.args
        )
        # abs(x) is x, or -x, for as long as x keeps its sign.
        return [*found, *[constant(0)] * is_gated, *(operands[0] if expr.op == "absolute" else [])]

    def _remade(self, expr: Expr, args: tuple[Expr, ...]) -> Expr:
        if expr.op == "multiply" and any(is_constant(unspread(arg), 0) for arg in args):
            return constant(0)
        new = remake(expr, args)
        if not self.moving.isdisjoint(args):
            self.moving.add(new)
        return new


class _Uses:
    """What equalities are used for. `patches` mend a formula at one point: sin(x) / x if x != 0 else 1."""

    def __init__(self, model: Model, motion: _Motion) -> None:
        self.model, self.moving, self.patches = model, motion.moving, set[Expr]()
        self.timed = slacks_of(model)
        self.readers, self.kinds = defaultdict[Expr, list[Expr]](list), defaultdict[Expr, set[Kind]](set)
        for expr in walk(model.formulas):
            for arg in expr.args:
                self.readers[arg].append(expr)
        for rule in model.rules:
            for operand in rule.operands:
                self.kinds[operand].add(rule.kind)

    def must_be_found(self, test: Expr) -> bool:
        """Whether it is of use only if a run comes upon the time at which it holds."""
        compared = self.moving.intersection(variables_in([test]))
        pending, reached = [test], {test}
        while pending:
            for reader in self.readers[expr := pending.pop()]:
                others = (arg for arg in reader.args if arg is not expr and arg not in reached)
                if reader.kind is float and not compared.isdisjoint(variables_in(others)):
                    self.patches.add(test)
                elif reader not in reached:
                    reached.add(reader)
                    pending.append(reader)
        kinds = {kind for expr in reached for kind in self.kinds[expr]}
        if not kinds.isdisjoint(_BETWEEN_TICKS):
            return True
        if not kinds.isdisjoint(_AT_TICKS):
            # A tick meets a given time exactly, but any other value only by chance.
            return test.op == "equal" and self.timed.keys().isdisjoint(test.args)
        return kinds == {Kind.OUTPUT} and test not in self.patches
