"""One pass over a source, to the rows that training uses and a count of the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dimscan.columns.transforms import Depth
from dimscan.errors import InputError
from dimscan.intake.categories import require_few_labels, with_categories
from dimscan.intake.column_weights import column_weights
from dimscan.intake.dataset import Dataset, Task
from dimscan.intake.gappy_columns import OPTION, are_gappy
from dimscan.intake.labels import named_labels
from dimscan.intake.requested_transforms import RequestedTransforms
from dimscan.intake.roles import Roles
from dimscan.intake.sample import Sample, default_limit
from dimscan.intake.screening.fill_values import Findings, screen_fill_values
from dimscan.intake.screening.values import require_finite
from dimscan.intake.target_columns import TargetColumns
from dimscan.intake.target_file import TargetFile
from dimscan.io.arrow import labels_in
from dimscan.io.features import feature_blocks
from dimscan.io.nodata import LARGEST
from dimscan.io.source import CALENDAR, DATE, Source, with_progress
from dimscan.io.table.numbers import MISSING
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, row_slices, shares_of
from dimscan.numerics.holes import can_place, too_empty
from dimscan.progress import Progress
from dimscan.wording import listed, quoted_item

_TIMES = (DATE, CALENDAR)
_LEVELS = 5  # further columns, that a category is expected to become


def gather(
    source: Source,
    chosen: Sequence[int],
    roles: Roles,
    seed: int,
    progress: Progress,
    targets: TargetColumns | TargetFile | None = None,
    like: Task | None = None,
    labels: Mapping[str, str] | None = None,
    limit: int | None = None,
) -> Dataset:
    """The columns at `chosen` as features, with no more rows than `limit` or --max-rows.

    `labels` names other columns to keep, with their kinds.
    """
    read_options, features = source.read_options, tuple(source.names[column] for column in chosen)
    categories = {source.names[column] for column in source.level_readers}
    wanted = RequestedTransforms.of(
        read_options.log, read_options.periodic, features, categories, source.label
    )
    weights = column_weights(source, chosen)
    usual_limit = default_limit(len(features) + _LEVELS * len(categories), read_options.counts)
    sample = Sample(limit or read_options.max_rows or usual_limit, seed)
    gaps = _MissingCounts(source, features, list(roles.columns.values()))

    numeric, carried = (targets.numeric, targets.carried) if targets else ((), ())
    kinds = dict(labels or {})
    carry = [*carried, *roles.carried, *map(source.names.index, kinds)]
    blocks = feature_blocks(source, [*chosen, *numeric, *roles.numeric], carry)
    for block in with_progress(blocks, "Reading", progress):
        values, beside, _ = np.split(block.values, np.cumsum([len(chosen), len(numeric)]), axis=1)
        first_label = len(carry) - len(kinds)
        others = roles.of(replace(block, carried=block.carried[len(carried) : first_label]))
        _require_finite(source, values, block.index, features, np.finfo(float).max)
        gaps.rows += len(values)
        usable = gaps.count(np.column_stack([np.isnan(values), *map(pd.isna, others.values())]))
        require_few_labels(source)
        if source.count_columns:
            empty = usable & ~(values > 0).any(axis=1)
            gaps.empty += int(empty.sum())
            usable &= ~empty
        if targets:
            others["targets"] = targets.of(replace(block, values=beside))
            lacking = usable & np.isnan(others["targets"]).any(axis=1)
            gaps.untargeted += int(lacking.sum())
            usable &= ~lacking
        if "weight" in others:
            gaps.weightless += int((usable & (others["weight"] == 0)).sum())
            usable &= others["weight"] != 0
        wanted.add(values)  # of all rows, so that those not sampled can be encoded
        for name, cells in zip(kinds, block.carried[first_label:], strict=True):
            others[f"label {name}"] = labels_in(
                cells, name, MISSING if kinds[name] in _TIMES else [""]
            )
        sample.add({"values": values, "index": block.index, **others}, usable)

    if not sample.seen:
        raise gaps.refusal()
    found, fills = sample.finish(), Findings()
    unsampled = sample.seen - len(found["values"])
    if not source.count_columns:
        numbers = np.array([name not in categories for name in features])
        fills = screen_fill_values(found["values"], features, numbers, read_options.guesses_missing)
    if fills.taken:
        usable = gaps.count(np.pad(np.isnan(found["values"]), ((0, 0), (0, len(roles.columns)))))
        if not usable.any():
            raise gaps.refusal()
        found = {name: each[usable] for name, each in found.items()}
        wanted.start_again(found["values"])
    _require_finite(source, found["values"], found["index"], features, LARGEST)
    if gaps.mendable and not read_options.missing:
        _require_overlap(source, found["values"], features)
    transforms, assumptions = wanted.settled()
    transforms, notes = with_categories(transforms, source, chosen, found["values"])
    depth = _depth(found["values"]) if source.count_columns else None
    dataset = Dataset(
        found["values"],
        features,
        index=found["index"],
        transforms=replace(transforms, depth=depth, weights=weights, fill_values=fills.taken),
        keeps_holes=gaps.keeps,
        dropped_rows=gaps.rows - unsampled - len(found["values"]),
        passed_over=tuple(source.passed_over(gaps.rows)),
        untargeted_rows=gaps.untargeted,
        empty_rows=gaps.empty,
        unsampled_rows=unsampled,
        warnings=tuple(source.warnings),
        place=source.place if read_options.label else source.position,
        labels={name: found[f"label {name}"] for name in kinds},
        label_kinds=kinds,
        named_by=tuple(name for name in named_labels(source) if name in kinds),
        keeps_outliers=read_options.outliers == "keep",
    )
    dataset = fills.added_to(dataset).with_warnings(*gaps.warnings(), *assumptions, *notes)
    if dataset.unsampled_rows:
        dataset = dataset.with_warnings(
            f"Using a random sample of {len(dataset.values):,} of the {sample.seen:,} usable "
            f"{source.unit}s, drawn by --seed; encode takes them all. To fit on all, pass "
            f"--max-rows {sample.seen}."
        )
    if targets:
        dataset = targets.add_to(dataset, found["targets"], like)
    located = source.locate(found["index"], features)
    dataset = replace(
        dataset.with_warnings(*located.warnings),
        areas=located.areas,
        positions=located.positions,
        position_unit=located.position_unit,
        times=located.times,
        layout=source.feature_layout(),
    )
    dataset = roles.add_to(dataset, found)
    if read_options.split != "auto" and not read_options.time:
        in_order = found["index"] if dataset.times is None else dataset.times
        times = in_order if read_options.split == "time" else None
        dataset = replace(dataset, positions=None, times=times)
    elif dataset.positions is not None:
        dataset = replace(dataset, times=None)
    return dataset


def _depth(counts: FloatArray) -> Depth:
    present = np.sum([np.isfinite(counts[at]).sum(axis=0) for at in row_slices(counts)], axis=0)
    totals = np.sum([np.nansum(counts[at], axis=0) for at in row_slices(counts)], axis=0)
    means = shares_of(totals, present)
    depth = Depth(1.0, tuple(float(f"{each:.4g}") for each in means / means.sum()))
    return depth._replace(usual=float(np.median(depth.totals(counts)).round()))


def _require_finite(
    source: Source, values: FloatArray, index: IntArray, features: Sequence[str], most: float
) -> None:
    require_finite(
        values, features, lambda row: f"{source.label}, {source.place(int(index[row]))}", most
    )


def _require_overlap(source: Source, values: FloatArray, features: Sequence[str]) -> None:
    """Columns that never meet, as layers of land and of sea, have no relation to be learnt."""
    if np.isfinite(values).sum(axis=1).max() == 1 < np.isfinite(values).any(axis=0).sum():
        counts = zip(features, np.isfinite(values).sum(axis=0), strict=True)
        raise InputError(
            f"{source.label}: no {source.unit} has two values. The valid {source.unit}s are: "
            f"{listed([f'{name} {count:,}' for name, count in counts])}. Check --nodata and any "
            "masks, or fit each part on its own with --columns."
        )


class _MissingCounts:
    """How many rows each column lacks."""

    def __init__(self, source: Source, features: Sequence[str], roles: Sequence[str]) -> None:
        self._source, self._features, self._names = source, len(features), [*features, *roles]
        self.keeps = source.read_options.keeps_holes
        self._missing = np.zeros(len(self._names), np.int64)
        self.rows = self._incomplete = self.mendable = self.weightless = self.untargeted = 0
        self.empty, self._gappy = 0, np.zeros(len(features), bool)

    def count(self, missing: BoolArray) -> BoolArray:
        """Which of these rows can be used. A group, weight, place or time is never guessed."""
        incomplete = np.asarray(missing.any(axis=1))
        holes, roles = np.split(missing[incomplete], [self._features], axis=1)
        mendable = can_place(holes) & ~roles.any(axis=1)
        self.mendable += int(mendable.sum())
        self._gappy |= are_gappy(holes)
        if self.keeps:
            incomplete[incomplete.copy()] = ~mendable
            missing = missing & (np.arange(len(self._names)) >= self._features)
        self._incomplete += int(incomplete.sum())
        self._missing += missing[incomplete].sum(axis=0)
        return ~incomplete

    def warnings(self) -> Iterator[str]:
        if self.mendable and self._source.read_options.missing is None:
            unit, offer = self._source.unit, self._column_offer(self.mendable)
            yield (
                f"Using the values that incomplete {unit}s have. To leave out those {unit}s, "
                f"pass --missing drop.{offer}"
            )
        if self._incomplete and self.keeps:
            yield f"Left out {self._incomplete:,} of {self.rows:,} {self._unplaced()}."
        elif self._incomplete and self._source.unit == "cell":
            lack = f"{self._incomplete:,} cells that some layers lack"
            yield f"Left out {lack}. {self._by_layer()}.{self._offer()}"
        elif self._incomplete:
            count = f"{self._incomplete:,} of {self.rows:,} rows"
            costly = self._missing.max() > max(self.rows / 2, 2 * np.median(self._missing))
            fix = f" To keep more, pass --exclude {quoted_item(self._worst())}." if costly else ""
            yield f"Left out {count} with missing values. {self._cause()}.{fix}{self._offer()}"
        if self.empty:
            yield f"Left out {self.empty:,} {self._source.unit}(s) with no counts."
        if self.untargeted:
            yield f"Left out {self.untargeted:,} {self._source.unit}(s) whose target is missing."
        if self.weightless:
            yield f"Left out {self.weightless:,} {self._source.unit}(s) of weight 0."

    def refusal(self) -> InputError:
        fix = f"pass --exclude {quoted_item(self._worst())}."
        if self.weightless:
            cause = "every complete row has a weight of 0. Give --weight another column."
        elif self.empty:
            cause = "no complete row has any count. Check --layer and --columns."
        elif self.untargeted:
            cause = f"no complete {self._source.unit} has a target. Check that it is the right one."
        elif self.keeps and self.rows:
            cause = f"it has only {self._unplaced()}. Check --columns and --nodata."
        elif self._source.unit == "cell" and self.rows:
            cause = (
                f"no cell is valid in every layer. {self._by_layer()}. Check their masks, or {fix}"
            )
        elif self._source.unit == "cell":
            cause = "no cell holds a value. Check the nodata value, and any --bounds or --mask."
        elif self.rows:
            cause = (
                f"all {self.rows:,} rows have a missing value. {self._cause()}. Fill it, or {fix}"
            )
        else:
            cause = "it has no rows. Check that it was saved whole."
        return InputError(f"{self._source.label}: {cause}{'' if self.keeps else self._offer()}")

    def _column_offer(self, rows: int) -> str:
        """If leaving out some columns costs less than leaving out so many rows."""
        count = int(self._gappy.sum())
        if count < 2 or count / self._features > min(0.5, rows / self.rows):
            return ""
        return f" To leave out the {count:,} columns that have holes, pass {OPTION}."

    def _offer(self) -> str:
        count = "them" if self.mendable == self._incomplete else f"{self.mendable:,} of them"
        keep = f" To use {count} in a fit, pass --missing keep." if self.mendable else ""
        return keep + self._column_offer(self._incomplete)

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
