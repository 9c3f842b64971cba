"""Events at the inputs of sampled blocks. Those that come between ticks add up until the next one."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from ...compiler.arithmetic import where
from ...compiler.expr import Expr, Role, Variable, constant, variables_in
from ...compiler.movement import broadcast_to
from ...compiler.rewrite import Rewriter, substitute
from ..model import Model
from ..rules import Kind, Rule, block_origin

_AT_TICKS = (Kind.HOLD, Kind.NEXT, Kind.EMIT)


def with_events_kept(model: Model, events: Collection[Expr]) -> Model:
    """`events` are the nodes that read a pulse, and are zero without it."""
    # The clock at whose ticks alone a pulse comes, if there is one.
    clocks = {
        rule.target: None if rule.kind is Kind.QUEUE else rule.clock
        for rule in model.of(Kind.WHEN, Kind.EMIT, Kind.QUEUE)
    }
    by_block = defaultdict[tuple[str, int], list[Rule]](list)
    for rule in model.of(*_AT_TICKS):
        by_block[rule.owner, rule.clock or 0].append(rule)
    changed: dict[Rule, Rule] = {}
    added, silence = list[Rule](), model.silence
    for (owner, clock), rules in by_block.items():
        totals: dict[Expr, Expr] = {}
        for event in _arriving((rule.value for rule in rules), events, block_origin(owner)):
            if all(clocks.get(variable, clock) == clock for variable in variables_in([event])):
                continue
            # With no origin, it may be missing from a checkpoint.
            name = f"{owner}.events since the tick {len(totals) + 1}"
            kept = Variable(name, event.shape, event.kind, Role.STATE)
            none = broadcast_to(constant(0, event.kind), event.shape)
            # Muting the pulses, and not their result, spares a product with them at each tick.
            ticks = model.clocks[clock].ticks(model.now)
            muted = {v: where(ticks, silence[v], v) for v in variables_in([event]) if v in silence}
            (between,) = substitute([event], muted)
            totals[event] = _sum(kept, event)
            added += [
                Rule(Kind.RESET, name, (kept, between, _sum(kept, between)), owner, clock),
                Rule(Kind.NEXT, name, (kept, none), owner, clock),
            ]
        if totals:
            rewrite = Rewriter(totals)
            changed |= {rule: rule.map(rewrite) for rule in rules}
    return model.with_rules([*(changed.get(rule, rule) for rule in model.rules), *added])


def _arriving(formulas: Iterable[Expr], events: Collection[Expr], origin: str) -> list[Expr]:
    """The events that other blocks bring to these formulas, in the last form in which they are events."""
    pending, seen, found = list(formulas), set[Expr](), []
    while pending:
        if (expr := pending.pop()) not in seen:
            seen.add(expr)
            if expr in events and expr.origin not in (origin, None):
                found.append(expr)
            else:
                pending += expr.args
    return found


def _sum(kept: Expr, event: Expr) -> Expr:
    return kept | event if event.kind is bool else kept + event
