"""Programs: statements that assign formulas to variables, and the functions that write them.

Python code writes a program by running inside `with written() as body`. A formula is evaluated
when its statement runs, so use `let` to keep a value from before a later assignment.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from .arithmetic import cast, without
from .expr import Array, Expr, Operand, Variable, as_expr, constant, is_constant, walk
from .movement import broadcast_leading, broadcast_to
from .rewrite import substitute

# A formula with more nodes than this is compiled once and called, rather than repeated at each use.
LARGEST_INLINED = 120


@dataclass(frozen=True, eq=False)
class Store:
    """target = value. A `fresh` store starts a new life of the target: no old value is wanted."""

    target: Variable
    value: Expr
    fresh: bool = False

    @property
    def formulas(self) -> tuple[Expr, ...]:
        return (self.value,)

    @property
    def targets(self) -> tuple[Variable, ...]:
        return (self.target,)

    def map(self, change: Callable[[Expr], Expr]) -> Store:
        return Store(self.target, change(self.value), self.fresh)


@dataclass(frozen=True, eq=False)
class Put:
    """Write `value` at `row`, clamped, along the target's row axis, where `mask` holds.

    `row` and `mask` are scalars or have the shape of `value`.
    """

    target: Variable
    value: Expr
    row: Expr
    mask: Expr

    @property
    def formulas(self) -> tuple[Expr, ...]:
        return self.value, self.row, self.mask

    @property
    def targets(self) -> tuple[Variable, ...]:
        return (self.target,)

    def map(self, change: Callable[[Expr], Expr]) -> Put:
        return Put(self.target, *map(change, self.formulas))


@dataclass(frozen=True, eq=False)
class Append:
    """For each true element of `mask`, add its flat position and its `values` to a log.

    `count` goes on rising when the log is full, so that the host can tell.
    """

    count: Variable
    positions: Variable
    columns: tuple[Variable, ...]
    mask: Expr
    values: tuple[Expr, ...]

    @property
    def formulas(self) -> tuple[Expr, ...]:
        return self.mask, *self.values

    @property
    def targets(self) -> tuple[Variable, ...]:
        return self.count, self.positions, *self.columns

    def map(self, change: Callable[[Expr], Expr]) -> Append:
        return replace(self, mask=change(self.mask), values=tuple(map(change, self.values)))


Effect: TypeAlias = Store | Put | Append


@dataclass(frozen=True, eq=False)
class Assign:
    """Effects whose formulas are all computed before any takes place."""

    effects: tuple[Effect, ...]

    @property
    def formulas(self) -> list[Expr]:
        return [formula for effect in self.effects for formula in effect.formulas]

    @property
    def is_in_place(self) -> bool:
        """Whether this only hands a variable to a routine that can update it where it lies."""
        if len(self.effects) != 1 or not isinstance(store := self.effects[0], Store):
            return False
        return (
            store.value.op == "routine" and store.value.attr.in_place and store.value.args[0] is store.target
        )

    @cached_property
    def nodes(self) -> list[Expr]:
        return walk(self.formulas)

    @cached_property
    def reads(self) -> list[Variable]:
        return [expr for expr in self.nodes if isinstance(expr, Variable)]

    @property
    def writes(self) -> list[Variable]:
        return [target for effect in self.effects for target in effect.targets]


@dataclass(frozen=True, eq=False)
class Branch:
    """Run `body` if `flag` holds, and if it `repeats`, for as long as it holds."""

    flag: Variable
    body: Body
    repeats: bool = False


@dataclass(frozen=True, eq=False)
class Call:
    """Run a body that several places share. Only its `results` outlive it."""

    body: Body
    results: tuple[Variable, ...]


@dataclass(frozen=True, eq=False)
class Host:
    """Call `function(frame, *arrays read)`, which returns the arrays to write."""

    function: Callable[..., Sequence[Array | float]]
    reads: tuple[Variable, ...]
    writes: tuple[Variable, ...]


Statement: TypeAlias = Assign | Branch | Call | Host
Body: TypeAlias = tuple[Statement, ...]


def statements_in(body: Iterable[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Branch | Call):
            yield from statements_in(statement.body)


def calls_host(body: Iterable[Statement]) -> bool:
    return any(isinstance(statement, Host) for statement in statements_in(body))


def variables_of(body: Iterable[Statement]) -> dict[Variable, None]:
    """Every variable that a body touches, in a repeatable order."""
    found: dict[Variable, None] = {}
    for statement in statements_in(body):
        if isinstance(statement, Branch):
            found[statement.flag] = None
        elif not isinstance(statement, Call):
            found.update(dict.fromkeys((*statement.reads, *statement.writes)))
    return found


@dataclass
class Draft:
    statements: list[Statement] = field(default_factory=list)

    @property
    def body(self) -> Body:
        return tuple(self.statements)


_draft: ContextVar[Draft] = ContextVar("draft")


@contextmanager
def written() -> Iterator[Draft]:
    draft = Draft()
    token = _draft.set(draft)
    try:
        yield draft
    finally:
        _draft.reset(token)


def emit(*statements: Statement) -> None:
    _draft.get().statements.extend(statements)


def assign(values: Mapping[Any, Any], *, fresh: bool = False) -> None:
    """Assign several variables, the keys of `values`, at once."""
    stores = [
        Store(v, broadcast_to(cast(value, v.kind), v.shape), fresh) for v, value in values.items() if v.size
    ]
    if stores:
        emit(Assign(tuple(stores)))


def discard(variables: Iterable[Variable]) -> None:
    """Say that nothing needs their present values, so that the stores which gave those can be dropped."""
    assign(dict.fromkeys(variables, 0))


def let(value: Operand, name: str = "local") -> Variable:
    """A new variable that holds the present value of a formula."""
    expr = as_expr(value)
    variable = Variable(name, expr.shape, expr.kind)
    assign({variable: expr}, fresh=True)
    return variable


def put(target: Variable, row: Expr, value: Operand, mask: Operand = True) -> None:
    """`row` and `mask` are scalars, or have the shape of the axes before the target's row axis."""
    assert target.row_axis is not None
    shape = without(target.shape, target.row_axis)
    row, mask = (broadcast_leading(x, shape) if x.shape else x for x in (cast(row, int), cast(mask, bool)))
    emit(Assign((Put(target, broadcast_to(cast(value, target.kind), shape), row, mask),)))


@contextmanager
def if_(condition: Operand) -> Iterator[None]:
    holds = cast(condition, bool)
    with written() as draft:
        yield
    if is_constant(holds, True):
        emit(*draft.body)
    elif draft.statements and not is_constant(holds, False):
        emit(Branch(let(holds, "flag"), draft.body))


@contextmanager
def while_(condition: Expr) -> Iterator[None]:
    flag = let(condition, "flag")
    with written() as draft:
        yield
        assign({flag: condition}, fresh=True)
    emit(Branch(flag, draft.body, repeats=True))


@contextmanager
def for_(count: int) -> Iterator[Expr]:
    index = let(constant(0, int), "index")
    with while_(index < count):
        yield index
        assign({index: index + 1})


class Function:
    """Formulas to evaluate at several values of their `parameters`."""

    def __init__(self, parameters: Sequence[Variable], formulas: Sequence[Expr]) -> None:
        self.parameters, self.formulas = parameters, formulas
        self.call: Call | None = None
        nodes = [expr for expr in walk(formulas) if expr.args]
        # A root becomes a whole search.
        if len(nodes) > LARGEST_INLINED or any(expr.op == "root" for expr in nodes):
            self.arguments = [Variable(p.name, p.shape, p.kind) for p in parameters]
            with written() as draft:
                results = self._inline(self.arguments)
            self.call = Call(draft.body, tuple(results))

    def __call__(self, *arguments: Expr) -> list[Variable]:
        if self.call is None:
            return self._inline(arguments)
        assign(dict(zip(self.arguments, arguments, strict=True)), fresh=True)
        emit(self.call)
        return [let(result) for result in self.call.results]

    def _inline(self, arguments: Sequence[Expr]) -> list[Variable]:
        pairs = zip(self.parameters, arguments, strict=True)
        values = substitute(self.formulas, {p: broadcast_to(argument, p.shape) for p, argument in pairs})
        results = [Variable("result", value.shape, value.kind) for value in values]
        assign(dict(zip(results, values, strict=True)), fresh=True)
        return results
