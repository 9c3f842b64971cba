"""Delayed signals: a polynomial for each past step, and the jumps that are on their way."""

from __future__ import annotations

from functools import reduce

import numpy as np

from ..compiler.arithmetic import SMOOTH, apply, maximum, minimum, where
from ..compiler.expr import Expr, Role, Variable, constant
from ..compiler.movement import unspread
from ..compiler.program import assign, let
from ..compiler.rewrite import Rewriter
from ..graph.model import Model, is_static
from ..graph.primitives import ROUNDING, is_due
from ..graph.rules import Kind, Rule
from ..solvers import Vector
from ..solvers.sampling import nodes, to_powers
from ..solvers.vector import combination, horner
from .crossings import Fit
from .faults import Faults
from .rings import Rings
from .step import Step
from .system import System

# A jump that has been integrated this many times is too smooth for a solver to notice.
SMOOTH_ENOUGH = 4.0


class _Line:
    """One delay's past. A break's level is the number of the lowest derivative that jumps."""

    def __init__(self, name: str, shape: tuple[int, ...], degree: int, rings: Rings) -> None:
        self.steps = rings.add(f"{name} history", (degree + 1) * int(np.prod(shape)))
        self.lengths = self.steps.column("lengths")
        self.powers = [self.steps.column(f"power {i}", shape) for i in range(degree + 1)]
        self.breaks = rings.add(f"{name} breaks", 512)
        self.levels = self.breaks.column("levels")
        self.latest = Variable(f"{name} latest", shape, role=Role.STATE)


class Delays:
    """`model` is the given one with every delayed signal read from its history."""

    def __init__(self, model: Model, degree: int, rings: Rings) -> None:
        self.t, self.now, self.degree = model.t, model.now, degree
        self.lines = {
            r.target: _Line(r.target.name, r.target.shape, degree, rings) for r in model.of(Kind.DELAY)
        }
        self.model = model
        if self.lines:
            self.model = model.rewritten(
                Rewriter(visit=lambda _, e: self._lookup(*e.args) if e.op == "history" else e)
            )
        self.rules = self.model.of(Kind.DELAY)
        self.inputs = [rule.operands[1] for rule in self.rules]
        self.was_break = Variable("was a break", (), bool, Role.STATE)
        self.on_disturbance = {self.was_break: True} if self.rules else {}
        self._at_now = Rewriter({self.t: self.now})
        for rule in self.rules:
            line, time, longest = self.lines[rule.target], *rule.operands[2:4]
            needed = self.now * (1 - ROUNDING) - (time if is_static(time) else longest).max()
            for ring in (line.steps, line.breaks):
                ring.is_tight = (ring.count >= ring.capacity) & (
                    ring.read(ring.times, ring.count + 1) >= needed
                )

    def _lookup(self, slot: Expr, time: Expr, initial: Expr, since: Expr) -> Expr:
        assert isinstance(slot, Variable)
        line, then = self.lines[slot], self.t - time
        # At a break, an instant sees what follows it and the end of a step sees what went before.
        inside = then + self.t * where(is_due(self.t, self.now), ROUNDING, -ROUNDING)
        entry = line.steps.entries_until(inside) - 1
        fraction = (then - line.steps.read(line.steps.times, entry)) / line.steps.read(line.lengths, entry)
        powers = [line.steps.read(column, entry, elementwise=True) for column in line.powers]
        return where(
            apply("less", inside, since, attr=SMOOTH) | (entry < 0), initial, horner(powers, fraction)
        )

    def _time(self, rule: Rule) -> Expr:
        return unspread(self._at_now(rule.operands[2]))

    def longest_step(self, least: Expr) -> Expr:
        """No step may need its own history. A wired time can reach 0, so there `least` is allowed."""
        times = (
            self._time(r).min() if is_static(r.operands[2]) else maximum(self._time(r).min(), least)
            for r in self.rules
        )
        return reduce(minimum, times, constant(np.inf))

    def _next_break(self, rule: Rule) -> Expr:
        return self.lines[rule.target].breaks.entries_until(self.now * (1 + ROUNDING) - self._time(rule))

    def jumps(self) -> list[Expr]:
        """When each line's next break comes out."""
        times = []
        for rule in self.rules:
            breaks, entry, time = self.lines[rule.target].breaks, self._next_break(rule), self._time(rule)
            times += [
                where(entry < breaks.count, breaks.read(breaks.times, entry) + time, np.inf),
                rule.value + time,
            ]
        return times

    def check(self, faults: Faults, is_break: Expr) -> None:
        """At each instant. `is_break` says whether it has a tick or a known jump."""
        assign({flag: flag | is_break for flag in self.on_disturbance})
        for rule in self.rules:
            steps, time, owner = self.lines[rule.target].steps, self._time(rule), f"block '{rule.owner}'"
            if not is_static(time):
                faults.note(~(time >= 0), f"{owner}: its delay is negative at t = {{t}}")
            forgotten = (steps.oldest > 0) & ~is_due(steps.read(steps.times, steps.oldest) + time, self.now)
            faults.note(
                forgotten, f"{owner}: at t = {{t}} its delay has grown past the history that was kept"
            )

    def sample(self, system: System, step: Step) -> None:
        if self.rules:
            inputs_at = system.function(self.inputs)
            self.samples = [Vector(inputs_at(*step.at(fraction))) for fraction in nodes(self.degree)]

    def error(self, system: System) -> Expr:
        """How badly polynomials fit the inputs over this step, as a share of the tolerance."""
        fit = Fit(self.samples)
        return (fit.error / ((abs(fit.mean) + fit.swing) * system.rtol + system.atol)).largest()

    def remember(self, system: System, step: Step) -> None:
        """Keep this step, and note whether it began with a break."""
        if not self.rules:
            return
        first, *later = self.samples
        powers = [first, *(combination(row, [s - first for s in later]) for row in to_powers(self.degree))]
        ends = horner(powers, step.taken)
        arriving = let(
            reduce(minimum, map(self._arriving_level, self.rules), where(self.was_break, 0, np.inf))
        )
        assign({self.was_break: step.taken < 1})
        for i, rule in enumerate(self.rules):
            line, start = self.lines[rule.target], first.pieces[i]
            jumped = (abs(start - line.latest) > abs(start) * system.rtol + system.atol).any()
            # A history's own small errors must not pass for jumps, or each would breed more.
            jumped &= arriving == 0
            level = let(where(jumped | (line.steps.count == 0), 0, arriving + 1))
            line.breaks.push({line.breaks.times: step.start, line.levels: level}, level < SMOOTH_ENOUGH)
            columns = {column: power.pieces[i] for column, power in zip(line.powers, powers, strict=True)}
            line.steps.push({line.steps.times: step.start, line.lengths: step.h, **columns})
            assign({line.latest: ends.pieces[i]})

    def _arriving_level(self, rule: Rule) -> Expr:
        line, entry = self.lines[rule.target], self._next_break(rule) - 1
        just_now = (entry >= 0) & is_due(
            self.now, line.breaks.read(line.breaks.times, entry) + self._time(rule)
        )
        level: Expr = where(just_now, line.breaks.read(line.levels, entry), np.inf).min()
        return level
