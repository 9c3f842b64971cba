"""Seeded distributions, and arrays, sparse matrices and sounds from files."""

import io
import math
import os
import pickle
import wave
import zipfile

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile

import blockwire as bw
from blockwire.blocks import Constant, Weights
from blockwire.graph.values import Sparse, frozen_value, numbers_of


def dense(value):
    numbers = numbers_of(frozen_value(value))
    return numbers.pattern.filled(numbers.entries).toarray() if isinstance(numbers, Sparse) else numbers


def split_mix(state):
    """Steele, Lea and Flood's generator, in Python's own integers."""
    while True:
        state = z = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def stream(seed, number):
    keys = split_mix(seed)
    key = [next(keys) for _ in range(number + 1)][-1]
    return (((bits >> 12) + 0.5) / 2**52 for bits in split_mix(key))


def test_distributions_follow_the_manuals_recipe():
    assert next(split_mix(0)) == 0xE220A8397B1DCDAF
    first, second, count = stream(7, 0), stream(7, 1), 20_000
    u, v = (np.array([next(numbers) for _ in range(count)]) for numbers in (first, second))
    assert_array_equal(dense({"random": "uniform", "shape": [200, 100], "seed": 7}).ravel(), u)
    normal = dense({"random": "normal", "mean": 1, "std": 3, "shape": [count], "seed": 7})
    assert_allclose(normal, 1 + 3 * np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v), atol=1e-13)
    assert scipy.stats.kstest(normal, scipy.stats.norm(1, 3).cdf).pvalue > 0.01

    expected, place = np.zeros(300 * 200), -1
    for chance, value in zip(stream(7, 2), u, strict=False):
        place += 1 + math.floor(math.log(chance) / math.log1p(-0.3))
        if place >= expected.size:
            break
        expected[place] = value
    sparse = dense({"random": "uniform", "shape": [300, 200], "density": 0.3, "seed": 7})
    assert_array_equal(sparse.ravel(), expected)
    assert_allclose((sparse > 0).mean(), 0.3, atol=0.01)


@pytest.mark.parametrize("more", [{}, {"density": 1}])
def test_the_diagonal_can_be_left_out(more):
    matrix = dense({"random": "constant", "value": 2, "shape": [3, 4], "diagonal": False, "seed": 0} | more)
    assert_array_equal(matrix, 2 - 2 * np.eye(3, 4))


def test_sparse_distributions_cost_by_their_entries():
    matrix = numbers_of(frozen_value({"random": "normal", "shape": [10**6] * 2, "density": 1e-7, "seed": 1}))
    assert abs(matrix.entries.size - 100_000) < 1500


@pytest.mark.parametrize("density", [0, 1e-320])
def test_a_matrix_with_no_entries_runs_and_saves(density):
    d = bw.Diagram()
    d.add("w", Weights({"random": "normal", "shape": [2, 2], "density": density, "seed": 1}), x=[1, 2])
    d.add("v", Weights(scipy.sparse.csr_array((2, 2))), x=[1, 2])
    result = bw.simulate(bw.Diagram.from_dict(d.to_dict()), until=0)
    assert_array_equal([result["w.y"], result["v.y"]], 0)


def test_distributions_follow_the_diagrams_parameters():
    d = bw.Diagram(parameters={"w": {"random": "uniform", "high": "top", "shape": ["N"], "seed": 1}, "N": 2})
    d.parameters["top"] = 1
    d.add("c", Constant("w"))
    simulation = bw.Simulation(pickle.loads(pickle.dumps(d)), engine="numpy")
    before = simulation.get("c")
    simulation.set("top", 10)
    simulation.set("N", 3)
    assert simulation.get("c").shape == (3,)
    assert_allclose(simulation.get("c")[:2], 10 * before)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": -1}, "seed: must be a whole number"),
        ({"shape": [2.5]}, "shape: must be a whole number"),
        ({"low": 2}, "below low"),
        ({"density": 2}, "from 0 to 1"),
        ({"shape": [3], "density": 0.5}, "two axes"),
        ({"shape": [3], "diagonal": False}, "only a matrix"),
        ({"shape": [10**7, 10**7]}, "more memory"),
    ],
)
def test_wrong_distributions(changes, message):
    with pytest.raises(bw.DiagramError, match=message):
        dense({"random": "uniform", "shape": [2, 2], "seed": 1} | changes)


@pytest.mark.parametrize("dtype", ["?", "i1", "<u2", ">i4", ">u8", "f2", ">f4", ">f8", "g"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_of_any_type_and_order(tmp_path, dtype, order):
    array = np.array([[1, 0, 1], [0, 1, 1]], dtype, order=order)
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "a.npz", only=array)
    for value in (array, {"file": tmp_path / "a.npy"}, {"file": tmp_path / "a.npz"}):
        numbers = dense(value)
        assert numbers.dtype == float
        assert numbers.flags.c_contiguous
        assert_array_equal(numbers, [[1, 0, 1], [0, 1, 1]])


def test_later_changes_to_an_array_do_not_reach_a_block():
    array = np.ones(2)
    view = array[:]
    view.flags.writeable = False
    constant = Constant(view)
    array[0] = 5
    assert_array_equal(constant.value, 1)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_sparse_matrices_of_any_form(tmp_path, form):
    matrix = scipy.sparse.random_array((4, 6), density=0.4, rng=0).asformat(form)
    assert_array_equal(dense(matrix), matrix.toarray())
    if form not in ("lil", "dok"):
        scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
        assert_array_equal(dense({"file": tmp_path / "m.npz"}), matrix.toarray())


def saved_rows(path, data, indices, indptr):
    np.savez(path, format="csr", shape=[2, 3], data=data, indices=indices, indptr=indptr)
    return {"file": path}


def test_repeated_and_unsorted_entries_are_added_without_overflow(tmp_path):
    expected = [[1, 0, 200], [0, 0, 0]]
    data, columns = np.array([100, 1, 100], "i1"), np.array([2, 0, 2], ">i4")
    matrix = scipy.sparse.csr_array((data, columns.astype(int), [0, 3, 3]), (2, 3))
    assert_array_equal(dense(matrix), expected)
    assert matrix.nnz == 3
    assert_array_equal(
        dense(saved_rows(tmp_path / "m.npz", data.astype(">f4"), columns, [0, 3, 3])), expected
    )
    assert_array_equal(
        dense({"shape": [2, 3], "rows": [0, 0, 0], "columns": columns, "entries": data}), expected
    )


@pytest.mark.parametrize(
    ("indices", "indptr"),
    [
        ([0, 3], [0, 1, 2]),
        ([0, -1], [0, 1, 2]),
        ([0, 2**32], [0, 1, 2]),
        ([0, 1], [0, 10**8, 2]),
        ([0, 1], [0, 9, 0]),
    ],
)
def test_entries_outside_a_sparse_matrix_are_refused(tmp_path, indices, indptr):
    with pytest.raises(bw.DiagramError, match=r"m\.npz: .*(has no column|damaged)"):
        dense(saved_rows(tmp_path / "m.npz", [1.0, 1.0], indices, indptr))


@pytest.mark.parametrize("row", [2, -1, 0.5])
def test_listed_entries_outside_are_refused(row):
    with pytest.raises(bw.DiagramError, match=f"has no row {row}"):
        dense({"shape": [2, 2], "rows": [row], "columns": [0], "entries": [1]})


@pytest.mark.parametrize("shape", [2, [[2, 2], [2, 2]], [2, 2.5]])
def test_the_shape_of_a_sparse_matrix_is_two_whole_numbers(shape):
    with pytest.raises(bw.DiagramError, match="two whole numbers"):
        dense({"shape": shape, "rows": [0], "columns": [0], "entries": [1]})


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_integer_sounds_have_full_scale_1(tmp_path, width):
    full, samples = 2 ** (8 * width - 1), np.array([[0, 0.5], [-1, -0.25]])
    with wave.open(str(tmp_path / "s.WAV"), "wb") as sound:
        sound.setparams((2, width, 8000, 0, "NONE", ""))
        levels = [int(x * full) + 128 * (width == 1) for x in samples.flat]
        sound.writeframes(b"".join(level.to_bytes(width, "little", signed=width > 1) for level in levels))
    assert_array_equal(dense({"file": tmp_path / "s.WAV"}), samples)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float_sounds_are_not_scaled(tmp_path, dtype):
    wavfile.write(tmp_path / "s.wav", 8000, np.array([0.5, -2], dtype))
    assert_array_equal(dense({"file": tmp_path / "s.wav"}), [0.5, -2])


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.wav"])
def test_a_file_cut_short_anywhere_is_refused(tmp_path, name):
    path, array = tmp_path / name, np.arange(6, dtype="i2")
    {"npy": np.save, "npz": np.savez, "wav": lambda p, a: wavfile.write(p, 10, a)}[name[2:]](path, array)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(bw.DiagramError, match=name):
            dense({"file": path})


def test_files_that_hold_no_real_numbers(tmp_path):
    np.save(tmp_path / "complex.npy", [1j])
    np.savez(tmp_path / "objects.npz", a=np.array([{}]))
    np.savez(tmp_path / "two.npz", left=[1], right=[2])
    os.mkfifo(tmp_path / "pipe.npy")
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as book:
        book.writestr("sheet1.xml", "1,2\n3,4\n")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**15,)})
    with zipfile.ZipFile(tmp_path / "vast.npz", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
    for name, message in {
        "complex.npy": "real numbers",
        "objects.npz": "Python objects",
        "two.npz": "left, right",
        "pipe.npy": "not an ordinary file",
        "vast.npz": "cannot be read",
        "compelx.npy": "Did you mean 'complex.npy'",
        "book.xlsx": "Save it as",
    }.items():
        with pytest.raises(bw.DiagramError, match=message):
            dense({"file": tmp_path / name})
