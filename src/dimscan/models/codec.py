"""One model at one rank, between the input's units and the variables."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from dimscan.arrays import FloatArray, row_slices
from dimscan.data.scaling import Scaler
from dimscan.models.variables import Model, squares


@dataclass(frozen=True)
class Codec:
    """Scale, project, and pass through a network. PCA has no network, and a scan no projection.

    A row with a missing value comes out as a row of NaN.
    """

    rank: int
    scaler: Scaler
    axes: FloatArray | None  # (inputs, varying features)
    model: Model | None

    def encode(self, values: FloatArray) -> FloatArray:
        """(rows, features) to (rows, rank)."""
        return _by_blocks(
            lambda block: self.encode_scaled(self.scaler.apply(block)), values, self.rank
        )

    def decode(self, codes: FloatArray) -> FloatArray:
        """(rows, rank) to (rows, features)."""
        features = len(self.scaler.low)
        return _by_blocks(
            lambda block: self.scaler.undo(self.decode_scaled(block)), codes, features
        )

    def errors(self, values: FloatArray, codes: FloatArray) -> FloatArray:
        """Each row's ‖x − x̂‖² in scaled units, (rows, 1), given its codes."""

        def of(block: FloatArray) -> FloatArray:
            rows, own = np.split(block, [values.shape[1]], axis=1)
            return squares(self.scaler.apply(rows) - self.decode_scaled(own))[:, None]

        return _by_blocks(of, np.hstack([values, codes]), 1)

    @property
    def head(self) -> "Codec":
        """The network's own variables alone. PCA has none."""
        if self.model is not None:
            return replace(self, rank=min(self.rank, self.model.own))
        return replace(self, rank=0, axes=self.tail[0][:0])

    @property
    def tail(self) -> tuple[FloatArray, FloatArray]:
        """Orthonormal axes, and scales: each variable after the head adds its code times both."""
        if self.model is None:
            assert self.axes is not None
            return self.axes, np.ones(self.rank)
        further = max(0, self.rank - self.model.own)
        axes, scale = self.model.residual_axes[:further], self.model.residual_scale[:further]
        return axes if self.axes is None else axes @ self.axes, scale

    def encode_scaled(self, scaled: FloatArray) -> FloatArray:
        inputs = scaled if self.axes is None else scaled @ self.axes.T
        return inputs if self.model is None else self.model.encode(inputs, self.rank)

    def decode_scaled(self, codes: FloatArray) -> FloatArray:
        inputs = codes if self.model is None else self.model.decode(codes)
        return inputs if self.axes is None else inputs @ self.axes


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes longer than encoding a block."""
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """On matrices this small, threads only wait for one another, and for long on a busy machine."""
    limit: AbstractContextManager[Any] = _libraries().limit(limits=1, user_api="blas")
    return limit


def _by_blocks(
    function: Callable[[FloatArray], FloatArray], rows: FloatArray, columns: int
) -> FloatArray:
    results = np.full((len(rows), columns), np.nan)
    with one_thread():
        for block in row_slices(max(rows, results, key=np.size)):
            complete = ~np.isnan(rows[block]).any(axis=1)
            results[block][complete] = function(rows[block][complete])
    return results
