"""One sheet of an Excel workbook, read as a table or written from one."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa
from openpyxl.cell import WriteOnlyCell
from openpyxl.packaging.custom import StringProperty
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.exceptions import InvalidFileException
from openpyxl.writer.excel import ExcelWriter

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.arrow import text_array
from dimscan.io.output import Output, unwritable
from dimscan.io.source import ORIGIN, no_choice, other_parts, reading
from dimscan.io.table.cells import TWO_READINGS, NumberParser
from dimscan.io.table.frames import InMemoryTable
from dimscan.io.table.header import Layout, Row, find_layout
from dimscan.read_options import ReadOptions
from dimscan.wording import listed

_HEAD_ROWS = 200
# openpyxl has no error of its own for a part that is missing or malformed.
_DAMAGE = (zipfile.BadZipFile, zlib.error, InvalidFileException, LookupError, SyntaxError)

Cells = list[list[Any]]

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CHARACTERS = (1 << 20) - 1, 1 << 14, 32_767  # Excel's limits
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Workbook(InMemoryTable):
    """The sheet is held in memory, each column with its own type if its cells agree on one."""

    format_options = ("sheet", "header", "decimal", "transpose")
    has_nulls = False  # people type NA in a sheet as they do in text

    def __init__(self, path: Path, read_options: ReadOptions) -> None:
        with reading(path, "an xlsx workbook", *_DAMAGE, ValueError, TypeError):
            with zipfile.ZipFile(path) as archive:
                limits.check_members(path, archive.infolist(), limits.WORKBOOK_BYTES)
                _refuse_strict(path, archive)
            # openpyxl warns of styles that it would not save.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                with closing(openpyxl.load_workbook(path, read_only=True)) as book:
                    title, notes = _chosen_sheet(book, path, read_options)
                    cells, merged = list(_values(book[title])), _merged_ranges(book[title])
                    others = [name for name in book.sheetnames if name != title]
                    origins = [each.value for each in book.custom_doc_props if each.name == ORIGIN]
                _fill_in_results(cells, path, title)

        label = f'{path}, sheet "{title}"'
        layout = _layout(cells, read_options, label)
        notes += layout.notes
        _fill_down(cells, merged, layout.start)
        body = layout.body(_as_text(cells, layout.last), label, notes.append)
        index = np.array([number - 1 for number, _ in body], dtype=np.int64)
        columns = [
            _column([row[at] if at < len(row) else None for row in map(cells.__getitem__, index)])
            for at in range(layout.first, layout.last)
        ]
        super().__init__(label, layout.names, columns, read_options)
        self.index, self.warnings, self.origin = index, notes, next(iter(origins), None)
        self.not_read = other_parts("its other sheets,", others, "sheet")


def _refuse_strict(path: Path, archive: zipfile.ZipFile) -> None:
    """openpyxl would find no sheet in it."""
    part = "xl/workbook.xml"
    if part in archive.namelist() and b"purl.oclc.org/ooxml/spreadsheetml" in archive.read(part):
        raise InputError(
            f"{path} is a Strict Open XML spreadsheet, which dimscan does not read. In Excel, save "
            "it as an Excel Workbook (.xlsx)."
        )


def _merged_ranges(sheet: Any) -> list[tuple[int, int, int, int]]:
    """Left, top, right and bottom, from 1. openpyxl lists them only for a book that it can edit."""
    with sheet._get_source() as source:
        found = re.findall(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""", source.read())
    return [range_boundaries(each.decode()) for each in found]


def _fill_down(cells: Cells, merged: list[tuple[int, int, int, int]], start: int) -> None:
    """From row `start` on, a merged cell's value holds for all its rows that have any other."""
    for left, top, _, bottom in merged:
        if start <= top <= len(cells) and left <= len(cells[top - 1]):
            for row in filter(None, cells[top:bottom]):
                row += [None] * (left - len(row))
                row[left - 1] = cells[top - 1][left - 1]


def _chosen_sheet(book: Any, path: Path, read_options: ReadOptions) -> tuple[str, list[str]]:
    titles = [sheet.title for sheet in book.worksheets]
    if (asked := read_options.sheet) is not None:
        by_place = {str(number): title for number, title in enumerate(titles, 1)}
        if asked not in titles and asked not in by_place:
            raise no_choice(f'{path} has no sheet "{asked}"', "sheet", titles)
        return asked if asked in titles else by_place[asked], []
    heads = {sheet.title: list(islice(_values(sheet), _HEAD_ROWS)) for sheet in book.worksheets}
    filled = [title for title, head in heads.items() if any(head)] or titles[:1]
    tables = [x for x in filled if len(filled) == 1 or _holds_numbers(heads[x], read_options)]
    if len(tables) != 1:
        cause = f"{path} has several sheets that may be the data"
        raise no_choice(cause, "sheet", tables or filled)
    others = [title for title in filled if title not in tables]
    note = f'Read sheet "{tables[0]}". Left out, with no table of numbers: {listed(others)}.'
    return tables[0], [note] if others else []


def _holds_numbers(head: Cells, read_options: ReadOptions) -> bool:
    try:
        layout = _layout(head, read_options, "")
    except InputError:  # a doubt about a table is for the user to see
        return True
    return layout.numeric > 0 and len(head) > layout.start


def _layout(cells: Cells, read_options: ReadOptions, label: str) -> Layout:
    width = max(map(len, cells), default=0)
    rows = list(_as_text(cells[:_HEAD_ROWS], width))
    return find_layout(rows, width, NumberParser(label, read_options), read_options, label)


def _values(sheet: Any) -> Iterator[list[Any]]:
    """Each row without its empty end. A formula comes as its text."""
    sheet.reset_dimensions()  # the size that a file declares is often wrong
    for row in islice(sheet.iter_rows(values_only=True), _SHEET_ROWS + 1):
        cells = list(row)
        while cells and cells[-1] is None:
            cells.pop()
        yield cells


def _fill_in_results(cells: Cells, path: Path, title: str) -> None:
    """Put each formula's stored result in its place. One that has none stays as its text."""

    def is_formula(value: Any) -> bool:
        return value.startswith("=") if isinstance(value, str) else hasattr(value, "ref")

    if not any(is_formula(value) for row in cells for value in row):
        return
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        book[title].reset_dimensions()
        for row, results in zip(cells, book[title].iter_rows(), strict=False):
            for place, (value, result) in enumerate(zip(row, results, strict=False)):
                if is_formula(value):
                    stored = result.value is not None or result.data_type != "n"
                    row[place] = result.value if stored else getattr(value, "text", str(value))


def _as_text(cells: Cells, width: int) -> Iterator[Row]:
    for number, row in enumerate(cells, 1):
        yield number, [*map(_text, row), *[""] * (width - len(row))] if row else []


def _text(value: Any) -> str:
    if isinstance(value, datetime) and not (value.hour or value.minute or value.second):
        return value.date().isoformat()
    return "" if value is None else str(value)


def _column(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if kinds and str not in kinds and (len(kinds) == 1 or kinds == {int, float}):
        with suppress(pa.ArrowException, OverflowError):  # a whole number of twenty digits
            return pa.array(values)

    def unmistakable(value: Any) -> str:
        """A number that Excel holds as 1.234 must not be read as 1234 beside text such as 1,5."""
        text = _text(value)
        return f"{text}0" if isinstance(value, float) and re.match(TWO_READINGS, text) else text

    return text_array([None if value is None else unmistakable(value) for value in values])


def write_workbook(path: Path, output: Output) -> None:
    """Text is stored as text, so that no cell becomes a formula."""
    tables, rows = [], 0
    for table in output.with_truths().tables():  # all of them first, so that a refusal comes soon
        tables.append(table)
        rows += table.num_rows
        if rows > _SHEET_ROWS or table.num_columns > _SHEET_COLUMNS:
            raise _too_large_for_excel(f"{_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("dimscan")
    if output.origin:
        book.custom_doc_props.append(StringProperty(name=ORIGIN, value=output.origin))

    def cell(value: Any) -> Any:
        if isinstance(value, date) and value.year < 1900:  # where Excel's calendar begins
            value = value.isoformat().removesuffix("T00:00:00")
        if value is None or _is_native(value):
            return value
        if len(text := str(value)) > _SHEET_CHARACTERS:
            raise _too_large_for_excel(f"{_SHEET_CHARACTERS:,} characters in a cell")
        # _x001B_ is the format's own way to hold a control character.
        stored = WriteOnlyCell(sheet, _NOT_IN_XML.sub(lambda c: f"_x{ord(c[0]):04X}_", text))
        stored.data_type = "s"
        return stored

    try:
        sheet.append(list(map(cell, tables[0].column_names)))
        for table in tables:
            for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
                blank = all(value in (None, "") for value in row)  # which readers would skip
                sheet.append([*map(cell, row[:-1]), "#N/A" if blank else cell(row[-1])])
    finally:
        sheet.close()
    # `book.save` would leave the archive open on a full disk, to fail again when it is collected.
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        ExcelWriter(book, archive).write_data()


def _is_native(value: Any) -> bool:
    """Whether a sheet holds it unchanged. Excel keeps fifteen digits, and knows no time zones."""
    if isinstance(value, datetime | time):
        return value.tzinfo is None
    if isinstance(value, int):
        return abs(value) < 10**15
    if isinstance(value, float):
        return isfinite(value)
    return isinstance(value, date | timedelta | Decimal)


def _too_large_for_excel(limit: str) -> InputError:
    return unwritable(f"An .xlsx holds at most {limit}", "a .csv or a .parquet")
