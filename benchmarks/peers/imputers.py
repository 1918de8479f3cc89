"""Other ways to fill holes. Each takes scaled values, and gives them filled, with its CPU time."""

import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from dimscan.numerics.arrays import FloatArray

_RANKS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_WIDE, _NEAREST = 600, 200  # with all columns as predictors, a wider table would take hours


class Filled(NamedTuple):
    values: FloatArray
    cpu_seconds: float
    setting: str


def iterative(gappy: FloatArray) -> Filled:
    """With scikit-learn's defaults."""
    nearest = _NEAREST if gappy.shape[1] > _WIDE else None
    started = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        values = IterativeImputer(n_nearest_features=nearest, random_state=0).fit_transform(gappy)
    return Filled(values, time.process_time() - started, f"{nearest or 'all'} predictors")


def impute_pca(gappy: FloatArray, rank: int, rscript: Path) -> Filled:
    """Regularised, with missMDA's defaults."""
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "gappy"), Path(folder, "filled")
        gappy.T.tofile(given)
        words = [
            rscript,
            Path(__file__).with_name("impute_pca.R"),
            given,
            len(gappy),
            rank,
            written,
        ]
        seconds = subprocess.check_output(list(map(str, words)))
        return Filled(np.fromfile(written).reshape(gappy.T.shape).T, float(seconds), f"rank {rank}")


def best_rank(gappy: FloatArray, error: Callable[[FloatArray], float], rscript: Path) -> int:
    """That of least `error`. Ranks are tried upwards, until two in a row are no better."""
    errors: dict[int, float] = {}
    for rank in (each for each in _RANKS if gappy.shape[1] / 30 < each <= min(gappy.shape) - 2):
        errors[rank] = error(impute_pca(gappy, rank, rscript).values)
        if np.argmin(list(errors.values())) < len(errors) - 2:
            break
    return min(errors, key=errors.__getitem__)
