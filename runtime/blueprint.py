"""Everything about a run that depends on structure alone, so that it is worked out once and cached."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from ..compiler.arithmetic import cast
from ..compiler.executable import Executable
from ..compiler.expr import Expr, Role, Variable, constant, dependents, variables_in, walk
from ..errors import DiagramError, within
from ..graph.addresses import Address, Keys
from ..graph.assembly.meaning import as_meant
from ..graph.assembly.shapes import infer_shapes
from ..graph.assembly.trace import trace
from ..graph.assembly.wiring import wire
from ..graph.block import Block
from ..graph.feeds import part_of
from ..graph.language.expressions import parse
from ..graph.model import Model, is_static
from ..graph.netlist import Netlist
from ..graph.registry import is_ours
from ..graph.rules import AT_START, Kind, Rule
from ..solvers.external import External
from . import lowering, tiling
from .kernel.bounds import keep_in_domains
from .kernel.switches import Switches, expose_switches, watched_formulas
from .kernel.timeline import Manner, Needs, Timeline
from .limits import check_model_fits
from .lowering import calls_python
from .settings import Settings

OPTIONAL_LOWERINGS = [lowering.specialise_products, lowering.tighten_derivatives]


@dataclass(frozen=True)
class Channel:
    """Something to record. `port` is what the program records; the host applies `keys` to that."""

    name: str
    port: str
    keys: Keys
    shape: tuple[int, ...]
    is_event: bool
    is_held: bool


@dataclass(frozen=True)
class Build:
    needs: Needs
    timeline: Timeline
    executable: Executable


class Blueprint:
    """`whole` is the diagram's model, and `model` that of one of its `copies`, if they are split.

    With `swept`, the members of a sweep run side by side, and differ in the values of those names.
    A tile buffers no more than `most_rows` rows of the recording. A checkpoint may dictate `fewest_split`.
    """

    def __init__(
        self,
        netlist: Netlist,
        settings: Settings,
        swept: Collection[str],
        most_rows: int,
        fewest_split: float | None,
    ) -> None:
        shaped = infer_shapes(netlist)
        self._users_blocks = {
            id(s.trace): (p, s) for p, s in shaped.items() if _holds_users_code(netlist.parts[p].block)
        }
        self._check_repeatable(netlist)
        check_model_fits(netlist, shaped)
        self.whole = whole = as_meant(_with_stop(wire(netlist, shaped), settings.stop))
        self.engine, self.swept = settings.engine, [whole.parameters[name] for name in swept]
        self.requirements = [rule for rule in whole.of(Kind.CHECK) if is_static(rule.value)]
        self.initial = {rule.target: rule.value for rule in whole.of(Kind.INITIAL)}

        model = keep_in_domains(expose_switches(whole))
        for optional in OPTIONAL_LOWERINGS:
            model = optional(model)
        model, self.derived = lowering.hoist_static(model)
        # A user's function may read anything, so what it gave for one run cannot serve the next.
        self.loads_from_python = calls_python(walk([*self.derived.values(), *self.initial.values()]))
        is_fixed = settings.solver.error_order is None or (
            settings.dt is not None and not _needs_solver(model)
        )
        model = lowering.ignore_corners(model) if is_fixed else model
        self._opaque = None if is_fixed else _opaque_function(model)
        on_host = isinstance(settings.solver, External) and not is_fixed
        fewest = fewest_split or tiling.FEWEST_SPLIT["fixed" if is_fixed else "adaptive"]
        split = None if on_host else lowering.split_copies(model, is_fixed=is_fixed, fewest=fewest)
        model, self.copies, self.dealing = split or (model, 1, {})
        names = whole.recorded_by_default if settings.record is None else settings.record
        self.channels = list(map(self._channel, names))
        self.signals = [channel for channel in self.channels if not channel.is_event]
        self.events = [channel for channel in self.channels if channel.is_event]
        self.held = frozenset(channel.name for channel in self.signals if channel.is_held)
        self.row_size = sum(math.prod(channel.shape) for channel in self.signals)
        self.model = self._with_picked_ports(model)

        records_steps = settings.is_unscheduled and not split and not swept
        uses_python = calls_python(tiling.in_use(self.model, (channel.port for channel in self.channels)))
        lanes = None
        # Python code runs once for each lane, spare ones too.
        if not on_host and (self.copies > 1 or (swept and not uses_python)):
            lanes = tiling.lanes_in_tile(
                self.model, self.copies, self.dealing, self.engine, is_swept=bool(swept), is_fixed=is_fixed
            )
        self.manner = Manner(
            settings.solver,
            is_fixed,
            is_atol_given=settings.atol is not None,
            signals=list(dict.fromkeys(channel.port for channel in self.signals)),
            events=list(dict.fromkeys(channel.port for channel in self.events)),
            interpolates=not (is_fixed and settings.records_on_grid),
            records_steps=records_steps,
            shows_jumps=records_steps and len(self.held) < len(self.signals),
            records_each_tick=settings.records_each_tick,
            may_sprint=is_fixed and self.engine == "compiled" and not uses_python,
            most_rows=min(most_rows, max(tiling.MOST_BUFFERED // self.copies, 2)),
            lanes=lanes,
        )
        self.build = self.built(Needs())
        # How many passes fill a slice of time, as the last run found.
        self.passes = 16.0
        # A small runner that a finished run has left, which is quicker to reset than a new one is to make.
        self.spare: list[Any] = []

    def _channel(self, name: str) -> Channel:
        whole = self.whole
        with within("record"):
            address = whole.address(name)
            formula = whole.ports[address.path]
            try:
                shape = part_of(formula, address.keys).shape
            except (IndexError, ValueError) as error:
                raise DiagramError(f"{address}: {error}") from None
        is_held = formula not in whole.varying_within_steps([formula])
        # An index may cross the copies, so where they are split it waits for the host.
        port, keys = (address.path, address.keys) if self.copies > 1 else (str(address), ())
        return Channel(str(address), port, keys, shape, address.path in whole.events, is_held)

    def _with_picked_ports(self, model: Model) -> Model:
        picked = []
        for address in {
            Address.parse(channel.port) for channel in self.channels if channel.port not in model.ports
        }:
            value = part_of(model.ports[address.path], address.keys)
            picked.append(Rule(Kind.OUTPUT, str(address), (value,)))
        return model.with_rules([*model.rules, *picked])

    def source_of(self, variable: Variable) -> tuple[Expr | None, int | None]:
        """The formula over parameters that gives a variable its first value, and the axis of copies."""
        leaf, axis = self.dealing.get(variable, (variable, None))
        if isinstance(leaf, Variable) and self.whole.parameters.get(leaf.name) is not leaf:
            return self.derived.get(leaf, self.initial.get(leaf)), axis
        return leaf, axis

    def built(self, needs: Needs) -> Build:
        timeline = Timeline(self.model, self.manner, needs)
        leaves = variables_in(self.model.formulas)
        sources = {v: formula for v in leaves if (formula := self.source_of(v)[0]) is not None}
        per_member = dependents(sources.values(), self.swept)
        varying = [
            v
            for v in leaves
            if v.role is not Role.LOCAL and (v in self.dealing or sources.get(v) in per_member)
        ]
        keep = [*(v for v in leaves if v.role is Role.STATE), *timeline.interface]
        executable = Executable(
            timeline.programs,
            compiled=self.engine == "compiled",
            lanes=self.manner.lanes,
            varying=varying,
            keep=keep,
        )
        self.build = build = Build(needs, timeline, executable)
        return build

    def _check_repeatable(self, netlist: Netlist) -> None:
        """Equations are traced once, so a number that they drew would be one constant for the whole run."""
        for path, shaped in self._users_blocks.values():
            if trace(netlist.parts[path].block, shaped.signature).constants != shaped.trace.constants:
                raise DiagramError(
                    f"block '{path}': its equations give other numbers each time that they are read. "
                    "For noise, wire a Noise block in, or subclass RandomBlock and use self.normal()"
                )

    def check_can_step(self, settings: Settings) -> None:
        if self._opaque is not None and settings.max_step is None:
            raise DiagramError(
                f"{self._opaque.origin}: its function cannot be traced, so a variable step could jump over "
                "whatever it does. Set max_step below the shortest time in which its result changes much, "
                'or use a fixed step. To learn why it cannot be traced, give it call="traced"'
            )

    def is_current(self, netlist: Netlist) -> bool:
        """A user's equations may read anything, such as a global that has since changed."""
        return all(
            trace(netlist.parts[path].block, shaped.signature).fingerprint == shaped.trace.fingerprint
            for path, shaped in self._users_blocks.values()
        )


def _holds_users_code(block: Block) -> bool:
    return not is_ours(type(block)) or any(map(callable, block.given.values()))


def _needs_solver(model: Model) -> bool:
    """Whether anything happens between instants, where an adaptive solver would have to watch it."""
    conditions = [operand for rule in model.of(Kind.WHEN, Kind.LATCH) for operand in rule.operands]
    return bool(model.of(Kind.DERIVATIVE, Kind.DELAY) or Switches(model, conditions).held)


def _opaque_function(model: Model) -> Expr | None:
    """One that a variable step depends on. Nothing tells how brief a pulse inside it may be."""
    watched = watched_formulas(model)
    moving = model.varying_within_steps(watched)
    return next((expr for expr in walk(watched) if expr in moving and calls_python([expr])), None)


def _with_stop(model: Model, text: str | None) -> Model:
    """A run stops as the condition turns true, or as the event comes."""
    if text is None:
        return model
    with within("stop"):
        expression, known = parse(text), model.parameters | model.ports | {"t": model.t}
        known |= {block: model.ports[port] for block, port in model.main_ports.items()}
        names = expression.names_among(name for name in known if " " not in name)
        condition = cast(
            expression.evaluate({mention: known[name] for mention, name in names.items()}), bool
        ).any()
    pulse, stopped = Variable("stop event", (), bool), Variable("stopped", (), bool, Role.STATE)
    when = Rule(Kind.WHEN, AT_START, (pulse, Variable("stop condition", (), bool, Role.STATE), condition))
    reset = Rule(Kind.RESET, "stop", (stopped, pulse, constant(True)))
    return replace(model, rules=[*model.rules, when, reset], stopped=stopped)
