"""What the page shows of one rank's variables, and of what they miss."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dimscan.explain import tables
from dimscan.explain.explained_model import ExplainedModel
from dimscan.report.charts import response_charts
from dimscan.report.map_images import map_image
from dimscan.report.maps import Maps
from dimscan.report.numbers import miss_title
from dimscan.report.scatter import MOST_VARIABLES
from dimscan.report.sentences import own_total, row_error_scale
from dimscan.report.spectra import Spectrum, spectrum_of
from dimscan.util.wording import is_exact

_BARS, _RESPONSES = 6, 3  # on each variable's card
_ALL_FEATURES, _WORST_FEATURES = 25, 10  # of more than the first, only the second are listed
_MOST_RANKS, _MOST_COUPLED = 8, 8
_WORST_ROWS, _CARRIED = 10, 2


def variable_section(explained: ExplainedModel) -> dict[str, Any]:
    summary, rank, maps = explained.summary, explained.rank, Maps(explained)
    curve, codec = explained.selector.curve, explained.codec
    nature = "Each is a weighted sum of the features." if codec.model.has_linear_encoder else ""
    if codec.scaler.transforms.depth and codec.model.has_linear_encoder:
        nature = "Each is a weighted sum of the log-normalised counts."
    spectrum = (
        None if maps.field or not codec.scaler.transforms.is_numeric else spectrum_of(explained)
    )
    worst = tables.worst_rows(explained).head(_WORST_ROWS)
    carried = explained.excerpt.labels.columns
    places = {place: number for number, place in enumerate(explained.excerpt.labels.places)}
    # A column with one value tells no row from another, and a map's place is its coordinates.
    telling = [] if maps.rows else [each for each in carried if len(set(each.texts)) > 1]
    telling = sorted(telling, key=lambda each: (each.numbers is not None, -len(set(each.texts))))
    if task := summary.task:
        telling = [each for each in telling if each.name not in task.targets]
    return {
        "rank": rank,
        "names": explained.names,
        "nature": nature if codec.kept_features is None else "Each is one of the features.",
        "whole": own_total(summary),
        "score": task and task.score_phrase(curve.score[rank]),
        "linear": explained.linear_model,
        "error": curve.errors[rank],
        "exact": is_exact(curve.errors[rank]),
        "is_pca": explained.linear_model and not task,
        "cards": list(_cards(explained, maps, spectrum)),
        "grid": maps.rows and maps.rows.frame,
        "residuals": list(map(map_image, maps.of_errors())),
        "spectrum": spectrum and not task and spectrum.errors(),
        "row_error_scale": row_error_scale(summary),
        "features": _features(explained),
        "couplings": explained.pruned.couplings[:_MOST_COUPLED, :_MOST_COUPLED],
        "carried": [each.name for each in telling[:_CARRIED]],
        "worst": [
            (place, row, [each.texts[places[place]] or "" for each in telling[:_CARRIED]])
            for place, row in worst.iterrows()
        ],
        "outcome": list(worst.columns[3:5]),
        "worst_caveat": tables.worst_rows_caveat(explained),
        "more_columns": explained.excerpt.labels.more_columns,
    }


def _cards(
    explained: ExplainedModel, maps: Maps, spectrum: Spectrum | None
) -> Iterator[dict[str, Any]]:
    """Along a spectrum, charts of all features take the place of a list of a few."""
    facts, predicts = tables.variables(explained), explained.summary.task is not None
    for variable, name in enumerate(explained.names[:MOST_VARIABLES]):
        card = {
            "name": name,
            "facts": facts.loc[name].dropna().to_dict(),
            "maps": list(map(map_image, maps.of_variable(variable))),
            "drivers": _drivers(explained, variable) if predicts and not spectrum else [],
            "spectra": spectrum.drivers(variable) if predicts and spectrum else [],
        }
        if spectrum and not predicts and explained.codec.model.has_linear_encoder:
            card["spectra"] = spectrum.drivers(variable)
        if spectrum and not predicts:
            yield card | {"shares": [], "charts": spectrum.effects(variable)}
            continue
        leading = explained.leading_features(variable, _BARS)
        shares = [(explained.features[j], explained.shares[variable, j]) for j in leading]
        yield card | {"shares": shares, "charts": response_charts(explained, variable, _RESPONSES)}


def _drivers(explained: ExplainedModel, variable: int) -> list[tuple[Any, ...]]:
    """The features that move it most, each with its influence, correlation and any weight."""
    columns, influence, correlations, weights, *_ = explained.drivers
    own = [None] * len(columns) if weights is None else weights[:, variable]
    lines = zip(columns, influence[:, variable], correlations[:, variable], own, strict=True)
    return sorted(lines, key=lambda line: -line[1])[:_BARS]


def _features(explained: ExplainedModel) -> dict[str, Any]:
    """The worst of them, at this rank and at others that answer a tolerance."""
    table, by_rank = tables.feature_table(explained), explained.errors_by_rank
    table = table.head(_WORST_FEATURES) if len(table) > _ALL_FEATURES else table
    answers = map(explained.selector.curve.count, explained.summary.shown_tolerances)
    others = [rank for rank in dict.fromkeys([1, *answers]) if rank and rank < len(by_rank)]
    ranks = sorted({explained.rank, *others[: _MOST_RANKS - 1]})
    errors = np.array(
        [explained.feature_errors if k == explained.rank else by_rank[k] for k in ranks]
    )
    place = {name: number for number, name in enumerate(explained.features)}
    lines = [(name, row, errors[:, place[name]]) for name, row in table.iterrows()]
    return {
        "ranks": ranks,
        "lines": lines,
        "miss": miss_title(table),
        "more": len(place) - len(lines),
    }
