"""Expressions as text. They are parsed, and evaluated by the walk below: Python never runs them."""

import ast
import functools
import operator
import types
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..compiler.arithmetic import cast, logical_not, where
from ..compiler.expr import Array, Expr, TraceError, as_expr
from ..compiler.interpreter import evaluate
from ..errors import DiagramError, suggest
from .functions import CONSTANTS, FUNCTIONS

LONGEST = 100_000

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: logical_not,
    ast.Invert: logical_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_STRUCTURES = (
    ast.BinOp,
    ast.UnaryOp,
    ast.BoolOp,
    ast.Compare,
    ast.IfExp,
    ast.Subscript,
    ast.Slice,
    ast.List,
    ast.Tuple,
)


def canonical(name: str) -> str:
    """A name as Python's parser spells it, which makes one letter of µ and μ."""
    return unicodedata.normalize("NFKC", name)


def _dotted(node: ast.AST) -> str | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


def _is_transpose(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "T"


class Expression:
    """The text of `line` from `start` to `stop`. Mistakes point at their column in the whole line."""

    def __init__(self, line: str, start: int = 0, stop: int | None = None) -> None:
        self.line, self.text = line, line[start:stop].strip()
        self.start = line.index(self.text, start)
        self.tree = self._parse()
        self.mentions: dict[str, ast.AST] = {}
        # These must be known before tracing, because they fix a shape.
        self.whole_names: set[str] = set()
        pending: list[tuple[ast.AST, bool]] = [(self.tree, False)]
        while pending:
            node, whole = pending.pop()
            if not _is_transpose(node) and (name := _dotted(node)):
                self.mentions.setdefault(name, node)
                self.whole_names.update([name] * whole)
            else:
                # A length is known even where the values are not.
                whole &= not (isinstance(node, ast.Call) and _dotted(node.func) == "len")
                pending += [(child, whole or fixes) for child, fixes in self._children(node)][::-1]

    def _parse(self) -> ast.expr:
        if len(self.text) > LONGEST:
            raise DiagramError(f"an expression may have up to {LONGEST} characters. Put long data in a file")
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.text.replace("\n", " ").replace("\r", " "), mode="eval").body
        except SyntaxError as error:
            raise self.error_at((error.offset or len(self.text) + 1) - 1, error.msg) from None
        except (RecursionError, MemoryError, ValueError):
            raise self.error_at(0, "this is too deeply nested, or not text") from None

    def _children(self, node: ast.AST) -> Iterator[tuple[ast.AST, bool]]:
        """The operands of a node, and whether each must be a whole number. Other syntax is refused."""
        match node:
            case ast.Constant(value=int() | float() | None | types.EllipsisType()):
                pass
            case ast.Call():
                function = FUNCTIONS.get(name := (_dotted(node.func) or "").removeprefix("np."))
                if function is None:
                    raise self.error(node, f"there is no function '{name}'. {suggest(name, FUNCTIONS)}")
                yield from ((arg, i in function.whole) for i, arg in enumerate(node.args))
                yield from ((keyword.value, True) for keyword in node.keywords)
            case ast.Attribute(attr="T"):
                yield node.value, False
            case _ if isinstance(node, _STRUCTURES):
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.expr):
                        yield child, isinstance(node, ast.Slice)
                    elif isinstance(child, ast.BitXor):
                        raise self.error(node, "write ** for a power, not ^")
                    elif type(child) not in _OPERATORS and not isinstance(child, ast.Load):
                        raise self.error(node, "this operator is not allowed in an expression")
            case _:
                raise self.error(node, "only numbers, names, operators and known functions are allowed")

    def error(self, node: ast.AST, problem: str) -> DiagramError:
        before = self.text.encode()[: getattr(node, "col_offset", 0)].decode(errors="ignore")
        return self.error_at(len(before), problem)

    def error_at(self, column: int, problem: str) -> DiagramError:
        return pointing(self.line, self.start + column, problem)

    def names_among(self, known: Iterable[str]) -> dict[str, str]:
        """Each name that is mentioned, and the known name that it means. Constants are left out."""
        by_spelling = {canonical(name): name for name in known}
        for name, node in self.mentions.items():
            if name not in by_spelling and name.removeprefix("np.") not in CONSTANTS:
                raise self.error(
                    node, f"'{name}' is not defined. {suggest(name, [*by_spelling.values(), *CONSTANTS])}"
                )
        return {name: by_spelling[name] for name in self.mentions if name in by_spelling}

    def evaluate(self, values: Mapping[str, Any]) -> Expr:
        """The traced value. `values` is keyed by the names as they are mentioned."""
        try:
            return as_expr(self._attempt(self.tree, lambda: as_expr(self._value(self.tree, values))))
        except RecursionError:
            raise self.error_at(0, "this is too deeply nested. Split it into named signals") from None

    def number(self, values: Mapping[str, Any]) -> Array:
        """The value itself, given numbers for the names."""
        given = {mention: as_expr(values[name]) for mention, name in self.names_among(values).items()}
        return evaluate([self.evaluate(given)], {})[0].astype(float)

    def _attempt(self, node: ast.AST, compute: Callable[[], Any]) -> Any:
        try:
            return compute()
        except DiagramError:
            raise
        except (TypeError, ValueError, IndexError, AttributeError, ArithmeticError, MemoryError) as error:
            raise self.error(node, str(error)) from None

    def _value(self, node: ast.AST, values: Mapping[str, Any]) -> Any:
        # Long sums lean left, so they are walked in a loop rather than by recursion.
        spine = []
        while isinstance(node, ast.BinOp):
            spine.append(node)
            node = node.left
        result = self._attempt(
            node, lambda: self._simple(node, lambda child: self._value(child, values), values)
        )
        for step in reversed(spine):
            right = self._value(step.right, values)
            result = self._attempt(step, functools.partial(_operate, step.op, result, right))
        return result

    def _simple(self, node: ast.AST, value: Callable[[ast.AST], Any], values: Mapping[str, Any]) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return as_expr(number if isinstance(number, bool) else float(number))
            case ast.Constant():
                return node.value
            case ast.Attribute(attr="T"):
                return as_expr(value(node.value)).T
            case ast.Name() | ast.Attribute():
                name = _dotted(node) or ""
                return values[name] if name in values else as_expr(CONSTANTS[name.removeprefix("np.")])
            case ast.UnaryOp():
                return _operate(node.op, value(node.operand))
            case ast.BoolOp():
                return functools.reduce(
                    _OPERATORS[type(node.op)], (cast(value(v), bool) for v in node.values)
                )
            case ast.Compare():
                sides = [value(side) for side in (node.left, *node.comparators)]
                tests = (_operate(op, *sides[i : i + 2]) for i, op in enumerate(node.ops))
                return functools.reduce(operator.and_, tests)
            case ast.IfExp():
                return where(value(node.test), value(node.body), value(node.orelse))
            case ast.List() | ast.Tuple():
                return tuple(map(value, node.elts))
            case ast.Slice():
                return slice(
                    *(bound and _whole(value(bound)) for bound in (node.lower, node.upper, node.step))
                )
            case ast.Subscript():
                key = value(node.slice)
                parts = key if isinstance(node.slice, ast.Tuple) else (key,)
                return as_expr(value(node.value))[tuple(map(_index, parts))]
        assert isinstance(node, ast.Call)
        name = (_dotted(node.func) or "").removeprefix("np.")
        call, whole = FUNCTIONS[name]
        args = [_whole(v) if i in whole else v for i, v in enumerate(map(value, node.args))]
        if name not in ("concatenate", "stack"):
            args = [as_expr(v) if isinstance(v, tuple) and i not in whole else v for i, v in enumerate(args)]
        return as_expr(call(*args, **{k.arg or "": _whole(value(k.value)) for k in node.keywords}))


def _operate(op: ast.AST, *operands: Any) -> Any:
    """A list is an array here, so + adds and does not join."""
    return _OPERATORS[type(op)](*(as_expr(x) if isinstance(x, tuple) else x for x in operands))


def _whole(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_whole, value))
    if not isinstance(value, Expr):
        return value
    if value.op != "constant" or value.shape or not float(value.attr).is_integer():
        raise TraceError("a length, axis or shift must be a whole number that is known before the run")
    return int(value.attr)


def _index(part: Any) -> Any:
    if isinstance(part, tuple):
        return as_expr(part)
    return _whole(part) if isinstance(part, Expr) and part.op == "constant" and not part.shape else part


def pointing(line: str, column: int, problem: str) -> DiagramError:
    """An error that shows the part of `line` around a column, with a caret under it."""
    first = max(column - 60, 0)
    shown = line[first : column + 40].replace("\t", " ")
    return DiagramError(f"column {column + 1}: {problem}\n    {shown}\n    {' ' * (column - first)}^")


parse = functools.lru_cache(maxsize=4096)(Expression)
