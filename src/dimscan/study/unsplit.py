"""For rows too few to split: the linear model of least rank within a tolerance, and its error."""

import numpy as np

from dimscan.data.dataset import Dataset
from dimscan.data.prepare import Prepared, prepare_split
from dimscan.data.splits import Split
from dimscan.evaluation.evaluate import errors_of
from dimscan.evaluation.problem import Problem
from dimscan.families.regression import at_rank
from dimscan.models.base import Model
from dimscan.models.codec import Codec
from dimscan.models.components import OnComponents, PCAModel
from dimscan.stats.curves import effective_dimension
from dimscan.stats.pca import principal_components

_PENALTY = 0.05  # of the components' mean variance; there are no rows to choose it on


def linear_of_all_rows(
    dataset: Dataset, standardise: bool, tolerance: float
) -> tuple[Codec, float]:
    """The error is that of these same rows."""
    rows = np.arange(len(dataset.values))
    prepared = prepare_split(
        dataset, Split(rows, rows, rows, rows, rows, "rows", "none"), standardise
    )
    problem = Problem.of(prepared, seed=0)
    models = _regressions(problem) if problem.predicts else _components(dataset, prepared)
    errors = np.array([errors_of(m, [k], problem)["distortion"][k] for k, m in enumerate(models)])
    rank = effective_dimension(errors - errors.min() * problem.predicts, tolerance)
    rank = len(models) - 1 if rank is None else rank
    codec = Codec(rank, prepared.scaler, models[rank], prepared.distortion, prepared.targets)
    return codec, float(errors[rank] / errors[0])


def _components(dataset: Dataset, prepared: Prepared) -> list[Model]:
    """From the rows in float64, which so few can afford."""
    scaled = prepared.scaler.apply(dataset.values)
    axes = principal_components(scaled, prepared.parts.train.weights).axes
    return [PCAModel(axes[:rank]) for rank in range(len(axes) + 1)]


def _regressions(problem: Problem) -> list[Model]:
    scores, solver = problem.on_all_components, problem.line_solver()
    penalty, axes = _PENALTY * float(scores.pca.variances.mean()), problem.pca.axes[: scores.inputs]
    line = solver.fitted(solver.null.widened(scores.inputs), penalty)
    return [
        OnComponents(at_rank(scores, solver, line, penalty, rank), axes, rebuilds=False)
        for rank in range(scores.free_outputs + 1)
    ]
