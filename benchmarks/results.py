"""How long ten million points take to plot, in each kind of chart, and what a warm run costs."""

import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import blockwire as bw
from blockwire.blocks import Noise, Sine


def recorded(blocks, rows):
    return bw.simulate(bw.Diagram(blocks=blocks), dt=1, until=rows - 1)


def cases():
    yield "one line", recorded({"a": Noise()}, 10**7), {}
    yield "phase plane", recorded({"a": Noise(), "b": Noise()}, 10**7), {"x": "b.y"}
    wide = recorded({"a": Noise(n=1000)}, 10**4)
    yield "heat map", wide, {}
    yield "band", wide, {"style": "band"}
    yield "1,000 lines", wide, {"style": "line"}


def main():
    with tempfile.TemporaryDirectory() as folder:
        recorded({"a": Noise()}, 10).save_plot(Path(folder, "warm.png"))
        for name, result, options in cases():
            seconds = []
            for write, file in ((result.save_plot, "p.png"), (result.report, "r.html")):
                start = time.process_time()
                write(Path(folder, file), **options)
                seconds.append(time.process_time() - start)
            print(f"{name:12} plot {seconds[0]:5.2f} s   report {seconds[1]:5.2f} s")
    diagram = bw.Diagram(blocks={"a": Sine(omega=np.pi)}, run={"until": 1, "dt": 0.1})
    simulation = bw.Simulation(diagram)
    for name, call in (
        ("reset and run", lambda: (simulation.reset(), simulation.run())),
        ("simulate", partial(bw.simulate, diagram)),
    ):
        print(f"{name:14} {min(timeit.repeat(call, number=20, repeat=50)) / 20 * 1e6:4.0f} µs")


if __name__ == "__main__":
    main()
