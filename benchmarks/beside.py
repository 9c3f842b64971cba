"""Times a job beside what a user would otherwise write, checks the answers, and prints the ratio."""

import sys
import time
from typing import Any, NamedTuple

import numpy as np


class Timing(NamedTuple):
    """In seconds: the first call, and the best of the later ones."""

    first: float
    warm: float
    answer: Any


def timed(run, clock=time.perf_counter):
    times = []
    while len(times) < 3 or (sum(times[1:]) < 0.3 and len(times) < 200):
        started = clock()
        answer = run()
        times.append(clock() - started)
    return Timing(times[0], min(times[1:]), answer)


def compare(jobs, rtol=1e-6, atol=1e-9):
    """Each job makes two functions, ours and the baseline. Words on the command line choose jobs.

    An answer that is a function is called to get the numbers, so that reading a file back is not timed.
    """
    for name, job in jobs.items():
        if len(sys.argv) == 1 or any(word in name for word in sys.argv[1:]):
            (first, ours, answer), (_, theirs, wanted) = map(timed, job())
            if wanted is not None:
                answer, wanted = (found() if callable(found) else found for found in (answer, wanted))
                np.testing.assert_allclose(answer, wanted, rtol, atol, err_msg=name)
            print(
                f"{name:48} first {1e3 * first:6.0f} ms   warm {1e3 * ours:8.2f} ms   "
                f"baseline {1e3 * theirs:8.2f} ms {theirs / ours:7.2f}x",
                flush=True,
            )
