"""Each shipped diagram shows what its description claims, and its control does not."""

from functools import cache

import numpy as np
import pytest
from kit import KORN_FIRINGS
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import cumulative_trapezoid, solve_ivp
from scipy.stats import binom

import blockwire as bw
from blockwire.graph.files import shipped


@cache
def as_shipped(name):
    return bw.simulate(bw.load(name))


def changed(name, **parameters):
    return bw.simulate(bw.load(name).with_parameters(parameters))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def firings(result, port="soma.fired"):
    """The times for each neuron."""
    events = result.events[port]
    return [events.t[events.index == i] for i in range(np.prod(events.shape, dtype=int))]


@pytest.mark.parametrize("name", shipped())
def test_it_is_described_and_every_panel_of_its_plot_has_something_to_show(name):
    diagram, result = bw.load(name), as_shipped(name)
    assert diagram.name
    assert diagram.description
    for panel in diagram.plot["panels"]:
        assert panel["label"] or panel["x_label"]
        assert any(
            len(result.events[s].t) if s in result.events else np.ptp(result[s]) for s in panel["signals"]
        )
    axes = Figure().subplots(len(diagram.plot["panels"]))
    assert all(ax.has_data() for ax in np.ravel(result.plot(ax=axes)))


def test_pulsed_neuron_fires_korns_12_pulses_and_each_section_delays_them():
    result = as_shipped("pulsed-neuron")
    assert_allclose(result.events["soma.fired"].t, KORN_FIRINGS, atol=2e-3)
    peaks = [np.argmax(result[port][result.t < 0.25]) for port in ("soma.y", "axon.y", "terminal.y")]
    assert peaks[0] < peaks[1] < peaks[2]


def test_thin_pulses_lack_the_slow_rise():
    result = as_shipped("thin-pulses")
    for name, b2 in (("wide", 0.001), ("thin", 0.04)):
        first_peak = result.t[np.argmax(result[f"{name}.y"][result.t < 0.2])]
        assert_allclose(
            first_peak - result.events[f"{name}.fired"].t[0], (0.7 / 0.04 + 0.05 / b2) / 2000, rtol=1e-4
        )


def test_pulsed_layer_neurons_first_fire_when_their_own_charge_reaches_the_threshold():
    result = as_shipped("pulsed-layer")
    rates = 0.003 * np.linspace(1000, 4000, 24) * result["squashed.y"]
    charge = cumulative_trapezoid(rates, result.t, axis=0, initial=0)
    times = firings(result)
    assert_allclose([t[0] for t in times], [np.interp(0.25, q, result.t) for q in charge.T], atol=1e-3)
    assert len({len(t) for t in times}) > 12


def test_pulsed_modulation_slows_one_neuron_and_speeds_another_only_during_the_burst():
    def intervals(result, start, end):
        times = [result.events[f"{name}.fired"].t for name in ("plain", "slowed", "quickened")]
        return [np.diff(t[(t > start) & (t < end)]).mean() for t in times]

    usual = 0.12 + 0.03375 + np.log(100) / 60
    plain, slowed, quickened = intervals(as_shipped("pulsed-modulation"), 1.8, 3)
    assert slowed > 1.5 * plain
    assert quickened < 0.6 * plain
    # The modulator rests at y0, so a trace of its effect stays.
    assert_allclose(intervals(as_shipped("pulsed-modulation"), 3.6, 4.5), usual, rtol=0.04)
    control = changed("pulsed-modulation", threshold_shift=0, gain_shift=0)
    assert_allclose(intervals(control, 1.8, 3), usual, rtol=0.01)


def test_pulsed_chain_passes_one_pulse_for_each_kick_at_a_steady_speed():
    arrivals = np.array([t[:3] for t in firings(as_shipped("pulsed-chain"))])
    hops = np.diff(arrivals[2:], axis=0)
    assert hops.min() > 0.01
    assert_allclose(hops, hops.mean(), rtol=0.02)
    assert_allclose(np.diff(arrivals, axis=1), 0.7, atol=1e-3)
    assert [len(t) for t in firings(changed("pulsed-chain", coupling=0))] == [4] + [0] * 29


def test_gamma_taps_are_binomial():
    result = as_shipped("gamma-taps")
    for line, mu in (("slow.y", 0.025), ("fast.y", 0.04)):
        assert_allclose(result[line][:, 1:], binom.pmf(np.arange(8), result.t[:, None], mu), atol=1e-12)


def test_gamma_regression_recalls_the_wave_and_a_tapped_line_cannot():
    def unexplained(result):
        wanted = result["wanted.y"][-400:]
        assert not np.ptp(result["lms.weights"][-400:], axis=0).any()
        return np.sum((wanted - result["lms.y"][-400:]) ** 2) / np.sum(wanted**2)

    assert unexplained(as_shipped("gamma-regression")) < 0.03
    assert unexplained(changed("gamma-regression", mu=1)) > 0.99


def test_gamma_learning_finds_mu_and_the_weights():
    result = as_shipped("gamma-learning")
    assert_allclose(result["line.mu"][-1], 0.3, atol=0.005)
    assert_allclose(result["lms.weights"][-1], [0.2, 1, 0.8, 0.6], atol=0.03)
    assert rms(result["lms.error"][-500:]) < 0.01
    assert rms(changed("gamma-learning", mu_rate=0)["lms.error"][-500:]) > 0.3


def test_lms_predictor_a_short_gamma_line_does_as_well_as_a_long_tapped_one():
    simulation = bw.Simulation(bw.load("lms-predictor"))
    learning = simulation.run()
    # With the weights frozen, none can owe its score to chasing the latest error.
    simulation.set("rate", 0)
    for result in (learning, simulation.run(12_000)):
        gamma, long, short = (
            rms((result["signal.y"] - result[f"{n}lms.y"])[-2000:]) for n in ("", "long_", "short_")
        )
        assert gamma < 1.1 * long < 0.3 * short


def test_mackey_glass_is_recalled_better_than_by_any_linear_predictor():
    result = as_shipped("mackey-glass-predictor")
    signal = result["source.y"]
    # Until the delay has passed, the equation is linear.
    rest = 2 * 1.2 / (1 + 1.2**10)
    assert_allclose(signal[:18] / 2 + 0.9, rest + (1.2 - rest) * np.exp(-0.1 * np.arange(18)), atol=1e-6)

    recall = np.flatnonzero(result.t > 10_000)
    error = signal[recall] - result["network.y"][recall]
    taps = np.column_stack([*(signal[recall - 6 - 3 * i] for i in range(7)), np.ones(recall.size)])
    assert_allclose(result["magnified.y"][recall], 5 * error, atol=1e-12)
    assert rms(error) < 0.5 * rms(signal[recall] - taps @ np.linalg.lstsq(taps, signal[recall])[0])


def test_eurosim_1_agrees_with_scipy_and_the_published_end():
    def rates(_, state, lf):
        r, m, f = state
        a, b = m * f - 0.1 * r, 0.1 * f * f - m
        return a, b - a, -lf * f - a - 2 * b

    result = as_shipped("eurosim-1")
    assert_allclose(
        [result[f"kinetics.{x}"][-1, 2] for x in "rmf"],
        [31.755612494, 3.479671316, 0.010100722053],
        rtol=1e-5,
    )
    for f, lf in zip(result["kinetics.f"].T, np.logspace(2, 4, 5), strict=True):
        exact = solve_ivp(
            rates, (0, 10), [84.99, 1.674, 9.975], "LSODA", result.t, args=[lf], rtol=1e-10, atol=1e-12
        )
        assert_allclose(f, exact.y[2], rtol=1e-4)


def test_fffb_layer_is_sparser_at_each_higher_gi():
    shares = [changed("fffb-layer", seed=seed)["layer.share"][-1] for seed in range(8)]
    for share in (as_shipped("fffb-layer")["layer.share"][-1], np.mean(shares, axis=0)):
        assert_allclose(share, [0.29, 0.2, 0.16, 0.13, 0.01], atol=0.025)
    assert_array_equal(changed("fffb-layer", gi=0)["layer.share"][-1], 1)


def test_fffb_pools_keep_winners_that_a_whole_layer_would_silence():
    result = as_shipped("fffb-pools")
    whole, pooled, both = (
        result[port][-1].reshape(4, 25).mean(axis=1) for port in ("whole.y", "pooled.y", "both.y")
    )
    assert whole[0] > 0.5
    assert np.all((pooled > 0.1) & (pooled < 0.25))
    assert_allclose(whole[2:], 0, atol=0.01)
    assert_allclose(both, [*pooled[:2], 0, 0], atol=0.01)


def test_kwta_is_rigid_where_fffb_is_proportional():
    basic, average, fffb = as_shipped("kwta")["count.y"][59::60].T
    assert_array_equal(basic, 20)
    assert average.min() < 20 < average.max()
    assert np.all(np.diff(fffb) > 0)


def test_attention_picks_the_winner_only_where_there_is_inhibition():
    on_a, on_b, neither = as_shipped("attention")["excitation.level"][49::50]
    assert min(on_a[0], on_b[1]) > 0.8
    assert max(on_a[1], on_b[0]) < 0.01
    assert_allclose(neither[0], neither[1], rtol=1e-3)
    assert changed("attention", gi=0)["excitation.level"][49::50].min() > 0.95


def test_interneurons_settle_with_both_paths_and_oscillate_with_feedback_alone():
    both, feedback, feedforward = as_shipped("interneurons")["hidden.mean"].T
    assert_allclose(both.max(), 0.48, atol=0.04)
    assert 0.15 <= both[150:].min() <= both[150:].max() <= 0.17
    assert np.ptp(feedback[150:]) > 0.3
    assert feedforward[-1] == feedforward.max() > 0.05
    assert np.argmax(feedforward > 0.05) > 2 * np.argmax(both > 0.05)


def test_bidirectional_excitation_runs_away_unless_inhibited_enough():
    result = as_shipped("bidirectional-inhibition")
    assert 0.1 <= result["lower.mean"][200, 0] <= 0.12
    assert_allclose(result["lower.mean"][200, 1], 0.96, atol=0.01)
    for port in result:
        held, loose = result[port][200:].T
        assert 0.05 < held.min() <= held.max() < 0.2
        assert loose.min() > 0.95


def test_competitive_learning_makes_line_detectors_only_with_inhibition():
    inhibited, free = as_shipped("competitive-learning")["synapses.weights"][-1]
    rows, columns = np.divmod(np.arange(25), 5)
    lines = [places == i for places in (rows, columns) for i in range(5)]
    matches = np.corrcoef(inhibited, lines)[:20, 20:] > 0.9
    assert matches.any(axis=0).all()
    assert matches.any(axis=1).sum() >= 18
    assert_allclose(free - free[0], 0, atol=0.01)
    assert_allclose(free, 17 / 45, atol=0.2)  # How often a cell is lit.


def test_pulsed_fffb_fires_sparsely_and_its_angle_can_be_read_out():
    result = as_shipped("pulsed-fffb")
    recall = result.t > 40
    assert rms((result["lms.y"] - result["stimulus.wanted"])[recall]) < 0.15 * rms(
        result["stimulus.wanted"][recall]
    )

    def share_firing(result):
        fired = result.events["soma.fired"]
        return np.mean([len(set(fired.index[abs(fired.t - t) < 0.1])) / 40 for t in range(41, 50)])

    assert 0.15 < share_firing(result) < 0.45
    assert share_firing(changed("pulsed-fffb", gi=0)) > 0.95
