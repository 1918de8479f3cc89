"""A predictor for rows too few to split."""

import numpy as np

from dimscan.data.dataset import Dataset
from dimscan.data.prepare import prepare_split
from dimscan.data.splits import Split
from dimscan.models.codec import Codec
from dimscan.stats.curves import effective_dimension
from dimscan.stats.pca import principal_components
from dimscan.study.supervised.assessment import measured_model
from dimscan.study.supervised.baselines import Lines
from dimscan.study.supervised.material import material_of

_PENALTY = 0.05  # of the components' mean variance; there are no rows to choose it on


def linear_of_all_rows(
    dataset: Dataset, standardise: bool, tolerance: float
) -> tuple[Codec, float]:
    """The linear model of least rank within the tolerance, and its error on these same rows."""
    rows = np.arange(len(dataset.values))
    prepared = prepare_split(
        dataset, Split(rows, rows, rows, rows, rows, "rows", "none"), standardise
    )
    components = principal_components(*prepared.feature_parts.train)
    material = material_of(prepared, components, seed=0)
    lines, penalty = Lines(material, seed=0), _PENALTY * float(material.variances.mean())
    line = lines.fitted(lines.blind.widened(material.inputs), penalty)
    models = [lines.model(line, penalty, rank) for rank in range(material.free_outputs + 1)]
    errors = np.array([measured_model(material, m, [m.own])["distortion"][-1] for m in models])
    rank = effective_dimension(errors - errors.min(), tolerance) or 0
    axes = components.axes[: material.inputs]
    codec = Codec(rank, prepared.scaler, axes, models[rank], prepared.targets)
    return codec, float(errors[rank] / errors[0])
