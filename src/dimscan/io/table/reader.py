"""What all tables share: batches of typed or text columns, read as blocks of numbers."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dimscan.columns.categories import Levels
from dimscan.errors import InputError
from dimscan.io.arrow import as_floats, is_numeric_type, is_text
from dimscan.io.levels import as_label, is_like_codes
from dimscan.io.nodata import LARGEST
from dimscan.io.source import CALENDAR, CATEGORY, DATE, IDENTIFIER, Block, Locations, Source
from dimscan.io.table.cells import Kind, NumberParser, calendar_columns
from dimscan.io.table.header import SkippedLines
from dimscan.io.table.profiles import NOT_NUMBERS, SAMPLE_NAME, ColumnProfile
from dimscan.messages import Message
from dimscan.names import matches
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.read_options import ReadOptions

_LONGITUDES, _LATITUDES = {"lon", "long", "lng", "longitude"}, {"lat", "latitude"}
# People type these beside blanks, and now and then an NA.
_TYPED_FOR_HOLES, _ROWS_OF_A_LEVEL = ("n/a", "."), 5


class Batch(NamedTuple):
    """Consecutive rows of some columns."""

    columns: Sequence[pa.Array]
    rows: IntArray  # their numbers in the file, from 0


class Table(Source):
    """Columns of any type. Those of text may hold numbers."""

    carries_columns = True
    has_nulls = True  # or else a hole can only be spelt, or left blank

    def __init__(self, label: str, names: Sequence[str], read_options: ReadOptions) -> None:
        super().__init__(label, names, read_options)
        self.parser = NumberParser(label, read_options)
        self.nullable: dict[str, str] = {}  # the columns of pandas's types that allow gaps
        self.categorical: Collection[str] = ()  # by pandas's word, where a type does not show it
        self.codes: dict[str, NDArray[Any]] = {}  # the numbers that a column's levels stand for
        self._profiled: dict[int, ColumnProfile] = {}

    @abstractmethod
    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        """All rows of the columns at `wanted`, in that order."""

    def first_cells(self, wanted: Sequence[int]) -> Sequence[pa.Array]:
        """The columns of the first batch."""
        with closing(self.batches(wanted)) as batches:  # type: ignore[type-var]
            if (first := next(batches, None)) is None:
                raise self.without_rows()
            return first.columns

    def without_rows(self) -> InputError:
        return InputError(f"{self.label} has a header but no rows. Check that it was saved whole.")

    def blocks(self, chosen: Sequence[int], carry: Sequence[int] = ()) -> Iterator[Block]:
        names = [self.names[column] for column in chosen]
        for columns, index in self.batches([*chosen, *carry]):
            values = self._numbers(columns[: len(chosen)], names, index)
            yield Block(self.without_nodata(values), index, columns[len(chosen) :])

    def left_out(self, candidates: Sequence[int], asked: Collection[str]) -> dict[str, str]:
        if self.codes and not self.read_options.categories:  # as for the items of a questionnaire
            patterns = (word for word in self.read_options.columns if word != "*")
            asked = {*asked, *(name for word in patterns for name in matches(word, self.codes))}
        profiles = self._profiles([each for each in candidates if self.names[each] not in asked])
        reasons = {name: each.reason(name, name in self.index_names) for name, each in profiles}
        parts = calendar_columns({name: each.calendar_part(name) for name, each in profiles})
        reasons |= {n: CATEGORY for n in self.categorical if n in reasons and not reasons[n]}
        others = {name: reason for name, reason in reasons.items() if reason and name not in parts}
        return others | dict.fromkeys(parts, CALENDAR)

    def passed_over(self, rows: int) -> list[str]:
        skipped = any(isinstance(each, SkippedLines) for each in self.warnings)
        return [*self.not_read, *["the lines that a warning quotes as skipped"] * skipped]

    def label_kinds(self, columns: Sequence[int]) -> dict[str, str]:
        dates = [name for name, each in self._profiles(columns) if each.holds_dates()]
        plain = [at for at in columns if self._profiled[at].other != NOT_NUMBERS]
        kinds = self.left_out(plain, ())
        kinds |= {name: IDENTIFIER for name in kinds if SAMPLE_NAME.fullmatch(name)}
        return kinds | dict.fromkeys(dates, DATE)  # an index may hold dates

    def means_missing(self, word: str, levels: Collection[object]) -> bool | None:
        """A file that has it among numbers spells its holes so. Another kind of hole says not."""
        (among_numbers, among_text), plain = self._holes, word.strip().lower()
        if plain in among_numbers:
            return None if is_like_codes(word, levels) else True
        if self.has_nulls:
            return False
        if plain in _TYPED_FOR_HOLES:
            return True
        is_common = among_text[plain] >= _ROWS_OF_A_LEVEL or is_like_codes(word, levels)
        return False if is_common and (among_numbers or among_text[""]) else None

    @cached_property
    def _holes(self) -> tuple[Counter[str], Counter[str]]:
        """Their spellings in the columns of numbers, and in the others."""
        every = range(len(self.names))
        numeric = [each.numbers() > 0 and each.is_numeric() for _, each in self._profiles(every)]
        found = {True: Counter[str](), False: Counter[str]()}
        for columns, _ in self.batches(every):
            for is_numeric, cells in zip(numeric, columns, strict=True):
                if is_text(cells.type):
                    found[is_numeric].update(self.parser.holes(cells.cast(pa.large_string())))
                elif cells.null_count:
                    found[is_numeric][""] += cells.null_count
        return found[True], found[False]

    def holds_numbers(self, column: int) -> bool:
        return self._profiles([column])[0][1].is_numeric()

    def numeric_columns(self) -> list[bool]:
        """As `holds_numbers`, for all at once."""
        return [each.is_numeric() for _, each in self._profiles(range(len(self.names)))]

    def loose_numbers(self, columns: Sequence[pa.Array]) -> FloatArray:
        """(columns, rows), to judge by: NaN stands for whatever is no plain, finite number."""
        values = np.full((len(columns), len(columns[0]) if columns else 0), np.nan)
        if texts := [at for at, each in enumerate(columns) if is_text(each.type)]:
            cells = _joined([columns[at] for at in texts])
            values[texts] = self.parser.plain_numbers(cells).reshape(len(texts), -1)
        for at in (at for at, each in enumerate(columns) if is_numeric_type(each.type)):
            values[at] = as_floats(columns[at])
        return np.where(np.abs(values) < LARGEST, self.without_nodata(values), np.nan)

    def truth_columns(self, columns: Sequence[int]) -> list[int]:
        if self.has_types or not columns:
            return []
        first = zip(columns, self.first_cells(columns), strict=True)
        likely = [at for at, cells in first if Kind.TRUTH in self.parser.kinds(cells[:1000])]
        others = {
            at
            for batch in (self.batches(likely) if likely else ())
            for at, cells in zip(likely, batch.columns, strict=True)
            if not np.isin(self.parser.kinds(cells), [Kind.TRUTH, Kind.MISSING]).all()
        }
        return [at for at in likely if at not in others]

    def _profiles(self, wanted: Sequence[int]) -> list[tuple[str, ColumnProfile]]:
        """Reads on only while some column is in doubt, which is seldom past the first batch."""
        profiles = {column: ColumnProfile() for column in wanted if column not in self._profiled}
        doubtful, rows = dict(enumerate(profiles)), 0
        for columns, index in self.batches(list(profiles)) if profiles else ():
            cells = self._described([columns[place] for place in doubtful], len(index))
            for (place, column), (kinds, wholes) in zip(doubtful.items(), cells, strict=True):
                profiles[column].add(kinds, wholes, columns[place])
            rows += len(index)
            doubtful = {at: each for at, each in doubtful.items() if not profiles[each].settled()}
            if not doubtful:
                break
        if profiles and not rows:
            raise self.without_rows()
        self._profiled |= profiles
        return [(self.names[column], self._profiled[column]) for column in wanted]

    def locate(self, index: IntArray, features: Sequence[str]) -> Locations:
        east, north = (
            [name for name in features if name.lower() in words]
            for words in (_LONGITUDES, _LATITUDES)
        )
        if self.read_options.decides_split or not (east and north):
            return Locations()
        said = f'"{east[0]}" and "{north[0]}" were used as features. '
        fix = Message("To split by place instead, pass {--lon} {--lat}.", lon=east[0], lat=north[0])
        return Locations(warnings=(said + fix,))

    def stored_types(self, columns: Sequence[int]) -> list[Any]:
        kinds = (each.type for each in self.first_cells(columns))
        return [np.dtype(x.to_pandas_dtype()) if is_numeric_type(x) else None for x in kinds]

    def declared_levels(self, columns: Sequence[int]) -> dict[int, Levels]:
        if not (columns and self.has_types):
            return {}
        found = {at: Levels(()) for at in columns if self.names[at] in self.categorical}
        return found | {
            at: Levels((), tuple(map(as_label, cells.dictionary.to_pylist())), cells.type.ordered)
            for at, cells in zip(columns, self.first_cells(columns), strict=True)
            if pa.types.is_dictionary(cells.type)
        }

    def table_metadata(self, columns: Sequence[str]) -> dict[str, str]:
        """What pandas needs to restore an index, and whole numbers with gaps."""
        index = [name for name in self.index_names if name in columns]
        types = dict.fromkeys(index, "object") | self.nullable
        typed = [
            {"name": name, "field_name": name, "pandas_type": "object", "numpy_type": kind}
            for name, kind in types.items()
            if name in columns
        ]
        return {"pandas": json.dumps({"index_columns": index, "columns": typed})} if typed else {}

    def as_numbers(self, cells: pa.Array, name: str) -> FloatArray | None:
        try:
            return self.without_nodata(self._numbers([cells], [name], np.arange(len(cells))))[:, 0]
        except InputError:
            return None

    def _described(
        self, columns: Sequence[pa.Array], rows: int
    ) -> Iterator[tuple[NDArray[Any], FloatArray]]:
        """For each column, the kinds of its cells, and the values of any that are whole numbers."""
        texts = _joined([column for column in columns if is_text(column.type)])
        kinds = self.parser.kinds(texts)
        values = np.full(len(kinds), np.nan)
        values[kinds == Kind.WHOLE] = self.parser.plain_numbers(texts.filter(kinds == Kind.WHOLE))
        of_text = zip(kinds.reshape(-1, rows), values.reshape(-1, rows), strict=True)
        for column in columns:
            if is_text(column.type):
                yield next(of_text)
            elif is_numeric_type(column.type):
                values = self.without_nodata(as_floats(column))
                kinds = np.where(values == np.floor(values), Kind.WHOLE, Kind.NUMBER)
                yield np.where(np.isnan(values), Kind.MISSING, kinds), values
            else:
                dated = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
                kind = Kind.DATE if dated else Kind.TRUTH if column.type == "bool" else Kind.WORD
                kinds = np.where(np.asarray(column.is_null()), Kind.MISSING, kind)
                yield kinds, np.full(rows, np.nan)

    def _numbers(
        self, columns: Sequence[pa.Array], names: Sequence[str], index: IntArray
    ) -> FloatArray:
        values = np.empty((len(columns), len(index)))
        texts = []
        for place, column in enumerate(columns):
            if is_numeric_type(column.type) or column.type in (pa.bool_(), pa.null()):
                values[place] = as_floats(column)
                if self.nodata and pa.types.is_floating(column.type):
                    self.without_nodata(values[place], column.type.to_pandas_dtype())
            elif names[place] in self.codes:
                values[place] = as_floats(pa.array(self.codes[names[place]]).take(column.indices))
            elif is_text(column.type) or pa.types.is_dictionary(column.type):
                texts.append(place)
            else:
                raise InputError(
                    f'{self.label} holds {column.type} values in "{names[place]}", not real '
                    "numbers. Convert that column, or leave it out."
                )
        if texts:  # all at once, since a call for each of 20,000 columns would take seconds
            cells = _joined([columns[place] for place in texts])
            numbers, wrong = self.parser.parse(cells, [names[place] for place in texts])
            if wrong.any():
                row, which = np.argwhere(wrong.reshape(len(texts), -1).T)[0]
                cell = cells[int(which * len(index) + row)].as_py().strip()[:40]
                name, mark = names[texts[which]], "comma" if self.parser.mark == "," else "point"
                raise InputError(
                    f'{self.label}, column "{name}", {self.place(int(index[row]))}: "{cell}" is '
                    f"not a number. Write it as plain digits with a decimal {mark}; or pass ",
                    Message("{--nodata} if it means missing, ", nodata=[cell]),
                    Message("or {--exclude} in training.", exclude=[name]),
                )
            values[texts] = numbers.reshape(len(texts), -1)
        return np.ascontiguousarray(values.T)


def _joined(columns: Sequence[pa.Array]) -> pa.Array:
    text = pa.large_string()
    parts = [column if column.type == text else column.cast(text) for column in columns]
    return pa.concat_arrays(parts or [pa.array([], text)])
