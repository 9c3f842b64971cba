"""The CUBA benchmark of Brette and others (2007): 4,000 leaky neurons with current-based synapses.

Four in five are excitatory, and each pair is connected with a chance of 2%. The neurons rest just above
their threshold, so the network keeps itself firing, irregularly and at about 6 Hz. Times are in ms and
potentials in mV.

Usage: python examples/cuba.py
"""

import blockwire as bw
from blockwire.blocks import ExponentialSynapse, LeakyIntegrateAndFire, Weights

NEURONS, EXCITATORY = 4000, 3200


def connections(senders: int, weight: float, seed: int) -> Weights:
    shape = [NEURONS, senders]
    return Weights({"random": "constant", "value": weight, "shape": shape, "density": 0.02, "seed": seed})


def network() -> bw.Diagram:
    d = bw.Diagram(
        "CUBA network",
        run={"until": 1000, "solver": "euler", "dt": 0.1, "record": ["cells.fired", "cells.y[:3]"]},
        plot={
            "time_label": "t (ms)",
            "panels": [
                {"signals": ["cells.fired"], "label": "neuron"},
                {"signals": ["cells.y[:3]"], "label": "potential (mV)", "legend": []},
            ],
        },
    )
    scattered = {"random": "uniform", "low": -60, "high": -50, "shape": [NEURONS], "seed": 1}
    cells = d.add(
        "cells", LeakyIntegrateAndFire(tau=20, threshold=-50, reset=-60, refractory=5, initial=scattered)
    )
    excitation = d.add("excitation", connections(EXCITATORY, 1.62, seed=2), x=cells.fired[:EXCITATORY])
    inhibition = d.add(
        "inhibition", connections(NEURONS - EXCITATORY, -9, seed=3), x=cells.fired[EXCITATORY:]
    )
    ge = d.add("ge", ExponentialSynapse(tau=5), x=excitation)
    gi = d.add("gi", ExponentialSynapse(tau=10), x=inhibition)
    d.connect(ge + gi - 49, cells.x)
    return d


def firing_rate(result: bw.Result) -> float:
    """The mean over all neurons, in Hz."""
    return len(result.events["cells.fired"].t) / NEURONS / (result.t[-1] / 1000)


if __name__ == "__main__":
    result = bw.simulate(network())
    result.save_plot("cuba.png")
    print(f"The neurons fire at {firing_rate(result):.2f} Hz. See cuba.png")
