"""The columns of --given: where an input has them, what kind each is, and whether it will do."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from dimscan.columns.categories import Label
from dimscan.errors import InputError
from dimscan.intake.categories import are_mostly_rare, naming_rows
from dimscan.intake.dataset import Dataset
from dimscan.intake.labels import excluded_names
from dimscan.io.arrow import is_text
from dimscan.io.attached import DATE_PARTS, Attached, attach, column_named
from dimscan.io.features import with_cells
from dimscan.io.levels import LevelReader
from dimscan.io.source import IDENTIFIER, ROW_NUMBER, Source
from dimscan.io.table.frames import InMemoryTable
from dimscan.messages import Message, Option
from dimscan.names import GIVEN, matches, normalised, unknown_column, with_number
from dimscan.read_options import ReadOptions, not_with_counts

Fixed = Mapping[str, Label]

_BATCH_NAME = re.compile(r"(?i)(.*[ _.-])?(batch|plate|lane|donor)")
_FEW_VALUES = 31  # whole numbers, which may be codes or the parts of a date


def choose_given(source: Source, targets: Collection[str] = ()) -> dict[str, str]:
    """Tell the source its given columns, and how to read them. Its own are then no features."""
    options, names = source.read_options, []
    barred = dict.fromkeys(excluded_names(options, source.all_names), "exclude")
    barred |= dict.fromkeys(targets, "target")
    for word in options.given:
        found = matches(word, source.all_names) or [word]
        if not (free := [name for name in found if name not in barred]):
            both = Message.of(Option("given"), " and ", Option(barred[found[0]]))
            raise InputError(f'"{found[0]}" is in both ', both, ". Take it out of one of them.")
        names += free
    for name in dict.fromkeys(names):
        if source.unusable.get(name, "").startswith("no dimension"):
            raise InputError(
                f'{source.label}: "{name}" lacks one of the dimensions of the rows. To give it, '
                "make it a coordinate, as xarray's set_coords does."
            )
        if (column := column_named(source, name)) is None:
            raise unknown_column(name, source.all_names, "given", source.label)
        source.given.append(column)
    if names:
        _settle_kinds(source)
    return {source.names[at]: GIVEN for at in source.given if at not in source.attached}


def _settle_kinds(source: Source) -> None:
    """The options are left with what `gather` has yet to heed."""
    options, names = source.read_options, [source.name_of(at) for at in source.given]

    def named(option: str) -> set[str]:
        words = {word: with_number(word, names)[0] for word in getattr(options, option)}
        if options.counts and any(not matches(each, names) for each in words.values()):
            raise not_with_counts(option)
        return {name for each in words.values() if each != "*" for name in matches(each, names)}

    categories, logs, angles = map(named, ("categories", "log", "periodic"))
    amounts = {*logs, *angles, options.time, options.lon, options.lat, *source.coordinates}
    periods = []
    for column, name in zip(source.given, names, strict=True):
        part = source.attached[column].part if column in source.attached else ""
        if name in categories or not _holds_amounts(source, column, bool(part) or name in amounts):
            source.level_readers[column] = LevelReader()
        elif period := DATE_PARTS.get(part):
            is_said = name in logs or any(x.startswith(f"{name}=") for x in options.periodic)
            periods += [] if is_said else [f"{name}={period}"]
    others = [] if options.counts else [name for name in source.names if name not in names]
    left = (x for x in options.categories if matches(x, others) or not matches(x, names))
    periodic = (*options.periodic, *periods)
    source.read_options = replace(options, categories=tuple(left), periodic=periodic)


def _holds_amounts(source: Source, column: int, is_sure: bool) -> bool:
    """Numbers that seem to name rows or batches are none, unless it `is_sure` that they measure."""
    name, options = source.name_of(column), source.read_options
    read = [column, 0] if column in source.attached else [column]  # a block needs one of its own
    with closing(with_cells(source, read, (), list(range(len(read))))) as blocks:
        cells = next((own[0] for _, own in blocks), pa.nulls(1))
    first = InMemoryTable(source.label, [name], [cells], options)
    if column in source.attached:
        is_number = not is_text(cells.type) and first.holds_numbers(0)
    else:
        is_number = source.holds_numbers(column) and not source.declared_levels([column])
    is_name = first.left_out([0], ()).get(name) in (IDENTIFIER, ROW_NUMBER)
    return is_number and (is_sure or not (is_name or _BATCH_NAME.fullmatch(name)))


def find_given(
    source: Source, names: Sequence[str], taken: Collection[int], fixed: Fixed | None = None
) -> None:
    """Tell the source which of its columns a model was given, among those that are not `taken`.

    Where the user may do so, some are `fixed` for all rows.
    """
    alike = {normalised(name): name for name in source.all_names} if names else {}
    source.given = []
    for name in names:
        if fixed and name in fixed and not source.annotate(name, fixed[name]):
            source.given.append(attach(source, Attached(name, None, value=fixed[name])))
            continue
        spellings = name, alike.get(normalised(name), name), f"{name}_input"
        found = (column_named(source, each) for each in spellings)
        if (column := next((at for at in found if at not in (None, *taken)), None)) is None:
            offer = Message(", or set it for all rows, as in {--given}", given=[f"{name}=VALUE"])
            said = f'{source.label} has no column "{name}", which the model was given. Add it'
            raise InputError(said, "" if fixed is None else offer, ".")
        source.given.append(column)


def with_given_checked(dataset: Dataset, options: ReadOptions) -> Dataset:
    """Refuse a given column that tells nothing, or everything. A doubt of its kind is told."""
    if not dataset.given_columns or dataset.given is None:
        return dataset
    (names, transforms), groups = dataset.given_columns, dataset.groups
    for at, (name, values) in enumerate(zip(names, dataset.given.T, strict=True)):
        rows, own = np.unique(values, return_counts=True)[1], transforms.of([at])
        if len(rows) < 2:
            fix = Message("Take it out of {--given}.")
            raise InputError(
                f'The given column "{name}" is constant, so it explains nothing. ', fix
            )
        if own.categories and are_mostly_rare(rows, len(values)):
            raise naming_rows(name, own.categories[0].levels.labels)
        if own.categories and groups is not None and (pd.factorize(values)[0] == groups).all():
            raise InputError.of(
                'The levels of "{name}" are both {--given} and {--group}, so none that is tested '
                "would have been learnt. Leave out {--group} to allow for them, or {--given} to "
                "test on new ones.",
                name=name,
            )
        if not own.kinds and 2 < len(rows) <= _FEW_VALUES and not (values % 1).any():
            dataset = dataset.with_warnings(
                f'The given column "{name}" holds {len(rows)} different whole numbers, which were '
                "taken as amounts. If they are labels, pass "
                + Message("{--categories}.", categories=[*options.categories, name])
            )
    return dataset
