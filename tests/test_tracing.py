"""What users write in their own blocks means what it means in NumPy, or is refused."""

import copy
import operator
import warnings
import zlib
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blockwire as bw
from blockwire.compiler.expr import OVERLOADS, Expr, TraceError, Variable, as_expr
from blockwire.compiler.interpreter import evaluate
from blockwire.compiler.tracing.branches import Path
from blockwire.compiler.tracing.values import Traced

ODD = [0.0, -0.0, 1, -1, 0.5, 2.5, -3, np.inf, -np.inf, np.nan]
# Each way in which a user's code comes by an array that is not of floats.
KINDS = {
    "float": lambda x: x,
    "bool": lambda x: x > 0,
    "counted": lambda x: np.where(x > 0.7, 3, np.where(x < -0.7, -2, 0)),
    "cast": lambda x: np.where(np.isfinite(x), 3 * x, 0).astype(int),
    "narrow": lambda x: np.where(np.isfinite(x), 90 * x, 0).astype(int).astype(np.int8),
}


class Draw:
    """Random arguments. An array is a signal or a constant, and is the same on each of the two passes."""

    def __init__(self, seed, given=None):
        self.rng, self.given, self.values = np.random.default_rng(seed), given, {}
        self.is_odd = self.pick(False, True)
        self.kinds = self.pick(["float"], ["float"], ["bool"], ["counted"], ["cast"], [*KINDS], [*KINDS])

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def may_overflow(self, is_power):
        """NumPy's integers would wrap round, which ours do not in a power."""
        if is_power:
            self.kinds = [kind for kind in self.kinds if kind not in ("cast", "narrow")] or ["counted"]

    def shape(self, least=0, most=3):
        return tuple(self.rng.integers(1, 5, self.rng.integers(least, most + 1)).tolist())

    def numbers(self, shape):
        return self.rng.choice(ODD, shape) if self.is_odd else self.rng.standard_normal(shape) * 2

    def signal(self, shape=None, least=0, most=3, numbers=None):
        if numbers is not None:
            return self._seen(np.asarray(numbers, float))
        shape = self.shape(least, most) if shape is None else shape
        return KINDS[self.pick(*self.kinds)](self._seen(np.asarray(self.numbers(shape), float)))

    def _seen(self, numbers):
        variable = Variable("x", numbers.shape)
        self.values[variable] = numbers
        return Traced(variable) if self.given == "signals" else numbers.copy()[()]

    def operand(self, shape):
        """A signal, an array, a list or a number of Python's."""
        how = self.pick("signal", "signal", "array", "python")
        if how == "signal":
            return self.signal(shape)
        array = np.asarray(KINDS[self.pick(*self.kinds)](np.asarray(self.numbers(shape), float)))
        return array if how == "array" else array.tolist()

    def axis(self, a, *others):
        return self.pick(*range(-np.ndim(a), np.ndim(a)), *others)

    def keywords(self, **choices):
        return {name: self.pick(*values) for name, values in choices.items() if self.rng.random() < 0.35}

    def index(self, shape):
        parts = []
        for n in shape:
            some = self.rng.integers(-n, n, 2)
            computed = self.signal(numbers=some).astype(int)
            slices = slice(None), slice(None, None, -1), slice(1, None), slice(-1, None, -2)
            parts += [self.pick(int(some[0]), some.tolist(), some[:, None], computed, computed[0], *slices)]
            parts += self.pick([], [], [], [], [None])
        parts.insert(self.rng.integers(len(parts) + 1), self.pick(..., ..., ..., None, None, True))
        return tuple(parts[: self.pick(None, None, -1)])


def elementwise(f, d):
    d.may_overflow(f is np.power)
    shape = d.shape()
    args = [d.signal(shape), *(d.operand(d.pick(shape, (), shape[1:])) for _ in range(f.nin - 1))]
    return f(*args[:: d.pick(1, -1)], **d.pick(*[{}] * 12, {"dtype": np.float32}))


def reduction(f, d):
    a = d.signal(least=1)
    axes = [d.axis(a), d.axis(a), None, (0, -1)]
    return f(
        a, **d.keywords(axis=axes, keepdims=[True], **d.pick(*[{}] * 4, {"ddof": [1, 5]}, {"dtype": [int]}))
    )


def along(f, d, *args, **choices):
    a = d.signal(least=1)
    return f(a, *args, **d.keywords(axis=[d.axis(a), d.axis(a), None], **choices))


def product(f, d):
    n = d.pick(1, 3)
    return f(d.signal((*d.shape(0, 1), n)), d.operand(d.pick((n,), (n, 2), (1, n, 2), (n, n))))


def joining(f, d):
    shape = d.shape(1)
    return f(
        [d.operand(shape), d.signal(shape)], **d.keywords(**{} if f in STACKS else {"axis": [0, -1, None]})
    )


def interp(f, d):
    points = np.sort(d.rng.choice([-np.inf, -1, 0, 0, 0.5, 1, 2.5, np.inf], d.pick(1, 2, 3, 6)))
    points = d.pick(points, d.signal(numbers=points))
    return f(d.signal(), points, d.operand(np.shape(points)), **d.keywords(left=[7], right=[-8.5]))


def convolve(f, d):
    d.is_odd = False  # The zeros beyond the ends would turn an infinity into NaN.
    return f(d.signal(least=1, most=1), d.operand(d.shape(1, 1)), d.pick("full", "same", "valid"))


def filled(f, d):
    return f(
        a := d.signal(), d.pick(0.5, -2.5, 3, True, np.full(np.shape(a), 1.5)), **d.keywords(dtype=[float])
    )


def square(d):
    return d.signal(numbers=d.rng.standard_normal((*d.shape(0, 1), 3, 3)) + 4 * np.eye(3))


STACKS = (np.hstack, np.vstack)
CALLS = {
    **dict.fromkeys([np.sum, np.prod, np.max, np.min, np.amax, np.amin, np.any, np.all, np.ptp], reduction),
    **dict.fromkeys([np.mean, np.var, np.std, np.median, np.argmax, np.argmin], reduction),
    **dict.fromkeys([np.cumsum, np.sort, np.flip, np.squeeze, np.size], along),
    **dict.fromkeys([np.matmul, np.dot, np.vecdot, np.outer, np.append], product),
    **dict.fromkeys([np.concatenate, np.stack, *STACKS], joining),
    **dict.fromkeys(
        [
            np.copy,
            np.ravel,
            np.atleast_1d,
            np.atleast_2d,
            np.shape,
            np.ndim,
            np.zeros_like,
            np.ones_like,
            np.sinc,
        ],
        lambda f, d: f(d.signal()),
    ),
    **dict.fromkeys([np.round, np.around], lambda f, d: f(d.signal() * d.pick(1, 15), d.pick(0, 1, -1, 3))),
    **dict.fromkeys([np.diag, np.trace], lambda f, d: f(d.signal(least=1), *d.pick((), (), (), (1,)))),
    operator.getitem: lambda f, d: f(a := d.signal(least=1, most=4), d.index(np.shape(a))),
    np.astype: lambda f, d: f(KINDS["cast"](d.signal()) * 9000.3, d.pick(*"?bBhHiIlLefdD", float, int, bool)),
    np.where: lambda f, d: f(d.signal(shape := d.shape()), d.operand(shape), d.operand(())),
    np.select: lambda f, d: f(
        [d.signal((3,)) > 0, d.signal(()) < 1], [d.operand((3,)), d.operand(())], d.pick(0, 1.5)
    ),
    np.clip: lambda f, d: f(d.signal(shape := d.shape()), d.pick(None, d.operand(shape)), d.operand(())),
    np.polyval: lambda f, d: f(d.operand((3,)), d.signal()),
    np.tensordot: lambda f, d: f(d.signal((2, 3, 3)), d.operand((3, 3, 2)), d.pick(0, 1, 2, (1, 0))),
    np.cross: lambda f, d: f(d.signal((*d.shape(0, 1), 3)), d.operand((3,)), **d.keywords(axisa=[0])),
    np.linalg.norm: lambda f, d: along(f, d, d.pick(None, None, 1, 2, np.inf, 0, 3, "fro"), keepdims=[True]),
    np.linalg.solve: lambda f, d: f(square(d), d.rng.standard_normal(d.pick((3,), (3, 2)))),
    np.linalg.inv: lambda f, d: f(square(d)),
    np.convolve: convolve,
    np.interp: interp,
    np.full_like: filled,
    np.searchsorted: lambda f, d: f(np.sort(d.operand((5,))), d.signal(), d.pick("left", "right")),
    np.take: lambda f, d: along(
        f, d, d.pick(0, -1, [0, -1], (0, 0), [False, False], [[0], [-1]]), mode=["clip"]
    ),
    np.diff: lambda f, d: along(f, d, d.pick(0, 1, 1, 2), prepend=[0]),
    np.roll: lambda f, d: along(f, d, d.pick(0, 1, -2, 7, (1, 2))),
    np.repeat: lambda f, d: along(f, d, d.pick(1, 3, [2])),
    np.tile: lambda f, d: f(d.signal(), d.pick(2, (2, 1), (1, 2, 1, 2))),
    np.reshape: lambda f, d: f(d.signal((2, 3, 2)), d.pick(-1, (3, -1), (4, 3)), **d.keywords(order=["F"])),
    np.transpose: lambda f, d: f(d.signal(least=3), d.pick(None, (1, 2, 0), (-1, 1, 0))),
    np.moveaxis: lambda f, d: f(a := d.signal(least=1), d.axis(a), d.axis(a)),
    np.expand_dims: lambda f, d: f(a := d.signal(), d.axis(a, -1, (0, 1))),
    np.broadcast_to: lambda f, d: f(a := d.signal(), (2, *np.shape(a))),
    np.pad: lambda f, d: f(
        d.signal(least=1, most=2),
        d.pick(1, (2, 0), ((1, 2),), ((1, 0), (2, 1))),
        **d.keywords(constant_values=[1.5, (7, 9), ((1, 2), (3, 4))], mode=["constant", "edge"]),
    ),
}


def in_place(name, d):
    """Every other name for the array, and every view of it, sees the change."""
    a = d.signal((3, 4)).copy()
    view, other = (
        d.pick(a, a.T, a[1], a[:, ::2], a[[0]], a.ravel(), a.T.ravel(), a.flatten(), +a) for _ in "12"
    )
    if name == "__setitem__":
        view[d.pick(0, -1, slice(1, None), [0, 0], ..., view > 0)] = d.signal(())
    else:
        getattr(operator, name)(view, d.operand(np.shape(view)[-1:] * (2 if "matmul" in name else 1)))
    return np.concatenate([np.ravel(part) for part in (a, view, other)])


def method(name, d):
    d.may_overflow("pow" in name)
    if name == "__setitem__" or (name.startswith("__i") and hasattr(operator, f"__{name[3:]}")):
        return in_place(name, d)
    if name == "__copy__":
        return copy.copy(d.signal())
    if name == "T":
        return d.signal().T
    if name in ("flatten", "__round__", "__divmod__"):
        a = d.signal(d.pick((), (2, 3)))
        return (
            a.flatten()
            if name == "flatten"
            else round(a, 1)
            if name == "__round__"
            else np.stack(divmod(a, 1.5))
        )
    if not name.startswith("_"):
        return CALLS[getattr(np, name)](lambda a, *args, **keywords: getattr(a, name)(*args, **keywords), d)
    is_reflected = not hasattr(operator, name)
    function = getattr(operator, f"__{name[3:]}" if is_reflected else name)
    if "getitem" in name or "matmul" in name:
        return CALLS[np.matmul if "matmul" in name else function](function, d)
    a = d.signal(shape := d.shape())
    if name in ("__neg__", "__pos__", "__abs__", "__invert__"):
        return function(a)
    return function(*[a, d.operand(d.pick(shape, ()))][:: -1 if is_reflected else 1])


NOT_ARITHMETIC = (
    """init repr format deepcopy hash bool float int trunc index len iter array array_ufunc array_function"""
)
METHODS = sorted(
    name
    for name, value in (vars(Expr) | vars(Traced)).items()
    if (callable(value) or name == "T") and name not in ("_hold", "_write", "look_through")
    if name.strip("_") not in NOT_ARITHMETIC.split()
)
CASES = {
    **{f.__name__: partial(CALLS.get(f, elementwise), f) for f in OVERLOADS},
    **{f"x.{name}": partial(method, name) for name in METHODS},
}
# Which of two equal zeros these give depends on the order of the work, in NumPy too.
ANY_ZERO = """max min amax amin maximum minimum fmax fmin clip sort median ptp sum mean cumsum trace matmul
rmatmul imatmul dot vecdot tensordot convolve polyval floor_divide floordiv rfloordiv ifloordiv divmod"""


@pytest.mark.parametrize("name", CASES)
def test_every_overload_and_method_agrees_with_numpy(name):
    compared = 0
    for trial in range(40):
        seed = zlib.crc32(name.encode()), trial
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                expected = np.asarray(CASES[name](Draw(seed)))
            except (TypeError, ValueError, IndexError, OverflowError):
                continue
            draw = Draw(seed, "signals")
            try:
                result = Path(partial(CASES[name], draw)).follow().result
            except TraceError:
                continue
        (found,) = evaluate([as_expr(result)], draw.values)
        found, about = found.astype(float), f"trial {trial}"
        assert found.shape == expected.shape, about
        assert_allclose(found, expected.astype(float), rtol=1e-12, atol=1e-13, err_msg=about)
        assert isinstance(result, Traced) == (name not in ("shape", "ndim", "size")), about
        assert getattr(result, "dtype", expected.dtype) == expected.dtype, about
        if name.removeprefix("x.").strip("_") not in ANY_ZERO.split():
            assert_array_equal(np.signbit(found[expected == 0]), np.signbit(expected[expected == 0]), about)
        compared += 1
    assert compared >= 4


def output(function, until=7):
    class _Own(bw.SampledBlock):
        y = bw.Output()

        def equations(self):
            return {"y": function(self.t)}

    return bw.simulate(bw.Diagram(blocks={"own": _Own()}), until=until, dt=1)["own.y"]


@pytest.mark.parametrize(
    "function",
    [
        lambda t: t.astype(int) & np.int64(2),
        lambda t: (t.astype(int) + 1) ^ 5,
        lambda t: ~t.astype(int) | 1,
        lambda t: (t.astype(int) % 4) & 2,
        lambda t: (t.astype(int) * 6364136223846793005 + 1442695040888963407) % 1_000_003,
        lambda t: (t.astype(int) * 6364136223846793005) // -7 & 255,
        lambda t: (t * 20000).astype(int).astype(np.int16),
        lambda t: (t > 0) + (t > 1),
        lambda t: 1.0 * (t > 0) + (t > 1),
        lambda t: (t * np.arange(24.0).reshape(2, 3, 4))[:, [0, 1], ..., [1, 2]],
        lambda t: np.interp(t, [1, 1, 3, 3, 5, 5], [1, 2, 4, 7, 9, 0]),
        lambda t: round(t / 2),
    ],
)
def test_machine_code_agrees_with_numpy(function):
    with np.errstate(over="ignore"):
        assert_array_equal(output(function), [function(t) for t in np.arange(8.0)])


def test_text_and_ports_count_conditions_as_numbers():
    d = bw.Diagram()
    t = d.add("time", bw.blocks.Time())
    d.add("text", bw.blocks.Equations("y = (t > 0) + (t > 1)"))
    d.add("ports", bw.blocks.Gain(1), x=(t > 0) + (t > 1))
    result = bw.simulate(d, until=2, dt=1)
    assert result["text"].tolist() == result["ports"].tolist() == [0, 1, 2]


def test_a_cast_to_integers_is_a_switch():
    class _Stairs(bw.Block):
        y = bw.State()

        def equations(self):
            return {"d/dt y": (self.t / 0.7).astype(int)}

    assert_allclose(bw.simulate(bw.Diagram(blocks={"s": _Stairs()}), until=7)["s"][-1], 0.7 * 45, rtol=1e-12)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda t: (t % 4) & 2, "astype"),
        (lambda t: t + np.random.default_rng().normal(), "RandomBlock"),
        (lambda t: np.clip(t, 0, 1, order="C"), r"np\.clip"),
        (lambda t: np.linalg.norm(t * np.eye(2), 2, (0, 1)), "norms"),
        (lambda t: np.abs(t.astype(complex)), "complex128"),
        (lambda t: np.exp(t > 1), "float16"),
        (lambda t: {3.0: 1}.get(t, 0), "key of a dict"),
        (lambda t: t * np.ma.masked_less([1, 2], 2), "masked"),
    ],
)
def test_what_cannot_be_traced_names_the_block(function, named):
    with pytest.raises(bw.DiagramError, match=f"'own'.*{named}"):
        output(function)


@pytest.mark.parametrize("wrap", [lambda level: {0: level}, lambda level: np.array([level])])
def test_blocks_that_differ_inside_an_option_are_traced_apart(wrap):
    class _Level(bw.Block):
        table = bw.Option(kind=object)
        y = bw.Output()

        def equations(self):
            return {"y": self.table[0]}

    result = bw.simulate(bw.Diagram(blocks={"a": _Level(wrap(1)), "b": _Level(wrap(2))}), until=0)
    assert [result["a.y"][0], result["b.y"][0]] == [1, 2]
