"""What the report shows of one rank's variables, and of what they miss."""

from typing import Any

import numpy as np

from dimscan.explain import tables
from dimscan.explain.explained_model import ExplainedModel
from dimscan.report import numbers
from dimscan.report.map_images import picture
from dimscan.report.maps import grid_of_features, grid_of_rows
from dimscan.report.numbers import rounded
from dimscan.report.sentences import own_total
from dimscan.report.variable_cards import cards, error_spectrum, spectral_axis

_ALL_FEATURES, _WORST_FEATURES = 25, 10  # of more than the first, only the second are listed
_MOST_RANKS, _MOST_COUPLED = 8, 8
_WORST_ROWS, _CARRIED = 10, 2


def variable_section(explained: ExplainedModel) -> dict[str, Any]:
    rows, field = grid_of_rows(explained), grid_of_features(explained)
    axis = None if field else spectral_axis(explained)
    worst = tables.worst_rows(explained).head(_WORST_ROWS)
    carried = explained.excerpt.labels.columns
    places = {place: number for number, place in enumerate(explained.excerpt.labels.places)}
    # A column with one value tells no row from another, and a map's place is its coordinates.
    telling = [] if rows else [each for each in carried if len(set(each.texts)) > 1]
    telling = sorted(telling, key=lambda each: (each.numbers is not None, -len(set(each.texts))))
    summary, rank = explained.summary, explained.rank
    if task := summary.task:
        telling = [each for each in telling if each.name not in task.targets]
    return {
        "rank": rank,
        "whole": own_total(summary),
        "score": task and task.score_phrase(summary.best.score[rank]),
        "model": explained.linear_model,
        "error": summary.best.errors[rank],
        "exact": numbers.is_exact(summary.best.errors[rank]),
        "is_pca": explained.linear_model and not task,
        "cards": list(cards(explained, rows, field, axis)),
        "residual": rows and picture(rows.of_errors(explained.row_errors)),
        "field_errors": field and not task and picture(field.of_errors(explained.feature_errors)),
        "spectrum": axis and not task and error_spectrum(explained, axis),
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


def _features(explained: ExplainedModel) -> dict[str, Any]:
    """The worst of them, at this rank and at others that answer a tolerance."""
    table, by_rank = tables.feature_table(explained), explained.errors_by_rank
    table = table.head(_WORST_FEATURES) if len(table) > _ALL_FEATURES else table
    answers = map(explained.summary.best.count, explained.summary.tolerances)
    others = [rank for rank in dict.fromkeys([1, *answers]) if rank and rank < len(by_rank)]
    ranks = sorted({explained.rank, *others[: _MOST_RANKS - 1]})
    errors = np.array(
        [explained.feature_errors if k == explained.rank else by_rank[k] for k in ranks]
    )
    place = {name: number for number, name in enumerate(explained.features)}
    lines = [(name, row, rounded(errors[:, place[name]])) for name, row in table.iterrows()]
    return {"ranks": ranks, "lines": lines, "more": len(place) - len(lines)}
