"""Arithmetic without memory."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import DiagramError
from ..graph.block import Block, Declarations, Rules, Signal
from ..graph.declarations import Input, Option, Output, Parameter, Rank
from ..graph.language.functions import FUNCTIONS

__all__ = ["Apply", "Gain", "Product", "Reduce", "Sum", "Weights"]

_OF_ONE = """abs sign sqrt cbrt square exp exp2 expm1 log log2 log10 log1p sin cos tan sinc arcsin arccos
arctan sinh cosh tanh arcsinh arccosh arctanh sigmoid floor ceil round trunc deg2rad rad2deg logical_not
swtch lim sat deadz"""
_OF_TWO = "power mod fmod minimum maximum arctan2 hypot logaddexp logical_and logical_or logical_xor"
_REDUCTIONS = "sum mean min max prod std var norm argmin argmax any all"


def numbered_inputs(count: int, rank: Rank = 0) -> Declarations:
    return {f"x{i}": Input(rank=rank) for i in range(1, count + 1)}


class Gain(Block):
    """y = k x"""

    x = Input()
    k = Parameter("The factor.")
    y = Output()

    def equations(self) -> Rules:
        return {"y": self.k * self.x}


class _Chain(Block):
    """Joins x1, x2, ... to a neutral value, each by the operation that its sign stands for."""

    signs: Any
    neutral: float
    operations: Mapping[str, Callable[[Signal, Signal], Signal]]

    def more_declarations(self) -> Declarations:
        one, other = self.operations
        if not self.signs or self.signs.strip(one + other):
            raise DiagramError(
                f'signs: must be a {one} or a {other} for each input, such as "{one}{other}", '
                f'not "{self.signs}"'
            )
        return numbered_inputs(len(self.signs))

    def equations(self) -> Rules:
        y = self.neutral
        for name, sign in zip(self.input_names, self.signs, strict=True):
            y = self.operations[sign](y, self.scope[name])
        return {"y": y}


class Sum(_Chain):
    """y = ±x1 ± x2 ± ..."""

    signs = Option("A + or a - for each of the inputs x1, x2, ...", "++")
    y = Output()
    neutral, operations = 0, {"+": operator.add, "-": operator.sub}


class Product(_Chain):
    """y = x1 x2 ..., dividing by each input whose sign is /"""

    signs = Option("A * or a / for each of the inputs x1, x2, ...", "**")
    y = Output()
    neutral, operations = 1, {"*": operator.mul, "/": operator.truediv}


class Weights(Block):
    """y = matrix @ x"""

    x = Input("A vector, or events. A scalar stands for a vector of that value.", rank=1)
    matrix = Parameter(
        "A row for each output, dense or sparse. A vector is one row.", rank=2, may_be_sparse=True
    )
    y = Output()

    def equations(self) -> Rules:
        return {"y": self.matrix @ self.x}


class Apply(Block):
    """y = function(x), element by element

    A function of two arguments has the inputs x1 and x2.
    """

    has_users_formulas = True
    function = Option("Its name, as in expressions.", choices=(*_OF_ONE.split(), *_OF_TWO.split()))
    y = Output()

    def more_declarations(self) -> Declarations:
        return numbered_inputs(2) if self.function in _OF_TWO.split() else {"x": Input()}

    def equations(self) -> Rules:
        return {"y": FUNCTIONS[self.function].call(*(self.scope[name] for name in self.input_names))}


class Reduce(Block):
    """y = function(x), one number for the last axis of x"""

    has_users_formulas = True
    x = Input(rank=1)
    function = Option("Its name, as in NumPy.", "sum", choices=tuple(_REDUCTIONS.split()))
    y = Output()

    def equations(self) -> Rules:
        return {"y": FUNCTIONS[self.function].call(np.atleast_1d(self.x))}
