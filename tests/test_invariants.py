"""What must not change a result, tried on random diagrams.

BLOCKWIRE_RANDOM_DIAGRAMS=first:stop tries other seeds than the few that run by default.
"""

import os
from collections import OrderedDict
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_diagrams import DT, UNTIL, random_diagram, random_sampled_diagram

import blockwire as bw
from blockwire.compiler import executable, unrolling
from blockwire.compiler.native import jit
from blockwire.runtime import blueprint, cache, pacing, tiling
from blockwire.runtime.kernel import sprint

SEEDS = range(*map(int, os.environ.get("BLOCKWIRE_RANDOM_DIAGRAMS", "0:24").split(":")))
OPTIONAL = list(dict.fromkeys([*executable.OPTIONAL_PASSES, *blueprint.OPTIONAL_LOWERINGS]))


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


def assert_pausing_changes_nothing(d, whole, tolerance, checkpoint):
    paused, restored = bw.Simulation(d), bw.Simulation(d)
    first = paused.run(UNTIL / 2)
    # A change counts as a jump, which adds an instant where it leaves a delay.
    if not tolerance and "'Delay'" not in str(d.to_dict()):
        paused.set("level", 0.5)
        paused.set("level", 1.0)
    paused.save(checkpoint)
    second = paused.run()
    for stretch in (first, second):
        _, own, common = np.intersect1d(stretch.t.round(9), whole.t.round(9), return_indices=True)
        assert len(own) > 5
        for name in whole:
            assert_allclose(stretch[name][own], whole[name][common], tolerance, tolerance, err_msg=name)
    for name, events in whole.events.items():
        assert len(first.events[name]) + len(second.events[name]) == len(events)
    restored.restore(checkpoint)
    assert_same(restored.run(), second)


def shuffled(description, seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(list(description["blocks"])).tolist()
    blocks = {name: description["blocks"][name] for name in names}
    return bw.Diagram.from_dict(
        description | {"blocks": blocks, "wires": rng.permutation(description["wires"]).tolist()}
    )


@contextmanager
def without(passes):
    lists = executable.OPTIONAL_PASSES, blueprint.OPTIONAL_LOWERINGS
    originals = list(map(list, lists))
    try:
        for listed in lists:
            listed[:] = [each for each in listed if each not in passes]
        yield
    finally:
        for listed, original in zip(lists, originals, strict=True):
            listed[:] = original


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
        patch.setattr(pacing, "THREAD_SECONDS", 0)
        assert_same(bw.simulate(d), whole)

    d.save(tmp_path / "d.json")
    assert_same(bw.simulate(bw.load(tmp_path / "d.json")), whole)

    assert_pausing_changes_nothing(d, whole, 0 if is_fixed else rounding, tmp_path / "half.npz")

    # LLVM takes most of the time, and a third as long if it does not optimise. That is one more difference.
    if seed % 7:
        monkeypatch.setattr(jit, "OPTIMISATION", 0)

    members = bw.sweep(d, {"level": [1.0, 0.7]})
    assert_same(members, whole, rounding, member=0)
    if "Noise" not in str(description["blocks"]):
        changed = bw.Simulation(d)
        changed.set("level", 0.7)
        assert_same(members, changed.run(), rounding, member=1)

    monkeypatch.setattr(jit, "OPTIMISATION", 0)
    with without([OPTIONAL[seed // 3 % len(OPTIONAL)]]):
        assert_same(bw.simulate(shuffled(description, seed)), whole, rounding)
    with without(OPTIONAL):
        for stepping in tiling.FEWEST_SPLIT:
            monkeypatch.setitem(tiling.FEWEST_SPLIT, stepping, np.inf)
        assert_same(bw.simulate(d), whole, rounding)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_sampled_diagram(seed, monkeypatch, tmp_path):
    monkeypatch.setenv("BLOCKWIRE_VECTOR_WIDTH", str((8, 4, 2)[seed % 3]))
    d = bw.Diagram.from_dict(random_sampled_diagram(seed))
    whole = bw.simulate(d)
    assert_same(bw.simulate(d, engine="numpy"), whole, 1e-7)
    assert_pausing_changes_nothing(d, whole, 0, tmp_path / "half.npz")

    for recorded in (list(whole), list(whole)[-1:]):
        seldom = bw.simulate(d, record=recorded, record_every=10 * DT)
        assert_same({name: whole[name][::10] for name in recorded}, seldom)
        assert seldom.statistics.steps == whole.statistics.steps

    monkeypatch.setattr(jit, "OPTIMISATION", 0)
    assert_same(bw.sweep(d, {"level": [1.0, 0.7]}), whole, 1e-7, member=0)

    monkeypatch.setattr(cache, "_cache", OrderedDict())
    monkeypatch.setattr(sprint, "MOST_OPERATIONS", 0)
    monkeypatch.setattr(unrolling, "MOST_OPERATIONS", 0)
    plain = bw.simulate(d)
    assert_same(plain, whole)
    assert plain.statistics.steps == whole.statistics.steps
