"""Programs made ready to run, by the interpreter, as machine code, or partly each."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import passes
from .batch import batch_programs
from .expr import Expr, Variable
from .interpreter import Interpreted
from .layout import VECTORS_IN_REGISTERS, Layout, Parts
from .movement import row_tables
from .native.jit import Library, vector_width
from .native.module import write_module
from .packing import pack_scalars
from .program import (
    Assign,
    Body,
    Branch,
    Call,
    Host,
    Statement,
    assign,
    calls_host,
    statements_in,
    variables_of,
    written,
)
from .unrolling import unroll_small, unroll_tile

if TYPE_CHECKING:
    from .machine import Frame

Runnable = Callable[["Frame"], Any]
Observer = Callable[[Assign, dict[Expr, Any]], None]

# Each keeps the meaning of a program, so tests can switch any of them off.
OPTIONAL_PASSES = [
    passes.patch_products,
    passes.cache_products,
    passes.merge_assignments,
    passes.drop_dead_stores,
    passes.merge_assignments,
]


def _in_lanes(
    programs: passes.Programs, lanes: int, varying: Collection[Variable], *, compiled: bool
) -> tuple[passes.Programs, dict[Variable, Variable], Parts]:
    """The programs for a tile, the wide form of each variable, and the elements of short states."""
    elements: Parts = {}
    # Few lanes are in registers, where the code would only grow.
    if compiled and lanes > VECTORS_IN_REGISTERS * vector_width():
        programs, elements = unroll_tile(programs, set(varying))
    programs, wide = batch_programs(programs, lanes, [*varying, *elements])
    return programs, wide, {wide[element]: (wide[whole], i) for element, (whole, i) in elements.items()}


class Executable:
    """Named programs over common variables. It holds no state, so many machines can share it.

    Tiles differ in the `varying` variables. With `lanes`, each tile runs that many such copies.
    `keep` lists variables that need a place even if no program touches them.
    """

    def __init__(
        self,
        programs: Mapping[str, Body],
        *,
        compiled: bool = True,
        lanes: int | None = None,
        varying: Collection[Variable] = (),
        keep: Iterable[Variable] = (),
    ) -> None:
        programs = passes.expand_roots(programs)
        self.widened: dict[Variable, Variable] = {}
        elements: Parts = {}
        if lanes:
            programs, self.widened, elements = _in_lanes(programs, lanes, varying, compiled=compiled)
        elif compiled:
            programs, elements = unroll_small(programs)
        programs = passes.drop_lane_markers(programs)
        for optional in OPTIONAL_PASSES:
            programs = optional(programs)
        self.programs = passes.extract_host_calls(programs)

        # The interpreter gains nothing by packing, and it needs each block's own operations to name a fault.
        per_tile = {*varying, *self.widened.values()}
        to_run, packed = (
            pack_scalars(self.programs, {*per_tile, *elements}) if compiled else (self.programs, {})
        )

        statements = list(itertools.chain(*self.programs.values()))
        used = [*variables_of(statements), *(self.widened.get(v, v) for v in keep)]
        # As the caller knows them: whole where they were taken apart, and apart where they were packed.
        self.variables = dict.fromkeys(elements[v][0] if v in elements else v for v in used)
        nodes = (expr for s in statements_in(statements) if isinstance(s, Assign) for expr in s.nodes)
        self.layout = Layout(self.variables, per_tile, vector_width(), elements | packed, row_tables(nodes))
        self.library: Library | None = None
        self.source = ""
        self._fragments: dict[str, Body] | None = {} if compiled else None
        self._functions: dict[str, Callable[[int, int, int], None]] = {}

        native = {name: body for name, body in to_run.items() if compiled and not calls_host(body)}
        self.runnables = {
            name: self._native(name) if name in native else self._prepare(body)
            for name, body in to_run.items()
        }
        self.addresses: dict[str, int] = {}
        if self._fragments is not None:
            entries = native | self._fragments
            self.source = write_module(entries, self._fragments, self.layout)
            self.library = Library(self.source, self.layout.width)
            self._functions = {name: self.library.function(name) for name in entries}
            self.addresses = {name: self.library.address(name) for name in native}

    def observed(self, name: str, observer: Observer) -> Runnable:
        """A program that the interpreter runs whole, showing `observer` the value of every node."""
        return self._prepare(self.programs[name], observer)

    def _native(self, name: str) -> Runnable:
        return lambda frame: self._functions[name](*frame.addresses)

    def _prepare(self, body: Body, observer: Observer | None = None) -> Runnable:
        steps: list[Runnable] = []
        for on_host, run in itertools.groupby(body, lambda statement: calls_host([statement])):
            if on_host or observer or self._fragments is None:
                steps += [self._interpret(statement, observer) for statement in run]
            else:
                name = f"fragment {len(self._fragments)}"
                self._fragments[name] = tuple(run)
                steps.append(self._native(name))

        def run_all(frame: Frame) -> None:
            for step in steps:
                step(frame)

        return run_all

    def _interpret(self, statement: Statement, observer: Observer | None) -> Runnable:
        if isinstance(statement, Assign):
            run = Interpreted(statement)
            return (lambda frame: observer(statement, run(frame))) if observer else run
        if isinstance(statement, Host):
            return lambda frame: _call_host(statement, frame)
        inner = self._prepare(statement.body, observer)
        return inner if isinstance(statement, Call) else lambda frame: _branch(statement, inner, frame)


def _call_host(statement: Host, frame: Frame) -> None:
    results = statement.function(frame, *(frame[variable] for variable in statement.reads))
    for variable, result in zip(statement.writes, results, strict=True):
        frame[variable][...] = result


def _branch(statement: Branch, body: Runnable, frame: Frame) -> None:
    flag = frame[statement.flag]
    while flag:
        body(frame)
        if not statement.repeats:
            break


def assigning(result: Variable, formula: Expr, **options: Any) -> Executable:
    """One formula as the interpreted program "run". An algebraic loop needs a program to search in."""
    with written() as draft:
        assign({result: formula})
    return Executable({"run": draft.body}, compiled=False, **options)
