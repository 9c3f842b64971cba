"""Machine code for one assignment."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Protocol

import numpy as np

from ..expr import Expr, Role, Shape, Variable, is_constant
from ..layout import ALIGNMENT, WORD, Layout, round_up
from ..movement import dense_strides, unspread
from ..program import Append, Assign, Effect, Put, Store
from .code import TYPES, Code, Pointer, Value
from .fusion import Fusion, Stage
from .loops import Cursor, Sink, write_loop
from .operations import combine, operate
from .places import Place, append


class Storage(Protocol):
    """The function that an assignment is part of, which knows where variables are kept."""

    code: Code
    layout: Layout

    def read(self, variable: Variable) -> Value: ...
    def write(self, variable: Variable, value: Value) -> None: ...
    def locate(self, leaf: Expr) -> Place | None: ...
    def temporary(self, offset: int, size: int, element: str) -> Pointer: ...


class AssignmentWriter:
    def __init__(self, storage: Storage, statement: Assign, *, is_repeated: bool) -> None:
        self.storage, self.code, self.layout = storage, storage.code, storage.layout
        self.is_small = storage.layout.is_small
        self.statement, self.is_repeated = statement, is_repeated
        self.fusion = Fusion(statement, self.is_small)
        self.values: dict[Expr, Value] = {}
        self.places: dict[Expr, Place] = {}
        # What has to be in memory anyway is built where it is going, if the old value there is not needed.
        reads, stores = set(statement.reads), (e for e in statement.effects if isinstance(e, Store))
        self.destinations = {
            e.value: e.target for e in stores if e.target not in reads and not self.is_small(e.target)
        }
        self.bytes_used = 0
        self.code.workspace = lambda count: self._allocate((count,), float, None).pointer

    def write(self) -> None:
        fusion = self.fusion
        large = [effect for effect in self.statement.effects if fusion.is_large_effect(effect)]
        late = [effect for effect in large if not fusion.read_askew.isdisjoint(effect.targets)]
        for rank in sorted({0, *fusion.stages}, reverse=True):
            self._write_stage(fusion.stages[rank], large if rank == 0 else [], late)
        small = [effect for effect in self.statement.effects if not fusion.is_large_effect(effect)]
        operands = [[self.value(formula) for formula in effect.formulas] for effect in small]
        for effect in late:
            self._loop(effect.formulas[0].shape, [], [partial(self._perform, effect)], effect.formulas)
        for effect, values in zip(small, operands, strict=True):
            self._perform_small(effect, *values)

    def value(self, expr: Expr) -> Value:
        """A small array, flattened into one vector."""
        if expr not in self.values:
            if isinstance(expr, Variable):
                self.values[expr] = self.storage.read(expr)
            elif expr.op == "constant":
                self.values[expr] = self.code.table(expr.attr.flat, TYPES[expr.kind])
            else:
                self.values[expr] = self.places[expr].load(expr.shape)
        return self.values[expr]

    def place(self, expr: Expr) -> Place:
        if expr not in self.places:
            if expr.op == "view" and not self.is_small(expr):
                place: Place | None = self.place(expr.args[0]).part(expr.attr, expr.ndim)
            else:
                place = None if expr.args else self.storage.locate(expr)
            if place is None:
                place = self._allocate(expr.shape, expr.kind, None)
                place.store(expr.shape, self.value(expr))
            self.places[expr] = place
        return self.places[expr]

    def _allocate(self, shape: Shape, kind: type, lane: int | None) -> Place:
        strides, length = self.layout.arrange(shape, lane)
        offset, size = self.bytes_used, length * WORD
        self.bytes_used = round_up(offset + size, ALIGNMENT)
        return Place(self.storage.temporary(offset, size, TYPES[kind]), strides, lane)

    def _keep(self, expr: Expr) -> Place:
        if expr in self.destinations:
            return self.place(self.destinations[expr])
        return self._allocate(expr.shape, expr.kind, self.layout.lane_axis(expr.shape))

    def _write_stage(self, stage: Stage, effects: list[Effect], late: list[Effect]) -> None:
        for expr in stage.singles:
            if expr.op == "routine":
                self._call_routine(expr)
            else:
                self.values[expr] = self._compute_small(expr).spread(expr.size)
        sinks: dict[Shape, list[Sink]] = defaultdict(list)
        inputs: dict[Shape, list[Expr]] = defaultdict(list)
        kept: dict[Expr, Place] = {}

        def copy(expr: Expr, place: Place) -> None:
            sinks[expr.shape].append(lambda cursor: cursor.store(place, cursor.get(expr)))
            inputs[expr.shape].append(expr)

        for shape, members in stage.loops.items():
            for expr in members:
                if expr.op in ("reduce", "dot"):
                    lane, axis = self.layout.lane_axis(shape), expr.attr[1]
                    along = lane - (lane > axis) if lane != axis else None
                    if along is None and not self.is_small(expr):
                        along = self.layout.lane_axis(expr.shape)
                    self.places[expr] = self._allocate(expr.shape, expr.kind, along)
                elif expr in self.fusion.in_memory:
                    copy(expr, kept.setdefault(expr, self._keep(expr)))
        for expr in stage.assemblies:
            kept[expr] = whole = self._keep(expr)
            for piece, part in zip(expr.args, expr.attr, strict=True):
                if self.is_small(piece):
                    whole.part(part, piece.ndim).store(piece.shape, self.value(piece))
                else:
                    copy(piece, whole.part(part, piece.ndim))
        for effect in effects:
            if self.places.get(effect.formulas[0]) is self.places.get(effect.targets[0], ()):
                continue  # It has been computed in place.
            if effect in late:
                for formula in filter(np.ndim, effect.formulas):
                    copy(formula, kept.setdefault(formula, self._keep(formula)))
            else:
                sinks[effect.formulas[0].shape].append(partial(self._perform, effect))
                inputs[effect.formulas[0].shape].extend(effect.formulas)
        for shape in {**stage.loops, **sinks}:
            self._loop(shape, stage.loops.get(shape, []), sinks[shape], inputs[shape])
        self.places.update(kept)

    def _loop(self, shape: Shape, members: list[Expr], sinks: list[Sink], inputs: Sequence[Expr]) -> None:
        # Whatever the loop needs from outside is fetched before it, once.
        own = set(members)
        for expr in (*(arg for member in members for arg in member.args), *inputs):
            if expr not in own:
                behind = unspread(expr)
                _ = self.place(expr) if behind.shape else self.value(behind)
        for expr in members:
            if expr.op == "take":
                self.place(expr.args[0])
        write_loop(self, shape, self.layout.lane_axis(shape), members, sinks, inputs)

    def _target(self, variable: Variable) -> Place:
        place = self.storage.locate(variable)
        assert place is not None
        return place

    def _row(self, effect: Put, row: Value) -> Place:
        axis = effect.target.row_axis or 0
        return self._target(effect.target).at_row(axis, row, effect.target.shape[axis]).without(axis)

    def _perform(self, effect: Effect, cursor: Cursor) -> None:
        values = [cursor.get(formula) for formula in effect.formulas]
        match effect:
            case Store():
                cursor.assign(self._target(effect.target), effect.value)
            case Put():
                mask = None if is_constant(effect.mask, True) else values[2]
                cursor.store(self._row(effect, values[1]), values[0], mask)
            case Append():
                mask = cursor.inside(values[0].spread(self.code.width))
                assert mask is not None
                entries = [cursor.positions(effect.mask.shape), *values[1:]]
                append(effect, [self._target(target) for target in effect.targets], mask, entries)

    def _perform_small(self, effect: Effect, *values: Value) -> None:
        match effect:
            case Store():
                self.storage.write(effect.target, values[0])
            case Put():
                mask = None if is_constant(effect.mask, True) else values[2]
                self._row(effect, values[1]).store(effect.value.shape, values[0], mask)
            case Append():
                entries = [self.code.table(range(effect.mask.size), "i64"), *values[1:]]
                append(effect, [self._target(target) for target in effect.targets], values[0], entries)

    def _compute_small(self, expr: Expr) -> Value:
        first = expr.args[0]
        match expr.op:
            case "view" if self.is_small(first) and getattr(first, "role", None) is not Role.PARAMETER:
                return self.value(first).shuffle(expr.attr.positions(first.shape, expr.shape).flat)
            case "view":
                return self.place(first).part(expr.attr, expr.ndim).load(expr.shape)
            case "take":
                part, axis = expr.attr
                moved = self.place(first).at_row(axis, self.value(expr.args[1]), first.shape[axis])
                return moved.part(part, expr.ndim).load(expr.shape)
            case "assemble":
                return self._assemble_small(expr)
            case "reduce" | "dot":
                op, axis = expr.attr
                terms = (
                    self.value(first) * self.value(expr.args[1]) if expr.op == "dot" else self.value(first)
                )
                groups = np.moveaxis(np.arange(first.size).reshape(first.shape), axis, 0)
                return combine(op, terms, groups.reshape(first.shape[axis], -1))
        return operate(expr, [self.value(arg) for arg in expr.args])

    def _assemble_small(self, expr: Expr) -> Value:
        if expr.size == 1:
            return self.value(expr.args[0])
        whole = self.code.undefined(TYPES[expr.kind], expr.size)
        for piece, part in zip(expr.args, expr.attr, strict=True):
            targets = part.positions(expr.shape, piece.shape).ravel()
            if piece.size == 1:
                whole = whole.inserted(self.value(piece), int(targets[0]))
                continue
            placed, blend = np.zeros(expr.size, int), np.arange(expr.size)
            placed[targets] = np.arange(piece.size)
            blend[targets] += expr.size
            whole = whole.shuffle(blend, self.value(piece).shuffle(placed))
        return whole

    def _dense(self, expr: Expr, rank: int) -> Place:
        """A place for `expr` in which the last `rank` axes are dense."""
        place, core = self.place(expr), expr.shape[expr.ndim - rank :]
        pairs = zip(place.strides[expr.ndim - rank :], dense_strides(core), core, strict=True)
        if all(stride == dense or length == 1 for stride, dense, length in pairs):
            return place
        copy = self._allocate(expr.shape, expr.kind, None)
        if self.is_small(expr):
            copy.store(expr.shape, self.value(expr))
        else:
            self._loop(expr.shape, [], [lambda cursor: cursor.store(copy, cursor.get(expr))], [expr])
        return copy

    def _call_routine(self, expr: Expr) -> None:
        routine = expr.attr
        operands = list(map(self._dense, expr.args, routine.ranks))
        in_place = (
            self.statement.is_in_place and self.statement.formulas[0] is expr and not self.is_small(expr)
        )
        if in_place:
            self.places[expr] = operands[0]
        elif expr.ndim == 1:
            self.places[expr] = self._keep(expr)
        else:
            self.places[expr] = self._allocate(expr.shape, float, None)
        ranks, places = (len(routine.shape), *routine.ranks), (self.places[expr], *operands)
        with ExitStack() as loops:
            index = [loops.enter_context(self.code.range(n)) for n in routine.copies(expr)]
            pointers = []
            for place, rank in zip(places, ranks, strict=True):
                pointer = place.pointer
                for i, stride in zip(index, place.strides[: len(place.strides) - rank], strict=False):
                    pointer += i * stride
                pointers.append(pointer)
            routine.emit(self.code, *pointers)
