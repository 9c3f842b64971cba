"""Sources, against SciPy's waveforms and exact areas."""

import numpy as np
import pytest
from kit import block, diagram
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats

import blockwire as bw

# No time here is near a jump.
TIMES = np.linspace(0.0123, 2.9871, 97)
STAIRS = block("Staircase", times=[0.31, 1, 2.2], values=[2, -1, 4], before=1)


def wave(shape, duty, t):
    return 1 + 2 * np.where(t < 0.25, -1, shape(2 * np.pi * (t - 0.25) / 0.7, duty))


def chirp(method, t):
    return signal.chirp(t, 1, 3, 4, method, phi=-90)


CYCLE = {"period": 0.7, "amplitude": 2, "offset": 1, "start": 0.25}
SWEEP = {"omega0": 2 * np.pi, "omega1": 8 * np.pi, "duration": 3}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (block("Time"), TIMES),
        (block("Sine", amplitude=2, omega=3, phase=1, offset=4), 2 * np.sin(3 * TIMES + 1) + 4),
        (block("Step", time=1, before=2, after=3), 2 + (TIMES > 1)),
        (block("Pulse", start=1, width=0.2, period=0.5), (TIMES > 1) & (TIMES % 0.5 < 0.2)),
        (block("Ramp", slope=2, start=1, offset=3), 3 + 2 * np.maximum(TIMES - 1, 0)),
        (STAIRS, np.array([1, 2, -1, 4])[np.searchsorted([0.31, 1, 2.2], TIMES)]),
        (block("Chirp", **SWEEP), chirp("linear", TIMES)),
        (block("Chirp", **SWEEP, sweep="logarithmic"), chirp("logarithmic", TIMES)),
        (block("Chirp", omega0=2, omega1=2, duration=1, sweep="logarithmic"), np.sin(2 * TIMES)),
        (block("Chirp", omega0=0, omega1=2, duration=0.01), np.sin(2 * TIMES - 0.01)),
        *((block("Square", **CYCLE, duty=d), wave(signal.square, d, TIMES)) for d in (0, 0.3, 1)),
        *((block("Triangle", **CYCLE, duty=d), wave(signal.sawtooth, d, TIMES)) for d in (0, 0.3, 1)),
    ],
)
def test_waveform(source, expected):
    assert_allclose(bw.simulate(diagram(u=source), until=3, record_at=TIMES)["u.y"], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("source", "area"),
    [
        (block("Step", time=0.77), 2.23),
        (block("Pulse", start=0.11, width=1e-6, amplitude=1e6, period=0.9), 4),
        (block("Ramp", start=0.77), 2.23**2 / 2),
        (STAIRS, 0.31 + 2 * 0.69 - 1.2 + 4 * 0.8),
        (block("Square", period=0.3, duty=[0.2, 0.7]), [-1.8, 1.2]),
        (block("Square", period=0.6, duty=0.25, start=-0.1), -1.5),
        (block("Triangle", period=[0.3, 0.75], duty=[0.2, 1], offset=1), [3, 3]),
    ],
)
@pytest.mark.parametrize("solver", ["heun", "auto"])
def test_solvers_land_on_every_jump_and_corner(source, area, solver):
    result = bw.simulate(
        diagram("u>area", u=source, area=block("Integrator")), until=3, dt=0.5, solver=solver
    )
    assert_allclose(result["area.y"][-1], area, atol=1e-8)


def test_a_jump_on_the_grid_shows_at_its_instant_however_long_the_run():
    result = bw.simulate(diagram(u=block("Square", period=0.2)), until=1000, dt=0.1)
    assert_array_equal(result["u.y"], (-1) ** np.arange(10_001))


@pytest.mark.parametrize("solver", ["heun", "auto"])
def test_a_staircases_jumps_stay_sharp_behind_a_delay(solver):
    d = diagram("u>late late>area", u=STAIRS, late=block("Delay", time=0.62), area=block("Integrator"))
    result = bw.simulate(d, until=3.62, dt=0.5, solver=solver)
    assert_allclose(result["area.y"][-1], 0.31 + 2 * 0.69 - 1.2 + 4 * 0.8, atol=1e-8)


def test_staircase_takes_a_row_for_each_time():
    stairs = block("Staircase", times=[0, 2], values=[[1, 2], [3, 4]])
    assert_array_equal(bw.simulate(diagram(u=stairs), until=2, dt=1)["u.y"], [[1, 2], [1, 2], [3, 4]])


@pytest.mark.parametrize(("end", "expected"), [("hold", [5, 6, 6, 6]), ("repeat", [5, 6, 5, 6])])
def test_sequence_after_its_end(end, expected):
    d = diagram(u=block("Sequence", values=[5, 6], end=end))
    assert_array_equal(bw.simulate(d, until=3, dt=1)["u.y"], expected)


def test_noise_is_normal_and_white():
    y = bw.simulate(diagram(u=block("Noise", std=2, mean=1, n=2)), until=20_000, dt=1)["u.y"]
    assert stats.kstest(y.ravel(), stats.norm(1, 2).cdf).pvalue > 0.01
    assert np.abs(np.corrcoef([*y[1:].T, *y[:-1].T]) - np.eye(4)).max() < 0.03


def test_poisson_events_have_their_rate_and_irregular_intervals():
    events = bw.simulate(
        diagram(u=block("Poisson", rate=[0, 10, 40])), until=400, dt=1e-3, record=["u.y"]
    ).events
    assert_allclose(np.bincount(events["u.y"].index, events["u.y"].size), [0, 4000, 16_000], rtol=0.05)
    intervals = np.diff(events["u.y"].t[events["u.y"].index == 1])
    assert_allclose(intervals.std() / intervals.mean(), 1, atol=0.06)


def poisson_counts(mean, ticks, **settings):
    result = bw.simulate(diagram(u=block("Poisson", rate=mean)), until=ticks - 1, dt=1, **settings)
    return np.bincount(result.events["u.y"].t.astype(int), result.events["u.y"].size, ticks)


@pytest.mark.parametrize("mean", [0.3, 1, 2.7, 40, 1e6])
def test_the_count_at_a_tick_has_poissons_distribution(mean):
    counts, law = poisson_counts(mean, 50_000), stats.poisson(mean)
    edges = np.r_[-1, np.unique(law.ppf([0.001, 0.01, *np.arange(1, 10) / 10, 0.99, 0.999])), np.inf] + 0.5
    assert stats.chisquare(np.histogram(counts, edges)[0], 50_000 * np.diff(law.cdf(edges))).pvalue > 0.001
    assert_array_equal(poisson_counts(mean, 100, engine="numpy"), counts[:100])


def test_poisson_follows_a_wired_rate_into_a_synapse():
    d = diagram(
        "rate>u.rate u>synapse",
        rate=block("Step", time=1, after=50),
        u=block("Poisson", period=0.002, n=200),
        synapse=block("ExponentialSynapse", tau=0.2),
    )
    result = bw.simulate(d, until=3, dt=0.01, solver="heun")
    assert result.events["u.y"].t.min() >= 1
    assert_allclose(result["synapse.y"][-1].mean(), 50 * 0.2, rtol=0.05)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (block("Staircase", times=[2, 1], values=[1, 2]), "times must rise"),
        (block("Staircase", times=[1, 2], values=[1, 2, 3]), "2 times but 3 values"),
        (block("Chirp", omega0=0, omega1=1, duration=1, sweep="logarithmic"), "above 0"),
        (block("Poisson", rate=3e6), "Shorten the period"),
    ],
)
def test_bad_sources_are_explained(source, message):
    with pytest.raises(bw.DiagramError, match=message):
        bw.simulate(diagram(u=source), until=1, dt=0.5, engine="numpy")
