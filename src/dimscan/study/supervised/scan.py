"""A supervised scan from start to end."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from dimscan.compute.executor import ExecutorFactory
from dimscan.data.prepare import Prepared
from dimscan.progress import Progress
from dimscan.settings import ReportOptions, ScanSettings
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import Point, StoredModel
from dimscan.store.summary_dict import Summary
from dimscan.study.scan.diagnostics import diagnose
from dimscan.study.scan.grid import train_grid
from dimscan.study.scan.observables import collect, grid_points
from dimscan.study.scan.summarise import how_fits_ended, shown_depth
from dimscan.study.supervised.ground import Ground

_FITTER = "dimscan.study.supervised.fitting:ScanTrainer"
# These presume that the error can fall to zero.
_NOT_OF_A_TASK = ("floor", "crossover_rank", "power_law", "utility_exponent", "pca_weights")
_NOT_MEASURED = ("local_gain", "mode", "at_equilibrium", "linear_distortion")
_OF_NUMBERS = ("linear_weight", "linear_signal_fraction", "linear_rate")


def train(
    prepared: Prepared,
    settings: ScanSettings,
    points: Sequence[Point],
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> tuple[Ground, dict[Point, StoredModel]]:
    ground = Ground.laid(prepared, folder, settings.seed)
    executor = executors.holding(_FITTER, ground.material, settings)
    return ground, train_grid(settings, points, executor, folder, progress)


def run_scan(
    prepared: Prepared,
    settings: ScanSettings,
    reading: ReportOptions,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> tuple[Summary, xr.Dataset]:
    """The summary, and every observable."""
    ground, fits = train(prepared, settings, grid_points(settings), folder, executors, progress)
    material = ground.material
    scan = collect(fits, settings, ground.baseline)
    standings = ground.standings({point.name: fit for point, fit in fits.items()})
    modes = material.most_variables(settings.encoder)
    ended, warnings = how_fits_ended(scan, grid_points(settings), modes)
    del ended["not_at_equilibrium"]  # which is not measured
    depths = {d: _diagnosed(scan.sel(depth=d), fits, ground, reading) for d in settings.depths}
    leaders = (standings.least(standings.networks, k) for k in range(settings.latents + 1))
    own = {
        "chosen": {"vae": [choice.name if choice and choice.rank else None for choice in leaders]},
        "diagnostics": depths[shown_depth(settings)],
        "depths": list(depths.values()),
        "fits": ended,
    }
    versions = json.loads(scan.attrs["versions"])
    summary = ground.summary(standings, own, warnings, versions, settings, reading)
    scan = scan.drop_vars(_NOT_MEASURED).rename(pca_weight="linear_weight")
    scan.linear_weight.attrs["long_name"] = "reduced-rank regression's eigenvalue, over V"
    return summary, scan if material.distortion.prior is None else scan.drop_vars(_OF_NUMBERS)


def _diagnosed(
    scan: xr.Dataset, fits: Mapping[Point, StoredModel], ground: Ground, reading: ReportOptions
) -> dict[str, Any]:
    """The paper's read-outs for one depth, and what each price buys."""
    found = diagnose(scan, ground.baseline, reading)
    points = []
    for temperature, active in zip(scan.temperature.values, scan.active_count.values, strict=True):
        if np.isfinite(active):
            measured, kept = fits[Point(int(scan.depth), temperature)].measurements, int(active)
            accuracy = measured["hits"][kept].sum() if measured["hits"].size else None
            errors = measured["validation_distortion"][kept], measured["distortion"][kept]
            points.append(
                {
                    "temperature": temperature,
                    "active": kept,
                    "rate": measured["rate"].sum(),
                    "validation_error": errors[0] / ground.baseline.validation[0],
                    "error": errors[1] / ground.baseline.test[0],
                    "accuracy": accuracy,
                }
            )
    kept_keys = {key: value for key, value in found.items() if not key.startswith(_NOT_OF_A_TASK)}
    return kept_keys | {"operating_points": points}
