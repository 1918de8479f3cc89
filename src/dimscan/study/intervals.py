"""A summary's intervals, from one set of test rows or from those of all folds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dimscan.settings import ReportOptions
from dimscan.stats.curves import effective_dimension, stretched
from dimscan.stats.intervals import FEWEST_TO_RESAMPLE, LEVEL, dimension_interval, margins
from dimscan.store.stored_model import PCA
from dimscan.store.summary_dict import Summary, plain
from dimscan.study.held_out import HeldOut, depth_curve
from dimscan.study.summarise import dimension_table
from dimscan.util.arrays import FloatArray
from dimscan.util.wording import percent, variables


def with_intervals(summary: Summary, held_out: HeldOut, unit: str) -> Summary:
    """With a band round each curve, and an interval on each d_eff."""
    seed = summary["settings"]["seed"]
    bands = {
        name: _band(curve, held_out.by_unit[name], seed)
        for name, curve in summary["curves"].items()
    }
    summary = banded(summary, bands, unit, held_out.units)
    if "depths" in summary:
        depths = []
        for depth in summary["depths"]:
            band = _band(depth["curve"], held_out.by_unit[depth_curve(depth)], seed)
            table = [
                row | {"interval": dimension_interval(band, row["tolerance"])}
                for row in depth["effective_dimension"]
            ]
            depths.append(depth | {"effective_dimension": table, "interval": edges(band)})
        return with_depths(summary, depths)
    return summary


def with_depths(summary: Summary, depths: list[Summary]) -> Summary:
    """With these in place of its own, also under `diagnostics`."""
    shown = next(each for each in depths if each["depth"] == summary["diagnostics"]["depth"])
    return summary | {"depths": depths, "diagnostics": shown}


def cross_validated(summary: Summary, folds: Sequence[tuple[float, HeldOut]]) -> Summary:
    """With the curves of all folds together in place of its own. Each fold has its share of weight.

    Where the run delivers PCA, `best` is PCA's too, whatever a fold's network achieved.
    """
    own = {name: summary[name] for name in ("curves", "effective_dimension")}
    each = [_as_delivered(summary, held_out.by_unit) for _, held_out in folds]
    pooled = {
        name: np.vstack([share * fold[name] for (share, _), fold in zip(folds, each, strict=True)])
        for name in own["curves"]
    }
    curves = {name: errors.sum(axis=0) / errors[:, 0].sum() for name, errors in pooled.items()}
    seed, reading = summary["settings"]["seed"], ReportOptions(summary["tolerance"])
    bands = {name: _band(curves[name], errors, seed) for name, errors in pooled.items()}
    by_fold = {
        name: [
            [effective_dimension(fold[name].sum(axis=0), tolerance) for fold in each]
            for tolerance in reading.tolerances
        ]
        for name in ("pca", "best")
    }
    table = dimension_table(curves, reading)
    warnings = [
        *summary["warnings"],
        *_disagreements(table, summary["intervals"]["curves"]["best"]),
    ]
    summary = summary | plain(
        {
            "curves": curves,
            "effective_dimension": table,
            "warnings": warnings,
            "folds": {
                "count": len(folds),
                "effective_dimension": [
                    {"tolerance": tolerance, "pca": pca, "best": best}
                    for tolerance, pca, best in zip(
                        reading.tolerances, *by_fold.values(), strict=True
                    )
                ],
                "delivered": own,
            },
        }
    )
    if summary["kind"] == "fit":
        diagnostics = summary["diagnostics"]
        floor = summary["curves"]["best"][diagnostics["floor_rank"]]
        summary["diagnostics"] = diagnostics | {"floor": floor}
    units = sum(held_out.units for _, held_out in folds)
    return banded(summary, bands, summary["intervals"]["unit"], units)


def few_units(summary: Summary) -> Iterator[str]:
    units, unit = summary["intervals"]["units"], summary["intervals"]["unit"]
    fix = "" if summary["folds"] else " --folds 5 tests on all of the data."
    if units == 1:
        yield f"The test rows are just one of the {unit}, so there is no interval.{fix}"
    elif units < FEWEST_TO_RESAMPLE:
        yield f"Only {units} {unit} are tested, so the intervals are wide and rough.{fix}"


def _band(curve: Any, errors: FloatArray, seed: int) -> FloatArray:
    """(2, ranks): its low and high edges."""
    factors = margins(errors, seed)
    return np.asarray(np.array(curve, dtype=np.float64) * np.stack([1 / factors, factors]))


def edges(band: FloatArray) -> Any:
    return plain({"low": band[0], "high": band[1]})


def banded(summary: Summary, bands: Mapping[str, FloatArray], unit: str, units: int) -> Summary:
    table = []
    for row in summary["effective_dimension"]:
        found = {name: dimension_interval(band, row["tolerance"]) for name, band in bands.items()}
        table.append(row | {"interval": found["best"], "intervals": found})
    curves = {name: edges(band) for name, band in bands.items()}
    intervals = {"level": LEVEL, "unit": unit, "units": units, "curves": curves}
    return summary | {"effective_dimension": table, "intervals": intervals}


def _as_delivered(summary: Summary, fold: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
    """A fold's errors at the run's own ranks. One with fewer components uses all that it has."""
    errors = {}
    for name, curve in summary["curves"].items():
        held = stretched(fold[name].T, len(curve)).T
        served = [True, *(each is not None for each in curve[1:])]
        errors[name] = np.where(served, held, np.nan)
    linear = np.equal(summary["chosen"]["best"], PCA)
    return errors | {"best": np.where(linear, errors["pca"], errors["best"])}


def _disagreements(table: list[Summary], delivered: Summary) -> Iterator[str]:
    for row in table:
        if row["best"] and (delivered["low"][row["best"]] or 0) > row["tolerance"]:
            yield (
                f"The folds meet {percent(row['tolerance'])} with {variables(row['best'])}, but "
                "the model that encode uses clearly misses that on its own test rows. Take one "
                "more variable, or fit with more --effort."
            )
