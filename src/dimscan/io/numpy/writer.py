"""The values alone, as a .npy: in the shape of the array that they belong to, if they do."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dimscan.io.output import Output
from dimscan.names import Numbered
from dimscan.numerics.arrays import FloatArray


def write_npy(path: Path, output: Output) -> None:
    output, source = output.numbered(categories_only=True), output.source
    first = 1 if output.classes else 0  # with no names, only probabilities are clear
    columns, features = np.arange(first, len(output.names)), None
    layout = None
    if output.layout:
        from dimscan.io.netcdf.layout import CubeLayout  # which imports xarray

        layout = CubeLayout.from_text(output.layout)
    if layout and layout.of_array:  # each feature has its own place, even if others were left out
        features = [layout.sizes[dim] for dim in layout.feature_dims(*layout.variables)]
        place = {name: at for at, name in enumerate(output.names)}
        columns = np.array([place.get(name, -1) for name in Numbered.of(math.prod(features))])
    has_shape = features or isinstance(source.names, Numbered)
    values = (np.where(columns < 0, np.nan, block.values[:, columns]) for block in output.blocks)

    with path.open("wb") as file:
        if layout and features and source.shape and len(source.shape) == len(layout.sample_dims):
            (dims,) = (each["dims"] for each in layout.variables.values())
            axes = [dims.index(dim) for dim in layout.sample_dims]
            if axes != list(range(len(axes))):
                sizes = {**layout.sizes, **dict(zip(layout.sample_dims, source.shape, strict=True))}
                _write_along(file, [sizes[dim] for dim in dims], axes, values)
                return
        backwards = bool(output.in_place and source.transposed)
        row_shape = source.shape if has_shape else None
        _write_rows(file, row_shape, features or [len(columns)], values, backwards)


def _write_rows(
    file: BinaryIO,
    row_shape: tuple[int, ...] | None,
    features: list[int],
    blocks: Iterator[FloatArray],
    backwards: bool,
) -> None:
    """NumPy pads a header so that the count of rows can be corrected once it is known."""

    def write_header(rows: int) -> None:
        shape = (*(row_shape or [rows]), *features)
        _write_header(file, shape[::-1] if backwards else shape, backwards)

    write_header(rows := 0)
    for values in blocks:
        file.write(values.astype("<f8", copy=False).tobytes())
        rows += len(values)
    write_header(rows)


def _write_along(
    file: BinaryIO, shape: list[int], axes: list[int], blocks: Iterator[FloatArray]
) -> None:
    """Where the rows' dimensions are not the first, as in bands × height × width."""
    _write_header(file, tuple(shape), False)
    start, size = file.tell(), 8 * math.prod(shape)
    for done in range(0, size, 1 << 24):  # a full disk would crash a write to a map
        file.write(bytes(min(1 << 24, size - done)))
    file.flush()
    done = 0
    for values in blocks:
        whole = np.memmap(file.name, "<f8", "r+", start, tuple(shape))
        by_row = np.moveaxis(whole, axes, range(len(axes)))
        rows = np.unravel_index(
            np.arange(done, done := done + len(values)), by_row.shape[: len(axes)]
        )
        by_row[rows] = values.reshape(-1, *by_row.shape[len(axes) :])
        whole.flush()


def _write_header(file: BinaryIO, shape: tuple[int, ...], fortran_order: bool) -> None:
    file.seek(0)
    header = {"descr": "<f8", "fortran_order": fortran_order, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
