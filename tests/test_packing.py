"""Diagrams of many alike scalar blocks, which the compiler turns into vector code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import blockwire as bw
from blockwire import blocks

DT, STEPS = 0.01, 30


def lags(sources, rates):
    """Lag i follows tanh of lag sources[i]. Every seventh is clipped instead, to break the pattern."""
    d = bw.Diagram(run={"solver": "euler", "dt": DT, "until": STEPS * DT})
    states = [d.add(f"lag{i}", blocks.Integrator(i / len(rates))) for i in range(len(rates))]
    for i, (source, rate) in enumerate(zip(sources, rates, strict=True)):
        drive = (
            np.tanh(states[source]) if i % 7 else d.add(f"clip{i}", blocks.Clip(0.2, 0.6), x=states[source])
        )
        d.connect(d.add(f"rate{i}", blocks.Gain(rate), x=drive - states[i]), states[i].x)
    return d


def stepped(sources, rates):
    y = np.arange(len(rates)) / len(rates)
    for _ in range(STEPS):
        drive = np.where(np.arange(len(y)) % 7, np.tanh(y[sources]), np.clip(y[sources], 0.2, 0.6))
        y = y + DT * rates * (drive - y)
    return y


def finals(result, count):
    return [result[f"lag{i}.y"][-1] for i in range(count)]


@pytest.mark.parametrize("count", [9, 23, 90])
@pytest.mark.parametrize("wiring", ["ring", "random"])
def test_alike_blocks_match_a_numpy_loop_before_and_after_a_set(count, wiring):
    rng = np.random.default_rng(count)
    sources = np.roll(np.arange(count), 1) if wiring == "ring" else rng.integers(count, size=count)
    rates = rng.uniform(1, 9, count)
    simulation = bw.Simulation(lags(sources, rates))
    assert_allclose(finals(simulation.run(), count), stepped(sources, rates), rtol=1e-12)
    rates[5] = 20
    simulation.reset()
    simulation.set("rate5.k", 20)
    assert_allclose(finals(simulation.run(), count), stepped(sources, rates), rtol=1e-12)


@pytest.mark.parametrize("width", [2, 4, 8])
def test_alike_blocks_share_the_code_for_their_derivative(monkeypatch, width):
    monkeypatch.setenv("BLOCKWIRE_VECTOR_WIDTH", str(width))
    d = bw.Diagram(run={"solver": "rk4", "dt": DT, "record": []})
    for i in range(200):
        d.add(f"b{i}", blocks.Equations("d/dt y = a / (1 + y)", parameters={"a": i}))
    divisions = bw.Simulation(d)._course.runner.lanes.build.executable.source.count("fdiv")
    # A long loop is unrolled a few times, by a count that depends on its length in vectors.
    assert 0 < divisions < 10


def test_a_fault_among_packed_blocks_names_its_own():
    d = bw.Diagram(run={"solver": "euler", "dt": DT, "until": 1})
    for i in range(30):
        rules = ["d/dt x = -1", "d/dt y = log(x)"]
        d.add(f"b{i}", blocks.Equations(rules, initial={"x": 0.5 if i == 17 else 9}))
    with pytest.raises(bw.SimulationError, match="b17"):
        bw.simulate(d)


def test_one_of_many_packed_states_can_be_reset_and_set():
    d = bw.Diagram(run={"solver": "rk4", "dt": 0.125})
    for i in range(80):
        d.add(f"b{i}", blocks.Equations(["d/dt y = 1", *["when y > 0.7: y = 0"] * (i == 17)]))
    simulation = bw.Simulation(d)
    simulation.run(0.5)
    simulation.set("b40.y", 10)
    result = simulation.run(1)
    assert_allclose([result[f"b{i}.y"][-1] for i in (16, 17, 18, 40)], [1, 0.25, 1, 10.5])
