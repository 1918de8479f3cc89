"""What templates/explorer.js needs: the sampled rows, and each view's codes and decoder."""

from typing import Any

import numpy as np

from dimscan.errors import InputError
from dimscan.explain.biplot import biplot
from dimscan.explain.explained_model import ExplainedModel
from dimscan.models.codec import Codec
from dimscan.models.graphs import ByPosition, decoded
from dimscan.models.tracing import Graph
from dimscan.numerics.arrays import FloatArray
from dimscan.report import scatter
from dimscan.report.arrays import PageArrays, Reference, decimal_steps
from dimscan.report.maps import Maps, shared_unit
from dimscan.report.scatter import Column, Columns

# A feature's values keep so many digits after the first of its spread, if there are up to so many.
_DIGITS = {1 << 18: 4, 1 << 20: 2, 1 << 21: 1}
_SPREAD_OF_LEVEL = 0.5  # as of a column that is 1 in half of the rows
_FEWEST_ROWS = 10  # that have their features in the page, however wide they are


def outputs_of(explained: ExplainedModel, found: Columns) -> list[Column]:
    """What the decoder gives: the features, the targets, or each class's probability."""
    if explained.kind != "class":
        return found.targets or found.features
    (classes,) = found.targets
    names = enumerate(classes.levels)
    return [Column(name, 1.0 * (classes.values == at), "probability") for at, name in names]


def scales_of(explained: ExplainedModel, outputs: list[Column]) -> FloatArray:
    """What changes are compared in. As for errors, it is each one's spread, or one for all."""
    spreads = _spreads(np.array([each.values for each in outputs]))
    is_number, summary = np.array([not each.levels for each in outputs]), explained.summary
    is_common = summary.settings.scale == "center" or "counts" in summary.transforms
    if explained.kind == "class" or (is_common and is_number.all()):
        return np.full(len(spreads), spreads.mean())
    return np.where(is_number, spreads, _SPREAD_OF_LEVEL)


def rows_data(
    explained: ExplainedModel, found: Columns, places: FloatArray | None, arrays: PageArrays
) -> dict[str, Any]:
    """Each view has the first so many of these rows. `places` are those of a spectrum."""
    values = np.array([each.values for each in found.features])
    values = values[:, : max(_FEWEST_ROWS, max(_DIGITS) // len(values))]
    digits = next((own for most, own in _DIGITS.items() if values.size <= most), 1)
    steps = decimal_steps(_spreads(values), digits)
    steps[[bool(each.levels) for each in found.features]] = 1
    groups = {
        name: [_described(each) | {"values": arrays.exact(each.values)} for each in own]
        for name, own in zip(found._fields[:-1], found, strict=False)
    }
    opening, outputs = found.opening(explained), outputs_of(explained, found)
    predicts = explained.summary.task is not None
    field = None if predicts else Maps(explained).field
    return {
        "names": scatter.row_names(explained),
        "places": scatter.places_in_input(explained),
        "size": scatter.dot_size(len(explained.excerpt.typical)),
        "groups": groups | {"features": list(map(_described, found.features))},
        "features": arrays.rounded(values, steps),
        "opening": next(
            (name, at)
            for name, own in found._asdict().items()
            for at, each in enumerate(own)
            if each is opening
        ),
        "classes": list(map(_described, outputs)) if explained.kind == "class" else None,
        "decoded": arrays.exact(np.flatnonzero(explained.codec.output_scaler.modelled)),
        "scales": arrays.exact(scales_of(explained, outputs)),
        "spectrum": None if predicts or places is None else arrays.exact(places),
        "field": field and field.data(arrays, values),
        "unit": shared_unit(explained),
    }


def _described(column: Column) -> dict[str, Any]:
    facts = column._asdict() | {"values": None, "legend": column.legend}
    return {key: value for key, value in facts.items() if value or key == "name"}


def view_data(explained: ExplainedModel, arrays: PageArrays) -> dict[str, Any]:
    """An own column needs more digits the less it adds to those before it."""
    rows, rank, leading = explained.excerpt.typical, explained.rank, explained.leading
    codes, (_, adjusted, slopes) = explained.codes[rows, :rank], explained.adjusted
    steps = decimal_steps(_spreads(adjusted[rows, :rank].T), 3)
    names, paths, drawn = biplot(explained)
    error = scatter.error_column(explained)
    return {
        "variables": list(map(_described, scatter.variable_columns(explained))),
        "codes": arrays.rounded(codes.T, np.minimum(steps, 1) if slopes is not None else steps),
        "slopes": None if slopes is None else arrays.exact(slopes[:leading]),
        "error": _described(error) | {"values": arrays.rounded(error.values, 0.02)},
        "biplot": {
            "names": names,
            "paths": arrays.rounded(paths.reshape(leading, -1)),
            "drawn": arrays.exact(drawn.reshape(leading**2, -1)),
        },
    }


def decoder_data(codec: Codec, arrays: PageArrays, room: int) -> dict[str, Any] | None:
    """None if the page would grow past that many bytes, or the model cannot be traced.

    Values are numbered: the input, then the constants, and then the result of each node.
    """
    graph = Graph("codes", codec.rank + len(codec.given.names if codec.given else ()))
    try:
        first, _, nodes, constants = graph.traced(decoded(codec, graph.input, ByPosition), "rows")
    except InputError:
        return None
    before, size = list(arrays.stored), arrays.size
    references: list[Reference] = list(map(arrays.exact, constants.values()))
    if arrays.size > max(room, size + (1 << 12)):
        arrays.stored = before
        return None
    number = {name: at for at, name in enumerate([first, *constants, *(x.output for x in nodes)])}
    steps = [
        [
            operator,
            [number[each] for each in inputs],
            *[facts] * (operator != "Cast" and bool(facts)),
        ]
        for operator, inputs, _, facts in nodes
    ]
    return {"constants": references, "nodes": steps}


def _spreads(lines: FloatArray) -> FloatArray:
    """Standard deviations without the holes; and a line that is constant here has its size."""
    known = np.isfinite(lines)
    count = np.maximum(known.sum(axis=1, keepdims=True), 1)
    mean = np.sum(lines, axis=1, where=known, keepdims=True) / count
    found = np.sqrt(np.sum((lines - mean) ** 2, axis=1, where=known, keepdims=True) / count)
    return np.where(found > 1e-9 * np.abs(mean), found, np.where(mean, np.abs(mean), 1))[:, 0]
