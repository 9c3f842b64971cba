"""Sampled diagrams, whose plain ticks run in a loop of their own, and whose short states are taken apart."""

import numpy as np
import pytest
from kit import block, diagram, equations, file
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import blockwire as bw

B, A = [0.2, 0.4, 0.1], [1, -0.9, 0.3]
RECORDING = pytest.mark.parametrize("every", [1, 500], ids=["each tick", "seldom"])


def filters(values, gains):
    return diagram(
        "s>g g>f", s=block("Sequence", values=values), g=block("Gain", k=gains), f=block("Filter", b=B, a=A)
    )


@RECORDING
@pytest.mark.parametrize("copies", [(), (3,), (300,)])
def test_filters_match_scipy_over_more_ticks_than_a_buffer_holds(copies, every):
    rng = np.random.default_rng(0)
    values, gains = rng.standard_normal(20_001), rng.uniform(1, 2, copies)
    result = bw.simulate(filters(values, gains), dt=1, until=20_000, record=["f.y"], record_every=every)
    assert_array_equal(result.t, np.arange(0, 20_001, every))
    assert_allclose(result["f.y"], np.multiply.outer(lfilter(B, A, values), gains)[::every], atol=1e-13)
    assert result.statistics.steps == 20_000


@RECORDING
def test_a_check_that_fails_between_recordings_is_reported_at_its_tick(every):
    with pytest.raises(bw.SimulationError, match="'s' at t = 777: its 777 values have run out") as caught:
        bw.simulate(filters(np.ones(777), 1), dt=1, until=2000, record_every=every)
    assert_array_equal(caught.value.result.t, np.arange(0, 777, every))


def test_slower_clocks_and_jumps_are_not_run_past():
    d = diagram(
        "gate>sum.x slow>sum.z t>slow",
        gate=block("Pulse", start=10.5, width=20, period=100),
        t=block("Time"),
        slow=block("Hold", period=37.25),
        sum=equations("next a = a + x", "next b = b + z", inputs=["x", "z"]),
    )
    result, k = bw.simulate(d, dt=1, until=1000, record_at=[1000]), np.arange(1000)
    assert result["sum.a"][-1] == 200
    assert result["sum.b"][-1] == np.sum(k // 37.25 * 37.25)


def test_a_short_state_is_set_and_saved_whole(tmp_path):
    d = diagram(
        "c>s", c=block("Constant", value=0), s=block("StateSpace", A=[[0, 1], [-1, 0]], B=[0, 1], period=1)
    )
    first, second = (bw.Simulation(d, dt=1, record=["s.state"]) for _ in range(2))
    first.set("s.state", [3, 4])
    first.run(41)
    first.save(tmp_path / "at 41.npz")
    second.restore(tmp_path / "at 41.npz")
    assert second.run(43)["s.state"].tolist() == [[4, -3], [-3, -4], [-4, 3]]


def test_a_time_to_land_on_may_change_at_any_tick():
    class Landing(bw.Block, listed=False):
        y = bw.Output()

        def equations(self):
            return {"y": self.now, "lands on": np.floor(self.now) + 0.55}

    d = bw.Diagram()
    d.add("hold", bw.blocks.Hold(), x=d.add("landing", Landing()))
    assert bw.simulate(d, dt=0.1, until=20).statistics.steps == 200 + 20


@pytest.mark.parametrize("copies", [1, 300])
@pytest.mark.parametrize("also", [[], ["out.b"]])
def test_a_sum_of_negative_zeros_has_the_sign_that_numpy_gives_it(also, copies):
    line = equations(
        "next x = shift(x, 1)", "y = sum(w * x)", parameters={"w": [-1, -2, -3]}, initial={"x": [0, 0, 0]}
    )
    inner = file(
        "line.y>out.u line.x>out.v",
        line=line,
        out=equations("a = arctan2(u, -1)", "b = tanh(v)", inputs=["u", "v"]),
    )
    d = diagram(
        s=block(
            "Subsystem", diagram=inner | {"outputs": {"y": "out.a"}}, **{"n": copies} if copies > 1 else {}
        )
    )
    result = bw.simulate(d, dt=1, until=5, record=[f"s.{port}" for port in ("out.a", *also)])
    assert_array_equal(result["s.out.a"], np.pi)


def test_recording_a_port_with_many_parameters_changes_no_bit_of_the_copies():
    rng = np.random.default_rng(0)
    shared = {"A": rng.normal(size=(4, 4)) / 3, "w": rng.normal(size=4)}
    d = diagram(
        "s.y>f.u f.x>out.u",
        s=equations("next x = A @ x + 0.1", "y = sum(x * w)", parameters=shared, initial={"x": [1, 2, 3, 4]}),
        f=equations("next x = a * x + u", inputs=["u"], parameters={"a": rng.uniform(0.1, 0.9, 256)}),
        out=equations("y = sum(w * u)", inputs=["u"], n=256, parameters={"w": rng.normal(size=(256, 60))}),
    )
    alone, beside = (bw.simulate(d, dt=1, until=50, record=r)["f.x"] for r in (["f.x"], ["f.x", "out.y"]))
    assert_array_equal(alone, beside)
