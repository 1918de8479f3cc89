"""Where a raster's cells lie."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dimscan.arrays import BoolArray, FloatArray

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

    def corners(self) -> FloatArray:
        pixels = [[0, 0, 1], [self.width, 0, 1], [0, self.height, 1], [self.width, self.height, 1]]
        return np.asarray(pixels @ np.reshape(self.transform[:6], (2, 3)).T, dtype=np.float64)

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


@dataclass(frozen=True)
class Cells:
    """The cells of a grid that are rows, taken from the top left, line by line."""

    grid: Grid
    valid: BoolArray  # (height, width)

    def centres(self) -> FloatArray:
        """(rows, 2): x and y in the grid's own coordinates."""
        rows, columns = np.nonzero(self.valid)
        pixels = np.column_stack([columns + 0.5, rows + 0.5, np.ones(len(rows))])
        return np.asarray(pixels @ np.reshape(self.grid.transform[:6], (2, 3)).T)
