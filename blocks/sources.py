"""Blocks that make constants, sequences, noise and events."""

import numpy as np

from ..graph.block import Block, RandomBlock, Rules, SampledBlock
from ..graph.declarations import Event, Option, Output, Parameter, State
from ..graph.primitives import at_each_tick
from ..graph.randomness import LARGEST_MEAN
from .lookup import row_of

__all__ = ["Clock", "Constant", "Noise", "Poisson", "Sequence", "Time"]


class Constant(Block):
    """y = value"""

    value = Parameter("The output.")
    y = Output()

    def equations(self) -> Rules:
        return {"y": self.value}


class Time(Block):
    """y = t"""

    y = Output("Simulated time.")

    def equations(self) -> Rules:
        return {"y": self.t}


class Sequence(SampledBlock):
    """y = values[k] at tick k

    Both ends of a run tick, so N rows last until start + (N - 1) period.
    Values from a WAV file play at its rate, unless a period is given.
    """

    values = Parameter("A row for each tick.", rank="table", fixed=True)
    end = Option("What follows the last row.", "error", choices=("error", "hold", "repeat"))
    y = Output()
    _row = State()

    def steps_on_for_ever(self) -> bool:
        return bool(self.end != "hold")

    def equations(self) -> Rules:
        values, row = np.atleast_1d(self.values), self._row
        last = len(values) - 1
        following = {
            "error": row + 1,
            "hold": np.minimum(row + 1, last),
            "repeat": np.where(row < last, row + 1, 0),
        }
        message = f'its {len(values)} values have run out. Give more, or set end to "hold" or "repeat"'
        return {
            "y": row_of(values, row),
            "next _row": following[self.end],
            "requires": {message: row < len(values)} if self.end == "error" else {},
        }


class Noise(RandomBlock):
    """y = mean + std times a standard normal number, drawn at each tick and held

    For a noisy sensor, wire the true signal to `mean`. std is that of one sample, whatever the period.
    """

    std = Parameter("The standard deviation.", 1, at_least=0)
    mean = Parameter("The mean.", 0)
    y = Output()

    def equations(self) -> Rules:
        return {"y": self.mean + self.std * self.normal()}


class Clock(SampledBlock):
    """An event at each tick."""

    y = Event()

    def equations(self) -> Rules:
        return {"y": at_each_tick()}


class Poisson(RandomBlock):
    """A Poisson process, whose events are delivered at the ticks of its clock.

    Those of one tick come as one event, whose size is their number. A wired rate below 0 gives none.
    """

    rate = Parameter("The mean number of events per unit of time.", at_least=0)
    y = Event()

    def equations(self) -> Rules:
        mean = self.rate * self.period
        message = f"rate times period must not exceed {LARGEST_MEAN:,.0f}. Shorten the period"
        return {"y": at_each_tick(self.poisson(mean)), "requires": {message: mean <= LARGEST_MEAN}}
