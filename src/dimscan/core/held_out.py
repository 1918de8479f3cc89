"""Each curve's test error, unit by unit and output by output, from the chosen models."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dimscan.core.curve import BEST, OF_ENCODER, PCA
from dimscan.core.evaluation import error_sums
from dimscan.core.summary import Summary
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.threads import in_threads

if TYPE_CHECKING:
    from dimscan.core.search import Search

_MOST_VALUES, _FEWEST_RANKS = 1 << 21, 64  # of a curve's errors by feature
_NESTED = "nested"


@dataclass(frozen=True)
class HeldOut:
    """By curve: those of the summary, each depth's, and `nested`. Sums of scaled errors."""

    by_unit: dict[str, FloatArray]  # (units or bundles of them, ranks from 0)
    by_feature: dict[str, FloatArray]  # (ranks from 0, outputs), of those that are delivered
    hits: dict[str, FloatArray]  # (ranks from 0, classes): the weight of the rows classed rightly
    class_weights: FloatArray  # (classes,); or in a reconstruction, of the cells of each category
    units: int
    share: float  # the test rows' share of all the weight


def measure_in_full(search: "Search", summary: Summary, sampled: Container[str]) -> None:
    """Wherever one of these models is chosen, give it its error on all test rows, in memory.

    It keeps the sums too, so that `measure` need not compute them again.
    """
    variance = search.problem.variance
    wanted = {
        name: ranks for name, ranks in _chosen_ranks(search, summary).items() if name in sampled
    }
    for name, (by_unit, by_output, hits) in _sums(search, summary, wanted).items():
        own, ranks = search.board[name].stored.measurements, sorted(wanted[name])
        own.update(by_unit=by_unit / variance, by_output=by_output / variance, hits=hits)
        own["distortion"][ranks] = own["by_unit"][ranks].sum(axis=1)


def _chosen_ranks(search: "Search", summary: Summary) -> dict[str, set[int]]:
    wanted: dict[str, set[int]] = defaultdict(set)
    for models in _models_by_curve(search, summary).values():
        for rank, model in enumerate(models):
            if model:
                wanted[model].add(rank)
    return wanted


def _deepest(summary: Summary) -> int:
    return max(_FEWEST_RANKS, _MOST_VALUES // len(summary.outputs))


def _sums(
    search: "Search", summary: Summary, wanted: dict[str, set[int]]
) -> dict[str, Sequence[FloatArray]]:
    deepest = _deepest(summary)
    problem, test = search.problem, search.problem.parts.test

    def of_model(name: str) -> Sequence[FloatArray]:
        """By unit, by output, and hits."""
        if "by_unit" in (stored := search.board[name].stored.measurements):
            errors = (stored[each].astype(np.float64) for each in ("by_unit", "by_output"))
            return *(problem.variance * each for each in errors), stored["hits"]
        model, ranks = search.model(name), sorted(wanted[name])
        holes = problem.holes[-1] if problem.holes else None
        return error_sums(model, ranks, problem, test, problem.test_units, deepest, holes=holes)[:3]

    longest_first = sorted(wanted, key=lambda name: -len(wanted[name]))
    return dict(
        zip(longest_first, in_threads(of_model, longest_first, search.threads), strict=True)
    )


def measure(search: "Search", summary: Summary) -> HeldOut:
    basis, curves = search.basis, _models_by_curve(search, summary)
    problem, test = search.problem, search.problem.parts.test
    found = _sums(search, summary, _chosen_ranks(search, summary))

    def along(models: Sequence[str | None], part: int) -> FloatArray:
        absent = np.full(found[PCA][part].shape[1], np.nan)
        return np.array([found[name][part][k] if name else absent for k, name in enumerate(models)])

    scaler = basis.targets.scaler if basis.targets else basis.scaler
    holes = problem.holes[-1] if problem.holes else None
    scored = problem.distortion.scored_cells(problem.observed(test.values), holes)
    return HeldOut(
        {name: along(models, 0).T for name, models in curves.items()},
        {
            name: scaler.by_feature(along(curves[name][: _deepest(summary) + 1], 1)).astype(
                np.float32
            )
            for name in (BEST, _NESTED, *OF_ENCODER.values())
            if name in curves
        },
        {name: along(models, 2) for name, models in curves.items()},
        test.weights @ scored,
        len(np.unique(search.data.units[-1])),
        search.data.shares[-1],
    )


def _models_by_curve(search: "Search", summary: Summary) -> dict[str, list[str | None]]:
    """The model behind each K. With no variable, every curve predicts what PCA's does."""
    every = (*summary.curves.values(), *(depth.curve for depth in summary.depths))
    curves = {curve.name: curve.models for curve in every}
    if nested := summary.nested_model:
        curves[_NESTED] = [nested] * len(search.board[nested].stored.measurements["distortion"])
    return {name: [PCA, *models[1:]] for name, models in curves.items()}


def pooled(tested: Sequence[HeldOut], values: Sequence[FloatArray]) -> FloatArray:
    """One of each fold, in step with its share of the rows."""
    return np.asarray(np.average(values, axis=0, weights=[each.share for each in tested]))
