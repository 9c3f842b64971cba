"""How many copies, or members of a sweep, run side by side in one tile."""

import math
from collections.abc import Iterable

from ..compiler.expr import Expr, Role, Variable, variables_in, walk
from ..compiler.layout import WORD, round_up
from ..compiler.movement import row_tables
from ..compiler.native.jit import vector_width
from ..graph.model import Model
from ..graph.rules import Kind
from .lowering import Dealing

# A tile of copies on a common grid should have about this many bytes, to stay in the nearest cache.
TILE_BYTES = 40_000
# However many tiles there are, a port buffers no more values of its copies than this.
MOST_BUFFERED = 2**21
# Fewer copies than these run as one system.
FEWEST_SPLIT = {"fixed": 256, "adaptive": 24}
# A member of a sweep with this many numbers in its state fills the vectors by itself.
LARGEST_IN_LANES = 256
# A lane with fewer numbers than these leaves the processor waiting, so a tile takes that many vectors.
TWO_VECTORS_BELOW = {"fixed": 80, "adaptive": 32}
FOUR_VECTORS_BELOW = 40
WIDEST_VECTOR = 8


def in_use(model: Model, recorded: Iterable[str]) -> list[Expr]:
    """The nodes that a run computes: not those of ports and events that nothing reads."""
    acting = (rule for rule in model.rules if rule.kind not in (Kind.OUTPUT, Kind.WHEN))
    formulas = [*(f for rule in acting for f in rule.operands), *(model.ports[port] for port in recorded)]
    read = set(variables_in(formulas))
    return walk(
        [*formulas, *(f for rule in model.of(Kind.WHEN) if rule.target in read for f in rule.operands)]
    )


def lanes_in_tile(
    model: Model, copies: int, dealing: Dealing, engine: str, *, is_swept: bool, is_fixed: bool
) -> int | None:
    """None if a member is too large. Threads and recording have no say in it, and so none in results."""
    nodes = in_use(model, ())
    leaves = [expr for expr in nodes if isinstance(expr, Variable)]
    # Of a table, only a row at a time has to be in the cache.
    rows = {table: table.shape[axis] for table, axis in row_tables(nodes).items()}
    own = (v for v in leaves if v in dealing or (is_swept and v.role is Role.STATE))
    lane_size = sum(v.size // rows.get(v, 1) for v in own)
    if copies == 1 and lane_size >= LARGEST_IN_LANES:
        return None
    if engine == "numpy" and not is_swept:
        return copies
    if is_fixed and copies > 1:
        tiles = round_up(math.ceil(copies * max(lane_size, 1) * WORD / TILE_BYTES), 2)
        return round_up(math.ceil(copies / tiles), WIDEST_VECTOR)
    if is_fixed and lane_size < FOUR_VECTORS_BELOW:
        return 4 * vector_width()
    return vector_width() * (2 if lane_size < TWO_VECTORS_BELOW["fixed" if is_fixed else "adaptive"] else 1)
