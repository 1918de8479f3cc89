"""What a scatter plot shows of the sampled rows: their names, their axes and their colours."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan.columns.angles import Angles
from dimscan.columns.scaling import Scaler
from dimscan.core import excerpt
from dimscan.explain.explained_model import ExplainedModel
from dimscan.io.table.profiles import names_individuals
from dimscan.models.angles import DEGREES
from dimscan.names import matches, natural
from dimscan.numerics.arrays import FloatArray, unit_columns
from dimscan.numerics.rows import Parts
from dimscan.report.palette import LOOKS
from dimscan.report.sentences import terms

_CROWD = 1000  # more rows get smaller dots
_FEW_NUMBERS = 6  # a label with no more distinct ones holds classes
_NAMING = 3  # labels in a row's name
_INFORMATIVE = 0.1  # of the first two variables' variance
_COMPARED = 300  # rows, on which the features are
_DISTINCT = 0.9  # of an identifier's cells


class Column(NamedTuple):
    """With a value for each sampled row, or NaN."""

    name: str
    values: FloatArray  # or positions among the levels
    unit: str = ""
    levels: Sequence[str] = ()
    turn: Sequence[float] = ()  # where an angle starts, and its period

    @property
    def title(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def legend(self) -> list[int]:
        """The levels that have one of the `LOOKS`: the commonest, in order."""
        counts = Counter(self.values[self.values >= 0].astype(int).tolist() if self.levels else ())
        common = (level for level, _ in counts.most_common(len(LOOKS)))
        return sorted(common, key=lambda level: natural(self.levels[level]))


class Columns(NamedTuple):
    """All that can colour the rows, whichever variables are shown."""

    targets: list[Column]
    given: list[Column]
    labels: list[Column]
    features: list[Column]

    def opening(self, explained: ExplainedModel) -> Column:
        """A target; or what the first two variables tell most about, unless it is an identifier.

        A feature is the last choice, since the variables are made of those.
        """
        if self.targets:
            return self.targets[0]
        codes = explained.codes[explained.excerpt.typical, : min(2, explained.rank)]
        labels = [each for each in self.labels if not _identifies(each)]
        known = [(_r2(codes, each), each) for each in (*self.given, *labels)]
        best = max(known, key=lambda pair: pair[0], default=None)
        if best and best[0] > _INFORMATIVE:
            return best[1]
        values = np.array([each.values[:_COMPARED] for each in self.features]).T
        values = unit_columns(np.where(np.isnan(values), _means(values), values))
        correlations = unit_columns(codes[:_COMPARED]).T @ values
        return self.features[int(np.argmax(np.sum(correlations**2, axis=0)))]


def columns(explained: ExplainedModel) -> Columns:
    summary, codec, sample = explained.summary, explained.codec, explained.excerpt
    rows, scaler, targets, given = sample.typical, codec.scaler, [], []
    if (task := summary.task) and task.classes:
        classes = explained.wanted[rows].argmax(axis=1).astype(float)
        targets = [Column(task.targets[0], classes, levels=explained.features)]
    elif task:
        targets = _unscaled(task.targets, codec.output_scaler, explained.wanted[rows])
    if codec.given:
        expanded = explained.codes[rows, explained.rank :][:, : codec.given.scaler.varying.sum()]
        given = _unscaled(codec.given.names, codec.given.scaler, expanded)
    units = ["share"] * len(scaler.low) if scaler.transforms.is_relative else sample.labels.units
    scaled = sample.observed[rows, : scaler.varying.sum()].astype(np.float64)
    features = _unscaled(summary.input_features, scaler, scaled, units)
    features = [each for each, varies in zip(features, scaler.modelled, strict=True) if varies]

    taken = {each.name for each in (*targets, *given, *features)}
    places = places_in_input(explained)
    labels = [_of_label(each, places) for each in sample.labels.columns if each.name not in taken]
    if not summary.learnt_from_all:
        labels.append(Column("Part of the split", 1.0 * sample.parts[rows], levels=Parts._fields))
    return Columns(targets, given, labels, features)


def variable_columns(explained: ExplainedModel) -> list[Column]:
    """The leading variables. An own column is in its own units, and may be a category."""
    codec, codes = explained.codec, explained.codes[explained.excerpt.typical]
    names = explained.names[: explained.leading]
    found = [Column(name, own) for name, own in zip(names, codes.T, strict=False)]
    if (kept := codec.kept_features) is not None:
        return list(_of_their_kinds(found, codec.scaler.of_features(kept[: len(found)])))
    angles = codec.model.encoder.angles
    found[:angles] = [each._replace(unit="degrees", turn=(0, DEGREES)) for each in found[:angles]]
    return found


def error_column(explained: ExplainedModel) -> Column:
    errors = np.log10(np.maximum(explained.row_errors[explained.excerpt.typical], 1e-12))
    return Column(terms(explained.summary).row_error, errors, "log₁₀")


def dot_size(rows: int) -> float:
    """In points."""
    return 2.0 if rows > _CROWD else 3.7


def naming_labels(explained: ExplainedModel) -> list[excerpt.Column]:
    """The columns of --label that tell most rows apart."""
    words = explained.summary.reading.get("options", {}).get("label", ())
    stored = {each.name: each for each in explained.excerpt.labels.columns}
    named = {name: stored[name] for word in words for name in matches(word, stored)}
    return sorted(named.values(), key=lambda each: -len(set(each.texts)))[:_NAMING]


def row_names(explained: ExplainedModel) -> list[str]:
    """By those labels, as they were written, and by place."""
    labels, telling = explained.excerpt.labels, naming_labels(explained)

    def name(at: int) -> str:
        cells = [f"{each.name} {each.texts[at]}" for each in telling if each.texts[at]]
        return f"{', '.join(cells)} ({labels.places[at]})" if cells else labels.places[at]

    return list(map(name, places_in_input(explained)))


def places_in_input(explained: ExplainedModel) -> list[int]:
    """Of the sampled rows among the labelled ones, which are in the input's order."""
    place = {row: number for number, row in enumerate(explained.excerpt.labelled.tolist())}
    return [place[row] for row in explained.excerpt.typical.tolist()]


def _unscaled(
    names: Sequence[str], scaler: Scaler, scaled: FloatArray, units: Sequence[str] = ()
) -> list[Column]:
    each = zip(names, scaler.undo(scaled).T, units or [""] * len(names), strict=True)
    return list(_of_their_kinds([Column(*own) for own in each], scaler))


def _of_their_kinds(found: list[Column], scaler: Scaler) -> Iterator[Column]:
    angles = scaler.transforms.find(Angles)
    turns = {each.column: (each.start, each.period) for each in angles.items} if angles else {}
    levels = {each.column: each.levels.labels for each in scaler.transforms.categories}
    for at, each in enumerate(found):
        yield each._replace(levels=list(map(str, levels.get(at, ()))), turn=turns.get(at, ()))


def _of_label(column: excerpt.Column, places: list[int]) -> Column:
    texts = pd.Series([column.texts[place] for place in places], dtype=object)
    positions, levels = texts.factorize()
    if column.numbers is not None and len(levels) > _FEW_NUMBERS:
        return Column(column.name, np.array(column.numbers, np.float64)[places])
    if len(levels) > len(LOOKS):
        dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True).dt
        if dates.year.count() == texts.count():
            years = dates.year + (dates.dayofyear - 1 + dates.hour / 24) / 366
            return Column(column.name, years.to_numpy(np.float64).round(4), "year")
    return Column(column.name, np.where(positions < 0, np.nan, positions), levels=list(levels))


def _identifies(column: Column) -> bool:
    """By its name, or by whole numbers or words that hardly ever repeat."""
    known = column.values[np.isfinite(column.values)]
    is_distinct = len(np.unique(known)) > _DISTINCT * len(known) and not (known % 1).any()
    return is_distinct or (not column.levels and names_individuals(column.name))


def _means(values: FloatArray) -> FloatArray:
    return np.asarray(np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1))


def _r2(codes: FloatArray, column: Column) -> float:
    """The adjusted R² of the codes on the column, or on the levels in its legend."""
    values = column.values[:, None]
    values = 1.0 * (values == column.legend) if column.levels else values - _means(values)
    design = np.column_stack([np.nan_to_num(values), np.ones(len(codes))])
    centred = codes - codes.mean(axis=0)
    missed = np.sum((centred - design @ np.linalg.lstsq(design, centred)[0]) ** 2)
    inflation = len(codes) / max(1, len(codes) - design.shape[1])
    return float(1 - inflation * missed / max(np.sum(centred**2), 1e-300))
