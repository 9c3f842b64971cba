"""How long a step may be."""

from ..compiler.arithmetic import apply, clip, maximum, where
from ..compiler.expr import Expr
from .stepper import System
from .vector import Vector

SAFETY, MOST_SHRINKING, MOST_GROWTH = 0.9, 0.1, 6.0
# No error counts below this, where numbers are about to lose their digits.
UNDERFLOW = 1e-290


def step_factor(error: Expr, error_order: int) -> Expr:
    """By how much to change a step that had this scaled error."""
    ideal = SAFETY * apply("exp", apply("log", maximum(error, 1e-10)) / -(error_order + 1))
    return where(error == error, clip(ideal, MOST_SHRINKING, MOST_GROWTH), MOST_SHRINKING)


def first_step(system: System, x: Vector, slope: Vector, span: Expr) -> Expr:
    """A cautious guess: a hundredth of the time in which a state changes by its own size."""
    guess = (
        0.01 / abs(x).map(lambda size, rate: where(size > system.atol, rate / size, 0), abs(slope)).largest()
    )
    return where(guess < span * 1e-3, maximum(guess, span * 1e-12), span * 1e-3)
