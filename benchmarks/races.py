"""Races Blockwire against its peers, each in a process of its own, and checks every answer.

Usage: python benchmarks/races.py PYTHON-WITH-PEERS [WORKLOAD[:SIZE] ...] [--seed N]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from race import workloads

ENTRIES = Path(__file__).resolve().parent / "race"
USUAL = ["pulsed:10000", "pulsed:1000", "network:2000", "predictor:32", "cortex:100", "cortex:1000"]
USUAL += ["stiff:10000", "chain:1000", "chain:8"]
# Settings that would slow a contestant down.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


def last_line(command, folder):
    environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return done.stdout.splitlines()[-1]


def race(name, size, seed, peers_python):
    """Each contestant's first and warm time. The first contestant's answer is the one to match."""
    times, truth = {}, None
    with tempfile.TemporaryDirectory() as folder:
        workloads.write(name, size, seed, Path(folder))
        peer = [peers_python, ENTRIES / "peers.py", name]
        commands = {entry: [*peer, entry] for entry in last_line(peer, folder).split()}
        for entry, command in (commands | {"blockwire": [sys.executable, ENTRIES / "ours.py", name]}).items():
            times[entry] = json.loads(last_line(command, folder))
            answer = np.load(Path(folder) / "answer.npy")
            truth = answer if truth is None else truth
    allowed = 5e-6 * abs(truth) if name == "stiff" else 1e-7 * abs(truth).max()
    if answer.shape != truth.shape or not np.all(abs(answer - truth) <= allowed):
        sys.exit(f"{name}: Blockwire's answer is wrong")
    times.pop("exact", None)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers_python", type=os.path.abspath)
    parser.add_argument("workloads", nargs="*", default=USUAL)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sizes = dict(workload.split(":") for workload in reversed(USUAL))
    for workload in args.workloads:
        name, _, size = workload.partition(":")
        times = race(name, int(size or sizes[name]), args.seed, args.peers_python)
        ours = times.pop("blockwire")
        print(f"{workload:16}   blockwire warm {ours['warm']:9.5f} s {'':8} first {ours['first']:6.2f} s")
        for entry, row in times.items():
            warm, first = (f"{row[key] / ours[key]:.1f}x" for key in ("warm", "first"))
            print(f"{entry:>28} warm {row['warm']:9.5f} s {warm:>8} first {row['first']:6.2f} s {first:>6}")


if __name__ == "__main__":
    main()
