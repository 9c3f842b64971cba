"""Published stiff problems, each kind of Jacobian, and how `auto` chooses."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from kit import block, diagram, equations, eurosim, last
from numpy.testing import assert_allclose

import blockwire as bw

# The values at the end are those of the Test Set for IVP Solvers (Mazzia and Magherini).
TEST_SET = {
    "van der pol": (
        equations("d/dt x = v", "d/dt v = 1e6 * ((1 - x**2) * v - x)", initial={"x": 2}),
        2,
        {"x": 1.706167732170483, "v": -0.8928097010247975},
    ),
    "oregonator": (
        equations(
            "d/dt a = 77.27 * (b + a * (1 - 8.375e-6 * a - b))",
            "d/dt b = (c - (1 + a) * b) / 77.27",
            "d/dt c = 0.161 * (a - c)",
            initial={"a": 1, "b": 2, "c": 3},
        ),
        360,
        {"a": 1.000814870318523, "b": 1228.178521549917, "c": 132.0554942846706},
    ),
    "hires": (
        equations(
            "d/dt a = -1.71 * a + 0.43 * b + 8.32 * c + 0.0007",
            "d/dt b = 1.71 * a - 8.75 * b",
            "d/dt c = -10.03 * c + 0.43 * d + 0.035 * e",
            "d/dt d = 8.32 * b + 1.71 * c - 1.12 * d",
            "d/dt e = -1.745 * e + 0.43 * f + 0.43 * g",
            "d/dt f = -280 * f * h + 0.69 * d + 1.71 * e - 0.43 * f + 0.69 * g",
            "d/dt g = 280 * f * h - 1.81 * g",
            "d/dt h = 1.81 * g - 280 * f * h",
            initial={"a": 1, "h": 0.0057},
        ),
        321.8122,
        {"a": 7.371312573325668e-4, "c": 5.888729740967575e-5, "h": 2.850001604814231e-3},
    ),
    "robertson": (
        equations(
            "d/dt a = 1e4 * b * c - 0.04 * a",
            "d/dt b = 0.04 * a - 1e4 * b * c - 3e7 * b**2",
            "d/dt c = 3e7 * b**2",
            initial={"a": 1},
        ),
        1e11,
        {"a": 2.083340149701255e-8, "b": 8.333360770334713e-14, "c": 0.9999999791665050},
    ),
}


@pytest.mark.parametrize("name", TEST_SET)
def test_published_values_under_the_default_solver(name):
    model, until, wanted = TEST_SET[name]
    record = [f"k.{state}" for state in wanted]
    result = bw.simulate(diagram(k=model), record_at=[until], record=record, rtol=1e-8, atol=1e-18)
    assert_allclose(last(result), list(wanted.values()), rtol=3e-7)
    assert result.statistics.steps < 10_000


@pytest.mark.parametrize("solver", ["auto", "rosenbrock", "radau", "bdf", "lsoda"])
def test_eurosim_1(solver):
    result = bw.simulate(eurosim(), record_at=[10], solver=solver, record=["k.r", "k.m", "k.f"], rtol=1e-9)
    assert_allclose(last(result), [31.755612494, 3.479671316, 0.010100722053], rtol=1e-6)
    assert result.statistics.solver == solver
    assert result.statistics.steps < 1000


def test_arenstorfs_orbit_closes_without_an_implicit_step():
    orbit = equations(
        "earth = (1 - m) / hypot(x + m, y)**3",
        "moon = m / hypot(x - 1 + m, y)**3",
        "d/dt x = u",
        "d/dt y = v",
        "d/dt u = x + 2 * v - earth * (x + m) - moon * (x - 1 + m)",
        "d/dt v = y - 2 * u - (earth + moon) * y",
        parameters={"m": 0.012277471},
        initial={"x": 0.994, "v": -2.00158510637908252},
    )
    settings = {"record": ["k.x", "k.y"], "rtol": 1e-10, "atol": 1e-12}
    result = bw.simulate(diagram(k=orbit), record_at=[17.0652165601579626], **settings)
    assert_allclose(last(result), [0.994, 0], atol=1e-7)
    assert result.statistics.stiff_steps == 0


def prothero_robinson(law, **parameters):
    """Whatever the rate, y = sin(t)."""
    return diagram(k=equations(f"d/dt y = cos(t) - {law} * (y - sin(t))", parameters=parameters))


@pytest.mark.parametrize("rate", [1e3, 1e6, 1e12])
def test_a_stiff_solution_is_accurate_inside_long_steps(rate):
    result = bw.simulate(prothero_robinson("rate", rate=rate), until=10, rtol=1e-8, max_step=10)
    assert_allclose(result["k.y"], np.sin(result.t), atol=1e-7)
    assert result.statistics.steps < 400


def test_auto_turns_back_when_the_stiffness_fades():
    result = bw.simulate(prothero_robinson("1e5 * exp(-5 * t)"), until=300)
    assert_allclose(result["k.y"], np.sin(result.t), atol=1e-5)
    assert 0 < result.statistics.stiff_steps < result.statistics.steps / 4


def test_uncoupled_copies_take_their_own_steps_and_methods():
    result = bw.simulate(prothero_robinson("rate", rate=np.geomspace(0.1, 1e8, 30)), until=10)
    assert abs(result["k.y"] - np.sin(result.t)[:, None]).max() < 1e-5
    assert 0 < result.statistics.stiff_steps < result.statistics.steps < 30 * 150


@pytest.mark.parametrize(
    ("size", "density", "settings"),
    [
        pytest.param(5, 1, {}, id="written out"),
        pytest.param(40, 0.1, {}, id="sparse"),
        pytest.param(40, 0.1, {"engine": "numpy", "solver": "rosenbrock"}, id="sparse, interpreted"),
        pytest.param(130, 0.01, {"solver": "bdf"}, id="sparse, on the host"),
        pytest.param(125, 1, {"solver": "rosenbrock"}, id="lapack"),
    ],
)
def test_linear_systems_match_the_matrix_exponential(size, density, settings):
    rng = np.random.default_rng(size)
    matrix = rng.normal(size=(size, size)) * (rng.random((size, size)) < density)
    matrix = matrix - np.diag(np.geomspace(1, 1e6, size))
    start, weights = rng.normal(size=size), matrix if density == 1 else scipy.sparse.csr_array(matrix)
    d = diagram("x>w w>x", x=block("Integrator", initial=start), w=block("Weights", matrix=weights))
    result = bw.simulate(d, record_at=[1], record=["x.y"], rtol=1e-5, atol=1e-5, **settings)
    assert_allclose(result["x.y"][0], scipy.linalg.expm(matrix) @ start, atol=1e-4)
    assert result.statistics.steps < 400


def test_many_scalar_states_are_solved_as_one_array():
    rates = 10.0 ** (np.arange(14) % 5)
    lines = [f"d/dt x{i} = {rate} * ({f'x{i - 1}' if i else 1} - x{i})" for i, rate in enumerate(rates)]
    record = [f"k.x{i}" for i in range(14)]
    result = bw.simulate(diagram(k=equations(*lines)), record_at=[5], record=record, solver="rosenbrock")
    matrix = np.diag(rates[1:], -1) - np.diag(rates)
    assert_allclose(last(result), 1 - scipy.linalg.expm(5 * matrix).sum(1), atol=1e-6)


def test_heat_flows_along_a_line_of_2000_points():
    size = 2000
    mode = np.sin(np.pi * np.arange(1, size + 1) / (size + 1))
    line = equations("d/dt u = 1e6 * (shift(u, -1) - 2 * u + shift(u, 1))", initial={"u": mode})
    result = bw.simulate(diagram(k=line), record_at=[1])
    assert_allclose(result["k.u"][0], mode * np.exp(-4e6 * np.sin(np.pi / (2 * size + 2)) ** 2), atol=1e-6)
    assert result.statistics.steps < 100


def test_backward_euler_survives_a_zero_on_the_diagonal():
    model = equations("d/dt x = 10 * x - 100 * y", "d/dt y = 100 * x - 300 * y", initial={"x": 1})
    result = bw.simulate(diagram(k=model), until=0.1, solver="backward-euler", dt=0.1, record=["k.x", "k.y"])
    assert_allclose(last(result), np.linalg.solve([[0, 10], [-10, 31]], [1, 0]))


def test_statistics_name_the_state_that_limits_the_step():
    model = equations("d/dt slow = -slow", "d/dt quick = cos(w * t)", parameters={"w": [1, 50, 2]})
    assert bw.simulate(diagram(k=model), until=10).statistics.limited_by == "k.quick[1]"


@pytest.mark.parametrize("settings", [{}, {"solver": "lsoda"}, {"solver": "backward-euler", "dt": 0.001}])
def test_a_solution_that_runs_off_names_its_block_and_keeps_its_record(settings):
    d = diagram(calm=equations("d/dt y = cos(40 * t)"), wild=equations("d/dt y = y**2", initial={"y": 1}))
    with pytest.raises(bw.SimulationError, match=r"block 'wild'.*t = (1|0\.99).*wild\.y") as caught:
        bw.simulate(d, until=2, record_every=0.1, **settings)
    result = caught.value.result
    assert caught.value.time == pytest.approx(1, abs=0.01)
    assert_allclose(result["wild.y"][:9], 1 / (1 - np.arange(9) / 10), rtol=0.02)


@pytest.mark.parametrize("solver", ["dopri5", "bdf", "rk4", "backward-euler"])
def test_a_value_that_is_not_finite_names_the_block_where_it_arose(solver):
    d = diagram("culprit.y>area", culprit=equations("y = sqrt(1 - t)"), area=block("Integrator"))
    with pytest.raises(bw.SimulationError, match=r"culprit.*not finite at t = (1|0\.9999)") as caught:
        bw.simulate(d, until=2, solver=solver, dt=0.01, record=["area.y"])
    assert_allclose(caught.value.result["area.y"][75], 7 / 12, rtol=0.01)


def test_lsoda_solves_a_long_line_within_its_band():
    n, rate = 5000, 1e4
    mode = np.sin(np.pi * np.arange(1, n + 1) * 30 / (n + 1))
    line = equations(f"d/dt u = {rate} * (shift(u, -1) - 2 * u + shift(u, 1))", initial={"u": mode})
    result = bw.simulate(diagram(k=line), record_at=[1], solver="lsoda")
    decay = 4 * rate * np.sin(np.pi * 15 / (n + 1)) ** 2
    assert_allclose(result["k.u"][0], mode * np.exp(-decay), atol=1e-5)
