"""The look that all figures share, and their two file formats."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from dimscan.numerics.threads import one_thread
from dimscan.report.palette import MARKERS
from dimscan.wording import shortened

FORMATS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},
}
SCREEN_DPI = 130
MARKER_CODES = dict(zip((*MARKERS, "x-thin"), "os^Dx", strict=True))  # as matplotlib does
KEPT = r"Variables kept, $K$"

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


@contextmanager
def _style() -> Iterator[None]:
    with matplotlib.rc_context(_RC), one_thread():
        yield


styled = _style()  # a decorator for whatever draws


class _Shown(Figure):
    """A notebook shows it even if pyplot has not been imported."""

    def _repr_png_(self) -> bytes:
        return render(self, "png", SCREEN_DPI)


def blank(width: float, height: float) -> Figure:
    """In inches. Not through pyplot: that needs a backend, and keeps every figure alive."""
    return _Shown(figsize=(width, height), layout="constrained")


def literal(text: str, longest: int) -> str:
    """A user's text, so that matplotlib reads no mathematics in it."""
    return shortened(text, longest).replace("$", r"\$")


@styled
def render(figure: Figure, suffix: str, dpi: int = 300) -> bytes:
    """The same bytes for the same figure: the PDF carries no date."""
    buffer = BytesIO()
    figure.savefig(buffer, format=suffix, dpi=dpi, **FORMATS[suffix])
    return buffer.getvalue()
