"""Tells whether code remembers its earlier calls. It may keep a log or a cache, if no result shows that."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import cycle, islice, pairwise
from typing import TypeVar

from .surroundings import Surroundings

Result = TypeVar("Result")

MOST_WRITERS, MOST_PROBES = 16, 24
# Enough calls to pass through a delay line.
LONG_RUN = 300


def warmed_up(function: object, calls: Sequence[Callable[[], object]]) -> Surroundings:
    """A function's surroundings, with whatever it loads on first use, which is too slow to keep undoing.

    It shows as new arrays or objects, which are the same after each of the `calls`.
    """
    before, texts = Surroundings(function), set()
    if not before.may_be_written:
        return before
    for call in calls:
        before.restore()
        call()
        if not before.changed():
            return before
        after = Surroundings(function)
        texts.add(tuple(place.text() for place in after.places))
    if len(texts) == 1 and len(after.places) > len(before.places):
        return after
    before.restore()
    return before


def memory_of(
    calls: Sequence[Callable[[], Result]], same: Callable[[Result, Result], bool], surroundings: Surroundings
) -> str | None:
    """The name of what makes one call's result depend on another call. All that they change is undone."""
    fresh, writers = [], []
    for call in calls:
        fresh.append((call, call()))
        if surroundings.restore():
            writers.append(call)
    histories: list[tuple[Iterable[Callable[[], object]], list[tuple[Callable[[], Result], Result]]]]
    histories = [([writer], [pair]) for writer in writers[:MOST_WRITERS] for pair in fresh]
    histories.append((islice(cycle(writers), LONG_RUN), fresh))
    if writers:
        histories += [([partial(surroundings.wind_on, writers[0], 10**k)], fresh) for k in range(3, 10)]
    for earlier, later in histories:
        for step in earlier:
            step()
        is_same = all(same(call(), result) for call, result in later)
        changed = surroundings.restore()
        if not is_same:
            return changed[0].name if changed else "an object or a module"
    return None


def probes(surroundings: Surroundings) -> list[float]:
    """Arguments between and beyond the numbers that the code can see, which its thresholds are among."""
    numbers = sorted(surroundings.numbers() | {0.0})
    between = [0.6 * low + 0.4 * high for low, high in pairwise(numbers)]
    return [2 * numbers[-1] + 1, 2 * numbers[0] - 1, *between[:: len(between) // MOST_PROBES + 1]]
