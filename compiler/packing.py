"""Turns many scalar formulas of one form into a single formula over vectors.

A diagram of a thousand scalar blocks then compiles and runs almost as if it had been written with copies.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import chain, groupby

from .arithmetic import ELEMENTWISE, elementwise
from .expr import Expr, Role, Variable, constant
from .layout import Parts
from .movement import broadcast_to, join, take_rows
from .native.maths import FUNCTIONS
from .passes import Programs, map_bodies
from .program import Assign, Body, Effect, Store, statements_in
from .rewrite import remake

FEWEST_PACKED = 8


def pack_scalars(programs: Programs, apart: Collection[Variable]) -> tuple[dict[str, Body], Parts]:
    """Also returns the variables that have become elements of vectors. Those in `apart` never do."""
    packer = _Packer(apart)
    for statement in statements_in(chain(*programs.values())):
        if isinstance(statement, Assign):
            packer.pack_states(statement)

    def change(body: Body) -> Body:
        return tuple(packer.packed(s) if isinstance(s, Assign) else s for s in body)

    programs = map_bodies(programs, change)
    return programs, {v: (pack, (i,)) for pack, own in packer.packs.items() for i, v in enumerate(own)}


def _vector_behind(expr: Expr) -> Expr | None:
    return expr.args[0] if expr.op == "view" and not expr.shape and expr.args[0].ndim == 1 else None


def _alike(nodes: Sequence[Expr]) -> list[list[Expr]]:
    """Groups of nodes that have one form. A group reads only earlier groups."""
    forms: dict[Hashable, int] = {}
    form_of: dict[Expr, int] = {}
    height: dict[Expr, int] = {}
    groups: dict[int, list[Expr]] = defaultdict(list)
    for expr in nodes:
        height[expr] = 1 + max(map(height.__getitem__, expr.args), default=0)
        form: Hashable = height[expr], expr.kind, id(_vector_behind(expr))
        if expr.op in ELEMENTWISE and not expr.shape:
            form = expr.op, expr.attr, *map(form_of.__getitem__, expr.args)
        form_of[expr] = forms.setdefault(form, len(forms))
        groups[form_of[expr]].append(expr)
    return sorted(groups.values(), key=lambda group: height[group[0]])


def _gathered(scalars: Sequence[Expr]) -> Expr:
    """A vector of `scalars`. Those that are elements of vectors are moved in bulk."""
    if all(scalar.op == "constant" for scalar in scalars):
        return constant([scalar.attr for scalar in scalars], scalars[0].kind)
    places = [(s, 0) if (v := _vector_behind(s)) is None else (v, s.attr.offsets[0]) for s in scalars]
    runs = [
        [place for _, place in run]
        for _, run in groupby(enumerate(places), lambda pair: (id(pair[1][0]), pair[1][1] - pair[0]))
    ]
    sources = {source: None for source, _ in places}
    if len(runs) <= len(sources) + len(scalars) // FEWEST_PACKED:
        starts = ((run[0][0], run[0][1], len(run)) for run in runs)
        return join([source[i : i + length] if source.shape else source for source, i, length in starts], 0)
    offsets, size = {}, 0
    for source in sources:
        offsets[source], size = size, size + source.size
    return take_rows(join(list(sources), 0), constant([offsets[source] + i for source, i in places], int))


class _Packer:
    def __init__(self, apart: Collection[Variable]) -> None:
        self.apart = apart
        self.packs: dict[Variable, list[Variable]] = {}
        # Each packed variable as an element of its vector.
        self.in_pack: dict[Expr, Expr] = {}

    def _pack(self, scalars: Iterable[Expr], role: Role, fewest: int) -> None:
        """Put side by side those of `scalars` that are loose variables of this role."""
        loose = [
            scalar
            for scalar in dict.fromkeys(scalars)
            if isinstance(scalar, Variable) and scalar.role is role
            if scalar not in self.in_pack and scalar not in self.apart
        ]
        if len(loose) >= fewest:
            pack = Variable("pack", (len(loose),), loose[0].kind, role)
            self.packs[pack] = loose
            self.in_pack.update(zip(loose, pack, strict=True))

    def pack_states(self, statement: Assign) -> None:
        """States that take their values from one vector, as after a solver's step, stay in a vector."""
        by_source: dict[Expr, list[Variable]] = defaultdict(list)
        for effect in statement.effects:
            if isinstance(effect, Store) and (source := _vector_behind(effect.value)) is not None:
                by_source[source].append(effect.target)
        for states in by_source.values():
            self._pack(states, Role.STATE, FEWEST_PACKED)

    def packed(self, statement: Assign) -> Assign:
        # A packed state is never read or written alone, or the order of its reads and writes would be lost.
        touched = (*statement.reads, *statement.writes)
        done: dict[Expr, Expr] = {
            v: self.in_pack[v] for v in touched if v.role is Role.STATE and v in self.in_pack
        }
        groups = _alike(statement.nodes)
        if not done and not any(self._gains(group, {}) for group in groups):
            return statement
        for group in groups:
            if self._gains(group, done):
                columns = zip(*(expr.args for expr in group), strict=True)
                operands = [self._operand([done[arg] for arg in column]) for column in columns]
                vector = elementwise(group[0].op, operands, group[0].kind, group[0].attr)
                done.update(zip(group, broadcast_to(vector, (len(group),)), strict=True))
            else:
                left = (expr for expr in group if expr not in done)
                done.update((expr, _remade(expr, [done[arg] for arg in expr.args])) for expr in left)
        return self._storing_packs([effect.map(done.__getitem__) for effect in statement.effects])

    def _storing_packs(self, effects: list[Effect]) -> Assign:
        new = {e.target: e.value for e in effects if isinstance(e, Store) and e.target in self.in_pack}
        stores = [
            Store(pack, _gathered([new.get(scalar, self.in_pack[scalar]) for scalar in scalars]))
            for pack, scalars in self.packs.items()
            if not new.keys().isdisjoint(scalars)
        ]
        return Assign((*stores, *(effect for effect in effects if effect.targets[0] not in new)))

    def _gains(self, group: list[Expr], done: dict[Expr, Expr]) -> bool:
        """Moving scalars into a vector costs as much as a light operation on them."""
        first, last = group[0], group[-1]
        if len(group) < FEWEST_PACKED or first.shape or first.op not in ELEMENTWISE:
            return False
        differing = (done.get(a, a) for a, b in zip(first.args, last.args, strict=True) if a is not b)
        return first.op in FUNCTIONS or any(_vector_behind(arg) is not None for arg in differing)

    def _operand(self, scalars: list[Expr]) -> Expr:
        if all(scalar is scalars[0] for scalar in scalars):
            return scalars[0]
        self._pack(scalars, Role.PARAMETER, 2)
        return _gathered([self.in_pack.get(scalar, scalar) for scalar in scalars])


def _remade(expr: Expr, args: list[Expr]) -> Expr:
    if all(new is old for new, old in zip(args, expr.args, strict=True)):
        return expr
    if expr.op == "assemble" and expr.ndim == 1 and len(args) == expr.size:
        by_position = {place.offsets[0]: arg for place, arg in zip(expr.attr, args, strict=True)}
        return _gathered([by_position[i].reshape(()) for i in range(expr.size)])
    return remake(expr, args)
