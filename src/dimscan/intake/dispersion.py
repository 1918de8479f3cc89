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
from dimscan.numerics.glm_pca import Counted, grown, log_likelihood, means_of, no_factors
from dimscan.numerics.threads import one_thread
from dimscan.read_options import MOST_DISPERSION
from dimscan.settings import AUTO

_VALUES, _FEWEST_ROWS = 1 << 18, 300
_RANK, _ROUNDS = 10, 5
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
    rows = max(_FEWEST_ROWS, _VALUES // features)
    trained = data.parts.train.sample(rows, rng)
    held = data.parts.validation.sample(rows // 2, rng)
    train, checked = (loss.values(np.nan_to_num(each.values))[:, :-1] for each in (trained, held))
    present = np.isfinite(held.values[:, :-1])
    counted = Counted(train, np.ones(len(train), np.float32), assumed)
    rank, factors = min(_RANK, min(train.shape) // _FEATURES_A_FACTOR), no_factors(counted)
    with one_thread():
        factors = grown(counted, factors, rank, _ROUNDS, rng) if rank else factors
        means, checked = means_of(checked, factors.loadings, assumed)[present], checked[present]
    best = minimize_scalar(
        lambda log: -log_likelihood(checked, means, np.exp(log)),
        bounds=np.log([_LEAST_DISPERSION / 2, MOST_DISPERSION]),
        options={"xatol": 0.02},
    )
    return Dispersion(float(np.exp(best.x)), -best.fun - log_likelihood(checked, means, 0))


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
