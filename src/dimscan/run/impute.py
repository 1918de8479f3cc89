"""An input with its holes filled, in its own form, and the error to expect of them."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan.columns.categories import Levels
from dimscan.columns.scaling import extremes
from dimscan.core.result import Result
from dimscan.errors import InputError
from dimscan.intake.dataset import Sample
from dimscan.io.arrow import decoded
from dimscan.io.features import require_sure_holes
from dimscan.io.levels import may_be_label
from dimscan.io.output import InPlace, Output
from dimscan.io.source import Block, Source
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray
from dimscan.numerics.rows import Rows, too_empty, weighted
from dimscan.run.decode import probability_names
from dimscan.run.filling import (
    PossibleValues,
    distortion_of_features,
    expected_errors,
    imputing_codec,
)
from dimscan.run.given import given_screened, read_for
from dimscan.run.new_rows import NewRows, sample_size
from dimscan.run.stream import Request, each_block, feature_columns
from dimscan.wording import counted, listed, share

_MARKED = "marked as missing"  # NaN, or the nodata value of a file that has no text


class _Survey(NamedTuple):
    """What a first pass over the input finds."""

    holes: IntArray  # by feature, in the rows that can be filled
    ends: FloatArray  # (2, features)
    gappy: FloatArray  # a sample of those rows
    sample: FloatArray  # and one of all rows that can be encoded
    spellings: Counter[str]  # of the holes that will be filled


class Imputation:
    """The values are a filler's, or if a number of variables is asked for, rebuilt from those."""

    def __init__(self, result: Result, source: Source, request: Request) -> None:
        codec, self._rebuilt = imputing_codec(result, request)
        self._result, self._codec, progress = result, codec, request.progress
        self._fillable = np.isfinite(codec.scaler.low)
        self._source, self._progress, self._force = source, progress, request.force
        self._features = result.summary.input_features
        self._chosen = feature_columns(source, result.summary, request)
        self._others = sorted({*range(len(source.names))} - {*self._chosen})
        source.use_columns(self._chosen)
        self._read = read_for(source, self._chosen, codec.scaler, codec.given)
        self._seen = NewRows(codec, self._features)
        self._survey = self._surveyed()
        self._possible = self._possible_values()
        self.errors, overall = self._expected_errors()
        self._announce(overall)
        if request.probabilities and not codec.scaler.transforms.categories:
            raise InputError.of("This run has no categories. Leave out {--probabilities}.")

    def filled(self) -> Output:
        def filled(values: FloatArray, known: FloatArray) -> FloatArray:
            guesses = self._codec.filled(known, self._rebuilt)[:, : values.shape[1]]
            return np.where(np.isnan(values), self._possible.nearest(guesses), values)

        return self._output(filled, marks=False)

    def marks(self) -> Output:
        """1 for each cell that is filled, and 0 for each that is observed."""

        def marked(values: FloatArray, known: FloatArray) -> FloatArray:
            fills = self._codec.can_encode(known)[:, None] & self._fillable
            return np.where(np.isnan(values), np.where(fills, 1.0, np.nan), 0.0)

        return self._output(marked, marks=True)

    def probabilities(self) -> Output:
        """For each category: that of the level which each hole gets, and 1 where it is observed."""
        codec, source, scaler = self._codec, self._source, self._codec.scaler
        distortion = distortion_of_features(codec, weighted(codec.scaled(self._survey.sample)))

        def blocks() -> Iterator[Block]:
            for block in each_block(source, self._read, (), "Filling", self._progress):
                holes, values = self._holes(block), self._known(block.values)
                found = np.where(holes, np.nan, 1)[:, scaler.is_category]
                rows = codec.can_encode(values) & holes.any(axis=1)
                guesses = codec.guesses(codec.scaled(values[rows]), self._rebuilt)
                own = scaler.probabilities(distortion.mean(distortion.outputs_for(guesses)))
                own = np.where(self._fillable[scaler.is_category], own, np.nan)
                found[rows] = np.where(np.isnan(found[rows]), own, 1)
                yield replace(block, values=found)

        names = probability_names(self._features, codec)
        return Output(source, names, blocks(), (), self._progress.warning, predicts=True)

    def _holes(self, block: Block) -> BoolArray:
        return np.isnan(block.values[:, : len(self._chosen)])

    def _known(self, values: FloatArray) -> FloatArray:
        """The features and given columns, with a hole for each level that is new to the model."""
        readers, values = self._source.level_readers, values[:, : len(self._read)]
        values = values.copy() if readers else values
        for place, column in enumerate(self._read):
            if column in readers:
                values[:, place] = readers[column].as_known(values[:, place])
        return values

    def _possible_values(self) -> PossibleValues:
        scaler, survey = self._codec.scaler, self._survey
        sample = survey.sample[:, : len(self._chosen)]
        kept = sample[:0]
        if excerpt := self._result.cache.stored_excerpt():
            kept = scaler.undo(excerpt.observed[excerpt.typical, : scaler.varying.sum()])
        return PossibleValues.of(scaler, survey.ends, sample, kept, survey.holes > 0)

    def _output(
        self, change: Callable[[FloatArray, FloatArray], FloatArray], marks: bool
    ) -> Output:
        """A table carries each column that needs no change. Any other input is read whole."""
        source, chosen = self._source, self._chosen
        types = dict(zip(chosen, source.stored_types(chosen), strict=True))
        whole = {at for at, gaps in zip(chosen, self._survey.holes, strict=True) if not gaps}
        typed = [at for at in whole if types[at] or at in source.level_readers]
        carry = typed if source.carries_columns and not marks else []
        carry = sorted([*source.others(chosen), *carry[: len(chosen) - 1]])
        others = [] if source.carries_columns else self._others
        others = [at for at in others if at in source.given or not source.grid]
        read = [*dict.fromkeys([*self._read, *others])]
        written = sorted({*chosen, *others} - {*carry})
        order = np.argsort(read)[np.searchsorted(sorted(read), written)]

        def blocks() -> Iterator[Block]:
            for block in each_block(source, read, carry, "Filling", self._progress):
                own, rest = np.split(block.values, [len(chosen)], axis=1)
                rest = np.where(np.isnan(rest), np.nan, 0) if marks else rest
                yield replace(
                    block,
                    values=np.hstack([change(own, self._known(block.values)), rest])[:, order],
                )

        stored = [None if marks else types.get(at) for at in written]
        readers = {} if marks else source.level_readers
        declared = source.declared_levels([at for at in written if at in readers])
        return Output(
            source,
            [source.names[at] for at in written],
            blocks(),
            carry,
            self._progress.warning,
            precise=not marks and any(kind != np.float32 for kind in stored),
            layout=source.feature_layout(),
            categories={
                place: declared.get(at, Levels(()))._replace(labels=tuple(readers[at].labels))
                for place, at in enumerate(written)
                if at in readers
            },
            in_place=InPlace(written, stored),
        )

    def _surveyed(self) -> _Survey:
        codec, source, progress = self._codec, self._source, self._progress
        holes, ends = np.zeros(width := len(self._chosen), np.int64), np.full((2, width), np.nan)
        gappy = Sample(sample_size(len(holes)), seed=0)
        carry, spellings = self._chosen if source.carries_columns else (), Counter[str]()
        blocks = each_block(source, self._read, carry, "Reading", progress)
        blocks = given_screened(blocks, codec.given, width, progress.warning)
        for block in codec.scaler.screened(blocks, self._features, progress.warning):
            placed = self._seen.add(values := self._known(block.values), block.index)
            own = self._holes(block) & placed[:, None]
            holes, ends = holes + own.sum(axis=0), extremes(np.vstack([ends, values[:, :width]]))
            spellings.update(self._spellings(block, own & self._fillable))
            gappy.add({"values": values}, np.asarray(own[:, codec.scaler.modelled].any(axis=1)))
        for warning in source.warnings:
            progress.warning(warning)
        if unplaced := self._seen.unplaced:
            lack = too_empty(int(codec.scaler.modelled.sum()))
            progress.warning(f"{unplaced:,} {source.unit}(s) {lack}, and are left as they are.")
        return _Survey(holes, ends, gappy.finish()["values"], self._seen.drawn["values"], spellings)

    def _spellings(self, block: Block, holes: BoolArray) -> Counter[str]:
        """How these holes are written. A word that may be a level is never overwritten unasked."""
        source, found = self._source, Counter[str]()
        if not block.carried:
            as_read = (block.values if block.as_read is None else block.as_read)[holes.nonzero()]
            codes, cells = np.unique(as_read, return_counts=True)
            words = (_MARKED if np.isnan(code) else f"{code:.9g}" for code in codes)
            return Counter(dict(zip(words, cells.tolist(), strict=True)))
        for place in np.flatnonzero(holes.any(axis=0)).tolist():
            reader, column = source.level_readers.get(self._chosen[place]), self._chosen[place]
            for each in decoded(block.carried[place]).filter(holes[:, place]).value_counts():
                cell, cells = each["values"].as_py(), each["counts"].as_py()
                word = f"{cell:.9g}" if isinstance(cell, float) else str(cell).strip()
                if reader and may_be_label(word):
                    require_sure_holes(source, source.names[column], word, reader.labels)
                found["blank" if cell is None or not word else f'"{word}"'] += cells
        return found

    def _expected_errors(self) -> tuple[pd.DataFrame, float]:
        """By feature: the cells `filled`, and their `error` and `rms_error` where that is known.

        With them comes the error of all the cells, over that of filling them with means.
        """
        scaler = self._codec.scaler
        names, survey = [self._source.names[at] for at in self._chosen], self._survey
        own = scaler.transforms.trait("unit", len(names))
        units = [own[place] or self._source.unit_of(at) for place, at in enumerate(self._chosen)]
        errors, overall = np.full((3, len(names)), np.nan), np.nan
        if len(survey.gappy):
            rows = self._rows_to_test(scaled := self._codec.scaled(survey.sample))
            patterns, own_scaled = (
                np.isnan(self._codec.scaled(survey.gappy)),
                scaled[:, : scaler.varying.sum()],
            )
            missed, whole, squared, accuracy = expected_errors(
                self._result, self._codec, self._rebuilt, rows, patterns, self._possible
            )
            squares = scaler.by_feature(pd.DataFrame(own_scaled**2).mean().to_numpy(np.float64))
            scale = scaler.scale[np.flatnonzero(scaler.modelled)]
            is_number = ~scaler.is_category[scaler.modelled]
            by_variance = (squares > 0) & is_number & (not scaler.transforms.is_relative)
            # Few test cells have a rare level, so a category's entropy is the training rows'.
            entropies = np.array(scaler.transforms.weights or np.ones(len(names)))[scaler.modelled]
            totals = np.where(by_variance, squares, np.where(is_number, whole, entropies))
            errors[0, scaler.modelled] = missed / totals
            errors[1, scaler.modelled] = np.where(is_number, np.sqrt(squared) * scale, np.nan)
            errors[2, scaler.modelled] = accuracy
            if (cells := survey.holes[scaler.modelled] * np.isfinite(missed)).any():
                overall = np.nansum(cells * missed) / np.nansum(cells * whole)
        columns = {"filled": survey.holes * self._fillable, "error": errors[0]}
        columns |= {"rms_error": errors[1], "unit": np.array(units)}
        columns |= {"accuracy": errors[2]} if scaler.transforms.categories else {}
        return pd.DataFrame(columns, pd.Index(names, name="feature")), overall

    def _rows_to_test(self, scaled: FloatArray) -> Rows:
        """The test rows that the run keeps, like these `scaled` ones, with NaN in holes."""
        if self._result.cache.has_excerpt():
            kept = self._result.cache.read_excerpt()
            return weighted(
                kept.observed[kept.tested, : scaled.shape[1]], kept.weights[kept.tested]
            )
        self._progress.warning(
            "The run keeps no test rows, so the expected errors are measured on the input. If "
            "the run was trained on that, they are too low."
        )
        return weighted(scaled)

    def _announce(self, overall: float) -> None:
        source, progress, table = self._source, self._progress, self.errors
        if source.grid and (
            unused := [source.names[at] for at in self._others if at not in source.given]
        ):
            progress.warning(f"These layers are not the run's, and are left out: {listed(unused)}.")
        if lacking := list(table.index[(self._survey.holes > 0) & ~self._fillable]):
            progress.warning(f"The run had too few values to learn to fill {listed(lacking)}.")
        gappy = table[table["filled"] > 0]
        if gappy.empty:
            progress.notice(f"{source.label} has no hole to fill.")
            return
        spelt = [f"{cells:,} {word}" for word, cells in self._survey.spellings.most_common()]
        said = f"Filling {counted(int(gappy['filled'].sum()), 'cell')}: {listed(spelt)}."
        if np.isfinite(overall):
            said += f" Expect {share(overall)} of the error of filling them with means."
        progress.notice(f"{said} {_hardest(gappy)}".strip())
        unmeasured = gappy["error"].isna() & self._codec.scaler.modelled[table["filled"] > 0]
        if unmeasured.any():
            progress.warning(
                f"Too few test rows have {listed(list(gappy.index[unmeasured]), 5)} to measure how "
                "well that is filled."
            )
        if not self._codec.targets:  # the expected errors hold only for rows like the run's
            promise = self._result.promise(self._codec.rank)
            novelty = self._result.novelty(range(len(self._features)))
            self._seen.check(promise, novelty, progress, not self._force, only_alarms=True)


def _hardest(table: pd.DataFrame) -> str:
    worst = table["error"].dropna().nlargest(3)
    shown = [f'"{name}" ({share(error)})' for name, error in worst.items()]
    return f"The hardest to fill: {listed(shown)}." if len(shown) > 1 else ""
