"""The block that a plain Python function becomes."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..compiler.expr import Array, Expr, Shape, as_expr, tracing
from ..compiler.interpreter import evaluate
from ..compiler.routines.routine import HostFunction
from ..compiler.tracing.branches import Path, Unrepeatable, explored, joined
from ..compiler.tracing.memory import memory_of, probes, warmed_up
from ..compiler.tracing.values import Traced
from ..errors import DiagramError, SimulationError
from ..graph.block import Block, Declarations, Rules, Signal
from ..graph.declarations import Input, Option, Output, Parameter
from ..graph.values import frozen_value

__all__ = ["Function"]

Argument = inspect.Parameter


@dataclass(eq=False)
class Code(Option):
    def convert(self, value: Any) -> Any:
        if not callable(value):
            raise DiagramError(
                "must be a Python function. A file holds no code, so use an Apply or Equations block there"
            )
        # Options are keys of the cache of compiled programs.
        return value if isinstance(value, Hashable) else partial(value)


@dataclass(eq=False)
class Lengths(Option):
    def convert(self, value: Any) -> Any:
        shape = super().convert([value] if isinstance(value, int) else value)
        if min(shape, default=1) < 1:
            raise DiagramError(f"lengths must be at least 1, not {value}")
        return shape


def _is_numeric(value: Any) -> bool:
    if not isinstance(value, int | float | np.number | np.ndarray | list | tuple):
        return False
    try:
        frozen_value(value)
    except DiagramError:
        return False
    return np.asarray(value).dtype != bool


def _arguments(function: Callable[..., Any]) -> list[Argument]:
    if isinstance(function, np.ufunc):
        names = ["x"] if function.nin == 1 else [f"x{i + 1}" for i in range(function.nin)]
        return [Argument(name, Argument.POSITIONAL_ONLY) for name in names]
    try:
        arguments = inspect.signature(function).parameters.values()
    except ValueError:
        raise DiagramError(f"the arguments of {function!r} are unknown. Wrap it in a lambda") from None
    named = [a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
    # A wrapper, such as np.vectorize makes, has only *args.
    is_wrapper = not named and any(a.kind is a.VAR_POSITIONAL for a in arguments)
    return [Argument("x", Argument.POSITIONAL_ONLY)] if is_wrapper else named


def _is_signal(argument: Argument) -> bool:
    return argument.name == "t" or argument.default is Argument.empty or _is_numeric(argument.default)


@dataclass(frozen=True)
class _HostCall:
    """Calls a function on numbers. Equal calls are equal objects, so their compiled program is reused."""

    function: Callable[..., Any]
    shape: Shape | None

    @cached_property
    def arguments(self) -> list[Argument]:
        return _arguments(self.function)

    @cached_property
    def signals(self) -> list[Argument]:
        return list(filter(_is_signal, self.arguments))

    @cached_property
    def _counts(self) -> list[int]:
        """A default such as order=3 may count something, so that argument stays an int while it is whole."""
        return [i for i, argument in enumerate(self.signals) if isinstance(argument.default, int)]

    @cached_property
    def _is_positional(self) -> bool:
        leading = self.arguments[: len(self.signals)]
        return all(_is_signal(a) and a.kind is not a.KEYWORD_ONLY for a in leading)

    def on(self, function: Callable[..., Any], *values: Any) -> Any:
        """The result of the function, or of its twin, given a value for each signal."""
        if self._is_positional:
            return function(*values)
        named = {argument.name: value for argument, value in zip(self.signals, values, strict=True)}
        ordered = [named.pop(a.name, a.default) for a in self.arguments if a.kind is a.POSITIONAL_ONLY]
        return function(*ordered, **named)

    def __call__(self, *arrays: Array) -> Array:
        values: list[Any] = list(arrays)
        for i in self._counts:
            if not arrays[i].shape and float(arrays[i]).is_integer():
                values[i] = int(arrays[i])
        try:
            result = np.asarray(self.on(self.function, *values))
        except Exception as error:
            raise self._failure(values, f"raised {error!r}") from error
        if result.dtype.kind not in "biuf":
            raise self._failure(values, f"must return real numbers, not {str(result)[:60]}")
        if self.shape not in (None, result.shape):
            raise self._failure(values, f"must return the shape {self.shape}, not {result.shape}")
        return result.astype(float)

    def _failure(self, values: list[Any], problem: str) -> SimulationError:
        name, pairs = getattr(self.function, "__name__", "function"), zip(self.signals, values, strict=True)
        given = ", ".join(f"{a.name}={np.array2string(np.asarray(v), threshold=6)}" for a, v in pairs)
        return SimulationError(f"{name}({given}) {problem}")


class Function(Block):
    """y = function(...), for a plain Python function

    Its arguments are inputs, those with numeric defaults are parameters, and `t` is the time.
    It sees its inputs whole, unless given `n`. If it has an argument y, the output is named `out`.
    It may use `if` and `math`. One that cannot be traced is called from the run, which is much slower.
    """

    whole = True
    function = Code("It must give the same result whenever it is given the same arguments.", kind=Any)
    shape = Lengths("The result's shape. With none, a trial call finds it.", None, kind=tuple[int, ...])
    call = Option("Whether it must be traced, or never is.", "auto", choices=("auto", "traced", "host"))

    def more_declarations(self) -> Declarations:
        declared: Declarations = {}
        for argument in _HostCall(self.function, None).signals:
            name, default = argument.name, argument.default
            if name == "type" or name in self.class_declarations:
                raise DiagramError(f"the argument '{name}' has a name that Function reserves. Rename it")
            if name != "t":
                is_input = default is Argument.empty
                declared[name] = Input() if is_input else Parameter("", default, may_be_infinite=True)
        return declared | {next(name for name in ("y", "out", "out_") if name not in declared): Output()}

    def equations(self) -> Rules:
        # A user's subclass may call this, while its own code is being traced.
        with tracing(None):
            return self._equations()

    def _equations(self) -> Rules:
        host = _HostCall(self.function, self.shape)
        signals = [as_expr(self.t if a.name == "t" else self.scope[a.name]) for a in host.signals]
        trials = _Trials(host, signals)
        try:
            traced = None if self.call == "host" and signals else self._traced(trials)
            if traced is None:
                trials.refuse_memory()
                shape = trials.shape() if self.shape is None else self.shape
                ranks = tuple(signal.ndim for signal in signals)
                traced = HostFunction(_HostCall(self.function, shape), ranks, shape)(*signals), {}
        finally:
            trials.surroundings.restore()
        y, requirements = traced
        y = y if self.shape is None else np.broadcast_to(y, self.shape)
        return {self.output_names[0]: y, "requires": requirements}

    def _traced(self, trials: _Trials) -> tuple[Signal, dict[str, Expr]] | None:
        """The function's formula and what it requires, or None if it has none."""
        try:
            return trials.traced()
        except _Impure:
            raise
        # Code that expects numbers can fail on a placeholder in any way. A real fault recurs on the host.
        except Exception as error:
            if self.call == "traced":
                raise DiagramError(f"the function cannot be traced: {error}") from error
            return None


class _Impure(DiagramError):
    def __init__(self, memory: str | None = None) -> None:
        kept = f", since it keeps a memory in {memory}" if memory else ""
        super().__init__(
            f"the function gave two results for the same arguments{kept}. Solvers call it in any order. "
            "Wire in a Noise block for randomness, and keep a memory in a UnitDelay or a state of Equations"
        )


class _Trials:
    """Calls a function before the run, on placeholders and on numbers, to learn what it does."""

    def __init__(self, host: _HostCall, signals: list[Expr]) -> None:
        self.host, self.signals, self.has_written = host, signals, False
        self.surroundings = warmed_up(host.function, [partial(self._result, x) for x in (1.0, 0.7381)])

    def _undo(self) -> None:
        self.has_written |= bool(self.surroundings.restore())

    def traced(self) -> tuple[Expr, dict[str, Expr]]:
        def run(function: Callable[..., Any]) -> Expr | None:
            result = self.host.on(function, *map(Traced, self.signals))
            return None if result is None else as_expr(result)

        try:
            paths = explored(self.host.function, run, self._undo)
        except Unrepeatable:
            raise _Impure from None
        calls = [partial(_formula_on, path) for path in paths]
        for path, call in zip(paths[::-1], calls[::-1], strict=True):
            if call() != _outcome(path):
                raise _Impure
            self._undo()
        if self.has_written and (memory := memory_of(calls, operator.eq, self.surroundings)):
            raise _Impure(memory)
        # Every path is given the same placeholders, so only numbers show that an argument is kept.
        if self.has_written:
            self.refuse_memory()
        formula, requirements = joined(paths)
        asks_for_types = self.surroundings.names("isinstance", "isscalar", "type", "hasattr")
        fillings = [0.7381, -1.417, *(probes(self.surroundings) if asks_for_types else ())]
        if any(self._differs(as_expr(formula), requirements, filling) for filling in fillings):
            raise ValueError("it treats signals and numbers differently, as `except` and isinstance can")
        return formula, requirements

    def _arguments(self, filling: float) -> list[Any]:
        """Of the signals' shapes: the defaults where they fit, and otherwise `filling`."""
        arguments = []
        for argument, signal in zip(self.host.signals, self.signals, strict=True):
            fits = _is_numeric(argument.default) and np.shape(argument.default) == signal.shape
            arguments.append(np.full(signal.shape, argument.default if fits else filling, float)[()])
        return arguments

    def _result(self, filling: float) -> Array | SimulationError:
        try:
            with np.errstate(all="ignore"):
                return self.host(*self._arguments(filling))
        except SimulationError as error:
            return error

    def _differs(self, formula: Expr, requirements: Mapping[str, Expr], filling: float) -> bool:
        """Whether tracing took another path through the function than numbers take."""
        called = self._result(filling)
        self._undo()
        if isinstance(called, SimulationError):
            return False  # The trial is outside its domain, or it uses a primitive such as latch().
        values: dict[Any, Any] = dict(zip(self.signals, self._arguments(filling), strict=True))
        computed, *holds = evaluate([formula, *requirements.values()], values)
        # Where one branch gives an array and another a number, that fills the array.
        fits = called.shape in (formula.shape, ())
        return not (fits and all(holds) and np.allclose(computed, called, equal_nan=True))

    def refuse_memory(self) -> None:
        if self.has_written or self.surroundings.may_be_written or self.surroundings.names("random"):
            calls = [partial(self._result, filling) for filling in probes(self.surroundings)]
            if memory := memory_of(calls, _are_same, self.surroundings):
                raise _Impure(memory)

    def shape(self) -> Shape:
        failures = []
        for filling in (1.0, 0.0):
            if isinstance(result := self._result(filling), SimulationError):
                failures.append(result)
            elif _are_same(result, self._result(filling)):
                return result.shape
            else:
                raise _Impure
        raise DiagramError(
            f"in a trial call to find its shape, {failures[0]}. "
            "If those arguments are at fault, declare the shape, as in Function(f, shape=())"
        ) from failures[0].__cause__


def _outcome(path: Path) -> Hashable:
    """A set compares formulas by identity, where == would build another formula."""
    return len(path.choices), bool(path.failure), frozenset([path.result])


def _formula_on(path: Path) -> Hashable:
    """None if the path is no longer there."""
    try:
        return _outcome(path.again())
    except Exception:
        return None


def _are_same(a: Array | SimulationError, b: Array | SimulationError) -> bool:
    if isinstance(a, SimulationError) or isinstance(b, SimulationError):
        return type(a) is type(b)
    return a.shape == b.shape and np.allclose(a, b, atol=0, equal_nan=True)
