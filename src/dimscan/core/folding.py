"""Does a model follow the data's shape, or only fill space?

One coordinate can snake through a plane, and so describe two variables as one. The sign of it is
not a long curve, which a swiss roll has too, but rows that lie *between* its passes.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from dimscan.columns.distortion import LEAST_GAIN, Distortion
from dimscan.core.problem import Problem
from dimscan.models.base import Model
from dimscan.numerics.arrays import FloatArray, block_rows, squares
from dimscan.numerics.intervals import is_clearly_lower
from dimscan.numerics.pca import project, unmixing
from dimscan.numerics.regression import Line
from dimscan.numerics.rows import Rows

PERTURBATION = 0.01  # of each variable's spread
# Of a reconstruction. It lies between the networks that have a manifold's dimension, and those
# that meet a tolerance with a variable too few: benchmarks/folding.py.
MOST_TORN = 0.05
HOPELESSLY_TORN = 2 * MOST_TORN  # no more training or other start is spent on such a network
MOST_KEPT_GAIN, _MOST_KEPT_BY_SOURCES = 0.5, 0.75  # that shuffle keeps more of a real curve
CREASED = 0.05  # a model that is torn more than this, but within its rule's limit, is said to be so

_SAMPLE_ROWS = 4096  # which settle a share of torn rows to half a per cent
_FIRST_ROWS, _CLEAR = 512, 3.0  # standard errors
_SAMPLE_SHARES, _FEWEST_ROWS = 1 << 17, 256
_MOST_SOURCES, _SOURCE_ROWS = 12, 1024  # the leading components are unmixed, on so many rows
# On the log scale. A swiss roll keeps much of a huge gain, since any spiral fills a plane a little.
_NO_GAIN, _AMPLE_GAIN = 0.005, 2.0
_ROUNDING = 1e-10  # of the mean square: smaller errors are float32's
_PAIRED_ROWS = 2048  # each is compared with every other

RowMap = Callable[[FloatArray], FloatArray]  # an encoder, a decoder, or both


class Folding(NamedTuple):
    """Two signs of a space-filling code. Both are 0 for a linear model."""

    torn: float  # the share of rows that reach another pass when their residual is doubled
    kept_gain: float  # the share of the model's gain over the linear one that survives a shuffle


class FoldingTest(Protocol):
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None: ...
    def __call__(self, model: Model, rank: int, teacher: RowMap) -> Folding: ...


def sample_size(problem: Problem) -> int:
    if problem.distortion.has_shares:  # each cell takes longer
        return int(np.clip(_SAMPLE_SHARES // problem.inputs, _FEWEST_ROWS, _SAMPLE_ROWS))
    return min(_SAMPLE_ROWS, block_rows(problem.inputs))


class ReconstructionFoldingTest:
    """On validation rows, and on shuffles of them.

    Shuffling the components leaves Gaussian data as they were, and shuffling the features does
    the same for independent ones of any distribution. So no gain on such data can pass, nor one
    variable that merely lists the combinations of a few categories. A curved decoder can gain much
    from the corners of a mixture of such features, so it meets their shuffled sources too.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem, self._distortion, self._pca = problem, problem.distortion, problem.baseline
        self._count = sample_size(problem)
        self._rows = problem.parts.validation.sample(self._count, rng)
        self._rounding = _ROUNDING * self._rows.mean_square()
        self._seed, self._surrogates = int(rng.integers(2**32)), cache(self._shuffled)

    def _shuffled(self, count: int) -> list[FloatArray]:
        problem, rows, rng = self._problem, self._rows, np.random.default_rng(self._seed)
        axes = problem.pca.axes
        left = Rows(problem.left(rows.values), rows.weights)
        mixed = Rows(project(axes, left.values), rows.weights).shuffled(count, rng) @ axes
        components, given = problem.given.split(self._as_rows(mixed))
        if problem.distortion.has_shares:  # what is left of a level or a count is none
            own = Rows(problem.observed(rows.values), rows.weights)
            features = problem.given.joined(own.shuffled(count, rng, problem.owners), given)
        elif problem.shuffled_features is None:
            features = self._as_rows(left.shuffled(count, rng, problem.owners))
        else:
            features = self._as_rows(problem.shuffled_features[:count])
        valid = self._distortion.nearest_valid(components)
        return [features] if valid is None else [features, problem.given.joined(valid, given)]

    def _as_rows(self, left: FloatArray) -> FloatArray:
        """With the given columns of unrelated rows, and their effect."""
        given = self._problem.given_in(self._rows.values)
        return self._problem.given.restored(left, given[np.arange(len(left)) % len(given)])

    @cached_property
    def _shuffled_sources(self) -> FloatArray:
        """Of training rows, since a few dozen validation rows could not be unmixed."""
        axes, rng = self._problem.pca.axes, np.random.default_rng(self._seed)
        count = min(self._count, _SOURCE_ROWS)
        values, weights = self._problem.parts.train.sample(count, rng)
        leading, minor = np.hsplit(project(axes, self._problem.left(values)), [_MOST_SOURCES])
        turn = unmixing(leading)
        mixed = Rows(np.hstack([leading @ turn, minor]), weights).shuffled(count, rng)
        sources, minor = np.hsplit(mixed, [turn.shape[1]])
        left = np.hstack([sources @ np.linalg.pinv(turn), minor]) @ axes
        return self._as_rows(left.astype(np.float32))

    def __call__(self, model: Model, rank: int, teacher: RowMap) -> Folding:
        """The rows themselves are what is wanted of it, so it needs no teacher."""
        rows, errors = self._rows, partial(self._errors, model, rank)
        # Most models lose so plainly on shuffled rows that a few of those can tell.
        first = map(errors, self._surrogates(min(self._count, _FIRST_ROWS)))
        unsure = [n for n, (pca, own) in enumerate(first) if not is_clearly_lower(pca, own, _CLEAR)]
        kept = max((_log_gain(errors(self._surrogates(self._count)[n])) for n in unsure), default=0)
        gain = _log_gain(real := errors(rows.values), rows.weights)
        kept_gain = max(kept, 0) / gain if gain > 0 else 0
        if self._distortion.outputs_are_means:
            # The median of several folds needs less of a margin than one split does.
            kept = self.kept_by_sources(model, rank, real, 1 if self._problem.tuning_rows else 2)
            kept_gain = max(kept_gain, kept * MOST_KEPT_GAIN / _MOST_KEPT_BY_SOURCES)
        if model.has_linear_encoder:  # which is continuous, and so cannot tear
            return Folding(0, kept_gain)
        return Folding(torn_share_of(model, rank, rows, self._distortion), kept_gain)

    def kept_by_sources(
        self, model: Model, rank: int, real: FloatArray | None = None, standard_errors: int = 1
    ) -> float:
        """The share of its gain that it does not clearly lose on the shuffled sources.

        With heavy tails a few rows would decide a ratio of mean errors, so this takes the mean of
        each row's own log ratio. `real` are its `_errors` on the validation rows.
        """
        values, weights = self._rows
        real = self._errors(model, rank, values) if real is None else real
        floor = weights @ real[1]  # or else rows that both rebuild well would decide
        shuffled = self._errors(model, rank, self._shuffled_sources)
        gains, kept = (np.subtract(*np.log(each + floor)) for each in (real, shuffled))
        if max(gain := weights @ gains, _log_gain(real, weights), _log_gain(shuffled)) < _NO_GAIN:
            return 0
        luck = np.sqrt(weights**2 @ (gains - gain) ** 2 + kept.var() / len(kept))
        lost = gain - kept.mean() - standard_errors * luck - LEAST_GAIN
        return float(np.clip(1 - lost / np.clip(gain, _NO_GAIN, _AMPLE_GAIN), 0, 1))

    def _errors(self, model: Model, rank: int, values: FloatArray) -> FloatArray:
        """(2, rows): PCA's, and its own."""
        each = (m.decode(m.encode(values, rank)) for m in (self._pca, model))
        observed = self._problem.observed(values)
        return np.array([self._distortion.by_row(observed, out) for out in each]) + self._rounding


def _log_gain(errors: FloatArray, weights: FloatArray | None = None) -> float:
    linear, own = np.average(errors, 1, weights)
    return float(np.log(linear / own))


def torn_share_of(
    model: Model, rank: int, rows: Rows, distortion: Distortion, codes: FloatArray | None = None
) -> float:
    """`codes` are those of the rows, if they are at hand."""
    features, given = model.given.split(rows.values)
    return torn_share(
        lambda values: model.encode(model.given.joined(values, given), rank),
        lambda own: distortion.mean(model.decode(own)),
        model.encode(rows.values, rank) if codes is None else codes,
        Rows(features, rows.weights),
    )


def torn_share(encode: RowMap, decode: RowMap, codes: FloatArray, wanted: Rows) -> float:
    """On one smooth sheet, the code midway between two near points decodes to midway between."""
    rebuilt = decode(codes)
    errors = squares(wanted.values - rebuilt) + _ROUNDING * wanted.mean_square()
    moved = encode(2 * wanted.values - rebuilt)
    detour = decode((codes + moved) / 2) - (rebuilt + decode(moved)) / 2
    return float(wanted.weights @ (squares(detour) > errors))


def perturbation_rise(
    model: Model, rank: int, rows: Rows, distortion: Distortion, rng: np.random.Generator
) -> float:
    """What the error gains from Gaussian noise of 1% of each variable's spread."""
    rows = rows.sample(_FIRST_ROWS, rng)
    codes = model.encode(rows.values, rank)
    spread = np.sqrt(rows.weights @ (codes - rows.weights @ codes) ** 2)
    spread[rank:], features = 0, model.given.split(rows.values)[0]
    noise = PERTURBATION * spread * rng.normal(size=codes.shape)
    # Each draw is used with both signs, which cancels its chance alignment with the residual.
    above, below, exact = (
        rows.weights @ distortion.by_row(features, model.decode(codes + sign * noise))
        for sign in (1, -1, 0)
    )
    return float((above + below) / 2 - exact)


class PredictionFoldingTest:
    """The same two signs, for a curved encoder that predicts several numbers.

    The surrogate has unrelated scores and linear targets, so only folding can gain on it.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem, scores = problem, problem.on_all_components
        self._axes = axes = problem.pca.axes[: scores.inputs]
        self._line = problem.linear_fits.line.widened(scores.inputs)
        self._rows = values, weights = problem.parts.validation.sample(_PAIRED_ROWS, rng)
        joined = np.hstack([project(axes, problem.left(values)), problem.observed(values)])
        mixed = Rows(joined, weights).shuffled(_PAIRED_ROWS, rng)[:, : scores.inputs]
        even = np.full(len(mixed), 1 / len(mixed))
        given = problem.given_in(values)[np.arange(len(mixed)) % len(values)]
        inputs = problem.given.restored(mixed @ axes, given)
        targets = self._line(mixed) + problem.offsets(inputs)
        self._surrogate = Rows(np.hstack([inputs, targets]), even)

    def __call__(self, model: Model, rank: int, teacher: RowMap) -> Folding:
        """Noise would carry a target to another pass of any sheet, so predictions stand in."""
        problem = self._problem
        can_fold = rank < problem.free_outputs and not model.has_linear_encoder
        if not (can_fold and problem.distortion.outputs_are_means):
            return Folding(0, 0)
        inputs = problem.read(self._rows.values)
        codes = model.encode(inputs, rank)
        missed = teacher(inputs) - model.decode(codes)
        codes[:, rank:] = codes[squares(codes[:, rank:]).argmin(), rank:]  # one set of given values
        known = model.decode(codes).astype(np.float64)

        def nearest(targets: FloatArray) -> FloatArray:
            """No encoder reads targets, so a target's code is that of the nearest prediction."""
            return np.asarray(codes[np.argmin(squares(known) - 2 * targets @ known.T, axis=1)])

        wanted = Rows(known + missed, self._rows.weights)
        torn = torn_share(nearest, model.decode, codes, wanted)
        gain, kept = (self._gain(model, rank, rows) for rows in (self._rows, self._surrogate))
        return Folding(torn, max(kept, 0) / gain if gain > 0 else 0)

    def _gain(self, model: Model, rank: int, rows: Rows) -> float:
        """Over reduced-rank regression."""
        problem, (_, weights, patterns) = self._problem, self._problem.linear_modes
        inputs, observed = problem.read(rows.values), problem.observed(rows.values)
        line = Line(weights[:, :rank] @ patterns[:rank], self._line.intercept)
        straight = line(problem.left(inputs) @ self._axes.T) + problem.offsets(inputs)
        linear, own = (
            problem.distortion.by_row(observed, outputs)
            for outputs in (straight, model.decode(model.encode(inputs, rank)))
        )
        return float(rows.weights @ (linear - own))
