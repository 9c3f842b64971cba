"""A Simulation in a user's hands: stretches, get, set, reset, recording, tiles, Ctrl-C and threads."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kit import block, diagram, equations, file
from numpy.testing import assert_allclose, assert_array_equal

import blockwire as bw
from blockwire.runtime.recording import Recording
from blockwire.runtime.runner import Runner

FIXED, VARIABLE = {"solver": "rk4", "dt": 0.01}, {"solver": "dopri5", "rtol": 1e-9}
BOTH = pytest.mark.parametrize("settings", [FIXED, VARIABLE], ids=["fixed", "variable"])


def decay():
    k = equations("d/dt x = -rate * x", "twice = 2 * x", parameters={"rate": "a"}, initial={"x": 1})
    return bw.Diagram.from_dict(file(k=k) | {"parameters": {"a": 1.0}})


def ramps(n):
    """Copy i climbs at `slopes(n)[i]`, and drops by 1 as it passes 1."""
    saw = equations("d/dt x = slope", "when x > 1: x = x - 1", parameters={"slope": slopes(n)}, n=n)
    area = block("Integrator")
    return diagram(
        "speed>area area>edge",
        saw=saw,
        speed=block("Constant", value=slopes(n)),
        area=area,
        edge=block("Crossing", level=1),
    )


def slopes(n):
    return np.linspace(0.613, 2.917, n)


@BOTH
def test_stretches_join_into_one_run(settings):
    times = {"record_every": 0.05}
    whole = bw.simulate(ramps(3), until=2, **times, **settings)
    simulation = bw.Simulation(ramps(3), **times, **settings)
    parts = [simulation.run(until) for until in (0, 0.35, 0.35, 1.2, 2)]
    assert_allclose([p.t[[0, -1]] for p in parts], [(0, 0), (0, 0.35), (0.35, 0.35), (0.35, 1.2), (1.2, 2)])
    assert_allclose(
        np.concatenate([whole["saw.x"][:1], *(p["saw.x"][1:] for p in parts)]), whole["saw.x"], atol=1e-9
    )
    assert_allclose(np.concatenate([part.events["edge"].t for part in parts]), whole.events["edge"].t)
    with pytest.raises(bw.DiagramError, match="already at t = 2"):
        simulation.run(1)


@BOTH
def test_set_acts_from_now_on_and_reset_keeps_parameters(settings):
    simulation = bw.Simulation(decay(), **settings)
    first = simulation.run(1)
    simulation.set("a", 3)
    simulation.set("k.x", 2)
    assert simulation.get("k.twice") == 4
    second = simulation.run(2)
    assert_allclose(second["k.x"], 2 * np.exp(-3 * (second.t - 1)), rtol=1e-6)
    assert (first.diagram.parameters["a"], second.diagram.parameters["a"]) == (1, 3)
    simulation.reset()
    again = simulation.run(1)
    assert_allclose(again["k.x"], np.exp(-3 * again.t), rtol=1e-6)
    assert_array_equal(bw.simulate(again.diagram, until=1, **settings)["k.x"], again["k.x"])


def test_the_order_of_sets_and_gets_before_a_run_does_not_matter():
    k = equations("d/dt x = 0", "d/dt z = 0", "when x > 1: hits = hits + 1")
    simulation = bw.Simulation(diagram(k=k), until=1)
    assert simulation.get("k.hits") == 0
    simulation.set("k.x", 5)
    simulation.set("k.initial.z", 7)
    result = simulation.run()
    assert [result[name][-1] for name in ("k.x", "k.z", "k.hits")] == [5, 7, 0]


def test_get_works_out_any_parameter():
    inner = file("x>gain", gain=block("Gain", k="2 * k")) | {"inputs": ["x"], "outputs": {"y": "gain"}}
    blocks = {
        "noise": block("Noise", period="2 * dt", n="count"),
        "sub": block("Subsystem", diagram=inner | {"parameters": {"k": 1}}, k="a + 1"),
    }
    described = file("noise>sub", **blocks) | {"parameters": {"a": 2, "b": "a ** 2", "count": 3}}
    simulation = bw.Simulation(bw.Diagram.from_dict(described), dt=0.25)
    simulation.set("a", 3)
    wanted = {"a": 3, "b": 9, "sub.k": 4, "sub.gain.k": 8, "noise.period": 0.5, "noise.n": 3, "noise.std": 1}
    assert {name: simulation.get(name) for name in wanted} == wanted
    assert_array_equal(simulation.get("sub"), 8 * simulation.get("noise"))
    simulation.set("sub.gain.k", 5)
    simulation.set("count", 4)
    result = simulation.run(1)
    assert result["sub"].shape == (5, 4)
    assert_array_equal(bw.simulate(result.diagram, dt=0.25, until=1)["sub"], 5 * result["noise"])


def test_a_new_period_starts_at_its_next_tick():
    simulation = bw.Simulation(diagram("time>hold", time=block("Time"), hold=block("Hold", period=1)), dt=0.5)
    simulation.run(2.5)
    simulation.set("hold.period", 2)
    assert_array_equal(simulation.run(6)["hold"], [2, 2, 2, 4, 4, 4, 4, 6])


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("noise.std", -1, "at least 0"),
        ("noise.std", np.nan, "finite"),
        ("noise.std", "oops", "oops"),
        ("noise.std", [1, 2], "shape"),
        ("noise.period", 0, "above 0"),
        ("noise.n", 2.5, "whole number"),
        ("noise.sdt", 1, "noise.std"),
        ("noise.std[0]", 1, "set whole"),
        ("noise", 1, "computed"),
        ("area.x", 1, "wired"),
        ("area", [1, 2], "shape"),
        ("area.y[7]", 1, "out of bounds"),
        ("area.y", np.inf, "finite"),
        ("until", 1, "setting"),
    ],
)
def test_a_refused_set_changes_nothing(name, value, words, has_run):
    d = diagram("noise>area", noise=block("Noise", period=0.1, n=3), area=block("Integrator"))
    refused, plain = bw.Simulation(d, **FIXED), bw.Simulation(d, **FIXED)
    for simulation in (refused, plain) if has_run else ():
        simulation.run(0.55)
    with pytest.raises(bw.DiagramError, match=words):
        refused.set(name, value)
    result = refused.run(1)
    assert_array_equal(result["area"], plain.run(1)["area"])
    assert result.diagram.to_dict() == d.to_dict()


def test_a_state_keeps_its_shape_until_a_reset():
    simulation = bw.Simulation(
        diagram("one>area", one=block("Constant", value=1), area=block("Integrator", n=2))
    )
    simulation.run(1)
    with pytest.raises(bw.DiagramError, match="reset"):
        simulation.set("area.n", 3)
    assert_allclose(simulation.run(2)["area"][-1], [2, 2])
    simulation.reset()
    simulation.set("area.n", 3)
    assert_allclose(simulation.run(1)["area"][-1], [1, 1, 1])


def test_values_are_copied_both_ways():
    simulation, value = bw.Simulation(decay(), **FIXED), np.array([1.0, 2.0])
    simulation.set("a", value)
    value[:] = 9
    simulation.get("a")[:] = 9
    simulation.get("k.x")[:] = 9
    simulation.set("k.initial.x", [1, 1])
    assert_allclose(simulation.run(1)["k.x"][-1], np.exp([-1, -2]), rtol=1e-6)


def test_a_state_is_set_through_the_subsystem_that_shows_it():
    inner = file("x>area", area=block("Integrator")) | {"inputs": ["x"], "outputs": {"y": "area"}}
    d = diagram("one>sub", one=block("Constant", value=1), sub=block("Subsystem", diagram=inner, n=2))
    simulation = bw.Simulation(d)
    simulation.set(d["sub"][1], 5)
    assert_allclose(simulation.run(1)["sub"][-1], [1, 6])


@pytest.mark.parametrize(("n", "settings"), [(5, FIXED), (301, FIXED), (27, VARIABLE), (301, VARIABLE)])
def test_copies_in_tiles_record_signals_slices_and_events(n, settings):
    record = ["area", "area.y[-1]", "area.y[::-2]", "edge.crossed", "edge.crossed[1::3]", "edge.crossed[2]"]
    simulation = bw.Simulation(ramps(n), record=record, record_every=0.125, **settings)
    result, late = simulation.run(1), 0.01 if settings is FIXED else 0
    wanted = np.outer(result.t, slopes(n))
    for name, part in zip(result, (wanted, wanted[:, -1], wanted[:, ::-2]), strict=True):
        assert_allclose(result[name], part, atol=1e-12)
    for name, speeds in zip(result.events, (slopes(n), slopes(n)[1::3], slopes(n)[2:3]), strict=True):
        events = result.events[name]
        assert sorted(events.index) == list(np.flatnonzero(speeds > 1))
        assert (abs(events.t - 1 / speeds[events.index] - late / 2) <= late / 2 + 1e-8).all()
        assert (np.diff(events.t) >= 0).all()
    simulation.set("area.y[1::2]", -10)
    simulation.set("speed.value", -slopes(n))
    assert_allclose(simulation.get("area"), np.where(np.arange(n) % 2, -10, slopes(n)))
    assert_allclose(simulation.run(2)["area"][-1], np.where(np.arange(n) % 2, -10 - slopes(n), 0), atol=1e-9)


@BOTH
def test_listed_times_are_dealt_to_their_stretches(settings):
    simulation = bw.Simulation(decay(), record_at=[0.123, 0.2, 0.777], **settings)
    parts = [simulation.run(until) for until in (0.1, 0.5, None)]
    assert [list(part.t) for part in parts] == [[], [0.123, 0.2], [0.777]]
    assert_allclose(parts[1]["k.x"], np.exp(-parts[1].t), rtol=1e-7)
    assert "0 times" in parts[0].summary()


def test_an_event_that_a_set_causes_comes_with_the_next_stretch():
    d = ramps(2)
    d.add("hold", block("Hold", period=1), x="area")
    simulation = bw.Simulation(d, **FIXED)
    simulation.run(0.1)
    simulation.set("area.y[0]", 5)
    simulation.get("area")
    simulation.set("hold.period", 2)
    assert_allclose(simulation.run(0.2).events["edge"].t, [0.1])


def test_a_failure_is_explained_even_if_get_met_it_first():
    loop = diagram("k.y>k.x", k=equations("y = x * x + 1", inputs=["x"]))
    simulation = bw.Simulation(loop, until=1)
    with pytest.raises(bw.SimulationError, match="no solution"):
        simulation.get("k.y")
    with pytest.raises(bw.SimulationError, match="no solution"):
        simulation.run()
    with pytest.raises(bw.SimulationError, match="reset"):
        simulation.run()


@pytest.mark.parametrize(("n", "settings"), [(3, FIXED), (301, FIXED), (3, VARIABLE), (27, VARIABLE)])
@pytest.mark.parametrize(
    ("owner", "method"), [(Runner, "_slice"), (Recording, "reserve"), (Recording, "take_events")]
)
@pytest.mark.parametrize("grace", [0, 60])
def test_ctrl_c_keeps_the_recording_and_the_simulation(monkeypatch, owner, method, n, settings, grace):
    """With no `grace`, tiles are left at different times."""
    monkeypatch.setattr("blockwire.runtime.simulation.GRACE_SECONDS", grace)

    def interrupted(*arguments):
        answer = original(*arguments)
        if simulation.t > 1:
            monkeypatch.setattr(owner, method, original)
            signal.raise_signal(signal.SIGINT)
        return answer

    original, d, end = getattr(owner, method), ramps(n), 200 if n < 100 else 25
    d.add("beats", block("Crossing", level=0.5), x="saw.x")
    simulation = bw.Simulation(d, record=["area", "beats.crossed"], record_every=0.01, **settings)
    monkeypatch.setattr(owner, method, interrupted)
    with pytest.raises(KeyboardInterrupt) as stopped:
        simulation.run(end)
    first, stood = stopped.value.result, simulation.t
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert 1 < stood < end
    assert_allclose(first.t, 0.01 * np.arange(len(first.t)))
    assert_allclose(simulation.get("area"), stood * slopes(n))
    second = simulation.run(end)
    for part in (first, second):
        assert_allclose(part["area"], np.outer(part.t, slopes(n)), atol=1e-9)
    assert second.t[0] == stood
    assert not grace or stood < first.t[-1] + 0.0101
    simulation.reset()
    indices = np.append(first.events["beats"].index, second.events["beats"].index)
    assert_array_equal(np.bincount(indices), np.bincount(simulation.run(end).events["beats"].index))


def test_ctrl_c_inside_a_block_of_python_stops_it_at_once():
    calls, is_running = [], []

    def slow(x):
        calls.append(float(x))
        if is_running and calls[-1] == 50 and calls.count(50) == 1:
            signal.raise_signal(signal.SIGINT)
        return 2 * calls[-1]

    d = diagram(time=block("Time"))
    d.add("twice", bw.blocks.Function(function=slow, shape=(), call="host"), x="time")
    simulation = bw.Simulation(d, dt=1, until=100)
    is_running.append(True)
    with pytest.raises(KeyboardInterrupt):
        simulation.run()
    assert max(calls) == 50
    rest = simulation.run()
    assert_array_equal(rest["twice"], 2 * rest.t)


@BOTH
def test_threads_run_their_own_simulations_or_take_turns_at_one(settings):
    def final(rate):
        simulation = bw.Simulation(decay(), **settings)
        simulation.set("a", rate)
        return [simulation.run(until)["k.x"][-1] for until in (0.5, 1)][-1]

    rates, shared = np.linspace(0, 2, 24), bw.Simulation(ramps(301), record=["edge.crossed"], **settings)
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(final, rates)), np.exp(-rates), rtol=1e-6)
        assert sorted(len(r.events["edge"]) for r in pool.map(shared.run, [20] * 4)) == [0, 0, 0, 301]


def test_a_summary_points_a_large_network_to_a_fixed_step():
    def summary(n):
        lines = "d/dt v = drive + 0.01 * mean(v)", "when v > 1: v = 0"
        d = diagram(k=equations(*lines, parameters={"drive": np.linspace(1, 2, n)}))
        return bw.simulate(d, until=600 / n, record=[]).summary()

    assert "fixed step" in summary(100)
    assert "fixed step" not in summary(2)


def test_copies_that_run_apart_stop_on_time():
    d = diagram(k=equations("d/dt y = 1", n=300))
    assert bw.simulate(d, until=5, dt=1, solver="euler", stop="t >= 2", engine="numpy").t[-1] == 2
