"""Steady states, against closed forms and SciPy."""

import numpy as np
import pytest
from kit import block, diagram, equations, eurosim
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import lambertw
from systems import controlled, lagged, pendulum, system

import blockwire as bw
from blockwire.studies import settling


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(settling, "MOST_WORK", 1e6)


def test_eurosim_comes_to_its_published_rest():
    steady = bw.steady_state(eurosim(p=1e4))
    assert_allclose([steady["k.r"], steady["k.m"], steady["k.f"]], [1000, 10, 10], rtol=1e-10)
    assert abs(steady["k.A"]) < 1e-8
    assert steady.is_stable


@pytest.mark.parametrize(
    ("lines", "initial", "expected"),
    [
        (["d/dt x = x - x**3"], {"x": 0.1}, {"x": 1}),
        (["d/dt x = x - x**3"], {"x": -1e-6}, {"x": -1}),
        (["d/dt x = x * (1 - x / 1e9)"], {"x": 1}, {"x": 1e9}),
        (["d/dt x = 1e-9 - x"], {}, {"x": 1e-9}),
        (["d/dt x = 1e-9 * (2 - x)"], {}, {"x": 2}),
        (["d/dt x = -x**3", "y = x + 1"], {"x": 1}, {"y": 1}),
        (["d/dt x = 1 - sqrt(x)"], {}, {"x": 1}),
        (["d/dt x = clip(5 - x, -0.1, 0.1)"], {}, {"x": 5}),
        (["d/dt x = -arctan(x - 3)"], {"x": 100}, {"x": 3}),
        (["d/dt x = 2 - exp(-t) - x"], {}, {"x": 2}),
        # What is conserved stays so, though the Jacobian is singular.
        (["d/dt x = y - 2 * x", "d/dt y = 2 * x - y"], {"x": 3}, {"x": 1, "y": 2}),
        (["d/dt x = y", "d/dt y = 1 - x - 0.001 * y"], {}, {"x": 1, "y": 0}),
        (
            [
                "d/dt x = 1e4 * y * z - 0.04 * x",
                "d/dt y = 0.04 * x - 1e4 * y * z - 3e7 * y**2",
                "d/dt z = 3e7 * y**2",
            ],
            {"x": 1},
            {"z": 1},
        ),
    ],
    ids=str,
)
def test_the_search_ends_where_the_diagram_would(lines, initial, expected):
    steady = bw.steady_state(system(*lines, **initial))
    assert_allclose(
        [steady[f"k.{name}"] for name in expected], list(expected.values()), rtol=1e-7, atol=1e-14
    )


def test_a_guess_finds_an_unstable_state():
    assert bw.steady_state(pendulum())["k.height"] == pytest.approx(-1)
    upright = bw.steady_state(pendulum(), {"k.a": 3})
    assert upright["k.a"] == pytest.approx(np.pi)
    assert upright.is_stable is False
    pushed = bw.steady_state(pendulum().with_parameters({"k.torque": 4.5}), upright)
    assert pushed["k.a"] == pytest.approx(np.pi * 5 / 6)
    assert_allclose(bw.linearize(pendulum(), at=upright).A, [[0, 1], [9, -1]], atol=1e-12)


def test_inside_a_limit_cycle_the_state_is_said_to_be_unstable(impatient):
    steady = bw.steady_state(system("d/dt x = y", "d/dt y = (1 - x * x) * y - x + 0.5", x=2))
    assert (steady["k.x"], steady.is_stable) == (pytest.approx(0.5), False)


@pytest.mark.parametrize(
    "between",
    [block("Gain", k=1), block("Delay", time=0.1), block("Hold", period=0.1), block("UnitDelay", period=0.1)],
    ids=str,
)
def test_at_rest_steps_are_over_and_samplers_and_delays_pass_their_input(between):
    steady = bw.steady_state(controlled(between))
    assert (steady["plant"], steady["between"]) == (pytest.approx(2), pytest.approx(1))
    assert steady.is_stable is (True if between["type"] == "Gain" else None)
    assert bw.steady_state(controlled(between), t=1)["plant"] == 0


def test_many_copies_and_an_algebraic_loop():
    level = np.linspace(1, 2, 3000)
    d = diagram(
        "c>s.x1 g>s.x2 s>g s>lag",
        c=block("Constant", value=level),
        s=block("Sum", signs="+-"),
        g=block("Gain", k=3),
        lag=block("PropagationSection", tau=2),
    )
    steady = bw.steady_state(d)
    assert_allclose(steady["lag.y"], level / 2)
    assert steady["lag.y[0]"] == pytest.approx(0.5)


def test_a_dense_network_rests_where_a_long_run_does():
    rng = np.random.default_rng(0)
    given = {"W": rng.normal(size=(120, 120)) / 15, "b": rng.normal(size=120)}
    d = diagram(k=equations("d/dt x = tanh(W @ x + b) - x", parameters=given, initial={"x": np.zeros(120)}))
    assert_allclose(
        bw.steady_state(d)["k.x"], bw.simulate(d, record_at=[100], rtol=1e-10)["k.x"][0], atol=1e-7
    )


@pytest.mark.parametrize("guess", [None, {"i.y": 0.5}, {"i.y": 5}], ids=str)
def test_an_integrator_rests_at_its_limit(guess):
    limited = block("Integrator", low=-3, high=1)
    assert list(
        bw.steady_state(diagram("c>i", c=block("Constant", value=[2, -1]), i=limited), guess)["i"]
    ) == [1, -3]
    wanted = block("Step", time=1, after=[2, 0.25, -7])
    loop = diagram("r>e.x1 i>e.x2 e>i", r=wanted, e=block("Sum", signs="+-"), i=limited)
    assert_allclose(bw.steady_state(loop, guess)["i"], [1, 0.25, -3])


@pytest.mark.parametrize(
    ("d", "message"),
    [
        (lagged(block("Sine")), "'source' keeps changing with time"),
        (lagged(block("Time")), "keeps changing with time"),
        (lagged(block("Pulse", start=0, width=1, period=3)), "'source' keeps changing with time"),
        (lagged(block("Noise", period=1)), "'source' is random"),
        (lagged(block("Sequence", values=[1, 2, 3], period=1, end="repeat")), "'source' steps on"),
        (system("d/dt x = (sin(t) > 0.999) - x"), "'k' keeps changing with time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_meaningless_steady_state_is_refused(d, message):
    with pytest.raises(bw.DiagramError, match=message):
        bw.steady_state(d)


def test_a_neuron_below_its_threshold_rests_and_restless_sources_are_left_out():
    d = diagram(
        k=equations("d/dt v = 0.5 - v", "when v > 1: v = 0"),
        wave=block("Sine"),
        t=block("Time"),
        step=block("Step", time=1),
    )
    assert dict(bw.steady_state(d)) == {"k.v": pytest.approx(0.5), "step.y": 1}


@pytest.mark.parametrize(
    "rate", ["1", "1 + x * x", "exp(-x)", "2 + sin(x)", "1 / (1 + x * x)", "1 - 2 * (x > 1)"]
)
def test_what_runs_away_is_said_to(rate, impatient):
    with pytest.raises(bw.ConvergenceError, match=r"does not come to rest: .*(k\.x|'k')"):
        bw.steady_state(system(f"d/dt x = {rate}"))


@pytest.mark.parametrize(
    "lines",
    [
        ["d/dt v = 2 - v", "when v > 1: v = 0"],
        ["d/dt v = 3 * (1 - latch(v > 2, v < 1)) - v"],
        ["d/dt v = -v", "when t - last > 1000: v = 1; last = t"],
        # It circles a stable state, which it never reaches.
        ["r = (x * x + v * v - 1) * (4 - x * x - v * v)", "d/dt x = r * x - v", "d/dt v = r * v + x"],
    ],
    ids=str,
)
def test_what_goes_round_for_ever_is_said_to(lines, impatient):
    with pytest.raises(bw.ConvergenceError, match="does not come to rest"):
        bw.steady_state(system(*lines, v=1.5 * (len(lines) == 3)))


def test_a_slow_diagram_is_given_as_long_as_it_is_told(impatient):
    d = system("d/dt x = v", "d/dt v = x - x**3 - v / 5000", x=1.3)
    with pytest.raises(bw.ConvergenceError, match="give `until`"):
        bw.steady_state(d)
    assert bw.steady_state(d, until=1e7)["k.x"] == pytest.approx(1, rel=1e-12)


def bistable(source, between=None):
    switch = equations("d/dt x = x - x**3 + u", inputs=["u"], initial={"x": -1})
    return diagram("s>between between>k", s=source, between=between or block("Gain", k=1), k=switch)


@pytest.mark.parametrize(
    ("source", "between"),
    [
        (block("Pulse", start=1e5, width=0.001, amplitude=2000), None),
        (block("Pulse", start=1, width=0.001, amplitude=2000), block("Delay", time=500)),
        (block("Pulse", start=300, width=4), block("Hold", period=0.5)),
        (block("Sequence", values=[0] * 200 + [2, 0], period=1, end="hold"), None),
        (equations("y = 2 * exp(-((t - 900) / 20) ** 2)"), None),
        (equations("y = t * exp(-t / 3)"), None),
        (equations("y = 3 * exp(-t / 2) * sin(t)"), None),
        (equations("y = 2 * (t > x and t < x + 3)", "d/dt x = 0", initial={"x": 700}), None),
    ],
    ids=["late", "delayed", "sampled", "listed", "smooth", "alpha", "ringing", "timed by a state"],
)
def test_a_pulse_that_is_long_over_still_chooses_the_basin(source, between):
    assert bw.steady_state(bistable(source, between))["k.x"] == pytest.approx(1, rel=1e-12)


def test_held_sources_give_no_pulse():
    d = bistable(block("Pulse", start=10, width=3, amplitude=6))
    assert [bw.steady_state(d, t=t)["k.x"] for t in (0, 11, 20)] == pytest.approx([-1, 2, -1])
    steady = bw.steady_state(system("d/dt x = sin(t) * x - x**3", x=1), t=0.5)
    assert steady["k.x"] == pytest.approx(np.sqrt(np.sin(0.5)))


def test_a_source_beside_a_timed_event_must_move_out_to_be_held():
    event = "when x > 5: last = t"
    with pytest.raises(bw.DiagramError, match="move the source out"):
        bw.steady_state(system("d/dt x = sin(t) - x", event), t=1)
    d = diagram("s>k", s=block("Sine"), k=equations("d/dt x = u - x", event, inputs=["u"]))
    assert bw.steady_state(d, t=1)["k.x"] == pytest.approx(np.sin(1))


SPRING = "d/dt x = v", "d/dt v = 1 - x - v / 10"


@pytest.mark.parametrize(
    ("d", "port", "expected"),
    [
        # The peaks are 1 + exp(-0.157 k), for odd k.
        (system(*SPRING, "when x > 1.5: n = n + 1"), "k.n", 2),
        (system(*SPRING, "y = latch(x > 1.5, x < -5)"), "k.y", 1),
        (system("d/dt x = -x", "y = latch(t > 100 and t < 101, x > 5)"), "k.y", 1),
        (system("d/dt x = 1.00001 - x", "when x > 1: n = n + 1"), "k.n", 1),
        (diagram("p>i", p=block("Pulse", start=1e4, width=3), i=block("Integrator")), "i", 3),
        (system("d/dt x = exp(-t)"), "k.x", 1),
        (system("d/dt x = 1 / (1 + t) ** 2"), "k.x", 1),
        (system("d/dt x = 1e-6 * x * (1 - x)", "d/dt y = -y", x=1e-20, y=1), "k.x", 1),
        (system("d/dt x = x * (0.01 - y - x)", "d/dt y = -y / 10", x=1, y=1), "k.x", 0.01),
        (system("d/dt x = 1e-7 + x * x - x**3"), "k.x", 1 + 1e-7),
        (system("d/dt x = -1e18 * x * (x - 1e-9) * (x - 2e-9)", x=1.1e-9), "k.x", 2e-9),
        (system("d/dt x = x - x**3"), "k.x", 0),
        (
            diagram(k=equations("next x = 1.001 * x * (1 - x)", initial={"x": 1e-15}, period=1)),
            "k.x",
            1 / 1001,
        ),
        (
            system("d/dt s = -3 * s * i", "d/dt i = 3 * s * i - i", s=1, i=0.01),
            "k.s",
            -lambertw(-3 * np.exp(-3.03)).real / 3,
        ),
        (
            diagram(
                "s>edge edge>late late>k",
                s=block("Step", time=1),
                edge=block("Crossing", level=0.5),
                late=block("Delay", time=1e4),
                k=equations("on u: n = n + 1", inputs=["u"]),
            ),
            "k.n",
            1,
        ),
    ],
    ids=lambda value: "" if isinstance(value, bw.Diagram) else None,
)
def test_what_happens_on_the_way_counts(d, port, expected):
    assert bw.steady_state(d)[port] == pytest.approx(expected, rel=1e-5, abs=0)


def test_delayed_copies_rest_each_in_its_own_basin():
    starts = np.linspace(-1, 1, 30)
    lag = equations("d/dt x = 2 * tanh(u) - x", inputs=["u"], initial={"x": starts})
    d = diagram("k>late late>k", k=lag, late=block("Delay", time=0.3, initial=starts))
    level = brentq(lambda x: 2 * np.tanh(x) - x, 1, 2)
    assert_allclose(bw.steady_state(d)["late"], np.sign(starts) * level)
    assert_allclose(bw.steady_state(d, {"k.x": -2})["late"], -level)


def test_a_pulse_that_circles_through_a_delay_is_no_rest(impatient):
    d = diagram(
        "p>k.p k.y>late late>k.u",
        p=block("Pulse", start=0.31, width=0.001),
        k=equations("y = p + u > 0.5", inputs=["p", "u"]),
        late=block("Delay", time=1.7),
    )
    with pytest.raises(bw.ConvergenceError):
        bw.steady_state(d)


@pytest.mark.parametrize("coupling", ["mean(x)", "(shift(x, 1) + shift(x, -1)) / 2", "x"])
def test_large_systems_keep_what_they_conserve(coupling):
    start = np.random.default_rng(0).uniform(1, 2, 400)
    lines = f"d/dt x = y - x**2 + 50 * ({coupling} - x) * 0.01", "d/dt y = x**2 - y"
    d = system(*lines, x=start, y=0 * start)
    steady, run = bw.steady_state(d), bw.simulate(d, record_at=[1e8], record="k.x", rtol=1e-8)
    assert_allclose(steady["k.x"], run["k.x"][0], atol=1e-5)
    assert abs(steady["k.x"] ** 2 - steady["k.y"]).max() < 1e-12


def test_stability_is_judged_copy_by_copy():
    d = diagram(
        k=equations("d/dt x = v", "d/dt v = -x - c * v", parameters={"c": np.linspace(1, 2, 2000)}, n=2000)
    )
    assert bw.steady_state(d).is_stable
    assert bw.steady_state(d.with_parameters({"k.c": np.linspace(-1e-4, 1, 2000)})).is_stable is False
