"""Expressions as text. They are parsed, and evaluated by a walk over the tree: Python never runs them."""

import ast
import functools
import keyword
import re
import types
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...compiler.expr import Array, Expr, as_expr
from ...errors import DiagramError, suggest
from ..quiet import caught_warnings
from .evaluation import OPERATORS, Evaluation, dotted
from .functions import CONSTANTS, FUNCTIONS, WHOLE_KEYWORDS, function_named

LONGEST = 100_000

KEYWORDS = {"if", "else", "and", "or", "not", "True", "False", "None"}
_OTHER_KEYWORDS = re.compile(rf"\b(?:{'|'.join(sorted(set(keyword.kwlist) - KEYWORDS))})\b")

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


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Each name, by its canonical spelling."""
    found: dict[str, str] = {}
    for name in names:
        if found.setdefault(canonical(name), name) != name:
            raise DiagramError(f"'{name}' and '{found[canonical(name)]}' read as one name. Rename one")
    return found


def _as_plain_name(word: re.Match[str]) -> str:
    """Python reads a full-width letter as the plain one, but sees no keyword. So lambda can be a name."""
    return chr(ord(word[0][0]) + 0xFEE0) + word[0][1:]


def _as_python(text: str) -> str:
    """One line for Python's parser, with every character in its column."""
    line = re.sub(r"#[^\r\n]*|\s", lambda found: " " * len(found[0]), text).replace("\N{MINUS SIGN}", "-")
    return _OTHER_KEYWORDS.sub(_as_plain_name, line)


def _is_transpose(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "T"


def _is_bitwise(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


class Expression:
    """The text of `line` from `start` to `stop`. Mistakes point at their column in the whole line."""

    def __init__(self, line: str, start: int = 0, stop: int | None = None) -> None:
        self.line, self.text = line, line[start:stop].strip()
        self.start = line.index(self.text, start)
        self._source = _as_python(self.text)
        self.tree = self._parse()
        if isinstance(self.tree, ast.Tuple) and self.text[0] + self.text[-1] != "()":
            raise self.error(self.tree, "write decimals with a point, and a list in brackets, as in [1, 5]")
        self.mentions: dict[str, ast.AST] = {}
        # These must be known before tracing, because they fix a shape.
        self.whole_names: set[str] = set()
        # These are needed for their values, and not only for their lengths.
        self.needed_names: set[str] = set()
        pending: list[tuple[ast.AST, bool, bool]] = [(self.tree, False, True)]
        while pending:
            node, whole, needed = pending.pop()
            if not _is_transpose(node) and (name := dotted(node)):
                self.mentions.setdefault(name, node)
                self.whole_names.update([name] * whole)
                self.needed_names.update([name] * needed)
            else:
                if isinstance(node, ast.Call) and dotted(node.func) == "len":
                    whole = needed = False
                pending += [(child, whole or fixes, needed) for child, fixes in self._children(node)][::-1]

    @property
    def is_switch(self) -> bool:
        """Whether the value can only be 0 or 1."""
        if isinstance(self.tree, ast.Call):
            return dotted(self.tree.func) == "swtch"
        return isinstance(self.tree, ast.Compare | ast.BoolOp)

    def _parse(self) -> ast.expr:
        if len(self.text) > LONGEST:
            raise DiagramError(f"an expression may have up to {LONGEST} characters. Put long data in a file")
        if not self.text:
            raise self.error_at(0, "a value is missing")
        try:
            # Python's parser warns of odd numbers, and is not safe in two threads at once.
            with caught_warnings():
                return ast.parse(self._source, mode="eval").body
        except SyntaxError as error:
            raise self.error_at((error.offset or len(self.text) + 1) - 1, error.msg) from None
        except (RecursionError, MemoryError, ValueError):
            raise self.error_at(0, "this is too long or too deeply nested. Name its parts") from None

    def _children(self, node: ast.AST) -> Iterator[tuple[ast.AST, bool]]:
        """The operands of a node, and whether each must be a whole number. Other syntax is refused."""
        match node:
            case ast.Constant(value=int() | float() | None | types.EllipsisType()):
                pass
            case ast.Call():
                name = function_named(written := dotted(node.func) or "")
                if name is None:
                    near = suggest(written.rpartition(".")[2], FUNCTIONS)
                    raise self.error(node, f"there is no function '{written}'. {near}")
                yield from ((arg, i in FUNCTIONS[name].whole) for i, arg in enumerate(node.args))
                yield from ((option.value, option.arg in WHOLE_KEYWORDS) for option in node.keywords)
            case ast.Attribute(attr="T"):
                yield node.value, False
            case ast.Compare() if any(map(_is_bitwise, (node.left, *node.comparators))):
                raise self.error(
                    node, "& and | bind before a comparison. Write `and` and `or`, or bracket each comparison"
                )
            case ast.List(elts=[only]) if self._lacks_commas(only):
                raise self.error(only, "put commas between the items, or for one item space it as in [a - b]")
            case _ if isinstance(node, _STRUCTURES):
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.expr):
                        yield child, isinstance(node, ast.Slice)
                    elif isinstance(child, ast.BitXor):
                        raise self.error(
                            node, "write ** for a power, not ^. For exclusive or, use logical_xor"
                        )
                    elif type(child) not in OPERATORS and not isinstance(child, ast.Load):
                        raise self.error(node, "this operator is not allowed in an expression")
            case _:
                raise self.error(node, "only numbers, names, operators and known functions are allowed")

    def _lacks_commas(self, item: ast.expr) -> bool:
        """MATLAB's [1 -2] has two numbers, and Python's has one."""
        if not isinstance(item, ast.BinOp):
            return False
        between = self._source.encode()[item.left.end_col_offset : item.right.col_offset]
        return between.endswith((b" -", b" +"))

    def error(self, node: ast.AST, problem: str) -> DiagramError:
        before = self._source.encode()[: getattr(node, "col_offset", 0)].decode(errors="ignore")
        return self.error_at(len(before), problem)

    def error_at(self, column: int, problem: str) -> DiagramError:
        return pointing(self.line, self.start + column, problem)

    def names_among(self, known: Iterable[str]) -> dict[str, str]:
        return self.names_in({canonical(name): name for name in known})

    def names_in(self, by_spelling: Mapping[str, str]) -> dict[str, str]:
        """Each name that is mentioned, and the known name that it means. Constants are left out."""
        for name, node in self.mentions.items():
            if name not in by_spelling and name.removeprefix("np.") not in CONSTANTS:
                raise self.error(
                    node, f"'{name}' is not defined. {suggest(name, [*by_spelling.values(), *CONSTANTS])}"
                )
        return {name: by_spelling[name] for name in self.mentions if name in by_spelling}

    def evaluate(self, values: Mapping[str, Any]) -> Expr:
        """The traced value. `values` is keyed by the names as they are mentioned."""
        return Evaluation(values, self.error).traced(self.tree)

    def number(self, values: Mapping[str, Any]) -> Array:
        """The value itself, given numbers for the names."""
        given = {mention: as_expr(values[name]) for mention, name in self.names_among(values).items()}
        return Evaluation(given, self.error).number(self.tree)


def pointing(line: str, column: int, problem: str) -> DiagramError:
    """An error that shows the part of `line` around a column, with a caret under it."""
    first = max(column - 60, 0)
    shown = line[first : column + 40].replace("\t", " ")
    return DiagramError(f"column {column + 1}: {problem}\n    {shown}\n    {' ' * (column - first)}^")


parse = functools.lru_cache(maxsize=4096)(Expression)
