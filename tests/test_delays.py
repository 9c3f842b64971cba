"""Delayed signals, against the method of steps and other closed forms."""

import math

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
from kit import block, diagram, equations
from numpy.testing import assert_allclose

import blockwire as bw

TIGHT = {"rtol": 1e-9, "atol": 1e-12}
RK4 = {"solver": "rk4", "dt": 0.01}


def feedback_error(time, **settings):
    """dy/dt = -y(t - time), from y = 1."""
    d = diagram(
        "area>delay delay>minus minus>area",
        area=block("Integrator", initial=np.ones(np.shape(time))),
        delay=block("Delay", time=time, initial=1),
        minus=block("Gain", k=-1),
    )
    result = bw.simulate(d, until=4, record=["area.y"], **settings)
    t = result.t.reshape(-1, *[1] * np.ndim(time))
    exact = sum(np.maximum(t - (k - 1) * time, 0) ** k * ((-1) ** k / math.factorial(k)) for k in range(50))
    return abs(result["area.y"] - exact).max()


@pytest.mark.parametrize("time", [0.737, 1e-7, np.array([0.5, 0.737, 1]), np.linspace(0.3, 1, 30)])
def test_error_follows_tolerance(time):
    assert feedback_error(time, **TIGHT) < 1e-8


@pytest.mark.parametrize(("solver", "order"), [("euler", 1), ("heun", 2), ("rk4", 4)])
def test_a_delay_off_the_grid_keeps_the_solvers_order(solver, order):
    coarse, fine = (feedback_error(0.737, solver=solver, dt=dt) for dt in (0.04, 0.005))
    assert np.log2(coarse / fine) / 3 == pytest.approx(order, abs=0.3)


def test_a_delay_can_be_shorter_than_a_fixed_step():
    assert feedback_error(0.003, **RK4) < 1e-10


@pytest.mark.parametrize("solver", ["auto", "rosenbrock", "lsoda"])
def test_mackey_glass(solver):
    def rate(t, s, past):
        return 0.2 * past(t - 17) / (1 + past(t - 17) ** 10) - 0.1 * s

    past, options = lambda t: np.array([1.2]), {"rtol": 1e-11, "atol": 1e-11, "dense_output": True}
    for start in range(0, 85, 17):
        past = scipy.integrate.solve_ivp(
            rate, (start, start + 17), past(start), "DOP853", args=[past], **options
        ).sol
    blood = equations("d/dt s = 0.2 * u / (1 + u**10) - 0.1 * s", inputs=["u"], initial={"s": 1.2})
    d = diagram("k.s>delay delay>k.u", k=blood, delay=block("Delay", time=17, initial=1.2))
    assert_allclose(bw.simulate(d, record_at=[85], solver=solver, **TIGHT)["k.s"], past(85), atol=1e-7)


def wired(law, source, **more):
    return diagram(
        "source>delay law.y>delay.time delay>area",
        source=source,
        law=equations(f"y = {law}"),
        delay=block("Delay", time=1, **more),
        area=block("Integrator"),
    )


@pytest.mark.parametrize(
    ("law", "time"), [("1 + sin(5 * t)", lambda t: 1 + np.sin(5 * t)), ("t / 2", lambda t: t / 2)]
)
def test_a_wired_time_may_swing_and_touch_zero(law, time):
    result = bw.simulate(wired(law, block("Sine")), until=10, **TIGHT)
    assert_allclose(result["delay.y"], np.sin(np.maximum(result.t - time(result.t), 0)), atol=1e-8)


@pytest.mark.parametrize(("settings", "error"), [({}, 1e-8), (RK4, 0.02)])
def test_a_short_pulse_leaves_a_wired_delay_whole(settings, error):
    pulse = block("Pulse", start=3, width=1e-3, amplitude=1000)
    rise, fall = (scipy.optimize.brentq(lambda t, s=s: t - 1 - np.sin(t) / 2 - s, 0, 9) for s in (3, 3.001))
    result = bw.simulate(wired("1 + sin(t) / 2", pulse), until=10, **settings)
    assert result["area.y"][-1] == pytest.approx(1000 * (fall - rise), abs=error)
    assert result.statistics.rejections <= 1


def test_a_delay_that_depends_on_the_state():
    model = equations("d/dt y = cos(t) * u", "lag = t - y + 2", inputs=["u"], initial={"y": 1})
    d = diagram("k.y>delay delay>k.u k.lag>delay.time", k=model, delay=block("Delay", time=1, initial=1))
    result = bw.simulate(d, until=10)
    assert_allclose(result["k.y"], 1 + np.sin(result.t), atol=2e-5)


def test_a_negative_delay_is_an_error():
    with pytest.raises(bw.SimulationError, match=r"'delay'.*negative at t = 1$"):
        bw.simulate(wired("1 - t", block("Sine")), until=2)


def test_a_delay_beyond_the_kept_history_is_an_error():
    with pytest.raises(bw.SimulationError, match=r"'delay'.*longest"):
        bw.simulate(wired("t / 2", block("Sine"), longest=0.1), until=10, solver="euler", dt=1e-4)


@pytest.mark.parametrize("settings", [{}, RK4])
def test_jumps_pass_through_a_chain_of_delays_as_jumps(settings):
    d = diagram(
        "pulse>first first>second second>area",
        pulse=block("Pulse", start=1, width=1e-3, amplitude=1000, period=2),
        first=block("Delay", time=[1.2345, 2.6]),
        second=block("Delay", time=0.7003),
        area=block("Integrator"),
    )
    result = bw.simulate(d, until=10, **settings)
    assert_allclose(result["area.y"][-1], [4, 3])
    assert result.statistics.rejections == 0


def test_a_jump_echoes_round_a_loop_for_ever():
    d = diagram(
        "k.y>delay delay>k.u delay>area",
        k=equations("y = 1 - u", inputs=["u"]),
        delay=block("Delay", time=0.1),
        area=block("Integrator"),
    )
    assert bw.simulate(d, until=100)["area.y"][-1] == pytest.approx(50, abs=1e-9)


@pytest.mark.parametrize("settings", [{}, RK4])
def test_a_restart_forgets_the_history(settings):
    d = diagram(
        "t>delay clock>delay.restart delay>area",
        t=block("Time"),
        clock=block("Clock", period=10, start=2.5),
        delay=block("Delay", time=1, initial=-1),
        area=block("Integrator"),
    )
    result = bw.simulate(d, record_at=[0.5, 2, 2.5, 3.4, 3.5, 4], **settings)
    assert_allclose(result["delay.y"], [-1, 1, -1, -1, 2.5, 3])
    assert result["area.y"][-1] == pytest.approx(0.5)


def test_a_history_grows_after_it_has_wrapped_round():
    chirp = equations("y = sin(30 * t + 20 * maximum(t - 400, 0)**3)")
    d = diagram("k.y>delay", k=chirp, delay=block("Delay", time=5))
    result = bw.simulate(d, until=415, record_every=0.05)
    assert_allclose(result["delay.y"][100:], result["k.y"][:-100], atol=1e-6)


def own_time(t, start, width):
    """What a clock shows that stops from `start` for `width`."""
    return t - np.clip(t - start, 0, width)


@pytest.mark.parametrize("settings", [TIGHT, RK4, {"solver": "radau", **TIGHT}])
@pytest.mark.parametrize("start", [1.5, np.array([0, 1, 1.5])])
def test_a_disabled_delay_stands_still_and_then_goes_on(settings, start):
    d = diagram(
        "t>delay pause>gate.u gate.y>delay.enable delay>area",
        t=block("Time"),
        pause=block("Pulse", start=start, width=2),
        gate=equations("y = 1 - u", inputs=["u"]),
        delay=block("Delay", time=1, initial=-1),
        area=block("Integrator"),
    )
    result = bw.simulate(d, record_at=np.arange(0.05, 6, 0.1), **settings)

    def wanted(t):
        then = own_time(t.reshape(-1, *[1] * np.ndim(start)), start, 2) - 1
        return np.where(then < 0, -1, np.where(then < start, then, then + 2))

    assert_allclose(result["delay.y"], wanted(result.t), atol=1e-9)
    assert_allclose(result["area.y"][-1], wanted(np.arange(0.005, 5.95, 0.01)).sum(0) / 100, atol=1e-8)


@pytest.mark.parametrize("settings", [{}, RK4])
def test_a_disabled_delay_keeps_the_events_that_it_has_and_takes_no_more(settings):
    d = diagram(
        "clock>delay gate.y>delay.enable",
        clock=block("Clock", period=1),
        gate=equations("y = abs(t - middle) > 1.005", parameters={"middle": [2.505, 9]}),
        delay=block("Delay", time=0.75),
    )
    events = bw.simulate(d, until=5, **settings).events["delay.y"]
    assert_allclose(events.t[events.index == 0], [0.75, 3.76, 4.75], atol=0.011 if settings else 1e-9)
    assert_allclose(events.t[events.index == 1], np.arange(5) + 0.75)


def test_each_copy_delays_its_vector_by_its_own_time():
    model = equations("y = delayed(t * [1, 2, 3], lag)", "d/dt z = y", parameters={"lag": 1})
    inner = {"version": 1, "parameters": {"lag": 1}, "blocks": {"k": model}, "outputs": {"y": "k.z"}}
    model["parameters"]["lag"] = "lag"
    d = diagram(sub=block("Subsystem", diagram=inner, n=2, lag=[1, 2]))
    assert_allclose(bw.simulate(d, until=3)["sub.y"][-1], np.outer([2, 0.5], [1, 2, 3]))


def test_a_brief_smooth_pulse_is_not_stepped_over_as_it_comes_out():
    spike = equations("d/dt a = -1000 * a", "d/dt b = 1000 * (a - b)", "d/dt c = 1000 * (b - c)")
    spike["equations"] += [f"d/dt {y} = 1000 * ({x} - {y})" for x, y in zip("cdef", "defg", strict=True)]
    d = diagram(
        "k.g>delay delay>area",
        k=spike | {"initial": {"a": 1000}},
        delay=block("Delay", time=37.3),
        area=block("Integrator"),
    )
    assert bw.simulate(d, until=100)["area.y"][-1] == pytest.approx(1, rel=1e-5)
