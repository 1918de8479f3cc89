"""Arrow's tables: Parquet files, folders of them, and tables in memory."""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from dimscan.errors import InputError
from dimscan.io.formats import FORMATS
from dimscan.io.output import MOST_NOVEL, Output
from dimscan.io.source import ORIGIN, reading, require_ending
from dimscan.io.table.frames import index_label, nullable_columns
from dimscan.io.table.reader import Batch, Table
from dimscan.names import natural
from dimscan.read_options import ReadOptions
from dimscan.wording import listed

_STREAMED = {"pre_buffer": False, "buffer_size": 1 << 16, "page_checksum_verification": True}
_ROW_GROUP_BYTES = 1 << 25
_WHOLE_KEY = re.compile(r"0|-?[1-9]\d{0,8}|__HIVE_DEFAULT_PARTITION__")  # the last is a hole
# By what their folders hold: tables whose old files stay, and only a log says which those are.
_LOGGED = {"_delta_log": "Delta Lake", "metadata/*.metadata.json": "Iceberg", ".hoodie": "Hudi"}


class _SchemaTable(Table):
    """What pandas has noted in a schema is heeded: its index, and its columns' own types."""

    format_options = ("decimal", "transpose")

    def __init__(self, label: str, schema: pa.Schema, rows: int, read_options: ReadOptions) -> None:
        with _reading(label):
            written = schema.pandas_metadata or {}
        index, columns = written.get("index_columns", ()), written.get("columns", ())
        self._stored, self._range = schema.names, _range_index(index, schema.names, rows)
        super().__init__(label, [*self._range, *schema.names], read_options)
        self.index_names = [*self._range, *(name for name in index if name in schema.names)]
        self.nullable = nullable_columns((c.get("name"), c.get("numpy_type")) for c in columns)
        self.categorical = {c.get("name") for c in columns if c.get("pandas_type") == "categorical"}
        self.origin = (schema.metadata or {}).get(ORIGIN.encode(), b"").decode() or None

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        added = len(self._range)
        stored, start = sorted({at - added for at in wanted if at >= added} or {0}), 0
        with _reading(self.label):
            for batch in self._record_batches(stored, self.block_rows(len(wanted))):
                rows = np.arange(start, start := start + batch.num_rows)
                columns = dict(zip(stored, batch.columns, strict=True))
                for each in self._range.values():
                    columns[-1] = pa.array(each.start + each.step * rows)
                if len(rows):
                    yield Batch([columns[at - added] for at in wanted], rows)

    @abstractmethod
    def _record_batches(self, columns: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        """Of the stored columns at these rising places, with at most so many rows in each."""


class ArrowTable(_SchemaTable):
    def __init__(self, data: pa.Table | pa.RecordBatch, read_options: ReadOptions) -> None:
        self._table = pa.table(data)
        super().__init__("The table", data.schema, data.num_rows, read_options)

    def _record_batches(self, columns: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        yield from self._table.select(columns).to_batches(rows)


class ParquetFile(_SchemaTable):
    """Read a batch at a time, whatever the size of its row groups."""

    def __init__(self, path: Path, read_options: ReadOptions) -> None:
        self._path = path
        with _reading(path), parquet.ParquetFile(path) as file:
            schema, rows = file.schema_arrow, file.metadata.num_rows
        super().__init__(str(path), schema, rows, read_options)

    def _record_batches(self, columns: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        names = [self._stored[at] for at in columns]
        distinct = len(set(self._stored)) == len(self._stored)
        with parquet.ParquetFile(self._path, **_STREAMED) as file:
            for batch in file.iter_batches(rows, columns=names if distinct else None):
                yield batch.select(names if distinct else columns)


class ParquetFolder(_SchemaTable):
    """Its files in natural order. A folder such as year=2020 gives a column of categories."""

    def __init__(self, path: Path, read_options: ReadOptions) -> None:
        from pyarrow import dataset

        files, others = _parts_of(path)
        schemas = []
        for file in files:  # or a column that the first lacks would be lost
            with _reading(file):
                require_ending(file, FORMATS["parquet"])
                schemas.append(parquet.read_schema(file))
        keys = _partition_keys(path, files, {name for each in schemas for name in each.names})
        with _reading(path):
            parts = dataset.dataset(
                [file.as_posix() for file in files],
                format=dataset.ParquetFileFormat(**_STREAMED),
                partitioning=dataset.HivePartitioning(pa.schema(keys)),
                partition_base_dir=path.as_posix(),
            )
            self._fragments = list(parts.get_fragments())
        try:
            self._schema = pa.unify_schemas([parts.schema, *schemas], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(
                f"{path}: its files are not parts of one table ({error}). Name one file, or move "
                "the others out of the folder."
            ) from error
        super().__init__(str(path), self._schema, -1, read_options)
        self.files, self.categorical = files, {*self.categorical, *keys}
        if others:
            self.not_read.append(f"the files that are not Parquet: {listed(others, 4)}")

    def _record_batches(self, columns: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        names = [self._stored[at] for at in columns]
        for fragment in self._fragments:
            yield from fragment.to_batches(self._schema, names, batch_size=rows, batch_readahead=1)


def open_parquet(path: Path, read_options: ReadOptions) -> Table:
    return (ParquetFolder if path.is_dir() else ParquetFile)(path, read_options)


def write_parquet(path: Path, output: Output) -> None:
    tables = output.with_truths().tables()
    first = next(tables)
    repetitive = [*first.column_names[: -len(output.names)], MOST_NOVEL]
    with parquet.ParquetWriter(path, first.schema, use_dictionary=repetitive) as writer:
        group: list[pa.Table] = []
        for table in chain([first], tables):
            if group and len(group) * first.nbytes > _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group.clear()
            group.append(table)
        writer.write_table(pa.concat_tables(group))


def _parts_of(folder: Path) -> tuple[list[Path], list[str]]:
    """Its Parquet files, and the names of others. Spark's own notes begin with _ or a dot."""
    root = folder.resolve()
    while "=" in root.name or (root.name == "data" and (root.parent / "metadata").is_dir()):
        root = root.parent
    if kind := next((kind for mark, kind in _LOGGED.items() if any(root.glob(mark))), None):
        raise InputError(
            f"{folder} is a table of {kind}, whose files include rows that were deleted or "
            "overwritten. Export it as plain Parquet, or in Python pass it as a data frame."
        )
    names = (each.relative_to(folder) for each in folder.rglob("*") if each.is_file())
    visible = [name for name in names if not any(part[0] in "._" for part in name.parts)]
    visible.sort(key=lambda name: natural(name.as_posix()))
    parts = [name for name in visible if name.suffix.lower() in FORMATS["parquet"].all_suffixes]
    parts = parts or [name for name in visible if not name.suffix]  # as Hive's have none
    if not parts:
        raise InputError(f"{folder} holds no Parquet file. Check that it was copied whole.")
    return [folder / name for name in parts], sorted(map(str, {*visible} - {*parts}))


def _partition_keys(folder: Path, files: list[Path], own: Collection[str]) -> dict[str, Any]:
    """Their types, but for those that the files hold too. Arrow would take both 01 and 1 for 1."""
    values = defaultdict(list)
    for name in (name for file in files for name in file.relative_to(folder).parent.parts):
        key, is_key, value = name.partition("=")
        if is_key and unquote(key) not in own:
            values[unquote(key)].append(value)
    return {
        key: pa.int32() if all(map(_WHOLE_KEY.fullmatch, found)) else pa.string()
        for key, found in values.items()
    }


def _range_index(index: Sequence[Any], names: Sequence[str], rows: int) -> dict[str, range]:
    """By its name: an index that pandas stores as three numbers, if it says more than position."""
    for each in index:
        if isinstance(each, dict) and each.get("kind") == "range":
            name, labels = each.get("name"), range(each["start"], each["stop"], each["step"])
            if len(labels) == rows and (name is not None or labels != range(rows)):
                return {index_label(name, names): labels}
    return {}


def _reading(label: object) -> AbstractContextManager[None]:
    return reading(label, "Parquet", pa.ArrowException, ValueError)
