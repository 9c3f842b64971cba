"""Spiking neurons and their synapses."""

import numpy as np

from ..graph.block import Block, Rules
from ..graph.declarations import Event, Input, Parameter, State
from ..graph.primitives import has_passed, when


class LeakyIntegrateAndFire(Block):
    """tau dy/dt = x - y. At `threshold` it fires, and y stays at `reset` for a time `refractory`."""

    x = Input()
    tau = Parameter("The membrane's time constant.", above=0)
    threshold = Parameter("It fires as y reaches this, or if it starts there.", 1)
    reset = Parameter("y after firing.", 0)
    refractory = Parameter("How long y then stays still.", 0, at_least=0)
    initial = Parameter("y at t = 0.", 0, fixed=True)
    y = State("The membrane potential.", initial="initial")
    fired = Event()
    _free_at = State()

    def equations(self) -> Rules:
        return {
            "d/dt y": np.where(has_passed(self._free_at, self.t), (self.x - self.y) / self.tau, 0),
            "fired": when(self.y >= self.threshold, at_start=True),
            "on fired": {"y": self.reset, "_free_at": self.t + self.refractory},
            "requires": {"reset must be below threshold": self.reset < self.threshold},
        }
