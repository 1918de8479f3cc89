"""Maps of a value for each row of a raster, or for each feature of a field."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from dimscan.core.excerpt import Frame
from dimscan.explain.explained_model import ExplainedModel
from dimscan.intake.labels import upright
from dimscan.io.netcdf.layout import CubeLayout, even_axis
from dimscan.io.source import Axis
from dimscan.models.angles import DEGREES
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.report.arrays import PageArrays
from dimscan.report.palette import CYCLIC, DIVERGING, MONOCHROME, PLAIN, SEQUENTIAL
from dimscan.report.sentences import terms
from dimscan.wording import percent

_CLIPPED = 1.0  # per cent at each end, so that a few extreme cells do not take all the colours
_LEAST_ERROR, _ROWS_FOR_RANGE = 1e-12, 100
_LEVELS = 63  # no eye tells more apart, and fewer compress better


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
        return DIVERGING if self.low == -self.high else PLAIN

    def data(self, arrays: PageArrays) -> dict[str, Any]:
        """For the page, where a logarithmic one has the powers of ten."""
        values, ends, key = self.values.clip(self.low, self.high), [self.low, self.high], None
        if self.logarithmic:
            values, ends = np.log10(values), np.log10(ends).round().tolist()
            marks = np.arange(ends[0], ends[1] + 1, 1 + (ends[1] - ends[0]) // 5).tolist()
            key = [(mark, percent(10**mark)) for mark in marks]
        return {
            "title": self.title,
            "frame": self.frame._asdict(),
            "width": values.shape[1],
            "values": arrays.rounded(values.ravel(), (ends[1] - ends[0]) / _LEVELS),
            "range": ends,
            "colours": self.colours,
            "key": key,
        }


@dataclass(frozen=True)
class _Grid:
    pixels: IntArray  # (height, width): positions among the values, or -1
    frame: Frame
    is_image: bool = False

    def data(self, arrays: PageArrays, values: FloatArray) -> dict[str, Any]:
        """For the page, which lays out each row that it decodes. `values` are some rows'."""
        low, high = np.nanpercentile(
            values[:, :_ROWS_FOR_RANGE], [_CLIPPED / 10, 100 - _CLIPPED / 10]
        ).tolist()
        is_signed, reach = low < -high / 4 and high > -low / 4, max(-low, high)
        return {
            "frame": self.frame._asdict(),
            "width": self.pixels.shape[1],
            "pixels": arrays.exact(self.pixels.ravel()),
            "range": (-reach, reach) if is_signed else (low, high),
            "colours": DIVERGING if is_signed else MONOCHROME if self.is_image else PLAIN,
        }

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
        self.field = _grid_of_features(
            explained.result.basis.layout, tuple(explained.summary.features)
        )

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


@lru_cache(maxsize=1)  # a report asks for each set of variables
def _grid_of_features(text: str | None, features: tuple[str, ...]) -> _Grid | None:
    """Where each row is a whole field: its first variable, if that has two dimensions."""
    if text is None:
        return None
    layout = CubeLayout.from_text(text)
    variable, places = next(iter(layout.places(features).items()))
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
    return _Grid(*upright(pixels, x, y, variable, step=1), bool(layout.of_array))
