"""What a variable step could get wrong unseen: brief bumps, and limits that move."""

from itertools import accumulate

import numpy as np
import pytest
from kit import block, diagram, equations
from numpy.testing import assert_allclose
from scipy.special import beta

import blockwire as bw


@pytest.mark.parametrize(
    ("bump", "area", "solver"),
    [
        *(("exp(-s**2)", np.sqrt(np.pi), solver) for solver in ("auto", "rosenbrock", "lsoda")),
        ("exp(-abs(s))", 2, "auto"),
        ("1 / (1 + s**4)", np.pi / np.sqrt(2), "auto"),
        ("1 / cosh(s)**2", 2, "auto"),
        ("sigmoid(s) - sigmoid(s - 3)", 3, "auto"),
        ("lim(1 - abs(s))", 1, "auto"),
        ("lim(s) * exp(-lim(s))", 1, "auto"),
        ("sin(t)**10000", 32_000 * beta(5000.5, 0.5), "auto"),
        ("exp(-(1000 * (x - 53.7))**2)", np.sqrt(np.pi), "auto"),
    ],
)
def test_a_brief_smooth_bump_is_not_stepped_over(bump, area, solver):
    model = equations("d/dt x = 1", "s = 1000 * (t - 53.7)", f"d/dt y = 1000 * ({bump})")
    result = bw.simulate(diagram(k=model), record_at=[100], solver=solver)
    assert result["k.y"][0] == pytest.approx(area, rel=1e-4)
    assert result.statistics.steps < 5000


@pytest.mark.parametrize("time", ["t", "x"])
def test_a_brief_bump_trips_what_compares_it(time):
    model = equations("d/dt x = 1", f"y = exp(-(100 * ({time} - 53.7))**2)", "d/dt open = round(y)")
    d, half = diagram("k.y>edge", k=model, edge=block("Crossing", level=0.5)), np.sqrt(np.log(2)) / 100
    result = bw.simulate(d, until=100, record=["edge", "k.open"])
    assert_allclose(result.events["edge"].t, [53.7 - half, 53.7 + half], rtol=1e-9)
    assert result["k.open"][-1] == pytest.approx(2 * half)


def test_clipping_does_not_hide_a_value_that_is_not_finite():
    with pytest.raises(bw.SimulationError, match="not finite"):
        bw.simulate(diagram(k=equations("d/dt y = maximum(0.5, sqrt(1 - t))")), until=2, record=["k.y"])


def below(ceiling, t):
    """An integral of 0.7 that is reflected off a ceiling, by Skorokhod's formula."""
    fine = np.linspace(0, t[-1], 200_001)
    return np.interp(t, fine, 0.7 * fine + np.minimum.accumulate(np.minimum(ceiling(fine) - 0.7 * fine, 0)))


@pytest.mark.parametrize(
    ("settings", "error"),
    [({}, 1e-5), ({"rtol": 1e-9}, 1e-7), ({"solver": "lsoda"}, 1e-4), ({"solver": "rk4", "dt": 0.01}, 1e-4)],
)
@pytest.mark.parametrize("lag", [0, 1])
def test_a_limit_that_moves_takes_a_state_along(settings, error, lag):
    d = diagram(
        "rate>area " + ("wave>late late>area.high" if lag else "wave>area.high"),
        rate=block("Constant", value=0.7),
        wave=block("Sine", offset=1),
        area=block("Integrator"),
        **({"late": block("Delay", time=lag, initial=1)} if lag else {}),
    )
    result = bw.simulate(d, until=15, record_every=0.1, **settings)
    assert_allclose(result["area"], below(lambda t: 1 + np.sin(np.maximum(t - lag, 0)), result.t), atol=error)
    assert result.statistics.steps <= 1500


@pytest.mark.parametrize(("offset", "speed"), [(1000, 0), (0, 100)])
def test_a_narrow_gap_stays_open_far_from_zero(offset, speed):
    shaft = equations(f"y = {offset} + {speed} * t + 30 * sin(5 * t)")
    d = diagram("k.y>play", k=shaft, play=block("Backlash", width=0.01, initial=offset))
    result = bw.simulate(d, until=10, record_every=1e-4)
    wanted = accumulate(result["k.y"].tolist(), lambda y, x: min(max(y, x - 0.005), x + 0.005))
    assert_allclose(result["play"], list(wanted), rtol=0, atol=2e-5)
    assert result.statistics.steps < 2000


def test_limits_may_close_and_part_again():
    model = equations("y = sin(t)", "width = 0.1 * (lim(5 - t) + lim(t - 7))")
    d = diagram("k.y>play k.width>play.width", k=model, play=block("Backlash"))
    result = bw.simulate(d, until=10, record_every=1e-3, record=["k.y", "k.width", "play"])
    limits = zip(result["k.y"] - result["k.width"] / 2, result["k.y"] + result["k.width"] / 2, strict=True)
    wanted = accumulate(limits, lambda y, ends: min(max(y, ends[0]), ends[1]), initial=0)
    assert_allclose(result["play"], list(wanted)[1:], atol=3e-5)


def test_limits_may_touch_at_zero():
    ends = equations("high = 1 + sin(t)", "low = -high")
    rate, area = block("Constant", value=0.7), block("Integrator")
    d = diagram("rate>area k.high>area.high k.low>area.low", k=ends, rate=rate, area=area)
    result = bw.simulate(d, until=10, record_every=0.1)
    assert_allclose(result["area"], below(lambda t: 1 + np.sin(t), result.t), atol=1e-5)
    assert result.statistics.steps < 500


def test_a_floor_that_rises_lifts_a_neuron():
    d = diagram(
        "drive>soma k.y>soma.floor",
        drive=block("Constant", value=-1e-3),
        k=equations("y = -exp(-t)"),
        soma=block("IntegrateAndFire"),
    )
    result = bw.simulate(d, until=3, record_every=0.1)
    assert_allclose(result["soma.y"], np.maximum(-2 * result.t, -np.exp(-result.t)), atol=1e-5)


def test_a_limit_that_moves_with_its_own_state_is_refused():
    d = diagram(
        "t>area area>half half>area.low", t=block("Time"), area=block("Integrator"), half=block("Gain", k=0.5)
    )
    with pytest.raises(bw.DiagramError, match=r"'area'.*limit.*own state"):
        bw.simulate(d, until=1)


@pytest.mark.parametrize(
    ("bump", "area"),
    [
        ("2**(-q**2)", np.sqrt(np.pi / np.log(2))),
        ("1 / (1 + q**2)**2", np.pi / 2),
        ("1 - tanh(q)**2", 2),
        ("sigmoid(q) - sigmoid(q - 3)", 3),
    ],
)
def test_a_bump_in_a_state_that_only_counts_time_is_not_stepped_over(bump, area):
    model = equations("d/dt x = 1", "q = 1000 * (x - 53.7)", f"d/dt y = 1000 * ({bump})")
    assert bw.simulate(diagram(k=model), record_at=[100])["k.y"][0] == pytest.approx(area, rel=1e-4)


def test_a_state_is_not_drawn_to_a_slow_limit_far_from_zero():
    area = block("Integrator", initial=999.985)
    d = diagram("k.y>area k.high>area.high", k=equations("y = 0.011", "high = 1000 + 0.01 * t"), area=area)
    result = bw.simulate(d, record_at=[1, 14, 20])
    assert_allclose(result["area"], [999.996, 1000.139, 1000.2], rtol=1e-10)


def test_a_limit_of_picoamps_holds():
    d = diagram("u.y>play", u=equations("y = 5e-13 * (t >= 1)"), play=block("Backlash", width=2e-13))
    assert bw.simulate(d, record_at=[2], engine="numpy")["play"][0] == pytest.approx(4e-13, abs=1e-20)


def test_backlash_in_a_loop_through_a_lag():
    """x rises at 1 - y. Once it has taken up the slack, y = x - 0.25 and both close in on their ends."""
    d = bw.Diagram()
    x = d.add("x", bw.blocks.Integrator())
    d.connect(1 - d.add("play", bw.blocks.Backlash(0.5), x=x), x.x)
    assert_allclose(bw.simulate(d, until=2)["play.y"][-1], 1 - np.exp(-1.75), rtol=1e-5)
