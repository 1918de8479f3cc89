"""An opened input of any format: named columns, and rows that come a block at a time."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from dimscan.errors import DimscanError, InputError
from dimscan.io import limits
from dimscan.io.formats import Format
from dimscan.io.nodata import FillValues, is_nodata
from dimscan.messages import Message, Option
from dimscan.names import made_unique
from dimscan.numerics.arrays import FloatArray, IntArray, block_rows
from dimscan.numerics.deferred import csr_array
from dimscan.progress import Progress
from dimscan.read_options import ReadOptions
from dimscan.wording import choices, listed

if TYPE_CHECKING:
    from dimscan.columns.categories import Levels
    from dimscan.io.attached import Attached
    from dimscan.io.geography import Grid
    from dimscan.io.levels import LevelReader
    from dimscan.io.output import Output

ORIGIN = "dimscan_model"  # the tag or attribute that ties codes to their decoder
# Why a column is no feature.
EMPTY, IDENTIFIER, ROW_NUMBER = "empty", "identifier", "row number"
DATE, CALENDAR = "date", "part of a date"
TEXT, MOSTLY_TEXT, TRUTH, CATEGORY = "text", "mostly text", "true or false", "category"
CATEGORY_KINDS = (TEXT, MOSTLY_TEXT, TRUTH, CATEGORY)

# What the libraries say when a file ends too soon.
_ENDS_EARLY = re.compile(
    r"(?i)truncated|cut short|premature end|unexpected end|could not read bytes|file short|"
    r"got \d+ bytes, expected|failed to read scanline|VSIFReadL.* failed.*Success|unclosed token"
)
_ENDING_BYTES = 1 << 17  # a zip may end in a comment of half as many
_QUIET_SECONDS = 3.0  # a shorter job needs no progress bar


@dataclass(frozen=True)
class Block:
    """Consecutive rows, the incomplete ones included."""

    values: FloatArray  # (rows, chosen columns), float64, NaN where missing
    index: IntArray  # (rows,), rising: a table's row numbers, or flat places on a grid
    carried: Sequence[pa.Array] = ()  # columns of a table, as they were
    as_read: FloatArray | None = None  # `values` with their fill values, if they had any


class Axis(NamedTuple):
    """Of a map. Cell n runs from `edge` + n × `step` for one more step."""

    label: str
    edge: float = 0.0
    step: float = 1.0
    downwards: bool = False  # its numbers rise towards the bottom


IMAGE_AXES = Axis("Column"), Axis("Line", downwards=True)


class Plane(NamedTuple):
    """Where rows lie on a map."""

    across: IntArray  # (rows,), each one's cell along `x`, or -1 if it is not on this map
    down: IntArray
    x: Axis
    y: Axis
    caption: str = ""  # which map, if the input has several


class Locations(NamedTuple):
    """Where and when rows lie, as far as their format says."""

    areas: FloatArray | None = None  # (rows,), of cells
    positions: FloatArray | None = None  # (rows, 2) on an equal-area map
    position_unit: str = "km"
    times: IntArray | None = None  # (rows,); only their order counts
    warnings: tuple[str, ...] = ()


class Source(ABC):
    """An input that can be read more than once. A format needs to define only `blocks`."""

    format_options: Sequence[str] = ()  # those of `FORMAT_OPTIONS` that it has a use for
    unit: ClassVar[str] = "row"
    carries_columns: ClassVar[bool] = False  # whether it can pass on columns that are no features
    keeps_incomplete_rows: ClassVar[bool] = True  # in a result, with missing values
    has_types = True  # or else a number cannot be told from its text
    index_names: Collection[str] = ()  # the columns that pandas used as the rows' labels
    grid: "Grid | None" = None  # if a row's index is its cell on a raster
    shape: tuple[int, ...] | None = None  # if a row's index is its place among some dimensions
    coordinates: Collection[str] = ()  # the parts of a row's `identity` that say where or when
    transposed = False  # whether its rows are the columns of the file

    def __init__(self, label: str, names: Sequence[str], read_options: ReadOptions) -> None:
        limits.check_columns(len(names), label)
        self.label, self.names, self.read_options = label, names, read_options
        self.files: list[Path] = []
        self.origin: str | None = None  # the model that made it, if it is codes
        self.annotations: dict[str, pa.Array] = {}  # of the rows, which make their `identity`
        self.unusable: Mapping[str, str] = {}  # what it holds besides `names`, with reasons
        # Those of `names` that the file itself says are no measurements, with what they are.
        self.declared: Mapping[str, str] = {}
        self.not_read: list[str] = []  # its other parts, such as sheets, each as a phrase
        self.resources = ExitStack()  # what to let go of once it has been read
        self.warnings: list[str] = []  # complete once all rows have been read
        self.widest = 1  # the columns that its rows will become, which bound a block as its own do
        # By column: those that `feature_blocks` is to read as categories, and as counts.
        self.level_readers: dict[int, LevelReader] = {}
        self.count_columns: Collection[int] = ()
        self.fill_values: FillValues | None = None  # and what it is to take for missing
        self.nodata = _numbers_among(read_options.missing_marks)
        self.attached: dict[int, Attached] = {}  # by column, numbered on from its own
        self.given: list[int] = []  # the columns that a decoder gets for free

    @abstractmethod
    def blocks(self, chosen: Sequence[int], carry: Sequence[int] = ()) -> Iterator[Block]:
        """All rows in order, with the columns at `chosen` as numbers."""

    def sparse_blocks(self, chosen: Sequence[int]) -> Iterator[tuple[IntArray, Any]]:
        """Each block's index, and its values as a new CSR matrix with 0 for a hole."""
        for block in self.blocks(chosen):
            yield block.index, csr_array(np.nan_to_num(block.values))

    def use_columns(self, chosen: Sequence[int]) -> None:  # noqa: B027 - optional
        """Fix whatever depends on which columns are read, such as a raster's grid."""

    def holds_numbers(self, column: int) -> bool:
        """Whatever its name says of it."""
        return True

    def truth_columns(self, columns: Sequence[int]) -> list[int]:
        """Those of these whose every cell is the word true or false, or blank."""
        return []

    def as_numbers(self, cells: pa.Array, name: str) -> FloatArray | None:
        """Cells of a carried column, read as a feature's would be, if all of them can be."""
        return None

    def left_out(self, candidates: Sequence[int], asked: Collection[str]) -> dict[str, str]:
        """The candidates that hold no measurements, with reasons. `asked` were named one by one."""
        empty = np.ones(len(candidates), bool)
        for block in self.blocks(candidates):
            empty &= np.isnan(block.values).all(axis=0)
            if not empty.any():
                break
        names = (self.names[candidates[place]] for place in np.flatnonzero(empty).tolist())
        found = {name: EMPTY for name in names if name not in asked}
        return found | self.declared_among(candidates, asked)

    def declared_among(self, candidates: Sequence[int], asked: Collection[str]) -> dict[str, str]:
        names = (self.names[column] for column in candidates)
        return {n: self.declared[n] for n in names if n in self.declared and n not in asked}

    def passed_over(self, rows: int) -> list[str]:
        """What its blocks have not held, once they have given this many rows."""
        return self.not_read

    def means_missing(self, word: str, levels: Collection[object]) -> bool | None:
        """Of a word such as NA, in a column that has these other levels. None is unsure."""
        return True

    def label_kinds(self, columns: Sequence[int]) -> dict[str, str]:
        """Those of these that it can carry and that hold no measurements, with what they hold.

        The parts of a date come in order, the year first.
        """
        return {}

    def declared_levels(self, columns: Sequence[int]) -> dict[int, "Levels"]:
        """By column, of those whose type says that they are categories."""
        from dimscan.columns.categories import Levels

        return {at: Levels(()) for at in columns if self.declared.get(self.names[at]) == CATEGORY}

    def names_from(self, files: Iterable[Path]) -> list[str]:
        """The columns that only repeat what these files hold."""
        own = {path.resolve() for path in self.files}
        if not self.read_options.target and own & {path.resolve() for path in files}:
            return list(self.names)
        return []

    def others(self, chosen: Sequence[int]) -> list[int]:
        """The columns besides `chosen` that its blocks can carry."""
        return sorted(set(range(len(self.names))) - set(chosen)) if self.carries_columns else []

    def identity(self, index: IntArray) -> dict[str, pa.Array]:
        """What the format knows of each row besides its columns, such as its coordinates."""
        return {name: column.take(index) for name, column in self.annotations.items()}

    @property
    def identity_names(self) -> list[str]:
        return list(self.identity(np.arange(0)))

    @property
    def all_names(self) -> list[str]:
        return [*self.identity_names, *self.names]

    def annotate(self, name: str, value: Any) -> bool:
        """Put this into every row's identity, if the format can pass that on."""
        return False

    def name_of(self, column: int) -> str:
        return self.attached[column].name if column in self.attached else self.names[column]

    def locate(self, index: IntArray, features: Sequence[str]) -> Locations:
        """The areas, positions or times of the rows at `index`, which decide their split."""
        return Locations()

    def feature_layout(self) -> str | None:
        """What a run must keep in order to write rebuilt features back in this format."""
        return None

    def feature_areas(self, columns: Sequence[int]) -> FloatArray | None:
        """In any unit, if all of these are cells of a map."""
        return None

    def same_row_order(self, other: "Source") -> bool:
        """False if both say which row is which, and they disagree."""
        return True

    def place(self, index: int) -> str:
        """Where a user finds this row."""
        return row_number(index)

    def position(self, index: int) -> str:
        """Its `place` without any name, which a run may store."""
        return self.place(index)

    def plane(self, index: IntArray) -> Plane | None:
        """The rows' cells, if they are those of a map."""
        return None

    def unit_of(self, column: int) -> str:
        """What a column is measured in, where the format says."""
        return ""

    def stored_types(self, columns: Sequence[int]) -> list[Any]:
        """Each one's NumPy type where that is known, and None for numbers that are text."""
        return [None] * len(columns)

    def table_metadata(self, columns: Sequence[str]) -> dict[str, str]:
        """What an Arrow table that passes on these columns should record of them."""
        return {}

    def as_stored(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Its own rows and columns, laid out as its file has them."""
        return tables

    def wrap_result(self, output: "Output") -> Any:
        """As the kind of object that came in. For a file or an array, that is a pandas frame."""
        frame = pa.concat_tables(output.with_truths().tables()).to_pandas(integer_object_nulls=True)
        frame.attrs = output.tags
        return frame

    def block_rows(self, columns: int) -> int:
        return block_rows(max(columns, self.widest))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def warn_not_read(self) -> None:
        """For formats whose other parts may well have been meant too."""
        self.warnings += ["Not read: " + each + "." for each in self.not_read]

    def rename_repeats(self) -> None:
        """For formats in which names often repeat, as the symbols of genes do."""
        unique = made_unique(self.names)
        if changed := [new for old, new in zip(self.names, unique, strict=True) if new != old]:
            self.names = unique
            self.warn(f"Some names repeat, so the later ones are called {listed(changed, 5)}.")

    def without_nodata(self, values: FloatArray, stored: Any = np.float64) -> FloatArray:
        """`values` with NaN for each of --nodata, changed in place. They were `stored` so."""
        for mark in self.nodata:
            values[is_nodata(values, mark, stored)] = np.nan
        return values


def other_parts(what: str, names: Collection[str], option: str) -> list[str]:
    """For `Source.not_read`, if there are any."""
    return [Message.of(f"{what} {choices(names)}. Choose one with ", Option(option))] * bool(names)


def no_choice(cause: str, option: str, names: Collection[str]) -> InputError:
    """The refusal of an input until `option` names one of its parts."""
    offer = choices(names) or "it has none"
    return InputError(f"{cause}. Give ", Option(option), f" one of: {offer}.")


def no_cell(label: str, extent: object) -> InputError:
    fix = "Give west, south, east and north in those coordinates."
    return InputError(Option("bounds"), f" holds no cell of {label}, which has {extent}. {fix}")


def row_number(index: int) -> str:
    return f"row {index + 1:,}"


@contextmanager
def reading(label: object, kind: str, *failures: type[Exception]) -> Iterator[None]:
    """Explain a failure to read. `failures` are what the format's library raises on damage."""
    caught: tuple[type[Exception], ...] = (OSError, EOFError, *failures)
    try:
        yield
    except DimscanError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"{error.filename or label} cannot be read: {error.strerror or error}. "
            "Check the path and its permissions."
        ) from error
    except caught as error:
        chain: list[BaseException] = [error]
        while earlier := chain[-1].__cause__:
            chain.append(earlier)
        fix = "Check that its own program opens it, and export it again."
        if any(isinstance(each, EOFError) or _ENDS_EARLY.search(str(each)) for each in chain):
            fix = "It is cut short: copy or export it again."
        cause = " ".join(str(error.__cause__ or error).split())[:200].rstrip(".")
        raise InputError(f"{label} cannot be read as {kind} ({cause}). {fix}") from error


def require_ending(path: Path, form: Format) -> None:
    """Some formats keep their index last, and their libraries cannot tell that it is lost."""
    for signature in (each for each in form.signatures if each.ending):
        with path.open("rb") as file:
            begins = re.match(signature.pattern, file.read(64))
            file.seek(max(0, path.stat().st_size - _ENDING_BYTES))
            if begins and signature.ending not in file.read():
                raise InputError(f"{path} is cut short: it lacks its end. Copy or export it again.")


def with_progress(blocks: Iterable[Block], label: str, progress: Progress) -> Iterator[Block]:
    """The blocks, with a count of their rows on show if they take long."""
    started, rows, shown = time.monotonic(), 0, False
    try:
        for block in blocks:
            yield block
            rows += len(block.index)
            if not shown and time.monotonic() - started > _QUIET_SECONDS:
                shown = True
                progress.begin(label, None)
            if shown:
                progress.update(rows, f"{rows:,} rows")
    finally:
        if shown:
            progress.end()


def _numbers_among(marks: Iterable[str]) -> list[float]:
    numbers = []
    for mark in marks:
        with suppress(ValueError):  # a word, which only a table can hold
            numbers.append(float(mark))
    return numbers
