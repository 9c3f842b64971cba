"""Sweeps on executors and on a real Dask cluster, sweeps that resume, and the command."""

import math
import multiprocessing
import os
import signal
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner
from kit import block, diagram, equations
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import PPoly

import blockwire as bw
from blockwire.blocks import Function
from blockwire.cli import main
from blockwire.studies.batches import Job

TAUS = {"lag.tau": np.linspace(1, 2, 200)}
SETTINGS = {"until": 2, "record_every": 0.5, "seed": 3}


def noisy():
    return diagram(
        "noise>lag lag>zero",
        noise=block("Noise", period=0.1),
        lag=block("PropagationSection", tau=1),
        zero=block("Crossing"),
    )


def arrays_of(result):
    if isinstance(result, bw.Summary):
        return [np.stack([s.mean, s.std, s.quantile(0.3)]) for s in result.values()]
    return [*result.values(), *(column for e in result.events.values() for column in e.columns.values())]


def assert_same(a, b):
    for one, other in zip(arrays_of(a), arrays_of(b), strict=True):
        assert_array_equal(one, other)
    assert a.statistics.steps == b.statistics.steps


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "silence_logs": 50}
    # Even with no dashboard, Dask serves HTTP, so that is kept to loopback too.
    http = {
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(**options, **http) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def own_blocks():
    """A class and a function that no worker could import."""

    class Leak(bw.Block, listed=False):
        rate = bw.Parameter("", 1.0)
        y = bw.State("", 1.0)

        def equations(self):
            return {"d/dt y": -self.rate * self.y}

    d = bw.Diagram()
    d.add("twice", lambda x: 2 * x, x=d.add("leak", Leak()))
    return d


@pytest.mark.parametrize("solver", ["auto", "radau"])
def test_users_blocks_and_scipys_solvers_reach_the_workers(client, solver):
    rates = np.linspace(1, 2, 5)
    result = bw.sweep(own_blocks(), {"leak.rate": rates}, client, until=1, solver=solver, batch=2)
    assert_allclose(result["twice"][:, -1], 2 * np.exp(-rates), rtol=1e-5)


@pytest.mark.parametrize("keep", ["all", "summary"])
def test_threads_give_the_same_bits(keep):
    with ThreadPoolExecutor(3) as pool:
        there = bw.sweep(noisy(), TAUS, pool, keep=keep, **SETTINGS)
    assert_same(there, bw.sweep(noisy(), TAUS, keep=keep, **SETTINGS))


def test_a_process_pool_reports_the_members_that_fail():
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        pytest.raises(bw.SweepError, match=r"member 1 \(leak.rate = -1000\)") as caught,
    ):
        bw.sweep(own_blocks(), {"leak.rate": [1, -1000, 2]}, pool, until=1, batch=2)
    assert_allclose(caught.value.result["leak"][:, -1], np.exp([-1, np.nan, -2]), rtol=1e-5)


def command(*arguments):
    return CliRunner().invoke(main, ["sweep", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    diagram(k=equations("d/dt x = a * x**p", parameters={"a": 1, "p": 1}, initial={"x": 1})).save("d.json")
    return "d.json"


def test_the_command_takes_a_schedulers_address(client, source):
    done = command(
        source, "--vary=k.a=1,2", "--until=1", "--out=r.npz", "--scheduler", client.scheduler.address
    )
    assert done.exit_code == 0, done.output
    assert_allclose(np.load("r.npz")["k.x"][:, -1], np.exp([1, 2]), rtol=1e-5)


class Killing(Executor):
    """The first worker to start the twentieth task is killed, and leaves its number in `note`."""

    def __init__(self, client, note):
        self.inner, self.note, self.count = client.get_executor(), note, 0

    def submit(self, function, *arguments):
        note = self.note

        def fatal(*arguments):
            if not note.exists():
                note.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
            return function(*arguments)

        self.count += 1
        return self.inner.submit(fatal if self.count == 20 else function, *arguments)


def test_a_worker_that_is_killed_in_mid_sweep_changes_no_bit(client, tmp_path):
    workers, killing = client.run(os.getpid).values(), Killing(client, tmp_path / "victim")
    there = bw.sweep(noisy(), TAUS, killing, batch=5, **SETTINGS)
    victim = int(killing.note.read_text())
    assert killing.count == 40
    assert victim in workers
    assert victim not in client.run(os.getpid, on_error="ignore").values()
    assert_same(there, bw.sweep(noisy(), TAUS, **SETTINGS))


@pytest.fixture
def ran(monkeypatch):
    """The members that have been run. Ctrl-C comes once, in place of the batch with member 100."""
    members, run, interrupts = [], Job.run, [KeyboardInterrupt]

    def counted(job, batch, **options):
        if 100 in batch.members and interrupts:
            raise interrupts.pop()
        members.extend(batch.members)
        return run(job, batch, **options)

    monkeypatch.setattr(Job, "run", counted)
    return members


@pytest.mark.parametrize("keep", ["all", "final", "summary"])
def test_a_sweep_resumes_without_redoing_members(keep, ran, tmp_path):
    out = tmp_path / "r.npz"
    with pytest.raises(KeyboardInterrupt):
        bw.sweep(noisy(), TAUS, keep=keep, out=out, batch=30, **SETTINGS)
    assert (len(ran), out.exists()) == (90, False)
    resumed = bw.sweep(noisy(), TAUS, keep=keep, out=out, batch=47, **SETTINGS)
    assert ran == list(range(200))
    assert list(tmp_path.iterdir()) == [out]
    assert_same(resumed, bw.sweep(noisy(), TAUS, keep=keep, **SETTINGS))
    name, expected = ("lag.y mean", resumed["lag"].mean) if keep == "summary" else ("lag.y", resumed["lag"])
    assert_array_equal(np.load(out)[name], expected)


def test_a_damaged_part_is_run_again_and_another_sweeps_parts_are_left_alone(ran, tmp_path):
    out = tmp_path / "r.npz"
    with pytest.raises(KeyboardInterrupt):
        bw.sweep(noisy(), TAUS, out=out, batch=30, **SETTINGS)
    for d, varied, settings, message in [
        (noisy(), TAUS, {"seed": 4}, "seed is"),
        (noisy(), {"lag.tau": TAUS["lag.tau"] + 1}, {}, "lag.tau is"),
        (noisy().with_parameters({"noise.std": 2}), TAUS, {}, "noise.std is"),
    ]:
        with pytest.raises(bw.DiagramError, match=f"part of another sweep: .*{message}"):
            bw.sweep(d, varied, out=out, **SETTINGS | settings)
    sorted(tmp_path.glob("*/from-*"))[1].write_bytes(b"PK")
    ran.clear()
    resumed = bw.sweep(noisy(), TAUS, out=out, **SETTINGS)
    assert ran == [*range(30, 60), *range(90, 200)]
    assert_same(resumed, bw.sweep(noisy(), TAUS, **SETTINGS))


def scaled_sine(k):
    return lambda x: k * math.sin(x)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([lambda x: math.erf(x)], [lambda x: math.erfc(x)]),
        ([scaled_sine(1)], [scaled_sine(2)]),
        ([lambda x: x, lambda x: x + x], [lambda x: x, lambda x: x * x]),
    ],
    ids=["untraced", "closure", "a later member"],
)
def test_a_sweep_does_not_resume_with_an_edited_function(before, after, ran, tmp_path):
    def run(functions):
        d = bw.Diagram()
        d.add("f", Function(functions[0]), x=d.add("c", block("Constant", value=1)))
        varied = {"f.function": functions, "c.value": np.arange(120)}
        return bw.sweep(d, varied, grid=True, until=1, keep="final", batch=30, out=tmp_path / "r.npz")

    with pytest.raises(KeyboardInterrupt):
        run(before)
    with pytest.raises(bw.DiagramError, match="the code of the blocks"):
        run(after)
    assert_allclose(run(before)["f.y"][:, 0], [f(x) for f in before for x in range(120)])
    assert len(ran) <= 120 * len(before) + 32


class Table:
    def __init__(self):
        self.rows = [1.0] * 120

    def at(self, x):
        return self.rows[int(x)]


@pytest.mark.parametrize("holder", ["list", "dict", "array", "object", "spline", "file"])
def test_a_sweep_does_not_resume_once_a_single_members_data_has_changed(holder, ran, tmp_path):
    table, path, log = Table(), tmp_path / "gains.txt", []
    data = {
        "list": table.rows,
        "dict": dict(enumerate(table.rows)),
        "array": np.ones(120),
        "spline": (spline := PPoly(np.ones((1, 120)), np.arange(121))).c[0],
    }.get(holder, table.rows)
    read = {
        "object": lambda x: table.at(x),
        "spline": lambda x: spline(x),
        "file": lambda x: np.loadtxt(path)[int(x)],
    }.get(holder, lambda x: data[int(x)])

    def logged(x):
        log.append(x)
        return read(x)

    def run(gain):
        data[1] = gain
        np.savetxt(path, table.rows)
        d = bw.Diagram()
        d.add("f", logged, x=d.add("c", block("Constant", value=1)))
        varied = {"c.value": np.arange(120)}
        return bw.sweep(d, varied, until=1, keep="final", batch=30, out=tmp_path / "r.npz")

    with pytest.raises(KeyboardInterrupt):
        run(2.0)
    with pytest.raises(bw.DiagramError, match="part of another sweep: the function's"):
        run(3.0)
    assert run(2.0)["f.y"][:3, 0].tolist() == [1, 2, 1]


def test_a_sweep_runs_members_again_to_see_a_change_in_a_file_of_unknown_name(ran, tmp_path):
    d = bw.Diagram()
    scaled = Function(lambda x: x * float((tmp_path / "gain.txt").read_text()), call="host")
    d.add("f", scaled, x=d.add("c", block("Constant", value=1)))

    def run(text):
        (tmp_path / "gain.txt").write_text(text)
        return bw.sweep(
            d, {"c.value": np.arange(120)}, until=1, keep="final", batch=30, out=tmp_path / "r.npz"
        )

    with pytest.raises(KeyboardInterrupt):
        run("2")
    with pytest.raises(bw.DiagramError, match=r"member 3 .* other results"):
        run("3")
    assert_array_equal(run("2")["f.y"][:, 0], 2 * np.arange(120))


@pytest.mark.parametrize("values", ["1,2,3", "[1, 2, 3]", "linspace(1, 3, 3)", "a.npy"])
def test_the_command_reads_lists(source, values):
    np.save("a.npy", [1, 2, 3])
    done = command(source, f"--vary=k.a={values}", "--until=1", "--keep=final", "--out=r.npz")
    assert done.exit_code == 0, done.output
    assert_allclose(np.load("r.npz")["k.x"][:, 0], np.exp([1, 2, 3]), rtol=1e-5)


def test_the_command_draws_and_summarises(source):
    done = command(
        source,
        "--vary=k.a=uniform(0, scale=1)",
        "--repeats=4000",
        "--until=1",
        "--keep=summary",
        "--out=r.npz",
    )
    assert "median" in done.output
    assert np.load("r.npz")["k.x mean"][-1] == pytest.approx(np.e - 1, abs=0.03)


def test_the_command_saves_the_members_that_did_not_fail(source):
    done = command(source, "--vary=k.p=1,2", "--vary=k.a=0.5,2", "--grid", "--until=1", "--out=r.npz")
    assert done.exit_code == 1
    assert "member 3 (k.p = 2, k.a = 2)" in done.output
    assert_allclose(np.load("r.npz")["k.x"][:, -1], [np.exp(0.5), np.exp(2), 2, np.nan], rtol=1e-5)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--grid", "say what to sweep"),
        ("--vary=k.a=norm(x)", "norm(loc, scale)"),
        ("--vary=k.b=1,2", "no parameter 'k.b'"),
    ],
)
def test_the_command_explains_mistakes(source, argument, message):
    done = command(source, argument, "--until=1")
    assert done.exit_code
    assert message in done.output
