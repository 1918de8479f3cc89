"""Where the table is among a sheet's rows: below any titles, and above any totals and notes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from dimscan.errors import InputError
from dimscan.io.arrow import text_array
from dimscan.io.table.cells import Kind, NumberParser, is_number
from dimscan.messages import Message, Quote
from dimscan.names import Numbered
from dimscan.numerics.arrays import FloatArray
from dimscan.read_options import ReadOptions
from dimscan.wording import listed

Row = tuple[int, list[str]]  # its number as a spreadsheet would show it, and its cells

_SUMS = {"total", "totals", "grand total", "subtotal", "sum"}
_SUMMARIES = {word + end for word in (*_SUMS, "mean", "average") for end in ("", ":")}
_COMMENTS = ("#", "```")


class SkippedLines(Message):
    """A warning that quotes lines which are no data."""


@dataclass(frozen=True)
class Layout:
    """The table fills cells `first` to `last` of each row from `start` on."""

    names: Sequence[str]
    start: int
    first: int
    last: int
    numeric: int  # how many of its columns hold numbers
    notes: tuple[str, ...]

    def body(self, rows: Iterable[Row], source: str, warn: Callable[[str], None]) -> Iterator[Row]:
        """The rows of data, each with one cell a name."""
        first, last, width = self.first, self.last, len(self.names)
        held: list[Row] = []  # these are data only if more data follows
        skipped: list[Row] = []
        labels: set[str] = set()
        for number, cells in rows:
            if number < self.start:
                continue
            lead = _lead(cells)
            summary = lead.lower() in _SUMMARIES and lead not in labels
            fits = len(cells) == width == last or self._fits(cells)
            if lead.startswith(_COMMENTS) and (not fits or lead == "```"):
                skipped += [(number, cells)] if len(skipped) < 100 else []
            elif not lead or summary or (held and not fits):
                held.append((number, cells))
            else:
                for each in held:
                    yield from self._kept(each, labels, source, warn)
                held.clear()
                if not fits:
                    raise self._ragged(number, cells, source)
                yield number, cells if len(cells) == width else cells[first:last]
        if skipped:
            warn(_skipped("as comments", skipped))
        if below := [row for row in held if "".join(row[1]).strip()]:
            warn(_skipped("below the data, as totals or notes", below))

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.last and not _lead(cells[: self.first] + cells[self.last :])

    def _kept(
        self, row: Row, labels: set[str], source: str, warn: Callable[[str], None]
    ) -> Iterator[Row]:
        number, cells = row
        own = cells[self.first : self.last]
        if lead := _lead(cells):
            if not self._fits(cells):
                raise self._ragged(number, cells, source)
            labels.add(lead)
            if lead.lower().rstrip(":") in _SUMS:
                warn(f'Row {number:,} begins "{lead}". It was used; if it is a total, delete it.')
            yield number, own
        elif len(own) == self.numeric == len(self.names):
            yield number, own  # with no label, a sample is known by its position alone

    def _ragged(self, number: int, cells: list[str], source: str) -> InputError:
        return InputError(
            f"{source}, {_quoted(number, cells)}: it has {len(cells):,} cell(s), and the table "
            f"{'fills' if self.first else 'has'} {len(self.names):,}. Correct or delete that row, "
            "and put quotes round any cell that holds the separator."
        )


def _lead(cells: list[str]) -> str:
    """The first that is not blank. This runs for every row, and a generator would be slow."""
    for cell in cells:
        if text := cell.strip():
            return text
    return ""


def find_layout(
    head: Sequence[Row], width: int, parser: NumberParser, read_options: ReadOptions, source: str
) -> Layout:
    """From the first rows, most of which have `width` cells."""
    header = read_options.header
    filled = [row for row in head if "".join(row[1]).strip()]
    used = [
        [place for place, cell in enumerate(cells) if cell.strip()]
        for _, cells in filled
        if len(cells) == width
    ]
    if not used:
        raise InputError(f"{source} is empty. Copy or export it again.")
    first, last = min(places[0] for places in used), max(places[-1] for places in used) + 1
    rows = [
        (number, cells[first:last])
        for number, cells in (_uncommented(row, width) for row in filled)
        if len(cells) >= last and not "".join(cells[last:]).strip()
    ]
    top = _FirstRows(rows, parser, [number for number, cells in head if not "".join(cells).strip()])
    named = top.header(source) if header is None else header
    notes: list[str] = []

    names: Sequence[str] = Numbered.of(last - first)
    start = top.start(after=named)
    if read_options.transpose and named:  # a row of words is then the samples' groups, not units
        start = named + 1
    if header is None and not named:
        above = [row for row in filled if row[0] == start - 1]
        if above and len(cells := above[0][1]) > 1 and cells[-1].strip() and len(cells) != width:
            named = 0 if cells[0].startswith(_COMMENTS) else start - 1
    if named:
        names, notes = _names(filled, named, width, slice(first, last), parser.delimiter, source)
        if units := [row for row in filled if named < row[0] < start]:
            notes.append(_skipped("below the header, as units or notes", units))
    elif header is None:
        notes.append(
            f"Row {start} holds numbers like those below it, so the columns have no names, and "
            + Message("are called x1, x2, …. If it is the header, pass {--header}.", header=start)
        )
    if titles := [row for row in filled if row[0] < (named or start)]:
        notes.insert(0, _skipped("above the table", titles))
    if header is None and named and top.is_mostly_numbers(named):
        notes.append(
            f"Row {named} holds numbers unlike those below it, and was taken as the column names. "
            + Message("If it is data, pass {--header:0}.")
        )
    return Layout(names, start, first, last, top.numeric, tuple(notes))


class _FirstRows:
    """The first rows of full width, judged by what they hold in the columns of numbers."""

    def __init__(self, rows: list[Row], parser: NumberParser, blank: list[int]) -> None:
        self._rows, self._blank = rows, blank
        self._numbers = [number for number, _ in rows]
        cells = text_array(list(chain.from_iterable(cells for _, cells in rows)))
        kinds = parser.kinds(cells).reshape(len(rows), -1)
        lower = kinds[len(rows) // 2 :]
        counts = is_number(lower).sum(axis=0)
        numeric = (counts > 0) & (2 * counts >= (lower != Kind.MISSING).sum(axis=0))
        self.numeric = int(numeric.sum())
        self._values = parser.plain_numbers(cells).reshape(kinds.shape)[:, numeric]
        self._figures = is_number(kinds[:, numeric]).sum(axis=1)
        self._words = (kinds[:, numeric] >= Kind.DATE).sum(axis=1)

    def is_mostly_numbers(self, number: int) -> bool:
        at = self._numbers.index(number) if number in self._numbers else None
        return at is not None and bool(2 * self._figures[at] > self.numeric)

    def start(self, after: int) -> int:
        """The first row of data: below a header, that passes over any rows of units."""
        for at, number in enumerate(self._numbers):
            units = not self._figures[at] and self._words[at] > 1
            if number > after and not (units if after else not self._figures[at]):
                return number if at == 0 or not after else max(after, self._numbers[at - 1]) + 1
        return after + 1

    def header(self, source: str) -> int:
        """The row of names, or 0 if there is none."""
        if not self.numeric:
            return self._numbers[0]
        full = 2 * self._figures > self.numeric
        stop = int(full.argmax()) if full.any() else len(full)
        wordy = [at for at in range(stop) if 2 * self._words[at] >= self.numeric]
        if wordy:
            # A blank row ends a block of titles. Groups of columns and units repeat themselves.
            gap = max((n for n in self._blank if n < self._numbers[wordy[-1]]), default=0)
            near = [at for at in wordy if self._numbers[at] > gap]
            return self._numbers[max(near, key=lambda at: len({*self._rows[at][1]} - {""}))]
        if stop >= len(full) - 1:
            return 0
        verdict = _names_or_data(self._values[stop], self._values[stop + 1 :], self._words[stop])
        if verdict is None:
            raise InputError.of(
                "{place}: this may be the column names, or the first sample. Pass {--header} if it "
                "is the names, or {--header:0} if it is data.",
                place=f"{source}, {_quoted(*self._rows[stop])}",
                header=self._numbers[stop],
            )
        return self._numbers[stop] if verdict else 0


def _names_or_data(row: FloatArray, below: FloatArray, words: int) -> bool | None:
    """True if a row of numbers is names, as wavelengths and years are; None if it may be either."""
    row, below = row[known := np.isfinite(row)], below[:, known]
    below = np.where(np.isfinite(below), below, np.nan)
    steps, others = np.diff(row), np.diff(below, axis=1)
    ordered = bool((steps > 0).all() or (steps < 0).all())
    usually_ordered = ((others > 0).all(axis=1) | (others < 0).all(axis=1)).mean() > 0.5
    outside = np.abs(row) > 10 * np.fmax.reduce(np.abs(below), initial=0)
    if len(below) >= 5:
        low, high = np.fmin.reduce(below), np.fmax.reduce(below)
        outside = (row < low - 3 * (high - low)) | (row > high + 3 * (high - low))
        outside |= (row % 1 == 0) & (row != 0) & ((below % 1 > 0).mean(axis=0) > 0.95)
    unlike = 2 * outside.sum() > len(row) or (len(below) >= 5 and _counts_from_0(row, below))
    if ordered and len(row) > 1 and (unlike or (len(row) >= 8 and not usually_ordered)):
        return True
    even = len(row) > 2 and ordered and np.ptp(steps) == 0
    return None if unlike or words or (even and not usually_ordered) else False


def _counts_from_0(row: FloatArray, below: FloatArray) -> bool:
    """As the names do that pandas gives the columns of an array."""
    is_count = len(row) > 1 and np.array_equal(row, np.arange(len(row)))
    return is_count and (below % 1 > 0).mean() > 0.9


def _names(
    filled: list[Row], named: int, width: int, span: slice, delimiter: str, source: str
) -> tuple[list[str], list[str]]:
    """Those in row `named`, and any note on them."""
    found = [_uncommented(row, width)[1] for row in filled if row[0] == named]
    if not found:
        fix = Message("Give {--header} the row of names.")
        raise InputError(f"{source} has nothing in row {named}. ", fix)
    cells, notes = found[0], []
    if len(cells) == span.stop - 1 and delimiter != ",":  # as R's write.table does
        cells = ["", *cells]
        notes.append("The header is one name short, so the first column was taken as row names.")
    if len(cells) < span.stop or "".join(cells[span.stop :]).strip():
        raise InputError(
            f"{source}, {_quoted(named, cells)}: it has {len(cells):,} name(s), and the rows below "
            f"have {width:,} cells. Give each column one name, and put quotes round any cell that ",
            Message("holds the separator. If that row is only a title, pass {--header:0}."),
        )
    return [name.strip() or f"Unnamed: {place}" for place, name in enumerate(cells[span])], notes


def _uncommented(row: Row, width: int) -> Row:
    """Without the "# " that numpy.savetxt puts before a header."""
    number, (lead, *rest) = row
    if lead == "#" and len(rest) == width:
        return number, rest
    return number, [lead.removeprefix("# "), *rest]


def _skipped(where: str, rows: Sequence[Row]) -> str:
    forms = [_quoted(*row) for row in rows], [f"row {number:,}" for number, _ in rows]
    return SkippedLines.of(f"Skipped {where}: ", Quote(*(listed(each, 3) for each in forms)), ".")


def _quoted(number: int, cells: list[str]) -> str:
    text = " ".join(cell.strip() for cell in cells[:20] if cell.strip())
    return f'row {number:,} "{text[:40]}{"…" if len(text) > 40 else ""}"'
