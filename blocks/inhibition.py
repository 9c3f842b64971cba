"""Inhibition that keeps a layer's activity sparse."""

import numpy as np

from ..graph.block import Rules, SampledBlock, Signal
from ..graph.declarations import Count, Input, Option, Output, Parameter, State
from .rate_coded import EXCITATORY, INHIBITORY, LEAK

__all__ = ["FFFB", "KWTA"]


def _in_pools(values: Signal, pools: int) -> Signal:
    """A row for each pool."""
    if values.size % pools:
        raise ValueError(f"{values.size} units do not make {pools} equal pools")
    return values.reshape(pools, -1)


def _for_each_unit(pooled: Signal, pools: int, *layers: Signal) -> Signal:
    if pools == 1 or not (units := np.broadcast_shapes(*(layer.shape for layer in layers))):
        return pooled
    return np.repeat(np.broadcast_to(pooled, pools), units[0] // pools)


class FFFB(SampledBlock):
    """O'Reilly's feedforward and feedback inhibition.

    feedforward = ff max(mean(net) - ff0, 0)
    feedback(k) = feedback(k - 1) + fb_dt (fb mean(act) - feedback(k - 1))
    y = gi (feedforward + feedback)

    With one pool the outputs are scalars. With more, they have a value for each unit.
    Each row of a matrix is a layer of its own, so pass the signals of one layer through np.ravel.
    For several layers side by side, put one layer and its FFFB in a Subsystem, and give that `n`.
    With `layer_gi`, y is the larger of a pool's own inhibition and that of the whole layer.
    """

    net = Input("Each unit's excitation.", rank=1)
    act = Input("Each unit's activity.", rank=1)
    gi = Parameter("The overall strength.", 2, at_least=0)
    ff = Parameter("The strength of feedforward inhibition.", 1, at_least=0)
    ff0 = Parameter("The mean excitation below which there is no feedforward inhibition.", 0.1)
    fb = Parameter("The strength of feedback inhibition.", 0.5, at_least=0)
    fb_dt = Parameter("How far feedback moves towards its target at each tick.", 0.7, above=0, at_most=1)
    pools = Count("The number of equal runs of consecutive units that have their own means.", 1)
    layer_gi = Parameter("gi for the layer as a whole. With none, pools do not compete.", None, at_least=0)
    y = Output("The inhibitory conductance.")
    feedforward = Output()
    feedback = Output()
    _feedback = State()

    def equations(self) -> Rules:
        net = self.pooled(self.net)
        feedforward = self.feedforward_from(net)
        feedback = self._feedback + self.fb_dt * (self.fb * self.pooled(self.act) - self._feedback)
        y = self.gi * (feedforward + feedback)
        if self.layer_gi is not None:
            # Feedback is linear and pools are equal, so the layer's is the mean of theirs.
            y = np.maximum(y, self.layer_gi * (self.feedforward_from(np.mean(net)) + np.mean(feedback)))
        outputs = {"y": y, "feedforward": feedforward, "feedback": feedback}
        rules = {name: _for_each_unit(v, self.pools, self.net, self.act) for name, v in outputs.items()}
        return rules | {"next _feedback": feedback}

    def feedforward_from(self, mean_net: Signal) -> Signal:
        return self.ff * np.maximum(mean_net - self.ff0, 0)

    def pooled(self, values: Signal) -> Signal:
        if self.pools == 1 or not values.shape:
            return np.mean(values)
        return np.mean(_in_pools(values, self.pools), axis=1)


class KWTA(SampledBlock):
    """k-winners-take-all inhibition, which leaves about k PointNeurons above their threshold.

    theta = (net (1 - threshold) + gl (0.3 - threshold)) / (threshold - 0.25)
    y = max(low + q (high - low), 0)

    theta is the inhibition that holds a unit at threshold. In the basic form, high and low are the k-th
    and the next largest theta. In the average-based form, they are the means of the top k and of the rest.
    With one pool y is a scalar. With more, it has a value for each unit.
    Each row of a matrix is a layer of its own, so pass the signal of one layer through np.ravel.
    """

    net = Input("Each unit's excitation.", rank=1)
    k = Count("The number of winners in each pool.")
    form = Option("How high and low are found.", "basic", choices=("basic", "average"))
    q = Parameter("With none, 0.25 in the basic form and 0.6 in the other.", None, at_least=0, at_most=1)
    pools = Count("The number of equal runs of consecutive units that have their own winners.", 1)
    threshold = Parameter("The units' threshold.", 0.5, above=INHIBITORY, below=EXCITATORY)
    gl = Parameter("The units' leak conductance.", 0.1, at_least=0)
    y = Output("The inhibitory conductance.")

    def equations(self) -> Rules:
        pools = _in_pools(self.net, self.pools)
        if self.k >= pools.shape[1]:
            raise ValueError(f"k is {self.k}, but must be less than the {pools.shape[1]} units in a pool")
        ranked = np.sort(pools)
        losers, winners = ranked[:, : -self.k], ranked[:, -self.k :]
        if self.form == "basic":
            low, high, usual_q = losers[:, -1], winners[:, 0], 0.25
        else:
            low, high, usual_q = np.mean(losers, axis=1), np.mean(winners, axis=1), 0.6
        # theta rises in a straight line with net, so it is enough to work it out at this one point.
        net = low + (usual_q if self.q is None else self.q) * (high - low)
        excess = net * (EXCITATORY - self.threshold) + self.gl * (LEAK - self.threshold)
        y = np.maximum(excess / (self.threshold - INHIBITORY), 0)
        return {"y": y[0] if self.pools == 1 else _for_each_unit(y, self.pools, self.net)}
