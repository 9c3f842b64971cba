"""What must not change a result, tried on random diagrams.

BLOCKWIRE_RANDOM_DIAGRAMS=first:stop tries other seeds than the few that run by default.
"""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_diagrams import UNTIL, random_diagram

import blockwire as bw
from blockwire.compiler import executable
from blockwire.runtime import blueprint, runner

SEEDS = range(*map(int, os.environ.get("BLOCKWIRE_RANDOM_DIAGRAMS", "0:12").split(":")))


def assert_same(found, wanted, tolerance=0, member=None):
    assert sorted(found) == sorted(wanted)
    for name in wanted:
        values = found[name] if member is None else found[name][member]
        assert_allclose(values, wanted[name], rtol=tolerance, atol=tolerance, err_msg=name)
    for name, events in wanted.events.items():
        own = found.events[name]
        kept = np.arange(len(own)) if member is None else np.flatnonzero(own.member == member)
        order, wanted_order = (
            kept[np.argsort(own.index[kept], stable=True)],
            np.argsort(events.index, stable=True),
        )
        assert_array_equal(own.index[order], events.index[wanted_order], err_msg=name)
        assert_allclose(own.t[order], events.t[wanted_order], rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_diagram(seed, monkeypatch, tmp_path):
    monkeypatch.setenv("BLOCKWIRE_VECTOR_WIDTH", str((8, 4, 2)[seed % 3]))
    monkeypatch.setenv("BLOCKWIRE_THREADS", "1")
    description = random_diagram(seed)
    d = bw.Diagram.from_dict(description)
    whole = bw.simulate(d)
    # Rounding can tip an adaptive solver into other steps, and then results agree only to its tolerance.
    is_fixed = d.run["solver"] not in ("auto", "rosenbrock")
    rounding = 1e-7 if is_fixed else 2e-3

    assert_same(bw.simulate(d, engine="numpy"), whole, rounding)

    with monkeypatch.context() as patch:
        patch.setenv("BLOCKWIRE_THREADS", "2")
        patch.setattr(runner, "THREAD_SECONDS", 0)
        assert_same(bw.simulate(d), whole)

    d.save(tmp_path / "d.json")
    assert_same(bw.simulate(bw.load(tmp_path / "d.json")), whole)

    rng = np.random.default_rng(seed)
    blocks = {
        name: description["blocks"][name] for name in rng.permutation(list(description["blocks"])).tolist()
    }
    shuffled = description | {"blocks": blocks, "wires": rng.permutation(description["wires"]).tolist()}
    assert_same(bw.simulate(bw.Diagram.from_dict(shuffled)), whole, rounding)

    paused = bw.Simulation(d)
    stretches = paused.run(UNTIL / 2), paused.run()
    for name in whole:
        assert_allclose(stretches[1][name][-5:], whole[name][-5:], rtol=0, atol=0 if is_fixed else rounding)
    for name, events in whole.events.items():
        assert sum(len(stretch.events[name]) for stretch in stretches) == len(events)

    members = bw.sweep(d, {"level": [1.0, 0.7]})
    assert_same(members, whole, rounding, member=0)
    if not any("Noise" in str(part) for part in description["blocks"].values()):
        changed = bw.Simulation(d)
        changed.set("level", 0.7)
        assert_same(members, changed.run(), rounding, member=1)

    # All optional passes off, and then one of them alone.
    passes = [(executable.OPTIONAL_PASSES, p) for p in executable.OPTIONAL_PASSES]
    passes += [(blueprint.OPTIONAL_LOWERINGS, p) for p in blueprint.OPTIONAL_LOWERINGS]
    owner, chosen = passes[seed % len(passes)]
    originals = list(executable.OPTIONAL_PASSES), list(blueprint.OPTIONAL_LOWERINGS)
    try:
        owner.remove(chosen)
        assert_same(bw.simulate(d), whole, rounding)
        executable.OPTIONAL_PASSES.clear()
        blueprint.OPTIONAL_LOWERINGS.clear()
        monkeypatch.setattr(blueprint, "FEWEST_SPLIT", {"fixed": np.inf, "adaptive": np.inf})
        assert_same(bw.simulate(d), whole, rounding)
    finally:
        executable.OPTIONAL_PASSES[:], blueprint.OPTIONAL_LOWERINGS[:] = originals
