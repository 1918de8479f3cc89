"""Which model leads at each rank of a fit. Nothing here looks at a test error."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dimscan.evaluation.folding import fills_space
from dimscan.families.network.jobs import Job
from dimscan.stats.curves import effective_dimension, noise_onset, resized
from dimscan.store.stored_model import StoredModel
from dimscan.util.arrays import BoolArray, FloatArray

# To replace PCA a model must beat it by this share and by this many standard errors. The best of
# many models would otherwise win by luck on a small validation set, and lose on new rows. Of
# forty that are no better than PCA, one clears three standard errors about one time in twenty.
_LEAST_GAIN, _STANDARD_ERRORS = 0.02, 3.0
_CLIFF = 10  # one variable that divides the error by this has completed a manifold
_STRUCTURE = 3  # unless the next divides it by this: what was left was then no noise


@dataclass(frozen=True)
class Entry:
    """A finished job. Arrays are as long as PCA's curve, and NaN where the model has no rank."""

    job: Job
    fit: StoredModel
    pca: FloatArray  # validation errors

    def measured(self, name: str) -> FloatArray:
        return resized(self.fit.measurements.get(name, np.zeros(0)), len(self.pca))

    @property
    def errors(self) -> FloatArray:
        return self.measured("validation_distortion")

    @property
    def rejected(self) -> BoolArray:
        """Where it gains on PCA by filling space."""
        return fills_space(self.measured("torn"), self.measured("kept_gain")) & (
            self.errors < self.pca
        )

    @property
    def honest_errors(self) -> FloatArray:
        return np.where(self.rejected, np.nan, self.errors)

    @property
    def winning_errors(self) -> FloatArray:
        """NaN unless it clearly beats PCA."""
        luck = _STANDARD_ERRORS * self.measured("gain_uncertainty")
        clear = self.pca - self.errors > np.maximum(_LEAST_GAIN * self.pca, luck)
        return np.where(clear, self.honest_errors, np.nan)


class Standings:
    """The finished jobs so far, beside PCA's validation errors."""

    def __init__(self, pca: FloatArray, finished: Mapping[Job, StoredModel]) -> None:
        self.pca = pca
        # By name: the order in which workers finish must not settle a tie.
        jobs = sorted(finished, key=lambda job: job.name)
        self.entries = [Entry(job, finished[job], pca) for job in jobs]
        self.refined = [entry for entry in self.entries if entry.job.rank is not None]
        self.ordered = max(
            (e for e in self.entries if e.job.rank is None and e.fit.measurements),
            key=lambda entry: float(np.nansum(np.log(pca / entry.winning_errors))),
            default=None,
        )
        candidates = [self.ordered, *self.refined] if self.ordered else self.refined
        self.leaders = leaders(candidates, [entry.winning_errors for entry in candidates], len(pca))
        self.errors = np.array(
            [pca[k] if entry is None else entry.errors[k] for k, entry in enumerate(self.leaders)]
        )

    @property
    def is_linear(self) -> bool:
        """No model has beaten PCA at any rank."""
        return not any(self.leaders)

    def nested(self, tolerances: Sequence[float]) -> Entry | None:
        """The ordered model, if over these tolerances it saves variables. PCA is nested too."""

        def needed(errors: FloatArray) -> int:
            curve = np.append(self.pca[0], errors[1:])
            return sum(effective_dimension(curve, each) or len(curve) for each in tolerances)

        if self.ordered is None or np.isnan(self.ordered.winning_errors).all():
            return None
        return self.ordered if needed(self.ordered.honest_errors) < needed(self.pca) else None

    def is_cliff(self, rank: int) -> bool:
        return rank > 0 and bool(self.errors[rank] < self.errors[rank - 1] / _CLIFF)

    def noise_after(self, features: int) -> int | None:
        """Where noise begins. After a cliff, that is judged on the leader's own residual.

        The best curve itself steps down wherever another model takes over, even within noise.
        """
        following = np.append(self.errors[1:], 0)
        for rank, entry in enumerate(self.leaders):
            if entry and self.is_cliff(rank) and following[rank] > self.errors[rank] / _STRUCTURE:
                own = np.append(self.errors[:rank], entry.errors[rank:])
                if noise_onset(own[np.isfinite(own)], features) == rank:
                    return rank
        return noise_onset(self.errors, features)

    def at(self, rank: int) -> list[Entry]:
        """The jobs that were trained for this very rank."""
        return [entry for entry in self.refined if entry.job.rank == rank]


def leaders(entries: list[Entry], errors: Iterable[FloatArray], ranks: int) -> list[Entry | None]:
    """At each rank, the entry with the least of `errors`, or None if all are NaN."""
    table = np.nan_to_num([np.full(ranks, np.nan), *errors], nan=np.inf)
    return [[None, *entries][index] for index in table.argmin(axis=0)]
