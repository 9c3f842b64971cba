"""Rules: the few kinds of statement that every block, and so every diagram, comes down to."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..compiler.expr import Expr, Variable

# The name of a WHEN rule that also fires if its condition is true at t = 0.
AT_START = "at start"
# The name of the RESET rules that a block's `restart` input brings about.
RESTART = "restart"
# Starts the name of each variable that only holds a sample between ticks. No user's name has a space.
HELD = "held "


def block_origin(path: str) -> str:
    """The `origin` of the formulas and variables of a block."""
    return f"block '{path}'"


def path_in(origin: str) -> str:
    """The path that `block_origin` was given."""
    return origin.removeprefix("block '").removesuffix("'")


class Kind(enum.Enum):
    """Each value names the rule's operands, of which the first is its target if it has one."""

    OUTPUT = "value"
    INITIAL = "state, value"
    DERIVATIVE = "state, rate"
    BOUNDS = "state, least value, greatest value, which other rules enforce"
    NEXT = "state, value after this tick"
    HOLD = "held output, value at a tick"
    LATCH = "memory, on, off"
    WHEN = "pulse, memory of the condition, whether it may fire if that can change, condition"
    EMIT = "pulse, whether it is sent, size at a tick"
    RESET = "state, event, value"
    DELAY = "slot, input, time, longest time, whether its clock runs, time lost, time of the last restart"
    QUEUE = "pulse, event, and the rest as for a delay"
    JUMP = "time"
    CHECK = "condition that must hold"
    GUESS = "first guess for an algebraic loop, its solution"


class Timing(NamedTuple):
    """A delay's time, the longest, whether its own clock runs, and how much time that clock has lost."""

    time: Expr
    longest: Expr
    runs: Expr
    lost: Expr


@dataclass(frozen=True, eq=False)
class Rule:
    """`owner` is the path of the block. `name` is the port or state, or for a check its message."""

    kind: Kind
    name: str
    operands: tuple[Expr, ...]
    owner: str = ""
    clock: int | None = None

    @property
    def target(self) -> Variable:
        assert isinstance(self.operands[0], Variable)
        return self.operands[0]

    @property
    def value(self) -> Expr:
        return self.operands[-1]

    @property
    def input(self) -> Expr:
        """What goes into a DELAY."""
        return self.operands[1]

    @property
    def event(self) -> Expr:
        """What sets off a RESET, or goes into a QUEUE."""
        return self.operands[1]

    @property
    def memory(self) -> Variable:
        """What keeps a WHEN or an EMIT from firing twice."""
        assert isinstance(self.operands[1], Variable)
        return self.operands[1]

    @property
    def timing(self) -> Timing:
        """Of a DELAY or a QUEUE."""
        return Timing(*self.operands[2:6])

    def map(self, change: Callable[[Expr], Expr]) -> Rule:
        return replace(self, operands=tuple(map(change, self.operands)))
