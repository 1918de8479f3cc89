"""The linear Gaussian VAE in closed form. A mode of PCA weight t = λ/V is active below T = t."""

import numpy as np
from numpy.typing import ArrayLike

from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.posterior import Moments

_LEAST_TEMPERATURE = 1e-14  # float32 resolves no finer, and an exact fit has no finite rate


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
