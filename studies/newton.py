"""Finds a zero of the rates x' = f(x), by implicit Euler steps that grow into Newton's.

Unlike Newton's own, such steps keep the sums that the rates conserve, though the Jacobian is then singular.
Every quantity is judged against another in the same units, so those of states and of time make no difference.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..compiler.expr import Array
from .equations import Equations
from .point import Point
from .rest import FAR_FUTURE

# The rates, as a share of the terms that cancel in them: small enough to stop at, and to accept.
ROUNDED_OFF, ACCEPTABLE = 1e-14, 1e-10
# A state counts as zero below this share of the size that it has had.
FLOOR = 1e-6
# The inverse of each step's length, as a share of the fastest rate.
DAMPINGS = 1e-4 * 0.01 ** np.arange(150)
# With less damping than this share of a row's own slopes, rounding would choose among the steady states.
LEAST_DAMPING = 1e-13
# With more unknowns than this, GMRES gets so many products to do without the Jacobian.
LARGEST_FORMED, MOST_PRODUCTS = 300, 60
# How many links of a chain of states are followed, to find their sizes and their speed.
LINKS = 8

Solve = Callable[[Array], Array]


class Newton:
    def __init__(self, rates: Equations) -> None:
        self.rates = rates
        self.forms_jacobian = rates.shape[1] <= LARGEST_FORMED

    @cached_property
    def weights(self) -> Array:
        return np.random.default_rng(0).standard_normal((3, self.rates.shape[1]))

    def zero_near(self, point: Point, x: Array, peaks: Array | float = 0) -> Array | None:
        """`peaks` are the sizes that the states have had so far."""
        rates, first = self.rates.value(point, x), None
        best, least = x, np.inf
        for damping in DAMPINGS:
            if not rates.any():
                return x
            model = LinearModel(self, point, x, peaks := np.maximum(peaks, abs(x)), damping)
            first, error, was_rounded_off = first or model, model.error(model.terms), least <= ROUNDED_OFF
            is_stuck = least <= ACCEPTABLE and not error < least / 2
            if error < least and not _has_run_off(first, model):
                best, least = x, error
            # A state that is below its floor may yet be more than zero, which one more step shows.
            if least <= ROUNDED_OFF and (was_rounded_off or model.error(model.reach(abs(x))) <= ROUNDED_OFF):
                break
            if is_stuck and damping < LEAST_DAMPING:
                break
            if stepped := self._stepped(model, rates):
                x, rates = stepped
            elif damping < LEAST_DAMPING**2:
                break
        return best if least <= ACCEPTABLE else None

    def _stepped(self, model: LinearModel, rates: Array) -> tuple[Array, Array] | None:
        """A step is halved until the rates fall, or the next step would be shorter."""
        step = model.step(rates)
        span = model.sizes + abs(step)
        terms = model.reach(span)
        for share in 0.5 ** np.arange(20 if np.isfinite(step).all() else 0):
            ahead = self.rates.value(model.point, x := model.x + share * step)
            if _is_less(ahead, rates, terms) or _is_less(model.step(ahead), step, span):
                return x, ahead
        return None


def _has_run_off(first: LinearModel, last: LinearModel) -> bool:
    """Beside a state that has run far off, any rate looks like rounding, even if it has not fallen."""
    stays = (abs(first.rates) > FLOOR * first.terms) & (abs(last.rates) > 1e-3 * abs(first.rates))
    return bool(stays.any() and (abs(last.x) > 1e3 * first.sizes).any())


class LinearModel:
    """The rates about x, where the states have had sizes up to `peaks`."""

    def __init__(self, newton: Newton, point: Point, x: Array, peaks: Array, damping: float = 0) -> None:
        self.newton, self.point, self.x, self.peaks, self.damping = newton, point, x, peaks, damping
        self.rates = newton.rates.value(point, x)

    def reach(self, sizes: Array) -> Array:
        """The size of what is summed in each rate, if the states have these."""
        if self.newton.forms_jacobian:
            return np.asarray(self._steepness @ sizes)
        # Terms with random weights do not cancel.
        return np.asarray(np.max([abs(self._times(sizes * row)) for row in self.newton.weights], axis=0))

    @cached_property
    def speed(self) -> float:
        """About the fastest rate of growth, decay or rotation, by power iteration. It may be 0."""
        vector, growths = np.ones(len(self.x)), []
        for _ in range(LINKS):
            vector = (
                self._steepness @ vector
                if self.newton.forms_jacobian
                else self._times(vector * self.newton.weights[0])
            )
            growths.append(_largest(vector))
            if not 0 < growths[-1] < np.inf:
                return 0
            vector /= growths[-1]
        # The first few only convert between units.
        return float(np.exp(np.log(growths[LINKS // 2 :]).mean()))

    @cached_property
    def sizes(self) -> Array:
        """Each state's peak, or else how far it can be driven in the shortest time. None is 0."""
        sizes = np.fmax(self.peaks, abs(self.rates) / self.speed) if self.speed else self.peaks
        for _ in range(LINKS if self.speed else 0):
            known, sizes = np.count_nonzero(sizes), np.fmax(sizes, self.reach(sizes) / self.speed)
            if np.count_nonzero(sizes) == known:
                break
        # What nothing drives must not be stirred by the rounding of the others.
        return np.where(sizes > 0, sizes, max(1e-30 * sizes.min(where=sizes > 0, initial=1), 1e-200))

    @cached_property
    def terms(self) -> Array:
        return self.reach(abs(self.x) + FLOOR * self.sizes)

    def error(self, terms: Array) -> float:
        """The largest rate, as a share of its `terms`. What is left of a source such as 1 / t**2 is none."""
        has_vanished = (terms == 0) & (abs(self.rates) * FAR_FUTURE <= ACCEPTABLE * self.peaks)
        return _largest(np.where(has_vanished, 0, self.rates / terms))

    def _times(self, direction: Array) -> Array:
        return self.newton.rates.along(self.point, self.x, direction)

    @cached_property
    def _slopes(self) -> Any:
        slopes = self.newton.rates.jacobian(self.point, self.x)
        # An infinite slope, as of a root at zero, is left out. The rates themselves still guide the search.
        entries = slopes if isinstance(slopes, np.ndarray) else slopes.data
        entries[~np.isfinite(entries)] = 0
        return slopes

    @cached_property
    def _steepness(self) -> Any:
        return abs(self._slopes)

    @cached_property
    def _solve(self) -> Solve:
        own = self.reach(self.sizes) / self.sizes
        diagonal = np.maximum(self.damping * (self.speed or own.max()), LEAST_DAMPING * own)
        # Pivots are chosen by size, so each row is divided by that of its terms.
        rows = 1 / ((own + diagonal) * self.sizes)
        solve = _factored(self._slopes * rows[:, None] * self.sizes, diagonal * rows * self.sizes)
        return lambda rates: self.sizes * solve(rows * rates)

    def step(self, rates: Array) -> Array:
        """NaN, if there is none."""
        if not self.newton.forms_jacobian:
            from scipy.sparse.linalg import LinearOperator, gmres

            # Its steps are sums of the rates and their derivatives, so they conserve without damping.
            sizes = self.sizes
            operator = LinearOperator(
                (len(rates),) * 2, lambda v: self._times(v * sizes) / sizes, dtype=float
            )
            step, has_failed = gmres(operator, -rates / sizes, rtol=1e-5, restart=MOST_PRODUCTS, maxiter=1)
            if not has_failed:
                return np.asarray(step * sizes)
            self.newton.forms_jacobian = True
        try:
            return self._solve(rates)
        except (np.linalg.LinAlgError, RuntimeError):
            return rates * np.nan


def _largest(array: Array) -> float:
    return float(abs(array).max(initial=0))


def _is_less(one: Array, other: Array, scale: Array) -> bool:
    scale = np.where(scale > 0, scale, np.inf)
    return bool(np.linalg.norm(one / scale) < np.linalg.norm(other / scale))


def _factored(slopes: Any, diagonal: Array) -> Solve:
    if isinstance(slopes, np.ndarray):
        matrix = np.diag(diagonal) - slopes
        return lambda rates: np.linalg.solve(matrix, rates)
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import splu

    solve: Solve = splu(diags_array(diagonal, format="csc") - slopes.tocsc()).solve
    return solve
