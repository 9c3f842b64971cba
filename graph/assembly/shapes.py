"""Spreads shapes along the wires until they settle, tracing each block as it goes."""

from __future__ import annotations

import heapq
import math
from collections.abc import Container, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import networkx as nx

from ...compiler.arithmetic import common_shape
from ...compiler.expr import MAX_ELEMENTS, Shape
from ...compiler.routines.sparse import Pattern
from ...errors import DiagramError
from ..declarations import Input, Parameter, Rank
from ..feeds import Feed
from ..netlist import Netlist, Part
from ..values import Sparse
from .placeholders import placeholder
from .trace import Signature, Trace, sketch, trace

# Shapes that are still changing after this many visits to one block never will settle.
MOST_VISITS = 50


@dataclass
class Shaped:
    """A part's trace, and the copies that the part makes of it, beside those of subsystems.

    `fed` is the shape that each of its inputs and parameters is given, with the axes that make copies.
    """

    trace: Trace
    signature: Signature
    copies: Shape
    fed: Mapping[str, Shape]


def all_feeds(part: Part) -> Iterator[tuple[str, Feed]]:
    yield from part.feeds.items()
    yield from ((name, feed) for name, feeds in part.controls.items() for feed in feeds)


def infer_shapes(netlist: Netlist) -> dict[str, Shaped]:
    """In feedback, a signal whose shape is not yet known is taken for a scalar until it is."""
    graph = nx.DiGraph()
    graph.add_nodes_from(netlist.parts)
    graph.add_edges_from(
        (f.path, path) for path, p in netlist.parts.items() for _, f in all_feeds(p) if f.path
    )
    sources = [path for path, count in graph.in_degree if not count]
    graph.add_edges_from(("", path) for path in [*sources, *netlist.parts])
    order = list(nx.dfs_postorder_nodes(graph, ""))[-2::-1] if netlist.parts else []
    position = {path: i for i, path in enumerate(order)}

    inference = _Inference(netlist)
    pending, waiting, visits = list(range(len(order))), set(order), dict.fromkeys(order, 0)
    failures: dict[str, DiagramError] = {}
    while pending:
        waiting.remove(path := order[heapq.heappop(pending)])
        visits[path] += 1
        if visits[path] > MOST_VISITS + graph.in_degree(path):
            raise DiagramError(f"block '{path}': its signal grows each time around a feedback loop")
        try:
            changed = inference.visit(netlist.parts[path])
            failures.pop(path, None)
        except DiagramError as error:
            # The shapes that it was given may be provisional, so the error waits.
            failures[path], changed = error, inference.guess(netlist.parts[path])
        for reader in graph.successors(path) if changed else ():
            if reader not in waiting:
                waiting.add(reader)
                heapq.heappush(pending, position[reader])
    if failures:
        raise failures[min(failures, key=position.__getitem__)]
    return inference.shaped


class _Inference:
    def __init__(self, netlist: Netlist) -> None:
        self.netlist = netlist
        self.shaped: dict[str, Shaped] = {}
        self.outputs: dict[str, dict[str, Shape]] = {}
        self.traces: dict[Hashable, Trace] = {}

    def guess(self, part: Part) -> bool:
        """A part that cannot be traced yet may still know its outputs' shapes, as Weights does."""
        for unknown in () if part.path in self.shaped else ((), part.wired):
            with suppress(ValueError):
                signature, copies = _split(part, self._own_shapes(part, unknown))
                if (shapes := sketch(part.block, signature, part.wired)) is not None:
                    return self._show(part, copies, shapes)
        return False

    def _show(self, part: Part, copies: Shape, shapes: Mapping[str, Shape]) -> bool:
        before = self.outputs.get(part.path)
        self.outputs[part.path] = {port: part.copies + copies + shape for port, shape in shapes.items()}
        return self.outputs[part.path] != before

    def _own_shapes(self, part: Part, unknown: Container[str] = ()) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for name, feed in all_feeds(part):
            shape = () if name in unknown else self._own_shape(part, name, feed)
            own[name] = (
                shape if name not in own or isinstance(shape, Pattern) else max(shape, own[name], key=len)
            )
        return own

    def visit(self, part: Part) -> bool:
        """Trace a part with the shapes known so far, and say whether its outputs changed shape."""
        own = self._own_shapes(part)
        try:
            signature, copies = _split(part, own)
            key = part.kind, *signature.items()
            if key not in self.traces:
                self.traces[key] = trace(part.block, signature)
        except ValueError as error:
            shapes = [f"{n} {s}" for n, s in own.items() if s and not isinstance(s, Pattern)]
            seen = f"\nIt is given these shapes: {', '.join(shapes)}" if shapes else ""
            raise DiagramError(f"block '{part.path}': {error}{seen}") from error.__cause__
        self.shaped[part.path] = Shaped(self.traces[key], signature, copies, own)
        return self._show(part, copies, {port: y.shape for port, y in self.traces[key].outputs.items()})

    def _own_shape(self, part: Part, name: str, feed: Feed) -> Shape | Pattern:
        if feed.path is None:
            value = self.netlist.values[feed.name]
            if isinstance(value, Sparse):
                if not getattr(part.block.declared[name], "may_be_sparse", False):
                    raise DiagramError(f"{part.path}.{name}: cannot be a sparse matrix. Give a dense array")
                return value.pattern
            shape, depth = value.shape, 0
        elif feed.path in self.outputs:
            shape, depth = self.outputs[feed.path][feed.name], len(self.netlist.parts[feed.path].copies)
        else:
            return ()
        if feed.route:
            try:
                delivered, depth = feed.deliver(placeholder("wire", shape), depth)
            except (IndexError, ValueError) as error:
                raise DiagramError(f"wire from {feed} to {part.path}.{name}: {error}") from None
            shape = delivered.shape
        return shape[depth:]


def _core(shape: Shape, rank: Rank, n: int | None) -> Shape:
    if rank == "table":
        return shape
    if rank == "whole":
        return shape[1:] if shape[:1] == (n,) else shape
    return shape[max(len(shape) - rank, 0) :]


def _split(part: Part, shapes: dict[str, Shape | Pattern]) -> tuple[Signature, Shape]:
    """What one copy sees, and the copies that the other axes make."""
    block, signature = part.block, dict(shapes)
    leading: list[Shape] = [(block.n,)] if block.n else []
    for name, shape in shapes.items():
        declaration = block.declared[name]
        assert isinstance(declaration, Input | Parameter)
        if shape and not isinstance(shape, Pattern):
            rank = "whole" if block.whole and declaration.rank == 0 else declaration.rank
            signature[name] = core = _core(shape, rank, block.n)
            leading.append(shape[: len(shape) - len(core)])
    copies = common_shape(*leading)
    if math.prod(part.copies + copies) > MAX_ELEMENTS:
        raise ValueError(f"{math.prod(part.copies + copies)} copies cannot fit in memory")
    return signature, copies
