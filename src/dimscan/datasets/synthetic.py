"""Generated data whose true dimension is known."""

import numpy as np

from dimscan.numerics.arrays import FloatArray


def curved(rows: int, dimension: int, features: int, noise: float, seed: int) -> FloatArray:
    """Independent uniform variables, seen through random sinusoids, plus Gaussian noise."""
    rng = np.random.default_rng(seed)
    frequencies = rng.normal(size=(dimension, features))
    # Each feature runs through 0.5 to 1 period across the data: curved, but never folded back.
    frequencies *= np.pi * rng.uniform(0.5, 1.0, features) / np.linalg.norm(frequencies, axis=0)
    phases = rng.uniform(0, 2 * np.pi, features)
    hidden = rng.uniform(-1, 1, (rows, dimension))
    return np.sin(hidden @ frequencies + phases) + noise * rng.normal(size=(rows, features))
