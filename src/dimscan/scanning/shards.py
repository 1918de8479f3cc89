"""A scan in shards: each trains its share of the grid, and they merge without the input."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from dimscan.core.data import Provenance, SplitData
from dimscan.core.fit import fold_places, repeat_places
from dimscan.core.search import ExecutorFactory, search
from dimscan.errors import InputError
from dimscan.intake.dataset import Caveat
from dimscan.intake.prepare import Origins, Prepared
from dimscan.io.atomic import write_atomically
from dimscan.messages import Message
from dimscan.numerics.arrays import plain
from dimscan.numerics.rows import Parts, Rows
from dimscan.progress import Progress
from dimscan.scanning.method import ScanGoal
from dimscan.settings import ReportOptions, ResamplingOptions, ScanSettings, Shard, with_tuples
from dimscan.store.folder import RunFolder
from dimscan.store.packing import pack, strict_json, unpack
from dimscan.wording import listed

_RECORD, _ROWS = "shard.json", "rows.safetensors"
_UNITS = ("train_units", "validation_units", "test_units")


@dataclass(frozen=True)
class StoredShard:
    folder: RunFolder
    shard: Shard
    settings: ScanSettings
    fingerprint: str
    resampling: ResamplingOptions
    reading: ReportOptions
    inputs: list[dict[str, Any] | None]  # where each was read; None if it was in memory

    def options(self) -> dict[str, Any]:
        """What all the shards of one scan agree on."""
        own = {"the number of shards": self.shard.count}
        return own | asdict(self.settings) | asdict(self.resampling) | asdict(self.reading)


def write_record(
    folder: RunFolder,
    resampling: ResamplingOptions,
    reading: ReportOptions,
    inputs: list[dict[str, Any] | None],
) -> None:
    record = {"checks": asdict(resampling), "reading": asdict(reading), "inputs": inputs}
    write_atomically(folder.path / _RECORD, strict_json(record))


def read_shard(folder: RunFolder) -> StoredShard:
    manifest = folder.read_manifest() or {}
    if "shard" not in manifest.get("settings", ()):
        raise InputError.of(
            "{path} is not a shard. Name the folders that scans with {--shard} wrote.",
            path=folder.path,
        )
    try:
        settings = with_tuples(manifest["settings"])
        shard, _ = Shard.of(settings.pop("shard")), settings.pop("kind")
        record = json.loads((folder.path / _RECORD).read_bytes())
        return StoredShard(
            folder,
            shard,
            ScanSettings(**settings),
            manifest["data"]["fingerprint"],
            ResamplingOptions(**record["checks"]),
            ReportOptions(**with_tuples(record["reading"])),
            record["inputs"],
        )
    except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(
            f"The shard in {folder.path} is unfinished or damaged. Run its command again: it "
            "carries on from the fits that are stored."
        ) from error


def write_rows(folder: RunFolder, prepared: Prepared) -> None:
    """Their scaling is in the folder's basis."""
    data, facts = prepared.data, plain(vars(prepared.provenance))
    arrays = {name: each for name, each in zip(_UNITS, data.units, strict=True) if each is not None}
    arrays |= prepared.origins._asdict()
    for part, rows in data.parts._asdict().items():
        arrays |= {f"{part}/{name}": each for name, each in rows._asdict().items()}
    facts |= {"part_weights": data.shares, "unit": data.unit, "split_method": facts.pop("split")}
    facts["caveats"] = [list(each.values()) for each in facts["caveats"]]
    write_atomically(folder.path / _ROWS, pack(arrays, facts))


def read_rows(folder: RunFolder) -> Prepared:
    if (content := unpack(folder.path / _ROWS)) is None:
        raise InputError(
            f"{folder.path / _ROWS} is missing or damaged. Run shard 1 again: it writes that file, "
            "and trains only what is lacking."
        )
    arrays, facts = content
    parts = Parts(*(Rows(arrays[f"{p}/values"], arrays[f"{p}/weights"]) for p in Parts._fields))
    units = arrays.get(_UNITS[0]), arrays[_UNITS[1]], arrays[_UNITS[2]]  # releases lack the first
    shares = tuple(facts.pop("part_weights"))
    data = SplitData(parts, folder.read_basis(), shares, units, facts.pop("unit"))
    facts["caveats"] = [Caveat(*each)._asdict() for each in facts.get("caveats", ())]
    provenance = Provenance(split=facts.pop("split_method"), **facts)
    return Prepared(data, provenance, Origins(*(arrays[name] for name in Origins._fields)))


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
    points = shard.of_grid(settings)
    progress.notice(f"Shard {shard} has {len(points)} of the {len(settings.grid)} points.")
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
        fits = (each.folder.within(*place).stored_model(name) for place, name in _fits(each))
        if lacking := sum(fit is None for fit in fits):
            faults.append(f"Shard {each.shard} in {each.folder.path} lacks {lacking} of its fits.")
    if faults:
        fix = Message(
            " Run the scan with {--shard} for each of those, which keeps the fits that are stored, "
            "then merge them all."
        )
        raise InputError(" ".join(faults), fix)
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
