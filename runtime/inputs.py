"""The numbers of a run, and what follows from them before it starts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..compiler.batch import Batcher
from ..compiler.expr import Array, Expr, Variable, dependents
from ..compiler.interpreter import Formulas
from ..errors import DiagramError, within
from ..graph.model import Limit
from ..graph.rules import Rule
from .blueprint import Blueprint

Evaluator = Callable[[], list[Array]]


def following(formulas: Sequence[Expr], changed: Variable | None) -> list[int]:
    """The positions of the formulas that read `changed`, or of all if it is None."""
    moved = set(formulas) if changed is None else dependents(formulas, [changed])
    return [i for i, formula in enumerate(formulas) if formula in moved]


def _nothing() -> list[Array]:
    return []


class Inputs:
    """Those numbers that the blueprint sweeps have a first axis of `members`."""

    def __init__(self, blueprint: Blueprint, numbers: Mapping[str, Any], members: int = 1) -> None:
        self.blueprint, self.members = blueprint, members
        parameters = blueprint.whole.parameters
        self.leaves = {v: v.reshaped((members, *v.shape)) for v in blueprint.swept}
        self.values: dict[Any, Any] = {self.leaves.get(v, v): numbers[name] for name, v in parameters.items()}
        self._checks: dict[Variable | None, tuple[list[Limit | Rule], Evaluator]] = {}

    def evaluator(self, formulas: list[Expr]) -> Evaluator:
        """Gives each formula over the present parameters, with a first axis of `members` or of 1."""
        if not formulas:
            return _nothing
        batched = list(map(Batcher((self.members,), self.leaves), formulas)) if self.leaves else formulas
        ready, values = Formulas(batched), self.values

        @np.errstate(all="ignore")
        def evaluate() -> list[Array]:
            arrays = map(np.asarray, ready(values))
            return [a if a.ndim > f.ndim else a[None] for a, f in zip(arrays, formulas, strict=True)]

        return evaluate

    def check(self, changed: Variable | None = None) -> None:
        """Hold the parameters, or those that follow from one, against what their blocks demand."""
        if changed not in self._checks:
            every: list[Limit | Rule] = [*self.blueprint.whole.limits, *self.blueprint.requirements]
            chosen = [every[i] for i in following([demand.value for demand in every], changed)]
            self._checks[changed] = chosen, self.evaluator([demand.value for demand in chosen])
        demands, evaluate = self._checks[changed]
        for demand, value in zip(demands, evaluate(), strict=True):
            if isinstance(demand, Limit):
                with within(demand.name):
                    demand.declaration.check(value if len(value) > 1 else value[0, ...])
            elif not value.all():
                with within(demand.owner and f"block '{demand.owner}'"):
                    raise DiagramError(demand.name)
