"""What `Run.explain` returns: its tables, and their files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dimscan.core.excerpt import WORST_ROWS
from dimscan.errors import InputError
from dimscan.explain.drivers import MOST_REPLACED
from dimscan.explain.effects import MOST_COUPLED, QUANTILES, TURNS
from dimscan.explain.explained_model import ExplainedModel
from dimscan.io.arrow import text_array
from dimscan.io.atomic import write_atomically
from dimscan.io.table.text import are_formulas
from dimscan.messages import Message, Option, Spelling, on_command_line, spelt
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.rows import Parts
from dimscan.numerics.threads import one_thread
from dimscan.read_options import PathLike
from dimscan.wording import cautions, variables

_ABOUT, _SIGNATURE = "about.txt", "Written by dimscan explain"
_TABLES = {
    "variables": "Each variable's utility and its share of the whole variance. For weighted sums, "
    "the constant that each adds, and its |r| with its like from half of the training units. After "
    "--repeats, its least correlation with its match in another training, and least R² on all of "
    "that one's.",
    "weights": "A variable is these times the features, in the input's units, plus its constant.",
    "scaled_weights": "The same weights on the scaled features, where their sizes can be compared.",
    "correlations": "Between each feature and each variable.",
    "substitutes": "Columns that would serve about as well in a kept one's place, with the factor "
    "by which each would change the error.",
    "shares": "The share of each feature's variance that each variable accounts for.",
    "responses": "Each feature in the input's units, as one variable runs through its quantiles.",
    "given_shares": "What shares.csv has for the variables, for each given column.",
    "features": "The share of its own variance that each feature loses on the test rows, and its "
    "root-mean-square error.",
    "feature_errors": "That share, for each number of variables.",
    "couplings": "The utility that a line's variable loses when a column's is left out.",
    "worst_rows": "The rows rebuilt worst, each with the feature that it misses most.",
}
_OF_TARGETS = _TABLES | {
    "variables": _TABLES["variables"].replace("whole variance", "targets' variance"),
    "influence": "Each feature's share in moving each variable.",
    "shares": "The share of each target's or class's error that each variable removes.",
    "responses": "Each target or probability, as one variable runs through its quantiles.",
    "features": "The share of each target's or class's error that is left on the test rows, and "
    "its root-mean-square error or accuracy.",
    "worst_rows": "The rows predicted worst.",
}

OF_WHAT_IS_LEFT = (
    "Weights and correlations are of what the given columns leave of each feature, and not of the "
    "feature itself."
)
_MOST_RESPONSES, _FEWEST_RESPONDING = 1 << 21, 5  # values; variables
_EVERY_ERROR = Message("encode {--errors:True} gives every row's error.")


@dataclass(frozen=True, eq=False)
class Explanation:
    """What the variables of one rank mean, as pandas data frames. Shares run from 0 to 1."""

    rank: int
    variables: pd.DataFrame = field(repr=False)
    shares: pd.DataFrame = field(repr=False)
    responses: pd.DataFrame = field(repr=False)
    features: pd.DataFrame = field(repr=False)
    feature_errors: pd.DataFrame = field(repr=False)
    couplings: pd.DataFrame = field(repr=False)
    worst_rows: pd.DataFrame = field(repr=False)
    notes: tuple[str, ...] = ()  # on what the tables leave out
    influence: pd.DataFrame | None = field(default=None, repr=False)  # for a run with a target
    # For weighted sums; a run with a target always has the first.
    correlations: pd.DataFrame | None = field(default=None, repr=False)
    weights: pd.DataFrame | None = field(default=None, repr=False)
    scaled_weights: pd.DataFrame | None = field(default=None, repr=False)
    substitutes: pd.DataFrame | None = field(default=None, repr=False)  # for own columns
    given_shares: pd.DataFrame | None = field(default=None, repr=False)  # for given columns

    def write(self, folder: PathLike) -> None:
        """A CSV for each table, and about.txt. Only an earlier explanation is ever replaced."""
        write_tables(self, folder, Option("folder"))

    def _repr_html_(self) -> str:
        every = (self.variables, self.influence, self.weights, self.substitutes, self.shares)
        tables = [each for each in (*every, self.given_shares) if each is not None]
        return "".join(x.to_html(max_rows=40, max_cols=20, float_format="%.4f") for x in tables)


def write_tables(found: Explanation, folder: PathLike, option: Option) -> None:
    """`option` is how the user gave `folder`."""
    every = _TABLES if found.influence is None else _OF_TARGETS
    meanings = {name: text for name, text in every.items() if getattr(found, name) is not None}
    paths = {name: Path(folder, f"{name}.csv") for name in meanings}
    about = Path(folder, _ABOUT)
    ours = about.is_file() and about.read_bytes().startswith(_SIGNATURE.encode())
    taken = [path for path in (about, *paths.values()) if path.exists() and not ours]
    if taken or about.parent.is_file():
        raise InputError.of(
            "{path} exists, and dimscan explain did not write it. Give {option} a new folder.",
            path=taken[0] if taken else folder,
            option=option,
        )
    lines = [
        f"{_SIGNATURE}, for {variables(found.rank)}. Shares run from 0 to 1.",
        *(f"{name}.csv: {meaning}" for name, meaning in meanings.items()),
        "Text that a spreadsheet would run as a formula has a ' in front.",
        *found.notes,
    ]
    earlier = about.read_text(encoding="utf-8", errors="replace") if ours else ""
    for name in _OF_TARGETS.keys() - meanings.keys():  # they would pass for this one's
        if f"\n{name}.csv: " in earlier:
            Path(folder, f"{name}.csv").unlink(missing_ok=True)
    write_atomically(about, "".join(f"{line}\n" for line in lines).encode())
    for name, path in paths.items():
        write_atomically(path, as_csv(getattr(found, name)))


def as_csv(table: pd.DataFrame) -> bytes:
    """With a guard on any text that a spreadsheet would run."""
    others = table.select_dtypes(exclude="number")
    parts = table.index.to_frame(), table.columns.to_frame(), others
    cells = (cell for part in parts for cell in part.to_numpy(object).ravel())
    texts = text_array([cell for cell in cells if isinstance(cell, str)])
    formulas = set(texts.filter(are_formulas(texts)).to_pylist())

    def guarded(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell in formulas else cell

    table = table.copy()
    for name in others:
        table[name] = table[name].map(guarded)
    return bytes(table.rename(index=guarded, columns=guarded).to_csv(lineterminator="\n").encode())


def explanation_of(explained: ExplainedModel, spelling: Spelling = on_command_line) -> Explanation:
    """`spelling` is that of the options which its notes name."""
    names, features = pd.Index(explained.names, name="variable"), _features(explained)
    room = max(_FEWEST_RESPONDING, _MOST_RESPONSES // (len(QUANTILES) * len(features)))
    by_rank, coupled = explained.errors_by_rank[1:], names[:MOST_COUPLED]
    notes = [*cautions(explained.summary.caveats), worst_rows_caveat(explained)]
    notes += effect_notes(explained)
    distortion = explained.codec.distortion
    if not (distortion.is_plain_squared or distortion.is_categorical):
        _, error, total, _ = explained.summary.distortion
        notes.append(f"Errors here are the {error}, and their shares are of the {total}.")
    if explained.is_angle(0):
        notes.append("An angle is in degrees, and its responses go once round in even steps.")
    if explained.rank > room:
        notes.append(f"With so many features, only the first {room} variables have responses.")
    if explained.codec.kept_features is not None and explained.rank > MOST_REPLACED:
        notes.append(f"Substitutes were sought for the first {MOST_REPLACED} columns.")
    if explained.rank > MOST_COUPLED:
        notes.append(f"Couplings cover the first {MOST_COUPLED} variables.")
    if len(by_rank) < explained.result.highest_rank:
        notes.append(f"With so many features, their errors are listed up to rank {len(by_rank)}.")
    ranks = pd.RangeIndex(1, len(by_rank) + 1, name="rank")
    with one_thread():
        return Explanation(
            rank=explained.rank,
            variables=variable_table(explained),
            shares=pd.DataFrame(explained.shares.T, features, names),
            responses=_responses(explained, room),
            features=feature_table(explained),
            feature_errors=pd.DataFrame(by_rank.T, features, ranks),
            couplings=pd.DataFrame(explained.pruned.couplings, coupled, coupled.rename("beside")),
            worst_rows=worst_rows(explained),
            notes=tuple(spelt(note, spelling) for note in notes if note),
            **_of_inputs(explained, names),
        )


def effect_notes(explained: ExplainedModel) -> list[str]:
    """What stays fixed, and what does not, while a variable moves."""
    codec, given, notes = explained.codec, explained.summary.given, []
    if given:
        notes.append("Each variable is described with the given columns held fixed.")
    if codec.kept_features is not None:
        before = "the given columns and those" if given else "those"
        notes.append(
            f"A kept column is described by what it adds to {before} before it. As it moves, the "
            "later ones follow, as they do in real rows."
        )
    elif given and (codec.model.has_linear_encoder or codec.targets):
        notes.append(OF_WHAT_IS_LEFT)
    if codec.model.alignment:
        notes.append("The variables are shifted to align batches, so they are no weighted sums.")
    return notes


def _of_inputs(explained: ExplainedModel, names: pd.Index) -> dict[str, pd.DataFrame]:
    codec, frames = explained.codec, {}
    if codec.targets or codec.model.has_linear_encoder:
        found = explained.drivers
        columns = pd.Index(found.columns, name="feature")
        wanted = ["correlations", "weights", "scaled_weights", *["influence"] * bool(codec.targets)]
        tables = {name: getattr(found, name) for name in wanted}
        frames = {n: pd.DataFrame(t, columns, names) for n, t in tables.items() if t is not None}
    if codec.given:
        given = pd.Index(codec.given.names, name="given")
        frames["given_shares"] = pd.DataFrame(explained.given_shares.T, _features(explained), given)
    if codec.kept_features is not None:
        features = explained.summary.input_features
        lines = [
            (name, features[each.feature], each.error_ratio)
            for name, others in zip(names, explained.substitutes, strict=False)
            for each in others
        ]
        table = pd.DataFrame(lines, columns=["variable", "substitute", "error_ratio"])
        frames["substitutes"] = table.set_index("variable")
    return frames


def variable_table(explained: ExplainedModel) -> pd.DataFrame:
    columns = {"utility": explained.pruned.utilities, "share": explained.of_whole(explained.shares)}
    if explained.codec.model.has_linear_encoder and explained.drivers.constants is not None:
        columns["constant"] = explained.drivers.constants
    return pd.DataFrame(columns | agreements(explained), pd.Index(explained.names, name="variable"))


def agreements(explained: ExplainedModel) -> dict[str, FloatArray]:
    """Of each variable with its like from other rows, or from other seeds, where that is known."""
    columns = {} if (found := explained.repeatability) is None else {"repeatability": found}
    repeats = explained.summary.repeats if _is_best(explained) else None
    for each in repeats["variables"] if repeats else ():
        if each["rank"] == explained.rank:
            columns |= {name: np.array(each[name], np.float64) for name in ("correlation", "span")}
    return columns


def feature_table(explained: ExplainedModel) -> pd.DataFrame:
    """The worst first, and then any that hardly vary."""
    transforms = explained.codec.output_scaler.transforms
    logged = (
        set(explained.features) if transforms.is_relative else explained.summary.transforms["log"]
    )
    units = zip(explained.features, explained.units, strict=True)
    columns: dict[str, Any] = {
        "error": explained.feature_errors,
        "rms_error": explained.rms_errors,
        "unit": ["natural log" if name in logged else unit for name, unit in units],
    }
    if transforms.categories:
        columns["accuracy"] = explained.accuracies
    if explained.kind == "class":
        columns = {"error": explained.feature_errors, "accuracy": explained.recalls}
    return pd.DataFrame(columns, _features(explained)).iloc[explained.worst_first(columns["error"])]


def worst_rows(explained: ExplainedModel) -> pd.DataFrame:
    """Each with the feature that it misses most, and then the columns that were carried."""
    excerpt, labels = explained.excerpt, explained.excerpt.labels
    places = np.argsort(-explained.row_errors[excerpt.labelled], kind="stable")[:WORST_ROWS]
    rows = excerpt.labelled[places]
    outputs = explained.rebuilt(rows)
    missed = np.arange(len(rows)), explained.misses[rows].argmax(axis=1)
    levels = explained.codec.output_scaler.level_columns()
    labels_of = {at[0]: each.levels.labels for each, at in levels}

    def shown(value: float, feature: int) -> float | str:
        """The rows are kept in float32, so further digits would be rounding."""
        if feature in labels_of:
            return str(labels_of[feature][int(value)])
        return float(f"{value:.7g}")

    value, rebuilt = (
        list(map(shown, explained.in_input_units(scaled)[missed], missed[1]))
        for scaled in (explained.wanted[rows], outputs)
    )
    made = "rebuilt" if explained.kind == "feature" else "predicted"
    outcome: dict[str, Any] = {"value": value, made: rebuilt}
    if explained.kind == "class":
        likeliest = [explained.features[each] for each in outputs.argmax(axis=1)]
        outcome = {"probability": rebuilt, "predicted": likeliest}
    columns = {
        "error": explained.row_errors[rows],
        "part": [Parts._fields[part] for part in excerpt.parts[rows]],
        explained.kind: [explained.features[feature] for feature in missed[1]],
        **outcome,
    }
    for name, texts, numbers in labels.columns:
        while name in columns or name == "row":
            name += "_input"
        cells = _as_read(texts, numbers)
        columns[name] = [cells[place] for place in places]
    return pd.DataFrame(columns, pd.Index([labels.places[place] for place in places], name="row"))


def worst_rows_caveat(explained: ExplainedModel) -> str:
    """Empty if they are the worst of all."""
    excerpt, rows = explained.excerpt, sum(explained.summary.rows.values())
    searched = _is_best(explained) and explained.rank in excerpt.searched
    if searched or len(excerpt.labelled) == rows:
        return ""
    kept = f"the {len(excerpt.labelled):,} that the run keeps, of {rows:,}"
    every = "predict gives all rows." if explained.codec.targets else _EVERY_ERROR
    return f"The worst rows are the worst of {kept}. " + every


def _is_best(explained: ExplainedModel) -> bool:
    best = explained.summary.best.models[explained.rank :][:1]
    return not explained.result.nested and explained.model_name in best


def _as_read(texts: list[str | None], numbers: list[float | None] | None) -> Sequence[object]:
    """Numbers only where they lose nothing: 007 is a name."""
    if numbers is None:
        return texts
    pairs = ((text, repr(number)) for text, number in zip(texts, numbers, strict=True) if text)
    return numbers if all(text in (own, own.removesuffix(".0")) for text, own in pairs) else texts


def _responses(explained: ExplainedModel, most: int) -> pd.DataFrame:
    names = explained.names[:most]
    values, curves = zip(*map(explained.responses, range(len(names))), strict=True)
    steps = [TURNS if explained.is_angle(each) else QUANTILES for each in range(len(names))]
    levels = [np.repeat(names, len(QUANTILES)), np.hstack(steps), np.hstack(values)]
    index = pd.MultiIndex.from_arrays(levels, names=["variable", "quantile", "value"])
    columns = pd.Index(explained.response_columns, name=explained.kind)
    return pd.DataFrame(np.vstack(curves), index, columns)


def _features(explained: ExplainedModel) -> pd.Index:
    return pd.Index(explained.features, name=explained.kind)
