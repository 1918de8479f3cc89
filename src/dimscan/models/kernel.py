"""A curved decoder with a closed form, and the variables that it serves.

Those are weighted sums, a nested series of them, the input's own columns, and factors of counts.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dimscan.columns.counts import Poisson
from dimscan.columns.scaling import Scaler
from dimscan.models.base import (
    NOTHING_GIVEN,
    Arrays,
    Decoder,
    GivenEffects,
    Model,
    Pair,
    ResidualRegression,
    RowMap,
)
from dimscan.models.linear import WeightedSums
from dimscan.numerics.arrays import (
    FloatArray,
    IntArray,
    in_precision,
    is_complex,
    slices,
    squares,
    with_ones,
)
from dimscan.numerics.glm_pca import projected

_BLOCK = 384  # rows whose radial functions stay in a core's cache
_ARRAYS = ("metric", "centres", "coefficients", "slopes", "line", "probes", "given_metric")
_OF_FACTORS, _BENDS = ("guesser", "effects", "loadings", "weights"), ".bends"


def radial(
    points: FloatArray, centres: FloatArray, weights: FloatArray | None = None
) -> FloatArray:
    """(points, centres): the multiquadric √(1 + ‖z − c‖²), times the root of each row's weight."""
    terms, expanded = _factors(points, centres)
    return _roots((terms if weights is None else terms * weights[:, None]) @ expanded)


def _factors(points: FloatArray, centres: FloatArray) -> tuple[FloatArray, FloatArray]:
    """[z, ‖z‖², 1], and what turns that into 1 + ‖z − c‖² with one product."""
    terms = np.column_stack([points, squares(points), np.ones(len(points), points.dtype)])
    ones = np.ones(len(centres), centres.dtype)
    return terms, np.vstack([-2 * centres.T, ones, 1 + squares(centres)])


def _roots(values: FloatArray) -> FloatArray:
    """In place. Rounding can carry a square below 0."""
    sizes = values if is_complex(values) else np.abs(values, out=values)
    np.sqrt(sizes, out=values)
    return values


@dataclass(frozen=True)
class KernelDecoder(Decoder):
    """outputs = radial(z, centres) @ coefficients + [z, 1] @ slopes, where z = codes @ metric.

    The radial function is √(1 + ‖z − centre‖²). Where the training rows do not pin that sum down,
    it fades to [z, 1] @ line. Its share is 1 / (1 + doubt⁴), where the doubt is the sum of squares
    of a few further outputs, the probes. Those were fitted to noise, so they stay small among the
    rows and swing as widely as the outputs may elsewhere. A row's distance from the centres tells
    that much less well, and its exact leverage would cost a product of (centres, centres).
    """

    metric: FloatArray  # (codes, coordinates), in float64; the others are float32
    centres: FloatArray  # (centres, coordinates)
    coefficients: FloatArray  # (centres, outputs)
    slopes: FloatArray  # (codes + 1, outputs)
    line: FloatArray | None = None  # (codes + 1, outputs), if it fades
    probes: FloatArray | None = None  # (centres + codes + 1, probes): coefficients, then slopes
    given_metric: FloatArray | None = None  # (given columns, coordinates), which add to z

    @classmethod
    def of(cls, arrays: Arrays, suffix: str = "") -> Self:
        return cls(**{name: arrays[name + suffix] for name in _ARRAYS if name + suffix in arrays})

    def to_arrays(self, suffix: str = "") -> dict[str, FloatArray]:
        return {name + suffix: own for name in _ARRAYS if (own := getattr(self, name)) is not None}

    @property
    def given(self) -> int:
        return 0 if self.given_metric is None else len(self.given_metric)

    @property
    def scales(self) -> FloatArray:
        """Of the given columns, each of which is one of the last coordinates."""
        return np.diag(self.whole_metric)[len(self.metric) :]

    @cached_property
    def whole_metric(self) -> FloatArray:
        own = self.given_metric
        return self.metric if own is None else np.vstack([self.metric, own])

    def reading(self, metric: FloatArray, variables: int) -> Self:
        """With this whole metric, whose rows after those of the variables are for given columns."""
        given = metric[variables:] if len(metric) > variables else None
        return replace(self, metric=metric[:variables], given_metric=given)

    def in_float64(self) -> Self:
        return self.of({name: each.astype(np.float64) for name, each in self.to_arrays().items()})

    def decode(self, codes: FloatArray) -> FloatArray:
        points = in_precision(codes @ self.whole_metric, self.centres.dtype)
        linear, (coefficients, slopes) = with_ones(points), self._with_probes
        outputs = linear @ slopes
        terms, expanded = _factors(points, self.centres)
        for block in slices(len(points), _BLOCK) if len(self.centres) else ():
            outputs[block] += _roots(terms[block] @ expanded) @ coefficients
        return in_precision(self._faded(linear, outputs)[0], np.float64)

    def decode_with_pullback(self, codes: FloatArray) -> tuple[FloatArray, RowMap]:
        points = (codes @ self.whole_metric).astype(self.centres.dtype)
        linear, (coefficients, slopes) = with_ones(points), self._with_probes
        functions = radial(points, self.centres)
        outputs, unfade = self._faded(linear, functions @ coefficients + linear @ slopes)

        def pullback(gradient: FloatArray) -> FloatArray:
            straight = 0 if self.line is None else gradient @ self.line[:-1].T
            gradient = unfade(gradient)
            pulls = gradient @ coefficients.T
            pulls /= functions
            sums = pulls @ with_ones(self.centres)
            curved: FloatArray = points * sums[:, -1:] - sums[:, :-1]
            return (curved + gradient @ slopes[:-1].T + straight) @ self.metric.T

        return outputs, pullback

    @cached_property
    def _with_probes(self) -> tuple[FloatArray, FloatArray]:
        """The coefficients and slopes of what it adds to the line, and then of the probes."""
        if self.line is None:
            return self.coefficients, self.slopes
        curved, linear = self._probes
        return np.hstack([self.coefficients, curved]), np.hstack([self.slopes - self.line, linear])

    def _faded(self, linear: FloatArray, sums: FloatArray) -> tuple[FloatArray, RowMap]:
        """The outputs, given [z, 1] and those sums; and their pullback to the sums."""
        if self.line is None:
            return sums, lambda gradient: gradient
        added, probes = sums[:, : self.line.shape[1]], sums[:, self.line.shape[1] :]
        doubt = in_precision(squares(probes), np.float64)[:, None]  # whose powers could overflow
        share = 1 / (1 + np.square(doubt * doubt))
        narrow = in_precision(share, self.line.dtype)

        def pullback(gradient: FloatArray) -> FloatArray:
            along = np.einsum("ij,ij->i", gradient, added)[:, None] * -8 * doubt**3 * share**2
            return np.hstack([narrow * gradient, along * probes], dtype=gradient.dtype)

        return narrow * added + linear @ self.line, pullback

    def doubt(self, codes: FloatArray) -> FloatArray:
        """For each row, of a decoder that fades."""
        return squares(KernelDecoder(self.whole_metric, self.centres, *self._probes).decode(codes))

    def reaching(self, doubt: float) -> Self:
        """One that has half faded where this one has that doubt."""
        return replace(self, probes=np.vstack(self._probes) / np.float32(np.sqrt(doubt)))

    @property
    def _probes(self) -> list[FloatArray]:
        assert self.probes is not None
        return np.split(self.probes, [len(self.centres)])

    def followed_by(self, slopes: FloatArray, intercept: FloatArray | float = 0) -> Self:
        """With its outputs passed through a linear map."""
        arrays = self.to_arrays()
        for name in arrays.keys() & {"coefficients", "slopes", "line"}:
            mapped = arrays[name] @ slopes
            mapped[-1:] += 0 if name == "coefficients" else intercept
            arrays[name] = mapped.astype(np.float32)
        return self.of(arrays)


class LinearVariables(NamedTuple):
    """Weighted sums of the inputs, of which the decoder reads the leading ones."""

    weights: FloatArray  # (the leading inputs, variables)
    decoder: KernelDecoder

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        return cls(arrays["weights"], KernelDecoder.of(arrays))

    def model(self, further: ResidualRegression | None = None) -> Model:
        further = further or ResidualRegression.none(len(self.decoder.metric))
        given = GivenEffects(self.decoder.given)
        return Model(WeightedSums(self.weights), self.decoder, further, given=given)


def linear_variables(arrays: Arrays) -> Model:
    """As they were stored, with the correction by any further variables."""
    own = LinearVariables.of(arrays)
    return own.model(ResidualRegression.of(len(own.decoder.metric), arrays))


@dataclass(frozen=True)
class DecoderByRank(Decoder):
    decoders: tuple[KernelDecoder, ...]  # for ranks from 1

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        count = sum(name.startswith("metric.") for name in arrays)
        return cls(tuple(KernelDecoder.of(arrays, f".{place}") for place in range(count)))

    def to_arrays(self) -> dict[str, FloatArray]:
        each = (decoder.to_arrays(f".{place}") for place, decoder in enumerate(self.decoders))
        return {name: array for own in each for name, array in own.items()}

    def identity(self, arrays: Arrays) -> list[FloatArray]:
        return [arrays["weights"]]

    def in_float64(self) -> Self:
        return type(self)(tuple(each.in_float64() for each in self.decoders))

    @property
    def given(self) -> int:
        return self.decoders[0].given

    def decode(self, codes: FloatArray) -> FloatArray:
        if not (rank := int(codes.shape[1]) - self.given):
            return np.zeros((len(codes), self.decoders[0].slopes.shape[1]))
        return self.decoders[rank - 1].decode(codes)


class _NextScores(ResidualRegression):
    def to_arrays(self) -> dict[str, FloatArray]:
        """It follows from the weights."""
        return {}


def nested_variables(weights: FloatArray, decoder: DecoderByRank) -> Model:
    """One series of weighted sums of PCA's scores, with a curved decoder for each of its lengths.

    The variables that have a decoder span as many leading components. Each later one is the next
    score itself, and replaces the last decoder's guess at that.
    """
    own, (scores, variables) = len(decoder.decoders), weights.shape
    later = _NextScores(own, np.diag(1 / np.diag(weights)[own:]), np.eye(variables, scores)[own:])
    return Model(WeightedSums(weights), decoder, later)


@dataclass(frozen=True)
class OwnColumns(Pair):
    """Its codes are in the input's units, so that an angle's cosine and sine are one variable.

    The kernel reads the leading features. Any others, none of which is an angle, are for a
    `ResidualRegression`. A reconstruction gives the kept features back as they are.
    """

    features: IntArray  # among the input's, most useful first
    scaler: Scaler  # of all the features
    kernel: KernelDecoder
    axes: FloatArray | None  # (components, columns), of which the kernel gives the scores
    effects: GivenEffects = NOTHING_GIVEN  # the kernel knows only what those leave
    reads_features = True

    @classmethod
    def of(
        cls, arrays: Arrays, scaler: Scaler, axes: FloatArray | None, effects: GivenEffects
    ) -> Self:
        """`axes` are all of PCA's, or None for a prediction."""
        kernel, features = KernelDecoder.of(arrays), arrays["features"].astype(np.int64)
        own_axes = None if axes is None else axes[: kernel.slopes.shape[1]]
        return cls(features, scaler, kernel, own_axes, effects)

    @property
    def given(self) -> int:
        return self.kernel.given

    @property
    def components(self) -> int:
        return 0 if self.axes is None else len(self.axes)

    def to_arrays(self) -> dict[str, FloatArray]:
        own: dict[str, FloatArray] = {"features": np.asarray(self.features, np.dtype("int64"))}
        return own | self.kernel.to_arrays()

    def in_float64(self) -> Self:
        return replace(self, kernel=self.kernel.in_float64())

    @cached_property
    def curved(self) -> int:
        """How many features the kernel reads."""
        owners = np.sort(self.scaler.of_features(self.features).owners)
        if not len(owners):  # in a fold where none of them varies
            return len(self.features)
        return int(owners[len(self.kernel.metric) - 1]) + 1

    def kept_features(self, rank: int) -> IntArray:
        return self.features[:rank]

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        kept = self.features[:rank]
        return self.scaler.of_features(kept).undo(inputs[:, self.scaler.columns_of(kept)])

    def decode(self, codes: FloatArray) -> FloatArray:
        codes, given = self.effects.split(codes)
        kept, (_, on_inputs, on_outputs) = self.features[: codes.shape[1]], self.effects
        scaled, columns = self.scaler.of_features(kept).apply(codes), self.scaler.columns_of(kept)
        left = scaled - on_inputs.decode(given)[:, columns] if on_inputs else scaled
        outputs = self.kernel.decode(self.effects.joined(left, given))
        outputs = outputs if self.axes is None else outputs @ self.axes
        outputs = outputs + on_outputs.decode(given) if on_outputs else outputs
        if self.axes is not None:
            outputs[:, columns] = scaled
        return outputs

    def readers(self, start: int, rank: int, outputs: int) -> FloatArray:
        columns = self.columns_between(start, rank)
        return np.asarray(np.arange(outputs)[:, None] == columns, np.float64)

    def missed(self, codes: FloatArray, start: int, outputs: FloatArray) -> FloatArray:
        own = self.scaler.of_features(self.features[start : codes.shape[1]])
        scaled = own.apply(codes[:, start:])[:, np.argsort(own.owners, kind="stable")]
        return scaled - outputs[:, self.columns_between(start, codes.shape[1])]

    def columns_between(self, start: int, rank: int) -> IntArray:
        """The scaled columns of those variables, with each feature's side by side."""
        kept = self.features[start:rank]
        by_feature = np.argsort(self.scaler.of_features(kept).owners, kind="stable")
        return self.scaler.columns_of(kept)[by_feature]


def covariates_of(given: FloatArray, bends: KernelDecoder | None) -> FloatArray:
    """The given columns, and a few curves through them if their effect is not straight."""
    return np.hstack([given, bends.decode(given)]) if bends else given


@dataclass(frozen=True)
class CountFactors(Pair):
    """Variables of counts that are fitted to each row, so that its depth sways none of them.

    They are weighted sums of the likeliest factors under `loadings`. To find those is a convex
    problem, so the codes cannot tear.
    """

    loss: Poisson
    loadings: FloatArray  # (factors + covariates + 1, features)
    weights: FloatArray  # (factors, rank)
    kernel: KernelDecoder
    guesser: FloatArray | None = None  # (features + covariates, factors): where that search starts
    effects: FloatArray | None = None  # (covariates, features), which add to the kernel's logits
    bends: KernelDecoder | None = None
    reads_features = True

    @classmethod
    def of(cls, arrays: Arrays, loss: Poisson) -> Self:
        bends = KernelDecoder.of(arrays, _BENDS) if "metric" + _BENDS in arrays else None
        own = {name: arrays[name] for name in _OF_FACTORS if name in arrays}
        return cls(loss, kernel=KernelDecoder.of(arrays), bends=bends, **own)

    def to_arrays(self) -> dict[str, FloatArray]:
        own = {name: each for name in _OF_FACTORS if (each := getattr(self, name)) is not None}
        return own | self.kernel.to_arrays() | (self.bends.to_arrays(_BENDS) if self.bends else {})

    @property
    def given(self) -> int:
        return self.kernel.given

    def in_float64(self) -> Self:
        loadings, bends = self.loadings.astype(np.float64), self.bends and self.bends.in_float64()
        return replace(self, loadings=loadings, kernel=self.kernel.in_float64(), bends=bends)

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        parts, loss, factors = GivenEffects(self.given), self.loss, len(self.weights)
        features, given = parts.split(inputs)
        known, counts = covariates_of(given, self.bends), loss.values(features)[:, :-1]
        guess: FloatArray | int = 0
        if self.guesser is not None:
            guess = parts.joined(parts.joined(features, known) @ self.guesser, known)
        rough = self.guesser is not None and rank == factors  # sums would magnify that
        found = projected(counts, self.loadings, loss.dispersion, guess, rough, known.shape[1])
        return found[:, :factors] @ self.weights

    def decode(self, codes: FloatArray) -> FloatArray:
        """With an output for the column of totals, which nothing reads."""
        logits = self.kernel.decode(codes)
        if self.effects is not None:
            logits = logits + covariates_of(codes[:, -self.given :], self.bends) @ self.effects
        return np.hstack([logits, np.zeros((len(codes), 1))])
