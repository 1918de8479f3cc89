"""WorldClim's bioclimatic layers: their download, and the check of what came."""

import os
import tempfile
import zipfile
import zlib
from http import HTTPStatus
from pathlib import Path
from typing import get_args

import pooch
from platformdirs import user_data_path
from requests import RequestException

from dimscan.errors import DimscanError, InputError
from dimscan.io.atomic import PARTIAL_SUFFIX
from dimscan.io.raster.layers import list_layers, require_rasterio
from dimscan.progress import Progress
from dimscan.settings import Resolution, require_choice

_RETRIES = 3  # pooch waits 1, 2 and 3 seconds before them
_CHUNK_BYTES = 1 << 16
_TEMPORARY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)

_OFFICIAL_URL = "https://geodata.ucdavis.edu/climate/worldclim/2_1/base"
CREDIT = (
    "WorldClim 2.1. Cite: Fick, S.E. and Hijmans, R.J. (2017), International Journal of "
    "Climatology 37(12).\nTerms: free for academic and other non-commercial use; no redistribution "
    "or commercial use without permission. See worldclim.org."
)

_CELLS_PER_DEGREE: dict[Resolution, int] = {"10m": 6, "5m": 12, "2.5m": 24, "30s": 120}
# From third-party records, not from WorldClim, so a mismatch only warns.
_SHA256 = {"10m": "00513224583665ec0f2f955a4ec252730c4deb2004cce9e793492a3f26df4dcf"}


def fetch(url: str, name: str, folder: Path, progress: Progress, advice: str) -> Path:
    """The file `name` of the web folder `url`, in `folder`. An error ends with `advice`."""
    tries = 0

    def download(address: str, file: str, _: pooch.Pooch) -> None:
        nonlocal tries
        tries += 1
        try:
            pooch.HTTPDownloader(_ProgressBar(progress), _CHUNK_BYTES)(address, file, None)
        except (RequestException, ValueError) as error:  # what pooch tries again after
            failure = f"The download failed: {_first_cause(error)}."
            if tries > _RETRIES or _is_refusal(error):
                raise DimscanError(f"{failure} {advice}") from error
            progress.notice(f"{failure} Trying again.")
            raise
        finally:
            progress.end()

    files = pooch.create(folder, url, registry={name: None}, retry_if_failed=_RETRIES)
    log = pooch.get_logger()  # it prints, and would name a temporary folder
    disabled, log.disabled = log.disabled, True
    try:
        return Path(files.fetch(name, downloader=download))
    finally:
        log.disabled = disabled


def _is_refusal(error: Exception) -> bool:
    """Such as 404, which the server would give again."""
    response = getattr(error, "response", None)
    if response is None:
        return False
    status = int(response.status_code)
    return status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _TEMPORARY


def _first_cause(error: BaseException) -> BaseException:
    """requests wraps "Connection refused" in three layers of its own."""
    while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = cause
    return error


class _ProgressBar:
    """The part of tqdm's interface that pooch calls."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._received, self._begun = progress, 0, False
        self.total = 0  # set by pooch; 0 if the server does not say

    def update(self, size: int) -> None:
        if not self._begun:
            self._begun = True
            self._progress.begin("Downloading", self.total or None)
        self._received += size  # pooch counts a short chunk as a whole one
        done = min(self._received, self.total or self._received)
        self._progress.update(done, f"{done / 1e6:.1f} MB")

    def reset(self) -> None:
        """pooch then gives the total in one update."""
        self._received = 0

    def close(self) -> None:
        """`fetch` ends the progress itself, since pooch does not after a failure."""


def data_folder() -> Path:
    """Where downloads go and are looked for: $DIMSCAN_DATA, or else the user's data folder."""
    return Path(os.environ.get("DIMSCAN_DATA") or user_data_path("dimscan")).expanduser()


def obtain(resolution: Resolution, url: str | None, progress: Progress) -> Path:
    """The folder of the 19 layers: found, unpacked from a zip put there by hand, or downloaded."""
    require_choice("resolution", resolution, get_args(Resolution))
    url = url or _OFFICIAL_URL
    if not url.startswith(("http://", "https://")):
        raise InputError.of(
            '{--url} cannot be "{given}". Give an address that starts with https://.', given=url
        )
    # Each resolution has its own folder, since a scan reads every layer in one.
    folder = data_folder() / ("worldclim" if resolution == "10m" else f"worldclim-{resolution}")
    names = [f"wc2.1_{resolution}_bio_{number}.tif" for number in range(1, 20)]
    progress.notice(CREDIT)
    if all((folder / name).is_file() for name in names):
        return folder

    require_rasterio()
    archive = folder.parent / f"wc2.1_{resolution}_bio.zip"
    address = f"{url.rstrip('/')}/{archive.name}"
    by_hand = f"Get {address} some other way, save it as {archive}, and run this command again."
    supplied = archive.exists()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", folder.parent) as temporary:
            scratch = Path(temporary)
            file = archive if supplied else fetch(url, archive.name, scratch, progress, by_hand)
            _unpack(file, scratch / folder.name, names, resolution)
            _move_into(folder, scratch / folder.name)
            recorded = _SHA256.get(resolution)
            if recorded and pooch.file_hash(str(file)) != recorded:
                progress.warning(
                    f"{archive.name} differs from the copy on record. It holds the 19 expected "
                    "grids and was unpacked, but results may differ a little from published ones."
                )
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, InputError) as error:
        failure, origin = (InputError, archive) if supplied else (DimscanError, address)
        raise failure(
            f"{origin} is not WorldClim's {resolution} archive ({error}). {by_hand}"
        ) from error
    except OSError as error:
        raise DimscanError(
            f"Could not write in {folder.parent}: {error.strerror}. "
            "Free some space, or set DIMSCAN_DATA to a folder that you can write in."
        ) from error
    return folder


def _unpack(archive: Path, folder: Path, names: list[str], resolution: Resolution) -> None:
    """Only the expected names, each of which must be a grid of the expected size."""
    shape = (180 * _CELLS_PER_DEGREE[resolution], 360 * _CELLS_PER_DEGREE[resolution])
    folder.mkdir()
    with zipfile.ZipFile(archive) as zipped:
        for name in names:
            zipped.extract(name, folder)
    for layer in list_layers([folder]).layers:
        if (layer.grid.height, layer.grid.width) != shape:
            raise InputError(f"{layer.name} has {layer.grid}")


def _move_into(folder: Path, unpacked: Path) -> None:
    if folder.exists():
        for file in list(unpacked.iterdir()):
            file.replace(folder / file.name)
    else:
        unpacked.replace(folder)
