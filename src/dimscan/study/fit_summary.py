"""A fit's answer as plain values, and its models' measurements as a labelled array."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from dimscan.arrays import FloatArray
from dimscan.data.prepare import Prepared
from dimscan.efforts import RELATIVE_PRICE
from dimscan.models.folding import PERTURBATION
from dimscan.settings import FitSettings, Reading
from dimscan.spectrum.curves import utilities
from dimscan.spectrum.linear import priced_rate
from dimscan.store.fits import PCA, Fit
from dimscan.study.answer import dimension_table, summary_of
from dimscan.study.baseline import Baseline
from dimscan.study.standings import Entry, Standings, leaders

MEASUREMENTS = {
    "distortion": "test distortion over V",
    "validation_distortion": "validation distortion over V",
    "gain_uncertainty": "standard error of the validation gain over PCA, over V",
    "perturbed_distortion": "test distortion over V, with noise of 1% of each code's spread",
    "rate": "rate in nats",
    "torn": "share of validation rows that lie between two passes of the model",
    "kept_gain": "share of the log gain over PCA that survives shuffling",
}
FACTS = {
    "rank": "the rank that it was trained for; 0 if it serves all",
    "start": "pca, random, unrolled, or the fit that it carried on from",
    "inputs": "principal components that its network reads",
    "depth": "hidden layers in each half",
    "width": "units in a hidden layer",
    "outcome": "how training ended",
    "steps": "updates made",
    "best_step": "the update whose weights were kept",
    "seconds": "training time in seconds",
}
_PCA_FACTS = dict.fromkeys(FACTS, 0) | {"start": PCA, "outcome": "completed"}

_Described = Mapping[str, tuple[Sequence[Any], str]]  # each model's values, and their meaning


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
    reading = Reading(settings.tolerance)
    table = dimension_table(anchored, reading)
    nested = standings.nested(settings.targets)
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


def how_jobs_ended(fits: Mapping[str, Fit]) -> tuple[dict[str, Any], list[str], list[Any]]:
    """Their count and those that diverged, a warning of any, and the versions that trained them."""
    diverged = [name for name, fit in fits.items() if not fit.measurements]
    warning = (
        f"{len(diverged)} of {len(fits)} fits diverged, and count in no curve. "
        "Look for extreme values."
    )
    versions = _distinct([fit.facts["versions"] for fit in fits.values()])
    return {"total": len(fits), "diverged": diverged}, [warning] if diverged else [], versions


def collect(standings: Standings, baseline: Baseline) -> xr.Dataset:
    """The content of fit.nc. Its first model is PCA."""
    entries, of_pca = standings.entries, _of_pca(baseline)
    by_rank = {
        name: ([of_pca[name], *(entry.measured(name) for entry in entries)], text)
        for name, text in MEASUREMENTS.items()
    }
    never = np.zeros(len(baseline.test), bool)
    by_rank["rejected"] = ([never, *(e.rejected for e in entries)], "beats PCA by filling space")
    facts = [_PCA_FACTS, *(entry.fit.facts for entry in entries)]
    by_model = {name: ([each[name] for each in facts], text) for name, text in FACTS.items()}
    return labelled([PCA, *(entry.job.name for entry in entries)], by_rank, by_model)


def labelled(models: list[str], by_rank: _Described, by_model: _Described) -> xr.Dataset:
    return xr.Dataset(
        {
            name: (dimensions, np.array(values), {"long_name": text})
            for dimensions, group in ((["model", "kept"], by_rank), (["model"], by_model))
            for name, (values, text) in group.items()
        },
        coords={"model": models, "kept": np.arange(len(by_rank["distortion"][0][0]))},
    )


def _of_pca(baseline: Baseline) -> dict[str, FloatArray]:
    """The measurements that a network has, from their closed forms."""
    test = baseline.test
    return dict.fromkeys(MEASUREMENTS, np.zeros(len(test))) | {
        "distortion": test,
        "validation_distortion": baseline.validation,
        "perturbed_distortion": test + PERTURBATION**2 * (test[0] - test),
        "rate": np.append(0, priced_rate(baseline.weights, RELATIVE_PRICE * test[1:])),
    }


def _picked(chosen: Sequence[Entry | None], name: str, otherwise: FloatArray | float) -> FloatArray:
    values = np.full(len(chosen), otherwise)
    for rank, entry in enumerate(chosen):
        if entry:
            values[rank] = entry.fit.measurements[name][rank]
    return values


def _of_leaders(standings: Standings, baseline: Baseline) -> dict[str, FloatArray]:
    """For the model behind each K of `best`, indexed like that curve."""
    best = {name: _picked(standings.leaders, name, pca) for name, pca in _of_pca(baseline).items()}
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
