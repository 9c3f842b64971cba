"""What a block's equations can say beyond NumPy: memory, events, delays and known jumps."""

from typing import Any

from ..compiler.arithmetic import SMOOTH, apply, cast, elementwise, maximum, shift_right, where
from ..compiler.expr import Expr, Operand

# Times that differ by less than this fraction differ only by rounding, and are one instant.
ROUNDING = 2.0**-49


def latch(on: Operand, off: Operand) -> Any:
    """True from when `on` holds until `off` holds. It starts false, and `on` wins a tie."""
    return elementwise("latch", [cast(on, bool), cast(off, bool)], bool)


def when(condition: Operand, *, at_start: bool = False) -> Any:
    """An event as `condition` turns true, and with `at_start` also if it is true at t = 0."""
    return elementwise("when", [cast(condition, bool)], bool, at_start)


def at_each_tick(size: Operand = 1.0) -> Any:
    """In a sampled block, an event of this size at every tick where the size is not 0."""
    return elementwise("at_each_tick", [cast(size, float)], float)


def delayed(x: Operand, time: Operand, initial: Operand = 0.0, longest: Operand = float("inf")) -> Any:
    """`x` as it was `time` ago. If `time` varies, history is kept for `longest`."""
    return elementwise("delayed", [cast(value, float) for value in (x, time, initial, longest)], float)


def reached(time: Operand) -> Any:
    """True from `time` on. Every solver lands on that time exactly, so it must not vary within a step."""
    return elementwise("reached", [cast(time, float)], bool)


def is_due(time: Operand, now: Operand) -> Expr:
    """Whether `time` has come, rounding aside."""
    return apply("less_equal", time, cast(now, float) * (1 + ROUNDING), attr=SMOOTH)


def cycle(now: Operand, start: Operand, period: Operand) -> tuple[Any, Any]:
    """When the cycle that `now` is in began, and when the next begins. Before `start`, it is the first."""
    count = apply("floor", (cast(now, float) - start) / period + 0.5)
    count = maximum(where(is_due(start + count * period, now), count, count - 1), 0)
    return start + count * period, start + (count + 1) * period


def scrambled(key: Expr, more: Expr | int) -> Expr:
    """A new key from an old one and a counter, by Steele, Lea and Flood's SplitMix64."""
    bits = key + (more + 1) * cast(_signed(0x9E3779B97F4A7C15), int)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ shift_right(bits, shift)) * _signed(factor)
    return bits ^ shift_right(bits, 31)


def _signed(word: int) -> int:
    return word - 2**64


def uniform_from(key: Expr) -> Expr:
    """A number strictly between 0 and 1."""
    return (cast(shift_right(key, 12), float) + 0.5) * 2.0**-52
