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
    _, checked = parts.validation.sample_with_extremes(_VALIDATION_ROWS, rng)
    return checked, parts.test.sample_with_extremes(_TEST_ROWS, rng)[1]
