"""One file over HTTP, with progress and retries."""

import time
from collections.abc import Iterator
from http import HTTPStatus
from http.client import HTTPException
from typing import BinaryIO
from urllib.error import HTTPError
from urllib.request import urlopen

from dimscan.errors import DimscanError, InputError
from dimscan.progress import Progress

_PAUSES = (1.0, 2.0, 4.0)  # seconds before each retry
_TIMEOUT = 30  # seconds of silence
_CHUNK = 1 << 16
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class _TransferError(Exception):
    """The network's fault, kept apart from the disk's: both arrive as OSError."""

    def __init__(self, cause: object, worth_retrying: bool = True) -> None:
        super().__init__(str(cause))
        self.worth_retrying = worth_retrying


def require_web_address(url: str) -> None:
    if not url.startswith(("http://", "https://")):
        raise InputError(f'--url cannot be "{url}". Give an address that starts with https://.')


def fetch(address: str, file: BinaryIO, progress: Progress, advice: str) -> None:
    """Fill `file` from `address`. If every try fails, the error ends with `advice`."""
    for pause in (*_PAUSES, None):
        file.seek(0)
        file.truncate()
        try:
            file.writelines(_chunks(address, progress))
            return
        except _TransferError as error:
            if pause is None or not error.worth_retrying:
                raise DimscanError(f"The download failed: {error}. {advice}") from error
            progress.notice(f"The download failed: {error}. Trying again in {pause:g} s.")
            time.sleep(pause)


def _chunks(address: str, progress: Progress) -> Iterator[bytes]:
    try:
        with urlopen(address, timeout=_TIMEOUT) as response:
            size, received = response.length, 0
            progress.begin("Downloading", size)
            while chunk := response.read(_CHUNK):
                received += len(chunk)
                progress.update(received, f"{received / 1e6:.1f} MB")
                yield chunk
    except HTTPError as error:
        error.close()
        passing = error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code in _PASSING
        raise _TransferError(error, passing) from error
    except (OSError, HTTPException) as error:
        raise _TransferError(getattr(error, "reason", error)) from error
    finally:
        progress.end()
    if size is not None and received < size:  # a read of a given length does not check this
        raise _TransferError(f"the connection closed after {received:,} of {size:,} bytes")
