"""Refuses a value for each row that would be broadcast along the columns, as it can be in a square array."""

from collections.abc import Mapping

from ...compiler.arithmetic import is_elementwise
from ...compiler.expr import Expr, Shape, walk
from ...compiler.movement import broadcast_leading, broadcast_to
from ...errors import DiagramError
from ..declarations import Input
from ..feeds import Pick
from ..netlist import Netlist, Part
from .shapes import Shaped, all_feeds
from .trace import Trace


def check_rows(netlist: Netlist, shaped: Mapping[str, Shaped]) -> None:
    # For each output that has one value for each row, the block that read the rows, and a row's shape.
    rows: dict[tuple[str | None, str], tuple[str, Shape]] = {}
    for path, part in netlist.parts.items():
        own = shaped[path]
        for name in part.block.input_names if part.copies + own.copies and not part.block.whole else ():
            if name in own.trace.given and (row := own.trace.given[name].shape):
                rows |= {(path, port): (path, row) for port, y in own.trace.outputs.items() if not y.shape}
    count = 0
    while count < (count := len(rows)):
        for path, part in netlist.parts.items():
            for name, feed in all_feeds(part):
                shape, found = shaped[path].fed[name], rows.get((feed.path, feed.name))
                if not found or not shape or any(isinstance(step, Pick) for step in feed.route):
                    continue
                if _lands_on_columns(part, shaped[path], name, found[1]):
                    raise DiagramError(
                        f"{path}.{name}: gets a value for each row from block '{found[0]}', but would spread "
                        "each down a column. To keep it on its row, pass it through reshape(x, (-1, 1)). "
                        f"For one value over all the rows, give '{found[0]}' its inputs through np.ravel(x)"
                    )
                for port, y in shaped[path].trace.outputs.items():
                    if shaped[path].copies + y.shape == shape and _is_by_element(part, name):
                        rows.setdefault((path, port), found)


def _is_by_element(part: Part, name: str) -> bool:
    return getattr(part.block.declared[name], "rank", 0) == 0


def _lands_on_columns(part: Part, own: Shaped, name: str, row: Shape) -> bool:
    shape = own.fed[name]
    whole = shape + row
    if whole[-len(shape) :] != shape or not _is_by_element(part, name):
        return False
    if not part.block.whole:
        return own.copies == whole
    is_input = isinstance(part.block.declared[name], Input)
    return (
        is_input and part.block.has_users_formulas and _is_broadcast(own.trace, own.trace.given[name], whole)
    )


def _is_broadcast(trace: Trace, given: Expr, whole: Shape) -> bool:
    """Whether equations combine `given` with an array of that shape, and nowhere turn it into a column."""
    nodes = walk([*trace.outputs.values(), *(operand for rule in trace.rules for operand in rule.operands)])
    if given.shape != whole[: given.ndim] or broadcast_leading(given, whole) in set(nodes):
        return False
    alike, spread = {given}, {broadcast_to(given, whole)}
    for expr in filter(is_elementwise, nodes):
        if expr.shape == given.shape and not alike.isdisjoint(expr.args):
            alike.add(expr)
            spread.add(broadcast_to(expr, whole))
        elif not spread.isdisjoint(expr.args) and any(a.shape and a.op != "view" for a in expr.args):
            return True
    return False
