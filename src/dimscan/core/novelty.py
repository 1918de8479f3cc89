"""How unlike the training rows a row is, and which feature is most to blame.

Three scores each see what the others can miss. A value may be outside its feature's range. The
Mahalanobis distance to the nearest centre grows where features break a tight relation. The
plain distance finds a hole in the data, where whitening would drown it in noise. The novelty is
the greatest, after a scaling that leaves one new row in a hundred above 1. Unless held-out rows are
many, it comes from all the rows, each scored against the training rows of the other folds.

A centre is the mean of a few training rows, so that a pickled estimator holds none of those.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dimscan.columns.scaling import Scaler, extremes, shareable_range
from dimscan.core.excerpt import FOLDS, Excerpt
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, row_slices, squares
from dimscan.numerics.neighbours import local_means, nearest
from dimscan.numerics.rows import Rows
from dimscan.numerics.threads import one_thread

QUANTILE = 0.99

_VALUES, _ROWS = 1 << 19, (200, 2000)  # of the centres
_POOL = 10  # training rows for each, at most
_HELD_OUT_ROWS = 4000
_ENOUGH_ROWS, _ENOUGH_UNITS = 2000, 20  # held out, whose own quantile will do
_TAIL_UNITS, _LONGEST_TAIL = 10, 0.25  # whose scores give the tail its shape; of the rows
_AXES = 64  # past these, all directions count alike
_LEAST_VARIANCE = 1e-3  # of a column's: where a relation is exact, rounding does not break it
_LEAST_DISTANCE = 1e-3  # where held-out rows all repeat a training row

_ENCODED_VALUES, _ENCODED_ROWS = 1 << 18, (100, 2000)  # that are encoded


class Scores(NamedTuple):
    novelty: FloatArray  # (rows,)
    blamed: IntArray  # (rows,), a feature's place among the scaler's


@dataclass(frozen=True)
class Novelty:
    """All its arrays are in scaled units."""

    scaler: Scaler
    rows: FloatArray  # the centres
    ends: FloatArray  # (2, columns): the training range
    axes: FloatArray  # (axes, columns), principal
    variances: FloatArray  # along each, and then along any other direction
    limits: FloatArray  # of the three scores
    held_out: int  # the rows that set those

    @classmethod
    def of_excerpt(
        cls, excerpt: Excerpt, scaler: Scaler, features: Sequence[int]
    ) -> "Novelty | None":
        """For these features. The worst rows have no part in it, as they were kept on purpose."""
        columns, typical, units = scaler.columns_of(features), excerpt.typical, excerpt.units
        drawn = np.union1d(typical, excerpt.pixels[excerpt.pixels >= 0])
        trained = drawn[excerpt.parts[drawn] == 0]
        checked = np.union1d(typical[excerpt.parts[typical] > 0], excerpt.tested)
        if not columns.size or len(trained) < 2:
            return None
        own, values = scaler.of_features(features), excerpt.values[:, columns]
        held_out = excerpt.rows(checked, columns)
        with one_thread():
            # An earlier release's run keeps its scores, which came from rows and not their means.
            whole, held_out = cls._around(own, values[trained], held_out, on_rows=units is None)
            is_large = len(checked) >= _ENOUGH_ROWS
            if units is None or (is_large and len(np.unique(units[checked])) >= _ENOUGH_UNITS):
                scores = whole._scores(held_out.values)[0]
                return whole._limited(scores, partial(quantile, weights=held_out.weights))
            folds, scored = units * FOLDS // (units.max() + 1), np.union1d(trained, checked)
            scores = np.empty((len(scored), 3))
            for fold in np.unique(folds[scored]):
                inside, others = folds[scored] == fold, values[trained[folds[trained] != fold]]
                without = cls._around(own, others, held_out)[0] if len(others) > 1 else whole
                scores[inside] = without._scores(values[scored[inside]])[0]
        high = partial(upper_limit, weights=excerpt.weights[scored], units=units[scored])
        return whole._limited(scores, high)

    @classmethod
    def _around(
        cls, scaler: Scaler, train: FloatArray, held_out: Rows, on_rows: bool = False
    ) -> tuple["Novelty", Rows]:
        """With no limits yet; and the sample of held-out rows that gave its last variance."""
        rng, columns = np.random.default_rng(0), train.shape[1]
        count = min(len(train), int(np.clip(_VALUES // columns, *_ROWS)))
        rows = train[np.sort(rng.choice(len(train), count, replace=False))]
        held_out = held_out.sample(_HELD_OUT_ROWS, rng)
        # Two rounds of subspace iteration are exact for few columns, and near enough for many.
        span = rng.normal(size=(columns, min(columns, _AXES, count // 2)))
        for _ in range(2):
            span = np.linalg.qr(rows.T @ (rows @ span))[0]
        _, singular, turn = np.linalg.svd(rows @ span, full_matrices=False)
        axes, variances = turn @ span.T, singular**2 / count
        rest = held_out.weights @ squares(held_out.values - held_out.values @ axes.T @ axes)
        floor = rest / max(1, columns - len(axes)) + _LEAST_VARIANCE * np.mean(rows**2)
        ends = extremes(train)
        if not on_rows:
            pool = train[:: 1 + len(train) // (_POOL * count)]
            rows, ends = local_means(rows, pool, axes), shareable_range(train)
        arrays = rows, ends, axes, np.append(variances, 0) + floor
        return cls(scaler, *arrays, np.ones(3), 0), held_out

    def _limited(self, scores: FloatArray, high: Callable[[FloatArray, float], float]) -> "Novelty":
        """`high` gives the limit that a share of new rows will stay under, from rows' `scores`."""
        ranges, distances = scores[:, 0], scores[:, 1:]
        # Any value out of range is novel, unless that would use over half of the share allowed.
        of_range = high(np.maximum(ranges, 1), (1 + QUANTILE) / 2)
        usual = np.maximum([high(each, QUANTILE) for each in distances.T], _LEAST_DISTANCE)
        together = np.where(ranges > of_range, np.inf, (distances / usual).max(axis=1))
        limits = np.append(of_range, usual * max(1, high(together, QUANTILE)))
        return replace(self, limits=limits, held_out=len(scores))

    def score(self, values: FloatArray) -> Scores:
        """Of complete rows in the input's units."""
        scaler, found = self.scaler, []
        for rows in row_slices(values):
            with one_thread():
                scores, blamed = self._scores(scaler.apply(values[rows]))
            worst = np.arange(len(scores)), (scores := scores / self.limits).argmax(axis=1)
            # A value out of range is the plainest cause, where there is one.
            cause = np.where(scores[:, 0] > 1, blamed[:, 0], blamed[worst])
            found.append((scores[worst], scaler.owners[cause]))
        return Scores(*map(np.concatenate, zip(*found, strict=True)))

    def of_rows(self, codec: Codec, values: FloatArray) -> FloatArray:
        """(rows, 2): both scores once any holes are filled, or NaN if the row has no codes."""
        scores, placed = np.full((len(values), 2), np.nan), codec.can_encode(values)
        scores[placed] = np.column_stack(
            self.score(codec.filled(values[placed])[:, : len(self.scaler.low)])
        )
        return scores

    def shifts(self, values: FloatArray) -> FloatArray:
        """(modelled features,): the mean squared shift of each one's quantiles."""
        levels = np.linspace(0.1, 0.9, 5)
        new, old = (np.quantile(x, levels, axis=0) for x in (self.scaler.apply(values), self.rows))
        return self.scaler.by_feature(np.square(new - old).mean(axis=0))

    def _scores(self, scaled: FloatArray) -> tuple[FloatArray, IntArray]:
        """(rows, 3) each: the scores before their limits, and the column behind each."""
        low, high = self.ends
        # Held-out rows were rounded to float32, as the range was, and new ones are not.
        beyond = np.maximum(low - scaled, scaled - high) - 1e-6 * (high - low)
        excess = beyond.max(axis=1, initial=-1.0)

        along, rest = scaled @ self.axes.T, 1 / self.variances[-1]
        plain, whitened = (
            scaled - self.rows[self._nearest(along, factors)]
            for factors in (np.ones(1), self.variances[:-1] ** -0.5)
        )
        gains = 1 / self.variances[:-1] - rest
        pull = rest * whitened + (whitened @ self.axes.T * gains) @ self.axes  # times the precision
        # To correct one column would lower the squared distance by pull² over its own precision.
        relief = np.square(pull) / (rest + gains @ np.square(self.axes))
        mahalanobis = np.sqrt(np.maximum(np.einsum("ij,ij->i", pull, whitened), 0))
        scores = [np.where(excess > 0, 1 + excess, 0), mahalanobis, np.sqrt(squares(plain))]
        blamed = [each.argmax(axis=1) for each in (beyond, relief, np.abs(plain))]
        return np.column_stack(scores), np.column_stack(blamed)

    def _nearest(self, along: FloatArray, factors: FloatArray) -> IntArray:
        """Of the centres, with each principal axis stretched by its factor."""
        return nearest(along * factors, self.rows @ self.axes.T * factors)


def quantile(scores: FloatArray, share: float, weights: FloatArray) -> float:
    return float(np.quantile(scores, share, method="inverted_cdf", weights=weights))


def upper_limit(scores: FloatArray, share: float, weights: FloatArray, units: IntArray) -> float:
    """What that `share` of the rows of new units will stay under, on average.

    Few units show too little of the tail for a quantile, so it is taken to be exponential. If k
    independent scores lie above u, by S in all, a new one that passes u also passes u + tS with
    probability (1 + t)^−k. That allows for the error of S. Related rows count for fewer.
    """
    tail = np.clip(_TAIL_UNITS / len(np.unique(units)), 1 - share, _LONGEST_TAIL)
    scores = np.minimum(scores, scores[np.isfinite(scores)].max())
    start = quantile(scores, 1 - tail, weights)
    above = weights * (scores > start) / weights.sum()
    if above.sum() <= 1 - share:
        return start
    by_unit = np.bincount(units, above)
    count, excess = above.sum() ** 2 / (by_unit @ by_unit), above @ (scores - start) / above.sum()
    chance = above.sum() * (1 + 1 / count)
    return float(start + count * excess * ((chance / (1 - share)) ** (1 / count) - 1))


def code_ends(codec: Codec, scaled: FloatArray) -> FloatArray | None:
    """(2, rank): the range of these rows' codes. Own columns have the scaler's, and angles none."""
    if codec.kept_features is not None or not codec.rank:
        return None
    count = int(np.clip(_ENCODED_VALUES // scaled.shape[1], *_ENCODED_ROWS)) // 2
    # A sample alone would miss the tails.
    farthest, step = np.argsort(-squares(scaled))[:count], 1 + len(scaled) // count
    codes = codec.encode_scaled(np.vstack([scaled[farthest], scaled[::step]]))
    ends = shareable_range(codes[:, : codec.rank])
    ends[:, : codec.model.encoder.angles] = [[-np.inf], [np.inf]]
    return ends


def count_strays(
    codec: Codec, ends: FloatArray | None, codes: FloatArray, decoded: FloatArray
) -> int:
    """The rows whose codes lie beyond those `ends` by their whole width, or else their values."""
    if ends is not None:
        return int(_are_far(codes, ends).any(axis=1).sum())
    scaler = codec.output_scaler
    return int((_are_far(decoded, scaler.ends) & scaler.modelled).any(axis=1).sum())


def stray_codes(rows: int) -> str:
    return (
        f"{rows:,} row(s) have codes far outside those of the training rows, so their values are "
        "extrapolated. Check that the codes are this model's, and have not been rescaled."
    )


def _are_far(values: FloatArray, ends: FloatArray) -> BoolArray:
    low, high = ends
    return np.asarray((values < 2 * low - high) | (values > 2 * high - low))
