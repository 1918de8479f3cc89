"""--bounds and --mask: the part of a grid to use. A cell is in it if its centre is."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dimscan.errors import InputError
from dimscan.io.formats import format_of
from dimscan.io.geography import Grid, within
from dimscan.io.raster.layers import data_file, open_raster, reading_raster
from dimscan.io.source import no_cell, reading
from dimscan.messages import Message
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.read_options import ReadOptions

_LONGEST_EDGE = 0.02  # degrees: a chord of a parallel then lies within 5 cm of it


class Region:
    """`grid` is the smallest part of the whole that holds the bounds. Lines count from its top."""

    def __init__(self, whole: Grid, read_options: ReadOptions, source: str) -> None:
        self._whole, self._bounds, self._mask = whole, read_options.bounds, read_options.mask or ""
        self._top, self._left, self.grid = 0, 0, whole
        self.resources = ExitStack()
        if self._bounds:
            self._crop(source)
        is_raster = (form := format_of(Path(self._mask))) and form.combines
        self._shapes = self._polygons() if self._mask and not is_raster else None

    def strips(self, height: int) -> Iterator[tuple[int, int]]:
        """First and last lines, cut where the whole grid's strips of that height would be."""
        lines = self.grid.height
        return pairwise([0, *range(height - self._top % height, lines, height), lines])

    def window(self, top: int, bottom: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """These lines on the whole grid."""
        return (self._top + top, self._top + bottom), (self._left, self._left + self.grid.width)

    def inside(self, top: int, bottom: int) -> BoolArray:
        """(cells of these lines,)"""
        inside = np.ones((bottom - top, self.grid.width), bool)
        if self._bounds:
            down, right = np.arange(top, bottom)[:, None] + 0.5, np.arange(self.grid.width) + 0.5
            inside &= np.logical_and(*self._within(*self.grid.coordinates(down, right)))
        if self._shapes is not None:
            from rasterio import features

            places = (each.transform for each in _turns(_shifted(self.grid, top, 0)))
            masks = [features.geometry_mask(self._shapes, inside.shape, each) for each in places]
            inside &= ~np.all(masks, axis=0)
        elif self._mask:
            inside &= self._marked(top, bottom)
        return inside.ravel()

    def _within(self, x: FloatArray, y: FloatArray) -> tuple[BoolArray, ...]:
        return within(self._bounds, x, y, bool(self._whole.crs and self._whole.crs.is_geographic))

    def _crop(self, source: str) -> None:
        whole = self._whole
        if whole.transform.b or whole.transform.d:  # rotated, so no line is all outside
            return
        x, _ = whole.coordinates(np.zeros(1), np.arange(whole.width) + 0.5)
        _, y = whole.coordinates(np.arange(whole.height) + 0.5, np.zeros(1))
        columns, rows = map(np.flatnonzero, self._within(x, y))
        if not (columns.size and rows.size):
            raise no_cell(source, whole)
        self._top, self._left = int(rows[0]), int(columns[0])
        size = {"height": int(np.ptp(rows)) + 1, "width": int(np.ptp(columns)) + 1}
        self.grid = replace(_shifted(whole, self._top, self._left), **size)

    def _marked(self, top: int, bottom: int) -> BoolArray:
        """Where the mask raster is neither 0 nor missing, by its nearest cell."""
        with reading_raster(self._mask):
            window = self.window(top, bottom)
            marks = [each.read(1, window=window, masked=True) for each in self._mask_readers]
        return np.asarray(np.any([np.nan_to_num(each.filled(0)) for each in marks], axis=0))

    @cached_property
    def _mask_readers(self) -> list[Any]:
        """Readers of the mask raster, as it lies on the whole grid."""
        from rasterio.vrt import WarpedVRT

        raster = self.resources.enter_context(
            closing(open_raster(str(data_file(Path(self._mask)))))
        )
        own, whole = Grid.of(raster), self._whole
        if own.matches(whole):
            return [raster]
        if not (own.crs and whole.crs):
            raise InputError(
                f"{self._mask} has {own}, and the layers have {whole}. ",
                Message("Without a CRS for each, give {--mask} a raster on the layers' own grid."),
            )
        warped = (WarpedVRT(raster, **vars(each)) for each in _turns(whole))
        return [self.resources.enter_context(closing(each)) for each in warped]

    def _polygons(self) -> list[Any]:
        from rasterio import features, warp
        from rasterio._err import CPLE_BaseError
        from rasterio.crs import CRS

        path = Path(self._mask)
        if path.suffix.lower() not in (".geojson", ".json") or not self._whole.crs:
            raise InputError.of(
                "{--mask} cannot use {path}. Give a raster, or for layers that have a CRS, "
                "polygons as .geojson.",
                path=path,
            )
        damage = ValueError, LookupError, TypeError, AttributeError, CPLE_BaseError
        with reading(path, "GeoJSON", *damage):
            content = json.loads(path.read_bytes())
            shapes = [each.get("geometry", each) for each in content.get("features", [content])]
            if not shapes or not all(map(features.is_valid_geom, shapes)):
                raise ValueError("it holds no shapes, or an empty one")
            # Only an EPSG code is taken from the file: GDAL would follow a path or an address.
            code = content.get("crs", {}).get("properties", {}).get("name", "CRS84").split(":")[-1]
            crs = f"EPSG:{4326 if code == 'CRS84' else int(code)}"
            if CRS.from_string(crs).is_geographic and crs != self._whole.crs:
                shapes = [_densified(each) for each in shapes]
            return list(warp.transform_geom(crs, self._whole.crs, shapes))


def _densified(shape: dict[str, Any]) -> dict[str, Any]:
    """An edge is straight in degrees (RFC 7946), so on another map it needs many points."""

    def lines(parts: Any) -> Any:
        if not isinstance(parts[0][0], int | float):
            return [lines(each) for each in parts]
        points = np.array([each[:2] for each in parts], float)
        lengths = np.abs(np.diff(points, axis=0)).max(axis=1).clip(0, 360)
        starts = np.cumsum([0, *np.ceil(lengths / _LONGEST_EDGE).clip(1)])
        along = np.arange(starts[-1] + 1)
        return np.column_stack([np.interp(along, starts, axis) for axis in points.T]).tolist()

    if "geometries" in shape:
        return shape | {"geometries": [_densified(each) for each in shape["geometries"]]}
    if "Point" in shape["type"]:
        return shape
    return shape | {"coordinates": lines(shape["coordinates"])}


def _turns(grid: Grid) -> list[Grid]:
    """It, and if it is in degrees, the same places a turn east or west: 350°E is 10°W."""
    if not (grid.crs and grid.crs.is_geographic):
        return [grid]
    east = grid.corners()[:, 0]
    turns = [0, *[360] * bool(east.min() < 0), *[-360] * bool(east.max() > 180)]
    a, b, c, d, e, f = grid.transform[:6]
    return [replace(grid, transform=type(grid.transform)(a, b, c + x, d, e, f)) for x in turns]


def _shifted(grid: Grid, down: int, right: int) -> Grid:
    a, b, _, d, e, _ = grid.transform[:6]
    x, y = grid.coordinates(np.array(float(down)), np.array(float(right)))
    return replace(grid, transform=type(grid.transform)(a, b, float(x), d, e, float(y)))
