"""What the scatter plot shows: a sample of the rows, and the columns that can colour them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimscan.core.excerpt import Column
from dimscan.explain.explained_model import ExplainedModel
from dimscan.intake.labels import MOST_COLUMNS
from dimscan.models.given import Given
from dimscan.names import natural
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.rows import Parts
from dimscan.report.sentences import rounded, terms
from dimscan.report.style import COLOURS, MARKERS

GRADIENT = "viridis"

_MOST_CLASSES = 12  # six colours and four markers repeat together only after so many
_CROWD = 1000  # more rows get smaller dots
_NO_VALUE = "#b8bfc5"
_FEW_NUMBERS = 6  # a column with no more distinct ones holds classes


class Group(NamedTuple):
    """Rows that look alike."""

    label: str
    rows: IntArray
    colour: str
    marker: str = MARKERS[0]


class Colouring(NamedTuple):
    name: str
    title: str  # with any unit
    groups: list[Group]
    numbers: list[float | None] | None = None  # for the `GRADIENT`, which colours all other rows


class Scatter(NamedTuple):
    axes: list[tuple[str, FloatArray]]  # the leading variables, and then each row's error
    colourings: list[Colouring]  # the last but one is by that error
    first: int  # the colouring that it opens with
    places: list[str]
    size: float  # of a dot, in points


def scatter(explained: ExplainedModel) -> Scatter:
    """It opens on a target, or the column that two variables tell most about, or the error."""
    excerpt, task = explained.excerpt, explained.summary.task
    place = {row: number for number, row in enumerate(excerpt.labelled.tolist())}
    places, codes = [place[row] for row in excerpt.typical], explained.codes[excerpt.typical]
    axes = scatter_axes(explained)
    error = _of_numbers(terms(explained.summary).row_error, axes[-1][1], 4, "log₁₀")
    targets = list(_of_targets(explained))
    carried, given = [], explained.codec.given
    if given:
        known = given_columns(given, codes[:, explained.rank :])
        carried = [_of_column(each, list(range(len(codes)))) for each in known]
    taken = {each.name for each in (*targets, *carried)}
    carried += [
        _of_column(each, places) for each in excerpt.labels.columns if each.name not in taken
    ]
    parts = [Parts._fields[part] for part in excerpt.parts[excerpt.typical]]
    split = _of_classes("Part of the split", parts, Parts._fields)
    return Scatter(
        axes,
        [*targets, *carried, error, split],
        0
        if task
        else int(
            np.argmax([*(_r2(codes[:, : min(2, explained.rank)], each) for each in carried), 0.0])
        ),
        [excerpt.labels.places[each] for each in places],
        2.0 if len(places) > _CROWD else 3.7,
    )


def scatter_axes(explained: ExplainedModel) -> list[tuple[str, FloatArray]]:
    rows = explained.excerpt.typical
    errors = np.log10(np.maximum(explained.row_errors[rows], 1e-12))
    leading = zip(explained.names[: explained.shown], explained.codes[rows].T, strict=False)
    return [*leading, (f"{terms(explained.summary).row_error} (log₁₀)", errors)]


def _r2(codes: FloatArray, colouring: Colouring) -> float:
    """The adjusted R² of the codes on the column, or on its classes."""
    if colouring.numbers is None:
        rows, classes = np.arange(len(codes)), colouring.groups
        members = [np.isin(rows, each.rows) for each in classes if each.colour != _NO_VALUE]
        values = np.array(members, np.float64).reshape(-1, len(codes)).T
    else:
        known = np.isfinite(values := np.array(colouring.numbers, np.float64))
        values = np.where(known, values - values[known].sum() / max(1, known.sum()), 0)
    design, centred = np.column_stack([values, np.ones(len(codes))]), codes - codes.mean(axis=0)
    missed = np.sum((centred - design @ np.linalg.lstsq(design, centred)[0]) ** 2)
    inflation = len(codes) / (len(codes) - design.shape[1])
    return float(1 - inflation * missed / max(np.sum(centred**2), 1e-300))


def _of_targets(explained: ExplainedModel) -> Iterator[Colouring]:
    if (task := explained.summary.task) is None:
        return
    wanted = explained.wanted[explained.excerpt.typical]
    if task.classes:
        texts: list[str | None] = [explained.features[each] for each in wanted.argmax(axis=1)]
        yield _of_column(Column(task.targets[0], texts, None), list(range(len(texts))))
        return
    values = explained.in_input_units(wanted).T
    for name, column in zip(explained.features[:MOST_COLUMNS], values, strict=False):
        yield _of_numbers(name, column, 6)


def _of_column(column: Column, places: list[int]) -> Colouring:
    texts = [column.texts[place] for place in places]
    counts = Counter(text for text in texts if text is not None)
    if column.numbers is not None and len(counts) > _FEW_NUMBERS:
        return _of_numbers(column.name, [column.numbers[place] for place in places], 7)
    if len(counts) > _MOST_CLASSES:
        dates = pd.to_datetime(pd.Series(texts), format="ISO8601", errors="coerce", utc=True).dt
        if dates.year.count() == counts.total():
            years = dates.year + (dates.dayofyear - 1 + dates.hour / 24) / 366
            return _of_numbers(column.name, years, 9, "year")
    classes = sorted((text for text, _ in counts.most_common(_MOST_CLASSES)), key=natural)
    return _of_classes(column.name, texts, classes)


def _of_numbers(name: str, values: Any, digits: int, unit: str = "") -> Colouring:
    numbers = rounded(values, digits)
    missing = np.flatnonzero([each is None for each in numbers])
    groups = [Group("Missing", missing, _NO_VALUE)] if missing.size else []
    return Colouring(name, f"{name} ({unit})" if unit else name, groups, numbers)


def _of_classes(name: str, texts: Sequence[str | None], classes: Sequence[str]) -> Colouring:
    """Rows of none of the `classes` come first, so that they are drawn beneath."""
    number = {text: place for place, text in enumerate(classes)}
    own = np.array([number.get(text or "", -1) for text in texts])
    looks = zip(classes, cycle(COLOURS), cycle(MARKERS))
    groups = [Group(text, np.flatnonzero(own == number[text]), *look) for text, *look in looks]
    if (rest := np.flatnonzero(own < 0)).size:
        label = "Other or missing" if any(texts[row] for row in rest.tolist()) else "Missing"
        groups.insert(0, Group(label, rest, _NO_VALUE))
    return Colouring(name, name, groups)


def given_columns(given: Given, expanded: FloatArray) -> Iterator[Column]:
    """In the input's units, or as its levels."""
    labels = {each.column: each.levels.labels for each in given.scaler.transforms.categories}
    for at, (name, values) in enumerate(zip(given.names, given.undo(expanded).T, strict=True)):
        if at in labels:
            yield Column(name, [str(labels[at][int(each)]) for each in values], None)
        else:
            yield Column(name, [f"{each:z.6g}" for each in values], values.tolist())
