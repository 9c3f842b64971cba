"""Steppers and step control, over a state and a right-hand side."""

from .registry import SOLVERS
from .stepper import Proposal, Stepper, System
from .tableau import Tableau
from .vector import Vector

__all__ = ["SOLVERS", "Proposal", "Stepper", "System", "Tableau", "Vector"]
