"""Polynomials through samples of a function over one step, whose fractions run from 0 to 1."""

import functools
import math

import numpy as np

from ..compiler.expr import Array


@functools.cache
def nodes(degree: int) -> Array:
    """Chebyshev's extreme points, which include both ends and keep the fit well conditioned."""
    return np.asarray(np.round((1 - np.cos(np.pi * np.arange(degree + 1) / degree)) / 2, 15))


@functools.cache
def to_powers(degree: int) -> Array:
    """From the changes since the first sample to the coefficients of s, s², ..."""
    return np.linalg.inv(np.vander(nodes(degree), increasing=True)[1:, 1:])


@functools.cache
def to_chebyshev(degree: int) -> Array:
    """From the changes since the first sample to the coefficients of T0, T1, ..."""
    angles = np.arccos(2 * nodes(degree) - 1)
    return np.round(np.linalg.inv(np.cos(np.outer(angles, np.arange(degree + 1))))[:, 1:], 15)


@functools.cache
def to_bernstein(degree: int) -> Array:
    """From the changes since the first sample to those of the Bernstein coefficients since the first."""
    s, k = nodes(degree)[:, None], np.arange(degree + 1)
    basis = [math.comb(degree, i) for i in k] * s**k * (1 - s) ** (degree - k)
    return np.round(np.linalg.inv(basis)[1:, 1:], 15)
