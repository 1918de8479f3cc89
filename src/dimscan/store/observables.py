"""Every measurement of a fit's models, as one labelled array: the content of fit.nc."""

from typing import Any

import numpy as np
import xarray as xr

from dimscan.core.search import Search
from dimscan.core.summary_parts import PCA

_MEASUREMENTS = {
    "distortion": "test distortion over V",
    "validation_distortion": "validation distortion over V",
    "rate": "rate in nats",
    "torn": "share of validation rows that lie between two passes of the model",
    "kept_gain": "share of the gain over the linear model that survives shuffling",
}
_MEASURED_OF_RECONSTRUCTION = {
    "gain_uncertainty": "standard error of the validation gain over PCA, over V",
    "perturbed_distortion": "test distortion over V, with noise of 1% of each code's spread",
}
_FACTS = {
    "rank": "the rank that it was trained for; 0 if it serves all",
    "start": "pca, linear, random, unrolled, or the fit that it carried on from",
    "inputs": "principal components that it reads",
    "depth": "hidden layers in each half",
    "width": "units in a hidden layer",
    "outcome": "how training ended",
    "steps": "updates made",
    "best_step": "the update whose weights were kept",
    "seconds": "training time in seconds",
}
_FACTS_OF_PREDICTION = {
    "decay": "weight decay, times the training rows",
    "jitter": "noise on the inputs in training",
    "whitened": "whether the inputs were whitened fully",
}
_UNTRAINED = {"start": "", "outcome": "completed"}  # any other fact that a model lacks is 0


def fit_observables(search: Search) -> xr.Dataset:
    """Its first model is PCA, and any other baselines are its last."""
    board, predicts = search.board, search.problem.predicts
    models = sorted(board.candidates, key=lambda each: (each.name != PCA, each.role == "baseline"))
    ranks = range(len(board[PCA].stored.measurements["distortion"]))
    names = [each.name for each in models]
    found = xr.Dataset(coords={"model": np.array(names), "kept": np.array(ranks)})

    def add(name: str, values: Any, meaning: str) -> None:
        array = np.array(values)
        found[name] = (("model", "kept")[: array.ndim], array, {"long_name": meaning})

    measurements = _MEASUREMENTS | ({} if predicts else _MEASURED_OF_RECONSTRUCTION)
    for name, meaning in measurements.items():
        add(name, [each.measured(len(ranks), name) for each in models], meaning)
    if not predicts:
        folded = [[board.is_folded(each, rank) for rank in ranks] for each in models]
        add("rejected", folded, "beats PCA by filling space")
    for name, meaning in (_FACTS | (_FACTS_OF_PREDICTION if predicts else {})).items():
        add(name, [(_UNTRAINED | each.stored.facts).get(name, 0) for each in models], meaning)
    add("family", [each.method for each in models], "its class of model")
    return found
