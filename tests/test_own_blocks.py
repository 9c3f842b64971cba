"""Blocks that users bring: plain functions, subclasses, and other packages' types."""

import json
import math
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from kit import block, diagram, file
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import blockwire as bw
from blockwire.blocks import Function, Integrator, Time
from blockwire.graph import registry

EITHER_WAY = pytest.mark.parametrize("call", ["traced", "host"])


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_types", registry.block_types())


def outputs(function, **inputs):
    """The block's output at t = 0, 1 and 2."""
    d = bw.Diagram()
    d.add("f", function, **inputs)
    (values,) = bw.simulate(d, until=2, dt=1).values()
    return values


@EITHER_WAY
def test_arguments_are_inputs_defaults_are_parameters_and_t_is_time(call):
    def line(a, /, t, slope=2.0, *, offset=(0, 10), mode="plain", **ignored):
        return a + slope * t + offset if mode == "plain" else 0

    assert_array_equal(outputs(Function(line, call=call), a=1), [[1, 11], [3, 13], [5, 15]])
    assert_array_equal(outputs(Function(line, call=call, offset=0), a=1, slope=3), [1, 4, 7])


@EITHER_WAY
def test_a_parameter_of_a_function_can_be_set(call):
    simulation = bw.Simulation(diagram(f=Function(lambda t, k=1.0: k * t, call=call)), dt=1)
    simulation.set("f.k", 5)
    assert_array_equal(simulation.run(2)["f.y"], [0, 5, 10])


@EITHER_WAY
def test_a_function_sees_its_inputs_whole_unless_it_has_copies(call):
    x = [[1, 2, 3], [4, 5, 6]]
    assert outputs(Function(lambda x: x.sum(), call=call), x=x)[0] == 21
    assert_array_equal(outputs(Function(lambda x: x.sum(), call=call, n=2), x=x)[0], [6, 15])


@dataclass
class Scale:
    factor: float

    def __call__(self, x):
        return self.factor * x


def in_place(x):
    x[0] = 7
    return x


def rectified(x):
    try:
        return x if x > 0 else 0
    except Exception:
        return x


def forgiving(x):
    try:
        return math.sqrt(x)
    except Exception:
        return 0


@pytest.mark.parametrize(
    ("function", "inputs", "expected"),
    [
        (np.sin, {"x": 1}, math.sin(1)),
        (np.arctan2, {"x1": 1, "x2": 2}, math.atan2(1, 2)),
        (math.gamma, {"x": 5}, 24),
        (special.erf, {"x": [0, 1]}, [0, math.erf(1)]),
        (lambda x, y: x * y, {"x": 2, "y": 3}, 6),
        (lambda x: (x, 2 * x), {"x": 2}, [2, 4]),
        (lambda x: np.array([x[1], x[0]]), {"x": [1, 2]}, [2, 1]),
        (lambda x: "ab".index("b") if x > 0 else -1, {"x": 2}, 1),
        (lambda x, order=3: sum(x**k for k in range(order)), {"x": 2}, 7),
        (lambda x: math.atanh(x), {"x": 0.5}, math.atanh(0.5)),
        (rectified, {"x": -2}, 0),
        (lambda x, mode="a", /, k=2.0, *, j=3.0: x * k + j, {"x": 1}, 5),
        (lambda: 4, {}, 4),
        (Function(lambda: 4, call="host"), {}, 4),
        (partial(lambda k, x: k * x, 3), {"x": 2}, 6),
        (np.vectorize(math.gamma), {"x": [3, 4]}, [2, 6]),
        (np.sort, {"a": [3, 2]}, [2, 3]),
        (Scale(3), {"x": 2}, 6),
        (forgiving, {"x": 4}, 2),
        (lambda x: 2 * x if np.isscalar(x) else x, {"x": 4}, 8),
        (lambda x: 3 * bw.latch(x > 1, x < 0), {"x": 4}, 3),
        (in_place, {"x": [1, 2]}, [7, 2]),
    ],
)
def test_callables_of_every_kind(function, inputs, expected):
    assert_allclose(outputs(function, **inputs), [expected] * 3)


def test_a_traced_function_is_not_called_during_the_run_and_its_switches_are_found():
    calls = []

    def late(t):
        calls.append(t)
        return np.where(t > 0.3, 1, 0)

    simulation = bw.Simulation(diagram("f>area", f=late, area=Integrator()))
    calls.clear()
    assert_allclose(simulation.run(1)["area.y"][-1], 0.7, rtol=1e-12)
    assert not calls


@pytest.mark.parametrize("solver", ["rk4", "auto", "rosenbrock", "lsoda"])
def test_a_host_call_in_feedback(solver):
    def spring(x):
        position, speed = x
        return np.array([speed, -float(position)])

    d = diagram("f>state state>f", f=Function(spring, call="host"), state=Integrator([1, 0]))
    result = bw.simulate(d, until=1, dt=0.05, max_step=0.5, solver=solver)
    assert_allclose(result["state.y"][:, 0], np.cos(result.t), atol=1e-5)


def test_a_host_call_in_an_algebraic_loop():
    assert_allclose(
        bw.simulate(diagram("f>f", f=Function(math.cos, call="host")), until=1, dt=1)["f.y"],
        0.7390851332151607,
    )


@EITHER_WAY
@pytest.mark.parametrize("shapes", [((), ()), ((), (2,))])
def test_a_function_that_reads_a_changed_global_is_not_stale(call, shapes):
    outside = {}
    function = Function(lambda t: outside["k"] * t, call=call)
    for k, shape in zip((2, 3), shapes, strict=True):
        outside["k"] = np.full(shape, k)
        assert_array_equal(outputs(function)[1], outside["k"], strict=False)


def test_a_declared_shape_needs_no_trial_call():
    def acosh_of_less(x):
        return math.acosh(x - 5)

    with pytest.raises(bw.DiagramError, match=r"'f'.*acosh_of_less\(x=1\.\) raised.*declare the shape"):
        outputs(Function(acosh_of_less, call="host"), x=7)
    assert_allclose(outputs(Function(acosh_of_less, shape=(), call="host"), x=7), math.acosh(2))


def test_a_failure_during_the_run_names_the_call_and_keeps_its_cause():
    d = diagram("clock>f", clock=Time(), f=Function(lambda x: math.sqrt(1 - x), call="host"))
    with pytest.raises(bw.SimulationError, match=r"\(x=2\.\) raised ValueError") as caught:
        bw.simulate(d, until=3, dt=1)
    assert isinstance(caught.value.__cause__, ValueError)
    with pytest.raises(bw.SimulationError, match=r"must return the shape \(1,\), not \(2,\)"):
        outputs(lambda t: np.ones(max(int(t), 1)))


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (lambda x: x + np.random.default_rng().normal(), "two results for the same arguments"),
        (lambda x: np.random.default_rng().normal(x), "two results for the same arguments"),
        (lambda x: None, "must return real numbers"),
        (lambda x: x * 1j, "must return real numbers"),
        (lambda x, n=3: x, "'n' has a name that Function reserves"),
        (block("Function", function="os.system"), "A file holds no code"),
        (block("Function", function=lambda x: special.j0(x), call="traced"), "cannot be traced.*j0"),
    ],
)
def test_bad_functions_are_explained(thing, message):
    with pytest.raises(bw.DiagramError, match=message):
        outputs(thing, x=1)


def test_a_users_continuous_block_with_events():
    class Ball(bw.Block):
        bounce = bw.Parameter("The share of its speed that it keeps.", 0.5, at_least=0, below=1)
        y = bw.State(initial=1)
        v = bw.State()
        hit = bw.Event()

        def equations(self):
            falling = {"d/dt y": self.v, "d/dt v": -2}
            return falling | {"hit": bw.when(self.y < 0), "on hit": {"v": -self.bounce * self.v}}

    events = bw.simulate(diagram(ball=block("Ball", bounce=[0.5, 0.75])), until=2.6).events["ball.hit"]
    assert_allclose(events.t[events.index == 0], [1, 2, 2.5], rtol=1e-6)
    assert_allclose(events.t[events.index == 1], [1, 2.5], rtol=1e-6)
    with pytest.raises(bw.DiagramError, match=r"ball\.bounce.*below 1"):
        bw.simulate(diagram(ball=Ball(1)), until=1)


def test_a_users_sampled_block_gets_restart_and_enable():
    class Counter(bw.SampledBlock):
        y = bw.State()

        def equations(self):
            return {"next y": self.y + 1}

    d = diagram(
        "gate>count.enable again>count.restart",
        count=Counter(),
        gate=block("Step", time=2),
        again=block("Clock", period=5),
    )
    assert_array_equal(bw.simulate(d, until=6, dt=1)["count.y"], [0, 0, 0, 1, 2, 0, 1])


def test_a_users_random_block_is_seeded():
    class Dice(bw.RandomBlock):
        y = bw.Output()

        def equations(self):
            return {"y": np.ceil(6 * self.uniform((2,))).sum()}

    first, again, other = (
        bw.simulate(diagram(d=Dice()), until=36_000, dt=1, seed=s)["d.y"] for s in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert (first != other).any()
    assert_allclose(np.bincount(first.astype(int))[2:], 1000 * (6 - abs(np.arange(-5, 6))), rtol=0.1)


DOUBLER = '''
import blockwire as bw

class Doubler(bw.Block):
    """y = 2 x"""
    x = bw.Input()
    y = bw.Output()

    def equations(self):
        return {"y": 2 * self.x}
'''


def test_another_package_offers_types_through_its_entry_point(tmp_path):
    (tmp_path / "offered.py").write_text(DOUBLER)
    (metadata := tmp_path / "offered-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: offered\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[blockwire.blocks]\noffered = offered\n")
    (tmp_path / "d.json").write_text(json.dumps(file("t>twice", t=block("Time"), twice=block("Doubler"))))
    script = "import blockwire as bw; print(bw.simulate(bw.load('d.json'), until=2, dt=1)['twice.y'])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert printed.strip() == "[0. 2. 4.]"


class Tally(bw.Block):
    """Its names are like some that Blockwire uses for itself."""

    stopped = bw.Input()
    label = bw.Option("Of its event.", "stopped")
    held_count = bw.State()

    def equations(self):
        return {"on": [(self.label, self.stopped, {"held_count": self.held_count + 1})]}


def tallied(label):
    d = bw.Diagram()
    each, fourth = (d.add(None, bw.blocks.Clock(period=period, start=period)) for period in (1, 3.5))
    d.add("tally", Tally(label=label), stopped=each, restart=fourth)
    return bw.simulate(d, until=9, dt=1, stop="t >= 5", engine="numpy")["tally"].tolist()


def test_names_of_events_and_states_mean_nothing_to_the_run():
    for label in ("stopped", "stop", "at start", "enable"):
        assert tallied(label) == [0, 1, 2, 3, 1, 2]
    with pytest.raises(bw.DiagramError, match="'restart' is the name of an input"):
        tallied("restart")
