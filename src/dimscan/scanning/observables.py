"""Every measurement of every fit, as one labelled array."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from dimscan.core.cache import StoredModel, versions_of
from dimscan.core.search import Search
from dimscan.core.summary_parts import PCA
from dimscan.numerics import vae as linear_vae
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.curves import resized
from dimscan.numerics.vae import Moments, agreeing_ranks, concordance
from dimscan.settings import RANKINGS, Point, Ranking, ScanSettings

# Opening a coordinate of gain 2T would lower L/V by only 0.15 T, so less is no clear failure.
EQUILIBRIUM_MARGIN = 2.0

_GRID = ("depth", "temperature")
_MEASURED = {
    "latent": (("rank",), "the coordinate's index in its own network"),
    "mean_square": (("rank",), "mean of mu^2"),
    "variance": (("rank",), "mean of sigma^2"),
    "log_variance": (("rank",), "mean of log sigma^2"),
    "rate": (("rank",), "mean KL to the prior, in nats"),
    "distortion": (("kept",), "test error with the first K ranks kept, over V"),
    "validation_distortion": (("kept",), "validation error with the first K ranks kept, over V"),
    "objective": ((), "test objective, over V"),
    "validation_objective": ((), "validation objective, over V"),
    "local_gain": (("mode",), "eigenvalues of the training residuals' covariance, over V"),
    "coupling": (("rank", "removed"), "utility lost when an earlier rank is removed, over V"),
}
_FACTS = {
    "outcome": "how training ended",
    "steps": "updates made",
    "best_step": "the update whose weights were kept",
    "seconds": "training time; a worker's first fit at each depth includes compiling",
}


@dataclass(frozen=True)
class LinearReference:
    """Weights and errors are over V. Errors are PCA's, from K = 0 where each is its split's D₀."""

    variance: float  # V
    weights: FloatArray  # PCA's λ/V, or with a target reduced-rank regression's
    validation: FloatArray
    test: FloatArray

    @classmethod
    def of(cls, search: Search) -> "LinearReference":
        problem, errors = search.problem, search.board[PCA].stored.measurements
        linear = problem.linear_modes if problem.predicts else problem.pca
        weights = linear.variances / problem.variance
        return cls(problem.variance, weights, errors["validation_distortion"], errors["distortion"])


def collect(
    fits: Mapping[Point, StoredModel], settings: ScanSettings, reference: LinearReference
) -> xr.Dataset:
    """The measurements, NaN for a fit that diverged, and what follows from them fit by fit."""
    ranks = np.arange(1, settings.latents + 1)
    scan = xr.Dataset(
        coords={
            "depth": list(settings.depths),
            "temperature": list(settings.temperatures),
            "rank": ranks,
            "kept": np.arange(settings.latents + 1),
            "mode": ranks,
            "removed": ranks,
            "ranking": list(RANKINGS),
        }
    )
    grid = [[fits[Point(depth, t)] for t in settings.temperatures] for depth in settings.depths]
    for name, (dims, meaning) in _MEASURED.items():
        absent = np.full([scan.sizes[dim] for dim in dims], np.nan)
        values = [[fit.measurements.get(name, absent) for fit in row] for row in grid]
        _add(scan, name, (*_GRID, *dims), values, meaning)
    for name, meaning in _FACTS.items():
        _add(scan, name, _GRID, [[fit.facts[name] for fit in row] for row in grid], meaning)

    moments = Moments(*(scan[name].values for name in Moments._fields))
    _add(scan, "second_moment", (*_GRID, "rank"), moments.second_moment, "A^2")
    _add(scan, "snr", (*_GRID, "rank"), moments.snr, "mu^2 / sigma^2")
    _add(scan, "signal_fraction", (*_GRID, "rank"), moments.signal_fraction, "M^2")
    _add_rankings(scan, moments, settings.ranking)
    settled = scan.local_gain.isel(mode=0) <= EQUILIBRIUM_MARGIN * scan.temperature
    meaning = f"the top local gain is at most {EQUILIBRIUM_MARGIN:g} T"
    _add(scan, "at_equilibrium", _GRID, settled, meaning)
    _add_linear_theory(scan, reference)

    versions = [json.dumps(each, sort_keys=True) for each in versions_of(fits.values())]
    scan.attrs = {
        "protocol": settings.protocol,
        "ranked_by": settings.ranking,
        "total_variance": reference.variance,
        "test_d0_over_v": float(reference.test[0]),
        "versions": f"[{', '.join(versions)}]",
    }
    return scan


def of_prediction(scan: xr.Dataset, classes: bool) -> xr.Dataset:
    """Without what presumes a reconstruction, and for classes without the closed forms."""
    scan = scan.drop_vars(["local_gain", "mode", "at_equilibrium", "linear_distortion"])
    scan = scan.rename(pca_weight="linear_weight")
    scan.linear_weight.attrs["long_name"] = "reduced-rank regression's eigenvalue, over V"
    closed_forms = ["linear_weight", "linear_signal_fraction", "linear_rate"]
    return scan.drop_vars(closed_forms) if classes else scan


def _add(scan: xr.Dataset, name: str, dims: tuple[str, ...], values: object, meaning: str) -> None:
    scan[name] = (dims, np.asarray(values), {"long_name": meaning})


def _add_rankings(scan: xr.Dataset, moments: Moments, chosen: Ranking) -> None:
    """Compare the scores within the test split, so that no difference is due to the split."""
    counts, agreed, taus = np.full((3, *moments.rate.shape[:2], len(RANKINGS)), np.nan)
    for cell in zip(*np.nonzero(scan.outcome.values != "diverged"), strict=True):
        fit = Moments(*(values[cell] for values in moments))
        active = fit.order(chosen)[: int(fit.active_count())]
        for index, ranking in enumerate(RANKINGS):
            counts[cell][index] = fit.active_count(ranking)
            agreed[cell][index] = agreeing_ranks(active, fit.order(ranking)[: len(active)])
            taus[cell][index] = concordance(fit.score(ranking)[active])
    by_m2 = counts[..., RANKINGS.index("signal-fraction")]
    _add(scan, "active_count", _GRID, by_m2, "latents with M^2 > 0.1")
    dims = (*_GRID, "ranking")
    _add(scan, "active_count_by", dims, counts, "latents past each score's equivalent of that mark")
    _add(scan, "agreeing_ranks", dims, agreed, "leading active ranks that this score sorts alike")
    _add(scan, "concordance", dims, taus, "Kendall's tau with this score, over the active latents")


def _add_linear_theory(scan: xr.Dataset, reference: LinearReference) -> None:
    temperatures, latents = scan.temperature.values, scan.sizes["rank"]
    weights = resized(reference.weights, max(latents, len(reference.weights)), fill=0.0)
    theory = linear_vae.posterior(temperatures[:, None], weights[:latents])
    pruned = [linear_vae.pruned_distortion(t, weights)[: latents + 1] for t in temperatures]
    _add(scan, "pca_weight", ("rank",), weights[:latents], "lambda / V on the training rows")
    dims = ("temperature", "rank")
    _add(scan, "linear_signal_fraction", dims, theory.signal_fraction, "closed-form linear M^2")
    _add(scan, "linear_rate", dims, theory.rate, "closed-form linear rate, in nats")
    _add(scan, "linear_distortion", ("temperature", "kept"), pruned, "closed-form linear D_K / V")
