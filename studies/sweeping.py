"""Many runs of one diagram."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from ..compiler.layout import round_up
from ..compiler.machine import thread_count
from ..errors import DiagramError, suggest, within
from ..graph.diagram import Diagram, snapshot_of
from ..runtime.interrupts import orderly_termination
from ..runtime.settings import Settings
from ..scope.progress import ProgressBar
from .arguments import whole_number
from .batches import Batch, Job, Outcome
from .dispatch import as_executor, on_workers
from .gathering import Gathering
from .members import members_of
from .plan import Plan

KEEPS = ("all", "final", "summary")
# Into about this many tasks a sweep is cut: enough to share evenly, and few enough to cost little.
TASKS = 400
# About how much work an interruption loses, where a sweep writes to disk.
SECONDS_UNSAVED = 2


def sweep(
    diagram: Diagram,
    varied: Mapping[Any, Any] | None = None,
    /,
    executor: Any = None,
    *,
    grid: bool = False,
    repeats: int | None = None,
    keep: str = "all",
    out: str | os.PathLike[str] | None = None,
    batch: int | None = None,
    **settings: Any,
) -> Any:
    """Run a diagram once for each member, and return a Result whose arrays have members first, then time.

    `varied` maps a parameter's name to a list of values, or to a scipy.stats distribution. Lists go
    side by side, or with `grid` in every combination, the last one fastest. `repeats` makes that many
    members of each, with noise and draws of their own.

    `keep` may be "final", for the last time only, or "summary", which returns a Summary over members.
    `executor` is a concurrent.futures executor or a Dask client, and `batch` the members in a task.
    With `out` the result is saved there, and the same call resumes a sweep that was interrupted.

    If members fail, the others still run, and then a SweepError is raised that holds the result.
    """
    diagram = snapshot_of(diagram)
    workers = None if executor is None else as_executor(executor)
    with within("batch"):
        batch = None if batch is None else whole_number(batch)
    with within(diagram.source):
        chosen = _settings(diagram, settings, keep)
        members = members_of({} if varied is None else varied, grid=grid, repeats=repeats, seed=chosen.seed)
        for name in members.columns.keys() & vars(chosen).keys() - diagram.parameters.keys():
            advice = "For other noise, give `repeats`" if name == "seed" else "Run one sweep for each"
            raise DiagramError(f"{name} is a setting, which all members share. {advice}")
        plan = Plan(diagram, chosen, members, keep)
        gathering = Gathering(plan)

    journal = None
    if out is not None:
        from .journal import Journal

        journal = Journal(out, plan)
        for outcome in journal.earlier():
            gathering.add(outcome)
    began, resumed = time.monotonic(), gathering.done

    def size(job: Job) -> int:
        threads = 1 if workers else thread_count()
        if workers:
            wanted = members.count / TASKS
        elif journal:
            wanted = SECONDS_UNSAVED * (gathering.done - resumed) / max(time.monotonic() - began, 1e-3)
        else:
            wanted = members.count
        tiles = round_up(max(math.ceil(wanted), 1), job.members_in_tile * threads)
        return batch or min(tiles, job.largest_batch(threads))

    batches = plan.batches(size, gathering.is_done if gathering.done else None)
    with orderly_termination() if journal else nullcontext():
        with ProgressBar(members.count, "members") as advance_to:
            outcomes = (
                on_workers(workers, batches)
                if workers
                else _here(batches, lambda more: advance_to(gathering.done + more))
            )
            with closing(outcomes):
                for outcome in outcomes:
                    if journal:
                        with orderly_termination(is_deferred=True):
                            journal.write(outcome)
                    gathering.add(outcome)
                    advance_to(gathering.done)
        result = gathering.result(settings)
        if journal:
            journal.finish(result)
    if gathering.failures:
        raise gathering.error(result)
    return result


def _settings(diagram: Diagram, overrides: Mapping[str, Any], keep: str) -> Settings:
    if keep not in KEEPS:
        raise DiagramError(f"keep: cannot be {keep!r}. {suggest(keep, KEEPS)}")
    settings = Settings.of(diagram.run, overrides)
    if settings.until is None:
        raise DiagramError("say how long to run, with `until`")
    if keep == "final":
        return replace(settings, record_at=np.array([settings.until]), record_every=None)
    return settings


def _here(batches: Iterable[tuple[Job, Batch]], progress: Callable[[float], None]) -> Generator[Outcome]:
    """`progress` is told how many members' worth of the running batch is done."""
    for job, batch in batches:
        rate = len(batch) / (job.settings.until or 1)
        yield from job.run(batch, progress=lambda t, rate=rate: progress(t * rate))  # type: ignore[misc]
