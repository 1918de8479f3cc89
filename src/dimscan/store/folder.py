"""Where each thing lies in a run folder, and how it is read and written."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import xarray as xr

from dimscan.core.cache import Cache, StoredModel
from dimscan.core.data import Basis
from dimscan.core.excerpt import Column, Excerpt, Frame, Labels
from dimscan.core.summary import Summary
from dimscan.errors import InputError
from dimscan.io.atomic import write_atomically
from dimscan.progress import Progress
from dimscan.store import legacy
from dimscan.store.legacy import FORMAT_VERSION
from dimscan.store.packing import RUN, Json, pack, strict_json, unpack
from dimscan.store.summary_json import from_json, to_json

MANIFEST, _SUMMARY, _BASIS = "manifest.json", "summary.json", "basis.safetensors"
_EXCERPT, _REPORT, _SUPERSEDED = "excerpt.safetensors", "report.html", "superseded.json"
_OBSERVABLES = {"scan": "scan.nc", "fit": "fit.nc"}
_OF_EXCERPT = ("values", "weights", "parts", "labelled", "typical", "tested", "pixels", "searched")
_OF_SOME_EXCERPTS = ("holes", "units")
_REBUILD = (
    "Copy the whole run folder again, or repeat the command that made it, which rebuilds only what "
    "is lacking."
)
_Content = TypeVar("_Content")


class RunFolder(Cache):
    """The files of one run. It reads its basis and its excerpt only once."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def mark(self) -> str | None:
        """What its files carry, so that another run's are refused."""
        return (self.read_manifest() or {}).get(RUN)

    def within(self, *names: str) -> "RunFolder":
        return RunFolder(self.path.joinpath(*names))

    def model_path(self, name: str) -> Path:
        return self.path / "fits" / f"{name}.safetensors"

    def write_model(self, name: str, model: StoredModel) -> None:
        arrays = _prefixed("measurements", model.measurements) | _prefixed("weights", model.weights)
        write_atomically(self.model_path(name), pack(arrays, model.facts, self.mark))

    def stored_model(self, name: str, progress: Progress | None = None) -> StoredModel | None:
        """What an earlier attempt left under this name, if that is whole and this run's."""

        def of(arrays: dict[str, Any], facts: Json) -> StoredModel:
            groups: dict[str, dict[str, Any]] = {"measurements": {}, "weights": {}}
            for key, array in arrays.items():
                group, _, own = key.partition("/")
                groups[group][own] = array
            return StoredModel(legacy.model_facts(name, facts), **groups)

        found = self._read(path := self.model_path(name), of)
        if not found and progress and path.exists():
            progress.notice(f"{path} is damaged, and will be trained again.")
        return found

    def read_model(self, name: str) -> StoredModel:
        return self._intact(self.stored_model(name), self.model_path(name))

    def write_basis(self, basis: Basis) -> None:
        super().write_basis(basis)
        write_atomically(self.path / _BASIS, pack(*basis.plain(), self.mark))

    def stored_basis(self) -> Basis | None:
        self._basis = self._basis or self._read(
            self.path / _BASIS, lambda *content: Basis.of_plain(*legacy.basis(*content))
        )
        return self._basis

    def read_basis(self) -> Basis:
        return self._intact(self.stored_basis(), self.path / _BASIS)

    def write_excerpt(self, excerpt: Excerpt) -> None:
        arrays = {name: getattr(excerpt, name) for name in (*_OF_EXCERPT, *_OF_SOME_EXCERPTS)}
        arrays |= _prefixed("feature_errors", excerpt.feature_errors)
        arrays = {name: each for name, each in arrays.items() if each is not None}
        facts = {"labels": asdict(excerpt.labels), "frame": excerpt.frame}
        write_atomically(self.path / _EXCERPT, pack(arrays, facts, self.mark))

    def has_excerpt(self) -> bool:
        """It holds rows, so a user may have taken it out before sharing the run."""
        return (self.path / _EXCERPT).exists()

    def stored_excerpt(self) -> Excerpt | None:
        def of(arrays: dict[str, Any], facts: Json) -> Excerpt:
            own = {name: arrays.pop(name) for name in _OF_EXCERPT}
            own |= {name: arrays.pop(name, None) for name in _OF_SOME_EXCERPTS}
            columns = [Column(*each) for each in facts["labels"]["columns"]]
            return Excerpt(
                **own,
                feature_errors={name.partition("/")[2]: each for name, each in arrays.items()},
                labels=Labels(**facts["labels"] | {"columns": columns}),
                frame=facts["frame"] and Frame(*facts["frame"]),
            )

        self._excerpt = self._excerpt or self._read(self.path / _EXCERPT, of)
        return self._excerpt

    def read_excerpt(self) -> Excerpt:
        if not self.has_excerpt():
            raise InputError(
                f"{self.path} keeps none of its rows ({_EXCERPT}), so its variables cannot be "
                "explained, nor new rows compared. Repeat the command that made it, which adds "
                "them."
            )
        return self._intact(self.stored_excerpt(), self.path / _EXCERPT)

    def _read(self, path: Path, of: Callable[[dict[str, Any], Json], _Content]) -> _Content | None:
        """None if the file is missing, damaged or another run's."""
        if (content := unpack(path)) and content[1].pop(RUN, None) == self.mark:
            with suppress(KeyError, TypeError):
                return of(*content)
        return None

    def _intact(self, content: _Content | None, path: Path, fix: str = _REBUILD) -> _Content:
        if content is None:
            raise InputError(f"{path} is missing or damaged, or is from another run. {fix}")
        return content

    @property
    def report_path(self) -> Path:
        return self.path / _REPORT

    def figure_path(self, name: str) -> Path:
        return self.path / "figures" / name

    def write_results(self, summary: Summary, observables: xr.Dataset) -> None:
        # SciPy's writer needs no C library, and every NetCDF reader opens what it writes.
        content = bytes(observables.to_netcdf(engine="scipy"))
        write_atomically(self.path / _OBSERVABLES[summary.kind], content)
        # The summary comes last, since it marks the end.
        write_atomically(self.path / _SUMMARY, strict_json(to_json(summary)))

    def observables(self) -> list[Path]:
        """Where a scan or a fit has them."""
        return [self.path / name for name in _OBSERVABLES.values()]

    def read_results(self) -> tuple[Json, xr.Dataset]:
        if (manifest := self.read_manifest()) is None:
            if (self.path / _BASIS).exists():
                self._intact(None, self.path / MANIFEST, "Copy the whole run folder again.")
            raise InputError.of(
                "{path} is not a dimscan run. Name a folder that {--output} was given.",
                path=self.path,
            )
        if shard := manifest.get("settings", {}).get("shard"):
            raise InputError(
                f"{self.path} is shard {shard} of a scan. Make a run of all its shards first: "
                "dimscan merge SHARD... -o RUN."
            )
        path = self.path / _SUMMARY
        try:
            summary = json.loads(path.read_bytes())
            self._require_version(summary["format_version"])
            path = self.path / _OBSERVABLES[_checked_kind(summary)]
            return summary, xr.load_dataset(path, engine="scipy")
        except InputError:
            raise
        except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise InputError(
                f"The results in {self.path} are unfinished or damaged ({path.name}). Run the "
                "command that started it again: it carries on from the fits that are stored."
            ) from error

    def earlier_summary(self) -> Summary | None:
        """What an earlier command left, if that can be read."""
        try:
            return from_json(json.loads((self.path / _SUMMARY).read_bytes()))
        except (OSError, ValueError, TypeError, LookupError, AttributeError, InputError):
            return None

    def read_manifest(self) -> dict[str, Any] | None:
        """The manifest, or None if there is none that dimscan wrote."""
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
            return None
        if not isinstance(manifest, dict) or manifest.get("program") != "dimscan":
            return None
        self._require_version(manifest.get("format_version"))
        return manifest

    def _require_version(self, version: object) -> None:
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has run format {version}, and this dimscan reads format "
                f"{FORMAT_VERSION}. Upgrade dimscan."
            )


def _checked_kind(summary: Json) -> str:
    try:
        return from_json(summary).kind
    except InputError as error:  # a stored setting is no option that the user could correct
        raise ValueError(error) from error


def _prefixed(group: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{group}/{name}": each for name, each in arrays.items()}


class Delivered(TypedDict):
    """The models that a folder delivered before it was trained further. Their codes decode."""

    best: list[str | None]  # the model behind each K
    nested: str | None


def record_superseded(folder: RunFolder, old: Summary, new: Summary) -> None:
    own, latest = (Delivered(best=list(x.best.models), nested=x.nested_model) for x in (old, new))
    if own != latest and own not in (earlier := read_superseded(folder)):
        write_atomically(folder.path / _SUPERSEDED, strict_json({"answers": [*earlier, own]}))


def read_superseded(folder: RunFolder) -> list[Delivered]:
    try:
        answers = json.loads((folder.path / _SUPERSEDED).read_bytes())["answers"]
        return [Delivered(best=list(each["best"]), nested=each["nested"]) for each in answers]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError, LookupError) as error:
        raise InputError(
            f"{folder.path / _SUPERSEDED} is damaged. Copy the whole run folder again; or delete "
            "that file, and encode again before you decode."
        ) from error
