"""The models that a folder delivered before it was trained further.

Their codes still decode, and codes with no record are refused at a rank that has changed hands.
"""

import json
from typing import TypedDict

from dimscan.core.summary import Summary
from dimscan.errors import InputError
from dimscan.io.atomic import write_atomically
from dimscan.store.folder import RunFolder
from dimscan.store.packing import strict_json

_FILE = "superseded.json"


class Delivered(TypedDict):
    best: list[str | None]  # the model behind each K
    nested: str | None


def record_superseded(folder: RunFolder, old: Summary, new: Summary) -> None:
    own, latest = (Delivered(best=list(x.best.models), nested=x.nested_model) for x in (old, new))
    if own != latest and own not in (earlier := read_superseded(folder)):
        write_atomically(folder.path / _FILE, strict_json({"answers": [*earlier, own]}))


def read_superseded(folder: RunFolder) -> list[Delivered]:
    try:
        answers = json.loads((folder.path / _FILE).read_bytes())["answers"]
        return [Delivered(best=list(each["best"]), nested=each["nested"]) for each in answers]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError, LookupError) as error:
        raise InputError(
            f"{folder.path / _FILE} is damaged. Copy the whole run folder again; or delete that "
            "file, and encode again before you decode."
        ) from error
