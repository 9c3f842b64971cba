"""Algebraic loops: scalar, vector, in copies, through samplers and under stiff solvers."""

import numpy as np
import pytest
import scipy.linalg
from kit import block, diagram, equations
from numpy.testing import assert_allclose

import blockwire as bw


def knot(*lines, **more):
    return diagram("knot.y>knot.back", knot=equations(*lines, inputs=["back"], **more))


@pytest.mark.parametrize(
    ("law", "residual"),
    [
        ("t - back**3", lambda t, y: y + y**3 - t),
        ("sat(1e6 * (2 * sin(t) - back))", lambda t, y: y - np.clip(2 * np.sin(t) / (1 + 1e-6), -1, 1)),
        (
            "10 * cos(t) - 1e-11 * expm1(40 * back)",
            lambda t, y: y - 10 * np.cos(t) + 1e-11 * np.expm1(40 * y),
        ),
        # The branch on which this starts comes to an end, and the solution must jump to another.
        ("2 * tanh(back) + t - 3", lambda t, y: y - 2 * np.tanh(y) - t + 3),
    ],
)
def test_scalar_loops(law, residual):
    result = bw.simulate(knot(f"y = {law}"), until=10)
    assert_allclose(residual(result.t, result["knot.y"]), 0, atol=1e-9)


@pytest.mark.parametrize(("law", "time"), [("back**2 + 1", 0), ("back + 1", 0), ("back**2 + t", 0.3)])
def test_a_loop_with_no_solution_lists_its_ports(law, time):
    with pytest.raises(bw.SimulationError, match=rf"knot\.y has no solution at t = {time}\."):
        bw.simulate(knot(f"y = {law}"), until=1, solver="euler", dt=0.1)


@pytest.mark.parametrize("copies", [3, 30])
def test_copies_of_a_stiff_state_behind_a_loop(copies):
    d = knot(
        "y = x - back**3",
        "d/dt x = cos(t) * (1 + 3 * sin(t)**2) - rate * (y - sin(t))",
        parameters={"rate": np.geomspace(1, 1e6, copies)},
        initial={"x": np.zeros(copies)},
    )
    result = bw.simulate(d, until=3, solver="rosenbrock")
    assert abs(result["knot.y"] - np.sin(result.t)[:, None]).max() < 1e-5
    assert result.statistics.steps < 200 * copies


@pytest.mark.parametrize("solver", ["auto", "rosenbrock"])
def test_a_loop_through_a_matrix(solver):
    rng = np.random.default_rng(0)
    matrix, start = rng.normal(size=(12, 12)) / 8, rng.normal(size=12)
    d = knot("y = x + W @ back", "d/dt x = -y", parameters={"W": matrix}, initial={"x": start})
    result = bw.simulate(d, record_at=[1], record=["knot.x"], solver=solver)
    assert_allclose(
        result["knot.x"][0], scipy.linalg.expm(np.linalg.inv(matrix - np.eye(12))) @ start, atol=1e-6
    )


def test_a_loop_through_a_sampler_is_solved_at_its_ticks():
    d = diagram(
        "k.y>hold hold>k.back", k=equations("y = t - back", inputs=["back"]), hold=block("Hold", period=1)
    )
    assert_allclose(bw.simulate(d, until=2, record_every=0.5)["hold.y"], [0, 0, 0.5, 0.5, 1])


def test_crossings_of_a_loops_solution_are_all_on_time():
    """Each search starts from the last solution, and must not land on the other side of a level."""
    levels = np.linspace(-0.6, 0.6, 21)
    d = diagram(
        "wave>k.u k.y>k.back k.y>watch",
        wave=block("Sine"),
        k=equations("y = u - tanh(back) / 2", inputs=["u", "back"]),
        watch=block("Crossing", level=levels + 0.01, direction="falling"),
    )
    events = bw.simulate(d, until=20 * np.pi).events["watch.crossed"]
    first = np.pi - np.arcsin(levels + 0.01 + np.tanh(levels + 0.01) / 2)
    assert_allclose(events.t, np.sort(np.add.outer(2 * np.pi * np.arange(10), first), None), atol=1e-9)
