"""Random array programs as machine code, against the interpreter and between guard pages.

BLOCKWIRE_RANDOM_PROGRAMS=first:stop tries other seeds than the few that run by default.
"""

import ctypes
import mmap
import os
import sys
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from blockwire.compiler import machine
from blockwire.compiler.arithmetic import cast, where
from blockwire.compiler.executable import Executable
from blockwire.compiler.expr import Role, Variable
from blockwire.compiler.movement import take_rows
from blockwire.compiler.program import Append, Assign, assign, emit, if_, put, written
from blockwire.graph.language.functions import shift

SEEDS = range(*map(int, os.environ.get("BLOCKWIRE_RANDOM_PROGRAMS", "0:60").split(":")))
LENGTHS = (1, 2, 3, 5, 8, 9, 17, 33, 67)
LONG = (65, 130, 259, 390)


def guarded(size, at_end):
    """Memory that lies against one of two pages which the process may not touch."""
    page = mmap.PAGESIZE
    inside = -(-size // page) * page
    pages = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for start in (0, page + inside):
        address = ctypes.c_void_p(pages.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    return pages[page + inside - size :][:size] if at_end else pages[page:][:size]


class Program:
    def __init__(self, rng):
        self.rng = rng
        m, n = (int(length) for length in rng.choice(LENGTHS, 2))
        shapes = [(), (m,), (n,), (n,), (m, n), (m, n), (n, m), (2, m, n), (self.pick(LONG),)]
        self.states = [Variable("x", shape, float, Role.STATE) for shape in shapes]
        self.table = Variable("table", (5, n), float, Role.STATE, row_axis=0)
        self.wild = Variable("wild", (n,), float, Role.STATE)
        self.flags = Variable("flags", self.pick(shapes), bool, Role.STATE)
        self.pool = [*self.states, self.table]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def move(self, a, b):
        axis = int(self.rng.integers(max(a.ndim, 1)))
        start, step = int(self.rng.integers(3)), self.pick([1, 1, 2, -1])
        matrix = self.pick([expr for expr in self.pool if expr.ndim == 2 and len(expr) < 99])
        return self.pick(
            [
                lambda: np.tanh(a * b) + 0.5,
                lambda: where(a > b + 0.1, a - 1, np.sin(b)),
                lambda: where(self.flags, a, b),
                lambda: where(self.flags[..., :1, None], a, 0.5) if self.flags.shape else a,
                lambda: np.maximum(a, b) - (a < 0.3),
                lambda: a[(*[slice(None)] * axis, slice(start, None, step))],
                lambda: a[(*[slice(None)] * axis, start)],
                lambda: a.T,
                lambda: a[..., None] * b if a.size * b.size < 5000 else a,
                lambda: np.mean(a, axis) + a.max(),
                lambda: cast((a > 1).any(axis), float),
                lambda: np.tanh(a @ b),
                lambda: np.tanh(matrix @ self.states[6]),
                lambda: np.linalg.solve(np.tanh(matrix @ matrix.T) + 99 * np.eye(len(matrix))[::-1], matrix),
                lambda: np.stack(
                    [np.tanh(x) * y for x, y in zip(a.ravel()[:30], b.ravel()[::-1], strict=False)]
                ),
                lambda: np.concatenate([a, b], axis),
                lambda: shift(a, self.pick([-8, -2, -1, 1, 3, 9])) - a,
                lambda: shift(a.T, self.pick([-1, 2])).T,
                lambda: np.concatenate([a[..., :1], a[..., ::step], a[..., -1:]], -1) * 2,
                lambda: np.roll(a, start + 1, axis),
                lambda: a.reshape(a.shape[::-1]),
                lambda: np.sort(a, axis),
                lambda: take_rows(a, cast(b * 3 + 0.123, int), axis) if 1 < a.size < 5000 / b.size else a,
                lambda: take_rows(a, cast(self.wild, int), axis) * 0 if 1 < a.size < 300 else a,
            ]
        )()

    def grow(self, count):
        while count:
            try:
                new = self.move(self.pick(self.pool[-6:]), self.pick(self.pool))
            except (ValueError, IndexError):
                continue
            if 0 < new.size < 20_000:
                self.pool.append(new)
                count -= 1

    def like(self, shape):
        fitting = [expr for expr in self.pool if expr.shape == shape]
        return self.pick(fitting[-3:]) + self.pick(self.pool).mean() * self.pick([0, 1])

    def write(self):
        self.grow(12)
        self.results = [Variable("y", expr.shape, float, Role.STATE) for expr in self.pool[-4:]]
        changes = {state: self.like(state.shape) for state in self.states if self.rng.random() < 0.6}
        on, off = (self.like(self.flags.shape) > 0.217 for _ in range(2))
        changes[self.flags] = self.pick(
            [on | (self.flags & ~off), (self.flags | on) & (off ^ on), ~self.flags]
        )
        assign(changes | dict(zip(self.results, self.pool[-4:], strict=True)))
        with if_(self.states[0] > 0):
            state = self.pick(self.states)
            assign({state: self.like(state.shape)})
            put(
                self.table,
                cast(self.states[1][0] * 4 + 2, int),
                self.like(self.wild.shape),
                self.states[2][0] > -1,
            )
        self.count = Variable("count", (), int, Role.BUFFER)
        log = Variable("positions", (40,), int, Role.BUFFER)
        emit(Assign((Append(self.count, log, (), self.pick(self.states) > 0.4, ()),)))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(seed, monkeypatch):
    monkeypatch.setenv("BLOCKWIRE_VECTOR_WIDTH", str((8, 4, 2)[seed % 3]))
    if sys.platform != "win32":
        monkeypatch.setattr(machine, "allocate", partial(guarded, at_end=seed % 2))
    program = Program(np.random.default_rng(seed))
    with written() as draft:
        program.write()
    lanes = program.pick([None, None, 3, 16, 72])
    inputs = [*program.states, program.table, program.flags]
    varying = [variable for variable in inputs if program.rng.random() < 0.5]
    watched = [*inputs, *program.results, program.count]

    def run(compiled):
        executable = Executable(
            {"main": draft.body},
            compiled=compiled,
            lanes=lanes,
            varying=varying,
            keep=[*watched, program.wild],
        )
        memory, rng = machine.Machine(executable), np.random.default_rng(seed)
        for variable in (executable.widened.get(v, v) for v in inputs):
            numbers = rng.standard_normal(variable.shape)
            memory[variable][0] = numbers > 0 if variable.kind is bool else numbers
        memory[program.wild][0] = rng.choice([np.nan, np.inf, -1e30, 1e18, -3, 1e5], program.wild.shape)
        memory.run("main")
        return [memory[executable.widened.get(v, v)][0] for v in watched]

    for found, wanted in zip(run(True), run(False), strict=True):
        assert_allclose(found, wanted, rtol=1e-9, atol=1e-11)
