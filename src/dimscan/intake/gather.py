"""One pass over a source, to the rows that training uses and a count of the rest.

With --missing drop-columns, an earlier pass finds the columns that have holes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dimscan.columns.counts import Counts
from dimscan.columns.transforms import Transforms
from dimscan.errors import InputError
from dimscan.intake.categories import require_few_labels, with_categories
from dimscan.intake.dataset import Dataset, Sample, default_limit
from dimscan.intake.labels import named_labels
from dimscan.intake.roles import Roles
from dimscan.intake.screening.fill_values import Findings, screen_fill_values
from dimscan.intake.screening.screen import require_finite
from dimscan.intake.targets import TargetColumns, TargetFile
from dimscan.intake.transforms import RequestedTransforms, column_weights
from dimscan.io.arrow import labels_in
from dimscan.io.features import feature_blocks
from dimscan.io.source import CALENDAR, DATE, Source, with_progress
from dimscan.io.table.cells import MISSING
from dimscan.messages import Message, joined
from dimscan.models.given import GivenColumns
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.numerics.rows import can_place, too_empty
from dimscan.progress import Progress
from dimscan.wording import listed

_LEVELS = 5  # further columns, that a category is expected to become
_GAPPY = "--missing drop-columns"  # why a column was left out
# Rows that are left out although they have enough values.
_EMPTY, _UNTARGETED, _WEIGHTLESS = "with no counts", "whose target is missing", "of weight 0"


def gather(
    source: Source,
    chosen: Sequence[int],
    roles: Roles,
    seed: int,
    progress: Progress,
    targets: TargetColumns | TargetFile | None = None,
    labels: Mapping[str, str] | None = None,
    limit: int | None = None,
) -> Dataset:
    """The columns at `chosen` as features, with no more rows than `limit` or --max-rows.

    The source's given columns are read as further features, and set apart at the end. `labels`
    names other columns to keep, with their kinds.
    """
    read_options, features = source.read_options, tuple(map(source.name_of, chosen))
    columns, width = [*chosen, *source.given], len(chosen)
    names, categories = list(map(source.name_of, columns)), source.level_readers
    wanted = RequestedTransforms(source, names)
    weights = column_weights(source, chosen)
    usual_limit = default_limit(len(features) + _LEVELS * len(categories), read_options.counts)
    sample = Sample(limit or read_options.max_rows or usual_limit, seed)
    gaps = _MissingCounts(source, features, [*names[width:], *roles.columns.values()])

    numeric, carried = (targets.numeric, targets.carried) if targets else ((), ())
    kinds = dict(labels or {})
    carry = [*carried, *roles.carried, *map(source.names.index, kinds)]
    blocks = feature_blocks(source, [*columns, *numeric, *roles.numeric], carry)
    for block in with_progress(blocks, "Reading", progress):
        values, beside, _ = np.split(block.values, np.cumsum([len(names), len(numeric)]), axis=1)
        first_label = len(carry) - len(kinds)
        others = roles.of(replace(block, carried=block.carried[len(carried) : first_label]))
        require_finite(source, values, block.index, names, np.finfo(float).max)
        gaps.rows += len(values)
        usable = gaps.count(np.column_stack([np.isnan(values), *map(pd.isna, others.values())]))
        require_few_labels(source)
        if source.count_columns:
            usable = gaps.without(usable, _EMPTY, ~(values[:, :width] > 0).any(axis=1))
        if targets:
            others["targets"] = targets.of(replace(block, values=beside))
            usable = gaps.without(usable, _UNTARGETED, np.isnan(others["targets"]).any(axis=1))
        if "weight" in others:
            usable = gaps.without(usable, _WEIGHTLESS, others["weight"] == 0)
        wanted.add(values)  # of all rows, so that those not sampled can be encoded
        for name, cells in zip(kinds, block.carried[first_label:], strict=True):
            blanks = MISSING if kinds[name] in (DATE, CALENDAR) else [""]
            others[f"label {name}"] = labels_in(cells, name, blanks)
        sample.add({"values": values, "index": block.index, **others}, usable)

    if not sample.seen:
        raise gaps.refusal()
    found, fills = sample.finish(), Findings()
    unsampled = sample.seen - len(found["values"])
    if (numbers := ~np.isin(columns, [*categories, *source.count_columns])).any():
        fills = screen_fill_values(found["values"], names, numbers, read_options.guesses_missing)
    if fills.taken:
        usable = gaps.count(np.pad(np.isnan(found["values"]), ((0, 0), (0, len(roles.columns)))))
        if not usable.any():
            raise gaps.refusal()
        found = {name: each[usable] for name, each in found.items()}
        wanted.start_again(found["values"])
    require_finite(source, found["values"], found["index"], names)
    if gaps.mendable and not read_options.missing:
        _require_overlap(source, found["values"][:, :width], features)
    transforms, assumptions = wanted.settled()
    transforms, notes = with_categories(transforms, source, columns, found["values"])
    transforms = replace(transforms, fill_values=fills.taken)
    given = GivenColumns(tuple(names[width:]), transforms.of(range(width, len(names))))
    values, transforms = (
        np.ascontiguousarray(found["values"][:, :width]),
        transforms.of(range(width)),
    )
    if source.count_columns:
        transforms = Transforms().with_kinds(Counts.fitted(values))
    dataset = Dataset(
        values,
        features,
        index=found["index"],
        transforms=replace(transforms, weights=weights),
        given_columns=given if source.given else None,
        given=found["values"][:, width:].copy() if source.given else None,
        keeps_holes=gaps.keeps,
        dropped_rows=gaps.rows - unsampled - len(found["values"]),
        passed_over=tuple(source.passed_over(gaps.rows)),
        untargeted_rows=gaps.useless[_UNTARGETED],
        empty_rows=gaps.useless[_EMPTY],
        unsampled_rows=unsampled,
        warnings=list(source.warnings),
        place=source.place if read_options.label else source.position,
        labels={name: found[f"label {name}"] for name in kinds},
        label_kinds=kinds,
        named_by=tuple(name for name in named_labels(source) if name in kinds),
        keeps_outliers=read_options.outliers == "keep",
    )
    dataset = fills.added_to(dataset).with_warnings(*gaps.warnings(), *assumptions, *notes)
    if dataset.unsampled_rows:
        used = f"Using a random sample of {len(dataset.values):,} of the {sample.seen:,} usable"
        drawn = Message("{unit}s, drawn by {--seed}; encode takes them all.", unit=source.unit)
        fix = Message("To fit on all, pass {--max-rows}.", max_rows=sample.seen)
        dataset = dataset.with_warnings(joined(" ", [used, drawn, fix]))
    if targets:
        dataset = targets.add_to(dataset, found["targets"])
    return roles.add_to(replace(dataset, layout=source.feature_layout()), found)


def _require_overlap(source: Source, values: FloatArray, features: Sequence[str]) -> None:
    """Columns that never meet, as layers of land and of sea, have no relation to be learnt."""
    if np.isfinite(values).sum(axis=1).max() == 1 < np.isfinite(values).any(axis=0).sum():
        counts = zip(features, np.isfinite(values).sum(axis=0), strict=True)
        raise InputError(
            f"{source.label}: no {source.unit} has two values. The valid {source.unit}s are: "
            f"{listed([f'{name} {count:,}' for name, count in counts])}. Check ",
            Message(
                "{--nodata} and any masks, or fit each part on its own, by a choice of {--columns}."
            ),
        )


class _MissingCounts:
    """How many rows each column lacks, and how many are left out for other reasons."""

    def __init__(self, source: Source, features: Sequence[str], roles: Sequence[str]) -> None:
        self._source, self._features, self._names = source, len(features), [*features, *roles]
        self.keeps = source.read_options.keeps_holes
        self._missing = np.zeros(len(self._names), np.int64)
        self.rows = self._incomplete = self.mendable = 0
        self._gappy = np.zeros(len(features), bool)
        self.useless = dict.fromkeys([_EMPTY, _UNTARGETED, _WEIGHTLESS], 0)

    def count(self, missing: BoolArray) -> BoolArray:
        """Which of these rows can be used. Only a feature is ever guessed."""
        if not missing.any():
            return np.ones(len(missing), bool)
        incomplete = np.asarray(missing.any(axis=1))
        holes, roles = np.split(missing[incomplete], [self._features], axis=1)
        mendable = can_place(holes) & ~roles.any(axis=1)
        self.mendable += int(mendable.sum())
        self._gappy |= _are_gappy(holes)
        if self.keeps:
            incomplete[incomplete.copy()] = ~mendable
            missing = missing & (np.arange(len(self._names)) >= self._features)
        self._incomplete += int(incomplete.sum())
        self._missing += missing[incomplete].sum(axis=0)
        return ~incomplete

    def without(self, usable: BoolArray, reason: str, useless: BoolArray | np.bool_) -> BoolArray:
        self.useless[reason] += int((usable & useless).sum())
        return usable & ~useless

    def warnings(self) -> Iterator[str]:
        unit = self._source.unit
        if self.mendable and self._source.read_options.missing is None:
            yield Message(
                "Using the values that incomplete {unit}s have. To leave out those {unit}s, pass "
                "{--missing:drop}.{offer}",
                unit=unit,
                offer=self._column_offer(self.mendable),
            )
        if self._incomplete and self.keeps:
            yield f"Left out {self._incomplete:,} of {self.rows:,} {self._unplaced()}."
        elif self._incomplete and unit == "cell":
            lack = f"{self._incomplete:,} cells that some layers lack"
            yield f"Left out {lack}. {self._by_layer()}." + self._offer()
        elif self._incomplete:
            count = f"{self._incomplete:,} of {self.rows:,} rows"
            costly = self._missing.max() > max(self.rows / 2, 2 * np.median(self._missing))
            fix = " To keep more, " + self._exclusion() if costly else ""
            yield f"Left out {count} with missing values. {self._cause()}." + fix + self._offer()
        for which, rows in self.useless.items():
            if rows:
                yield f"Left out {rows:,} {unit}(s) {which}."

    def refusal(self) -> InputError:
        offer = "" if self.keeps else self._offer()
        return InputError(f"{self._source.label}: ", self._why_none(), offer)

    def _why_none(self) -> str:
        unit = self._source.unit
        if self.useless[_WEIGHTLESS]:
            return Message("every complete row has a weight of 0. Give {--weight} another column.")
        if self.useless[_EMPTY]:
            return Message("no complete row has any count. Check {--layer} and {--columns}.")
        if self.useless[_UNTARGETED]:
            return f"no complete {unit} has a target. Check that it is the right one."
        if not self.rows and unit == "cell":
            fix = Message("Check the nodata value, and any {--bounds} or {--mask}.")
            return "no cell holds a value. " + fix
        if not self.rows:
            return "it has no rows. Check that it was saved whole."
        if self.keeps:
            fix = Message("Check {--columns} and {--nodata}.")
            return f"it has only {self._unplaced()}. " + fix
        if unit == "cell":
            cause = f"no cell is valid in every layer. {self._by_layer()}. Check their masks"
        else:
            cause = f"all {self.rows:,} rows have a missing value. {self._cause()}. Fill it"
        return f"{cause}, or " + self._exclusion()

    def _exclusion(self) -> Message:
        return Message("pass {--exclude}.", exclude=[self._worst()])

    def _column_offer(self, rows: int) -> str:
        """If leaving out some columns costs less than leaving out so many rows."""
        count = int(self._gappy.sum())
        if count < 2 or count / self._features > min(0.5, rows / self.rows):
            return ""
        fix = Message("pass {--missing:drop-columns}.")
        return f" To leave out the {count:,} columns that have holes, " + fix

    def _offer(self) -> str:
        count = "them" if self.mendable == self._incomplete else f"{self.mendable:,} of them"
        keep = Message(" To use {count} in a fit, pass {--missing:keep}.", count=count)
        return (keep if self.mendable else "") + self._column_offer(self._incomplete)

    def _unplaced(self) -> str:
        role = f', or have no "{self._worst()}"' if self._missing.any() else ""
        return f"{self._source.unit}s that {too_empty(self._features)}{role}"

    def _worst(self) -> str:
        return self._names[int(self._missing.argmax())]

    def _cause(self) -> str:
        if len(self._names) > 1 and self._missing.min() == self._incomplete:
            return "They have no value in any column"
        return f'Column "{self._worst()}" is missing in {self._missing.max():,} of them'

    def _by_layer(self) -> str:
        fewest_first = np.argsort(-self._missing, kind="stable")
        counts = [f"{self._names[i]} {self.rows - self._missing[i]:,}" for i in fewest_first]
        return f"Valid cells: {listed(counts, 40)}"


def _are_gappy(holes: BoolArray) -> BoolArray:
    """For each column. A row that has no value at all counts against none."""
    return np.asarray(holes[~holes.all(axis=1)].any(axis=0))


def gappy_columns(source: Source, chosen: Sequence[int]) -> dict[str, str]:
    """Each with its reason."""
    gappy = np.zeros(len(chosen), bool)
    sample = Sample(default_limit(len(chosen)), seed=0)
    for block in feature_blocks(source, chosen):
        gappy |= _are_gappy(np.isnan(block.values))
        sample.add({"values": block.values}, np.asarray(~np.isinf(block.values).any(axis=1)))
    if sample.seen and source.read_options.guesses_missing and not source.read_options.counts:
        values, numbers = sample.finish()["values"], ~np.isin(chosen, list(source.level_readers))
        screen_fill_values(values, [source.names[at] for at in chosen], numbers, guesses=True)
        gappy |= _are_gappy(np.isnan(values))
    for reader in source.level_readers.values():
        reader.rows[:] = 0  # they will meet these rows again
    if gappy.all():
        raise InputError(
            f"{source.label}: every column has a missing value, so ",
            Message("{--missing:drop-columns} leaves none. Pass {--missing:keep}."),
        )
    columns = np.array(chosen)[gappy].tolist()
    for column in columns:
        source.level_readers.pop(column, None)
    return {source.names[column]: _GAPPY for column in columns}
