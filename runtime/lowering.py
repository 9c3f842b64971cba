"""Passes that arrange a whole model for running."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from ..compiler.arithmetic import CORNER, SMOOTH, apply, multiply_add
from ..compiler.derivative import is_flat
from ..compiler.expr import Expr, Role, Variable, walk
from ..compiler.movement import broadcast_to, unspread
from ..compiler.rewrite import Rewriter, inherit_origin, remake
from ..compiler.routines.panels import panel_product
from ..compiler.routines.spikes import spike_product
from ..compiler.unbatch import Coupled, unbatch
from ..graph.assembly.events import vanishing
from ..graph.model import Model, is_static
from ..graph.rules import Kind

# The leaf of the whole model that a variable of one copy takes its value from, and the axis of the copies.
Dealing = dict[Variable, tuple[Expr, int]]

_TERMS = ("add", "subtract", "multiply", "negative", "divide", "where", "view")


def static_nodes(formulas: list[Expr]) -> set[Expr]:
    static: set[Expr] = set()
    for expr in walk(formulas):
        if expr.role is Role.PARAMETER if isinstance(expr, Variable) else static.issuperset(expr.args):
            static.add(expr)
    return static


def calls_python(nodes: Iterable[Expr]) -> bool:
    return any(expr.op == "routine" and expr.attr.on_host for expr in nodes)


def ignore_corners(model: Model) -> Model:
    """For a fixed step, which would follow a steep piece of a table far past its end if it held on to it."""

    def visit(_: Expr, expr: Expr) -> Expr:
        return apply(expr.op, *expr.args, attr=SMOOTH) if expr.attr is CORNER else expr

    has_corners = any(expr.attr is CORNER for expr in walk(model.formulas))
    return model.rewritten(Rewriter(visit=visit)) if has_corners else model


def specialise_products(model: Model) -> Model:
    """Rearrange each fixed matrix for what it multiplies: events, or a dense vector."""
    if not any(expr.op in ("dot", "routine") for expr in walk(model.formulas)):
        return model
    pulses = set[Expr](model.pulses)

    def is_event(x: Expr) -> bool:
        return x in vanishing([x], pulses)

    def visit(old: Expr, new: Expr) -> Expr:
        if new.op not in ("dot", "routine"):
            return new
        special = panel_product(spike_product(new, is_event, is_static), is_static)
        inherit_origin(special.args[0] if special.op == "view" else special, old.origin)
        return special

    return model.rewritten(Rewriter(visit=visit))


def tighten_derivatives(model: Model) -> Model:
    """In the terms of derivatives, multiply by a parameter's reciprocal, and fuse products with sums."""
    rates = [rule.value for rule in model.of(Kind.DERIVATIVE)]
    static, terms, order = static_nodes(rates), set(rates), walk(rates)
    # Only where nothing but sums and products follow: a comparison could tell the two forms apart.
    for expr in reversed(order):
        if expr in terms and expr.op in _TERMS:
            terms.update(expr.args[expr.op == "where" :])
    # What a function also reads keeps its one form, or x + abs(x) would no longer cancel.
    shared = [arg for e in order if e.op not in _TERMS and not is_flat(e) and e in terms for arg in e.args]
    terms -= set(walk(shared))
    changed: dict[Expr, Expr] = {}
    for expr in order:
        if expr in terms and expr.op in _TERMS and expr not in static:
            args = [changed.get(arg, arg) for arg in expr.args]
            changed[expr] = inherit_origin(_tightened(expr, args, static), expr.origin)
    rules = (r.map(lambda e: changed.get(e, e)) if r.kind is Kind.DERIVATIVE else r for r in model.rules)
    return model.with_rules(rules)


def _tightened(expr: Expr, args: list[Expr], static: set[Expr]) -> Expr:
    if expr.op == "divide" and expr.args[1] in static:
        return args[0] * inherit_origin(1 / args[1], expr.origin)
    if expr.op == "add":
        for product, other in (args, args[::-1]):
            if product.op == "multiply" and product not in static:
                return broadcast_to(multiply_add(product.args[0], product.args[1], other), expr.shape)
    return remake(expr, args)


def hoist_static(model: Model) -> tuple[Model, dict[Variable, Expr]]:
    """Whatever depends on parameters alone becomes a parameter, which the host computes."""
    formulas = [operand for rule in model.rules if rule.kind is not Kind.INITIAL for operand in rule.operands]
    static = static_nodes(formulas)
    used = [*formulas, *(arg for expr in walk(formulas, static) for arg in expr.args)]
    derived: dict[Expr, Variable] = {}
    for expr in used:
        source = expr.args[0] if expr.op == "view" else expr
        if expr in static and source.args and source not in derived:
            derived[source] = Variable("derived", source.shape, source.kind, Role.PARAMETER)
            derived[source].origin = source.origin
    rewrite = Rewriter(derived)
    rules = (rule.map(rewrite) for rule in model.rules if rule.kind is not Kind.INITIAL)
    return model.with_rules(rules), {variable: formula for formula, variable in derived.items()}


def split_copies(model: Model, *, is_fixed: bool, fewest: float) -> tuple[Model, int, Dealing] | None:
    """The model of one copy and the number of copies, if there are many and they do not interact."""
    states = [r.target for r in model.of(Kind.DERIVATIVE, Kind.NEXT, Kind.HOLD, Kind.RESET) if r.target.shape]
    count = max(states, key=lambda state: state.size).shape[0] if states else 0
    if count < fewest:
        return None
    # Under a fixed step, every copy lands on the jumps of every other.
    jumps = (unspread(rule.value) for rule in model.of(Kind.JUMP))
    if is_fixed and (model.of(Kind.DELAY, Kind.QUEUE) or any(time.shape for time in jumps)):
        return None
    try:
        singles, dealing = unbatch(model.formulas, count)
    except Coupled:
        return None
    remaining = iter(singles)
    rules = [replace(rule, operands=tuple(islice(remaining, len(rule.operands)))) for rule in model.rules]
    return model.with_rules(rules), count, dealing
