"""For rows too few to split: the linear model of least rank within a tolerance, and its error."""

import numpy as np

from dimscan.core.basis import Basis
from dimscan.core.evaluation import errors_of
from dimscan.core.filling import filler_for, with_holes_filled
from dimscan.core.leaderboard import Leaderboard
from dimscan.core.method import Workspace
from dimscan.core.problem import Problem
from dimscan.core.rules import ReconstructionRule
from dimscan.intake.dataset import Dataset
from dimscan.intake.prepare import Prepared, prepare_split
from dimscan.intake.splits import Split
from dimscan.methods.kernel.columns import ColumnsMethod, forced_columns
from dimscan.methods.regression import at_rank
from dimscan.models.base import Model
from dimscan.models.codec import Codec
from dimscan.models.components import OnComponents, PCAModel
from dimscan.numerics.curves import effective_dimension
from dimscan.numerics.pca import principal_components
from dimscan.settings import AUTO, USUAL_TOLERANCE, FitSettings, Tolerance

_PENALTY = 0.05  # of the components' mean variance; there are no rows to choose it on


def unsplit(dataset: Dataset, standardise: bool) -> Prepared:
    """Every row is in all three parts."""
    rows = np.arange(len(dataset.values))
    return prepare_split(dataset, Split(rows, rows, rows, rows, rows, "rows", "none"), standardise)


def linear_of_all_rows(
    dataset: Dataset, prepared: Prepared, settings: FitSettings, tolerance: Tolerance
) -> tuple[Codec, float]:
    """The error is that of these same rows, which cannot show where the signal ends."""
    filler, tolerance = None, USUAL_TOLERANCE if tolerance == AUTO else tolerance
    if dataset.keeps_holes:
        prepared, filler = with_holes_filled(prepared, filler_for(prepared, False, 1), 1)
    problem = Problem.of(prepared, seed=0)
    models = _regressions(problem) if problem.predicts else _components(dataset, prepared)
    if settings.encoder == "columns":
        models[1:] = _columns(prepared, problem, settings)
    if not problem.predicts:
        models = [
            problem.calibrated(model, [rank])
            for rank, model in enumerate(models[: problem.highest_rank + 1])
        ]
    errors = np.array([errors_of(m, [k], problem)["distortion"][k] for k, m in enumerate(models)])
    rank = effective_dimension(errors - errors.min() * problem.predicts, tolerance)
    rank = len(models) - 1 if rank is None else rank
    if settings.encoder == "columns":
        rank = max(rank, len(forced_columns(settings, prepared.input_features)))
    codec = Codec(
        rank, prepared.scaler, models[rank], prepared.distortion, prepared.targets, filler
    )
    return codec, float(errors[rank] / errors[0])


def _columns(prepared: Prepared, problem: Problem, settings: FitSettings) -> list[Model]:
    """From rank 1. With so few rows, the method's decoder is linear."""
    workspace = Workspace(None, Basis.of(prepared, problem.pca), threads=1)
    method = ColumnsMethod(problem, settings, Leaderboard(ReconstructionRule()), workspace)
    return [
        model for job in next(method.rounds()) for model in [method.train(job)] * len(job.ranks)
    ]


def _components(dataset: Dataset, prepared: Prepared) -> list[Model]:
    """From the rows in float64, which so few can afford."""
    scaled = prepared.scaler.apply(dataset.values)
    scaled = np.where(np.isnan(scaled), prepared.parts.train.values, scaled)
    if prepared.scaler.transforms.reads_counts:
        scaled[:, -1] = 0  # the total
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
