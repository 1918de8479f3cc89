"""Which row of a separate table of targets belongs to each row of the input."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan.errors import InputError
from dimscan.io.arrow import labels_in
from dimscan.io.source import EMPTY, IDENTIFIER, Source
from dimscan.io.table.profiles import INDEX_NAME
from dimscan.messages import Message, Quote
from dimscan.names import normalised
from dimscan.numerics.arrays import IntArray
from dimscan.wording import listed, listed_in_quotes

_WHOLE = re.compile(r"0*(\d+)(?:\.0*)?")  # a spreadsheet turns 0019 into 19, and pandas into 19.0
_MOST_NUMBERS = 3  # of the shared columns of numbers, those that are tried as a key


class Join(NamedTuple):
    rows: IntArray | None  # of the targets, for each of the input's, or -1. None is by order.
    columns: Sequence[str] = ()  # of the targets, which hold the key
    warnings: Sequence[str] = ()
    numbers: Sequence[str] = ()  # those of the key that would otherwise be features


def join(features: Source, targets: Source) -> Join:
    """On the first shared label that tells the targets' rows apart, or else on all together."""
    if not targets.carries_columns or features.grid is not None:
        return Join(None)
    kinds = targets.label_kinds(range(min(len(targets.names), 100)))
    columns = features.names if features.carries_columns else ()
    known = {normalised(name): name for name in (*features.identity_names, *columns)}
    asked = features.read_options.target
    shared = [n for n in kinds if normalised(n) in known and kinds[n] != EMPTY and n not in asked]
    if len(shared) == len(targets.names):  # one is the target
        return Join(None)
    shared.sort(key=lambda name: (bool(INDEX_NAME.fullmatch(name)), kinds[name] != IDENTIFIER))
    numbers = [n for n in targets.names if normalised(n) in known and n not in (*kinds, *asked)]
    shared += numbers[: min(_MOST_NUMBERS, len(targets.names) - len(shared) - 1)]
    own, theirs = _keys(features, [known[normalised(n)] for n in shared]), _keys(targets, shared)
    for at, name in enumerate(shared):
        # A count from the top that has no name was written with the file, and identifies nothing.
        written = INDEX_NAME.fullmatch(name) and (_counts(own[at]) or _counts(theirs[at]))
        if written or (name not in kinds and not _shuffled(own[at], theirs[at])):
            del own[at], theirs[at]
    for key in filter(None, [*([at] for at in theirs.columns), list(theirs.columns)]):
        wanted, offered = (_combined(keys[key]) for keys in (own, theirs))
        if offered.notna().any() and offered.dropna().is_unique:
            names = [shared[at] for at in key]
            found = _matched(wanted, offered, names, features.label, targets.label)
            return found._replace(numbers=[known[normalised(n)] for n in names if n not in kinds])
    for at in theirs.columns:
        if kinds.get(shared[at]) == IDENTIFIER and not own[at].equals(theirs[at]):
            twice = theirs[at].dropna()[lambda keys: keys.duplicated()].unique()
            raise InputError(
                f'{targets.label} cannot be joined on "{shared[at]}": it has {listed(twice, 5)} '
                "more than once, and in another order than the input. Give each one row."
            )
    return Join(None)


def _matched(wanted: pd.Series, offered: pd.Series, names: list[str], own: str, other: str) -> Join:
    key, present = listed_in_quotes(names), offered.dropna()
    found = pd.Index(present).get_indexer(wanted)
    if wanted.equals(offered):
        return Join(None, names)
    if (found < 0).all():
        said = f"No value of {key} is in both {own} and {other}, so their rows were matched"
        fix = f'To join them, spell "{wanted[0]}" and "{offered[0]}" alike, and likewise the rest.'
        return Join(None, names, [Message.of(said, " by order.", Quote(f" {fix}"))])
    warnings = []
    for label, lacking, lost in (
        (own, "no target", wanted[found < 0]),
        (other, "no row in the input", offered[~offered.isin(wanted.dropna())]),
    ):
        if len(lost):
            shown = listed(lost.fillna("(blank)").unique(), 10)
            said = f"By {key}, {len(lost):,} row(s) of {label} have {lacking}"
            warnings.append(Message.of(said, Quote(f": {shown}"), "."))
    return Join(np.where(found < 0, -1, present.index[found]), names, warnings)


def _keys(source: Source, names: Sequence[str]) -> pd.DataFrame:
    """As text, in columns numbered from 0."""
    own = [name for name in names if name in source.names and source.carries_columns]
    numeric, pieces = [] if source.carries_columns else [0], []
    for block in source.blocks(numeric, list(map(source.names.index, own))) if names else ():
        cells = source.identity(block.index) | dict(zip(own, block.carried, strict=True))
        labels = [labels_in(cells[name], name, [""]) for name in names]
        pieces.append(pd.DataFrame(dict(enumerate(labels))))
    return pd.concat(pieces, ignore_index=True).map(_as_key, "ignore") if pieces else pd.DataFrame()


def _as_key(label: object) -> str:
    text = str(label).removesuffix(" 00:00:00")
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _combined(keys: pd.DataFrame) -> pd.Series:
    first, *others = (keys[column].astype(object) for column in keys.columns)
    return first.str.cat(others, sep=" / ") if others else first


def _shuffled(own: pd.Series, theirs: pd.Series) -> bool:
    """Whether a column that passed for a measurement has whole numbers that only a key would."""
    whole = theirs.dropna().astype(str).str.isdecimal().all() and theirs.dropna().is_unique
    return bool(whole and not own.equals(theirs) and own.isin(theirs.dropna()).mean() > 0.5)


def _counts(keys: pd.Series) -> bool:
    return any(keys.tolist() == list(map(str, range(n, n + len(keys)))) for n in (0, 1))
