"""Writes out short arrays element by element.

A tile of copies then needs only a loop over its lanes. A small system no longer waits for numbers to cross
a vector, as they do in each sum and shift. A short state becomes a variable for each element.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import chain

import numpy as np

from .arithmetic import AS_WRITTEN, ELEMENTWISE, FLOAT_FUNCTIONS, IDENTITIES, elementwise
from .expr import Expr, Role, Shape, Variable, constant, dependents, walk
from .layout import Parts
from .movement import Map, assemble
from .native.code import power_of_two
from .passes import Programs, expand, map_bodies
from .program import Assign, Body, Call, Effect, Statement, Store, calls_host, statements_in, variables_of
from .rewrite import inherit_origin

# The most elements in an array that is written out.
LONGEST = 8
# The most terms in its sums. Outside a tile they must be few enough for registers of any width.
MOST_TERMS_IN_TILE, MOST_TERMS = 36, 16
# Beyond this many operations on elements, a whole program is quicker on vectors.
MOST_OPERATIONS = 80

# Functions cost far more one by one. The factors of a solver's step are grouped, and so rounded, by shape.
_ONLY_AS_VECTORS = {*FLOAT_FUNCTIONS, "multiply_add"} - {"absolute"}

Sum = Callable[[str, list[list[Expr]]], Expr]


def unroll_tile(programs: Programs, varying: set[Variable]) -> tuple[Programs, Parts]:
    """States that the lanes may come to share stay whole."""
    variables = [v for v in _short_variables(programs) if v.role is Role.LOCAL or v in varying]
    return _unrolled(programs, variables, MOST_TERMS_IN_TILE, _in_turn)


def unroll_small(programs: Programs) -> tuple[Programs, Parts]:
    """Only if the whole program gains: it is light, and its states go through a sum or a shift."""
    if not (variables := _short_variables(programs)) or calls_host(chain(*programs.values())):
        return programs, {}
    formulas = [formula for s in _statements(programs) if isinstance(s, Assign) for formula in s.formulas]
    moved, nodes = dependents(formulas, variables), [e for e in walk(formulas) if e.kind is float]
    crossing = [expr for expr in nodes if expr.op in ("reduce", "dot", "assemble")]
    arithmetic = [expr for expr in nodes if expr.op in ELEMENTWISE and expr.shape]
    operations = sum(e.size for e in arithmetic) + sum(2 * e.args[0].size for e in crossing)
    if (
        moved.isdisjoint(crossing)
        or operations > MOST_OPERATIONS
        or not all(_is_short(expr, MOST_TERMS) for expr in (*crossing, *arithmetic))
        or any(expr.op in _ONLY_AS_VECTORS for expr in arithmetic)
    ):
        return programs, {}
    return _unrolled(programs, variables, MOST_TERMS, _as_tree)


def _statements(programs: Programs) -> Iterable[Statement]:
    return statements_in(chain(*programs.values()))


def _short_variables(programs: Programs) -> list[Variable]:
    results = {result for s in _statements(programs) if isinstance(s, Call) for result in s.results}
    return [
        variable
        for variable in variables_of(chain(*programs.values()))
        if 1 < variable.size <= LONGEST and variable.role in (Role.STATE, Role.LOCAL)
        if variable.row_axis is None and variable not in results
    ]


def _is_short(expr: Expr, most_terms: int) -> bool:
    if expr.op in ("reduce", "dot"):
        return expr.size <= LONGEST and expr.args[0].size <= most_terms
    return 1 < expr.size <= LONGEST and (expr.op in ELEMENTWISE or expr.op == "assemble")


def _unrolled(
    programs: Programs, variables: list[Variable], most_terms: int, total: Sum
) -> tuple[Programs, Parts]:
    elements: dict[Expr, dict[Shape, Variable]] = {
        v: {index: v.reshaped(()) for index in np.ndindex(v.shape)} for v in variables
    }

    def written_out(old: Expr, new: Expr) -> Expr:
        """Indexing the result gives an element's own formula, so the array is built only if it is needed."""
        indices = list(np.ndindex(new.shape))
        pieces = [
            elements[new][index]
            if new in elements
            else inherit_origin(_element(new, index, total), old.origin)
            for index in indices
        ]
        return assemble(pieces, [Map(index, ((),) * new.ndim) for index in indices], new.shape)

    def apart(effect: Effect) -> list[Effect]:
        if isinstance(effect, Store) and effect.target in elements:
            return [Store(v, effect.value[i], effect.fresh) for i, v in elements[effect.target].items()]
        return [effect]

    def store_apart(body: Body) -> Body:
        return tuple(Assign((*chain(*map(apart, s.effects)),)) if isinstance(s, Assign) else s for s in body)

    programs = expand(programs, lambda expr: expr in elements or _is_short(expr, most_terms), written_out)
    states = (variable for variable in variables if variable.role is Role.STATE)
    return map_bodies(programs, store_apart), {e: (v, i) for v in states for i, e in elements[v].items()}


def _element(expr: Expr, index: Shape, total: Sum) -> Expr:
    if expr.op == "assemble":
        wanted = np.ravel_multi_index(index, expr.shape)
        return next(
            piece[tuple(found)]
            for piece, place in zip(expr.args, expr.attr, strict=True)
            for found in np.argwhere(place.positions(expr.shape, piece.shape) == wanted)
        )
    if expr.op in ELEMENTWISE:
        return elementwise(
            expr.op, [arg[index] if arg.shape else arg for arg in expr.args], expr.kind, expr.attr
        )
    op, axis = expr.attr
    positions = ((*index[:axis], k, *index[axis:]) for k in range(expr.args[0].shape[axis]))
    return total(op, [[arg[position] for arg in expr.args] for position in positions])


# A term is a value, or the two factors of a product. These give just the bits that vectors would, down to
# the sign of a zero.


def _in_turn(op: str, terms: list[list[Expr]]) -> Expr:
    def grown(total: Expr, term: list[Expr]) -> Expr:
        if len(term) == 2:
            return elementwise("multiply_add", [*term, total], float, AS_WRITTEN)
        return elementwise(op, [total, *term], total.kind, AS_WRITTEN if op == "add" else None)

    return reduce(grown, terms, constant(IDENTITIES[op]))


def _as_tree(op: str, terms: list[list[Expr]]) -> Expr:
    values = [term[0] * term[1] if len(term) == 2 else term[0] for term in terms]
    if op == "add" and len(values) < power_of_two(len(values)):
        values.append(constant(0))
    while len(values) > 1:
        half = power_of_two(len(values)) // 2
        pairs = zip(values, values[half:], strict=False)
        paired = [elementwise(op, pair, pair[0].kind, AS_WRITTEN) for pair in pairs]
        values = paired + values[len(paired) : half]
    return values[0]
