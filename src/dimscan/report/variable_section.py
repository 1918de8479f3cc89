"""What the page shows of one rank's variables, and of what they miss."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dimscan.explain.explained_model import ExplainedModel
from dimscan.explain.explanation import (
    effect_notes,
    feature_table,
    variable_table,
    worst_rows,
    worst_rows_caveat,
)
from dimscan.numerics.arrays import FloatArray
from dimscan.report.charts import Spectrum, response_charts, spectral_places
from dimscan.report.maps import Maps, map_image
from dimscan.report.scatter import scatter_axes
from dimscan.report.sentences import miss_title, repeatability
from dimscan.report.tables import columns_table, given_table, weight_tables
from dimscan.settings import Tolerance
from dimscan.wording import is_exact, listed

_BARS, _RESPONSES = 6, 3  # on each variable's card
_WEIGHED_FEATURES, _WEIGHED_VARIABLES, _DIGITS = 30, 10, 4
_ALL_FEATURES, _WORST_FEATURES = 25, 10  # of more than the first, only the second are listed
_MOST_RANKS = 8
_WORST_ROWS, _CARRIED = 10, 2


def variable_sections(
    views: Sequence[ExplainedModel], opening: Tolerance
) -> Iterator[dict[str, Any]]:
    """Substitutes take a search, so only the first view and the columns for `opening` have them."""
    first, summary = views[0], views[0].summary
    numeric = first.codec.scaler.transforms.is_numeric and not Maps(first).field
    places = spectral_places(first) if numeric else None
    for each in views:
        is_usual = each is first or each.rank == summary.usual_rank(each.result.curve, opening)
        searched = is_usual and each.result.kind == "columns"
        table = searched and columns_table(replace(each, excerpt=first.excerpt))
        # A copy, so that the arrays of one view are freed before the next is computed.
        yield _section(each if each is first else replace(each), places) | {"substitutes": table}


def _section(explained: ExplainedModel, places: FloatArray | None) -> dict[str, Any]:
    """A sketch has no utilities, couplings or worst rows."""
    summary, rank, maps, codec = explained.summary, explained.rank, Maps(explained), explained.codec
    task, sketch, weighted = summary.task, explained.is_sketch, codec.model.has_linear_encoder
    inputs = "log-normalised counts" if codec.scaler.transforms.is_relative else "features"
    inputs += ", less the effect of the given columns" * bool(summary.given)
    nature = f"Each is a weighted sum of the {inputs}." if weighted else ""
    if codec.kept_features is not None:
        nature = f"They are {listed(explained.names, 300)}."
    if angles := explained.names[: codec.model.encoder.angles]:
        nature = f"In degrees, from 0 to 360: {listed(angles)}."
    spectrum = None if places is None else Spectrum(explained, places)
    return {
        "rank": rank,
        "sketch": sketch,
        "noun": explained.result.curve.noun,
        "names": explained.names,
        "nature": nature,
        "given_notes": effect_notes(explained),
        "given": not sketch and given_table(explained, _RESPONSES),
        "linear": explained.linear_model,
        "is_pca": explained.linear_model and not task,
        "cards": list(_cards(explained, maps, spectrum)),
        "weights": weighted and _weights(explained),
        "axes": scatter_axes(explained),
        "grid": maps.rows and maps.rows.frame,
        "residuals": list(map(map_image, maps.of_errors())),
        "spectrum": spectrum and not task and spectrum.errors(),
        "features": _features(explained),
        "couplings": [] if sketch else explained.pruned.couplings,
        "worst": not (sketch or is_exact(explained.result.curve.errors[rank]))
        and _worst(explained, maps),
        "more_columns": explained.excerpt.labels.more_columns,
    }


def _weights(explained: ExplainedModel) -> dict[str, Any]:
    found = explained.repeatability
    said = "" if found is None else repeatability(explained.summary, found, explained.names)
    scaled, own = weight_tables(explained, _WEIGHED_FEATURES, _WEIGHED_VARIABLES, _DIGITS)
    return {"repeatability": said, "scaled": scaled, "own": own}


def _worst(explained: ExplainedModel, maps: Maps) -> dict[str, Any]:
    worst, labels = worst_rows(explained).head(_WORST_ROWS), explained.excerpt.labels
    places = {place: number for number, place in enumerate(labels.places)}
    # A column with one value tells no row from another, and a map's place is its coordinates.
    telling = [] if maps.rows else [each for each in labels.columns if len(set(each.texts)) > 1]
    telling = sorted(telling, key=lambda each: (each.numbers is not None, -len(set(each.texts))))
    if task := explained.summary.task:
        telling = [each for each in telling if each.name not in task.targets]
    return {
        "carried": [each.name for each in telling[:_CARRIED]],
        "lines": [
            (place, row, [each.texts[places[place]] or "" for each in telling[:_CARRIED]])
            for place, row in worst.iterrows()
        ],
        "outcome": list(worst.columns[3:5]),
        "caveat": worst_rows_caveat(explained),
    }


def _cards(
    explained: ExplainedModel, maps: Maps, spectrum: Spectrum | None
) -> Iterator[dict[str, Any]]:
    """Along a spectrum, charts of all features take the place of a list of a few."""
    facts, predicts = variable_table(explained), explained.summary.task is not None
    lists_drivers = predicts and not spectrum
    has_drivers = predicts or explained.codec.model.has_linear_encoder
    for variable, (name, own) in enumerate(facts.head(explained.shown).to_dict("index").items()):
        if spectrum and not predicts:
            shares, charts = [], spectrum.effects(variable)
        else:
            leading = explained.leading_features(variable, _BARS)
            shares = [(explained.features[j], explained.shares[variable, j]) for j in leading]
            charts = list(response_charts(explained, variable, _RESPONSES))
        yield {
            "name": name,
            "facts": {key: value for key, value in own.items() if not np.isnan(value)},
            "maps": list(map(map_image, maps.of_variable(variable))),
            "drivers": explained.drivers.leading(variable, _BARS) if lists_drivers else [],
            "spectra": spectrum.drivers(variable) if spectrum and has_drivers else [],
            "shares": shares,
            "charts": charts,
        }


def _features(explained: ExplainedModel) -> dict[str, Any]:
    """The worst of them, at this rank and at others that answer a tolerance."""
    table, by_rank, own = feature_table(explained), explained.errors_by_rank, explained.rank
    table = table.head(_WORST_FEATURES) if len(table) > _ALL_FEATURES else table
    answers = map(explained.result.curve.count, explained.summary.shown_tolerances)
    others = [rank for rank in dict.fromkeys([1, *answers]) if rank and rank < len(by_rank)]
    ranks = sorted({own, *others[: _MOST_RANKS - 1]})
    errors = np.array([explained.feature_errors if k == own else by_rank[k] for k in ranks])
    place = {name: number for number, name in enumerate(explained.features)}
    lines = [(name, row, errors[:, place[name]]) for name, row in table.to_dict("index").items()]
    return {
        "ranks": ranks,
        "lines": lines,
        "miss": miss_title(table),
        "more": len(place) - len(lines),
    }
