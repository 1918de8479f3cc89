"""Where a raster's cells lie."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dimscan.numerics.arrays import FloatArray

if TYPE_CHECKING:
    from rasterio import Affine
    from rasterio.crs import CRS

_GRID_TOLERANCE = 0.01  # of a cell: corners that differ by less differ by rounding


@dataclass(frozen=True)
class Grid:
    """The size and place of a raster."""

    height: int
    width: int
    transform: "Affine"
    crs: "CRS | None"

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
