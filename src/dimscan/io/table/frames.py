"""Tables in memory: pandas and polars frames, and any table whose rows are its features."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dimscan.io import limits
from dimscan.io.arrow import as_arrow
from dimscan.io.output import Output
from dimscan.io.source import ORIGIN, Source
from dimscan.io.table.reader import Batch, Table
from dimscan.names import made_unique
from dimscan.read_options import ReadOptions

_FRAME = "The data frame"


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

    def __init__(
        self,
        frame: pd.DataFrame,
        read_options: ReadOptions,
        label: str = _FRAME,
        value_labels: Mapping[str, Mapping[Any, str]] | None = None,
    ) -> None:
        """`value_labels` are those of a statistics program, by column."""
        limits.check_columns(frame.shape[1], label)
        codes = {}
        for at, name in enumerate(frame.columns) if value_labels else ():
            if found := _labelled(frame.iloc[:, at], (value_labels or {}).get(name, {})):
                frame.isetitem(at, found[0])
                codes[name] = found[1]
        self.frame, index = frame, frame.index
        names = [str(name) for name in frame.columns]
        meaningful = any(index.names) or not pd.api.types.is_integer_dtype(index.dtype)
        levels = [index.get_level_values(level) for level in range(index.nlevels * meaningful)]
        labels = [index_label(level.name, names, at) for at, level in enumerate(levels)]
        columns = [as_arrow(each) for each in (*levels, *(column for _, column in frame.items()))]
        super().__init__(label, [*labels, *names], columns, read_options)
        self.codes = {name: each for name, each in codes.items() if each.dtype.kind in "iuf"}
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


def _labelled(cells: pd.Series, labels: Mapping[Any, str]) -> tuple[Any, NDArray[Any]] | None:
    """As categories, with each level's code. A scale whose ends alone have labels is numbers."""
    found = cells.dropna().unique().tolist() if labels else []
    if 2 * sum(each in labels for each in found) <= len(found):
        return None
    codes = sorted(found)
    plain = (f"{code:.15g}" if isinstance(code, float) else str(code) for code in codes)
    levels = made_unique([labels.get(x) or own for x, own in zip(codes, plain, strict=True)])
    return pd.Categorical(cells, codes).rename_categories(levels), np.array(codes)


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
