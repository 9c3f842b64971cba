"""Which block an error names, when a value is not finite."""

import numpy as np
import pytest
from kit import block, diagram, equations

import blockwire as bw


@pytest.mark.parametrize("every", [1, 500])
@pytest.mark.parametrize("copies", [1, 300])
def test_a_value_that_is_briefly_not_finite_names_its_block_and_tick(copies, every):
    d = diagram(
        "k.n>pole.x pole.y>line",
        k=equations("next n = n + 1"),
        pole=equations("y = 1 / (x - at)", inputs=["x"], parameters={"at": 123.5 - np.eye(copies)[-1] / 2}),
        line=block("TappedDelayLine", taps=3),
    )
    with pytest.raises(bw.SimulationError, match=r"block 'pole' gives .* at t = 124$"):
        bw.simulate(d, dt=1, until=1000, record=["k.n"], record_every=every)


def test_an_overflow_in_a_short_state_of_many_copies_names_its_block():
    gains = np.where(np.arange(300) == 211, 1e307, 1)
    d = diagram(
        "c>f", c=block("Constant", value=gains), f=block("Filter", b=[0.2, 0.4, 0.1], a=[1, -1.5, 0.1])
    )
    with pytest.raises(bw.SimulationError, match="block 'f' gives a value that is not finite"):
        bw.simulate(d, dt=1, until=1000, record=[])


@pytest.mark.parametrize(
    ("solver", "rate", "initial"),
    [
        ("backward-euler", "y * y", 1),
        ("backward-euler", "y * y", 1.2),
        ("euler", "-50 * y", 1),
        ("euler", "y", 1e308),
    ],
)
def test_a_harmless_infinity_in_a_held_output_is_not_blamed(solver, rate, initial):
    d = diagram(
        "zero>level.x level.y>floor",
        zero=block("Constant", value=0),
        level=equations("y = log(x)", inputs=["x"], period=0.2),
        floor=block("Clip", low=-60, high=0),
        plant=equations(f"d/dt y = {rate}", initial={"y": initial}),
    )
    with pytest.raises(bw.SimulationError, match="block 'plant'"):
        bw.simulate(d, dt=0.1, until=500, solver=solver, record=["plant.y", "floor.y"])


@pytest.mark.parametrize("copies", [(), (300,)])
def test_an_unstable_step_gets_advice(copies):
    d = diagram(
        "c>f",
        c=block("Constant", value=np.ones(copies)),
        f=block("TransferFunction", num=[1], den=[1, 101, 100]),
    )
    with pytest.raises(bw.SimulationError, match=r"block 'f'.*shorten dt"):
        bw.simulate(d, solver="rk4", dt=0.1, until=100)


@pytest.mark.parametrize("solver", [{}, {"solver": "euler", "dt": 0.1}], ids=str)
@pytest.mark.parametrize(("harmless", "harmful"), [("a", "b"), ("b", "a")])
@pytest.mark.parametrize(
    ("wires", "record"),
    [
        ("{harmful}>total", "total"),
        ("{harmful}>gain gain>total", "total"),
        ("x>total", "{harmful}"),
        ("x>total {harmful}>gain", "gain"),
    ],
)
def test_of_two_blocks_with_one_formula_the_harmful_one_is_named(wires, record, harmless, harmful, solver):
    log, wires = block("Apply", function="log"), wires.format(harmful=harmful)
    d = diagram(
        f"x>a x>b {harmless}>idle {wires}",
        x=equations("d/dt y = -1", initial={"y": 0.55}),
        a=log,
        b=log,
        idle=block("Gain", k=2),
        total=block("Integrator"),
        **{"gain": block("Gain", k=3)} if "gain" in wires else {},
    )
    with pytest.raises(bw.SimulationError, match=f"block '{harmful}'"):
        bw.simulate(d, until=1, record=[record.format(harmful=harmful)], **solver)


@pytest.mark.parametrize(
    ("rate", "told"),
    [
        ("solve([[1, 2], [2, 4]], x)", "singular"),
        ("solve(A, [1, 3])", "singular"),
        ("solve([[1, 2], [2, 4 + (t < 1)]], x)", "singular"),
        ("inv([[1, 2], [2, 5 - t]]) @ [1, 3]", "singular"),
        ("A[0][t]", "index is out of range"),
        ("log(-x)", "gives a value that is not finite at t = 0$"),
        ("x * x", "run off to infinity"),
    ],
)
def test_a_step_that_collapses_is_explained(rate, told):
    d = diagram(k=equations(f"d/dt x = {rate}", parameters={"A": [[1, 2], [2, 4]]}, initial={"x": [1, 3]}))
    with pytest.raises(bw.SimulationError, match=f"block 'k'.*{told}"):
        bw.simulate(d, until=3)


@pytest.mark.parametrize(
    "k", [equations("next x = x * x + 2"), equations("d/dt x = 1", "when x > 1: x = log(-x)")], ids=str
)
def test_a_shorter_step_is_not_advised_where_it_cannot_help(k):
    with pytest.raises(bw.SimulationError, match=r"block 'k'.*not finite at t = [\d.]+$"):
        bw.simulate(diagram(k=k), until=3, dt=0.1, solver="euler")
