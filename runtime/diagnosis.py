"""Explains a fault. The failing step is replayed in the interpreter, to see where a bad value arose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiler.expr import Array, Expr, Role
from ..compiler.program import Assign
from ..graph.assembly.loops import LOOP
from ..graph.model import is_static
from ..graph.rules import HELD, path_in
from .kernel.faults import COLLAPSED, NOT_FINITE
from .kernel.stepping import DIVERGED, AdaptiveStepping
from .kernel.timeline import Status
from .runner import Runner
from .statistics import limiting_state

UNSTABLE = ". If the solver is unstable, shorten dt"


def diagnose(runner: Runner) -> tuple[str, float]:
    """The message and the time. The runner is left just after the step that failed."""
    timeline = runner.lanes.build.timeline
    has_own_times = runner.lanes.count > 1 and not timeline.manner.is_fixed
    if has_own_times:
        _catch_up(runner)
    code = runner.faults[_earliest(runner)]
    before = None if code == COLLAPSED or (has_own_times and code != NOT_FINITE) else _rewind(runner)
    tile, lane = _earliest(runner)
    code, time = runner.faults[tile, lane], float(_failure_times(runner)[tile, lane])
    message, when = timeline.faults.messages[code], f"{time:.10g}"
    if code not in (NOT_FINITE, COLLAPSED) and message != DIVERGED:
        return message.replace("{t}", when), time

    origin = _replay(runner, tile, lane, before)
    if before and not origin:
        # The value may have waited in a held output since the instant before.
        origin = _replay(runner, tile, lane, before, with_last_instant=True)
    if origin and origin.startswith(LOOP):
        return (
            f"{origin} has no solution at t = {when}. Check it, or break it with a state or a delay",
            time,
        )
    if origin:
        advice = UNSTABLE if before and _had_blown_up(runner, before[0]) else ""
        return f"{origin} gives a value that is not finite at t = {when}{advice}", time
    if message == DIVERGED:
        return f"{_blamed(runner, tile, lane, message.format(t=when))}. Shorten dt", time
    if code == COLLAPSED:
        blamed = _blamed(runner, tile, lane, message.format(t=when))
        return f"{blamed}. The solution may run off to infinity there", time
    spoilt = [
        v
        for v in runner.lanes.variables
        if v.origin and v.role is Role.STATE and not np.isfinite(runner.lanes.tiled(v)).all()
    ]
    spoilt.sort(key=lambda state: HELD in state.name)
    place = f"{spoilt[0].origin}: the state {spoilt[0].name}" if spoilt else "a recorded value"
    return f"{place} is not finite at t = {when}{UNSTABLE}", time


def _had_blown_up(runner: Runner, earlier: Array) -> bool:
    """Whether a fixed step had let a continuous state grow out of all bounds, `earlier`."""
    lanes, timeline, present = runner.lanes, runner.timeline, runner.lanes.machine.state.copy()
    lanes.machine.state[...] = earlier
    is_huge = any((abs(lanes.tiled(state)) > 1e100).any() for state in timeline.system.states)
    lanes.machine.state[...] = present
    return is_huge and timeline.manner.is_fixed


def _blamed(runner: Runner, tile: int, lane: int, message: str) -> str:
    """A solver that gives up leaves all the strain on the state that changed fastest."""
    found = limiting_state(runner.lanes, tile * runner.lanes.width + lane)
    return f"{found[0].origin}: {message}, as {found[1]} changed fastest" if found else message


def _failure_times(runner: Runner) -> Array:
    return np.where(runner.faults, runner.lanes.tiled(runner.blueprint.model.now), np.inf)


def _earliest(runner: Runner) -> tuple[int, int]:
    times = _failure_times(runner)
    tile, lane = divmod(int(times.argmin()), times.shape[1])
    return tile, lane % runner.faults.shape[1]


def _catch_up(runner: Runner) -> None:
    """Copies that take their own steps may lag behind the one that failed, and be about to fail earlier."""
    tiled, timeline = runner.lanes.tiled, runner.lanes.build.timeline
    for _ in range(20):
        tiled(timeline.until)[...] = _failure_times(runner).min()
        runner.attempt(max(runner.blueprint.passes / runner.lanes.machine.tiles, 1000))
        if tiled(timeline.status).max() != Status.PAUSED:
            return


def _rewind(runner: Runner) -> tuple[Any, int] | None:
    """Find the step that fails, by halving, and take it. Returns the state before it and its passes."""
    machine, timeline = runner.lanes.machine, runner.lanes.build.timeline
    failed, passes = machine.state.copy(), 0
    logs = [machine[log.count] for log in timeline.recorder.logs.values()]
    runner.restore(runner.before_slice)
    growing = True
    while True:
        state, counts = machine.state.copy(), [log.copy() for log in logs]
        runner.attempt(passes)
        if not runner.has_failed:
            if runner.lanes.tiled(timeline.status).max() != Status.PAUSED:
                # A solver on the host need not take the same steps twice.
                machine.state[...] = failed
                return None
            passes = max(2 * passes, 1) if growing else passes
        elif passes <= 1:
            return state, passes
        else:
            runner.restore(state)
            for log, count in zip(logs, counts, strict=True):
                log[...] = count
            growing, passes = False, passes // 2


def _replay(
    runner: Runner, tile: int, lane: int, before: tuple[Any, int] | None, *, with_last_instant: bool = False
) -> str | None:
    lanes, timeline = runner.lanes, runner.lanes.build.timeline
    executable, frame = lanes.build.executable, lanes.machine.frame(tile)
    saved, trouble = lanes.machine.memory["own"].copy(), frame.notes.get("trouble", {})
    suspects = _Suspects(lane, lanes.blueprint.manner.lanes)
    passes = 1
    if before:
        lanes.machine.state[...], passes = before
    elif isinstance(timeline.stepping, AdaptiveStepping):
        # The last attempts may have crept up on the trouble without touching it.
        runner.faults[...] = 0
        lanes.tiled(timeline.stepping.next_h)[...] *= 1000
    if with_last_instant:
        lanes.tiled(timeline.is_starting)[...], lanes.tiled(timeline.is_settled)[...] = True, False
    lanes.tiled(timeline.passes)[...] = passes
    with np.errstate(all="ignore"):
        executable.observed("run", suspects)(frame)
        for variable, value in trouble.items():
            frame[variable][...] = value
        if trouble:
            executable.observed("derivative", suspects)(frame)
    lanes.machine.memory["own"][...] = saved
    return suspects.culprit()


class _Suspects:
    """Follows each value that is not finite back to the operation that first produced one."""

    def __init__(self, lane: int, lanes: int | None) -> None:
        self.lane, self.lanes = lane, lanes
        self.origins: dict[str, None] = {}
        # A held output does no harm until something uses it, so the blame waits with it.
        self.held: dict[Expr, dict[str, None]] = {}

    def __call__(self, statement: Assign, known: dict[Expr, Any]) -> None:
        found: list[Expr] = []
        for effect in statement.effects:
            if HELD in effect.targets[0].name:
                self.held[effect.targets[0]] = self._origins_of(effect.formulas, known)
            else:
                found += effect.formulas
        self.origins |= self._origins_of(found, known)

    def _origins_of(self, formulas: Sequence[Expr], known: dict[Expr, Any]) -> dict[str, None]:
        def spoilt(expr: Expr) -> Any:
            bad = ~np.isfinite(known[expr])
            return (
                bad & (np.arange(len(bad)) == self.lane).reshape(-1, *[1] * (bad.ndim - 1))
                if expr.shape[:1] == (self.lanes,)
                else bad
            )

        pending, seen, origins = [*reversed(formulas)], set(), dict[str, None]()
        while pending:
            expr = pending.pop()
            if expr in seen or (expr.kind is float and not spoilt(expr).any()):
                continue
            seen.add(expr)
            origins |= self.held.get(expr, {})
            causes = list(expr.args)
            if expr.kind is float:
                used = (
                    [False, known[causes[0]], ~known[causes[0]]]
                    if expr.op == "where"
                    else [True] * len(causes)
                )
                causes = [arg for arg, mask in zip(causes, used, strict=True) if (spoilt(arg) & mask).any()]
                # An infinite bound or a literal NaN is no operation, so the blame stays with what used it.
                causes = [
                    arg for arg in causes if arg.op != "constant" and (arg.origin or not is_static(arg))
                ]
                if not causes and expr.origin and getattr(expr, "role", None) is not Role.STATE:
                    origins[expr.origin] = None
            pending += causes
        return origins

    def culprit(self) -> str | None:
        """A loop's own blocks give wild values while it is searched, so the loop goes before them."""
        first = next(iter(self.origins), None)
        loops = [
            o for o in self.origins if o.startswith(LOOP) and (o == first or f" {path_in(first or '')}." in o)
        ]
        return loops[0] if loops else first
