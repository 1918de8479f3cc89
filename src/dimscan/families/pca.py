"""Principal components: the baseline of a reconstruction."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dimscan.evaluation.evaluate import Measurements
from dimscan.evaluation.folding import PERTURBATION
from dimscan.evaluation.problem import Problem
from dimscan.families.base import InProcessFamily, Job
from dimscan.families.network.budgets import RELATIVE_BETA
from dimscan.models.base import Model
from dimscan.models.components import PCAModel
from dimscan.stats.linear_vae import total_rate
from dimscan.store.basis import Basis
from dimscan.store.curve import PCA
from dimscan.store.stored_model import StoredModel


class PCAFamily(InProcessFamily):
    name, label, role = PCA, "PCA", "baseline"
    stores_models = False  # its axes are in the basis

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        return not problem.predicts

    def rounds(self) -> Iterator[list[Job]]:
        yield [Job(PCA, range(len(self.problem.pca.axes) + 1))]

    def train(self, job: Job) -> Model:
        return PCAModel(self.problem.pca.axes)

    def measure(self, model: Model, job: Job) -> Measurements:
        """With a network's other measurements, from their closed forms."""
        found = super().measure(model, job)
        test, weights = found["distortion"], self.problem.pca.variances / self.problem.variance
        return found | {
            "perturbed_distortion": test + PERTURBATION**2 * (test[0] - test),
            "rate": np.append(0, total_rate(weights, RELATIVE_BETA * test[1:])),
            **dict.fromkeys(("torn", "kept_gain"), np.zeros(len(test))),
        }

    def facts(self, job: Job) -> dict[str, Any]:
        return {"start": PCA}

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        return PCAModel(basis.pca_axes)
