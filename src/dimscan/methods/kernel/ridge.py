"""The decoder in closed form: ridge regression on radial functions of the codes.

Only those functions are penalised, so a heavy penalty leaves a linear decoder. One that is
delivered also fades to that linear decoder where its rows no longer pin it down.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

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
_STEPS = (2.6, 1.3, 0.65)  # in powers of ten; seven solves take less time than eigenvectors
_CLOSE = 0.05  # of a linear decoder's error: float32's rounding would hold back a closer fit
_PROBES, _REMOTE_ROWS = 8, 8
# Less would cost on smooth data, whose curves do go on. No training row has a doubt much above 1.
_REACH, _LEAST_REACH = 0.6, 1.5
_CLASS_PENALTIES, _CLASS_ROWS = (1e-2, 1e-3, 1e-4, 1e-5), 2000
_CONFIDENT_MISTAKE = 9.2  # the deviance of a class that was given 1%
_SMOOTHEST, _SMOOTH_CODES = 40, 3  # so few functions cannot cover more codes
_EVEN_SHARE = 0.1  # of the mean error, which every row is taken to have besides its own

SEARCHED_OUTPUTS = 24  # the leading ones; a decoder that is delivered gives them all

# Once glibc has freed a block so large, it keeps the pages of smaller ones. It would otherwise give
# back those of each regression, and to fault them in again takes two thirds as long as the algebra.
np.empty(30 << 20, np.uint8)


class Precision(NamedTuple):
    """Of a Gram matrix. The numbers are shares of its trace."""

    dtype: type[np.floating]
    ridge: float  # which outweighs its rounding, and that of decoding in float32
    penalty: float  # where the search for one starts


_SINGLE, _DOUBLE = Precision(np.float32, 4e-8, 1e-3), Precision(np.float64, 1e-10, 1e-6)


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

    def refitting(self, refits: bool) -> "Budget":
        return replace(
            self,
            delivered=self.delivered._replace(refits=refits),
            delivered_columns=self.delivered_columns._replace(refits=refits),
        )


class Sample(NamedTuple):
    """In float32. The weights sum to 1."""

    inputs: FloatArray
    outputs: FloatArray
    weights: FloatArray
    given: FloatArray | None = None

    def at(self, rows: IntArray, weights: FloatArray | None = None) -> "Sample":
        weights = self.weights[rows] if weights is None else weights
        shares = (weights / weights.sum()).astype(np.float32)
        given = None if self.given is None else self.given[rows]
        return Sample(self.inputs[rows], self.outputs[rows], shares, given)

    def beside(self, codes: FloatArray) -> FloatArray:
        """These codes of its rows, followed by any given columns."""
        return codes if self.given is None else np.hstack([codes, self.given])

    @property
    def whole(self) -> "Sample":
        """With those after its inputs."""
        return Sample(self.beside(self.inputs), self.outputs, self.weights)

    def drawn(
        self, count: int, rng: np.random.Generator, emphasis: FloatArray | float = 1.0
    ) -> "Sample":
        return self.at(*draw(self.weights, count, rng, emphasis))

    def joined(self, other: "Sample", share: float) -> "Sample":
        """The other's rows follow, with this share of the weight."""
        own, added = self._replace(weights=(1 - share) * self.weights), share * other.weights
        pairs: Iterator[Any] = zip(own, other._replace(weights=added), strict=True)
        return Sample._make(None if each[0] is None else np.concatenate(each) for each in pairs)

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

    def __init__(
        self, points: FloatArray, centres: FloatArray, rows: Sample, precision: Precision = _SINGLE
    ) -> None:
        self.points, self.centres, self.precision = points, centres, precision
        self.roots = np.sqrt(rows.weights)[:, None]
        self.radial = radial(points, centres, rows.weights)
        linear, outputs = with_ones(points) * self.roots, rows.outputs * self.roots
        exact = linear.astype(np.float64)
        solver = (_inverse(exact.T @ exact) @ exact.T).astype(np.float32)
        self.radial_slopes, self.linear_slopes = solver @ self.radial, solver @ outputs
        self.curved = linear @ self.radial_slopes
        np.subtract(self.radial, self.curved, out=self.curved)
        self.linear_residuals = outputs - linear @ self.linear_slopes
        curved = self.curved.astype(precision.dtype, copy=False)
        self.gram = (curved.T @ curved).astype(np.float64)
        self.cross = curved.T @ self.linear_residuals

    def penalty_for(self, error: float) -> float:
        """For searching, where about this share of the variance is left as noise."""
        return error / len(self.points) + _ROUNDING * float(np.trace(self.gram)) + 1e-6

    def solved(self, penalty: float) -> KernelDecoder:
        gram = self.gram + penalty * np.eye(len(self.gram))
        return self.decoder(np.linalg.solve(gram, self.cross))

    def fading(self, penalty: FloatArray, rng: np.random.Generator) -> KernelDecoder:
        """Solved under this matrix. Its doubt is the variance of a fit to noise of variance 1."""
        noise = rng.standard_normal((len(self.points), _PROBES), np.float32)
        cross = np.hstack([self.cross, self.curved.T @ noise / np.sqrt(noise.size)])
        own, probes = np.hsplit(np.linalg.solve(self.gram + penalty, cross), [-_PROBES])
        probes = np.vstack([probes, -self.radial_slopes @ probes], dtype=np.float32)
        return replace(self.decoder(own), line=self.linear_slopes, probes=probes)

    def decoder(self, coefficients: FloatArray) -> KernelDecoder:
        coefficients = coefficients.astype(np.float32)
        slopes = self.linear_slopes - self.radial_slopes @ coefficients
        return KernelDecoder(np.eye(self.points.shape[1]), self.centres, coefficients, slopes)

    def smoothest(self) -> KernelDecoder:
        """Its outputs are the points, and the leading eigenfunctions of `gram`."""
        count, (variances, vectors) = self.points.shape[1], np.linalg.eigh(self.gram)
        leading = vectors[:, -_SMOOTHEST:] / np.sqrt(variances.max(initial=1e-12))
        coefficients = np.pad(leading, ((0, 0), (count, 0))).astype(np.float32)
        slopes = -self.radial_slopes @ coefficients
        slopes[:count, :count] = np.eye(count) / (self.points.std(axis=0) + 1e-12)
        return KernelDecoder(np.eye(count), self.centres, coefficients, slopes)


def _inverse(moments: FloatArray) -> FloatArray:
    """Given levels add up to 1, and a sample can lack one. Such mixtures must get no weight."""
    least = _DEPENDENT * moments.max()
    if np.linalg.eigvalsh(moments)[0] < least:
        return np.linalg.pinv(moments, _DEPENDENT, hermitian=True)
    return np.linalg.inv(moments + least * np.eye(len(moments)))


def fitted_decoder(
    train: Sample,
    validation: Sample,
    metric: FloatArray,
    emphasis: FloatArray,
    sizes: Sizes,
    distortion: Distortion,
    rng: np.random.Generator,
) -> KernelDecoder:
    """The one to deliver. The samples' inputs are the codes. Validation rows set its penalty.

    It reads their given columns too, if the metric has rows for those.
    """
    if (variables := train.inputs.shape[1]) < len(metric):
        found = fitted_decoder(
            train.whole, validation.whole, metric, emphasis, sizes, distortion, rng
        )
        return found.reading(metric, variables)
    rows = train.drawn(sizes.rows, rng, emphasis)
    checked = validation.drawn(sizes.checked_rows, rng)
    points, held = ((codes @ metric).astype(np.float32) for codes in (rows.inputs, checked.inputs))
    centres = points[:0]
    if sizes.centres and np.ptp(points, axis=0).any():  # a kept column may not vary in a fold
        seeds = train.inputs[draw(train.weights, sizes.centres, rng, emphasis)[0]] @ metric
        centres = centres_near(seeds, points, rng.spawn(1)[0])
    regression, penalty = _tuned(points, centres, rows, checked.reading(held), _SINGLE)
    decoders = [regression.fading(penalty, rng)]
    if sizes.refits:
        share = len(validation.weights) / (len(validation.weights) + len(train.weights))
        every = rows.joined(checked, share)
        again = Regression(np.vstack([points, held]), centres, every, regression.precision)
        decoders.append(again.fading(penalty, rng))
    reach = _reach(decoders[0], regression.linear_slopes, checked.reading(held))
    decoders = [replace(each.reaching(reach), metric=metric) for each in decoders]
    if not distortion.is_categorical:
        return decoders[-1]

    # Least squares on classes ripples beside a sharp boundary, and each ripple would become a
    # confident mistake. The smoothest functions have no ripples, but follow less detail.
    is_low = len(metric) <= _SMOOTH_CODES
    smooth = [replace(regression.smoothest(), metric=metric)] if is_low else []

    def offers(decoder: KernelDecoder, sample: Sample) -> Iterator[KernelDecoder]:
        few = sample.drawn(_CLASS_ROWS, rng)
        return (own for each in (decoder, *smooth) for own in _logistic_fits(each, few, distortion))

    first = list(offers(decoders[0], train))
    missed = (distortion.by_row(checked.outputs, each.decode(checked.inputs)) for each in first)
    errors = np.array([checked.weights @ each for each in missed])
    # The checked rows may all miss the ripples, so the first kind is charged with one mistake.
    errors[: len(first) // 2] += is_low * _CONFIDENT_MISTAKE / len(checked.weights)
    best = int(errors.argmin())
    return next(islice(offers(decoders[1], every), best, None)) if sizes.refits else first[best]


def beside_given(metric: FloatArray, scales: FloatArray) -> FloatArray:
    """With a row and a coordinate for each given column, which has its own scale."""
    whole = np.pad(metric, (0, len(scales)))
    whole[len(metric) :, metric.shape[1] :] = np.diag(scales)
    return whole


def _tuned(
    points: FloatArray, centres: FloatArray, rows: Sample, checked: Sample, precision: Precision
) -> tuple[Regression, FloatArray]:
    """With the penalty that suits the checked rows."""
    regression, shown = Regression(points, centres, rows, precision), slice(SEARCHED_OUTPUTS)
    linear, cross = with_ones(checked.inputs), regression.cross[:, shown]
    curved = radial(checked.inputs, centres) - linear @ regression.radial_slopes
    left = checked.outputs[:, shown] - linear @ regression.linear_slopes[:, shown]
    size, roughness = np.trace(regression.gram) + 1e-12, _roughness(centres)
    ridge = precision.ridge * size * np.eye(len(centres))

    def penalty(power: float) -> FloatArray:
        return np.asarray(ridge + 10**power * precision.penalty * size * roughness)

    @cache
    def error(power: float) -> float:
        coefficients = np.linalg.solve(regression.gram + penalty(power), cross)
        return checked.error(left - curved @ coefficients.astype(np.float32))

    best, straight = 0.0, checked.error(left)
    for step in _STEPS:
        best = min(best + step, best, best - step, key=error)
        if precision is _SINGLE and error(best) < _CLOSE * straight:
            return _tuned(points, centres, rows, checked, _DOUBLE)
    return regression, penalty(best)


def _reach(decoder: KernelDecoder, line: FloatArray, checked: Sample) -> float:
    """The doubt at which its curvature should have half faded.

    Its error is taken to grow in step with 1 + doubt, from what it is on the most doubtful rows,
    until it nears that of its line there.
    """
    doubts = decoder.doubt(checked.inputs)
    remote = checked.at(places := np.argsort(doubts)[-_REMOTE_ROWS:])
    straight = remote.error(remote.outputs - with_ones(remote.inputs) @ line)
    curved = remote.error(remote.outputs - replace(decoder, line=None).decode(remote.inputs))
    grown = (1 + remote.weights @ doubts[places]) * straight / (curved + 1e-12 * straight + 1e-30)
    return max(_LEAST_REACH, _REACH * float(grown))


def _roughness(centres: FloatArray) -> FloatArray:
    """The matrix, of trace 1, that gives a sum of radial functions its norm as a spline.

    A penalty on the plain squares of the coefficients lets neighbours cancel one another among the
    rows, and swing apart beyond them.
    """
    between = radial(*[centres.astype(np.float64)] * 2)
    means = between.sum(axis=0) / max(len(centres), 1)
    matrix = means + means[:, None] - between
    return np.asarray(matrix / np.trace(matrix))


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
