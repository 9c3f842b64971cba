"""Diagrams as blocks: parameters, copies, controls, and ports inside."""

import json

import numpy as np
import pytest
import scipy.sparse
from kit import block, file
from numpy.testing import assert_allclose, assert_array_equal

import blockwire as bw
from blockwire.blocks import Clock, Constant, Gain, Hold, Integrator, Noise, Step, Subsystem, Time, Weights


def part(build, **parameters):
    d = bw.Diagram(inputs=["x"], parameters=parameters)
    d.outputs["y"] = build(d, d["x"])
    return d


def run(d, *record, until=0, **settings):
    result = bw.simulate(d, until=until, record=record, engine="numpy", **settings)
    values = [result[name][-1] for name in result]
    return values[0] if len(values) == 1 else values


SCALE = part(lambda d, x: d.add("gain", Gain("twice / 2"), x=x), twice="2 * k", k=1)
AREA = part(lambda d, x: d.add("area", Integrator("start"), x=x), start=0)
COUNTED = part(lambda d, x: d.add("c", Constant("ones(sum(m))")), m=1)
THROUGH = part(lambda d, x: x)


@pytest.mark.parametrize(
    ("x", "k", "expected"),
    [
        (1, 2, [2, 2]),
        ([1, 2], [3, 4], [3, 8]),
        ([1, 2, 3], [1, 10], [[1, 2, 3], [10, 20, 30]]),
        ([[1, 2], [3, 4]], [1, 10], [[1, 2], [30, 40]]),
    ],
)
@pytest.mark.parametrize("is_wired", [False, True])
def test_values_are_dealt_out_or_shared(x, k, expected, is_wired):
    d = bw.Diagram()
    d.add("s", Subsystem(SCALE, n=2, k=None if is_wired else k), x=x, **{"k": k} if is_wired else {})
    assert_array_equal(run(d, "s"), expected)


def test_no_mean_or_product_spans_copies():
    x, d = np.arange(6.0).reshape(2, 3), bw.Diagram()
    d.add("s", Subsystem(part(lambda d, x: x @ x - np.mean(x)), n=2), x=x)
    assert_array_equal(run(d, "s"), (x * x).sum(1) - x.mean(1))


def test_a_sparse_matrix_is_shared_even_with_n_rows():
    layer, d = part(lambda d, x: d.add("w", Weights("W"), x=x), W=1), bw.Diagram()
    d.add("s", Subsystem(layer, n=2, W=scipy.sparse.csr_array([[0, 1], [2, 0]])), x=[[1, 2], [3, 4]])
    assert_array_equal(run(d, "s"), [[2, 2], [4, 6]])


def test_nested_copies_and_their_inner_ports():
    middle = part(lambda d, x: d.add("inner", Subsystem(SCALE, n=3, k="k * [1, 2, 3]"), x=x), k=1)
    d = bw.Diagram()
    outer = d.add("outer", Subsystem(middle, n=2, k=[1, 10]), x=[1, 2])
    d.add("tap", Gain(1), x=outer.inner.gain.y[1, 2])
    d.add("main", Gain(1), x="outer.inner")
    y, inside, tap, main = run(d, "outer", "outer.inner.gain", "tap", "main")
    for each in (y, inside, main):
        assert_array_equal(each, [[1, 2, 3], [20, 40, 60]])
    assert tap == 60


def test_taps_and_copies_on_the_way_through():
    d = bw.Diagram()
    first = d.add("a", Subsystem(part(lambda d, x: x[::-1]), n=2), x=[[1, 2, 3], [4, 5, 6]])
    d.add("b", THROUGH, x=first[1])
    d.add("c", Subsystem(THROUGH, n=2), x=d["b"][:1])
    assert_array_equal(run(d, "c"), [[6], [6]])


def test_a_block_may_have_the_name_of_a_parameter():
    inner = part(lambda d, x: d.add("gain", Gain("gain"), x=x), gain=1)
    d = bw.Diagram(parameters={"gain": "1 + 1"})
    d.add("s", Subsystem(inner, gain="gain + 1"), x=d.add("gain", Gain("gain"), x=5))
    assert run(d, "gain", "s") == [10, 30]


def test_a_wired_parameter_varies():
    d = bw.Diagram()
    d.add("s", SCALE, x=3, k=d.add("t", Time()))
    assert run(d, "s", until=2) == 6


def test_restart_and_enable_reach_each_copy_at_every_depth():
    nested = part(lambda d, x: 1 * d.add("inner", Subsystem(AREA, start=10), x=x))
    d = bw.Diagram()
    gate = d.add("gate", Step([2.25, 2.5], before=1, after=0))
    d.add("s", Subsystem(nested, n=2), x=1, restart=d.add("clock", Clock(period=2)), enable=gate)
    assert_allclose(run(d, "s", until=3), [10.25, 10.5])


def test_a_parameter_can_be_a_clock_or_a_count():
    sampler = part(lambda d, x: d.add("hold", Hold(period="h", n="count"), x=x), h=1, count=1)
    d = bw.Diagram(parameters={"N": 2})
    d.add("s", Subsystem(sampler, h="3 * dt", count="N + 1"), x=d.add("t", Time()))
    assert_array_equal(run(d, "s", until=1, dt=0.25), [0.75] * 3)


def test_copies_and_twins_draw_their_own_noise():
    noisy = bw.Diagram(blocks={"noise": Noise(period=1)}, outputs={"y": "noise"})
    d = bw.Diagram(blocks={"a": Subsystem(noisy, n=3), "b": Subsystem(noisy, n=3)})
    assert len(np.unique(run(d, "a", "b"))) == 6


def test_later_changes_to_a_diagram_do_not_reach_its_block():
    inner, d = part(lambda d, x: "k" * x, k=2), bw.Diagram()
    d.add("s", inner, x=1)
    inner.parameters["k"] = 5
    assert run(d, "s") == 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda d: d.add("s", Subsystem(SCALE, twise=1)), "Did you mean 'twice'"),
        (lambda d: d.add("s", Subsystem(COUNTED, n=2, m=[1, 2]), x=1), "cannot be dealt out"),
        (lambda d: d.add("s", SCALE), r"the input s\.x is not wired"),
        (lambda d: d.add("s", THROUGH, x="s"), "fed only by itself"),
        (lambda d: d.add("s", SCALE, x="s.gian.y"), "inside 's'.*Did you mean 'gain'"),
        (lambda d: d.connect(d.add("s", SCALE, x=1), "s.gain.k"), "inside a subsystem"),
        (lambda d: d.add("s", part(lambda d, x: "outer" * x), x=1), "'outer' is not defined"),
        (lambda d: d.add("s", part(lambda d, x: x, n=1)), "'n' is reserved"),
        (lambda d: d.add("s", AREA, x=1, start=d.add("t", Time())), "s.area"),
        (lambda d: d.add("s", COUNTED, x=1, m=2), "be wired"),
    ],
)
def test_mistakes(mistake, message):
    def attempt():
        mistake(d := bw.Diagram(parameters={"outer": 1}))
        run(d, "s")

    with pytest.raises(bw.DiagramError, match=message):
        attempt()


def test_a_mistake_inside_names_both_files(tmp_path):
    (tmp_path / "inner.json").write_text(json.dumps(file(g=block("Gain", k=1))))
    (tmp_path / "outer.json").write_text(json.dumps(file(s=block("Subsystem", diagram="inner.json"))))
    with pytest.raises(bw.DiagramError, match=r"outer\.json: .*inner\.json: the input s\.g\.x is not wired"):
        run(bw.load(tmp_path / "outer.json"))
