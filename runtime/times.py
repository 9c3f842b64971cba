"""The times that a stretch of a run records."""

import math

import numpy as np

from ..compiler.expr import Array
from ..graph.primitives import ROUNDING
from .blueprint import Blueprint
from .settings import Settings

# With no interval given, these many even intervals make a smooth plot: of one run, and of each of a sweep's.
INTERVALS, INTERVALS_IN_SWEEP = 1000, 200


class Times:
    """There are `count` of them. A regular series is never held whole."""

    def __init__(self, settings: Settings, blueprint: Blueprint, start: float, until: float) -> None:
        if until > start:
            blueprint.check_can_step(settings)
        self.start, self.until, self.listed = start, until, settings.record_at
        if self.listed is not None:
            self.listed = self.listed[
                (self.listed >= start * (1 - ROUNDING)) & (self.listed <= until * (1 + ROUNDING))
            ]
            self.count = len(self.listed)
            return
        intervals = INTERVALS_IN_SWEEP if blueprint.swept else INTERVALS
        if blueprint.manner.records_steps and len(blueprint.held) == len(blueprint.signals):
            intervals = 1
        self.origin, self.every = (
            (0.0, settings.interval) if settings.interval else (start, (until - start) / intervals)
        )
        self.count = 1
        if until > start * (1 + ROUNDING):
            self.before = math.floor((start * (1 + 2 * ROUNDING) - self.origin) / self.every)
            after = math.ceil(min((until * (1 - 2 * ROUNDING) - self.origin) / self.every, 1e300))
            self.count = max(after - self.before, 1) + 1

    def fill(self, table: Array, first: int) -> None:
        """Write the times from number `first` on, and if there is room, infinity after the last."""
        count = min(self.count - first, len(table))
        if count < len(table):
            table[max(count, 0)] = np.inf
        if count <= 0:
            return
        if self.listed is not None:
            table[:count] = self.listed[first : first + count]
            return
        if self.count > 2:
            numbers = np.arange(self.before + first, self.before + first + count, dtype=float)
            np.multiply(numbers, self.every, table[:count])
            if self.origin:
                table[:count] += self.origin
        if first == 0:
            table[0] = self.start
        if first + count == self.count:
            table[count - 1] = self.until

    def between(self, first: int, stop: int) -> Array:
        times = np.empty(max(min(stop, self.count) - first, 0))
        self.fill(times, first)
        return times
