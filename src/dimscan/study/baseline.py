"""PCA on the same split: the curve to beat, and the spectrum of the linear VAE."""

from dataclasses import dataclass

import numpy as np

from dimscan.data.dataset import Dataset
from dimscan.data.prepare import Prepared
from dimscan.data.rows import Parts
from dimscan.data.scaling import fit_scaler
from dimscan.models.codec import Codec
from dimscan.stats.curves import effective_dimension
from dimscan.stats.pca import principal_components, truncation_errors
from dimscan.store.basis import Basis
from dimscan.util.arrays import FloatArray


@dataclass(frozen=True)
class Baseline:
    """Weights and errors are over V. Errors run from K = 0, so each starts at its split's D₀."""

    variance: float  # V
    axes: FloatArray  # (modes, features)
    weights: FloatArray  # λ/V
    validation: FloatArray
    test: FloatArray

    def basis(self, prepared: Prepared) -> Basis:
        return Basis(
            prepared.input_features, prepared.scaler, self.axes, self.weights, prepared.layout
        )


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


def pca_of_all_rows(dataset: Dataset, standardise: bool, tolerance: float) -> tuple[Codec, float]:
    """For too few rows to split: the fewest components within the tolerance, and their error."""
    weights = dataset.relative_weights() / dataset.relative_weights().sum()
    scaler = fit_scaler(dataset, np.arange(len(weights)), standardise)
    scaled = scaler.apply(dataset.values)
    axes = principal_components(scaled, weights).axes
    errors = truncation_errors(axes, scaled, weights)
    rank = effective_dimension(errors, tolerance) or len(axes)
    return Codec(rank, scaler, axes[:rank], None), float(errors[rank] / errors[0])
