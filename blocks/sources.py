"""Blocks that make constants, sequences, noise and events."""

import numpy as np

from ..graph.block import Block, RandomBlock, Rules, SampledBlock
from ..graph.declarations import Event, Option, Output, Parameter, State
from ..graph.primitives import at_each_tick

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
    A WAV file gives only its samples: make the period 1 / its rate, or use TimeSeries.
    """

    values = Parameter("A row for each tick.", rank="table", fixed=True)
    end = Option("What follows the last row.", "error", choices=("error", "hold", "repeat"))
    y = Output()
    _row = State()

    def equations(self) -> Rules:
        values, following = np.atleast_1d(self.values), self._row + 1
        rules: Rules = {"y": values[np.minimum(self._row, len(values) - 1)], "next _row": following}
        if self.end == "repeat":
            rules["next _row"] = np.where(following < len(values), following, 0)
        if self.end == "error":
            message = f'its {len(values)} values have run out. Give more, or set end to "hold" or "repeat"'
            rules["requires"] = {message: self._row < len(values)}
        return rules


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
    """Random events: one at each tick, with probability rate period

    The mean rate is exact, and the shorter the period, the nearer it is to a Poisson process.
    """

    rate = Parameter("The mean number of events per unit of time.", at_least=0)
    y = Event()

    def equations(self) -> Rules:
        chance = self.rate * self.period
        return {
            "y": at_each_tick(self.uniform() < chance),
            "requires": {"rate times period must not exceed 1. Shorten the period": chance <= 1},
        }
