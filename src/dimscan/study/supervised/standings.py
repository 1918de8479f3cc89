"""Which predictor leads at each rank, and how many variables help. No test error is looked at."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from dimscan.evaluation.folding import MOST_KEPT_GAIN
from dimscan.store.stored_model import StoredModel
from dimscan.study.supervised.baselines import linear_name
from dimscan.util.arrays import FloatArray

# In standard errors of the ratio of two models' errors, over the validation units.
_CLEAR = 2.0  # for a network to replace the linear model, and for any model to count as predicting
_AS_GOOD = 1.0  # fewer variables that lose no more than this are as good (Breiman et al. 1984)
_MOST_TORN = 0.1  # stricter than for features, since the rows that are tested have no noise
_ROUNDING = 1e-9  # of the targets' variance


class Choice(NamedTuple):
    name: str
    rank: int


class Standings:
    """The linear model of each rank from 0, and the networks so far. `rows` are validation's."""

    def __init__(
        self, linear: Sequence[StoredModel], networks: Mapping[str, StoredModel], rows: int
    ) -> None:
        self.linear = [Choice(linear_name(rank), rank) for rank in range(len(linear))]
        # By name: the order in which workers finish must not settle a tie.
        self.networks = sorted(name for name, fit in networks.items() if fit.measurements)
        self.fits = {
            **networks,
            **{c.name: fit for c, fit in zip(self.linear, linear, strict=True)},
        }
        found = takewhile(lambda each: each is not None, map(self._leader, count()))
        self.leaders = [each for each in found if each]
        self.reference = self._reference(rows)

    def measured(self, choice: Choice, name: str = "validation_distortion") -> float:
        """NaN where the model has no such rank, or no such measurement."""
        values = self.fits[choice.name].measurements.get(name, ())
        return float(values[choice.rank]) if choice.rank < len(values) else np.nan

    def is_rejected(self, choice: Choice) -> bool:
        """Where it gains on the linear model by filling space."""
        torn, kept_gain = self.measured(choice, "torn"), self.measured(choice, "kept_gain")
        return (torn > _MOST_TORN or kept_gain > MOST_KEPT_GAIN) and self._beats_linear(choice)

    def least(self, names: Iterable[str], rank: int) -> Choice | None:
        """Of these networks, the one with the least error at this rank that does not fill space."""
        choices = (Choice(name, rank) for name in names)
        sound = [c for c in choices if np.isfinite(self.measured(c)) and not self.is_rejected(c)]
        return min(sound, key=self.measured, default=None)

    @property
    def excess(self) -> FloatArray:
        """Of each leader, over the reference's, as a share of what that predicts."""
        errors = np.array([self.measured(choice) for choice in self.leaders])
        return np.asarray((errors - errors[self.reference]) / (errors[0] - errors[self.reference]))

    def _leader(self, rank: int) -> Choice | None:
        network = self.least(self.networks, rank) if rank else None
        if rank >= len(self.linear):
            return network
        return network if network and self._beats_linear(network) else self.linear[rank]

    def _beats_linear(self, choice: Choice) -> bool:
        rivals = self.linear[: choice.rank + 1]
        return self._gains(choice, min(rivals, key=self.measured), _CLEAR)

    def _reference(self, rows: int) -> int:
        """The fewest variables that are as good as any, or 0 if nothing is predicted."""
        eligible = [c for c in self.leaders if c in self.linear or self._beats_linear(c)]
        champion = min(eligible, key=self.measured)
        # A model shrunk to almost nothing has almost no standard error, and so can pass by luck.
        # One that fits two standard errors' worth of signal saves at least this share.
        least_share = _CLEAR**2 / (_CLEAR**2 + rows)
        slight = self.measured(champion) > (1 - least_share) * self.measured(self.linear[0])
        if slight or not self._gains(champion, self.linear[0], _CLEAR):
            return 0
        return next(c.rank for c in eligible[1:] if not self._gains(champion, c, _AS_GOOD))

    def _gains(self, choice: Choice, rival: Choice, standard_errors: float) -> bool:
        """Judged on the logarithm of the two errors' ratio, with Student's allowance for few units.

        For a small gain that is the usual paired test. But on their difference, a perfect model
        would be one standard error from none whenever one extreme row holds most of the variance.
        """
        own, other = (
            self.fits[name].measurements["validation_by_unit"][rank].astype(np.float64)
            for name, rank in (choice, rival)
        )
        if (units := len(own)) < 2 or other.sum() - own.sum() <= _ROUNDING:
            return False
        own, other = own + _ROUNDING / units, other + _ROUNDING / units
        spread = np.linalg.norm(other / other.sum() - own / own.sum()) * np.sqrt(
            units / (units - 1)
        )
        return bool(
            np.log(other.sum() / own.sum()) > stdtrit(units - 1, ndtr(standard_errors)) * spread
        )
