"""Charts over time: lines, bands, heat maps and rasters."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ..compiler.expr import Array
from . import thinning
from .marks import COLOURS, Axis, Band, Chart, Dots, Image, Line, colours
from .view import LONGEST_LEGEND, View

# A heat map has no more cells than a picture has pixels, or drawing it would drop some.
COLUMNS, ROWS = 720, 180
MOST_EVENTS, BAND_BUCKETS, MOST_ROW_NAMES = 200_000, 2000, 24


def lines(view: View) -> Chart:
    chart = Chart(view.time_axis, view.value_axis, [*view.lines()])
    chart.height = 1.0 if len(chart.marks) < 5 else 1.5
    return chart


def bands(view: View) -> Chart:
    """The spread over a sweep's members, or over the elements of each wide signal."""
    signals = [(view.values(name), view.is_stepped(name)) for name in view.signals]
    if view.members > 1 and view.width <= LONGEST_LEGEND and len(view.groups()[0]) == view.width:
        groups = [(v[:, :, element], steps) for v, steps in signals for element in range(v.shape[2])]
        names = view.groups()[0]
    else:
        groups = [(np.hstack(list(values)).T, steps) for values, steps in signals]
        names = view.names(view.signals)
    chart, explains = Chart(view.time_axis, view.value_axis, height=1.3), len(groups) == 1
    for (values, steps), name, colour in zip(groups, names, colours(len(groups)), strict=True):
        low, lower, median, upper, high = _quartiles(values)
        for bottom, top, opacity, word in ((low, high, 0.16, "range"), (lower, upper, 0.3, "middle half")):
            t = view.t
            if steps:
                t, bottom, top = t.repeat(2)[1:], bottom.repeat(2)[:-1], top.repeat(2)[:-1]
            edges = thinning.envelope(t, bottom, top, BAND_BUCKETS, log=view.log_time)
            chart.marks.append(Band(*edges, colour, opacity, word * explains))
        chart.marks.append(Line(view.t, median, colour, name or "median" * explains, steps))
    return chart


def _quartiles(values: Array) -> list[Array]:
    """Over the first axis, with the extremes. `nanquantile` also skips failed members, but slowly."""
    ordered = np.sort(values, axis=0)
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    columns, quartiles = np.arange(ordered.shape[1]), []
    for place in np.outer([0, 0.25, 0.5, 0.75, 1], last):
        below, above = (ordered[side(place).astype(int), columns] for side in (np.floor, np.ceil))
        quartiles.append(below + (above - below) * (place % 1))
    return quartiles


def heat_map(view: View) -> Chart:
    chart = Chart(view.time_axis, _stacked(view, view.sizes), height=1.6 if len(view.sizes) < 8 else 3.5)
    if not len(view.t):
        return chart
    ranges = []
    for name in view.signals:
        edges, *both = thinning.column_ranges(view.t, _mean(view.values(name)), COLUMNS, log=view.log_time)
        if view.panel.scaled:
            least, most = np.fmin.reduce(both[0], axis=None), np.fmax.reduce(both[1], axis=None)
            both = [(part - least) / (most - least or 1) for part in both]
        ranges.append(both)
    low, high = map(np.hstack, zip(*ranges, strict=True))
    label = "each scaled to its range" if view.panel.scaled else "mean of members" * (view.members > 1)
    chart.marks.append(view.image(edges, *thinning.cells(low, high, ROWS), label))
    return chart


def _mean(values: Array) -> Array:
    """Over the members that have not failed."""
    with np.errstate(invalid="ignore"):
        mean: Array = values[0] if len(values) == 1 else np.nansum(values, 0) / (~np.isnan(values)).sum(0)
    return mean


def _stacked(view: View, sizes: Mapping[str, int]) -> Axis:
    """An axis on which ports are stacked, each with a row for each of its elements."""
    ends, legend = np.cumsum(list(sizes.values())).tolist(), view.panel.legend
    axis = Axis(view.label, range=(-0.5, ends[-1] - 0.5), counts=True)
    if legend and len(legend) == ends[-1]:
        named = [(float(row), name) for row, name in enumerate(legend)]
    elif legend or len(sizes) > 1:
        middles = [end - (size + 1) / 2 for end, size in zip(ends, sizes.values(), strict=True)]
        named = list(zip(middles, view.names(list(sizes)) if legend else sizes, strict=True))
    elif ends[-1] == 1:
        # A label would be longer than one row is high.
        named, axis.label = [(0, axis.label)], ""
    else:
        return axis
    axis.names = dict(named[:: math.ceil(len(named) / MOST_ROW_NAMES)])
    return axis


def raster(view: View) -> Chart:
    events = {name: view.result.events[name] for name in view.events}
    sizes = {name: view.members * math.prod(own.shape) for name, own in events.items()}
    total, first = sum(sizes.values()), 0
    height = min(0.3 + 0.12 * total, 1.8 if len(sizes) < 12 else 3.5)
    chart = Chart(view.time_axis, _stacked(view, sizes), height=height if total < 2 else max(height, 0.8))
    if view.members > 1 and view.panel.label is None:
        chart.y.label = f"{view.label}\nby member".strip()
    chart.y.range = view.panel.range or chart.y.range
    for number, (name, own) in enumerate(events.items()):
        row = own.index if own.member is None else own.member * math.prod(own.shape) + own.index
        colour = COLOURS[number if len(events) <= len(COLOURS) else 0]
        chart.marks.append(Dots(*_shown(view, own.t, first + row), colour, rows=total, are_events=True))
        first += sizes[name]
    return chart


def event_ticks(view: View, chart: Chart) -> list[Dots]:
    """Events that share a panel with signals line its top."""
    ticks = []
    for number, name in enumerate(view.events):
        t, colour = view.result.events[name].t, COLOURS[-1 - number % len(COLOURS)]
        ticks.append(Dots(*_shown(view, t, np.full(len(t), _top(chart))), colour, name, are_events=True))
    return ticks


def _top(chart: Chart) -> float:
    if chart.y.range and not any(isinstance(mark, Image) for mark in chart.marks):
        return chart.y.range[1]
    heights = [
        m.high if isinstance(m, Band) else m.y for m in chart.marks if isinstance(m, Line | Band | Image)
    ]
    return max((float(np.fmax.reduce(y)) for y in heights if len(y)), default=0.0)


def _shown(view: View, t: Array, y: Array) -> tuple[Array, Array]:
    """The events in view. Of very many, one in each pixel that has any."""
    if times := view.panel.times:
        inside = (t >= times[0]) & (t <= times[1])
        t, y = t[inside], y[inside]
    if len(t) <= MOST_EVENTS:
        return t, y
    kept = thinning.one_in_each(thinning.pixels(t, y, (COLUMNS, ROWS), (view.log_time, False)))
    return t[kept], y[kept]
