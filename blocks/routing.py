"""Blocks that gather signals, test them, and choose among them."""

import operator
from typing import Annotated

import msgspec
import numpy as np

from ..graph.block import Block, Declarations, Rules
from ..graph.declarations import Input, Option, Output, Parameter
from .maths import numbered_inputs

__all__ = ["Compare", "Concatenate", "Switch"]

_RELATIONS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}


class Concatenate(Block):
    """y = [x1, x2, ...], joining scalars and vectors end to end

    To take a vector apart, index its wire, as in `block.y[0]`.
    """

    inputs = Option("How many there are: x1, x2, ...", 2, kind=Annotated[int, msgspec.Meta(ge=1, le=10_000)])
    y = Output()

    def more_declarations(self) -> Declarations:
        return numbered_inputs(self.inputs, rank=1)

    def equations(self) -> Rules:
        return {"y": np.concatenate([self.scope[name] for name in self.input_names])}


class Compare(Block):
    """y = 1 while x stands in `relation` to `level`, and otherwise 0"""

    has_users_formulas = True
    x = Input()
    relation = Option("The test.", ">", choices=tuple(_RELATIONS))
    level = Parameter("What x is compared with. Wire it to compare two signals.", 0, may_be_infinite=True)
    y = Output()

    def equations(self) -> Rules:
        return {"y": _RELATIONS[self.relation](self.x, self.level)}


class Switch(Block):
    """y = x1 while control > threshold, and otherwise x2"""

    x1 = Input()
    x2 = Input()
    control = Input("The signal that chooses.")
    threshold = Parameter("x1 passes above this.", 0)
    y = Output()

    def equations(self) -> Rules:
        return {"y": np.where(self.control > self.threshold, self.x1, self.x2)}
