"""Layers that learn."""

import numpy as np

from ..graph.block import Declarations, Rules, SampledBlock, Signal
from ..graph.declarations import Count, Input, Option, Output, Parameter, State
from ..graph.randomness import scrambled, uniform_from
from .lookup import row_of
from .sampled import filling

__all__ = ["RLS", "HebbianLayer", "LMSLayer", "TwoLayerNetwork"]


def _check_single(**parameters: Signal) -> None:
    for name, value in parameters.items():
        if value.shape:
            raise ValueError(f"{name} must be one number. For a layer with each value, give `n` too")


class LMSLayer(SampledBlock):
    """y = W x;  error = target - y;  W(k + 1) = W(k) + rate error x'

    It is one layer over all of x, so W has the shape of the target followed by that of x.
    With `bias`, y = W x + offset. The output `offset` starts at `initial_offset` (0), and learns as the
    weight of an input that is always 1. `normalised` divides the rate by epsilon + x . x, that 1 included.
    """

    whole = True
    x = Input()
    target = Input("What y should be.")
    rate = Parameter("The learning rate. Wire it to fall to 0 for recall.", at_least=0)
    initial = Parameter("The weights at the first tick.", 0, fixed=True)
    bias = Option("Whether to learn an offset too.", False, kind=bool)
    normalised = Option("Makes any rate below 2 stable, whatever the size of x.", False, kind=bool)
    epsilon = Parameter("Keeps the normalised rate finite while x is silent.", 1e-6, above=0)
    y = Output()
    error = Output()
    weights = State(
        "The weights that made y.",
        lambda lms: filling(lms.initial, lms.target.shape + lms.x.shape, "initial"),
    )

    def more_declarations(self) -> Declarations:
        if not self.bias:
            return {}
        return {
            "initial_offset": Parameter("The offset at the first tick.", 0, fixed=True),
            "offset": State(
                "The offset that made y.",
                lambda lms: filling(lms.scope["initial_offset"], lms.target.shape, "initial_offset"),
            ),
        }

    def equations(self) -> Rules:
        y, rate = np.tensordot(self.weights, self.x, self.x.ndim), self.rate
        if self.bias:
            y = y + self.scope["offset"]
        if self.normalised:
            rate = rate / (self.epsilon + self.bias + np.sum(self.x * self.x))
        error = self.target - y
        # Each tick waits for the error of the last, so a single rate meets x first.
        factors = (rate * error, self.x) if rate.shape else (error, rate * self.x)
        rules = {"y": y, "error": error, "next weights": self.weights + np.multiply.outer(*factors)}
        return rules | {"next offset": self.scope["offset"] + rate * error} if self.bias else rules


def _shrinkage(seen: Signal, variance: Signal) -> Signal:
    """Potter's update: a measurement of x, with seen = x root, takes (root seen) shrinkage' from the root."""
    total = variance + seen @ seen
    return seen * (1 / (total + np.sqrt(variance * total)))


class RLS(SampledBlock):
    """Recursive least squares: the weights that best fit all the ticks so far.

    y = W x;  error = target - y;  g = P x / (forgetting + x' P x)
    W(k + 1) = W + error g';  P(k + 1) = (P - g x' P) / forgetting

    It is one layer over all of x, so W has the shape of the target followed by that of x.
    In directions that x leaves idle, P levels off instead of overflowing, and the others keep learning.
    """

    whole = True
    x = Input()
    target = Input("What y should be.")
    forgetting = Parameter("The share of its weight that the past keeps each tick.", 1, above=0, at_most=1)
    uncertainty = Parameter("P starts as this times the identity.", 1000, above=0, fixed=True)
    initial = Parameter("The weights at the first tick.", 0, fixed=True)
    y = Output()
    error = Output()
    weights = State(
        "The weights that made y.",
        lambda rls: filling(rls.initial, rls.target.shape + rls.x.shape, "initial"),
    )
    # A square root of P, so that no size of x lets rounding make P indefinite.
    _root = State(initial=lambda rls: np.sqrt(rls.uncertainty) * np.eye(rls.x.size))

    def equations(self) -> Rules:
        _check_single(forgetting=self.forgetting, uncertainty=self.uncertainty)
        y = np.tensordot(self.weights, self.x, self.x.ndim)
        error = self.target - y
        root, seen = self._root, self.x.ravel() @ self._root
        direction, shrinkage = root @ seen, _shrinkage(seen, self.forgetting)
        gain = direction.reshape(self.x.shape) * (1 / (self.forgetting + seen @ seen))
        # A second, very faint measurement confirms each weight in turn. It bounds P and moves no weight.
        # Its row and direction are those after the first update, so that one pass over root makes both.
        row = row_of(root, self.tick % self.x.size)
        row = row - (row @ seen) * shrinkage
        faint = np.outer(root @ row - direction * (shrinkage @ row), _shrinkage(row, 1e9 * self.uncertainty))
        return {
            "y": y,
            "error": error,
            "next weights": self.weights + np.multiply.outer(error, gain),
            "next _root": (root - np.outer(direction, shrinkage) - faint) * (1 / np.sqrt(self.forgetting)),
        }


class TwoLayerNetwork(SampledBlock):
    """A layer of tanh units and a linear one, which learn by backpropagation.

    v = tanh(W1 x);  y = W2 v;  error = target - y
    W1 += rate1 ((W2' error) (1 - v^2)) x';  W2 += rate2 error v'

    Here x is the whole input, flattened, and then a 1. So the last column of W1 is a bias.
    """

    whole = True
    x = Input()
    target = Input("What y should be.")
    hidden = Count("The number of tanh units.")
    rate1 = Parameter("The learning rate of W1. Wire both rates to fall to 0 for recall.", at_least=0)
    rate2 = Parameter("The learning rate of W2.", at_least=0)
    initial1 = Parameter("W1 at the first tick. With none, a fixed random draw.", None, fixed=True)
    initial2 = Parameter("W2 at the first tick.", 0, fixed=True)
    y = Output()
    error = Output()
    v = Output("The hidden units' activity.")
    weights1 = State("W1, with a row for each hidden unit.", lambda net: net.first_weights())
    weights2 = State(
        "W2, with a column for each hidden unit.",
        lambda net: filling(net.initial2, (*net.target.shape, net.hidden), "initial2"),
    )

    def first_weights(self) -> Signal:
        shape = self.hidden, self.x.size + 1
        if self.initial1 is not None:
            return filling(self.initial1, shape, "initial1")
        # Hidden units that start alike would stay alike.
        shares = uniform_from(scrambled(0, np.arange(np.prod(shape)))).reshape(shape)
        return (2 * shares - 1) * np.sqrt(3 / shape[1])

    def equations(self) -> Rules:
        _check_single(rate1=self.rate1, rate2=self.rate2)
        x = np.append(self.x, 1.0)
        v = np.tanh(self.weights1 @ x)
        y = self.weights2 @ v
        error = self.target - y
        hidden_error = np.tensordot(error, self.weights2, error.ndim) * (1 - v * v)
        return {
            "y": y,
            "error": error,
            "v": v,
            "next weights1": self.weights1 + np.multiply.outer(self.rate1 * hidden_error, x),
            "next weights2": self.weights2 + np.multiply.outer(self.rate2 * error, v),
        }


class HebbianLayer(SampledBlock):
    """y = W x;  W[j, i](k + 1) = W[j, i](k) + rate activity[j] (x[i] - W[j, i](k))

    Each row moves towards the mean of the inputs for which its unit is active.
    """

    x = Input("The sending units' activity.", rank=1)
    activity = Input("The activity of the units that y excites.", rank=1)
    rate = Parameter("The learning rate.", at_least=0)
    initial = Parameter("W at the first tick, with a row for each receiving unit.", rank=2, fixed=True)
    y = Output("Each receiving unit's excitation.")
    weights = State("The weights that made y.", lambda layer: layer.first_weights())

    def first_weights(self) -> Signal:
        if self.initial.ndim != 2:
            raise ValueError("initial must be a matrix, with a row for each unit and a column for each input")
        return self.initial

    def equations(self) -> Rules:
        step = (self.rate * self.activity)[..., None]
        return {"y": self.weights @ self.x, "next weights": self.weights + step * (self.x - self.weights)}
