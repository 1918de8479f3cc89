"""CSV, TSV and other text tables, plain or gzipped, to read and to write."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.arrow import decoded, is_text, text_array
from dimscan.io.encoding import BLOCK_BYTES, BYTE_ORDER_MARKS, encoding_of, telling_part
from dimscan.io.formats import input_choices
from dimscan.io.output import Output
from dimscan.io.source import reading
from dimscan.io.table.cells import NumberParser
from dimscan.io.table.header import Row, find_layout
from dimscan.io.table.reader import Batch, Table
from dimscan.messages import Message
from dimscan.read_options import ReadOptions

_DELIMITERS = ",;\t| "  # a tie goes to the earlier
_HEAD_LINES, _FEWEST_HEAD_LINES, _HEAD_CHARACTERS = 2000, 12, 1 << 17
_BATCH_CELLS, _FEWEST_BATCH_ROWS = 1 << 18, 64  # a cell takes 60 bytes as a Python string
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_END = "\ud800"  # follows the last line; no decoded text can hold it

# What a spreadsheet would compute on opening a CSV, quoted or not. It leaves -5 and +/- alone.
_FORMULA = r"^\s*([=@].|[+-].*[\pL\pN(|!])"
_SIGNED_NUMBER = r"(?i)^\s*[+-]\s*([\d.,' ]+(e[+-]?\d+)?\s*%?|inf|infinity|nan)\s*$"


class TextTable(Table):
    """Every cell is read as text: guessing types would let one typing error hide a column.

    Python's reader is used because it counts rows as a spreadsheet does, and skips none itself.
    """

    format_options = ("header", "delimiter", "decimal", "encoding", "transpose")

    has_types = has_nulls = False

    def __init__(self, path: Path, read_options: ReadOptions) -> None:
        self._path, label = path, str(path)
        self._encoding = read_options.encoding or encoding_of(telling_part(self._bytes()))
        if not read_options.encoding and self._is_binary():
            raise InputError.of(
                "{path} is not text. If it is a raster, keep its .hdr beside it; if it is UTF-16 "
                "without its mark, pass {--encoding:utf-16-le}; or else give {choices}.",
                path=path,
                choices=input_choices(),
            )
        if self._encoding is None:
            raise self._not_text("in Unicode or Windows-1252")
        csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
        head = _head(self._lines())
        declared = re.fullmatch(r'"?sep=(.)"?\s*', head[0]) if head else None
        given = read_options.delimiter or (declared[1] if declared else _DELIMITERS)
        probe = NumberParser(label, read_options)
        self._delimiter, rows, width = _best_delimiter(head, given, probe, label)
        parser = NumberParser(label, read_options, self._delimiter)
        limits.check_columns(width, label)
        self._layout = find_layout(rows[bool(declared) :], width, parser, read_options, label)
        super().__init__(label, self._layout.names, read_options)
        self.parser, self.warnings = parser, list(self._layout.notes)
        if self._encoding == "cp1252" and not read_options.encoding:
            fix = Message("{--encoding} names another.")
            self.warn("It is not UTF-8, and was read as Windows-1252. " + fix)

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        width = len(self.names)
        rows = _rows(chain(self._lines(), [_END]), self._delimiter, self.label)
        body = self._layout.body(rows, self.label, self.warn)
        step = min(self.block_rows(width), max(_FEWEST_BATCH_ROWS, _BATCH_CELLS // width))
        while batch := list(islice(body, step)):
            count = len(batch)
            cells = text_array(list(chain.from_iterable(row for _, row in batch)))
            by_column = cells.take(np.add.outer(np.array(wanted), np.arange(count) * width).ravel())
            columns = [by_column.slice(start, count) for start in range(0, len(by_column), count)]
            yield Batch(columns, np.array([number - 1 for number, _ in batch]))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        opener: Any = gzip.open if self._path.suffix.lower() == ".gz" else open
        with reading(self._path, "a table", zlib.error), opener(self._path, "rb") as file:
            yield file

    def _check_size(self, file: Any) -> None:
        if isinstance(file, gzip.GzipFile):
            limits.check_unpacked(self._path, file.tell(), limits.STREAMED_BYTES)

    def _bytes(self) -> Iterator[bytes]:
        with self._opened() as file:
            while block := file.read(BLOCK_BYTES):
                self._check_size(file)
                yield block

    def _is_binary(self) -> bool:
        """No text of one byte a letter begins with many control characters."""
        start = next(self._bytes(), b"")
        if start.startswith(BYTE_ORDER_MARKS):
            return False
        return b"\0" in start[:8] or 50 * len(_CONTROL.findall(start)) > len(start) + 100

    def _not_text(self, how: str) -> InputError:
        return InputError(
            f"{self._path} is not text {how}. Save it as UTF-8, or name its ",
            Message("encoding, as in {--encoding:latin-1} or {--encoding:shift_jis}."),
        )

    def _lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        with self._opened() as packed, io.TextIOWrapper(packed, encoding, newline="") as file:
            number = 0
            try:
                while line := file.readline(limits.LINE_CHARACTERS + 1):
                    number += 1
                    if len(line) > limits.LINE_CHARACTERS:
                        raise InputError(
                            f"{self._path}, line {number:,}: it is longer than the limit of "
                            f"{limits.LINE_CHARACTERS:,} characters. Give each sample one line."
                        )
                    if number % 64 == 0:
                        self._check_size(packed)
                    yield line if line[-1] in "\r\n" else f"{line}\n"
            except UnicodeError as error:
                raise self._not_text(f"in {self._encoding}") from error


def _head(lines: Iterator[str]) -> list[str]:
    """Enough to see the table begin: a dozen long lines, or many short ones."""
    head, size, long = [], 0, 0
    for line in islice(lines, _HEAD_LINES):
        head.append(line)
        size, long = size + len(line), long + (len(line) > 200)
        if size > _HEAD_CHARACTERS and (long >= _FEWEST_HEAD_LINES or size > limits.MIB * 4):
            break
    return head


def _rows(lines: Iterable[str], delimiter: str, source: str) -> Iterator[Row]:
    if delimiter == " ":  # any run of spaces and tabs
        lines = (line.replace("\t", " ").strip() + "\n" * (line != _END) for line in lines)
    number, reader = 0, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, 1):
            if not cells or _END not in cells[-1]:
                yield number, cells
            elif cells != [_END]:
                raise InputError(
                    f"{source}, row {number:,}: a quote opens and never closes. Close or remove "
                    "that quote, and check that the file has all its rows."
                )
    except csv.Error as error:
        raise InputError(
            f"{source}, row {number + 1:,}: a cell is longer than the limit of "
            f"{limits.CELL_CHARACTERS:,} characters. Look for a quote that is not closed."
        ) from error


class _Score(NamedTuple):
    """The right delimiter suits the header too, and leaves the most digits in cells of numbers."""

    suits_header: bool
    has_columns: bool
    digits: int
    width: int


def _best_delimiter(
    head: list[str], delimiters: str, parser: NumberParser, source: str
) -> tuple[str, list[Row], int]:
    """With the rows that it makes, and the width of their table."""
    trials = {}
    for each in delimiters:
        try:
            trials[each] = list(_rows(head, each, source))
        except InputError:  # a long line is one oversized cell to all but its own delimiter
            if each == delimiters[-1] and not trials:
                raise
    scores = {each: _score(rows, parser) for each, rows in trials.items()}
    is_parted = any(x.suits_header and x.has_columns for each, x in scores.items() if each != " ")
    if " " in scores and len(scores) > 1 and (is_parted or not scores[" "].digits):
        del scores[" "]  # spaces within cells can happen to fall into columns too
    best = max(scores, key=scores.__getitem__)
    return best, trials[best], scores[best].width


def _score(rows: list[Row], parser: NumberParser) -> _Score:
    filled = [cells for _, cells in rows if "".join(cells).strip()]
    if not filled:
        return _Score(False, False, 0, 0)
    cells = list(chain.from_iterable(filled))
    numeric = parser.readable(text_array(cells)).tolist()
    digits = (sum(map(str.isdigit, c)) if n else 0 for c, n in zip(cells, numeric, strict=True))
    of_row = [sum(islice(digits, len(row))) for row in filled]
    by_width: Counter[int] = Counter()
    for row, count in zip(filled, of_row, strict=True):
        by_width[len(row)] += count
    width = max(by_width, key=lambda each: (by_width[each], each))
    first = next(at for at, row in enumerate(filled) if len(row) == width)
    headed = first == 0 or not of_row[first] or len(filled[first - 1]) >= max(2, width - 1)
    return _Score(by_width[width] > 0 and headed, width > 1, by_width[width], width)


def are_formulas(cells: pa.Array) -> pa.Array:
    begin_so, numbers = (pc.match_substring_regex(cells, x) for x in (_FORMULA, _SIGNED_NUMBER))
    return pc.and_not(begin_so, numbers).fill_null(False)


def write_text(path: Path, output: Output) -> None:
    """UTF-8 with decimal points, whatever the input's dialect."""
    name, guarded = output.file_name.lower(), 0
    delimiter = "," if name.removesuffix(".gz").endswith(".csv") else "\t"

    def as_text(cells: pa.Array) -> pa.Array:
        nonlocal guarded
        formulas = are_formulas(cells)
        guarded += formulas.true_count
        quote, nothing = text_array(["'", ""])
        return pc.if_else(formulas, pc.binary_join_element_wise(quote, cells, nothing), cells)

    with gzip.open(path, "wb", 3) if name.endswith(".gz") else path.open("wb") as file:
        header: list[str] = []
        for table in output.tables():
            columns = [_plain(column.combine_chunks()) for column in table.columns]
            columns = [as_text(each) if is_text(each.type) else each for each in columns]
            last = len(columns) - (2 if output.blamed else 1)  # of the numbers
            if output.in_place and not output.source.transposed:
                last = table.column_names.index(output.names[-1])
            if _has_blank_row(columns, last):  # which readers would skip
                if pa.types.is_floating(columns[last].type):
                    columns[last] = columns[last].fill_null(np.nan)
                else:
                    columns[last] = columns[last].cast(pa.string()).fill_null("nan")
            options = WriteOptions(include_header=not header, delimiter=delimiter)
            header = header or as_text(text_array(table.column_names)).to_pylist()
            write_csv(pa.table(columns, names=header), file, options)
    if guarded:
        output.warn(
            f"{guarded:,} name(s) or cell(s) would run as a formula in a spreadsheet, so each now "
            "begins with '. An .xlsx or a .parquet keeps them as they are."
        )


def _plain(column: pa.Array) -> pa.Array:
    """As numbers, dates or text, which are all that a CSV can hold."""
    column = decoded(column)
    if pa.types.is_timestamp(column.type) and column.type.tz:
        # Arrow has no database of time zones on Windows, and pandas has.
        times = column.to_pandas()
        local = _plain(pa.array(times.dt.tz_localize(None)))
        zones = times.dt.strftime("Z" if column.type.tz == "UTC" else "%z")
        offsets = pa.array(zones, pa.large_string(), from_pandas=True)
        return pc.binary_join_element_wise(local, offsets, text_array([""])[0])
    if pa.types.is_timestamp(column.type):  # Arrow would write nine decimals of a second
        return pc.replace_substring_regex(column.cast(pa.large_string()), r"\.0+$", "")
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    if is_text(column.type):
        return column.cast(pa.large_string())
    return text_array([None if value is None else str(value) for value in column.to_pylist()])


def _has_blank_row(columns: list[pa.Array], number: int) -> bool:
    """Among the rows that have no value in the column at `number`."""
    if not columns[number].null_count:
        return False
    whole = pa.table(columns, names=list(map(str, range(len(columns)))))
    frame: pd.DataFrame = whole.filter(columns[number].is_null()).to_pandas()
    return bool((frame.isna() | frame.eq("")).all(axis=1).any())
