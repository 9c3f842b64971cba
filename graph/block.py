"""The base classes of all blocks."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self, TypeAlias

import numpy as np

from ..compiler.expr import Array, Shape, as_expr
from ..errors import DiagramError, suggest, within
from . import registry
from .declarations import (
    REQUIRED,
    Count,
    Declaration,
    Input,
    Loaded,
    Option,
    Output,
    Parameter,
    State,
    Timing,
)
from .pickling import portable
from .randomness import poisson_from, scrambled, uniform_from
from .users_equations import traced_on
from .values import frozen_value

# In a block's equations: a traced array that takes NumPy's operators and functions.
Signal: TypeAlias = Any
Rules: TypeAlias = dict[str, Any]
Declarations: TypeAlias = dict[str, Declaration[Any]]

CONTROLS = ("restart", "enable")


class Block:
    """A frozen description of a part of a diagram. Subclasses declare ports and write `equations`."""

    n = Count("How many copies to make.", None)
    restart = Input("An event that restores the initial state.", None)
    enable = Input("Freezes the state while it is not positive.", None)

    # A block that is `whole` sees its inputs as whole arrays, instead of being copied for each element.
    whole: ClassVar[bool] = False
    class_declarations: ClassVar[Declarations] = {"n": n, "restart": restart, "enable": enable}
    _class_interface: ClassVar[_Interface]

    given: Mapping[str, Any]
    scope: Mapping[str, Any]
    declared: Declarations
    input_names: list[str]
    output_names: list[str]

    def __init_subclass__(cls, *, listed: bool = True) -> None:
        own = {name: value for name, value in vars(cls).items() if isinstance(value, Declaration)}
        for name in own:
            if name != "equations" and (
                name == "type" or hasattr(Block, name) or name in Block.__annotations__
            ):
                raise TypeError(f"{cls.__name__} cannot declare '{name}', which every block already has")
        bases = [base for base in cls.__bases__[::-1] if issubclass(base, Block)]
        cls.class_declarations = own | {k: v for b in bases for k, v in b.class_declarations.items()} | own
        cls._class_interface = _Interface(cls.class_declarations)
        if listed and not cls.__name__.startswith("_"):
            registry.register(cls)

    def __init__(self, /, *ordered: Any, **given: Any) -> None:
        usual = self._class_interface
        if ordered:
            names = list(usual.settable)
            if len(ordered) > len(names) or not given.keys().isdisjoint(names[: len(ordered)]):
                raise DiagramError(f"{type(self).__name__} takes, once each: {', '.join(names)}")
            given = dict(zip(names, ordered, strict=False)) | given
        # What the class declares comes first, because its options can decide what else a block declares.
        vars(self)["given"] = {}
        self._accept(given, usual)
        if more := self.more_declarations():
            self._accept(given, _Interface(more | usual.declared | more))
        for name in given:
            if name not in self.scope:
                self._refuse(name)

    def _accept(self, given: Mapping[str, Any], interface: _Interface) -> None:
        accepted = dict(self.given)
        for name, declaration in interface.settable.items():
            if (value := given.get(name)) is not None and name not in accepted:
                with within(name):
                    convert = declaration.convert if isinstance(declaration, Option) else frozen_value
                    accepted[name] = convert(value)
        for name in interface.required_options:
            if name not in accepted:
                raise DiagramError(f"{type(self).__name__} needs '{name}': {interface.declared[name].doc}")
        vars(self).update(interface.attributes, given=accepted, scope=interface.defaults | accepted)

    def _refuse(self, name: str) -> NoReturn:
        if isinstance(self.declared.get(name), Input):
            raise DiagramError(f"'{name}' is an input of {type(self).__name__}. Wire it instead")
        raise DiagramError(f"{type(self).__name__} has no parameter '{name}'. {suggest(name, self.scope)}")

    def equations(self) -> Rules:
        """The block's behaviour for one copy, in NumPy. docs/writing-a-block.md lists the keys."""
        raise NotImplementedError(f"{type(self).__name__} has no equations() method")

    def rules(self) -> Rules:
        """What is traced. Only a block that has a parameter named `equations` overrides this."""
        equations = type(self).equations
        is_ours = equations.__module__.startswith("blockwire.")
        return self.equations() if is_ours else traced_on(self, equations)

    def more_declarations(self) -> Declarations:
        """Ports and parameters that depend on this block's options."""
        return {}

    def steps_on_for_ever(self) -> bool:
        """Whether its state moves at every tick whatever it is fed, so that it has no steady state."""
        return False

    def load(self) -> Mapping[str, Array]:
        """The values of the `Loaded` declarations, such as a table read from a file."""
        return {}

    @property
    def sampled(self) -> bool:
        return False

    @property
    def has_users_formulas(self) -> bool:
        """Whether the user wrote or chose its formulas, which are then checked for common mistakes."""
        return not registry.is_ours(type(self)) or any(map(callable, self.given.values()))

    @property
    def t(self) -> Array:
        """Simulated time."""
        return self._signal(" t")

    @property
    def now(self) -> Array:
        """The time of the latest instant, which holds its value through a step."""
        return self._signal(" now")

    def _signal(self, name: str) -> Array:
        signal: Array = self.scope[name]
        return signal

    def replace(self, **changes: Any) -> Self:
        """A block like this one, with some parameters changed."""
        return type(self)(**{**self.given, **changes})

    def seeing(self, signals: Mapping[str, Any]) -> Self:
        """A stand-in whose declarations read as `signals`."""
        stand_in = object.__new__(type(self))
        vars(stand_in).update(vars(self), scope={**self.scope, **signals})
        return stand_in

    def __copy__(self) -> Self:
        return self.seeing({})

    def __getstate__(self) -> object:
        """Without what is cached, or the class's own declarations, which come back with the class."""
        own = type(self)
        state = {
            k: v for k, v in vars(self).items() if not isinstance(getattr(own, k, None), cached_property)
        }
        declared = {k: None if d is own.class_declarations.get(k) else d for k, d in self.declared.items()}
        held = *self.given.values(), *(d.initial for d in declared.values() if isinstance(d, State))
        return portable(state | {"declared": declared}, has_code=any(map(callable, held)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        declared = {name: d or self.class_declarations[name] for name, d in state["declared"].items()}
        vars(self).update(state, declared=declared)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"blocks are frozen. Use block.replace({name}=...) or Simulation.set")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.given.items())})"


def is_settable(declaration: Declaration[Any]) -> bool:
    return isinstance(declaration, Parameter | Option | Timing) and not isinstance(declaration, Loaded)


def _is_hidden(name: str, declaration: Declaration[Any]) -> bool:
    return isinstance(declaration, State) and name.startswith("_")


class _Interface:
    """Declarations, sorted by kind."""

    def __init__(self, declared: Declarations) -> None:
        self.declared = declared
        self.settable = {name: d for name, d in declared.items() if is_settable(d)}
        self.defaults = {name: getattr(d, "default", None) for name, d in self.settable.items()}
        self.required_options = [
            name for name, d in declared.items() if isinstance(d, Option) and d.default is REQUIRED
        ]
        self.attributes = {
            "declared": declared,
            "input_names": [n for n, d in declared.items() if isinstance(d, Input) and n not in CONTROLS],
            "output_names": [
                n for n, d in declared.items() if isinstance(d, Output) and not _is_hidden(n, d)
            ],
        }


class SampledBlock(Block, listed=False):
    """Computes at each tick of its clock, and holds its outputs in between."""

    period = Timing("The time between ticks. It defaults to dt where there is no continuous state.")
    start = Timing("The time of the first tick.", 0.0)

    @property
    def sampled(self) -> bool:
        return True

    @property
    def tick(self) -> Array:
        """The number of this tick, from 0."""
        return self._signal(" tick")


class RandomBlock(SampledBlock, listed=False):
    """A sampled block that draws random numbers: new ones for each call, copy and tick."""

    stream = Option("Blocks with one stream draw the same numbers. It defaults to the block's path.", None)

    def uniform(self, shape: Shape = ()) -> Any:
        """Uniform between 0 and 1, ends excluded."""
        return uniform_from(scrambled(self.scope[" new key"](shape), self.scope[" tick"].astype(int)))

    def normal(self, shape: Shape = ()) -> Any:
        """Standard normal, by Box and Muller's transform."""
        return np.sqrt(-2 * np.log(self.uniform(shape))) * np.cos(2 * np.pi * self.uniform(shape))

    def poisson(self, mean: Signal) -> Any:
        """A count for each element of `mean`. A mean below 0 counts as 0."""
        return poisson_from(self.uniform(np.shape(mean)), as_expr(mean))
