"""Times every type of block, small and large, beside a plain Numba loop, and checks the answers.

Usage: python benchmarks/blocks.py [TYPE ...]. It needs Numba. Ratios above 1 are in our favour.

Each block is driven by x = g wave[k], where g has a value for each copy or unit. The answer is the total of
its output y over all steps, so that neither side can skip one. A baseline is the text of one step.
"""

import re
import sys
import tempfile
import textwrap
from pathlib import Path

import numba
import numpy as np
from beside import timed
from wide import final

import blockwire as bw
from blockwire import blocks as b
from blockwire.graph.declarations import REQUIRED
from blockwire.graph.registry import block_types

DT = 2.0**-6
RNG = np.random.default_rng(0)
WAVE = np.sin(np.arange(200_000) / 50) + RNG.normal(0.3, 0.1, 200_000)
POINTS, VALUES, GRID = np.sort(RNG.uniform(-2, 2, 32)), RNG.random(32), RNG.random((32, 32))
TIMES, LEVELS = np.arange(1, 1001) * 3.0, RNG.random(1000)
FOLDER = tempfile.TemporaryDirectory()
CSV = Path(FOLDER.name) / "levels.csv"
np.savetxt(CSV, np.c_[TIMES, LEVELS], delimiter=",", header="t,y", comments="")
LAG = bw.Diagram(
    inputs=["x"], blocks={"lag": b.PropagationSection(2)}, wires=[["x", "lag"]], outputs={"y": "lag.y"}
)

# One copy, and 1,000. U, V, W and Z are a copy's states, and start at 0.
COPIES = [
    (b.Apply("tanh"), "y = tanh(x)"),
    (b.Backlash(0.5, period=DT), "y = U = min(max(U, x - 0.25), x + 0.25)"),
    (b.Chirp("g", 3, 5000), "y = sin((g + (3 - g) / 10000 * t) * t)"),
    (b.Clip(-0.5, 1), "y = min(max(x, -0.5), 1)"),
    (b.Clock(4 * DT, n="size"), "y = k % 4 == 0"),
    (b.Compare(), "y = x > 0"),
    (b.Constant("g"), "y = g"),
    (b.Crossing(), "side = 1 if x > 0 else -1; y = side == -U; U = side"),
    (b.DeadZone(), "y = x - min(max(x, -1), 1)"),
    (b.Delay(1), "y = ring[k % 64, i]; ring[k % 64, i] = x"),
    (b.Equations("d/dt y = x - y**3", ["x"]), "y = U; U += DT * (x - U**3)"),
    (b.ExponentialSynapse(2, "g"), "y = U + g * (k % 4 == 0); U = y - DT * y / 2"),
    (b.Filter([1, 2, 1], [1, -1, 0.5]), "y = U + x; U = V + 2 * x + y; V = x - 0.5 * y"),
    (b.Function(lambda x: x / (1 + x * x)), "y = x / (1 + x * x)"),
    (b.Gain(3), "y = 3 * x"),
    (
        b.HodgkinHuxley(),
        """if k == 0: U, V, W, Z = -65, 0.0529324852572, 0.596120753508, 0.317676914061
        y = U; U += DT * (x - 120 * V**3 * W * (y - 50) - 36 * Z**4 * (y + 77) - 0.3 * (y + 54.387))
        V += DT * (0.1 * (y + 40) / (1 - exp(-(y + 40) / 10)) * (1 - V) - 4 * exp(-(y + 65) / 18) * V)
        W += DT * (0.07 * exp(-(y + 65) / 20) * (1 - W) - W / (1 + exp(-(y + 35) / 10)))
        u = 0.01 * (y + 55) / (1 - exp(-(y + 55) / 10))
        Z += DT * (u * (1 - Z) - 0.125 * exp(-(y + 65) / 80) * Z)""",
    ),
    (b.Hold(4 * DT), "y = U = x if k % 4 == 0 else U"),
    (
        b.IntegrateAndFire(c=1, b1=2, b2=0.3, r=3),
        """y = U; Z = 1.0 if y > 1 else 0.0 if y <= 0.01 else Z
        U += DT * (-3 * y if Z else 0.3 if y > 0.95 else 2 if y > 0.25 else x)""",
    ),
    (b.Integrator(), "y = U; U += DT * x"),
    (
        b.Izhikevich(b=0.26, initial=0, initial_u=0),
        """if U >= 30: U, V = -65, V + 8
        y = U; U += DT * ((0.04 * y + 5) * y + 140 - V + x); V += DT * 0.02 * (0.26 * y - V)""",
    ),
    (
        b.LeakyIntegrateAndFire(0.3, 0.5, refractory=0.1),
        """if U >= 0.5: U, V = 0, t + 0.1
        y = U; U += DT * (x - U) / 0.3 if t >= V else 0""",
    ),
    (b.Lookup(POINTS, VALUES), "j, p = cell(POINTS, x); y = VALUES[j] + p * (VALUES[j + 1] - VALUES[j])"),
    (
        b.Lookup2D(POINTS, POINTS + 0.1, GRID),
        """j, p = cell(POINTS, x); m, q = cell(POINTS, x - 0.1)
        y = (1 - p) * ((1 - q) * GRID[j, m] + q * GRID[j, m + 1])
        y += p * ((1 - q) * GRID[j + 1, m] + q * GRID[j + 1, m + 1])""",
    ),
    (b.Noise(mean="g"), "y = g + rng.standard_normal()"),
    (
        b.PID(2, 1, 0.1, 0.5, -1, 1),
        """slope = (x - V) / 0.5; u = 2 * x + U + 0.1 * slope; y = min(max(u, -1), 1)
        U += DT * (x + (y - u) / 2); V += DT * slope""",
    ),
    (
        b.PointNeuron(),
        """if k == 0: V = 0.4
        y = U; W += (x - W) / 1.4; V = min(max(V + (W * (1 - V) + 0.1 * (0.3 - V)) / 3.3, 0), 2)
        U += (nxx1(V - 0.5 if U < 0.01 and V <= 0.5 else W - 0.04) - U) / 3.3""",
    ),
    (b.Poisson("10 * g"), "y = rng.poisson(10 * g * DT)"),
    (b.Product(), "y = x * x"),
    (b.PropagationSection(0.3), "y = U; U += DT * (x - U / 0.3)"),
    (b.Pulse(0, 1, "g", 4), "y = g if t - 4 * floor(t / 4) < 1 else 0"),
    (b.Quantiser(0.1), "y = 0.1 * rint(x / 0.1)"),
    (b.Ramp("g", 1), "y = g * max(t - 1, 0)"),
    (b.RateLimiter(2), "y = U = min(max(x, U - 2 * DT), U + 2 * DT)"),
    (b.Relay(-0.2, 0.2), "y = U = 1.0 if x > 0.2 else 0.0 if x < -0.2 else U"),
    (
        b.SecondOrderSections([[1, 2, 1, 1, -1, 0.5], [1, 0, -1, 1, 0.3, 0.2]]),
        "u = U + x; U = V + 2 * x + u; V = x - 0.5 * u; y = W + u; W = Z - 0.3 * y; Z = -u - 0.2 * y",
    ),
    (b.Sequence("table", "repeat"), "y = table[k % 64, i]"),
    (b.Sine(omega="g"), "y = sin(g * t)"),
    (b.Square(4, "g", 1), "y = 1 + g if t - 4 * floor(t / 4) < 2 else 1 - g"),
    (
        b.Staircase(TIMES, LEVELS, n="size"),
        "U += t >= TIMES[min(int(U), 999)] and U < 1000; y = LEVELS[int(U) - 1] if U else 0",
    ),
    (b.Step(1, after="g"), "y = g if t >= 1 else 0"),
    (b.Subsystem(LAG, n="size"), "y = U; U += DT * (x - U / 2)"),
    (b.Sum(), "y = x + x"),
    (b.Switch(), "y = x if x > 0 else x"),
    (b.Time(n="size"), "y = t"),
    (
        b.TimeSeries(CSV, n="size"),
        "if i == 0: j, p = cell(TIMES, t)\ny = LEVELS[j] + p * (LEVELS[j + 1] - LEVELS[j])",
    ),
    (b.TransferFunction([1], [1, 2, 3]), "y = U; U += DT * (V - 2 * y); V += DT * (x - 3 * y)"),
    (b.Triangle(4, "g", 1), "y = 1 + g * (1 - abs(t - 4 * floor(t / 4) - 2))"),
    (b.UnitDelay(), "y = U; U = x"),
]

# One block, of a small and a large size. Here x and y are vectors, and s is wave[k]. The vectors u and v and
# the matrix w start at 0. `for i:` runs over the size.
SIZED = [
    (
        b.AdaptiveGammaLine("size", 1e-7),
        (8, 1000),
        """if k == 0: mu = 1.0
        u[0] = s; slope = 0.0
        for i: y[i] = u[i]; slope += x[i] * v[i]
        for i in range(size - 1, 0, -1): v[i] += mu * (v[i - 1] - v[i]) + y[i - 1] - y[i]
        for i in range(1, size): u[i] += mu * (y[i - 1] - y[i])
        mu = min(max(mu + 1e-7 * s * slope, 0.001), 1.999)""",
    ),
    (b.Concatenate(), (2, 500), "for i: y[i] = y[size + i] = x[i]"),
    (
        b.FFFB(),
        (8, 1000),
        "mean = x.mean(); u[0] += 0.7 * (0.5 * mean - u[0]); y[0] = 2 * (max(mean - 0.1, 0) + u[0])",
    ),
    (
        b.GammaDelayLine("size", 0.4),
        (8, 1000),
        "u[0] = s\nfor i: y[i] = u[i]\nfor i in range(size - 1): u[i + 1] += 0.4 * (y[i] - y[i + 1])",
    ),
    (
        b.HebbianLayer(0.01, "0 * A"),
        (4, 100),
        """for i:
            y[i] = dot(w[i], x); rate = 0.01 * x[i]
            for j: w[i, j] += rate * (x[j] - w[i, j])""",
    ),
    (
        b.KWTA(k="size // 4"),
        (8, 1000),
        """low, high = partition(x, size - size // 4 - 1)[size - size // 4 - 1], inf
        for i: high = min(high, x[i] if x[i] > low else inf)
        y[0] = max(2 * (low + (high - low) / 4) - 0.08, 0)""",
    ),
    (
        b.KalmanFilter("A", "A", 1, 1),
        (2, 30),
        """if k == 0: w = eye(size)
        gain = linalg.solve(A @ w @ A.T + eye(size), A @ w).T
        y = u + gain @ (x - A @ u); u = A @ y; w = A @ (w - gain @ A @ w) @ A.T + eye(size)""",
    ),
    (
        b.LMSLayer("0.01 / size"),
        (4, 100),
        """for i:
            y[i] = dot(w[i], x); rate = 0.01 / size * (x[i] - y[i])
            for j: w[i, j] += rate * x[j]""",
    ),
    (
        b.RLS(uncertainty=1),  # The textbook form: half of our work, but rounding can break it.
        (4, 100),
        """if k == 0: w = eye(size)
        for i: v[i] = dot(w[i], x)
        y[0] = dot(u, x); scale = 1 / (1 + dot(x, v))
        for i:
            u[i] += (s - y[0]) * scale * v[i]; rate = scale * v[i]
            for j: w[i, j] -= rate * v[j]""",
    ),
    (b.Reduce("max"), (8, 1000), "y[0] = x.max()"),
    (
        b.StateSpace("A", "A", period=DT),
        (4, 100),
        "for i: y[i] = u[i]\nfor i: u[i] = dot(A[i], y) + dot(A[i], x)",
    ),
    (
        b.TappedDelayLine("size"),
        (8, 1000),
        "u[0] = s\nfor i: y[i] = u[i]\nfor i in range(size - 1): u[i + 1] = y[i]",
    ),
    (
        b.TwoLayerNetwork("size", 1e-3, 1e-3, "first"),
        (4, 100),
        """if k == 0: w = first.copy()
        for i: v[i] = tanh(dot(w[i], x) + w[i, size])
        y[0] = dot(u, v)
        for i:
            rate = 1e-3 * (s - y[0]) * u[i] * (1 - v[i] ** 2)
            u[i] += 1e-3 * (s - y[0]) * v[i]; w[i, size] += rate
            for j: w[i, j] += rate * x[j]""",
    ),
    (b.Weights("A"), (4, 100), "for i: y[i] = dot(A[i], x)"),
]
TAKES_A_NUMBER = {"RLS.target", "TwoLayerNetwork.target", "AdaptiveGammaLine.error"}
TAKES_A_NUMBER |= {"AdaptiveGammaLine.x", "GammaDelayLine.x", "TappedDelayLine.x"}

ONE_COPY = """
    ring, i, g, total, j, p, U, V, W, Z = zeros((64, 1)), 0, gains[0], 0.0, 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for k in range(steps):
        t, x = k * DT, g * wave[k]
        STEP
        total += y"""
MANY_COPIES = """
    ring, total, j, p = zeros((64, size)), zeros(size), 0, 0.0
    Us, Vs, Ws, Zs = zeros(size), zeros(size), zeros(size), zeros(size)
    for k in range(steps):
        t, s = k * DT, wave[k]
        for i:
            g = gains[i]; x = g * s
            STEP
            total[i] += y"""
ONE_LARGE = """
    x, u, v, y, total, mu = zeros(size), zeros(size), zeros(size), zeros(outs), zeros(outs), 0.0
    w = zeros((size, size))
    for k in range(steps):
        s = wave[k]
        for i: x[i] = gains[i] * s
        STEP
        for i in range(outs): total[i] += y[i]"""


@numba.njit(fastmath=True, inline="always")
def dot(row, x):
    total = 0.0
    for j in range(len(x)):
        total += row[j] * x[j]
    return total


@numba.njit
def cell(points, x):
    j = min(max(np.searchsorted(points, x) - 1, 0), len(points) - 2)
    return j, min(max((x - points[j]) / (points[j + 1] - points[j]), 0), 1)


@numba.njit
def nxx1(u):
    half = 0.165 * 0.5**0.8
    if u < 0.01:
        return 2 * half / (1 + np.exp(-600 * u)) if u < 0 else half + 100 * u * (0.92 / 1.92 - half)
    gain = 100 * (1 - 0.1 * max(0, 1 - 20 * u))
    return gain * u / (gain * u + 1)


def baseline(loop, step, steps, numbers):
    """The Numba function that `loop` becomes with `step` inside."""
    step = step.replace("\n        ", "\n")
    if loop is MANY_COPIES:
        used = sorted(set(re.findall(r"\b[UVWZ]\b", step)))
        step = "\n".join([*(f"{z} = {z}s[i]" for z in used), step, *(f"{z}s[i] = {z}" for z in used)])
    body = re.sub("( +)STEP", lambda found: textwrap.indent(step, found[1]), loop)
    body = re.sub(r"for (\w):", r"for \1 in range(size):", body)
    names = vars(np) | {"min": min, "max": max, "abs": abs} | globals() | numbers
    exec(f"def plain(steps, wave, gains, rng):{body}\n    return total", names)
    plain = numba.njit(names["plain"], error_model="numpy", fastmath=loop is ONE_LARGE)
    return lambda: plain(steps, WAVE, np.atleast_1d(numbers["g"]), RNG)


def fed(block, numbers):
    """A diagram in which each input that the block needs is wired."""
    name, d = type(block).__name__, bw.Diagram(parameters=numbers)
    if numbers["size"] == 1:
        block = block.replace(n=None)
    if block.sampled and "period" not in block.given:
        block = block.replace(period=DT)
    inputs = [port for port in block.input_names if block.declared[port].default is REQUIRED]
    if name == "ExponentialSynapse":
        s = x = d.add("s", b.Clock(4 * DT))
    elif inputs:
        s = d.add("s", b.Sequence(WAVE, "hold", period=DT))
        x = d.add("x", b.Gain("g"), x=s)
    d.add("block", block, **{port: s if f"{name}.{port}" in TAKES_A_NUMBER else x for port in inputs})
    return d


def driven(block, steps, numbers):
    """A function that runs the block for `steps`, and returns its total."""
    d, until = fed(block, numbers), steps * DT
    if isinstance(block, b.Clock | b.Crossing | b.Poisson):
        total, until = b.Equations("on x: total = total + x", ["x"]), until - DT
    elif block.sampled:
        total = b.Equations("next total = total + x", ["x"], period=DT)
    else:
        total = b.Equations(f"d/dt total = x * {1 / DT}", ["x"])
    d.add("sum", total, x=d["block"])
    return final(d, "sum.total", until, solver="euler", dt=DT)


def compare(block, size, loop, step):
    """Nanoseconds a step: ours, and the baseline's."""
    rng, name = np.random.default_rng(size), type(block).__name__
    work = size ** (3 if name == "KalmanFilter" else 2 if "w[" in step or "A[" in step else 1)
    steps = 10_000_000 // (work + (1000 if name == "KalmanFilter" else 50))
    numbers = {"size": size, "g": rng.uniform(0.5, 1.5, size).squeeze(), "table": rng.random((64, size))}
    numbers |= {
        "A": rng.normal(0, 0.3 / size**0.5, (size, size)),
        "first": rng.normal(0, 0.1, (size, size + 1)),
    }
    _, ours, answer = timed(driven(block, steps, numbers))
    _, plain, wanted = timed(baseline(loop, step, steps, numbers | {"outs": answer.size}))
    # Totals of random numbers agree within six standard deviations.
    spread = 6 * np.sqrt(2 * steps) if isinstance(block, bw.RandomBlock) else 1e-6
    np.testing.assert_allclose(np.ravel(answer), wanted, rtol=1e-6, atol=spread, err_msg=f"{name} of {size}")
    return 1e9 * ours / steps, 1e9 * plain / steps


def main():
    jobs = [
        (block, n, loop, step) for block, step in COPIES for n, loop in ((1, ONE_COPY), (1000, MANY_COPIES))
    ]
    jobs += [(block, size, ONE_LARGE, step) for block, sizes, step in SIZED for size in sizes]
    listed = {type(block).__name__ for block, *_ in jobs}
    if missing := {*block_types(), *sys.argv[1:]} - listed:
        sys.exit(f"There is no benchmark for {', '.join(sorted(missing))}")
    rows = []
    for block, size, *rest in jobs:
        if (name := type(block).__name__) in (sys.argv[1:] or listed):
            ours, plain = compare(block, size, *rest)
            rows.append(
                (plain / ours, f"{name:22} {size:5}   ours {ours:9.1f} ns   Numba {plain:9.1f} ns a step")
            )
    for ratio, row in sorted(rows):
        print(f"{row} {ratio:7.2f}x")


if __name__ == "__main__":
    main()
