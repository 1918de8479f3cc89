"""From a leaderboard to a `Summary`: what fits and scans, of any task, have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dimscan.columns.distortion import Distortion
from dimscan.columns.shares import DispersedCounts
from dimscan.core.curve import BEST, PCA, Curve
from dimscan.core.leaderboard import along
from dimscan.core.method import CurveModels
from dimscan.core.search import Search
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import DistortionNames, TaskSummary
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.curves import excess_over
from dimscan.settings import Tolerance
from dimscan.store.strict_json import plain


class Trained(NamedTuple):
    """One training on one split. Its summary has no intervals yet."""

    summary: Summary
    observables: xr.Dataset  # the content of fit.nc or scan.nc
    search: Search


def summarise(
    search: Search,
    curves: Sequence[CurveModels],
    tolerance: Tolerance | None,
    warnings: Sequence[str],
    versions: Sequence[dict[str, str]],
    **own: Any,
) -> Summary:
    """`own` has the other fields, which are those of a fit or of a scan."""
    problem, board = search.problem, search.board
    data, d0 = plain(search.prepared.describe()), test_d0(search)
    if len(versions) > 1:
        resumed = "This run was resumed under other versions; `versions` lists them all."
        warnings = [*warnings, resumed]
    task, data["warnings"] = data.pop("task", None), [*data["warnings"], *warnings]
    every = [*curves, CurveModels(BEST, "dimscan", board.leaders)]
    summary = Summary(
        settings=search.settings,
        tolerance=tolerance,
        versions=list(versions) or [{"dimscan": version("dimscan")}],  # if no network was trained
        distortion=_names_of(problem.distortion),
        total_variance=problem.variance,
        test_d0=d0 * problem.variance,
        curves={each.name: _curve(each, d0) for each in sorted(every, key=lambda c: c.name != PCA)},
        task=task and _task(search, task),
        **data,
        **own,
    )
    return with_errors(summary, {})


def test_d0(search: Search) -> float:
    """Over V."""
    return search.board.baselines[0].at(0, "distortion")


def with_errors(summary: Summary, errors: Mapping[str, FloatArray]) -> Summary:
    """With these in place of those curves' own errors, and with what follows from them.

    With a target, a tolerance applies to the excess error, (D(K) − D_best) / (D₀ − D_best).
    D_best is the test error of the reference rank, which validation rows chose.
    """
    curves = {
        name: replace(curve, errors=errors.get(name, curve.errors))
        for name, curve in summary.curves.items()
    }
    if (task := summary.task) is None:
        return replace(summary, curves=curves)
    floor = float(curves[BEST].errors[task.reference_rank])
    predictable = bool(task.reference_rank) and floor < 1

    def with_excess(curve: Curve) -> Curve:
        nothing = np.append(0.0, np.full(curve.highest_rank, np.nan))
        return replace(curve, excess=excess_over(curve.errors, floor) if predictable else nothing)

    # A depth's curve stays that of the main split, and so does its excess.
    depths = [d if errors else d._replace(curve=with_excess(d.curve)) for d in summary.depths]
    return replace(
        summary,
        curves={name: with_excess(curve) for name, curve in curves.items()},
        depths=depths,
        task=replace(task, predictable=predictable, irreducible=floor if predictable else 1.0),
    )


def most_variables(search: Search) -> int:
    """A curved encoder can pass on the prediction itself; a linear one may need every input."""
    scores = search.problem.on_all_components
    return scores.free_outputs if search.settings.encoder == "network" else scores.inputs


def linear_eigenvalues(search: Search) -> FloatArray:
    """Of the best linear prediction, over V."""
    return search.problem.linear_modes.variances / search.problem.variance


def _curve(curve: CurveModels, d0: float) -> Curve:
    errors = along(curve.models, "distortion") / d0
    errors[0] = 1.0 if curve.from_zero else np.nan
    return Curve(
        curve.name, curve.label, errors, [each.name if each else None for each in curve.models]
    )


def _task(search: Search, described: dict[str, Any]) -> TaskSummary:
    problem, board = search.problem, search.board
    floor, errors = board.floor_rank or 0, board.errors
    classes = problem.distortion.is_categorical
    return TaskSummary(
        **described,
        reference_rank=floor,
        linear=all(each.role == "baseline" for each in board.leaders[: floor + 1]),
        linear_penalty=problem.linear_fits.penalty,
        linear_eigenvalues=None if classes else linear_eigenvalues(search).tolist(),
        most_variables=most_variables(search),
        validation_error=(errors / errors[0]).tolist(),
    )


def _names_of(distortion: Distortion) -> DistortionNames:
    losses = list({group.loss.kind: group.loss for group in distortion.groups}.values())
    if len(losses) == 1:
        loss = losses[0]
        dispersion = loss.dispersion if isinstance(loss, DispersedCounts) else None
        return DistortionNames([loss.kind], loss.error_name, loss.total_name, dispersion)
    error = f"error ({' or '.join(each.error_name for each in losses)}, by column)"
    return DistortionNames([each.kind for each in losses], error, "variation")
