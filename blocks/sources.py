"""Blocks that make signals."""

import numpy as np

from ..graph.block import Block, RandomBlock, Rules, SampledBlock
from ..graph.declarations import Event, Option, Output, Parameter, State
from ..graph.primitives import at_each_tick, cycle, reached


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


class Sine(Block):
    """y = amplitude sin(omega t + phase) + offset"""

    amplitude = Parameter("The height of the peaks above the offset.", 1)
    omega = Parameter("The angular frequency, in radians per unit of time.", 1, fixed=True)
    phase = Parameter("The angle at t = 0, in radians.", 0)
    offset = Parameter("The mean.", 0)
    y = Output()

    def equations(self) -> Rules:
        return {"y": self.amplitude * np.sin(self.omega * self.t + self.phase) + self.offset}


class Step(Block):
    """y = before until `time`, and from then on after"""

    time = Parameter("When the output jumps.", fixed=True)
    before = Parameter("The output until then.", 0)
    after = Parameter("The output from then on.", 1)
    y = Output()

    def equations(self) -> Rules:
        return {"y": np.where(reached(self.time), self.after, self.before)}


class Pulse(Block):
    """y = amplitude from `start` for a time `width`, and otherwise 0"""

    start = Parameter("When the first pulse begins.", 0, fixed=True)
    width = Parameter("How long each pulse lasts.", above=0, fixed=True)
    amplitude = Parameter("The height of a pulse.", 1)
    period = Parameter(
        "The time from one pulse to the next. With none, there is one pulse.", None, above=0, fixed=True
    )
    y = Output()

    def equations(self) -> Rules:
        if self.period is None:
            return {"y": np.where(reached(self.start) & ~reached(self.start + self.width), self.amplitude, 0)}
        start, following = cycle(self.now, self.start, self.period)
        is_on = reached(start) & ~reached(start + self.width)
        return {"y": np.where(is_on, self.amplitude, 0), "lands on": following}


class Sequence(SampledBlock):
    """y = values[k] at tick k"""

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
    """y = mean + std times a standard normal number, drawn at each tick and held"""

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
