"""Every measurement of a fit's models, as one labelled array: the content of fit.nc."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from dimscan.evaluation.folding import PERTURBATION
from dimscan.evaluation.leaderboard import Standings
from dimscan.families.network.budgets import RELATIVE_PRICE
from dimscan.stats.linear_vae import priced_rate
from dimscan.store.stored_model import PCA
from dimscan.study.baseline import Baseline
from dimscan.util.arrays import FloatArray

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


def collect(standings: Standings, baseline: Baseline) -> xr.Dataset:
    """The content of fit.nc. Its first model is PCA."""
    entries, of_pca = standings.entries, pca_measurements(baseline)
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


def pca_measurements(baseline: Baseline) -> dict[str, FloatArray]:
    """The measurements that a network has, from their closed forms."""
    test = baseline.test
    return dict.fromkeys(MEASUREMENTS, np.zeros(len(test))) | {
        "distortion": test,
        "validation_distortion": baseline.validation,
        "perturbed_distortion": test + PERTURBATION**2 * (test[0] - test),
        "rate": np.append(0, priced_rate(baseline.weights, RELATIVE_PRICE * test[1:])),
    }
