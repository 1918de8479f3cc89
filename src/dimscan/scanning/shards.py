"""A scan in shards: train one's share of the grid, and bring all the shares together."""

from collections.abc import Callable, Sequence
from functools import partial

from dimscan.core.fit import fold_places, repeat_places
from dimscan.core.search import ExecutorFactory, search
from dimscan.errors import InputError
from dimscan.intake.prepare import Prepared
from dimscan.messages import Message
from dimscan.progress import Progress
from dimscan.scanning.method import ScanGoal
from dimscan.store.folder import RunFolder
from dimscan.store.shards import StoredShard, read_rows, read_shard, write_rows
from dimscan.wording import listed


def train_shard(
    prepared: Prepared,
    folds: Sequence[Callable[[], Prepared]],
    goal: ScanGoal,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> None:
    settings, shard = goal.settings, goal.shard
    assert shard
    progress.notice(
        f"Shard {shard} has {len(shard.of_grid(settings))} of the {len(settings.grid)} points."
    )
    for rows, place in zip([lambda: prepared, *folds], [(), *fold_places(len(folds))], strict=True):
        own, cache = rows(), folder.within(*place)
        if shard.number == 1:
            write_rows(cache, own)
        search(own.data, goal, cache, executors, progress)
    for seed, place in repeat_places(goal.repeats, settings.seed).items():
        search(prepared.data, goal.seeded(seed), folder.within(*place), executors, progress)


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
        if lacking := sum(
            each.folder.within(*place).stored_model(name) is None for place, name in _fits(each)
        ):
            faults.append(f"Shard {each.shard} in {each.folder.path} lacks {lacking} of its fits.")
    if faults:
        raise InputError(
            " ".join(faults),
            Message(
                " Run the scan with {--shard} for each of those, which keeps the fits "
                "that are stored, then merge them all."
            ),
        )
    return shards


def rows_of(first: StoredShard) -> tuple[Prepared, list[Callable[[], Prepared]]]:
    """The run's own split, and those of its folds."""
    folders = (first.folder.within(*place) for place in fold_places(first.resampling.folds or 0))
    return read_rows(first.folder), [partial(read_rows, each) for each in folders]


def copy_fits(shards: Sequence[StoredShard], run: RunFolder) -> None:
    for each in shards:
        for place, name in _fits(each):
            run.within(*place).write_model(name, each.folder.within(*place).read_model(name))


def _fits(stored: StoredShard) -> list[tuple[tuple[str, ...], str]]:
    """Where each lies in its folder, and its name."""
    resampling, settings = stored.resampling, stored.settings
    repeats = repeat_places(resampling.repeats, settings.seed).values()
    places = [(), *fold_places(resampling.folds or 0), *repeats]
    return [(place, point.name) for place in places for point in stored.shard.of_grid(settings)]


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
