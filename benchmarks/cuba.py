"""One second of the CUBA network, beside Brian2's C++ standalone mode with and without OpenMP.

Usage: python benchmarks/cuba.py [PYTHON]

PYTHON is an interpreter that has Brian2, by default this one. Brian2 2.9 needs g++ and numpy<2.4.
Both sides get the same synapses and initial potentials, take Euler steps of 0.1 ms, and record every
spike. Each time is the best of several warm runs, and Brian2 is charged for its simulation loop only.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

RUNS = 7
EXAMPLE = Path(__file__).parent.parent / "examples" / "cuba.py"


def time_blockwire(folder):
    """Also leaves the network in `folder`, for Brian2."""
    import blockwire as bw

    example = runpy.run_path(str(EXAMPLE))
    network = example["network"]()
    arrays = {"v": network.blocks["cells"].initial.numbers(np.asarray)}
    for name, first in (("excitation", 0), ("inhibition", example["EXCITATORY"])):
        pattern = network.blocks[name].matrix.numbers(np.asarray).pattern
        pairs = np.stack([pattern.columns + first, pattern.rows])
        arrays[name] = pairs[:, np.argsort(pairs[0], kind="stable")]  # By sender, as Brian2 stores its own.
    np.savez(folder / "network.npz", **arrays)

    simulation, times = bw.Simulation(network, record=["cells.fired"]), []
    for _ in range(RUNS):
        simulation.reset()
        start = time.perf_counter()
        result = simulation.run()
        times.append(time.perf_counter() - start)
    return min(times), example["firing_rate"](result)


def time_brian(threads):
    import brian2 as b2

    network = np.load("network.npz")
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.devices.cpp_standalone.openmp_threads = threads
    b2.defaultclock.dt = 0.1 * b2.ms
    cells = b2.NeuronGroup(
        network["v"].size,
        """dv/dt = (ge + gi - 49 - v) / (20 * ms) : 1 (unless refractory)
           dge/dt = -ge / (5 * ms) : 1
           dgi/dt = -gi / (10 * ms) : 1""",
        threshold="v >= -50",
        reset="v = -60",
        refractory=5 * b2.ms,
        method="euler",
    )
    cells.v = network["v"]
    parts = [cells, spikes := b2.SpikeMonitor(cells)]
    for name, effect in (("excitation", "ge += 1.62"), ("inhibition", "gi -= 9")):
        parts.append(b2.Synapses(cells, cells, on_pre=effect))
        parts[-1].connect(i=network[name][0], j=network[name][1])
    b2.Network(*parts).run(1 * b2.second, namespace={})
    b2.device.build(directory=f"brian{threads}", run=False)
    times = []
    for _ in range(RUNS):
        b2.device.run()
        times.append(b2.device._last_run_time)
    return min(times), int(spikes.num_spikes) / len(cells)


def main(python=sys.executable):
    with tempfile.TemporaryDirectory() as folder:
        ours, rate = time_blockwire(Path(folder))
        print(f"{'Blockwire':<20}{ours:7.3f} s {rate:6.2f} Hz")
        for threads in (0, os.cpu_count()):
            command = [os.path.abspath(python), os.path.abspath(__file__), "--brian", str(threads)]
            output = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
            theirs, rate = json.loads(output.splitlines()[-1])
            name = f"Brian2, {threads} threads" if threads else "Brian2"
            print(f"{name:<20}{theirs:7.3f} s {rate:6.2f} Hz   Blockwire is {theirs / ours:.2f}x as fast")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--brian"]:
        print(json.dumps(time_brian(int(sys.argv[2]))))
    else:
        main(*sys.argv[1:])
