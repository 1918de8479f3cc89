"""A category's levels: from cells of any type to positions in a list, and back."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dimscan.io.arrow import decoded, is_text, text_array
from dimscan.io.names import normalised
from dimscan.io.table.numbers import MISSING
from dimscan.util.arrays import FloatArray

Label = str | int | float | bool


class Levels(NamedTuple):
    """Labels in the type that the input gave them."""

    labels: Sequence[Label]
    declared: Sequence[Label] = ()  # in order, if the column's type lists them
    ordered: bool = False

    def cells(self, positions: pa.Array) -> pa.Array:
        try:
            cells = pa.array(self.labels).take(positions)
        except (pa.ArrowException, OverflowError):  # labels of more than one type
            return text_array(list(map(str, self.labels))).take(positions)
        if not (self.declared and {*self.labels} <= {*self.declared}):
            return cells
        listed = pa.array(self.declared, cells.type)
        places = pc.index_in(cells, listed)
        return pa.DictionaryArray.from_arrays(places, listed, ordered=self.ordered)

    def numbers(self) -> FloatArray | None:
        """The labels, if each is a number of its own."""
        with suppress(ValueError):
            found = np.array([float(label) for label in self.labels])
            if np.isfinite(found).all() and len(set(found.tolist())) == len(found) > 0:
                return found
        return None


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

    def positions(self, cells: pa.Array, nodata: Collection[str]) -> FloatArray:
        """Among `labels`, or NaN. In a type that lists its levels, NA is one like any other."""
        missing = {*map(loosely, nodata), ""}
        missing |= set() if pa.types.is_dictionary(cells.type) else set(MISSING)
        cells = decoded(cells)
        if pa.types.is_nested(cells.type):
            cells = text_array([each and str(each) for each in cells.to_pylist()])
        if is_text(cells.type) or pa.types.is_null(cells.type):
            cells = cells.cast(pa.large_string())
        encoded = pc.dictionary_encode(cells)
        own = [
            np.nan if label != label or loosely(label) in missing else self._position(label)
            for label in map(as_label, encoded.dictionary.to_pylist())
        ]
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
        return {
            self.labels[at]: int(self.rows[at]) for at in np.where(np.isnan(self._stands_for))[0]
        }

    def _position(self, label: Label) -> int:
        if (text := str(label)) not in self._met:
            self._met[text] = len(self.labels)
            self.labels.append(label)
            alike = self._loose.get(loosely(label), np.nan)
            self._stands_for.append(self._exact.get(tidied(label), alike))
        return self._met[text]


def as_label(value: Any) -> Label:
    """As JSON can hold it."""
    return (
        value
        if isinstance(value, int) or (isinstance(value, float) and abs(value) != np.inf)
        else str(value)
    )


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
