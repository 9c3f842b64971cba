"""Building, saving and loading diagrams, and reading data files, beside the usual libraries.

Usage: python benchmarks/files.py. It needs pandas. Below 1x, Blockwire is slower.
"""

import json
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import scipy.sparse
from beside import timed
from scipy.io import wavfile

import blockwire as bw
from blockwire.blocks import Gain, Time, Weights
from blockwire.graph.data.readers import read_data
from blockwire.graph.data.spreadsheets import read_table

RANDOM = np.random.default_rng(0)


def chain(size):
    diagram = bw.Diagram()
    port = diagram.add("g0", Time())
    for i in range(1, size):
        port = diagram.add(f"g{i}", Gain(1 + 1 / i), x=port)
    return diagram


def bare_chain(size):
    graph = nx.DiGraph()
    for i in range(1, size):
        graph.add_node(f"g{i}", k=1 + 1 / i)
        graph.add_edge(f"g{i - 1}", f"g{i}")


def diagrams(folder):
    """The peers check nothing and make no blocks, so they are a floor."""
    for size in (10, 1000, 10_000):
        yield f"build {size:,} blocks", lambda n=size: chain(n), "networkx", lambda n=size: bare_chain(n)
    cases = {f"{size:,} blocks": chain(size) for size in (10, 1000, 10_000)}
    cases["a 500 x 500 matrix"] = bw.Diagram(blocks={"w": Weights(RANDOM.normal(size=(500, 500)))})
    path = folder / "diagram.json"
    for name, diagram in cases.items():
        plain = diagram.to_dict()
        yield (
            f"save {name}",
            lambda diagram=diagram: diagram.save(path),
            "json",
            lambda plain=plain: (folder / "plain.json").write_text(json.dumps(plain, indent=2)),
        )
        yield f"load {name}", lambda: bw.load(path), "json", lambda: json.loads(path.read_bytes())


def tables(folder):
    path = folder / "table.csv"

    def ours():
        read_table.cache_clear()
        read_data(path)

    for name, shape, form, style in (
        ("100 rows", (100, 3), "%.6f", {}),
        ("100,000 rows", (10**5, 2), "%.6f", {}),
        ("1,000,000 rows", (10**6, 2), "%.6f", {}),
        ("100,000 rows of 17 digits", (10**5, 2), "%.17g", {}),
        ("100,000 rows, decimal commas", (10**5, 2), "%.6f", {"sep": ";", "decimal": ","}),
        ("500 x 500", (500, 500), "%.6f", {}),
    ):
        frame = pd.DataFrame(RANDOM.normal(size=shape)).add_prefix("c")
        frame.to_csv(path, index=False, float_format=form, **style)
        yield f"CSV, {name}", ours, "pandas", lambda style=style: pd.read_csv(path, **style).to_numpy()
        if not style:
            yield f"CSV, {name}", ours, "loadtxt", lambda: np.loadtxt(path, delimiter=",", skiprows=1)


def arrays(folder):
    npy, npz, sparse, wav = (folder / name for name in ("a.npy", "a.npz", "sparse.npz", "a.wav"))
    for size in (1000, 4_000_000):
        numbers, rows = RANDOM.normal(size=size), max(size // 200, 100)
        np.save(npy, numbers)
        np.savez(npz, a=numbers)
        scipy.sparse.save_npz(
            sparse, scipy.sparse.random_array((rows, rows), density=50 / rows, format="csr")
        )
        wavfile.write(wav, 44100, (5000 * numbers).astype(np.int16))
        for name, path, peer, theirs in (
            (f"NPY, {size:,} numbers", npy, "NumPy", lambda: np.load(npy)),
            (f"NPZ, {size:,} numbers", npz, "NumPy", lambda: np.load(npz)["a"]),
            (f"sparse NPZ, {50 * rows:,} entries", sparse, "SciPy", lambda: scipy.sparse.load_npz(sparse)),
            (f"WAV, {size:,} samples", wav, "SciPy", lambda: wavfile.read(wav)[1] / 2**15),
        ):
            yield name, lambda path=path: read_data(path), peer, theirs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for cases in (diagrams, tables, arrays):
            for name, ours, peer, theirs in cases(Path(scratch)):
                own, other = timed(ours).warm, timed(theirs).warm
                print(f"{name:36} {1e3 * own:8.2f} ms   {peer:8} {1e3 * other:8.2f} ms   {other / own:5.2f}x")
