"""PCA on the same split: the curve to beat, and the spectrum of the linear VAE."""

from dataclasses import dataclass

from dimscan.arrays import FloatArray
from dimscan.data.prepare import Parts
from dimscan.spectrum.pca import principal_components, truncation_errors


@dataclass(frozen=True)
class Baseline:
    """Weights and errors are over V. Errors run from K = 0, so each starts at its split's D₀."""

    variance: float  # V
    axes: FloatArray  # (modes, features)
    weights: FloatArray  # λ/V
    validation: FloatArray
    test: FloatArray


def fit_baseline(parts: Parts) -> Baseline:
    variances, axes = principal_components(*parts.train)
    total = parts.train.mean_square()
    return Baseline(
        total,
        axes,
        variances / total,
        truncation_errors(axes, *parts.validation) / total,
        truncation_errors(axes, *parts.test) / total,
    )
