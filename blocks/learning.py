"""Layers that learn."""

import numpy as np

from ..graph.block import Rules, SampledBlock
from ..graph.declarations import Input, Output, Parameter, State

__all__ = ["LMSLayer"]


class LMSLayer(SampledBlock):
    """y = W x;  error = target - y;  W(k + 1) = W(k) + rate error x'

    It is one layer over all of x, so W has the shape of the target followed by that of x.
    """

    whole = True
    x = Input()
    target = Input("What y should be.")
    rate = Parameter("The learning rate. Wire it to fall to 0 for recall.", at_least=0)
    initial = Parameter("The weights at the first tick.", 0, fixed=True)
    y = Output()
    error = Output()
    weights = State(
        "The weights that made y.", lambda lms: np.broadcast_to(lms.initial, lms.target.shape + lms.x.shape)
    )

    def equations(self) -> Rules:
        y = np.tensordot(self.weights, self.x, self.x.ndim)
        error = self.target - y
        return {
            "y": y,
            "error": error,
            "next weights": self.weights + np.multiply.outer(self.rate * error, self.x),
        }
