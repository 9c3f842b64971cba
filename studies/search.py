"""Three ways to a steady state: straight from a guess, by solving linear equations, or by running."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..compiler.expr import Array
from ..errors import SimulationError
from ..graph.model import Model
from ..graph.netlist import Netlist
from ..runtime.blueprint import Blueprint
from ..runtime.settings import Settings
from .errors import ConvergenceError
from .newton import LinearModel, Newton
from .point import Point, started
from .rest import FAR_FUTURE, Rest
from .settling import Settling

# Up to this many states, eigenvalues cost too little to leave out.
LARGEST_CHECKED = 100
# A first stretch that is too short costs little, as each may be several times the last.
FASTEST = 1e15

_rests: WeakKeyDictionary[Blueprint, Rest] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Solution:
    """`x` are the unknowns of `rest`, and `point` has every other value."""

    rest: Rest
    point: Point
    x: Array

    @cached_property
    def is_stable(self) -> bool | None:
        if not self.rest.is_continuous.all() or not self.rest.has_slopes:
            return None
        slopes = self.rest.sloped_rates.jacobian(self.point, self.x)
        if len(self.x) and not np.isfinite(abs(slopes).max()):
            return None
        return all(map(_are_stable, _loops(slopes)))


def _are_stable(matrices: Array) -> bool:
    """Growth that is this slow beside the fastest mode of its loop is rounding."""
    modes = np.linalg.eigvals(matrices)
    fastest = np.maximum(abs(modes), abs(np.diagonal(matrices, 0, -2, -1))).max(-1, keepdims=True)
    return bool((modes.real <= 1e-12 * fastest).all())


def _loops(slopes: Any) -> Iterator[Array]:
    """The blocks of states that feed back on each other. Their eigenvalues are those of the whole."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    labels = connected_components(csr_array(slopes != 0), connection="strong")[1]
    sizes, order = np.bincount(labels)[labels], np.argsort(labels, kind="stable")
    for size in np.unique(sizes):
        members = order[sizes[order] == size].reshape(-1, size)
        rows, columns = np.broadcast_arrays(members[:, :, None], members[:, None, :])
        yield slopes[rows.ravel(), columns.ravel()].reshape(rows.shape)


class Search:
    """`guess` gives the states that replace a model's initial ones."""

    def __init__(
        self, netlist: Netlist, settings: Settings, guess: Callable[[Model], dict[str, Array]]
    ) -> None:
        self.netlist, self.settings = netlist, settings
        self.point = Point.at_start(netlist, settings)
        self.guessed = guess(self.point.model)
        if self.guessed:
            self.point = Point.at_start(netlist, settings, self.guessed)
        if self.point.blueprint not in _rests:
            _rests[self.point.blueprint] = Rest(self.point.model)
        self.rest = _rests[self.point.blueprint]
        self.start = self.rest.start(self.point)
        self.restless = self.rest.restless(self.point, netlist, self.start)
        self.rest.check_may_rest(self.restless)
        self.newton = Newton(self.rest.rates)

    def nearest(self) -> Solution | None:
        return self._near(self.point, self.start)

    def _near(self, point: Point, x: Array, peaks: Array | float = 0) -> Solution | None:
        """Under the final sources, and only if getting there from x triggers nothing."""
        rest, last = self.rest, point.moved({self.point.model.now.name: FAR_FUTURE})
        end = self.newton.zero_near(last, x, peaks)
        if end is None and rest.sloped_rates is not rest.rates:
            end = Newton(rest.sloped_rates).zero_near(last, x, peaks)
        if end is None or rest.is_triggered(point, x, last, end):
            return None
        return Solution(rest, last, end)

    def only_solution(self) -> Solution | None:
        """Linear equations need no run, if they lead to one state from anywhere."""
        if self.rest.triggers or not self.rest.rates.is_linear or (found := self.nearest()) is None:
            return None
        uneven = np.random.default_rng(0).uniform(1, 2, len(self.start))
        nudge = uneven * LinearModel(self.newton, found.point, found.x, abs(self.start) + abs(found.x)).sizes
        other = self.newton.zero_near(found.point, found.x + nudge)
        return found if other is not None and (abs(other - found.x) <= 1e-8 * nudge).all() else None

    def followed(self) -> Solution:
        runner, found = started(self.netlist, self.settings, self.guessed), None
        settling = Settling(self.rest, runner, self.start, self._sizes)
        try:
            for _ in settling.lulls(self._shortest_time(), self.settings.until or 0):
                arrival = self._arrival(settling)
                # At an unstable state, the run may only be passing by.
                if arrival and (len(self.start) > LARGEST_CHECKED or arrival.is_stable is not False):
                    runner.retire()
                    return arrival
                found = arrival or found
        except SimulationError as error:
            why = error
        if self.rest.is_continuous.all():
            found = found or self._near(self.point, settling.x, settling.peaks) or self.nearest()
        # Only an unstable state cannot be mistaken for where the run would have ended.
        if found and found.is_stable is False:
            return found
        guess = "try another" if self.guessed else "give a"
        raise ConvergenceError(
            f"it does not come to rest: {why}. "
            f"To look for a steady state that it does not reach, {guess} `guess`",
            result=self.rest.by_name(settling.x),
        )

    def _sizes(self, x: Array, peaks: Array) -> Array:
        return LinearModel(self.newton, self.point, x, peaks).sizes

    def _shortest_time(self) -> float:
        """Roughly, in which anything happens."""
        model = LinearModel(self.newton, self.point, self.start, abs(self.start))
        speeds = (abs(model.rates) / model.sizes)[self.rest.is_continuous & (self.start != 0)]
        speed = min(np.fmax.reduce(speeds, initial=model.speed) or FASTEST, FASTEST)
        return float(min([1 / speed, *(period for period, _ in self.netlist.clocks)]))

    def _arrival(self, settling: Settling) -> Solution | None:
        rest, x = self.rest, settling.x
        point = self.point.moved(Point(settling.runner).states)
        if settling.is_in_transit(rest.delays.value(point, x)):
            return None
        if not rest.have_sources_settled(point, x, self.restless):
            return None
        found = self._near(point, x, settling.peaks)
        return found if found and (abs(found.x - x) <= settling.near).all() else None
