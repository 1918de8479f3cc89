"""A scan in shards: train one's share of the grid, and bring all the shares together."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dimscan.core.cache import Point
from dimscan.core.fit import fold_folders, repeat_folders
from dimscan.errors import InputError
from dimscan.intake.prepare import Prepared
from dimscan.progress import Progress
from dimscan.scanning.method import train_points
from dimscan.scanning.observables import grid_points
from dimscan.settings import ResamplingOptions, ScanSettings, Shard
from dimscan.store.folder import RunFolder
from dimscan.store.shards import StoredShard, read_rows, read_shard, write_rows
from dimscan.wording import listed
from dimscan.workers.executor import ExecutorFactory


def share_of(settings: ScanSettings, shard: Shard) -> list[Point]:
    """Every Nth point, so that each shard has its part of the low T and of the deep fits."""
    return grid_points(settings)[shard.number - 1 :: shard.count]


def train_shard(
    prepared: Prepared,
    folds: Iterable[Prepared],
    settings: ScanSettings,
    resampling: ResamplingOptions,
    shard: Shard,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> None:
    points = share_of(settings, shard)
    progress.notice(f"Shard {shard} has {len(points)} of the {len(grid_points(settings))} points.")

    def train(rows: Prepared, seed: int, place: RunFolder) -> None:
        train_points(rows, replace(settings, seed=seed), points, place, executors, progress)

    def keep_and_train(rows: Prepared, place: RunFolder) -> None:
        if shard.number == 1:
            write_rows(place, rows)
        train(rows, settings.seed, place)

    keep_and_train(prepared, folder)
    for rows, place in zip(folds, fold_folders(folder, resampling), strict=True):
        keep_and_train(rows, place)
    for seed, place in repeat_folders(folder, resampling, settings.seed):
        train(prepared, seed, place)


def whole_set(folders: Sequence[RunFolder]) -> list[StoredShard]:
    """The shards in order, if they are all of one scan, all there and all finished."""
    if not folders:
        raise InputError("There is nothing to merge. Name the folder of every shard.")
    first, *others = shards = sorted(map(read_shard, folders), key=lambda each: each.shard.number)
    for before, other in zip(shards, others, strict=False):
        _require_alike(first, other)
        if before.shard == other.shard:
            raise InputError(
                f"{before.folder.path} and {other.folder.path} are both shard {other.shard}. "
                "Name each shard once."
            )
    count, found = first.shard.count, {each.shard.number for each in shards}
    missing = [f"{number}/{count}" for number in range(1, count + 1) if number not in found]
    faults = [f"Missing shards: {listed(missing, len(missing))}."] if missing else []
    for each in shards:
        if lacking := sum(place.stored_model(name) is None for place, name in _fits(each)):
            faults.append(f"Shard {each.shard} in {each.folder.path} lacks {lacking} of its fits.")
    if faults:
        raise InputError(
            f"{' '.join(faults)} Run the scan with --shard for each of those, which keeps the fits "
            "that are stored, then merge them all."
        )
    return shards


def rows_of(first: StoredShard) -> tuple[Prepared, Iterator[Prepared]]:
    """The run's own split, and those of its folds."""
    return read_rows(first.folder), map(read_rows, fold_folders(first.folder, first.resampling))


def copy_fits(shards: Sequence[StoredShard], run: RunFolder) -> None:
    for each in shards:
        for place, name in _fits(each):
            within = place.path.relative_to(each.folder.path).parts
            run.within(*within).write_model(name, place.read_model(name))


def _fits(stored: StoredShard) -> Iterator[tuple[RunFolder, str]]:
    folder, resampling, settings = stored.folder, stored.resampling, stored.settings
    repeats = (place for _, place in repeat_folders(folder, resampling, settings.seed))
    for place in (folder, *fold_folders(folder, resampling), *repeats):
        yield from ((place, point.name) for point in share_of(settings, stored.shard))


def _require_alike(first: StoredShard, other: StoredShard) -> None:
    theirs = other.options()
    differences = [
        f"{name.replace('_', '-')} is {value} in one and {theirs[name]} in the other"
        for name, value in first.options().items()
        if value != theirs[name]
    ]
    if not differences and first.fingerprint != other.fingerprint:
        differences = ["their data differ, in rows, columns or split"]
    if differences:
        raise InputError(
            f"{first.folder.path} and {other.folder.path} are not shards of one scan: "
            f"{'; '.join(differences)}. Run every shard with the same input and options."
        )
