"""Searches for a zero of the rates x' = f(x), by implicit Euler steps that grow into Newton's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler.expr import Array
from .equations import Equations

# The rates, as a share of the terms that cancel in them: small enough to stop at, and to accept.
ROUNDED_OFF, ACCEPTABLE = 1e-14, 1e-10
# In steps longer than this many of the shortest time constant, rounding spoils what is conserved.
LONGEST_STEP = 1e13
LARGEST_DENSE = 100


class Search:
    """`floor` is the size below which a state counts as zero. `pace` multiplies each rate.

    `confine` brings states that have passed a limit back to it.
    """

    def __init__(
        self, rates: Equations, start: Array, floor: float, pace: Array, confine: Callable[[Array], Array]
    ) -> None:
        self.equations, self.start, self.floor, self.pace = rates, start, floor, pace
        self.confine = confine
        self.best, self.error = start, np.inf
        self.first_rate = abs(self._rates(start)).max()

    def _rates(self, x: Array) -> Array:
        return self.equations(x) * self.pace

    def _slopes(self, x: Array) -> Any:
        rows, columns, entries = self.equations.slopes(x)
        # An infinite slope, as of a root at zero, is left out. The rates themselves still guide the search.
        entries = np.where(np.isfinite(entries), entries, 0) * self.pace[rows]
        if len(x) > LARGEST_DENSE and len(entries) < 0.05 * len(x) ** 2:
            from scipy.sparse import csc_array

            return csc_array((entries, (rows, columns)), (len(x), len(x)))
        slopes = np.zeros((len(x), len(x)))
        slopes[rows, columns] = entries
        return slopes

    def _is_done(self, x: Array, rates: Array, slopes: Any) -> bool:
        error = np.where(rates == 0, 0, abs(rates) / (abs(slopes) @ (abs(x) + self.floor))).max()
        # Beside a state that has run far off, any rate looks like rounding.
        is_far = abs(x).max() > 1e3 * (abs(self.start).max() + 1)
        if error < self.error and not (is_far and abs(rates).max() > 1e-3 * self.first_rate):
            self.best, self.error = x, error
        return bool(self.error <= ROUNDED_OFF)

    def follow(self, tolerance: float, visit: Callable[[Array], None] | None = None) -> bool:
        """Roughly along the diagram's own path, which keeps to its basin and conserves its sums.

        `visit` is shown each point on the way.
        """
        x, rates, slopes = self.start, self._rates(self.start), self._slopes(self.start)
        # Errors count against the way gone so far, so that even a small start from an unstable state grows.
        gone, age, factored = np.zeros(len(x)), 0, (None, 0.0)
        h = tolerance / max(abs(slopes).max(), (abs(rates) / (abs(x) + self.floor)).max(), 1e-300)
        for _ in range(int(150 / tolerance**0.5)):
            longest = min(LONGEST_STEP / abs(slopes).max(), 1e300)
            if self._is_done(x, rates, slopes) or not h or (h >= longest and self.error <= ACCEPTABLE):
                break
            h = min(h, longest)
            if factored[0] is not slopes or factored[1] != h:
                solve, factored = _solver(slopes, h), (slopes, h)
            ahead = self.confine(x + solve(rates))
            new_rates, farther = self._rates(ahead), np.maximum(gone, abs(ahead - self.start))
            size = farther + 1e-3 * farther.max() + 1e-12 * (abs(x) + self.floor)
            error = (abs(solve(new_rates - rates)) / size).max() / (2 * tolerance)
            if error <= 1:
                x, rates, gone, age = ahead, new_rates, farther, age + 1
                if visit:
                    visit(x)
            # A costly Jacobian serves several steps, unless one fails.
            if age > (min(self.equations.cost // 10, 20) if error <= 1 else 0):
                slopes, age = self._slopes(x), 0
            factor = min(max(0.8 / np.sqrt(error), 0.2), 4) if error < np.inf else 0.2
            # A small change of step is not worth factoring the matrix again.
            h *= 1 if age and error <= 1 and factor < 2 else factor
        return bool(self.error <= ACCEPTABLE)

    def newton(self) -> bool:
        """Straight to the nearest zero, stable or not. A step is halved until the next would be shorter."""
        x, rates = self.start, self._rates(self.start)
        for _ in range(200):
            slopes = self._slopes(x)
            if self._is_done(x, rates, slopes):
                break
            solve, size = _solver(slopes, np.inf), abs(x) + self.floor
            step = solve(rates)
            for share in 0.5 ** np.arange(30):
                rates = self._rates(ahead := self.confine(x + share * step))
                if np.linalg.norm(solve(rates) / size) < np.linalg.norm(step / size):
                    x = ahead
                    break
            else:
                break
        return bool(self.error <= ACCEPTABLE)


def _solver(slopes: Any, h: float) -> Callable[[Array], Array]:
    """Turns rates into an implicit step of length `h`, or into NaN if the matrix is singular."""
    from scipy.linalg.lapack import dgetrf, dgetrs
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    if isinstance(slopes, np.ndarray):
        factors, pivots, is_singular = dgetrf(np.eye(len(slopes)) / h - slopes)
        return lambda rates: rates * np.nan if is_singular else dgetrs(factors, pivots, rates)[0]
    try:
        solve: Callable[[Array], Array] = splu((eye_array(slopes.shape[0]) / h - slopes).tocsc()).solve
    except RuntimeError:
        return lambda rates: rates * np.nan
    return solve
