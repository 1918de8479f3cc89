"""Which columns of an input are its features, why the others are not, and their `Dataset`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dimscan.columns.scaling import extremes
from dimscan.errors import InputError
from dimscan.intake import counts
from dimscan.intake.categories import (
    FREE_TEXT,
    RARE_VALUES,
    AsSeen,
    automatic_categories,
    named_categories,
    read_as,
    repeats,
)
from dimscan.intake.counts import UNINFORMATIVE
from dimscan.intake.dataset import Dataset
from dimscan.intake.gather import gappy_columns, gather
from dimscan.intake.given import choose_given, find_given, with_given_checked
from dimscan.intake.labels import LABEL, named_labels
from dimscan.intake.roles import Roles
from dimscan.intake.screening import layout, screen
from dimscan.intake.screening.related import telling
from dimscan.intake.screening.screen import screened
from dimscan.intake.targets import TargetColumns, targets_of
from dimscan.intake.transforms import area_offer
from dimscan.io.formats import Data
from dimscan.io.levels import LevelReader
from dimscan.io.open import opened, require_use
from dimscan.io.source import CALENDAR, CATEGORY_KINDS, DATE, IDENTIFIER, ROW_NUMBER, TEXT, Source
from dimscan.io.table.margins import TALLY
from dimscan.messages import Message, Option, joined
from dimscan.names import (
    EXCLUDED,
    GIVEN,
    NOT_SELECTED,
    Features,
    by_reason,
    matching,
    reason_as_message,
    require_distinct,
)
from dimscan.progress import Progress
from dimscan.read_options import Missing, ReadOptions
from dimscan.settings import AUTO
from dimscan.wording import listed, quoted_list

_TARGET = "--target"  # why a column is no feature
_TURNED = Message(
    "The rows run along an axis, such as the wavelength, so each spectrum was taken as a sample. "
    "If the rows are the samples, pass {--transpose:False}."
)


def read(
    data: Data,
    read_options: ReadOptions,
    seed: int = 0,
    progress: Progress | None = None,
    standardise: bool = True,
    is_split: bool = True,
) -> Dataset:
    """The input's measurements. `seed` draws the sample of a large one.

    It `is_split` unless the user holds out other rows for both validation and testing.
    """
    progress = progress or Progress()
    with opened(data, read_options) as source:
        require_use(read_options, source)
        if layout.has_spectra_as_columns(source):
            source.resources.close()
            turned = replace(read_options, transpose=True)
            return read(data, turned, seed, progress, standardise, is_split).with_warnings(_TURNED)
        layout.require_samples(source)
        roles = Roles(source, read_options.roles)
        with targets_of(source) as targets:
            chosen, dropped = measurements(source, targets.taken if targets else ())
            layout.require_most_numbers(source, len(chosen), dropped)
            labels = _labels(source, dropped)
            usable = _usable(source, dropped)
            if read_options.counts:
                dropped |= layout.no_counts(source, chosen, read_options.columns)
                chosen = [column for column in chosen if source.names[column] not in dropped]
            if read_options.missing == "drop-columns":
                dropped |= gappy_columns(source, chosen)
                chosen = [column for column in chosen if source.names[column] not in dropped]
            chosen, uninformative = as_counts(source, chosen)
            dropped |= uninformative
            dataset = gather(source, chosen, roles, seed, progress, targets, labels)
        dataset = with_given_checked(dataset, read_options)
        layout.require_no_pairs(source, chosen, dataset)
        doubts = list(area_offer(source, chosen))
        files = {path.name: path.stat().st_size for path in source.files}
    if read_options.block_km is not None and dataset.positions is None:
        raise InputError.of(
            "{--block-km} sizes a split by place, and these rows are not split so. Leave it out, "
            "or for a table give {--lon} and {--lat}."
        )
    doubts += counts.hint(dataset)
    if not dataset.layout and source.unit == "row":
        doubts += screen.doubtful_features(dataset, _named_features(read_options))
    reading = {"files": files, "options": read_options.stated(), "keeps_holes": dataset.keeps_holes}
    dataset = replace(dataset, dropped_columns=dropped, usable_columns=usable, reading=reading)
    return screened(dataset.with_warnings(*doubts), read_options, standardise, is_split)


def as_counts(source: Source, chosen: list[int]) -> tuple[list[int], dict[str, str]]:
    """If they are counts, have it read them so. Gives the informative ones, and the others."""
    if not source.read_options.counts:
        return chosen, {}
    others = counts.uninformative(source, chosen)
    chosen = [column for column in chosen if source.names[column] not in others]
    source.count_columns = set(chosen)
    return chosen, others


def _usable(source: Source, dropped: Mapping[str, str]) -> dict[str, str]:
    """Of the columns that are no features by default: the option that could make each one."""
    reasons = {IDENTIFIER, ROW_NUMBER, DATE, CALENDAR, FREE_TEXT, RARE_VALUES, *CATEGORY_KINDS}
    reasons |= {TALLY, *source.declared.values()}
    own = {name: at for at, name in enumerate(source.names) if dropped.get(name) in reasons}
    numbers = {name: "columns" for name, at in own.items() if source.holds_numbers(at)}
    labels = repeats(source, [at for name, at in own.items() if name not in numbers])
    return numbers | dict.fromkeys(labels, "categories")


def _labels(source: Source, dropped: Mapping[str, str]) -> dict[str, str]:
    """A date tells which rows are related, even if --columns or --exclude has left it out."""
    names = source.names
    free = [at for at, name in enumerate(names) if name in dropped and dropped[name] != _TARGET]
    kinds = source.label_kinds([free[at] for at in screen.end_columns(len(free))])
    # A given column guides no split, unless it is one part of a date among others.
    others = {name: kind for name, kind in kinds.items() if dropped[name] != GIVEN}
    kinds = {
        n: x for n, x in kinds.items() if n in others or (x == CALENDAR and x in others.values())
    }
    named = [name for name in named_labels(source) if name in names and source.carries_columns]
    return telling(kinds) | {name: kinds.get(name, TEXT) for name in named[:1]}


def _named_features(read_options: ReadOptions) -> set[str]:
    """By its own name, a column is a feature whatever else it is."""
    angles = (word.rpartition("=")[0] or word for word in read_options.periodic)
    return {*read_options.columns, *read_options.log, *angles}


def read_like(
    data: Data, model: Dataset, read_options: ReadOptions, seed: int = 0, standardise: bool = True
) -> Dataset | None:
    """The rows of another input, if there is one, with the features of `model`."""
    if data is None:
        return None
    if read_options.target_file or read_options.target_values is not None:
        raise InputError.of(
            "A separate target covers the input's rows, and not those of {--validation} or "
            "{--test}. Add the target to each as a column or a layer, and name it with {--target}."
        )
    missing: Missing = "keep" if model.keeps_holes else "drop"
    own = replace(read_options, log=(), periodic=(), column_weight=(), label=(), missing=missing)
    with opened(data, own) as source:
        features = Features(model.features, left_out=len(model.dropped_columns))
        chosen = features.among(source.names, source.label)
        seen = None
        if model.given_columns and model.given is not None:
            find_given(source, model.given_columns.names, chosen)
            seen = AsSeen(model.given_columns.transforms, extremes(model.given))
        read_as(source, chosen, AsSeen(model.transforms, extremes(model.values)), seen)
        # Groups, places and times split nothing here, but an interval resamples them whole.
        roles = read_options.roles
        lacking = [x for role, x in roles.items() if role != "weight" and x not in source.all_names]
        kept = Roles(source, {n: x for n, x in roles.items() if n == "weight" or not lacking})
        targets = model.task and TargetColumns.like(source, model.task)
        labels = {name: kind for name, kind in model.label_kinds.items() if name in source.names}
        dataset = gather(source, chosen, kept, seed, Progress(), targets, labels)
    label = Path(source.label).name
    dataset = replace(
        dataset,
        transforms=model.transforms,
        given_columns=model.given_columns,
        place=lambda at: f"{label}, {source.position(at)}",
    )
    model.transforms.check(extremes(dataset.values)[0], model.features)
    dataset = screened(dataset, read_options, standardise, is_split=False)
    unrelated = [f'It has no "{name}", so its rows count as unrelated.' for name in lacking[:1]]
    warnings = [f"{source.label}: " + each for each in (*dataset.warnings, *unrelated)]
    return replace(dataset, warnings=warnings)


def measurements(source: Source, targets: Collection[str] = ()) -> tuple[list[int], dict[str, str]]:
    """The positions of the features, in the input's order, and why each other column is none.

    The source is told which of the features are categories.
    """
    read_options, names, label = source.read_options, source.names, source.label
    require_distinct(names, label)
    elsewhere = {*source.unusable, *source.identity_names} - {*names}
    exclude = [word for word in read_options.exclude if word not in elsewhere]
    dropped = dict.fromkeys(matching(exclude, names, "exclude", label), EXCLUDED)
    if read_options.columns:
        wanted = set(matching(read_options.columns, names, "columns", label))
        dropped |= {name: NOT_SELECTED for name in names if name not in wanted}
    for option in ("columns", "log", "periodic"):
        if both := [word for word in getattr(read_options, option) if word in targets]:
            more = "" if option == "columns" else ", and transform it in the file if need be"
            fix = f" is for features. Take it out of that{more}."
            raise InputError(f'"{both[0]}" is a target, and ', Option(option), fix)
    dropped |= dict.fromkeys(targets, _TARGET)
    for role, name in read_options.roles.items():
        if name in names and name not in read_options.columns:
            dropped[name] = f"--{role}"
    for name in named_labels(source):
        if name in names and name not in (*read_options.columns, *read_options.categories):
            dropped[name] = _TARGET if name in targets else LABEL
    dropped |= choose_given(source, {*targets, *read_options.target})
    read_options = source.read_options
    candidates = [column for column, name in enumerate(names) if name not in dropped]
    if not candidates:
        besides = "the target" if targets else "the given columns" * bool(source.given)
        fix = f"Give features besides {besides}" if besides else Message("Widen {--columns}")
        raise InputError(f"{label}: no column is left. ", fix, Message(", or shorten {--exclude}."))

    categories = named_categories(source, dropped)
    dropped |= source.left_out(candidates, {*_named_features(read_options), *categories})
    if AUTO in read_options.categories:
        others = [column for column in candidates if names[column] not in categories]
        found = automatic_categories(source, others, dropped)
        categories += [name for name, reason in found.items() if reason is None]
        dropped = {n: why for n, reason in dropped.items() if (why := found.get(n, reason))}
    taken = set(categories)
    source.level_readers |= {at: LevelReader() for at in candidates if names[at] in taken}
    if not (chosen := [column for column in candidates if names[column] not in dropped]):
        raise _no_measurements(source, dropped)
    in_order = {name: dropped[name] for name in names if name in dropped}
    return chosen, {**in_order, **source.unusable}


def _no_measurements(source: Source, dropped: Mapping[str, str]) -> InputError:
    held = [f'"{name[:40]}" (' + reason_as_message(why) + ")" for name, why in dropped.items()]
    options = joined(", ", map(Option, source.format_options))
    has_labels = {*dropped.values()} & {*CATEGORY_KINDS}
    return InputError.of(
        "{source} has no column of measurements; it has {held}. Check that it is the right "
        "file{reading}.{labels}",
        source=source.label,
        held=listed(held, 5),
        reading=", or say how to read it: " + options if options else "",
        labels=Message(" For labels, pass {--categories:auto}.") if has_labels else "",
    )


def left_out(dataset: Dataset) -> Iterator[str]:
    """A sentence for each reason that dropped columns, but for the options that the user gave."""
    usable, features = dataset.usable_columns, len(dataset.features)
    options = dataset.reading.get("options", {})
    for reason, names in by_reason(dataset.dropped_columns).items():
        said = f"Columns left out ({reason}): {listed(names)}."
        if reason == UNINFORMATIVE:
            yield (
                f"Using the {features:,} features with the largest deviance, and leaving out "
                f"{len(names):,} others. "
                + Message("To use all, pass {--max-features}.", max_features=features + len(names))
            )
        elif "--" not in reason:
            own = {name: usable[name] for name in names if name in usable}
            if not own or options.get("counts"):
                yield said
                continue
            added = {"categories": [AUTO]} if reason in CATEGORY_KINDS else by_reason(own)
            offers = joined(" ", (_extended(each, options, added[each]) for each in added))
            them = listed(own, 6) if len(own) < len(names) else "them" if len(own) > 1 else "it"
            yield Message.of(f"{said} To use {them}, pass ", offers, ".")


def _extended(name: str, options: Mapping[str, Any], added: Sequence[str]) -> Option:
    """An option with what it has already, so that it can take that one's place."""
    words = [*options.get(name, ["*"] if name == "columns" else []), *added]
    return Option(name, words, quoted_list(words))
