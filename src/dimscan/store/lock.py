"""Who may write in a folder: one process, and only for the run that it already holds."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import filelock

from dimscan.errors import InputError
from dimscan.io.atomic import PARTIAL_SUFFIX, write_atomically
from dimscan.settings import EFFORTS, FitSettings, ScanSettings, Shard
from dimscan.store.folder import MANIFEST, RunFolder
from dimscan.store.legacy import FORMAT_VERSION
from dimscan.store.packing import RUN
from dimscan.store.strict_json import Json, strict_json

_Settings = FitSettings | ScanSettings

_LOCK = ".dimscan-lock"
_LEFT_BY_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")
_EARLIER_DEFAULTS = (
    "an earlier release began it, whose defaults were --missing drop --outliers keep "
    "--nodata none, and at times --split rows"
)
_ELSEWHERE = "Nothing was changed. Give -o a new or empty folder"


@contextmanager
def claim(
    path: Path,
    settings: _Settings,
    data: Json,
    shard: Shard | None = None,
    families: Sequence[str] = (),
) -> Iterator[RunFolder]:
    """Become the only writer of a new folder, or of one that holds this run, at any lower effort.

    The lock is the operating system's, so it ends with the process, however that ends.
    """
    folder, kind = RunFolder(path), type(settings)
    stated = {"kind": settings.kind, **asdict(settings), **({"shard": str(shard)} if shard else {})}
    manifest = {"program": "dimscan", "format_version": FORMAT_VERSION, "settings": stated}
    manifest |= {"data": data, **({"families": families} if families else {})}
    # Every shard and every effort of one run have the same.
    own = data["fingerprint"], settings.kind, settings.scale, int(settings.seed), settings.encoder
    manifest[RUN] = hashlib.sha256(repr(own).encode()).hexdigest()[:16]
    manifest = json.loads(strict_json(manifest))
    lock = filelock.FileLock(path / _LOCK, timeout=0)
    try:
        _require_free_or_same(folder, manifest, kind)  # before the lock file, which would touch it
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(
            f"Another dimscan is writing in {path}. {_ELSEWHERE}, or wait for that one to end."
        ) from error
    except OSError as error:
        raise InputError(f"{path} cannot hold a run: {error.strerror}. {_ELSEWHERE}.") from error
    try:
        _require_free_or_same(folder, manifest, kind)  # another writer may have come and gone
        for leftover in path.rglob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        if (found := folder.read_manifest()) is None:
            write_atomically(path / MANIFEST, strict_json(manifest))
        elif (latest := _brought_up_to_date(found, manifest)) != found:
            write_atomically(path / MANIFEST, strict_json(latest))
        yield RunFolder(path)
    finally:
        lock.release()


def begun_in(path: Path) -> Json:
    """The manifest of the run that this folder holds, if any."""
    try:
        return RunFolder(path).read_manifest() or {}
    except OSError:  # `claim` says why
        return {}


def building_on(begun: Json, settings: FitSettings) -> FitSettings:
    """With the efforts in this manifest, if it is of a fit of this effort or a lower."""
    stored = begun.get("settings", {})
    had = [*stored.get("earlier_efforts", ()), stored.get("effort")]
    lower = EFFORTS[: EFFORTS.index(settings.effort)]
    return replace(settings, earlier_efforts=tuple(each for each in lower if each in had))


def _brought_up_to_date(found: Json, wanted: Json) -> Json:
    """With any higher effort, and with no name of a row that --label has ceased to allow."""
    naming = {"warnings", "caveats", "outlier_rows"} & {*found["data"]} & {*wanted["data"]}
    latest = found | {"data": found["data"] | {key: wanted["data"][key] for key in naming}}
    is_raised = _is_raised(found["settings"], wanted["settings"])
    return latest | {"settings": wanted["settings"]} if is_raised else latest


def _is_raised(stored: Json, wanted: Json) -> bool:
    return stored.get("effort") in wanted.get("earlier_efforts", ())


def _require_free_or_same(folder: RunFolder, wanted: Json, kind: type[_Settings]) -> None:
    if not folder.path.exists():
        return
    found = folder.read_manifest()
    if found is None:
        foreign = sorted(
            item.name
            for item in folder.path.iterdir()
            if item.name not in (_LOCK, *_LEFT_BY_FILE_BROWSERS)
            and not item.name.endswith(PARTIAL_SUFFIX)
        )
        if foreign:
            raise InputError(
                f"{folder.path} holds other files ({', '.join(foreign[:3])}) and no readable "
                f"dimscan manifest. {_ELSEWHERE}."
            )
        return
    stored = found.get("settings", {})
    # A setting that is newer than the run has its default there, as in `upgrade.settings`.
    defaults = json.loads(strict_json(asdict(kind())))
    passed = {"earlier_efforts", *["effort"] * _is_raised(stored, wanted["settings"])}
    differences = [
        f"{name.replace('_', '-')} is {there} there and {value} here"
        for name, value in wanted["settings"].items()
        if (there := stored.get(name, defaults.get(name))) != value and name not in passed
    ]
    if (shard := stored.get("shard")) != wanted["settings"].get("shard"):
        differences = [f"it is shard {shard}" if shard else "it is a whole run, and no shard"]
    if stored.get("kind") != kind.kind:
        differences = [f"it was made by dimscan {stored.get('kind')}"]
    if (
        not differences
        and found.get("data", {}).get("fingerprint") != wanted["data"]["fingerprint"]
    ):
        differences = ["its rows or columns differ from these"]
        if RUN not in found:
            differences.append(_EARLIER_DEFAULTS)
    if differences:
        raise InputError(
            f"{folder.path} holds another run: {'; '.join(differences)}. "
            f"{_ELSEWHERE}, or repeat that run's command to resume it."
        )
