"""A map for a page: its pixels as a small PNG, and its axes and key as text that can reflow."""

import base64
from functools import cache, lru_cache
from io import BytesIO
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator
from PIL import Image

from dimscan.intake.labels import Frame
from dimscan.report.maps import Map
from dimscan.wording import percent

_LEVELS = 63  # no eye tells more apart, and fewer compress better
_NO_VALUE = (217, 217, 217)
_SHAPES = (0.4, 4.0)  # the least and the most width over height

Ticks = list[tuple[float, str]]  # per cent along the axis, and a label


class MapImage(NamedTuple):
    title: str
    source: str
    shape: float
    frame: Frame
    x_ticks: Ticks
    y_ticks: Ticks
    gradient: str
    key: Ticks


def map_image(shown: Map) -> MapImage:
    scale = shown.scale(clip=True)
    shades = np.ma.filled(scale(np.nan_to_num(shown.values, nan=shown.low)), 0)
    levels = np.where(np.isnan(shown.values), _LEVELS, np.rint(shades * (_LEVELS - 1)))
    frame, (height, width) = shown.frame, levels.shape
    key = _ticks(shown.low, shown.high)
    if shown.logarithmic:
        decades = round(np.log10(shown.high / shown.low))
        marks = range(0, decades + 1, 1 + decades // 5)
        key = [(100 * mark / decades, percent(shown.low * 10.0**mark)) for mark in marks]
    return MapImage(
        shown.title,
        _source(levels.astype(np.uint8).tobytes(), (width, height), shown.colours),
        float(np.clip(width / height, *_SHAPES)),
        frame,
        _ticks(frame.left, frame.right),
        _ticks(frame.bottom, frame.top),
        ", ".join(gradient(shown.colours)),
        key,
    )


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
