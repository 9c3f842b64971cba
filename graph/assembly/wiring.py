"""Joins the traces of a netlist's parts into one model."""

from __future__ import annotations

import hashlib
import math
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from ...compiler.arithmetic import minimum, where
from ...compiler.batch import Batcher
from ...compiler.expr import Expr, Role, Shape, Variable, constant, variables_in
from ...compiler.movement import broadcast_to, spread
from ...errors import DiagramError
from ..declarations import Parameter
from ..feeds import Feed
from ..model import Clock, Limit, Model, is_static
from ..netlist import MEMBER, SEED, SOURCES_TIME, Netlist, Part, clock_name
from ..randomness import scrambled
from ..rules import HELD, Kind, Rule, block_origin
from .events import resolve_events
from .loops import solve_loop
from .placeholders import NOW, PERIOD, START, TICK, TIME
from .rows import check_rows
from .schedule import PortId, is_loop, port_graph, schedule, tear
from .shapes import Shaped, all_feeds

Formulas = Mapping[PortId, Expr]


def wire(netlist: Netlist, shaped: Mapping[str, Shaped]) -> Model:
    check_rows(netlist, shaped)
    wiring = _Wiring(netlist, shaped)
    model = wiring.model
    model.users_origins = {block_origin(p.path) for p in netlist.parts.values() if p.block.has_users_formulas}
    groups = schedule(wiring.graph)
    model.schedule = [[".".join(port) for port in group] for group in groups]
    wiring.connect(groups)
    for instance in wiring.instances.values():
        instance.finish(wiring.formulas)
    for name, feed in netlist.ports.items():
        try:
            model.rules.append(
                Rule(Kind.OUTPUT, name, (wiring.deliver(feed, wiring.formulas)[0],), feed.path or "")
            )
        except IndexError as error:
            raise DiagramError(f"output {name}: {error}") from None
    _check_periods(netlist, is_continuous=bool(model.of(Kind.DERIVATIVE)))
    model = resolve_events(model)
    model.main_ports = netlist.main_ports
    for block, ports in netlist.outputs.items():
        main = netlist.main_ports.get(block)
        if not block.startswith("_"):
            model.recorded_by_default += [p for p in ports if main in (p, None) or p in model.events]
    return model


def _check_periods(netlist: Netlist, *, is_continuous: bool) -> None:
    """A period defaults to dt only without continuous states, and there a sound's rate must agree."""
    if is_continuous and netlist.assumed_period:
        raise DiagramError(
            f"{netlist.assumed_period[0]}.period: needs a value, because the diagram has continuous states. "
            'Give a time, or "dt" to tick at every step'
        )
    if not is_continuous and netlist.other_rates:
        path, rate = min(netlist.other_rates.items())
        raise DiagramError(
            f"{path}.period: its WAV file has {rate} samples a second, but dt is not 1 / {rate}. Make it so, "
            f'or give the period: "1 / {rate}" keeps the sound\'s speed, and "dt" takes a sample at each step'
        )


class _Wiring:
    def __init__(self, netlist: Netlist, shaped: Mapping[str, Shaped]) -> None:
        self.netlist, self.model = netlist, Model()
        parameters = self.model.parameters
        for name, value in netlist.numbers().items():
            parameters[name] = Variable(name, value.shape, float, Role.PARAMETER)
        parameters |= {name: Variable(name, (), int, Role.PARAMETER) for name in (SEED, MEMBER)}
        for number in netlist.clocks.values():
            period, start = parameters[clock_name(number, "period")], parameters[clock_name(number, "start")]
            self.model.clocks.append(
                Clock(period, start, Variable(clock_name(number, "ticks"), role=Role.STATE))
            )
        self.graph = port_graph(netlist, shaped)
        self.instances = {path: _Instance(self, part, shaped[path]) for path, part in netlist.parts.items()}
        self.formulas: dict[PortId, Expr] = {}

    def deliver(self, feed: Feed, formulas: Formulas) -> tuple[Expr, int]:
        if feed.path is None:
            return feed.deliver(self.model.parameters[feed.name], 0)
        return feed.deliver(formulas[feed.path, feed.name], len(self.netlist.parts[feed.path].copies))

    def connect(self, groups: Iterable[list[PortId]]) -> None:
        for group in groups:
            if is_loop(self.graph, group):
                self._connect_loop(group)
            else:
                self._settle(group[0], self.instances[group[0][0]].output(group[0][1], self.formulas))

    def _settle(self, port: PortId, formula: Expr) -> None:
        self.formulas[port] = self.instances[port[0]].shown(port[1], formula)

    def _connect_loop(self, group: list[PortId]) -> None:
        """Sampled outputs are solved for at their ticks. Between ticks they break the loop."""
        shapes = {port: self.instances[port[0]].shape_of(port[1]) for port in group}
        torn, rest = tear(self.graph, group, {port: math.prod(shape) for port, shape in shapes.items()})
        names = [".".join(port) for port in group]

        def around(guesses: list[Expr]) -> dict[PortId, Expr]:
            inside = dict(zip(torn, guesses, strict=True))
            formulas = ChainMap(inside, self.formulas)
            for path, port in rest:
                inside[path, port] = self.instances[path].output_in_loop(port, formulas)
            return inside | {
                (path, port): self.instances[path].output_in_loop(port, formulas) for path, port in torn
            }

        def returned(guesses: list[Expr]) -> list[Expr]:
            formulas = around(guesses)
            return [formulas[port] for port in torn]

        solution, rule = solve_loop(names, [shapes[port] for port in torn], returned)
        solved = around(solution) | dict(zip(torn, solution, strict=True))
        held = [port for port in group if port[1] in self.instances[port[0]].trace.held]
        for port in held or group:
            self._settle(port, solved[port])
        if held:
            self.connect(schedule(self.graph.subgraph(set(group) - set(held))))
            rule = replace(rule, clock=self.instances[held[0][0]].part.clock)
        self.model.rules.append(rule)
        self.model.loops.append(names)


class _Instance:
    """One part's trace, with every placeholder replaced and all its copies made."""

    def __init__(self, wiring: _Wiring, part: Part, shaped: Shaped) -> None:
        self.wiring, self.part, self.trace, model = wiring, part, shaped.trace, wiring.model
        self.copies = part.copies + shaped.copies
        self.leaves: dict[Expr, Expr] = {TIME: model.t, NOW: model.now}
        if SOURCES_TIME in model.parameters and not self._times_an_event():
            self.leaves = dict.fromkeys(self.leaves, model.parameters[SOURCES_TIME])
        if part.clock is not None:
            clock = model.clocks[part.clock]
            # A block that is moved to another clock goes on counting its own ticks.
            tick = clock.count + Variable(f"{part.path} earlier ticks", role=Role.STATE)
            self.leaves |= {TICK: tick, PERIOD: clock.period, START: clock.start}
        for own in self.trace.own:
            self.leaves[own] = Variable(
                f"{part.path}.{own.name}", self.copies + own.shape, own.kind, own.role
            )
            self.leaves[own].origin = block_origin(part.path)
        self.leaves |= {key: self._key(draw, key.shape) for draw, key in enumerate(self.trace.keys)}
        self.batcher = self._new_batcher()

    def _times_an_event(self) -> bool:
        """A block that notes the time of an event is no source."""
        resets = (rule.value for rule in self.trace.rules if rule.kind is Kind.RESET)
        return not {TIME, NOW}.isdisjoint(variables_in(resets))

    def _new_batcher(self) -> Batcher:
        return Batcher(self.copies, self.leaves, block_origin(self.part.path))

    def _key(self, draw: int, core: Shape) -> Expr:
        stream = self.part.block.scope.get("stream") or self.part.path
        digest = int.from_bytes(hashlib.blake2b(stream.encode(), digest_size=8).digest(), signed=True)
        parameters, shape = self.wiring.model.parameters, self.copies + core
        elements = constant(np.arange(math.prod(shape)).reshape(shape), int)
        counters = parameters[SEED], parameters[MEMBER], constant(draw, int), elements
        return reduce(scrambled, counters, constant(digest, int))

    def _given(self, name: str, formulas: Formulas) -> Expr:
        """An input or parameter, either shared by all copies or with an axis for each."""
        core, values = self.trace.given[name].shape, []
        for feed in self.part.feeds_of(name):
            value, depth = self.wiring.deliver(feed, formulas)
            if not depth and value.ndim <= len(core):
                values.append(broadcast_to(value, core))
            else:
                shape = self.copies + core
                values.append(
                    spread(value, shape, [*range(depth), *range(len(shape) - value.ndim + depth, len(shape))])
                )
        return reduce(minimum if name == "enable" else lambda a, b: abs(a) + abs(b), values)

    def _feed(self, batcher: Batcher, names: Iterable[str], formulas: Formulas) -> Batcher:
        for name in names:
            if self.trace.given[name] not in batcher.done:
                batcher.done[self.trace.given[name]] = self._given(name, formulas)
        return batcher

    def shape_of(self, port: str) -> Shape:
        return self.copies + self.trace.outputs[port].shape

    def output(self, port: str, formulas: Formulas, batcher: Batcher | None = None) -> Expr:
        batcher = self._feed(batcher or self.batcher, self.trace.feedthrough[port], formulas)
        return batcher.whole(self.trace.outputs[port])

    def output_in_loop(self, port: str, formulas: Formulas) -> Expr:
        value, model = self.output(port, formulas, self._new_batcher()), self.wiring.model
        if self.part.clock is None or port not in self.trace.held:
            return value
        return where(
            model.clocks[self.part.clock].ticks(model.now), value, self.leaves[self.trace.held[port]]
        )

    def shown(self, port: str, formula: Expr) -> Expr:
        """What others see of an output: the formula, or the variable that holds it."""
        if port not in self.trace.held:
            return formula
        holder = self.leaves[self.trace.held[port]]
        self.wiring.model.rules.append(
            Rule(Kind.HOLD, port, (holder, formula), self.part.path, self.part.clock)
        )
        return holder

    def _note_twins(self) -> None:
        twins, origin = self.wiring.model.twins, block_origin(self.part.path)
        twins.add(origin, (new for old, new in self.batcher.done.items() if old.op == new.op and old.args))
        twins.wires += [(block_origin(feed.path), origin) for _, feed in all_feeds(self.part) if feed.path]

    def finish(self, formulas: Formulas) -> None:
        part, model = self.part, self.wiring.model
        batcher = self._feed(self.batcher, self.trace.given, formulas)
        for rule in self.trace.rules:
            operands = [batcher.whole(operand) for operand in rule.operands]
            if rule.kind is Kind.INITIAL and not is_static(operands[-1]):
                raise DiagramError(
                    f"block '{part.path}': the initial value of '{rule.name}' cannot come from a wire"
                )
            model.rules.append(Rule(rule.kind, rule.name, tuple(operands), part.path, part.clock))
        self._note_twins()
        for control in part.wired.intersection(part.controls):
            kept = [own.name for own in self.trace.own if own.role is Role.STATE]
            if not any(control == "enable" or not name.startswith(HELD) for name in kept):
                raise DiagramError(f"{part.path}.{control}: this block has no state, so remove that wire")
        for name, feed in part.feeds.items():
            declaration = part.block.declared[name]
            if isinstance(declaration, Parameter) and not name.startswith("$"):
                value = model.parameters[feed.name] if feed.path is None else formulas[feed.path, feed.name]
                if feed.path is None or is_static(value):
                    model.limits.append(
                        Limit(
                            f"{part.path}.{name}",
                            declaration,
                            value if feed.path is None else self.wiring.deliver(feed, formulas)[0],
                        )
                    )
                elif declaration.fixed:
                    raise DiagramError(
                        f"{part.path}.{name}: must be known before the run, so no wire may lead to it"
                    )
