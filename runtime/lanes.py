"""A machine's memory as the host sees it: a value for each member and copy, however they are tiled."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..compiler.expr import Array, Role, Variable
from ..compiler.machine import Machine
from ..errors import DiagramError
from ..graph.memory import check_fits
from .blueprint import Build
from .inputs import Evaluator, Inputs, following
from .kernel.rings import Ring


def largest(array: Array) -> Any:
    """Several times quicker than `max` on the few numbers that the host looks at after every slice."""
    return array.item(array.argmax() if array.size > 1 else 0)


def smallest(array: Array) -> Any:
    return array.item(array.argmin() if array.size > 1 else 0)


class Lanes:
    """Lane `member * copies + copy` runs that copy of that member. Spare lanes repeat the last one."""

    def __init__(self, build: Build, inputs: Inputs) -> None:
        blueprint = inputs.blueprint
        self.blueprint, self.build, self.inputs, self.members = blueprint, build, inputs, inputs.members
        self.count, self.width = inputs.members * blueprint.copies, blueprint.manner.lanes or 1
        self.widened = build.executable.widened
        tiles, layout = -(-self.count // self.width), build.executable.layout
        check_fits(
            "this run", tiles * layout.state_bytes + sum(layout.sizes.values()), "Make the diagram smaller"
        )
        self.machine = Machine(build.executable, tiles)
        narrow = {wide: variable for variable, wide in self.widened.items()}
        self.variables = {narrow.get(variable, variable): None for variable in build.executable.variables}
        self._tiled: dict[Variable, Array] = {}
        self._loads: dict[tuple[Role, Variable | None], tuple[list[Variable], Evaluator]] = {}

    def tiled(self, variable: Variable) -> Array:
        """Its memory, with axes for tiles and lanes first. Each has length 1 where the value is shared."""
        if variable not in self._tiled:
            wide = self.widened.get(variable)
            self._tiled[variable] = self.machine[variable][:, None] if wide is None else self.machine[wide]
        return self._tiled[variable]

    def read(self, variable: Variable) -> Array:
        """A copy of the value in each lane."""
        tiled = np.broadcast_to(self.tiled(variable), (self.machine.tiles, self.width, *variable.shape))
        return np.array(tiled).reshape(self.machine.tiles * self.width, *variable.shape)[: self.count]

    def read_whole(self, variable: Variable, lanes: Array | None = None) -> Array:
        """Of a single run: its value, or else that in `lanes`, in the shape that the diagram gives it."""
        lanes, axis = self.read(variable) if lanes is None else lanes, self.blueprint.source_of(variable)[1]
        if axis is None:
            return lanes[0, ...]
        return np.moveaxis(np.broadcast_to(lanes, (self.count, *lanes.shape[1:])), 0, axis)

    def write(self, variable: Variable, lanes: Array) -> None:
        """`lanes` has a first axis with a value for each lane, or one for all."""
        tiled = self.tiled(variable)
        if len(lanes) == 1:
            tiled[...] = lanes[0]
        else:
            if spare := self.machine.tiles * self.width - self.count:
                lanes = np.concatenate([lanes, np.repeat(lanes[-1:], spare, axis=0)])
            tiled[...] = lanes.reshape(self.machine.tiles, self.width, *variable.shape)[
                : len(tiled), : tiled.shape[1]
            ]

    def write_whole(self, variable: Variable, value: Array) -> None:
        """`value` has a first axis of members or of 1, and then the shape that the diagram gives it."""
        axis = self.blueprint.source_of(variable)[1]
        if axis is not None or len(value) > 1:
            value = value[:, None] if axis is None else np.moveaxis(value, axis + 1, 1)
            value = np.broadcast_to(value, (self.members, self.blueprint.copies, *variable.shape))
            value = value.reshape(self.count, *variable.shape)
        self.write(variable, value)

    def load(self, role: Role, changed: Variable | None = None) -> None:
        """Give parameters their values, or states their first ones: all, or those that follow from one."""
        if (role, changed) not in self._loads:
            sources = ((v, self.blueprint.source_of(v)[0]) for v in self.variables if v.role is role)
            every = [(variable, formula) for variable, formula in sources if formula is not None]
            chosen = dict(every[i] for i in following([formula for _, formula in every], changed))
            self._loads[role, changed] = list(chosen), self.inputs.evaluator(list(chosen.values()))
        variables, evaluate = self._loads[role, changed]
        for variable, value in zip(variables, evaluate(), strict=True):
            self.write_whole(variable, value)

    def states(self) -> dict[str, Array]:
        """Every state by name, with a first axis of lanes, or of 1 if they agree."""
        found = {}
        for variable in self.variables:
            if variable.role is Role.STATE:
                tiled = self.tiled(variable)
                agree = tiled.shape[1] == 1 and (tiled == tiled[:1]).all()
                found[variable.name] = tiled[0].copy() if agree else self.read(variable)
        return found

    def adopt(self, states: Mapping[str, Array]) -> None:
        """Take over the states of the same names. A ring may have had another capacity."""
        taken, rings = {}, self.build.timeline.rings.all
        # The blocks' own states go first, so that a refusal names one of them.
        for variable in sorted(self.variables, key=lambda variable: variable.origin is None):
            if variable.role is Role.STATE and variable.name in states:
                value = states[variable.name]
                if ring := ring_of(variable, rings):
                    value = resized(value, states[ring.count.name], ring.capacity)
                if value.shape[1:] != variable.shape or len(value) not in (1, self.count):
                    raise DiagramError(
                        f"the state {variable.name} would change its shape. Call reset() first"
                    )
                taken[variable] = value
        for variable, value in taken.items():
            self.write(variable, value)

    def logged_events(self, port: str) -> tuple[Array, ...] | None:
        """The events that no run has taken yet: their positions through all lanes, times and sizes."""
        log, machine = self.build.timeline.recorder.logs[port], self.machine
        counts = machine[log.count]
        if not (most := largest(counts)):
            return None
        tile, entry = np.nonzero(np.arange(most) < counts[:, None])
        positions = machine[log.positions][tile, entry] + tile * self.width * log.formula.size
        return positions, machine[log.times][tile, entry], machine[log.sizes][tile, entry]


def ring_of(variable: Variable, rings: Iterable[Ring]) -> Ring | None:
    """The ring that a variable is a column of."""
    if variable.row_axis is None:
        return None
    return next((ring for ring in rings if variable.name.startswith(f"{ring.name} ")), None)


def resized(column: Array, count: Array, capacity: int) -> Array:
    """A ring's column with another capacity. Its rows lie on the axis after those of `count`.

    Entries that were lost read as the oldest one left, which keeps a column of times in order.
    """
    axis, rows = count.ndim, column.shape[count.ndim]
    if rows == capacity:
        return column
    count = count[..., None]
    entries = count - 1 - (count - 1 - np.arange(capacity)) % capacity
    sources = np.where(entries < 0, entries, np.maximum(entries, count - rows)) % rows
    return np.take_along_axis(column, sources[..., *[None] * (column.ndim - axis - 1)], axis)
