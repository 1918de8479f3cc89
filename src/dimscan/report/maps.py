"""Maps of a value for each row of a raster, or for each feature of a field.

On the page, a map's pixels are a small PNG, and its axes and key are text that can reflow.
"""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import LogNorm, Normalize, to_hex
from matplotlib.ticker import MaxNLocator
from PIL import Image

from dimscan.core.excerpt import Frame
from dimscan.explain.explained_model import ExplainedModel
from dimscan.intake.labels import upright
from dimscan.io.netcdf.layout import CubeLayout, even_axis
from dimscan.io.source import Axis
from dimscan.models.angles import DEGREES
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.report.sentences import terms
from dimscan.wording import percent

# Both keep their order for colour-blind readers; the second in grey print too.
DIVERGING, SEQUENTIAL = "RdBu_r", "magma_r"
CYCLIC = "twilight"

_CLIPPED = 1.0  # per cent at each end, so that a few extreme cells do not take all the colours
_LEAST_ERROR = 1e-12
_LEVELS = 63  # no eye tells more apart, and fewer compress better
_NO_VALUE = (217, 217, 217)
_SHAPES = (0.4, 4.0)  # the least and the most width over height

Ticks = list[tuple[float, str]]  # per cent along the axis, and a label


@dataclass(frozen=True)
class Map:
    title: str
    values: FloatArray  # (height, width), top line first, NaN where there is none
    frame: Frame
    low: float  # the ends of its colour scale
    high: float
    logarithmic: bool = False

    @property
    def colours(self) -> str:
        if self.logarithmic:
            return SEQUENTIAL
        if (self.low, self.high) == (0, DEGREES):
            return CYCLIC
        return DIVERGING if self.low == -self.high else "viridis"

    def scale(self, clip: bool = False) -> Normalize:
        return (LogNorm if self.logarithmic else Normalize)(self.low, self.high, clip)


@dataclass(frozen=True)
class _Grid:
    pixels: IntArray  # (height, width): positions among the values, or -1
    frame: Frame

    def signed(self, title: str, values: FloatArray) -> Map:
        laid = self._laid(values)
        reach = float(np.nanpercentile(np.abs(laid), 100 - _CLIPPED)) or 1.0
        return Map(title, laid, self.frame, -reach, reach)

    def plain(self, title: str, values: FloatArray) -> Map:
        """Of a feature in its own units, where 0 is nothing special."""
        laid = self._laid(values)
        low, high = np.nanpercentile(laid, [_CLIPPED, 100 - _CLIPPED]).tolist()
        return Map(title, laid, self.frame, low, high if high > low else low + 1)

    def of_errors(self, title: str, values: FloatArray) -> Map:
        """Over whole powers of ten."""
        laid = self._laid(np.maximum(values, _LEAST_ERROR))
        least, most = np.log10(np.nanpercentile(laid, [10 * _CLIPPED, 100 - _CLIPPED]))
        return Map(title, laid, self.frame, 10 ** np.floor(least), 10 ** (np.floor(most) + 1), True)

    def _laid(self, values: FloatArray) -> FloatArray:
        return np.where(self.pixels < 0, np.nan, values[self.pixels])


class Maps:
    """Those of one set of variables. Where both rows and features have places, rows come first."""

    def __init__(self, explained: ExplainedModel) -> None:
        excerpt, self._explained = explained.excerpt, explained
        self.rows = None if excerpt.frame is None else _Grid(excerpt.pixels, excerpt.frame)
        self.field = _grid_of_features(explained)

    def of_variable(self, variable: int) -> Iterator[Map]:
        explained, name = self._explained, self._explained.names[variable]
        if self.rows and explained.is_angle(variable):
            yield replace(self.rows.plain(name, explained.codes[:, variable]), low=0, high=DEGREES)
        elif self.rows:
            draw = self.rows.signed if explained.codec.kept_features is None else self.rows.plain
            yield draw(name, explained.codes[:, variable])
        if self.field and explained.summary.task:
            correlations = explained.drivers.correlations[:, variable]
            yield self.field.signed(f"Correlation with {name}", correlations)
        elif self.field:
            ends = explained.ends(variable)
            title = f"Change from {' to '.join(ends)} {name} ({shared_unit(explained)})"
            low, high = explained.response(variable).curves[[*ends.values()]]
            yield self.field.signed(title, high - low)

    def of_errors(self) -> Iterator[Map]:
        explained, summary = self._explained, self._explained.summary
        if self.rows:
            title = f"Residual: each cell's error, {terms(summary).row_scale}"
            yield self.rows.of_errors(title, explained.row_errors)
        if self.field and not summary.task:
            title = f"Residual: the share of its {terms(summary).own_total} that each cell loses"
            yield self.field.of_errors(title, explained.feature_errors)


def shared_unit(explained: ExplainedModel) -> str:
    """For an axis or a key that covers all features."""
    return (explained.units[0] if len(set(explained.units)) == 1 else "") or "input units"


def _grid_of_features(explained: ExplainedModel) -> _Grid | None:
    """Where each row is a whole field: its first variable, if that has two dimensions."""
    if (text := explained.result.basis.layout) is None:
        return None
    layout = CubeLayout.from_text(text)
    variable, places = next(iter(layout.places(explained.summary.features).items()))
    dims = [dim for dim in layout.feature_dims(variable) if layout.sizes[dim] > 1]
    if len(dims) != 2:
        return None
    pixels = places.squeeze()
    if dims[0].lower().startswith(("lon", "rlon", "x", "easting")):
        dims, pixels = dims[::-1], pixels.T
    known = layout.coordinates.variables
    y, x = (even_axis(dim, known.get(dim)) or Axis(f"{dim} (index)", -0.5) for dim in dims)
    if layout.of_array:  # its first line is the top of an image
        y, variable = y._replace(downwards=True), ""
    return _Grid(*upright(pixels, x, y, variable, step=1))


def map_image(shown: Map) -> dict[str, Any]:
    """For the page's macro `map`."""
    scale = shown.scale(clip=True)
    shades = np.ma.filled(scale(np.nan_to_num(shown.values, nan=shown.low)), 0)
    levels = np.where(np.isnan(shown.values), _LEVELS, np.rint(shades * (_LEVELS - 1)))
    frame, (height, width) = shown.frame, levels.shape
    key = _ticks(shown.low, shown.high)
    if shown.logarithmic:
        decades = round(np.log10(shown.high / shown.low))
        marks = range(0, decades + 1, 1 + decades // 5)
        key = [(100 * mark / decades, percent(shown.low * 10.0**mark)) for mark in marks]
    return {
        "title": shown.title,
        "source": _source(levels.astype(np.uint8).tobytes(), (width, height), shown.colours),
        "shape": float(np.clip(width / height, *_SHAPES)),
        "frame": frame,
        "x_ticks": _ticks(frame.left, frame.right),
        "y_ticks": _ticks(frame.bottom, frame.top),
        "gradient": ", ".join(gradient(shown.colours)),
        "key": key,
    }


@lru_cache(maxsize=64)  # PCA's variables and own columns recur at each tolerance
def _source(levels: bytes, size: tuple[int, int], colours: str) -> str:
    palette = matplotlib.colormaps[colours](np.linspace(0, 1, _LEVELS), bytes=True)[:, :3]
    image, file = Image.frombytes("L", size, levels), BytesIO()
    image.putpalette([*palette.ravel().tolist(), *_NO_VALUE])
    image.save(file, "png")
    return embedded(file.getvalue())


@cache
def gradient(colours: str) -> list[str]:
    return [to_hex(each) for each in matplotlib.colormaps[colours](np.linspace(0, 1, 11))]


def embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


@lru_cache
def _ticks(start: float, end: float) -> Ticks:
    low, high = sorted([start, end])
    locator = MaxNLocator(5, steps=[1, 2, 3, 5, 6, 10], integer=True, min_n_ticks=3)
    values = locator.tick_values(low, high)
    return [
        (100 * (value - start) / (end - start), f"{value + 0:.10g}".replace("-", "−"))
        for value in np.asarray(values).round(10).tolist()
        if low <= value <= high
    ]
