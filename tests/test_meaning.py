"""Text and wiring that could be taken for something else: the answer is right, or they are refused."""

import numpy as np
import pytest
from kit import block, diagram, equations
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm
from scipy.special import sici

import blockwire as bw
from blockwire import blocks as b

SWING = "d/dt x = v", "d/dt v = 1 - x"


def text(*lines, **more):
    return diagram(k=equations(*lines, **more))


@pytest.mark.parametrize(
    "line",
    [
        "when t == 2.5: n = n + 1",
        "when t != 2.5: n = n + 1",
        "when t > 1 and t % 1 == 0: n = n + 1",
        "when x == v: n = n + 1",
        "when v: n = n + 1",
        "when not v: n = n + 1",
        "when any(x * [1, 2]): n = 1",
        "when clip(x, 0, 1) == 0.5: n = 1",
        "when clip(x, 0, top) == 0.5: n = 1",
        "when delayed(x, 1) == 0.5: n = 1",
        "d/dt y = 100 * (t == 2.5) - y",
        "d/dt y = 100 if x == 1 else -y",
        "y = latch(x == 1, False)",
        "y = x == 1",
        "when any([x, v] == 0.5): n = 1",
    ],
)
def test_equality_that_lasts_no_time_is_refused(line):
    with pytest.raises(bw.DiagramError, match=r"block 'k': .*Use an inequality"):
        bw.Simulation(text(*SWING, line, parameters={"top": 1}))


def test_equality_is_refused_in_any_spelling():
    class Alarm(bw.Block, listed=False):
        x = bw.Input()
        y = bw.Event()

        def equations(self):
            return {"y": bw.when(self.x == 0.5)}

    sampled = b.Equations("next y = y + (x == 0.5)", inputs=["x"], period=0.1)
    for test in b.Compare("==", 0.5), sampled, Alarm(), b.Apply("logical_not"), lambda x: x == 0.5:
        d = bw.Diagram()
        d.add("test", test, x=d.add("level", b.Integrator(low=0.1, initial=1), x=d.add("s", b.Sine())))
        with pytest.raises(bw.DiagramError, match=r"block 'test': .*Use an inequality"):
            bw.Simulation(d)


@pytest.mark.parametrize("stop", ["t == 2", "k.x", "min(k.x, k.top) == 0.5"])
def test_a_run_cannot_stop_at_an_equality(stop):
    with pytest.raises(bw.DiagramError, match=r"^stop: .*Use an inequality"):
        bw.Simulation(text(*SWING, parameters={"top": 1}), stop=stop)


@pytest.mark.parametrize(
    ("lines", "time"),
    [
        (["when floor(2 * x) == 2: at = t"], np.pi / 2),
        (["when sign(x - 1) == 1: at = t"], np.pi / 2),
        (["when clip(x, 0, 1) == 1: at = t"], np.pi / 2),
        (["when x != sat(x): at = t"], np.pi / 2),
        (["when lim(x - 1): at = t"], np.pi / 2),
        (["when max(x, v) == x and t > 1: at = t"], np.pi / 2),
        (["when argmax([v, x]) == 1: at = t"], np.pi / 2),
        (["when x > 1: mode = 2", "d/dt mode = 0", "when mode == 2: at = t"], np.pi / 2),
        (["when delayed(x > 1, 0.5) == 1: at = t"], np.pi / 2 + 0.5),
    ],
    ids=str,
)
def test_equality_that_lasts_is_found_on_time(lines, time):
    assert_allclose(bw.simulate(text(*SWING, *lines), until=3)["k.at"][-1], time, rtol=1e-5)


def test_a_state_equals_the_limit_that_it_rests_on():
    d = diagram("c>tank", c=block("Constant", value=-2), tank=block("Integrator", initial=3, low=0))
    assert_allclose(bw.simulate(d, until=9, stop="tank == 0").t[-1], 1.5)


@pytest.mark.parametrize(
    "rate",
    ["where(t == 0, 1, sin(t) / t)", "sin(t) / t if t else 1", "sin(t) / (t + (t == 0))", "sinc(t / pi)"],
)
def test_equality_may_patch_a_formula(rate):
    assert_allclose(bw.simulate(text(f"d/dt y = {rate}"), until=3)["k.y"][-1], sici(3)[0], rtol=1e-5)


TICKS = np.arange(301)


@pytest.mark.parametrize("period", [0.1, 0.3, 1e-7, 700.1])
def test_whole_numbers_and_comparisons_of_time_are_exact_at_ticks(period):
    right = {
        "v[t / period]": TICKS,
        "v[[0 * t, t / period]][1]": TICKS,
        "floor(t / period)": TICKS,
        "ceil(t * (1 / period))": TICKS,
        "trunc(-t / period)": -TICKS,
        "t // period": TICKS,
        "floor((t - 200 * period) / period)": TICKS - 200,
        "t % (3 * period) == 0": TICKS % 3 == 0,
        "fmod(t, 7 * period) < 2 * period": TICKS % 7 < 2,
        "v[t % (7 * period) / period]": TICKS % 7,
        "t - 2 * period != v[41] * period": TICKS != 43,
        "sum(t / period >= v)": TICKS + 1,
    }
    lines = [f"y{i} = {formula}" for i, formula in enumerate(right)]
    result = bw.simulate(text(*lines, parameters={"v": TICKS}, period=period), until=300 * period, dt=period)
    for i, (formula, values) in enumerate(right.items()):
        assert_array_equal(result[f"k.y{i}"], values, formula)


def test_an_index_is_not_rounded_down_by_rounding():
    d = diagram(
        "t>hold hold>k",
        t=block("Time"),
        hold=block("Hold"),
        k=equations("y = v[x / 0.1]", inputs=["x"], parameters={"v": TICKS}),
    )
    assert_array_equal(bw.simulate(d, until=30, dt=0.1)["k.y"], TICKS)


def test_a_run_stops_at_the_step_that_is_meant():
    assert_allclose(bw.simulate(text("y = t"), until=3, dt=0.3, solver="euler", stop="t >= 0.9").t[-1], 0.9)


@pytest.mark.parametrize(
    "formula", ["word & 6", "word & 1", "word | flag", "~word", "count & 1", "(count > 2) & t", "2 | 1"]
)
def test_a_bit_mask_is_refused(formula):
    d = text(f"y = {formula}", "next count = count + 1", parameters={"word": 5, "flag": 1}, period=1)
    with pytest.raises(bw.DiagramError, match=r"block 'k': .*do not mask bits"):
        bw.Simulation(d)


def test_logic_on_zeros_and_ones_and_the_advised_way_to_a_bit():
    d = diagram(
        "gate>k.a row>k.c",
        gate=block("Step", time=2),
        row=block("Sequence", values=[1, 0, 1, 1], end="repeat"),
        k=equations(
            "y = a & c | ~z & flag",
            "next z = 1 - z",
            "bit = t // 2**1 % 2 & 1",
            inputs=["a", "c"],
            parameters={"flag": 1},
        ),
    )
    result, k = bw.simulate(d, until=7, dt=1, record=["k.y", "k.bit"]), np.arange(8)
    assert_array_equal(result["k.y"], (k >= 2) & (k % 4 != 1) | (k % 2 == 0))
    assert_array_equal(result["k.bit"], k >> 1 & 1)


def spike_times(drive, until):
    return np.arange(1, 1000)[:, None] * np.log(drive / (drive - 1.0)) <= until


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
@pytest.mark.parametrize("copies", [1, 30])
def test_a_tick_sees_the_events_since_the_last(copies, engine):
    drive = np.linspace(2, 4, copies)
    d = diagram(
        "drive>cell cell.fired>gain gain>hold cell.fired>k",
        drive=block("Constant", value=drive),
        cell=block("LeakyIntegrateAndFire", tau=1),
        gain=block("Gain", k=3),
        hold=block("Hold", period=1),
        k=equations("next y = y + s", "on s: seen = seen + 1", inputs=["s"], period=1),
    )
    until = 6 if engine == "compiled" else 2
    result = bw.simulate(d, until=until, record_every=1, engine=engine, record=["hold", "k.y", "k.seen"])
    counts = np.array([spike_times(drive, t).sum(0) for t in result.t])
    assert_array_equal(result["hold"], 3 * np.diff(counts, axis=0, prepend=0))
    assert_array_equal(result["k.y"][1:], counts[:-1])
    assert_array_equal(result["k.seen"], counts)


@pytest.mark.parametrize(("period", "counts"), [(0.25, [1, 4, 4, 4]), (1, [1, 1, 1, 1]), (1.5, [1, 0, 1, 1])])
def test_an_event_at_a_tick_counts_once(period, counts, tmp_path):
    d = diagram("clock>hold", clock=block("Clock", period=period), hold=block("Hold", period=1))
    assert bw.simulate(d, until=3, record_every=1)["hold"].tolist() == counts
    first, second = bw.Simulation(d), bw.Simulation(d)
    first.run(1.6)
    first.save(tmp_path / "half.npz")
    second.restore(tmp_path / "half.npz")
    assert second.run(2)["hold"][-1] == counts[2]


def test_events_stay_events_under_any_index():
    d = bw.Diagram()
    cells = d.add("cells", b.LeakyIntegrateAndFire(tau=1), x=[2, 2.5, 3])
    counts = spike_times(np.array([2, 2.5, 3]), 6).sum(0)
    for i, key in enumerate([[2, 2, 0], [True, False, True], d.add("which", b.Constant(1))]):
        d.add(f"count{i}", b.ExponentialSynapse(tau=1e12), x=cells.fired[key])
    result = bw.simulate(d, until=6)
    for i, key in enumerate([[2, 2, 0], [0, 2], 1]):
        assert_allclose(result[f"count{i}"][-1], counts[key])


def test_the_advice_for_a_signal_that_should_be_an_event_works():
    d = diagram(
        "gate>sum", gate=block("Pulse", start=1, width=1, period=2), sum=block("ExponentialSynapse", tau=1e12)
    )
    with pytest.raises(bw.DiagramError, match=r'Crossing\(level=0.5, direction="rising"\)'):
        bw.Simulation(d)
    edge = b.Crossing(level=0.5, direction="rising")
    d = diagram("gate>edge edge>sum", edge=edge, **d.blocks)
    assert_allclose(bw.simulate(d, until=6)["sum"][-1], 3)


SQUARE = np.random.default_rng(0).uniform(0.1, 0.6, (4, 4))


@pytest.mark.parametrize(
    "source", [b.KWTA(k=1, period=1), b.Reduce("mean"), b.Weights([1, 2, 3, 4])], ids=str
)
@pytest.mark.parametrize("use", [np.subtract, np.divide, lambda x, m: x * np.exp(2 * m)])
def test_a_value_for_each_row_is_not_spread_down_a_column(source, use):
    def combined(between):
        d = bw.Diagram()
        x = d.add("x", b.Constant(SQUARE))
        d.add("y", b.Gain(1), x=use(x, between(d.add("rows", source, **{source.input_names[0]: x}))))
        return bw.simulate(d, until=0, dt=1)

    with pytest.raises(bw.DiagramError, match="each row from block 'rows'"):
        combined(lambda m: m)
    result = combined(lambda m: np.reshape(m, (-1, 1)))
    assert_allclose(result["y"][0], use(SQUARE, result["rows"][0][:, None]))


def test_a_square_layer_is_refused_until_it_is_one_pool():
    def activity(net, flat):
        d = bw.Diagram()
        units = d.add("units", b.PointNeuron(), x=net)
        d.connect(d.add("fffb", b.FFFB(), net=flat(units.ge), act=flat(units)), units.inhibition)
        return bw.simulate(d, until=30, dt=1)["units"][-1].ravel()

    with pytest.raises(bw.DiagramError, match=r"units\.inhibition: .*ravel"):
        activity(SQUARE, lambda x: x)
    assert_allclose(activity(SQUARE, np.ravel), activity(SQUARE.ravel(), lambda x: x))


@pytest.mark.parametrize(
    ("rate", "initial"),
    [
        ("u[[1, 2, 0]]", [1, 2, 3]),
        ("[u[1], u[2], u[0]]", [1, 2, 3]),
        ("[u[1], u[2], u[0]] + [0, 0, 0]", 2),
        ("(2 * u)[[1, 2, 0]] / 2", [1, 2, 3]),
        ("concatenate([u[1:], u[:1]])", [1, 2, 3]),
    ],
)
@pytest.mark.parametrize("wires", ["k.v>k.u k.v>gain", "k.y>gain gain>k.u"])
def test_an_input_that_is_fed_back_can_be_indexed(rate, initial, wires):
    k = equations(f"d/dt v = {rate} - 2 * v", "y = v", inputs=["u"], initial={"v": initial})
    result = bw.simulate(diagram(wires, k=k, gain=block("Gain", k=1)), until=1)
    right = expm(np.eye(3)[[1, 2, 0]] - 2 * np.eye(3)) @ np.broadcast_to(initial, 3)
    assert_allclose(result["k.y"][-1], right, rtol=1e-5)


def test_a_long_chain_of_parameters_is_worked_out_once():
    chain = {f"p{i}": f"max(p{i - 1}, p{max(i - 2, 0)}) + 1" for i in range(1, 400)}
    d = bw.Diagram(parameters={"p0": 0} | chain, blocks={"c": b.Constant("2 * p399")})
    assert bw.Simulation(d, engine="numpy").get("c.value") == 798
