"""What a model is stored with, so that its variables can be aligned across given batches."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dimscan.core.problem import Problem
from dimscan.models.alignment import Alignment
from dimscan.models.base import Model
from dimscan.models.given import Given
from dimscan.numerics.arrays import FloatArray, with_ones
from dimscan.numerics.batches import Clusters, are_mixed, clusters_across
from dimscan.numerics.rows import draw
from dimscan.settings import FEWEST_TO_TRAIN

_ROWS, _ROWS_A_LEVEL, _MOST_ROWS = 4000, 200, 20_000
_COMPONENTS = 20  # in which rows are matched
_MOST_VARIABLES = 50


@dataclass(eq=False)
class Batches:
    """Rows are matched once, for all models."""

    problem: Problem
    given: Given | None

    def arrays(self, model: Model, rank: int) -> dict[str, Any]:
        """For a model that serves up to this rank. There are none if no batch stands apart."""
        if not (self.given and (clusters := self.clusters)):
            return {}
        rank = min(rank, _MOST_VARIABLES)
        codes = model.encode(self._rows, rank)[:, :rank]
        if are_mixed(codes, clusters.batches):  # a shift would only add noise
            return {}
        centres, shifts = clusters.regression(codes)
        presence = np.linalg.lstsq(with_ones(clusters.levels), np.log(clusters.sizes + 1))[0]
        return Alignment(self.given.levels, centres, shifts, presence, clusters.levels).to_arrays()

    @cached_property
    def clusters(self) -> Clusters | None:
        problem, given = self.problem, self.given
        if (
            not (given and given.levels.size)
            or problem.predicts
            or len(self._rows) < FEWEST_TO_TRAIN
        ):
            return None
        columns, axes = problem.given_in(self._rows), problem.pca.axes[:_COMPONENTS]
        levels, batches = np.unique(columns[:, given.levels], axis=0, return_inverse=True)
        alike = columns.copy()
        alike[:, given.levels] = 0
        points, raw = (
            problem.left(np.hstack([problem.observed(self._rows), each])) @ axes.T
            for each in (columns, alike)
        )
        return clusters_across(points, raw, batches.ravel(), levels.astype(np.float64))

    @cached_property
    def _rows(self) -> FloatArray:
        assert self.given
        (values, weights), rng = self.problem.parts.train, np.random.default_rng(0)
        count = int(np.clip(_ROWS_A_LEVEL * len(self.given.levels), _ROWS, _MOST_ROWS))
        return values.take(rng.permutation(draw(weights, count, rng)[0]), axis=0)
