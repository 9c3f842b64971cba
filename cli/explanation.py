"""How a diagram will run, in words."""

from collections.abc import Iterator, Sequence

import networkx as nx

from ..compiler.expr import Shape
from ..graph.assembly.schedule import is_loop, schedule
from ..graph.assembly.shapes import all_feeds
from ..graph.diagram import Diagram
from ..graph.model import Model
from ..graph.netlist import Netlist
from ..graph.rules import Kind
from ..runtime.blueprint import Blueprint
from ..runtime.settings import Settings
from .tables import aligned

Rows = Iterator[Sequence[str]]

_STATES = {Kind.DERIVATIVE: "continuous", Kind.NEXT: "sampled", Kind.RESET: "set by events"}


def explanation(diagram: Diagram, netlist: Netlist, blueprint: Blueprint, settings: Settings) -> str:
    model = blueprint.whole
    sections = {
        "Run": _run(blueprint, settings),
        "Schedule": _schedule(netlist, model),
        "States": _states(netlist, model),
        "Clocks": _clocks(netlist),
        "Feedback loops": _feedback(netlist),
        "Algebraic loops": ([", ".join(loop)] for loop in model.loops),
    }
    parts = [diagram.name] if diagram.name else []
    tables = {title: aligned(list(rows), "  ") for title, rows in sections.items()}
    parts += [f"{title}\n{table}" if table else f"{title}: none" for title, table in tables.items()]
    return "\n\n".join(parts)


def _shape(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _run(blueprint: Blueprint, settings: Settings) -> Rows:
    if settings.until is not None:
        yield "until", f"{settings.until:g}"
    if blueprint.manner.is_fixed:
        yield "solver", f"{settings.solver.name}, in fixed steps of {settings.dt:g}"
    else:
        yield (
            "solver",
            f"{settings.solver.name}, to rtol {settings.rtol:g} "
            + (f"and atol {settings.atol:g}" if settings.atol else "of each state's own size"),
        )
    yield "engine", settings.engine
    if blueprint.copies > 1:
        yield "copies", f"{blueprint.copies:,} that do not interact, run side by side"
    yield "record", ", ".join(channel.name for channel in blueprint.channels) or "nothing"


def _schedule(netlist: Netlist, model: Model) -> Rows:
    groups = [shown for group in model.schedule if (shown := [p for p in group if p in model.ports])]
    moving = model.varying_within_steps(model.ports.values())
    for number, group in enumerate(groups, 1):
        for port in group:
            part, formula = netlist.parts[port.rpartition(".")[0]], model.ports[port]
            timing = "continuous" if formula in moving else "held"
            timing = timing if part.clock is None else f"clock {part.clock}"
            timing = "event" if port in model.events else timing
            yield str(number), port, type(part.block).__name__, _shape(formula.shape), timing


def _states(netlist: Netlist, model: Model) -> Rows:
    found: dict[str, tuple[str, str]] = {}
    for kind, manner in _STATES.items():
        for rule in model.of(kind):
            if rule.owner in netlist.parts:
                found.setdefault(rule.target.name, (_shape(rule.target.shape), manner))
    return ((name, *details) for name, details in sorted(found.items()))


def _clocks(netlist: Netlist) -> Rows:
    for (period, start), number in netlist.clocks.items():
        if paths := [path for path, part in netlist.parts.items() if part.clock == number]:
            yield (
                f"clock {number}",
                f"every {period:g}" + (f" from {start:g}" if start else ""),
                ", ".join(paths),
            )


def _feedback(netlist: Netlist) -> Rows:
    graph = nx.DiGraph(
        (feed.path, path) for path, part in netlist.parts.items() for _, feed in all_feeds(part) if feed.path
    )
    for group in schedule(graph):
        if is_loop(graph, group):
            yield [", ".join(map(str, group))]
