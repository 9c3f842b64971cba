"""Many runs or none: sweeps, fits, steady states and linear models."""

from .gathering import SweepError
from .summary import Summary
from .sweeping import sweep

__all__ = ["Summary", "SweepError", "sweep"]
