"""With default settings, a run is right in any units and spelling. Answers are closed forms or SciPy's."""

from dataclasses import replace

import numpy as np
import ordinary_models as models
import pytest
from kit import block, diagram, equations
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special

import blockwire as bw
from blockwire import blocks as b

# Two runs of one model may each be off by a hundred steps' worth of the default rtol.
ALIKE = 2e-4


def model(*lines, **more):
    return diagram(k=equations(*lines, **more))


def run(*lines, until, initial=None, parameters=None, **settings):
    d = model(*lines, initial=initial or {}, parameters=parameters or {})
    return bw.simulate(d, until=until, record_every=until / 20, **settings)


def named(family):
    return family.__name__


@pytest.mark.parametrize("family", models.FAMILIES, ids=named)
def test_an_ordinary_model_is_right(family):
    case = models.draw(family, 1)
    assert case.error(case.run().values) < models.TOLERANCE


def plain(case):
    return case.run().values / case.unit


def assert_alike(values, others):
    assert_allclose(values, others, rtol=0, atol=ALIKE * abs(others).max())


@pytest.mark.parametrize("family", [models.robertson, models.axon, models.epidemic, models.tank], ids=named)
def test_units_change_nothing(family):
    member = models.draw(family, 2).model
    for units in range(4):
        assert_alike(plain(member.pose(units)), plain(member.pose()))


@pytest.mark.parametrize("family", [models.rectifier, models.limited_loop, models.coincidence], ids=named)
def test_the_spelling_of_a_corner_changes_nothing(family):
    member = models.draw(family, 2).model
    for spelling in range(3):
        assert_alike(plain(member.pose(spelling=spelling)), plain(member.pose()))


@pytest.mark.parametrize("family", [models.soft_contact, models.resonance, models.road_bump], ids=named)
def test_the_length_of_the_run_changes_nothing(family):
    case = models.draw(family, 2)
    for longer in (7, 1000):
        assert_alike(case.run(until=longer * case.times[-1]).values, case.run().values)


@pytest.mark.parametrize("family", [models.regrowth, models.polynomial_window, models.axon], ids=named)
def test_an_unconnected_block_changes_nothing(family):
    case = models.draw(family, 2)
    alone, rate = case.run().values, 3 / case.times[-1]
    for size in (1e-15, 1e9):
        lines = "d/dt x = rate * v", "d/dt v = -rate * x"
        other = b.Equations(lines, parameters={"rate": rate}, initial={"x": size})
        joined = models.draw(family, 2).diagram
        joined.add("other", other)
        assert_alike(case._replace(diagram=joined).run().values, alone)


def test_members_of_a_sweep_may_differ_in_units():
    case = replace(models.draw(models.rectifier, 3).model).pose()
    units = 10.0 ** np.arange(-15, 7)
    swept = bw.sweep(case.diagram, {"model.y_unit": units}, record=[case.port], record_at=case.times)
    assert_alike(swept[case.port] / units[:, None], np.tile(case.right, (len(units), 1)))


@pytest.mark.parametrize("unit", [1e-15, 1e6])
def test_a_fit_needs_no_knowledge_of_units(unit):
    t = np.linspace(0, 5, 30)
    d = model("d/dt x = v", "d/dt v = unit - k * x", parameters={"unit": unit, "k": 1})
    found = bw.fit(d, {"k.k": 1.8}, t, {"k.x": unit * (1 - np.cos(np.sqrt(2) * t)) / 2})
    assert found.parameters["k.k"] == pytest.approx(2, rel=1e-6)


# Tolerances


@pytest.mark.parametrize("solver", ["auto", "rosenbrock", "radau"])
def test_the_elements_of_a_vector_may_differ_in_units(solver):
    result = run("d/dt x = -[0.01, 10] * x", initial={"x": [1, 1e-12]}, until=1, solver=solver)
    assert_allclose(result["k.x"][:, 1], 1e-12 * np.exp(-10 * result.t), atol=1e-17)


def test_a_state_that_is_set_is_not_judged_by_its_past():
    simulation = bw.Simulation(model("d/dt x = v", "d/dt v = -40 * x", initial={"x": 1}))
    simulation.run(1)
    simulation.set("k.x", 1e-12)
    simulation.set("k.v", 0)
    result = simulation.run(6)
    assert_allclose(result["k.x"], 1e-12 * np.cos(np.sqrt(40) * (result.t - 1)), atol=1e-16)


def test_a_small_signal_on_a_large_offset():
    result = run("d/dt x = v", "d/dt v = 300 - x", initial={"x": 300.0001}, until=30)
    assert_allclose(result["k.x"] - 300, 1e-4 * np.cos(result.t), atol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "radau"])
def test_a_decay_that_may_turn_round_is_followed_down(solver):
    result = run("d/dt x = where(t < 20, -4, 4) * x", initial={"x": 1}, until=40, solver=solver)
    assert_allclose(np.log(result["k.x"]), 4 * abs(result.t - 20) - 80, atol=1e-3)


def test_a_decay_that_cannot_is_let_go():
    assert run("d/dt x = -x", initial={"x": 1}, until=1e6).statistics.steps < 200


def test_a_nonlinear_loop_that_is_left_alone_is_let_go():
    lines = "d/dt a = w", "d/dt w = -9 * sin(a) - w"
    assert run(*lines, initial={"a": 2}, until=1e5).statistics.steps < 2000


def test_a_population_that_set_revives():
    simulation = bw.Simulation(model("d/dt x = x * (r - x)", parameters={"r": -4}, initial={"x": 1}))
    simulation.run(25)
    simulation.set("k.r", 4)
    # It falls to 0.8 exp(-100), and is then logistic.
    assert simulation.run(50)["k.x"][-1] == pytest.approx(4 / 6, rel=1e-3)


def test_the_logarithm_of_a_decay_is_right():
    result = run("d/dt x = -x", "y = log(x)", initial={"x": 1}, until=100)
    assert_allclose(result["k.y"], -result.t, atol=1e-3)


@pytest.mark.parametrize("solver", ["auto", "rosenbrock", "backward-euler"])
def test_states_that_are_only_rounding_cost_few_steps(solver):
    lines = "n = (sin(t) + 1) * 3 - 3 * sin(t) - 3", "d/dt x = v", "d/dt v = n - v - sin(x)"
    result = run(*lines, "d/dt total = abs(x)", until=100, solver=solver, dt=0.5)
    assert result.statistics.steps < 500
    assert abs(result["k.x"]).max() < 1e-14


@pytest.mark.parametrize(("sections", "most_steps"), [(12, 500), (300, 2000)])
def test_a_chain_starts_from_nothing(sections, most_steps):
    d = diagram(
        "step>axon", step=block("Step", time=1), axon=block("PropagationSection", tau=1, sections=sections)
    )
    result = bw.simulate(d, until=2 * sections, record_every=1)
    assert_allclose(result["axon.y"], special.gammainc(sections, np.maximum(result.t - 1, 0)), atol=1e-5)
    assert result.statistics.steps < most_steps


def test_an_unstable_step_is_not_taken_for_a_start_from_nothing():
    result = run("d/dt x = 1e9 * (lim(t - 1) - x)", until=2)
    assert_allclose(result["k.x"], np.maximum(result.t - 1, 0), atol=1e-5)


def test_a_rare_element_of_a_large_array_grows_at_its_own_rate():
    parameters = {"seed": 1e-20 * np.eye(40)[0], "rate": np.eye(40)[0]}
    lines = "d/dt x = seed + rate * x + 0 * mean(x)"
    result = run(lines, parameters=parameters, initial={"x": 1 - np.eye(40)[0]}, until=40)
    assert_allclose(result["k.x"][:, 0], 1e-20 * np.expm1(result.t), rtol=1e-4)


@pytest.mark.parametrize("excess", [-1e-5, 1e-5])
def test_a_neuron_that_creeps_up_on_its_threshold(excess):
    cell = block("LeakyIntegrateAndFire", tau=20, threshold=-50, reset=-60, initial=-60)
    d = diagram("drive>cell", drive=block("Constant", value=-50 + excess), cell=cell)
    wanted = 20 * np.log(10 / excess + 1) * np.arange(1, 4) if excess > 0 else []
    assert_allclose(bw.simulate(d, until=1000).events["cell"].t, wanted, rtol=5e-4)


@pytest.mark.parametrize("solver", ["auto", "rosenbrock", "lsoda"])
def test_each_section_of_a_long_axon_has_its_own_size(solver):
    d = diagram(
        "u>axon", u=block("Constant", value=1), axon=block("PropagationSection", tau=0.02, sections=40)
    )
    result = bw.simulate(d, until=2, record_every=0.1, solver=solver)
    assert_allclose(result["axon.y"] / 0.02**40, special.gammainc(40, result.t / 0.02), atol=1e-4)


def test_a_large_vector_may_mix_units():
    rates, sizes = np.r_[1, np.full(39, 300)], np.r_[1, np.full(39, 1e-12)]
    parameters = {"A": -np.diag(rates), "B": rates * sizes}
    result = run("d/dt x = A @ x + B", parameters=parameters, initial={"x": np.zeros(40)}, until=1)
    assert_allclose(result["k.x"] / sizes, -np.expm1(-np.outer(result.t, rates)), atol=1e-5)


def test_the_twist_of_a_turning_shaft():
    lines = "y = 1e4 * (z - x) + (w - v)", "d/dt x = v", "d/dt z = w", "d/dt v = y + 10", "d/dt w = -y"
    result = run(*lines, initial={"v": 300, "w": 300}, until=10)
    ring = np.sqrt(2e4 - 1)
    wanted = 5 * np.exp(-result.t) * (np.cos(ring * result.t) - np.sin(ring * result.t) / ring) - 5
    assert_allclose(result["k.y"], wanted, atol=2e-3)


def test_a_ring_down_that_is_amplified():
    result = run("d/dt x = v", "d/dt v = -x - 0.2 * v", "y = x * exp(t / 10)", initial={"x": 1}, until=200)
    ring = np.sqrt(0.99)
    assert_allclose(result["k.y"], np.cos(ring * result.t) + np.sin(ring * result.t) / (10 * ring), atol=2e-4)


def test_the_logarithm_of_a_sampled_decay():
    decay = equations("d/dt y = -y", initial={"y": 1})
    d = diagram("k>hold hold>log", k=decay, hold=block("Hold", period=10), log=block("Apply", function="log"))
    assert_allclose(bw.simulate(d, record_at=[35, 85], record=["log"])["log.y"], [-30, -80], atol=1e-3)


def test_a_fast_transient_late_in_a_run():
    omega = 2e6 * np.pi
    ringing = block("TransferFunction", num=[omega**2], den=[1, 2e-3 * omega, omega**2])
    d = diagram("step>ringing", step=block("Step", time=86400), ringing=ringing)
    assert bw.simulate(d, record_at=[86401])["ringing.y"][0] == pytest.approx(1)


# Corners


@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("lim(s) - 2 * lim(s - 1) + lim(s - 2)", 1),
        ("clip(s, 0, 1) - clip(s - 1, 0, 1)", 1),
        ("lim(s) * lim(1 - s)", 1 / 6),
        ("s * (s > 0) * lim(1 - s)", 1 / 6),
        ("lim(minimum(s, 2 - s))", 1),
        ("(1 - s * s + hypot(1 - s * s, 1e-9)) / 2", 4 / 3),
        ("fmax(1 - s * s, 0)", 4 / 3),
        ("lim(1 - hypot(s, 0.6))", 0.8 - 0.36 * np.log(3)),
        ("max(stack([1 - s * s, 0 * s]))", 4 / 3),
        ("sort(stack([1 - s * s, 0 * s]))[1]", 4 / 3),
    ],
)
@pytest.mark.parametrize("copies", [1, 40])
def test_a_pulse_between_corners_is_not_stepped_over(pulse, area, copies):
    # Sharing a state keeps the copies in one system, with too many corners to aim at.
    lines = "d/dt x = 1 + 0 * mean(y)", "s = 1000 * (x - at)", f"d/dt y = 1000 * ({pulse})"
    lines = [line.replace("]))", "]), axis=0)") for line in lines]
    at = np.random.default_rng(0).uniform(1, 99, copies)
    assert_allclose(run(*lines, parameters={"at": at}, until=100)["k.y"][-1], area, rtol=5e-4)


def test_a_brief_win_is_not_stepped_over():
    result = run("d/dt y = argmax([0, 1 - (1000 * (t - 53.7))**2])", until=100)
    assert result["k.y"][-1] == pytest.approx(2e-3, rel=1e-4)


def test_a_corner_inside_an_algebraic_loop():
    knot = equations("y = lim(1 - 1000 * abs(t - 53.7)) - back", inputs=["back"])
    d = diagram("knot.y>knot.back knot.y>area", knot=knot, area=block("Integrator"))
    assert bw.simulate(d, record_at=[100])["area"][0] == pytest.approx(5e-4, rel=1e-5)


def test_a_network_of_rectifiers_does_not_stop_at_each_corner():
    rng = np.random.default_rng(0)
    W, phase = rng.normal(size=(400, 400)) / 25, rng.uniform(0, 6, 400)
    line = "d/dt x = -x + W @ maximum(x, 0) + sin(t + phase)"
    result = run(line, parameters={"W": W, "phase": phase}, initial={"x": np.zeros(400)}, until=20)

    def rates(t, x):
        return -x + W @ np.maximum(x, 0) + np.sin(t + phase)

    right = integrate.solve_ivp(rates, (0, 20), np.zeros(400), t_eval=result.t, rtol=1e-8, atol=1e-8).y.T
    assert_allclose(result["k.x"], right, atol=1e-4)
    assert result.statistics.steps < np.count_nonzero(np.diff(right > 0, axis=0)) / 4


@pytest.mark.parametrize("wanted", [0, 1])
def test_a_corner_at_rest_costs_no_steps(wanted):
    lines = "d/dt x = v", f"d/dt v = {wanted} - x - v", f"d/dt miss = abs({wanted} - x)"
    assert run(*lines, initial={"x": 0.5}, until=1e7).statistics.steps < 2000


def test_an_opaque_function_needs_a_longest_step():
    from scipy.signal import square

    d = bw.Diagram()
    d.add("total", b.Integrator(), x=d.add("pulses", lambda t: (square(2 * np.pi * t, duty=0.1) + 1) / 2))
    with pytest.raises(bw.DiagramError, match=r"'pulses'.*max_step"):
        bw.simulate(d, until=3)
    assert bw.linearize(d).A.tolist() == [[0]]
    assert bw.simulate(d, record_at=[3], max_step=0.05)["total"][0] == pytest.approx(0.3, rel=1e-3)


# Limits, upswings and chatter


@pytest.mark.parametrize("settings", [{}, {"solver": "rosenbrock"}, {"solver": "rk4", "dt": 0.01}])
def test_a_limit_holds_inside_a_step(settings):
    d = bw.Diagram()
    level = d.add("level", b.Integrator(initial=4, low=0))
    d.connect(-np.sqrt(level), level)
    result = bw.simulate(d, until=6, record_every=0.037, **settings)
    assert_allclose(result["level.y"], np.maximum(2 - result.t / 2, 0) ** 2, atol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"solver": "euler", "dt": 0.3, "record_every": 0.01}])
def test_no_other_block_sees_a_state_beyond_its_limit(settings):
    alarm = equations("when u < 0: count = count + 1", inputs=["u"])
    level = block("Integrator", initial=0.7, low=0)
    d = diagram("rate>level level>alarm.u", rate=block("Constant", value=-1.1), level=level, alarm=alarm)
    result = bw.simulate(d, until=2, **settings)
    assert (result["level"].min(), result["alarm.count"][-1]) == (0, 0)


@pytest.mark.parametrize("inflow", ["sin(t) ** 2", "maximum(sin(t), 0)", "maximum(t - 5.3, 0) ** 2"])
def test_a_tank_fills_from_empty(inflow):
    result = run(f"d/dt y = {inflow} - sqrt(maximum(y, 0))", until=12)

    def rate(t, y):
        return eval(inflow, vars(np) | {"t": t}) - np.sqrt(max(y[0], 0))

    right = integrate.solve_ivp(rate, (0, 12), [0], t_eval=result.t, max_step=0.02, rtol=1e-8, atol=1e-8).y[0]
    assert_allclose(result["k.y"], right, atol=1e-4 * right.max())


@pytest.mark.parametrize("cells", [4, 60])
def test_a_column_of_half_order_reactors_starts_empty(cells):
    line = "d/dt c = -2 * diff(concatenate([[1], c])) - 0.1 * sqrt(lim(c))"
    result = run(line, initial={"c": np.zeros(cells)}, until=100)

    def rates(t, c):
        return -2 * np.diff(c, prepend=1) - 0.1 * np.sqrt(np.maximum(c, 0))

    right = integrate.solve_ivp(rates, (0, 100), np.zeros(cells), t_eval=result.t, rtol=1e-7, atol=1e-7).y.T
    assert_allclose(result["k.c"], right, atol=1e-4)


@pytest.mark.parametrize("flow", ["sqrt(lim(a - b))", "sign(a - b) * sqrt(abs(a - b))"])
def test_two_tanks_run_dry_together(flow):
    result = run(f"q = {flow}", "d/dt a = -q", "d/dt b = q - sqrt(lim(b))", initial={"a": 2}, until=20)

    def rates(t, x):
        q = np.sqrt(max(x[0] - x[1], 0))
        return -q, q - np.sqrt(max(x[1], 0))

    right = integrate.solve_ivp(rates, (0, 20), [2, 0], t_eval=result.t, rtol=1e-9, atol=1e-9).y[0]
    assert_allclose(result["k.a"], right, atol=1e-4)


def test_a_sorption_column_starts_clean():
    lines = (
        "uptake = (lim(c)**0.7 - q) / 2",
        "d/dt c = -2 * diff(concatenate([[1], c])) - uptake",
        "d/dt q = uptake",
    )
    result = run(*lines, initial={"c": np.zeros(20), "q": np.zeros(20)}, until=100)
    assert_allclose(result["k.q"][-1], 1, atol=1e-4)


@pytest.mark.parametrize("flow", ["sign(a - b) * sqrt(abs(a - b))", "copysign(abs(a - b)**0.5, a - b)"])
def test_two_tanks_level_out(flow):
    result = run(f"q = {flow}", "d/dt a = -q", "d/dt b = q", initial={"a": 2}, until=4)
    assert_allclose(result["k.a"], 1 + np.maximum(np.sqrt(2) - result.t, 0) ** 2 / 2, atol=1e-5)


def test_tanks_side_by_side_may_differ_in_units():
    sizes = np.array([1, 1e-12])
    parameters = {"k": np.sqrt(sizes) * [0.01, 1]}
    result = run("d/dt y = -k * sqrt(lim(y))", parameters=parameters, initial={"y": 4 * sizes}, until=10)
    assert_allclose(result["k.y"][:, 1] / 1e-12, np.maximum(2 - result.t / 2, 0) ** 2, atol=1e-5)


def test_a_tank_runs_dry():
    result = run("d/dt y = -sqrt(lim(y))", initial={"y": 4}, until=10)
    assert_allclose(result["k.y"], np.maximum(2 - result.t / 2, 0) ** 2, atol=1e-5)


@pytest.mark.parametrize(("slope", "peak"), [(2, 20), (0.2, 30)])
@pytest.mark.parametrize("solver", ["auto", "rosenbrock"])
def test_an_upswing_reaches_its_reset_in_less_time_than_rounding_can_show(slope, peak, solver):
    def rate(v):
        return (-40 - v + slope * np.exp((v + 50) / slope)) / 10

    period = integrate.quad(lambda v: 1 / rate(v), -70, peak, points=[-50, -48, -40])[0]
    lines = (
        "d/dt v = (-40 - v + slope * exp((v + 50) / slope)) / 10",
        "fired = when(v > peak)",
        "on fired: v = -70",
    )
    d = model(*lines, parameters={"slope": slope, "peak": peak}, initial={"v": -70})
    result = bw.simulate(d, until=10.5 * period, solver=solver)
    assert_allclose(result.events["k.fired"].t, period * np.arange(1, 11), rtol=1e-5)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["d/dt x = v", "d/dt v = -x - copysign(0.1, v)"], "pile up"),
        (["d/dt x = -1.5 * sqrt(abs(x)) * sign(x) + w + 0.3 * sin(t)", "d/dt w = -1.1 * sign(x)"], "pile up"),
        (["d/dt x = v", "d/dt v = -sign(x) - v"], "pile up"),
        (["d/dt x = 0.3 * sin(t) - x / abs(x)"], "chatter"),
    ],
)
def test_chatter_ends_in_an_error(lines, message):
    with pytest.raises(bw.SimulationError, match=f"'k'.*{message}"):
        run(*lines, initial={"x": 1.05}, until=100)


# Recording


@pytest.mark.parametrize(
    ("signal", "area"),
    [
        ("sin(100 * pi * t) ** 2", 10),
        ("exp(-(1e4 * (t - 13.3333)) ** 2)", 1e-4 * np.sqrt(np.pi)),
        ("lim(1 - 1e4 * abs(t - 7.7777))", 1e-4),
        ("1 * ((t + 0.4567) % 1 < 1e-3)", 0.02),
        ("interp(t, [3.3331, 3.3332, 3.3333], [0, 1, 0])", 1e-4),
    ],
)
def test_a_default_recording_shows_the_signal(signal, area):
    result = bw.simulate(model(f"y = {signal}"), until=20)
    assert result["k.y"].max() > 0.98
    assert np.trapezoid(result["k.y"], result.t) == pytest.approx(area, rel=0.01)


def test_the_rows_that_it_adds_change_no_step():
    d = model("d/dt x = lim(sin(t)) - x", "y = x * sin(3000 * t)")
    default, sparse = (bw.simulate(d, until=20, record=["k.x", "k.y"], record_at=at) for at in (None, [20]))
    assert len(default.t) > 100_000
    assert default.statistics == sparse.statistics
    assert_array_equal(default["k.x"][-1], sparse["k.x"][0])


def test_a_row_of_delays_outgrows_its_histories_together():
    d = bw.Diagram()
    x = d.add("s", b.Sine(omega=3000))
    for i in range(4):
        x = d.add(f"d{i}", b.Delay(time=1 + 0.2 * i), x=x)
    simulation = bw.Simulation(d, record_at=[6], record=["d3"])
    blueprint, builds = simulation._course.runner.blueprint, []
    built = blueprint.built
    blueprint.built = lambda needs: builds.append(needs) or built(needs)
    assert simulation.run()["d3.y"][0] == pytest.approx(np.sin(3000 * 0.8), abs=1e-4)
    assert len(builds) == 1
