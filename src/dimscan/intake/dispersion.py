"""Whether counts vary more than Poisson's law allows, once a few factors have had their say."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dimscan.columns.counts import NegativeBinomial, Poisson
from dimscan.columns.distortion import Distortion
from dimscan.core.data import SplitData
from dimscan.intake.dataset import Caveat
from dimscan.intake.prepare import Prepared
from dimscan.messages import Message
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.glm_pca import Counted, grown, log_likelihood, means_of, no_factors
from dimscan.numerics.threads import one_thread
from dimscan.read_options import MOST_DISPERSION
from dimscan.settings import AUTO

_VALUES, _FEWEST_ROWS, _ROWS_A_LEVEL = 1 << 18, 300, 20
_RANK, _ROUNDS = 10, 5
_ROUNDS_A_FILL, _LAST_FILLS = 2, 10  # of holes, which are also filled twice for each factor
_FEATURES_A_FACTOR = 5
_LEAST_DISPERSION = 1e-3  # below this, float32 cannot tell it from Poisson's
_CLEAR_GAIN = 0.1


class Dispersion(NamedTuple):
    value: float  # α, by maximum likelihood on validation rows
    gain: float  # over Poisson's log-likelihood, in nats a cell


def dispersion_of(data: SplitData, loss: Poisson, assumed: float = 0.0) -> Dispersion:
    """Around factors that were fitted with the `assumed` one."""
    from scipy.optimize import minimize_scalar  # here, since it is slow to import

    rng, features = np.random.default_rng(0), len(loss.mean) - 1
    given = slice(features + 1, features + 1 + data.basis.effects.columns)
    rows = max(_FEWEST_ROWS, _VALUES // features, _ROWS_A_LEVEL * data.basis.effects.columns)
    trained = data.parts.train.sample(rows, rng).values
    held = data.parts.validation.sample(rows // 2, rng).values
    train, checked = (loss.values(each[:, : features + 1])[:, :-1] for each in (trained, held))
    counted = Counted(train, np.ones(len(train), np.float32), trained[:, given], assumed)
    present = np.isfinite(checked)
    cells = features * present.mean()  # of a row
    rank = min(_RANK, min(train.shape) // _FEATURES_A_FACTOR, int(cells / 2))
    with one_thread():
        loadings = _loadings(counted, np.log([loss.prior[:-1]]), rank, rng)
        means = means_of(checked, loadings, assumed, held[:, given])[present]
    checked = checked[present]
    best = minimize_scalar(
        lambda log: -log_likelihood(checked, means, np.exp(log)),
        bounds=np.log([_LEAST_DISPERSION / 2, MOST_DISPERSION]),
        options={"xatol": 0.02},
    )
    # A row's codes take up more of its noise if it has fewer cells.
    value = np.exp(best.x) * ((1 - rank / features) / (1 - rank / cells))
    found = Dispersion(float(value), -best.fun - log_likelihood(checked, means, 0))
    if assumed or found.gain < _CLEAR_GAIN:
        return found
    # Poisson's factors are slow to settle on deep counts, and what they still miss is no noise.
    return found._replace(gain=min(found.gain, dispersion_of(data, loss, found.value).gain))


def _loadings(
    rows: Counted, intercepts: FloatArray, rank: int, rng: np.random.Generator
) -> FloatArray:
    """Holes get what the factors so far expect.

    Factors then come one at a time, or the spare ones would learn the errors of the first guesses.
    """

    def filled(loadings: FloatArray) -> Counted:
        means = means_of(counts, loadings, rows.dispersion, rows.covariates)
        return rows._replace(counts=np.where(holes, means, counts).astype(counts.dtype))

    holes = np.isnan(counts := rows.counts)
    factors = no_factors(filled(np.pad(intercepts, ((rows.covariates.shape[1], 0), (0, 0)))))
    if not holes.any():
        return (grown(rows, factors, rank, _ROUNDS, rng) if rank else factors).loadings
    for added in [1, 0] * rank + [0] * _LAST_FILLS:
        factors = grown(filled(factors.loadings), factors, added, _ROUNDS_A_FILL, rng)
    return factors.loadings


def with_dispersion(prepared: Prepared, asked: float | str | None) -> Prepared:
    """Scored by the negative binomial that was asked for; or with a caveat, if one is needed."""
    if not isinstance(loss := (data := prepared.data).basis.distortion.loss, Poisson):
        return prepared
    if asked is None:
        if dispersion_of(data, loss).gain < _CLEAR_GAIN:
            return prepared
        text = (
            "These counts vary far more than Poisson's law allows, so the commonest features "
            "dominate, and their own noise looks like signal."
        )
        fix = Message("For a negative binomial, pass {--dispersion:auto}.")
        return prepared.with_caveat(Caveat(text, fix))
    value = asked
    if value == AUTO:  # Poisson's factors neglect the rare features, so it takes a second round
        first = dispersion_of(data, loss).value
        value = float(f"{dispersion_of(data, loss, first).value:.2g}")
    if float(value) < _LEAST_DISPERSION:
        return prepared

    def rescored(each: SplitData) -> SplitData:
        own = each.basis.distortion.loss
        assert isinstance(own, Poisson)
        changed = NegativeBinomial(own.mean, own.scale, own.prior, own.depth, float(value))
        return each.with_basis(distortion=Distortion.of(changed))

    digest = hashlib.sha256(f"{prepared.provenance.fingerprint} {value}".encode()).hexdigest()
    provenance = replace(prepared.provenance, fingerprint=digest)
    return Prepared(data.changed(rescored), provenance, prepared.origins)


def scored_as(fold: Prepared, whole: Prepared) -> Prepared:
    """Deviances can be pooled only if they have one dispersion."""
    loss = whole.data.basis.distortion.loss
    return with_dispersion(fold, loss.dispersion) if isinstance(loss, Poisson) else fold
