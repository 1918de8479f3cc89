"""A VAE's posterior statistics, and their closed forms for a linear one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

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

_LEAST_TEMPERATURE = 1e-14  # float32 resolves no finer, and an exact fit has no finite rate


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


def posterior(temperature: ArrayLike, weight: ArrayLike) -> Moments:
    """σ² = T/t, μ² = M² = 1 − T/t and R = ½ ln(t/T) while active; the prior otherwise."""
    variance = np.divide(temperature, np.maximum(weight, temperature))
    return Moments(1 - variance, variance, np.log(variance), -0.5 * np.log(variance))


def pruned_distortion(temperature: float, weights: FloatArray) -> FloatArray:
    """D_K / V for K = 0 … modes. At its posterior mean a kept active mode leaves T²/t."""
    left = weights * posterior(temperature, weights).variance ** 2
    kept = np.append(0, np.cumsum(left))
    pruned = np.append(np.cumsum(weights[::-1])[::-1], 0)
    return np.asarray(kept + pruned)


def total_rate(weights: FloatArray, temperatures: FloatArray) -> FloatArray:
    """The rate in nats of the first K modes at the K-th temperature, for K = 1 … modes."""
    lowest = np.maximum(temperatures, _LEAST_TEMPERATURE)[:, None]
    return np.asarray(np.tril(posterior(lowest, weights).rate).sum(axis=1))
