"""Systems of equations as formulas: `root` stands for a solution that Newton's method finds."""

import numpy as np

from .arithmetic import dot, elementwise, is_finite, maximum, minimum, where
from .derivative import is_flat, jacobian, or_zero, tangents
from .expr import Expr, Variable, constant, walk
from .program import assign, if_, let, while_
from .rewrite import Rewriter, inherit_origin, remake, substitute
from .routines.dense import solve

MOST_ITERATIONS = 4000
# A search that has been set back this often is stuck in a hollow, and starts again somewhere else.
MOST_SETBACKS, STARTS, FIRST_LEAP = 100, 20, 1e-3
# A step is negligible beside its unknown, and a residual beside its terms.
TOLERANCE, ROUNDING = 1e-12, 2 * float(np.finfo(float).eps)


def root(residual: Expr, unknown: Variable, guess: Expr) -> Expr:
    """The value of `unknown` that makes `residual` zero, or NaN. Leading axes are separate systems."""
    step = -solve(jacobian(residual, unknown), residual[..., None])[..., 0]
    return elementwise("root", [residual, step, guess, unknown], float)


def _terms_of(formula: Expr, unknown: Expr) -> Expr:
    """The size of the numbers whose rounding reaches `formula`, in its own units."""
    terms = {unknown: abs(unknown)}
    for expr in walk([formula]):
        moving = [i for i, arg in enumerate(expr.args) if arg in terms]
        if not moving or is_flat(expr):
            continue
        operands = [
            arg if arg.op == "constant" else Variable("operand", arg.shape, arg.kind) for arg in expr.args
        ]
        alone, total = remake(expr, operands), abs(expr)
        for i in moving:
            if expr.op == "dot":
                total += dot(terms[expr.args[i]], abs(expr.args[1 - i]), expr.attr[1])
            else:
                passed = or_zero(tangents([alone], {operands[i]: terms[expr.args[i]]})[0], expr)
                total += abs(Rewriter(dict(zip(operands, expr.args, strict=True)))(passed))
        terms[expr] = total
    return _finite_or(terms.get(formula, formula), 0)


def _finite_or(x: Expr, otherwise: float) -> Expr:
    return where(is_finite(x), x, otherwise)


def _all(flags: Expr) -> Expr:
    return flags.all(-1, keepdims=True)


def _largest(sizes: Expr) -> Expr:
    return sizes.max(-1, keepdims=True)


def find_root(expr: Expr) -> Expr:
    """Write the search for a `root` node."""
    search = _Search(expr)
    with while_(~(search.solved | (search.starts > 2 * STARTS)).all() & (search.count < MOST_ITERATIONS)):
        search.iterate()
    return let(inherit_origin(where(search.solved, search.trial, np.nan), expr.origin))


class _Search:
    """`lowest` is the residual at the `best` trial. A search `is_fresh` while it has none."""

    def __init__(self, expr: Expr) -> None:
        self.residual, self.step, guess, self.unknown = expr.args
        self.zeros = zeros = constant(np.zeros(self.unknown.shape))
        systems = constant(np.zeros((*self.unknown.shape[:-1], 1)))
        self.first = let(guess + zeros)
        self.trial, self.best, self.lowest = let(self.first, "trial"), let(self.first), let(zeros + np.inf)
        self.solved, self.count, self.is_plain = let(systems != 0), let(0.0), let(True)
        self.is_fresh, self.setbacks, self.starts = let(systems == 0), let(systems), let(systems)
        self.leap, self.damping = let(systems + FIRST_LEAP), let(systems + 1)
        self.weights, self.unit = let(zeros), let(zeros)

    def _at_trial(self, *formulas: Expr) -> list[Expr]:
        return [let(formula + self.zeros) for formula in substitute(formulas, {self.unknown: self.trial})]

    def iterate(self) -> None:
        """Whole steps cost least, and are taken for as long as each lowers the residual."""
        trial, (residual, step) = self.trial, self._at_trial(self.residual, self.step)
        # An infinite slope gives a step of 0, however large the residual.
        usable = _all(is_finite(step) & ((step != 0) | (residual == 0)))
        tiny = usable & _all(abs(step) <= TOLERANCE * abs(trial))
        falls = usable & (_largest(abs(residual)) < _largest(self.lowest))
        # A guess that is good already stays as it is, so that a switch that reads it cannot change its mind.
        polished = where(tiny & (self.count == 0), trial, trial + step)
        assign({self.is_plain: self.is_plain & (self.solved | tiny | falls).all()})
        with if_(self.is_plain):
            assign(
                {trial: where(self.solved, trial, polished), self.solved: self.solved | tiny}
                | {self.best: trial, self.lowest: abs(residual), self.is_fresh: False}
            )
        with if_(~self.is_plain):
            self._with_care(residual, step, tiny, where(tiny, polished, trial))
        assign({self.count: self.count + 1})

    def _with_care(self, residual: Expr, step: Expr, tiny: Expr, answer: Expr) -> None:
        """A step that does not lower the residual is halved.

        Each residual is judged against its own terms, so the units of the unknowns make no difference.
        """
        trial, starts, setbacks = self.trial, self.starts, self.setbacks
        (terms,) = self._at_trial(_terms_of(self.residual, self.unknown))
        excess, weights = maximum(abs(residual) - ROUNDING * terms, 0), maximum(self.weights, terms)
        size, least = (_largest(where(e == 0, 0, e / weights)) for e in (excess, self.lowest))
        usable = _all(is_finite(step)) & (~_all(step == 0) | _all(excess == 0))
        better = (self.is_fresh | (size < least)) & usable
        stalled = _all(abs(residual) <= TOLERANCE * terms) & ~better & (setbacks >= 8)
        # Far enough off, even y = y + 1 holds to rounding, but it has no slope there.
        done = tiny | ((_all(excess == 0) | stalled) & (usable | (starts == 0)))
        # A guess where the slope is zero or undefined gives no step either. Try ever further either side:
        # on the scale of the guess and the residual, and if that says too little, on that of 1.
        stuck = ~better & (self.is_fresh | (setbacks >= MOST_SETBACKS))
        unit = where(starts == 0, abs(self.first) + _finite_or(abs(residual), 0), self.unit)
        elsewhere = self.first + where(starts < STARTS, unit, 1 + abs(self.first)) * self.leap
        retreat, bolder = where(stuck, elsewhere, (trial + self.best) / 2), minimum(2 * self.damping, 1)
        onward = where(done, answer, where(better, trial + bolder * step, retreat))
        assign(
            {
                trial: where(self.solved, trial, onward),
                self.best: where(better, trial, self.best),
                self.lowest: where(better, excess, self.lowest),
                self.weights: where(stuck, 0, weights),
                self.unit: unit,
                self.is_fresh: stuck,
                setbacks: where(stuck, 0, where(better, setbacks, setbacks + 1)),
                self.damping: where(stuck, 1, where(better, bolder, self.damping / 2)),
                starts: where(stuck, starts + 1, starts),
                self.leap: where(stuck, where(starts == STARTS - 1, FIRST_LEAP, -3 * self.leap), self.leap),
                self.solved: self.solved | (done & (starts <= 2 * STARTS)),
            }
        )
