"""Inhibition that keeps a layer's activity sparse."""

import numpy as np

from ..graph.block import Rules, SampledBlock, Signal
from ..graph.declarations import Count, Input, Output, Parameter, State

__all__ = ["FFFB"]


class FFFB(SampledBlock):
    """O'Reilly's feedforward and feedback inhibition.

    feedforward = ff max(mean(net) - ff0, 0)
    feedback(k) = feedback(k - 1) + fb_dt (fb mean(act) - feedback(k - 1))
    y = gi (feedforward + feedback)

    With one pool the outputs are scalars. With more, they have a value for each unit.
    """

    net = Input("Each unit's excitation.", rank=1)
    act = Input("Each unit's activity.", rank=1)
    gi = Parameter("The overall strength.", 2, at_least=0)
    ff = Parameter("The strength of feedforward inhibition.", 1, at_least=0)
    ff0 = Parameter("The mean excitation below which there is no feedforward inhibition.", 0.1)
    fb = Parameter("The strength of feedback inhibition.", 0.5, at_least=0)
    fb_dt = Parameter("How far feedback moves towards its target at each tick.", 0.7, above=0, at_most=1)
    pools = Count("The number of equal runs of consecutive units that have their own means.", 1)
    y = Output("The inhibitory conductance.")
    feedforward = Output()
    feedback = Output()
    _feedback = State()

    def equations(self) -> Rules:
        feedforward = self.ff * np.maximum(self.pooled(self.net) - self.ff0, 0)
        feedback = self._feedback + self.fb_dt * (self.fb * self.pooled(self.act) - self._feedback)
        outputs = {"y": self.gi * (feedforward + feedback), "feedforward": feedforward, "feedback": feedback}
        return {name: self.for_each_unit(value) for name, value in outputs.items()} | {
            "next _feedback": feedback
        }

    def pooled(self, values: Signal) -> Signal:
        if self.pools == 1 or not values.shape:
            return np.mean(values)
        if values.size % self.pools:
            raise ValueError(f"{values.size} units do not make {self.pools} equal pools")
        return np.mean(values.reshape(self.pools, -1), axis=1)

    def for_each_unit(self, pooled: Signal) -> Signal:
        units = np.broadcast_shapes(self.net.shape, self.act.shape)
        if self.pools == 1 or not units:
            return pooled
        return np.repeat(np.broadcast_to(pooled, self.pools), units[0] // self.pools)
