"""The held-out rows on which a fast scan measures each fit, where there are too many to use all."""

import numpy as np

from dimscan.data.rows import Rows
from dimscan.evaluation.problem import Problem
from dimscan.settings import ScanSettings

SAMPLED = "sampled"  # among a stored fit's facts, if it was measured on these rows

# On WorldClim, the ratio of two fits' errors is then known to within 1%, and a rate to 0.01 nats.
_VALIDATION_ROWS, _TEST_ROWS = 16_384, 8_192


def held_out_samples(problem: Problem, settings: ScanSettings) -> tuple[Rows, Rows] | None:
    """Of the validation and the test rows, the same for every fit. None if all rows are used."""
    parts = problem.parts
    few = len(parts.validation.values) <= _VALIDATION_ROWS and len(parts.test.values) <= _TEST_ROWS
    if few or settings.protocol == "paper" or problem.predicts:
        return None
    rng = np.random.default_rng(settings.seed)
    return _sample(parts.validation, _VALIDATION_ROWS, rng), _sample(parts.test, _TEST_ROWS, rng)


def _sample(rows: Rows, limit: int, rng: np.random.Generator) -> Rows:
    """A few extreme rows can hold most of an error, so they are drawn more, and weigh less."""
    sizes = np.einsum("ij,ij->i", rows.values, rows.values, dtype=np.float64)
    odds = 1 + sizes / (np.sum(rows.weights * sizes) or 1)
    chances = rows.weights * odds
    places, weights = Rows(rows.values, chances / chances.sum()).sample_places(limit, rng)
    weights = weights / odds[places]
    return Rows(rows.values[places], weights / weights.sum())
