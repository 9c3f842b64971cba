"""Blocks that sample and remember: holds and delay lines."""

import numpy as np

from ..graph.block import Rules, SampledBlock, Signal
from ..graph.declarations import Count, Input, Output, Parameter, State

__all__ = ["GammaDelayLine", "Hold", "TappedDelayLine", "UnitDelay"]


class Hold(SampledBlock):
    """y = x at the latest tick"""

    x = Input()
    y = Output()

    def equations(self) -> Rules:
        return {"y": self.x}


class UnitDelay(SampledBlock):
    """y(k + 1) = x(k)"""

    x = Input()
    initial = Parameter("y at the first tick.", 0, fixed=True)
    y = State(initial="initial")

    def equations(self) -> Rules:
        return {"next y": self.x}


class TappedDelayLine(SampledBlock):
    """y[i](k) = x(k - i)"""

    x = Input()
    taps = Count("The number of taps, of which the first is the input.")
    initial = Parameter("Taps 1 and up at the first tick.", 0, rank=1, fixed=True)
    y = Output("The taps, on the last axis.")
    _memory = State(initial=lambda line: np.broadcast_to(line.initial, line.taps - 1))

    def equations(self) -> Rules:
        taps = np.concatenate([self.x[None], self._memory])
        return {"y": taps, "next _memory": self.advanced(taps[:-1])}

    def advanced(self, earlier: Signal) -> Signal:
        """The next value of taps 1 and up, given the tap before each."""
        return earlier


class GammaDelayLine(TappedDelayLine):
    """y[0](k) = x(k);  y[i](k + 1) = y[i](k) + mu (y[i - 1](k) - y[i](k))

    The last tap's mean delay is (taps - 1) / mu ticks. With mu = 1 it is the tapped line.
    """

    mu = Parameter("How far each tap moves towards the one before it.", above=0, below=2)

    def advanced(self, earlier: Signal) -> Signal:
        return self._memory + self.mu * (earlier - self._memory)
