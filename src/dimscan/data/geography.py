"""Where raster cells lie on an equal-area map, and how much ground each covers."""

import numpy as np
from rasterio import Affine, warp
from rasterio.crs import CRS

from dimscan.arrays import FloatArray, IntArray

_EARTH_RADIUS_KM = 6371.0072  # the sphere with the surface area of the WGS 84 ellipsoid
_STANDARD_PARALLEL = np.radians(30.0)  # as in EASE-Grid 2.0, the usual global equal-area grid


def locate_cells(
    crs: CRS, transform: Affine, rows: IntArray, columns: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Cell centres (cells, 2) in km on Lambert's cylindrical map, and areas (cells,) in km²."""

    def angles(down: float, right: float) -> FloatArray:
        x = transform.a * (columns + right) + transform.b * (rows + down) + transform.c
        y = transform.d * (columns + right) + transform.e * (rows + down) + transform.f
        degrees = (x, y) if crs.is_geographic else warp.transform(crs, "EPSG:4326", x, y)
        return np.radians(np.asarray(degrees, dtype=np.float64))

    def on_sphere(down: float, right: float) -> FloatArray:
        longitude, latitude = angles(down, right)
        ring = np.cos(latitude)
        return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)

    # Chords in space, unlike differences of longitude, need no care at the date line or a pole.
    across = on_sphere(0.5, 1.0) - on_sphere(0.5, 0.0)
    along = on_sphere(1.0, 0.5) - on_sphere(0.0, 0.5)
    areas = _EARTH_RADIUS_KM**2 * np.linalg.norm(np.cross(across, along), axis=1)

    longitude, latitude = angles(0.5, 0.5)
    stretch = np.cos(_STANDARD_PARALLEL)
    centres = _EARTH_RADIUS_KM * np.stack([longitude * stretch, np.sin(latitude) / stretch], 1)
    return centres, areas
