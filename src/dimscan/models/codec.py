"""One model at one rank, between the input's units and the variables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.columns.scaling import Scaler
from dimscan.columns.targets import Targets
from dimscan.models.base import NOTHING_GIVEN, GivenEffects, LinearTail, Model, RowMap
from dimscan.models.filler import Filler
from dimscan.models.given import Given
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, block_rows, slices
from dimscan.numerics.rows import can_place
from dimscan.numerics.threads import in_threads

_STEP = 1e-20
_THREAD_ROWS = 4096  # blocks of wide rows hold fewer, and go one at a time to spare memory


@dataclass(frozen=True)
class Codec:
    """Scale, and pass through the model. With `targets`, it decodes to those and not the features.

    A row with a missing value comes out as a row of NaN, unless there is a `filler` and the row has
    enough left for it.

    Any given columns follow the features in a row, and the variables in what is decoded. They are
    in the input's units, or beside scaled features they are expanded. `encode` alone omits them.
    """

    rank: int
    scaler: Scaler
    model: Model
    distortion: Distortion
    targets: Targets | None = None
    filler: Filler | None = None
    given: Given | None = None

    @property
    def output_scaler(self) -> Scaler:
        return self.targets.scaler if self.targets else self.scaler

    @property
    def kept_features(self) -> IntArray | None:
        """Their places in the input, if the variables are some of its own features."""
        return self.model.encoder.kept_features(self.rank)

    def encode(self, values: FloatArray) -> FloatArray:
        """(rows, features) to (rows, rank)."""
        if (kept := self.kept_features) is not None and not self.scaler.transforms.is_relative:
            return self.filled(values)[:, kept]
        return self._by_rows(
            lambda rows: self.encode_scaled(rows)[:, : self.rank], values, self.rank
        )

    def scaled(self, values: FloatArray) -> FloatArray:
        return self._with_given(values, self.scaler.apply)

    def _with_given(self, rows: FloatArray, change: RowMap = lambda rest: rest) -> FloatArray:
        """With the given columns expanded, and the others changed."""
        if not self.given:
            return change(rows)
        rest, given = np.hsplit(rows, [-len(self.given.names)])
        return np.hstack([change(rest), self.given.apply(given)])

    def can_encode(self, values: FloatArray) -> BoolArray:
        """For each row of features."""
        values, given = np.hsplit(values, [len(self.scaler.low)])
        holes = np.isnan(values)
        found = can_place(holes[:, self.scaler.modelled]) if self.filler else ~holes.any(axis=1)
        return found & _complete(given) & ~self.scaler.transforms.is_empty(values)

    @property
    def needs_whole_rows(self) -> bool:
        """Own columns can do without the others, unless those fill their holes or give a total."""
        return self.kept_features is None or bool(self.filler or self.scaler.transforms.is_relative)

    def filled(self, values: FloatArray, rebuilt: bool = False) -> FloatArray:
        """With the holes filled in each row that it can encode, and every other cell as it is.

        The values are the filler's, or if asked those `rebuilt` from the row's variables.
        """
        if not self.filler or not (gappy := ~_complete(values)).any():
            return values

        def guessed(scaled: FloatArray) -> FloatArray:
            return self.scaler.undo(self.guesses(scaled, rebuilt))

        result, own = values.copy(), values[gappy, : len(self.scaler.low)]
        guesses = self._by_rows(guessed, values[gappy], own.shape[1])
        guesses = self.scaler.transforms.in_rows(guesses, own)
        result[gappy, : own.shape[1]] = np.where(np.isnan(own), guesses, own)
        return result

    def filled_scaled(self, scaled: FloatArray) -> FloatArray:
        """The filler knows only what the given columns leave."""
        if not self.filler:
            return scaled
        features, given = self._effects.split(scaled)
        filled = self.filler.filled(self._effects.left(scaled), np.isnan(features))
        return self._effects.restored(filled, given)

    @property
    def _effects(self) -> GivenEffects:
        return self.given.effects if self.given else NOTHING_GIVEN

    def _by_rows(self, function: RowMap, values: FloatArray, columns: int) -> FloatArray:
        """A function of scaled rows, for each row of features that it can encode."""
        return _by_blocks(
            lambda rows: function(self.scaled(rows)), values, columns, self.can_encode
        )

    def decode(self, codes: FloatArray) -> FloatArray:
        """(rows, rank) to (rows, features), targets or probabilities. Counts come as shares."""
        width = len(self.output_scaler.low)
        rows = _by_blocks(lambda own: self._decoded(self._with_given(own)), codes, width)
        kept = None if self.targets or self.scaler.transforms.is_relative else self.kept_features
        if kept is not None:
            rows[:, kept] = codes[:, : len(kept)]  # to the last digit
        return rows

    def probabilities(self, codes: FloatArray) -> FloatArray:
        """(rows, categories): that of each level which `decode` gives."""

        def of(block: FloatArray) -> FloatArray:
            return self.scaler.probabilities(self.decode_scaled(self._with_given(block)))

        return _by_blocks(of, codes, len(self.scaler.transforms.categories))

    def guesses(self, scaled: FloatArray, rebuilt: bool) -> FloatArray:
        """The scaled values that are expected in the holes, by the filler or from the variables."""
        filled = self.filled_scaled(scaled)
        if not rebuilt:
            return self._effects.split(filled)[0]
        codes = self.encode_scaled(filled)
        if self.scaler.transforms.is_relative:
            return self.decode_scaled(codes)
        return self.model.hidden_guesses(codes, self.distortion)

    def predict(self, values: FloatArray) -> FloatArray:
        """Both halves in one, which even with no variable tells which rows are incomplete."""
        outputs = len(self.output_scaler.low)
        return self._by_rows(lambda rows: self._decoded(self.encode_scaled(rows)), values, outputs)

    def _decoded(self, codes: FloatArray) -> FloatArray:
        return self.output_scaler.undo(self.decode_scaled(codes))

    def errors(self, values: FloatArray, codes: FloatArray) -> FloatArray:
        """Each row's distortion, (rows, 1), given its features and its codes."""
        width = values.shape[1]

        def of(block: FloatArray) -> FloatArray:
            features, given = self._effects.split(scaled := self.scaled(block[:, :width]))
            own = self._effects.joined(block[:, width:], given)
            if self.filler:
                return np.asarray(self.errors_by_column(scaled, own).sum(axis=1, keepdims=True))
            return self.distortion.by_row(features, self.model.decode(own))[:, None]

        def has_codes(block: FloatArray) -> BoolArray:
            return self.can_encode(block[:, :width]) & _complete(block[:, width:])

        return _by_blocks(of, np.hstack([values, codes]), 1, has_codes)

    def errors_and_whole(self, values: FloatArray) -> FloatArray:
        """(rows, 2): each row's distortion through its variables, and with none."""

        def of(scaled: FloatArray) -> FloatArray:
            own = self.errors_by_column(scaled, self.encode_scaled(scaled)).sum(axis=1)
            filled, holes = (
                self.observed(self.filled_scaled(scaled)),
                np.isnan(self.observed(scaled)),
            )
            null = self.distortion.null_outputs(filled.shape[1])
            return np.column_stack([own, self.distortion.by_row(filled, null, holes)])

        return self._by_rows(of, values, 2)

    def jacobian(self, codes: FloatArray) -> FloatArray:
        """(rows, features, rank): the derivatives of `decode`, or NaN for a category.

        A tiny imaginary step gives each to the last digit, since nothing is subtracted (Squire and
        Trapp 1998).
        """
        precise, features = replace(self, model=self.model.in_float64()), len(self.scaler.low)

        codes = self._with_given(codes)

        def along(direction: FloatArray) -> FloatArray:
            step: Any = 1j * _STEP * direction
            return _by_blocks(lambda own: precise._decoded(own + step).imag, codes, features)

        found = np.stack(list(map(along, np.eye(self.rank, codes.shape[1]))), axis=-1) / _STEP
        found[:, self.scaler.is_category] = np.nan
        return found

    def encode_scaled(self, scaled: FloatArray) -> FloatArray:
        """Any targets after the features are left out."""
        inputs = scaled[:, : self.scaler.varying.sum() + self._effects.columns]
        gappy = self.filler and np.isnan(inputs).any()
        return self.model.encode(self.filled_scaled(inputs) if gappy else inputs, self.rank)

    def decode_scaled(self, codes: FloatArray) -> FloatArray:
        return self.distortion.mean(self.model.decode(codes))

    def observed(self, scaled: FloatArray) -> FloatArray:
        """The columns of these rows that it should give: the features, or else the targets."""
        count = self.output_scaler.varying.sum()
        return scaled[:, -count:] if self.targets else scaled[:, :count]

    def errors_by_column(self, scaled: FloatArray, codes: FloatArray) -> FloatArray:
        """(rows, scaled outputs): the distortion of these rows given their codes, 0 in a hole."""
        outputs, observed = self.model.decode(codes), self.observed(scaled)
        holes = np.isnan(observed)
        if self.scaler.transforms.is_relative and holes.any():  # they are part of the row's total
            observed = self.observed(self.filled_scaled(scaled))
        return np.where(holes, 0, self.distortion.by_column(observed, outputs))

    @property
    def tail(self) -> LinearTail:
        """The variables that act linearly on the scaled values."""
        tail = self.model.tail(self.rank)
        if len(tail.axes) and self.distortion.outputs_are_means:
            return tail
        return LinearTail(self.rank, np.zeros((0, self.output_scaler.varying.sum())))

    def tail_scores(self, codes: FloatArray) -> FloatArray:
        """For as many of its variables as `codes` has."""
        linear = codes.shape[1] - self._effects.columns > self.tail.start
        return self.model.tail_scores(codes) if linear else codes[:, :0]

    @property
    def head(self) -> "Codec":
        """With the variables before those alone."""
        return replace(self, rank=self.tail.start)

    def weights(self) -> tuple[FloatArray, FloatArray]:
        """Of a linear encoder, in the input's units: variables = columns @ first + second.

        With given columns, that holds once their effect has been taken from the features.
        """
        scaler = self.scaler
        mean, scale = scaler.mean[scaler.varying], scaler.scale[scaler.varying]
        model, origin = replace(self.model, given=NOTHING_GIVEN), np.zeros(len(mean))
        per_unit = model.slopes(origin, self.rank, step=1.0) / scale[:, None]
        constants = model.encode(origin[None], self.rank)[0] - mean @ per_unit
        return per_unit * scaler.units[:, None], constants


def _complete(rows: FloatArray) -> BoolArray:
    return np.asarray(~np.isnan(rows).any(axis=1))


def _by_blocks(
    function: RowMap,
    rows: FloatArray,
    columns: int,
    usable: Callable[[FloatArray], BoolArray] = _complete,
) -> FloatArray:
    results = np.full((len(rows), columns), np.nan)
    step = min(_THREAD_ROWS, block_rows(max(columns, rows.shape[1])))

    def fill(at: slice) -> None:
        own = usable(rows[at])
        results[at][own] = function(rows[at][own])

    in_threads(fill, slices(len(rows), step), None if len(rows) > step >= _THREAD_ROWS else 1)
    return results
