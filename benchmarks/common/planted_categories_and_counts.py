"""Mixed tables and counts of a known dimension, for benchmarks and tests."""

import numpy as np
import pandas as pd

from dimscan.numerics.arrays import FloatArray, IntArray

DEPTHS = 50  # the greatest over the least


def _fields(latents: FloatArray, count: int, curved: bool, rng: np.random.Generator) -> FloatArray:
    """(rows, count), each of variance about 1. A curved one is a wave along its own direction."""
    dimension = latents.shape[1]
    along = latents @ rng.normal(size=(dimension, count)) / np.sqrt(max(1, dimension))
    if not (curved and dimension):
        return np.asarray(along)
    return np.asarray(1.6 * np.sin(along + rng.uniform(0, 2 * np.pi, count)))


def _latents(rows: int, dimension: int, rng: np.random.Generator) -> FloatArray:
    return rng.uniform(-np.sqrt(3), np.sqrt(3), (rows, dimension))


def mixed_table(
    dimension: int,
    seed: int,
    curved: bool = False,
    rows: int = 3000,
    numbers: int = 20,
    categories: int = 20,
) -> pd.DataFrame:
    """Numbers with 20% noise, and categories of 2 to 5 levels that are drawn from their logits."""
    rng = np.random.default_rng(seed)
    latents = _latents(rows, dimension, rng)
    values = _fields(latents, numbers, curved, rng) + 0.5 * rng.normal(size=(rows, numbers))
    table = pd.DataFrame(values, columns=[f"number{each}" for each in range(numbers)])
    for each in range(categories):
        logits = 2 * _fields(latents, 2 + each % 4, curved, rng)
        table[f"category{each}"] = np.array(list("abcde"))[
            (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        ]
    return table


def counts(
    dimension: int,
    seed: int,
    curved: bool = False,
    rows: int = 2000,
    features: int = 200,
    dispersion: float = 0.0,
) -> IntArray:
    """Poisson, or negative binomial, with totals from 200 to 10,000."""
    rng = np.random.default_rng(seed)
    rates = np.exp(
        rng.normal(size=features)
        + 0.6 * _fields(_latents(rows, dimension, rng), features, curved, rng)
    )
    means = rates / rates.sum(axis=1, keepdims=True) * 200 * DEPTHS ** rng.random((rows, 1))
    return np.asarray(
        rng.poisson(rng.gamma(1 / dispersion, dispersion * means) if dispersion else means)
    )
