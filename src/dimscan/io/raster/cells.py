"""Raster layers on one grid as a row for each cell that has a value, and rows back as a GeoTIFF."""

import math
import os
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from itertools import chain, groupby, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.geography import Grid, locate_cells
from dimscan.io.nodata import Packing, is_nodata
from dimscan.io.output import Output, unwritable
from dimscan.io.raster.layers import (
    ALPHA,
    Layer,
    list_layers,
    open_raster,
    reading_raster,
    require_rasterio,
)
from dimscan.io.raster.region import Region
from dimscan.io.source import IMAGE_AXES, Axis, Block, Locations, Plane, Source
from dimscan.messages import Message
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.read_options import ReadOptions

_CACHE_BYTES = 64 * limits.MIB  # GDAL's own default is a twentieth of the machine's memory
_STRIP_VALUES, _MOST_STRIP_VALUES = 1 << 22, 1 << 26
_OPEN_FILES = 200  # macOS allows 256; any more are opened again for each strip
_STORED_LINES, _MOST_BANDS = 16, 65_535  # of a GeoTIFF that is written

_Band = tuple[FloatArray, Packing]  # stored values, with NaN where they are missing


class Rasters(Source):
    """A cell's index is its place on `grid`, which --bounds may have made smaller."""

    unit = "cell"
    keeps_incomplete_rows = False
    grid: Grid

    def __init__(self, paths: Sequence[Path], read_options: ReadOptions) -> None:
        layers, files, not_read, has_pages = list_layers(paths, read_options.layer)
        mask = Path(read_options.mask).resolve() if read_options.mask else None
        masks = [layer for layer in layers if Path(layer.location).resolve() == mask]
        masks *= len(masks) < len(layers)  # a lone file may be its own mask
        self._layers = [layer for layer in layers if layer not in masks]
        label = ", ".join(map(str, paths[:3])) + (", …" if len(paths) > 3 else "")
        super().__init__(label, [layer.name for layer in self._layers], read_options)
        self.unusable = {layer.name: "--mask" for layer in masks}
        self.origin = layers[0].origin
        self.files, self.grid, self.not_read = files, layers[0].grid, not_read
        self._cells = self.grid.height * self.grid.width
        self.format_options = ("bounds", "mask", *["layer"] * has_pages)
        self.declared = {layer.name: layer.declared for layer in self._layers if layer.declared}
        self.coordinates = self.identity_names
        self.warn_not_read()

    def left_out(self, candidates: Sequence[int], asked: Collection[str]) -> dict[str, str]:
        """A layer with no value is more likely a mistake than a blank column."""
        return self.declared_among(candidates, asked)

    def passed_over(self, rows: int) -> list[str]:
        cells = f"{self._cells - rows:,} cell(s) that have no value in any layer"
        if self.read_options.bounds or self.read_options.mask:
            cells += Message(" or lie outside {--bounds} or {--mask}")
        return [*self.not_read, *[cells] * (rows < self._cells)]

    def names_from(self, files: Iterable[Path]) -> list[str]:
        others = {path.resolve() for path in files}
        return [layer.name for layer in self._layers if Path(layer.location).resolve() in others]

    def use_columns(self, chosen: Sequence[int]) -> None:
        self._region(chosen)

    def _region(self, chosen: Sequence[int]) -> Region:
        """Layers that are not read may lie on any grid, so it depends on those that are."""
        first, *others = (self._layers[column] for column in chosen)
        for layer in others:
            if not layer.grid.matches(first.grid):
                raise InputError(
                    f"{self.label}: the layers are on different grids.\n  {first.name}: "
                    f"{first.grid}\n  {layer.name}: {layer.grid}\n"
                    "Resample them to one grid (gdalwarp does), or pass ",
                    Message("{--exclude}.", exclude=[layer.name]),
                )
        region = Region(first.grid, self.read_options, self.label)
        self.grid, self._cells = region.grid, first.grid.height * first.grid.width
        cells, fix = self.grid.height * self.grid.width, Message("Take a part with {--bounds}")
        limits.check_count(cells, limits.RASTER_CELLS, "cells", self.label, fix)
        return region

    def blocks(self, chosen: Sequence[int], carry: Sequence[int] = ()) -> Iterator[Block]:
        region, layers = self._region(chosen), [self._layers[column] for column in chosen]
        files = defaultdict(list)
        for place, layer in enumerate(layers):
            files[layer.location].append(place)
        # An alpha band that is asked for holds something else, as GDAL's fourth often does.
        alphas = {
            each.location: each.band
            for each in self._layers
            if each.declared == ALPHA and each not in layers
        }
        with region.resources as stack:
            # Not entered: GDAL's settings nest, and a writer's would end in the middle of these.
            require_rasterio().env.set_gdal_config("GDAL_CACHEMAX", _CACHE_BYTES)
            kept_open = {}
            for location in list(files)[:_OPEN_FILES]:
                with reading_raster(location):
                    kept_open[location] = open_raster(location)
                stack.callback(kept_open[location].close)
            pool = stack.enter_context(ThreadPoolExecutor(min(8, os.cpu_count() or 1)))

            def read(location: str, window: Any) -> list[_Band]:
                with reading_raster(location):
                    raster = kept_open.get(location)
                    with nullcontext(raster) if raster else open_raster(location) as raster:
                        bands = [layers[place].band for place in files[location]]
                        return _bands(raster, bands, window, alphas.get(location))

            for top, bottom in region.strips(_strip_height(layers, self.grid)):
                by_file = pool.map(read, files, repeat(region.window(top, bottom)))
                bands = dict(zip(chain(*files.values()), chain(*by_file), strict=True))
                yield from self._of_strip([bands[at] for at in sorted(bands)], region, top, bottom)
                del bands

    def identity(self, index: IntArray) -> dict[str, pa.Array]:
        rows, columns = np.divmod(index, self.grid.width)
        x, y = self.grid.coordinates(rows + 0.5, columns + 0.5)
        prefix = "cell_" if {"x", "y"} & set(self.names) else ""
        return {f"{prefix}x": pa.array(x), f"{prefix}y": pa.array(y)}

    def locate(self, index: IntArray, features: Sequence[str]) -> Locations:
        if located := locate_cells(self.grid, index):
            return Locations(positions=located[0], areas=located[1])
        warning = (
            "The layers have no map coordinates that put every cell on the Earth, so all "
            "cells count alike, and blocks are measured in cells."
        )
        cells = np.stack(np.divmod(index, self.grid.width)[::-1], axis=1).astype(np.float64)
        return Locations(positions=cells, position_unit="cells", warnings=(warning,))

    def place(self, index: int) -> str:
        x, y = (column[0].as_py() for column in self.identity(np.array([index])).values())
        return f"at x {x:.8g}, y {y:.8g}"

    def plane(self, index: IntArray) -> Plane:
        down, across = np.divmod(index, self.grid.width)
        (a, b, c, d, e, f), crs = self.grid.transform[:6], self.grid.crs
        if b or d or crs is None:  # a turned grid's edges follow no coordinate
            return Plane(across, down, *IMAGE_AXES)
        names = ("Longitude", "Latitude") if crs.is_geographic else ("x", "y")
        x, y = (f"{name} ({crs.units_factor[0]}s)" for name in names)
        return Plane(across, down, Axis(x, c, a), Axis(y, f, e))

    def stored_types(self, columns: Sequence[int]) -> list[Any]:
        """As its values are read: float32 holds every cell of most rasters exactly."""
        types = {}
        for location in {self._layers[column].location for column in columns}:
            with reading_raster(location), open_raster(location) as raster:
                plain = set(raster.scales) == {1} and not any(raster.offsets)
                types[location] = np.result_type(*{*raster.dtypes}, "f4" if plain else "f8")
        return [types[self._layers[column].location] for column in columns]

    def unit_of(self, column: int) -> str:
        return self._layers[column].unit

    def _of_strip(
        self, bands: list[_Band], region: Region, top: int, bottom: int
    ) -> Iterator[Block]:
        missing = np.ones(len(bands[0][0]), bool)
        for stored, packing in bands:
            for mark in self.nodata:
                values = stored * np.float64(packing.scale) + packing.offset
                stored[packing.is_nodata(values, mark)] = np.nan
            missing &= np.isnan(stored)
        (cells,) = np.nonzero(~missing & region.inside(top, bottom))
        step = self.block_rows(len(bands))
        for some in (cells[start : start + step] for start in range(0, len(cells), step)):
            values = np.empty((len(bands), len(some)))
            for row, (stored, packing) in zip(values, bands, strict=True):
                row[:] = stored[some]
                row *= packing.scale
                row += packing.offset
            yield Block(values.T.copy(), some + top * self.grid.width)


def _bands(raster: Any, bands: list[int], window: Any, alpha: int | None) -> list[_Band]:
    types, tags, flags = raster.dtypes, raster.nodatavals, raster.mask_flag_enums
    scales, offsets, kind = raster.scales, raster.offsets, np.result_type(*{*types}, "f4")
    together = [bands] if len({*types}) == 1 else [[band] for band in bands]  # a VRT's may differ
    stored = [x for some in together for x in raster.read(some, window=window, out_dtype=kind)]
    hidden = alpha and raster.read(alpha, window=window).ravel() == 0
    found = []
    for band, values in zip(bands, map(np.ravel, stored), strict=True):
        at, masks = band - 1, {flag.name for flag in flags[band - 1]}
        if tags[at] is not None and not np.isnan(tags[at]):
            values[is_nodata(values, float(tags[at]), types[at])] = np.nan
        if alpha:  # GDAL itself heeds it only as the second band of two, or the fourth of four
            values[hidden] = np.nan
        if not masks & {"all_valid", "nodata", "alpha"}:
            values[raster.read_masks(band, window=window).ravel() == 0] = np.nan
        found.append((values, Packing(types[at], scales[at], offsets[at])))
    return found


def _strip_height(layers: Sequence[Layer], grid: Grid) -> int:
    """Whole tiles where memory allows, so that none is unpacked twice."""
    tile, line = max(layer.block_height for layer in layers), grid.width * len(layers)
    if tile * line > _MOST_STRIP_VALUES:
        return max(1, _MOST_STRIP_VALUES // line)
    return tile * max(1, _STRIP_VALUES // (tile * line))


def write_geotiff(path: Path, output: Output) -> None:
    """One named band for each value, with NaN as nodata."""
    rasterio, grid, count = require_rasterio(), output.source.grid, len(output.names)
    assert grid is not None
    if count > _MOST_BANDS:
        raise unwritable(f"A GeoTIFF holds at most {_MOST_BANDS:,} bands", "a .parquet")
    output = output.numbered()
    storage = {"compress": "deflate", "zlevel": 1, "interleave": "band", "bigtiff": "if_safer"}
    content = {"count": count, "dtype": output.dtype, "nodata": np.nan, "blockysize": _STORED_LINES}
    try:
        with warnings.catch_warnings(action="ignore"):  # of a grid with no coordinates
            raster = rasterio.open(path, "w", driver="GTiff", **vars(grid), **content, **storage)
        with closing(raster):
            _describe(raster, output)
            for top, strip in _strips(output, grid):
                raster.write(strip, window=((top, top + strip.shape[1]), (0, grid.width)))
        _require_whole(path, grid)
    except rasterio.errors.RasterioError as error:  # as when the disk is full
        raise OSError(str(error)) from error


def _describe(raster: Any, output: Output) -> None:
    raster.descriptions = tuple(output.names)
    raster.update_tags(**output.tags)
    if output.in_place:
        raster.units = [output.source.unit_of(at) for at in output.in_place.columns]
    if output.blamed:
        raster.update_tags(raster.count, **{str(n): x for n, x in enumerate(output.blamed, 1)})


def _strips(output: Output, grid: Grid) -> Iterator[tuple[int, FloatArray]]:
    """The first line and the (bands, lines, width) of each strip that has a value."""
    count = len(output.names)
    lines = _STORED_LINES * max(1, _STRIP_VALUES // (_STORED_LINES * grid.width * count))

    def pieces() -> Iterator[tuple[int, IntArray, FloatArray]]:
        for block in output.blocks:
            numbers, cells = np.divmod(block.index, lines * grid.width)
            for number in np.unique(numbers).tolist():
                yield number, cells[numbers == number], block.values[numbers == number]

    for number, own in groupby(pieces(), key=lambda piece: piece[0]):
        top = number * lines
        strip = np.full((count, min(lines, grid.height - top), grid.width), np.nan, output.dtype)
        for _, cells, values in own:
            strip.reshape(count, -1)[:, cells] = values.T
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
