"""Families of ordinary models with their right answers, in any units and spelling.

Each is well conditioned, so a run with default settings should be right to a thousandth of the signal's peak.
The right answers come from closed forms and SciPy, never from Blockwire.

    case = draw(rectifier, seed=3)
    assert case.error(case.run().values) < TOLERANCE
    again = case.model.pose(units=7, spelling=None)  # the same member, written in another way
"""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import signal, special
from scipy.integrate import odeint

import blockwire as bw
from blockwire import blocks as b

TOLERANCE = 1e-3
SAMPLES = 101

# What a model's text may call, on bare names: its meaning, and then the ways in which users write it.
SPELLINGS = {
    "pos": (
        lambda x: max(x, 0.0),
        ["maximum({0}, 0)", "where({0} > 0, {0}, 0)", "({0} + abs({0})) / 2", "clip({0}, 0, inf)",
         "{0} * ({0} > 0)"],
    ),
    "sat": (
        lambda x: min(max(x, -1.0), 1.0),
        ["clip({0}, -1, 1)", "minimum(maximum({0}, -1), 1)", "where(abs({0}) < 1, {0}, sign({0}))",
         "(abs({0} + 1) - abs({0} - 1)) / 2"],
    ),
    "magnitude": (abs, ["abs({0})", "maximum({0}, -{0})", "{0} * sign({0})", "sqrt({0} ** 2)"]),
    "squared": (lambda x: x * x, ["{0} ** 2", "{0} * {0}", "square({0})", "abs({0}) ** 2"]),
    "length": (np.hypot, ["hypot({0}, {1})", "sqrt({0} * {0} + {1} * {1})", "({0} ** 2 + {1} ** 2) ** 0.5"]),
    "gaussian": (
        lambda x: np.exp(-x * x),
        ["exp(-{0} ** 2)", "exp(-{0} * {0})", "exp(-square({0}))", "exp(1) ** (-{0} ** 2)"],
    ),
    "sech2": (lambda x: 1 - np.tanh(x) ** 2, ["1 - tanh({0}) ** 2", "1 / cosh({0}) ** 2"]),
    "logistic": (special.expit, ["sigmoid({0})", "1 / (1 + exp(-{0}))", "(1 + tanh({0} / 2)) / 2"]),
    "softplus": (
        lambda x: np.logaddexp(0, x),
        ["logaddexp(0, {0})", "log1p(exp({0}))", "maximum({0}, 0) + log1p(exp(-abs({0})))"],
    ),
    "square_wave": (
        lambda cycles, duty: float(cycles % 1 < duty),
        ["{0} % 1 < {1}", "{0} - floor({0}) < {1}", "where(mod({0}, 1) < {1}, 1, 0)",
         "cos(2 * pi * ({0} - {1} / 2)) > cos(pi * {1})"],
    ),
}  # fmt: skip


@dataclass
class Model:
    """A model in plain units. Its `lines` are in the order of evaluation, and call the time `u`."""

    lines: list[str]
    parameters: dict
    until: float
    initial: dict = field(default_factory=dict)
    # The state or signal that is compared.
    judged: str = "y"
    # A step at which SciPy cannot miss a feature.
    max_step: float = np.inf
    # The judged signal as a function of u, if there is a closed form.
    exact: Callable | None = None
    # Builds the model of library blocks: (second, unit) -> the diagram, the judged port, and its unit.
    wire: Callable | None = None

    @cached_property
    def states(self):
        return [line.split()[1] for line in self.lines if line.startswith("d/dt")]

    @cached_property
    def start(self):
        return np.hstack([self.initial.get(name, 0.0) for name in self.states]).astype(float)

    @cached_property
    def times(self):
        return np.linspace(0, self.until, SAMPLES)

    @cached_property
    def evaluate(self):
        """The lines as a Python function: (u, all the states) -> their rates, and the judged signal."""
        body, end = [], 0
        for name in self.states:
            first, end = end, end + np.size(self.initial.get(name, 0))
            body.append(f"{name} = state[{first}:{end}]" if end - first > 1 else f"{name} = state[{first}]")
        body += [line.replace("d/dt ", "rate_") for line in self.lines]
        rates = "[" + ", ".join(f"rate_{name}" for name in self.states) + "]"
        body.append(f"return {f'hstack({rates})' if end > len(self.states) else rates}, {self.judged}")
        names = vars(np) | {name: meaning for name, (meaning, _) in SPELLINGS.items()} | self.parameters
        exec("\n    ".join(["def evaluate(u, state):", *body]), names)
        return names["evaluate"]

    @cached_property
    def right(self):
        """The judged signal at `times`."""
        if self.exact:
            return self.exact(self.times)
        path, report = odeint(
            # LSODA gives NaN if a rate is all but underflowing, as in a Gaussian's tail.
            lambda state, u: [rate if abs(rate) > 1e-200 else 0.0 for rate in self.evaluate(u, state)[0]],
            self.start,
            self.times,
            rtol=1e-10,
            atol=1e-18,
            hmax=min(self.max_step, self.until),
            mxstep=10**6,
            full_output=True,
        )
        assert report["message"] == "Integration successful."
        assert np.isfinite(path).all()
        return np.array([self.evaluate(u, state)[1] for u, state in zip(self.times, path, strict=True)])

    def pose(self, units=None, spelling=None):
        """The model as a user might write it. Each argument is a seed, or None for the plain way.

        `units` draws a unit for time and for each state. `spelling` draws one of SPELLINGS for each call, and
        whether numbers are parameters or literals. Library blocks have only one spelling.
        """
        powers = np.zeros(1 + len(self.states))
        if units is not None:
            powers = np.random.default_rng(units).integers(-15, 7, len(powers))
        second, *sizes = (10.0**powers).tolist()
        if self.wire:
            diagram, port, unit = self.wire(second, sizes[0])
        else:
            diagram, port, unit = self._write(second, dict(zip(self.states, sizes, strict=True)), spelling)
        return Case(diagram, port, self.times * second, self.right * unit, second, unit, self)

    def _write(self, second, units, spelling):
        rng = None if spelling is None else np.random.default_rng(spelling)

        def spelled(call):
            ways = SPELLINGS[call[1]][1]
            return "(" + (rng.choice(ways) if rng else ways[0]).format(*call[2].split(", ")) + ")"

        lines = ["u = t / second", *(f"{name} = {name}_si / {name}_unit" for name in units), *self.lines]
        text = re.sub(r"d/dt (\w+) = (.*)", r"d/dt \1_si = \1_unit / second * (\2)", "\n".join(lines))
        text = re.sub(rf"\b({'|'.join(SPELLINGS)})\(([\w, ]+)\)", spelled, text)
        numbers = self.parameters | {"second": second} | {f"{name}_unit": units[name] for name in units}
        if rng and rng.random() < 0.5:
            literals = {name: f"({float(x)!r})" for name, x in numbers.items() if np.ndim(x) == 0}
            text = re.sub(r"\w+", lambda word: literals.get(word[0], word[0]), text)
            numbers = {name: x for name, x in numbers.items() if name not in literals}
        initial = {f"{name}_si": value * units[name] for name, value in self.initial.items()}
        block = b.Equations(text.splitlines(), parameters=numbers, initial=initial)
        port = f"{self.judged}_si" if self.judged in units else self.judged
        return bw.Diagram(blocks={"model": block}), f"model.{port}", units.get(self.judged, 1.0)


class Run(NamedTuple):
    values: np.ndarray
    steps: int


class Case(NamedTuple):
    """A posed model. `times / second` and `right / unit` are the same however it was posed."""

    diagram: bw.Diagram
    port: str
    times: np.ndarray
    right: np.ndarray
    second: float
    unit: float
    model: Model

    def run(self, **settings):
        result = bw.simulate(self.diagram, record=[self.port], record_at=self.times, **settings)
        return Run(result[self.port], result.statistics.steps)

    def error(self, values):
        """The largest error, as a share of the signal's peak."""
        if values.shape != self.right.shape or not np.isfinite(values).all():
            return np.inf
        return float(np.abs(values - self.right).max() / np.abs(self.right).max())


def draw(family, seed):
    """One member of a family, in a random spelling, and two times in three in random units.

    The seed is an integer or a list of them. The family's name joins it, so a new family moves no other.
    """
    rng = np.random.default_rng([zlib.crc32(family.__name__.encode()), *np.atleast_1d(seed)])
    model = family(rng)
    units, spelling = rng.integers(2**32, size=2)
    return model.pose(units if rng.random() < 2 / 3 else None, spelling)


FAMILIES = []


def family(function):
    """Registers a function that draws a Model from a generator."""
    FAMILIES.append(function)
    return function


def between(rng, low, high):
    """Uniform in the logarithm."""
    return float(low * (high / low) ** rng.random())


def round_number(rng, low, high):
    """A length or a period as users choose them, with which steps can fall in time."""
    numbers = np.outer(10.0 ** np.arange(-3, 7), [1, 2, 3, 3.6, 5, 6]).ravel()
    return float(rng.choice(numbers[(low <= numbers) & (numbers <= high)]))


@family
def spring(rng):
    w, damping = between(rng, 0.5, 20), between(rng, 0.01, 0.5)
    pole = w * complex(-damping, np.sqrt(1 - damping**2))
    return Model(
        ["d/dt y = v", "d/dt v = -squared(w) * y - 2 * damping * w * v"],
        {"w": w, "damping": damping},
        30 / w,
        {"y": 1},
        exact=lambda u: (complex(1, pole.real / pole.imag) * np.exp(pole * u)).real,
    )


@family
def rectifier(rng):
    lines = ["forward = sin(2 * pi * u) - y", "d/dt y = charge * pos(forward) - leak * y"]
    numbers = {"charge": between(rng, 5, 100), "leak": between(rng, 0.005, 0.1)}
    return Model(lines, numbers, round_number(rng, 20, 100), max_step=0.005)


@family
def limited_loop(rng):
    """A controller that leaves its limit only briefly in each cycle."""
    lines = ["demand = kp * (level + sin(w * u) / 2 - y)", "d/dt y = (1 + sat(demand) - y) / 20"]
    numbers = {"kp": between(rng, 10, 60), "level": rng.uniform(-0.48, -0.3), "w": between(rng, 2, 10)}
    return Model(lines, numbers, round_number(rng, 20, 100), max_step=0.03 / numbers["w"])


@family
def energy_meter(rng):
    hertz = float(rng.choice([1, 50, 60, 400]))
    return Model(
        ["volts = sin(2 * pi * hertz * u)", "d/dt y = squared(volts)"],
        {"hertz": hertz},
        round_number(rng, 100, 200_000) / hertz,
        max_step=0.1 / hertz,
        exact=lambda u: u / 2 * (1 - np.sinc(4 * hertz * u)),
    )


@family
def dosing(rng):
    every, lasts, clearance = round_number(rng, 5, 60), between(rng, 0.01, 0.5), between(rng, 0.005, 0.05)
    until = every * rng.integers(5, 60) + 1

    def exact(u):
        age = np.maximum(u[:, None] - np.arange(0, until, every), 0)
        given = np.minimum(age, lasts)
        return (np.exp(-clearance * age) * np.expm1(clearance * given)).sum(axis=1) / clearance

    lines = ["cycles = u / every", "d/dt y = square_wave(cycles, duty) - clearance * y"]
    numbers = {"every": every, "duty": lasts / every, "clearance": clearance}
    return Model(lines, numbers, until, max_step=lasts / 2, exact=exact)


@family
def soft_contact(rng):
    """A puck coasts from far away, and glances off a soft post."""
    lines = [
        "r = length(x, y)",
        "depth = radius - r",
        "force = 1000 * pos(depth)",
        "d/dt x = vx",
        "d/dt y = vy",
        "d/dt vx = force * x / r",
        "d/dt vy = force * y / r",
    ]
    radius, distance = between(rng, 0.1, 0.5), round_number(rng, 5, 60)
    initial = {"x": -distance, "y": radius * rng.uniform(0.2, 0.8), "vx": 1}
    return Model(lines, {"radius": radius}, 2 * distance, initial, max_step=radius / 10)


@family
def resonance(rng):
    """A rotor is heated as it runs up through a narrow critical speed."""
    lines = [
        "off = (speed - critical) / width",
        "d/dt y = 1 / (1 + off ** 4)",
        "d/dt speed = (1 - speed) / 10",
    ]
    width = between(rng, 1e-4, 1e-2)
    return Model(lines, {"critical": rng.uniform(0.2, 0.8), "width": width}, 20, max_step=10 * width)


@family
def regrowth(rng):
    """A culture is treated almost to extinction, and grows back."""
    kill, course = rng.uniform(2, 5), round_number(rng, 3, 20)

    def exact(u):
        # The reciprocal obeys a linear equation.
        treated = (1 - kill * np.exp((kill - 1) * np.minimum(u, course))) / (1 - kill)
        return 1 / (1 + (treated - 1) * np.exp(-np.maximum(u - course, 0)))

    lines = ["d/dt y = y * (1 - y - kill * (u < course))"]
    return Model(lines, {"kill": kill, "course": course}, kill * course + 5, {"y": 1}, exact=exact)


@family
def axon(rng):
    count = int(rng.integers(2, 13))

    def wire(second, unit):
        d = bw.Diagram()
        step = d.add("step", b.Step(time=second, after=unit))
        d.add("axon", b.PropagationSection(tau=second, sections=count), x=step)
        return d, "axon.y", unit * second**count

    return Model(
        ["d/dt x = append(u >= 1, x[:-1]) - x", "y = x[-1]"],
        {},
        4 * count,
        {"x": np.zeros(count)},
        exact=lambda u: special.gammainc(count, np.maximum(u - 1, 0)),
        wire=wire,
    )


@family
def butterworth(rng):
    order = int(rng.integers(2, 17))
    numerator, denominator = signal.butter(order, 1, analog=True)
    A, B, C, _ = signal.tf2ss(numerator, denominator)
    poles = signal.buttap(order)[1]
    residues = [1 / (p * np.prod(p - np.delete(poles, i))) for i, p in enumerate(poles)]

    def wire(second, unit):
        d = bw.Diagram()
        d.add("filter", b.TransferFunction(*signal.butter(order, 1 / second, analog=True)), x=unit)
        return d, "filter.y", unit

    return Model(
        ["d/dt x = A @ x + B", "y = C @ x"],
        {"A": A, "B": B[:, 0], "C": C[0]},
        60,
        {"x": np.zeros(order)},
        exact=lambda u: 1 + (np.exp(np.outer(u, poles)) @ residues).real,
        wire=wire,
    )


@family
def slew_limit(rng):
    level, w = rng.uniform(0.7, 0.95), 100 * np.pi

    def wire(second, unit):
        d = bw.Diagram()
        wanted = d.add("wanted", b.Sine(amplitude=unit, omega=w / second, offset=level * unit))
        d.add("actuator", b.RateLimiter(unit / second, tau=1e-3 * second), x=wanted)
        return d, "actuator.y", unit

    lines = ["pull = 1000 * (level + sin(w * u) - y)", "d/dt y = sat(pull)"]
    return Model(lines, {"level": level, "w": w}, round_number(rng, 0.5, 2), max_step=1e-4, wire=wire)


@family
def robertson(rng):
    """Stiff kinetics, with an intermediate that never exceeds a few parts in 100,000."""
    lines = [
        "slow = k * a - 1e4 * radical * c",
        "fast = 3e7 * squared(radical)",
        "d/dt a = -slow",
        "d/dt radical = slow - fast",
        "d/dt c = fast",
    ]
    judged = str(rng.choice(["a", "radical", "c"]))
    return Model(lines, {"k": between(rng, 0.02, 0.08)}, round_number(rng, 10, 1e6), {"a": 1}, judged)


@family
def flame(rng):
    """A ball of flame smoulders, ignites, and is stiff from then on."""
    spark = between(rng, 0.005, 0.05)
    a = 1 / spark - 1
    return Model(
        ["d/dt y = squared(y) - y ** 3"],
        {},
        rng.uniform(2, 10) / spark,
        {"y": spark},
        exact=lambda u: 1 / (1 + special.wrightomega(np.log(a) + a - u)),
    )


@family
def oregonator(rng):
    """Relaxation oscillations of the Belousov-Zhabotinsky reaction, seen in the catalyst."""
    lines = [
        "d/dt acid = (q * bromide - acid * bromide + acid - squared(acid)) / 0.04",
        "d/dt bromide = (f * y - q * bromide - acid * bromide) / 4e-4",
        "d/dt y = acid - y",
    ]
    numbers = {"q": between(rng, 4e-4, 2e-3), "f": rng.uniform(0.8, 1.5)}
    return Model(lines, numbers, round_number(rng, 10, 20), {"acid": 0.1, "y": 0.1})


@family
def tablets(rng):
    """A tablet a day dissolves in the gut, and a saturable enzyme clears the drug. Time is in hours."""
    lines = [
        "s = (u % 24 - 8) / dissolving",
        "d/dt gut = gaussian(s) / dissolving - uptake * gut",
        "d/dt y = uptake * gut - 0.2 * y / (half + y) - 0.3 * y + 0.1 * tissue",
        "d/dt tissue = 0.3 * y - 0.1 * tissue",
    ]
    dissolving = between(rng, 0.05, 0.5)
    numbers = {"dissolving": dissolving, "uptake": between(rng, 0.5, 3), "half": between(rng, 0.05, 1)}
    return Model(lines, numbers, 24 * rng.integers(3, 15), max_step=dissolving)


@family
def epidemic(rng):
    """One case in a large population, with seasons. Time is in days."""
    lines = [
        "caught = beta * (1 + season * cos(2 * pi * u / 365)) * healthy * y / people",
        "d/dt healthy = (people - healthy - exposed - y) / 1000 - caught",
        "d/dt exposed = caught - exposed / 3",
        "d/dt y = exposed / 3 - y / 5",
    ]
    people = round_number(rng, 1e3, 1e6) * 1000
    numbers = {"people": people, "beta": rng.uniform(0.3, 0.6), "season": rng.uniform(0.05, 0.3)}
    return Model(lines, numbers, 365 * rng.integers(1, 4), {"healthy": people - 1, "y": 1}, max_step=5)


@family
def diode(rng):
    """A peak detector with Shockley's diode, in volts and cycles."""
    lines = ["d/dt y = leakage * expm1((peak * sin(2 * pi * u) - y) / 0.045) - y / hold"]
    numbers = {"leakage": between(rng, 1e-8, 1e-4), "peak": between(rng, 2, 12), "hold": between(rng, 5, 100)}
    return Model(lines, numbers, round_number(rng, 10, 36), max_step=0.005)


@family
def hodgkin_huxley(rng):
    """After a long rest, a brief smooth current well above threshold gives one spike."""
    lines = [
        "s = (u - onset) / width",
        "ionic = 120 * m ** 3 * h * (y - 50) + 36 * k ** 4 * (y + 77) + 0.3 * (y + 54.387)",
        "d/dt y = charge / width * gaussian(s) - ionic",
        "d/dt m = 0.1 * (y + 40) / (1 - exp(-(y + 40) / 10)) * (1 - m) - 4 * exp(-(y + 65) / 18) * m",
        "d/dt h = 0.07 * exp(-(y + 65) / 20) * (1 - h) - h / (1 + exp(-(y + 35) / 10))",
        "d/dt k = 0.01 * (y + 55) / (1 - exp(-(y + 55) / 10)) * (1 - k) - 0.125 * exp(-(y + 65) / 80) * k",
    ]
    onset, width = round_number(rng, 30, 200), between(rng, 0.03, 0.3)
    numbers = {"onset": onset, "width": width, "charge": rng.uniform(8, 20)}
    return Model(
        lines, numbers, onset + 30, {"y": -65, "m": 0.0529, "h": 0.5961, "k": 0.3177}, max_step=width
    )


@family
def heated_rod(rng):
    """Heat spreads along a cold rod to its insulated far end. A short run sees only the first of it."""
    cells = int(rng.integers(8, 61))
    lines = ["d/dt x = k * (concatenate([[1], x[:-1]]) - 2 * x + concatenate([x[1:], x[-1:]]))", "y = x[-1]"]
    return Model(lines, {"k": float(cells**2)}, between(rng, 0.04, 2), {"x": np.zeros(cells)})


@family
def fly_by(rng):
    """A probe comes from far away, and a close approach turns it."""
    lines = [
        "pull = mass / length(x, y) ** 3",
        "d/dt x = vx",
        "d/dt y = vy",
        "d/dt vx = -pull * x",
        "d/dt vy = -pull * y",
    ]
    distance = round_number(rng, 50, 5000)
    initial = {"x": -distance, "y": 1, "vx": 1}
    return Model(lines, {"mass": between(rng, 0.01, 2)}, 2 * distance, initial, max_step=distance / 100)


SUSPENSION = ["d/dt x = speed", "d/dt y = v", "d/dt v = 40 * (road - y) - 2 * v"]


@family
def road_bump(rng):
    """A car on a level road meets one smooth bump."""
    speed, place, width = rng.uniform(5, 30), round_number(rng, 50, 500), between(rng, 0.2, 2)
    shape = rng.choice(["gaussian", "sech2"])
    lines = ["s = (x - place) / width", f"road = 0.1 * {shape}(s)", *SUSPENSION]
    numbers = {"speed": speed, "place": place, "width": width}
    return Model(lines, numbers, place / speed + 5, max_step=width / speed)


@family
def road_table(rng):
    """The same car, with a speed hump in a table of position."""
    speed, place, width = rng.uniform(5, 30), round_number(rng, 50, 500), between(rng, 0.3, 2)
    points = np.array([0, *(place + width * np.arange(4)), 2 * place])
    heights = np.array([0, 0, 0.1, 0.1, 0, 0])

    def wire(second, unit):
        d = bw.Diagram()
        x = d.add("x", b.Integrator(), x=speed * unit / second)
        road = d.add("road", b.Lookup(points=points * unit, values=heights * unit), x=x)
        d.add("body", b.TransferFunction([40 / second**2], [1, 2 / second, 40 / second**2]), x=road)
        return d, "body.y", unit

    lines = ["road = interp(x, points, heights)", *SUSPENSION]
    numbers = {"speed": speed, "points": points, "heights": heights}
    return Model(lines, numbers, place / speed + 5, max_step=width / speed, wire=wire)


@family
def demodulator(rng):
    """An amplitude-modulated carrier is mixed with its own frequency and smoothed."""
    carrier, depth, tau = (
        2 * np.pi * round_number(rng, 50, 2000),
        rng.uniform(0.2, 0.9),
        between(rng, 0.05, 2),
    )
    tone = 2 * np.pi
    # The mixer's output is the real part of the sum of gains * exp(1j * w * u).
    w = np.array([0, tone, 2 * carrier, 2 * carrier + tone, 2 * carrier - tone])
    gains = np.array([2, 2 * depth, -2, -depth, -depth]) / 4

    def exact(u):
        return ((np.exp(1j * np.outer(u, w)) - np.exp(-u / tau)[:, None]) @ (gains / (1 + 1j * w * tau))).real

    lines = [
        "received = (1 + depth * cos(2 * pi * u)) * sin(carrier * u)",
        "d/dt y = (received * sin(carrier * u) - y) / tau",
    ]
    numbers = {"carrier": carrier, "depth": depth, "tau": tau}
    return Model(lines, numbers, round_number(rng, 2, 10), max_step=1 / carrier, exact=exact)


@family
def swept_sine(rng):
    """A chirp sweeps through the resonance of a structure."""
    top, duration, damping = rng.uniform(2, 5), round_number(rng, 100, 360), between(rng, 0.01, 0.1)

    def wire(second, unit):
        d = bw.Diagram()
        shaker = d.add("shaker", b.Chirp(0, top / second, duration * second, amplitude=unit))
        d.add("structure", b.TransferFunction([1], [second**2, 2 * damping * second, 1]), x=shaker)
        return d, "structure.y", unit

    lines = ["d/dt y = v", "d/dt v = sin(top * u * u / (2 * duration)) - y - 2 * damping * v"]
    return Model(lines, {"top": top, "duration": duration, "damping": damping}, duration, wire=wire)


@family
def coincidence(rng):
    """The product of two clipped waves is zero but where their crests meet."""
    lines = [
        "first = sin(2 * pi * u) - level",
        "other = sin(2 * pi * ratio * u + 1) - level",
        "d/dt y = pos(first) * pos(other)",
    ]
    numbers = {"level": rng.uniform(0.5, 0.9), "ratio": rng.uniform(1.1, 1.7)}
    return Model(lines, numbers, round_number(rng, 20, 60), max_step=0.003)


@family
def gene_switch(rng):
    """A slowly rising inducer passes the narrow band in which one gene is on and its repressor is not yet."""
    lines = [
        "d/dt inducer = (3 - inducer) / rise",
        "activated = inducer ** hill / (1 + inducer ** hill)",
        "d/dt y = activated / (1 + (inducer / repressed) ** hill) - y / life",
    ]
    rise = round_number(rng, 10, 1000)
    numbers = {"rise": rise, "hill": float(rng.choice([8, 12, 20, 40])), "repressed": rng.uniform(1, 1.3)}
    numbers["life"] = rise * between(rng, 0.5, 10)
    return Model(lines, numbers, 10 * rise, max_step=rise / 100)


@family
def millikelvins(rng):
    """A probe's small departure from 300 K, whose rate is a difference of large temperatures."""
    swing, tau = between(rng, 1e-3, 1e-2), between(rng, 0.1, 10)
    return Model(
        ["bath = 300 + swing * sin(u)", "probe = 300 + y", "d/dt y = (bath - probe) / tau"],
        {"swing": swing, "tau": tau},
        round_number(rng, 20, 200),
        exact=lambda u: swing * (np.sin(u) - tau * np.cos(u) + tau * np.exp(-u / tau)) / (1 + tau**2),
    )


@family
def laser_heating(rng):
    """A pulse warms a radiating plate by tens of kelvins. The state is absolute, and the rise is judged."""
    lines = [
        "s = (u - onset) / width",
        "d/dt kelvin = dose / width * sech2(s) - (kelvin ** 4 - 300 ** 4) / (4 * 300 ** 3 * cooling)",
        "y = kelvin - 300",
    ]
    onset = round_number(rng, 1, 100)
    width = onset * between(rng, 3e-4, 1e-2)
    numbers = {
        "onset": onset,
        "width": width,
        "dose": between(rng, 15, 60),
        "cooling": onset * rng.uniform(0.3, 3),
    }
    return Model(lines, numbers, 3 * onset, {"kelvin": 300}, max_step=width)


@family
def shower(rng):
    """A correction that acts one unit of time late overshoots, and rings down."""
    gain, until = rng.uniform(0.3, 1.4), round_number(rng, 5, 20)

    def exact(u):
        k = np.arange(until + 2)
        return ((-gain * np.maximum(u[:, None] - k + 1, 0)) ** k / special.factorial(k)).sum(axis=1)

    return Model(["d/dt y = -gain * delayed(y, second, 1)"], {"gain": gain}, until, {"y": 1}, exact=exact)


@family
def bridge(rng):
    """A balanced bridge gives only rounding, until a load strains one arm by parts in a million."""
    lines = [
        "supply = 5 + 0.1 * sin(u)",
        "s = (u - onset) / 0.5",
        "gauge = 3 * arm * (1 + strain * logistic(s))",
        "d/dt y = (supply * gauge / (gauge + 3 * fixed) - supply * arm / (arm + fixed) - y) / tau",
    ]
    onset = round_number(rng, 20, 100)
    numbers = {"arm": rng.uniform(100, 400), "fixed": rng.uniform(100, 400), "tau": between(rng, 0.1, 3)}
    numbers |= {"onset": onset, "strain": between(rng, 1e-5, 1e-3)}
    return Model(lines, numbers, 2 * onset, max_step=0.2)


@family
def ring_up(rng):
    """A lightly damped mode rings down by many decades, and negative damping brings it back."""
    until = round_number(rng, 100, 360)
    loss = rng.uniform(5, 25) * np.pi / until
    lines = ["decay = loss * cos(pi * u / span)", "d/dt y = v - decay * y", "d/dt v = -y - decay * v"]
    return Model(
        lines,
        {"loss": loss, "span": until},
        until,
        {"y": 1},
        exact=lambda u: np.exp(-loss * until / np.pi * np.sin(np.pi * u / until)) * np.cos(u),
    )


@family
def tank(rng):
    """A tank drains through an orifice until it is almost empty, and a cloudburst refills it."""
    lines = ["s = (u - onset) / width", "d/dt y = drip + volume / width * gaussian(s) - sqrt(pos(y))"]
    onset, width = round_number(rng, 5, 50), between(rng, 0.02, 0.3)
    numbers = {
        "onset": onset,
        "width": width,
        "volume": rng.uniform(0.5, 3),
        "drip": between(rng, 0.003, 0.1),
    }
    return Model(lines, numbers, onset + 10, {"y": 1}, max_step=width)


@family
def polynomial_window(rng):
    """A cam pushes a slider through a window that is exactly zero outside its width."""
    lines = [
        "d/dt cam = 1",
        "s = (cam - middle) / width",
        "inside = 1 - squared(s)",
        "lift = pos(inside)",
        "d/dt y = squared(lift) - y / middle",
    ]
    middle = round_number(rng, 1, 100)
    width = middle * between(rng, 1e-3, 0.05)
    return Model(lines, {"middle": middle, "width": width}, 3 * middle, max_step=width / 2)


@family
def tracker(rng):
    """A camera pans after a passing car, and the square of its pointing error is summed."""
    lines = [
        "d/dt x = 1",
        "behind = arctan2(miss, x) - pan",
        "d/dt pan = behind / lag",
        "d/dt y = squared(behind)",
    ]
    distance, miss = round_number(rng, 100, 2000), between(rng, 0.5, 10)
    initial = {"x": -distance, "pan": np.arctan2(miss, -distance)}
    return Model(
        lines, {"miss": miss, "lag": miss * between(rng, 0.3, 3)}, 2 * distance, initial, max_step=miss
    )


@family
def near_miss(rng):
    """The dose from a small source, shielded by the air, on a straight walk past it."""
    lines = ["d/dt x = 1", "r = length(x, miss)", "d/dt y = exp(-r / reach) / squared(r)"]
    distance, miss = round_number(rng, 100, 2000), between(rng, 0.3, 3)
    numbers = {"miss": miss, "reach": miss * between(rng, 0.3, 10)}
    return Model(lines, numbers, distance * rng.uniform(1.5, 3), {"x": -distance}, max_step=miss)


@family
def soft_threshold(rng):
    """A rate neuron whose input only just exceeds its soft threshold, once a cycle."""
    lines = ["drive = sharp * (sin(2 * pi * u) - level)", "d/dt y = (softplus(drive) / sharp - y) / tau"]
    numbers = {"sharp": between(rng, 30, 500), "level": rng.uniform(0.85, 0.99), "tau": between(rng, 2, 50)}
    return Model(lines, numbers, round_number(rng, 10, 60), max_step=0.01)


@family
def best_beacon(rng):
    """A vehicle takes data from the strongest of several beacons, or else from a weak link."""
    lines = ["d/dt x = 1", "s = (x - places) / reach", "d/dt y = maximum(max(1 - squared(s)), weak)"]
    places, reach = np.sort(rng.uniform(5, 95, rng.integers(3, 13))), between(rng, 0.05, 1)
    numbers = {"places": places, "reach": reach, "weak": between(rng, 1e-3, 0.05)}
    return Model(lines, numbers, 100, max_step=reach / 2)


@family
def ripple(rng):
    """A smoothed full-wave rectifier, whose ripple has a corner at each zero of the mains."""
    lines = ["mains = sin(2 * pi * u)", "d/dt y = (magnitude(mains) - y) / tau"]
    return Model(lines, {"tau": between(rng, 1, 100)}, round_number(rng, 20, 100), max_step=0.05)


@family
def buck_converter(rng):
    """Pulse-width modulation into an LC filter. Time is in switching periods."""
    duty, w, damping = rng.uniform(0.05, 0.9), between(rng, 0.02, 0.3), rng.uniform(0.1, 0.7)
    until = round_number(rng, 100, 1000)
    pole = w * complex(-damping, np.sqrt(1 - damping**2))

    def steps_at(u, edges):
        age = np.maximum(u[:, None] - edges, 0)
        return (1 - complex(1, pole.real / pole.imag) * np.exp(pole * age)).real.sum(axis=1)

    return Model(
        ["d/dt current = w * (square_wave(u, duty) - y)", "d/dt y = w * (current - 2 * damping * y)"],
        {"duty": duty, "w": w, "damping": damping},
        until,
        max_step=0.02,
        exact=lambda u: steps_at(u, np.arange(until)) - steps_at(u, np.arange(until) + duty),
    )


@family
def stick_slip(rng):
    """A block with smoothed dry friction slips only at the peaks of the force on it."""
    lines = ["d/dt y = v", "d/dt v = force * (0.2 + 0.8 * sin(u)) - tanh(v / creep)"]
    numbers = {"force": rng.uniform(1.05, 1.5), "creep": between(rng, 1e-4, 1e-2)}
    return Model(lines, numbers, round_number(rng, 20, 100), max_step=0.05)


@family
def fatigue(rng):
    """Damage grows only while the beat of two vibrations exceeds a dead zone."""
    ratio, limit = rng.uniform(1.05, 1.3), rng.uniform(1.5, 1.9)

    def wire(second, unit):
        d = bw.Diagram()
        first = d.add("first", b.Sine(amplitude=unit, omega=1 / second))
        other = d.add("other", b.Sine(amplitude=unit, omega=ratio / second))
        excess = d.add("excess", b.DeadZone(-limit * unit, limit * unit), x=first + other)
        d.add("damage", b.Integrator(), x=excess * excess)
        return d, "damage.y", unit**2 * second

    lines = ["excess = abs(sin(u) + sin(ratio * u)) - limit", "d/dt y = pos(excess) ** 2"]
    return Model(
        lines, {"ratio": ratio, "limit": limit}, round_number(rng, 200, 500), max_step=0.03, wire=wire
    )
