"""The rows that a supervised study's models see. Workers receive this, so it needs NumPy alone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dimscan.data.rows import Parts, Rows
from dimscan.models.distortion import Distortion
from dimscan.settings import Encoder
from dimscan.stats.intervals import bundled
from dimscan.stats.pca import Components, project
from dimscan.util.arrays import FloatArray, IntArray

if TYPE_CHECKING:
    from dimscan.data.prepare import Prepared

_ROUNDING = 1e-11  # of the features' variance: a smaller component is float32's
_FEW_UNITS = 5  # give no standard error worth having, so their rows stand in


@dataclass(frozen=True)
class Material:
    """Each row holds its scores on the features' principal components, and then its targets.

    No component is dropped for being small: a target may depend on nothing else.
    """

    parts: Parts
    variances: FloatArray  # (inputs,), of the scores
    distortion: Distortion
    validation_units: IntArray  # of each row, from 0
    test_units: IntArray

    @property
    def inputs(self) -> int:
        return len(self.variances)

    @property
    def outputs(self) -> int:
        return int(self.parts.train.values.shape[1] - self.inputs)

    @property
    def free_outputs(self) -> int:
        """The most variables that a prediction can need: probabilities add up to 1."""
        return min(self.inputs, self.outputs - (self.distortion.prior is not None))

    def most_variables(self, encoder: Encoder) -> int:
        """A network can pass on the prediction itself; a linear encoder may need every input."""
        return self.inputs if encoder == "linear" else self.free_outputs

    @property
    def variance(self) -> float:
        """V: the targets' total variance, or twice the entropy of the classes."""
        if (prior := self.distortion.prior) is not None:
            return float(-2 * prior @ np.log(prior))
        return self.targets(self.parts.train).mean_square()

    def targets(self, rows: Rows) -> Rows:
        return Rows(rows.values[:, self.inputs :], rows.weights)


def material_of(prepared: "Prepared", components: Components, seed: int) -> Material:
    variances, axes = components
    inputs, features = int(np.sum(variances > _ROUNDING * variances.sum())), axes.shape[1]

    def joined(values: FloatArray) -> FloatArray:
        return np.hstack([project(axes[:inputs], values[:, :features]), values[:, features:]])

    rng, checked = np.random.default_rng(seed), prepared.validation_units
    if len(np.unique(checked)) < _FEW_UNITS:
        checked = np.arange(len(checked))
    return Material(
        Parts(*(Rows(joined(rows.values), rows.weights) for rows in prepared.parts)),
        variances[:inputs],
        Distortion(prepared.targets.prior if prepared.targets else None),
        bundled(checked, rng),
        bundled(prepared.test_units, rng),
    )
