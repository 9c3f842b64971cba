"""SIGTERM and SIGHUP keep what was recorded. Each signal comes from within, so that no timing is involved."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kit import block, diagram
from numpy.testing import assert_allclose

import blockwire as bw
from blockwire.runtime import streaming
from blockwire.scope.result import Result
from blockwire.scope.spool import Spool

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

PRELUDE = """
import os, signal, sys
import blockwire as bw
from blockwire.cli import main
from blockwire.runtime import streaming
from blockwire.runtime.runner import Runner
from blockwire.scope.spool import Spool
from blockwire.studies.journal import Journal

for number in signal.SIGTERM, signal.SIGHUP:
    signal.signal(number, signal.SIG_DFL)

def send(number, owner, name, when=lambda *arguments: True):
    def sending(*arguments):
        if when(*arguments):
            signal.raise_signal(number)
        return original(*arguments)

    original = getattr(owner, name)
    setattr(owner, name, sending)

under_way = Runner, "_slice", lambda runner: runner.time > 5
d = bw.load("ramp.json")
"""


@pytest.fixture(autouse=True)
def ramp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    d = diagram("two>area", two=block("Constant", value=2), area=block("Integrator"))
    d.run.update(solver="euler", dt=1, until=1e6, record="area")
    d.save("ramp.json")
    return d


def ended(script):
    command = [sys.executable, "-c", f"{PRELUDE}{script}\nprint('went on')"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def rows_in(name):
    assert sorted(os.listdir()) == sorted([name, "ramp.json"])
    t, y = (np.load(f"{name}/{k}.npy") if os.path.isdir(name) else np.load(name)[k] for k in ("t", "area.y"))
    assert_allclose([t, y], np.outer([1, 2], np.arange(len(t))))
    return len(t)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("SIGTERM", "bw.simulate(d, out='r.npz')"),
        ("SIGHUP", "main('run ramp.json --out r.npz'.split())"),
        # A job in the background of a script ignores Ctrl-C.
        ("SIGTERM", "signal.signal(signal.SIGINT, signal.SIG_IGN); bw.simulate(d, out='r.npz')"),
    ],
)
def test_a_run_keeps_its_recording_even_if_the_signal_comes_again(name, call):
    done = ended(f"send(signal.{name}, *under_way); send(signal.SIGTERM, bw.Result, 'save'); {call}")
    assert (done.returncode, done.stdout) == (-getattr(signal, name), "")
    assert done.stderr == f"What was recorded is in {os.path.abspath('r.partial.npz')}\n"
    assert 5 < rows_in("r.partial.npz") < 1e6


@pytest.mark.parametrize(
    ("sending", "kept"),
    [
        ("send(signal.SIGTERM, bw.Result, 'save')", "r.npz"),
        ("streaming.BUFFER_BYTES = 2**20; send(signal.SIGTERM, Spool, 'packed')", "r.partial"),
    ],
)
def test_a_finished_run_is_not_lost_while_it_is_saved(sending, kept):
    done = ended(f"{sending}; bw.simulate(d, out='r.npz')")
    assert (done.returncode, done.stdout) == (-signal.SIGTERM, "")
    assert rows_in(kept) == 1e6 + 1


@pytest.mark.parametrize(("owner", "name", "out"), [(Result, "save", "r.npz"), (Spool, "append", "r")])
def test_nor_does_ctrl_c_lose_it(ramp, monkeypatch, owner, name, out):
    def interrupted(*arguments):
        monkeypatch.setattr(owner, name, original)
        signal.raise_signal(signal.SIGINT)
        original(*arguments)

    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, interrupted)
    with pytest.raises(KeyboardInterrupt) as stopped:
        bw.simulate(ramp, until=9, out=out)
    assert rows_in(os.path.basename(stopped.value.__notes__[0])) == 10


def test_a_sweep_keeps_its_parts_and_resumes(ramp):
    done = ended(
        "send(signal.SIGTERM, os, 'replace', lambda old, new: new.name.endswith('2.npz'))\n"
        "bw.sweep(d, {'two.value': range(6)}, until=3, batch=2, out='r.npz')"
    )
    assert done.returncode == -signal.SIGTERM
    assert sorted(os.listdir("r.npz.parts")) == [f"from-{0:012}.npz", f"from-{2:012}.npz", "sweep.npz"]
    resumed = bw.sweep(ramp, {"two.value": range(6)}, until=3, out="r.npz")
    assert_allclose(resumed["area"][:, -1], 3 * np.arange(6))


def test_a_forked_worker_still_dies_at_once():
    done = ended("""
from blockwire.runtime.interrupts import orderly_termination
with orderly_termination(is_deferred=True):
    if not os.fork():
        signal.raise_signal(signal.SIGTERM)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))""")
    assert done.stdout == f"{-signal.SIGTERM}\nwent on\n"


@pytest.mark.parametrize("raises", [False, True])
def test_the_users_own_handler_is_left_in_charge(ramp, monkeypatch, raises):
    def handler(number, frame):
        heard.append(number)
        if raises and len(heard) == 1:
            sys.exit(3)

    def reserve(stream, count):
        if stream.rows:
            signal.raise_signal(signal.SIGTERM)
        return original(stream, count)

    heard, original = [], streaming.Stream.reserve
    monkeypatch.setattr(streaming.Stream, "reserve", reserve)
    hangup, before = signal.getsignal(signal.SIGHUP), signal.signal(signal.SIGTERM, handler)
    try:
        if raises:
            with pytest.raises(SystemExit):
                bw.simulate(ramp, out="r.npz")
        else:
            bw.simulate(ramp, out="r.npz")
        assert (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGHUP)) == (handler, hangup)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert heard
    assert 5 < rows_in("r.partial.npz") < 1e6 if raises else rows_in("r.npz") == 1e6 + 1


def test_other_threads_stream_without_signals(ramp):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(bw.simulate, ramp, until=9, out="r.npz").result()
    assert rows_in("r.npz") == 10
