"""Races the solvers against SciPy's, at equal achieved error, and shows how their cost grows.

Run `python benchmarks/solvers.py [eurosim] [diffusion] [neurons]`. Times are the best of several warm runs.
"""

import resource
import sys

import numpy as np
import scipy.integrate
import scipy.sparse
from beside import timed

import blockwire as bw
from blockwire.blocks import Equations, IntegrateAndFire, Sine

EUROSIM_START = {"r": 84.99, "m": 1.674, "f": 9.975}


def loosest(error_at, wanted):
    """The loosest tolerance that achieves the wanted error. The next two must too, to rule out luck."""
    tolerances, passed = 10 ** -np.arange(2, 12, 0.25), 0
    for number, tolerance in enumerate(tolerances):
        passed = passed + 1 if error_at(tolerance) <= wanted else 0
        if passed == 3:
            return tolerances[number - 2]
    raise AssertionError(f"no tolerance achieves an error of {wanted}")


def model(*lines, **more):
    diagram = bw.Diagram()
    diagram.add("k", Equations(equations=list(lines), **more))
    return diagram


def rerun(simulation):
    simulation.reset()
    return simulation.run()


def eurosim_model():
    return model(
        "A = m * f - 0.1 * r",
        "B = 0.1 * f**2 - m",
        "d/dt r = A",
        "d/dt m = B - A",
        "d/dt f = -1000 * f - A - 2 * B",
        initial=EUROSIM_START,
    )


def eurosim_rates(t, x):
    r, m, f = x.tolist()
    a, b = m * f - 0.1 * r, 0.1 * f * f - m
    return a, b - a, -1000 * f - a - 2 * b


def eurosim_jacobian(t, x):
    _, m, f = x.tolist()
    return [[-0.1, f, m], [0.1, -1 - f, 0.2 * f - m], [0.1, 2 - f, -1000 - m - 0.4 * f]]


def eurosim():
    diagram, start = eurosim_model(), list(EUROSIM_START.values())

    def theirs(rtol):
        tolerances = {"rtol": rtol, "atol": rtol / 1000, "mxstep": 100_000}
        return scipy.integrate.odeint(
            eurosim_rates, start, [0, 10], Dfun=eurosim_jacobian, tfirst=True, **tolerances
        )[-1]

    def settings(rtol):
        return {"record_at": [10], "record": ["k.r", "k.m", "k.f"], "rtol": rtol, "atol": rtol / 1000}

    def ours(rtol, solver):
        return np.ravel(list(bw.simulate(diagram, solver=solver, **settings(rtol)).values()))

    # The error to match is the one that odeint achieves at its default tolerance.
    truth = theirs(1e-13)
    wanted = abs(theirs(1.49e-8) / truth - 1).max()
    rtol = loosest(lambda rtol: abs(theirs(rtol) / truth - 1).max(), wanted)
    reference = min(timed(lambda rtol=rtol: theirs(rtol)).warm for rtol in (rtol, 1.49e-8))
    print(f"EUROSIM 1 to a relative error of {wanted:.1e}: odeint with its Jacobian {reference * 1e6:.0f} us")
    for solver in ("auto", "rosenbrock"):
        rtol = loosest(lambda rtol, solver=solver: abs(ours(rtol, solver) / truth - 1).max(), wanted)
        simulation = bw.Simulation(diagram, solver=solver, **settings(rtol))
        warm = timed(lambda simulation=simulation: rerun(simulation)).warm
        whole = timed(lambda rtol=rtol, solver=solver: ours(rtol, solver)).warm
        print(
            f"  {solver}: reset and run {warm * 1e6:.0f} us, {reference / warm:.1f}x faster (target 5x); "
            f"simulate {whole * 1e6:.0f} us, {reference / whole:.1f}x"
        )


class Brusselator:
    """Two species that react and diffuse on a line (Hairer and Wanner, section IV.1), until t = 10."""

    def __init__(self, states):
        self.points = points = states // 2
        self.d = (points + 1) ** 2 / 50
        self.u = 1 + np.sin(2 * np.pi * np.arange(1, points + 1) / (points + 1))
        self.diagram = model(
            "d/dt u = 1 + u**2 * v - 4 * u + d * (shift(u - 1, -1) - 2 * (u - 1) + shift(u - 1, 1))",
            "d/dt v = 3 * u - u**2 * v + d * (shift(v - 3, -1) - 2 * (v - 3) + shift(v - 3, 1))",
            parameters={"d": self.d},
            initial={"u": self.u, "v": np.full(points, 3.0)},
        )

    def rates(self, t, x):
        u, v = x.reshape(2, -1)
        reaction = u * u * v - 3 * u
        du, dv = np.diff(u, 2, prepend=1, append=1), np.diff(v, 2, prepend=3, append=3)
        return np.concatenate([1 + reaction - u + self.d * du, self.d * dv - reaction])

    def theirs(self, rtol):
        line = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(self.points,) * 2)
        same = scipy.sparse.eye_array(self.points)
        pattern = scipy.sparse.block_array([[line, same], [same, line]])
        start = np.concatenate([self.u, np.full(self.points, 3.0)])
        options = {"jac_sparsity": pattern, "rtol": rtol, "atol": rtol / 1000}
        return scipy.integrate.solve_ivp(self.rates, (0, 10), start, "BDF", [10], **options).y[:, -1]

    def ours(self, rtol):
        result = bw.simulate(self.diagram, record_at=[10], record=["k.u", "k.v"], rtol=rtol, atol=rtol / 1000)
        return np.ravel(list(result.values()))


def diffusion():
    line = Brusselator(10_000)
    first, _, truth = timed(lambda: line.ours(1e-9))
    wanted = abs(line.theirs(1e-6) - truth).max()
    rtol = loosest(lambda rtol: abs(line.ours(rtol) - truth).max(), wanted)
    reference, warm = timed(lambda: line.theirs(1e-6)).warm, timed(lambda: line.ours(rtol)).warm
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )
    print(f"Reaction and diffusion, 10,000 states, to an error of {wanted:.1e}: BDF {reference:.3f} s")
    print(
        f"  auto: {warm:.3f} s, {reference / warm:.1f}x faster (target 2x); "
        f"at most {megabytes:.0f} MB (target 500)"
    )
    print(f"  the first run, at rtol 1e-9 and with compiling: {first:.2f} s")
    large = Brusselator(100_000)
    growth = timed(lambda: large.ours(rtol)).warm / warm
    print(f"  100,000 states cost {growth:.1f} times as much (target about 10)")


def neurons():
    print("Uncoupled pulsed neurons, each with its own drive, under the default solver until t = 3")
    for count in (1000, 2000, 4000, 8000):
        diagram = bw.Diagram()
        drive = diagram.add("drive", Sine(amplitude=0.001, offset=np.linspace(1e-3, 2e-3, count), omega=2.5))
        diagram.add("soma", IntegrateAndFire(), x=drive)

        def run(diagram=diagram):
            return bw.simulate(diagram, until=3, record=["soma.fired"]).events["soma.fired"]

        first, warm, events = timed(run)
        pulses = len(events.t)
        print(f"  {count}: first {first:.2f} s, warm {warm:.3f} s, {warm / pulses * 1e6:.2f} us a pulse")


if __name__ == "__main__":
    races = {race.__name__: race for race in (eurosim, diffusion, neurons)}
    for name in sys.argv[1:] or races:
        races[name]()
