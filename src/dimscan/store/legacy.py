"""What an earlier release meant by the keys that it did not write. Its files are left as they are.

Adding a key needs no new format version. Changing the meaning of one does.
"""

from dataclasses import fields
from typing import TypeVar

from dimscan.core.curve import BEST, LINEAR, NESTED, PCA, VAE
from dimscan.settings import FitSettings, ScanSettings, with_tuples
from dimscan.store.strict_json import Json

FORMAT_VERSION = 1
MOST_TORN = 0.2  # the limit by which the first release chose the models of a reconstruction

_Settings = TypeVar("_Settings", bound=FitSettings | ScanSettings)

_SQUARED = {"losses": ["squared"], "error": "mean squared error", "total": "variance"}
_CLASSES = {"losses": ["categorical"], "error": "cross-entropy", "total": "entropy"}


def settings(kind: type[_Settings], stored: Json) -> _Settings:
    """A setting that a run does not name has its default.

    So the default of a new setting must be what the releases before it did.
    """
    known = {each.name for each in fields(kind)}
    return kind(**{k: v for k, v in with_tuples(stored).items() if k in known})


def families(manifest: Json) -> list[str]:
    """Those that a fit's folder was begun with. A newer one would change its answer."""
    return list(manifest.get("families", ("pca", "pca_regression", "regression", "network")))


def family_of(name: str, facts: Json) -> str:
    """Of a stored model."""
    unnamed = "pca_regression" if name == PCA else "regression" if "penalty" in facts else "network"
    return str(facts.get("family", unnamed))


def summary(stored: Json) -> Json:
    """With every key of today's."""
    task = stored.get("task")
    labels = {PCA: "PCA", BEST: "dimscan"}
    if task:
        labels[LINEAR] = "Logistic" if task["classes"] else "Linear"
    elif stored["chosen"].get("nested") not in (None, PCA):
        labels[NESTED] = "Nested"
    if "depths" in stored:
        labels[VAE] = "VAE, all depths"
    distortion = _CLASSES if task and task["classes"] else _SQUARED
    absent: Json = {"curve_labels": labels, "distortion": distortion, "findings": []}
    absent |= {"folds": None, "repeats": None, "weighted_by_area": False}
    absent |= {"unfinished": False, "column_sets": [], "forced_columns": [], "repeatability": {}}
    absent |= {"outlier_rows": [], "caveats": [], "holes": None, "signal": None, "empty_rows": 0}
    reading = stored["reading"]
    kept = bool(stored.get("holes")) or reading.get("options", {}).get("missing") == "keep"
    absent |= {"tolerance": stored["settings"].get("tolerance")}
    return absent | stored | {"reading": {"keeps_holes": kept} | reading}
