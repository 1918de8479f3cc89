"""Cells back on their grid, as a GeoTIFF."""

import math
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from dimscan.errors import InputError
from dimscan.io.output import Output
from dimscan.io.raster.gdal import open_raster, require_rasterio
from dimscan.io.raster.grid import Grid
from dimscan.numerics.arrays import FloatArray

_STORED_LINES, _STRIP_VALUES = 16, 1 << 22
_MOST_BANDS = 65_535


def write_geotiff(path: Path, output: Output) -> None:
    """One named band for each value, with NaN as nodata."""
    grid = output.source.grid
    assert grid is not None
    try:
        _write_bands(path, output.numbered(), grid)
        _require_whole(path, grid)
    except require_rasterio().errors.RasterioError as error:  # as when the disk is full
        raise OSError(str(error)) from error


def _write_bands(path: Path, output: Output, grid: Grid) -> None:
    rasterio, count = require_rasterio(), len(output.names)
    if count > _MOST_BANDS:
        raise InputError(f"A GeoTIFF holds at most {_MOST_BANDS:,} bands. Give -o a .parquet.")
    storage = {"compress": "deflate", "zlevel": 1, "interleave": "band", "bigtiff": "if_safer"}
    content = {"count": count, "dtype": output.dtype, "nodata": np.nan, "blockysize": _STORED_LINES}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        raster = rasterio.open(path, "w", driver="GTiff", **vars(grid), **content, **storage)
    with closing(raster):
        raster.descriptions = tuple(output.names)
        if output.in_place:
            raster.units = [output.source.unit_of(at) for at in output.in_place.columns]
        if output.origin:
            raster.update_tags(**output.tags)
        if output.blamed:
            raster.update_tags(count, **{str(n): name for n, name in enumerate(output.blamed, 1)})
        for top, strip in _strips(output, grid):
            raster.write(strip, window=((top, top + strip.shape[1]), (0, grid.width)))


def _strips(output: Output, grid: Grid) -> Iterator[tuple[int, FloatArray]]:
    """The first line and the (bands, lines, width) of each strip that has a value."""
    count = len(output.names)
    lines = _STORED_LINES * max(1, _STRIP_VALUES // (_STORED_LINES * grid.width * count))
    top, strip = 0, None
    for block in output.blocks:
        tops = block.index // (lines * grid.width) * lines
        for each in np.unique(tops).tolist():
            if strip is None or each != top:
                if strip is not None:
                    yield top, strip
                shape = (count, min(lines, grid.height - each), grid.width)
                top, strip = each, np.full(shape, np.nan, output.dtype)
            here = tops == top
            strip.reshape(count, -1)[:, block.index[here] - top * grid.width] = block.values[here].T
    if strip is not None:
        yield top, strip


def _require_whole(path: Path, grid: Grid) -> None:
    """GDAL writes much of a file as it closes it, and rasterio reports no failure of that."""
    size = path.stat().st_size
    with open_raster(str(path)) as raster:
        for band in raster.indexes:
            for strip in range(math.ceil(grid.height / raster.block_shapes[0][0])):
                start, length = (
                    int(raster.get_tag_item(f"BLOCK_{item}_0_{strip}", "TIFF", band) or 0)
                    for item in ("OFFSET", "SIZE")
                )
                if not start or not length or start + length > size:
                    raise OSError("it was cut short")
