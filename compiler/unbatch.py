"""The reverse of batching: the formulas for one copy, where copies do not interact."""

from collections import defaultdict
from collections.abc import Sequence

from .arithmetic import dot, elementwise, reduce, without
from .expr import Expr, Role, Variable, walk
from .movement import Map, assemble, broadcast_to, take, view
from .rewrite import inherit_origin

# A node, and the axis along which the copies lie in it. None means that they share it.
Use = tuple[Expr, int | None]


class Coupled(Exception):
    """One copy reads another."""


def unbatch(roots: Sequence[Expr], count: int) -> tuple[list[Expr], dict[Variable, tuple[Expr, int]]]:
    """Drop the first axis of every root whose first axis has length `count`.

    Also returns, for each new variable, the leaf and the axis along which that is dealt out.
    """
    uses = [(root, _copy_axis(root, count)) for root in roots]
    order = walk(roots)
    wanted: dict[Expr, dict[int | None, None]] = defaultdict(dict)
    for root, axis in uses:
        wanted[root][axis] = None
    operands: dict[tuple[int, int | None], list[Use]] = {}
    for expr in reversed(order):
        for axis in wanted[expr]:
            operands[id(expr), axis] = _operand_uses(expr, axis, count)
            for arg, arg_axis in operands[id(expr), axis]:
                wanted[arg][arg_axis] = None

    dealt: dict[Variable, tuple[Expr, int]] = {}
    single: dict[tuple[int, int | None], Expr] = {}
    for expr in order:
        for axis in wanted[expr]:
            if axis is None:
                single[id(expr), axis] = expr
            elif expr.args:
                used = operands[id(expr), axis]
                new = _dropped(expr, axis, [single[id(a), i] for a, i in used], [i for _, i in used])
                single[id(expr), axis] = inherit_origin(new, expr.origin)
            else:
                shape = without(expr.shape, axis)
                leaf = (
                    expr if isinstance(expr, Variable) else Variable("table", (), expr.kind, Role.PARAMETER)
                )
                single[id(expr), axis] = variable = leaf.reshaped(shape)
                dealt[variable] = expr, axis
    return [single[id(root), axis] for root, axis in uses], dealt


def _copy_axis(expr: Expr, count: int) -> int | None:
    return 0 if expr.shape[:1] == (count,) else None


def _operand_uses(expr: Expr, axis: int | None, count: int) -> list[Use]:
    if isinstance(expr, Variable) and expr.role is not Role.PARAMETER and axis != _copy_axis(expr, count):
        raise Coupled
    if axis is None or not expr.args:
        return [(arg, None) for arg in expr.args]
    first = expr.args[0]
    match expr.op:
        case "view":
            return [(first, _whole_axis(expr.attr, axis, first, count))]
        case "take":
            index = expr.args[1]
            return [
                (first, _whole_axis(expr.attr[0], axis, first, count)),
                (index, axis if index.shape else None),
            ]
        case "assemble":
            return [
                (p, _part_axis(m, axis, p, expr, count)) for p, m in zip(expr.args, expr.attr, strict=True)
            ]
        case "reduce" | "dot":
            return [(arg, axis + (axis >= expr.attr[1])) for arg in expr.args]
        case "routine":
            if axis >= len(expr.attr.copies(expr)):
                raise Coupled
            pairs = zip(expr.args, expr.attr.ranks, strict=True)
            return [(arg, axis if arg.ndim > rank else None) for arg, rank in pairs]
    return [(arg, axis if arg.shape else None) for arg in expr.args]


def _whole_axis(part: Map, axis: int, whole: Expr, count: int) -> int | None:
    """The axis of the whole that `axis` of the part runs along, from end to end and alone."""
    followers = [a for a, row in enumerate(part.steps) if row[axis]]
    if not followers:
        return None
    row = part.steps[followers[0]]
    if len(followers) > 1 or whole.shape[followers[0]] != count or row[axis] != 1 or sum(map(abs, row)) != 1:
        raise Coupled
    return followers[0]


def _part_axis(place: Map, axis: int, piece: Expr, whole: Expr, count: int) -> int:
    for candidate, step in enumerate(place.steps[axis]):
        if step and piece.shape[candidate] == count and _whole_axis(place, candidate, whole, count) == axis:
            return candidate
    raise Coupled


def _narrowed(part: Map, whole_axis: int | None, part_axis: int) -> Map:
    kept = [a for a in range(len(part.offsets)) if a != whole_axis]
    return Map(tuple(part.offsets[a] for a in kept), tuple(without(part.steps[a], part_axis) for a in kept))


def _dropped(expr: Expr, axis: int, args: list[Expr], axes: list[int | None]) -> Expr:
    shape = without(expr.shape, axis)

    def moved(other: int) -> int:
        return other - (axes[0] is not None and axes[0] < other)

    match expr.op:
        case "view":
            return view(args[0], _narrowed(expr.attr, axes[0], axis), shape)
        case "take":
            return take(args[0], args[1], _narrowed(expr.attr[0], axes[0], axis), moved(expr.attr[1]), shape)
        case "assemble":
            return assemble(
                args, [_narrowed(m, axis, a or 0) for m, a in zip(expr.attr, axes, strict=True)], shape
            )
        case "reduce":
            return reduce(expr.attr[0], args[0], moved(expr.attr[1]))
        case "dot":
            return dot(args[0], args[1], moved(expr.attr[1]))
        case "routine":
            result: Expr = expr.attr(*args)
            return result
    return broadcast_to(elementwise(expr.op, args, expr.kind, expr.attr), shape)
