"""Delayed signals: what they read, when their jumps come out, and how they limit a step."""

from __future__ import annotations

import numpy as np

from ..compiler.arithmetic import SMOOTH, apply, clip, maximum, minimum, where
from ..compiler.expr import Expr, Operand, Role, Variable, constant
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
SMOOTH_ENOUGH = 5.0


class _Line:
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
        return where(entry < 0, -np.inf, where(entry < self.breaks.count, time, np.inf))


class Delays:
    """`model` is the given one with every delayed signal read from its history.

    A variable step must stop where one of `guards` flips: a break then leaves a delay that glides.
    """

    def __init__(self, model: Model, degree: int, rings: Rings, *, is_fixed: bool = True) -> None:
        self.t, self.now, self.degree, self.is_fixed = model.t, model.now, degree, is_fixed
        self.lines = {}
        for rule in model.of(Kind.DELAY):
            time = rule.operands[2]
            glides = time in model.varying_within_steps([time])
            self.lines[rule.target] = _Line(rule, degree, rings, glides=glides)
        self.model = model
        if self.lines:
            self.model = model.rewritten(
                Rewriter(visit=lambda _, e: self._lookup(*e.args) if e.op == "history" else e)
            )
        self.rules = self.model.of(Kind.DELAY)
        self.inputs = [rule.operands[1] for rule in self.rules]
        self.was_break, self.was_crossing = (
            Variable(name, (), bool, Role.STATE) for name in ("was a break", "was a crossing")
        )
        self.on_disturbance = {self.was_break: True} if self.rules else {}
        self._at_now = Rewriter({self.t: self.now})
        self.guards: list[Expr] = []
        for rule in self.rules:
            line, time, longest = self.lines[rule.target], *rule.operands[2:4]
            needed = self.now * (1 - ROUNDING) - (time if is_static(time) else longest).max()
            for ring in (line.steps, line.breaks):
                second_oldest = ring.read(ring.times, ring.count + 1)
                ring.is_tight = (ring.count >= ring.capacity) & (second_oldest >= needed)
            if line.glides:
                then = self.t * (1 + ROUNDING) - unspread(time)
                self.guards += [then < line.earlier, then < line.later]

    def _lookup(self, slot: Expr, time: Expr, initial: Expr, since: Expr) -> Expr:
        assert isinstance(slot, Variable)
        line, then, is_instant = self.lines[slot], self.t - time, is_due(self.t, self.now)
        # At a break, an instant sees what follows it and the end of a step sees what went before.
        inside = self.t * where(is_instant, 1 + ROUNDING, 1 - ROUNDING) - time
        reach = constant(np.inf)
        if line.glides and not self.is_fixed:
            # As a switch holds its value, a step stays on the smooth stretch where it began.
            held = clip(inside, line.earlier, line.later - self.t * ROUNDING)
            inside, reach = where(is_instant, inside, held), where(is_instant | (held == inside), np.inf, 2)
        entry = line.steps.entries_until(inside) - 1
        is_early = apply("less", inside, since, attr=SMOOTH) | (entry < 0)
        return where(is_early, initial, line.value(entry, then, reach))

    def _time(self, rule: Rule) -> Expr:
        return unspread(self._at_now(rule.operands[2]))

    def longest_step(self, least: Expr) -> Expr:
        """A step that is longer than a delay must guess its own history, so only tiny delays allow it.

        A fixed step has no control of that error, and guesses only where a wire can take the delay to 0.
        """
        longest = constant(np.inf)
        for rule in self.rules:
            time = self._time(rule)
            if not self.is_fixed:
                time = where(time < least, np.inf, time)
            elif not is_static(time):
                time = maximum(time, least)
            longest = minimum(longest, time.min())
        return longest

    def _next_break(self, rule: Rule) -> Expr:
        return self.lines[rule.target].breaks.entries_until(self.now * (1 + ROUNDING) - self._time(rule))

    def jumps(self) -> list[Expr]:
        """When each steady line's next break comes out, and when its `initial` ends."""
        return [
            entered + self._time(rule)
            for rule in self.rules
            if not self.lines[rule.target].glides
            for entered in (self.lines[rule.target].break_time(self._next_break(rule)), rule.value)
        ]

    def check(self, faults: Faults, is_break: Expr) -> None:
        """At each instant. `is_break` says whether it has a tick or a known jump."""
        assign({flag: flag | is_break for flag in self.on_disturbance})
        for rule in self.rules:
            line, time, owner = self.lines[rule.target], self._time(rule), f"block '{rule.owner}'"
            steps = line.steps
            if not is_static(time):
                faults.note(~(time >= 0), f"{owner}: its delay is negative at t = {{t}}")
            forgotten = (steps.oldest > 0) & ~is_due(steps.read(steps.times, steps.oldest) + time, self.now)
            faults.note(
                forgotten,
                f"{owner}: at t = {{t}} its delay has grown past the history that was kept. Raise `longest`",
            )
            if line.glides and not self.is_fixed:
                self._find_stretch(rule)

    def _find_stretch(self, rule: Rule) -> None:
        line, entry = self.lines[rule.target], let(self._next_break(rule))
        # The end of `initial` counts even before the step that starts there has been remembered.
        since = rule.value.max()
        is_early = self.now * (1 + ROUNDING) - self._time(rule) < since
        level = line.breaks.read(line.levels, minimum(entry, line.next_break))
        assign(
            {
                line.earlier: line.break_time(entry - 1),
                line.later: minimum(line.break_time(entry), where(is_early, since, np.inf)),
                line.next_break: entry,
                line.passed: where(entry == line.next_break, np.inf, level).min(),
            }
        )

    def sample(self, system: System, step: Step) -> None:
        if self.rules:
            inputs_at = system.function(self.inputs)
            self.samples = [Vector(inputs_at(*step.at(fraction))) for fraction in nodes(self.degree)]

    def error(self, system: System, step: Step) -> Expr:
        """How badly polynomials fit the inputs over this step, as a share of the tolerance."""
        fit = Fit(self.samples)
        times = system.function([unspread(rule.operands[2]) for rule in self.rules])(*step.at(1))
        misses = []
        for line, time, actual in zip(self.lines.values(), times, self.samples[-1], strict=True):
            # Where the step is longer than the delay, it has read the last polynomial beyond its end.
            guess = where(line.steps.count > 0, line.value(line.steps.count - 1, step.end_time), np.inf)
            misses.append(where(is_due(step.end_time, step.start + time), 0, abs(guess - actual)))
        allowed = (abs(fit.mean) + fit.swing) * system.rtol + system.atol
        return ((fit.error + Vector(misses)) / allowed).largest()

    def remember(self, system: System, step: Step) -> None:
        """Keep this step, and note whether it began with a break."""
        if not self.rules:
            return
        first, *later = self.samples
        powers = [first, *(combination(row, [s - first for s in later]) for row in to_powers(self.degree))]
        ends = horner(powers, step.taken)
        arriving = let(self._arriving_level())
        assign({self.was_break: False, self.was_crossing: step.taken < 1})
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

    def _arriving_level(self) -> Expr:
        """The lowest level of whatever disturbs the model at this instant."""
        steady, gliding = where(self.was_break, 0, np.inf), constant(np.inf)
        for rule in self.rules:
            line, entry = self.lines[rule.target], self._next_break(rule) - 1
            if not line.glides:
                just_now = is_due(self.now, line.break_time(entry) + self._time(rule))
                steady = minimum(steady, where(just_now, line.breaks.read(line.levels, entry), np.inf).min())
            elif not self.is_fixed:
                gliding = minimum(gliding, line.passed)
        # A crossing that no guard accounts for is a switch of the model's own.
        return minimum(steady, where(self.was_crossing & (gliding == np.inf), 0, gliding))
