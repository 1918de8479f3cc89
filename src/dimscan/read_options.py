"""What a user can say about an input: how to read it, which part to use, and how to split it."""

import codecs
import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from itertools import compress
from numbers import Real
from typing import Any, Literal, TypedDict, get_args

from dimscan.errors import InputError
from dimscan.messages import Message, Option
from dimscan.names import Numbered
from dimscan.settings import AUTO, require_choice, require_whole

PathLike = str | os.PathLike[str]
Names = str | Iterable[str]
NoData = float | str | Iterable[float | str]
SplitBy = Literal["auto", "rows", "time"]
Outliers = Literal["keep", "drop"]
Missing = Literal["drop", "keep", "drop-columns"]
TaskKind = Literal["auto", "regression", "classification"]

FEWEST_ROWS = 20  # leaves three rows each for validation and test
MOST_DISPERSION = 100.0
# Two words of --nodata stand for no cell: one turns off every guess, and one enforces a NetCDF's.
NO_GUESS, VALID_RANGE = "none", "valid_range"
_DECIMALS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class TableKeywords(TypedDict, total=False):
    """The options that settle how a table is read."""

    sheet: str | int | None
    header: int | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None


class FeatureKeywords(TableKeywords, total=False):
    """The options of any command that reads features."""

    columns: Names
    exclude: Names
    nodata: NoData
    layer: str | None
    sample_dims: Names | int | Iterable[int]
    transpose: bool | None
    bounds: str | Sequence[float] | None
    mask: PathLike | None


class FileKeywords(FeatureKeywords, total=False):
    """Those of any that could leave out incomplete rows."""

    missing: Missing | None


class DataKeywords(FileKeywords, total=False):
    """The options of `inspect`, `fit` and `scan`."""

    given: Names
    label: Names
    log: Names
    periodic: Names | Mapping[str, float]
    categories: Names
    counts: bool
    dispersion: float | str | None
    max_features: int | None
    column_weight: Names | Mapping[str, float]
    weight: str | None
    max_rows: int | None
    group: str | None
    lon: str | None
    lat: str | None
    block_km: float | None
    time: str | None
    split: SplitBy
    outliers: Outliers | None
    target: Any  # names; or the values themselves, as an array, a series or a data frame
    target_file: PathLike | None
    task: TaskKind


# These suit some formats only. The first five describe one file, and the rest its contents.
TABLE_OPTIONS = tuple(TableKeywords.__annotations__)
FORMAT_OPTIONS = (*TABLE_OPTIONS, "layer", "sample_dims", "transpose", "bounds", "mask")
_OF_COLUMNS = ("columns", "exclude", "given", "label", "log", "categories")


@dataclass(frozen=True)
class ReadOptions:
    """The keywords above, checked. None and () leave the choice to dimscan."""

    sheet: str | None = None
    header: int | None = None  # the row of names, from 1; 0 if there is none
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    nodata: tuple[str, ...] = ()
    layer: str | None = None
    sample_dims: tuple[str, ...] = ()
    transpose: bool | None = None  # False overrules what a run remembers
    bounds: tuple[float, ...] | None = None  # west, south, east, north
    mask: str | None = None
    missing: Missing | None = None
    given: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    log: tuple[str, ...] = ()
    periodic: tuple[str, ...] = ()  # "name", or "name=period"
    categories: tuple[str, ...] = ()  # names, and "auto"
    counts: bool = False
    dispersion: float | str | None = None  # of a negative binomial, or "auto"
    max_features: int | None = None
    column_weight: tuple[str, ...] = ()  # "pattern", "pattern=weight" or "area"
    weight: str | None = None
    max_rows: int | None = None
    group: str | None = None
    lon: str | None = None
    lat: str | None = None
    block_km: float | None = None
    time: str | None = None
    split: SplitBy = "auto"
    outliers: Outliers | None = None
    target: tuple[str, ...] = ()
    target_file: str | None = None
    task: TaskKind = "auto"
    target_values: Any = field(default=None, compare=False, repr=False)  # in place of a file

    @classmethod
    def of(
        cls, keywords: Mapping[str, Any], kind: type = DataKeywords, data: Any = None
    ) -> "ReadOptions":
        """From the keywords of a function that takes those of `kind`, and this `data`."""
        if unknown := sorted(set(keywords) - set(kind.__annotations__)):
            raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
        given = {name: value for name, value in keywords.items() if value is not None}
        values = None if _are_names(given.get("target", ())) else given.pop("target")
        given |= {name: named(name, given[name], data) for name in _OF_COLUMNS if name in given}
        plain = {name: _plain(name, value) for name, value in given.items()}
        return cls(**plain, target_values=values)

    @property
    def supervised(self) -> bool:
        return bool(self.target or self.target_file) or self.target_values is not None

    @property
    def missing_marks(self) -> tuple[str, ...]:
        """The numbers and words that --nodata names."""
        return tuple(each for each in self.nodata if each not in (NO_GUESS, VALID_RANGE))

    @property
    def guesses_missing(self) -> bool:
        return NO_GUESS not in self.nodata

    @property
    def keeps_holes(self) -> bool:
        return self.missing in (None, "keep")

    @property
    def roles(self) -> dict[str, str]:
        """Each option that names a column which is then no feature, with that column."""
        columns = {role: getattr(self, role) for role in ("group", "time", "weight", "lon", "lat")}
        return {role: column for role, column in columns.items() if column is not None}

    @property
    def decides_split(self) -> bool:
        return bool(self.group or self.lon or self.time or self.split != "auto")

    def __post_init__(self) -> None:
        require_choice("split", self.split, get_args(SplitBy))
        require_choice("outliers", self.outliers or "keep", get_args(Outliers))
        require_choice("missing", self.missing or "drop", get_args(Missing))
        require_choice("task", self.task, get_args(TaskKind))
        if self.transpose not in (None, True, False):
            raise _cannot_be("transpose", self.transpose, "Give True or False.")
        if self.task != "auto" and not self.supervised:
            raise InputError.of(
                "{--task} says what kind the target is. Give {--target} or {--target-file}."
            )
        if self.target_file and self.target_values is not None:
            raise InputError("target holds values, and so does target_file. Give one of them.")
        if self.header is not None:
            require_whole("header", self.header, 0, 1000)
        if self.max_rows is not None:
            require_whole("max_rows", self.max_rows, FEWEST_ROWS, 10**10)
        self._check_counts()
        side = self.block_km
        if side is not None and not (isinstance(side, Real) and 1e-4 <= side <= 1e6):
            raise _cannot_be("block_km", side, "Give a length, such as 100.")
        if (self.lon is None) != (self.lat is None):
            raise InputError.of("{--lon} and {--lat} go together. Give a column for each.")
        splits = [Option(name) for name in ("group", "lon", "time") if getattr(self, name)]
        if self.split != "auto" and not (self.split == "time" and self.time):
            splits.append(Option("split", self.split))
        if len(splits) > 1:
            fix = Message("Give one of them, and {--exclude} any column that is then no feature.")
            raise InputError(splits[0], " and ", splits[1], " each decide the split. ", fix)

    def _check_counts(self) -> None:
        if self.counts not in (True, False):
            raise _cannot_be("counts", self.counts, "Give True or False.")
        if self.max_features is not None:
            require_whole("max_features", self.max_features, 2, 10**6)
        for name in ("dispersion", "max_features"):
            if not self.counts and getattr(self, name) is not None:
                fix = Message("Add {--counts:True}, or leave it out.")
                raise InputError(Option(name), " is for counts. ", fix)
        if self.dispersion is not None and self.supervised:
            raise InputError.of("With a target, counts are not scored. Leave out {--dispersion}.")
        for name in ("column_weight", *([] if self.given else ["categories", "log", "periodic"])):
            if self.counts and getattr(self, name):
                raise not_with_counts(name)

    def stated(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        options = ((f.name, getattr(self, f.name), f.default) for f in fields(self) if f.compare)
        return {name: value for name, value, default in options if value != default}

    def completed(self, earlier: Mapping[str, Any], names: Collection[str]) -> "ReadOptions":
        """With the earlier value of each of `names` that is not given here."""
        lacking = (set(names) & set(earlier)) - set(self.stated())
        return replace(self, **{name: _plain(name, earlier[name]) for name in lacking})


def not_with_counts(option: str) -> InputError:
    return InputError.of(
        "{--counts:True} takes every feature as a share of its row's total, so {other} has no use. "
        "Leave one out. If a column is no count, pass {--exclude} or {--given}.",
        other=Option(option),
    )


def several(items: Any) -> tuple[Any, ...]:
    return tuple(items) if isinstance(items, Iterable) and not isinstance(items, str) else (items,)


def is_mask(items: Sequence[Any]) -> bool:
    """NumPy's truth values have the same name as Python's, and --help does not import NumPy."""
    return bool(items) and all(type(each).__name__ == "bool" for each in items)


def by_place(option: str, asked: Any, names: Sequence[str]) -> tuple[str, ...]:
    """Names, positions or a boolean mask, as scikit-learn takes them."""
    items = () if asked is None else several(asked)
    if is_mask(items):
        if len(items) != len(names):
            fix = f"Give names, or one True or False for each of the {len(names):,} columns."
            raise InputError(Option(option), f" is a mask of {len(items):,} value(s). {fix}")
        return tuple(compress(names, items))
    for place in (each for each in items if not isinstance(each, str)):
        require_whole(option, place, -len(names), len(names) - 1)
    return tuple(str(each) if isinstance(each, str) else names[each] for each in items)


def named(option: str, asked: Any, data: Any) -> tuple[str, ...]:
    """Likewise, of a frame or an array. A number that is a column's own name stands for that."""
    items, shape = several(asked), list(getattr(data, "shape", ()))
    if len(shape) != 2 or hasattr(data, "dims") or all(isinstance(each, str) for each in items):
        return tuple(map(str, items))
    own = getattr(data, "column_names", getattr(data, "var_names", getattr(data, "columns", None)))
    names = Numbered.of(shape[1]) if own is None else list(map(str, own))
    return by_place(option, [str(x) if str(x) in names else x for x in items], names)


def _are_names(target: Any) -> bool:
    """A list of text names columns, unless it is long and repeats itself, as only labels do."""
    if isinstance(target, list | tuple) or type(target).__name__ == "Index":
        words = all(isinstance(each, str) for each in target)
        return words and (len(target) < FEWEST_ROWS or len(set(target)) == len(target))
    return isinstance(target, str | int)


def _plain(name: str, value: Any) -> Any:
    if name == "target" and not any(map(str, several(value))):
        raise InputError.of("{--target} is empty. Name the column to predict, or leave it out.")
    if name in ("periodic", "column_weight") and isinstance(value, Mapping):
        return tuple(f"{column}={number}" for column, number in value.items())
    if name == "sample_dims" and isinstance(value, str):
        return tuple(filter(None, map(str.strip, value.split(","))))
    if getattr(ReadOptions, name) == ():
        return tuple(map(str, several(value)))
    if name in ("header", "max_rows", "block_km", "counts", "max_features", "transpose"):
        return value
    if name == "dispersion":
        return _dispersion(value)
    if name == "bounds":
        return _bounds(value)
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if name == "decimal":
        require_choice("decimal", text, tuple(_DECIMALS))
        return _DECIMALS[text]
    if name == "delimiter":
        text = _DELIMITERS.get(text, text)
        if len(text) != 1 or text in '"\r\n':
            raise _cannot_be(name, text, "Give one character, tab or space.")
    if name == "encoding":
        try:
            "a".encode(text)
        except (LookupError, ValueError):
            fix = "Give a name such as utf-8, cp1250 or shift_jis."
            raise _cannot_be(name, text, fix) from None
        return codecs.lookup(text).name
    return text


def _dispersion(value: Any) -> float | str:
    with suppress(TypeError, ValueError):
        if value == AUTO or 0 <= (value := float(value)) <= MOST_DISPERSION:
            return AUTO if value == AUTO else float(value)
    raise _cannot_be("dispersion", value, f"Give auto, or a number from 0 to {MOST_DISPERSION:g}.")


def _bounds(value: Any) -> tuple[float, ...]:
    with suppress(TypeError, ValueError):
        words = value.replace(",", " ").split() if isinstance(value, str) else value
        edges = tuple(map(float, words))
        if len(edges) == 4 and all(map(math.isfinite, edges)) and edges[1] < edges[3]:
            return edges
    fix = "Give west, south, east and north in the map's own coordinates, as in "
    raise _cannot_be("bounds", value, fix + Message("{--bounds:=-10,35,30,60}."))


def _cannot_be(name: str, value: object, fix: str) -> InputError:
    return InputError(Option(name), f" cannot be {value!r}. ", fix)
