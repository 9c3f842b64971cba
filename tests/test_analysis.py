"""Steady states and linear models, against closed forms and SciPy."""

import numpy as np
import pytest
from kit import block, diagram, equations, eurosim
from numpy.testing import assert_allclose
from scipy import signal

import blockwire as bw


def system(*lines, **initial):
    return diagram(k=equations(*lines, initial=initial))


def pendulum():
    lines = "d/dt a = w", "d/dt w = -9 * sin(a) - w + torque", "height = -cos(a)"
    return diagram(k=equations(*lines, parameters={"torque": 0}, initial={"a": 2}))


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


def test_inside_a_limit_cycle_the_state_is_said_to_be_unstable():
    steady = bw.steady_state(system("d/dt x = y", "d/dt y = (1 - x * x) * y - x + 0.5", x=2))
    assert (steady["k.x"], steady.is_stable) == (pytest.approx(0.5), False)


def controlled(between):
    return diagram(
        "r>e.x1 plant>e.x2 e>between between>plant",
        r=block("Step", time=5, after=3),
        e=block("Sum", signs="+-"),
        between=between,
        plant=block("TransferFunction", num=[2], den=[1, 1]),
    )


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


def lagged(source):
    return diagram("source>lag", source=source, lag=block("PropagationSection", tau=1))


@pytest.mark.parametrize(
    ("d", "message"),
    [
        (lagged(block("Sine")), "'source' keeps changing with time"),
        (lagged(block("Time")), "keeps changing with time"),
        (lagged(block("Pulse", start=0, width=1, period=3)), "'source' keeps changing with time"),
        (lagged(block("Noise", period=1)), "'source' is random"),
        (lagged(block("Sequence", values=[1, 2, 3], period=1, end="repeat")), "'source' steps on"),
        (
            system("d/dt x = v", "d/dt v = 1 - x - v / 10", "d/dt n = 0", "when x > 1.5: n = 1"),
            "fires an event",
        ),
        (system("d/dt x = v", "d/dt v = 1 - x - v / 10", "y = latch(x > 1.5, x < -5)"), "flips a latch"),
        (system("d/dt x = -x", "y = latch(t > 1 and t < 2, x > 5)"), "as the sources change"),
        (diagram("p>i", p=block("Pulse", start=1, width=1), i=block("Integrator")), "what the sources did"),
        (system("d/dt x = exp(-t)"), "what the sources did"),
        (system("d/dt v = 2 - v", "when v > 1: v = 0"), "'k' fires an event"),
        (system("d/dt v = 3 * (1 - latch(v > 2, v < 1)) - v"), "flips a latch"),
        (system("d/dt s = -3 * s * i", "d/dt i = 3 * s * i - i", s=1, i=0.01), "many steady states"),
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
def test_a_search_that_fails_says_so(rate):
    with pytest.raises(bw.ConvergenceError, match=r"did not converge.* k.x"):
        bw.steady_state(system(f"d/dt x = {rate}"))


def test_eurosim_has_its_published_eigenvalues():
    eigenvalues = np.sort(bw.linearize(eurosim()).eigenvalues.real)
    assert_allclose(eigenvalues, [-1005.66159, -11.0684223, -0.00898384838], rtol=1e-7)


def test_derivatives_are_exact_and_named():
    model = bw.linearize(pendulum(), ["k.torque"], ["k.height"])
    assert (model.states, model.inputs, model.outputs) == (["k.a", "k.w"], ["k.torque"], ["k.height"])
    found = np.block([[model.A, model.B], [model.C, model.D]])
    assert_allclose(found, [[0, 1, 0], [-9 * np.cos(2), -1, 1], [np.sin(2), 0, 0]], rtol=1e-15)


def test_the_point_may_be_given_or_be_a_simulations():
    assert bw.linearize(pendulum(), at={"k.a": 1}).A[1, 0] == pytest.approx(-9 * np.cos(1))
    simulation = bw.Simulation(pendulum())
    simulation.run(0.3)
    assert bw.linearize(pendulum(), at=simulation).A[1, 0] == pytest.approx(
        -9 * np.cos(simulation.get("k.a"))
    )


def response(model, s):
    return model.C @ np.linalg.solve(s * np.eye(len(model.A)) - model.A, model.B) + model.D


def test_a_signal_may_be_added_at_any_port():
    s, d = 0.7j, controlled(block("Gain", k=5))
    model, loop = bw.linearize(d, ["r", "plant.x", "plant"], ["plant", "e"]), 10 / (s + 1)
    to_plant = np.array([loop, loop / 5, 1]) / (1 + loop)
    assert_allclose(response(model, s), [to_plant, [1, 0, 0] - to_plant])
    t, y = signal.step(bw.linearize(d, "r", "plant").to_scipy())
    assert_allclose(y, 10 / 11 * (1 - np.exp(-11 * t)), atol=1e-12)


def test_a_diagrams_own_inputs_taps_and_expressions():
    blocks = {
        "g": block("Gain", k="a * [1, 2, 3]"),
        "i": block("Integrator", initial=[1, 1, 1]),
        "h": block("Gain", k="2 * a"),
    }
    wires = [("u", "g"), ("g", "i"), ("i", "h")]
    d = bw.Diagram(parameters={"a": 2}, inputs=["u"], blocks=blocks, wires=wires, outputs={"y": "h.y[1]"})
    model = bw.linearize(d)
    assert (model.inputs, model.outputs) == (["u"], ["y"])
    assert_allclose([model.B[:, 0], model.C[0]], [[2, 4, 6], [0, 4, 0]])
    model = bw.linearize(d, ["g.y[1:]", "h.k", "a"], ["h.y[2]"])
    assert model.inputs == ["g.y[1]", "g.y[2]", "h.k", "a"]
    assert_allclose(model.B[:, :2], np.eye(3)[:, 1:])
    assert_allclose(model.D[0, :3], [0, 0, 1])


def test_a_derivative_passes_through_an_algebraic_loop():
    d = diagram("u>k.u k.y>k.z", u=block("Constant", value=2), k=equations("y = u - z**3", inputs=["u", "z"]))
    assert bw.linearize(d, "u", "k.y").D.item() == pytest.approx(1 / 4)


def test_a_diagram_of_one_clock_gives_a_sampled_model():
    b, a = signal.butter(3, 0.3)
    d = diagram("n>f f>g", n=block("Noise"), f=block("Filter", b=b, a=a), g=block("UnitDelay"))
    model, z = bw.linearize(d, "n", "g", dt=0.5), np.exp(0.4j)
    assert model.to_scipy().dt == 0.5
    assert_allclose(response(model, z)[0], signal.freqz(b, a, [0.4])[1] / z)


def test_a_sampled_source_is_only_held():
    assert_allclose(bw.linearize(lagged(block("Noise", period=1)), "source", "lag").B, [[1]])


@pytest.mark.parametrize(
    ("d", "inputs", "message"),
    [
        (controlled(block("Hold", period=1)), [], "'between' is sampled"),
        (controlled(block("UnitDelay", period=1)), [], "'between' is sampled"),
        (controlled(block("Delay", time=1)), [], "'between' is a delay"),
        (diagram("a>b b>a", a=block("UnitDelay", period=1), b=block("UnitDelay", period=2)), [], "clocks"),
        (system("d/dt x = 1 - sqrt(x)"), [], "k.x has no finite derivative by k.x"),
        (pendulum(), 3, "inputs: must be a name or a list"),
        (pendulum(), ["k.torq"], "Did you mean 'k.torque'"),
        (lagged(block("Noise", period=1)), ["source.period"], "fixes a shape, a clock"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_meaningless_linear_model_is_refused(d, inputs, message):
    with pytest.raises(bw.DiagramError, match=message):
        bw.linearize(d, inputs)
