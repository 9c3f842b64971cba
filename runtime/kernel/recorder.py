"""The part of a program that writes signals and events into buffers for the host."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ...compiler.arithmetic import cast, clip, where
from ...compiler.expr import Array, Expr, Role, Variable, constant
from ...compiler.movement import join, take_rows
from ...compiler.program import Append, Assign, assign, emit, if_, let, put, while_
from ...graph.primitives import is_due
from .detail import Detail
from .faults import Faults
from .pulses import Arriving, any_of
from .step import Step
from .system import System

# Numbers in the buffers of one tile: few enough to stay in the cache until the host takes them.
BUFFERED = 2**17
# More scalars than this share one buffer, which keeps the code short.
MOST_SCALARS, SCALARS = 16, "the scalars"


@dataclass
class Log:
    """One port's events. A position counts through the lanes and then the port's elements."""

    formula: Expr
    count: Variable
    positions: Variable
    times: Variable
    sizes: Variable

    @staticmethod
    def of(name: str, formula: Expr, capacity: int) -> Log:
        def column(part: str, kind: type) -> Variable:
            return Variable(f"{name} {part}", (capacity,), kind, Role.BUFFER)

        count = Variable(f"{name} log", (), int, Role.BUFFER)
        return Log(formula, count, column("positions", int), column("times", float), column("sizes", float))


class Recorder:
    """The host lists the next times to record in `wanted`, and empties the buffers when they are full."""

    def __init__(
        self,
        signals: Mapping[str, Expr],
        events: Mapping[str, Expr],
        lanes: int,
        most_rows: int,
        capacities: Mapping[str, int],
    ) -> None:
        scalars = [name for name, formula in signals.items() if not formula.shape]
        self.columns = {name: i for i, name in enumerate(scalars)} if len(scalars) > MOST_SCALARS else {}
        if self.columns:
            together = join([signals[name] for name in scalars], 0)
            signals = {name: formula for name, formula in signals.items() if formula.shape} | {
                SCALARS: together
            }
        self.signals = signals
        row_size = lanes * sum(formula.size for formula in signals.values())
        self.capacity = min(max(BUFFERED // max(row_size, 1), 2), most_rows)
        # A step that fills the last row may need up to three more for its end.
        rows = self.capacity + 3
        self.wanted = Variable("times to record", (rows,), role=Role.PARAMETER)
        self.cursor, self.row = (
            Variable(name, (), int, Role.STATE) for name in ("record cursor", "record row")
        )
        self.times = Variable("recorded times", (rows,), role=Role.BUFFER, row_axis=0)
        self.buffers = {
            name: Variable(f"recorded {name}", (rows, *formula.shape), role=Role.BUFFER, row_axis=0)
            for name, formula in signals.items()
        }
        self.logs = {
            name: Log.of(
                name, formula, capacities.get(f"{name} log", 2 * lanes * formula.size + max(most_rows, 256))
            )
            for name, formula in events.items()
        }

    def rows_of(self, port: str, tiled: Callable[[Variable], Array]) -> Array:
        """A port's buffer, given the host's view of variables."""
        if port in self.columns:
            return tiled(self.buffers[SCALARS])[..., self.columns[port]]
        return tiled(self.buffers[port])

    @property
    def next_time(self) -> Expr:
        return take_rows(self.wanted, self.cursor)

    @property
    def has_rows(self) -> Expr:
        return self.row < self.capacity

    @property
    def has_log_room(self) -> Expr:
        return ~any_of(2 * log.count > log.positions.size for log in self.logs.values())

    def _write(self, time: Expr, values: Sequence[Expr], faults: Faults, *, was_wanted: Expr | bool) -> None:
        kept = [value if isinstance(value, Variable) else let(value) for value in values]
        for buffer, value in zip((self.times, *self.buffers.values()), (time, *kept), strict=True):
            put(buffer, self.row, value)
        assign({self.row: self.row + 1, self.cursor: self.cursor + was_wanted})
        faults.unless_finite(kept)

    def at_instant(self, now: Expr, view: Callable[[Expr], Expr], faults: Faults, *, anyway: Expr) -> None:
        wanted = let(is_due(self.next_time, now))
        with if_(wanted | anyway):
            values = [view(formula) for formula in self.signals.values()]
            self._write(where(wanted, self.next_time, now), values, faults, was_wanted=wanted)

    def at_listed_time(self, view: Callable[[Expr], Expr], faults: Faults) -> None:
        """For an instant that is known to be the next one wanted."""
        self._write(self.next_time, list(map(view, self.signals.values())), faults, was_wanted=True)

    def inside(
        self,
        step: Step,
        system: System,
        view: Callable[[Expr], Expr],
        faults: Faults,
        detail: Detail | None,
        *,
        before_end: Expr,
    ) -> Expr:
        """Record the wanted times inside a step, any `detail`, and with `before_end` the last moment of it.

        Returns whether there was room. If not, the step is taken again once there is.
        """
        values_at = system.function([view(formula) for formula in self.signals.values()])
        stop, pending = let(step.stop_time), let(before_end)
        is_listed, last = ~is_due(stop, self.next_time), stop * (1 - 2.0**-53)
        behind = is_listed | (detail.shown < last) if detail else is_listed
        with while_((behind & self.has_rows) | (pending & ~behind)):
            wanted = let(is_listed)
            time, is_extra = let(where(wanted, self.next_time, last)), constant(False)
            if detail:
                is_extra = let(detail.advance(step, time))
                assign({wanted: wanted & ~is_extra, time: where(is_extra, detail.shown, time)})
            with if_(wanted | is_extra | pending if detail else True):
                fraction = clip((time - step.start) / step.h, 0, step.taken)
                self._write(time, values_at(*step.at(fraction)), faults, was_wanted=wanted)
            assign({pending: pending & (wanted | is_extra)})
        return ~behind

    def publish(self, now: Expr, arriving: Arriving) -> None:
        for log in self.logs.values():
            with arriving(log.formula) as sizes:
                columns = log.times, log.sizes
                emit(Assign((Append(log.count, log.positions, columns, cast(sizes, bool), (now, sizes)),)))
