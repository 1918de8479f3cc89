"""An explanation as data frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dimscan.data.rows import Parts
from dimscan.explain.effects import QUANTILES
from dimscan.explain.explained_model import Subject
from dimscan.explain.explanation import Explanation
from dimscan.explain.pruning import MOST_COUPLED
from dimscan.store.excerpt import WORST_ROWS

_MOST_RESPONSES, _FEWEST_RESPONDING = 1 << 21, 5  # values; variables
_EVERY_ERROR = "encode --errors gives every row's error"


def explanation_of(subject: Subject) -> Explanation:
    names, features = pd.Index(subject.names, name="variable"), _features(subject)
    room = max(_FEWEST_RESPONDING, _MOST_RESPONSES // (len(QUANTILES) * len(features)))
    by_rank, coupled = subject.errors_by_rank[1:], names[:MOST_COUPLED]
    notes = [worst_rows_caveat(subject)]
    if subject.rank > room:
        notes.append(f"With so many features, only the first {room} variables have responses.")
    if subject.rank > MOST_COUPLED:
        notes.append(f"Couplings cover the first {MOST_COUPLED} variables.")
    if len(by_rank) < subject.family.highest_rank:
        notes.append(f"With so many features, their errors are listed up to rank {len(by_rank)}.")
    ranks = pd.RangeIndex(1, len(by_rank) + 1, name="rank")
    return Explanation(
        rank=subject.rank,
        variables=variables(subject),
        shares=pd.DataFrame(subject.shares.T, features, names),
        responses=_responses(subject, room),
        features=feature_table(subject),
        feature_errors=pd.DataFrame(by_rank.T, features, ranks),
        couplings=pd.DataFrame(subject.pruned.couplings, coupled, coupled.rename("beside")),
        worst_rows=worst_rows(subject),
        notes=tuple(note for note in notes if note),
        **_of_inputs(subject, names),
    )


def _of_inputs(subject: Subject, names: pd.Index) -> dict[str, pd.DataFrame]:
    if not subject.codec.targets:
        return {}
    found = subject.drivers
    columns = pd.Index(found.columns, name="feature")
    tables = {name: getattr(found, name) for name in ("influence", "correlations", "weights")}
    return {n: pd.DataFrame(t, columns, names) for n, t in tables.items() if t is not None}


def variables(subject: Subject) -> pd.DataFrame:
    columns = {"utility": subject.pruned.utilities, "share": subject.total_shares}
    if subject.codec.targets and subject.drivers.constants is not None:
        columns["constant"] = subject.drivers.constants
    repeats = None if subject.family.nested else subject.family.summary["repeats"]
    for each in repeats["variables"] if repeats else ():
        if each["rank"] == subject.rank:
            columns |= {name: np.array(each[name], np.float64) for name in ("correlation", "span")}
    return pd.DataFrame(columns, pd.Index(subject.names, name="variable"))


def feature_table(subject: Subject) -> pd.DataFrame:
    """The worst first."""
    logged = subject.family.summary["transforms"]["log"]
    units = zip(subject.features, subject.units, strict=True)
    columns: dict[str, Any] = {
        "error": subject.feature_errors,
        "rms_error": subject.rms_errors,
        "unit": ["natural log" if name in logged else unit for name, unit in units],
    }
    if subject.kind == "class":
        columns = {"error": subject.feature_errors, "accuracy": subject.recalls}
    table = pd.DataFrame(columns, _features(subject))
    return table.sort_values("error", ascending=False, kind="stable")


def worst_rows(subject: Subject) -> pd.DataFrame:
    """Each with the feature that it misses most, and then the columns that were carried."""
    excerpt, labels = subject.excerpt, subject.excerpt.labels
    places = np.argsort(-subject.row_errors[excerpt.labelled], kind="stable")[:WORST_ROWS]
    rows = excerpt.labelled[places]
    missed = np.arange(len(rows)), subject.misses[rows].argmax(axis=1)
    # The rows are kept in float32, so further digits would be rounding.
    value, rebuilt = (
        [float(f"{each:.7g}") for each in subject.in_input_units(scaled[rows])[missed]]
        for scaled in (subject.wanted, subject.rebuilt)
    )
    outcome: dict[str, Any] = {"value": value, "predicted": rebuilt}
    if subject.kind == "feature":
        outcome = {"value": value, "rebuilt": rebuilt}
    elif subject.kind == "class":
        likeliest = [subject.features[each] for each in subject.rebuilt[rows].argmax(axis=1)]
        outcome = {"probability": rebuilt, "predicted": likeliest}
    columns = {
        "error": subject.row_errors[rows],
        "part": [Parts._fields[part] for part in excerpt.parts[rows]],
        subject.kind: [subject.features[feature] for feature in missed[1]],
        **outcome,
    }
    for name, texts, numbers in labels.columns:
        while name in columns or name == "row":
            name += "_input"
        cells = _as_read(texts, numbers)
        columns[name] = [cells[place] for place in places]
    return pd.DataFrame(columns, pd.Index([labels.places[place] for place in places], name="row"))


def worst_rows_caveat(subject: Subject) -> str:
    """Empty if they are the worst of all."""
    excerpt, rows = subject.excerpt, sum(subject.family.summary["rows"].values())
    searched = not subject.family.nested and subject.rank in excerpt.searched
    if searched or len(excerpt.labelled) == rows:
        return ""
    return (
        f"The worst rows are the worst of the {len(excerpt.labelled):,} that the run keeps, of "
        f"{rows:,}. {'predict gives all rows' if subject.codec.targets else _EVERY_ERROR}."
    )


def _as_read(texts: list[str | None], numbers: list[float | None] | None) -> Sequence[object]:
    """Numbers only where they lose nothing: 007 is a name."""
    if numbers is None:
        return texts
    spelt = ((text, repr(number)) for text, number in zip(texts, numbers, strict=True) if text)
    return numbers if all(text in (own, own.removesuffix(".0")) for text, own in spelt) else texts


def _responses(subject: Subject, most: int) -> pd.DataFrame:
    names = subject.names[:most]
    values, curves = zip(*map(subject.response, range(len(names))), strict=True)
    levels = [np.repeat(names, len(QUANTILES)), np.tile(QUANTILES, len(names)), np.hstack(values)]
    index = pd.MultiIndex.from_arrays(levels, names=["variable", "quantile", "value"])
    return pd.DataFrame(np.vstack(curves), index, _features(subject))


def _features(subject: Subject) -> pd.Index:
    return pd.Index(subject.features, name=subject.kind)
