"""The rules of time, written once, as the program that both engines run."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from ...compiler.arithmetic import in_any_lane, minimum, where
from ...compiler.expr import Expr, Role, Variable, constant
from ...compiler.movement import unspread
from ...compiler.program import Body, assign, if_, let, while_, written
from ...graph.model import Model
from ...graph.primitives import is_due
from ...graph.rates import RTOL
from ...graph.rules import Kind
from ...solvers import Stepper
from ...solvers.auto import Auto, Switching
from ...solvers.external import External
from .crossings import DEGREE
from .decay import decays_of
from .delays import Delays
from .detail import Detail
from .events import Events
from .faults import Faults
from .pulses import any_of
from .recorder import Recorder
from .repeats import Repeat
from .resolution import Resolution
from .rings import Rings
from .sampling import Sampling
from .sprint import Sprint, can_sprint
from .stages import stages_of, standing_watches
from .stepping import AdaptiveStepping, FixedStepping, bring_forward
from .switches import Switches
from .system import System
from .tolerance import OwnTolerance, Tolerance


class Status(enum.IntEnum):
    """Why a program returned."""

    DONE = 0
    ROWS_FULL = 1
    PAUSED = 2
    OUTGROWN = 3


@dataclass(frozen=True)
class Needs:
    """What earlier runs found that a program needs: larger buffers, or the implicit half of `auto`."""

    capacities: Mapping[str, int] = field(default_factory=dict)
    implicit: bool = False


@dataclass(frozen=True)
class Manner:
    """How a model is stepped and recorded."""

    stepper: Stepper
    is_fixed: bool
    is_atol_given: bool
    signals: Sequence[str]
    events: Sequence[str]
    # Whether some times to record fall inside steps.
    interpolates: bool
    # Whether each step's end is recorded too, and the moment before each jump.
    records_steps: bool
    shows_jumps: bool
    records_each_tick: bool
    may_sprint: bool
    most_rows: int
    lanes: int | None


class Timeline:
    """`programs["run"]` makes up to `passes` steps towards `until`, and leaves a `status`."""

    def __init__(self, model: Model, manner: Manner, needs: Needs) -> None:
        self.manner, self.now = manner, model.now
        self.until, self.span, self.max_step, self.passes = (
            Variable(name, role=Role.PARAMETER) for name in ("until", "span", "max step", "passes")
        )
        self.is_starting, self.is_settled = (
            Variable(n, (), bool, Role.STATE) for n in ("is starting", "is settled")
        )
        self.status = Variable("status", (), int, Role.BUFFER)
        self.passes_left = Variable("passes left", role=Role.BUFFER)
        self.faults, self.rings = Faults(), Rings(needs.capacities)

        degree = (
            min(manner.stepper.curve_order or manner.stepper.order, DEGREE) if manner.is_fixed else DEGREE
        )
        on_host = isinstance(manner.stepper, External) and not manner.is_fixed
        has_own_tolerance = not manner.is_fixed and not manner.is_atol_given
        decays = decays_of(model) if has_own_tolerance else {}
        self.delays = Delays(model, degree, self.rings, is_fixed=manner.is_fixed, on_host=on_host)
        self.model = model = self.delays.model
        signals, events = (
            {name: model.ports[name] for name in names} for names in (manner.signals, manner.events)
        )
        self.recorder = Recorder(signals, events, manner.lanes or 1, manner.most_rows, needs.capacities)
        publish = partial(self.recorder.publish, self.now)
        self.events = Events(
            model, self.faults, self.rings, list(signals.values()), list(events.values()), publish
        )
        self.stages = stages = stages_of(model)
        self.repeats = [Repeat(stage, stages[i + 1 :], self.events) for i, stage in enumerate(stages)]
        self.in_step = self.events.pulses.in_step
        self._histories = {*self.delays.outputs, *map(self.in_step, self.delays.outputs)}
        may_defer = manner.is_fixed and not manner.interpolates and not events
        self.sampling = Sampling(
            model, self.events.at_instant, self.faults, keeps_grid=manner.is_fixed, may_defer=may_defer
        )

        watched = self._watched()
        self.system = System(model, Switches(model, watched))
        self.system.tolerance = (
            OwnTolerance(self.system, decays) if has_own_tolerance else Tolerance(self.system)
        )
        self.stepping = self._stepping(needs, watched)
        self.events.on_reset = self.stepping.on_disturbance | self.delays.on_disturbance

        self.sprint = None
        if manner.may_sprint and can_sprint(model):
            steps = self.stepping.counts["steps"]
            self.sprint = Sprint(self.sampling, self.recorder, steps, records=manner.records_each_tick)

        self.stop = model.stopped
        with written() as draft:
            self._run()
        self.programs: dict[str, Body] = {"run": draft.body, **self.system.programs}

    @property
    def interface(self) -> list[Variable]:
        """The variables that the host reads or writes, whether or not the program does."""
        recorder, system = self.recorder, self.system
        settings = self.until, self.span, self.max_step, system.rtol, system.atol, recorder.wanted
        logs = (v for log in recorder.logs.values() for v in (log.count, log.positions, log.times, log.sizes))
        return [
            *settings,
            system.is_last_stretch,
            *system.interface,
            *logs,
            *self._tallies(),
            self.faults.code,
            *(clock.count for clock in self.model.clocks),
        ]

    def _watched(self) -> list[Expr]:
        """What a step evaluates on its way. A variable step also looks out for what would need an instant."""
        formulas = [rule.value for rule in self.model.of(Kind.DERIVATIVE)] + self.delays.inputs
        if self.manner.is_fixed:
            return formulas
        conditions = (c for rule in self.model.of(Kind.WHEN, Kind.LATCH) for c in rule.operands[1:])
        return [
            *formulas,
            *map(self.in_step, (*conditions, *self.events.rebounds.guards, *self.delays.guards)),
        ]

    def _stepping(self, needs: Needs, watched: list[Expr]) -> FixedStepping | AdaptiveStepping:
        stepper = self.manner.stepper
        self.switching = (
            Switching(needs.implicit) if isinstance(stepper, Auto) and self.system.states else None
        )
        parts = self.switching or stepper, self.system, self.delays, self.faults
        if self.manner.is_fixed:
            return FixedStepping(*parts, self.model.clocks[0].period)
        resolution = Resolution(self.system, watched, self._histories, "steps")
        return AdaptiveStepping(*parts, resolution, self.span, self.max_step)

    def _run(self) -> None:
        with if_(self.is_starting):
            self._begin()
        passes = let(self.passes)
        has_room = self.recorder.has_rows & self.recorder.has_log_room & ~self._is_outgrown()
        with while_((passes > 0) & ~self._is_done() & has_room):
            self.sampling.commit(self.until)
            self.events.commit()
            self._advance(passes)
            assign({passes: passes - 1})
        assign({self.passes_left: passes})
        self._hand_back()

    def _begin(self) -> None:
        """A stretch starts by recording the instant that it stands at."""
        assign({self.is_starting: False, RTOL: self.system.rtol} | dict.fromkeys(self._tallies(), False))
        with if_(~self.is_settled):
            assign({self.is_settled: True} | self.events.on_reset)
            self._instant(may_be_first=True)
            self.stepping.forget()
        self._record(anyway=False)

    def _hand_back(self) -> None:
        """Leave everything as the host expects to find it, and say why the program stopped."""
        self.sampling.catch_up()
        for repeat in self.repeats:
            repeat.hand_back(self.sampling.any_tick)
        changing = self.model.of(Kind.DERIVATIVE, Kind.NEXT, Kind.RESET)
        self.faults.unless_finite(rule.target for rule in changing)
        assign({ring.was_tight: ring.is_tight for ring in self.rings.all})
        status = where(self._is_outgrown(), Status.OUTGROWN, Status.PAUSED)
        status = where(self.recorder.has_rows, status, Status.ROWS_FULL)
        assign({self.status: where(self._is_done(), Status.DONE, status)})

    def _instant(self, *, may_be_first: bool = False) -> None:
        """Switches and events settle. Then sampled blocks that tick compute, and what they move settles."""
        self.delays.follow()
        first, standing = self.stages[0], standing_watches(self.model, self.stages)
        # Until a sampled output has its first value, nothing that reads it may act.
        self.events.settle(first.watches if may_be_first else first.watches + standing, with_arrivals=True)
        with if_(self.sampling.any_tick | may_be_first):
            for stage, repeat in zip(self.stages, self.repeats, strict=True):
                if stage is not first:
                    self.events.settle(stage.watches, with_arrivals=False)
                with repeat.around_outputs(may_repeat=may_be_first):
                    self.sampling.compute_outputs(stage.holds, some_tick=not may_be_first)
        self.sampling.check()
        self.delays.check(self.faults, self.sampling.any_tick | self._is_at_jump())

    def _record(self, *, anyway: bool) -> None:
        self.sampling.catch_up(is_due(self.recorder.next_time, self.now) | self._is_stopped())
        self.recorder.at_instant(
            self.now, self.events.at_instant, self.faults, anyway=self._is_stopped() | anyway
        )

    def _advance(self, passes: Variable) -> None:
        """Integrate towards the next instant, with switches and sampled outputs held."""
        with self.stepping.step(self._next_instant()) as step:
            had_room = constant(True)
            if self.manner.interpolates:
                shows_jump = step.ends_in_break & self.manner.shows_jumps
                had_room = self.recorder.inside(
                    step, self.system, self._shown_in_step, self.faults, self._detail(), before_end=shows_jump
                )
            with if_(had_room):
                self.delays.remember(self.system, step)
                self.stepping.take(step)
                if self.sprint:
                    # This may move on by many ticks, each of them a whole instant.
                    self.sprint.run(self.until, self._next_jump(), passes)
                self._instant()
                self._record(anyway=self.manner.records_steps)

    def _shown_in_step(self, formula: Expr) -> Expr:
        return self.in_step(self.events.bounds.clipped(formula))

    def _detail(self) -> Detail | None:
        if not self.manner.records_steps:
            return None
        signals = [self.in_step(formula) for formula in self.recorder.signals.values()]
        detail = Detail(self.system, signals, self._histories, self.span)
        return detail if detail.resolution.is_needed else None

    def _next_instant(self) -> Expr:
        """The next tick, known jump, or the end. Of times that differ by rounding, a clock's is taken."""
        instant = let(self.sampling.next_tick)
        for other in (self._next_jump(), self.until):
            bring_forward(instant, other)
        return instant

    def _next_jump(self) -> Expr:
        arrivals = (queue.next_arrival for queue in self.events.queues)
        jumps = [*self._known_jumps(), *self.delays.jumps(), *arrivals]
        ahead = (where(is_due(time, self.now), np.inf, time).min() for time in jumps)
        return reduce(minimum, ahead, constant(np.inf))

    def _known_jumps(self) -> list[Expr]:
        return [unspread(self.events.at_instant(rule.value)) for rule in self.model.of(Kind.JUMP)]

    def _is_at_jump(self) -> Expr:
        return any_of(is_due(time, self.now) & is_due(self.now, time) for time in self._known_jumps())

    def _tallies(self) -> list[Variable]:
        """What each stretch of a run starts afresh."""
        stiff_steps = [self.switching.stiff_steps] if self.switching else []
        return [*self.stepping.tallies, *stiff_steps, *([self.stop] if self.stop is not None else [])]

    def _is_stopped(self) -> Expr:
        return constant(False) if self.stop is None else self.stop

    def _is_done(self) -> Expr:
        # Lanes on a common grid share their time, which they could not if one were free to drop out.
        failed = False if self.manner.lanes and self.manner.is_fixed else ~self.faults.none
        return is_due(self.until, self.now) | self._is_stopped() | failed

    def _is_outgrown(self) -> Expr:
        wants_implicit = (
            [self.switching.is_stiff] if self.switching and not self.switching.with_implicit else []
        )
        return in_any_lane(any_of([*wants_implicit, *(ring.is_tight for ring in self.rings.all)]))
