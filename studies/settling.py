"""Searches for a zero of the rates x' = f(x), by implicit Euler steps that grow into Newton's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.expr import Array
from .equations import Equations

MOST_STEPS = 1500
# The rates, as a share of the terms that cancel in them: small enough to stop at, and to accept.
ROUNDED_OFF, ACCEPTABLE = 1e-14, 1e-10


class Search:
    """`floor` is the size below which a state counts as zero. `pace` multiplies each rate."""

    def __init__(self, rates: Equations, start: Array, floor: float, pace: Array) -> None:
        self.equations, self.start, self.floor, self.pace = rates, start, floor, pace
        self.best, self.error = start, np.inf
        self.first_rate = abs(self._rates(start)).max()

    def _rates(self, x: Array) -> Array:
        return self.equations(x) * self.pace

    def _slopes(self, x: Array) -> Any:
        slopes = self.equations.jacobian(x)
        # An infinite slope, as of a root at zero, is left out. The rates themselves still guide the search.
        slopes.data = np.where(np.isfinite(slopes.data), slopes.data, 0) * self.pace[slopes.indices]
        return slopes

    def _is_done(self, x: Array, rates: Array, slopes: Any) -> bool:
        error = np.where(rates == 0, 0, abs(rates) / (abs(slopes) @ (abs(x) + self.floor))).max()
        # Beside a state that has run far off, any rate looks like rounding.
        has_run_off = (
            abs(x).max() > 1e3 * (abs(self.start).max() + 1) and abs(rates).max() > 1e-6 * self.first_rate
        )
        if error < self.error and not has_run_off:
            self.best, self.error = x, error
        return bool(self.error <= ROUNDED_OFF)

    def _solver(self, slopes: Any, h: float) -> Callable[[Array], Array]:
        """Turns rates into an implicit step of length `h`."""
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        try:
            solve: Callable[[Array], Array] = splu((eye_array(len(self.start)) / h - slopes).tocsc()).solve
        except RuntimeError:  # The matrix is singular.
            return lambda rates: rates * np.nan
        return solve

    def follow(self, tolerance: float) -> bool:
        """Roughly along the diagram's own path, which keeps to its basin and conserves what it conserves."""
        x, rates, slopes = self.start, self._rates(self.start), self._slopes(self.start)
        size = abs(x) + max(self.floor, 1e-3 * abs(x).max())
        h = tolerance / max(abs(slopes).sum(1).max(), (abs(rates) / size).max(), 1e-300)
        for _ in range(int(MOST_STEPS * (0.01 / tolerance) ** 0.5)):
            if self._is_done(x, rates, slopes) or not 0 < h < 1e300:
                break
            solve = self._solver(slopes, h)
            step = solve(rates)
            new_rates = self._rates(x + step)
            error = (abs(solve(new_rates - rates)) / size).max() / (2 * tolerance)
            # A long implicit step would turn a small growing mode back towards the unstable state.
            if (
                np.linalg.norm(new_rates / size) > 2 * np.linalg.norm(rates / size)
                and self.error > ACCEPTABLE
            ):
                error = np.inf
            if error <= 1:
                x, rates, slopes = x + step, new_rates, self._slopes(x + step)
                size = np.maximum(size, abs(x))
            h *= np.clip(0.9 / np.sqrt(error), 0.2, 4) if error < np.inf else 0.2
        return bool(self.error <= ACCEPTABLE)

    def newton(self) -> bool:
        """Straight to the nearest zero, stable or not. A step is halved until the next one would be shorter."""
        x, rates = self.start, self._rates(self.start)
        for _ in range(200):
            slopes = self._slopes(x)
            if self._is_done(x, rates, slopes):
                break
            solve, size = self._solver(slopes, np.inf), abs(x) + self.floor
            step = solve(rates)
            for share in 0.5 ** np.arange(30):
                rates = self._rates(x + share * step)
                if np.linalg.norm(solve(rates) / size) < np.linalg.norm(step / size):
                    x = x + share * step
                    break
            else:
                break
        return bool(self.error <= ACCEPTABLE)
