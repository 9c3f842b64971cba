"""What makes a sweep the one that it is, so that it resumes only from its own parts."""

from __future__ import annotations

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import fields
from itertools import groupby
from typing import Any

import numpy as np

from ..compiler.expr import Array, Expr, Variable, walk
from ..compiler.routines.routine import HostFunction
from ..compiler.tracing.surroundings import Surroundings
from ..errors import SimulationError
from ..runtime.identity import Facts, digest, facts_of, text_of
from .batches import Job, Outcome
from .equations import flat
from .plan import Plan

# A position in the sweep's order, and all that its member gave.
Sample = tuple[int, Array]
MOST_RERUN = 32
CODE = "the code of the blocks"


def facts_of_sweep(plan: Plan) -> Facts:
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
    read = _read_by_functions(plan)
    derived = read | {
        CODE: _hashed([read.get(CODE, ""), *(_fingerprint(group.job) for group in plan.groups)]),
        "the numbers of other members": digest(
            *(numbers for group in plan.groups[1:] for numbers in group.job.netlist.numbers().values())
        ),
    }
    return Facts(texts | derived)


def samples_of(plan: Plan, outcome: Outcome) -> list[Sample]:
    """A function that is not traced may read anything, so only running it again shows a change."""
    if not _untraced_calls(plan.job_at(outcome.start)):
        return []
    positions = _evenly(range(outcome.start, outcome.start + outcome.count))
    return [(p, _all_of(outcome, p - outcome.start, int(plan.order[p]))) for p in positions]


def first_unrepeatable(plan: Plan, samples: list[Sample]) -> int | None:
    """Runs some of the members again, and returns the first that gives other results."""
    for job, group in groupby(_evenly(samples), lambda sample: plan.job_at(sample[0])):
        positions, before = zip(*group, strict=True)
        batch = plan.batch(job, np.array(positions))
        rows = [(outcome, row) for outcome in job.run(batch) for row in range(outcome.count)]
        for (outcome, row), member, old in zip(rows, batch.members.tolist(), before, strict=True):
            new = _all_of(outcome, row, member)
            if new.shape != old.shape or not np.allclose(new, old, 1e-12, 0, equal_nan=True):
                return int(member)
    return None


def _evenly(items: Sequence[Any]) -> Sequence[Any]:
    return items[:: len(items) // MOST_RERUN + 1]


def _all_of(outcome: Outcome, row: int, member: int) -> Array:
    times = (events.t[events.member == member] for events in outcome.events.values())
    return flat([*(rows[row] for rows in outcome.signals.values()), *times])


def _hashed(texts: Iterable[str]) -> str:
    return f"#{hashlib.blake2b(' '.join(texts).encode(), digest_size=8).hexdigest()}"


def _untraced_calls(job: Job) -> list[Expr]:
    """They leave no formula to compare."""
    nodes = walk(job.blueprint.whole.formulas)
    return [expr for expr in nodes if isinstance(expr.attr, HostFunction)]


def _fingerprint(job: Job) -> str:
    """Changes when a block's Python code is edited to compute something else."""
    model = job.blueprint.whole
    hashes: dict[Expr, bytes] = {}
    for expr in walk(model.formulas):
        own = expr.name if isinstance(expr, Variable) else digest(expr.attr) if expr.op == "constant" else ""
        own = repr(expr.attr) if expr.op in ("view", "reduce", "take", "assemble", "dot", "when") else own
        hashed = hashlib.blake2b(f"{expr.op} {expr.shape} {own}".encode(), digest_size=8)
        hashed.update(b"".join(hashes[arg] for arg in expr.args))
        hashes[expr] = hashed.digest()
    rules = ([rule.kind.name, rule.name, *(hashes[x].hex() for x in rule.operands)] for rule in model.rules)
    return _hashed(sorted(map(_hashed, rules)))


def _read_by_functions(plan: Plan) -> dict[str, str]:
    """By name, all that the functions that are not traced can reach, but for their own logs and caches."""
    texts = defaultdict[str, list[str]](list)
    calls = {expr.attr: expr for group in plan.groups for expr in _untraced_calls(group.job)}
    for routine, call in calls.items():
        function = getattr(routine.function, "function", routine.function)
        surroundings, before = Surroundings(function), Surroundings(function)
        if surroundings.may_be_written:
            shapes = [
                arg.shape[arg.ndim - rank :] for arg, rank in zip(call.args, routine.ranks, strict=True)
            ]
            with suppress(SimulationError), np.errstate(all="ignore"):
                routine.evaluate(*(np.full(shape, 0.7381) for shape in shapes))
            surroundings.forget_changes()
            before.restore()
        own = defaultdict[str, list[str]](list)
        for place in surroundings.places:
            own[CODE if place.name.startswith("the code of") else f"the function's {place.name}"].append(
                place.text()
            )
        for name, parts in own.items():
            texts[name].append(_hashed(parts))
    return {name: _hashed(sorted(parts)) for name, parts in texts.items()}
