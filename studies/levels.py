"""Rounding to levels has no slope, so a derivative through it would cut the signal's path."""

from collections.abc import Sequence

import numpy as np

from ..compiler.arithmetic import ROUNDINGS, apply
from ..compiler.derivative import tangents
from ..compiler.expr import Expr, Variable, constant, dependents, walk
from ..compiler.rewrite import Rewriter
from ..compiler.roots import root
from ..graph.model import Model


def through_quantisers(model: Model, formulas: Sequence[Expr]) -> list[Expr]:
    """The same values, but a Quantiser has the slope 1. No other block of the library rounds to nearest."""

    def visit(old: Expr, new: Expr) -> Expr:
        if old.op == new.op == "rint" and old.origin not in model.users_origins:
            # Every float is a multiple of the smallest, so this adds 0 with the slope 1.
            return new + apply("fmod", new.args[0], np.finfo(float).smallest_subnormal)
        if new.op == "root" and new is not old:
            residual, _, guess, unknown = new.args
            assert isinstance(unknown, Variable)
            return root(residual, unknown, guess)
        return new

    return list(map(Rewriter(visit=visit), formulas))


def cut_by_rounding(model: Model, formulas: Sequence[Expr], unknowns: Sequence[Variable]) -> str | None:
    """The origin of a user's formula that rounds a signal on its way. Its intended slope is unknown."""
    nodes = walk(formulas)
    moving = dependents(formulas, [*unknowns, *(node.args[3] for node in nodes if node.op == "root")])
    for node in nodes:
        if node.op in ROUNDINGS and node in moving and node.origin in model.users_origins:
            carries = tangents(node.args, dict.fromkeys((n for n in moving if not n.args), constant(1)))[0]
            if carries is not None and any(rate is not None for rate in tangents(formulas, {node: carries})):
                return node.origin
    return None
