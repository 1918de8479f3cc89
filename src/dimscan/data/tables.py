"""Comma-separated UTF-8 tables with one header row."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from dimscan.arrays import FloatArray
from dimscan.data.dataset import Dataset, Selection, from_matrix
from dimscan.data.records import Choose, Records
from dimscan.errors import InputError

_MISSING = ["", ".", "na", "n/a", "#n/a", "nan", "null"]
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# Digits with a comma, a space or an apostrophe among them, or with a unit of per cent.
_FORMATTED_NUMBER = r"^[+-]?\d[\d.]*(([, '\x{a0}\x{202f}][\d.]+)+ ?%?| ?%)$"
_INDEX_NAME = re.compile(r"Unnamed: \d+")  # what pandas makes of a header that it left blank
_ID_NAME = re.compile(r"(?i:id|index|.*[ _.-]id)|.*[a-z]I[Dd]")
_BLOCK_BYTES = 1 << 24  # a line must fit in one block; 20,000 columns take about 400 kB
_SAVE_AS = "Save it as comma-separated UTF-8, with one header row and decimal points."


def read_table(path: Path, selection: Selection) -> Dataset:
    """The numeric columns' complete rows. Every other column is listed with its reason."""
    table, names = _open(path)
    kept, dropped = selection.apply(names, str(path))
    columns = {}
    for index in kept:
        name = names[index]
        asked = name in selection.columns
        if not asked and (_INDEX_NAME.fullmatch(name) or _ID_NAME.fullmatch(name)):
            dropped[name] = "identifier"
        elif isinstance(numbers := _parse(table.column(index), name, path, asked), str):
            dropped[name] = numbers
        elif not asked and _counts_rows(numbers):
            dropped[name] = "row number"
        else:
            columns[name] = numbers
    if not columns:
        found = ", ".join(f'"{name}" ({reason})' for name, reason in list(dropped.items())[:5])
        raise InputError(f"{path} has no column of measurements; it has {found}. {_SAVE_AS}")

    dataset = from_matrix(np.column_stack([*columns.values()]), [*columns], dropped, str(path))
    if all(re.match(_NUMBER, name, re.IGNORECASE) for name in columns):
        # Wavelengths make just such a header, so this cannot be an error.
        return dataset.with_warnings(
            "The first line is all numbers, and was taken as the column names. "
            "If it is data, add a header line above it."
        )
    return dataset


def read_table_records(path: Path, choose: Choose) -> Records:
    """Every row. The columns that are not chosen are carried along as the text that they were."""
    table, names = _open(path)
    chosen = choose(names, str(path))
    columns = [_parse(table.column(index), names[index], path, asked=True) for index in chosen]
    others = sorted(set(range(len(names))) - set(chosen))
    carried = table.select(others).to_pandas() if others else None
    return Records(np.column_stack(columns), tuple(names[i] for i in chosen), str(path), carried)


def _open(path: Path) -> tuple[pa.Table, list[str]]:
    table = _read_text(path)
    names = [name.strip() or f"Unnamed: {i}" for i, name in enumerate(table.column_names)]
    if len(names) == 1 and re.search(r"[;\t|]", names[0]):
        raise InputError(f"{path} is not separated by commas. {_SAVE_AS}")
    if table.num_rows == 0:
        raise InputError(f"{path} has a header but no rows. Check that it was saved whole.")
    return table, names


def _read_text(path: Path) -> pa.Table:
    """Every cell as text: guessing types would let one typing error turn a column into text."""
    read = csv.ReadOptions(block_size=_BLOCK_BYTES, use_threads=False)
    parse = csv.ParseOptions(newlines_in_values=True)
    try:
        with csv.open_csv(path, read, parse) as reader:
            types = dict.fromkeys(reader.schema.names, pa.string())
        if any("\0" in name for name in types):
            raise InputError(f"{path} is not UTF-8 text. {_SAVE_AS}")
        return csv.read_csv(path, read, parse, csv.ConvertOptions(column_types=types))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. {_SAVE_AS}") from error
    except pa.ArrowInvalid as error:
        cause = "".join(c if c.isprintable() else " " for c in str(error)[:200])
        raise InputError(f"{path} cannot be read as a table ({cause}). {_SAVE_AS}") from error


def _parse(cells: pa.ChunkedArray, name: str, path: Path, asked: bool) -> FloatArray | str:
    """The column's numbers, with NaN where missing, or else the reason that it has none."""
    trimmed = pc.utf8_trim_whitespace(cells)
    text = pc.utf8_lower(trimmed)
    present = ~pc.is_in(text, pa.array(_MISSING)).to_numpy()
    numeric = pc.match_substring_regex(text, _NUMBER).to_numpy()
    wrong = present & ~numeric
    if not wrong.any():
        if not present.any() and not asked:
            return "empty"
        return np.asarray(pc.if_else(numeric, text, None).cast(pa.float64()).to_numpy())
    meant_as_number = numeric | pc.match_substring_regex(text, _FORMATTED_NUMBER).to_numpy()
    if not asked and 2 * meant_as_number.sum() < present.sum():
        return "text"
    row = int(wrong.argmax())
    raise InputError(
        f'{path}, column "{name}", row {row + 2}: "{trimmed[row].as_py()[:40]}" is not a number. '
        f'Write it as plain digits with a decimal point, or pass --exclude "{name}" in training.'
    )


def _counts_rows(numbers: FloatArray) -> bool:
    return len(numbers) > 2 and numbers[0] in (0, 1) and bool(np.all(np.diff(numbers) == 1))
