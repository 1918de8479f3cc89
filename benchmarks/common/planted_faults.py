"""Generators of ordinary tables, and of tables with one planted fault, for `screening.py`.

Each takes a random generator and the numbers of rows and columns.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from dimscan.datasets.synthetic import curved
from dimscan.numerics.arrays import FloatArray

Rng = np.random.Generator
Generator = Callable[[Rng, int, int], FloatArray | pd.DataFrame]


def manifold(rng: Rng, rows: int, columns: int, dimension: int, noise: float = 0.0) -> FloatArray:
    return curved(rows, dimension, columns, noise, int(rng.integers(2**31)))


def ordered_curve(rng: Rng, rows: int, columns: int) -> FloatArray:
    along = np.linspace(0, 2 * np.pi, rows)[:, None]
    return np.sin(along * rng.uniform(0.5, 1.5, columns) + rng.uniform(0, 6, columns))


def grid(rng: Rng, rows: int, columns: int) -> FloatArray:
    points = np.stack(np.divmod(np.arange(rows), int(rows**0.5)), axis=1) / rows**0.5
    return np.asarray(np.sin(points @ rng.normal(0, 2, (2, columns)) + rng.uniform(0, 6, columns)))


def clusters(rng: Rng, rows: int, columns: int) -> FloatArray:
    return rng.normal(0, 5, (6, columns))[rng.integers(6, size=rows)] + rng.normal(
        size=(rows, columns)
    )


def sorted_rows(rng: Rng, rows: int, columns: int) -> FloatArray:
    values = manifold(rng, rows, columns, 2, 0.02)
    return values[np.argsort(values[:, 0])]


def abundances(rng: Rng, rows: int, columns: int) -> FloatArray:
    """Species along one gradient, each absent from most of it."""
    apart = rng.uniform(0, 1, (rows, 1)) - rng.uniform(0, 1, columns)
    return rng.gamma(2, size=apart.shape) * rng.poisson(3 * np.exp(-((apart / 0.15) ** 2)))


ORDINARY: dict[str, Generator] = {
    "normal": lambda rng, n, p: rng.normal(size=(n, p)),
    "exponential": lambda rng, n, p: rng.exponential(size=(n, p)),
    "lognormal": lambda rng, n, p: rng.lognormal(size=(n, p)),
    "zero-inflated": lambda rng, n, p: rng.gamma(2, size=(n, p)) * (rng.random((n, p)) < 0.2),
    "zero, or far from it": lambda rng, n, p: (
        rng.normal(99, 5, (n, p)) * (rng.random((n, p)) < 0.5)
    ),
    "nearly all zero": lambda rng, n, p: rng.gamma(2, size=(n, p)) * (rng.random((n, p)) < 0.03),
    "abundances": abundances,
    "counts": lambda rng, n, p: rng.poisson(rng.lognormal(0, 1.5, p), (n, p)).astype(float),
    "overdispersed counts": lambda rng, n, p: rng.negative_binomial(0.5, 0.2, (n, p)).astype(float),
    "ratings": lambda rng, n, p: rng.integers(1, 6, (n, p)).astype(float),
    "large integers": lambda rng, n, p: (
        rng.normal(1, 0.2, (n, p)) // 10.0 ** -rng.integers(2, 7, p)
    ),
    "binary": lambda rng, n, p: (rng.random((n, p)) < rng.uniform(0.05, 0.5, p)).astype(float),
    "clusters": clusters,
    "curve": lambda rng, n, p: manifold(rng, n, p, 1),
    "curve, in order": ordered_curve,
    "sheet": lambda rng, n, p: manifold(rng, n, p, 2),
    "sheet, on a grid": grid,
    "sheet, sorted by a column": sorted_rows,
}


def wrong_unit(rng: Rng, rows: int, columns: int, share: float, cells: int | None) -> FloatArray:
    values = rng.normal(5, 1, (rows, columns))
    values[rng.choice(rows, max(1, int(share * rows)), replace=False), :cells] *= 1000
    return values


def copies(rng: Rng, rows: int, columns: int, times: int, noise: float) -> FloatArray:
    samples = np.repeat(rng.normal(size=(max(30, rows // times), columns)), times, axis=0)
    return rng.permutation(samples + rng.normal(0, noise, samples.shape))


def some_copies(rng: Rng, rows: int, columns: int) -> FloatArray:
    values = rng.lognormal(0, 0.5, (rows, columns))
    values[: rows // 5] = values[-(rows // 5) :] * rng.normal(1, 0.001, (rows // 5, columns))
    return rng.permutation(values)


def series(rng: Rng, rows: int, columns: int, stations: int) -> FloatArray:
    """With a memory of a twentieth of their length. The stations take turns."""
    steps = rng.normal(size=(rows // stations, stations, columns))
    walks = lfilter([1], [1, 20 / max(len(steps), 400) - 1], steps, axis=0)
    return np.asarray(walks.reshape(-1, columns))


def coded(rng: Rng, rows: int, columns: int) -> FloatArray:
    values = rng.normal(20, 5, (rows, columns)).round(1)
    values[rng.choice(rows, 3, replace=False), 0] = rng.choice([-200, -7999, 88, 999, 1e30])
    return values


FAULTY: dict[str, Generator] = {
    "one row in the wrong unit": lambda rng, n, p: wrong_unit(rng, n, p, 0, None),
    "one cell in the wrong unit": lambda rng, n, p: wrong_unit(rng, n, p, 0, 1),
    "5% of rows in the wrong unit": lambda rng, n, p: wrong_unit(rng, n, p, 0.05, None),
    "Cauchy tails": lambda rng, n, p: rng.standard_cauchy((n, p)),
    "50 copies, by rounding": lambda rng, n, p: copies(rng, n, p, 50, 1e-6),
    "triplicates, 2% noise": lambda rng, n, p: copies(rng, n, p, 3, 0.02),
    "pairs, 10% noise": lambda rng, n, p: copies(rng, n, p, 2, 0.1),
    "a fifth of rows copied": some_copies,
    "series with no dates": lambda rng, n, p: series(rng, n, p, 1),
    "three stations with no dates": lambda rng, n, p: series(rng, n, p, 3),
    "a fill value in 3 cells": coded,
}
