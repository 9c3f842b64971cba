"""Flattens a diagram into a netlist."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..compiler.expr import Array, Shape, as_expr
from ..errors import DiagramError, suggest, within
from .addresses import Address, main_port
from .block import CONTROLS, Block, Declarations, Rules, is_settable
from .declarations import REQUIRED, Count, Input, Loaded, Option, Output, Parameter, Timing
from .diagram import Diagram
from .expressions import parse
from .feeds import Enter, Feed, Leave, Pick
from .netlist import Netlist, Part
from .subsystem import Subsystem
from .values import FromFile, Sparse, Value, frozen_value, numbers_of

MOST_PARTS = 1_000_000
DEEPEST_NESTING = 50


def flatten(diagram: Diagram, dt: float | None = None, changes: Mapping[str, Any] | None = None) -> Netlist:
    """`changes` replace the values of parameters, by name."""
    if diagram.inputs:
        raise DiagramError(f"nothing feeds the input '{diagram.inputs[0]}'. Use this diagram as a Subsystem")
    job = _Job(dt, changes or {})
    top = _Scope(job, diagram, "", (), None)
    top.open()
    top.add_parts()
    top.add_ports()
    netlist = job.netlist
    netlist.outputs = {
        name: [f"{name}.{p}" for p in block.output_names] for name, block in top.blocks.items()
    }
    for name in job.changes:
        if name not in netlist.settable:
            raise DiagramError(f"there is no parameter '{name}'. {suggest(name, netlist.settable)}")
    for (period, start), number in netlist.clocks.items():
        netlist.values |= {
            f"clock {number} period": np.array(period),
            f"clock {number} start": np.array(start),
        }
    return netlist


class _Formula(Block):
    """A parameter that is given as an expression."""

    text = Option()
    known = Option("The names that fix a shape, with their values.", kind=Any)
    names = Option(kind=tuple[str, ...])
    y = Output()
    whole = True

    def more_declarations(self) -> Declarations:
        return {f"${name}": Parameter(may_be_infinite=True, may_be_sparse=True) for name in self.names}

    def equations(self) -> Rules:
        values = {name: self.scope[f"${name}"] for name in self.names}
        return {"y": parse(self.text).evaluate(values | {name: as_expr(value) for name, value in self.known})}


class _Job:
    def __init__(self, dt: float | None, changes: Mapping[str, Any]) -> None:
        self.dt, self.changes = dt, changes
        self.netlist = Netlist(clocks={(dt, 0.0): 0} if dt else {})
        self.files: dict[FromFile, Array | Sparse] = {}
        self.blocks = 0

    def numbers(self, value: Value, known: Any) -> Array | Sparse:
        if not isinstance(value, FromFile):
            return numbers_of(value, known)
        if value not in self.files:
            self.files[value] = numbers_of(value)
        return self.files[value]

    def chosen(self, name: str, value: Any) -> Any:
        """The value of a parameter: the caller's, if there is one."""
        self.netlist.settable[name] = None
        value = self.changes.get(name, value)
        return value if value is None or value is REQUIRED else frozen_value(value)


class _Scope:
    """One diagram in the tree of subsystems. `outside` is the scope around it, and its name there."""

    def __init__(
        self, job: _Job, diagram: Diagram, prefix: str, copies: Shape, outside: tuple[_Scope, str] | None
    ):
        self.job, self.diagram, self.prefix, self.copies, self.outside = job, diagram, prefix, copies, outside
        job.blocks += len(diagram.blocks) + 1
        if job.blocks > MOST_PARTS or prefix.count(".") > DEEPEST_NESTING:
            raise DiagramError(
                f"a diagram may have {MOST_PARTS} blocks, nested {DEEPEST_NESTING} deep, and no more"
            )
        self.bound: dict[str, Feed] = {}
        self.known_values: dict[str, Array] = {}
        self.resolving: set[str] = set()
        self.blocks: dict[str, Block] = {}
        self.inner: dict[str, _Scope] = {}

    def open(self) -> None:
        for name, block in self.diagram.blocks.items():
            self.blocks[name] = block = self._with_options(self.prefix + name, block)
            if isinstance(block, Subsystem):
                copies = (*self.copies, block.n) if block.n else self.copies
                self.inner[name] = _Scope(
                    self.job, block.inner, f"{self.prefix}{name}.", copies, (self, name)
                )
                self.inner[name].open()

    def _with_options(self, path: str, block: Block) -> Block:
        changed = {}
        for name, declaration in block.declared.items():
            if isinstance(declaration, Option):
                self.job.netlist.settable[key := f"{path}.{name}"] = None
                self.job.netlist.structural.add(key)
                value = self.job.changes.get(key, block.scope[name])
                if isinstance(declaration, Count) and isinstance(value, str):
                    with within(key):
                        value = self.known(value)[()]
                if value is not block.scope[name]:
                    changed[name] = value
        with within(f"block '{path}'"):
            return block.replace(**changed) if changed else block

    def add_parts(self) -> None:
        for name in self.diagram.parameters:
            self.parameter(name)
        for name in sorted(self.blocks):
            if name in self.inner:
                for port in self.blocks[name].input_names:
                    self.wire(name, port)
                self.inner[name].add_parts()
            else:
                self._add_part(name)

    def add_ports(self) -> None:
        netlist = self.job.netlist
        for name, block in self.blocks.items():
            for port in block.output_names:
                netlist.ports[f"{self.prefix}{name}.{port}"] = self.source(Address(f"{name}.{port}"))
            if main := main_port(block.output_names, "y"):
                netlist.main_ports[self.prefix + name] = f"{self.prefix}{name}.{main}"
        for scope in self.inner.values():
            scope.add_ports()

    def _add_part(self, name: str) -> None:
        path, block, job = self.prefix + name, self.blocks[name], self.job
        job.netlist.parts[path] = part = Part(path, block, self.copies, controls=self.controls(name))
        with within(f"block '{path}'"):
            loaded = block.load()
        for port, declaration in block.declared.items():
            key = f"{path}.{port}"
            if f"{name}.{port}" in self.diagram.wires:
                part.wired.add(port)
            if port in CONTROLS or not isinstance(declaration, Input | Parameter):
                continue
            if port in part.wired or (isinstance(declaration, Input) and declaration.default is REQUIRED):
                part.feeds[port] = self.wire(name, port)
                continue
            with within(key):
                if is_settable(declaration):
                    value = job.chosen(key, block.scope[port])
                else:
                    value = loaded[port] if isinstance(declaration, Loaded) else declaration.default
                if value is REQUIRED:
                    raise DiagramError(f"needs a value or a wire. {declaration.doc}")
                if value is not None:
                    part.feeds[port] = self.feed_of(key, value)
        if block.sampled:
            part.clock = self._clock(path, block)

    def _clock(self, path: str, block: Block) -> int:
        netlist, timing = self.job.netlist, {}
        for name in ("period", "start"):
            assert isinstance(block.declared[name], Timing)
            with within(key := f"{path}.{name}"):
                netlist.structural.add(key)
                value = self.job.chosen(key, block.scope[name])
                if value is None:
                    netlist.assumed_period.append(path)
                    if self.job.dt is None:
                        raise DiagramError("needs a value, because the run has no dt for it to default to")
                number = self.known("dt" if value is None else value)
                if number.shape:
                    raise DiagramError("must be one number. Use a block for each clock")
                (Parameter(above=0) if name == "period" else Parameter(at_least=0)).check(number)
                timing[name] = float(number)
        return netlist.clocks.setdefault((timing["period"], timing["start"]), len(netlist.clocks))

    def controls(self, name: str) -> dict[str, list[Feed]]:
        found: dict[str, list[Feed]] = {}
        if self.outside:
            scope, own_name = self.outside
            found = {k: list(map(self._entered, feeds)) for k, feeds in scope.controls(own_name).items()}
        for control in CONTROLS:
            if f"{name}.{control}" in self.diagram.wires:
                found.setdefault(control, []).append(self.wire(name, control))
        return found

    def wire(self, name: str, port: str) -> Feed:
        key = f"{name}.{port}"
        if key not in self.diagram.wires:
            raise DiagramError(f"the input {self.prefix}{key} is not wired. Connect an output to it")
        if key in self.resolving:
            raise DiagramError(f"{self.prefix}{key} is fed only by itself. Put a block in that loop")
        self.resolving.add(key)
        feed = self.source(self.diagram.wires[key])
        self.resolving.remove(key)
        return feed

    def source(self, address: Address) -> Feed:
        name, _, port = address.path.partition(".")
        if self.outside and not port:
            scope, own_name = self.outside
            feed = self._entered(scope.wire(own_name, name))
        elif name in self.inner:
            inner = self.inner[name]
            with within(f"{self.prefix}{address}"):
                feed = inner.source(
                    inner.diagram.output(port if "." in port else inner.diagram.outputs[port])
                )
            feed = feed.then(Leave(inner.copies)) if self.blocks[name].n else feed
        else:
            feed = Feed(self.prefix + name, port)
        return feed.then(*map(Pick, address.keys)) if address.keys else feed

    def _entered(self, feed: Feed) -> Feed:
        assert self.outside
        outer = self.outside[0].copies
        is_sparse = feed.path is None and isinstance(self.job.netlist.values[feed.name], Sparse)
        return feed if is_sparse or outer == self.copies else feed.then(Enter(outer, self.copies[-1]))

    def _definition(self, name: str) -> tuple[_Scope, Any]:
        """A parameter's value, and the scope that it is written in."""
        key, scope, value = self.prefix + name, self, self.diagram.parameters[name]
        if self.outside:
            around, own_name = self.outside
            given = around.blocks[own_name].given
            if name in given or key in self.job.changes:
                scope, value = around, given.get(name)
        return scope, self.job.chosen(key, value)

    def _is_wired(self, name: str) -> bool:
        return bool(self.outside and f"{self.outside[1]}.{name}" in self.outside[0].diagram.wires)

    def _guarded(self, name: str, resolve: Any) -> Any:
        if name in self.resolving:
            raise DiagramError("is defined in terms of itself")
        self.resolving.add(name)
        with within(f"parameter '{self.prefix}{name}'"):
            result = resolve()
        self.resolving.remove(name)
        return result

    def parameter(self, name: str) -> Feed:
        def resolve() -> Feed:
            if self.outside and self._is_wired(name):
                return self._entered(self.outside[0].wire(self.outside[1], name))
            scope, value = self._definition(name)
            feed = scope.feed_of(self.prefix + name, value)
            return feed if scope is self else self._entered(feed)

        if name not in self.bound:
            self.bound[name] = self._guarded(name, resolve)
        return self.bound[name]

    def feed_of(self, key: str, value: Value) -> Feed:
        netlist = self.job.netlist
        if not isinstance(value, str):
            netlist.values[key] = self.job.numbers(value, self.known)
            return Feed(None, key)
        expression = parse(value)
        names = expression.names_among(self.diagram.parameters)
        if expression.text in names:
            return self.parameter(names[expression.text])
        known = [
            (m, float(self._known_parameter(names[m]).flat[0]))
            for m in sorted(expression.whole_names & names.keys())
        ]
        free = {mention: name for mention, name in names.items() if mention not in expression.whole_names}
        block = _Formula(text=value, known=tuple(known), names=tuple(free))
        feeds = {f"${mention}": self.parameter(name) for mention, name in free.items()}
        netlist.parts[key] = Part(key, block, self.copies, feeds, wired=set(feeds))
        return Feed(key, "y")

    def known(self, value: Value) -> Array:
        """A value that is needed now, because it fixes a shape or a clock."""
        if not isinstance(value, str):
            numbers = self.job.numbers(value, self.known)
            return numbers.entries if isinstance(numbers, Sparse) else numbers
        expression, parameters = parse(value), self.diagram.parameters
        if "dt" in expression.mentions and "dt" not in parameters and self.job.dt is None:
            raise DiagramError("uses dt, but the run has none. Give the run a dt")
        names = expression.names_among([*parameters, "dt"]).values()
        return expression.number(
            {n: self._known_parameter(n) if n in parameters else self.job.dt for n in names}
        )

    def _known_parameter(self, name: str) -> Array:
        def resolve() -> Array:
            if self._is_wired(name):
                raise DiagramError("fixes a shape or a clock, so it cannot be wired")
            scope, value = self._definition(name)
            return scope.known(value)

        self.job.netlist.structural.add(self.prefix + name)
        if name not in self.known_values:
            self.known_values[name] = self._guarded(name, resolve)
        return self.known_values[name]
