"""Who may write in a folder: one process, and only for the run that it already holds."""

import errno
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock

from dimscan.errors import InputError
from dimscan.intake.prepare import Prepared
from dimscan.io.atomic import PARTIAL_SUFFIX, write_atomically
from dimscan.messages import Message, joined
from dimscan.numerics.arrays import plain
from dimscan.progress import Progress
from dimscan.settings import EFFORTS, FitSettings, ScanSettings, Shard
from dimscan.store import legacy
from dimscan.store.folder import MANIFEST, RunFolder
from dimscan.store.legacy import FORMAT_VERSION
from dimscan.store.packing import RUN, Json, strict_json

_Settings = FitSettings | ScanSettings

_LOCK = ".dimscan-lock"
_LEFT_BY_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)
_ELSEWHERE = Message("Nothing was changed. Give {--output} a new or empty folder")


def manifest_of(
    settings: _Settings, prepared: Prepared, shard: Shard | None = None, **more: Any
) -> Json:
    """`more` has a fit's `families`."""
    data, described = prepared.data, dict(vars(prepared.provenance))
    missing = {"missing_rows": described.pop("untargeted_rows")}
    task = {"task": data.basis.targets.task.describe() | missing} if data.basis.targets else {}
    share = {"shard": str(shard)} if shard else {}
    # Every shard and every effort of one run have the same.
    fingerprint = described["fingerprint"]
    own = (
        fingerprint,
        settings.kind,
        settings.scale,
        int(settings.seed),
        settings.encoder,
        *filter(None, [settings.rank]),
    )
    manifest = {
        "program": "dimscan",
        "format_version": FORMAT_VERSION,
        "settings": {"kind": settings.kind, **asdict(settings), **share},
        "data": task | data.describe() | described,
        **more,
        RUN: hashlib.sha256(repr(own).encode()).hexdigest()[:16],
    }
    return dict(plain(manifest))


@contextmanager
def locked(path: Path, manifest: Json, progress: Progress | None = None) -> Iterator[Json | None]:
    """Become the only writer of a new folder, or of one that holds this run, at any lower effort.

    It gives the manifest that is there. The lock is the operating system's, so it ends with the
    process, however that ends.
    """
    folder, lock = RunFolder(path), filelock.FileLock(path / _LOCK, timeout=0)
    try:
        _require_free_or_same(folder, manifest)  # before the lock file, which would touch it
        path.mkdir(parents=True, exist_ok=True)
        is_alone = _acquired(lock, progress or Progress())
    except filelock.Timeout as error:
        cause = f"Another dimscan is writing in {path}. "
        raise InputError(cause, _ELSEWHERE, ", or wait for that one to end.") from error
    except OSError as error:
        cause = f"{path} cannot hold a run: {error.strerror}. "
        raise InputError(cause, _ELSEWHERE, ".") from error
    try:
        _require_free_or_same(folder, manifest)  # another writer may have come and gone
        for leftover in path.rglob(f".*{PARTIAL_SUFFIX}") if is_alone else ():
            leftover.unlink()
        yield folder.read_manifest()
    finally:
        lock.release()


def _acquired(lock: filelock.BaseFileLock, progress: Progress) -> bool:
    """Some network file systems have no locks."""
    try:
        lock.acquire()
    except (OSError, NotImplementedError) as error:
        if getattr(error, "errno", errno.ENOSYS) not in _NO_LOCKS:
            raise
        progress.notice("This file system has no locks. Start no other dimscan in this folder.")
    return lock.is_locked


def claimed(path: Path, found: Json | None, wanted: Json, progress: Progress) -> RunFolder:
    """A `locked` folder, with the manifest of the run that is to be trained in it."""
    if found and legacy.must_start_again(found, wanted):
        legacy.set_aside(path)
        progress.notice(
            f"An earlier release made this run. Its files are now in {path / legacy.EARLIER}."
        )
        found = None
    latest = _brought_up_to_date(found, wanted) if found else wanted
    if latest != found:
        write_atomically(path / MANIFEST, strict_json(latest))
    return RunFolder(path)


def _lower_efforts(stored: Json, wanted: Json) -> list[str]:
    """Those that a fit has had, which are below the one that is wanted."""
    had = [*stored.get("earlier_efforts", ()), stored.get("effort")]
    lower = EFFORTS[: EFFORTS.index(wanted["effort"])] if "effort" in wanted else ()
    return [each for each in lower if each in had]


def _brought_up_to_date(found: Json, wanted: Json) -> Json:
    """With any higher effort, and with no name of a row that --label has ceased to allow."""
    naming = {"warnings", "caveats", "outlier_rows"} & {*found["data"]}
    latest = found | {"data": found["data"] | {key: wanted["data"][key] for key in naming}}
    lower = _lower_efforts(found["settings"], wanted["settings"])
    if found["settings"].get("effort") in lower:
        latest["settings"] = wanted["settings"] | {"earlier_efforts": lower}
    return latest


def _require_free_or_same(folder: RunFolder, wanted: Json) -> None:
    if not folder.path.exists():
        return
    if (found := folder.read_manifest()) is None:
        own = (_LOCK, *_LEFT_BY_FILE_BROWSERS)
        names = sorted(item.name for item in folder.path.iterdir() if item.name not in own)
        if foreign := [name for name in names if not name.endswith(PARTIAL_SUFFIX)]:
            held = f"{folder.path} holds other files ({', '.join(foreign[:3])})"
            raise InputError(held, " and no readable dimscan manifest. ", _ELSEWHERE, ".")
    elif differences := _differences(found, wanted):
        cause = f"{folder.path} holds another run: " + joined("; ", differences)
        raise InputError(cause, ". ", _ELSEWHERE, ", or repeat that run's command to resume it.")


def _differences(found: Json, wanted: Json) -> list[str]:
    stored, asked = found.get("settings", {}), wanted["settings"]
    if stored.get("kind") != asked["kind"]:
        return [f"it was made by dimscan {stored.get('kind')}"]
    if (shard := stored.get("shard")) != asked.get("shard"):
        return [f"it is shard {shard}" if shard else "it is a whole run, and no shard"]
    stored = legacy.settings(stored)
    passed = {"earlier_efforts", *["whiten"] * legacy.is_earlier(found)}  # as its variables were
    if stored.get("effort") in _lower_efforts(stored, asked):
        passed.add("effort")
    if differences := [
        f"{name.replace('_', '-')} is {stored.get(name)} there and {value} here"
        for name, value in asked.items()
        if stored.get(name) != value and name not in passed
    ]:
        return differences
    is_same = found.get("data", {}).get("fingerprint") == wanted["data"]["fingerprint"]
    if is_same or legacy.is_same_command(found, wanted):
        return []
    return ["its rows or columns differ from these", *[legacy.DEFAULTS] * legacy.is_earlier(found)]
