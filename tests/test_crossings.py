"""Switches and events under variable steps: none is missed, and only endless ones are an error."""

import numpy as np
import pytest
from kit import KORN_DRIVE, KORN_FIRINGS, block, diagram, equations, last
from numpy.testing import assert_allclose

import blockwire as bw

TIGHT = {"rtol": 1e-9, "atol": 1e-12}
RK4 = {"solver": "rk4", "dt": 0.01}


@pytest.mark.parametrize("solver", ["auto", "rosenbrock", "radau"])
def test_korns_pulses_are_located(solver):
    d = diagram("drive>soma", drive=KORN_DRIVE, soma=block("IntegrateAndFire"))
    result = bw.simulate(d, until=3, solver=solver, rtol=1e-8)
    assert_allclose(result.events["soma.fired"].t, KORN_FIRINGS, atol=3e-6)


def test_uncoupled_neurons_each_have_their_pulses_located():
    drives = np.linspace(1e-3, 2e-3, 50)
    d = diagram("drive>soma", drive=block("Constant", value=drives), soma=block("IntegrateAndFire"))
    fired = bw.simulate(d, until=1, **TIGHT).events["soma.fired"]
    for index, drive in enumerate(drives):
        period = 0.24 / (2000 * drive) + 0.03375 + np.log(100) / 60
        assert_allclose(fired.t[fired.index == index], np.arange(0.25 / (2000 * drive), 1, period), atol=1e-7)


def test_eurosim_5_switches_while_stiff():
    model = equations(
        "d/dt y1 = 2.7e6 * (y2 + c2 - y1)",
        "d/dt y2 = 3.5651205 * (c4 - y2)",
        "when y1 > 5.8: c2 = -0.3; c4 = 2.73; count = count + 1; latest = t",
        "when y1 < 2.5: c2 = 0.4; c4 = 5.5; count = count + 1; latest = t",
        initial={"y1": 4.2, "y2": 0.3, "c2": 0.4, "c4": 5.5, "count": -1},
    )
    result = bw.simulate(diagram(k=model), until=5, rtol=1e-11, atol=1e-13, record=["k.count", "k.latest"])
    assert_allclose(last(result), [5, 4.9999996462203], atol=1e-7)


@pytest.mark.parametrize(
    ("rate", "until", "area"),
    [
        ("t % 0.1", 100, 5),
        ("floor(x) + ceil(-x) + round(x)", 10, 50),
        ("(1000 * t) % 1 < 0.01", 1, 0.01),
        ("sin(1000 * t) > 0.9", 2 * np.pi, 2 * np.arccos(0.9)),
        ("sin(x) > 0.999", 200 * np.pi, 200 * np.arccos(0.999)),
        ("abs(t - 5) < 1e-4", 10, 2e-4),
        ("exp(-100 * (x - 5.03)**2) > 0.5", 10, 0.2 * np.sqrt(np.log(2))),
        ("tan(t) > 1", 3 * np.pi, 0.75 * np.pi),
        ("sin(t) > 1", 20, 0),
        ("where(latch(y > 1e-3, y < -1e-3), -1, 1)", 10.0005, 5e-4),
        ("where(y < 1, 1, 0)", 20, 1),
        ("-where(y > -1, sqrt(1 + y), 0)", 3, -1),
    ],
)
def test_the_area_under_a_switching_signal(rate, until, area):
    result = bw.simulate(diagram(k=equations("d/dt x = 1", f"d/dt y = {rate}")), until=until, **TIGHT)
    assert_allclose(result["k.y"][-1], area, atol=1e-8)


def test_every_root_of_random_polynomials_is_found():
    rng = np.random.default_rng(0)
    for _ in range(60):
        roots = np.sort(rng.uniform(0, 1) + rng.uniform(0, 10 ** rng.uniform(-2, 1), 3))
        cubic = equations("y = (t - r[0]) * (t - r[1]) * (t - r[2])", parameters={"r": roots})
        result = bw.simulate(diagram("k.y>watch", k=cubic, watch=block("Crossing")), until=12, max_step=12)
        assert_allclose(result.events["watch.crossed"].t, roots, atol=1e-12)


@pytest.mark.parametrize("solver", ["auto", "rosenbrock"])
def test_error_does_not_pile_up_over_crowded_crossings(solver):
    points = np.linspace(-1, 1, 1001)
    table = block("Lookup", points=points, values=points**2)
    d = diagram("wave>table table>area", wave=block("Sine"), table=table, area=block("Integrator"))
    t = (np.arange(1_000_000) + 0.5) * 3e-5
    area = 30 * np.interp(np.sin(t), points, points**2).mean()
    assert bw.simulate(d, record_at=[30], solver=solver)["area.y"][0] == pytest.approx(area, rel=1e-5)


def test_a_narrow_peak_in_a_table_is_not_stepped_over():
    table = block("Lookup", points=[5, 5.001, 5.002], values=[0, 1000, 0])
    d = diagram("t>table table>area", t=block("Time"), table=table, area=block("Integrator"))
    assert bw.simulate(d, until=100)["area.y"][-1] == pytest.approx(1)


@pytest.mark.parametrize("solver", ["auto", "lsoda"])
def test_a_short_pulse_is_not_stepped_over(solver):
    pulse = block("Pulse", start=5, width=0.01, amplitude=100)
    d = diagram("pulse>lag", pulse=pulse, lag=block("PropagationSection", tau=1))
    result = bw.simulate(d, solver=solver, record_at=[4.999, 5.01, 6])
    assert_allclose(result["lag.y"], [0, 0.9950166, 0.3697250], atol=2e-5)


def ball(bounce="when h < 0: v = -e * v", e=0.5):
    return diagram(ball=equations("d/dt h = v", "d/dt v = -2", bounce, parameters={"e": e}, initial={"h": 1}))


def pile_up(d, **settings):
    with pytest.raises(bw.SimulationError, match=r"block '\w+': events pile up") as caught:
        bw.simulate(d, until=200, **settings)
    return caught.value


@pytest.mark.parametrize("solver", ["auto", "rosenbrock"])
def test_a_ball_stops_where_its_bounces_pile_up(solver):
    for e in np.linspace(0, 0.96, 13):
        error = pile_up(ball(e=e), solver=solver, record=["ball.h"])
        assert error.time == pytest.approx((1 + e) / (1 - e), rel=1e-6)
        assert error.result["ball.h"].min() > -1e-9


@pytest.mark.parametrize("settings", [{}, RK4])
@pytest.mark.parametrize(
    "bounce",
    ["when h < 0: v = -e * v", "when h < 0 and v < 0: v = -e * v", "when h < 0 or h > 5: v = -e * v"],
)
def test_no_way_of_writing_a_ball_falls_through(bounce, settings):
    for e in (0, 0.5, 0.9):
        assert pile_up(ball(bounce, e), record=["ball.h"], **settings).result["ball.h"].min() > -0.03


def test_a_ball_that_is_put_back_on_the_floor_does_not_fall_through():
    assert pile_up(ball("when h <= 0: v = -e * v; h = 0")).time == pytest.approx(3)


@pytest.mark.parametrize(
    ("rate", "time"),
    [("0.5 - sign(y - 1.5)", 1), ("where(y > 0, -3, 2)", 0), ("where(y > 1000, -1e-6, 1000)", 1)],
)
def test_a_sliding_switch_piles_up(rate, time):
    assert pile_up(diagram(k=equations(f"d/dt y = {rate}"))).time == pytest.approx(time, abs=1e-3)


def test_under_a_fixed_step_a_sliding_switch_chatters():
    result = bw.simulate(diagram(k=equations("d/dt y = where(y > 1, -1, 1)")), until=5, **RK4)
    assert_allclose(result["k.y"][100:], 1, atol=0.0101)


@pytest.mark.parametrize(
    ("lines", "until", "count"),
    [
        pytest.param(
            ["d/dt y = 1e6 * (abs(t - 1e4) < 5.005e-4)", "when y > 0.9999: y = 0; count = count + 1"],
            2e4,
            1001,
            id="a late burst",
        ),
        pytest.param(
            ["d/dt h = v", "d/dt v = -2", "when h < -1: v = -v; count = count + 1"], 1000, 500, id="elastic"
        ),
        pytest.param(
            ["d/dt h = v", "d/dt v = 2 * count - 2", "when h < -1: v = 0; count = 1"], 9, 1, id="at rest"
        ),
        pytest.param(
            ["d/dt y = 1 - count + (t > 5)", "when y > 1: count = 1"], 9, 1, id="a pump stops, and it rains"
        ),
    ],
)
def test_events_that_end_or_keep_their_pace_are_no_error(lines, until, count):
    result = bw.simulate(diagram(k=equations(*lines)), until=until, record=["k.count"])
    assert result["k.count"][-1] == count


@pytest.mark.parametrize(
    ("settings", "time"), [({}, np.log(2)), ({"record_at": [0.1, 3]}, np.log(2)), (RK4, 0.7)]
)
def test_a_run_stops_on_a_condition_and_can_go_on(settings, time):
    simulation = bw.Simulation(diagram(k=equations("d/dt y = 1 - y")), until=3, stop="k.y > 0.5", **settings)
    assert simulation.run().t[-1] == pytest.approx(time, abs=1e-6)
    assert simulation.run()["k.y"][-1] == pytest.approx(1 - np.exp(-3), abs=1e-6)


def test_a_run_stops_at_an_event_in_any_copy():
    d = diagram(
        "wave>watch", wave=block("Sine", omega=np.linspace(1, 2, 30)), watch=block("Crossing", level=0.5)
    )
    result = bw.simulate(d, until=3, stop="watch.crossed")
    assert result.t[-1] == pytest.approx(np.pi / 12)
    assert result.events["watch.crossed"].index.tolist() == [29]
