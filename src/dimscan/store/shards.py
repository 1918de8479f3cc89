"""What a shard holds besides its fits, so that shards can be merged without the input."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from dimscan.core.data import Provenance, SplitData
from dimscan.errors import InputError
from dimscan.intake.dataset import Caveat
from dimscan.intake.prepare import Origins, Prepared
from dimscan.io.atomic import write_atomically
from dimscan.numerics.arrays import plain
from dimscan.numerics.rows import Parts, Rows
from dimscan.settings import ReportOptions, ResamplingOptions, ScanSettings, Shard, with_tuples
from dimscan.store.folder import RunFolder
from dimscan.store.packing import pack, strict_json, unpack

_RECORD, _ROWS = "shard.json", "rows.safetensors"
_UNITS = ("validation_units", "test_units")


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
    arrays = dict(zip(_UNITS, data.units[1:], strict=True)) | prepared.origins._asdict()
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
    units = None, arrays[_UNITS[0]], arrays[_UNITS[1]]
    data = SplitData(
        parts, folder.read_basis(), tuple(facts.pop("part_weights")), units, facts.pop("unit")
    )
    facts["caveats"] = [Caveat(*each)._asdict() for each in facts.get("caveats", ())]
    provenance = Provenance(split=facts.pop("split_method"), **facts)
    return Prepared(data, provenance, Origins(*(arrays[name] for name in Origins._fields)))
