"""Runs a blueprint's program in slices, between which Python can empty buffers and hear Ctrl-C."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..compiler.expr import Array, Role, Variable
from ..errors import DiagramError
from ..graph.netlist import MEMBER, SEED
from ..solvers.control import UNDERFLOW
from .blueprint import Blueprint
from .inputs import Inputs
from .kernel.timeline import Needs, Status
from .lanes import Lanes, largest, smallest
from .pacing import Pace
from .recording import Recording
from .rows import Rows, hand_over
from .settings import Settings
from .times import Times

# Past this many changed parameters, it is quicker to load them all than what follows from each.
MOST_FOLLOWED = 4
# In bytes. A larger runner is not kept for reuse.
LARGEST_SPARE = 2**22


class Runner:
    """One state of each member. `numbers` are as for `Inputs`, with MEMBER numbering the members."""

    def __init__(
        self, blueprint: Blueprint, settings: Settings, numbers: Mapping[str, Any], members: int = 1
    ) -> None:
        self.blueprint, self.settings, self.is_last_stretch = blueprint, settings, True
        self.inputs = Inputs(blueprint, {SEED: settings.seed, MEMBER: 0, **numbers}, members)
        self.inputs.check()
        self._move_to(Lanes(blueprint.build, self.inputs))
        self.lanes.load(Role.STATE)
        self.pace, self.may_use_threads = Pace(blueprint, self.lanes.machine), True

    @staticmethod
    def of(blueprint: Blueprint, settings: Settings, numbers: Mapping[str, Any]) -> Runner:
        """A runner for a single run: a retired one, if there is one."""
        try:
            runner: Runner = blueprint.spare.pop()
        except IndexError:
            return Runner(blueprint, settings, numbers)
        runner.settings = settings
        runner.change({SEED: settings.seed, **numbers})
        runner.reset()
        return runner

    def retire(self) -> None:
        """Nobody will use this runner again, so the next run may."""
        size = sum(region.nbytes for region in self.lanes.machine.memory.values())
        if size <= LARGEST_SPARE and not self.blueprint.loads_from_python:
            self.blueprint.spare[:] = [self]

    def _move_to(self, lanes: Lanes) -> None:
        lanes.load(Role.PARAMETER)
        self.lanes, self.timeline = lanes, lanes.build.timeline
        self._first_state: Array | None = None
        # The parameters that have changed since `_first_state` was worked out. None stands for all.
        self._changed: set[Variable | None] = set()

    def change(self, numbers: Mapping[str, Any]) -> None:
        """Give parameters new values of the same shapes. If one is refused, nothing changes."""
        values, parameters = self.inputs.values, self.blueprint.whole.parameters
        new = {parameters[name]: value for name, value in numbers.items() if name in parameters}
        old = {leaf: values[leaf] for leaf, value in new.items() if value is not values[leaf]}
        changed: list[Variable | None] = [*old] if len(old) <= MOST_FOLLOWED else [None]
        values.update(new)
        try:
            for leaf in changed:
                self.inputs.check(leaf)
        except DiagramError:
            values.update(old)
            raise
        for leaf in changed:
            self.lanes.load(Role.PARAMETER, leaf)
        self._changed.update(changed)

    def reset(self) -> None:
        """Back to t = 0."""
        state = self.lanes.machine.state
        if self._first_state is None:
            self._first_state, self._changed = np.zeros_like(state), {None}
        self.restore(self._first_state)
        if self._changed:
            while self._changed:
                self.lanes.load(Role.STATE, self._changed.pop())
            self._first_state[...] = state

    def restore(self, state: Array) -> None:
        """Go back to an earlier copy of the machine's state."""
        self.lanes.machine.state[...] = state
        self.lanes.machine.forget_notes()
        for log in self.timeline.recorder.logs.values():
            self.lanes.machine[log.count][...] = 0

    @property
    def time(self) -> float:
        return float(largest(self.lanes.tiled(self.timeline.now)))

    @property
    def faults(self) -> Array:
        return self.lanes.tiled(self.timeline.faults.code)

    @property
    def has_failed(self) -> bool:
        return bool(largest(self.faults))

    def run(
        self, times: Times, recording: Recording, progress: Callable[[float], None] | None = None
    ) -> None:
        """Go on to `times.until`. At a fault a single run returns, and a sweep goes on without that member.

        `before_slice` is then the state from which the fault can be replayed.
        """
        self.times, rows = times, Rows(times, recording)
        self._configure()
        self._begin()
        rows.list_times(self.lanes)
        while True:
            status = self._slice()
            if self.has_failed and not (self.blueprint.swept and self._goes_on_without_failed()):
                return
            recording.take_events(self.lanes)
            if status == Status.OUTGROWN:
                self._grow(self._larger_needs())
            elif status != Status.PAUSED:
                rows.take(self.lanes, is_last=status == Status.DONE)
                if status == Status.DONE:
                    return
                rows.list_times(self.lanes)
            if progress:
                now = self.lanes.tiled(self.timeline.now)
                progress(float(largest(now) + smallest(now)) / 2)

    def settle(self) -> None:
        """Bring the outputs up to date, as a run does first. Events stay logged for the next run."""
        tiled, timeline = self.lanes.tiled, self.timeline
        if not smallest(tiled(timeline.is_settled)):
            self._begin()
            tiled(timeline.recorder.wanted)[..., 0] = np.inf
            self.attempt(0, threads=False)

    def _begin(self) -> None:
        tiled, timeline = self.lanes.tiled, self.timeline
        tiled(timeline.is_starting)[...] = True
        tiled(timeline.recorder.cursor)[...] = tiled(timeline.recorder.row)[...] = 0

    def _configure(self) -> None:
        settings, timeline, until = self.settings, self.timeline, self.times.until
        for variable, value in (
            (timeline.until, until),
            (timeline.span, max(settings.until or 0, until)),
            (timeline.max_step, settings.max_step or np.inf),
            (timeline.system.rtol, settings.rtol),
            (timeline.system.atol, settings.atol or UNDERFLOW),
            (timeline.system.is_last_stretch, self.is_last_stretch),
        ):
            self.lanes.tiled(variable)[...] = value

    def attempt(self, passes: float, *, threads: bool = True) -> None:
        self.lanes.tiled(self.timeline.passes)[...] = passes
        self.lanes.machine.run("run", in_parallel=threads and self.may_use_threads)

    def _slice(self) -> int:
        """Returns the most urgent status of any lane."""
        blueprint, lanes, timeline = self.blueprint, self.lanes, self.timeline
        # A sweep goes back only for a log that overflows. Failed members are explained by their own runs.
        may_go_back = timeline.recorder.logs or not blueprint.swept
        self.before_slice = lanes.machine.state.copy() if may_go_back else lanes.machine.state
        passes, threads = self.pace.start()
        try:
            self.attempt(passes, threads=threads)
        except BaseException:
            self.restore(self.before_slice)
            raise
        status = int(largest(lanes.tiled(timeline.status)))
        self.pace.finish(lanes.tiled(timeline.passes_left).item(0), has_paused=status == Status.PAUSED)
        return Status.PAUSED if timeline.recorder.logs and self._enlarge_logs() else status

    def _enlarge_logs(self) -> bool:
        """If a log has overflowed, take the slice back and make room. Returns whether it did."""
        machine, needs = self.lanes.machine, self.lanes.build.needs
        overflowed = {
            log.count.name: 2 * most
            for log in self.timeline.recorder.logs.values()
            if (most := largest(machine[log.count])) > log.positions.size
        }
        if overflowed:
            self.restore(self.before_slice)
            self._grow(replace(needs, capacities={**needs.capacities, **overflowed}))
        return bool(overflowed)

    def _larger_needs(self) -> Needs:
        timeline, needs = self.timeline, self.lanes.build.needs
        tight = timeline.rings.enlarged(
            [r for r in timeline.rings.all if self.lanes.tiled(r.was_tight).any()]
        )
        is_stiff = timeline.switching is not None and self.lanes.tiled(timeline.switching.is_stiff).any()
        return Needs({**needs.capacities, **tight}, needs.implicit or bool(is_stiff))

    def _grow(self, needs: Needs) -> None:
        """Move, in the middle of a stretch, to a program that has what this one lacks."""
        old = self.lanes
        self.rebuild(needs)
        self._configure()
        hand_over(old, self.lanes)

    def rebuild(self, needs: Needs) -> None:
        lanes = Lanes(self.blueprint.built(needs), self.inputs)
        lanes.adopt(self.lanes.states())
        self._move_to(lanes)

    def resume(self, states: Mapping[str, Array], needs: Needs) -> None:
        """Take over the states of another runner, whose program had these needs."""
        own = self.lanes.build.needs
        larger = {name: size for name, size in needs.capacities.items() if size > own.capacities.get(name, 0)}
        if larger or needs.implicit > own.implicit:
            self.rebuild(Needs({**own.capacities, **larger}, own.implicit or needs.implicit))
        self.lanes.adopt(states)
        self.lanes.machine.forget_notes()

    def _goes_on_without_failed(self) -> bool:
        """Sees that failed lanes hold no tile up, and returns whether any other lane is left.

        Under a variable step a lane that fails is done. Under a fixed one it is carried along, if the lanes
        share their time. If each has its own, it might never get to the end, so it is put there.
        """
        timeline, failed = self.timeline, self.faults != 0
        now = self.lanes.tiled(timeline.now)
        has_own_time = now.shape == failed.shape
        if timeline.manner.is_fixed and has_own_time:
            now[failed] = self.times.until
        return not failed.all()

    def salvage(self, recording: Recording) -> None:
        """Take what every lane has recorded so far."""
        recorder = self.timeline.recorder
        recording.take_events(self.lanes)
        recording.take_rows(self.lanes, smallest(self.lanes.tiled(recorder.row)))
        self.lanes.tiled(recorder.row)[...] = 0
