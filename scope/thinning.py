"""Cuts a recording down to what a picture can show, without losing its narrowest pulse."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ..compiler.expr import Array

# Work goes this many numbers at a time, so that a recording on disk is never read whole.
CHUNK = 2**20


def bucket_edges(t: Array, count: int, *, log: bool) -> Array:
    """Edges that are evenly spaced on the axis."""
    edges: Array = (np.geomspace if log and t[0] > 0 else np.linspace)(t[0], t[-1], count + 1)
    return edges


def outline(t: Array, y: Array, buckets: int, *, log: bool = False) -> Array | slice:
    """The rows that draw the same line: the first, lowest, highest and last in each bucket of time."""
    if len(t) <= 4 * buckets:
        return slice(None)
    boundaries, kept = np.searchsorted(t, bucket_edges(t, buckets, log=log)), []
    for first in range(0, len(t), CHUNK):
        part = np.ascontiguousarray(y[first : first + CHUNK])
        starts = np.unique(np.clip(boundaries - first, 0, len(part) - 1))
        lengths = np.diff(starts, append=len(part))
        kept += [first + starts, first + starts + lengths - 1]
        for extreme in (np.fmin, np.fmax):
            hits = np.flatnonzero(part == np.repeat(extreme.reduceat(part, starts), lengths))
            kept.append(first + np.append(hits, 0)[np.searchsorted(hits, starts)])
    return np.unique(np.concatenate(kept))


def envelope(t: Array, low: Array, high: Array, buckets: int, *, log: bool) -> tuple[Array, Array, Array]:
    """A band with fewer points, which covers the given one."""
    if len(t) <= 2 * buckets:
        return t, low, high
    starts = np.unique(np.searchsorted(t, bucket_edges(t, buckets, log=log)[:-1]))
    ends = np.column_stack([t[starts], t[np.append(starts[1:], len(t)) - 1]]).ravel()
    return ends, np.fmin.reduceat(low, starts).repeat(2), np.fmax.reduceat(high, starts).repeat(2)


def column_ranges(t: Array, values: Array, most: int, *, log: bool) -> tuple[Array, Array, Array]:
    """The edges of a heat map's columns, and each element's lowest and highest value in each column."""
    if len(t) == 1:
        return t[0] + np.array([-0.5, 0.5]), values, values
    gaps = np.diff(np.log(t) if log else t) if len(t) <= most else None
    if gaps is not None and gaps.min() * most >= gaps.sum():
        return np.concatenate([t[:1], (t[1:] + t[:-1]) / 2, t[-1:]]), values, values
    edges = bucket_edges(t, most, log=log)
    # A column that no time falls in shows the row before it.
    rows = np.append(np.searchsorted(t, edges[:-1]), len(t))
    parts = [values[min(first, stop - 1) : stop] for first, stop in pairwise(rows)]
    low, high = (np.array([extreme.reduce(part) for part in parts]) for extreme in (np.fmin, np.fmax))
    return edges, low, high


def cells(low: Array, high: Array, most_rows: int) -> tuple[Array, Array]:
    """The edges of a heat map's rows, and in each cell whichever extreme is further from the usual."""
    starts = np.unique(np.linspace(0, low.shape[1], most_rows, endpoint=False).astype(int))
    edges = np.append(starts, low.shape[1]) - 0.5
    low, high = np.fmin.reduceat(low, starts, axis=1), np.fmax.reduceat(high, starts, axis=1)
    usual = np.median(np.nan_to_num([low, high]), axis=(0, 1))
    return edges, np.where(high - usual >= usual - low, high, low).T


def pixels(x: Array, y: Array, size: tuple[int, int], logs: tuple[bool, bool]) -> Array:
    """The number of the cell that each point falls in, on a grid that spans them all."""

    def place(values: Array, count: int, log: bool) -> Array:
        with np.errstate(all="ignore"):
            values = np.log(np.where(values > 0, values, np.nan)) if log else values
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            places: Array = np.nan_to_num((values - low) * ((count - 1) / (high - low)), False).astype(
                np.int32
            )
        return places

    numbers: Array = place(x, size[0], logs[0]) * size[1] + place(y, size[1], logs[1])
    return numbers


def one_in_each(pixel: Array) -> Array:
    """The position of one point in each cell that has any."""
    chosen = np.full(pixel.max() + 1, -1)
    chosen[pixel] = np.arange(len(pixel))
    return np.sort(chosen[chosen >= 0])
