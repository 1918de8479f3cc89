"""A supervised fit from start to end."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from dimscan.compute.executor import ExecutorFactory
from dimscan.data.prepare import Prepared
from dimscan.families.network import budgets
from dimscan.families.network.jobs import Job
from dimscan.families.network.prediction_plan import Plan
from dimscan.progress import Progress
from dimscan.settings import FitSettings, ReportOptions
from dimscan.stats.curves import resized
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import PCA, StoredModel
from dimscan.store.summary_dict import Summary
from dimscan.study.fit.observables import FACTS, MEASUREMENTS, labelled
from dimscan.study.fit.rounds import train_rounds
from dimscan.study.fit.summarise import how_jobs_ended
from dimscan.study.supervised.ground import Ground
from dimscan.study.supervised.material import Material
from dimscan.study.supervised.standings import Choice, Standings

_REFINER = "dimscan.families.network.prediction_trainer:Refiner"
_QUICK_RESTRAINTS = 4
_MEASURED = ("distortion", "validation_distortion", "rate", "torn", "kept_gain")
_FACTS = FACTS | {
    "start": "linear, random, unrolled, or the fit that it carried on from",
    "decay": "the price of each squared weight, times the training rows",
    "jitter": "noise on the inputs in training",
    "whitened": "whether the inputs were whitened fully",
}


def run_fit(
    prepared: Prepared,
    settings: FitSettings,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> tuple[Summary, xr.Dataset]:
    """The summary, and every model's measurements."""
    ground = Ground.laid(prepared, folder, settings.seed)
    plan = _plan(ground.material, settings)

    def rounds(finished: Mapping[Job, StoredModel]) -> Iterator[list[Job]]:
        return plan.rounds(finished, lambda: ground.standings(_by_name(finished)))

    held = ground.material, ground.baselines.line, plan.latents, settings
    pool = executors.holding(_REFINER, *held)
    networks = _by_name(train_rounds(rounds, plan.cost, plan.widest_round, pool, folder, progress))
    standings = ground.standings(networks)
    fits, warnings, versions = how_jobs_ended(networks)
    own = {
        "chosen": _chosen(standings),
        "diagnostics": {
            name: [standings.measured(choice, name) for choice in standings.leaders]
            for name in ("rate", "torn", "kept_gain")
        },
        "rejected": list(_rejections(standings, float(ground.baseline.test[0]))),
        "fits": fits,
    }
    reading = ReportOptions(settings.tolerance)
    summary = ground.summary(standings, own, warnings, versions, settings, reading)
    return summary, _collect({PCA: ground.baselines.pca, **standings.fits})


def _plan(material: Material, settings: FitSettings) -> Plan:
    rows, numbers = len(material.parts.train.values), material.distortion.prior is None
    linear, latents = settings.encoder == "linear", material.free_outputs
    if linear:
        latents = max(latents, min(material.inputs, budgets.MOST_LINEAR_LATENTS))
    regularisations = budgets.FOR_NUMBERS if numbers else budgets.FOR_CLASSES
    return Plan(
        budgets.budget_for(settings.effort, rows),
        settings.tolerances,
        rows,
        min(latents, budgets.MOST_LATENTS),
        regularisations[: _QUICK_RESTRAINTS if settings.effort == "quick" else None],
        unrolls=numbers and not linear and latents > 1,
    )


def _by_name(finished: Mapping[Job, StoredModel]) -> dict[str, StoredModel]:
    return {job.name: finished[job] for job in sorted(finished, key=lambda job: job.name)}


def _chosen(standings: Standings) -> dict[str, Any]:
    """The one ordered model is that with the least errors over the ranks that matter."""
    ranks = range(len(standings.leaders))
    refined = [name for name in standings.networks if standings.fits[name].facts["rank"]]

    def merit(name: str) -> float:
        useful = range(1, max(1, standings.reference) + 1)
        return float(np.prod([standings.measured(Choice(name, rank)) for rank in useful]))

    nested = min((n for n in standings.networks if n not in refined), key=merit, default=None)
    curves = {
        curve: [choice and choice.name for choice in (standings.least(names, k) for k in ranks)]
        for curve, names in (("ordered", [nested] if nested else []), ("refined", refined))
    }
    return {**curves, "nested": nested}


def _rejections(standings: Standings, d0: float) -> Iterator[dict[str, Any]]:
    """The space-filling codes that would otherwise have led."""
    for leader in standings.leaders:
        for choice in (Choice(name, leader.rank) for name in standings.networks):
            ahead = standings.measured(choice) < standings.measured(leader)
            if ahead and standings.is_rejected(choice):
                signs = {name: standings.measured(choice, name) for name in _MEASURED[2:]}
                error = standings.measured(choice, "distortion") / d0
                yield {"fit": choice.name, "rank": choice.rank, "error": error, **signs}


def _collect(fits: Mapping[str, StoredModel]) -> xr.Dataset:
    """The content of fit.nc."""
    ranks, untrained = (
        len(fits[PCA].measurements["distortion"]),
        {"start": "", "outcome": "completed"},
    )
    by_rank = {
        name: (
            [resized(fit.measurements.get(name, np.zeros(0)), ranks) for fit in fits.values()],
            MEASUREMENTS[name].replace("PCA", "the linear model"),
        )
        for name in _MEASURED
    }
    by_model = {
        name: ([(untrained | fit.facts).get(name, 0) for fit in fits.values()], text)
        for name, text in _FACTS.items()
    }
    return labelled(list(fits), by_rank, by_model)
