"""Delayed signals: when their jumps come out, and how they limit a step."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

import numpy as np

from ...compiler.arithmetic import maximum, minimum, where
from ...compiler.derivative import or_zero, tangents
from ...compiler.expr import Expr, Role, Variable, constant, variables_in
from ...compiler.program import assign, if_, let
from ...compiler.rewrite import Rewriter, inherit_origin
from ...graph.model import Model
from ...graph.primitives import ROUNDING, is_due
from ...graph.rates import motion_of
from ...graph.rules import Kind
from ...solvers import Vector
from ...solvers.sampling import nodes, to_powers
from ...solvers.vector import combination
from .faults import Faults
from .fits import Fit
from .history import MOST_SPANNED, History, timing_of
from .rings import Rings
from .step import Step
from .system import System

# A jump that has been integrated this many times is too smooth for any of our solvers to notice.
SMOOTH_ENOUGH = 5
# An input is fitted to within `rtol` of its size, or of this share of its peak.
LEAST_SHARE = 1e-3


class Delays:
    """`model` is the given one with every delayed signal read from its history.

    A variable step must stop where one of `guards` flips: a break then leaves a delay that glides.
    A solver `on_host` chooses its own steps.
    """

    def __init__(self, model: Model, degree: int, rings: Rings, *, is_fixed: bool, on_host: bool) -> None:
        self.t, self.now, self.degree, self.is_fixed = model.t, model.now, degree, is_fixed
        self.smooth_enough = min(degree + 1, SMOOTH_ENOUGH)
        by_slot: dict[Expr, History] = {
            rule.target: History(model, rule, degree, rings, limits_steps=not on_host)
            for rule in model.of(Kind.DELAY)
        }
        self.lines = list(by_slot.values())
        self.feeders = {
            by_slot[slot]: {by_slot[v] for v in reads if v in by_slot}
            for slot, reads in _feeders(model).items()
        }

        # The formulas that read a history.
        self.outputs: list[Expr] = []

        def read(_: Expr, expr: Expr) -> Expr:
            if expr.op not in ("history", "history slope"):
                return expr
            slot, time, *rest = expr.args
            output = by_slot[slot].output(time, *rest, is_fixed=is_fixed)
            seeds = {time: constant(0), self.t: constant(1)}
            is_slope = expr.op == "history slope"
            self.outputs.append(or_zero(tangents([output], seeds)[0], output) if is_slope else output)
            return self.outputs[-1]

        self.model = model.rewritten(Rewriter(visit=read)) if self.lines else model
        self.rules = dict(zip(self.lines, self.model.of(Kind.DELAY), strict=True))
        self.inputs = [rule.input for rule in self.rules.values()]
        self.peaks = Vector(
            Variable(f"{rule.target.name} peak", rule.input.shape, role=Role.STATE)
            for rule in self.rules.values()
        )
        self.on_acceptance: dict[Variable, Expr] = {}
        self.times = {line: timing_of(rule).time for line, rule in self.rules.items()}
        self.was_break, self.was_crossing = (
            Variable(name, (), bool, Role.STATE) for name in ("was a break", "was a crossing")
        )
        self.on_disturbance = {self.was_break: True} if self.lines else {}
        self._at_now = Rewriter({self.t: self.now})
        self.guards: list[Expr] = []
        for line, rule in self.rules.items():
            time, longest, *_ = timing_of(rule)
            needed = (
                self._at_now(self.t * (1 - ROUNDING) - line.lost)
                - (time if line.is_static else longest).max()
            )
            for ring in (line.steps, line.breaks):
                is_full = ring.count - ring.oldest >= ring.capacity
                ring.is_tight = (is_full & (ring.read(ring.times, ring.oldest + 1) >= needed)).any()
            if line.glides:
                then = self.t * (1 + ROUNDING) - (time + line.lost)
                guards = then < line.earlier, then < line.later, time < 0
                self.guards += [inherit_origin(guard, rule.target.origin) for guard in guards]

    def _lag(self, line: History) -> Expr:
        """How far the time that a line reads is behind this instant."""
        return self._at_now(self.times[line] + line.lost)

    def _then(self, line: History) -> Expr:
        return self.now * (1 + ROUNDING) - self._lag(line)

    def longest_step(self, least: Expr) -> Expr:
        """A step that is longer than a delay must guess its own history, so only tiny delays allow it.

        A fixed step has no control of that error, and guesses only where a wire can take the delay to 0.
        """
        longest = constant(np.inf)
        for line in self.lines:
            time = self._at_now(self.times[line])
            if not self.is_fixed:
                time = where(time < least, np.inf, time)
            elif not line.is_static:
                time = maximum(time, least)
            if line.limits_steps and (line.is_static or not self.is_fixed):
                span = line.steps.time_of(line.next_step + (MOST_SPANNED - 1)) + self._lag(line) - self.now
                time = minimum(time, where(line.runs & (span > 0), span, np.inf))
            longest = minimum(longest, time.min())
        return longest

    def _next_to_leave(self, line: History) -> Expr:
        """When the next break to come out went in. One at this very instant is not remembered yet."""
        is_new = self._disturbance(line) + 1 < self.smooth_enough
        new = where(is_new, self._at_now(self.t - line.lost), np.inf)
        return minimum(line.breaks.time_of(line.next_break), new)

    def jumps(self) -> Iterator[Expr]:
        """When each line's next break comes out. A variable step finds that itself if the line glides."""
        for line in self.lines:
            if not line.glides:
                yield where(line.runs, self._next_to_leave(line) + self._lag(line), np.inf)
            elif self.is_fixed:
                yield self._glided_to(line)

    def _glided_to(self, line: History) -> Expr:
        """A guess by Newton's method, which each step that falls short of the break improves."""
        lag = self.times[line] + line.lost
        speed = 1 - self._at_now(or_zero(tangents([lag], motion_of(self.model))[0], lag))
        sliver = 4 * ROUNDING * self.now
        distance = where(speed > 0, line.later, line.earlier - sliver) - (self.now - self._lag(line))
        return self.now + where(abs(speed) > 0, maximum(distance / speed, sliver), np.inf)

    def follow(self) -> None:
        """As an instant begins. A line whose time is wired can follow only once that has settled."""
        for line in self.lines:
            if line.is_static and line.limits_steps:
                line.steps.seek(line.next_step, self._then(line), MOST_SPANNED + 1)

    def check(self, faults: Faults, is_break: Expr) -> None:
        """As an instant ends. `is_break` says whether it has a tick or a known jump."""
        assign({flag: flag | is_break for flag in self.on_disturbance})
        for line, rule in self.rules.items():
            steps, owner = line.steps, f"block '{rule.owner}'"
            if not line.is_static:
                is_negative = ~(self._at_now(self.times[line]) >= 0)
                faults.note(is_negative, f"{owner}: its delay is negative at t = {{t}}")
                if line.limits_steps and not self.is_fixed:
                    steps.seek(line.next_step, self._then(line), MOST_SPANNED + 1)
            faults.note(
                (steps.oldest > 0) & (steps.read(steps.times, steps.oldest) > self._then(line)),
                f"{owner}: at t = {{t}} its delay has grown past the history that was kept. Raise `longest`",
            )
            before = let(line.next_break)
            line.breaks.seek(line.next_break, self._then(line), 1)
            if line.glides:
                level = line.breaks.read(line.levels, minimum(before, line.next_break))
                passed = where(before == line.next_break, np.inf, level).min()
                assign({line.earlier: line.breaks.time_of(line.next_break - 1), line.passed: passed})
        assign({line.later: self._next_to_leave(line) for line in self.lines if line.glides})

    def sample(self, system: System, step: Step) -> None:
        if self.lines:
            inputs_at = system.function(self.inputs)
            self.samples = [Vector(inputs_at(*step.at(fraction))) for fraction in nodes(self.degree)]

    def error(self, system: System, step: Step) -> Expr:
        """How badly polynomials fit the inputs over this step, as a share of the tolerance."""
        fit = Fit(self.samples)
        times = system.function(list(self.times.values()))(*step.at(1))
        misses = []
        for line, time, actual in zip(self.lines, times, self.samples[-1], strict=True):
            # Where the step is longer than the delay, it has read the last polynomial beyond its end.
            miss = abs(self._extrapolated(line, step.end_time) - actual)
            misses.append(where(is_due(step.end_time, step.start + time) | ~line.runs, 0, miss))
        size, noise = abs(fit.mean) + fit.swing, Vector(system.term_sizes(self.inputs)(*step.at(0))) * 1e-14
        allowed = size.map(maximum, self.peaks * LEAST_SHARE) * system.rtol + noise + system.atol
        self.on_acceptance = self.peaks.becomes(self.peaks.map(maximum, abs(self.samples[0])))
        return ((fit.error + Vector(misses)) / allowed).largest()

    def _extrapolated(self, line: History, time: Expr) -> Expr:
        latest = line.value(line.steps.count - 1, time - self._at_now(line.lost))
        return where(line.steps.count > 0, latest, 1e100)

    def remember(self, system: System, step: Step) -> None:
        """Keep this step, and note whether it began with a break."""
        if not self.lines:
            return
        first, *later = self.samples
        powers = [first, *(combination(row, [s - first for s in later]) for row in to_powers(self.degree))]
        disturbances = [let(self._disturbance(line)) for line in self.lines]
        assign({self.was_break: False, self.was_crossing: step.taken < 1})
        for i, (line, arriving) in enumerate(zip(self.lines, disturbances, strict=True)):
            start, own_time = first.pieces[i], step.start - self._at_now(line.lost)
            with if_(arriving + 1 < self.smooth_enough):
                gap = abs(start - self._extrapolated(line, step.start))
                # A history's own small errors must not pass for jumps, or each would breed more.
                jumped = (arriving == 0) & (gap > abs(start) * system.rtol + system.atol).any()
                level = let(where(jumped | (line.steps.count == 0), 0, arriving + 1))
                line.breaks.push({line.breaks.times: own_time, line.levels: level}, line.runs)
            columns = {column: power.pieces[i] for column, power in zip(line.powers, powers, strict=True)}
            line.steps.push({line.steps.times: own_time, line.lengths: step.h, **columns}, line.runs)

    def _disturbance(self, line: History) -> Expr:
        """The lowest level of any break, at this instant, that can reach a line's input."""
        # A crossing that no guard accounts for is a switch of the model's own.
        switched: Expr = self.was_crossing
        levels = []
        for other in self.lines:
            if other.glides:
                level: Expr = other.passed
                switched &= level == np.inf
            else:
                entry = other.next_break - 1
                just_now = other.runs & is_due(self.now, other.breaks.time_of(entry) + self._lag(other))
                level = where(just_now, other.breaks.read(other.levels, entry), np.inf).min()
            if other in self.feeders[line]:
                levels.append(level)
        return reduce(minimum, levels, where(self.was_break | switched, 0, np.inf))


def _feeders(model: Model) -> dict[Variable, set[Variable]]:
    """For each delay, the variables that move its input at once: with no tick, reset or delay between."""
    feeders = {rule.target: set(variables_in(rule.operands[1:])) for rule in model.of(Kind.DELAY)}
    moving = model.of(Kind.DERIVATIVE, Kind.LATCH) if feeders else []
    reads = {rule.target: set(variables_in(rule.operands[1:])) for rule in moving}
    for found in feeders.values():
        latest = set(found)
        while latest := {v for reader in latest for v in reads.get(reader, ())} - found:
            found |= latest
    return feeders
