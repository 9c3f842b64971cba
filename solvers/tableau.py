"""Explicit Runge-Kutta methods, as data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler.arithmetic import apply, maximum, multiply_add, where
from ..compiler.expr import Array, Expr
from ..errors import DiagramError
from .stepper import Proposal, Stepper, System
from .vector import Vector, combination

# The number of order conditions grows fourfold with each order.
MOST_CHECKED = 8


@dataclass(frozen=True)
class Tableau(Stepper):
    """`a` has a row for each stage after the first. The nodes are its rows' sums.

    With `embedded`, the weights of a method of order `error_order`, the step adapts. Row i of
    `dense` gives the weights for the term in s ** (i + 1) of the interpolant.
    """

    name: str
    order: int
    a: Sequence[Sequence[float]]
    b: Sequence[float]
    embedded: Sequence[float] | None = None
    error_order: int | None = None
    dense: Sequence[Sequence[float]] | None = None
    curve_order: int | None = None

    def __post_init__(self) -> None:
        def store(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        for name in ("a", "dense"):
            if getattr(self, name) is not None:
                store(name, tuple(tuple(map(float, row)) for row in getattr(self, name)))
        store("b", tuple(map(float, self.b)))
        if [len(row) for row in self.a] != list(range(1, len(self.b))):
            raise DiagramError(
                f"tableau '{self.name}': a needs rows of 1 to {len(self.b) - 1} numbers, to go with b"
            )
        self._check_order("b", self.b, self.order)
        if self.embedded is not None:
            store("embedded", tuple(map(float, self.embedded)))
            store("error_order", self.error_order or self.order - 1)
            self._check_order("embedded", self.embedded, self.error_order or 1)
        if self.dense is None:
            store("curve_order", min(self.order, 3))
        elif not np.allclose(np.sum(self.dense, axis=0), self.b):
            raise DiagramError(f"tableau '{self.name}': the rows of dense must add up to b")

    def _check_order(self, name: str, weights: Sequence[float], order: int) -> None:
        """There is one condition for each rooted tree with up to `order` nodes (Butcher)."""
        if len(weights) != len(self.b):
            raise DiagramError(f"tableau '{self.name}': {name} needs {len(self.b)} weights")
        a = np.array([[*row, *[0] * (len(self.b) - len(row))] for row in ((), *self.a)])
        # For each size, every tree's value at each stage and the reciprocal of its exact integral.
        trees: dict[int, list[tuple[Array, float]]] = {1: [(np.ones(len(a)), 1.0)]}
        for size in range(1, min(order, MOST_CHECKED) + 1):
            # A larger tree is a smaller one with a branch grafted onto its root.
            trees[size] = trees.get(size) or [
                (trunk * (a @ branch), trunk_density / part * branch_density * size)
                for part in range(1, size)
                for trunk, trunk_density in trees[part]
                for branch, branch_density in trees[size - part]
            ]
            if not np.allclose(
                [np.dot(weights, tree) * density for tree, density in trees[size]], 1, rtol=1e-6
            ):
                raise DiagramError(
                    f"tableau '{self.name}': {name} has order {size - 1}, not {order}. Check its numbers"
                )

    def propose(self, system: System, t: Expr, x: Vector, slope: Vector, h: Expr) -> Proposal:
        points, slopes = [x], [slope]
        for row in self.a:
            points.append(combination(row, slopes).map(multiply_add, h, x).kept())
            slopes.append(system.derivative(t + round(sum(row), 14) * h, points[-1]))
        last_is_end = bool(self.a) and (*self.a[-1], 0) == self.b
        proposal = Proposal(
            points[-1] if last_is_end else combination(self.b, slopes).map(multiply_add, h, x)
        )
        if last_is_end:
            proposal.end_slope = slopes[-1]
        if self.dense:
            proposal.curve = [combination(row, slopes) * h for row in self.dense]
        if self.embedded:
            proposal.error = combination(np.subtract(self.b, self.embedded), slopes) * h
        if len(self.a) > 1 and np.isclose(sum(self.a[-1]), sum(self.a[-2])):
            # Two slopes at one time give the fastest rate for free (Hairer and Wanner, section IV.2).
            weights = system.tolerance.units(x, proposal.end).map(np.reciprocal).kept()
            apart, turned = (points[-1] - points[-2]) * weights, (slopes[-1] - slopes[-2]) * h * weights
            lengths = [apply("sqrt", (v * v).total()) for v in (apart, turned)]
            # What grows is not stiff, and beside its own size a state that starts from nothing grows fast.
            grows = (apart * turned).total() > 0.5 * lengths[0] * lengths[1]
            proposal.stiffness = where(grows, 0, lengths[1] / maximum(lengths[0], 1e-150))
        return proposal


EULER = Tableau("euler", 1, a=[], b=[1], dense=[[1]])
HEUN = Tableau("heun", 2, a=[[1]], b=[1 / 2, 1 / 2], dense=[[1, 0], [-1 / 2, 1 / 2]])
RK4 = Tableau(
    "rk4",
    4,
    a=[[1 / 2], [0, 1 / 2], [0, 0, 1]],
    b=[1 / 6, 1 / 3, 1 / 3, 1 / 6],
    dense=[[1, 0, 0, 0], [-3 / 2, 1, 1, -1 / 2], [2 / 3, -2 / 3, -2 / 3, 2 / 3]],
    curve_order=3,
)


def _dormand_prince() -> Tableau:
    """Dormand and Prince's pair of 1980, with Shampine's interpolant of order 4."""
    b = np.array([35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0])
    # The interpolant is the Hermite cubic plus these weights times s² (1 - s)².
    bump = np.array(
        [
            -12715105075 / 11282082432,
            0,
            87487479700 / 32700410799,
            -10690763975 / 1880347072,
            701980252875 / 199316789632,
            -1453857185 / 822651844,
            69997945 / 29380423,
        ]
    )
    first, *_, last = np.eye(7)
    return Tableau(
        "dopri5",
        5,
        a=[
            [1 / 5],
            [3 / 40, 9 / 40],
            [44 / 45, -56 / 15, 32 / 9],
            [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
            [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
            b[:-1].tolist(),
        ],
        b=b.tolist(),
        embedded=[5179 / 57600, 0, 7571 / 16695, 393 / 640, -92097 / 339200, 187 / 2100, 1 / 40],
        dense=np.array(
            [first, 3 * b - 2 * first - last + bump, first + last - 2 * b - 2 * bump, bump]
        ).tolist(),
        curve_order=4,
    )


DOPRI5 = _dormand_prince()
