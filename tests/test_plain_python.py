"""Python's branches and `math` in functions and blocks, and what such code reads and writes."""

import itertools
import math
from collections import deque
from dataclasses import dataclass
from functools import cache
from math import exp
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from kit import block, diagram
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from scipy.interpolate import PPoly

import blockwire as bw
from blockwire.blocks import Function, Integrator
from blockwire.compiler.expr import Variable
from blockwire.compiler.interpreter import evaluate
from blockwire.compiler.tracing import stand_ins
from blockwire.compiler.tracing.branches import explored, joined
from blockwire.compiler.tracing.values import Traced

EITHER_WAY = pytest.mark.parametrize("call", ["auto", "host"])
POINTS = np.array([-7, -2.5, -1, -0.3, 0, 0.2, 0.5, 1, 1.5, 2, 3.7, 20])


def on_points(function):
    d = diagram("s>f", s=block("Sequence", values=POINTS), f=function)
    return bw.simulate(d, until=len(POINTS) - 1, dt=1, engine="numpy")["f"]


def logistic(x):
    return 1 / (1 + exp(-x))


helpers = ModuleType("helpers")
helpers.logistic = logistic


@dataclass
class Valve:
    opening: float

    def root(self, x):
        return math.sqrt(abs(x))

    def __call__(self, x):
        return self.opening * math.copysign(self.root(x), x)


def schedule(x):
    if x < 0:
        y = 0
    elif 0 <= x < 1:
        y = x
    elif x >= 1:
        y = 2 - x
    return y


def imports_inside(x):
    from math import cos

    return cos(x)


def filled(x):
    y = np.zeros(3)
    y[0] = x
    y[1:] += math.sin(x)
    if x > 1:
        y[2] = -y[0]
    return y


def stepped(x):
    for _ in range(4):
        if x < 1:
            break
        x /= 2
    return x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 1.0 if x > 0 and (x < 1 or not x < 3) else -x,
        lambda x: (x > 1 and 5) or x,
        lambda x: max(min(x, 1), -1, 2 * x) + min([x, 3, -x]) + max(x * k for k in (1, -2)),
        lambda x: max(x, -2 * x, key=abs) + sorted([x, 1, -x])[1],
        lambda x: (x, 1) if x > 0 else [0, x * x],
        lambda x: math.sin(x) / x if x != 0 else 1,
        lambda x: math.log(x, 2) if x > 0 else math.floor(x) % 2,
        lambda x: (math.sin(x) > 0) + (math.cos(x) > 0) + (float(x) > 1),
        lambda x: (np.sin(x) > 0) + (math.cos(x) > 0),
        lambda x: int(x) // 2 + round(x) + (x in (1, 2)),
        lambda x: np.array([[x, 1], [0, logistic(x)]], dtype=float) @ np.asarray([1, x]),
        lambda x: helpers.logistic(x) * isinstance(x, float),
        lambda x, root=math.sqrt: root(x * x),
        *(Valve(2), Valve(2).root, math.tanh, cache(logistic), schedule, imports_inside, filled, stepped),
    ],
)
def test_python_is_traced_and_means_what_it_means_on_numbers(function):
    assert_allclose(on_points(Function(function, call="traced")), [function(x) for x in POINTS], atol=1e-15)


MATH = [name for name, value in vars(math).items() if stand_ins.twin(value) is not value]


@pytest.mark.parametrize("name", [*MATH, "max", "min"])
def test_every_stand_in_agrees_with_python(name):
    original = getattr(math, name, None)
    function = {"max": lambda a, b: max(a, b), "min": lambda a, b: min(a, b)}.get(name, original)
    count = 2 if name in ("atan2", "copysign", "hypot", "fmod", "pow", "max", "min") else 1
    leaves = [Variable("x") for _ in range(count)]
    formula, requirements = joined(explored(function, lambda twin: twin(*map(Traced, leaves))))
    for numbers in np.random.default_rng(0).choice([*POINTS, np.nan], (60, len(leaves))):
        found, *holds = evaluate(
            [formula.formula, *requirements.values()], dict(zip(leaves, numbers, strict=True))
        )
        try:
            assert_allclose(found, function(*numbers), rtol=1e-14)
            assert all(holds)
        except ValueError:
            assert not all(holds) or np.isnan(found)


def wrapped(x):
    while x > 1:
        x -= 2
    return x


def guarded(x):
    try:
        return math.log(x + 2)
    except ValueError:
        return -100


def forgiving(x):
    try:
        return 0 if special.j0(x) > -0.3 else 1
    except TypeError:
        return 0


@pytest.mark.parametrize(
    "function",
    [
        wrapped,
        guarded,
        forgiving,
        lambda x: {2.0: 5}.get(x, 0),
        lambda x: round(float(x), 1),
        lambda x: 5 if np.isscalar(x) and x > 10 else 0,
        lambda x: 5 if (float(x) > 10) is True else 0,
        lambda x: f"{x:.0f}" == "20",
    ],
)
def test_what_cannot_be_traced_is_called(function):
    assert_array_equal(on_points(function), [function(x) for x in POINTS])
    with pytest.raises(bw.DiagramError, match=r"'f'.*cannot be traced"):
        on_points(Function(function, call="traced"))


def test_a_branch_is_a_switch():
    d = diagram("dose>total", dose=lambda t: 100.0 if t % 24 < 0.5 else 0.0, total=Integrator())
    assert_allclose(bw.simulate(d, until=24 * 14)["total"][-1], 700, rtol=1e-9)


def checked(t):
    if t > 2:
        raise ValueError(f"{t:.1f} is too late")
    return t


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (checked, "ValueError.*too late"),
        (lambda t: t if t <= 2 else None, "returns nothing"),
        (lambda t: max(0, math.sqrt(2 - t)), r"math\.sqrt"),
    ],
)
def test_a_branch_that_fails_stops_the_run_when_it_is_taken(function, message):
    simulation = bw.Simulation(diagram(f=Function(function, call="traced")), dt=1)
    assert_allclose(simulation.run(2)["f"], [function(t) for t in range(3)])
    with pytest.raises(bw.SimulationError, match=f"'f' at t = 3.*{message}"):
        simulation.run(4)


def test_a_subclass_takes_branches_too():
    class _Tank(bw.Block):
        inflow = bw.Parameter("", 1)
        y = bw.State(initial=lambda tank: max(tank.inflow - 5, 0))

        def outflow(self):
            return math.fabs(self.inflow) / 2

        def equations(self):
            if self.inflow < 0:
                raise ValueError("the inflow is negative")
            return {"d/dt y": self.inflow if self.y < 1 else self.inflow - self.outflow()}

    assert_allclose(bw.simulate(diagram(k=_Tank([1, 2, 8])), until=3)["k"][-1], [2, 3.5, 15], rtol=1e-9)
    with pytest.raises(bw.DiagramError, match=r"'k'.*inflow is negative"):
        bw.simulate(diagram(k=_Tank(-1)), until=1)


def test_every_path_draws_the_same_random_numbers():
    class _Draws(bw.RandomBlock):
        branches = bw.Option(kind=bool)
        y = bw.Output()

        def equations(self):
            a, b = self.uniform(), self.uniform()
            return {"y": (a if a < b else b) if self.branches else np.minimum(a, b)}

    one, other = (bw.simulate(diagram(d=_Draws(branches)), until=50, dt=1)["d"] for branches in (True, False))
    assert_array_equal(one, other)


def peak_detector():
    peak = [0.0]

    def detector(x):
        peak[0] = max(peak[0], x)
        return peak[0]

    return detector


def thermostat():
    is_on = False

    def heater(x):
        nonlocal is_on
        if x < 19:
            is_on = True
        elif x > 21:
            is_on = False
        return 1.0 if is_on else 0.0

    return heater


def tare():
    seen = {}
    return lambda x: x - seen.setdefault("first", x)


def delay_line():
    line = deque([0.0] * 50, maxlen=50)
    return lambda x: (line[0], line.append(x))[0]


def stopwatch():
    clock = {"t": 0.0}

    def late(x):
        clock["t"] += 1e-4
        return x if clock["t"] > 5 else 0.0

    return late


class Alarm:
    def __init__(self):
        self.has_tripped = False

    def __call__(self, x):
        if x > 500:
            self.has_tripped = True
        return 0.0 if self.has_tripped else x


@EITHER_WAY
@pytest.mark.parametrize("make", [peak_detector, thermostat, tare, delay_line, stopwatch, Alarm])
def test_a_function_with_memory_is_refused_and_left_as_it_was(make, call):
    function = make()
    with pytest.raises(bw.DiagramError, match=r"'f'.*keeps a memory in.*UnitDelay"):
        on_points(Function(function, call=call))
    assert function(20.0) == make()(20.0)


@EITHER_WAY
def test_a_log_a_count_and_a_cache_are_no_memory(call):
    log, count, notes = [], SimpleNamespace(calls=0, floor=0), {}

    def doubled(x):
        log.append(x)
        count.calls += 1
        count.floor = count.floor or 0.25
        if "factor" not in notes:
            notes["factor"] = 2
        return notes["factor"] * max(x, count.floor)

    assert_array_equal(on_points(Function(doubled, call=call)), 2 * np.maximum(POINTS, 0.25))
    assert all(isinstance(x, float) for x in log)


def test_what_a_function_loads_on_first_use_is_kept():
    loads, table = itertools.count(), None

    def looked_up(x):
        nonlocal table
        if table is None:
            next(loads)
            table = np.arange(30.0) ** 2
        return table[int(abs(x))]

    assert_array_equal(on_points(looked_up), np.trunc(POINTS) ** 2)
    assert next(loads) <= 2


def test_a_setting_is_followed_though_it_lies_beside_a_count_of_calls():
    notes = {"calls": 0, "gain": 1.0}

    def counted(t):
        notes["calls"] += 1
        return t

    simulation = bw.Simulation(diagram(a=Function(counted, call="host"), b=lambda t: notes["gain"] * t), dt=1)
    simulation.run(1)
    notes["gain"] = 3.0
    assert simulation.run(2)["b"][-1] == 6


GAIN = 1.0


@pytest.mark.parametrize("solver", ["euler", "auto"])
@pytest.mark.parametrize("way", ["traced", "host", "host of parameters", "subclass"])
@pytest.mark.parametrize("holder", ["global", "closure", "array", "attribute", "spline", "file"])
def test_a_variable_that_changes_between_stretches_takes_effect(holder, way, solver, monkeypatch, tmp_path):
    gain, array, settings, path = 1.0, np.ones(1), SimpleNamespace(gain=1.0), tmp_path / "gain.txt"
    spline = PPoly([[1.0]], [0, 1])
    path.write_text("1")
    read = {
        "global": lambda: GAIN,
        "closure": lambda: gain,
        "array": lambda: array[0],
        "attribute": lambda: settings.gain,
        "spline": lambda: spline(0),
        "file": lambda: float(path.read_text()),
    }[holder]

    class _Own(bw.Block):
        y = bw.Output()

        def equations(self):
            return {"y": read()}

    source = {
        "subclass": _Own(),
        "host of parameters": Function(lambda k=1.0: k * read(), call="host"),
    }.get(way) or Function(lambda t: read() + 0 * t, call=way)
    d = diagram("f>area", f=source, area=Integrator())
    simulation = bw.Simulation(d, solver=solver, dt=0.25, max_step=0.25, engine="numpy")
    simulation.run(1)
    gain = array[0] = settings.gain = spline.c[0, 0] = 3.0
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    path.write_text("3.0")
    assert simulation.get("f.y") == 3
    assert_allclose(simulation.run(2)["area"][-1], 4, rtol=1e-12)
    simulation.reset()
    assert_allclose(simulation.run(2)["area"][-1], 6, rtol=1e-12)
