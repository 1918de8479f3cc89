"""A category's levels: from cells of any type to positions in a list, and back."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dimscan.columns.categories import Label, Levels
from dimscan.io.arrow import decoded, is_text, text_array
from dimscan.io.table.cells import MISSING, NEVER_LABELS
from dimscan.names import normalised
from dimscan.numerics.arrays import FloatArray

# Whether a word such as NA is a hole, given the other labels of its column.
HoleTest = Callable[[str, Collection[Label]], bool]


def level_cells(levels: Levels, positions: pa.Array) -> pa.Array:
    try:
        cells = pa.array(levels.labels).take(positions)
    except (pa.ArrowException, OverflowError):  # labels of more than one type
        return text_array(list(map(str, levels.labels))).take(positions)
    if not (levels.declared and {*levels.labels} <= {*levels.declared}):
        return cells
    listed = pa.array(levels.declared, cells.type)
    places = pc.index_in(cells, listed)
    return pa.DictionaryArray.from_arrays(places, listed, ordered=levels.ordered)


class LevelReader:
    """Numbers one column's labels as it meets them, after any that a model knows."""

    def __init__(self, known: Sequence[Label] = ()) -> None:
        self.labels, self.known = list(known), len(known)
        self.rows = np.zeros(len(known), np.int64)  # that have had each label
        self._met = {str(label): at for at, label in enumerate(known)}
        self._exact = {tidied(label): at for at, label in enumerate(known)}
        alike = Counter(map(loosely, known))  # among the genotypes AA and Aa, aa is new
        self._loose = {loosely(x): at for at, x in enumerate(known) if alike[loosely(x)] == 1}
        self._stands_for: list[float] = list(range(len(known)))

    def positions(
        self, cells: pa.Array, nodata: Collection[str] = (), is_hole: HoleTest | None = None
    ) -> FloatArray:
        """Among `labels`, or NaN. In a type that lists its levels, NA is one like any other."""
        marks, is_listed = {*map(loosely, nodata), ""}, pa.types.is_dictionary(cells.type)
        cells = decoded(cells)
        if pa.types.is_nested(cells.type):
            cells = text_array([each and str(each) for each in cells.to_pylist()])
        if is_text(cells.type) or pa.types.is_null(cells.type):
            cells = cells.cast(pa.large_string())
        encoded = pc.dictionary_encode(cells)
        labels = list(map(as_label, encoded.dictionary.to_pylist()))

        def is_missing(label: Label) -> bool:
            if label != label or loosely(label) in marks:
                return True
            if is_listed or loosely(label) not in MISSING or tidied(label) in self._exact:
                return False
            return not (is_hole and may_be_label(label)) or is_hole(str(label), labels)

        own = [np.nan if is_missing(label) else self._position(label) for label in labels]
        found = np.array([*own, np.nan])[np.asarray(encoded.indices.fill_null(len(own)))]
        rows = np.bincount(found[found >= 0].astype(np.intp), minlength=len(self.labels))
        self.rows = rows + np.pad(self.rows, (0, len(rows) - len(self.rows)))
        return np.asarray(found)

    def as_known(self, positions: FloatArray) -> FloatArray:
        """With NaN for a label that is new. Case, padding and 1.0 for 1 make none new."""
        places = np.nan_to_num(positions, nan=-1).astype(np.intp)
        return np.asarray(np.array([*self._stands_for, np.nan])[places])

    def new_labels(self) -> dict[Label, int]:
        """Each with its rows."""
        new = np.flatnonzero(np.isnan(self._stands_for))
        return {self.labels[at]: int(self.rows[at]) for at in new}

    def _position(self, label: Label) -> int:
        if (text := str(label)) not in self._met:
            self._met[text] = len(self.labels)
            self.labels.append(label)
            alike = self._loose.get(loosely(label), np.nan)
            self._stands_for.append(self._exact.get(tidied(label), alike))
        return self._met[text]


def may_be_label(word: object) -> bool:
    """Whether it often stands for a hole, and yet may be a level."""
    return str(word).strip().lower() in MISSING and str(word).strip() not in NEVER_LABELS


def is_like_codes(word: str, levels: Collection[object]) -> bool:
    """As NA is beside EU and APAC."""
    labels = {str(each).strip() for each in (word, *levels)} - {""}
    return len(labels) > 2 and all(re.fullmatch("[A-Z]{2,5}", each) for each in labels)


def as_label(value: Any) -> Label:
    """As JSON can hold it."""
    return value if isinstance(value, int | float) and abs(value) != np.inf else str(value)


def tidied(label: Label) -> str:
    """Without what cannot be seen: padding, the kind of a space, and the form of an accent."""
    return " ".join(unicodedata.normalize("NFKC", str(label)).split())


def loosely(label: Label) -> str | float:
    """What is the same however a program has saved it."""
    text = normalised(str(label))
    with suppress(ValueError):
        if np.isfinite(number := float({"true": 1, "false": 0}.get(text, text))):
            return number
    return text
