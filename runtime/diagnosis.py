"""Explains a fault. The failing step is replayed in the interpreter, to see where a bad value arose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..compiler.expr import Array, Expr, Role, Variable, dependents, walk
from ..compiler.program import Assign
from ..compiler.routines.dense import Solve
from ..graph.addresses import Address
from ..graph.assembly.loops import LOOP
from ..graph.model import is_static
from ..graph.rules import HELD, Kind, block_origin, path_in
from .blueprint import Blueprint
from .kernel.faults import COLLAPSED, NOT_FINITE
from .kernel.stepping import DIVERGED, AdaptiveStepping
from .kernel.timeline import Status
from .runner import Runner
from .statistics import limiting_state

RUNS_AWAY = (
    "The solution or its rate may run off to infinity there, or chatter across a jump. "
    "If the state is only next to 0, give `atol`"
)
UNSTABLE = ". If the solver is unstable, shorten dt"
UNSOLVED = "Check it, or break it with a state or a delay"
SINGULAR = ". The matrix that it solves with or inverts is singular there"
# A matrix with this condition number, whatever the units of its rows and columns, is as good as singular.
ILL_CONDITIONED = 1e9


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

    suspects = _replay(runner, tile, lane, before)
    if before and not suspects.found:
        # The value may have waited in a held output since the instant before.
        suspects = _replay(runner, tile, lane, before, with_last_instant=True)
    advice = UNSTABLE if before and _had_blown_up(runner, before[0]) else ""
    if culprit := suspects.culprit():
        origin = _place_of(culprit, runner.blueprint)
        if origin.startswith(LOOP):
            return f"{origin} has no solution at t = {when}. {UNSOLVED}", time
        hint = advice or _hint(culprit.node, runner.blueprint)
        return f"{origin} gives a value that is not finite at t = {when}{hint}", time
    if message == DIVERGED:
        return f"{_blamed(runner, tile, lane, message.format(t=when))}. Shorten dt", time
    if code == COLLAPSED and suspects.singular:
        return f"{suspects.singular}: {message.format(t=when)}{SINGULAR}", time
    if code == COLLAPSED:
        blamed = _blamed(runner, tile, lane, message.format(t=when))
        return f"{blamed}. {RUNS_AWAY}", time
    spoilt = [
        v
        for v in runner.lanes.variables
        if v.origin and v.role is Role.STATE and not np.isfinite(runner.lanes.tiled(v)).all()
    ]
    spoilt.sort(key=lambda state: HELD in state.name)
    place = f"{spoilt[0].origin}: the state {spoilt[0].name}" if spoilt else "a recorded value"
    return f"{place} is not finite at t = {when}{advice}", time


def _place_of(culprit: _Suspect, blueprint: Blueprint) -> str:
    """Of the blocks that share the faulty formula, the one through which it did harm."""
    model, origin = blueprint.whole, culprit.node.origin or ""
    op = _unhoisted(culprit.node, blueprint).op
    faulty = (expr for expr in walk(model.formulas) if (expr.origin, expr.op) == (origin, op))
    spoilt = dependents(model.formulas, faulty)
    recorded = {Address.parse(channel.port).path for channel in blueprint.channels}
    harmed = [
        block_origin(rule.owner)
        for rule in model.rules
        if not spoilt.isdisjoint(rule.operands) and (rule.kind is not Kind.OUTPUT or rule.name in recorded)
    ]
    return model.twins.to_blame(origin, op, culprit.readers, harmed)


def _unhoisted(node: Expr, blueprint: Blueprint) -> Expr:
    """The formula behind a value that was worked out before the run, or else the node itself."""
    return blueprint.derived.get(node, node) if isinstance(node, Variable) else node


def _hint(node: Expr, blueprint: Blueprint) -> str:
    """What went wrong, for operations that fail in one way only."""
    formula = _unhoisted(node, blueprint)
    for step in [node] if formula is node else walk([formula]):
        if isinstance(step.attr, Solve):
            return SINGULAR
        if step.op == "where" and step.args[1].op == "take" and step.args[2].op == "constant":
            return ". An index is out of range"
    return ""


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
) -> _Suspects:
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
        lanes.tiled(timeline.stepping.knows_slope)[...] = False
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
    return suspects


class _Suspect(NamedTuple):
    """`readers` are the origins that its value passed through, from the last to the first."""

    node: Expr
    readers: tuple[str, ...]


class _Suspects:
    """Follows each value that is not finite back to the operation that first produced one.

    `singular` is the origin of a linear solve whose matrix has all but lost its rank.
    """

    def __init__(self, lane: int, lanes: int | None) -> None:
        self.lane, self.lanes = lane, lanes
        self.found: list[_Suspect] = []
        self.singular: str | None = None
        # A held output does no harm until something uses it, so the blame waits with it.
        self.held: dict[Expr, list[_Suspect]] = {}

    def __call__(self, statement: Assign, known: dict[Expr, Any]) -> None:
        for effect in statement.effects:
            target = effect.targets[0]
            found = self._behind(effect.formulas, known, (target.origin,) if target.origin else ())
            if HELD in target.name:
                self.held[target] = found
            else:
                self.found += found
        for expr in known:
            if isinstance(expr.attr, Solve) and expr.origin and _is_singular(known[expr.args[0]]):
                self.singular = expr.origin

    def _behind(
        self, formulas: Sequence[Expr], known: dict[Expr, Any], last: tuple[str, ...]
    ) -> list[_Suspect]:
        def spoilt(expr: Expr) -> Any:
            bad = ~np.isfinite(known[expr])
            return (
                bad & (np.arange(len(bad)) == self.lane).reshape(-1, *[1] * (bad.ndim - 1))
                if expr.shape[:1] == (self.lanes,)
                else bad
            )

        pending, seen, found = [(formula, last) for formula in reversed(formulas)], set(), list[_Suspect]()
        while pending:
            expr, readers = pending.pop()
            if expr in seen or (expr.kind is float and not spoilt(expr).any()):
                continue
            seen.add(expr)
            found += [_Suspect(held.node, readers + held.readers) for held in self.held.get(expr, ())]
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
                    found.append(_Suspect(expr, readers))
            if expr.origin and expr.origin not in readers:
                readers = (*readers, expr.origin)
            pending += [(cause, readers) for cause in causes]
        return found

    def culprit(self) -> _Suspect | None:
        """A loop's own blocks give wild values while it is searched, so the loop goes before them."""
        if not self.found:
            return None
        first = self.found[0].node.origin or ""
        for suspect in self.found:
            origin = suspect.node.origin or ""
            if origin.startswith(LOOP) and (origin == first or f" {path_in(first)}." in origin):
                return suspect
        return self.found[0]


def _is_singular(matrices: Array) -> bool:
    scaled = matrices / abs(matrices).max(-1, keepdims=True)
    scaled = scaled / abs(scaled).max(-2, keepdims=True)
    return bool(np.isfinite(scaled).all() and np.max(np.linalg.cond(scaled)) > ILL_CONDITIONED)
