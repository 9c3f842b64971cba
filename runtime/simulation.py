"""A diagram in the course of a run."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, NoReturn

from ..compiler.expr import Array
from ..errors import DiagramError, SimulationError, within
from ..graph.diagram import Diagram, snapshot_of
from ..graph.primitives import ROUNDING
from ..graph.values import as_time
from ..scope.parameters import value_of
from ..scope.progress import ProgressBar
from ..scope.result import Result
from .course import Course
from .diagnosis import diagnose
from .interrupts import HeldInterrupts, orderly_termination
from .lanes import smallest
from .probing import present_value
from .recording import Recording
from .settings import Settings
from .states import is_port, timings_of
from .statistics import statistics
from .streaming import Stream, StreamError, carrying
from .times import Times

GRACE_SECONDS = 0.3


def simulate(diagram: Diagram, /, *, out: str | os.PathLike[str] | None = None, **settings: Any) -> Result:
    """Run a diagram once. The settings override those in its `run`, and `out` is as for `Simulation.run`."""
    simulation = Simulation(diagram, **settings)
    simulation._runs_once = True
    result = simulation.run(out=out)
    simulation._course.runner.retire()
    return result


class Simulation:
    """A compiled diagram and its state, to run in stretches, inspect, change and rerun."""

    _runs_once = False

    def __init__(self, diagram: Diagram, /, **settings: Any) -> None:
        self.diagram, self._overrides = snapshot_of(diagram), settings
        # Threads that share a simulation take turns.
        self._lock = threading.RLock()
        with within(diagram.source):
            self.settings = Settings.of(diagram.run, settings)
            self._course = Course(self.diagram, self.settings)

    @property
    def t(self) -> float:
        """The time that the simulation stands at."""
        return self._course.runner.time

    def __repr__(self) -> str:
        return f"<Simulation of {self.diagram.name or 'a diagram'} at t = {self.t:g}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Simulation holds machine code, so it cannot be pickled or copied. Pass its diagram and make "
            "another Simulation of that. To carry its state over too, use save(path) and restore(path)"
        )

    def run(self, until: float | None = None, *, out: str | os.PathLike[str] | None = None) -> Result:
        """Go on to `until`, by default the setting of that name, and return that stretch.

        With `out`, the recording streams to a file as for `Result.save`, or with no suffix to a folder.
        Ctrl-C and a SimulationError both carry what was recorded, as their `result`.
        """
        with self._lock, nullcontext() if out is None else orderly_termination(is_deferred=True):
            if out is not None and (interval := self._sound_interval(out)):
                return self._run_recording_every(interval, until, out)
            course = self._course
            with within(self.diagram.source):
                self._follow_users_code()
            runner, start = course.runner, self.t
            with within(self.diagram.source):
                times = Times(course.settings, runner.blueprint, start, self._end(start, until))
                if out is None:
                    recording = Recording(runner.blueprint, 1, times.count)
                else:
                    recording = Stream(runner.blueprint, times, out)
            if runner.has_failed:
                raise SimulationError(
                    "this simulation has failed. Call reset() or restore() before running it again"
                )
            course.has_started = True
            while course.unreported:
                recording.adopt_events(course.unreported.pop())
            was_interrupted = self._advance(times, recording)
            course.ignore_own_writes()
            if runner.has_failed:
                raise self._failure(recording)
            result = recording.result(self._described, is_whole=True)
            if was_interrupted:
                raise carrying(KeyboardInterrupt(), result)
            return result

    def _follow_users_code(self) -> None:
        if self._course.may_be_stale():
            self._catch_up()
            self._course.follow_users_code()

    def _sound_interval(self, out: str | os.PathLike[str]) -> float | None:
        """A sound that is written with no times to record takes the rate of the sound that is read."""
        settings, rates = self._course.settings, set(self._course.netlist.sound_rates.values())
        is_open = len(rates) == 1 and settings.is_unscheduled
        return 1 / rates.pop() if is_open and os.fspath(out).lower().endswith(".wav") else None

    def _run_recording_every(
        self, interval: float, until: float | None, out: str | os.PathLike[str]
    ) -> Result:
        course = self._course
        self._catch_up()
        course.prepare(replace(self.settings, record_every=interval), course.changes)
        try:
            return self.run(until, out=out)
        finally:
            course.prepare(self.settings, course.changes)

    def _advance(self, times: Times, recording: Recording) -> bool:
        """Returns whether Ctrl-C came just as the stretch ended."""
        runner, until = self._course.runner, times.until
        runner.is_last_stretch = self._runs_once
        try:
            with HeldInterrupts() as interrupts, ProgressBar(times.until - times.start) as advance_to:

                def between_slices(t: float) -> None:
                    advance_to(t - times.start)
                    if interrupts.is_pending:
                        self._wind_down(times, interrupts.heard_at)

                runner.run(times, recording, between_slices)
                if times.until < until:
                    raise KeyboardInterrupt
        except StreamError:
            raise
        except BaseException as error:
            # A refusal of more memory leaves no room for the last rows either.
            with suppress(DiagramError):
                runner.salvage(recording)
            carrying(error, recording.result(self._described, is_whole=False))
            raise
        return interrupts.is_pending

    def _wind_down(self, times: Times, since: float) -> None:
        """After Ctrl-C, tiles that are behind get a moment to reach the one that is furthest on."""
        if time.monotonic() - since > GRACE_SECONDS:
            raise KeyboardInterrupt
        lanes = self._course.runner.lanes
        lanes.tiled(lanes.build.timeline.until)[...] = times.until = min(self.t, times.until)

    def _failure(self, recording: Recording) -> SimulationError:
        message, when = diagnose(self._course.runner)
        self._course.runner.salvage(recording)
        result = recording.result(self._described, when, is_whole=False)
        place = f"{self.diagram.source}: " if self.diagram.source else ""
        kept = f". What was recorded is in {result.path}" if result.path else ""
        return SimulationError(place + message + kept, when, result)

    def _end(self, start: float, until: float | None) -> float:
        if until is None and self.settings.until is None:
            raise DiagramError("say how long to run, with `until`")
        with within("until"):
            end = as_time(self.settings.until if until is None else until, may_be_zero=True)
            if end < start * (1 - ROUNDING):
                raise DiagramError(
                    f"the simulation is already at t = {start:g}. Give a later time, or call reset()"
                )
        return end

    def _described(self, t: Array, signals: dict[str, Array], events: Any) -> Result:
        return Result(
            t,
            signals,
            events,
            statistics=statistics(self._course.runner.lanes),
            held=self._course.runner.blueprint.held,
            diagram=self.diagram,
            changes=self._course.changes,
            overrides=self._overrides,
        )

    def check_plot(self) -> None:
        """Raise now what plotting the result would raise for a mistake in the diagram's "plot"."""
        from ..scope.charts import charts_for
        from ..scope.layout import layout_for

        empty = Recording(self._course.runner.blueprint, 1, 0).result(self._described, is_whole=True)
        charts_for(empty, layout_for(empty, (), {}))

    def reset(self) -> None:
        """Go back to t = 0. Parameters keep what was set, states do not, and the same noise is replayed."""
        with self._lock:
            self._course.first_states = []
            self._course.rewind()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint, from which `restore` goes on bit for bit."""
        from .checkpoint import save

        with self._lock:
            save(self._course, path)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Go back, or on, to a checkpoint of the same diagram."""
        from .checkpoint import restore

        with self._lock:
            restore(self._course, path)

    def get(self, name: Any) -> Any:
        """The present value of a port or a parameter."""
        name = str(name)
        with self._lock, within(self.diagram.source):
            path, _, key = name.rpartition(".")
            if key == "period" and (timing := timings_of(self._course.netlist).get(path)):
                return timing[0]
            if (
                name in self._course.netlist.settable
                and name not in self._course.netlist.values
                and not is_port(self._course.netlist, name)
            ):
                return value_of(self.diagram.with_parameters(self._course.changes), name, self.settings.dt)
            self._catch_up()
            self._follow_users_code()
            return self._probed(name)

    def _probed(self, name: str) -> Any:
        runner, lanes = self._course.runner, self._course.runner.lanes
        if smallest(lanes.tiled(runner.timeline.is_settled)):
            return present_value(runner, self._course.netlist, name)
        before, had_started = lanes.machine.state.copy(), self._course.has_started
        value = present_value(runner, self._course.netlist, name)
        if runner.has_failed:
            # A run of no length meets the same fault and explains it. Looking must not spoil anything.
            try:
                runner.restore(before)
                self.run(self.t)
            finally:
                runner.restore(before)
                self._course.has_started = had_started
        return value

    def _catch_up(self) -> None:
        """Ctrl-C may have left the tiles at different times. Bring them to the latest."""
        now = self._course.runner.lanes.tiled(self._course.runner.blueprint.model.now)
        if now.size > 1 and now.min() < self.t * (1 - ROUNDING) and not self._course.runner.has_failed:
            times = Times(self.settings, self._course.runner.blueprint, self.t, self.t)
            recording = Recording(self._course.runner.blueprint, 1, times.count)
            self._course.unreported.append(recording)
            if self._advance(times, recording):
                raise KeyboardInterrupt

    def set(self, name: Any, value: Any) -> None:
        """Change a parameter, or a state or part of one. A value that is refused changes nothing.

        New numbers of the same shape compile nothing, unless they fix a shape, a clock or a sparse pattern.
        """
        with self._lock, within(self.diagram.source):
            self._catch_up()
            self._course.set(str(name), value)


@contextmanager
def course_of(simulation: Simulation) -> Iterator[Course]:
    """Where a simulation stands, for a study to read while other threads wait."""
    with simulation._lock:
        simulation._catch_up()
        yield simulation._course
