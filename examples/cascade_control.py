"""Cascade control of a tank's temperature, with noisy sensors, beside a single loop.

A valve sets the flow of steam, which slowly heats the tank. At t = 60 the steam's pressure drops. A single
loop sees that only once the tank has cooled. In a cascade, the temperature controller asks for a flow,
and a fast inner loop restores that flow before the tank has noticed.

Usage: python examples/cascade_control.py
"""

import blockwire as bw
from blockwire.blocks import PID, Delay, Noise, Step, TransferFunction

PERIOD, DROP = 0.05, 60


def process(noise: float) -> bw.Diagram:
    """From the valve's command to the flow and the temperature, true and as measured."""
    d = bw.Diagram("Heated tank", inputs=["valve"])
    actuator = d.add("actuator", TransferFunction([1], [0.5, 1]), x=d["valve"])
    pressure = d.add("pressure", Step(DROP, before=1, after=0.6))
    flow = actuator * pressure
    pipe = d.add("pipe", Delay(1), x=flow)
    tank = d.add("tank", TransferFunction([1], [20, 12, 1]), x=pipe)
    d.outputs = {
        "flow": flow,
        "temperature": tank,
        "flow_meter": d.add("flow_meter", Noise(std=4 * noise, period=PERIOD), mean=flow),
        "thermometer": d.add("thermometer", Noise(std=noise, period=PERIOD), mean=tank),
    }
    return d


def controllers(noise: float = 0.005) -> bw.Diagram:
    d = bw.Diagram("Cascade control", run={"until": 110, "record_every": PERIOD})
    wanted = d.add("wanted", Step(5))
    single, cascade = d.add("single", process(noise)), d.add("cascade", process(noise))
    slow = PID(kp=1.5, ki=0.15, low=0, high=2, period=PERIOD)
    fast = PID(kp=1, ki=3, low=0, high=2, period=PERIOD)

    d.connect(d.add("only", slow, x=wanted - single.thermometer), single.valve)

    wanted_flow = d.add("outer", slow, x=wanted - cascade.thermometer)
    d.connect(d.add("inner", fast, x=wanted_flow - cascade.flow_meter), cascade.valve)

    d.run["record"] = [f"{loop}.{port}" for loop in ("single", "cascade") for port in ("temperature", "flow")]
    d.plot = {
        "panels": [
            {
                "signals": [f"single.{port}", f"cascade.{port}"],
                "label": port,
                "legend": ["one loop", "cascade"],
            }
            for port in ("temperature", "flow")
        ]
    }
    return d


def deepest_dip(result: bw.Result, loop: str) -> float:
    return 1 - result[f"{loop}.temperature"][result.t >= DROP].min()


if __name__ == "__main__":
    result = bw.simulate(controllers())
    result.save_plot("cascade.png")
    single, cascade = deepest_dip(result, "single"), deepest_dip(result, "cascade")
    print(f"The tank cools by {single:.1%} with one loop, and {cascade:.1%} in cascade. See cascade.png")
