"""One file over HTTP through pooch, with its progress and failures told as dimscan tells them."""

from http import HTTPStatus
from pathlib import Path

import pooch
from requests import RequestException

from dimscan.errors import DimscanError, InputError
from dimscan.progress import Progress

_RETRIES = 3  # pooch waits 1, 2 and 3 seconds before them
_CHUNK_BYTES = 1 << 16
_TEMPORARY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def require_web_address(url: str) -> None:
    if not url.startswith(("http://", "https://")):
        raise InputError.of(
            '{--url} cannot be "{given}". Give an address that starts with https://.', given=url
        )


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
