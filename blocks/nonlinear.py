"""Limits, gaps and hysteresis."""

import numpy as np

from ..graph.block import Block, Rules, SampledBlock, Signal
from ..graph.declarations import Input, Option, Output, Parameter, State
from ..graph.primitives import latch

__all__ = ["Backlash", "Clip", "DeadZone", "Quantiser", "RateLimiter", "Relay"]


def in_order(low: Signal, high: Signal) -> Rules:
    return {"low must not exceed high": low <= high}


class Clip(Block):
    """y = min(max(x, low), high)"""

    x = Input()
    low = Parameter("The least output.", -np.inf, may_be_infinite=True)
    high = Parameter("The greatest output.", np.inf, may_be_infinite=True)
    y = Output()

    def equations(self) -> Rules:
        return {"y": np.clip(self.x, self.low, self.high), "requires": in_order(self.low, self.high)}


class DeadZone(Block):
    """y = x - clip(x, low, high)"""

    x = Input()
    low = Parameter("Where the zone begins.", -1, may_be_infinite=True)
    high = Parameter("Where the zone ends.", 1, may_be_infinite=True)
    y = Output("0 inside the zone, and else how far x is beyond it.")

    def equations(self) -> Rules:
        return {"y": self.x - np.clip(self.x, self.low, self.high), "requires": in_order(self.low, self.high)}


class Quantiser(Block):
    """y = step round(x / step), with ties going to the even multiple"""

    x = Input()
    step = Parameter("The distance between levels.", 1, above=0)
    y = Output()

    def equations(self) -> Rules:
        return {"y": self.step * np.rint(self.x / self.step)}


class Relay(Block):
    """y = on from when x > high, and off from when x < low"""

    x = Input()
    low = Parameter("It turns off below this.", 0)
    high = Parameter("It turns on above this.", 0)
    off = Parameter("The output while off.", 0)
    on = Parameter("The output while on.", 1)
    initial = Option("How it starts, if x starts between low and high.", "off", choices=("off", "on"))
    y = Output()

    def equations(self) -> Rules:
        above, below = self.x > self.high, self.x < self.low
        is_on = latch(above, below) if self.initial == "off" else ~latch(below, above)
        return {"y": np.where(is_on, self.on, self.off), "requires": in_order(self.low, self.high)}


class _Follower(SampledBlock):
    """Follows x from where it last was. In continuous time there is no "last", so a lag stands for it."""

    x = Input()
    initial = Parameter("The output that it starts from.", 0, fixed=True)
    tau = Parameter(
        "Makes it continuous, with this lag. A fixed step must be no longer.", None, above=0, fixed=True
    )
    y = Output()
    _last = State(initial="initial")

    @property
    def sampled(self) -> bool:
        return "tau" not in self.given

    def equations(self) -> Rules:
        if self.tau is not None and (self.sampled or not self.given.keys().isdisjoint(("period", "start"))):
            raise ValueError("tau makes it continuous, and period and start sampled. Give just one kind")
        if self.sampled:
            y = self.followed(self.period)
            return {"y": y, "next _last": y}
        ahead = self.followed(self.tau)
        return {"y": self.shown(ahead), "d/dt _last": (ahead - self._last) / self.tau}

    def followed(self, interval: Signal) -> Signal:
        """Where the output would be, this long after it was at `_last`."""
        raise NotImplementedError

    def shown(self, ahead: Signal) -> Signal:
        """The output of the continuous form."""
        return ahead


class RateLimiter(_Follower):
    """Follows x, but no faster than the given rates.

    y(k) = clip(x(k), y(k - 1) - falling period, y(k - 1) + rising period)
    With tau:  dy/dt = clip((x - y) / tau, -falling, rising)
    """

    rising = Parameter("The fastest rise, per unit of time.", at_least=0, may_be_infinite=True)
    falling = Parameter(
        "The fastest fall. With none, it is `rising`.", None, at_least=0, may_be_infinite=True
    )

    def followed(self, interval: Signal) -> Signal:
        falling = self.rising if self.falling is None else self.falling
        return np.clip(self.x, self._last - falling * interval, self._last + self.rising * interval)

    def shown(self, ahead: Signal) -> Signal:
        return self._last


class Backlash(_Follower):
    """Play in a gear: y stays still until x takes up the slack.

    y(k) = clip(y(k - 1), x(k) - width / 2, x(k) + width / 2)
    With tau:  y = clip(z, x - width / 2, x + width / 2);  dz/dt = (y - z) / tau
    """

    width = Parameter("The whole of the slack.", at_least=0)

    def followed(self, interval: Signal) -> Signal:
        return np.clip(self._last, self.x - self.width / 2, self.x + self.width / 2)
