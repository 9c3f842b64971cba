"""Linear models, against closed forms and SciPy."""

import numpy as np
import pytest
from kit import block, diagram, equations, eurosim
from numpy.testing import assert_allclose
from scipy import signal
from systems import controlled, lagged, pendulum, system

import blockwire as bw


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


def test_an_input_acts_through_another_that_is_an_expression_of_it():
    d = diagram("c>i", c=block("Constant", value="3 * b"), i=block("Integrator"))
    d.parameters |= {"a": 1, "b": "2 * a"}
    model = bw.linearize(d, ["a", "b", "c.value", "i.x"], ["c"])
    assert (model.B.tolist(), model.D.tolist()) == ([[6, 3, 1, 1]], [[6, 3, 1, 0]])


def test_a_latch_follows_the_states_that_are_given():
    assert bw.linearize(system("d/dt x = where(latch(x > 1, x < 0), -2 * x, -x)"), at={"k.x": 3}).A == -2


def test_a_diagram_with_inputs_is_linearized_where_it_rests():
    plant = equations("d/dt x = u + 4 - x * x", inputs=["u"])
    d = bw.Diagram(inputs=["u"], blocks={"k": plant}, wires=[("u", "k.u")])
    assert_allclose(bw.linearize(d, at=bw.steady_state(d)).A, -4)


@pytest.mark.parametrize(("size", "rate"), [(150, "tanh(W @ x)"), (900, "shift(x, -1) * x")])
def test_large_jacobians(size, rate):
    x, matrix = np.linspace(0, 1, size), np.random.default_rng(0).normal(size=(size, size)) / size
    d = diagram(k=equations(f"d/dt x = {rate}", parameters={"W": matrix}, initial={"x": x}))
    dense, banded = matrix / np.cosh(matrix @ x)[:, None] ** 2, np.diag(x[1:], -1) + np.diag([0, *x[:-1]])
    assert_allclose(bw.linearize(d).A, dense if "W" in rate else banded, atol=1e-15)


def geared(width, *, behind_lag):
    return diagram(
        ("u>drive.u drive.y>play" if behind_lag else "u>play") + " play>load.u",
        u=block("Constant", value=1),
        play=block("Backlash", width=width),
        load=equations("d/dt y = u - y", inputs=["u"]),
        **({"drive": equations("d/dt y = 2 * (u - y)", inputs=["u"])} if behind_lag else {}),
    )


def test_a_gear_that_an_input_holds_in_contact_is_refused_and_a_slack_one_passes_nothing():
    with pytest.raises(bw.DiagramError, match="'play' lies against a limit"):
        bw.linearize(geared(0.2, behind_lag=False), "u", "load.y")
    assert not bw.linearize(geared(4, behind_lag=False), "u", "load.y").B.any()


def test_a_gear_is_rigid_while_a_state_presses_it_on_and_one_sided_at_rest():
    d = geared(0.2, behind_lag=True)
    model = bw.linearize(d, "u", "load.y", at={"drive.y": 0.5})
    response = model.C @ np.linalg.solve(1j * np.eye(3) - model.A, model.B)
    assert response.item() == pytest.approx(2 / ((1j + 2) * (1j + 1)))
    assert bw.steady_state(d)["load.y"] == pytest.approx(0.9, abs=1e-9)
    with pytest.raises(bw.DiagramError, match="'play' lies against a limit"):
        bw.linearize(d, "u", "load.y", at={"drive.y": 1})


@pytest.mark.parametrize(
    ("term", "slope"),
    [
        ("hypot(v[0], v[1]) * v", 0),
        ("norm(v) * v", 0),
        ("sqrt(sum(v**2)) * v", 0),
        ("std(v) * v", 0),
        ("v * sqrt(abs(v))", 0),
        ("v * abs(v)**0.85", 0),
        ("v / (1 + cbrt(v))", 1),
        ("dot(v, sqrt(abs(v)))", 0),
        ("sum(v**2) * arctan2(v[1], v[0])", 0),
        ("0.5 * hypot(v[0], v[1])**2 * cos(arctan2(v[1], v[0]))", 0),
        ("v * sinc(v)", 1),
        ("logaddexp(0, v)", 0.5),
        ("logaddexp(v, 0)", 0.5),
    ],
)
def test_slopes_at_rest(term, slope):
    d = diagram(k=bw.blocks.Equations(f"d/dt v = -2 * v + {term}", initial={"v": [0, 0]}))
    assert_allclose(bw.linearize(d).A, (slope - 2) * np.eye(2))


@pytest.mark.parametrize(
    "term", ["sign(v) * sqrt(abs(v))", "sqrt(v) * sqrt(v)", "hypot(v[0], v[1]) * cos(arctan2(v[1], v[0]))"]
)
def test_a_slope_that_cannot_be_found_is_not_taken_as_zero(term):
    d = diagram(k=bw.blocks.Equations(f"d/dt v = -2 * v + {term}", initial={"v": [0, 0]}))
    with pytest.raises(bw.DiagramError, match=r"finite|slope"):
        bw.linearize(d)


def measured(sensor, gain):
    """1 / (s + 1)^3 under feedback, which is stable up to a gain of 8."""
    return diagram(
        "plant>sensor sensor>gain gain>plant",
        plant=block("TransferFunction", num=[1], den=[1, 3, 3, 1]),
        sensor=sensor,
        gain=block("Gain", k=-gain),
    )


@pytest.mark.parametrize("gain", [2, 20])
def test_a_quantiser_has_the_slope_one(gain):
    d = measured(block("Quantiser", step=1e-3), gain)
    assert_allclose(np.poly(bw.linearize(d).A), [1, 3, 3, 1 + gain])
    assert bw.steady_state(d, {}).is_stable is (gain < 8)


def test_a_quantiser_keeps_its_value_and_its_slope_in_a_loop_and_at_ticks():
    square = equations("y = x * x", inputs=["x"])
    d = diagram("u>q q>k", u=block("Constant", value=2.8), q=block("Quantiser"), k=square)
    assert bw.linearize(d, "u", "k").D == 6
    d = diagram(
        "q>k k>q", q=block("Quantiser"), k=equations("y = u - 3 * x", inputs=["x"], parameters={"u": 0})
    )
    assert bw.linearize(d, "k.u", "q").D == 1 / 4
    d = diagram("q>k k>q", q=block("Quantiser"), k=equations("next y = y - x / 4", inputs=["x"], period=1))
    assert bw.linearize(d).A == 3 / 4


def test_a_guess_leads_to_rest_through_a_quantiser():
    plant = equations("d/dt y = i + 2 * (1 - x) - y", "d/dt i = 1 - x", inputs=["x"])
    steady = bw.steady_state(diagram("k>q q>k", k=plant, q=block("Quantiser", step=2**-20)), {})
    assert (steady["q"], steady.is_stable) == (1, True)


@pytest.mark.parametrize("formula", ["round(x, 3)", "floor(1000 * x) / 1000", "x // 0.001 * 0.001"])
def test_rounding_in_text_has_no_known_slope(formula):
    d = measured(equations(f"y = {formula}", inputs=["x"]), 20)
    with pytest.raises(bw.DiagramError, match="'sensor' rounds a signal"):
        bw.linearize(d)
    assert bw.steady_state(d, {}).is_stable is None


@pytest.mark.parametrize("formula", ["(x + pi) % (2 * pi) - pi", "[1, 5][x] * x", "x * (floor(x) == 0)"])
def test_wrapping_and_choosing_keep_their_slopes(formula):
    assert_allclose(
        np.poly(bw.linearize(measured(equations(f"y = {formula}", inputs=["x"]), 2)).A), [1, 3, 3, 3]
    )
