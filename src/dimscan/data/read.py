"""Which columns of an input are its features, and the `Dataset` that they make."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from dimscan.data import roles, screening
from dimscan.data.dataset import Dataset
from dimscan.data.gather import gather
from dimscan.data.target_columns import TargetColumns
from dimscan.data.target_file import targets_of
from dimscan.errors import InputError
from dimscan.io.formats import Data
from dimscan.io.names import EXCLUDED, NOT_SELECTED, Features, listed, matching, require_distinct
from dimscan.io.open import opened, require_use
from dimscan.io.source import Source
from dimscan.progress import Progress
from dimscan.read_options import ReadOptions, TaskKind, flag


def read(
    data: Data, read_options: ReadOptions, seed: int = 0, progress: Progress | None = None
) -> Dataset:
    """The complete rows of the input's measurements. `seed` draws the sample of a large one."""
    with opened(data, read_options) as source:
        require_use(read_options, source)
        given = roles.Roles(source, roles.named(read_options))
        with targets_of(source) as targets:
            chosen, dropped = measurements(source, targets.taken if targets else ())
            dataset = gather(source, chosen, given, seed, progress or Progress(), targets)
        files = {path.name: path.stat().st_size for path in source.files}
    if read_options.block_km is not None and dataset.positions is None:
        raise InputError(
            "--block-km sizes a split by place, and these rows are not split so. Leave it out, or "
            "for a table give --lon and --lat."
        )
    doubts = list(screening.totals(dataset)) if source.carries_columns else []
    doubts += screening.copies_of_targets(dataset)
    at_random = all(each is None for each in (dataset.groups, dataset.positions, dataset.times))
    if at_random and read_options.split == "auto":
        doubts += screening.series(dataset)
    return replace(
        dataset.with_warnings(*doubts),
        block_side=read_options.block_km,
        dropped_columns=dropped,
        reading={"files": files, "options": read_options.given()},
    )


def read_like(
    data: Data | None, model: Dataset, read_options: ReadOptions, seed: int = 0
) -> Dataset | None:
    """The complete rows of another input, with the features of `model`."""
    if data is None:
        return None
    if read_options.target_file or read_options.target_values is not None:
        raise InputError(
            "A separate target covers the input's rows, and not those of --validation or --test. "
            "Add the target to each as a column or a layer, and name it with --target."
        )
    with opened(data, replace(read_options, log=(), periodic=())) as source:
        features = Features(model.features, left_out=len(model.dropped_columns))
        chosen = features.among(source.names, source.label)
        # Groups, places and times split nothing here, but an interval resamples them whole.
        known, named = {*source.identity(np.arange(0)), *source.names}, roles.named(read_options)
        lacking = [name for role, name in named.items() if role != "weight" and name not in known]
        usable = {role: name for role, name in named.items() if role == "weight" or not lacking}
        task, given, targets = model.task, roles.Roles(source, usable), None
        if task:  # classes that were numbers are read as numbers again, so that 1.0 is 1
            worded = any(isinstance(label, str) for label in task.classes)
            kind: TaskKind = (
                "classification" if worded else "auto" if task.classes else "regression"
            )
            targets = TargetColumns(source, task.names, kind)
        dataset = gather(source, chosen, given, seed, Progress(), targets, task)
    if lacking:
        dataset = dataset.with_warnings(
            f'It has no "{lacking[0]}", so its rows count as unrelated.'
        )
    warnings = tuple(f"{source.label}: {each}" for each in dataset.warnings)
    return replace(dataset, block_side=read_options.block_km, warnings=warnings)


def measurements(source: Source, targets: Collection[str] = ()) -> tuple[list[int], dict[str, str]]:
    """The positions of the features, in the input's order, and why each other column is none."""
    read_options, names, label = source.read_options, source.names, source.label
    require_distinct(names, label)
    exclude = [word for word in read_options.exclude if word not in source.unusable]
    dropped = dict.fromkeys(matching(exclude, names, "--exclude", label), EXCLUDED)
    if read_options.columns:
        wanted = set(matching(read_options.columns, names, "--columns", label))
        dropped |= {name: NOT_SELECTED for name in names if name not in wanted}
    asked = set(read_options.columns)  # by its own name, a column is a feature whatever else it is
    for option in ("columns", "log", "periodic"):
        if both := [word for word in getattr(read_options, option) if word in targets]:
            raise InputError(
                f'"{both[0]}" is a target, and {flag(option)} is for features. Take it out of that'
                f"{'' if option == 'columns' else ', and transform it in the file if need be'}."
            )
    dropped |= dict.fromkeys(targets, "--target")
    for role, name in roles.named(read_options).items():
        if name in names and name not in asked:
            dropped[name] = flag(role)
    candidates = [column for column, name in enumerate(names) if name not in dropped]
    if not candidates:
        fix = "Give features besides the target" if targets else "Widen --columns"
        raise InputError(f"{label}: no column is left. {fix}, or shorten --exclude.")

    asked |= {
        *read_options.log,
        *(word.rpartition("=")[0] or word for word in read_options.periodic),
    }
    dropped |= source.left_out(candidates, asked)
    if not (chosen := [column for column in candidates if names[column] not in dropped]):
        found = listed([f'"{name[:40]}" ({reason})' for name, reason in dropped.items()], 5)
        options = ", ".join(flag(name) for name in source.format_options)
        raise InputError(
            f"{label} has no column of measurements; it has {found}. Check that it is the right "
            f"file{f', or say how to read it: {options}' if options else ''}."
        )
    in_order = {name: dropped[name] for name in names if name in dropped}
    return chosen, {**in_order, **source.unusable}
