"""Draws docs/images/work-precision.png: CPU time against achieved error, for each variable-step solver."""

import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import blockwire as bw
from solvers import Brusselator, eurosim_model, model, rerun

TOLERANCES = 10.0 ** -np.arange(3, 11)
STIFF = ["auto", "rosenbrock", "radau", "bdf", "lsoda"]
MARKERS = dict(zip(["auto", "rosenbrock", "dopri5", "radau", "bdf", "lsoda"], "os^Dv<", strict=True))

ORBIT = model(
    "earth = (1 - m) / sqrt((x + m)**2 + y**2)**3",
    "moon = m / sqrt((x - 1 + m)**2 + y**2)**3",
    "d/dt x = u",
    "d/dt y = v",
    "d/dt u = x + 2 * v - earth * (x + m) - moon * (x - 1 + m)",
    "d/dt v = y - 2 * u - (earth + moon) * y",
    parameters={"m": 0.012277471},
    initial={"x": 0.994, "v": -2.00158510637908252},
)
PROBLEMS = {
    "Arenstorf's orbit: not stiff": (ORBIT, 17.0652165601579626, ["k.x", "k.y"], list(MARKERS)),
    "EUROSIM 1: stiff": (eurosim_model(), 10, ["k.r", "k.m", "k.f"], list(MARKERS)),
    "Brusselator: stiff, 1,000 states": (Brusselator(1000).diagram, 10, ["k.u", "k.v"], STIFF[:-1]),
}


def measured(diagram, until, record, solver, rtol):
    """The values at the end, and the least CPU time of as many warm runs as fit in a moment."""
    simulation = bw.Simulation(
        diagram, record_at=[until], record=record, solver=solver, rtol=rtol, atol=rtol / 1000
    )
    values, times = np.ravel(list(rerun(simulation).values())), []
    while sum(times) < 0.03:
        started = time.thread_time()
        rerun(simulation)
        times.append(time.thread_time() - started)
    return values, min(times)


def main():
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = figure.subplots(1, len(PROBLEMS))
    for axes, (title, (*problem, solvers)) in zip(panels, PROBLEMS.items(), strict=True):
        truth, _ = measured(*problem, "radau", 1e-12)
        for solver in solvers:
            runs = [measured(*problem, solver, rtol) for rtol in TOLERANCES]
            errors = [abs(values - truth).max() / abs(truth).max() for values, _ in runs]
            style = {"color": f"C{list(MARKERS).index(solver)}", "marker": MARKERS[solver], "markersize": 4}
            axes.loglog(errors, [1000 * seconds for _, seconds in runs], label=solver, **style)
        axes.set(title=title, xlabel="relative error at the end")
        axes.invert_xaxis()
    panels[0].set_ylabel("CPU time of a warm run (ms)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "work-precision.png", dpi=80)


if __name__ == "__main__":
    main()
