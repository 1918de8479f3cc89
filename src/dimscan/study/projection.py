"""The rows that a fit's networks see: scores on the leading principal components."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dimscan.data.rows import Parts, Rows
from dimscan.evaluation.folding import shuffled
from dimscan.families.network.budgets import MOST_INPUTS, MOST_LATENTS
from dimscan.stats.curves import effective_dimension, utilities
from dimscan.stats.pca import project
from dimscan.util.arrays import FloatArray

if TYPE_CHECKING:  # it would bring pandas into every worker
    from dimscan.study.baseline import Baseline

_NEGLIGIBLE = 0.01  # of the least tolerance
_BLOCKS, _BLOCK = 16, 256  # of shuffled rows, which can be 20,000 columns wide


@dataclass(frozen=True)
class Projection:
    """What the axes leave out is added back to every error, so it is never hidden."""

    parts: Parts
    axes: FloatArray  # (inputs, features)
    variance: float  # V, of all the features
    outside_validation: float  # over V
    outside_test: float
    latents: int
    unrelated: FloatArray  # the scores of validation rows whose features were each shuffled


def projected(parts: Parts, baseline: "Baseline", least_tolerance: float, seed: int) -> Projection:
    """Keep the components that can matter at this tolerance, judged on validation rows."""
    errors, features = baseline.validation, baseline.axes.shape[1]
    modes = len(errors) - 1
    # Far down a wide table's spectrum, components that hold only an even share are noise.
    even_shares = errors[:-1] / (features - np.arange(modes))
    (telling,) = np.nonzero(utilities(errors) > 2 * even_shares)
    inputs = min(
        effective_dimension(errors, _NEGLIGIBLE * least_tolerance) or modes,
        max(MOST_LATENTS, int(telling.max(initial=0)) + 1),
        MOST_INPUTS,
        max(1, len(parts.train.values) // 2),  # later components fit the training rows alone
    )
    latents = min(effective_dimension(errors, least_tolerance) or modes, inputs, MOST_LATENTS)
    axes = baseline.axes[:inputs]
    scores = Parts(*(Rows(project(axes, rows.values), rows.weights) for rows in parts))
    rng = np.random.default_rng(seed)
    unrelated = [project(axes, shuffled(parts.validation, _BLOCK, rng)) for _ in range(_BLOCKS)]
    outside = errors[inputs], baseline.test[inputs]
    return Projection(scores, axes, baseline.variance, *outside, latents, np.vstack(unrelated))
