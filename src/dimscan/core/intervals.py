"""A summary's intervals and scores, from one set of test rows or from those of all folds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dimscan.core.curve import BEST, PCA, Curve
from dimscan.core.held_out import HeldOut
from dimscan.core.summarise import with_errors
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import Counts, Folds, HeldOutUnits
from dimscan.numerics.arrays import FloatArray, shares_of
from dimscan.numerics.curves import stretched
from dimscan.numerics.intervals import FEWEST_TO_RESAMPLE, excess_band, margins
from dimscan.store.strict_json import plain
from dimscan.store.summary_json import curves_and_counts
from dimscan.wording import percent, variables


def with_intervals(summary: Summary, held_out: HeldOut, unit: str) -> Summary:
    """With a band round each curve, and for a prediction its scores."""
    by_unit = held_out.by_unit
    depths = [d._replace(curve=_banded(summary, d.curve, by_unit)) for d in summary.depths]
    return _tested(replace(summary, depths=depths), by_unit, [held_out], unit)


def cross_validated(summary: Summary, folds: Sequence[HeldOut]) -> Summary:
    """With the curves of all folds together in place of its own. Each fold has its own models.

    With a target, all are measured against the run's own reference rank.
    """
    assert summary.held_out
    each = [_at_own_ranks(summary, fold.by_unit) for fold in folds]
    by_unit = {
        name: np.vstack([fold.share * own[name] for fold, own in zip(folds, each, strict=True)])
        for name in summary.curves
    }
    pooled = _tested(_of_sums(summary, by_unit), by_unit, folds, summary.held_out.unit)
    pooled = pooled.with_limits()
    alone = [_of_sums(summary, own) for own in each]
    table = [
        Counts(
            tolerance=tolerance,
            pca=[fold.pca.count(tolerance) for fold in alone],
            best=[fold.best.count(tolerance) for fold in alone],
        )
        for tolerance in summary.listed_tolerances
    ]
    diagnostics = summary.diagnostics.copy()
    if "floor_rank" in diagnostics:
        diagnostics["floor"] = float(pooled.best.errors[diagnostics["floor_rank"]])
    return replace(
        pooled,
        folds=Folds(
            count=len(folds), effective_dimension=table, delivered=curves_and_counts(summary)
        ),
        diagnostics=diagnostics,
        warnings=[*summary.warnings, *([] if summary.task else _disagreements(pooled, summary))],
    )


def few_units(summary: Summary) -> Iterator[str]:
    assert summary.held_out
    unit, units = summary.held_out
    fix = "" if summary.folds else " --folds 5 tests on all of the data."
    if units == 1:
        yield f"The test rows are just one of the {unit}, so there is no interval.{fix}"
    elif units < FEWEST_TO_RESAMPLE:
        yield f"Only {units} {unit} are tested, so the intervals are wide and rough.{fix}"


def _of_sums(summary: Summary, by_unit: Mapping[str, FloatArray]) -> Summary:
    sums = {name: errors.sum(axis=0) for name, errors in by_unit.items()}
    return with_errors(summary, {name: errors / errors[0] for name, errors in sums.items()})


def _tested(
    summary: Summary, by_unit: Mapping[str, FloatArray], tested: Sequence[HeldOut], unit: str
) -> Summary:
    curves = {name: _banded(summary, curve, by_unit) for name, curve in summary.curves.items()}
    units = HeldOutUnits(unit, sum(each.units for each in tested))
    summary = replace(summary, curves=curves, held_out=units)
    if (task := summary.task) is None:
        return _with_accuracy(summary, tested) if tested[0].class_weights.any() else summary
    factor = margins(by_unit[BEST], summary.settings.seed)[task.reference_rank * task.predictable]
    scored, by_output = (_accuracies if task.classes else _r2)(summary, tested)
    task = replace(
        task,
        irreducible_interval=plain([task.irreducible / factor, task.irreducible * factor]),
        score_by_output=plain(by_output),
    )
    return replace(summary, curves={curve.name: curve for curve in scored}, task=task)


def _banded(summary: Summary, curve: Curve, by_unit: Mapping[str, FloatArray]) -> Curve:
    """An error gets a bootstrap-t interval. An excess can be negative, and gets Student's t."""
    errors = by_unit[curve.name]
    if (task := summary.task) is None:
        factors = margins(errors, summary.settings.seed)
        return replace(curve, band=curve.errors * np.stack([1 / factors, factors]))
    if not task.predictable:
        return replace(curve, band=np.full((2, errors.shape[1]), np.nan))
    return replace(curve, band=excess_band(errors - by_unit[BEST][:, [task.reference_rank]]))


def _with_accuracy(summary: Summary, tested: Sequence[HeldOut]) -> Summary:
    """Over all cells of the categories. Folds can differ in which of those vary."""
    cells = _pooled(tested, [each.class_weights.sum() for each in tested])

    def scored(curve: Curve) -> Curve:
        hits = [stretched(each.hits[curve.name].sum(axis=1), len(curve.errors)) for each in tested]
        return replace(curve, scores={"accuracy": _pooled(tested, hits) / cells})

    return replace(summary, curves={name: scored(each) for name, each in summary.curves.items()})


def _r2(summary: Summary, tested: Sequence[HeldOut]) -> tuple[list[Curve], FloatArray]:
    ranks = len(summary.best.errors)
    errors = _pooled(tested, [stretched(each.by_feature[BEST], ranks) for each in tested])
    scored = [replace(curve, scores={"r2": 1 - curve.errors}) for curve in summary.curves.values()]
    return scored, 1 - shares_of(errors, errors[0])


def _accuracies(summary: Summary, tested: Sequence[HeldOut]) -> tuple[list[Curve], FloatArray]:
    """A class with no test row has no accuracy, and no part in the balanced one."""
    weights, scored, recalls = _pooled(tested, [each.class_weights for each in tested]), [], {}
    for name, curve in summary.curves.items():
        hits = _pooled(tested, [stretched(each.hits[name], len(curve.errors)) for each in tested])
        recalls[name] = hits / np.where(weights > 0, weights, np.nan)
        balanced = recalls[name][:, weights > 0].mean(axis=1)
        scores = {"accuracy": hits.sum(axis=1), "balanced_accuracy": balanced}
        scored.append(replace(curve, scores=scores))
    return scored, recalls[BEST]


def _pooled(tested: Sequence[HeldOut], values: Sequence[FloatArray]) -> FloatArray:
    return np.asarray(np.average(values, axis=0, weights=[each.share for each in tested]))


def _at_own_ranks(summary: Summary, fold: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
    """A fold's errors at the run's ranks. One with fewer components uses all that it has.

    Where a reconstruction delivers PCA, a curve is PCA's too, whatever a fold's own achieved.
    """
    errors = {n: stretched(fold[n].T, len(curve.errors)).T for n, curve in summary.curves.items()}
    if summary.task:
        return errors
    for name, curve in summary.curves.items():
        errors[name] = np.where([True, *np.isfinite(curve.errors[1:])], errors[name], np.nan)
    for name, curve in summary.curves.items():
        linear = [model == PCA for model in curve.models]
        errors[name] = np.where(linear, errors[PCA][:, : len(linear)], errors[name])
    return errors


def _disagreements(pooled: Summary, delivered: Summary) -> Iterator[str]:
    assert delivered.best.band is not None
    for tolerance in pooled.tolerances:
        if (rank := pooled.best.count(tolerance)) and delivered.best.band[0, rank] > tolerance:
            yield (
                f"The folds meet {percent(tolerance)} with {variables(rank)}, but "
                "the model that encode uses clearly misses that on its own test rows. Take one "
                "more variable, or fit with more --effort."
            )
