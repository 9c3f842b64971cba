"""How sweeps scale: the cost of a member from ten thousand to a million, and of a task on a Dask cluster."""

import resource
import sys
import time

import numpy as np

import blockwire as bw
from blockwire.blocks import Equations

TASKS, WORKERS_IMAGINED = 400, 100


def eurosim():
    kinetics = Equations(
        [
            "A = m * f - 0.1 * r",
            "B = 0.1 * f * f - m",
            "d/dt r = A",
            "d/dt m = B - A",
            "d/dt f = -lf * f - A - 2 * B",
        ],
        parameters={"lf": 1000},
        initial={"r": 84.99, "m": 1.674, "f": 9.975},
    )
    return bw.Diagram(
        blocks={"k": kinetics}, run={"until": 10, "solver": "rosenbrock", "record": ["k.r", "k.m", "k.f"]}
    )


def best(members, rounds, clock=time.perf_counter, **options):
    diagram, varied = eurosim(), {"k.lf": 10 ** np.random.default_rng(0).uniform(2, 4, members)}
    times = []
    for _ in range(rounds):
        start = clock()
        bw.sweep(diagram, varied, keep="final", **options)
        times.append(clock() - start)
    return min(times)


def on_this_machine():
    few, many = best(10_000, 20) / 10_000, best(1_000_000, 3) / 1_000_000
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"a member of 10,000:    {few * 1e6:.2f} us")
    print(f"a member of 1,000,000: {many * 1e6:.2f} us, {many / few:.2f} times that")
    print(f"peak memory:           {peak / 1e6:.0f} MB")


def on_a_cluster():
    """Tasks of one member take next to no computing, so what they take is overhead."""
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        best(16, 2, executor=client, batch=1)
        wall = best(TASKS, 2, executor=client, batch=1) / TASKS
        # The scheduler of a local cluster lives in this process, so this clock counts it and the client.
        serial = best(TASKS, 2, time.process_time, executor=client, batch=1) / TASKS
    print(f"a task, on 2 workers:  {wall * 1e3:.1f} ms")
    print(f"client and scheduler:  {serial * 1e3:.1f} ms of CPU time for each task")
    print(f"ESTIMATE for {WORKERS_IMAGINED} workers and {TASKS} tasks, with no network:")
    for seconds in (10, 100, 1000, 10_000):
        there = seconds / WORKERS_IMAGINED + TASKS * serial + TASKS / WORKERS_IMAGINED * 2 * wall
        print(f"  {seconds:>6,} s of work on one core: {there:.1f} s, {seconds / there:.0f} times as fast")


if __name__ == "__main__":
    on_this_machine()
    on_a_cluster()
