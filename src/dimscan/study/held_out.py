"""Each curve's test error, unit by unit and feature by feature, from the stored models."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from dimscan.data.prepare import Prepared
from dimscan.evaluation.errors import Breakdown, breakdown
from dimscan.stats.intervals import bundled
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import PCA
from dimscan.store.summary_dict import Summary
from dimscan.util.arrays import FloatArray
from dimscan.util.threads import in_threads

_MOST_VALUES, _FEWEST_RANKS = 1 << 21, 64  # of a curve's errors by feature


@dataclass(frozen=True)
class HeldOut:
    """By curve: those of the summary, each depth's, and `nested`. Sums of scaled errors."""

    by_unit: dict[str, FloatArray]  # (units or bundles of them, ranks from 0)
    by_feature: dict[str, FloatArray]  # (ranks from 0, features), for `best` and `nested`
    units: int
    # For classes, by curve, (ranks from 0, classes): the weight of the rows classed rightly.
    hits: dict[str, FloatArray] = field(default_factory=dict)
    class_weights: FloatArray | None = None


def measure(
    summary: Summary, prepared: Prepared, folder: RunFolder, workers: int | None
) -> HeldOut:
    basis, curves = folder.read_basis(), _models_by_curve(summary, folder)
    wanted: dict[str, set[int]] = defaultdict(set)
    for models in curves.values():
        for rank, model in enumerate(models):
            if model:
                wanted[model].add(rank)
    groups = bundled(prepared.test_units, np.random.default_rng(summary["settings"]["seed"]))
    features = len(summary["features"])
    deepest = max(_FEWEST_RANKS, _MOST_VALUES // features)

    def of_model(name: str) -> Breakdown:
        ranks = sorted(wanted[name])
        codec = folder.read_codec(basis, name, ranks[-1])
        return breakdown(codec, ranks, prepared.parts.test, groups, deepest)

    longest_first = sorted(wanted, key=lambda name: -len(wanted[name]))
    found = dict(zip(longest_first, in_threads(of_model, longest_first, workers), strict=True))

    def along(models: list[str | None], part: int) -> FloatArray:
        absent = np.full(found[PCA][part].shape[1], np.nan)
        return np.array([found[name][part][k] if name else absent for k, name in enumerate(models)])

    return HeldOut(
        {name: along(models, 0).T for name, models in curves.items()},
        {
            name: basis.scaler.by_feature(along(curves[name][: deepest + 1], 1)).astype(np.float32)
            for name in ("best", "nested")
            if name in curves
        },
        len(np.unique(prepared.test_units)),
    )


def depth_curve(depth: Summary) -> str:
    return f"depth {depth['depth']}"


def _models_by_curve(summary: Summary, folder: RunFolder) -> dict[str, list[str | None]]:
    """The model behind each K. With no variable, every curve predicts the mean, as PCA does."""
    ranks = len(summary["curves"]["pca"])
    curves = {PCA: [PCA] * ranks, **summary["chosen"]}
    if nested := curves.get("nested"):
        served = ranks if nested == PCA else len(folder.read_fit(nested).measurements["distortion"])
        curves["nested"] = [nested] * served
    curves |= {depth_curve(depth): depth["chosen"] for depth in summary.get("depths", ())}
    return {name: [PCA, *models[1:]] for name, models in curves.items()}
