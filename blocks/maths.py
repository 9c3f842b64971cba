"""Arithmetic without memory."""

import numpy as np

from ..errors import DiagramError
from ..graph.block import Block, Declarations, Rules
from ..graph.declarations import Input, Option, Output, Parameter


class Gain(Block):
    """y = k x"""

    x = Input()
    k = Parameter("The factor.")
    y = Output()

    def equations(self) -> Rules:
        return {"y": self.k * self.x}


class Sum(Block):
    """y = ±x1 ± x2 ± ..."""

    signs = Option("A + or a - for each of the inputs x1, x2, ...", "++")
    y = Output()

    def more_declarations(self) -> Declarations:
        if not self.signs or self.signs.strip("+-"):
            raise DiagramError(f'signs: must be a + or a - for each input, such as "+-", not "{self.signs}"')
        return {f"x{i}": Input() for i in range(1, len(self.signs) + 1)}

    def equations(self) -> Rules:
        total = 0
        for name, sign in zip(self.input_names, self.signs, strict=True):
            total = total + self.scope[name] if sign == "+" else total - self.scope[name]
        return {"y": total}


class Clip(Block):
    """y = min(max(x, low), high)"""

    x = Input()
    low = Parameter("The least output.", -np.inf, may_be_infinite=True)
    high = Parameter("The greatest output.", np.inf, may_be_infinite=True)
    y = Output()

    def equations(self) -> Rules:
        return {
            "y": np.clip(self.x, self.low, self.high),
            "requires": {"low must not exceed high": self.low <= self.high},
        }


class Weights(Block):
    """y = matrix @ x"""

    x = Input("A vector, or events. A scalar stands for a vector of that value.", rank=1)
    matrix = Parameter("A row for each output, dense or sparse.", rank=2, may_be_sparse=True)
    y = Output()

    def equations(self) -> Rules:
        return {"y": self.matrix @ self.x}
