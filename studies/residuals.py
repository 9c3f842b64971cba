"""How far a diagram is from data, as a function of its parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..compiler.expr import Array, Variable
from ..compiler.machine import thread_count
from ..errors import DiagramError, SimulationError, suggest, within
from ..graph.assembly.flatten import flatten
from ..graph.declarations import Parameter
from ..graph.diagram import Diagram
from ..graph.netlist import MEMBER
from ..graph.primitives import ROUNDING
from ..graph.values import real_array
from ..scope.names import element_names
from .arguments import tightened
from .batches import Batch, Job
from .equations import flat


def named_arrays(what: str, given: Any) -> dict[str, Array]:
    """What is masked becomes NaN."""
    if not isinstance(given, Mapping) or not given:
        raise DiagramError(f"{what}: must be a mapping with at least one name, not {given!r:.60}")
    arrays = {}
    for name, value in given.items():
        with within(f"{what}: {name}"):
            is_masked = np.ma.is_masked(value)
            arrays[str(name)] = real_array(value.astype(float).filled(np.nan) if is_masked else value)
    return arrays


class Problem:
    """Trial values run side by side as the members of a sweep, all with the same noise.

    In units of `sigma`, `size` is the length of the data and `norm` that of their swing. `noise` is the
    share by which a run's own errors blur them.
    """

    def __init__(
        self,
        diagram: Diagram,
        guesses: dict[str, Array],
        t: Any,
        data: dict[str, Array],
        sigma: Any,
        bounds: Any,
        overrides: Mapping[str, Any],
    ) -> None:
        with within("t"):
            times, self.rows = _instants(real_array(t))
        recording = {"record": list(data), "record_at": times, "record_every": None, "until": times[-1]}
        # Differences between runs need more digits than a plot does.
        given = {"stop": None, **overrides, **recording}
        settings = tightened(diagram, given, rtol=1e-9)
        netlist = flatten(diagram, settings.dt, guesses)
        for name in guesses:
            if not netlist.is_plain_number(name):
                raise DiagramError(
                    f"{name} fixes a shape or a clock, so it cannot be fitted. Sweep it instead"
                )
        self.diagram, self.data, self.job = diagram, data, Job(netlist, settings, tuple(guesses))
        self.leaves = [self.job.blueprint.whole.parameters[name] for name in guesses]
        self.names = [name for leaf in self.leaves for name in element_names(leaf.name, leaf.shape)]
        self.start = flat(guesses.values())
        self.channels, self._largest_batch = (
            self.job.blueprint.channels,
            self.job.largest_batch(thread_count()),
        )
        for channel, (name, values) in zip(self.channels, data.items(), strict=True):
            shape = (len(self.rows), *channel.shape)
            if channel.is_event or values.shape != shape or np.isinf(values).any():
                problem = "is an event" if channel.is_event else f"needs finite values of shape {shape}"
                raise DiagramError(
                    f"data: {name} {problem}" + f", not {values.shape}" * (values.shape != shape)
                )
        measured = flat(data.values())
        self.known, self.is_weighted = ~np.isnan(measured), sigma is not None
        self.measured, self.sigma = measured[self.known], self._sigma(sigma)
        if len(self.measured) < len(self.start):
            raise DiagramError(f"{len(self.measured)} values cannot determine {len(self.start)} parameters")
        # Measured against a large offset, such as a pressure's, any misfit would look like convergence.
        swings = flat(np.ma.masked_invalid(v).anom(0).filled(0) for v in data.values())[self.known]
        swing, self.size = (float(np.linalg.norm(v / self.sigma)) for v in (swings, self.measured))
        self.norm = max(swing, 1e-4 * self.size) or 1.0
        self.noise = 1e-15 if self.job.blueprint.manner.is_fixed else settings.rtol
        with within("bounds"):
            self.low, self.high = self._limits({} if bounds is None else bounds)

    def _sigma(self, sigma: Any) -> Array:
        """Of each value that is known."""
        by_port = (
            sigma if isinstance(sigma, Mapping) else dict.fromkeys(self.data, 1 if sigma is None else sigma)
        )
        given = named_arrays("sigma", by_port)
        with within("sigma"):
            if given.keys() != self.data.keys():
                raise DiagramError(f"must have the same ports as the data: {', '.join(self.data)}")
            known = []
            for name, values in self.data.items():
                own = np.where(np.isnan(values), 1, _spread(name, given[name], values.shape))
                with within(name):
                    Parameter(above=0).check(own)
                known.append(own[~np.isnan(values)])
            return flat(known)

    def _limits(self, bounds: Any) -> tuple[Array, Array]:
        """The caller's bounds, within the ranges that the blocks declare."""
        if not isinstance(bounds, Mapping):
            raise DiagramError(f"must be a mapping from name to (low, high), not {bounds!r:.60}")
        ranges = {
            leaf.name: [np.full(leaf.shape, -np.inf), np.full(leaf.shape, np.inf)] for leaf in self.leaves
        }
        for key, pair in bounds.items():
            if (name := str(key)) not in ranges:
                raise DiagramError(f"'{name}' is not being fitted. {suggest(name, ranges)}")
            if not isinstance(pair, list | tuple | np.ndarray) or len(pair) != 2:
                raise DiagramError(f"{name}: must be (low, high), with None for no bound")
            for side, end in zip(ranges[name], pair, strict=True):
                side[...] = side if end is None else _spread(name, real_array(end), side.shape)
        for limit in self.job.blueprint.whole.limits:
            if isinstance(limit.value, Variable) and limit.value.name in ranges:
                low, high = ranges[limit.value.name]
                for kind, end in limit.declaration.bounds.items():
                    side, tighter = (low, np.maximum) if kind in ("above", "at_least") else (high, np.minimum)
                    side[...] = tighter(side, end)
        lows, highs = (flat(pair[side] for pair in ranges.values()) for side in (0, 1))
        for name, low, guess, high in zip(self.names, lows, self.start, highs, strict=True):
            if not (low <= guess <= high and low < high):
                raise DiagramError(
                    f"{name} may be from {low:g} to {high:g}, but its first guess is {guess:g}"
                )
        return lows, highs

    def _batch(self, trials: Array) -> Batch:
        columns = np.split(trials, np.cumsum([leaf.size for leaf in self.leaves[:-1]], dtype=int), axis=1)
        values = {
            v.name: part.reshape(len(trials), *v.shape) for v, part in zip(self.leaves, columns, strict=True)
        }
        return Batch(0, values | {MEMBER: np.zeros(len(trials), int)})

    def check_start(self) -> None:
        batch = self._batch(self.start[None])
        if invalid := self.job.first_invalid(batch):
            raise invalid[1]
        if failures := self.job.run(batch)[0].failures:
            raise SimulationError(f"with the first guesses, {self.job.explain(batch) or failures[0]}")

    def residuals(self, trials: Array) -> Array:
        """A row for each trial, which is NaN if it fails. SciPy then takes a shorter step."""
        parts = self._batch(trials).split(self._largest_batch)
        try:
            outcomes = [outcome for part in parts for outcome in self.job.run(part)]
        except DiagramError:
            # A trial is outside a parameter's range.
            alone = [self.residuals(trial[None]) for trial in trials] if len(trials) > 1 else []
            return np.concatenate(alone or [np.full((1, len(self.measured)), np.nan)])
        rows = [
            np.hstack(
                [outcome.signals[c.name][:, self.rows].reshape(outcome.count, -1) for c in self.channels]
            )
            for outcome in outcomes
        ]
        return np.asarray((np.concatenate(rows)[:, self.known] - self.measured) / self.sigma)


def _instants(t: Array) -> tuple[Array, Array]:
    """The distinct times in order, and which of them each time is. Rounding does not tell two apart."""
    if t.ndim != 1 or not (np.isfinite(t).all() and t.min() >= 0):
        raise DiagramError("must be a list of times from 0 up")
    times, positions = np.unique(t, return_inverse=True)
    is_new = np.append(True, times[1:] > times[:-1] * (1 + 2 * ROUNDING))
    return times[is_new], (np.cumsum(is_new) - 1)[positions]


def _spread(name: str, values: Array, shape: tuple[int, ...]) -> Array:
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise DiagramError(
            f"{name}: a value of shape {values.shape} does not fit the shape {shape}"
        ) from None
