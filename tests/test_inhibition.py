"""Point neurons under FFFB and kWTA, against closed forms and Leabra's values."""

import numpy as np
import pytest
from kit import block, diagram
from numpy.testing import assert_allclose, assert_array_equal

import blockwire as bw
from blockwire.blocks.rate_coded import noisy_xx1


def steady(value):
    return block("Constant", value=value)


def test_a_point_neuron_gives_the_values_in_leabras_tests():
    drive = block("Sequence", values=[0.01, 0.03, 0.06, 0.1, 0.15, 0.25, 0.45, 0.75, 0])
    d = diagram("drive>unit", drive=drive, unit=block("PointNeuron", gl=0.2))
    result = bw.simulate(d, until=8, dt=1, record=["unit.ge", "unit.vm", "unit.y"])
    assert_allclose(result["unit.ge"][5:8], [0.21617055, 0.3831916, 0.64519763], atol=1e-6)
    assert_allclose(result["unit.vm"][6:], [0.45430642, 0.50831974, 0.5918249], atol=1e-6)
    assert_allclose(result["unit.y"][6:], [0, 0.29335475, 0.5022214], atol=1e-6)


def test_the_activation_function_rises_without_a_jump():
    y = noisy_xx1(np.linspace(-2, 1, 300_001))
    assert np.all((np.diff(y) >= 0) & (np.diff(y) < 1e-3))
    assert_allclose(noisy_xx1(np.array([0, 0.01, 0.1])), [0.33 * 0.5**0.8 / 2, 0.92 / 1.92, 10 / 11])


@pytest.mark.parametrize("port", ["inhibition", "synaptic_inhibition"])
def test_a_point_neuron_settles_at_the_mean_of_its_reversal_potentials(port):
    ge = np.array([0.05, 0.4, 0.8])
    d = diagram(
        f"ge>unit gi>unit.{port}", ge=steady(ge), gi=steady(0.8), unit=block("PointNeuron", gbar_i=0.5)
    )
    result = bw.simulate(d, until=200, dt=1, record=["unit.vm", "unit.y"])
    assert_allclose(result["unit.vm"][-1], (ge + 0.1 * 0.3 + 0.4 * 0.25) / (ge + 0.1 + 0.4))
    assert_allclose(result["unit.y"][-1], [0, 16 / 17, 56 / 57], atol=1e-9)


def fffb(net, act, **parameters):
    d = diagram(
        "net>fffb.net act>fffb.act", net=steady(net), act=steady(act), fffb=block("FFFB", **parameters)
    )
    return bw.simulate(d, until=5, dt=1)["fffb.y"]


def test_fffb_in_closed_form():
    y = fffb([0.5, 0.3, 0.1, 0], [1, 0, 0.2, 0], gi=[1.5, 2], ff=0.8, fb=1, fb_dt=0.4)
    assert_allclose(y, np.outer(0.8 * 0.125 + 0.3 * (1 - 0.6 ** np.arange(1, 7)), [1.5, 2]))


def test_pools_are_layers_of_their_own_and_combine_with_the_whole_by_maximum():
    net, act = np.random.default_rng(0).random((2, 3, 4)) * np.array([0.1, 0.5, 1])[:, None]
    apart = np.repeat(fffb(net, act), 4, axis=1)
    whole = fffb(net.ravel(), act.ravel(), gi=1.8)[:, None]
    assert (apart > whole).any()
    assert (apart < whole).any()
    assert_allclose(fffb(net.ravel(), act.ravel(), pools=3), apart)
    assert_allclose(fffb(net.ravel(), act.ravel(), pools=3, layer_gi=1.8), np.maximum(apart, whole))


def kwta(net, **parameters):
    d = diagram("net>kwta", net=steady(net), kwta=block("KWTA", **parameters))
    return bw.simulate(d, until=0, dt=1)["kwta.y"][0]


@pytest.mark.parametrize(
    ("parameters", "y"),
    [
        ({"k": 2}, 0.52 + 0.25 * 0.4),
        ({"k": 2, "q": 1}, 0.92),
        ({"k": 2, "form": "average"}, 0.27 + 0.6 * 0.85),
        ({"k": 1, "pools": 2}, np.repeat([0.52 + 0.25 * 0.8, 0.32 + 0.25 * 0.6], 3)),
    ],
)
def test_kwta_by_hand(parameters, y):
    assert_allclose(kwta([0.3, 0.7, 0.1, 0.2, 0.1, 0.5], **parameters), y)  # theta = 2 net - 0.08


def test_kwta_never_excites_a_silent_layer():
    assert kwta(np.zeros(5), k=2) == 0


@pytest.mark.parametrize("unit", [{}, {"threshold": 0.4, "gl": 0.2}])
def test_basic_kwta_leaves_exactly_the_k_most_excited_units_above_threshold(unit):
    ge = np.random.default_rng(1).uniform(0.1, 0.6, (5, 30))
    d = diagram(
        "ge>layer layer.ge>kwta kwta>spread spread>layer.inhibition",
        ge=steady(ge),
        layer=block("PointNeuron", **unit),
        kwta=block("KWTA", k=7, **unit),
        spread=block("Equations", inputs=["x"], equations="y = reshape(x, (-1, 1))"),
    )
    vm = bw.simulate(d, until=200, dt=1, record=["layer.vm"])["layer.vm"][-1]
    assert_array_equal(vm > unit.get("threshold", 0.5), ge >= np.sort(ge)[:, -7:-6])


@pytest.mark.parametrize(
    ("parameters", "named"),
    [({"k": 3, "pools": 2}, "less than the 3 units"), ({"k": 1, "pools": 4}, "4 equal pools")],
)
def test_pools_and_winners_must_fit_the_layer(parameters, named):
    with pytest.raises(bw.DiagramError, match=named):
        kwta(np.ones(6), **parameters)
