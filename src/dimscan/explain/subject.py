"""One set of variables, and the rows on which they are examined."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dimscan.arrays import FloatArray, IntArray, shares_of
from dimscan.data.rows import Rows
from dimscan.delivery.choice import Family
from dimscan.explain import effects, pruning
from dimscan.models.codec import Codec, one_thread
from dimscan.store.excerpt import Excerpt


@dataclass(frozen=True)
class Subject:
    """Arrays over features cover those that are not constant. Each is computed on first use."""

    family: Family
    rank: int
    excerpt: Excerpt

    @cached_property
    def codec(self) -> Codec:
        return self.family.codec(self.rank)

    @property
    def names(self) -> list[str]:
        return self.family.names(self.rank)

    @property
    def features(self) -> list[str]:
        return list(self.family.summary["features"])

    @cached_property
    def units(self) -> list[str]:
        """Empty where the input does not say."""
        modelled = self.codec.scaler.modelled
        units = self.excerpt.labels.units or [""] * len(modelled)
        return [unit for unit, used in zip(units, modelled, strict=True) if used]

    @cached_property
    def codes(self) -> FloatArray:
        """(the excerpt's rows, rank)."""
        with one_thread():
            return self.codec.encode_scaled(self.excerpt.values.astype(np.float64))

    @cached_property
    def rebuilt(self) -> FloatArray:
        """The excerpt's rows, scaled."""
        with one_thread():
            return self.codec.decode_scaled(self.codes)

    @cached_property
    def misses(self) -> FloatArray:
        """(the excerpt's rows, features): squared errors, scaled."""
        return self.codec.scaler.by_feature((self.excerpt.values - self.rebuilt) ** 2)

    @cached_property
    def row_errors(self) -> FloatArray:
        """On the tolerance's scale, as `encode --errors` gives them."""
        return np.asarray(self.misses.sum(axis=1) / self.family.summary["test_d0"])

    @cached_property
    def errors_by_rank(self) -> FloatArray:
        """(ranks from 0, features): the share of its own variance that each loses in the test."""
        return self._relative(self._stored_errors)

    @cached_property
    def feature_errors(self) -> FloatArray:
        """That share at this rank."""
        return self._relative(self._mean_squares)

    @property
    def rms_errors(self) -> FloatArray:
        """In the input's units, or for a logged feature in those of its logarithm."""
        scaler = self.codec.scaler
        return np.asarray(
            np.sqrt(self._mean_squares) * scaler.scale[np.flatnonzero(scaler.modelled)]
        )

    @cached_property
    def shares(self) -> FloatArray:
        """(rank, features): the variance that each feature keeps, divided among the variables."""
        with one_thread():
            driven = effects.driven_variance(self.codec, self._typical_codes)
        driven = np.maximum(self.codec.scaler.by_feature(driven), 0)
        kept = np.maximum(1 - self.feature_errors, 0)
        return np.asarray(driven * shares_of(kept, driven.sum(axis=0)))

    @property
    def total_shares(self) -> FloatArray:
        """(rank,): of all features' variance together."""
        variances = self._stored_errors[0].astype(np.float64)
        return np.asarray(self.shares @ variances / variances.sum())

    @cached_property
    def pruned(self) -> pruning.Pruned:
        tested = self._sample(self.excerpt.tested, self.excerpt.values)
        with one_thread():
            return pruning.pruned(
                self.codec, tested, self.codes[self.excerpt.tested], self._typical_codes
            )

    def response(self, variable: int) -> tuple[FloatArray, FloatArray]:
        """The variable at its `QUANTILES`, and (quantiles, features) in the input's units."""
        with one_thread():
            values, scaled = effects.response(self.codec, self._typical_codes, variable)
        return values, self.in_input_units(scaled)

    def swing(self, variable: int) -> FloatArray:
        """Each feature's change as the variable goes from low to high."""
        low, high = self.response(variable)[1][effects.LOW_AND_HIGH]
        return np.asarray(high - low)

    def in_input_units(self, scaled: FloatArray) -> FloatArray:
        return self.codec.scaler.undo(scaled)[:, self.codec.scaler.modelled]

    def leading_features(self, variable: int, count: int) -> IntArray:
        """Those of whose variance it has the largest shares."""
        return np.argsort(-self.shares[variable], kind="stable")[:count]

    @cached_property
    def _typical_codes(self) -> Rows:
        return self._sample(self.excerpt.typical, self.codes)

    @property
    def _stored_errors(self) -> FloatArray:
        return self.excerpt.feature_errors["nested" if self.family.nested else "best"]

    @cached_property
    def _mean_squares(self) -> FloatArray:
        """Over all test rows; but of very wide data, a run stores only the first ranks'."""
        if self.rank < len(self._stored_errors):
            return np.asarray(self._stored_errors[self.rank], np.float64)
        tested = self._sample(self.excerpt.tested, self.misses)
        return np.asarray(tested.weights @ tested.values)

    def _relative(self, errors: FloatArray) -> FloatArray:
        return shares_of(errors, self._stored_errors[0].astype(np.float64))

    def _sample(self, rows: IntArray, values: FloatArray) -> Rows:
        weights = self.excerpt.weights[rows]
        return Rows(values[rows], weights / weights.sum())
