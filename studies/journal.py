"""Keeps the finished batches of a sweep on disk, so that it can resume."""

from __future__ import annotations

import hashlib
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from functools import partial
from numbers import Number
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any

import numpy as np

from ..compiler.expr import Array, Expr, Variable, walk
from ..compiler.routine import HostFunction
from ..errors import DiagramError
from ..runtime.archive import Header, read_archive, write_archive
from ..runtime.identity import Facts, digest, facts_of, text_of
from ..scope.events import Events
from ..scope.export import check_format
from ..scope.result import Result, Statistics
from ..writing import check_writable
from .batches import Job, Outcome
from .plan import Plan
from .summary import Summary, Tally, check_suffix

LATEST = Header("part of a Blockwire sweep", 1)
EVENT_COLUMNS = ("t", "index", "size", "member")


class Sweep(Header):
    facts: dict[str, str]


class Part(Header):
    """An Outcome, but for its arrays. Each tally is listed by its start and span."""

    start: int
    count: int
    signals: list[str]
    tallies: dict[str, list[tuple[int, int]]]
    events: dict[str, tuple[int, ...]]
    failures: dict[int, str]
    statistics: Statistics | None


class Journal:
    """A folder beside the result's file, with a file for each batch. It goes once the result is saved."""

    def __init__(self, out: str | os.PathLike[str], plan: Plan) -> None:
        self.out, self.folder = out, Path(f"{os.fspath(out)}.parts")
        self.about = self.folder / "sweep.npz"
        if plan.groups[0].job.is_summary:
            check_suffix(out)
        else:
            check_format(out)
        check_writable(out)
        facts = _facts(plan)
        if self.about.exists() or self._parts():
            try:
                problem = facts.differences(read_archive(self.about, Sweep, LATEST)[0].facts)
            except DiagramError as error:
                problem = f"{self.about.name}: {error}"
            if problem:
                raise DiagramError(
                    f"{self.folder} holds part of another sweep: {problem}. Delete it, or write elsewhere"
                )
            return
        try:
            self.folder.mkdir(exist_ok=True)
        except OSError as error:
            raise DiagramError(f"cannot make the folder {self.folder}: {error.strerror}") from None
        write_archive(self.about, Sweep(LATEST.format, LATEST.version, facts.texts), {})

    def _parts(self) -> list[Path]:
        return sorted(self.folder.glob("from-*.npz"))

    def write(self, outcome: Outcome) -> None:
        arrays = {f"signal {name}": rows for name, rows in outcome.signals.items()}
        for name, tallies in outcome.tallies.items():
            for tally in tallies:
                arrays |= {
                    f"{field} {tally.start} {name}": getattr(tally, field) for field in Tally._fields[2:]
                }
        for name, events in outcome.events.items():
            arrays |= {f"event {column} {name}": getattr(events, column) for column in EVENT_COLUMNS}
        part = Part(
            LATEST.format,
            LATEST.version,
            outcome.start,
            outcome.count,
            list(outcome.signals),
            {name: [(t.start, t.span) for t in tallies] for name, tallies in outcome.tallies.items()},
            {name: events.shape for name, events in outcome.events.items()},
            outcome.failures,
            outcome.statistics,
        )
        write_archive(self.folder / f"from-{outcome.start:012}.npz", part, arrays)

    def earlier(self) -> Iterator[Outcome]:
        """What earlier attempts finished. A part that is damaged is dropped, and so is run again."""
        reached = 0
        for path in self._parts():
            try:
                outcome = _outcome(*read_archive(path, Part, LATEST))
            except (DiagramError, KeyError):
                outcome = None
            # Parts overlap only if two attempts ran at once.
            if outcome is None or outcome.start < reached:
                path.unlink()
            else:
                reached = outcome.start + outcome.count
                yield outcome

    def finish(self, result: Result | Summary) -> None:
        result.save(self.out)
        if isinstance(result, Result):
            result.path = Path(self.out)
        # The hidden files are those that a killed process was writing.
        for path in (*self._parts(), *self.folder.glob(".*.npz"), self.about):
            path.unlink(missing_ok=True)
        with suppress(OSError):  # Whatever else is in there is not ours to delete.
            self.folder.rmdir()


def _outcome(part: Part, arrays: dict[str, Array]) -> Outcome:
    def tally(name: str, start: int, span: int) -> Tally:
        return Tally(start, span, *(arrays[f"{field} {start} {name}"] for field in Tally._fields[2:]))

    def events(name: str) -> Events:
        return Events(shape=part.events[name], **{c: arrays[f"event {c} {name}"] for c in EVENT_COLUMNS})

    return Outcome(
        part.start,
        part.count,
        {name: arrays[f"signal {name}"] for name in part.signals},
        {name: [tally(name, *place) for place in places] for name, places in part.tallies.items()},
        {name: events(name) for name in part.events},
        part.failures,
        part.statistics,
    )


def _facts(plan: Plan) -> Facts:
    job, members = plan.groups[0].job, plan.members
    texts = {"the number of members": str(members.count), "keep": repr(job.keep)}
    for name, column in members.columns.items():
        is_plain = column.dtype != object
        numbers = column if is_plain else np.array([zlib.crc32(text_of(value).encode()) for value in column])
        texts[f"the list of {name}"] = text_of(numbers)
    for setting in fields(plan.settings):
        value = getattr(plan.settings, setting.name)
        plain = str(value) if isinstance(value, int) else getattr(value, "name", value)
        texts[f"the setting {setting.name}"] = text_of(plain)
    texts |= facts_of(plan.diagram, job.netlist, members.values(0)).texts
    derived = {
        "the code of the blocks": _hashed(_fingerprint(group.job) for group in plan.groups),
        "the numbers of other members": digest(
            *(numbers for group in plan.groups[1:] for numbers in group.job.netlist.numbers().values())
        ),
    }
    return Facts(texts | derived)


def _hashed(texts: Iterable[str]) -> str:
    return f"#{hashlib.blake2b(' '.join(texts).encode(), digest_size=8).hexdigest()}"


def _fingerprint(job: Job) -> str:
    """Changes when a block's Python code is edited to compute something else."""
    model = job.blueprint.whole
    hashes: dict[Expr, bytes] = {}
    for expr in walk(model.formulas):
        own = expr.name if isinstance(expr, Variable) else digest(expr.attr) if expr.op == "constant" else ""
        own = repr(expr.attr) if expr.op in ("view", "reduce", "take", "assemble", "dot") else own
        hashed = hashlib.blake2b(f"{expr.op} {expr.shape} {own}".encode(), digest_size=8)
        hashed.update(b"".join(hashes[arg] for arg in expr.args))
        hashes[expr] = hashed.digest()
    texts = sorted(hashes[formula].hex() for formula in model.formulas)
    # A function that cannot be traced leaves no formula to compare.
    called = {expr.attr.function for expr in hashes if isinstance(expr.attr, HostFunction)}
    return _hashed([*texts, *sorted(_hashed(_code_of(function, set())) for function in called)])


def _code_of(thing: Any, seen: set[int]) -> Iterator[str]:
    """A function's instructions, and the numbers and functions that it names in its own module."""
    parts: list[Any] = []
    if isinstance(thing, CodeType):
        yield f"{thing.co_code.hex()} {thing.co_names}"
        parts = list(thing.co_consts)
    elif isinstance(thing, FunctionType) and id(thing) not in seen:
        seen.add(id(thing))
        named = [thing.__globals__.get(name) for name in _names_in(thing.__code__)]
        parts = [thing.__code__, thing.__defaults__]
        parts += [n for n in named if not isinstance(n, FunctionType) or n.__module__ == thing.__module__]
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # It is still empty.
                parts.append(cell.cell_contents)
    elif isinstance(thing, partial):
        parts = [thing.func, *thing.args, *thing.keywords.values()]
    elif isinstance(thing, tuple):
        parts = list(thing)
    elif isinstance(thing, np.ndarray) and thing.dtype.kind in "biuf":
        yield digest(thing)
    elif isinstance(thing, Number | str | BuiltinFunctionType | np.ufunc):
        yield str(getattr(thing, "__name__", thing))
    elif callable(thing):
        # A wrapper, such as a Function block's or np.vectorize, or a method.
        parts = [getattr(thing, name) for name in ("function", "pyfunc", "__func__") if hasattr(thing, name)]
    for part in parts:
        yield from _code_of(part, seen)


def _names_in(code: CodeType) -> list[str]:
    inner = (name for part in code.co_consts if isinstance(part, CodeType) for name in _names_in(part))
    return [*code.co_names, *inner]
