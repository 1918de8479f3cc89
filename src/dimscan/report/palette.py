"""The colours and markers of the page and of the figures. The page does without matplotlib."""

from functools import cache

from plotly.colors import get_colorscale

# Okabe and Ito's palette, with markers, for colour-blind readers and for grey print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = ("circle", "square", "triangle-up", "diamond")  # as plotly names them
BLACK, GREY, NO_VALUE = "#222222", "#666666", "#b8bfc5"
# Of each level in turn: a colour and a marker. The further colours are Paul Tol's.
_OF_LEVELS = (*COLOURS, "#332288", "#999933", "#882255", "#555555")
LOOKS = [
    (colour, MARKERS[(at + turn) % len(MARKERS)])
    for turn in range(3)
    for at, colour in enumerate(_OF_LEVELS)
]

# Gradients, by the names that both libraries have for them.
DIVERGING, SEQUENTIAL = "RdBu_r", "magma_r"
CYCLIC, PLAIN, MONOCHROME = "twilight", "viridis", "gray"


@cache
def gradients() -> dict[str, list[list[float | str]]]:
    names = DIVERGING, SEQUENTIAL, CYCLIC, PLAIN, MONOCHROME
    return {name: get_colorscale(name) for name in names}
