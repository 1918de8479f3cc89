"""Targets as they are read: which columns hold them, and whether they are numbers or classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dimscan.columns.targets import require_varying
from dimscan.errors import InputError
from dimscan.intake.dataset import Dataset, Task
from dimscan.intake.screening.values import require_finite
from dimscan.io.arrow import as_floats, labels_in
from dimscan.io.features import is_hole_in, require_sure_holes
from dimscan.io.levels import Label, is_like_codes, may_be_label
from dimscan.io.source import Block, Source
from dimscan.io.table.numbers import NEVER_LABELS
from dimscan.names import matching, natural, normalised
from dimscan.numerics.arrays import FloatArray
from dimscan.read_options import TaskKind
from dimscan.wording import choices, listed

MOST_CLASSES = 256
# Whole numbers are taken for classes if there are two, or up to this many that are all common.
_FEW_VALUES, _COMMON = 20, 10


class TargetColumns:
    """Some of a source's columns, or of what identifies its rows, such as an AnnData's obs."""

    def __init__(self, source: Source, words: Sequence[str], kind: TaskKind) -> None:
        identity = source.identity(np.arange(0))
        known = [*source.names, *identity]
        self.names = tuple(matching(words, known, "target", source.label))
        self._source, self._kind = source, kind
        self._labels: dict[Label, int] = {}  # numbered as they first come
        place = {name: column for column, name in enumerate(source.names)}

        def holds_labels(name: str) -> bool:
            if name not in place:
                own = identity[name].type
                return not (pa.types.is_integer(own) or pa.types.is_floating(own))
            return source.carries_columns and (
                kind == "classification" or not source.holds_numbers(place[name])
            )

        labelled = [name for name in self.names if holds_labels(name)]
        if len(self.names) > 1 and (labelled or kind == "classification"):
            raise InputError(
                f'"{(labelled or self.names)[0]}" holds classes, and a run predicts either numbers '
                f"or one column of classes. Give --target just one of {choices(self.names)}, or "
                "only those that are numbers."
            )
        if labelled and kind == "regression":
            raise InputError(
                f'{source.label}: "{labelled[0]}" holds labels, and a regression needs numbers. '
                "Correct it, or predict it as classes."
            )
        self._labelled, self._own = bool(labelled), [name for name in self.names if name in place]
        columns = [place[name] for name in self._own]
        self.numeric, self.carried = ([], columns) if labelled else (columns, [])
        self.taken = set(self._own)  # the input's columns that must not be features

    @classmethod
    def like(cls, source: Source, task: Task) -> "TargetColumns":
        """Of another input. Classes that were numbers are read as numbers, so that 1.0 is 1."""
        worded = any(isinstance(label, str) for label in task.classes)
        return cls(
            source,
            task.names,
            "classification" if worded else "auto" if task.classes else "regression",
        )

    def of(self, block: Block) -> FloatArray:
        """(rows, targets) with NaN for missing, from a block of `numeric` and `carried`."""
        source, identified = self._source, len(self._own) < len(self.names)
        identity = source.identity(block.index) if identified else {}
        if self._labelled:
            return self._numbered(identity[self.names[0]] if identified else block.carried[0])
        own = dict(zip(self._own, block.values.T, strict=True))
        columns = [own[name] if name in own else as_floats(identity[name]) for name in self.names]
        values = source.without_nodata(np.column_stack(columns))
        require_finite(
            values, self.names, lambda row: f"{source.label}, {source.place(int(block.index[row]))}"
        )
        return values

    def add_to(self, dataset: Dataset, values: FloatArray, like: Task | None) -> Dataset:
        """With these values of `of`. Held-out rows are read `like` those of the training input."""
        notes: list[str] = []
        if like is None:
            categorical = self._labelled or self._kind == "classification"
            if not categorical:
                require_varying(self.names, values)
            if not categorical and self._kind == "auto" and len(self.names) == 1:
                categorical = self._look_like_classes(values[:, 0], notes)
        else:
            categorical = bool(like.classes)
        task = like or Task(self.names)
        if categorical:
            task, values = self._as_classes(values[:, 0], like, notes)
        return replace(dataset, task=task, targets=values).with_warnings(*notes)

    def _numbered(self, cells: pa.Array) -> FloatArray:
        source, name = self._source, self.names[0]
        marks = [word.strip().lower() for word in source.read_options.missing_marks]
        codes, distinct = pd.factorize(labels_in(cells, "--target", ["", *marks]))

        def is_missing(label: Label) -> bool:
            if not may_be_label(label):
                is_mark = label in source.nodata and not isinstance(label, bool)
                return is_mark or label in NEVER_LABELS
            if is_like_codes(str(label), distinct):
                require_sure_holes(source, name, str(label), distinct)
            return is_hole_in(source, name, str(label), distinct)

        numbers = [
            np.nan if is_missing(label) else self._labels.setdefault(label, len(self._labels))
            for label in map(_plain, distinct)
        ]
        self._require_few(len(self._labels))
        return np.array([*numbers, np.nan], np.float64)[codes, None]

    def _look_like_classes(self, values: FloatArray, notes: list[str]) -> bool:
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) > _FEW_VALUES or (distinct % 1).any():
            return False
        classes = len(distinct) == 2 or bool(counts.min() >= _COMMON)
        taken, other = ("classes", "regression") if classes else ("amounts", "classification")
        notes.append(
            f'"{self.names[0]}" holds {len(distinct)} different whole numbers, which were taken as '
            f"{taken}. If they are not, pass --task {other}."
        )
        return classes

    def _as_classes(
        self, values: FloatArray, like: Task | None, notes: list[str]
    ) -> tuple[Task, FloatArray]:
        distinct, places = np.unique(values, return_inverse=True)
        self._require_few(len(distinct))
        seen, name = list(self._labels), self.names[0]
        labels = [seen[int(each)] if self._labelled else _plain(each) for each in distinct]
        task = like or Task(self.names, tuple(sorted(labels, key=_order)))
        if len(task.classes) == 1:
            raise InputError(
                f'The target "{name}" is constant: it has one class, "{labels[0]}", so there is '
                "nothing to predict. Choose another target."
            )
        number = {str(label): place for place, label in enumerate(task.classes)}
        if new := [f'"{label}"' for label in labels if str(label) not in number]:
            raise InputError(
                f'{self._source.label}: "{name}" has the class {listed(new)}, which the training '
                "input lacks. Correct it, or move some of its rows there."
            )
        spelt = pd.Series(list(map(str, labels)))
        if len(alike := spelt[spelt.map(normalised).duplicated(keep=False)]):
            notes.append(f"These look alike, and are separate classes: {listed(alike)}.")
        return task, np.array([number[str(label)] for label in labels], np.float64)[places, None]

    def _require_few(self, count: int) -> None:
        if count > MOST_CLASSES:
            raise InputError(
                f'{self._source.label}: "{self.names[0]}" has more than {MOST_CLASSES} different '
                "values, too many for classes. Group them, or choose another target."
            )


def _plain(value: Any) -> Label:
    """As JSON holds it, and 3.0 as 3."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float) and np.isfinite(value):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else str(value)


def _order(label: Label) -> tuple[bool, Any]:
    return (True, natural(label)) if isinstance(label, str) else (False, label)
