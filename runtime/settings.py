"""The settings of a run."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..compiler.expr import Array
from ..errors import DiagramError, suggest, within
from ..graph.ports import Port
from ..graph.primitives import ROUNDING
from ..graph.values import as_time, frozen_value, numbers_of, real_array
from ..solvers import SOLVERS, Stepper
from ..solvers.registry import as_stepper

ENGINES = ("compiled", "numpy")
# Each of these says when to record, so giving one overrides a diagram's use of the other.
_SCHEDULES = ("record_at", "record_every")


@dataclass(frozen=True, eq=False)
class Settings:
    until: float | None = None
    solver: Stepper = SOLVERS["auto"]
    dt: float | None = None
    rtol: float = 1e-6
    # With none, each state has a tolerance of its own.
    atol: float | None = None
    max_step: float | None = None
    record: tuple[str, ...] | None = None
    record_every: float | None = None
    record_at: Array | None = None
    stop: str | None = None
    seed: int = 0
    engine: str = "compiled"

    @staticmethod
    def of(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
        """A diagram's `run`, overridden by a caller's settings. None restores a setting's default."""
        replaces_schedule = any(overrides.get(name) is not None for name in _SCHEDULES)
        given = {k: v for k, v in defaults.items() if not (replaces_schedule and k in _SCHEDULES)} | dict(
            overrides
        )
        checked = {}
        for name, value in given.items():
            if name not in _CHECKS:
                raise DiagramError(f"there is no setting '{name}'. {suggest(name, _CHECKS)}")
            if value is not None:
                with within(name):
                    checked[name] = _CHECKS[name](value)
        if "record_at" in checked:
            if "record_every" in checked:
                raise DiagramError("give record_at or record_every, not both")
            last = float(checked["record_at"][-1])
            if last > checked.setdefault("until", last) * (1 + ROUNDING) and "record_at" in overrides:
                raise DiagramError(f"record_at goes on to {last:g}, but the run ends at {checked['until']:g}")
        settings = Settings(**checked)
        if settings.solver.error_order is None and settings.dt is None:
            raise DiagramError(f"the solver '{settings.solver.name}' takes fixed steps, so it needs dt")
        return settings

    @property
    def interval(self) -> float | None:
        """The time between recordings, if it is regular."""
        return None if self.record_at is not None else self.record_every or self.dt

    @property
    def is_unscheduled(self) -> bool:
        """Whether nothing says when to record."""
        return self.interval is None and self.record_at is None

    @property
    def records_each_tick(self) -> bool:
        return self.interval == self.dt

    @property
    def records_on_grid(self) -> bool:
        """Whether every time to record is a multiple of dt."""
        if self.dt is None:
            return False
        with np.errstate(all="ignore"):
            steps = np.asarray(self.interval if self.record_at is None else self.record_at) / self.dt
            return bool(np.all(abs(steps - np.rint(steps)) <= steps * ROUNDING / 4))


def _rtol(value: Any) -> float:
    if not 1e-14 <= (rtol := as_time(value)) < 1:
        raise DiagramError(f"must be at least 1e-14 and below 1, not {rtol:g}")
    return rtol


def _ports(value: Any) -> tuple[str, ...]:
    ports = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    if not all(isinstance(port, str | Port) for port in ports):
        raise DiagramError(f'must be a list of ports, such as ["lag.y"], not {reprlib.repr(value)}')
    return tuple(dict.fromkeys(map(str, ports)))


def _condition(value: Any) -> str:
    if not isinstance(value, str | Port):
        raise DiagramError(f'must be a condition as text, such as "ball.h < 0", not {reprlib.repr(value)}')
    return str(value)


# Working out an expression takes longer than a small run does.
_numbers_of_text = lru_cache(maxsize=4)(numbers_of)


def _times(value: Any) -> Array:
    value = frozen_value(value)
    times = np.atleast_1d(
        real_array(_numbers_of_text(value) if isinstance(value, str) else numbers_of(value))
    )
    if times.ndim != 1 or not np.isfinite(times).all() or times[0] < 0:
        raise DiagramError("must be a list of times from 0 up")
    if (late := np.flatnonzero(times[1:] <= times[:-1] * (1 + 2 * ROUNDING))).size:
        raise DiagramError(f"must rise, but {times[late[0] + 1]:g} follows {times[late[0]]:g}")
    return times


def _seed(value: Any) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or not 0 <= value < 2**63:
        raise DiagramError(f"must be a whole number from 0 up, not {value!r}")
    return int(value)


def _engine(value: Any) -> str:
    if not isinstance(value, str) or value not in ENGINES:
        raise DiagramError(f"there is no engine {value!r}. {suggest(value, ENGINES)}")
    return str(value)


_CHECKS: dict[str, Any] = {
    **dict.fromkeys(("dt", "atol", "max_step", "record_every"), as_time),
    "until": lambda value: as_time(value, may_be_zero=True),
    "solver": as_stepper,
    "rtol": _rtol,
    "record": _ports,
    "record_at": _times,
    "stop": _condition,
    "seed": _seed,
    "engine": _engine,
}
