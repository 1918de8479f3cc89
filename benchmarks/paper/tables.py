"""Finished fits as text: all that the claims need, and neither rows of data nor weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common.tables import read_table, write_table
from dimscan.core.cache import Cache, StoredModel
from dimscan.errors import InputError
from dimscan.progress import Progress
from dimscan.scanning.observables import LinearReference

_COUNTS = ("steps", "best_step")
_OBJECTIVES = ("objective", "validation_objective")
_CURVES = ("distortion", "validation_distortion")  # from rank 0
_BY_RANK = ("mean_square", "variance", "log_variance", "rate", "local_gain")  # from rank 1
_PACKAGES = ("dimscan", "jax", "optax")
_SAME_DATA = 1e-4  # relative; another split moves the errors by per cents


class SweepTables(Cache):
    """`NAME-fits.csv` has a row for each fit, and `NAME-ranks.csv` one for each rank of each fit.

    The ranks are written first, so a fit that is listed is whole.
    """

    def __init__(self, folder: Path, name: str) -> None:
        super().__init__()
        self._paths = folder / f"{name}-ranks.csv", folder / f"{name}-fits.csv"
        ranks, fits = map(read_table, self._paths)
        self._fits = {row["fit"]: row for row in fits}
        self._ranks: dict[str, list[dict[str, Any]]] = {name: [] for name in self._fits}
        for row in ranks:
            self._ranks.get(row["fit"], []).append(row)

    def stored_model(self, name: str, progress: Progress | None = None) -> StoredModel | None:
        if (row := self._fits.get(name)) is None:
            return None
        facts = {
            "outcome": row["outcome"],
            **{count: int(row[count]) for count in _COUNTS},
            "seconds": np.nan,  # not kept: the pieces of one sweep may run on different machines
            "versions": {package: row[package] for package in _PACKAGES},
        }
        if row["outcome"] == "diverged":
            return StoredModel(facts, {}, {})
        ranks = self._ranks[name]
        measurements = {
            **{column: np.array(float(row[column])) for column in _OBJECTIVES},
            **{column: _column(ranks, column) for column in _CURVES},
            **{column: _column(ranks[1:], column) for column in _BY_RANK},
        }
        return StoredModel(facts, measurements, {})

    def write_model(self, name: str, model: StoredModel) -> None:
        facts, measured = model.facts, model.measurements
        self._fits[name] = {
            "fit": name,
            **{fact: facts[fact] for fact in ("outcome", *_COUNTS)},
            **{column: _text(measured[column]) if measured else "" for column in _OBJECTIVES},
            **{package: facts["versions"][package] for package in _PACKAGES},
        }
        self._ranks[name] = [
            {
                "fit": name,
                "rank": k,
                **{column: _text(measured[column][k]) for column in _CURVES},
                **{column: _text(measured[column][k - 1]) if k else "" for column in _BY_RANK},
            }
            for k in range(len(measured.get("distortion", ())))
        ]
        names = sorted(self._fits, key=lambda each: -float(each.partition("_T")[2]))
        if ranks := [row for each in names for row in self._ranks[each]]:
            write_table(self._paths[0], ranks)
        write_table(self._paths[1], [self._fits[each] for each in names])


def read_baseline(folder: Path) -> LinearReference | None:
    if not (rows := read_table(folder / "pca.csv")):
        return None
    variance, weights = float(rows[0]["total_variance"]), _column(rows[1:], "weight")
    curves = (_column(rows, column) for column in ("validation_distortion", "distortion"))
    return LinearReference(variance, weights, *curves)


def keep_baseline(folder: Path, baseline: LinearReference) -> None:
    """PCA's curve also marks the data and the split that the folder's fits belong to."""
    if (stored := read_baseline(folder)) is None:
        rows: list[Mapping[str, Any]] = [
            {
                "rank": k,
                "distortion": _text(baseline.test[k]),
                "validation_distortion": _text(baseline.validation[k]),
                "weight": _text(baseline.weights[k - 1]) if k else "",
                "total_variance": _text(baseline.variance),
            }
            for k in range(len(baseline.test))
        ]
        write_table(folder / "pca.csv", rows)
    elif len(stored.test) != len(baseline.test) or not np.allclose(
        stored.test, baseline.test, rtol=_SAME_DATA, atol=1e-10
    ):
        raise InputError(
            f"The fits in {folder} were measured on other data or another split, so new ones "
            "cannot join them. Name an empty folder with --tables."
        )


def _column(rows: list[dict[str, Any]], name: str) -> Any:
    return np.array([float(row[name]) for row in rows])


def _text(value: Any) -> str:
    return f"{float(value):.6g}"
