"""Times sweeps beside Numba loops, then how they scale: up to a million members, and on a Dask cluster.

Usage: python benchmarks/sweeps.py [WORD ...]. It needs Numba, and for the word "cluster" Dask instead.
"""

import resource
import sys
import time

import numpy as np
from beside import compare, timed
from scipy.integrate import odeint

import blockwire as bw
from blockwire.blocks import Equations
from blockwire.compiler.machine import thread_count

TASKS, WORKERS_IMAGINED = 400, 100
START, DT = np.array([84.99, 1.674, 9.975]), 0.01


def eurosim(p=0):
    lines = "A = m * f - 0.1 * r", "B = 0.1 * f * f - m"
    block = Equations(
        [*lines, "d/dt r = A", "d/dt m = B - A", "d/dt f = p - lf * f - A - 2 * B"],
        parameters={"lf": 1000, "p": p},
        initial=dict(zip("rmf", START, strict=True)),
    )
    return bw.Diagram(
        blocks={"k": block}, run={"until": 10, "solver": "rosenbrock", "record": ["k.r", "k.m", "k.f"]}
    )


def kinetics(t, state, lf, p=0):
    r, m, f = state
    a, b = m * f - 0.1 * r, 0.1 * f * f - m
    return a, b - a, p - lf * f - a - 2 * b


def oscillators(members, steps, keep):
    """Van der Pol's oscillator under Euler's method. Numba has as many threads as we do."""
    import numba

    @numba.njit(parallel=members > 100)
    def loop(mus, every):
        rows = np.empty((len(mus), steps // every))
        for member in numba.prange(len(mus)):
            x, v, mu = 2.0, 0.0, mus[member]
            for row in range(steps // every):
                for _ in range(every):
                    x, v = x + DT * v, v + DT * (mu * (1 - x * x) * v - x)
                rows[member, row] = x
        return rows

    numba.set_num_threads(thread_count())
    lines = ["d/dt x = v", "d/dt v = mu * (1 - x * x) * v - x"]
    d = bw.Diagram(blocks={"k": Equations(lines, parameters={"mu": 1}, initial={"x": 2})})
    d.run, mus = (
        {"solver": "euler", "dt": DT, "until": steps * DT, "record": "k.x"},
        np.linspace(0, 2, members),
    )

    def ours():
        found = bw.sweep(d, {"k.mu": mus}, keep=keep)["k.x"]
        return (
            found[:, -1]
            if keep != "summary"
            else [a[-1] for a in (found.mean, found.std, found.quantile(0.5))]
        )

    def plain():
        rows = loop(mus, steps if keep == "final" else 1)
        if keep == "summary":
            return [a[-1] for a in (rows.mean(0), rows.std(0, ddof=1), np.median(rows, 0))]
        return rows[:, -1]

    return ours, plain


def stiff(members):
    d, rates = eurosim(), np.logspace(2, 4, members)
    return (
        lambda: bw.sweep(d, {"k.lf": rates}, keep="final")["k.f"][:, 0],
        lambda: [
            odeint(kinetics, START, [0, 10], (k,), tfirst=True, rtol=1e-6, atol=1e-9)[1, 2] for k in rates
        ],
    )


JOBS = {
    "5 members, 1,000 steps, all kept; Numba": lambda: oscillators(5, 1000, "all"),
    "100 members, 10,000 steps, all kept; Numba": lambda: oscillators(100, 10_000, "all"),
    "10,000 members, 1,000 steps, all kept; Numba": lambda: oscillators(10_000, 1000, "all"),
    "10,000 members, 10,000 steps, final; Numba": lambda: oscillators(10_000, 10_000, "final"),
    "1,000,000 members, 100 steps, final; Numba": lambda: oscillators(1_000_000, 100, "final"),
    "50,000 members, 200 steps, summary; Numba": lambda: oscillators(50_000, 200, "summary"),
    "5 stiff members; odeint": lambda: stiff(5),
    "200 stiff members; odeint": lambda: stiff(200),
}


def best(members, clock=time.perf_counter, **options):
    diagram, varied = eurosim(), {"k.lf": 10 ** np.random.default_rng(0).uniform(2, 4, members)}
    return timed(lambda: bw.sweep(diagram, varied, keep="final", **options), clock).warm


def on_this_machine():
    few, many = best(10_000) / 10_000, best(1_000_000) / 1_000_000
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"a member of 10,000:    {few * 1e6:.2f} us")
    print(f"a member of 1,000,000: {many * 1e6:.2f} us, {many / few:.2f} times that")
    print(f"peak memory:           {peak / 1e6:.0f} MB")


def on_a_cluster():
    """Tasks of one member take next to no computing, so what they take is overhead."""
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        wall = best(TASKS, executor=client, batch=1) / TASKS
        # The scheduler of a local cluster lives in this process, so this clock counts it and the client.
        serial = best(TASKS, time.process_time, executor=client, batch=1) / TASKS
    print(f"a task, on 2 workers:  {wall * 1e3:.1f} ms")
    print(f"client and scheduler:  {serial * 1e3:.1f} ms of CPU time for each task")
    print(f"ESTIMATE for {WORKERS_IMAGINED} workers and {TASKS} tasks, with no network:")
    for seconds in (10, 100, 1000, 10_000):
        there = seconds / WORKERS_IMAGINED + TASKS * serial + TASKS / WORKERS_IMAGINED * 2 * wall
        print(f"  {seconds:>6,} s of work on one core: {there:.1f} s, {seconds / there:.0f} times as fast")


if __name__ == "__main__":
    if sys.argv[1:] == ["cluster"]:
        on_a_cluster()
    else:
        if not sys.argv[1:]:
            on_this_machine()
        compare(JOBS, rtol=1e-3)
