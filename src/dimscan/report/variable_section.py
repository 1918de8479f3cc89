"""What the page says and draws of one view: a set of variables, and what they miss."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dimscan.explain.drivers import MOST_REPLACED, substitutes
from dimscan.explain.explained_model import ExplainedModel
from dimscan.explain.explanation import (
    agreements,
    effect_notes,
    feature_table,
    worst_rows,
    worst_rows_caveat,
)
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.repeatability import REPEATS
from dimscan.report.arrays import PageArrays
from dimscan.report.charts import LineChart, Spectrum, effect_chart
from dimscan.report.maps import Map, Maps
from dimscan.report.scatter import naming_labels, variable_columns
from dimscan.report.sentences import miss_title
from dimscan.report.tables import Table, columns_table, given_table, weight_tables
from dimscan.wording import is_exact, listed, word_list

_CHARTED, _NAMED = 6, 3  # variables, and the features of each
_WEIGHED_FEATURES, _DIGITS = 30, 4
_ALL_FEATURES, _WORST_FEATURES = 12, 8  # of more than the first, only the second are listed
_MOST_RANKS = 5
_WORST_ROWS, _CARRIED = 5, 2
_FEWEST_REPLACED, _REPLACING = 2, 64  # kept columns; and those times all that are kept


class VariableSection:
    """`explained` may have only some of the rows that `opened` has.

    `places` are the features' if they are a spectrum, and `scales` compare the outputs' changes.
    """

    def __init__(
        self,
        explained: ExplainedModel,
        opened: ExplainedModel,
        places: FloatArray | None,
        scales: FloatArray,
    ) -> None:
        self._explained, self._opened, self._maps = explained, opened, Maps(explained)
        self._spectrum = None if places is None else Spectrum(explained, places)
        self._agreements = agreements(explained)
        known = [own for name, own in self._agreements.items() if name != "span"]
        steady = [k for k in range(explained.leading) if not any(r[k] < REPEATS for r in known)]
        self._steady = steady
        self._charted = steady[:_CHARTED]
        has_effects = explained.summary.task or not (self._spectrum or self._maps.field)
        self._effects = {
            k: effect_chart(explained, k, scales, _NAMED) for k in steady if has_effects
        }

    def text(self) -> dict[str, Any]:
        """For templates/variables.html."""
        explained, opened = self._explained, self._opened
        summary, codec, is_opened = explained.summary, explained.codec, explained is opened
        is_missed = not is_exact(explained.result.curve.errors[explained.rank])
        return {
            "rank": explained.rank,
            "noun": explained.result.curve.noun,
            "nature": self._nature(),
            "notes": effect_notes(explained),
            "is_rough": len(explained.excerpt.typical) < len(opened.excerpt.typical),
            "rows": len(explained.excerpt.typical),
            "variables": list(self._variables()),
            "unsteady": self._unsteady(),
            "agreements": list(self._agreements),
            "given": is_opened and given_table(explained, _NAMED),
            "is_pca": explained.linear_model and not summary.task,
            "weights": codec.model.has_linear_encoder
            and weight_tables(explained, _WEIGHED_FEATURES, _CHARTED, _DIGITS),
            "substitutes": self._columns(),
            "grid": self._maps.rows and self._maps.rows.frame,
            "features": _features(explained),
            "worst": is_opened and is_missed and _worst(explained, self._maps),
        }

    def charts(self, arrays: PageArrays) -> dict[str, list[dict[str, Any]]]:
        """By the element that holds them. Variables that do not repeat have none."""
        explained, maps, spectrum = self._explained, self._maps, self._spectrum
        variables, effects = variable_columns(explained), list[LineChart]()
        for k in self._charted:  # a line through levels would mean nothing
            effects += [self._effects[k]] if k in self._effects and not variables[k].levels else []
        if spectrum and not (explained.summary.task and explained.codec.kept_features is not None):
            effects += map(spectrum.effect, self._charted)
        misses: list[Map | LineChart] = [*maps.of_errors()]
        misses += [spectrum.errors()] if spectrum and not explained.summary.task else []
        mapped = [each for k in self._charted for each in maps.of_variable(k)]
        found: dict[str, Any] = {"maps": mapped, "effects": effects, "residuals": misses}
        return {name: [each.data(arrays) for each in own] for name, own in found.items()}

    def _columns(self) -> Table | None:
        """Substitutes are sought on all the rows, and in a sketch of many columns for a few."""
        explained, opened = self._explained, self._opened
        if (kept := explained.codec.kept_features) is None:
            return None
        basis, most = explained.result.basis, MOST_REPLACED
        if explained is not opened:
            columns = len(basis.scaler.columns_of(kept))
            most = max(_FEWEST_REPLACED, _REPLACING // columns)
        return columns_table(explained, substitutes(kept, basis, opened.excerpt, most))

    def _unsteady(self) -> str:
        explained = self._explained
        names = [explained.names[k] for k in range(explained.leading) if k not in self._steady]
        verb, them = ("does", "it") if len(names) == 1 else ("do", "them")
        how = "when learnt again" if "repeatability" in self._agreements else "under another seed"
        which = word_list(names or [""], "and")
        return f"{which} {verb} not repeat {how}, so do not interpret {them}."

    def _nature(self) -> str:
        explained, codec = self._explained, self._explained.codec
        if explained.linear_model:
            return f"The model is {explained.linear_model}."
        if angles := explained.names[: codec.model.encoder.angles]:
            return f"In degrees, from 0 to 360: {listed(angles)}."
        inputs = "log-normalised counts" if codec.scaler.transforms.is_relative else "features"
        inputs += ", less the effect of the given columns" * bool(codec.given)
        return f"Each is a weighted sum of the {inputs}." * codec.model.has_linear_encoder

    def _variables(self) -> Iterator[dict[str, Any]]:
        """Each with the features that it moves most; or for a prediction, that move it most."""
        explained = self._explained
        for k, name in enumerate(explained.names[: explained.leading]):
            related = list(self._effects[k].lines) if k in self._effects else []
            if explained.summary.task:
                is_told = k in self._steady and explained.codec.kept_features is None
                related = [each[0] for each in explained.drivers.leading(k, _NAMED * is_told)]
            yield {
                "number": k,
                "name": name,
                "utility": explained.pruned.utilities[k],
                "repeats": k in self._steady,
                "related": related,
                **{key: own[k] for key, own in self._agreements.items() if np.isfinite(own[k])},
            }


def _worst(explained: ExplainedModel, maps: Maps) -> dict[str, Any]:
    worst, labels = worst_rows(explained).head(_WORST_ROWS), explained.excerpt.labels
    places = {place: number for number, place in enumerate(labels.places)}
    # A column with one value tells no row from another, and a map's place is its coordinates.
    telling = [] if maps.rows else [each for each in labels.columns if len(set(each.texts)) > 1]
    named = [each.name for each in naming_labels(explained)]
    telling.sort(key=lambda x: (x.name not in named, x.numbers is not None, -len(set(x.texts))))
    telling = [each for each in telling if not labels.places[0].startswith(f"{each.name} ")]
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
