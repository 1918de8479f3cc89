"""Whether an input has a row for each sample and a column for each feature, and nothing else.

--no-transpose says that its rows are samples, whatever they look like.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from itertools import compress

import numpy as np

from dimscan.errors import InputError
from dimscan.intake.dataset import Dataset
from dimscan.io.nodata import LARGEST
from dimscan.io.source import IDENTIFIER, ROW_NUMBER, Source
from dimscan.io.table import margins
from dimscan.io.table.profiles import TIMED_NAME
from dimscan.io.table.reader import Table
from dimscan.io.table.transposed import AXIS_NAME, LIST_NAME, TransposedTable
from dimscan.messages import Message
from dimscan.numerics.arrays import FloatArray, unit_columns
from dimscan.read_options import FEWEST_ROWS
from dimscan.wording import listed, listed_in_quotes

_FEATURE_LABEL = re.compile(r"(?i)(z?otu|asv|ens[a-z]*[gt])_?\d+(\.\d+)?")
_BARCODE = re.compile(r"(.*[_:.-])?[ACGT]{12,18}([_.-].*)?")  # a cell's; a microbe's is far longer
_SERIES_NAME = re.compile(
    r"(?i)(t|step|frame|cycle|index|id|age|depth|ms|s|(sec(ond)?|min(ute)?|hour|day|week|month|"
    r"year)s?)([ _(\[].*)?"
)
_COLUMNS, _ROWS, _CELLS = 48, 200, 1 << 20  # the corner that is judged
_SEVERAL = 5
_WHICH = Message(
    "If the columns are the samples, pass {--transpose:True}; if the rows are, {--transpose:False}."
)


def has_spectra_as_columns(source: Source) -> bool:
    """Only if that is sure. Where the rows may be features, it stops or warns."""
    options = source.read_options
    if options.transpose is not None or "transpose" not in source.format_options:
        return False
    if all(map(_BARCODE.fullmatch, source.names[1:_COLUMNS] or [""])):
        raise InputError(f"{source.label}: the columns are named like cells, by barcodes. ", _WHICH)
    if not isinstance(source, Table) or options.supervised or options.roles or options.given:
        return False
    settled = {*options.columns, *options.exclude, *options.label}
    key = next(iter(source.index_names), source.names[0])
    labels, names, values = _first_columns(source, key, options.exclude)
    in_series = margins.are_in_series(margins.have_one_form(names[1:]))
    is_time = bool(names) and any(x.fullmatch(names[0]) for x in (TIMED_NAME, _SERIES_NAME))

    if not options.columns and (axes := margins.repeated_axes(values)):
        if not margins.are_one_axis(values[axes]) or (len(axes) >= FEWEST_ROWS and not is_time):
            return True  # turning it refuses axes that differ
        _doubt(source, f'"{names[axes[0]]}" is an axis that is repeated for each spectrum', True)
    if names and names[0] not in settled:
        is_named = AXIS_NAME.fullmatch(names[0]) and margins.in_order(values[0])
        if is_named and len(names) > FEWEST_ROWS:
            return True
        may_be = in_series and len(names) > FEWEST_ROWS and not is_time
        if is_named or (may_be and margins.is_axis(values[0]) and _are_curves(values[1:])):
            _doubt(source, f'"{names[0]}" runs like the axis of a spectrum', len(names) > _SEVERAL)
    is_list = LIST_NAME.fullmatch(key) or all(map(_FEATURE_LABEL.fullmatch, labels))
    if is_list and key not in settled and len(set(labels)) > 0.9 * len(labels):
        are_samples = len(names) >= _SEVERAL and (in_series or _are_on_one_scale(values))
        _doubt(source, f'"{key}" seems to list features', are_samples)
    return False


def _first_columns(
    table: Table, key: str, excluded: Collection[str]
) -> tuple[list[str], list[str], FloatArray]:
    """Some cells of the `key`. Then the names and some values of numbers that count no rows."""
    corner = [at for at, name in enumerate(table.names[:_COLUMNS]) if name not in excluded]
    labels, *cells = table.first_cells([table.names.index(key), *corner])
    spread = np.arange(0, len(labels), 1 + len(labels) // _ROWS)
    values = table.loose_numbers([each.take(spread) for each in cells])
    counters = map(margins.counts_rows, table.loose_numbers([each[:_ROWS] for each in cells]))
    kept = np.isfinite(values).any(axis=1) & ~np.fromiter(counters, bool)
    names = [table.names[at] for at in compress(corner, kept)]
    return list(map(str, labels[:_ROWS].to_pylist())), names, values[kept]


def _doubt(source: Source, sign: str, stops: bool) -> None:
    if stops:
        raise InputError(f"{source.label}: {sign}. ", _WHICH)
    fix = Message("If the columns are the samples, pass {--transpose:True}.")
    source.warn(f"Each row is taken as a sample, but {sign}. " + fix)


def _are_curves(lines: FloatArray) -> bool:
    """Each is smooth, and no other is an axis too."""
    own = unit_columns(np.nan_to_num(lines).T)
    is_smooth = np.median(np.sum(np.diff(own, axis=0) ** 2, axis=0)) < 0.2
    return bool(is_smooth) and not any(map(margins.is_even, lines))


def _are_on_one_scale(lines: FloatArray) -> bool:
    """As samples are, and traits in their several units are not."""
    low, high = np.quantile(np.nansum(np.abs(lines), axis=1), [0.25, 0.75])
    return bool(high < 3 * low)


def require_samples(source: Source) -> None:
    if isinstance(source, TransposedTable) and (names := source.doubtful):
        raise InputError(
            f"{source.label}: {listed_in_quotes(names)} may be no sample, being far larger than "
            "the others or unlike them. ",
            Message("Pass {--exclude} if it is not, or {--outliers:keep} if it is.", exclude=names),
        )


def require_most_numbers(source: Source, features: int, dropped: Mapping[str, str]) -> None:
    """Names alone must not cost a table most of its numbers."""
    lost = [at for at, n in enumerate(source.names) if dropped.get(n) in (IDENTIFIER, ROW_NUMBER)]
    lost = list(filter(source.holds_numbers, lost))
    if len(lost) >= max(_SEVERAL, features) and not source.read_options.columns:
        raise InputError(
            f"{source.label}: {len(lost):,} columns of numbers look like identifiers, which leaves "
            f"{features:,}. They are {listed([source.names[at] for at in lost])}. ",
            Message("Name the measurements in {--columns}, or the others in {--exclude}."),
        )


def no_counts(source: Source, chosen: Sequence[int], asked: Collection[str]) -> dict[str, str]:
    """The features that are totals or tallies, with reasons. `asked` were named one by one."""
    names = [source.names[at] for at in chosen]
    sure, doubtful = margins.among_counts(_corner(source, chosen).T, names)
    if giants := [names[at] for at in doubtful if names[at] not in asked]:
        raise InputError(
            f"{source.label}: {listed_in_quotes(giants)} holds most of the counts, and may be a "
            "tally, such as of the reads that match nothing. ",
            Message(
                "Pass {--exclude} if it is, or {--columns} if it is a feature.",
                exclude=giants,
                columns=["*", *giants],
            ),
        )
    return {names[at]: why for at, why in sorted(sure.items()) if names[at] not in asked}


def require_no_pairs(source: Source, chosen: Sequence[int], dataset: Dataset) -> None:
    """A table of distances or correlations has the same things as its rows and its columns."""
    rows = len(dataset.values) + dataset.dropped_rows + dataset.empty_rows + dataset.unsampled_rows
    is_asked = source.read_options.transpose is not False and "transpose" in source.format_options
    if not is_asked or abs(rows - len(chosen)) > 1 or rows < _SEVERAL or source.level_readers:
        return
    values = _corner(source, chosen[:_ROWS])
    square = values[: min(values.shape), : min(values.shape)]
    # A triangle that lacks its diagonal has lost an empty column, so it may be shifted by one.
    halves = (x[np.triu_indices(len(square), 2)] for x in (square, square.T))
    empty, full = sorted(np.mean(each != 0) for each in halves)
    is_symmetric = np.allclose(square, square.T, rtol=1e-3, atol=0)
    if (is_symmetric and full) or (not empty and full > 0.9):
        raise InputError(
            f"{source.label} is square and {'symmetric' if is_symmetric else 'triangular'}, as a "
            "table of distances or correlations is. Give the measurements that it came from. ",
            Message("To take each row as a sample all the same, pass {--transpose:False}."),
        )


def _corner(source: Source, chosen: Sequence[int]) -> FloatArray:
    """The first rows of these columns, with 0 for a hole."""
    source.use_columns(chosen)
    rows = max(FEWEST_ROWS, min(_ROWS, _CELLS // len(chosen)))
    with closing(source.sparse_blocks(chosen)) as blocks:  # type: ignore[type-var]
        first = next((values[:rows].toarray() for index, values in blocks if len(index)), None)
    return np.zeros((0, len(chosen))) if first is None else first.clip(-LARGEST, LARGEST)
