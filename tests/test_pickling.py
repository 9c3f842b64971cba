"""Diagrams, results and errors pass between processes, and are copied."""

import copy
import math
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from kit import block, diagram, equations
from numpy.testing import assert_allclose, assert_array_equal

import blockwire as bw
from blockwire.blocks import Function, Integrator, Weights
from blockwire.graph.files import shipped

NUMPY = {"engine": "numpy"}


@pytest.fixture(params=["pickle", "deepcopy", "copy"])
def copied(request):
    return getattr(copy, request.param, lambda thing: pickle.loads(pickle.dumps(thing)))


def lag():
    d = diagram(k=equations("d/dt y = (u - y) / tau", parameters={"u": 2, "tau": 1}))
    d.add("half", block("Crossing", level=1), x="k")
    return d


class Started(bw.Block, listed=False):
    """Has its own constructor, and a declaration of its own that holds a lambda."""

    level = bw.Parameter()

    def __init__(self, half):
        super().__init__(level=2 * half)

    def more_declarations(self):
        return {"y": bw.State("", lambda block: block.level)}

    def equations(self):
        return {"d/dt y": 0 * self.level}


@pytest.mark.parametrize("name", shipped())
def test_shipped_diagrams(name):
    d = bw.load(name)
    assert pickle.loads(pickle.dumps(d)).to_dict() == copy.deepcopy(d).to_dict() == d.to_dict()


def test_lambdas_own_blocks_and_sparse_matrices(copied):
    d = bw.Diagram(parameters={"k": 3})
    # This function leads back to its own diagram.
    source = d.add("f", lambda t, gain=2.0: gain * len(d.parameters) * np.ones(2))
    d.add("w", Weights(scipy.sparse.csr_array([[0, 5.0], [1, 0]])), x=source)
    d.add("own", Started(4))
    result = bw.simulate(copied(d), until=1, **NUMPY)
    assert (result["w"][-1].tolist(), result["own"][-1]) == ([10, 2], 8)
    assert copied(d.blocks["f"]).replace(gain=7).scope["gain"] == 7
    with ThreadPoolExecutor(1) as pool:
        swept = bw.sweep(d, {"f.gain": [1, 3]}, pool, until=1, keep="final", **NUMPY)
    assert_array_equal(swept["w"][:, -1, 1], [1, 3])


def test_ports_keep_to_their_diagram():
    d = lag()
    for again, port in (pickle.loads(pickle.dumps((d, d["k"].y))), copy.deepcopy((d, d["k"].y))):
        again.add("area", Integrator(), x=2 * port)
        assert "area" not in d
        assert_allclose(bw.simulate(again, until=1, **NUMPY)["area"][-1], 4 / math.e, rtol=1e-5)


def test_a_result_with_events_changes_and_a_file(copied, tmp_path):
    d = lag()
    d.add("f", Function(np.sin), x="k")
    simulation = bw.Simulation(d, record=[d["k"], d["f"], d["half"].crossed], **NUMPY)
    simulation.set("k.tau", 2)
    simulation.set("f.function", lambda x: 3 * x)
    result = copied(simulation.run(5, out=tmp_path / "r"))
    assert_allclose(result["f"], 6 * (1 - np.exp(-result.t / 2)), atol=1e-4)
    assert_allclose(copied(copied(result.events)["half"]).t, [2 * math.log(2)], rtol=1e-5)
    assert_allclose(bw.simulate(result.diagram, until=5, **NUMPY)["f"][-1], result["f"][-1], rtol=1e-5)
    assert result.path == tmp_path / "r"


def test_the_results_of_studies(copied):
    t, varied = np.linspace(0, 2, 5), {"k.u": [1, 3]}
    rise = 1 - np.exp(-t)
    assert_allclose(copied(bw.sweep(lag(), varied, record_at=t))["k"], np.outer([1, 3], rise), atol=1e-5)
    summary = copied(bw.sweep(lag(), varied, record_at=t, keep="summary"))
    assert_allclose(summary["k"].max, 3 * rise, atol=1e-5)
    fit = copied(bw.fit(lag(), {"k.u": 1}, t, {"k.y": 5 * rise}))
    assert_allclose([fit.parameters["k.u"], fit.diagram.blocks["k"].scope["u"]], 5, rtol=1e-5)
    rest = copied(copied(bw.steady_state(lag())))
    assert (rest["k"], rest.is_stable, "nothing" in rest) == (pytest.approx(2), True, False)
    assert_allclose(copied(bw.linearize(lag(), ["k.u"], ["k.y"], at=rest)).A, [[-1]])


def test_errors_keep_what_they_carry(copied):
    d = diagram(k=equations("d/dt x = -1", "y = log(x)", initial={"x": "a"}))
    d.parameters["a"] = 0.55
    settings = {"until": 1, "solver": "euler", "dt": 0.1, "record": ["k.y"], **NUMPY}
    errors = []
    for fails in (
        lambda: bw.simulate(d, **settings),
        lambda: bw.sweep(d, {"a": [2, 0.55]}, **settings),
        lambda: bw.fit(lag(), {"k.tau": 9}, [1, 2], {"k.y": [1, 1.5]}, most_evaluations=2),
        lambda: bw.steady_state(diagram(k=equations("d/dt x = 1 + x * x"))),
        lambda: d["k"].nothing,
        lambda: errors[0].result["nothing"],
    ):
        with pytest.raises((bw.DiagramError, bw.SimulationError, KeyError)) as caught:
            fails()
        errors.append(copied(caught.value))
        assert (type(errors[-1]), str(errors[-1])) == (caught.type, str(caught.value))
    assert errors[0].time == pytest.approx(0.6)
    assert_allclose([errors[0].result["k.y"][0], errors[1].result["k.y"][0, 0]], np.log([0.55, 2]))
    assert list(errors[1].failures) == [1]


def test_a_simulation_says_what_to_do_instead(copied):
    with pytest.raises(TypeError, match=r"Pass its diagram.*save\(path\) and restore\(path\)"):
        copied(bw.Simulation(lag(), **NUMPY))


def test_a_diagram_goes_to_a_new_process_and_its_results_come_back():
    d = lag()
    d.add("line", block("TappedDelayLine", taps=2, period=0.5), x=d.add("f", lambda x: 3 * x, x="k"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result, rest = pool.submit(bw.simulate, d, until=1, **NUMPY), pool.submit(bw.steady_state, lag())
    assert_allclose(result.result()["line"][-1], 6 * (1 - np.exp([-1, -0.5])), rtol=1e-5)
    assert rest.result()["k"] == pytest.approx(2)
