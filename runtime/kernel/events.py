"""Settling an instant: latches flip, events fire, and resets follow, until nothing more happens."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from operator import and_

from ...compiler.arithmetic import in_any_lane, where
from ...compiler.expr import Expr, Variable, variables_in
from ...compiler.program import assign, if_, let, while_
from ...compiler.rewrite import substitute
from ...compiler.routines.spikes import as_increment
from ...graph.model import Model
from ...graph.rules import AT_START, Kind, Rule
from .bounds import StillBounds
from .faults import Faults, keeps_non_finite
from .pulses import Arriving, Pulses, any_of
from .queues import Queue
from .rebounds import Rebounds
from .rings import Rings

MOST_ROUNDS = 1000


def pile_up(origin: str | None) -> str:
    return (
        f"{origin or 'the diagram'}: events pile up without end at t = {{t}}. "
        "Give a sliding switch some hysteresis, with latch() or a Relay whose low is below its high, "
        "give a controller a period, or give a bounce a state of rest"
    )


def _read_by(rules: Iterable[Rule], *more: Expr, skip: int = 1) -> set[Variable]:
    return set(variables_in([*more, *(operand for rule in rules for operand in rule.operands[skip:])]))


class Events:
    """`publish` is called in each round, and reads the pulses in `logged`."""

    def __init__(
        self,
        model: Model,
        faults: Faults,
        rings: Rings,
        recorded: Sequence[Expr],
        logged: Sequence[Expr],
        publish: Callable[[Arriving], None],
    ) -> None:
        self.model, self.faults, self.publish = model, faults, publish
        self.bounds = StillBounds(model)
        self.resets, self.emits = model.of(Kind.RESET), model.of(Kind.EMIT)
        self.latches, self.latches_loop = _in_order(model.of(Kind.LATCH))

        reacting = _read_by(model.of(Kind.RESET, Kind.WHEN, Kind.LATCH))
        later = _read_by(model.of(Kind.HOLD, Kind.NEXT, Kind.EMIT, Kind.GUESS), *recorded)
        later |= _read_by(model.of(Kind.CHECK), skip=0)
        wanted = reacting | later | _read_by(model.of(Kind.QUEUE), *logged)
        self.whens = [rule for rule in model.of(Kind.WHEN) if rule.target in wanted]
        firing = [rule.target for rule in (*self.whens, *self.emits, *model.of(Kind.QUEUE))]
        self.pulses, self.reacting = Pulses(model, firing, later), [p for p in firing if p in reacting]
        self.in_round, self.at_instant = self.pulses.in_round, self.pulses.at_instant
        self.queues = [Queue(rule, model.now, self.at_instant, rings) for rule in model.of(Kind.QUEUE)]
        self.rebounds = Rebounds(model, self.whens, self.in_round)

        # Set whenever a reset changes the state under the solver's feet.
        self.on_reset: dict[Variable, bool] = {}

    def changed_by(self, watches: Collection[Rule]) -> set[Variable]:
        """The variables that settling these latches and events may assign."""
        firing = {rule.target for rule in watches}
        totals = (total for pulse, total in self.pulses.totals.items() if pulse in firing)
        return {*firing, *totals, *(rule.target for rule in self._resets_by(firing))}

    def _resets_by(self, firing: set[Variable]) -> list[Rule]:
        return [rule for rule in self.resets if not firing.isdisjoint(variables_in([rule.event]))]

    def settle(self, watches: Collection[Rule], *, with_arrivals: bool) -> None:
        """Settle these latches and events, and `with_arrivals` those that come out of delays."""
        watches, queues = set(watches), self.queues if with_arrivals else []
        firing = {rule.target for rule in watches} | {queue.pulse for queue in queues}
        self.pulses.start_round(dict.fromkeys(self.pulses.firing, 0))
        unsettled = self._detect(watches, queues, firing)
        if unsettled.op == "constant":
            return

        def goes_on(unsettled: Expr) -> Expr:
            """Another round does nothing to a lane that has settled, unless the solver is told of it."""
            wanted = unsettled & self.faults.none
            return wanted if self.on_reset else in_any_lane(wanted)

        again, rounds = let(goes_on(unsettled)), let(0.0)
        with while_(again):
            self._reset(self._resets_by(firing))
            unsettled = self._detect(watches, queues, firing)
            assign({again: goes_on(unsettled), rounds: rounds + 1})
            with if_(rounds > MOST_ROUNDS):
                for pulse in filter(firing.__contains__, self.reacting):
                    self.faults.note(pulse, pile_up(pulse.origin))
                self.faults.note(unsettled, pile_up(self.latches[0].target.origin if self.latches else None))
                assign({again: False})

    def _detect(self, watches: set[Rule], queues: list[Queue], firing: set[Variable]) -> Expr:
        """One round. Returns whether another is needed."""
        latches, whens, emits = (
            [r for r in rules if r in watches] for rules in (self.latches, self.whens, self.emits)
        )
        before = [let(rule.target) for rule in latches if self.latches_loop]
        for rule in latches:
            memory, on, off = map(self.in_round, self.bounds.seen_by(rule).operands)
            assign({rule.target: on | (memory & ~off)})
        pulses, memories = {}, {}
        for rule in whens:
            _, memory, *enabled, holds = map(self.in_round, self.bounds.seen_by(rule).operands)
            # Memory starts false, so it means "was true" for an event that may fire at the start.
            fires, kept = (holds & ~memory, holds) if rule.name == AT_START else (holds & memory, ~holds)
            pulses[rule.target], memories[rule.memory] = reduce(and_, enabled, fires), kept
        for rule in emits:
            ticks, sent = self.model.clocks[rule.clock or 0].ticks(self.model.now), rule.memory
            pulses[rule.target] = where(ticks & ~sent, self.at_instant(rule.value), 0)
            memories[sent] = sent | ticks
        new = {pulse: let(value) for pulse, value in pulses.items()}
        assign(memories)
        self.pulses.start_round(new)
        for queue in queues:
            queue.deliver()
        self.pulses.end_round()
        self.publish(self.pulses.arriving)
        for queue in self.queues:
            with self.pulses.arriving(queue.rule.event) as sizes:
                assign({queue.waiting: queue.waiting + sizes})
        for sinks, origin in self.rebounds.sinking():
            self.faults.note(sinks, pile_up(origin))
        flips = (old ^ rule.target for old, rule in zip(before, latches, strict=False))
        return any_of(
            [*filter(firing.__contains__, self.reacting), *flips, *(queue.is_due for queue in queues)]
        )

    def _reset(self, resets: list[Rule]) -> None:
        """Every right-hand side reads the old values, except that changes to one state accumulate."""
        increments = _increments(resets)
        values: dict[Variable, Expr] = {}
        for rule in resets:
            _, event, value = map(self.in_round, rule.operands)
            if rule.target in values:
                (value,) = substitute([value], {rule.target: values[rule.target]})
            if rule.target not in increments:
                values[rule.target] = where(event, value, values.get(rule.target, rule.target))
        with self.rebounds.watching():
            for state, value in increments.items():
                assign({state: self.in_round(value)})
            # A reset could hide a value that is not finite, so the old values are checked too.
            self.faults.unless_finite(
                state for state, new in values.items() if not keeps_non_finite(state, new)
            )
            assign(values | self.on_reset)

    def commit(self) -> None:
        """Send this instant's events down their delays, and forget them."""
        for queue in self.queues:
            queue.send(self.faults)
        self.pulses.forget()
        assign({rule.memory: False for rule in self.emits})


def _increments(resets: list[Rule]) -> dict[Variable, Expr]:
    """The states that only collect spikes, and that no other reset reads, can change in place."""
    readers = Counter(variable for rule in resets for variable in variables_in(rule.operands))
    found = {rule.target: as_increment(*rule.operands) for rule in resets if readers[rule.target] == 1}
    return {state: value for state, value in found.items() if value is not None}


def _in_order(latches: list[Rule]) -> tuple[list[Rule], bool]:
    """Latches after those that they read, and whether some read each other in a ring."""
    by_memory = {rule.target: rule for rule in latches}
    reads = {r: [by_memory[v] for v in variables_in(r.operands[1:]) if v in by_memory] for r in latches}
    try:
        return list(TopologicalSorter(reads).static_order()), False
    except CycleError:
        return latches, True
