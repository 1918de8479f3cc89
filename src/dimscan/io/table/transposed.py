"""A table whose rows are its features, turned so that each of its samples is a row."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.arrow import decoded, is_numeric_type
from dimscan.io.source import IDENTIFIER, TEXT, Source
from dimscan.io.table import margins
from dimscan.io.table.frames import InMemoryTable, index_label
from dimscan.io.table.margins import AXIS
from dimscan.io.table.profiles import INDEX_NAME
from dimscan.io.table.reader import Table
from dimscan.messages import Message
from dimscan.names import EXCLUDED, Numbered, by_reason
from dimscan.numerics.arrays import FloatArray
from dimscan.wording import listed

SAMPLE = "sample"  # the column that the file's header becomes
# What a column is called that lists features: by name, or along a spectrum.
LIST_NAME = re.compile(
    r"(?i)#?\s*((otu|asv|feature|tax(on|a)|gene|probe(.?set)?|transcript|metabolite)s?"
    r"([ _.-]?(id|name|symbol)s?)?|id_ref|ensembl.*)"
)
AXIS_NAME = re.compile(r"(?i)#?\s*(wave.?(length|number).*|raman.?shift.*|m/z|nm|cm-1|1/cm)")
_JUDGED_CELLS, _FEWEST_JUDGED_ROWS = 1 << 17, 30


class TransposedTable(InMemoryTable):
    """The file is held in memory. A column of labels or an axis names the features."""

    transposed = True

    def __init__(self, stored: Source) -> None:
        assert isinstance(stored, Table)
        label, options = stored.label, stored.read_options
        self._stored, self._cells, self._sample_names = stored, _all_cells(stored), [*stored.names]
        others, numbers = self._without_numbers(), self._judged_numbers()
        numeric = [at for at in range(len(self._cells)) if at not in others]
        self.doubtful: list[str] = []  # the samples that may be none
        if axes := [numeric[at] for at in margins.repeated_axes(numbers[numeric])]:
            others |= self._paired(numeric, numbers, axes)
        else:
            others |= self._margins(numeric, numbers)
        key = self._key(others, numbers)
        self._samples = [at for at in numeric if at not in others and at != key]
        if not self._samples:
            raise InputError(f"{label} has no column of numbers to be a sample. Check the file.")
        names: list[str] = Numbered.of(len(self._cells[0]))
        if key is not None:
            labels = self._cells[key].to_pylist()
            names = [names[n] if x in (None, "") else str(x).strip() for n, x in enumerate(labels)]
        columns = _turned([self._cells[at] for at in self._samples])
        self._has_labels = not (isinstance(stored.names, Numbered) and key is None)
        own = index_label(SAMPLE, names)
        if self._has_labels:
            names = [own, *names]
            columns.insert(0, pa.array([self._sample_names[at] for at in self._samples]))
        super().__init__(label, names, columns, options)
        self.index_names = [own] * self._has_labels
        self.format_options, self.files = stored.format_options, stored.files
        self.parser, self.has_types = stored.parser, stored.has_types
        self.has_nulls = stored.has_nulls
        left = {stored.names[at]: others[at] for at in sorted(others) if at != key and not axes}
        self.unusable = {**left, **stored.unusable}
        self.not_read, self.warnings = stored.not_read, stored.warnings
        if not axes:
            self._tell(key, left)
        self.rename_repeats()

    def place(self, index: int) -> str:
        return f'sample "{self._sample_names[self._samples[index]]}"'

    def position(self, index: int) -> str:
        return f"column {self._samples[index] + 1:,}"

    def as_stored(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        features = pa.concat_tables(tables).columns[self._has_labels :]
        turned = _turned([each.combine_chunks() for each in features])
        columns = dict(zip(self._samples, turned, strict=True))
        cells = [columns.get(at, each) for at, each in enumerate(self._cells)]
        names = list(self._stored.names)
        yield pa.table(cells, names=names, metadata=self._stored.table_metadata(names))

    def _without_numbers(self) -> dict[int, str]:
        """The stored columns that are text, count the rows or were set aside, with reasons."""
        stored, exclude = self._stored, self._stored.read_options.exclude
        numeric, excluded = stored.numeric_columns(), {*exclude} & {*stored.names}
        labels, first = {*stored.index_names}, stored.loose_numbers([self._cells[0][:100]])[0]
        if numeric[0] and (margins.counts_rows(first) or INDEX_NAME.fullmatch(stored.names[0])):
            labels.add(stored.names[0])
        return {
            at: EXCLUDED if name in excluded else IDENTIFIER if name in labels else TEXT
            for at, name in enumerate(stored.names)
            if name in excluded or name in labels or not numeric[at]
        }

    def _judged_numbers(self) -> FloatArray:
        """Of evenly spread rows, since the first ones may be unlike the rest."""
        rows = len(self._cells[0])
        step = 1 + rows // max(_FEWEST_JUDGED_ROWS, _JUDGED_CELLS // len(self._cells))
        places = pa.array(np.arange(0, rows, step))
        return self._stored.loose_numbers([each.take(places) for each in self._cells])

    def _margins(self, numeric: list[int], numbers: FloatArray) -> dict[int, str]:
        names = [self._stored.names[at] for at in numeric]
        found, doubtful = margins.among_samples(numbers[numeric], names)
        if self._stored.read_options.outliers == "keep":
            found, doubtful = {at: why for at, why in found.items() if why == AXIS}, []
        found |= {at: AXIS for at, name in enumerate(names) if AXIS_NAME.fullmatch(name)}
        found |= {at: IDENTIFIER for at, name in enumerate(names) if LIST_NAME.fullmatch(name)}
        self.doubtful = [names[at] for at in doubtful if at not in found]
        return {numeric[at]: why for at, why in found.items()}

    def _paired(self, numeric: list[int], numbers: FloatArray, axes: list[int]) -> dict[int, str]:
        """A spectrometer puts an axis before each spectrum, and may name only that."""
        names, in_turn = self._stored.names, axes == numeric[::2]
        if not (in_turn and margins.are_one_axis(numbers[axes])):
            lack = "they differ" if in_turn else "the two do not take turns"
            raise InputError(
                f"{self._stored.label} has an axis, such as the wavelength, for each spectrum, and "
                f"{lack}. Save the spectra on one common axis, with a column for each. ",
                Message("If each row is a sample after all, pass {--transpose:False}."),
            )
        for axis, own in zip(axes, numeric[1::2], strict=False):
            if INDEX_NAME.fullmatch(names[own]):
                self._sample_names[own] = names[axis]
        return dict.fromkeys(axes, AXIS)

    def _key(self, others: dict[int, str], numbers: FloatArray) -> int | None:
        """The column that names the features. One that only counts them is the last choice."""
        last, free = len(self._cells) - 1, [at for at in sorted(others) if others[at] != EXCLUDED]
        named = [at for at in free if others[at] == IDENTIFIER or (at == 0 and others[at] == TEXT)]
        named += [at for at in free if others[at] == AXIS]
        if last > 1 and not any(map(_are_identifiers, numbers[1 : min(10, last)])):
            named += [at for at in (0, last) if at not in others and _are_identifiers(numbers[at])]
        texts = [at for at in free if others[at] == TEXT]
        named += [at for at in texts if 2 * len(self._cells[at].unique()) > len(self._cells[at])]
        firsts = self._stored.loose_numbers([self._cells[at][:100] for at in named])
        order = sorted(range(len(named)), key=lambda at: margins.counts_rows(firsts[at]))
        return named[order[0]] if named else None

    def _tell(self, key: int | None, left: dict[str, str]) -> None:
        stored = self._stored
        if key is not None and stored.holds_numbers(key) and not stored.index_names:
            name = stored.names[key]
            self.warn(f'The numbers in "{name}" were taken as the names of the features.')
        elif key is None and self._has_labels:
            self.warn(
                "No column was found to name the features, so every column of numbers is a sample. "
                + Message("If one is not, pass it to {--exclude}.")
            )
        for why, names in by_reason(left).items():
            if why in (margins.TOTAL, margins.ANNOTATION):
                fix = Message("If they are samples, fit with {--outliers:keep}.")
                self.warn(f"Not used as samples ({why}): {listed(names)}. " + fix)


def _are_identifiers(line: FloatArray) -> bool:
    """Whole numbers that never repeat, as those of genes."""
    values = line[np.isfinite(line)]
    return len(values) >= 20 and not (values % 1).any() and len(set(values)) == len(values)


def _all_cells(table: Table) -> list[pa.Array]:
    batches, rows, width = [], 0, len(table.names)
    for batch in table.batches(range(width)):
        batches.append([decoded(column) for column in batch.columns])
        rows += len(batch.rows)
        limits.check_columns(rows, table.label + Message(", with {--transpose:True},"))
        fix = "Save it with a row for each sample, or as an .h5ad or a .npy"
        limits.check_count(rows * width, limits.TABLE_CELLS, "cells or more", table.label, fix)
    if not rows:
        raise table.without_rows()
    return [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]


def _turned(columns: Sequence[pa.Array]) -> list[pa.Array]:
    """Their rows, as numbers if all are numbers, and otherwise as text."""
    types = {each.type for each in columns} - {pa.null()}
    kind = pa.float64() if all(map(is_numeric_type, types)) else pa.large_string()
    kind = next(iter(types)) if len(types) == 1 else kind
    cells = pa.concat_arrays([decoded(each).cast(kind, safe=False) for each in columns])
    starts = np.arange(len(columns)) * len(columns[0])
    return [cells.take(starts + row) for row in range(len(columns[0]))]
