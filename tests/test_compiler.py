"""Traced NumPy against NumPy itself, in the interpreter and as machine code of every width."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from blockwire.compiler import arithmetic
from blockwire.compiler.batch import Batcher
from blockwire.compiler.derivative import or_zero, tangents
from blockwire.compiler.executable import Executable
from blockwire.compiler.expr import Role, TraceError, Variable
from blockwire.compiler.interpreter import evaluate
from blockwire.compiler.machine import Machine
from blockwire.compiler.program import assign, if_, let, while_, written
from blockwire.compiler.roots import root
from blockwire.compiler.routines.panels import panel_product
from blockwire.compiler.routines.sparse import Pattern, SparseMatrix
from blockwire.compiler.routines.spikes import spike_product
from blockwire.compiler.unbatch import Coupled, unbatch


@pytest.fixture(params=[2, 4, 8])
def width(request, monkeypatch):
    monkeypatch.setenv("BLOCKWIRE_VECTOR_WIDTH", str(request.param))


def state(array):
    return Variable("x", np.shape(array), float, Role.STATE)


def run(body, values, wanted, compiled=True):
    machine = Machine(Executable({"main": body}, compiled=compiled, keep=[*values, *wanted]))
    for variable, array in values.items():
        machine[variable][0] = array
    machine.run("main")
    return [machine[variable][0] for variable in wanted]


def compute(functions, *arrays, compiled=True):
    inputs = [state(array) for array in arrays]
    formulas = [function(*inputs) for function in functions]
    outputs = [state(formula) for formula in formulas]
    with written() as draft:
        assign(dict(zip(outputs, formulas, strict=True)))
    return run(draft.body, dict(zip(inputs, arrays, strict=True)), outputs, compiled)


AWKWARD = np.array(
    [0, 1, -1, 0.5, -2.5, 3, 1e-310, 1e-9, 30, 709.5, -740, 1e12, 1e300, np.inf, -np.inf, np.nan]
)
UFUNCS = [getattr(np, name) for name in arithmetic.ELEMENTWISE if isinstance(getattr(np, name, 0), np.ufunc)]
UFUNCS = [f for f in UFUNCS if "bitwise" not in f.__name__] + [
    np.sign,
    np.fmax,
    np.fmin,
    np.heaviside,
    np.isfinite,
]


@pytest.mark.parametrize("shape", [(256,), (4,), ()])
def test_every_operation_on_awkward_numbers(width, shape):
    pairs = np.stack(np.meshgrid(AWKWARD, AWKWARD)).reshape(2, -1)
    a, b = pairs[:, np.random.default_rng(0).permutation(256)[: int(np.prod(shape))]].reshape(2, *shape)
    functions = [lambda a, b, f=f: f(*(a, b)[: f.nin]) for f in UFUNCS]
    for ufunc, function, found in zip(UFUNCS, functions, compute(functions, a, b), strict=True):
        with np.errstate(all="ignore"):
            assert_allclose(found, function(a, b), rtol=1e-14, atol=1e-322, err_msg=ufunc.__name__)


def test_our_elementary_functions_are_accurate(width):
    rng = np.random.default_rng(1)
    x = rng.standard_normal(20_000) * 10 ** rng.uniform(-8, 2.3, 20_000)
    functions = [
        np.exp,
        np.expm1,
        np.tanh,
        np.sin,
        np.cos,
        lambda x: np.log(abs(x)),
        lambda x: np.sin(1e6 * x),
    ]
    for function, found in zip(functions, compute(functions, x), strict=True):
        assert_allclose(found, function(x), rtol=9e-16)


# Each takes a matrix of shape (m, n) and a vector of length n.
ARRAY_FUNCTIONS = {
    "broadcast": lambda a, v: a * v + a[:, :1],
    "product": lambda a, v: np.tanh(a @ v) @ a,
    "gram": lambda a, v: a @ a.T,
    "tensordot": lambda a, v: np.tensordot(np.multiply.outer(v[:2], a), a, 2),
    "cross": lambda a, v: np.clip(np.cross(a[..., :3], v[:3]), min=-0.3),
    "reductions": lambda a, v: a.sum(0) + a.max(1).min() + np.mean(a) + a.std(0) + np.prod(1 + a / 9, axis=0),
    "normalise": lambda a, v: np.exp(a) / np.exp(a).sum(1, keepdims=True),
    "logic": lambda a, v: np.where((a > 1).any(0) | ~(a > -2).all(), v, -v),
    "slices": lambda a, v: a[::-1, 1::2].sum(1) + a[:, -1] * v[0],
    "stencil": lambda a, v: np.concatenate([v[:1], v[2:] - 2 * v[1:-1] + v[:-2], v[-1:] ** 2]),
    "stack": lambda a, v: np.stack([v, v * v, a[0]], axis=1),
    "reshape": lambda a, v: (a + 1).T.reshape(a.shape) + a.ravel()[: len(v)],
    "roll": lambda a, v: np.roll(a, 1, 0) + np.roll(v, -2) + np.flip(a),
    "tile": lambda a, v: np.tile(a, (2, 1, 2)) + np.tile(v, 2) + np.pad(np.vstack([a, v]), (1, 2)).sum(),
    "differences": lambda a, v: np.diff(v, 2) + np.linalg.norm(v, 1) + np.linalg.norm(a) + np.ptp(a),
    "convolve": lambda a, v: np.convolve(v, a[:, 0], "same").sum() * np.convolve(v, a[0, :2]),
    "median": lambda a, v: np.median(a, 0) + np.median(v),
    "repeat": lambda a, v: np.repeat(v, 3),
    "cumsum": lambda a, v: np.cumsum(a, axis=1) + np.cumsum(v),
    "sort": lambda a, v: np.sort(a) + np.sort(a, axis=0) + np.sort(v),
    "argmax": lambda a, v: a[np.argmax(a[:, 0]), np.argmin(a, axis=1)].sum() + v[np.argmax(v)],
    "fancy": lambda a, v: a[[1, 0, 1]] + a[:, [0, -1]].sum(),
    "interp": lambda a, v: np.interp(a, np.sort(v), np.sin(np.sort(v))),
    "solve": lambda a, v: np.linalg.solve(a.T @ a + np.diag(1 + v * v), v),
    "powers": lambda a, v: v**3 + (1 + v * v) ** -2 + abs(v) ** 0.5 + 2**v + np.polyval([1, 2, 3], v),
    "kinks": lambda a, v: np.clip(a, -0.5, v + 9) + np.maximum(v, a) + v % 0.7 + np.hypot(v, a),
}
SIZES = [(2, 3), (5, 7), (3, 41), (67, 3), (16, 72)]


def operands(shape, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal(shape), rng.standard_normal(shape[:-2] + shape[-1:])


@pytest.mark.parametrize("shape", SIZES)
def test_array_functions_as_machine_code(width, shape):
    a, v = operands(shape)
    found = compute(ARRAY_FUNCTIONS.values(), a, v)
    for (name, function), result in zip(ARRAY_FUNCTIONS.items(), found, strict=True):
        assert_allclose(result, function(a, v), rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("name", ARRAY_FUNCTIONS)
def test_interpreting_differentiating_and_batching(name):
    function = ARRAY_FUNCTIONS[name]
    (a, v), (da, dv), (many_a, many_v) = operands((4, 5)), operands((4, 5), 1), operands((6, 4, 5), 2)
    leaves = x, y, dx, dy, xs, ys = [state(array) for array in (a, v, da, dv, many_a, many_v)]
    values = dict(zip(leaves, (a, v, da, dv, many_a, many_v), strict=True))
    formula = function(x, y)
    rate = or_zero(tangents([formula], {x: dx, y: dy})[0], formula)
    both, one = Batcher((6,), {x: xs, y: ys}).whole(formula), Batcher((6,), {x: xs}).whole(formula)
    found = evaluate([formula, rate, both, one], values)
    difference = (function(a + 1e-6 * da, v + 1e-6 * dv) - function(a - 1e-6 * da, v - 1e-6 * dv)) / 2e-6
    assert_allclose(found[0], function(a, v))
    assert_allclose(found[1], difference, rtol=1e-5, atol=1e-7)
    assert_allclose(found[2], list(map(function, many_a, many_v)))
    assert_allclose(found[3], [function(each, v) for each in many_a])

    (single,), dealt = unbatch([both], 6)
    third = {new: np.take(evaluate([leaf], values)[0], 2, axis) for new, (leaf, axis) in dealt.items()}
    assert_allclose(evaluate([single], third)[0], function(many_a[2], many_v[2]))


@pytest.mark.parametrize(
    "couple", [lambda x: x - x.mean(), lambda x: np.roll(x, 1), lambda x: x[::-1], np.sort]
)
def test_copies_that_interact_are_not_split(couple):
    with pytest.raises(Coupled):
        unbatch([couple(state(np.zeros(9)))], 9)


@pytest.mark.parametrize("size", [1, 2, 9, 64, 1000])
def test_sorting_awkward_numbers_and_its_derivative(width, size):
    values = np.random.default_rng(0).choice(np.concatenate([AWKWARD, -AWKWARD]), size)
    rates = np.arange(size, dtype=float)
    found = compute(
        [lambda x, _: np.sort(x), lambda x, dx: tangents([np.sort(x)], {x: dx})[0]], values, rates
    )
    assert_array_equal(found, [np.sort(values), np.argsort(values, stable=True)])


def test_remainders_are_exact(width):
    rng = np.random.default_rng(0)
    b = rng.uniform(-1, 1, 5000)
    a = b * rng.integers(-(10**9), 10**9, 5000) * rng.choice([1, 1e-5, 1e9], 5000)
    assert_array_equal(compute([np.fmod, np.remainder], a, b), [np.fmod(a, b), a % b])


@pytest.mark.parametrize("size", [5, 203])
def test_variables_are_read_before_any_is_written(width, size):
    a, b = np.random.default_rng(0).standard_normal((2, size))
    x, y, z = state(a), state(b), state(0.0)
    with written() as draft:
        assign({x: y[::-1] + x, y: np.roll(x, 1) + y, z: x[3] + y.sum()})
    found = run(draft.body, {x: a, y: b}, [x, y, z])
    assert_array_equal(found[:2], [b[::-1] + a, np.roll(a, 1) + b])
    assert_allclose(found[2], a[3] + b.sum())


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("lanes", [3, 101])
def test_lanes_follow_their_own_branches(compiled, lanes):
    n, steps = state(0.0), state(0.0)
    with written() as draft, while_(n != 1):
        odd = let(n % 2 == 1)
        with if_(odd):
            assign({n: 3 * n + 1})
        with if_(~odd):
            assign({n: n / 2})
        assign({steps: steps + 1})
    executable = Executable({"collatz": draft.body}, compiled=compiled, lanes=lanes, varying=[n])
    machine = Machine(executable, tiles=2)
    machine[executable.widened[n]][...] = np.arange(1, 2 * lanes + 1).reshape(2, -1)
    machine.run("collatz", in_parallel=True)
    assert machine[executable.widened[steps]].ravel()[:6].tolist() == [0, 1, 7, 2, 5, 8]


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("shape", [(3, 2), (9, 11), (37, 101), (57, 5), (112, 20), (301, 250)])
def test_sparse_and_spike_products(width, compiled, shape):
    rng = np.random.default_rng(0)
    matrix = scipy.sparse.random_array(shape, density=0.3, format="csr", rng=rng)
    x = rng.standard_normal(shape[1]) * (rng.random(shape[1]) < 0.6)
    pattern = Pattern(shape, matrix.indptr, matrix.indices)

    def spiking(product):
        return spike_product(product, lambda _: True, lambda _: True)

    functions = [
        lambda values, dense, x: SparseMatrix(pattern, values) @ x,
        lambda values, dense, x: spiking(SparseMatrix(pattern, values) @ x),
        lambda values, dense, x: x @ SparseMatrix(pattern, values).T,
        lambda values, dense, x: panel_product(dense @ x, lambda leaf: leaf.ndim == 2),
        lambda values, dense, x: spiking(dense @ x),
    ]
    for found in compute(functions, matrix.data, matrix.toarray(), x, compiled=compiled):
        assert_allclose(found, matrix @ x)


def test_roots_and_their_derivatives():
    def cube_root(target):
        unknown = Variable("unknown", (4, 1))
        return root(unknown**3 - target[:, None], unknown, target[:, None] * 0)[:, 0]

    def slope(target):
        return tangents([cube_root(target)], {target: target * 0 + 1})[0]

    targets = np.array([8, -27, 1e-6, 1e9])
    found = compute([cube_root, slope], targets)
    assert_allclose(found, [np.cbrt(targets), np.cbrt(targets) / targets / 3])


def test_a_python_if_points_to_where():
    with pytest.raises(TraceError, match=r"np\.where"):
        max(state(0.0), 1)


@pytest.mark.parametrize("copies", [(), (3,)])
def test_the_interpreter_multiplies_large_matrices(copies):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((*copies, 50, 60)), rng.standard_normal((60, 70))
    x, y = state(a), state(b)
    assert_allclose(evaluate([x @ y], {x: a, y: b})[0], a @ b, atol=1e-12)


def test_logaddexp_of_equal_infinities():
    values = np.array([-np.inf, np.inf, 2.0])
    x = state(values)
    assert_allclose(evaluate([np.logaddexp(x, x)], {x: values})[0], np.logaddexp(values, values))


def test_an_outer_product_that_cannot_be_traced_says_so():
    with pytest.raises(TraceError, match="nextafter"):
        np.nextafter.outer(state(np.ones(2)), np.ones(3))
