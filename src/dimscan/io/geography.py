"""Where a raster's cells lie, on its grid and on an equal-area map, and the ground they cover."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray

if TYPE_CHECKING:
    from rasterio import Affine
    from rasterio.crs import CRS

_GRID_TOLERANCE = 0.01  # of a cell: corners that differ by less differ by rounding

_EARTH_RADIUS_KM = 6371.0072  # the sphere with the surface area of the WGS 84 ellipsoid
_STANDARD_PARALLEL = np.radians(30.0)  # as in EASE-Grid 2.0, the usual global equal-area grid
_PATCHES = 256  # across a projected map: within one, a cell's area changes by well under 1%
_POINTS = 1 << 16  # rasterio returns lists, of 32 bytes a number


@dataclass(frozen=True)
class Grid:
    """The size and place of a raster."""

    height: int
    width: int
    transform: "Affine"
    crs: "CRS | None"

    @classmethod
    def of(cls, raster: Any) -> "Grid":
        return cls(raster.height, raster.width, raster.transform, raster.crs)

    def coordinates(self, down: FloatArray, right: FloatArray) -> tuple[FloatArray, FloatArray]:
        """x and y of the points that lie so many cells from the top left corner."""
        a, b, c, d, e, f = self.transform[:6]
        return a * right + b * down + c, d * right + e * down + f

    def corners(self) -> FloatArray:
        down, right = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], dtype=np.float64)
        return np.column_stack(self.coordinates(down * self.height, right * self.width))

    def matches(self, other: "Grid") -> bool:
        if (self.height, self.width, self.crs) != (other.height, other.width, other.crs):
            return False
        cell = abs(self.transform.determinant) ** 0.5
        return bool(np.abs(self.corners() - other.corners()).max() < _GRID_TOLERANCE * cell)

    def __str__(self) -> str:
        (left, top), *_, (right, bottom) = self.corners()
        return (
            f"{self.height} × {self.width} cells, {self.crs or 'no CRS'}, "
            f"x {left:.8g} to {right:.8g}, y {bottom:.8g} to {top:.8g}"
        )


def within(bounds: Any, x: FloatArray, y: FloatArray, in_degrees: bool) -> tuple[BoolArray, ...]:
    """Which `x` lie from west to east, and which `y` from south to north."""
    west, south, east, north = bounds
    if in_degrees:  # this serves a grid from 0 to 360, and bounds that cross the date line
        x, west, east = np.mod(x - west, 360), 0, east - west + 360 * (east < west)
    return (x >= west) & (x <= east), (y >= south) & (y <= north)


def on_equal_area_map(longitude: FloatArray, latitude: FloatArray) -> FloatArray:
    """(rows, 2) in km on Lambert's cylindrical map, from radians."""
    stretch = np.cos(_STANDARD_PARALLEL)
    on_unit_sphere = np.stack([longitude * stretch, np.sin(latitude) / stretch], 1)
    return np.asarray(_EARTH_RADIUS_KM * on_unit_sphere)


def on_sphere(longitude: FloatArray, latitude: FloatArray) -> FloatArray:
    """(3, …) on a sphere of radius 1, from radians.

    Chords there, unlike differences of longitude, need no care at the date line or a pole.
    """
    ring = np.cos(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def spanned_areas(chords: FloatArray, others: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.norm(np.cross(chords, others, axis=0), axis=0))


def locate_cells(grid: Grid, index: IntArray) -> tuple[FloatArray, FloatArray] | None:
    """Cell centres on that map and areas in km², or None if the cells are not all on the Earth."""
    if grid.crs is None or not (grid.crs.is_geographic or grid.crs.is_projected):
        return None
    rows, columns = np.divmod(index, grid.width)
    longitude, latitude = _angles(grid, rows + 0.5, columns + 0.5)
    if not np.all(np.abs(latitude) <= np.pi / 2 + 1e-6):
        return None

    if grid.crs.is_geographic and grid.transform.d == 0:
        patches = rows
    else:
        side = max(1, min(grid.height, grid.width) // _PATCHES)
        patches = (rows // side) * grid.width + columns // side
    _, first, patch = np.unique(patches, return_index=True, return_inverse=True)

    def point(down: float, right: float) -> FloatArray:
        return on_sphere(*_angles(grid, rows[first] + down, columns[first] + right))

    across, along = point(0.5, 1.0) - point(0.5, 0.0), point(1.0, 0.5) - point(0.0, 0.5)
    areas = _EARTH_RADIUS_KM**2 * spanned_areas(across, along)
    if not (measured := areas > 0).any():
        return None
    areas[~measured] = np.median(areas[measured])  # these reach over the map's edge
    return on_equal_area_map(longitude, latitude), areas[patch]


def _angles(grid: Grid, down: FloatArray, right: FloatArray) -> FloatArray:
    """(2, points): longitude and latitude in radians, NaN for a point that has none."""
    from rasterio import warp
    from rasterio._err import CPLE_BaseError

    assert grid.crs is not None
    points = np.stack(grid.coordinates(down, right))
    if grid.crs.is_geographic:
        return np.asarray(points * grid.crs.units_factor[1])

    def project(part: FloatArray) -> None:
        try:
            part[:] = warp.transform(grid.crs, "EPSG:4326", *part)
        except CPLE_BaseError:  # one point off the map fails them all
            if part.shape[1] == 1:
                part[:] = np.nan
            else:
                for half in np.array_split(part, 2, axis=1):
                    project(half)

    project(probe := points[:, :: max(1, points.shape[1] // 16)].copy())
    if not np.isfinite(probe).any():  # another planet's map, say
        return np.full_like(points, np.nan)
    for start in range(0, points.shape[1], _POINTS):
        project(points[:, start : start + _POINTS])
    return np.radians(np.where(np.isfinite(points), points, np.nan))
