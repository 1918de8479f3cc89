"""`Model`, which every method trains and is all that the rest of dimscan knows of it; its parts.

Parts are trained, in NumPy, and in scaled units. They know nothing of files or of their training.
For ONNX and for the report's explorer, `tracing` follows the same `encode` and `decode`. So those
should treat every row alike, and not call `np.asarray`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.models.alignment import Alignment
from dimscan.models.calibration import Calibration
from dimscan.numerics.arrays import FloatArray, IntArray, in_precision
from dimscan.numerics.pca import covariance_signs, principal_components
from dimscan.numerics.rows import Rows

LEAST_SPREAD = 1e-6  # of codes and of scaled rows: anything smaller is float32's rounding
_ROUNDING = 1e-13  # of a scaled column's variance: a smaller residual is float32's

Arrays = Mapping[str, FloatArray]
RowMap = Callable[[FloatArray], FloatArray]


class LinearTail(NamedTuple):
    """The variables after the first `start`: each adds a score of the residual times its axis."""

    start: int
    axes: FloatArray = np.zeros((0, 0))  # (variables, outputs)
    # (variables, outputs), which give the scores. None if the axes are orthonormal, and give them.
    readers: FloatArray | None = None


class Part(ABC):
    @abstractmethod
    def to_arrays(self) -> dict[str, FloatArray]:
        """What is stored, and what its method loads it from."""

    def up_to(self, rank: int) -> Self:
        """Without what only higher ranks need."""
        return self

    def in_float64(self) -> Self:
        """Slower, but a row's result then does not depend on the rows beside it."""
        return self


class Encoder(Part):
    @abstractmethod
    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        """(rows, inputs) to (rows, rank)."""

    @property
    def is_linear(self) -> bool:
        """Whether its variables are weighted sums of the inputs."""
        return False

    def kept_features(self, rank: int) -> IntArray | None:
        """If its variables are some of the input's features: which, by their place there."""
        return None

    @property
    def reads_features(self) -> bool:
        """As they are, and not what given columns leave. Its decoder then gives them whole too."""
        return False

    @property
    def angles(self) -> int:
        """How many of its first variables are angles, in degrees."""
        return 0

    @property
    def components(self) -> int:
        """How many of the basis's principal axes it holds."""
        return 0

    def unprojected(self) -> Self:
        """The quicker and rougher encoder that it starts from, if it has one."""
        return self

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        """(inputs, rank): each variable's derivatives at this row."""
        return central_differences(partial(self.encode, rank=rank), row, step)

    # Only an encoder whose later variables are linear has the rest, for a `ResidualRegression`.

    def readers(self, start: int, rank: int, outputs: int) -> FloatArray:
        """(outputs, sums): the weighted sums that the variables after the first `start` hold."""
        raise NotImplementedError

    def missed(self, codes: FloatArray, start: int, outputs: FloatArray) -> FloatArray:
        """(rows, sums): those of the codes, less those of the outputs."""
        return codes[:, start:] - outputs @ self.readers(start, codes.shape[1], outputs.shape[1])


class Decoder(Part):
    @abstractmethod
    def decode(self, codes: FloatArray) -> FloatArray:
        """(rows, outputs), from some leading variables and then any given columns that it reads."""

    @property
    def given(self) -> int:
        """How many of those it reads: all or none. Its encoder then has them after its inputs."""
        return 0

    def decode_with_pullback(self, codes: FloatArray) -> tuple[FloatArray, RowMap]:
        """For one block of rows: the outputs, and what turns a gradient in those into one in the
        codes. Rows can be `Projected` onto a decoder that has this."""
        raise NotImplementedError

    def tail(self, rank: int) -> LinearTail:
        """Those of its own variables that act linearly."""
        return LinearTail(rank)

    def identity(self, arrays: Arrays) -> list[FloatArray]:
        """Those of its model's arrays that identify it."""
        return [array for _, array in sorted(arrays.items())]


class Pair(Encoder, Decoder):
    """Both halves in one, since they share their arrays."""


class GivenEffects(NamedTuple):
    """What a model does with given columns, which are the last of its inputs and of its codes."""

    columns: int = 0
    on_inputs: Decoder | None = None  # their regression, which is taken from the features
    on_outputs: Decoder | None = None  # and which is added to what the decoder gives

    def split(self, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The rest, and the given columns."""
        start = rows.shape[1] - self.columns
        return (
            (rows[:, :start], rows[:, start:]) if self.columns else (rows, np.zeros((len(rows), 0)))
        )

    def joined(self, rest: FloatArray, given: FloatArray) -> FloatArray:
        return np.hstack([rest, given]) if self.columns else rest

    def leading(self, codes: FloatArray, rank: int) -> FloatArray:
        """With only the first variables."""
        own, given = self.split(codes)
        return self.joined(own[:, :rank], given)

    def left(self, inputs: FloatArray) -> FloatArray:
        """What they leave of the features."""
        features, given = self.split(inputs)
        if not self.on_inputs:
            return features
        return features - in_precision(self.on_inputs.decode(given), features.dtype)

    def restored(self, left: FloatArray, given: FloatArray) -> FloatArray:
        """The reverse: whole inputs, with these given columns."""
        if self.on_inputs:
            left = left + in_precision(self.on_inputs.decode(given), left.dtype)
        return self.joined(left, given)


NOTHING_GIVEN = GivenEffects()


@dataclass(frozen=True)
class ResidualPCA:
    """After a model's first `start` variables, the principal components of what those miss."""

    start: int
    axes: FloatArray  # (further variables, inputs), orthonormal
    scale: FloatArray  # (further variables,): which gives each a mean square of 1

    @classmethod
    def fitted(
        cls, own: Pair, start: int, rows: Rows, on: FloatArray | None = None, count: int = 0
    ) -> Self:
        """`count` of them, or by default up to as many variables in all as there are inputs.

        Each further one rises with the feature that it covaries with most. `on` is
        (inputs, features), if the rows are scores and not the features themselves.
        """
        model, weights = Model.of(own), rows.weights
        values = model.given.left(rows.values)
        residuals = values - model.decode(model.encode(rows.values, start))
        count = count or values.shape[1] - start
        variances, axes = (each[:count] for each in principal_components(residuals, weights))
        signs = covariance_signs(residuals @ axes.T, values, weights, on)
        return cls(start, axes * signs[:, None], np.maximum(np.sqrt(variances), LEAST_SPREAD))

    @classmethod
    def of(cls, start: int, arrays: Arrays) -> Self | None:
        """None for a model that was stored without any."""
        axes = arrays["residual_axes"]
        return cls(start, axes, arrays["residual_scale"]) if len(axes) else None

    def to_arrays(self) -> dict[str, FloatArray]:
        return {"residual_axes": self.axes, "residual_scale": self.scale}

    def encode(self, residuals: FloatArray, rank: int) -> FloatArray:
        return residuals @ self.axes[: rank - self.start].T / self.scale[: rank - self.start]

    def scores(self, encoder: Encoder, codes: FloatArray, head: RowMap) -> FloatArray:
        return codes[:, self.start :] * self.scale[: codes.shape[1] - self.start]

    def tail(self, encoder: Encoder, rank: int) -> LinearTail:
        return LinearTail(self.start, self.axes[: rank - self.start])


@dataclass(frozen=True)
class ResidualRegression:
    """Further variables at little cost: what a decoder misses of them predicts what else it misses.

    It is nested, because its scores are made uncorrelated one after another. This is PCA of the
    residual if the variables are that residual's axes. But they stay linear in the inputs, where
    the residual's own scores are not.
    """

    start: int
    whitening: FloatArray  # (variables, variables), upper triangular
    axes: FloatArray  # (variables, outputs): what each score adds

    @classmethod
    def none(cls, start: int) -> Self:
        return cls(start, np.zeros((0, 0)), np.zeros((0, 0)))

    @classmethod
    def fitted(
        cls, start: int, missed: FloatArray, residuals: FloatArray, weights: FloatArray
    ) -> Self:
        """From what is missed of each variable, (rows, variables), and of each output."""
        weighted = missed.T * weights
        covariance = weighted @ missed
        jitter = _ROUNDING * np.maximum(np.diag(covariance), 1)
        whitening = np.triu(np.linalg.inv(np.linalg.cholesky(covariance + np.diag(jitter)).T))
        return cls(start, whitening, whitening.T @ (weighted @ residuals))

    @classmethod
    def of(cls, start: int, arrays: Arrays) -> Self:
        return cls(start, arrays["residual_whitening"], arrays["residual_axes"])

    def to_arrays(self) -> dict[str, FloatArray]:
        return {"residual_whitening": self.whitening, "residual_axes": self.axes}

    def scores(self, encoder: Encoder, codes: FloatArray, head: RowMap) -> FloatArray:
        """`head` decodes the first `start` variables."""
        return self._whitened(encoder.missed(codes, self.start, head(codes[:, : self.start])))

    def tail(self, encoder: Encoder, rank: int) -> LinearTail:
        readers, count = encoder.readers(self.start, rank, self.axes.shape[1]), rank - self.start
        if readers.shape[1] > count:  # a category adds several scores
            return LinearTail(rank)
        return LinearTail(self.start, self.axes[:count], self._whitened(readers).T)

    def _whitened(self, missed: FloatArray) -> FloatArray:
        return missed @ self.whitening[: missed.shape[1], : missed.shape[1]]


@dataclass(frozen=True)
class Model:
    """One that serves several ranks is nested: its first K variables are its answer for rank K.

    A row passes through those of these parts that the model has:

        input_axes → encoder → mix → alignment → codes
        codes → decoder, plus further → output_axes → calibration

    Any given columns follow the features in its inputs, and the variables in its codes.
    """

    encoder: Encoder
    decoder: Decoder
    further: ResidualPCA | ResidualRegression | None = None  # variables that correct it linearly
    input_axes: FloatArray | None = None  # (components, features), if it reads their scores
    output_axes: FloatArray | None = None  # the same, if it gives such scores; targets never are
    calibration: Calibration | None = None
    # (rank, rank): its own variables times this are the codes. It then serves that rank, and
    # those lower ones after which this is upper triangular.
    mix: FloatArray | None = None
    alignment: Alignment | None = None  # of batches, at one rank
    given: GivenEffects = NOTHING_GIVEN

    @classmethod
    def of(cls, pair: Pair, further: ResidualPCA | ResidualRegression | None = None) -> Self:
        return cls(pair, pair, further, given=GivenEffects(pair.given))

    def with_given(self, given: GivenEffects, gives_logits: bool = False) -> Self:
        """A decoder that reads them, and was fitted to give logits, has their effect already."""
        if self.given.on_inputs:  # it has a regression of its own
            return self
        if self.encoder.reads_features:
            given = given._replace(on_inputs=None)
        is_whole = self.decoder.given and (gives_logits or self.encoder.reads_features)
        return replace(self, given=given._replace(on_outputs=None) if is_whole else given)

    def on_components(self, axes: FloatArray, rebuilds: bool) -> Self:
        """A model that was trained on the scores along these axes, as one of the features."""
        assert self.input_axes is None
        return replace(self, input_axes=axes, output_axes=axes if rebuilds else None)

    @property
    def components(self) -> int:
        """How many of the basis's principal axes it needs."""
        return self.encoder.components if self.input_axes is None else len(self.input_axes)

    def of_scores(self) -> Self:
        """The reverse of `on_components`. Scores are of what any given columns leave."""
        given = self.given if self.input_axes is None else self.given._replace(on_inputs=None)
        given = given if self.output_axes is None else given._replace(on_outputs=None)
        return replace(self, input_axes=None, output_axes=None, given=given)

    def uncalibrated(self) -> Self:
        return replace(self, calibration=None)

    def to_arrays(self) -> dict[str, FloatArray]:
        """What is stored, and what its method loads it from. The axes are in the run's basis."""
        parts = (self.encoder, self.decoder, self.further, self.calibration)
        return {name: array for part in parts if part for name, array in part.to_arrays().items()}

    def identity(self) -> list[FloatArray]:
        """Their hash ties a file of codes to this decoder, so a released model's never change."""
        return self.decoder.identity(self.uncalibrated().to_arrays())

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        """(rows, inputs) to (rows, rank), each with any given columns after it."""
        features, given = self.given.left(inputs), self.given.split(inputs)[1]
        scores = features if self.input_axes is None else features @ self.input_axes.T
        if self.mix is None:
            return self.given.joined(self._unmixed_codes(scores, given, rank), given)
        codes: FloatArray = self._unmixed_codes(scores, given, len(self.mix)) @ self.mix
        codes = self.alignment.aligned(codes, given) if self.alignment else codes
        return self.given.joined(codes[:, :rank], given)

    def _unmixed_codes(self, scores: FloatArray, given: FloatArray, rank: int) -> FloatArray:
        inputs = self.given.joined(scores, given) if self.decoder.given else scores
        if not (isinstance(self.further, ResidualPCA) and rank > self.further.start):
            return self.encoder.encode(inputs, rank)
        codes = self.encoder.encode(inputs, self.further.start)
        return np.hstack([codes, self.further.encode(scores - self._head(codes, given), rank)])

    def _head(self, codes: FloatArray, given: FloatArray) -> FloatArray:
        return self.decoder.decode(self.given.joined(codes, given) if self.decoder.given else codes)

    def decode(self, codes: FloatArray) -> FloatArray:
        """(rows, outputs), from as many variables as `codes` has."""
        codes, given = self._own(codes)
        if self.further and codes.shape[1] > self.further.start:
            head = self._head(codes[:, : self.further.start], given)
            scores = self.further.scores(self.encoder, codes, lambda _: head)
            outputs: FloatArray = head + scores @ self.further.axes[: scores.shape[1]]
        else:
            outputs = self._head(codes, given)
        outputs = outputs if self.output_axes is None else outputs @ self.output_axes
        outputs = outputs + own.decode(given) if (own := self.given.on_outputs) else outputs
        return self.calibration.logits(outputs, codes.shape[1]) if self.calibration else outputs

    def decode_each(self, codes: FloatArray, ranks: Sequence[int]) -> Iterator[FloatArray]:
        """The outputs at each of these ranks, which rise."""
        if self.calibration:
            return map(self.calibration.logits, self.guesses_by_rank(codes, ranks), ranks)
        return (self.decode(self.given.leading(codes, rank)) for rank in ranks)

    def guesses_by_rank(self, codes: FloatArray, ranks: Sequence[int]) -> Iterator[FloatArray]:
        """The same before any calibration. A linear tail is added bit by bit."""
        model, leading = self.uncalibrated(), partial(self.given.leading, codes)
        tail, scores, done = model.tail(ranks[-1]), None, 0
        for rank in ranks:
            if rank <= tail.start:
                yield model.decode(leading(rank))
                continue
            if scores is None:
                scores, outputs = model.tail_scores(codes), model.decode(leading(tail.start))
            added = slice(done, done := rank - tail.start)
            yield (outputs := outputs + scores[:, added] @ tail.axes[added])

    def hidden_guesses(self, codes: FloatArray, distortion: Distortion) -> FloatArray:
        """Scaled values for cells that the encoder did not see.

        A calibration was fitted to levels that it saw, and would be far too sure of these.
        """
        outputs = self.uncalibrated().decode(codes)
        return outputs if self.calibration else distortion.mean(outputs)

    def tail(self, rank: int) -> LinearTail:
        """Of its first `rank` variables. Their errors and effects have closed forms."""
        if self.calibration or self.alignment:
            return LinearTail(rank)
        if self.further and rank > self.further.start:
            tail = self.further.tail(self.encoder, rank)
        else:
            tail = self.decoder.tail(rank)
        if (mixed := self._mixed - tail.start) > 0:  # which then act together
            tail = LinearTail(self._mixed, tail.axes[mixed:])
        if self.output_axes is None or not len(tail.axes):
            return tail
        readers = None if tail.readers is None else tail.readers @ self.output_axes
        return LinearTail(tail.start, tail.axes @ self.output_axes, readers)

    def tail_scores(self, codes: FloatArray) -> FloatArray:
        """(rows, the tail's variables): what each of its axes is multiplied by."""
        start = self.tail(codes.shape[1] - self.given.columns).start
        codes, given = self._own(codes)
        if self.further and codes.shape[1] > self.further.start and not self.calibration:
            scores = self.further.scores(self.encoder, codes, partial(self._head, given=given))
            return scores[:, start - self.further.start :]
        return codes[:, start:]

    def curved_variables(self, rank: int) -> int:
        """How many of the first `rank` could fill space. Later ones only correct them linearly."""
        return self.uncalibrated().tail(rank).start

    def compact_decoder(self) -> tuple[Self, FloatArray | None]:
        """A model that decodes to fewer columns, and the orthonormal axes that those are on."""
        return (self, None) if self.calibration else (self.of_scores(), self.output_axes)

    @property
    def has_linear_encoder(self) -> bool:
        """Whether its variables are weighted sums of the features, or of what is left of them."""
        is_bent = self.alignment or isinstance(self.further, ResidualPCA)
        return self.encoder.is_linear and not is_bent

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        """(features, rank): each variable's derivatives at these inputs."""
        if self.given.columns and not self.has_linear_encoder:
            features = len(row) - self.given.columns
            return central_differences(partial(self.encode, rank=rank), row, step)[:features, :rank]
        if self.given.columns:
            plain = replace(self, given=NOTHING_GIVEN)
            return plain.slopes(row[: -self.given.columns], rank, step)
        if self.mix is not None:
            return self._unmixed.slopes(row, len(self.mix), step) @ self.mix[:, :rank]
        if (axes := self.input_axes) is not None:
            return axes.T @ self.of_scores().slopes(axes @ row, rank, step)
        if isinstance(self.further, ResidualPCA):
            return central_differences(partial(self.encode, rank=rank), row, step)
        return self.encoder.slopes(row, rank, step)

    @cached_property
    def _unmixed(self) -> Self:
        return replace(self, mix=None)

    @cached_property
    def _mixed(self) -> int:
        """How many leading variables mean something only together."""
        below = () if self.mix is None else np.flatnonzero(np.tril(self.mix, -1).any(axis=1))
        return int(max(below, default=-1)) + 1

    @cached_property
    def _unmixing(self) -> FloatArray | None:
        return None if self.mix is None else np.linalg.inv(self.mix)

    def _own(self, codes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Its own variables, and the given columns. Mixed ones that `codes` lacks count as 0."""
        codes, given = self.given.split(codes)
        if self._unmixing is None:
            return codes, given
        if self.alignment:
            codes = codes @ np.eye(codes.shape[1], len(self._unmixing))
            codes = self.alignment.unaligned(codes, given)
        count = codes.shape[1]
        return codes @ self._unmixing[:count, : max(count, self._mixed)], given

    def unprojected(self) -> Self:
        return replace(self, encoder=self.encoder.unprojected())

    def up_to(self, rank: int) -> Self:
        encoder, decoder = self.encoder.up_to(rank), self.decoder.up_to(rank)
        calibration = self.calibration and self.calibration.up_to(rank)
        return replace(self, encoder=encoder, decoder=decoder, calibration=calibration)

    def in_float64(self) -> Self:
        columns, *effects = self.given
        given = GivenEffects(columns, *(each and each.in_float64() for each in effects))
        encoder, decoder = self.encoder.in_float64(), self.decoder.in_float64()
        return replace(self, encoder=encoder, decoder=decoder, given=given)


def central_differences(encode: RowMap, row: FloatArray, step: FloatArray | float) -> FloatArray:
    """(inputs, variables), with one step for all inputs or one for each."""
    steps = np.broadcast_to(step, row.shape)
    above, below = (encode(row + sign * np.diag(steps)) for sign in (1, -1))
    return np.asarray((above - below) / (2 * steps[:, None]))
