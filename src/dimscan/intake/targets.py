"""Targets as they are read: which columns hold them, and whether they are numbers or classes.

Those that lie apart from the features are matched by cell, by identifier, or else by order.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dimscan.columns.categories import Label
from dimscan.columns.targets import TargetNames, require_varying
from dimscan.errors import InputError
from dimscan.intake.dataset import Dataset
from dimscan.intake.joining import join
from dimscan.intake.screening.screen import require_finite
from dimscan.io.arrow import as_floats, labels_in
from dimscan.io.encoding import as_text
from dimscan.io.features import is_hole_in, require_sure_holes
from dimscan.io.formats import FORMATS, format_of
from dimscan.io.levels import is_like_codes, may_be_label
from dimscan.io.open import opened
from dimscan.io.source import EMPTY, IDENTIFIER, ROW_NUMBER, Block, Source
from dimscan.io.table.cells import NEVER_LABELS
from dimscan.messages import Message, Option
from dimscan.names import Numbered, label_order, look_alikes, matching, normalised
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.read_options import ReadOptions, TaskKind
from dimscan.wording import choices, listed, listed_in_quotes

MOST_CLASSES = 256
# Whole numbers are taken for classes if there are two, or up to this many that are all common.
_FEW_VALUES, _COMMON = 20, 10

_NO_TARGETS = (IDENTIFIER, ROW_NUMBER, EMPTY)
_SHARED_OPTIONS = ("nodata", "bounds", "mask", "sample_dims")  # that a file of targets heeds too


class TargetColumns:
    """Some of a source's columns, or of what identifies its rows, such as an AnnData's obs."""

    def __init__(
        self, source: Source, words: Sequence[str], kind: TaskKind, like: TargetNames | None = None
    ) -> None:
        """Held-out rows are read `like` those of the training input."""
        identity = source.identity(np.arange(0))
        known = [*source.names, *identity]
        self.names = tuple(matching(words, known, "target", source.label))
        self._source, self._kind, self._like = source, kind, like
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
                f'"{(labelled or self.names)[0]}" holds classes, and a run predicts either ',
                Message("numbers or one column of classes. Give {--target} just one of "),
                f"{choices(self.names)}, or only those that are numbers.",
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
    def like(cls, source: Source, task: TargetNames) -> "TargetColumns":
        """Of another input. Classes that were numbers are read as numbers, so that 1.0 is 1."""
        worded = any(isinstance(label, str) for label in task.classes)
        kind: TaskKind = "classification" if worded else "auto" if task.classes else "regression"
        return cls(source, task.names, kind, task)

    def of(self, block: Block) -> FloatArray:
        """(rows, targets) with NaN for missing, from a block of `numeric` and `carried`."""
        source, identified = self._source, len(self._own) < len(self.names)
        identity = source.identity(block.index) if identified else {}
        if self._labelled:
            return self._numbered(identity[self.names[0]] if identified else block.carried[0])
        own = dict(zip(self._own, block.values.T, strict=True))
        columns = [own[name] if name in own else as_floats(identity[name]) for name in self.names]
        values = source.without_nodata(np.column_stack(columns))
        require_finite(source, values, block.index, self.names)
        return values

    def add_to(self, dataset: Dataset, values: FloatArray) -> Dataset:
        """With these values of `of`."""
        like = self._like
        notes: list[str] = []
        categorical = self._labelled or self._kind == "classification"
        if like:
            categorical = bool(like.classes)
        elif not categorical:
            require_varying(self.names, values)
            if self._kind == "auto" and len(self.names) == 1:
                categorical = self._look_like_classes(values[:, 0], notes)
        task = like or TargetNames(self.names)
        if categorical:
            task, values = self._as_classes(values[:, 0], notes)
        return replace(dataset, task=task, targets=values).with_warnings(*notes)

    def _numbered(self, cells: pa.Array) -> FloatArray:
        source, name = self._source, self.names[0]
        marks = [word.strip().lower() for word in source.read_options.missing_marks]
        codes, distinct = pd.factorize(labels_in(cells, Option("target"), ["", *marks]))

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
            + Message("{taken}. If they are not, pass {--task}.", taken=taken, task=other)
        )
        return classes

    def _as_classes(self, values: FloatArray, notes: list[str]) -> tuple[TargetNames, FloatArray]:
        distinct, places = np.unique(values, return_inverse=True)
        self._require_few(len(distinct))
        seen, name = list(self._labels), self.names[0]
        labels = [seen[int(each)] if self._labelled else _plain(each) for each in distinct]
        task = self._like or TargetNames(self.names, tuple(sorted(labels, key=label_order)))
        if len(task.classes) == 1:
            raise InputError(
                f'The target "{name}" is constant: it has one class, "{labels[0]}", so there is '
                "nothing to predict. Choose another target."
            )
        number = {str(label): place for place, label in enumerate(task.classes)}
        if new := listed_in_quotes(label for label in labels if str(label) not in number):
            raise InputError(
                f'{self._source.label}: "{name}" has the class {new}, which the training '
                "input lacks. Correct it, or move some of its rows there."
            )
        if alike := look_alikes(list(map(str, labels)), normalised):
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


class TargetFile:
    """Read in step with the features, so that it need not fit in memory unless it is joined."""

    numeric: Sequence[int] = ()  # it asks for none of the input's columns
    carried: Sequence[int] = ()

    def __init__(self, source: Source, features: Source) -> None:
        read_options, self._source, self._features = features.read_options, source, features
        self._on_grid = source.grid is not None
        if self._on_grid != (features.grid is not None):
            raise InputError(
                f"Only one of {features.label} and {source.label} is a raster, so their rows "
                "cannot be matched. Give both as rasters on one grid, or neither."
            )
        self._join = join(features, source)
        if self._join.rows is None and not source.same_row_order(features):
            raise InputError(
                f"{source.label} and {features.label} have different indexes or coordinates, and "
                "rows are matched by their order. Give them the same ones, as reindex_like does."
            )
        words = read_options.target or _all_of(source, self._join.columns)
        self._columns = TargetColumns(source, words, read_options.task)
        self.names = self._columns.names
        # The same file may be among the input's, and the same column may be in both.
        own = {*self.names, *self._join.numbers}
        named = not isinstance(features.names, Numbered) and own & set(features.names)
        self.taken = {*(named or ()), *features.names_from(source.files)}
        self._stream = self._read()
        self._index: IntArray = np.zeros(0, np.int64)
        self._values: FloatArray = np.zeros((0, len(self.names)))
        self._asked = self._rows = 0

    def of(self, block: Block) -> FloatArray:
        """(rows, targets) for the input's next rows, with NaN for missing."""
        wanted = block.index if self._on_grid else self._asked + np.arange(len(block.index))
        self._asked += len(wanted)
        if self._join.rows is not None:
            return self._every[self._join.rows[wanted]]
        found = np.full((len(wanted), len(self.names)), np.nan)
        while len(wanted):
            shared = np.intersect1d(wanted, self._index, assume_unique=True, return_indices=True)
            found[shared[1]] = self._values[shared[2]]
            if self._index.max(initial=-1) >= wanted[-1] or not (part := next(self._stream, None)):
                break
            self._index, self._values = part
        return found

    def add_to(self, dataset: Dataset, values: FloatArray) -> Dataset:
        if not self._on_grid and self._join.rows is None:
            for _ in self._stream:  # to count the rest
                pass
            if self._rows != self._asked:
                raise InputError(
                    f"{self._features.label} has {self._asked:,} rows, and {self._source.label} "
                    f"has {self._rows:,}. Give one target a row, in the same order, with NA for "
                    "any that is missing; or give both a column of identifiers."
                )
        warned = dataset.with_warnings(*self._source.warnings, *self._join.warnings)
        return self._columns.add_to(warned, values)

    def close(self) -> None:
        self._stream.close()

    @cached_property
    def _every(self) -> FloatArray:
        """All its rows, and then one of NaN for the input's rows that have none."""
        return np.vstack([*(values for _, values in self._stream), [np.nan] * len(self.names)])

    def _read(self) -> Generator[tuple[IntArray, FloatArray]]:
        source, columns, features = self._source, self._columns, self._features
        source.use_columns(columns.numeric)
        if source.grid and features.grid and not source.grid.matches(features.grid):
            raise InputError(
                f"The target is on another grid.\n  {features.label}: {features.grid}\n  "
                f"{source.label}: {source.grid}\nResample it to the input's (gdalwarp does)."
            )
        for block in source.blocks(columns.numeric, columns.carried):
            order = self._rows + np.arange(len(block.index))
            self._rows += len(order)
            yield block.index if self._on_grid else order, columns.of(block)


@contextmanager
def targets_of(features: Source) -> Iterator[TargetColumns | TargetFile | None]:
    """Wherever the options put them."""
    read_options, data = features.read_options, features.read_options.target_values
    if read_options.target_file is None and data is None:
        names = read_options.target
        yield TargetColumns(features, names, read_options.task) if names else None
        return
    label = read_options.target_file or "The target"
    if read_options.target_file:
        from dimscan.io.numpy import mapped  # here, since it imports SciPy

        path = Path(read_options.target_file)
        data = mapped(path) if format_of(path) is FORMATS["npy"] else path
    shared = ReadOptions().completed(read_options.stated(), _SHARED_OPTIONS)
    notes: list[str] = []
    if features.shape and isinstance(data, np.ndarray) and data.shape == features.shape:
        data = data.ravel()  # an image of classes, say
    with opened(_as_table(data, label, notes.append), shared) as source:
        source.label = label
        source.warnings += notes
        if read_options.target_file:
            source.files = [*source.files, Path(read_options.target_file)]
        with closing(TargetFile(source, features)) as file:
            yield file
        features.files = [*features.files, *(path for path in source.files if path.is_file())]


def _as_table(data: Any, label: str, warn: Callable[[str], None]) -> Any:
    """Unlike features, targets may be one-dimensional, and text."""
    if isinstance(data, pd.Series):
        return data.to_frame("y" if data.name is None else data.name)
    if isinstance(data, Path) or hasattr(data, "columns") or hasattr(data, "dims"):
        return data
    array = np.asanyarray(data)
    if array.ndim not in (1, 2) or not array.size or array.dtype.names:
        raise InputError(f"{label} has shape {array.shape}. Give one value or one row a sample.")
    array = array.reshape(len(array), -1)
    array = as_text(array, label, warn) if array.dtype.kind == "S" else array
    names = [f"y{number + 1}" for number in range(array.shape[1])]
    lone = getattr(data, "name", "") or "y"
    return pd.DataFrame(array, columns=names if len(names) > 1 else [lone])


def _all_of(source: Source, keys: Sequence[str]) -> list[str]:
    names = [name for name in source.names if name not in (*source.index_names, *keys)]
    if len(names) == 1 or source.label.lower().endswith(".npy"):
        return names
    reasons = source.left_out(range(len(source.names)), ())
    return [name for name in names if reasons.get(name) not in _NO_TARGETS] or names
