"""The look that all figures share, and their two file formats."""

from contextlib import AbstractContextManager
from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dimscan.numerics.arrays import FloatArray
from dimscan.wording import shortened

FORMATS = ("png", "pdf")
SCREEN_DPI = 130
# Okabe and Ito's palette, with markers, for colour-blind readers and for grey print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = ("circle", "square", "triangle-up", "diamond")  # as plotly names them
MARKER_CODES = dict(zip((*MARKERS, "x-thin"), "os^Dx", strict=True))  # as matplotlib does
BLACK, GREY = "#222222", "#666666"
RELATIVE_ERROR = r"Test distortion $D(K) / D_0$"
KEPT = r"Variables kept, $K$"
TEMPERATURE = r"Temperature $T = \beta\sigma_\mathrm{dec}^2 / V$"
_PLOT_POINTS = np.array([290, 190])  # about the plotting area of a one-panel figure

_RC: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # journals refuse the default Type 3 fonts
}


def styled() -> AbstractContextManager[None]:
    return matplotlib.rc_context(_RC)


class _Shown(Figure):
    """A notebook shows it even if pyplot has not been imported."""

    def _repr_png_(self) -> bytes:
        return render(self, "png", SCREEN_DPI)


def blank(width: float, height: float) -> Figure:
    """In inches. Not through pyplot: that needs a backend, and keeps every figure alive."""
    return _Shown(figsize=(width, height), layout="constrained")


def canvas(panels: int = 1) -> tuple[Figure, list[Axes]]:
    figure = blank(4.8 if panels == 1 else 7.2, 3.4)
    return figure, list(figure.subplots(1, panels, squeeze=False, sharey=True)[0])


def literal(text: str, longest: int) -> str:
    """A user's text, so that matplotlib reads no mathematics in it."""
    return shortened(text, longest).replace("$", r"\$")


def rank_colours(axes: Axes, first: int, last: int, label: str) -> list[Any]:
    """One colour for each rank from `first` to `last`, with its key beside `axes`."""
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.92, last - first + 1))
    steps = BoundaryNorm(np.arange(first - 0.5, last + 1), len(colours))
    key = axes.figure.colorbar(ScalarMappable(steps, ListedColormap(colours)), ax=axes, pad=0.02)
    key.set_label(label)
    key.set_ticks(MaxNLocator(integer=True, min_n_ticks=1))
    key.minorticks_off()
    return list(colours)


def label_dots(axes: Axes, dots: FloatArray, labels: list[str], span: FloatArray) -> None:
    """Label (dots, 2) on log axes that both cover `span`, clear of each other and the diagonal."""
    places = np.log(dots / span[0]) / np.log(span[1] / span[0]) * _PLOT_POINTS
    taken = [*np.linspace(0, 1, 100)[:, None] * _PLOT_POINTS]
    angles = np.arange(8) * np.pi / 4
    offsets = 8 * np.column_stack([np.cos(angles), np.sin(angles)])
    for index, label in enumerate(labels):
        others = np.vstack([taken, np.delete(places, index, axis=0)])
        room = np.linalg.norm((places[index] + offsets)[:, None] - others, axis=2).min(axis=1)
        offset = offsets[room.argmax()]
        taken.append(places[index] + offset)
        where: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "center"}
        axes.annotate(label, tuple(dots[index]), tuple(offset), size=7, **where)


def say(axes: Axes, message: str) -> None:
    """Explain an empty plot."""
    card = {"facecolor": "white", "edgecolor": "0.8", "boxstyle": "round"}
    axes.text(0.5, 0.6, message, transform=axes.transAxes, ha="center", color=GREY, bbox=card)


def render(figure: Figure, suffix: str, dpi: int = 300) -> bytes:
    """The same bytes for the same figure: the PDF carries no date."""
    buffer = BytesIO()
    with styled():
        metadata = {"CreationDate": None} if suffix == "pdf" else None
        figure.savefig(buffer, format=suffix, dpi=dpi, metadata=metadata)
    return buffer.getvalue()
