"""Which columns are categories, and which of their levels are too rare to stand alone."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan.columns.categories import Categories, Category, Label, Levels
from dimscan.columns.scaling import Scaler
from dimscan.columns.transforms import Transforms
from dimscan.errors import InputError
from dimscan.intake.dataset import Dataset, distinct_rows
from dimscan.io.attached import ISO_DATE
from dimscan.io.features import with_cells
from dimscan.io.levels import LevelReader, loosely, tidied
from dimscan.io.nodata import USUAL_FILLS, FillValues
from dimscan.io.source import CATEGORY_KINDS, IDENTIFIER, Source
from dimscan.io.table.profiles import SAMPLE_NAME
from dimscan.messages import Message
from dimscan.names import label_order, look_alikes, matching, reason_as_message
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.read_options import FEWEST_ROWS
from dimscan.settings import AUTO
from dimscan.wording import listed, listed_in_quotes

FEWEST_ROWS_A_LEVEL, MOST_LEVELS, _MOST_GIVEN_LEVELS = 5, 50, 200  # that stand alone
FREE_TEXT, RARE_VALUES, FEW_VALUES = "free text", "text that seldom repeats", "too few values"
_SENTENCE = 30  # characters
_ROWS_TO_JUDGE, _MOST_LABELS = 50_000, 10_000
_CHANCE_TIES = 0.05  # for each row
_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}")


def named_categories(source: Source, dropped: Mapping[str, str]) -> list[str]:
    """Those that --categories names. A pattern passes over what another option has `dropped`."""
    words = [word for word in source.read_options.categories if word != AUTO]
    if both := [word for word in words if word in dropped]:
        raise InputError.of(
            '{--categories} names "{name}", which is no feature ({reason}). Take it out of one of '
            "them.",
            name=both[0],
            reason=reason_as_message(dropped[both[0]]),
        )
    found = matching(words, source.names, "categories", source.label)
    return [name for name in found if name not in dropped]


def automatic_categories(
    source: Source, candidates: Sequence[int], reasons: Mapping[str, str]
) -> dict[str, str | None]:
    """Each column of labels among these, with why it is no category, or None if it is one."""
    names = source.names
    kinds = source.stored_types(candidates) if not source.carries_columns else []
    truths = {at for at, kind in zip(candidates, kinds, strict=False) if kind == np.bool_}
    declared = source.declared_levels(candidates)
    found: dict[str, str | None] = {
        names[at]: None
        for at in (*truths, *declared)
        if reasons.get(names[at]) in (None, *CATEGORY_KINDS)
    }
    texts = [at for at in candidates if reasons.get(names[at]) in CATEGORY_KINDS]
    readers, rows = _surveyed(source, texts, _ROWS_TO_JUDGE)
    return found | {
        names[at]: _doubt(names[at], reader, rows, at in declared) for at, reader in readers.items()
    }


def repeats(source: Source, columns: Sequence[int]) -> list[str]:
    """Those that would be categories if they were named, to judge by the first rows."""
    readers, rows = _surveyed(source, columns, 1)
    return [source.names[at] for at, own in readers.items() if (own.rows >= _fewest(rows)).any()]


def _surveyed(
    source: Source, columns: Sequence[int], enough: int
) -> tuple[dict[int, LevelReader], int]:
    """A reader for each, once it has met that many rows or all; and how many it has met."""
    readers, rows = {at: LevelReader() for at in columns}, 0
    every = list(range(len(columns)))
    marks = source.read_options.missing_marks
    for block, cells in with_cells(source, columns, (), every) if columns else ():
        for reader, own in zip(readers.values(), cells, strict=True):
            reader.positions(own, marks)
        if (rows := rows + len(block.index)) >= enough:
            break
    return readers, rows


def _doubt(name: str, reader: LevelReader, rows: int, declared: bool) -> str | None:
    wordy = np.mean([len(str(label)) for label in reader.labels] or [0]) > _SENTENCE
    if wordy and reader.rows.min() == 1 and not declared:
        return FREE_TEXT
    if SAMPLE_NAME.fullmatch(name) and not declared:
        return IDENTIFIER
    if not are_mostly_rare(reader.rows, rows):
        return None
    return RARE_VALUES if len(reader.labels) > FEWEST_ROWS_A_LEVEL else FEW_VALUES


def are_mostly_rare(counts: IntArray, rows: int) -> bool:
    """Of levels that have these `counts`, in a table of so many rows."""
    return bool(2 * counts[counts < _fewest(rows)].sum() > counts.sum())


def naming_rows(name: str, labels: Sequence[Label]) -> InputError:
    other = ""
    if re.match(ISO_DATE, str(labels[0])):
        other = Message(", or give a part of it, as in {--given}", given=[f"{name}.month"])
    elif _WHOLE.fullmatch(str(labels[0])):
        other = Message("; or if it counts time, also pass {--time}", time=name)
    return InputError(
        f'The given column "{name}" names the rows: most of its {len(labels):,} values are rare, ',
        Message("so it would explain everything. Take it out of {--given}{other}.", other=other),
    )


def _fewest(rows: int) -> int:
    """A table too small to split would otherwise keep no level."""
    return int(np.clip(rows // 10, 2, FEWEST_ROWS_A_LEVEL))


def require_few_labels(source: Source) -> None:
    for column, reader in source.level_readers.items():
        if not reader.known and len(reader.labels) > _MOST_LABELS:
            name = source.name_of(column)
            if column in source.given:
                raise naming_rows(name, reader.labels)
            said = f'{source.label}: "{name}" has more than {_MOST_LABELS:,} values, too many for'
            fix = Message("Group them, or pass {--exclude}.", exclude=[name])
            raise InputError(f"{said} a category. ", fix)


def with_categories(
    transforms: Transforms, source: Source, chosen: Sequence[int], values: FloatArray
) -> tuple[Transforms, list[str]]:
    """With warnings. In `values`, each level's position becomes its final one."""
    categories, warnings, fewest = [], [], _fewest(len(values))
    pooled: dict[int, list[str]] = {}
    declared = source.declared_levels(
        [at for at in source.level_readers if at not in source.attached]
    )
    for place, column in enumerate(chosen):
        if (reader := source.level_readers.get(column)) is None or reader.known:
            continue
        name, (present,) = source.name_of(column), np.nonzero(np.isfinite(values[:, place]))
        merged, labels = _merged(reader, source.has_types)
        met = merged[values[present, place].astype(np.intp)]
        rows = np.bincount(met, minlength=len(labels))
        most = _MOST_GIVEN_LEVELS if column in source.given else MOST_LEVELS
        order, own = _in_order(labels, rows, fewest, most)
        is_named = name in source.read_options.categories
        if is_named and not own and len(present) >= FEWEST_ROWS_A_LEVEL:
            raise InputError(
                f'{source.label}: no value of "{name}" is in {fewest} rows or more, so it is no ',
                Message("category. Take it out of {--categories}."),
            )
        values[present, place] = np.argsort(order)[met]
        rare = rows[order[own:]]
        levels = declared.get(column, Levels(()))._replace(labels=tuple(labels[at] for at in order))
        commonest = float(rare[0] / rare.sum()) if rare.any() else 1.0
        categories.append(Category(place, levels, own, commonest))
        if len(rare) > 1:
            pooled.setdefault(most, []).append(f'{len(rare):,} of "{name}"')
        if alike := listed_in_quotes(look_alikes(labels, loosely)):
            warnings.append(f'In "{name}" these look alike, and are separate levels: {alike}.')
    for most, columns in pooled.items():
        warnings.append(
            f"Levels in fewer than {fewest} rows, or beyond the {most} "
            f"commonest, were pooled into one for each column: {listed(columns)}."
        )
    return transforms.with_kinds(Categories(tuple(categories))), warnings


def _merged(reader: LevelReader, has_types: bool) -> tuple[IntArray, list[Label]]:
    """Each label's place among those that look different, which get their commonest spelling.

    Where all cells are text, as in a CSV, whole numbers are taken for what they are.
    """
    spellings: dict[str, Label] = {}
    for at in np.argsort(-reader.rows, kind="stable"):
        label = reader.labels[at]
        spellings.setdefault(tidied(label), label.strip() if isinstance(label, str) else label)
    places, labels = {key: at for at, key in enumerate(spellings)}, list(spellings.values())
    if not has_types and all(_WHOLE.fullmatch(str(each)) for each in labels):
        labels = list(map(int, labels))
    return np.array([places[tidied(each)] for each in reader.labels], np.intp), labels


def _in_order(
    labels: Sequence[Label], rows: IntArray, fewest: int, most: int
) -> tuple[list[int], int]:
    """Those that stand alone, in natural order, and then the rare ones; and how many are first."""
    keys = list(map(label_order, labels))
    commonest = sorted(range(len(labels)), key=lambda at: (-rows[at], keys[at]))
    own = min(most, int(np.sum(rows >= fewest)))
    return [*sorted(commonest[:own], key=keys.__getitem__), *commonest[own:]], own


class AsSeen(NamedTuple):
    """What a fit saw of some columns. A `Scaler` will do as well."""

    transforms: Transforms
    ends: FloatArray


def read_as(
    source: Source,
    columns: Sequence[int],
    features: AsSeen | Scaler,
    given: AsSeen | Scaler | None = None,
) -> None:
    """Have it read these columns as a model's features, and then any given ones as its own."""
    source.level_readers, ends, codes = {}, [], dict[float, None]()
    for own, seen in [(columns, features), *([(source.given, given)] if given else [])]:
        transforms = seen.transforms
        for each in transforms.categories:
            source.level_readers[own[each.column]] = LevelReader(each.levels.labels or ("",))
        is_number = transforms.trait("is_number", len(own))
        ends.append(np.where(is_number, seen.ends, [[-np.inf], [np.inf]]))
        codes |= dict.fromkeys([*transforms.fill_values, *USUAL_FILLS] * bool(is_number.any()))
    source.count_columns = set(columns) if features.transforms.offsets else set()
    if source.read_options.guesses_missing and codes:
        source.fill_values = FillValues(list(codes), np.hstack(ends))


def ties_by_chance(dataset: Dataset) -> bool:
    """Whether equal rows are no sign of copies, since a few categories have few combinations."""
    if len(dataset.transforms.categories) < (values := dataset.values).shape[1]:
        return False
    if distinct_rows(values).max() < FEWEST_ROWS:
        return True
    shares = (pd.Series(column).value_counts(normalize=True).to_numpy() for column in values.T)
    return bool(len(values) * np.prod([each @ each for each in shares]) > _CHANCE_TIES)
