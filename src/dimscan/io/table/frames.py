"""Tables in memory: pandas and polars frames, and any table whose rows are its features."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.arrow import as_arrow, decoded, is_numeric_type, is_text
from dimscan.io.output import Output
from dimscan.io.source import ORIGIN, Source
from dimscan.io.table.cells import is_number
from dimscan.io.table.reader import Batch, Table
from dimscan.messages import Message
from dimscan.names import EXCLUDED, Numbered
from dimscan.numerics.arrays import BoolArray
from dimscan.read_options import ReadOptions

_FRAME = "The data frame"

SAMPLE = "sample"  # the column that the file's header becomes
_FEATURE_NAME = re.compile(
    r"(?i)#?\s*((otu|asv|feature|tax(on|a)|gene|probe(.?set)?|transcript|metabolite)s?"
    r"([ _.-]?(id|name|symbol)s?)?|id_ref|ensembl.*|wave.?(length|number).*|raman.?shift.*|m/z)"
)
_FEATURE_LABEL = re.compile(r"(?i)(z?otu|asv|ens[a-z]*[gt])_?\d+(\.\d+)?")


class InMemoryTable(Table):
    """A table that is all in memory."""

    format_options: Sequence[str] = ("decimal", "transpose")

    def __init__(
        self, label: str, names: Sequence[str], columns: list[pa.Array], read_options: ReadOptions
    ) -> None:
        super().__init__(label, names, read_options)
        self._columns = columns
        self.index = np.arange(len(columns[0]) if columns else 0)

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        step = self.block_rows(len(wanted))
        for start in range(0, len(self.index), step):
            columns = [self._columns[column].slice(start, step) for column in wanted]
            yield Batch(columns, self.index[start : start + step])


class PandasFrame(InMemoryTable):
    """An index that says more than position comes first, as columns."""

    def __init__(self, frame: pd.DataFrame, read_options: ReadOptions) -> None:
        limits.check_columns(frame.shape[1], _FRAME)
        self.frame, index = frame, frame.index
        names = [str(name) for name in frame.columns]
        meaningful = any(index.names) or not pd.api.types.is_integer_dtype(index.dtype)
        levels = [index.get_level_values(level) for level in range(index.nlevels * meaningful)]
        labels = [index_label(level.name, names, at) for at, level in enumerate(levels)]
        columns = [as_arrow(each) for each in (*levels, *(column for _, column in frame.items()))]
        super().__init__(_FRAME, [*labels, *names], columns, read_options)
        self.index_names, self.origin = labels, frame.attrs.get(ORIGIN)
        self.nullable = nullable_columns(zip(names, frame.dtypes, strict=True))

    def same_row_order(self, other: Source) -> bool:
        if not isinstance(other, PandasFrame):
            return True
        own, theirs = self.frame.index, other.frame.index
        unlabelled = any(each.equals(pd.RangeIndex(len(each))) for each in (own, theirs))
        return bool(unlabelled or len(own) != len(theirs) or own.equals(theirs))

    def wrap_result(self, output: Output) -> pd.DataFrame:
        """The other columns are taken from the frame itself, so that they keep their types."""
        levels, carried = len(self.index_names), _carried_names(output)
        if output.in_place:
            frame = self.frame.copy()
            filled = zip(output.in_place.columns, _values(output).columns, strict=True)
            for place, (at, cells) in enumerate(filled):
                if at >= levels and place in output.categories:
                    frame.isetitem(at - levels, _as_type_of(frame.iloc[:, at - levels], cells))
                elif at >= levels:
                    own = pd.Series(cells.to_numpy().copy())
                    if not isinstance(frame.dtypes.iloc[at - levels], np.dtype):  # it has pd.NA
                        own = own.convert_dtypes(convert_integer=False)
                    frame.isetitem(at - levels, own.values)
            return frame
        kept = {at - levels: name for at, name in carried.items() if at >= levels}
        others = self.frame.iloc[:, list(kept)].set_axis(list(kept.values()), axis=1)
        frame = pd.concat([others.reset_index(drop=True), _values(output).to_pandas()], axis=1)
        frame.index, frame.attrs = self.frame.index, output.tags
        return frame


class PolarsFrame(InMemoryTable):
    """A lazy frame is collected."""

    def __init__(self, frame: Any, read_options: ReadOptions) -> None:
        self.frame = frame.lazy().collect()
        columns = [series.rechunk().to_arrow() for series in self.frame]
        super().__init__(_FRAME, self.frame.columns, columns, read_options)
        self.origin = vars(frame).get(ORIGIN)

    def wrap_result(self, output: Output) -> Any:
        polars = sys.modules["polars"]
        if output.in_place:
            columns = list(polars.from_arrow(_values(output)))
            for place in output.categories:
                with suppress(polars.exceptions.PolarsError):  # a type that cannot hold the level
                    columns[place] = columns[place].cast(self.frame.schema[columns[place].name])
            return self.frame.with_columns(*columns)
        others = [self.frame[:, at].alias(name) for at, name in _carried_names(output).items()]
        frame = polars.DataFrame([*others, *polars.from_arrow(_values(output))])
        vars(frame).update(output.tags)  # polars has no metadata, so only this very object keeps it
        return frame


def _as_type_of(column: pd.Series, cells: pa.ChunkedArray) -> Any:
    """Levels in the column's own type, if that can hold them."""
    found, kind = pd.Series(cells.to_pylist(), dtype=object), column.dtype
    if isinstance(kind, pd.CategoricalDtype):
        added = [each for each in found.dropna().unique() if each not in kind.categories]
        kind = column.cat.add_categories(added).dtype
    with suppress(TypeError, ValueError):
        found = found.astype(kind)
    return found.values


def _carried_names(output: Output) -> dict[int, str]:
    return dict(zip(output.carry, output.leading_names(), strict=True))


def _values(output: Output) -> pa.Table:
    return pa.table(output.columns(output.stacked()), names=list(output.names))


def index_label(name: object, columns: Sequence[str], level: int = 0) -> str:
    """As pandas names an index in Parquet, if it has no name of its own."""
    return f"__index_level_{level}__" if name is None or name in columns else str(name)


def nullable_columns(types: Iterable[tuple[str, Any]]) -> dict[str, str]:
    return {name: str(kind) for name, kind in types if re.fullmatch(r"U?Int\d+|boolean", str(kind))}


class TransposedTable(InMemoryTable):
    """The file is held in memory. A column of labels names the features, if it has one."""

    transposed = True

    def __init__(self, stored: Source) -> None:
        assert isinstance(stored, Table)
        label, options = stored.label, stored.read_options
        self._stored, self._cells = stored, _all_cells(stored)
        others = {
            name: EXCLUDED if name in options.exclude else "text"
            for at, name in enumerate(stored.names)
            if name in options.exclude or name in stored.index_names or not stored.holds_numbers(at)
        }
        keys = [*stored.index_names] or self._label_columns(others)[:1]
        names: list[str] = Numbered.of(len(self._cells[0]))
        if keys:
            labels = self._cells[stored.names.index(keys[0])].to_pylist()
            names = [names[n] if x in (None, "") else str(x).strip() for n, x in enumerate(labels)]
        taken = {*others, *keys}
        self._samples = [at for at, name in enumerate(stored.names) if name not in taken]
        if not self._samples:
            raise InputError(f"{label} has no column of numbers to be a sample. Check the file.")
        columns = _turned([self._cells[at] for at in self._samples])
        self._has_labels = not (isinstance(stored.names, Numbered) and not keys)
        own = index_label(SAMPLE, names)
        if self._has_labels:
            names = [own, *names]
            columns.insert(0, pa.array([stored.names[at] for at in self._samples]))
        super().__init__(label, names, columns, options)
        self.index_names = [own] * self._has_labels
        self.format_options, self.files = stored.format_options, stored.files
        self.parser, self.has_types = stored.parser, stored.has_types
        self.has_nulls = stored.has_nulls
        self.unusable = {name: why for name, why in others.items() if name not in keys[:1]}
        self.not_read, self.warnings = stored.not_read, stored.warnings
        if keys and keys[0] not in others:
            self.warn(f'The numbers in "{keys[0]}" were taken as the names of the features.')
        elif not keys and self._has_labels:
            self.warn(
                "No column was found to name the features, so every column of numbers is a sample. "
                + Message("If one is not, pass it to {--exclude}.")
            )
        self.rename_repeats()

    def place(self, index: int) -> str:
        return f'sample "{self._stored.names[self._samples[index]]}"'

    def position(self, index: int) -> str:
        return f"column {self._samples[index] + 1:,}"

    def as_stored(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        features = pa.concat_tables(tables).columns[self._has_labels :]
        turned = _turned([each.combine_chunks() for each in features])
        columns = dict(zip(self._samples, turned, strict=True))
        cells = [columns.get(at, each) for at, each in enumerate(self._cells)]
        names = list(self._stored.names)
        yield pa.table(cells, names=names, metadata=self._stored.table_metadata(names))

    def _label_columns(self, others: Mapping[str, str]) -> list[str]:
        """The likeliest first. At either end, wavelengths or genes' numbers differ from samples."""
        names, last = self._stored.names, len(self._cells) - 1
        between = [self._traits(at) for at in range(1, min(10, last))]
        usual = np.any(between, axis=0) if between else np.ones(3, bool)
        ends = [
            names[at]
            for at in (0, last)
            if _FEATURE_NAME.fullmatch(names[at]) or (self._traits(at) & ~usual).any()
        ]
        begins = names[0] in others or names[0].startswith("Unnamed: ")
        columns = zip(names, self._cells, strict=True)
        texts = [n for n, x in columns if others.get(n) == "text" and len(x.unique()) > len(x) / 2]
        return [names[0]] * begins + ends + texts

    def _traits(self, column: int) -> BoolArray:
        """Whether it is in strict order, evenly spaced, and whole numbers that never repeat."""
        cells = self._cells[column]
        if is_text(cells.type):  # a row may hold the samples' classes or units
            cells = cells.filter(is_number(self._stored.parser.kinds(cells)))
        values = self._stored.as_numbers(cells, self._stored.names[column])
        if values is None or len(values := values[np.isfinite(values)]) < 3:
            return np.zeros(3, bool)
        steps = np.diff(values)
        in_order = abs(np.sign(steps).sum()) == len(steps)
        even = in_order and np.ptp(steps) <= 0.01 * abs(steps.mean())
        counted = not (values % 1).any() and len(set(values)) == len(values)
        return np.array([in_order and len(values) >= 8, even, counted and len(values) >= 20])


def transpose_hint(source: Source) -> Iterator[str]:
    """If the first column looks like a list of features."""
    if not isinstance(source, Table) or source.read_options.transpose is not None:
        return
    name = next(iter(source.index_names), source.names[0])
    labels = source.first_cells([source.names.index(name)])[0][:200].to_pylist()
    is_list = len(set(map(str, labels))) > 0.9 * len(labels)
    if is_list and (
        _FEATURE_NAME.fullmatch(name) or all(_FEATURE_LABEL.fullmatch(str(x)) for x in labels)
    ):
        fix = Message("If the columns are the samples, pass {--transpose:True}.")
        yield f'Each row is taken as a sample, but "{name}" seems to list features. ' + fix


def _all_cells(table: Table) -> list[pa.Array]:
    batches, rows, width = [], 0, len(table.names)
    for batch in table.batches(range(width)):
        batches.append([decoded(column) for column in batch.columns])
        rows += len(batch.rows)
        limits.check_columns(rows, table.label + Message(", with {--transpose:True},"))
        fix = "Save it with a row for each sample, or as an .h5ad or a .npy"
        limits.check_count(rows * width, limits.TRANSPOSED_CELLS, "cells or more", table.label, fix)
    if not rows:
        raise table.without_rows()
    return [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]


def _turned(columns: Sequence[pa.Array]) -> list[pa.Array]:
    """Their rows, as numbers if all are numbers, and otherwise as text."""
    types = {each.type for each in columns} - {pa.null()}
    kind = pa.float64() if all(map(is_numeric_type, types)) else pa.large_string()
    kind = next(iter(types)) if len(types) == 1 else kind
    cells = pa.concat_arrays([decoded(each).cast(kind, safe=False) for each in columns])
    starts = np.arange(len(columns)) * len(columns[0])
    return [cells.take(starts + row) for row in range(len(columns[0]))]
