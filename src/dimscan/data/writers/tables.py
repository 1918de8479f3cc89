"""Tables: what identifies each row, and then its values."""

import gzip
import json
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from dimscan.data.readers.numerals import is_text, text_array
from dimscan.data.readers.tables import Table
from dimscan.data.source import ORIGIN
from dimscan.data.writers.output import Output
from dimscan.errors import InputError

# What a spreadsheet would compute on opening a CSV, quoted or not. It leaves -5 and +/- alone.
FORMULA = r"^\s*([=@].|[+-].*[(|!]|[+-][\d.]+[-+*/^&]\d)"
_ROW_GROUP_BYTES = 1 << 25
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CHARACTERS = (1 << 20) - 1, 1 << 14, 32_767  # Excel's limits
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def as_tables(output: Output) -> Iterator[pa.Table]:
    """One for each block, with null where a value is missing."""
    names = [*output.leading_names(), *output.names]
    metadata = _metadata(output, names[: -len(output.names)])
    for block in output.blocks:
        values = output.columns(block.values)
        leading = [*output.source.identity(block.index).values(), *block.carried]
        yield pa.table([*leading, *values], names=names, metadata=metadata)


def write_text(path: Path, output: Output, delimiter: str, gzipped: bool) -> None:
    """UTF-8 with decimal points, whatever the input's dialect."""
    guarded = 0

    def as_text(cells: pa.Array) -> pa.Array:
        nonlocal guarded
        formulas = pc.match_substring_regex(cells, FORMULA).fill_null(False)
        guarded += formulas.true_count
        quote, nothing = text_array(["'", ""])
        return pc.if_else(formulas, pc.binary_join_element_wise(quote, cells, nothing), cells)

    with gzip.open(path, "wb", 3) if gzipped else path.open("wb") as file:
        header: list[str] = []
        for table in as_tables(output):
            columns = [_plain(column.combine_chunks()) for column in table.columns]
            columns = [as_text(each) if is_text(each.type) else each for each in columns]
            if _has_blank_row(columns, first_value=len(columns) - len(output.names)):
                columns[-1] = columns[-1].fill_null(np.nan)  # readers skip a blank line
            options = csv.WriteOptions(include_header=not header, delimiter=delimiter)
            header = header or as_text(text_array(table.column_names)).to_pylist()
            csv.write_csv(pa.table(columns, names=header), file, options)
    if guarded:
        output.warn(
            f"{guarded:,} name(s) or cell(s) would run as a formula in a spreadsheet, so each now "
            "begins with '. An .xlsx or a .parquet keeps them as they are."
        )


def write_parquet(path: Path, output: Output) -> None:
    tables = as_tables(output)
    first = next(tables)
    repetitive = first.column_names[: -len(output.names)]
    with parquet.ParquetWriter(path, first.schema, use_dictionary=repetitive) as writer:
        group: list[pa.Table] = []
        for table in chain([first], tables):
            if group and len(group) * first.nbytes > _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group.clear()
            group.append(table)
        writer.write_table(pa.concat_tables(group))


def write_workbook(path: Path, output: Output) -> None:
    """Text is stored as text, so that no cell becomes a formula."""
    import zipfile

    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.packaging.custom import StringProperty
    from openpyxl.writer.excel import ExcelWriter

    tables, rows = [], 0
    for table in as_tables(output):  # all of them first, so that a refusal comes soon
        tables.append(table)
        rows += table.num_rows
        if rows > _SHEET_ROWS or table.num_columns > _SHEET_COLUMNS:
            raise _beyond_excel(f"{_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("dimscan")
    if output.origin:
        book.custom_doc_props.append(StringProperty(name=ORIGIN, value=output.origin))

    def cell(value: Any) -> Any:
        if value is None or _is_native(value):
            return value
        if len(text := str(value)) > _SHEET_CHARACTERS:
            raise _beyond_excel(f"{_SHEET_CHARACTERS:,} characters in a cell")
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


def _beyond_excel(limit: str) -> InputError:
    return InputError(f"An .xlsx holds at most {limit}. Give -o a .csv or a .parquet.")


def _plain(column: pa.Array) -> pa.Array:
    """As numbers, dates or text, which are all that a CSV can hold."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type):  # Arrow would write nine decimals of a second
        return pc.replace_substring_regex(column.cast(pa.large_string()), r"\.0+($|\D)", r"\1")
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    if is_text(column.type):
        return column.cast(pa.large_string())
    return text_array([None if value is None else str(value) for value in column.to_pylist()])


def _has_blank_row(columns: list[pa.Array], first_value: int) -> bool:
    if not columns[-1].null_count:
        return False
    leading = pa.table(columns[: first_value + 1], names=list(map(str, range(first_value + 1))))
    frame: pd.DataFrame = leading.filter(columns[-1].is_null()).to_pandas()
    return bool((frame.isna() | frame.astype(str).eq("")).all(axis=1).any())


def _metadata(output: Output, leading: list[str]) -> dict[str, str]:
    """The codes' model, and what pandas needs to restore an index and whole numbers with gaps."""
    metadata = {ORIGIN: output.origin} if output.origin else {}
    if isinstance(source := output.source, Table):
        index = [name for name in source.index_names if name in leading]
        types = dict.fromkeys(index, "object") | source.nullable
        columns = [
            {"name": name, "field_name": name, "pandas_type": "object", "numpy_type": kind}
            for name, kind in types.items()
            if name in leading
        ]
        if columns:
            metadata["pandas"] = json.dumps({"index_columns": index, "columns": columns})
    return metadata
