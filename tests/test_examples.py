"""The scripts in examples/ run as a user would run them, and do what they say."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Runs one in an empty folder, and gives its globals."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example"])
    return lambda name: runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_cuba_keeps_firing_irregularly_at_its_known_rate(script):
    example = script("cuba.py")
    fired = example["result"].events["cells.fired"]
    assert 5 < example["firing_rate"](example["result"]) < 6.5
    assert np.histogram(fired.t, 10, (0, 1000))[0].min() > 1500

    intervals = [np.diff(fired.t[fired.index == i]) for i in range(500)]
    assert np.concatenate(intervals).min() > 5
    assert np.mean([gaps.std() / gaps.mean() for gaps in intervals if len(gaps) > 4]) > 0.4
    assert Path("cuba.png").exists()


def test_the_echo_canceller_learns_the_room_and_leaves_the_hum(script):
    example = script("echo_canceller.py")
    result, hum = example["result"], example["HUM"]
    assert_allclose(np.load("echo.npy"), example["ROOM"], atol=0.003)
    assert np.std(result["clean.y"] - hum) < 0.02 * np.std(result["sound.y[1]"] - hum)


def test_a_cascade_shrugs_off_the_drop_in_pressure(script):
    example = script("cascade_control.py")
    result, dip = example["result"], example["deepest_dip"]
    assert dip(result, "single") > 5 * dip(result, "cascade") > 0
    settled = (result.t > 50) & (result.t < 60)
    for loop in ("single", "cascade"):
        assert_allclose(result[f"{loop}.temperature"][settled], 1, atol=0.02)
        assert 0.001 < np.std(result[f"{loop}.flow"][settled]) < 0.02  # The noise gets through.
