"""Blocks that sample and remember: holds and delay lines."""

import numpy as np

from ..graph.block import Rules, SampledBlock, Signal
from ..graph.declarations import Count, Input, Output, Parameter, State

__all__ = ["AdaptiveGammaLine", "GammaDelayLine", "Hold", "TappedDelayLine", "UnitDelay"]


def filling(initial: Signal, shape: tuple[int, ...], name: str) -> Signal:
    """The parameter `name`, spread over a state's shape."""
    try:
        return np.broadcast_to(initial, shape)
    except ValueError:
        raise ValueError(f"{name} has the shape {initial.shape}, but must be one number or {shape}") from None


class Hold(SampledBlock):
    """y = x at the latest tick

    Of events, it is the sum of those since the tick before.
    """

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
    _memory = State(initial=lambda line: filling(line.initial, (line.taps - 1,), "initial"))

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

    taps = TappedDelayLine.taps  # Named again to stay the first argument.
    mu = Parameter("How far each tap moves towards the one before it.", above=0, below=2)

    def advanced(self, earlier: Signal) -> Signal:
        return self._memory + self.mu * (earlier - self._memory)


class AdaptiveGammaLine(GammaDelayLine):
    """A gamma delay line that learns its mu, from the `error` and `weights` of the LMSLayer that reads it.

    a[0] = 0;  a[i](k + 1) = (1 - mu) a[i](k) + mu a[i - 1](k) + y[i - 1](k) - y[i](k)
    mu(k + 1) = clip(mu(k) + rate error (weights . a), lowest, highest)
    """

    error = Input("The target less the weighted sum of the taps.")
    weights = Input("The weight of each tap in that sum.", rank=1)
    taps = TappedDelayLine.taps
    rate = Parameter("The learning rate of mu.", at_least=0)
    initial_mu = Parameter("mu at the first tick.", 1, above=0, below=2, fixed=True)
    lowest = Parameter("The least mu. At 0 the line would stop.", 0.001, above=0)
    highest = Parameter("The greatest mu. From 2 on the line is unstable.", 1.999, below=2)
    mu = State("How far each tap moves towards the one before it.", "initial_mu")
    sensitivity = Output("a, the derivative of each tap by mu.")
    _sensitivity = State(initial=lambda line: np.zeros(line.taps - 1))

    def equations(self) -> Rules:
        rules = super().equations()
        taps, a = rules["y"], np.concatenate([np.zeros(1), self._sensitivity])
        learnt = self.mu + self.rate * self.error * np.sum(self.weights * a)
        return rules | {
            "sensitivity": a,
            "next _sensitivity": a[1:] + self.mu * (a[:-1] - a[1:]) + taps[:-1] - taps[1:],
            "next mu": np.clip(learnt, self.lowest, self.highest),
            "requires": {"lowest must not exceed highest": self.lowest <= self.highest},
        }
