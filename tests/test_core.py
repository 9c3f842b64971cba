"""The five elements under fixed steps, against published values and closed forms."""

import numpy as np
import pytest
from kit import KORN_DRIVE, KORN_FIRINGS, block, diagram, file
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom

import blockwire as bw

KORN = {"until": 3, "solver": "euler", "dt": 2.5e-5}


def test_figure_6_15_assembled_in_python():
    from blockwire.blocks import IntegrateAndFire, Sine

    d = bw.Diagram("Pulsed neuron")
    d.add("soma", IntegrateAndFire(), x=d.add("drive", Sine(amplitude=0.001, offset=0.001, omega=2.5)))
    result = bw.simulate(d, **KORN)
    assert_allclose(result.events["soma.fired"].t, KORN_FIRINGS, atol=2e-3)
    assert result["soma.y"].shape == result.t.shape == (120_001,)
    assert_allclose(result["soma.y"][-1], 0.2766605969159, rtol=1e-9)


def test_replicas_keep_their_own_parameters():
    def firings(c):
        d = diagram("drive>soma", drive=KORN_DRIVE, soma=block("IntegrateAndFire", c=c))
        return bw.simulate(d, **KORN, record=["soma.fired"]).events["soma.fired"]

    gains = np.linspace(1000, 3000, 37).tolist()
    together = firings(gains)
    for i in (0, 17, 36):
        assert_allclose(together.t[together.index == i], firings(gains[i]).t, atol=1e-12)


def test_a_lower_peak_still_fires_again():
    soma = block("IntegrateAndFire", peak=0.8, fire2=0.75)
    result = bw.simulate(diagram("drive>soma", drive=block("Constant", value=0.002), soma=soma), **KORN)
    period = 0.24 / 4 + 0.5 / 80 + 0.05 / 2 + np.log(80) / 60
    assert len(result.events["soma.fired"].t) == 18
    assert_allclose(np.diff(result.events["soma.fired"].t), period, atol=1e-3)


@pytest.mark.parametrize(("solver", "order"), [("euler", 1), ("heun", 2), ("rk4", 4)])
def test_propagation_section_converges_at_the_solvers_order(solver, order):
    d = diagram("drive>axon", drive=block("Sine"), axon=block("PropagationSection", tau=0.5))
    exact = (2 * np.sin(1) - np.cos(1) + np.exp(-2)) / 5
    errors = [bw.simulate(d, until=1, solver=solver, dt=dt)["axon.y"][-1] - exact for dt in (0.01, 0.005)]
    assert_allclose(np.log2(errors[0] / errors[1]), order, atol=0.1)


@pytest.mark.parametrize("mu", [0.025, 0.04])
def test_figure_6_13(mu):
    line = block("GammaDelayLine", taps=9, mu=mu, initial=[1, 0, 0, 0, 0, 0, 0, 0])
    result = bw.simulate(diagram("zero>line", zero=block("Constant", value=0), line=line), until=599, dt=1)
    assert_allclose(result["line.y"][:, 1:], binom.pmf(np.arange(8), np.arange(600)[:, None], mu), atol=1e-12)


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_lms_on_a_tapped_line_by_hand(engine):
    d = diagram(
        "signal>line line>lms wanted>lms.target",
        signal=block("Sequence", values=[1, 2, -1, 0]),
        wanted=block("Sequence", values=[0.5, 0.75, -1, 0.25]),
        line=block("TappedDelayLine", taps=2),
        lms=block("LMSLayer", rate=0.1),
    )
    result = bw.simulate(d, until=3, dt=1, record=["lms.y", "lms.weights"], engine=engine)
    assert_allclose(result["lms.y"], [0, 0.1, -0.05, 0.125])
    assert_allclose(result["lms.weights"], [[0, 0], [0.05, 0], [0.18, 0.065], [0.275, -0.125]])
    paused = bw.Simulation(d, dt=1, record=["lms.weights"], engine=engine)
    paused.run(1)
    assert_array_equal(paused.run(3)["lms.weights"], result["lms.weights"][1:])


def test_two_channels_make_one_joint_filter():
    signal = np.random.default_rng(0).normal(size=(2003, 2))
    signal[:2] = 0
    d = diagram(
        "signal>line line>lms echo>lms.target",
        signal=block("Sequence", values=signal[2:].tolist()),
        echo=block("Sequence", values=(signal[1:-1, 0] - 2 * signal[:-2, 1]).tolist()),
        line=block("TappedDelayLine", taps=3),
        lms=block("LMSLayer", rate=0.05),
    )
    result = bw.simulate(d, until=2000, dt=1, record=["lms.weights"])
    assert_allclose(result["lms.weights"][-1], [[0, 1, 0], [0, 0, -2]], atol=1e-9)


def test_a_vector_mu_means_a_line_each_and_a_tap_can_be_wired():
    d = diagram(
        "one>line line.y[2,1]>tap",
        one=block("Constant", value=1),
        line=block("GammaDelayLine", taps=3, mu=[0.1, 0.2, 0.5]),
        tap=block("Gain", k=1),
    )
    result = bw.simulate(d, until=2, dt=1)
    assert_allclose(result["line.y"][1], [[1, 0.1, 0], [1, 0.2, 0], [1, 0.5, 0]])
    assert_allclose(result["tap.y"], [0, 0.5, 0.75])


@pytest.mark.parametrize(
    ("pools", "feedforward", "activity"),
    [(1, 0.125, 0.3), (2, np.array([0.3, 0.3, 0, 0]), np.array([0.5, 0.5, 0.1, 0.1]))],
)
def test_fffb(pools, feedforward, activity):
    d = diagram(
        "net>fffb.net act>fffb.act",
        net=block("Constant", value=[0.5, 0.3, 0.1, 0]),
        act=block("Constant", value=[1, 0, 0.2, 0]),
        fffb=block("FFFB", pools=pools),
    )
    wanted = [2 * (feedforward + 0.5 * activity * (1 - 0.3 ** (k + 1))) for k in range(6)]
    assert_allclose(bw.simulate(d, until=5, dt=1)["fffb.y"], wanted)


def test_hold_and_unit_delay():
    d = diagram(
        "t>u.x1 one>u.x2 u>hold u>delay u>late",
        t=block("Time"),
        one=block("Constant", value=1),
        u=block("Sum", signs="++"),
        hold=block("Hold", period=1),
        delay=block("UnitDelay", period=1),
        late=block("Hold", period=1, start=0.5),
    )
    result = bw.simulate(d, until=2, dt=0.5)
    assert_array_equal(result["hold.y"], [1, 1, 2, 2, 3])
    assert_array_equal(result["delay.y"], [0, 0, 1, 1, 2])
    assert_array_equal(result["late.y"], [0, 1.5, 1.5, 2.5, 2.5])


@pytest.mark.parametrize(("until", "samples"), [(0.3, 4), (1.0, 11), (0.35, 5)])
def test_both_ends_are_recorded_exactly(until, samples):
    d = diagram("one>area", one=block("Constant", value=1), area=block("Integrator"))
    result = bw.simulate(d, until=until, solver="rk4", dt=0.1)
    assert (result.t[0], result.t[-1], len(result.t)) == (0, until, samples)
    assert_allclose(result["area.y"], result.t)


def test_a_sampler_as_fast_as_the_step_misses_no_tick():
    d = diagram("t>hold", t=block("Time"), hold=block("Hold", period=0.005))
    assert_allclose(bw.simulate(d, until=50, solver="euler", dt=0.005)["hold.y"], 0.005 * np.arange(10_001))


def test_a_jump_between_fixed_steps_is_exact():
    d = diagram("jump>area", jump=block("Step", time=0.25), area=block("Integrator"))
    assert_allclose(bw.simulate(d, until=1, solver="rk4", dt=0.1)["area.y"][-1], 0.75)


def test_a_parameter_can_be_wired():
    d = diagram("t>gain t>gain.k", t=block("Time"), gain=block("Gain", k=1))
    assert_allclose(bw.simulate(d, until=3, dt=1)["gain.y"], [0, 1, 4, 9])


def test_order_saving_and_reset_change_nothing(tmp_path):
    blocks = {
        "jump": block("Step", time=1),
        "error": block("Sum", signs="+-"),
        "hold": block("Hold", period=0.25),
        "lag": block("Integrator", initial=[0, 1, 2]),
    }
    wires = "jump>error.x1 lag>error.x2 error>hold hold>lag"
    settings = {"until": 3, "solver": "heun", "dt": 0.05}
    simulation = bw.Simulation(diagram(wires, **blocks), **settings)
    first = simulation.run()["lag.y"]
    assert_allclose(first[-1], 1 + (np.arange(3) * 0.75**4 - 1) * 0.75**8)
    simulation.reset()
    assert_array_equal(simulation.run()["lag.y"], first)
    diagram(wires, **dict(reversed(blocks.items()))).save(tmp_path / "d.json")
    assert_array_equal(bw.simulate(bw.load(tmp_path / "d.json"), **settings)["lag.y"], first)


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        (file(a=block("Sinus")), "Sine"),
        (file(a=block("Sine", amplitdue=2)), "amplitude"),
        (file(lonely=block("Gain", k=1)), r"lonely\.x"),
        (file("a>b a.q>c", a=block("Time"), b=block("Integrator"), c=block("Integrator")), r"a\.q"),
        (file("a>c b>c", a=block("Time"), b=block("Time"), c=block("Integrator")), r"c\.x"),
        (file("a>axon", a=block("Time"), axon=block("PropagationSection", tau=0)), "tau"),
        (file("a>misfit", a=block("Constant", value=[1, 2]), misfit=block("Gain", k=[1, 2, 3])), "misfit"),
        (file("a>hold hold>area", a=block("Time"), hold=block("Hold"), area=block("Integrator")), "period"),
    ],
)
def test_mistakes_are_named(wrong, named):
    with pytest.raises(bw.DiagramError, match=named):
        bw.simulate(bw.Diagram.from_dict(wrong), until=1, solver="euler", dt=0.1)
