"""Which panels to show: those that the caller names, those in the diagram's "plot", or one for each port."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import DiagramError, suggest, within
from ..graph.addresses import Address
from ..graph.diagram import Diagram
from ..graph.ports import Port
from .names import NotRecorded, located, not_recorded, port_named

if TYPE_CHECKING:
    from .result import Result

STYLES = ("line", "steps", "raster", "heatmap", "band", "final")
# With more ports than this, the signals share one heat map and the events one raster.
MOST_STRIPS = 12


@dataclass(frozen=True)
class Panel:
    signals: tuple[str, ...]
    label: str | None = None
    legend: tuple[str, ...] | None = None
    style: str | None = None
    log: bool = False
    range: tuple[float, float] | None = None
    times: tuple[float, float] | None = None
    x: str | None = None
    x_label: str | None = None
    # Whether each row of a heat map is scaled to its own range.
    scaled: bool = False

    @property
    def ports(self) -> tuple[str, ...]:
        return self.signals if self.x is None else (*self.signals, self.x)


@dataclass(frozen=True)
class Layout:
    panels: tuple[Panel, ...] = ()
    title: str | None = None
    time_label: str = "t"
    log_time: bool = False


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise DiagramError(f"must be text, not {value!r}")
    return value


def _flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise DiagramError(f"must be true or false, not {value!r}")
    return bool(value)


def _port(value: Any) -> str:
    return str(Address.parse(str(value) if isinstance(value, Port) else value))


def _list_of(check: Callable[[Any], str]) -> Callable[[Any], tuple[str, ...]]:
    return lambda value: tuple(map(check, value if isinstance(value, list | tuple) else [value]))


def _style(value: Any) -> str:
    if _text(value) not in STYLES:
        raise DiagramError(f"there is no style '{value}'. {suggest(value, STYLES)}")
    return str(value)


def _interval(value: Any) -> tuple[float, float]:
    match value.tolist() if isinstance(value, np.ndarray) else value:
        case [int() | float() as low, int() | float() as high] if -1e308 < low < high < 1e308:
            return float(low), float(high)
    raise DiagramError(f"must be two rising numbers, as in [0, 1], not {value!r}")


def _panels(value: Any) -> tuple[Panel, ...]:
    if not isinstance(value, list | tuple):
        raise DiagramError('must be a list, as in [{"signals": ["soma.y"]}]')
    panels = []
    for number, given in enumerate(value, 1):
        with within(f"panel {number}"):
            keys = _checked(given if isinstance(given, Mapping) else {"signals": given}, _PANEL_KEYS)
            if not keys.get("signals"):
                raise DiagramError('needs "signals", a list of the ports to show')
            panels.append(Panel(**keys))
    return tuple(panels)


_Checks = dict[str, Callable[[Any], Any]]
_PANEL_KEYS: _Checks = {
    "signals": _list_of(_port),
    "legend": _list_of(_text),
    "style": _style,
    "x": _port,
    **dict.fromkeys(("label", "x_label"), _text),
    **dict.fromkeys(("log", "scaled"), _flag),
    **dict.fromkeys(("range", "times"), _interval),
}
_LAYOUT_KEYS: _Checks = {"panels": _panels, "title": _text, "time_label": _text, "log_time": _flag}


def _checked(given: Any, checks: _Checks) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise DiagramError('must be an object, as in {"panels": [{"signals": ["soma.y"]}]}')
    checked = {}
    for key, value in given.items():
        if key not in checks:
            raise DiagramError(f"there is no key '{key}'. {suggest(key, checks)}")
        if value is not None:
            with within(None if key == "panels" else key):
                checked[key] = checks[key](value)
    return checked


def check_plot(diagram: Diagram) -> Layout:
    """A diagram's "plot", once its keys and ports are found to be right.

    `Simulation.check_plot` also holds it against the shapes of what will be recorded.
    """
    with within(diagram.source), within("plot"):
        layout = Layout(**_checked({} if diagram.plot is None else diagram.plot, _LAYOUT_KEYS))
        for number, panel in enumerate(layout.panels, 1):
            with within(f"panel {number}"):
                for port in panel.ports:
                    port_named(diagram, Address.parse(port).path)
    return layout


def layout_for(result: Result, panels: Sequence[Any], options: Mapping[str, Any]) -> Layout:
    """`panels` and `options` are the arguments of `Result.plot`."""
    given = _checked({"panels": panels or None, **options}, _LAYOUT_KEYS | _PANEL_KEYS)
    if "signals" in given:
        given["panels"] = (*given.get("panels", ()), Panel(given.pop("signals")))
    common = {key: given.pop(key) for key in _PANEL_KEYS if key in given}
    layout = replace(check_plot(result.diagram), **given)
    chosen = layout.panels
    if "panels" not in given and "record" in result.overrides:
        chosen = _adapted(result, chosen)
    chosen = chosen or _default_panels(result, [n for n in (*result, *result.events) if n != common.get("x")])
    return replace(layout, panels=tuple(replace(panel, **common) for panel in chosen))


def _adapted(result: Result, panels: Sequence[Panel]) -> tuple[Panel, ...]:
    """The diagram's panels that a caller's own `record` can fill, and more for whatever that leaves."""
    recorded = dict.fromkeys((*result, *result.events))
    found = {port: located(result.diagram, port, recorded) for panel in panels for port in panel.ports}
    kept = [panel for panel in panels if all(found[port] for port in panel.ports)]
    shown = {place[0] for panel in kept for port in panel.ports if (place := found[port])}
    return *kept, *_default_panels(result, [name for name in recorded if name not in shown])


def _default_panels(result: Result, names: list[str]) -> tuple[Panel, ...]:
    # The blocks that arithmetic on ports adds are of less interest than those that the user named.
    names = [name for name in names if not name.startswith("_")] or names
    if len(names) <= MOST_STRIPS:
        return tuple(Panel((name,)) for name in names)
    events = set(result.events)
    signals, fired = (tuple(n for n in names if (n in events) == wanted) for wanted in (False, True))
    strips = [Panel((name,)) for name in signals]
    if len(strips) >= MOST_STRIPS:
        strips = [Panel(signals, style="heatmap", scaled=True)]
    return (*strips, Panel(fired)) if fired else tuple(strips)


def split_ports(result: Result, ports: Sequence[str]) -> tuple[list[str], list[str]]:
    """The signals among some ports, and the events."""
    signals, events, recorded = [], [], set(result)
    for port in ports:
        try:
            if located(result.diagram, port, recorded):
                result[port]
                signals.append(port)
            elif port in result.events:
                events.append(port)
            else:
                raise not_recorded(result.diagram, port, [*result, *result.events])
        except NotRecorded as error:
            raise DiagramError(str(error)) from None
    return signals, events
