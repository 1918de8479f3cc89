"""The decoder in closed form: ridge regression on radial functions of the codes.

Only those functions are penalised, so a heavy penalty leaves a linear decoder.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.methods.network.jobs import MANY_ROWS
from dimscan.models.kernel import KernelDecoder, radial
from dimscan.numerics.arrays import FloatArray, IntArray, squares, with_ones
from dimscan.numerics.neighbours import ROWS_A_CENTRE, centres_near
from dimscan.numerics.regression import Line, logistic
from dimscan.numerics.rows import draw
from dimscan.settings import FEWEST_TO_TRAIN

_ROUNDING = 1e-7  # of the Gram matrix's trace: float32 knows no smaller eigenvalue
_DEPENDENT = 1e-11  # of the largest code's mean square: a mixture with less is rounding
_PENALTIES = 10.0 ** np.arange(1, -9, -0.5)  # of its largest eigenvalue
_CLASS_PENALTIES, _CLASS_ROWS = (1e-2, 1e-3, 1e-4, 1e-5), 2000
_SMOOTHEST, _SMOOTH_CODES = 40, 3  # so few functions cannot cover more codes
_EVEN_SHARE = 0.1  # of the mean error, which every row is taken to have besides its own

SEARCHED_OUTPUTS = 24  # the leading ones; a decoder that is delivered gives them all

# Once glibc has freed a block so large, it keeps the pages of smaller ones. It would otherwise give
# back those of each regression, and to fault them in again takes two thirds as long as the algebra.
np.empty(30 << 20, np.uint8)


class Sizes(NamedTuple):
    """Of one regression."""

    rows: int
    centres: int
    checked_rows: int
    refits: bool = False  # whether it learns from the checked rows too, once they have chosen


@dataclass(frozen=True)
class Budget:
    """In rows and centres, so that a slow machine gives the same answer."""

    pool: int  # training rows, from which all others are drawn
    curved_columns: int  # further ones correct the decoder linearly
    columns: Sizes  # for comparing sets of columns
    weights: Sizes  # for each step of the search for weights
    delivered: Sizes  # for the decoder of linear variables
    delivered_columns: Sizes  # own columns lose more by their choice than by their decoder

    @classmethod
    def of(cls, rows: int, one_rank: bool = False) -> "Budget":
        """For `one_rank` it gives up a few per cent of the error, to save time."""
        if rows < FEWEST_TO_TRAIN:  # validation could not tell curvature from luck
            return cls(1000, 20, *[Sizes(1000, 0, 1000)] * 4)
        if one_rank:
            searching = Sizes(1000, 64, 600), Sizes(1200, 80, 400)
            return cls(8000, 10, *searching, Sizes(5000, 340, 1000), Sizes(4000, 160, 1000))
        if rows < MANY_ROWS:
            searching = Sizes(1000, 64, 600), Sizes(2000, 112, 600)
            return cls(12_000, 10, *searching, Sizes(6000, 360, 1500), Sizes(4000, 160, 1000))
        searching = Sizes(2000, 96, 1500), Sizes(4000, 160, 1500)
        return cls(20_000, 12, *searching, Sizes(12_000, 400, 3000), Sizes(6000, 160, 1500))

    def refitting(self) -> "Budget":
        own = (each._replace(refits=True) for each in (self.delivered, self.delivered_columns))
        return replace(self, delivered=next(own), delivered_columns=next(own))


class Sample(NamedTuple):
    """In float32. The weights sum to 1."""

    inputs: FloatArray
    outputs: FloatArray
    weights: FloatArray

    def at(self, rows: IntArray, weights: FloatArray | None = None) -> "Sample":
        weights = self.weights[rows] if weights is None else weights
        shares = (weights / weights.sum()).astype(np.float32)
        return Sample(self.inputs[rows], self.outputs[rows], shares)

    def drawn(
        self, count: int, rng: np.random.Generator, emphasis: FloatArray | float = 1.0
    ) -> "Sample":
        return self.at(*draw(self.weights, count, rng, emphasis))

    def joined(self, other: "Sample", share: float) -> "Sample":
        """The other's rows follow, with this share of the weight."""
        own, added = self._replace(weights=(1 - share) * self.weights), share * other.weights
        return Sample(*map(np.concatenate, zip(own, other._replace(weights=added), strict=True)))

    def reading(self, inputs: FloatArray) -> "Sample":
        """The same rows, with other inputs."""
        return self._replace(inputs=inputs)

    def centres(
        self, count: int, rng: np.random.Generator, emphasis: FloatArray | float = 1.0
    ) -> IntArray:
        """The rows that carry a search's radial functions, which are never stored."""
        count = min(count, len(self.weights) // ROWS_A_CENTRE)
        return draw(self.weights, count, rng, emphasis)[0] if count else np.zeros(0, np.intp)

    def leading_outputs(self) -> "Sample":
        return self._replace(outputs=np.ascontiguousarray(self.outputs[:, :SEARCHED_OUTPUTS]))

    def error(self, residuals: FloatArray) -> float:
        return float(self.weights @ squares(residuals))


class Regression:
    """Of a sample's outputs on `points`, which are its codes. Rows carry their weight's root.

    The linear part is taken out of the radial functions first. It is most of their size, and what
    is left can be squared in float32, at twice the speed of float64.
    """

    def __init__(self, points: FloatArray, centres: FloatArray, sample: Sample) -> None:
        self.points, self.centres = points, centres
        self.roots = np.sqrt(sample.weights)[:, None]
        self.radial = radial(points, centres, sample.weights)
        linear, outputs = with_ones(points) * self.roots, sample.outputs * self.roots
        exact = linear.astype(np.float64)
        moments = exact.T @ exact
        moments.flat[:: len(moments) + 1] += _DEPENDENT * moments.max()
        solver = (np.linalg.inv(moments) @ exact.T).astype(np.float32)
        self.radial_slopes, self.linear_slopes = solver @ self.radial, solver @ outputs
        self.curved = linear @ self.radial_slopes
        np.subtract(self.radial, self.curved, out=self.curved)
        self.linear_residuals = outputs - linear @ self.linear_slopes
        self.gram = (self.curved.T @ self.curved).astype(np.float64)
        self.cross = self.curved.T @ self.linear_residuals

    def penalty_for(self, error: float) -> float:
        """For searching, where about this share of the variance is left as noise."""
        return error / len(self.points) + _ROUNDING * float(np.trace(self.gram)) + 1e-6

    def solved(self, penalty: float) -> KernelDecoder:
        gram = self.gram + penalty * np.eye(len(self.gram))
        return self.decoder(np.linalg.solve(gram, self.cross))

    def decoder(self, coefficients: FloatArray) -> KernelDecoder:
        coefficients = coefficients.astype(np.float32)
        slopes = self.linear_slopes - self.radial_slopes @ coefficients
        return KernelDecoder(np.eye(self.points.shape[1]), self.centres, coefficients, slopes)

    def smoothest(self, variances: FloatArray, vectors: FloatArray) -> KernelDecoder:
        """Its outputs are the points, and the leading eigenfunctions of `gram`, as given."""
        count = self.points.shape[1]
        leading = vectors[:, -_SMOOTHEST:] / np.sqrt(variances.max(initial=1e-12))
        coefficients = np.pad(leading, ((0, 0), (count, 0))).astype(np.float32)
        slopes = -self.radial_slopes @ coefficients
        slopes[:count, :count] = np.eye(count) / (self.points.std(axis=0) + 1e-12)
        return KernelDecoder(np.eye(count), self.centres, coefficients, slopes)


def fitted_decoder(
    train: Sample,
    validation: Sample,
    metric: FloatArray,
    emphasis: FloatArray,
    sizes: Sizes,
    distortion: Distortion,
    rng: np.random.Generator,
) -> KernelDecoder:
    """The one to deliver. The samples' inputs are the codes. Validation rows set its penalty."""
    rows = train.drawn(sizes.rows, rng, emphasis)
    checked = validation.drawn(sizes.checked_rows, rng)
    points, held = ((codes @ metric).astype(np.float32) for codes in (rows.inputs, checked.inputs))
    centres = points[:0]
    if sizes.centres:
        seeds = train.inputs[draw(train.weights, sizes.centres, rng, emphasis)[0]] @ metric
        centres = centres_near(seeds, points, rng.spawn(1)[0])
    regression, shown = Regression(points, centres, rows), slice(SEARCHED_OUTPUTS)
    variances, vectors = np.linalg.eigh(regression.gram)
    rounding = -2 * variances.min(initial=0)
    variances, cross = np.abs(variances)[:, None], vectors.T @ regression.cross
    curved = radial(held, centres) - with_ones(held) @ regression.radial_slopes
    curved = curved @ vectors.astype(np.float32)
    left = checked.outputs[:, shown] - with_ones(held) @ regression.linear_slopes[:, shown]

    def error(penalty: float) -> float:
        shrunk = cross[:, shown] / (variances + penalty)
        return checked.error(left - curved @ shrunk.astype(np.float32))

    penalty = min(_PENALTIES * variances.max(initial=1e-12), key=error)
    decoders = [regression.decoder(vectors @ (cross / (variances + penalty)))]
    if sizes.refits:
        share = len(validation.weights) / (len(validation.weights) + len(train.weights))
        every = rows.joined(checked, share)
        again = Regression(np.vstack([points, held]), centres, every)
        decoders.append(again.solved(penalty + rounding))
    decoders = [replace(each, metric=metric) for each in decoders]
    if not distortion.is_categorical:
        return decoders[-1]

    # Least squares on classes ripples beside a sharp boundary, and each ripple would become a
    # confident mistake. The smoothest functions have no ripples, but follow less detail.
    smooth = [replace(regression.smoothest(variances[:, 0], vectors), metric=metric)]
    smooth = smooth[: len(metric) <= _SMOOTH_CODES]

    def offers(decoder: KernelDecoder, sample: Sample) -> Iterator[KernelDecoder]:
        few = sample.drawn(_CLASS_ROWS, rng)
        return (own for each in (decoder, *smooth) for own in _logistic_fits(each, few, distortion))

    first = list(offers(decoders[0], train))
    missed = (distortion.by_row(checked.outputs, each.decode(checked.inputs)) for each in first)
    best = int(np.argmin([checked.weights @ each for each in missed]))
    return next(islice(offers(decoders[1], every), best, None)) if sizes.refits else first[best]


def _logistic_fits(
    decoder: KernelDecoder, rows: Sample, distortion: Distortion
) -> Iterator[KernelDecoder]:
    """It, followed by a logistic regression on its outputs, with ever lighter penalties."""
    scores, null = decoder.decode(rows.inputs), distortion.null_outputs(rows.outputs.shape[1])
    line = Line(null[:0], null[0]).widened(scores.shape[1])
    yield decoder.followed_by(*line)
    for penalty in _CLASS_PENALTIES:
        line = logistic(scores, rows.outputs, rows.weights, penalty, line)
        yield decoder.followed_by(*line)


def emphasis_of(residuals: FloatArray) -> FloatArray:
    """Rare kinds of row hold most of a small error, and an even sample would miss them."""
    errors = squares(residuals).astype(np.float64)
    return np.asarray(np.sqrt(errors + _EVEN_SHARE * errors.mean() + 1e-30))
