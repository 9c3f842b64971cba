"""Draws charts with plotly, for a page on which they zoom."""

from __future__ import annotations

import html
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from ..compiler.expr import Array
from .marks import Axis, Band, Bars, Chart, Dots, Image, Line, Mark
from .thinning import bucket_edges

# In pixels: a plain strip, the gap between two, the room for a time axis, and a chart on its own.
STRIP, GAP, FOOT, ALONE = 150, 22, 44, 420
# The lines of a page share this many buckets of time, each of up to four points. One line takes no more
# than a browser can redraw quickly.
PAGE_BUCKETS, LINE_BUCKETS = 80_000, 10_000
# A browser slows down with an element for each of more dots than this, so they become a picture.
MOST_DOTS, PICTURE = 10_000, (720, 360)


def figures(charts: list[Chart]) -> list[tuple[Figure, bool]]:
    """One for all the strips and one for each other chart, each with whether it is the strips'."""
    lines = sum(isinstance(mark, Line) for chart in charts for mark in chart.marks)
    buckets = int(np.clip(PAGE_BUCKETS // max(lines, 1), 100, LINE_BUCKETS))
    strips = [chart for chart in charts if chart.over_time]
    groups = [*([strips] if strips else []), *([chart] for chart in charts if not chart.over_time)]
    return [(_figure(group, buckets), group is strips) for group in groups]


def _literal(text: str) -> str:
    """Plotly reads its labels as HTML."""
    return html.escape(text, quote=False).replace("\n", "<br>")


def _figure(charts: list[Chart], buckets: int) -> Figure:
    """The charts stacked. Those with the same time axis zoom together, and only the lowest labels it."""
    unit = STRIP * (1.8 if len(charts) == 1 else 1)
    heights = [unit * chart.height if chart.over_time else ALONE - FOOT for chart in charts]
    is_labelled = [
        chart.x != below for chart, below in zip(charts, [*(c.x for c in charts[1:]), None], strict=True)
    ]
    gaps = [GAP + FOOT * labelled for labelled in is_labelled[:-1]] + [0]
    total, top = sum(heights) + sum(gaps), 0.0
    layout: dict[str, Any] = {
        "template": "none",
        "height": total + FOOT + 36,
        "margin": {"l": 70, "r": 30, "t": 30, "b": FOOT + 6},
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#22303f"},
        "title": {"text": _literal(charts[0].title), "font": {"size": 13}},
        "barmode": "overlay",
    }
    traces = []
    for number, (chart, height, gap) in enumerate(zip(charts, heights, gaps, strict=True)):
        own, domain = _suffix(number), [max(1 - (top + height) / total, 0), 1 - top / total]
        first_alike = next(n for n, other in enumerate(charts) if other.x == chart.x)
        layout[f"xaxis{own}"] = _axis(chart.x, is_labelled[number]) | {"anchor": f"y{own}"}
        layout[f"yaxis{own}"] = _axis(chart.y, True) | {"anchor": f"x{own}", "domain": domain}
        if first_alike != number:
            layout[f"xaxis{own}"]["matches"] = f"x{_suffix(first_alike)}"
        layout[f"legend{own}"] = {"y": domain[1], "yanchor": "top", "maxheight": max(height, 30)}
        for mark in chart.marks:
            name = "" if isinstance(mark, Image) else mark.name
            place = {
                "xaxis": f"x{own}",
                "yaxis": f"y{own}",
                "legend": f"legend{own}",
                "showlegend": bool(name),
            }
            traces.append(
                place | {"name": _literal(name or chart.y.label)} | _trace(mark, chart, buckets, domain)
            )
        top += height + gap
    return Figure(traces, layout | {"showlegend": any(chart.named for chart in charts)})


def _suffix(number: int) -> str:
    return str(number + 1) if number else ""


def _axis(axis: Axis, is_labelled: bool) -> dict[str, Any]:
    described: dict[str, Any] = {
        "type": "log" if axis.log else "linear",
        "title": {"text": _literal(axis.label) if is_labelled else "", "standoff": 8},
        "showticklabels": is_labelled,
        "showgrid": not axis.counts,
        "gridcolor": "#ebeef2",
        "showline": True,
        "zeroline": False,
        "ticks": "outside",
        "exponentformat": "power",
        "minexponent": 6,
        "automargin": True,
    }
    if axis.range:
        described["range"] = list(np.log10(axis.range) if axis.log else axis.range)
    if axis.names is not None:
        described |= {"tickvals": list(axis.names), "ticktext": list(map(_literal, axis.names.values()))}
    elif axis.counts and axis.range and abs(axis.range[1] - axis.range[0]) < 8:
        described["dtick"] = 1
    return described


def _trace(mark: Mark, chart: Chart, buckets: int, domain: list[float]) -> dict[str, Any]:
    match mark:
        case Line():
            x, y = mark.thinned(buckets, chart.x.log)
            line = {"color": mark.colour, "width": 1.6, "shape": "hv" if mark.steps else "linear"}
            return {
                "type": "scatter",
                "x": x,
                "y": y,
                "line": line,
                "mode": "lines" if len(x) > 1 else "markers",
            }
        case Band():
            x, y = np.append(mark.x, mark.x[::-1]), np.append(mark.low, mark.high[::-1])
            look = {"mode": "none", "fill": "toself", "fillcolor": mark.colour, "opacity": mark.opacity}
            return {"type": "scatter", "x": x, "y": y, "hoverinfo": "skip"} | look
        case Bars():
            return {"type": "bar", "x": mark.x, "y": mark.y, "width": mark.width, "marker_color": mark.colour}
        case Dots():
            return _dots(mark) if len(mark.x) <= MOST_DOTS else _picture(mark, chart)
        case Image():
            return {"type": "heatmap", "x": mark.x, "y": mark.y} | _colouring(mark, domain)


def _dots(dots: Dots) -> dict[str, Any]:
    if not dots.rows:
        marker = {"color": dots.colour, "symbol": "line-ns-open" if dots.are_events else "circle"}
        return {"type": "scatter", "x": dots.x, "y": dots.y, "mode": "markers", "marker": marker}
    # Unlike markers, the pieces of a line grow with their rows as one zooms in.
    reach = max(0.35, dots.rows / 400)
    y: Array = (dots.y[:, None] + [-reach, reach, np.nan]).ravel()
    look = {"mode": "lines", "line": {"color": dots.colour, "width": 1.5}, "hoverinfo": "x+name"}
    return {"type": "scatter", "x": dots.x.repeat(3), "y": y} | look


def _picture(dots: Dots, chart: Chart) -> dict[str, Any]:
    """A cell is coloured if any dot is in it."""

    def edges(values: Array, count: int, log: bool) -> Array:
        low, high = values.min(), values.max()
        return bucket_edges(np.array([low, high if high > low else low + 1]), count, log=log)

    shown = (
        np.isfinite(dots.x + dots.y) & ((dots.x > 0) | (not chart.x.log)) & ((dots.y > 0) | (not chart.y.log))
    )
    x, y = dots.x[shown], dots.y[shown]
    if not len(x):
        return {"type": "scatter"}
    across, up = edges(x, PICTURE[0], chart.x.log), edges(y, PICTURE[1], chart.y.log)
    if dots.rows:
        up = np.linspace(y.min() - 0.5, y.max() + 0.5, min(np.ptp(y) + 1, PICTURE[1] // 2) + 1)
    z = (np.histogram2d(y, x, (up, across))[0] > 0).astype(np.uint8)
    look = {"colorscale": ["rgba(255,255,255,0)", dots.colour], "zmin": 0, "zmax": 1, "showscale": False}
    return {"type": "heatmap", "x": across, "y": up, "z": z, "hoverinfo": "x+y"} | look


def _colouring(image: Image, domain: list[float]) -> dict[str, Any]:
    z, (low, high) = image.z, image.limits
    if image.log:
        z, low, high = np.log10(np.where(z > 0, z, np.nan)), np.log10(low), np.log10(high)
    label = f"{image.label} (log 10)".strip() if image.log else image.label
    bar = {"y": domain[0], "len": domain[1] - domain[0], "yanchor": "bottom", "ypad": 0, "thickness": 12}
    return {
        "z": z.astype(np.float32) if 1e-30 < high - low < 1e30 else z,
        "zmin": low,
        "zmax": high,
        "colorscale": "RdBu_r" if image.diverges else "Viridis",
        "colorbar": bar | {"outlinewidth": 0, "title": {"text": _literal(label), "side": "right"}},
    }
