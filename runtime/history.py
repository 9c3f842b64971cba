"""What one delay remembers."""

import numpy as np

from ..compiler.arithmetic import clip, where
from ..compiler.expr import Expr, Operand, Role, Variable
from ..compiler.movement import unspread
from ..graph.rules import Rule
from ..solvers.vector import horner
from .rings import Rings


class History:
    """One delay's past: a polynomial for each step, and the breaks between its smooth stretches.

    A break's level is the number of the lowest derivative that jumps.
    """

    def __init__(self, rule: Rule, degree: int, rings: Rings, *, glides: bool) -> None:
        name, shape = rule.target.name, rule.target.shape
        self.steps = rings.add(f"{name} history", (degree + 1) * rule.target.size)
        self.lengths = self.steps.column("lengths")
        self.powers = [self.steps.column(f"power {i}", shape) for i in range(degree + 1)]
        self.breaks = rings.add(f"{name} breaks", 512)
        self.levels = self.breaks.column("levels")
        self.latest = Variable(f"{name} latest", shape, role=Role.STATE)
        # If the delay changes within steps, nobody knows beforehand when a break will come out.
        self.glides = glides
        # For a line that glides: the breaks on either side of the time that the last instant read,
        # the number of the later one, and the level of any that was passed on the way there.
        times = unspread(rule.operands[2]).shape
        self.earlier, self.later = (Variable(f"{name} {n}", times, role=Role.STATE) for n in ("from", "to"))
        self.next_break = Variable(f"{name} next break", times, int, Role.STATE)
        self.passed = Variable(f"{name} passed level", role=Role.STATE)

    def value(self, entry: Expr, time: Expr, reach: Operand = np.inf) -> Expr:
        """One step's polynomial at a time, which may lie up to `reach` of its lengths outside it."""
        fraction = (time - self.steps.read(self.steps.times, entry)) / self.steps.read(self.lengths, entry)
        powers = [self.steps.read(column, entry, elementwise=True) for column in self.powers]
        value: Expr = horner(powers, clip(fraction, -reach, 1 + reach))
        return value

    def break_time(self, entry: Expr) -> Expr:
        time = self.breaks.read(self.breaks.times, entry)
        return where(entry < self.breaks.oldest, -np.inf, where(entry < self.breaks.count, time, np.inf))
