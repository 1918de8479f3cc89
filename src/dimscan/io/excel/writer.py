"""A table as one sheet of an Excel workbook."""

import re
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.packaging.custom import StringProperty
from openpyxl.writer.excel import ExcelWriter

from dimscan.errors import InputError
from dimscan.io.output import Output
from dimscan.io.source import ORIGIN

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CHARACTERS = (1 << 20) - 1, 1 << 14, 32_767  # Excel's limits
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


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
    return (
        isfinite(value)
        if isinstance(value, float)
        else isinstance(value, date | timedelta | Decimal)
    )


def _too_large_for_excel(limit: str) -> InputError:
    return InputError(f"An .xlsx holds at most {limit}. Give -o a .csv or a .parquet.")
