"""Steady states, linear models and algebraic loops are the same in any units."""

import os
import re

import numpy as np
import pytest
from kit import block, diagram, equations
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import lambertw

import blockwire as bw

SEEDS = range(int(os.environ.get("BLOCKWIRE_RANDOM_UNITS", 2)))
OMEGA = lambertw(1).real

# The rates of a, b, ..., their initial values, and where they come to rest.
MODELS = {
    "lags": (["2 - a", "(a - b) / 100", "b - 3 * c"], [0, 0, 0], [2, 2, 2 / 3]),
    "spring": (["b", "1 - a - b / 5"], [0, 0], [1, 0]),
    "decay": (["1e-9 - a", "-b**3 - b"], [1e3, 1], [1e-9, 0]),
    "exchange": (["b - 2 * a", "2 * a - b"], [3, 0], [1, 2]),
    "reaction": (["c - 2 * a * b", "c - 2 * a * b", "2 * a * b - c"], [1, 1, 0], [0.5, 0.5, 0.5]),
    "two wells": (["b", "a - a**3 - b / 2", "c - c**3"], [2.2, 0, -0.01], [-1, 0, -1]),
    "tanks": (["1 - sqrt(a)", "sqrt(a) - 2 * sqrt(b)"], [0.5, 0.1], [1, 0.25]),
    "diode": (["exp(-a) - a", "a - expm1(b)"], [0, 0], [OMEGA, np.log1p(OMEGA)]),
    "saturated PI": (["sat(b + 2 * (0.5 - a)) - a", "0.5 - a"], [-3, 0], [0.5, 0.5]),
    "epidemic": (["-3 * a * b", "3 * a * b - b"], [1, 0.01], [-lambertw(-3 * np.exp(-3.03)).real / 3, 0]),
    "dose": (["1 / (1 + s)**2", "a - b"], [0, 0], [1, 1]),
}
PATH_DEPENDENT = "epidemic", "dose"


def in_units(formula):
    """The formula, where a, b, ... are x0, x1, ... in their units, and s is time in its own."""
    formula = re.sub(r"\bs\b", "(t / T)", formula)
    return re.sub(r"\b[abc]\b", lambda name: "(x{0} / u{0})".format("abc".index(name[0])), formula)


def drawn_units(seed, count):
    rng = np.random.default_rng([seed, count])
    units = 10 ** rng.uniform(-15, 6, count)
    units[rng.permutation(count)[: 2 * (seed < 2)]] = (1e-15, 1e6)[: count * (seed < 2)]
    return units, (1e-9, 1e4)[seed] if seed < 2 else 10 ** rng.uniform(-9, 4)


def scaled(rates, initial, seed):
    units, time = drawn_units(seed, len(rates))
    k = equations(
        *(f"d/dt x{i} = ({in_units(rate)}) * u{i} / T" for i, rate in enumerate(rates)),
        parameters={f"u{i}": unit for i, unit in enumerate(units)} | {"T": time},
        initial={f"x{i}": value * unit for i, (value, unit) in enumerate(zip(initial, units, strict=True))},
    )
    return diagram(k=k), units, time


def plain(steady, units):
    return [steady[f"k.x{i}"] / unit for i, unit in enumerate(units)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", MODELS)
def test_where_a_run_comes_to_rest(name, seed):
    rates, initial, rest = MODELS[name]
    d, units, _ = scaled(rates, initial, seed)
    steady = bw.steady_state(d)
    assert_allclose(plain(steady, units), rest, rtol=2e-5 if name in PATH_DEPENDENT else 1e-10, atol=1e-19)
    assert steady.is_stable


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("rates", "guess", "rest", "slopes"),
    [
        (["b", "-9 * sin(a) - b"], [3, 0], [np.pi, 0], [[0, 1], [9, -1]]),
        (["a * (1 - b)", "b * (a - 2) + (b - 1) / 100"], [1.7, 1.2], [2, 1], [[0, -2], [1, 0.01]]),
        (["(a * a - 4) * 1e-9", "(a - b) * 1e5"], [3, 0], [2, 2], [[4e-9, 0], [1e5, -1e5]]),
    ],
)
def test_an_unstable_state_and_its_linear_model(rates, guess, rest, slopes, seed):
    d, units, time = scaled(rates, guess, seed)
    steady = bw.steady_state(d, {})
    assert_allclose(plain(steady, units), rest, rtol=1e-10, atol=1e-19)
    assert steady.is_stable is False
    model = bw.linearize(d, at=steady)
    assert_allclose(model.A * time * units / units[:, None], slopes, rtol=1e-9, atol=1e-10)
    assert_allclose(np.sort(model.eigenvalues) * time, np.sort(np.linalg.eigvals(slopes)), rtol=1e-9)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("size", [20, 400])
def test_one_vector_in_mixed_units(size, seed):
    rng, (units, time) = np.random.default_rng(seed), drawn_units(seed, size)
    weights, bias, rest = (
        rng.normal(size=(size, size)) / (3 * size**0.5),
        rng.normal(size=size),
        np.zeros(size),
    )
    for _ in range(200):
        rest = np.tanh(weights @ rest + bias)
    given = {"W": weights, "bias": bias, "u": units, "T": time}
    d = diagram(k=equations("d/dt x = (u * tanh(W @ (x / u) + bias) - x) / T", parameters=given))
    for guess in {}, None:
        assert_allclose(bw.steady_state(d, guess)["k.x"] / units, rest, atol=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("rate", ["1", "2 + sin(a)"])
def test_what_has_no_rest_is_given_none(rate, seed, monkeypatch):
    monkeypatch.setattr("blockwire.studies.settling.MOST_WORK", 1e6)
    with pytest.raises(bw.ConvergenceError):
        bw.steady_state(scaled([rate, "1 - b"], [0.5, 0], seed)[0], {})


def loop(laws, seed):
    """a, b, ... equal their `laws`."""
    units, _ = drawn_units(seed, len(laws))
    lines = [f"x{i} = back[{i}]" for i in range(len(laws))]
    lines += [f"y = u * [{', '.join(in_units(law) for law in laws)}]"]
    given = {f"u{i}": unit for i, unit in enumerate(units)} | {"u": units, "T": 1, "p": 0}
    k = equations(*lines, inputs=["back"], parameters=given)
    return diagram(
        "k.y>start.x start>k.back",
        k=k,
        start=equations("y = x + zero", inputs=["x"], parameters={"zero": 0 * units}),
    ), units


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("laws", "solution"),
    [
        (
            ["s - a**3", "exp(-b) + 0 * a"],
            lambda t: [brentq(lambda a: t - a**3 - a, -9, 9, xtol=1e-15), OMEGA],
        ),
        (
            ["2 - b", "1e-9 * expm1(20 * a)"],
            lambda t: [a := brentq(lambda a: 2 - a - 1e-9 * np.expm1(20 * a), 0, 2, xtol=1e-15), 2 - a],
        ),
        (["1 + s + 0 * b", "a * a", "tanh(b - a * a - 5 * c)"], lambda t: [1 + t, (1 + t) ** 2, 0]),
        (["sqrt(a) + 2", "sat(1e3 * (0.5 - b))"], lambda t: [4, 500 / 1001]),
    ],
    ids=["cubic", "diode", "zero", "steep"],
)
def test_an_algebraic_loop_in_mixed_units(laws, solution, seed):
    d, units = loop([f"{law} + p" for law in laws], seed)
    result = bw.simulate(d, until=2, dt=0.5, solver="euler", record=["k.y"])
    assert_allclose(result["k.y"] / units, list(map(solution, result.t)), rtol=1e-10, atol=1e-13)
    plain_d = d.with_parameters({"k.u": 1 + 0 * units} | {f"k.u{i}": 1 for i in range(len(laws))})
    slopes = bw.linearize(d, "k.p", "k.y").D[:, 0] / units
    assert_allclose(slopes, bw.linearize(plain_d, "k.p", "k.y").D[:, 0], rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_loop_has_no_solution_in_any_units(seed):
    with pytest.raises(bw.SimulationError, match="no solution"):
        bw.simulate(loop(["a + 1", "1 - b / 2"], seed)[0], until=1, dt=1, solver="euler")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("between", ["Delay", "Hold"])
def test_a_late_pulse_through_a_delay_or_a_sampler_chooses_the_basin(between, seed):
    (small, other), time = drawn_units(seed, 2)
    d = diagram(
        "p>between between>k c>beside",
        p=block("Pulse", start=30 * time, width=3 * time, amplitude=2 * small),
        between=block("Delay", time=500 * time) if between == "Delay" else block("Hold", period=time),
        k=equations(
            "d/dt x = (x - x**3 / size**2 + u) / T",
            inputs=["u"],
            parameters={"size": small, "T": time},
            initial={"x": -small},
        ),
        c=block("Constant", value=other),
        beside=block("Delay", time=time),
    )
    assert_allclose(bw.steady_state(d)["k.x"], small, rtol=1e-12)
