"""A text table: what identifies each row, and then its values."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions, write_csv

from dimscan.io.arrow import decoded, is_text, text_array
from dimscan.io.output import Output

# What a spreadsheet would compute on opening a CSV, quoted or not. It leaves -5 and +/- alone.
_FORMULA = r"^\s*([=@].|[+-].*[\pL\pN(|!])"
_SIGNED_NUMBER = r"(?i)^\s*[+-]\s*([\d.,' ]+(e[+-]?\d+)?\s*%?|inf|infinity|nan)\s*$"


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
            if _has_blank_row(columns, last):
                is_float = pa.types.is_floating(columns[last].type)  # readers skip a blank line
                columns[last] = (
                    columns[last] if is_float else columns[last].cast(pa.string())
                ).fill_null(np.nan if is_float else "nan")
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
