"""Turns a panel into marks. Every choice of how to show a recording is made here, for all back ends."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compiler.expr import Array
from ..errors import DiagramError, within
from . import thinning
from .events import element_name
from .layout import Layout, Panel, split_ports
from .marks import COLOURS, Axis, Band, Bars, Chart, Dots, Image, Line, Mark, around

if TYPE_CHECKING:
    from .result import Result

# More elements than this make a heat map, and more members a band.
MOST_LINES, MOST_MEMBERS = 10, 6
# A heat map has no more cells than a saved picture has pixels, or drawing it would drop some.
COLUMNS, ROWS = 900, 200
MOST_POINTS, GRID = 200_000, (2000, 1000)


def charts_for(result: Result, layout: Layout) -> list[Chart]:
    if not layout.panels:
        raise DiagramError("nothing was recorded, so there is nothing to plot. Name some ports in `record`")
    charts = []
    for number, panel in enumerate(layout.panels, 1):
        with within(result.diagram.source), within(f"plot: panel {number}"), warnings.catch_warnings():
            # The members of a sweep that failed are NaN, and at some times all may be.
            warnings.filterwarnings("ignore", "All-NaN|Mean of empty", RuntimeWarning)
            charts.append(_Maker(result, layout, panel).chart())
    return charts


def colours(count: int) -> list[str]:
    """Distinct colours for a few lines, and a ramp for many."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    if count <= len(COLOURS):
        return list(COLOURS[:count])
    return [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 0.92, count))]


class _Maker:
    def __init__(self, result: Result, layout: Layout, panel: Panel) -> None:
        self.result, self.panel, self.log_time = result, panel, layout.log_time
        self.signals, self.events = split_ports(result, panel.signals)
        self.members = result.member_count or 1
        self.width = sum(math.prod(result.shape_of(name)) for name in self.signals)
        rows = around(result.t, panel.times)
        first = int(np.searchsorted(result.t, 0, "right")) if self.log_time and self._is_over_time() else 0
        self.rows = slice(max(rows.start or 0, first), rows.stop)
        self.t = result.t[self.rows]
        span = (float(self.t[0]), float(self.t[-1])) if len(self.t) > 1 else None
        if panel.times and not (self.log_time and panel.times[0] <= 0):
            span = panel.times
        self.time = Axis(panel.x_label or layout.time_label, self.log_time, span)
        own = panel.signals[0] if len(panel.signals) == 1 else ""
        self.label = own if panel.label is None else panel.label
        self.value = Axis(self.label, panel.log, panel.range)

    def _is_over_time(self) -> bool:
        return self.panel.x is None and self.panel.style != "final"

    def chart(self) -> Chart:
        panel, style = self.panel, self.panel.style
        if panel.log and panel.range and panel.range[0] <= 0:
            raise DiagramError("a logarithmic range must start above 0")
        if style == "raster" and self.signals:
            raise DiagramError(f"a raster shows events, but {self.signals[0]} is a signal. Use a heatmap")
        if self.events and (not self._is_over_time() or (not self.signals and style not in (None, "raster"))):
            raise DiagramError(f"{self.events[0]} is an event, which only a raster can show")
        if not self.signals:
            return self._raster()
        if panel.x is not None:
            return self._phase_plane(panel.x)
        if style == "final":
            return self._final()
        if style == "heatmap" or (style is None and self.width > MOST_LINES):
            chart = self._heat_map()
        elif style == "band" or (
            style is None and self.members > 1 and self.members * self.width > MOST_MEMBERS
        ):
            chart = Chart(self.time, self.value, self._bands(), 1.3)
        else:
            lines = self._lines()
            chart = Chart(self.time, self.value, [*lines], 1.0 if len(lines) < 5 else 1.5)
        for name in self.events:
            t = self.result.events[name].t
            chart.marks.append(self._dots(t, np.zeros(len(t)), COLOURS[-1], name, along_top=True))
        return chart

    def _values(self, name: str) -> Array:
        """With axes for members, time and elements."""
        array = self.result[name]
        array = (array[None] if self.result.members is None else array)[:, self.rows]
        return array.reshape(*array.shape[:2], math.prod(array.shape[2:]))

    def _names(self, defaults: list[str]) -> list[str]:
        """What the legend calls each of some lines or rows."""
        legend = self.panel.legend
        if legend is None:
            return defaults if 1 < len(defaults) <= 12 else [""] * len(defaults)
        if legend and len(legend) != len(defaults):
            raise DiagramError(f"legend: has {len(legend)} names, but needs {len(defaults)}")
        return list(legend) or [""] * len(defaults)

    def _elements(self) -> list[str]:
        shape_of = self.result.shape_of
        return [element_name(name, index) for name in self.signals for index in np.ndindex(shape_of(name))]

    def _is_stepped(self, name: str) -> bool:
        if self.panel.style in ("line", "steps"):
            return self.panel.style == "steps"
        return self.result.is_held(name)

    def _lines(self) -> list[Line]:
        """One for each element in each member."""
        lines = [
            Line(self.t, values[member, :, element], "", steps=steps)
            for values, steps in ((self._values(name), self._is_stepped(name)) for name in self.signals)
            for element in range(values.shape[2])
            for member in range(self.members)
        ]
        if self.members > 1 and self.width == 1:
            labels = [member_label(self.result.members or {}, member) for member in range(self.members)]
            by_member = self.panel.legend is None or len(self.panel.legend) != 1
            names, shades = self._names(labels) if by_member else [""] * self.members, colours(self.members)
        else:
            legend = self.panel.legend
            if legend and len(legend) == len(self.signals) != self.width:
                names, repeats = list(legend), [math.prod(self.result.shape_of(n)) for n in self.signals]
            else:
                names, repeats = self._names(self._elements()), [1] * self.width
            counts = [count * self.members for count in repeats]
            shades = np.repeat(colours(len(names)), counts).tolist()
            names = [name if not k else "" for name, n in zip(names, counts, strict=True) for k in range(n)]
        for line, name, shade in zip(lines, names, shades, strict=True):
            line.name, line.colour = name, shade
        return lines

    def _bands(self) -> list[Mark]:
        """The spread over a sweep's members, or else over each signal's elements."""
        parts = [(self._values(name), self._is_stepped(name)) for name in self.signals]
        if self.members > 1 and self.width <= MOST_LINES:
            groups = [(v[:, :, element], steps) for v, steps in parts for element in range(v.shape[2])]
            names = self._names(self._elements())
        else:
            groups = [(np.hstack(list(values)).T, steps) for values, steps in parts]
            names = self._names(self.signals)
        marks: list[Mark] = []
        for (values, steps), name, colour in zip(groups, names, colours(len(groups)), strict=True):
            low, lower, median, upper, high = _quartiles(values)
            is_alone = len(groups) == 1
            for bottom, top, opacity, word in (
                (low, high, 0.16, "range"),
                (lower, upper, 0.3, "middle half"),
            ):
                t = self.t
                if steps:
                    t, bottom, top = t.repeat(2)[1:], bottom.repeat(2)[:-1], top.repeat(2)[:-1]
                edges = thinning.envelope(t, bottom, top, GRID[0], log=self.log_time)
                marks.append(Band(*edges, colour, opacity, word if is_alone else ""))
            marks.append(Line(self.t, median, colour, name or ("median" if is_alone else ""), steps))
        return marks

    def _heat_map(self) -> Chart:
        rows = self._rows({name: math.prod(self.result.shape_of(name)) for name in self.signals})
        chart = Chart(self.time, rows, height=1.6 if len(self.signals) < 8 else 3.5)
        if not len(self.t):
            return chart
        lows, highs = [], []
        for values in map(self._values, self.signals):
            mean = values[0] if self.members == 1 else np.nanmean(values, axis=0)
            edges, low, high = thinning.column_ranges(self.t, mean, COLUMNS, log=self.log_time)
            if self.panel.scaled:
                least, span = np.nanmin(low), np.nanmax(high) - np.nanmin(low)
                low, high = ((part - least) / (span or 1) for part in (low, high))
            lows.append(low)
            highs.append(high)
        label = "each scaled to its range" if self.panel.scaled else "mean of members" * (self.members > 1)
        cells = thinning.cells(np.hstack(lows), np.hstack(highs), ROWS)
        chart.marks.append(self._image(edges, *cells, label))
        return chart

    def _image(self, x: Array, y: Array, z: Array, label: str = "") -> Image:
        shown = z[z > 0] if self.panel.log else z[np.isfinite(z)]
        low, high = (float(shown.min()), float(shown.max())) if shown.size else (1.0, 1.0)
        if low == high:
            low, high = (low / 2, 2 * high) if self.panel.log else (low, high + (abs(high) or 1))
        elif min(-low, high) > 0.2 * max(-low, high):
            low, high = -max(-low, high), max(-low, high)
        return Image(x, y, z, self.panel.range or (low, high), self.panel.log, label)

    def _rows(self, sizes: Mapping[str, int]) -> Axis:
        """An axis on which ports are stacked, each with a row for each of its elements."""
        ends = np.cumsum(list(sizes.values()))
        axis = Axis(self.label, range=(-0.5, ends[-1] - 0.5), counts=True)
        legend = self.panel.legend
        if legend and len(legend) == ends[-1]:
            axis.names = dict(enumerate(legend))
        elif legend or len(sizes) > 1:
            names = self._names(list(sizes)) if legend else list(sizes)
            middles = [end - (size + 1) / 2 for end, size in zip(ends, sizes.values(), strict=True)]
            axis.names = dict(list(zip(middles, names, strict=True))[:: math.ceil(len(sizes) / 24)])
        elif ends[-1] == 1:
            axis.names = {}
        return axis

    def _raster(self) -> Chart:
        events = {name: self.result.events[name] for name in self.events}
        sizes = {name: self.members * math.prod(own.shape) for name, own in events.items()}
        total, first = sum(sizes.values()), 0
        chart = Chart(self.time, self._rows(sizes), height=min(0.3 + 0.12 * total, 1.8 + (len(sizes) > 12)))
        if self.members > 1 and self.panel.label is None:
            chart.y.label = f"{self.label}\nby member".strip()
        chart.y.range = self.panel.range or chart.y.range
        for number, (name, own) in enumerate(events.items()):
            row = own.index if own.member is None else own.member * math.prod(own.shape) + own.index
            dots = self._dots(own.t, first + row, COLOURS[number if len(events) <= len(COLOURS) else 0])
            dots.rows, first = total, first + sizes[name]
            chart.marks.append(dots)
        return chart

    def _dots(self, t: Array, y: Array, colour: str, name: str = "", *, along_top: bool = False) -> Dots:
        if self.panel.times:
            inside = (t >= self.panel.times[0]) & (t <= self.panel.times[1])
            t, y = t[inside], y[inside]
        if len(t) > MOST_POINTS:
            kept = thinning.one_in_each(thinning.pixels(t, y, (COLUMNS, 2 * ROWS), (self.log_time, False)))
            t, y = t[kept], y[kept]
        return Dots(t, None if along_top else y, colour, name)

    def _phase_plane(self, across: str) -> Chart:
        if not split_ports(self.result, [across])[0]:
            raise DiagramError(f"x: {across} is an event, but a phase plane needs a signal")
        xs, lines = self._values(across), self._lines()
        for name in self.signals:
            if xs.shape[2] not in (1, math.prod(self.result.shape_of(name))):
                raise DiagramError(f"x: {across} must be one number, or have the shape of {name}")
        chart = Chart(Axis(self.panel.x_label or across), self.value, over_time=False)
        for number, line in enumerate(lines):
            element, member = divmod(number, self.members)
            line.x, line.steps, line.path = xs[member, :, element % xs.shape[2]], False, True
            chart.marks.append(_thinned_path(line, MOST_POINTS // min(len(lines), 20), self.panel.log))
        return chart

    def _final(self) -> Chart:
        """The last row: bars, an image for a matrix, or in a sweep a curve over what was varied."""
        chart = Chart(Axis(self.panel.x_label or "", counts=True), self.value, over_time=False)
        until = self.panel.times[1] if self.panel.times else math.inf
        row = int(np.searchsorted(self.t, until, "right")) - 1
        if row < 0:
            return chart
        chart.title = f"at t = {self.t[row]:g}"
        last = [self._values(name)[:, row] for name in self.signals]
        shape = self.result.shape_of(self.signals[0])
        if self.members > 1:
            name, x = _varied_number(self.result.members or {}, self.members)
            chart.x, order = Axis(self.panel.x_label or name), np.argsort(x)
            for y, label, colour in zip(
                np.hstack(last).T, self._names(self._elements()), colours(self.width), strict=True
            ):
                chart.marks += [Line(x[order], y[order], colour, label, path=True), Dots(x, y, colour)]
        elif len(last) == 1 and len(shape) > 1:
            z = last[0].reshape(-1, shape[-1])
            image = self._image(np.arange(z.shape[1] + 1) - 0.5, np.arange(len(z) + 1) - 0.5, z)
            image.matrix, chart.y = True, Axis(self.label, range=(len(z) - 0.5, -0.5), counts=True)
            chart.marks.append(image)
        elif self.width == len(last) or len(self.panel.legend or ()) == self.width:
            names = self.panel.legend and self._names(self._elements())
            chart.x.names = dict(enumerate(names or self.signals))
            chart.marks.append(Bars(np.arange(self.width), np.hstack(last)[0], 0.7, COLOURS[0]))
        else:
            width, names = 0.8 / len(last), self._names(self.signals)
            for number, (values, colour) in enumerate(zip(last, colours(len(last)), strict=True)):
                x, y, offset = np.arange(values.size), values[0], (number + 0.5) * width - 0.4
                if self.width > 300:
                    chart.marks.append(Line(x, y, colour, names[number]))
                else:
                    chart.marks.append(Bars(x + offset, y, width, colour, names[number]))
        return chart


def member_label(members: Mapping[str, Any], member: int) -> str:
    def short(value: Any) -> str:
        return f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())[:30]

    return ", ".join(f"{name} = {short(values[member])}" for name, values in members.items()) or str(member)


def _varied_number(members: Mapping[str, Any], count: int) -> tuple[str, Array]:
    """The one number that a sweep varied, or else the members' own."""
    if len(members) == 1:
        ((name, values),) = members.items()
        if all(isinstance(value, int | float | np.number) for value in values):
            return name, np.asarray(values)
    return "member", np.arange(count)


def _quartiles(values: Array) -> list[Array]:
    """Over the first axis, with the extremes, and passing over NaN. `nanquantile` is far slower."""
    ordered = np.sort(values, axis=0)
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    columns, quartiles = np.arange(ordered.shape[1]), []
    for place in np.outer([0, 0.25, 0.5, 0.75, 1], last):
        below, above = (ordered[side(place).astype(int), columns] for side in (np.floor, np.ceil))
        quartiles.append(below + (above - below) * (place % 1))
    return quartiles


def _thinned_path(line: Line, most: int, log: bool) -> Mark:
    """Without the points that stay in one pixel. If too many are left, a dot in each pixel that it visits."""
    if len(line.x) <= most:
        return line
    pixel = thinning.pixels(line.x, line.y, (GRID[1], GRID[1]), (False, log))
    kept = np.flatnonzero(np.diff(pixel, prepend=-1))
    if len(kept) <= most:
        return Line(line.x[kept], line.y[kept], line.colour, line.name, path=True)
    kept = thinning.one_in_each(pixel)
    return Dots(line.x[kept], line.y[kept], line.colour, line.name)
