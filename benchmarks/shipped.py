"""Times every shipped diagram through Python and the command, and one diagram under every solver.

Usage: python benchmarks/shipped.py
"""

import subprocess
import sys
from functools import partial
from timeit import repeat

import blockwire as bw
from blockwire.graph.files import shipped


def seconds(run, repeats=1):
    return min(repeat(run, number=1, repeat=repeats))


def report(label, name, **settings):
    first, warm = (seconds(lambda: bw.simulate(bw.load(name), **settings), repeats) for repeats in (1, 3))
    print(f"{label:26} first {1e3 * first:7.0f} ms   warm {1e3 * warm:8.1f} ms", end="")


if __name__ == "__main__":
    for name in shipped():
        report(name, name)
        command = partial(subprocess.run, [sys.executable, "-m", "blockwire", "run", name])
        print(f"   command {1e3 * seconds(partial(command, capture_output=True, check=True)):5.0f} ms")
    for solver in bw.solvers.SOLVERS:
        report(f"pulsed-neuron, {solver}", "pulsed-neuron", solver=solver)
        print()
