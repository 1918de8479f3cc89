"""A sample of the rows on the leading variables, and the columns that can colour them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimscan.data.labels import MOST_COLUMNS, Column
from dimscan.data.rows import Parts
from dimscan.explain.explained_model import ExplainedModel
from dimscan.io.names import natural
from dimscan.report.numbers import rounded
from dimscan.report.variable_cards import MOST_CARDS
from dimscan.util.arrays import FloatArray

_MOST_CLASSES = 12  # six colours, each with two markers
_FEW_NUMBERS = 6  # a column with no more distinct ones holds classes


class Colouring(NamedTuple):
    """Each row's number, or else its position among `classes`. None is missing or another class."""

    name: str
    values: list[Any]
    classes: list[str] | None = None
    rest: str = "Missing"
    unit: str = ""


def error_name(explained: ExplainedModel) -> str:
    return "Prediction error" if explained.summary.task else "Reconstruction error"


def colourings(explained: ExplainedModel) -> list[Colouring]:
    """For the typical rows: any targets, the carried columns, the error and the split's part."""
    excerpt = explained.excerpt
    place = {row: number for number, row in enumerate(excerpt.labelled.tolist())}
    places = [place[row] for row in excerpt.typical.tolist()]
    errors = np.log10(np.maximum(explained.row_errors[excerpt.typical], 1e-12))
    targets = list(_of_targets(explained))
    carried = [
        each for each in excerpt.labels.columns if each.name not in {t.name for t in targets}
    ]
    return [
        *targets,
        *(_of_column(column, places) for column in carried),
        Colouring(error_name(explained), rounded(errors), unit="log₁₀"),
        Colouring(
            "Part of the split", excerpt.parts[excerpt.typical].tolist(), list(Parts._fields)
        ),
    ]


def most_telling(explained: ExplainedModel, choices: Sequence[Colouring]) -> int:
    """The first target; or the carried column that two variables tell most about; or the error."""
    if explained.summary.task:
        return 0
    codes = explained.codes[explained.excerpt.typical, :2]
    scores = [_explained(codes, choice) for choice in choices[:-2]]
    return int(np.argmax([*scores, 0.0]))


def scatter(explained: ExplainedModel) -> dict[str, Any]:
    excerpt, choices = explained.excerpt, colourings(explained)
    place = dict(zip(excerpt.labelled.tolist(), excerpt.labels.places, strict=True))
    codes = explained.codes[excerpt.typical, :MOST_CARDS]
    axes = [
        {"name": n, "values": rounded(v)} for n, v in zip(explained.names, codes.T, strict=False)
    ]
    return {
        "axes": [*axes, {"name": f"{error_name(explained)} (log₁₀)", "values": choices[-2].values}],
        "colourings": [choice._asdict() for choice in choices],
        "first": most_telling(explained, choices),
        "places": [place[row] for row in excerpt.typical.tolist()],
    }


def _explained(codes: FloatArray, choice: Colouring) -> float:
    """The adjusted R² of the codes on the column, or on its classes."""
    values = np.array(choice.values, np.float64)[:, None]
    if choice.classes is None:
        known = np.isfinite(values)
        values = np.where(known, values - values[known].sum() / max(1, known.sum()), 0)
    else:
        values = (values == np.arange(len(choice.classes))).astype(np.float64)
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
        yield Colouring(name, rounded(column, 6))


def _of_column(column: Column, places: list[int]) -> Colouring:
    texts = [column.texts[place] for place in places]
    counts = Counter(text for text in texts if text is not None)
    if column.numbers is not None and len(counts) > _FEW_NUMBERS:
        return Colouring(column.name, rounded([column.numbers[place] for place in places], 7))
    if len(counts) > _MOST_CLASSES:
        dates = pd.to_datetime(pd.Series(texts), format="ISO8601", errors="coerce", utc=True).dt
        if dates.year.count() == counts.total():
            years = dates.year + (dates.dayofyear - 1 + dates.hour / 24) / 366
            return Colouring(column.name, rounded(years, 9), unit="year")
    classes = sorted((text for text, _ in counts.most_common(_MOST_CLASSES)), key=natural)
    number = {text: place for place, text in enumerate(classes)}
    rest = "Other or missing" if len(counts) > len(classes) else "Missing"
    return Colouring(column.name, [number.get(text or "") for text in texts], classes, rest)
