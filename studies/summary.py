"""Means, spreads and quantiles over members, gathered without keeping the members.

Members are merged in pairs, up a tree that only their positions decide. So however a sweep is cut
into batches, and in whatever order they end, every sum is taken in the same order.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..compiler.expr import Array
from ..errors import DiagramError
from ..scope.names import located, not_recorded
from ..scope.result import Result
from ..writing import replacing

QUANTILES_SAVED = (0.025, 0.25, 0.5, 0.75, 0.975)


class Tally(NamedTuple):
    """Of the members from `start`, which is a multiple of their number `span`, a power of two.

    `valid` of them have not failed, and `scatter` is the sum of their squared deviations. The last axis of
    `sample` has evenly spaced ranks, with failed members last, as NaN.
    """

    start: int
    span: int
    valid: Array
    mean: Array
    scatter: Array
    low: Array
    high: Array
    sample: Array


def _merged_moments(a: tuple[Array, ...], b: tuple[Array, ...]) -> tuple[Array, ...]:
    """By the formulas of Chan, Golub and LeVeque, which lose nothing to a large mean."""
    count, gap = a[0] + b[0], b[1] - a[1]
    share = b[0] / np.maximum(count, 1)
    scatter = a[2] + b[2] + gap * (share * a[0]) * gap
    return count, a[1] + gap * share, scatter, np.fmin(a[3], b[3]), np.fmax(a[4], b[4])


def _most_ranks(cells: int) -> int:
    """How many values a tally keeps for each time and element: fewer where there are very many of those."""
    return 1 << min(max(20 - cells.bit_length(), 8), 12)


def _merged(a: Tally, b: Tally) -> Tally:
    sample = np.sort(np.concatenate([a.sample, b.sample], -1), kind="stable")
    if sample.shape[-1] > _most_ranks(a.mean.size):
        # Keeping odd and even ranks by turns lets their errors cancel.
        sample = sample[..., (a.start.bit_count() + a.span.bit_length()) % 2 :: 2].copy()
    return Tally._make((a.start, 2 * a.span, *_merged_moments(a[2:7], b[2:7]), sample))


def _tally(rows: Array, start: int) -> Tally:
    if len(rows) > _most_ranks(rows[0].size):
        half = len(rows) // 2
        return _merged(_tally(rows[:half], start), _tally(rows[half:], start + half))
    failed = np.isnan(rows[(slice(None), *[slice(1)] * (rows.ndim - 1))])
    moments: tuple[Array, ...] = 1.0 - failed, np.where(failed, 0, rows), np.zeros(failed.shape), rows, rows
    while len(moments[0]) > 1:
        moments = _merged_moments(tuple(m[::2] for m in moments), tuple(m[1::2] for m in moments))
    valid, mean, scatter, low, high = (moment[0].copy() for moment in moments)
    # Adding 0 turns -0 into 0: the two are equal, so a sort may leave them in either order.
    return Tally(
        start, len(rows), valid, mean, scatter, low + 0, high + 0, np.sort(np.moveaxis(rows, 0, -1) + 0)
    )


def tallies_of(rows: Array, start: int) -> list[Tally]:
    """The fewest tallies that cover `rows`, which has members first."""
    tallies = []
    while len(rows):
        span = min(1 << len(rows).bit_length() - 1, start & -start or len(rows))
        with np.errstate(over="ignore"):
            tallies.append(_tally(rows[:span], start))
        rows, start = rows[span:], start + span
    return tallies


class Tallies:
    """The tallies of one port that still wait for their other halves."""

    def __init__(self) -> None:
        self.waiting: dict[tuple[int, int], Tally] = {}

    def add(self, tally: Tally) -> None:
        while other := self.waiting.pop((tally.start ^ tally.span, tally.span), None):
            with np.errstate(over="ignore"):
                tally = _merged(other, tally) if other.start < tally.start else _merged(tally, other)
        self.waiting[tally.start, tally.span] = tally

    def spread(self) -> Spread:
        tallies = [self.waiting[key] for key in sorted(self.waiting)]
        moments: tuple[Array, ...] = tallies[0][2:7]
        for tally in tallies[1:]:
            moments = _merged_moments(moments, tally[2:7])
        count, mean, scatter, low, high = int(moments[0].item()), *moments[1:]
        variance = np.broadcast_to(scatter / (count - 1) if count > 1 else np.nan, mean.shape)
        return Spread(count, mean if count else mean + np.nan, np.sqrt(variance), low, high, tallies)


@dataclass(frozen=True, eq=False, repr=False)
class Spread:
    """One port over the `count` members that did not fail. Each array has time first.

    `std` divides by `count` - 1.
    """

    count: int
    mean: Array
    std: Array
    min: Array
    max: Array
    _tallies: list[Tally]

    @property
    def standard_error(self) -> Array:
        """Of the mean."""
        return self.std / math.sqrt(max(self.count, 1))

    def quantile(self, q: Any) -> Array:
        """As np.quantile. It is exact for a few hundred members, and beyond that within 1% in rank."""
        shares = np.asarray(q, float)
        if not ((shares >= 0) & (shares <= 1)).all():
            raise DiagramError(f"a quantile must be from 0 to 1, not {q}")
        values = np.concatenate([tally.sample for tally in self._tallies], -1)
        sizes = [tally.sample.shape[-1] for tally in self._tallies]
        weights = np.repeat([t.span // size for t, size in zip(self._tallies, sizes, strict=True)], sizes)
        found = np.full((*self.mean.shape, *shares.shape), np.nan)
        for cell in np.ndindex(self.mean.shape) if self.count else ():
            order = np.argsort(values[cell], kind="stable")
            ranks = np.cumsum(weights[order]) - (weights[order] + 1) / 2
            inner = (ranks > 0) & (ranks < self.count - 1) & ~np.isnan(values[cell][order])
            found[cell] = np.interp(
                shares * (self.count - 1),
                np.concatenate([[0], ranks[inner], [self.count - 1]]),
                np.concatenate([[self.min[cell]], values[cell][order][inner], [self.max[cell]]]),
            )
        return np.moveaxis(found, range(self.mean.ndim), range(shares.ndim, found.ndim))

    def __repr__(self) -> str:
        return f"<Spread of shape {self.mean.shape} over {self.count:,} members>"


class Summary(Mapping[str, Spread]):
    """A mapping from "block.port" to its `Spread` over the members of a sweep, at the times `t`."""

    def __init__(self, spreads: dict[str, Spread], mean: Result, members: Mapping[str, Array]) -> None:
        # `mean` is the mean of every port as the result of one run, to plot or export.
        self._spreads, self.mean, self.members = spreads, mean, members
        self.t, self.statistics = mean.t, mean.statistics

    def __getitem__(self, port: Any) -> Spread:
        found = located(self.mean.diagram, port, self._spreads)
        if found is None or found[1]:
            raise not_recorded(self.mean.diagram, port, self._spreads)
        return self._spreads[found[0]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._spreads)

    def __len__(self) -> int:
        return len(self._spreads)

    def save(self, path: str | os.PathLike[str], quantiles: Iterable[float] = QUANTILES_SAVED) -> None:
        """Write a .npz file with `t`, `q`, and for each port "PORT mean", "PORT quantiles" and so on."""
        check_suffix(path)
        arrays: dict[str, Any] = {"t": self.t, "q": np.array(list(quantiles))}
        for name, spread in self.items():
            arrays |= {
                f"{name} {what}": getattr(spread, what) for what in ("count", "mean", "std", "min", "max")
            }
            arrays[f"{name} quantiles"] = spread.quantile(arrays["q"])
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)

    def summary(self) -> str:
        """A table of each port's spread at the last time. For an array it is that of the first element."""
        width = max([4, *map(len, self)]) + 9
        lines = [f"at t = {self.t[-1]:g}".ljust(width) + "".join(f"{h:>13}" for h in _HEADINGS)]
        for name, spread in self.items():
            last = (-1, *[0] * (spread.mean.ndim - 1))
            columns = (
                spread.count,
                spread.mean[last],
                spread.std[last],
                *(q[last] for q in spread.quantile(_SHOWN)),
            )
            label = f"{name}{list(last[1:]) if last[1:] else ''}"
            lines.append(
                label.ljust(width) + f"{spread.count:>13}" + "".join(f"{v:>13.6g}" for v in columns[1:])
            )
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Summary of {', '.join(self)} at {len(self.t):,} times>"


_HEADINGS, _SHOWN = ("members", "mean", "std", "min", "median", "max"), (0, 0.5, 1)


def check_suffix(path: str | os.PathLike[str]) -> None:
    if not os.fspath(path).lower().endswith(".npz"):
        raise DiagramError(f"cannot write {path}: a summary is saved as .npz")
