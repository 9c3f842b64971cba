"""Polynomials through samples of signals along a step."""

from collections.abc import Sequence
from functools import reduce

from ...compiler.arithmetic import maximum, minimum, where
from ...compiler.expr import Expr
from ...solvers import Vector
from ...solvers.sampling import to_chebyshev
from ...solvers.vector import combination
from .system import LARGE

# A fit is long, and is written once for each piece.
MOST_APART = 4


class Fit:
    """Chebyshev coefficients through samples at the `nodes` of a step."""

    def __init__(self, samples: Sequence[Vector]) -> None:
        self.changes = [(sample - samples[0]).kept() for sample in samples[1:]]
        mean, *self.terms = (combination(row, self.changes).kept() for row in to_chebyshev(len(self.changes)))
        self.mean = samples[0] + mean
        self.swing = reduce(Vector.__add__, map(abs, self.terms))
        self.error = abs(self.terms[-1]) + abs(self.terms[-2])


def largest_share(shares: Vector) -> Expr:
    """Without those that are NaN."""
    return shares.map(lambda share: where(share > 0, share, 0)).largest()


def range_of(samples: Sequence[Vector]) -> tuple[Vector, Vector]:
    low = high = samples[0]
    for sample in samples[1:]:
        low, high = low.map(minimum, sample), high.map(maximum, sample)
    return low, high


def packed(signals: Sequence[Expr]) -> Vector:
    """The same signals, with the small ones in one piece if there are many."""
    small = [signal for signal in signals if signal.size < LARGE]
    if len(small) <= MOST_APART:
        return Vector(signals)
    return Vector([*(signal for signal in signals if signal.size >= LARGE), Vector(small).flat()])
