"""A state vector that stays in the pieces that the blocks gave it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..compiler.arithmetic import maximum
from ..compiler.expr import Expr, Role, Variable, constant
from ..compiler.movement import join, unflatten
from ..compiler.program import assign, let


class Vector:
    """Arithmetic applies piece by piece, so no step ever has to copy states into one array."""

    __array_ufunc__ = None

    def __init__(self, pieces: Iterable[Expr]) -> None:
        self.pieces = tuple(pieces)

    def __iter__(self) -> Iterator[Expr]:
        return iter(self.pieces)

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self)

    def map(self, function: Callable[..., Any], *others: Any) -> Vector:
        """`function` of each piece, and of the matching piece of each other vector or of a scalar."""
        columns = [
            other.pieces if isinstance(other, Vector) else [other] * len(self.pieces) for other in others
        ]
        return Vector(function(*operands) for operands in zip(self.pieces, *columns, strict=True))

    def __add__(self, other: Any) -> Vector:
        return self.map(operator.add, other)

    def __sub__(self, other: Any) -> Vector:
        return self.map(operator.sub, other)

    def __mul__(self, other: Any) -> Vector:
        return self.map(operator.mul, other)

    def __truediv__(self, other: Any) -> Vector:
        return self.map(operator.truediv, other)

    def __neg__(self) -> Vector:
        return self.map(operator.neg)

    def __abs__(self) -> Vector:
        return self.map(abs)

    __radd__, __rmul__ = __add__, __mul__

    def largest(self) -> Expr:
        """The largest element, or 0 if there are none."""
        return reduce(maximum, [piece.max() for piece in self] or [constant(0)])

    def total(self) -> Expr:
        return reduce(operator.add, (piece.sum() for piece in self), constant(0))

    def flat(self) -> Expr:
        return join([piece.ravel() if piece.shape else piece for piece in self], 0)

    def unflatten(self, flat: Expr) -> Vector:
        """A vector with these shapes and the elements of `flat`."""
        return Vector(unflatten(flat, (piece.shape for piece in self)))

    def kept(self) -> Vector:
        """The present value, computed once however often it is used."""
        return self.map(let)

    def variables(self, name: str, role: Role = Role.LOCAL) -> Vector:
        """New variables with these shapes."""
        return Vector(Variable(f"{name} {i}", piece.shape, float, role) for i, piece in enumerate(self))

    def becomes(self, values: Vector) -> dict[Any, Expr]:
        """For a vector of variables, the assignments that give it `values`."""
        return dict(zip(self, values, strict=True))

    def assign(self, values: Vector) -> None:
        assign(self.becomes(values))


def combination(weights: Iterable[Any], vectors: Sequence[Vector], start: Vector | None = None) -> Vector:
    """`start` plus the sum of weights times vectors, without the terms whose weight is the number 0."""
    terms = [v * w for w, v in zip(weights, vectors, strict=False) if isinstance(w, Expr) or w]
    terms = [start, *terms] if start else terms
    return reduce(operator.add, terms) if terms else vectors[0].map(np.zeros_like)


def horner(coefficients: Sequence[Any], x: Expr) -> Any:
    """A polynomial in rising powers of x."""
    return reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))
