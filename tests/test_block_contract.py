"""What every block of the library must do. A new type is tested by existing."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blockwire as bw
from blockwire.blocks import Clock, Gain, Sine, Staircase, Step
from blockwire.compiler.expr import variables_in
from blockwire.compiler.interpreter import evaluate
from blockwire.graph.assembly.flatten import flatten
from blockwire.graph.assembly.shapes import infer_shapes
from blockwire.graph.assembly.trace import trace
from blockwire.graph.block import is_settable
from blockwire.graph.declarations import REQUIRED, File
from blockwire.graph.reference import families

TYPES = [block_type for family in families().values() for block_type in family]
WIDTH = 3
RISING = [-0.5, 0.2, 0.9]
LAG = {
    "version": 1,
    "parameters": {"k": 1},
    "inputs": ["x"],
    "blocks": {"gain": {"type": "Gain", "k": "k"}, "area": {"type": "Integrator"}},
    "wires": [["x", "gain"], ["gain", "area"]],
    "outputs": {"y": "area.y"},
}

# Parameters for the types where a guess would be refused, or would leave part of the block idle.
EXAMPLES = {
    "Apply": {"function": "tanh"},
    "Clip": {"low": -0.2, "high": 0.4},
    "DeadZone": {"low": -0.2, "high": 0.4},
    "Equations": {"equations": "d/dt y = k * x - y", "inputs": ["x"], "parameters": {"k": 2}},
    "Filter": {"a": [1, -0.5]},
    "Function": {"function": lambda x, k=2.0: np.tanh(k * x)},
    "HodgkinHuxley": {"initial": -40},
    "IntegrateAndFire": {"c": 30, "b1": 1, "b2": 0.5, "r": 2},
    "Integrator": {"low": -0.05, "high": 0.1},
    "Izhikevich": {"initial": 0, "initial_u": -13},
    "KWTA": {"k": 1},
    "KalmanFilter": {"Q": np.eye(WIDTH), "R": np.eye(WIDTH)},
    "LeakyIntegrateAndFire": {"threshold": 0.1, "refractory": 0.12},
    "Lookup": {"points": RISING},
    "Lookup2D": {"rows": RISING, "columns": RISING},
    "PID": {"ki": 2, "kd": 0.1, "tau": 0.2, "low": -0.5, "high": 0.5},
    "Poisson": {"rate": 4},
    "Pulse": {"width": 0.13, "period": 0.31},
    "Quantiser": {"step": 0.7},
    "RateLimiter": {"tau": 0.1},
    "SecondOrderSections": {"sos": [[1, 2, 1, 1, -0.5, 0.1], [1, 0, -1, 2, 0.3, 0.2]]},
    "Sequence": {"values": [1, 2, 3], "end": "repeat"},
    "Staircase": {"times": [0.11, 0.23, 0.37], "values": RISING},
    "StateSpace": {"C": np.eye(WIDTH), "D": np.ones((WIDTH, WIDTH))},
    "Subsystem": {"diagram": LAG, "k": 2},
    "TransferFunction": {"den": [1, 2, 3]},
}
TAKES_EVENTS = {"ExponentialSynapse.x"}
STATE_BY_OPTION = {"Backlash", "Equations", "RateLimiter", "Subsystem"}
# Each copy's parameters are the example's, times its factor.
FACTORS = (1, 0.97)
SETTINGS = {"until": 0.6, "dt": 0.05}


def core_shape(declaration):
    return (WIDTH,) * declaration.rank if isinstance(declaration.rank, int) else ()


def example(block_type, folder):
    given = dict(EXAMPLES.get(block_type.__name__, {}))
    for name, declaration in block_type.class_declarations.items():
        if is_settable(declaration) and declaration.default is REQUIRED and name not in given:
            if isinstance(declaration, bw.Parameter):
                given[name] = np.random.default_rng(0).uniform(0.2, 0.5, core_shape(declaration))
            elif isinstance(declaration, bw.Count):
                given[name] = WIDTH
            elif isinstance(declaration, File):
                given[name] = folder / "table.csv"
                given[name].write_text("t,y\n0,1\n0.23,3\n0.41,-1\n")
    block = block_type(**given)
    return block.replace(period=0.1) if block.sampled else block


def numbers_of(block):
    """The finite parameters that are given with just the axes of one copy."""
    return {
        name: np.asarray(block.scope[name], float)
        for name, d in block.declared.items()
        if isinstance(d, bw.Parameter) and is_settable(d) and block.scope[name] is not None
        if np.ndim(block.scope[name]) == d.rank and np.isfinite(block.scope[name]).all()
    }


def bench(block):
    """One block as `single0` and `single1`, as `both` copies, and with `wired` parameters."""
    d, numbers, rng = bw.Diagram(), numbers_of(block), np.random.default_rng(1)
    if isinstance(block, bw.RandomBlock):
        block = block.replace(stream="shared")
    inputs = {}
    for name in block.input_names:
        if block.declared[name].default is REQUIRED:
            amounts = rng.uniform(0.5, 1, (len(FACTORS), *core_shape(block.declared[name])))
            if f"{type(block).__name__}.{name}" in TAKES_EVENTS:
                inputs[name] = d.add(None, Gain(amounts), x=d.add(None, Clock(0.15)))
            else:
                inputs[name] = d.add(None, Sine(amounts, omega=9 * amounts, phase=amounts))
    for i, factor in enumerate(FACTORS):
        single = block.replace(**{name: factor * value for name, value in numbers.items()})
        d.add(f"single{i}", single, **{name: port[i] for name, port in inputs.items()})
    stacked = {name: np.multiply.outer(FACTORS, value) for name, value in numbers.items()}
    d.add("both", block.replace(n=len(FACTORS), **stacked), **inputs)
    # A step that never comes makes a true signal, where a constant would be folded away.
    wires = {
        name: d.add(None, Step(9, before=value))
        for name, value in numbers.items()
        if not block.declared[name].fixed
    }
    d.add("wired", block, **{name: port[0] for name, port in inputs.items()}, **wires)
    d.run["record"] = [f"{name}.{port}" for name in d.blocks if name[0] != "_" for port in block.output_names]
    return d


def outputs(result, name, copy=None):
    """A block's signals and event times by port, for one of its copies if that is given."""
    found = {}
    for address in filter(lambda address: address.startswith(f"{name}."), [*result, *result.events]):
        if (events := result.events.get(address)) is not None:
            values = events.t if copy is None else events.t[events.index == copy]
        else:
            values = result[address] if copy is None else result[address][:, copy]
        found[address.partition(".")[2]] = values
    return found


def assert_alike(one, other, atol=1e-9):
    assert one
    assert one.keys() == other.keys()
    for port in one:
        assert_allclose(one[port], other[port], rtol=atol, atol=atol, err_msg=port)


@pytest.fixture(scope="module", params=TYPES, ids=lambda block_type: block_type.__name__)
def case(request, tmp_path_factory):
    """A type's bench, and its result under a fixed step."""
    try:
        d = bench(example(request.param, tmp_path_factory.mktemp("block")))
        return d, bw.simulate(d, solver="heun", **SETTINGS)
    except (bw.DiagramError, bw.SimulationError) as error:
        pytest.fail(
            f"{request.param.__name__} does not run with guessed parameters: {error}\n"
            "If the guess is at fault, add the type to EXAMPLES or TAKES_EVENTS in this file."
        )


def test_compiled_is_interpreted(case):
    d, result = case
    interpreted = bw.simulate(d, solver="heun", engine="numpy", **SETTINGS)
    for name in ("both", "wired"):
        assert_alike(outputs(result, name), outputs(interpreted, name))


def test_pickling_loses_nothing(case):
    result = case[1]
    again = bw.simulate(pickle.loads(pickle.dumps(result)).diagram, solver="heun", **SETTINGS)
    assert_alike(outputs(result, "both"), outputs(again, "both"), atol=0)


def test_copies_are_singles(case):
    d, result = case
    # Only the first copy of a random block draws what a single block draws.
    for i in range(1 if isinstance(d.blocks["both"], bw.RandomBlock) else len(FACTORS)):
        assert_alike(outputs(result, "both", i), outputs(result, f"single{i}"))


def test_wired_parameters_are_given_ones(case):
    _, result = case
    assert_alike(outputs(result, "wired"), outputs(result, "single0"))


def test_a_variable_step_agrees_with_a_fine_fixed_one(case):
    d, _ = case
    fine = bw.simulate(d, solver="heun", until=SETTINGS["until"], dt=1e-5, record_every=SETTINGS["dt"])
    assert_alike(outputs(bw.simulate(d, **SETTINGS), "both"), outputs(fine, "both"), atol=2e-3)


def has_state(block_type):
    declared = block_type.class_declarations.values()
    return block_type.__name__ in STATE_BY_OPTION or any(isinstance(d, bw.State) for d in declared)


@pytest.mark.parametrize("block_type", list(filter(has_state, TYPES)), ids=lambda each: each.__name__)
def test_restart_repeats_the_start_and_enable_holds_it_back(block_type, tmp_path):
    block, d, inputs = example(block_type, tmp_path), bw.Diagram(), {}
    for name in block.input_names:
        if f"{block_type.__name__}.{name}" in TAKES_EVENTS:
            inputs[name] = d.add(None, Clock(0.1))
        elif block.declared[name].default is REQUIRED:
            inputs[name] = np.full(core_shape(block.declared[name]), 0.7)
    d.add("plain", block, **inputs)
    d.add("late", block, **inputs, enable=d.add(None, Step(0.4)))
    # Just before a tick, since a restart would wipe out an event that came with it.
    resting = d.add(None, Staircase([0.35, 0.4], [0, 1], before=1))
    d.add("again", block, **inputs, restart=d.add(None, Clock(9, 0.35)), enable=resting)
    result = bw.simulate(d, until=0.75, dt=0.05, solver="heun", engine="numpy")
    for name in ("late", "again"):
        assert_allclose(result[name][8:], result["plain"][:8], atol=1e-9, err_msg=name)


def test_saving_loses_nothing(case, tmp_path):
    d, result = case
    if any(map(callable, d.blocks["both"].given.values())):
        with pytest.raises(bw.DiagramError, match="a file holds no code"):
            d.save(tmp_path / "d.json")
        return
    d.save(tmp_path / "d.json")
    again = bw.simulate(bw.load(tmp_path / "d.json"), solver="heun", **SETTINGS)
    for port, values in outputs(result, "both").items():
        assert_array_equal(outputs(again, "both")[port], values)


@pytest.mark.parametrize("block_type", TYPES, ids=lambda block_type: block_type.__name__)
def test_is_exported_and_documented(block_type):
    assert getattr(bw.blocks, block_type.__name__) is block_type
    assert block_type.__doc__, "its docstring must give its equations"
    assert [name for name, d in block_type.class_declarations.items() if is_settable(d) and not d.doc] == []


@pytest.mark.parametrize("block_type", [t for t in TYPES if t.__name__ not in ("Equations", "Subsystem")])
def test_a_users_subclass_may_build_on_its_equations(block_type, tmp_path):
    """They then run with NumPy's meaning of booleans and integers."""

    def equations(self):
        return block_type.equations(self)

    block = example(block_type, tmp_path)
    own = type(block_type.__name__, (block_type,), {"equations": equations}, listed=False)(**block.given)
    shaped = infer_shapes(flatten(bench(block), SETTINGS["dt"]))["single0"]
    block = flatten(bench(own), SETTINGS["dt"]).parts["single0"].block
    ours, theirs = (
        [*t.outputs.values(), *(x for rule in t.rules for x in rule.operands)]
        for t in (shaped.trace, trace(block, shaped.signature))
    )
    rng = np.random.default_rng(0)
    for pair in zip(ours, theirs, strict=True):
        if pair[0] is not pair[1]:
            values = {v: rng.uniform(0, 2, v.shape).astype(v.kind) for v in variables_in(pair)}
            assert_array_equal(*evaluate(pair, values))
