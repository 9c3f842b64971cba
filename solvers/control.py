"""How long a step may be."""

from ..compiler.arithmetic import apply, clip, maximum, where
from ..compiler.expr import Expr
from .stepper import System
from .vector import Vector

SAFETY, MOST_SHRINKING, MOST_GROWTH = 0.9, 0.1, 6.0


def scaled_errors(system: System, x: Vector, end: Vector, error: Vector) -> Vector:
    """Each state's error as a share of what it is allowed.

    The largest decides, where a mean would let a thousand quiet states hide one busy one. An end that
    is not finite gives NaN.
    """
    return abs(error) / (abs(x).map(maximum, abs(end)) * system.rtol + system.atol) + end * 0


def step_factor(error: Expr, error_order: int) -> Expr:
    """By how much to change a step that had this scaled error."""
    ideal = SAFETY * apply("exp", apply("log", maximum(error, 1e-10)) / -(error_order + 1))
    return where(error == error, clip(ideal, MOST_SHRINKING, MOST_GROWTH), MOST_SHRINKING)


def first_step(system: System, x: Vector, slope: Vector) -> Expr:
    """A cautious guess: a hundredth of the time in which the state changes by its own size."""
    scale = abs(x) * system.rtol + system.atol
    size, speed = (abs(x) / scale).largest(), (abs(slope) / scale).largest()
    return where((speed > 0) & (speed < float("inf")), 0.01 * maximum(size, 1) / speed, float("inf"))
