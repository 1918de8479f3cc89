"""A fit's answer as plain values: the content of summary.json."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dimscan.data.prepare import Prepared
from dimscan.evaluation.leaderboard import Entry, Standings, leaders
from dimscan.settings import FitSettings, ReportOptions
from dimscan.stats.curves import utilities
from dimscan.store.stored_model import PCA, StoredModel
from dimscan.study.baseline import Baseline
from dimscan.study.fit.observables import (
    pca_measurements,
)
from dimscan.study.summarise import dimension_table, summary_of
from dimscan.util.arrays import FloatArray


def summarise(
    standings: Standings, baseline: Baseline, prepared: Prepared, settings: FitSettings
) -> dict[str, Any]:
    """Curves are test error over the test split's D₀. Null is not measured, or not reached."""
    ranks, d0 = len(baseline.test), baseline.test[0]
    ordered = [standings.ordered] if standings.ordered else []
    chosen = {
        name: leaders(entries, [entry.honest_errors for entry in entries], ranks)
        for name, entries in (("ordered", ordered), ("refined", standings.refined))
    }
    chosen["best"] = standings.leaders
    curves = {
        "pca": baseline.test / d0,
        "ordered": np.append(1.0, _picked(chosen["ordered"], "distortion", np.nan)[1:] / d0),
        "refined": _picked(chosen["refined"], "distortion", np.nan) / d0,
        "best": _picked(standings.leaders, "distortion", baseline.test) / d0,
    }
    # `refined` has no entry at K = 0, where every curve is 1.
    anchored = {name: np.append(1.0, curve[1:]) for name, curve in curves.items()}
    reading = ReportOptions(settings.tolerance)
    table = dimension_table(anchored, reading)
    nested = standings.nested(settings.tolerances)
    last = int(np.argmin(standings.errors))
    diagnostics = {
        "linear": standings.is_linear,
        "floor": curves["best"][last],
        "floor_rank": last,
        "noise_after": standings.noise_after(baseline.axes.shape[1]),
        "utilities": utilities(curves["best"] * d0),
        **_of_leaders(standings, baseline),
    }
    rejected = list(_rejections(standings, d0))
    fits, warnings, versions = how_jobs_ended({e.job.name: e.fit for e in standings.entries})
    findings = {
        "effective_dimension": table,
        "curves": curves,
        "chosen": {
            name: [e.job.name if e else PCA if name == "best" else None for e in entries]
            for name, entries in chosen.items()
        }
        | {"nested": nested.job.name if nested else PCA},
        "diagnostics": diagnostics,
        "rejected": rejected,
        "fits": fits,
    }
    return summary_of(findings, warnings, versions, baseline, prepared, settings, reading)


def how_jobs_ended(fits: Mapping[str, StoredModel]) -> tuple[dict[str, Any], list[str], list[Any]]:
    """Their count and those that diverged, a warning of any, and the versions that trained them."""
    diverged = [name for name, fit in fits.items() if not fit.measurements]
    warning = (
        f"{len(diverged)} of {len(fits)} fits diverged, and count in no curve. "
        "Look for extreme values."
    )
    versions = _distinct([fit.facts["versions"] for fit in fits.values()])
    return {"total": len(fits), "diverged": diverged}, [warning] if diverged else [], versions


def _picked(chosen: Sequence[Entry | None], name: str, otherwise: FloatArray | float) -> FloatArray:
    values = np.full(len(chosen), otherwise)
    for rank, entry in enumerate(chosen):
        if entry:
            values[rank] = entry.fit.measurements[name][rank]
    return values


def _of_leaders(standings: Standings, baseline: Baseline) -> dict[str, FloatArray]:
    """For the model behind each K of `best`, indexed like that curve."""
    best = {
        name: _picked(standings.leaders, name, pca)
        for name, pca in pca_measurements(baseline).items()
    }
    return {
        "validation_error": standings.errors / standings.pca[0],
        "pca_validation_error": standings.pca / standings.pca[0],
        "perturbed_error": best["perturbed_distortion"] / baseline.test[0],
        **{name: best[name] for name in ("rate", "torn", "kept_gain")},
    }


def _rejections(standings: Standings, d0: float) -> Iterator[dict[str, Any]]:
    """The space-filling codes that would otherwise have led, at the ranks they were trained for."""
    for entry in standings.entries:
        for rank in entry.job.ranks:
            if entry.rejected[rank] and entry.errors[rank] < standings.errors[rank]:
                yield {
                    "fit": entry.job.name,
                    "rank": rank,
                    "error": entry.measured("distortion")[rank] / d0,
                    "perturbed_error": entry.measured("perturbed_distortion")[rank] / d0,
                    **{name: entry.measured(name)[rank] for name in ("rate", "torn", "kept_gain")},
                }


def _distinct(items: list[Any]) -> list[Any]:
    return [item for index, item in enumerate(items) if item not in items[:index]]
