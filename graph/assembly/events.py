"""Finds which signals are events, and checks that they are used as events."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from ...compiler.expr import Expr, Role, Variable, dependents, variables_in, walk
from ...compiler.rewrite import Rewriter
from ...compiler.routines.sparse import Product
from ...errors import DiagramError
from ..model import Model
from ..rates import resolve_rates
from ..rules import Kind, Rule
from .samplers import with_events_kept

_ZERO_IF_ALL_ARE = (
    *("add", "subtract", "negative", "absolute", "to_float", "view", "assemble", "reduce"),
    *("maximum", "minimum", "bitwise_or", "bitwise_xor", "not_equal", "sqrt", "tanh"),
)
_ZERO_IF_ONE_IS = ("multiply", "dot", "bitwise_and")


def vanishing(formulas: Iterable[Expr], pulses: Collection[Expr]) -> set[Expr]:
    """The nodes that are zero whenever all `pulses` are."""
    zero: set[Expr] = set()
    for expr in walk(formulas):
        args = [arg in zero for arg in expr.args]
        is_zero = expr in pulses or (expr.op == "constant" and not expr.attr.any())
        if is_zero or (any(args) and _vanishes(expr, args)):
            zero.add(expr)
    return zero


def _vanishes(expr: Expr, args: list[bool]) -> bool:
    if expr.op in ("divide", "take", "history"):
        return args[0]
    if expr.op == "where":
        # A computed index gives NaN where it is out of range, which is a fault and no signal.
        is_index = expr.args[2].op == "constant" and np.isnan(expr.args[2].attr).all()
        return args[1] if is_index else args[2] and (args[0] or args[1])
    if expr.op == "less":
        return args[0] and args[1]
    return (
        all(args)
        if expr.op in _ZERO_IF_ALL_ARE
        else expr.op in _ZERO_IF_ONE_IS or isinstance(expr.attr, Product)
    )


def _follow_samples(model: Model) -> Model:
    """An event at a tick comes before that tick's outputs, so that it can restart their blocks. But
    whatever weighs it by a sampled signal must see the new sample, so that gets a second, later pulse."""
    emits = model.of(Kind.EMIT)
    if not emits:
        return model
    late = {rule.target: Variable(f"{rule.target.name} late", rule.target.shape) for rule in emits}
    holders = [rule.target for rule in model.of(Kind.HOLD)]
    sampled, postpone = dependents(model.formulas, holders), Rewriter(late)

    def weighs_by_sample(rule: Rule) -> bool:
        reads = rule.operands if rule.kind is Kind.OUTPUT else rule.operands[1:]
        kinds = (Kind.RESET, Kind.QUEUE, Kind.OUTPUT, Kind.WHEN, Kind.LATCH)
        return rule.kind in kinds and not sampled.isdisjoint(reads)

    rules = [rule.map(postpone) if weighs_by_sample(rule) else rule for rule in model.rules]
    used = set(variables_in(operand for rule in rules for operand in rule.operands))
    for rule in emits:
        if (pulse := late[rule.target]) in used:
            pulse.origin = rule.target.origin
            sent = Variable(f"{pulse.name} sent", rule.memory.shape, bool, Role.STATE)
            rules.append(replace(rule, operands=(pulse, sent, rule.value)))
    return model.with_rules(rules)


def _touched_and_zero(model: Model) -> tuple[set[Expr], set[Expr]]:
    formulas, pulses = model.formulas, set[Expr](model.pulses)
    return dependents(formulas, pulses), vanishing(formulas, pulses)


def resolve_events(model: Model) -> Model:
    model = _queue_delayed_events(resolve_rates(model))
    if model.pulses and model.of(Kind.HOLD, Kind.NEXT, Kind.EMIT):
        touched, zero = _touched_and_zero(model)
        model = _follow_samples(with_events_kept(model, touched & zero))
    touched, zero = _touched_and_zero(model)
    for rule in model.rules:
        if rule.kind is Kind.DERIVATIVE and rule.value in touched:
            raise DiagramError(
                f"block '{rule.owner}': an event reaches the derivative of '{rule.name}', "
                "but it lasts no time. Receive it with `on`, or pass it through a synapse"
            )
        if rule.kind is Kind.DELAY and rule.input in touched:
            raise DiagramError(
                f"block '{rule.owner}': its input mixes events with a signal. Delay them apart"
            )
        if rule.kind is Kind.RESET and rule.event not in zero:
            raise DiagramError(
                f"{rule.owner}.{rule.name}: needs an event, but is wired from a signal. "
                'For an event as a signal goes from 0 to 1, use Crossing(level=0.5, direction="rising"). '
                "For regular events, use a Clock. In equations, a condition goes after `when`, not `on`"
            )
    return replace(model, events={name for name, f in model.ports.items() if f in touched and f in zero})


def _queue_delayed_events(model: Model) -> Model:
    """A delay whose input is an event keeps a queue of arrivals instead of a history."""
    delays = model.of(Kind.DELAY)
    if not delays or not model.pulses:
        return model
    inputs = {rule.target: rule.input for rule in delays}
    readers = defaultdict[Expr, list[Variable]](list)
    for slot, formula in inputs.items():
        for variable in variables_in([formula]):
            readers[variable].append(slot)
    # Delays may feed each other in a ring, so start from all that events can reach, and strike out.
    reached, pending = set[Expr](model.pulses), model.pulses
    while pending:
        more = set(readers[pending.pop()]) - reached
        reached |= more
        pending += more
    pending = list(inputs)
    while pending:
        slot = pending.pop()
        if slot in reached and inputs[slot] not in vanishing([inputs[slot]], reached):
            reached.remove(slot)
            pending += readers[slot]
    if not any(rule.target in reached for rule in delays):
        return model
    rewrite = Rewriter(visit=lambda _, e: e.args[0] if e.op == "history" and e.args[0] in reached else e)
    rules = [
        replace(r, kind=Kind.QUEUE) if r.kind is Kind.DELAY and r.target in reached else r
        for r in model.rules
    ]
    return model.with_rules(rules).rewritten(rewrite)
