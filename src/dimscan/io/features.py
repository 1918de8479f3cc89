"""Blocks of a source's features, of which some may be categories, or all may be counts."""

from collections import Counter
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dimscan.errors import InputError
from dimscan.io.levels import LevelReader, loosely
from dimscan.io.source import Block, Source
from dimscan.messages import Message
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray
from dimscan.wording import counted, listed, listed_in_quotes, shortened, word_list

_LARGEST_LOGARITHM = 25.0  # of a count, to base 2


def feature_blocks(
    source: Source, chosen: Sequence[int], carry: Sequence[int] = (), as_met: bool = False
) -> Iterator[Block]:
    """As `Source.blocks`, with each category's level as its position. Any counts come first.

    A level that the model does not know is missing, unless levels are wanted `as_met`. In a given
    column it is an error.
    """
    readers = {at: own for at, c in enumerate(chosen) if (own := source.level_readers.get(c))}
    counts = [column for column in chosen if column in source.count_columns]
    filled = Counter[float]()
    for block, cells in with_cells(source, chosen, carry, list(readers)):
        for (place, reader), own in zip(readers.items(), cells, strict=True):
            is_hole = partial(is_hole_in, source, name := source.name_of(chosen[place]))
            found = reader.positions(own, source.read_options.missing_marks, is_hole)
            if reader.known and chosen[place] in source.given:
                _require_known(reader, name, source.label)
            block.values[:, place] = found if as_met or not reader.known else reader.as_known(found)
        if source.fill_values and (codes := source.fill_values.found_in(block.values)):
            block = replace(block, as_read=block.values.copy())
            for code, holes in codes.items():
                block.values[:, : holes.shape[1]][holes] = np.nan
                filled[code] += int(holes.sum())
        if counts:
            require_counts(source, block.values[:, : len(counts)], block.index, counts)
        yield block
    if filled:
        source.warn(taken_as_missing(filled))
    new = {source.name_of(chosen[at]): r.new_labels() for at, r in readers.items() if r.known}
    if shown := [
        f'"{shortened(str(label), 40)}" in "{name}" ({counted(rows, source.unit)})'
        for name, labels in new.items()
        for label, rows in labels.items()
    ]:
        source.warn(f"These levels are new to the model, and count as missing: {listed(shown)}.")


def _require_known(reader: LevelReader, name: str, label: str) -> None:
    if new := [shortened(str(each), 40) for each in reader.new_labels()]:
        raise InputError(
            f'{label}: the given column "{name}" has the level {listed_in_quotes(new, 5)}, whose '
            f"effect the model has not learnt. It knows "
            f"{listed_in_quotes(reader.labels[: reader.known])}. Correct it, or fit again with "
            "such rows among the input."
        )


def taken_as_missing(cells: Mapping[float, int], where: str = "") -> str:
    """Of fill values, each with its number of cells."""
    codes = word_list((f"{code:.9g} ({counted(n, 'cell')})" for code, n in cells.items()), "and")
    fix = Message("To use such values as numbers, pass {--nodata:none}.")
    return f"Took {codes} as missing{where}. " + fix


def is_hole_in(source: Source, column: str, word: str, levels: Collection[object]) -> bool:
    """Whether a word such as NA is one in this column of labels. A guess is told."""
    verdict, said = source.means_missing(word, levels), f'"{word}" in "{column}" was taken as'
    if verdict is None and source.read_options.guesses_missing:
        source.warn(said + Message(" missing. If it is a level, pass {--nodata:none}."))
        return True
    if verdict is False:
        fix = Message("If it means missing, pass {--nodata}.", nodata=[word])
        source.warn(f"{said} a level, since the input marks its holes otherwise. " + fix)
    return bool(verdict)


def require_sure_holes(source: Source, column: str, word: str, levels: Collection[object]) -> None:
    """Stop before a guess costs a cell or a row."""
    options = source.read_options
    is_named = loosely(word) in map(loosely, options.missing_marks)
    if options.guesses_missing and not is_named and source.means_missing(word, levels) is None:
        raise InputError(
            f'{source.label}: "{word}" in "{column}" may be a level, or may mean missing. ',
            Message(
                "Pass {--nodata:none} if it is a level, or {--nodata} if it is missing.",
                nodata=[word],
            ),
        )


def with_cells(
    source: Source, chosen: Sequence[int], carry: Sequence[int], places: list[int]
) -> Generator[tuple[Block, Sequence[pa.Array]]]:
    """With the cells at these places among `chosen`, in their own type."""
    attached = {at: source.attached[c] for at, c in enumerate(chosen) if c in source.attached}
    own = {at: chosen[at] for at in places if source.carries_columns and at not in attached}
    own |= {
        at: source.names.index(x.origin) for at, x in attached.items() if x.origin in source.names
    }
    if not (own or attached):
        for block in source.blocks(chosen, carry):
            yield block, [_as_cells(block.values[:, place]) for place in places]
        return
    numeric = np.delete(np.arange(len(chosen)), [*own, *attached])
    for block in source.blocks([chosen[at] for at in numeric.tolist()], [*carry, *own.values()]):
        values = np.empty((len(block.index), len(chosen)))
        values[:, numeric] = block.values
        cells = dict(zip(own, block.carried[len(carry) :], strict=True))
        for at, each in attached.items():
            cells[at] = each.cells(source, block.index, cells.get(at))
            values[:, at] = np.nan if at in places else each.numbers(source, cells[at])
        whole = replace(block, values=values, carried=block.carried[: len(carry)])
        yield whole, [cells[at] if at in cells else _as_cells(values[:, at]) for at in places]


def _as_cells(values: FloatArray) -> pa.Array:
    """A block has only floats, and a class is nearly always a whole number."""
    cells = pa.array(np.ascontiguousarray(values), from_pandas=True)
    return cells if are_no_counts(np.abs(values)).any() else cells.cast(pa.int64(), safe=False)


def are_no_counts(values: Any) -> BoolArray:
    """A hole could be one."""
    return np.asarray((values < 0) | (np.floor(values) < values) | (values > 2**53))


def require_counts(source: Source, values: Any, index: IntArray, columns: Sequence[int]) -> None:
    """Of an array or a CSR matrix. Estimated counts have fractions, but so have normalised ones."""
    is_dense = isinstance(values, np.ndarray)
    cells = values if is_dense else values.data
    if not (fractions := are_no_counts(cells)).any():
        return
    wrong, why = (cells < 0) | (cells > 2**53), "A count is 0 or more"
    if not wrong.any() and 2 * fractions.sum() > np.sum(cells > 0):
        totals = np.nansum(values, axis=1) if is_dense else values.sum(axis=1)
        totals = totals[totals > 0]
        are_shares = len(totals) > 2 and np.ptp(totals) < 0.01 * totals.mean()
        if are_shares or np.nanmax(cells) < _LARGEST_LOGARITHM:
            wrong, why = fractions, f"These look like {'shares' if are_shares else 'logarithms'}"
    if wrong.any():
        at = int(wrong.argmax())
        row, place = divmod(at, len(columns))
        if not is_dense:
            row, place = int(np.searchsorted(values.indptr, at, "right")) - 1, values.indices[at]
        raise _no_count(source, int(index[row]), columns[place], cells.flat[at], why)
    source.warn("Some counts have fractions, as estimated ones do. They must not be normalised.")


def _no_count(source: Source, row: int, column: int, value: float, why: str) -> InputError:
    fix = Message("If the raw counts are in another array, name it with {--layer}; or else")
    if "layer" not in source.format_options:
        fix = Message(
            "Give the raw counts (of an .h5ad, with {--layer}), pass {--exclude}, or",
            exclude=[source.names[column]],
        )
    return InputError(
        f'{source.label}, column "{source.names[column]}", {source.place(row)}: {value:.7g} is no '
        f"count. {why}. ",
        fix + Message(" leave out {--counts:True}."),
    )
