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
