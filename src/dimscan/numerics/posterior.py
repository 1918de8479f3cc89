"""Order parameters of the latent coordinates, and the rankings that they give."""

from typing import NamedTuple

import numpy as np

from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.settings import Ranking

ACTIVE_SIGNAL_FRACTION = 0.1

# The same point of the linear branch, σ² = 1 − M², in the terms of each score.
_ACTIVE_ABOVE: dict[Ranking, float] = {
    "signal-fraction": ACTIVE_SIGNAL_FRACTION,
    "snr": ACTIVE_SIGNAL_FRACTION / (1 - ACTIVE_SIGNAL_FRACTION),
    "rate": -0.5 * np.log(1 - ACTIVE_SIGNAL_FRACTION),
    "log-variance": -np.log(1 - ACTIVE_SIGNAL_FRACTION),
}


class Moments(NamedTuple):
    """Means over rows, for each latent along the last axis."""

    mean_square: FloatArray  # μ²
    variance: FloatArray  # σ²
    log_variance: FloatArray  # log σ²
    rate: FloatArray  # KL to the prior, in nats

    @property
    def second_moment(self) -> FloatArray:
        """A² = μ² + σ²."""
        return self.mean_square + self.variance

    @property
    def snr(self) -> FloatArray:
        """μ² / σ²."""
        return self.mean_square / self.variance

    @property
    def signal_fraction(self) -> FloatArray:
        """M² = μ² / A²."""
        return self.mean_square / self.second_moment

    def score(self, ranking: Ranking) -> FloatArray:
        """Larger for a more active coordinate."""
        return {
            "signal-fraction": self.signal_fraction,
            "snr": self.snr,
            "rate": self.rate,
            "log-variance": -self.log_variance,
        }[ranking]

    def order(self, ranking: Ranking) -> IntArray:
        """The latents' indices, most active first."""
        return np.argsort(-self.score(ranking), axis=-1, kind="stable")

    def active_count(self, ranking: Ranking = "signal-fraction") -> IntArray:
        """How many latents have M² > 0.1, or pass the equivalent mark on another score."""
        return np.asarray(np.sum(self.score(ranking) > _ACTIVE_ABOVE[ranking], axis=-1))


def agreeing_ranks(first: IntArray, second: IntArray) -> int:
    """How many leading places two orders have in common."""
    return int(np.cumprod(first == second).sum())


def concordance(scores: FloatArray) -> float:
    """Kendall's τ between a descending order and the scores listed in it; NaN below two."""
    earlier, later = np.triu_indices(len(scores), k=1)
    return float(np.sign(scores[earlier] - scores[later]).mean()) if earlier.size else np.nan
