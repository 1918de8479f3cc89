"""Where a fit keeps each model as it ends. A job whose model is there is not trained again."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dimscan.core.data import Basis
from dimscan.core.excerpt import Excerpt
from dimscan.numerics.arrays import FloatArray
from dimscan.progress import Progress

REPEATABILITY = "repeatability"  # the one measurement that is by variable, and not by rank


@dataclass(frozen=True)
class StoredModel:
    """One that diverged has facts, but no measurements and no weights."""

    facts: dict[str, Any]  # its method, how the training ended, and what it cost
    measurements: dict[str, FloatArray]
    weights: dict[str, FloatArray]


def versions_of(models: Iterable[StoredModel]) -> list[dict[str, str]]:
    """Of the packages that trained them, each set once."""
    every = [each.facts["versions"] for each in models]
    return [each for place, each in enumerate(every) if each not in every[:place]]


class Cache:
    """In memory. A run folder is another, which lasts, and that is all that resuming takes."""

    def __init__(self) -> None:
        self._models: dict[str, StoredModel] = {}
        self._basis: Basis | None = None
        self._excerpt: Excerpt | None = None

    def __str__(self) -> str:
        return "This fit"

    def within(self, *names: str) -> "Cache":
        """For the models of a fold or a repeat."""
        return Cache()

    def write_model(self, name: str, model: StoredModel) -> None:
        # As a file has them, since the order in memory changes how a product is rounded.
        weights = {key: np.array(each, order="C") for key, each in model.weights.items()}
        self._models[name] = replace(model, weights=weights)

    def stored_model(self, name: str, progress: Progress | None = None) -> StoredModel | None:
        return self._models.get(name)

    def read_model(self, name: str) -> StoredModel:
        return self._models[name]

    def write_basis(self, basis: Basis) -> None:
        self._basis = basis

    def stored_basis(self) -> Basis | None:
        return self._basis

    def read_basis(self) -> Basis:
        assert self._basis
        return self._basis

    def write_excerpt(self, excerpt: Excerpt) -> None:
        self._excerpt = excerpt

    def stored_excerpt(self) -> Excerpt | None:
        return self._excerpt

    def has_excerpt(self) -> bool:
        return self._excerpt is not None

    def read_excerpt(self) -> Excerpt:
        assert self._excerpt
        return self._excerpt
