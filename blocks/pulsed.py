"""Korn's pulsed neuron: a generator, and the sections that its pulses travel through."""

import numpy as np

from ..graph.block import Block, Rules
from ..graph.declarations import Event, Input, Output, Parameter, State
from ..graph.primitives import latch, when

__all__ = ["IntegrateAndFire", "PropagationSection"]


class IntegrateAndFire(Block):
    """Korn's pulse generator. It integrates its input, fires, and decays back to rest.

    z turns on when y > peak, and off when y <= y0
    z off:  dy/dt = c x up to fire1, then c b1 up to fire2, then c b2
    z on:   dy/dt = -c r y
    """

    x = Input()
    c = Parameter("The integrator's gain.", 2000, above=0)
    b1 = Parameter("Sets how fast a pulse rises.", 0.04, above=0)
    b2 = Parameter("Sets a pulse's width. Equal to b1, it gives thin pulses.", 0.001, above=0)
    fire1 = Parameter("The threshold.", 0.25)
    fire2 = Parameter("Where the rise slows.", 0.95)
    y0 = Parameter("The rest level.", 0.01, above=0)
    peak = Parameter("The height of a pulse.", 1)
    r = Parameter("Sets how fast a pulse decays.", 0.03, above=0)
    floor = Parameter("Negative input drives y no lower than this. With none, there is no limit.", None)
    initial = Parameter("y at t = 0.", 0, fixed=True)
    y = State("The pulse train.", initial="initial")
    z = Output("1 while a pulse decays.")
    fired = Event("As y rises through fire1.")

    def equations(self) -> Rules:
        y, c = self.y, self.c
        z = latch(y > self.peak, y <= self.y0)
        drive = self.x if self.floor is None else np.where(y > self.floor, self.x, np.maximum(self.x, 0))
        rise = np.where(y > self.fire1, np.where(y > self.fire2, self.b2, self.b1), drive)
        return {"d/dt y": c * np.where(z, -self.r * y, rise), "z": z, "fired": when(y > self.fire1)}


class PropagationSection(Block):
    """dy/dt = x - y / tau. Its steady gain is tau."""

    x = Input()
    tau = Parameter("The time constant.", above=0)
    y = State()

    def equations(self) -> Rules:
        return {"d/dt y": self.x - self.y / self.tau}
