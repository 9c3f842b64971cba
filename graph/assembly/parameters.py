"""Gives each value in a diagram its place in the netlist: as numbers, or as a formula over others."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...compiler.expr import Array, as_expr
from ...errors import DiagramError, within
from ..block import Block, Declarations, Rules
from ..data.readers import Data
from ..declarations import REQUIRED, Option, Output, Parameter
from ..feeds import Feed
from ..language.expressions import Expression, parse, spellings
from ..netlist import Netlist, Part
from ..values import FromFile, Random, Sparse, Value, frozen_value, numbers_of
from .scopes import Scope


class Formula(Block, listed=False):
    """A parameter that is given as an expression."""

    text = Option()
    known = Option("The names that are needed before tracing, each with its shape and numbers.", kind=Any)
    names = Option(kind=tuple[str, ...])
    y = Output()
    whole = has_users_formulas = True

    def more_declarations(self) -> Declarations:
        return {f"${name}": Parameter(may_be_infinite=True, may_be_sparse=True) for name in self.names}

    def equations(self) -> Rules:
        values = {name: self.scope[f"${name}"] for name in self.names}
        values |= {name: as_expr(np.frombuffer(data).reshape(shape)) for name, shape, data in self.known}
        return {"y": parse(self.text).evaluate(values)}


class Job:
    """What all the levels of one diagram share."""

    def __init__(self, dt: float | None, changes: Mapping[str, Any]) -> None:
        self.dt, self.changes = dt, changes
        self.netlist = Netlist(clocks={(dt, 0.0): 0} if dt else {})
        self.files: dict[FromFile, Data] = {}
        # The sampling rates of the sound files that each value or formula is made from.
        self.rates: dict[str, set[int]] = {}
        # Whether it has read anything that can change while the diagram does not: a file, or a user's array.
        self.is_volatile = False

    def chosen(self, name: str, value: Any) -> Any:
        """The value of a parameter: the caller's, if there is one."""
        self.netlist.settable[name] = None
        return self.frozen(self.changes.get(name, value))

    def frozen(self, value: Any) -> Any:
        if value is None or value is REQUIRED:
            return value
        own = frozen_value(value)
        self.is_volatile |= own is not value and not isinstance(value, (int, str))
        return own

    def read(self, file: FromFile) -> Data:
        if file not in self.files:
            self.files[file], self.is_volatile = file.read(), True
        return self.files[file]

    def rates_of(self, feeds: Iterable[Feed]) -> set[int]:
        return {rate for feed in feeds for rate in self.rates.get(feed.path or feed.name, ())}


class Parameters:
    """The parameters of one scope. Each is bound to a feed, and some must also be known at once."""

    def __init__(self, job: Job, scope: Scope, around: Parameters | None = None) -> None:
        self.job, self.scope, self.around = job, scope, around
        self._feeds: dict[str, Feed] = {}
        self._known: dict[str, Array] = {}

    def bind_all(self) -> None:
        for first in self.scope.diagram.parameters:
            for name in self._in_order(first, self._feeds):
                with within(f"parameter '{self.scope.prefix}{name}'"):
                    self._feeds[name] = self._bound(name)

    def feed_of(self, key: str, value: Value, path: str | None = None) -> Feed:
        """The feed of the parameter `key`, written in this scope. A formula for it is the part `path`."""
        netlist = self.job.netlist
        if not isinstance(value, str):
            netlist.values[key] = self._numbers(value)
            if isinstance(value, FromFile) and (rate := self.job.read(value).rate):
                self.job.rates[key], netlist.sound_rates[key] = {rate}, rate
                netlist.structural.add(key)
            return Feed(None, key)
        expression = parse(value)
        names = self._names_in(expression)
        fixed = {m: self._known_parameter(n) for m, n in names.items() if self._is_fixed(expression, m, n)}
        feeds = {f"${mention}": self._feeds[name] for mention, name in names.items() if mention not in fixed}
        if f"${expression.text}" in feeds:
            return feeds[f"${expression.text}"]
        block = Formula(
            text=value,
            known=tuple((mention, number.shape, number.tobytes()) for mention, number in fixed.items()),
            names=tuple(mention for mention in names if mention not in fixed),
        )
        path = path or key
        netlist.parts[path] = Part(path, block, self.scope.copies, feeds, wired=set(feeds))
        self.job.rates[path] = self.job.rates_of(feeds.values())
        return Feed(path, "y")

    def known(self, value: Value) -> Array:
        """A value that is needed now, because it fixes a shape or a clock."""
        if isinstance(value, str):
            names = self._names_in(expression := parse(value))
            return expression.number({m: self._known_parameter(name) for m, name in names.items()})
        numbers = self._numbers(value)
        if isinstance(numbers, Sparse):
            raise DiagramError("fixes a shape or a clock, so it cannot be a sparse matrix")
        return numbers

    def _numbers(self, value: Value) -> Array | Sparse:
        return self.job.read(value).numbers if isinstance(value, FromFile) else numbers_of(value, self.known)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {"dt": "dt"} | spellings(self.scope.diagram.parameters)

    def _names_in(self, expression: Expression) -> dict[str, str]:
        return expression.names_in(self._spellings)

    def _is_fixed(self, expression: Expression, mention: str, name: str) -> bool:
        return mention in expression.whole_names or name not in self.scope.diagram.parameters

    def _wire_to(self, name: str) -> str | None:
        around, key = self.scope.around, f"{self.scope.name}.{name}"
        return key if around and key in around.diagram.wires else None

    def _definition(self, name: str) -> tuple[Parameters, Any]:
        """Where a parameter's value is written, here or in the diagram around, and that value."""
        key, place, value = self.scope.prefix + name, self, self.scope.diagram.parameters[name]
        if self.around:
            given = self.around.scope.blocks[self.scope.name].given
            if name in given or key in self.job.changes:
                place, value = self.around, given.get(name)
        value = self.job.chosen(key, value)
        if value is None:
            raise DiagramError("needs a value")
        return place, value

    def _bound(self, name: str) -> Feed:
        if self.around and (key := self._wire_to(name)):
            return self.around.scope.wire(key).then(*self.scope.way_in)
        place, value = self._definition(name)
        key = self.scope.prefix + name
        # A block may have the name of a parameter, and each needs a part of its own.
        feed = place.feed_of(key, value, f"{key} (parameter)" if name in self.scope.blocks else key)
        is_sparse = feed.path is None and isinstance(self.job.netlist.values[feed.name], Sparse)
        return feed if place is self or is_sparse else feed.then(*self.scope.way_in)

    def _known_parameter(self, wanted: str) -> Array:
        if wanted not in self.scope.diagram.parameters:
            if self.job.dt is None:
                raise DiagramError("uses dt, but the run has none. Give the run a dt")
            return np.array(self.job.dt)
        for name in self._in_order(wanted, self._known):
            self.job.netlist.structural.add(key := self.scope.prefix + name)
            with within(f"parameter '{key}'"):
                if self._wire_to(name):
                    raise DiagramError("fixes a shape or a clock, so it cannot be wired")
                place, value = self._definition(name)
                self._known[name] = number = place.known(value)
                if place is not self and self.scope.way_in and number.shape[:1] == self.scope.copies[-1:]:
                    raise DiagramError("fixes a shape or a clock, so it cannot be dealt out to copies")
        return self._known[wanted]

    def _needs(self, name: str) -> Iterator[str]:
        """The parameters of this scope that one's value mentions."""
        if self._wire_to(name):
            return iter(())
        with within(f"parameter '{self.scope.prefix}{name}'"):
            place, value = self._definition(name)
            texts = [value] if isinstance(value, str) else value.texts if isinstance(value, Random) else []
            names = [n for text in texts if place is self for n in self._names_in(parse(text)).values()]
        return (name for name in names if name in self.scope.diagram.parameters)

    def _in_order(self, last: str, done: Container[str]) -> Iterator[str]:
        """`last`, after all that it needs, without recursion. The caller adds each to `done`."""
        waiting = {} if last in done else {last: self._needs(last)}
        while waiting:
            name, needs = waiting.popitem()
            need = next((need for need in needs if need not in done), None)
            if need is None:
                yield name
                continue
            waiting[name] = needs
            if need in waiting:
                ring = [*list(waiting)[list(waiting).index(need) :][:20], need]
                raise DiagramError(
                    f"parameter '{self.scope.prefix}{need}' is defined in a circle: {' -> '.join(ring)}"
                )
            waiting[need] = self._needs(need)
