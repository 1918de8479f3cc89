"""Principal components: the baseline of a reconstruction."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dimscan.core.cache import StoredModel
from dimscan.core.curve import PCA
from dimscan.core.data import Basis
from dimscan.core.evaluation import Measurements
from dimscan.core.folding import PERTURBATION
from dimscan.core.method import CurveModels, InProcessMethod, Job
from dimscan.core.problem import Problem
from dimscan.methods.network.jobs import RELATIVE_BETA
from dimscan.models.base import Model
from dimscan.models.linear import pca_model
from dimscan.numerics.linear_vae import total_rate


class PCAMethod(InProcessMethod):
    name, label, role = PCA, "PCA", "baseline"
    by_least_squares = False  # the problem calibrates it, once for all who compare with it

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        return not problem.predicts

    @property
    def stores_models(self) -> bool:
        """Its axes are in the basis, but not its calibration."""
        return self.problem.distortion.has_shares

    def curves(self) -> list[CurveModels]:
        """With categories, it is the factor analysis of mixed data."""
        name = self.basis.scaler.transforms.baseline
        return [each._replace(label=name[0].upper() + name[1:]) for each in super().curves()]

    def rounds(self) -> Iterator[list[Job]]:
        yield [Job(PCA, range(self.problem.highest_rank + 1))]

    def train(self, job: Job) -> Model:
        return self.problem.baseline

    def measure(self, model: Model, job: Job) -> Measurements:
        """With a network's other measurements, from their closed forms."""
        unfolded = dict.fromkeys(("torn", "kept_gain"), np.zeros(len(job.ranks)))
        found = super().measure(model, job) | unfolded
        if self.problem.distortion.has_shares:
            return found
        test, weights = found["distortion"], self.problem.pca.variances / self.problem.variance
        return found | {
            "perturbed_distortion": test + PERTURBATION**2 * (test[0] - test),
            "rate": np.append(0, total_rate(weights, RELATIVE_BETA * test[1:])),
        }

    def fit(self, job: Job) -> StoredModel:
        stored = super().fit(job)
        return replace(
            stored, weights={n: each for n, each in stored.weights.items() if n != "axes"}
        )

    def facts(self, job: Job) -> dict[str, Any]:
        return {"start": PCA}

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        return pca_model(basis.pca_axes)
