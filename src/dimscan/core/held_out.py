"""Each curve's test error, unit by unit and output by output, from the chosen models."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from dimscan.core.curve import BEST, OF_ENCODER, PCA
from dimscan.core.evaluation import error_sums, levels_present
from dimscan.core.summarise import Trained
from dimscan.methods.registry import load_model
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.threads import in_threads
from dimscan.store.folder import RunFolder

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


def measure_in_full(
    trained: Trained, sampled: Container[str], folder: RunFolder, workers: int | None
) -> None:
    """Wherever one of these models is chosen, give it its error on all test rows, in memory.

    It keeps the sums too, so that `measure` need not compute them again.
    """
    variance = trained.search.problem.variance
    wanted = {name: ranks for name, ranks in _chosen_ranks(trained).items() if name in sampled}
    for name, (by_unit, by_output, hits) in _sums(trained, wanted, folder, workers).items():
        own, ranks = trained.search.board[name].stored.measurements, sorted(wanted[name])
        own.update(by_unit=by_unit / variance, by_output=by_output / variance, hits=hits)
        own["distortion"][ranks] = own["by_unit"][ranks].sum(axis=1)


def _chosen_ranks(trained: Trained) -> dict[str, set[int]]:
    wanted: dict[str, set[int]] = defaultdict(set)
    for models in _models_by_curve(trained).values():
        for rank, model in enumerate(models):
            if model:
                wanted[model].add(rank)
    return wanted


def _deepest(trained: Trained) -> int:
    return max(_FEWEST_RANKS, _MOST_VALUES // len(trained.summary.outputs))


def _sums(
    trained: Trained, wanted: dict[str, set[int]], folder: RunFolder, workers: int | None
) -> dict[str, Sequence[FloatArray]]:
    search, basis, deepest = trained.search, folder.read_basis(), _deepest(trained)
    problem, test = search.problem, search.problem.parts.test

    def of_model(name: str) -> Sequence[FloatArray]:
        """By unit, by output, and hits."""
        if "by_unit" in (stored := search.board[name].stored.measurements):
            errors = (stored[each].astype(np.float64) for each in ("by_unit", "by_output"))
            return *(problem.variance * each for each in errors), stored["hits"]
        model, ranks = load_model(folder, basis, name), sorted(wanted[name])
        holes = problem.holes[-1] if problem.holes else None
        return error_sums(model, ranks, problem, test, problem.test_units, deepest, holes=holes)[:3]

    longest_first = sorted(wanted, key=lambda name: -len(wanted[name]))
    return dict(zip(longest_first, in_threads(of_model, longest_first, workers), strict=True))


def measure(trained: Trained, folder: RunFolder, workers: int | None) -> HeldOut:
    search, basis, curves = trained.search, folder.read_basis(), _models_by_curve(trained)
    problem, test = search.problem, search.problem.parts.test
    found = _sums(trained, _chosen_ranks(trained), folder, workers)

    def along(models: Sequence[str | None], part: int) -> FloatArray:
        absent = np.full(found[PCA][part].shape[1], np.nan)
        return np.array([found[name][part][k] if name else absent for k, name in enumerate(models)])

    scaler = basis.targets.scaler if basis.targets else basis.scaler
    classes = found[PCA][2].shape[1]
    scored = problem.observed(test.values)[:, :classes]
    if classes and not problem.predicts:
        scored = levels_present(
            problem.distortion, len(test.values), problem.holes[-1] if problem.holes else None
        )
    return HeldOut(
        {name: along(models, 0).T for name, models in curves.items()},
        {
            name: scaler.by_feature(along(curves[name][: _deepest(trained) + 1], 1)).astype(
                np.float32
            )
            for name in (BEST, _NESTED, *OF_ENCODER.values())
            if name in curves
        },
        {name: along(models, 2) for name, models in curves.items()},
        test.weights @ scored,
        len(np.unique(search.prepared.test_units)),
        search.prepared.part_weights[-1],
    )


def _models_by_curve(trained: Trained) -> dict[str, list[str | None]]:
    """The model behind each K. With no variable, every curve predicts what PCA's does."""
    summary = trained.summary
    every = (*summary.curves.values(), *(depth.curve for depth in summary.depths))
    curves = {curve.name: curve.models for curve in every}
    if nested := summary.nested_model:
        curves[_NESTED] = [nested] * len(
            trained.search.board[nested].stored.measurements["distortion"]
        )
    return {name: [PCA, *models[1:]] for name, models in curves.items()}
