"""The data frames and matrices in R's .rds and .rda files.

rdata parses a file, and runs nothing in it. Its converter is not used: that fails on a function
beside the data or a matrix among the columns, and drops a column whose name repeats.
"""

import bz2
import gzip
import lzma
import warnings
import zlib
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from dimscan.errors import InputError, require
from dimscan.io import limits
from dimscan.io.numpy import NamedMatrix, array_source, chosen_array, one_of_several
from dimscan.io.source import Source, reading
from dimscan.io.table.frames import PandasFrame
from dimscan.io.table.profiles import NOT_NUMBERS
from dimscan.names import Numbered
from dimscan.read_options import ReadOptions

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_DAMAGE = (ValueError, TypeError, LookupError, RuntimeError, AssertionError, AttributeError)
_NUMBERS = ("REAL", "INT", "LGL", "CPLX")
_ROW_NAMES = "rownames"


def open_r(path: Path, read_options: ReadOptions) -> Source:
    """A part of a list, or a slot, is named as in study.counts."""
    failures = (*_DAMAGE, zlib.error, lzma.LZMAError)
    with reading(path, "a file of R", *failures), warnings.catch_warnings(action="ignore"):
        if not (found := dict(_parsed(path).tables(""))):
            raise InputError(f"{path} holds no data frame and no matrix of numbers. Save one in R.")
        name = chosen_array(path, {n: each.shape for n, each in found.items()}, read_options.layer)
        source = _source(found[name], f'{path}, "{name}"' if name else str(path), read_options)
    return one_of_several(source, name, list(found))


class _Object:
    """One of R's, as rdata has parsed it. Text that names no encoding is in the file's."""

    def __init__(self, node: Any, encoding: str) -> None:
        self._node, self._encoding = node.referenced_object or node, encoding
        self.kind: str = self._node.info.type.name

    @cached_property
    def attributes(self) -> dict[str, "_Object"]:
        return dict(self._pairs(self._node.attributes))

    def attribute(self, name: str) -> Any:
        return self.attributes[name].values if name in self.attributes else []

    @cached_property
    def values(self) -> Any:
        """Numbers as an array, which is masked where an integer is NA; anything else as a list."""
        from rdata.conversion import convert_char

        if self.kind in _NUMBERS:
            return self._node.value
        if self.kind == "STR":
            return [convert_char(x, default_encoding=self._encoding) for x in self._node.value]
        return [_Object(x, self._encoding) for x in self._node.value] if self.kind == "VEC" else []

    @property
    def shape(self) -> tuple[int, ...]:
        if "data.frame" in self.attribute("class"):
            rows = self.attribute("row.names")  # NA and their count, if they only count
            return abs(rows[1]) if np.ma.is_masked(rows) else len(rows), len(self.values)
        return tuple(map(int, self.attribute("Dim" if self.kind == "S4" else "dim")))

    def parts(self) -> list[tuple[str, "_Object"]]:
        """Those of a list, of a saved workspace, or of an object with slots."""
        if self.kind == "VEC":
            names = self.attribute("names") or [""] * len(self.values)
            pairs = enumerate(zip(names, self.values, strict=True), 1)
            return [(name or str(number), each) for number, (name, each) in pairs]
        return list(self.attributes.items() if self.kind == "S4" else self._pairs(self._node))

    def tables(self, name: str) -> Iterator[tuple[str, "_Object"]]:
        """The data frames and the arrays of numbers within it."""
        is_table = {"data.frame", "dgCMatrix"} & {*self.attribute("class")}
        if is_table or (self.kind in _NUMBERS and len(self.shape) > 1):
            yield name, self
            return
        for own, part in self.parts():
            yield from part.tables(f"{name}.{own}" if name else own)

    def _pairs(self, node: Any) -> Iterator[tuple[str, "_Object"]]:
        while node is not None and node.info.type.name == "LIST" and node.tag:
            symbol = (node.tag.referenced_object or node.tag).value
            yield symbol.value.decode(errors="replace"), _Object(node.value[0], self._encoding)
            node = node.value[1]


def _parsed(path: Path) -> _Object:
    """It is unpacked here, since rdata would set no limit."""
    parser = require("rdata", "stats", "Reading a file of R").parser
    with path.open("rb") as file:
        opener = _UNPACKERS.get(file.read(2), open)
    content = bytearray()
    with opener(path, "rb") as file:
        while block := file.read(16 * limits.MIB):
            content += block
            limits.check_unpacked(path, len(content), limits.R_BYTES)
    if not content.startswith((b"RD", b"X\n", b"A\n", b"A\r\n", b"B\n")):
        raise ValueError("it does not begin as saveRDS or save would begin it")
    size = len(content)

    def expanded(expand: Any, state: Any) -> Any:
        """R stores a sequence such as 1:1e9 as three numbers."""
        nonlocal size
        limits.check_unpacked(path, size := size + 8 * int(state.value[0]), limits.R_BYTES)
        return expand(state)

    usual = parser.DEFAULT_ALTREP_MAP
    limited = {name: partial(expanded, x) for name, x in usual.items() if b"compact" in name}
    parsed = parser.parse_data(content, altrep_constructor_dict={**usual, **limited})
    return _Object(parsed.object, parsed.extra.encoding or "utf-8")


def _source(table: _Object, label: str, read_options: ReadOptions) -> Source:
    names = [each.values for each in table.attribute("dimnames") or table.attribute("Dimnames")]
    if table.kind == "S4":
        matrix = csc_array(tuple(map(table.attribute, "xip")), table.shape)
        rows, columns = names[::-1] if read_options.transpose else names
        sparse = NamedMatrix(
            label, matrix.T if read_options.transpose else matrix, read_options, columns or None
        )
        sparse.name_rows(_ROW_NAMES, rows or range(1, sparse.rows + 1))
        sparse.row_noun, sparse.format_options = "row", ("transpose",)
        sparse.transposed = bool(read_options.transpose)
        return sparse
    if table.kind != "VEC" and (len(table.shape) > 2 or not any(names)):
        return array_source(label, table.values.reshape(table.shape, order="F"), read_options)
    limits.check_columns(table.shape[1], label)
    rows = names[0] if names and table.kind != "VEC" else table.attribute("row.names")
    columns = list(_columns(table, ""))
    usable = [(name, cells) for name, cells, _ in columns if cells is not None]
    frame = pd.DataFrame(dict(enumerate(cells for _, cells in usable)), range(table.shape[0]))
    frame.columns = [name for name, _ in usable]
    if isinstance(rows, list) and rows:
        frame.index = pd.Index(rows, name=_ROW_NAMES)
    source = PandasFrame(frame, read_options, label, {n: own for n, _, own in columns if own})
    source.unusable = {name: NOT_NUMBERS for name, cells, _ in columns if cells is None}
    return source


def _columns(part: _Object, name: str) -> Iterator[tuple[str, Any, dict[Any, str]]]:
    """Each one's name, its cells unless they are lists, and any labels that haven gave them."""
    prefix = name and f"{name}."
    if "data.frame" in part.attribute("class"):
        for own, column in part.parts():
            yield from _columns(column, prefix + own)
    elif part.kind in _NUMBERS and len(part.shape) == 2:
        dimnames, width = part.attribute("dimnames"), part.shape[1]
        names = (dimnames and dimnames[1].values) or Numbered.of(width)
        for own, cells in zip(names, part.values.reshape(width, -1), strict=True):
            yield f"{prefix}{own}" if width > 1 or not name else name, _nullable(cells), {}
    elif part.kind not in (*_NUMBERS, "STR") or len(part.shape) > 1:
        yield name, None, {}
    else:
        labels = part.attributes.get("labels")
        pairs = zip(labels.values, labels.attribute("names"), strict=False) if labels else ()
        yield name, _cells(part), {code: text for code, text in pairs if code is not np.ma.masked}


def _cells(column: _Object) -> Any:
    values, classes = column.values, column.attribute("class")
    if "factor" in classes:
        levels = ["NA" if each is None else each for each in column.attribute("levels")]
        return pd.Categorical.from_codes(np.ma.filled(values, 0) - 1, levels, "ordered" in classes)
    if "integer64" in classes:  # of bit64, which keeps them in the bits of floats
        return _nullable(np.ma.masked_equal(values.view(np.int64), np.iinfo(np.int64).min))
    if "Date" in classes or "POSIXct" in classes:
        seconds = np.ma.filled(values.astype(float), np.nan) * (86_400 if "Date" in classes else 1)
        return np.where(np.isfinite(seconds), seconds * 1e3, np.nan).astype("datetime64[ms]")
    cells = pd.Series(_nullable(values) if column.kind != "STR" else values)
    if len(bounds := column.attribute("na_range")):  # what SPSS declared as missing
        cells = cells.mask(cells.between(*bounds))
    return cells.mask(cells.isin(list(column.attribute("na_values"))))


def _nullable(values: Any) -> Any:
    """R's NA among floats is a NaN that would set off a warning wherever it is used."""
    if values.dtype.kind in "fc":
        return np.where(np.isnan(values), np.nan, values)
    kind = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
    return kind(np.ma.getdata(values), np.ma.getmaskarray(values))
