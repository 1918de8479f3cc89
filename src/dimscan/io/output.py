"""Computed rows on their way out, and their writing in the format that a suffix names.

A file of codes that has no room to name its model gets a record beside it.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dimscan.columns.categories import Label, Levels
from dimscan.errors import InputError
from dimscan.io.arrow import text_array
from dimscan.io.atomic import atomically
from dimscan.io.formats import (
    RECORD,
    Format,
    format_of,
    format_of_folder,
    output_choices,
    output_suffixes,
)
from dimscan.io.levels import level_cells
from dimscan.io.source import ORIGIN, Block, Source, reading
from dimscan.numerics.arrays import FloatArray
from dimscan.wording import listed

CODE_NAME = re.compile(r"([znwa]|pc)([1-9]\d*)")
ERROR, NOVELTY, MOST_NOVEL = "reconstruction_error", "novelty", "most_novel"

TOTAL_COUNT = "total_count"
# Their names in the obs of an AnnData.
IN_OBS = {name: f"dimscan_{name}" for name in (TOTAL_COUNT, ERROR, NOVELTY, MOST_NOVEL)}


class InPlace(NamedTuple):
    """Where in its source each of an output's columns belongs, and the type that it has there."""

    columns: Sequence[int]
    types: Sequence[Any]


@dataclass(frozen=True)
class Output:
    """Codes if it has an `origin`, and otherwise rebuilt features or predictions."""

    source: Source
    names: Sequence[str]
    blocks: Iterable[Block]  # may be a stream, so it is gone through once
    carry: Sequence[int]  # the source's columns that the blocks carry
    warn: Callable[[str], None]
    origin: str | None = None
    precise: bool = False  # whether float32 would round away too much of a column's variation
    layout: str | None = None  # of the NetCDF that the model was fitted on
    predicts: bool = False
    classes: Sequence[Label] = ()  # if there are any, the first value is a position among them
    blamed: Sequence[str] = ()  # likewise for the last value, which is then `most_novel`
    categories: Mapping[int, Levels] = field(default_factory=dict)  # and for these places
    given: int = 0  # so many of the last values, but for any novelty, copy given columns
    in_place: InPlace | None = None  # if it is the source itself, with some cells changed
    file_name: str = ""  # that it will have, while a writer fills a temporary file

    @property
    def tags(self) -> dict[str, str]:
        """For a format's metadata: the model that made these codes."""
        return {ORIGIN: self.origin} if self.origin else {}

    @property
    def dtype(self) -> type[np.floating]:
        """For the formats of large grids."""
        return np.float64 if self.precise else np.float32

    @property
    def levels(self) -> dict[int, Levels]:
        """By position, the columns whose values are positions among some labels."""
        novel = {len(self.names) - 1: Levels(self.blamed)} if self.blamed else {}
        return {**({0: Levels(self.classes)} if self.classes else {}), **self.categories, **novel}

    def stacked(self, dtype: Any = None) -> FloatArray:
        """The values of all its blocks."""
        return np.vstack([block.values for block in self.blocks], dtype=dtype)

    def columns(self, values: FloatArray) -> list[pa.Array]:
        """A block's values for a table: with null where they are missing, and levels by name."""
        columns = [pa.array(column, from_pandas=True) for column in values.T.copy()]
        for place, kind in enumerate(self.in_place.types if self.in_place else ()):
            if kind == np.float32:
                columns[place] = columns[place].cast(pa.float32())
        for place, levels in self.levels.items():
            columns[place] = level_cells(levels, columns[place].cast(pa.int64()))
        return columns

    def tables(self) -> Iterator[pa.Table]:
        """What identifies each row, and then its values; or if in place, as the file has them."""
        return self.source.as_stored(self._tables()) if self.in_place else self._tables()

    def _tables(self) -> Iterator[pa.Table]:
        leading = self.leading_names()
        metadata = self.tags | self.source.table_metadata(leading)
        for block in self.blocks:
            identity = self.source.identity(block.index).values()
            columns = [*identity, *block.carried, *self.columns(block.values)]
            table = pa.table(columns, names=[*leading, *self.names], metadata=metadata)
            if self.in_place:
                places = [*[-1] * len(identity), *self.carry, *self.in_place.columns]
                table = table.select(np.argsort(places, kind="stable").tolist())
            yield table

    def with_truths(self) -> "Output":
        """For a format that has types: a text table's words true and false become booleans."""
        source = self.source
        if self.in_place and source.has_types:
            return self
        places = [self.carry.index(at) for at in source.truth_columns(self.carry)]

        def typed(block: Block) -> Block:
            carried = list(block.carried)
            for place in places:
                words = pc.utf8_lower(pc.utf8_trim_whitespace(carried[place]))
                carried[place] = pc.index_in(words, text_array(["false", "true"])).cast(pa.bool_())
            return replace(block, carried=carried)

        return replace(
            self,
            blocks=map(typed, self.blocks) if places else self.blocks,
            classes=Levels(self.classes).as_truths().labels,
            categories={place: each.as_truths() for place, each in self.categories.items()},
        )

    def numbered(self, categories_only: bool = False) -> "Output":
        """For a grid, which holds no text: each label as its number, or else counted from 1."""
        numbers = {}
        for place, levels in (self.categories if categories_only else self.levels).items():
            is_blame = self.blamed and place == len(self.names) - 1
            if (own := None if is_blame else levels.numbers()) is None and not is_blame:
                key = [f"{number} is {label}" for number, label in enumerate(levels.labels, 1)]
                name = self.names[place]
                self.warn(f"A grid holds no text, so in {name} {listed(key, len(key))}.")
            numbers[place] = np.arange(1.0, len(levels.labels) + 1) if own is None else own

        def renumbered(block: Block) -> Block:
            values = block.values.copy()
            for place, own in numbers.items():
                known = ~np.isnan(values[:, place])
                values[known, place] = own[values[known, place].astype(np.intp)]
            return replace(block, values=values)

        precise = self.precise or any((n != n.astype(np.float32)).any() for n in numbers.values())
        blocks = map(renumbered, self.blocks) if numbers else self.blocks
        classes = self.classes if categories_only else ()
        return replace(self, blocks=blocks, classes=classes, categories={}, precise=precise)

    def leading_names(self) -> list[str]:
        """Of a table's columns before the values, kept apart from those and from each other."""
        names = [*self.source.identity_names, *(self.source.names[i] for i in self.carry)]
        taken, used, renamed = set(self.names), {*self.names, *names}, []
        for place, name in enumerate(names):
            if name in taken or self._looks_like_a_code(name):
                renamed.append(name)
                names[place] += "_input"
                while names[place] in used:
                    names[place] += "_"
                used.add(names[place])
            taken.add(names[place])
        if renamed:
            self.warn(f"To keep the names apart, _input was added to: {listed(renamed)}.")
        return names

    def _looks_like_a_code(self, name: str) -> bool:
        """To `decode`, which looks for z1 or n1 first, and only then for the other kinds."""
        own, other = CODE_NAME.fullmatch(self.names[0]), CODE_NAME.fullmatch(name.strip())
        if other and other[1] == "a":  # a common name, which only a run with a cycle looks for
            return bool(self.origin and own and own[1] == "a")
        return bool(self.origin and other and (other[1] in "zn" or not own or own[1] not in "zn"))


def unwritable(cause: str, instead: str) -> InputError:
    """The refusal of an output, with what to ask for `instead`."""
    return InputError.of("{cause}. Give {--output} {instead}.", cause=cause, instead=instead)


def check_output(path: Path, inputs: Iterable[Path], fitted_on: Mapping[str, int]) -> None:
    """Refuse a file that cannot or must not be written. `fitted_on` has files' names and sizes."""
    form = _output_format(path)
    if path.exists() and not path.is_file():
        raise unwritable(f"{path} is a pipe or a device", "the name of a file")
    for each in (each for each in inputs if each.exists()):
        if path.exists() and path.samefile(each):
            raise unwritable(f"{path} is an input, and is never replaced", "another name")
        if form.folders and path.parent.exists() and _lies_in(path, each, form):
            cause = f"{path} would become a part of the input {each}"
            raise unwritable(cause, "a place outside it")
    if path.exists() and fitted_on.get(path.name) == path.stat().st_size:
        cause = f"{path} has the name and size of the run's own input, which is never replaced"
        raise unwritable(cause, "another name")


def _lies_in(path: Path, folder: Path, form: Format) -> bool:
    """Where a reader of that folder would find it."""
    parents = path.resolve().parents
    at_any_depth = any("**" in pattern for pattern in form.folders)
    within = folder.resolve() in (parents if at_any_depth else parents[:1])
    return within and (form.combines or format_of_folder(folder) is form)


def has_names(path: Path) -> bool:
    form = format_of(path)
    return form is None or form.has_names


def write(path: Path, output: Output) -> None:
    """Whole or not at all."""
    form = _output_format(path)
    if form.own_rows_only and not isinstance(output.source, resolve_name(form.reader)):
        raise InputError(
            f"{output.source.label} is not {form.holds}, so its rows have no place in {path}. "
            f"End that in {output_suffixes()}."
        )
    assert form.writer
    with atomically(path, form.sidecars if form.records_model else (RECORD,)) as unfinished:
        resolve_name(form.writer)(unfinished, replace(output, file_name=path.name))
        if output.origin and not form.records_model:
            record = {ORIGIN: output.origin, "sha256": _checksum(unfinished)}
            Path(f"{unfinished}{RECORD}").write_text(json.dumps(record, indent=1) + "\n")


def _output_format(path: Path) -> Format:
    form = format_of(path)
    packs_another = form and form.packs and form.packs is not format_of(path.with_suffix(""))
    if not (form and form.writer) or packs_another or path.is_dir():
        raise InputError(f"{path} is not a file that dimscan writes. End it in {output_choices()}.")
    return form


class Record(NamedTuple):
    path: Path
    origin: str
    is_current: bool  # whether the codes are as they were written


def read_record(codes: Path) -> Record | None:
    if not (path := Path(f"{codes}{RECORD}")).is_file():
        return None
    with reading(path, "a record of codes"):
        try:
            content = json.loads(path.read_bytes())
            return Record(path, str(content[ORIGIN]), content["sha256"] == _checksum(codes))
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(
                f"{path} is damaged, so the model that made {codes} is unknown. Encode again."
            ) from error


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
