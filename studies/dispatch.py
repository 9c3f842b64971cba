"""Hands batches to an executor's workers."""

from __future__ import annotations

import functools
import itertools
import pickle
from collections.abc import Generator, Iterable
from concurrent.futures import Executor, Future
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

from ..errors import DiagramError
from ..graph.pickling import dumps
from .batches import Batch, Job, Outcome

# Enough to keep hundreds of workers busy, while a huge sweep's batches are made only as they are needed.
MOST_IN_FLIGHT = 1024


def as_executor(executor: Any) -> Executor:
    found = executor.get_executor() if hasattr(executor, "get_executor") else executor
    if not isinstance(found, Executor):
        raise DiagramError(
            f"executor: must be a concurrent.futures executor or a Dask client, not {executor!r}"
        )
    return found


def packed(job: Job) -> bytes:
    """A job without its compiled program."""
    try:
        return dumps(replace(job))
    except (TypeError, pickle.PicklingError) as error:
        raise DiagramError(f"this diagram cannot be sent to workers: {error}") from None


@functools.lru_cache(maxsize=4)
def _unpacked(parcel: bytes) -> Job:
    job: Job = pickle.loads(parcel)
    return job


def run_batch(parcel: bytes, batch: Batch) -> list[Outcome]:
    """A worker's task. It takes one thread, since the executor decides how many cores are used."""
    return _unpacked(parcel).run(batch, threads=False)


def on_workers(executor: Executor, batches: Iterable[tuple[Job, Batch]]) -> Generator[Outcome]:
    """The outcomes as they come. Closing this cancels the tasks that have not begun."""
    pack = functools.lru_cache(maxsize=1)(packed)
    tasks = (executor.submit(run_batch, pack(job), batch) for job, batch in batches)
    running: set[Future[list[Outcome]]] = set()
    ended: SimpleQueue[Future[list[Outcome]]] = SimpleQueue()
    try:
        while True:
            # One at a time, so that what has ended is saved without waiting for the rest to be sent.
            sent = list(itertools.islice(tasks, int(len(running) < MOST_IN_FLIGHT)))
            for task in sent:
                running.add(task)
                task.add_done_callback(ended.put)
            if not running:
                return
            if not (sent and ended.empty()):
                running.remove(task := ended.get())
                yield from task.result()
    finally:
        for task in running:
            task.cancel()
