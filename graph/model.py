"""A whole diagram as rules over common variables. Nothing after this knows about blocks."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..compiler.expr import Expr, Role, Variable, constant, dependents, variables_in
from ..compiler.movement import broadcast_to
from ..errors import DiagramError, suggest
from .addresses import Address
from .declarations import Parameter
from .ports import Port
from .primitives import is_due
from .rules import Kind, Rule
from .twins import Twins


@dataclass(frozen=True, eq=False)
class Clock:
    """`count` is the number of the tick that is next, or that is not yet committed."""

    period: Variable
    start: Variable
    count: Variable

    @property
    def next_time(self) -> Expr:
        return self.start + self.count * self.period

    def ticks(self, now: Expr) -> Expr:
        return is_due(self.next_time, now)


@dataclass(frozen=True, eq=False)
class Limit:
    """A parameter that is known before the run, with the range that it must be in."""

    name: str
    declaration: Parameter
    value: Expr


@dataclass
class Model:
    """`t` is time as it runs through a step, and `now` the time of the latest instant."""

    t: Variable = field(default_factory=lambda: Variable("t"))
    now: Variable = field(default_factory=lambda: Variable("time", role=Role.STATE))
    clocks: list[Clock] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    parameters: dict[str, Variable] = field(default_factory=dict)
    limits: list[Limit] = field(default_factory=list)
    # The ports that are events, and what a block's name alone means.
    events: set[str] = field(default_factory=set)
    main_ports: dict[str, str] = field(default_factory=dict)
    recorded_by_default: list[str] = field(default_factory=list)
    # The ports in the order of computing. A group of several, or one in `loops`, is an algebraic loop.
    schedule: list[list[str]] = field(default_factory=list)
    loops: list[list[str]] = field(default_factory=list)
    # The origins of the formulas that the user wrote, and not the library.
    users_origins: set[str] = field(default_factory=set)
    twins: Twins = field(default_factory=Twins)
    # The state that turns true when the run's `stop` condition does.
    stopped: Variable | None = None

    def of(self, *kinds: Kind) -> list[Rule]:
        return [rule for rule in self.rules if rule.kind in kinds]

    @cached_property
    def ports(self) -> dict[str, Expr]:
        return {rule.name: rule.value for rule in self.of(Kind.OUTPUT)}

    @property
    def pulses(self) -> list[Variable]:
        return [rule.target for rule in self.of(Kind.WHEN, Kind.EMIT, Kind.QUEUE)]

    @property
    def silence(self) -> dict[Expr, Expr]:
        """Each pulse, with its value between events."""
        return {pulse: broadcast_to(constant(0, pulse.kind), pulse.shape) for pulse in self.pulses}

    @property
    def formulas(self) -> list[Expr]:
        return [operand for rule in self.rules for operand in rule.operands]

    def with_rules(self, rules: Iterable[Rule]) -> Model:
        return replace(self, rules=list(rules))

    def rewritten(self, change: Callable[[Expr], Expr]) -> Model:
        return self.with_rules(rule.map(change) for rule in self.rules)

    def address(self, name: object) -> Address:
        return address_among(name, self.ports, self.main_ports)

    def varying_within_steps(self, formulas: Iterable[Expr]) -> set[Expr]:
        """The nodes of `formulas` that read time or a continuous state."""
        return dependents(formulas, [self.t, *(rule.target for rule in self.of(Kind.DERIVATIVE, Kind.DELAY))])


def address_among(name: object, ports: Collection[str], main_ports: Mapping[str, str]) -> Address:
    """The port that a user's name means."""
    address = Address.parse(str(name) if isinstance(name, Port) else name)
    path = address.path if address.path in ports else main_ports.get(address.path)
    if path is None:
        within = [port for port in ports if port.startswith(f"{address.path}.")]
        raise DiagramError(f"there is no port '{address.path}'. {suggest(address.path, within or ports)}")
    return Address(path, address.keys)


def is_static(formula: Expr) -> bool:
    """Whether a formula is known before the run."""
    return all(variable.role is Role.PARAMETER for variable in variables_in([formula]))
