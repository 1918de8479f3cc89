"""Measure any model at every rank that it serves, with the arithmetic that `encode` uses.

Each measurement is indexed by K from 0, and is NaN at the other ranks. Errors are over V.
"""

from collections.abc import Sequence

import numpy as np

from dimscan.evaluation import folding
from dimscan.evaluation.errors import baseline_errors, by_rank, error_sums
from dimscan.evaluation.prediction_folding import PredictionFoldingTest
from dimscan.evaluation.problem import FEW_OUTPUTS, Problem
from dimscan.models.base import Model
from dimscan.models.components import OnComponents
from dimscan.util.arrays import FloatArray

Measurements = dict[str, FloatArray]


def errors_of(
    model: Model, ranks: Sequence[int], problem: Problem, rival: Model | None = None
) -> Measurements:
    """On every validation row and every test row. A baseline needs no more than this.

    The test rows' sums by unit and by output are kept too, unless the outputs are many or are
    scores. `study.held_out` then computes them for the chosen models alone.
    """
    if problem.on_features and (axes := problem.output_axes) is not None:
        model, rival = OnComponents(model, axes, True), rival and OnComponents(rival, axes, True)
        return errors_of(model, ranks, problem.on_features, rival)
    detailed = problem.predicts or (problem.output_axes is None and problem.outputs <= FEW_OUTPUTS)
    detailed |= problem.distortion.has_shares  # a second pass would cost as much as this one
    (_, validation, test), (gaps, holes) = problem.parts, problem.holes or (None, None)
    other = baseline_errors(problem) if rival and problem.distortion.has_shares else rival
    checked = error_sums(
        model, ranks, problem, validation, problem.validation_units, -1, other, gaps
    )
    deepest = ranks[-1] if detailed else -1
    tested = error_sums(model, ranks, problem, test, problem.test_units, deepest, holes=holes)
    units = {"validation_by_unit": checked.by_unit + problem.validation_outside}
    found = {
        "validation_distortion": units["validation_by_unit"].sum(axis=1),
        "distortion": tested.by_unit.sum(axis=1) + problem.test_outside,
    }
    if not problem.predicts:
        found["gain_uncertainty"] = checked.gain_uncertainty
    if detailed:
        found["by_output"], units["by_unit"] = tested.by_output, tested.by_unit
    # In float32, the sums by unit of a long scan take half the room.
    return {
        **({"hits": tested.hits} if detailed else {}),
        **{name: errors / problem.variance for name, errors in found.items()},
        **{name: (errors / problem.variance).astype(np.float32) for name, errors in units.items()},
    }


class Evaluator:
    """Errors, and the signs of a space-filling code. It draws its samples once, for all models."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem = problem
        kind = PredictionFoldingTest if problem.predicts else folding.ReconstructionFoldingTest
        self._folding: folding.FoldingTest = kind(problem, rng)
        self.test_sample = problem.parts.test.sample(folding.sample_size(problem), rng)

    def evaluate(
        self,
        model: Model,
        ranks: Sequence[int],
        rng: np.random.Generator,
        teacher: folding.RowMap | None = None,
    ) -> Measurements:
        """A `teacher` predicts the targets without their noise. By default that is the model."""
        problem = self._problem
        found = errors_of(model, ranks, problem, None if problem.predicts else problem.baseline)
        # A variable in the linear tail folds nothing, so it has the signs of the last before it.
        start = (
            model.curved_variables(ranks[-1])
            if problem.distortion.suits_least_squares
            else ranks[-1]
        )
        curved = np.minimum(ranks, start).tolist()
        teacher = teacher or (lambda inputs: model.decode(model.encode(inputs, ranks[-1])))
        signs = {k: self._folding(model, k, teacher) for k in dict.fromkeys(curved)}
        for name in folding.Folding._fields:
            found[name] = by_rank(ranks, np.array([getattr(signs[k], name) for k in curved]))
        if not problem.predicts:
            rises = {k: self._perturbation_rise(model, k, rng) for k in dict.fromkeys(curved)}
            errors = found["distortion"]
            saved = np.nan_to_num(errors[curved] - errors[list(ranks)])  # by the tail
            rise = np.array([rises[k] for k in curved]) + folding.PERTURBATION**2 * saved
            found["perturbed_distortion"] = errors + by_rank(ranks, rise)
        return found

    def _perturbation_rise(self, model: Model, rank: int, rng: np.random.Generator) -> float:
        problem = self._problem
        rise = folding.perturbation_rise(model, rank, self.test_sample, problem.distortion, rng)
        return rise / problem.variance
