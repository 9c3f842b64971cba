"""How time and memory grow with the size of a job. Each case runs in a process of its own.

Usage: python benchmarks/scale.py [CASE ...]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from beside import timed
from race import workloads

import blockwire as bw
from blockwire.blocks import Equations, IntegrateAndFire, PropagationSection, Sine


class OwnNeuron(bw.Block):
    """Korn's neuron as a user would write it."""

    x = bw.Input()
    y = bw.State()

    def equations(self):
        decaying = bw.latch(self.y > 1, self.y <= 0.01)
        rise = np.where(self.y > 0.25, np.where(self.y > 0.95, 0.001, 0.04), self.x)
        return {"d/dt y": 2000 * np.where(decaying, -0.03 * self.y, rise)}


def neurons(n, steps, soma=IntegrateAndFire, sections=0):
    drive = np.random.default_rng(0).uniform(0.0005, 0.002, n)
    d = bw.Diagram()
    last = d.add("soma", soma(), x=d.add("drive", Sine(drive, 2.5, offset=drive)))
    for i in range(sections):
        last = d.add(f"axon{i}", PropagationSection(tau=0.02), x=last)
    until = steps * 2.5e-5
    simulation = bw.Simulation(d, until=until, solver="euler", dt=2.5e-5, record=[last], record_every=until)
    seconds = timed(lambda: (simulation.reset(), simulation.run())).warm
    return f"{seconds:.3f} s, {1e9 * seconds / n / steps:.3f} ns for each neuron and step"


def chain(size):
    with tempfile.TemporaryDirectory() as folder:
        workloads.write("chain", size, 0, Path(folder))
        started = time.perf_counter()
        bw.simulate(bw.load(Path(folder) / "diagram.json"))
    return f"{time.perf_counter() - started:.2f} s to load, compile and run"


def different_diagrams(count):
    started = time.perf_counter()
    for i in range(count):
        bw.simulate(bw.Diagram(blocks={"k": Equations(f"d/dt y = {i} - y")}), until=1, solver="rk4", dt=0.1)
    return f"{1e3 * (time.perf_counter() - started) / count:.1f} ms each"


CASES = {
    "1,000 neurons": lambda: neurons(1000, 120_000),
    "10,000 neurons": lambda: neurons(10_000, 120_000),
    "10,000 neurons of a user's own": lambda: neurons(10_000, 120_000, OwnNeuron),
    "10,000 neurons with two sections": lambda: neurons(10_000, 120_000, sections=2),
    "100,000 neurons": lambda: neurons(100_000, 10_000),
    "1,000,000 neurons": lambda: neurons(1_000_000, 1000),
    "1e7 steps": lambda: neurons(1, 10**7),
    "1e8 steps": lambda: neurons(1, 10**8),
    "1,000 blocks": lambda: chain(1000),
    "10,000 blocks": lambda: chain(10_000),
    "200 different diagrams": lambda: different_diagrams(200),
    "2,000 different diagrams": lambda: different_diagrams(2000),
}

if __name__ == "__main__":
    if len(sys.argv) == 2 and sys.argv[1] in CASES:
        outcome = CASES[sys.argv[1]]()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        print(f"{sys.argv[1]:34} {outcome}; peak {peak:.0f} MB")
    else:
        for name in sys.argv[1:] or CASES:
            subprocess.run([sys.executable, __file__, name], check=True)
