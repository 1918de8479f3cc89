"""Values laid out on a map: one for each row of a raster, or for each feature of a field."""

from dataclasses import dataclass

import numpy as np
from matplotlib.colors import LogNorm, Normalize

from dimscan.data.maps import Frame
from dimscan.explain.explained_model import ExplainedModel
from dimscan.io.netcdf.layout import CubeLayout, even_axis, feature_names
from dimscan.io.source import Axis
from dimscan.util.arrays import FloatArray, IntArray

# Both keep their order for colour-blind readers; the second in grey print too.
DIVERGING, SEQUENTIAL = "RdBu_r", "magma_r"

_CLIPPED = 1.0  # per cent at each end, so that a few extreme cells do not take all the colours
_LEAST_ERROR = 1e-12


@dataclass(frozen=True)
class Layer:
    values: FloatArray  # (height, width), top line first, NaN where there is none
    frame: Frame
    low: float  # the ends of its colour scale
    high: float
    logarithmic: bool = False

    @property
    def colours(self) -> str:
        return SEQUENTIAL if self.logarithmic else DIVERGING

    def scale(self, clip: bool = False) -> Normalize:
        return (LogNorm if self.logarithmic else Normalize)(self.low, self.high, clip)


@dataclass(frozen=True)
class Grid:
    pixels: IntArray  # (height, width): positions among the values, or -1
    frame: Frame

    def signed(self, values: FloatArray) -> Layer:
        laid = self._laid(values)
        reach = float(np.nanpercentile(np.abs(laid), 100 - _CLIPPED)) or 1.0
        return Layer(laid, self.frame, -reach, reach)

    def of_errors(self, values: FloatArray) -> Layer:
        """Over whole powers of ten."""
        laid = self._laid(np.maximum(values, _LEAST_ERROR))
        least, most = np.log10(np.nanpercentile(laid, [10 * _CLIPPED, 100 - _CLIPPED]))
        return Layer(laid, self.frame, 10 ** np.floor(least), 10 ** (np.floor(most) + 1), True)

    def _laid(self, values: FloatArray) -> FloatArray:
        return np.where(self.pixels < 0, np.nan, values[self.pixels])


def grid_of_rows(explained: ExplainedModel) -> Grid | None:
    excerpt = explained.excerpt
    return None if excerpt.frame is None else Grid(excerpt.pixels, excerpt.frame)


def grid_of_features(explained: ExplainedModel) -> Grid | None:
    """Where each row is a whole field: its first variable, if that has two dimensions."""
    if (text := explained.selector.basis.layout) is None:
        return None
    layout = CubeLayout.from_text(text)
    variable = next(iter(layout.variables))
    dims = [dim for dim in layout.feature_dims(variable) if layout.sizes[dim] > 1]
    if len(dims) != 2:
        return None
    shape, place = (
        [layout.sizes[dim] for dim in dims],
        {n: i for i, n in enumerate(explained.summary.features)},
    )
    names = feature_names(layout)[: shape[0] * shape[1]]
    pixels = np.reshape([place.get(name, -1) for name in names], shape)
    if (pixels < 0).all():
        return None
    if dims[0].lower().startswith(("lon", "rlon", "x", "easting")):
        dims, pixels = dims[::-1], pixels.T
    (bottom, top, y), (left, right, x) = (_edges(layout, dim) for dim in dims)
    upright = pixels[:: -1 if top > bottom else 1, :: 1 if right > left else -1]
    (left, right), (bottom, top) = sorted([left, right]), sorted([bottom, top])
    return Grid(upright, Frame(left, right, bottom, top, x, y, variable, 1))


def _edges(layout: CubeLayout, dim: str) -> tuple[float, float, str]:
    """Of its first cell and its last, and a label."""
    axis = even_axis(dim, layout.coordinates.variables.get(dim)) or Axis(f"{dim} (index)", -0.5)
    return axis.edge, axis.edge + axis.step * layout.sizes[dim], axis.label
