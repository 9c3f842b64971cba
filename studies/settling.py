"""Runs a diagram in ever longer stretches, until it has all but come to rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ..compiler.expr import Array
from ..errors import SimulationError
from ..runtime.kernel.history import History
from ..runtime.runner import Runner
from ..runtime.statistics import statistics
from .equations import flat, work_of
from .point import advance
from .rest import FAR_FUTURE, Rest

# A run is given up after touching this many numbers, counting some for each step, but not in fewer steps.
MOST_WORK, WORK_OF_A_STEP, FEWEST_STEPS = 1e9, 100, 3000
# How near is near, in the solver's tolerances: well above the unrest that its own errors keep up.
NEARNESS = 100
# The last stretch must end well before the time at which sources have their final values.
LATEST = FAR_FUTURE**0.8
# A move below this share of a value is rounding.
ROUNDING_SHARE = 1e-12
# A move that is this many times any before it is growing. Past the second, stretches get no longer.
GROWING, GROWING_FAST = 1.5, 4
# A stretch of fewer steps than this was too short to be worth its start, so the next is much longer.
FEW_STEPS, LONGER, MUCH_LONGER = 10, 2, 8
# Once in this many stretches, states are judged by all that drives them, even if some are on the move.
SIZED_EVERY = 4


class Settling:
    """`x` are the unknowns of rest after the last whole stretch, and `near` how far each may be off.

    `sizes` gives their sizes from x and `peaks`. One that hardly moves is still shaken by its inputs.
    """

    def __init__(self, rest: Rest, runner: Runner, x: Array, sizes: Callable[[Array, Array], Array]) -> None:
        self.rest, self.runner, self.x, self.peaks, self._sizes = rest, runner, x, abs(x), sizes
        self.near, self.moves = np.ones(len(x)), np.zeros(len(x))
        self._work = work_of(runner.blueprint.model.formulas) + WORK_OF_A_STEP
        self._steps = self._stretches = 0
        stored = runner.blueprint.model.of(*{rule.kind for rule in rest.rules})
        self._variables = {rule.target.name: rule.target for rule in stored}

    def lulls(self, first: float, patient_until: float) -> Iterator[None]:
        """Pauses after each stretch in which little moved. It ends only with a SimulationError."""
        runner, until, length = self.runner, first, first
        largest_moves = np.zeros(len(self.x))
        most_steps = max(MOST_WORK / self._work, FEWEST_STEPS * runner.blueprint.copies)

        def check_patience(t: float) -> None:
            if t > patient_until and self._steps + statistics(runner.lanes).steps > most_steps:
                raise self._unrest()

        while until < LATEST:
            advance(runner, until, check_patience)
            check_patience(until)
            steps, earlier, self.x = statistics(runner.lanes).steps, self.x, self._unknowns()
            self._steps += steps
            self.moves, self.peaks = abs(self.x - earlier), np.maximum(self.peaks, abs(self.x))
            self._update_nearness()
            # What is leaving an unstable state moves little, but more than it ever did.
            gain = np.fmax.reduce((self.moves - ROUNDING_SHARE * abs(self.x)) / largest_moves, initial=0)
            largest_moves = np.maximum(largest_moves, self.moves)
            is_quiet = (self.moves <= self.near).all()
            if is_quiet and gain > GROWING:
                # The solver cannot see so small a change, and in a long step would get it wrong.
                length *= LONGER if gain < GROWING_FAST or gain == np.inf else 1
            else:
                length *= MUCH_LONGER if steps < FEW_STEPS * runner.blueprint.copies else LONGER
            if is_quiet and gain <= GROWING:
                yield
            until += length
        raise self._unrest()

    def _update_nearness(self) -> None:
        """Sizes cost more than a stretch does. While a state is plainly on the move, they can wait."""
        settings, self._stretches = self.runner.settings, self._stretches + 1
        is_moving = (self.moves > NEARNESS * settings.rtol * self.peaks).any()
        sizes = self.peaks if is_moving and self._stretches % SIZED_EVERY else self._sizes(self.x, self.peaks)
        self.near = NEARNESS * (settings.rtol * sizes + (settings.atol or 0))

    def _unrest(self) -> SimulationError:
        shares = self.moves / self.near
        what = self.rest.names()[shares.argmax()] if shares.max(initial=0) > 1 else "something"
        return SimulationError(
            f"{what} is still changing at t = {self.runner.time:.3g}. If it only needs longer, give `until`"
        )

    def _unknowns(self) -> Array:
        """A delay's is the last value that went in."""
        lanes = self.runner.lanes
        lines = {rule.target.name: line for line, rule in self.runner.timeline.delays.rules.items()}
        parts = []
        for rule in self.rest.rules:
            own = self._variables[rule.target.name]
            value = self._past(lines[own.name])[1][-1] if own.name in lines else lanes.read(own)
            parts.append(lanes.read_whole(own, value))
        return flat(parts)

    def _past(self, line: History) -> tuple[Array, Array]:
        """When each step that a delay remembers began, and what went in then. Steps come first, in order."""
        times, values = (
            np.moveaxis(self.runner.lanes.read(column), (column.row_axis or 0) + 1, 0)
            for column in (line.steps.times, line.powers[0])
        )
        times = times.reshape(*times.shape, *[1] * (values.ndim - times.ndim))
        order = np.argsort(times, axis=0)
        return np.take_along_axis(times, order, 0), np.take_along_axis(values, order, 0)

    def is_in_transit(self, delays: Array) -> bool:
        """Whether a delay still holds an event, or anything but its present input."""
        timeline, read = self.runner.timeline, self.runner.lanes.read
        nears = self.rest.by_name(self.near)
        for line, delay in zip(timeline.delays.lines, delays, strict=True):
            # The step that is coming out now began up to a delay's length earlier.
            times, values = self._past(line)
            near = nears[timeline.delays.rules[line].target.name].max()
            since = times[-1] - 2 * delay
            if (since < 0).any() or ((abs(values - values[-1]) > near) & (times >= since)).any():
                return True
        return any((read(queue.head) < read(queue.ring.count)).any() for queue in timeline.events.queues)
