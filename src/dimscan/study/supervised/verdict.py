"""From the chosen predictors' test errors to curves, scores, counts and intervals.

A tolerance applies to the excess error, (D(K) − D_best) / (D₀ − D_best). D_best is the test error
of the `reference_rank`, which validation rows chose.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from dimscan.data.prepare import Prepared
from dimscan.models import slopes
from dimscan.settings import ReportOptions
from dimscan.stats.curves import effective_dimension, stretched
from dimscan.stats.intervals import dimension_interval, excess_band, margins
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import PCA
from dimscan.store.summary_dict import Summary, headline, plain
from dimscan.study.held_out import HeldOut, depth_curve
from dimscan.study.intervals import banded, edges, with_depths
from dimscan.study.summarise import dimension_table
from dimscan.util.arrays import FloatArray, shares_of

Tested = Sequence[tuple[float, HeldOut]]  # each with its share of the weight


def measure(summary: Summary, prepared: Prepared, folder: RunFolder) -> HeldOut:
    """From what each model stored when it was measured."""
    stored = cache(lambda name: folder.read_fit(name).measurements)
    curves = {PCA: [PCA] * len(stored(PCA)["distortion"]), **summary["chosen"]}
    if nested := curves.pop("nested", None):
        curves["nested"] = [nested] * len(stored(nested)["distortion"])
    curves |= {depth_curve(depth): depth["chosen"] for depth in summary.get("depths", ())}

    def along(models: Sequence[str | None], name: str) -> FloatArray:
        blind = stored(PCA)[name][0]
        later = (stored(m)[name][k] if m else np.nan * blind for k, m in enumerate(models) if k)
        return np.array([blind, *later], np.float64)

    test, classes = prepared.parts.test, len(summary["task"]["classes"])
    return HeldOut(
        {name: along(models, "by_unit").T for name, models in curves.items()},
        {
            name: summary["total_variance"] * along(curves[name], "by_output")
            for name in ("best", "nested")
            if name in curves
        },
        len(np.unique(prepared.test_units)),
        {name: along(models, "hits") for name, models in curves.items()},
        test.weights @ test.values[:, -classes:] if classes else None,
    )


def judged(summary: Summary, tested: Tested, unit: str) -> Summary:
    """With everything that is read off the test rows, or off those of all folds together."""
    lengths = {PCA: tested[0][1].by_unit[PCA].shape[1]}
    lengths |= {name: len(each) for name, each in summary["chosen"].items() if name != "nested"}
    by_unit = {
        name: np.hstack([share * stretched(h.by_unit[name].T, ranks) for share, h in tested]).T
        for name, ranks in lengths.items()
    }
    reference, reading = summary["task"]["reference_rank"], ReportOptions(summary["tolerance"])
    curves = {name: errors.sum(axis=0) / errors[:, 0].sum() for name, errors in by_unit.items()}
    found = {name: _excess(errors, by_unit["best"], reference) for name, errors in by_unit.items()}
    excess = {name: curve for name, (curve, _) in found.items()}

    predictable = bool(excess["best"][0])
    floor = reference if predictable else 0
    factor = margins(by_unit["best"], summary["settings"]["seed"])[floor]
    irreducible = curves["best"][floor]
    task = {
        "predictable": predictable,
        "irreducible": irreducible,
        "irreducible_interval": [irreducible / factor, irreducible * factor],
        **(_accuracies if summary["task"]["classes"] else _r2)(tested, curves),
    }
    summary = summary | plain(
        {
            "curves": curves,
            "excess": excess,
            "effective_dimension": dimension_table(excess, reading),
            "task": summary["task"] | task,
        }
    )
    bands = {name: band for name, (_, band) in found.items()}
    summary = banded(summary, bands, unit, sum(held_out.units for _, held_out in tested))
    return _by_depth(summary, tested[0][1].by_unit) if len(tested) == 1 else summary


def cross_validated(summary: Summary, folds: Tested) -> Summary:
    """Each fold has its own models, and all are measured against the run's own reference rank."""
    unit = summary["intervals"]["unit"]
    each = [judged(summary | {"depths": []}, [fold], unit)["effective_dimension"] for fold in folds]
    table = [
        {"tolerance": rows[0]["tolerance"]} | {n: [row[n] for row in rows] for n in (PCA, "best")}
        for rows in zip(*each, strict=True)
    ]
    own = {name: summary[name] for name in ("curves", "excess", "effective_dimension")}
    checks = {"count": len(folds), "effective_dimension": table, "delivered": own}
    return judged(summary, folds, unit) | {"folds": checks}


def with_weights(summary: Summary, folder: RunFolder) -> Summary:
    """Those of the headline's variables, if they are weighted sums."""
    basis, rank, found = folder.read_basis(), headline(summary).rank, None
    codec = folder.read_codec(basis, summary["chosen"]["best"][rank], rank)
    if rank and slopes.is_linear(codec):
        weights, constants = slopes.weights(codec)
        columns = slopes.column_names(basis.scaler, basis.input_features)
        spreads = basis.scaler.scale[basis.scaler.varying]
        found = {
            "columns": columns,
            "variables": weights.T,
            "constants": constants,
            "scales": spreads,
        }
    return summary | {"task": summary["task"] | {"weights": plain(found)}}


def _r2(tested: Tested, curves: Mapping[str, FloatArray]) -> Summary:
    ranks = len(curves["best"])
    errors = np.sum([share * stretched(h.by_feature["best"], ranks) for share, h in tested], axis=0)
    return {
        "scores": {name: {"r2": 1 - curve} for name, curve in curves.items()},
        "score_by_output": 1 - shares_of(errors, errors[0]),
    }


def _accuracies(tested: Tested, curves: Mapping[str, FloatArray]) -> Summary:
    """A class with no test row has no accuracy, and no part in the balanced one."""
    weights = np.sum([share * np.asarray(h.class_weights) for share, h in tested], axis=0)
    scores, recalls = {}, {}
    for name, curve in curves.items():
        hits = np.sum([share * stretched(h.hits[name], len(curve)) for share, h in tested], axis=0)
        recalls[name] = hits / np.where(weights > 0, weights, np.nan)
        balanced = recalls[name][:, weights > 0].mean(axis=1)
        scores[name] = {"accuracy": hits.sum(axis=1), "balanced_accuracy": balanced}
    return {"scores": scores, "score_by_output": recalls["best"]}


def _excess(errors: FloatArray, best: FloatArray, reference: int) -> tuple[FloatArray, FloatArray]:
    """A curve and its band. Where nothing is predicted, it is 0 at K = 0 and NaN after."""
    over = errors - best[:, [reference]]
    if over[:, 0].sum() <= 0 or not reference:
        nothing = np.full((2, errors.shape[1]), np.nan)
        return np.append(0.0, nothing[0, 1:]), nothing
    return over.sum(axis=0) / over[:, 0].sum(), excess_band(over)


def _by_depth(summary: Summary, by_unit: Mapping[str, FloatArray]) -> Summary:
    depths = []
    for depth in summary.get("depths", ()):
        reference = summary["task"]["reference_rank"]
        curve, band = _excess(by_unit[depth_curve(depth)], by_unit["best"], reference)
        table = [
            {
                "tolerance": row["tolerance"],
                "vae": effective_dimension(curve, row["tolerance"]),
                "interval": dimension_interval(band, row["tolerance"]),
            }
            for row in summary["effective_dimension"]
        ]
        own = {"excess": plain(curve), "effective_dimension": table, "interval": edges(band)}
        depths.append(depth | own)
    return with_depths(summary, depths) if depths else summary
