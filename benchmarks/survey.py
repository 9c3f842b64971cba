"""Counts how often a run with default settings is wrong, on ordinary models in any units and spelling.

Usage: python benchmarks/survey.py --each 30 --seed 1. Right means within a thousandth of the signal's peak.
CPU seconds include compiling. The exit status is 1 unless every run is right.
"""

import argparse
import multiprocessing
import sys
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import blockwire as bw

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from ordinary_models import FAMILIES, TOLERANCE, draw

VERDICTS = "right", "wrong", "refused", "slow"


class Outcome(NamedTuple):
    verdict: str
    error: float = 0
    steps: int = 0
    seconds: float = 0


def judge(family, seed):
    case = draw(family, seed)
    started = time.process_time()
    try:
        run = case.run()
    except (bw.DiagramError, bw.SimulationError):
        return Outcome("refused", seconds=time.process_time() - started)
    error = case.error(run.values)
    return Outcome(
        "right" if error <= TOLERANCE else "wrong", error, run.steps, time.process_time() - started
    )


def outcomes(jobs, patience):
    """Judges each job in another process, which is replaced if a run outlasts `patience`."""
    jobs = list(jobs)
    while jobs:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            try:
                while jobs:
                    yield pool.apply_async(judge, jobs.pop(0)).get(patience)
            except multiprocessing.TimeoutError:
                pool.terminate()
                yield Outcome("slow")


def save(case, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    case.diagram.run = {"record": [case.port], "record_at": case.times.tolist()}
    case.diagram.save(path)


def print_row(name, found):
    counts = Counter(outcome.verdict for outcome in found)
    _, errors, steps, seconds = zip(*found, strict=True)
    figures = f"{max(errors):11.1e} {sum(steps):11,} {sum(seconds):7.1f}"
    print(f"{name:18}", *(f"{counts[verdict]:7}" for verdict in VERDICTS), figures, flush=True)


def main():
    named = {family.__name__: family for family in FAMILIES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=20, help="members of each family")
    parser.add_argument("--seed", type=int, default=0, help="member k is draw(family, [seed, k])")
    parser.add_argument("--only", nargs="+", choices=named, default=list(named), metavar="FAMILY")
    parser.add_argument("--save", type=Path, help="a folder for the diagrams that are not right")
    parser.add_argument("--patience", type=float, default=30, help="seconds after which a run counts as slow")
    args = parser.parse_args()

    jobs = [(named[name], [args.seed, member]) for name in args.only for member in range(args.each)]
    print(f"{'family':18}", *(f"{verdict:>7}" for verdict in VERDICTS), "worst error       steps   CPU s")
    found = []
    for (family, seed), outcome in zip(jobs, outcomes(jobs, args.patience), strict=True):
        found.append(outcome)
        if args.save and outcome.verdict != "right":
            save(draw(family, seed), args.save / f"{family.__name__}-{seed[0]}-{seed[1]}.json")
        if len(found) % args.each == 0:
            print_row(family.__name__, found[-args.each :])
    print_row("all", found)
    return any(outcome.verdict != "right" for outcome in found)


if __name__ == "__main__":
    raise SystemExit(main())
