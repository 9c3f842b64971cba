"""A test that costs too much for every step, and whose outcome changes slowly."""

from ...compiler.arithmetic import where
from ...compiler.expr import Expr, Role, Variable

STEPS_BETWEEN = 8


class Occasionally:
    """It is due once in a few steps, and at every step for as long as it finds something."""

    def __init__(self, name: str) -> None:
        self._wait = Variable(name, role=Role.STATE)
        self.is_due = self._wait <= 0

    def after(self, has_found: Expr) -> dict[Variable, Expr]:
        """What to assign once the step is accepted."""
        return {self._wait: where(has_found, 0, where(self.is_due, STEPS_BETWEEN, self._wait - 1))}
