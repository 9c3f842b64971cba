"""Works out the tree of an expression, whose syntax has been checked, as a traced formula."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from ...compiler.arithmetic import apply, cast, logical_not, where
from ...compiler.expr import Array, Expr, TraceError, as_expr, walk
from ...compiler.interpreter import evaluate
from ...compiler.routines.sparse import SparseMatrix
from ...errors import DiagramError
from ..memory import check_fits
from .functions import CONSTANTS, FUNCTIONS, WHOLE_KEYWORDS, function_named

# How many numbers an expression may work out while it is read, before any run.
MOST_WORK = 10**8
_ONLY_PRODUCTS = "a sparse matrix can only stand before @. Scale the product instead, as in g * (W @ x)"
# Marks the test of an operand of &, | or ~, which must be 0 or 1.
BIT = "bit"
NO_BITS = (
    "&, | and ~ take conditions, or signals that are sure to be 0 or 1, and do not mask bits. "
    "For logic, write `and`, `or` and `not`, or on ports np.logical_and. Bit k of x is x // 2**k % 2"
)
# An index this close below a whole number has only been rounded down, as 0.3 / 0.1 is.
INDEX_SLACK = 1e-9


def are_bits(x: Expr) -> Expr:
    """NaN passes, since it is reported where it arises."""
    return (x == 0) | (x == 1) | (x != x)


def _bit(x: Expr) -> Expr:
    if x.op == "constant" and not are_bits(x).attr.all():
        raise TraceError(NO_BITS)
    return x if x.kind is bool else apply("not_equal", cast(x, float), 0, attr=BIT)


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.BitAnd: lambda a, b: _bit(a) & _bit(b),
    ast.BitOr: lambda a, b: _bit(a) | _bit(b),
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: logical_not,
    ast.Invert: lambda x: logical_not(_bit(x)),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def dotted(node: ast.AST) -> str | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


class Evaluation:
    """`error` makes the error that points at a node."""

    def __init__(self, values: Mapping[str, Any], error: Callable[[ast.AST, str], DiagramError]) -> None:
        self.values, self.error = values, error
        self.work = 0

    def traced(self, tree: ast.AST) -> Expr:
        try:
            value = self._value(tree)
        except RecursionError:
            raise self.error(tree, "this is too deeply nested. Split it into named parts") from None
        formula: Expr = self._attempt(tree, _array, value)
        return formula

    def number(self, tree: ast.AST) -> Array:
        formula = self.traced(tree)
        self._spend(tree, sum(step.size for step in walk([formula]) if step.op != "constant"))
        if any(step.op in ("latch", "when", "delayed") for step in walk([formula])):
            raise self.error(tree, "latch, when and delayed have no value before the run")
        number: Array = self._attempt(tree, lambda: evaluate([formula], {})[0].astype(float))
        return number

    def _spend(self, node: ast.AST, numbers: int) -> None:
        self.work += numbers
        if self.work > MOST_WORK:
            raise self.error(node, f"this works out over {MOST_WORK:,} numbers. Put large arrays in a file")

    def _attempt(self, node: ast.AST, compute: Callable[..., Any], *operands: Any, **keywords: Any) -> Any:
        try:
            result = compute(*operands, **keywords)
            if isinstance(result, Expr) and result.shape:
                if not result.size:
                    raise ValueError(f"this has the shape {result.shape}, and so holds no number")
                check_fits(f"an array of shape {result.shape}", 8 * result.size, "Make it smaller")
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
            raise self.error(node, str(error)) from None
        except MemoryError:
            raise self.error(node, "this needs more memory than there is") from None
        if isinstance(result, Expr) and result.op == "constant":
            self._spend(node, result.size)
        return result

    def _value(self, node: ast.AST) -> Any:
        # Long sums lean left, so they are walked in a loop rather than by recursion.
        spine = []
        while isinstance(node, ast.BinOp):
            spine.append(node)
            node = node.left
        result = self._term(node)
        for step in reversed(spine):
            result = self._attempt(step, _operate, step.op, result, self._value(step.right))
        return result

    def _term(self, node: ast.AST) -> Any:
        value, attempt = self._value, functools.partial(self._attempt, node)
        match node:
            case ast.Constant(value=int() | float() as number):
                return attempt(lambda: as_expr(number if isinstance(number, bool) else float(number)))
            case ast.Constant():
                return node.value
            case ast.Attribute(attr="T"):
                return attempt(lambda matrix: _array(matrix).T, value(node.value))
            case ast.Name() | ast.Attribute():
                name = dotted(node) or ""
                return (
                    self.values[name] if name in self.values else as_expr(CONSTANTS[name.removeprefix("np.")])
                )
            case ast.UnaryOp():
                return attempt(_operate, node.op, value(node.operand))
            case ast.BoolOp():
                truths = [attempt(cast, value(operand), bool) for operand in node.values]
                return attempt(functools.reduce, OPERATORS[type(node.op)], truths)
            case ast.Compare():
                sides = [value(side) for side in (node.left, *node.comparators)]
                tests = [attempt(_operate, op, *sides[i : i + 2]) for i, op in enumerate(node.ops)]
                return attempt(functools.reduce, operator.and_, tests)
            case ast.IfExp():
                parts = [attempt(_array, value(part)) for part in (node.test, node.body, node.orelse)]
                return attempt(where, *parts)
            case ast.List() | ast.Tuple():
                return tuple(map(value, node.elts))
            case ast.Slice():
                return slice(
                    *(end and attempt(_whole, value(end)) for end in (node.lower, node.upper, node.step))
                )
            case ast.Subscript():
                key = value(node.slice)
                return attempt(
                    _indexed, value(node.value), key if isinstance(node.slice, ast.Tuple) else (key,)
                )
        assert isinstance(node, ast.Call)
        keywords = {keyword.arg or "**": value(keyword.value) for keyword in node.keywords}
        return attempt(_called, function_named(dotted(node.func) or ""), [*map(value, node.args)], keywords)


def _array(value: Any) -> Expr:
    """A list is an array here, so + adds and does not join."""
    if isinstance(value, tuple):
        if not value:
            raise ValueError("a list needs at least one number")
        items = [_array(item) for item in value]
        if any(isinstance(item, tuple) for item in value) and len({item.shape for item in items}) > 1:
            raise ValueError("the rows of a nested list must have equal lengths")
        # A list of plain numbers stays a constant, so that it can index or fix a shape.
        is_plain = all(item.op == "constant" and item.shape == items[0].shape for item in items)
        return as_expr([item.attr for item in items] if is_plain and items[0].size < 10_000 else items)
    if not isinstance(value, Expr):
        raise TraceError(_ONLY_PRODUCTS if isinstance(value, SparseMatrix) else f"{value} is not a number")
    return value


def _operate(op: ast.AST, *operands: Any) -> Any:
    if isinstance(op, ast.MatMult) and isinstance(operands[0], SparseMatrix):
        return operands[0] @ _array(operands[1])
    return OPERATORS[type(op)](*map(_array, operands))


def _called(name: str, operands: list[Any], keywords: dict[str, Any]) -> Expr:
    call, whole, fractions = FUNCTIONS[name]

    def prepared(value: Any, is_whole: bool) -> Any:
        if is_whole or value is None:
            return _known(_array(value)) if fractions else _whole(value)
        takes_list = isinstance(value, tuple) and name in ("concatenate", "stack")
        return tuple(map(_array, value)) if takes_list else _array(value)

    args = [prepared(value, i in whole) for i, value in enumerate(operands)]
    named = {key: prepared(value, key in WHOLE_KEYWORDS) for key, value in keywords.items()}
    try:
        return as_expr(call(*args, **named))
    except TypeError as error:
        if "argument" not in str(error):
            raise
        raise TypeError(f"{name} cannot take these arguments") from None


def _known(value: Expr) -> float:
    steps = walk([value])
    is_known = not value.shape and all(s.op not in ("variable", "latch", "when", "delayed") for s in steps)
    if not is_known or sum(step.size for step in steps) > MOST_WORK // 100:
        raise TraceError("a length, axis or shift must be one number that is known before the run")
    return float(evaluate([value], {})[0])


def _whole(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_whole, value))
    if not isinstance(value, Expr):
        return value
    if not (number := _known(value)).is_integer() or abs(number) > 2**53:
        raise TraceError(f"a length, axis or index must be a whole number, not {number:.17g}")
    return int(number)


def _indexed(array: Any, parts: tuple[Any, ...]) -> Any:
    def index(part: Any) -> Any:
        part = _array(part) if isinstance(part, tuple) else part
        if not isinstance(part, Expr):
            return part
        if part.op == "constant":
            return part if part.shape else _whole(part)
        return part + INDEX_SLACK if part.kind is float else part

    return _array(array)[tuple(map(index, parts))]
