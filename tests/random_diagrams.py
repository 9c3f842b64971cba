"""Random valid diagrams, with feedback, clocks, copies, subsystems, events and odd sizes."""

import numpy as np
from kit import block, equations

DT = 0.02
UNTIL = 0.8
SIZES = (2, 3, 7, 9, 33, 70, 131, 300)
FORMULAS = (
    "tanh(a * u) + v / 3",
    "where(u > a, sin(v), u * v)",
    "sat(u - v) * exp(-abs(v))",
    "floor(u * a + 0.123) / 4 + lim(v)",
    "(u + a) % 0.731 - v",
    "sqrt(u * u + a) * cos(v + t)",
    "latch(u > a, u < -a / 2) + log(1 + v * v)",
)
MIXING = ("u - mean(u)", "shift(u, 1) - u / 2", "u[::-1] * u[0]", "sort(u) + max(u)", "cumsum(u) / len(u)")


class Maker:
    """Signals are scalars or vectors of one `size`. Every loop passes through a state."""

    def __init__(self, rng, size, *, may_mix, depth=0):
        self.rng, self.size, self.may_mix, self.depth = rng, size, may_mix, depth
        self.blocks, self.wires, self.fed_back = {}, [], []
        self.signals = []  # Each port, and whether it is a vector.
        self.events = []

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def number(self, low=0.3, high=1.5):
        return float(self.rng.uniform(low, high))

    def value(self, vector, low=0.3, high=1.5):
        return self.rng.uniform(low, high, self.size).tolist() if vector else self.number(low, high)

    def clock(self):
        return {"period": self.pick([DT, 2 * DT, 0.05, 0.13]), "start": self.pick([0, 0, DT, 0.031])}

    def add(self, description, vector, port="y", **wires):
        name = f"b{len(self.blocks)}"
        self.blocks[name] = description
        self.wires += [[source, f"{name}.{target}"] for target, source in wires.items()]
        if port:
            self.signals.append((f"{name}.{port}", vector))
        return name

    def source(self):
        vector = self.size > 1 and self.rng.random() < 0.7
        copies = {"n": self.size} if vector else {}
        self.add(
            self.pick(
                [
                    block(
                        "Sine", amplitude=self.value(vector), omega=self.number(3, 12), phase=self.number()
                    ),
                    block("Step", time=self.number(0.1, 0.6), before=self.number(), after=self.value(vector)),
                    block("Pulse", start=self.number(0, 0.2), width=0.111, period=0.317, **copies),
                    block("Noise", **self.clock(), **copies),
                    block(
                        "Sequence",
                        values=[self.value(vector) for _ in range(3)],
                        end="repeat",
                        **self.clock(),
                    ),
                ]
            ),
            vector,
        )

    def arithmetic(self):
        (u, u_vector), (v, v_vector) = self.pick(self.signals), self.pick(self.signals)
        formula = equations(f"y = {self.pick(FORMULAS)}", inputs=["u", "v"], parameters={"a": self.number()})
        description, wires = self.pick(
            [
                (formula, {"u": u, "v": v}),
                (block("Sum", signs="+-"), {"x1": u, "x2": v}),
                (block("Gain"), {"x": u, "k": v}),
            ]
        )
        if u != v:
            self.add(description, u_vector or v_vector, **wires)

    def mixing(self):
        vectors = [port for port, vector in self.signals if vector]
        if not (vectors and self.may_mix):
            return
        u, kind = self.pick(vectors), self.rng.integers(5)
        if kind == 0:
            self.add(equations(f"y = {self.pick(MIXING)}", inputs=["u"]), True, u=u)
        elif kind == 1:
            self.add(block("Weights", matrix=self.matrix()), True, x=u)
        elif kind == 2:
            self.add(block("Clip", low=-0.7, high=0.9), False, x=f"{u}[{self.rng.integers(self.size)}]")
        elif kind == 3:
            self.add(block("FFFB", **self.clock()), False, net=u, act=self.pick(vectors))
        else:
            target = self.pick([port for port, vector in self.signals if not vector] or [f"{u}[0]"])
            self.add(block("LMSLayer", rate=0.02 / self.size, **self.clock()), False, x=u, target=target)

    def matrix(self):
        spec = {"random": "normal", "std": 1 / self.size, "shape": [self.size] * 2}
        return spec | {"seed": int(self.rng.integers(99))} | self.pick([{}, {"density": 0.6}])

    def state(self):
        vector = self.size > 1 and self.rng.random() < 0.7
        initial = self.value(vector, -1, 1)
        bounded = equations("d/dt y = tanh(x) - 2 * y", inputs=["x"], initial={"y": initial})
        sampled = equations("next y = y / 2 + sin(x)", inputs=["x"], initial={"y": initial}, **self.clock())
        name = self.add(self.pick([bounded, bounded, sampled]), vector)
        self.fed_back.append((f"{name}.x", vector))
        usable = [port for port, is_vector in self.events if vector or not is_vector]
        if usable and self.rng.random() < 0.4:
            self.wires.append([self.pick(usable), f"{name}.restart"])
        self.maybe_gate(name)

    def maybe_gate(self, name):
        if self.rng.random() < 0.2:
            gate = self.add(block("Sine", omega=self.number(5, 9), offset=0.437), False)
            self.wires.append([gate, f"{name}.enable"])

    def memory(self):
        x, vector = self.pick(self.signals)
        kind = self.rng.integers(5)
        if kind == 0:
            line = self.add(
                block("GammaDelayLine", taps=self.pick([2, 5]), mu=0.6, **self.clock()), 0, None, x=x
            )
            self.signals.append((f"{line}.y[...,1]", vector))
            return
        delay = block("Delay", time=self.pick([3 * DT, self.number(0.05, 0.2)]), initial=self.number())
        others = [block(name, **self.clock()) for name in ("Hold", "UnitDelay")]
        options = [delay, *others, block("PropagationSection", tau=self.number())]
        self.maybe_gate(self.add(options[kind - 1], vector, x=x))

    def library(self):
        x, vector = self.pick(self.signals)
        options = [
            block("Relay", low=self.number(-0.4, 0), high=self.number(0.1, 0.6)),
            block("Filter", b=[0.3, self.number()], a=[1, -0.4], **self.clock()),
            block("TransferFunction", num=[self.number(), 1], den=[0.1, 0.5, 1]),
            block("Backlash", width=self.number(0.1, 0.5)),
            block("Lookup", points=[-1.013, 0.117, 0.931], values=[self.number(), 0, self.number()]),
            block("Integrator", low=-self.number(0.1, 0.3), high=self.number(0.1, 0.3)),
        ]
        self.add(self.pick(options), vector, x=x)

    def limited(self):
        x, vector = self.pick(self.signals)
        high = self.add(block("Sine", amplitude=0.1, offset=0.17, omega=self.number(5, 12)), False)
        self.add(block("Integrator", low=-0.2), vector, x=x, high=high)

    def event(self):
        x, vector = self.pick(self.signals)
        kind = self.rng.integers(3)
        if kind == 0:
            self.events.append((self.add(block("Clock", **self.clock()), False, None) + ".y", False))
        elif kind == 1:
            name = self.add(block("Crossing", level=self.number(0, 0.5)), vector, None, x=x)
            self.events.append((f"{name}.crossed", vector))
        else:
            drive = self.add(equations("y = 2.5 + tanh(u)", inputs=["u"]), vector, u=x)
            cell = block("LeakyIntegrateAndFire", tau=self.number(0.2, 0.4), refractory=self.pick([0, 0.043]))
            self.events.append((self.add(cell, vector, x=drive) + ".fired", vector))

    def synapse(self):
        if not self.events:
            return
        spike, vector = self.pick(self.events)
        if self.rng.random() < 0.4:
            spike = self.add(block("Delay", time=self.pick([2 * DT, 0.077])), vector, None, x=spike)
        if vector and self.may_mix and self.rng.random() < 0.5:
            spike = self.add(block("Weights", matrix=self.matrix()), True, None, x=spike)
        self.add(
            equations("d/dt y = -3 * y", "on spike: y = y + spike", inputs=["spike"]), vector, spike=spike
        )

    def loop(self):
        x, vector = self.pick(self.signals)
        name = self.add(equations("y = u - tanh(back) / 2", inputs=["u", "back"]), vector, u=x)
        self.wires.append([f"{name}.y", f"{name}.back"])

    def bank(self):
        """Many scalar blocks of one form, which the compiler packs into vectors."""
        scalars = [port for port, vector in self.signals if not vector]
        if self.depth or not scalars:
            return
        rule = self.pick(
            ["d/dt y = a * (tanh(x) - y)", "d/dt y = lim(x) - a * y", "next y = sin(x) - a * y / 3"]
        )
        clock = self.clock() if rule.startswith("next") else {}
        names = [
            self.add(equations(rule, inputs=["x"], parameters={"a": self.number()}, **clock), False)
            for _ in range(self.pick([9, 13, 19]))
        ]
        sources = self.pick([names, self.rng.permutation(names).tolist()])
        self.wires += [[a, f"{b}.x"] for a, b in zip([self.pick(scalars), *sources], names, strict=False)]

    def subsystem(self):
        if self.depth == 2:
            return
        x, vector = self.pick(self.signals)
        copied = self.size > 1 and self.rng.random() < 0.6
        inner = Maker(self.rng, 1 if copied else self.size, may_mix=self.may_mix, depth=self.depth + 1)
        inner.add(block("Gain", k="2 * k"), vector and not copied, x="x")
        description = inner.grow(self.rng.integers(1, 4))
        port, gives_vector = inner.signals[-1]
        description |= {"inputs": ["x"], "outputs": {"y": port}, "parameters": {"k": 0.5}}
        copies = {"n": self.size, "k": self.value(True, 0.2, 0.6)} if copied else {}
        self.add(block("Subsystem", diagram=description, **copies), copied or gives_vector, x=x)

    def moves(self):
        twice = [self.arithmetic, self.mixing, self.state, self.memory, self.synapse, self.library]
        return [self.source, self.event, self.loop, self.subsystem, self.limited, *twice * 2]

    def grow(self, count):
        moves = self.moves()
        for _ in range(count):
            (self.bank if self.rng.random() < 0.02 else self.pick(moves))()
        for target, vector in self.fed_back:
            self.wires.append([self.pick([port for port, v in self.signals if vector or not v]), target])
        return {"version": 1, "blocks": self.blocks, "wires": self.wires}


class SampledMaker(Maker):
    """No continuous states and no events, and most clocks are the grid's. Such diagrams sprint."""

    def clock(self):
        return (
            {"period": DT} if self.rng.random() < 0.85 else {"period": 0.13, "start": self.pick([0, 0.031])}
        )

    def arithmetic(self):
        (u, u_vector), (v, v_vector) = self.pick(self.signals), self.pick(self.signals)
        formula = self.pick([*FORMULAS[:-1], "u * v - a", "a * u"])
        clock = self.pick([{}, self.clock()])
        rule = f"next y = {formula}" if clock else f"y = {formula}"
        name = self.add(
            equations(rule + " + 0 * (u + v)", inputs=["u", "v"], parameters={"a": self.number()}, **clock),
            u_vector or v_vector,
        )
        self.wires += [[u, f"{name}.u"], [v, f"{name}.v"]]

    def state(self):
        vector = self.size > 1 and self.rng.random() < 0.7
        rule = self.pick(["y / 2 + sin(x)", "clip(y + x, -1, 1)", "y / 3 + sat(x)"])
        initial = {"y": self.value(vector, -1, 1)}
        name = self.add(equations(f"next y = {rule}", inputs=["x"], initial=initial, **self.clock()), vector)
        self.fed_back.append((f"{name}.x", vector))
        self.maybe_gate(name)

    def memory(self):
        x, vector = self.pick(self.signals)
        taps = self.pick([2, 3, 5, 8, 9, 70, 131] if self.size < 100 or not vector else [2, 3, 8])
        kind = self.pick([block("GammaDelayLine", taps=taps, mu=0.6), block("TappedDelayLine", taps=taps)])
        line = self.add(kind | self.clock(), vector, None, x=x)
        if vector:
            self.signals.append((f"{line}.y[...,-1]", True))
        else:
            self.add(block("LMSLayer", rate=0.02 / taps, **self.clock()), False, x=line, target=x)

    def library(self):
        x, vector = self.pick(self.signals)
        options = [
            block("Hold"),
            block("UnitDelay"),
            block("Filter", b=[0.3, self.number(), 0.1], a=[1, -0.4, 0.2]),
            block("SecondOrderSections", sos=[[1, 2, 1, 1, -1, 0.5], [1, 0, -1, 1, 0.3, 0.2]]),
            block("Backlash", width=self.number(0.1, 0.5)),
            block("RateLimiter", rising=self.number(3, 9)),
            block("PointNeuron"),
        ]
        self.maybe_gate(self.add(self.pick(options) | self.clock(), vector, x=x))

    def moves(self):
        return [self.source, self.arithmetic, self.state, *[self.mixing, self.memory, self.library] * 2]

    def bank(self):
        self.state()


def random_sampled_diagram(seed):
    """It records every tick."""
    rng = np.random.default_rng(seed)
    maker = SampledMaker(rng, (1, 1, *SIZES)[rng.integers(len(SIZES) + 2)], may_mix=rng.random() < 0.6)
    maker.add(block("Sine", amplitude="level", omega=maker.number(3, 12), phase=maker.number()), False)
    maker.source()
    description = maker.grow(maker.pick([1, 1, 2, 3, 4, 6]))
    return description | {"parameters": {"level": 1.0}, "run": {"until": UNTIL, "dt": DT, "seed": seed}}


def random_diagram(seed):
    """A diagram as a file holds it. Its parameter `level` scales the first source."""
    rng = np.random.default_rng(seed)
    maker = Maker(rng, SIZES[rng.integers(len(SIZES))], may_mix=rng.random() < 0.6)
    maker.add(block("Sine", amplitude="level", omega=maker.number(3, 12), phase=maker.number()), False)
    maker.source()
    description = maker.grow(maker.pick([2, 2, 3, 3, 4, 4, 5, 6, 10]))
    solver = maker.pick(["euler", "euler", "heun", "rk4", "rk4", "backward-euler", "auto", "rosenbrock"])
    if (
        maker.size > 9
        and solver in ("backward-euler", "auto", "rosenbrock")
        and (maker.may_mix or maker.size > 33)
    ):
        solver = "heun"  # The interpreter would take too long over so many located events.
    run = {
        "until": UNTIL,
        "dt": DT,
        "solver": solver,
        "record_every": maker.pick([2 * DT, 0.0501]),
        "seed": seed,
    }
    return description | {"parameters": {"level": 1.0}, "run": run}
