"""What `Run.explain` returns, and its files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from dimscan.errors import InputError
from dimscan.io.arrow import text_array
from dimscan.io.atomic import write_atomically
from dimscan.io.table.writer import are_formulas
from dimscan.messages import Option
from dimscan.read_options import PathLike
from dimscan.wording import variables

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

    def write(self, folder: PathLike) -> None:
        """A CSV for each table, and about.txt. Only an earlier explanation is ever replaced."""
        write_tables(self, folder, Option("folder"))

    def _repr_html_(self) -> str:
        every = (self.variables, self.influence, self.weights, self.substitutes, self.shares)
        tables = [each for each in every if each is not None]
        return "".join(
            each.to_html(max_rows=40, max_cols=20, float_format="%.4f") for each in tables
        )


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
