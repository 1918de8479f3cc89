"""A map small enough for a page: one row for each of its pixels."""

import math
from typing import NamedTuple

import numpy as np

from dimscan.io.source import Axis, Plane
from dimscan.util.arrays import IntArray

_LONGEST_SIDE = 720  # pixels
_ROWS_A_PIXEL = 4  # if the rows are a sample of the cells: so many leave 2% of the pixels empty


class Frame(NamedTuple):
    """The coordinates of a map's edges, and what they are."""

    left: float
    right: float
    bottom: float
    top: float
    x_label: str
    y_label: str
    caption: str
    step: int  # cells along a pixel's side


def pixels_of(plane: Plane, most: int, sampled: bool) -> tuple[IntArray, Frame]:
    """Each pixel's most central row, or -1, with north up. At most `most` pixels have one."""
    (rows,) = np.nonzero(plane.across >= 0)
    first = np.array([plane.down[rows].min(), plane.across[rows].min()])
    cells = np.column_stack([plane.down[rows], plane.across[rows]]) - first
    if sampled:
        most = max(1, min(most, len(rows) // _ROWS_A_PIXEL))
    step = math.ceil((cells.max() + 1) / _LONGEST_SIDE)
    while True:
        height, width = cells.max(axis=0) // step + 1
        pixel = cells // step @ [width, 1]
        if (filled := np.count_nonzero(np.bincount(pixel))) <= most:
            break
        step = max(step + 1, int(step * math.sqrt(filled / most)))
    central_first = np.argsort(np.abs(cells % step - (step - 1) / 2).sum(axis=1), kind="stable")
    used, leading = np.unique(pixel[central_first], return_index=True)
    pixels = np.full(height * width, -1)
    pixels[used] = rows[central_first[leading]]

    def edges(axis: Axis, start: int, count: int) -> list[float]:
        return sorted(float(axis.edge + axis.step * at) for at in (start, start + count * step))

    x, y = plane.x, plane.y
    left, right, bottom, top = *edges(x, first[1], width), *edges(y, first[0], height)
    upright = pixels.reshape(height, width)[:: -1 if y.step > 0 else 1, :: 1 if x.step > 0 else -1]
    if y.downwards:
        upright, bottom, top = upright[::-1], top, bottom
    return upright, Frame(left, right, bottom, top, x.label, y.label, plane.caption, step)
