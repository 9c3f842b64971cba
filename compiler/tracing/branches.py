"""Traces Python's `if`: code runs once for each way through its branches, and `where` joins the results."""

from __future__ import annotations

import dis
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, NoReturn

from ..arithmetic import cast, where
from ..expr import Expr, TraceError, Tracer, constant, tracing
from .dtypes import as_numpy
from .stand_ins import twin
from .surroundings import is_users
from .values import Formatted

MOST_PATHS = 128
# Over all paths. Code that does more, in long loops, would take longer to compile than to call.
MOST_OPERATIONS = 50_000

Choices = Sequence[tuple[Expr, bool]]


class Unrepeatable(TraceError):
    def __init__(self) -> None:
        super().__init__("it takes other branches each time that it is run")


class _Abandoned(BaseException):
    """Ends a run, past any `except Exception` in the user's code."""


@dataclass
class Path(Tracer):
    """One run of some code, which makes the choices in `plan` and then finds each condition true."""

    code: Callable[[], Any]
    plan: Choices = ()
    may_branch: bool = True
    choices: dict[Expr, bool] = field(default_factory=dict)
    requirements: dict[str, Expr] = field(default_factory=dict)
    operations: int = 0
    result: Any = None
    error: Exception | None = None
    # What could not be traced, even if the code caught that and went on.
    refusal: TraceError | None = None

    def again(self) -> Path:
        return Path(self.code, list(self.choices.items()), self.may_branch).follow()

    def follow(self) -> Path:
        try:
            with tracing(self):
                self.result = self.code()
        except _Abandoned:
            assert self.refusal
        except Exception as error:
            self.refusal = None if isinstance(self.refusal, Formatted) else self.refusal
            if not self.refusal and not (self.choices and _is_meant(error)):
                raise
            self.error = error
        if self.refusal:
            raise self.refusal
        if len(self.choices) < len(self.plan):
            raise Unrepeatable
        return self

    def call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        *,
        is_operator: bool,
    ) -> Any:
        self.operations += 1
        if self.may_branch and self.operations > MOST_OPERATIONS:
            self._abandon(_too_long())
        try:
            with tracing(None):
                return as_numpy(function, args, keywords, is_operator=is_operator)
        except TraceError as error:
            self.refuse(error)
            raise

    def decide(self, signal: Expr) -> bool:
        if signal.size != 1:
            raise ValueError(
                f"the truth of a signal of shape {signal.shape} is unclear. Use np.where, any or all"
            )
        with tracing(None):
            condition = cast(signal, bool).reshape(())
        if condition.op == "constant":
            return bool(condition.attr)
        if condition not in self.choices:
            depth = len(self.choices)
            if not self.may_branch or depth >= MOST_PATHS:
                self._abandon(_too_many())
            planned, choice = self.plan[depth] if depth < len(self.plan) else (condition, True)
            if planned is not condition:
                self._abandon(Unrepeatable())
            self.choices[condition] = choice
        return self.choices[condition]

    def require(self, message: str, condition: Expr) -> None:
        with tracing(None):
            self.requirements[message] = cast(condition, bool) & self.requirements.get(message, True)

    def refuse(self, error: TraceError) -> None:
        if self.refusal is None or isinstance(self.refusal, Formatted):
            self.refusal = error

    def _abandon(self, error: TraceError) -> NoReturn:
        self.refusal = error
        raise _Abandoned

    @property
    def failure(self) -> str | None:
        """What goes wrong on this path, in words."""
        if self.error:
            return f"its code raises {self.error!r}"
        return "its code returns nothing" if self.result is None and self.choices else None


def _too_many() -> TraceError:
    return TraceError(
        f"it has over {MOST_PATHS} ways through its branches, as a loop that a signal ends has. Use np.where"
    )


def _too_long() -> TraceError:
    return TraceError(f"it takes over {MOST_OPERATIONS:,} operations. Work on whole arrays")


def _is_meant(error: Exception) -> bool:
    """Whether numbers would meet the same error: a `raise` or `assert`, or a name that no branch set."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    assert last
    frame = last.tb_frame
    is_raised = dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_users(frame.f_globals.get("__name__")) and (is_raised or isinstance(error, UnboundLocalError))


def explored(
    function: Callable[..., Any], run: Callable[[Any], Any], after_each: Callable[[], object] = lambda: None
) -> list[Path]:
    """Every path through `run(function)`. Unless it is plain NumPy, the function's twin takes its place."""
    try:
        return [Path(partial(run, function), may_branch=False).follow()]
    except TraceError:
        pass
    finally:
        after_each()
    return _paths_through(partial(run, twin(function)), after_each)


def _paths_through(code: Callable[[], Any], after_each: Callable[[], object]) -> list[Path]:
    """Depth first, with true before false."""
    paths: list[Path] = []
    plans: list[Choices] = [()]
    while plans:
        try:
            paths.append(path := Path(code, plans.pop()).follow())
        finally:
            after_each()
        made = list(path.choices.items())
        plans += [[*made[:i], (made[i][0], False)] for i in range(len(path.plan), len(made))]
        if len(paths) + len(plans) > MOST_PATHS:
            raise _too_many()
        if sum(path.operations for path in paths) > MOST_OPERATIONS:
            raise _too_long()
    if all(path.failure for path in paths):
        raise next((path.error for path in paths if path.error), TraceError("it returns nothing"))
    return paths


def joined(paths: Sequence[Path]) -> tuple[Any, dict[str, Expr]]:
    """The result, and what must hold for no path to fail. One that fails takes its neighbour's result."""
    return _joined([(list(path.choices), path) for path in paths], 0)


def _joined(paths: list[tuple[list[Expr], Path]], depth: int) -> tuple[Any, dict[str, Expr]]:
    conditions, first = paths[0]
    if len(paths) == 1:
        return first.result, {first.failure: constant(False)} if first.failure else first.requirements
    condition = conditions[depth]
    (yes, if_yes), (no, if_no) = (
        _joined(list(side), depth + 1) for _, side in groupby(paths, lambda path: path[1].choices[condition])
    )
    requirements = {
        key: where(condition, if_yes.get(key, True), if_no.get(key, True)) for key in if_yes | if_no
    }
    return no if yes is None else yes if no is None else _either(condition, yes, no), requirements


def _either(condition: Expr, yes: Any, no: Any) -> Any:
    """`where`, through dicts and lists."""
    if isinstance(yes, Mapping) and isinstance(no, Mapping):
        if odd := yes.keys() ^ no.keys():
            raise TraceError(f"only some of its branches give '{min(odd)}'. Give the same keys in each")
        return {key: _either(condition, value, no[key]) for key, value in yes.items()}
    if isinstance(yes, list | tuple) and isinstance(no, list | tuple) and len(yes) == len(no):
        return [_either(condition, *pair) for pair in zip(yes, no, strict=True)]
    if isinstance(yes, str) and yes == no:
        return yes
    return where(condition, cast(yes, float), cast(no, float))
