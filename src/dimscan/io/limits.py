"""Sizes far above real use, past which a file is refused before it exhausts time or memory."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dimscan.errors import InputError
from dimscan.messages import Message

MIB, GIB = 1 << 20, 1 << 30

COLUMNS = 200_000  # three times a genome, or a global grid of one degree
CELL_CHARACTERS = MIB
LINE_CHARACTERS = 16 * MIB
RASTER_CELLS = 10**11  # a hundred times a global grid of one kilometre; likewise an array's rows
MATRIX_ENTRIES = 10**9  # of a sparse matrix that is read whole, which take 16 bytes each in memory
TABLE_CELLS = 2 * 10**8  # of one that is read whole: transposed, or of a statistics program

# By what a format holds in memory: a zip of rasters and a gzipped table are streamed.
STREAMED_BYTES, ARRAY_BYTES, WORKBOOK_BYTES = 256 * GIB, 16 * GIB, GIB
R_BYTES, JSON_BYTES = 2 * GIB, GIB  # which take several times as much as Python's objects
_RATIO, _ANY_RATIO_BYTES = 200, 256 * MIB  # data packs by 2 to 20, and nothing but zeros by 1,000


def check_columns(count: int, source: str) -> None:
    fix = Message(
        "Check that rows are samples and columns are features ({--transpose:True} swaps them), or "
        "keep fewer features"
    )
    check_count(count, COLUMNS, "columns", source, fix)


def check_count(count: int, most: int, things: str, source: str, fix: str) -> None:
    if count > most:
        raise InputError(source, f" has {count:,} {things}, and the limit is {most:,}. ", fix, ".")


def check_unpacked(path: Path, size: int, most: int) -> None:
    if size > most:
        limit = f"{most // GIB} GiB"
    elif size > max(_ANY_RATIO_BYTES, _RATIO * path.stat().st_size):
        limit = f"{_RATIO} times the packed size"
    else:
        return
    raise InputError(
        f"{path} unpacks to {size / GIB:,.2f} GiB or more, and the limit is {limit}. If you trust "
        "it, give its content unpacked: as GeoTIFFs, a .csv, a .parquet or a .npy."
    )


def check_datasets(group: Any, path: Path) -> None:
    """Those of an HDF5 group that is to be read whole, by the sizes that they declare."""
    sizes = [0]
    group.visititems(lambda _, item: sizes.append(getattr(item, "size", 0) or 0))
    fix = "Save it as an .h5ad, which is read in pieces"
    check_count(max(sizes), MATRIX_ENTRIES, "entries", str(path), fix)


def check_members(path: Path, members: Iterable[zipfile.ZipInfo], most: int) -> None:
    """The sizes that a zip declares bind it: no reader takes more from a member."""
    check_unpacked(path, sum(member.file_size for member in members), most)
