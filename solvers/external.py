"""SciPy's solvers, and any other OdeSolver class, as steppers."""

import inspect
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from ..compiler.expr import Array, Expr, Variable
from ..compiler.program import Host, emit, let
from .sampling import nodes, to_powers
from .stepper import Proposal, Stepper, System
from .vector import Vector

# A solver's interpolant is copied as a polynomial of this degree, which is that of DOP853's.
DEGREE = 7
# SciPy accepts no rtol below 100 units in the last place.
TIGHTEST = 3e-14
# A step that is this many times longer than the one asked for may have jumped over what shortened that.
MOST_AHEAD = 2
# A solver keeps its `atol`, so it is started afresh once a state's tolerance is off by this factor.
MOST_DRIFT = 100


class HostSystem(Protocol):
    """The compiled right-hand side and Jacobian, callable from Python. They read the variables `needs`."""

    needs: tuple[Variable, ...]

    def derivative(self, frame: Any, t: float, x: Array) -> Array: ...
    def jacobian(self, frame: Any, t: float, x: Array) -> Any: ...
    def with_jacobian(self) -> bool: ...
    def band(self) -> tuple[int, int] | None: ...


@dataclass(frozen=True)
class External(Stepper):
    """The solver chooses its own steps. Each proposal is the rest of its latest one, or a part of it."""

    name: str
    solver: Any
    order, error_order = 5, 4

    def propose(self, system: System, t: Expr, x: Vector, slope: Vector, h: Expr) -> Proposal:
        import scipy.integrate

        solver = getattr(scipy.integrate, self.solver) if isinstance(self.solver, str) else self.solver
        host = system.on_host()
        accepted = inspect.signature(solver).parameters
        # Within a band, LSODA's own differences cost a few evaluations, and it never forms the whole matrix.
        band = host.band() if "lband" in accepted else None
        if band:
            solver = partial(solver, lband=band[0], uband=band[1])
        with_jacobian = "jac" in accepted and not band and host.with_jacobian()
        settings = (t, h, system.goal, system.longest, system.is_unbroken, system.rtol)
        atol = let(system.tolerance.absolute(x, slope, h).flat())
        length, error, end = Variable("length"), Variable("error"), Variable("end", (x.size,))
        curve = Variable("curve", (DEGREE, x.size))
        reads = (let(x.flat()), atol, *map(let, settings), *host.needs)
        emit(Host(partial(_advance, solver, host, with_jacobian), reads, (length, error, end, curve)))
        errors = x.map(lambda piece: piece * 0 + error)
        return Proposal(x.unflatten(end), errors, [x.unflatten(row) for row in curve], length=length)


def _advance(
    solver_class: Any, host: HostSystem, with_jacobian: bool, frame: Any, x: Array, atol: Array, *given: Array
) -> list[Any]:
    """The length, error, end and curve of one proposal. The solver lives on in the frame's notes."""
    t, h, goal, longest, is_unbroken, rtol = map(float, given[:6])
    notes = frame.notes
    solver, failed = notes.get("solver"), notes.pop("failed", False)

    def started(bound: float) -> Any:
        options: dict[str, Any] = {"rtol": max(rtol, TIGHTEST), "atol": atol.copy(), "max_step": longest}
        notes["atol"] = options["atol"]
        if with_jacobian:
            options["jac"] = partial(_jacobian, solver_class, host, frame)
        return stepped(solver_class(partial(host.derivative, frame), t, x.copy(), bound, **options))

    def stepped(solver: Any) -> Any:
        solver.step()
        notes.update(solver=solver, dense=solver.dense_output() if solver.status != "failed" else None)
        return solver

    try:
        if not (
            is_unbroken and _can_go_on(solver, t, goal) and _are_alike(atol, notes["atol"], rtol * abs(x))
        ):
            # After a failure, creep up on the trouble as our own solvers do.
            solver = started(min(t + h, goal) if failed else goal)
        elif t >= solver.t * (1 - 4e-16):
            stepped(solver)
        if solver.t - t > MOST_AHEAD * h:
            solver = started(t + h)
    except (ValueError, RuntimeError, Warning):
        # SciPy raises or warns of a matrix that is not finite or is singular, and warnings may be errors.
        notes["dense"] = None
    if notes["dense"] is None or not np.isfinite(solver.y).all() or solver.t <= t:
        notes.update(solver=None, failed=True)
        return [h, np.inf, x, 0]
    length = min(h, solver.t - t)
    samples = notes["dense"](t + length * nodes(DEGREE)[1:]).T
    return [length, 0, solver.y if length == solver.t - t else samples[-1], to_powers(DEGREE) @ (samples - x)]


def _can_go_on(solver: Any, t: float, goal: float) -> bool:
    return solver is not None and solver.t_bound <= goal and (solver.status == "running" or t < solver.t)


def _are_alike(wanted: Array, used: Array, relative: Array) -> bool:
    ratio = (wanted + relative) / (used + relative)
    return bool(ratio.min() > 1 / MOST_DRIFT and ratio.max() < MOST_DRIFT)


def _jacobian(solver_class: Any, host: HostSystem, frame: Any, t: float, x: Array) -> Any:
    from scipy.integrate import BDF, Radau

    matrix = host.jacobian(frame, t, x)
    return (
        matrix
        if isinstance(matrix, np.ndarray) or issubclass(solver_class, BDF | Radau)
        else matrix.toarray()
    )
