"""Times every shipped diagram through Python, JSON and the command, and one diagram under several solvers.

Usage: python benchmarks/shipped.py [WORD ...]. The command is set beside a script that only imports SciPy's
solvers, and loading the JSON beside rerunning a Simulation.
"""

import subprocess
import sys
import tempfile
from functools import partial

from beside import timed

import blockwire as bw
from blockwire.graph.files import shipped


def in_a_process(*arguments):
    return timed(partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True)).warm


def in_python(label, name, **settings):
    first, loading, _ = timed(lambda: bw.simulate(bw.load(name), **settings))
    simulation = bw.Simulation(bw.load(name), **settings)
    _, rerun, _ = timed(lambda: (simulation.reset(), simulation.run()))
    return (
        f"{label:30} first {1e3 * first:5.0f} ms   rerun {1e3 * rerun:7.2f} ms   "
        f"from JSON {1e3 * loading:7.2f} ms {rerun / loading:5.2f}x"
    )


def beside(baseline, *arguments):
    seconds = in_a_process("-m", "blockwire", *arguments)
    return f"command {1e3 * seconds:5.0f} ms {baseline / seconds:5.2f}x"


def is_chosen(name):
    return len(sys.argv) == 1 or any(word in name for word in sys.argv[1:])


def main():
    solving = in_a_process("-c", "import scipy.integrate")
    plotting = in_a_process("-c", "import scipy.integrate, matplotlib.pyplot")
    print(f"importing SciPy's solvers takes {1e3 * solving:.0f} ms, and with pyplot {1e3 * plotting:.0f} ms")
    for name in filter(is_chosen, shipped()):
        print(in_python(name, name), " ", beside(solving, "run", name), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for line, baseline in (
            ("--help", solving),
            ("diagrams", solving),
            ("check pulsed-neuron", solving),
            ("sweep pulsed-neuron --vary axon.tau=linspace(0.01,0.02,100) --keep final", solving),
            ("run pulsed-neuron --out FOLDER/r.csv", solving),
            ("run pulsed-neuron --plot FOLDER/r.png", plotting),
            ("run pulsed-neuron --report FOLDER/r.html", plotting),
        ):
            if is_chosen(line):
                words = (word.replace("FOLDER", folder) for word in line.split())
                print(f"{line:94}", beside(baseline, *words), flush=True)
    for solver in filter(is_chosen, ("auto", "dopri5", "rosenbrock", "euler", "rk4", "backward-euler")):
        print(in_python(f"pulsed-neuron, {solver}", "pulsed-neuron", solver=solver))


if __name__ == "__main__":
    main()
