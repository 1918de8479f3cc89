"""One model at one rank, between the input's units and the variables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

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
        return _by_blocks(lambda block: self._encode(self.scaler.apply(block)), values, self.rank)

    def decode(self, codes: FloatArray) -> FloatArray:
        """(rows, rank) to (rows, features)."""
        features = len(self.scaler.low)
        return _by_blocks(lambda block: self.scaler.undo(self._decode(block)), codes, features)

    def errors(self, values: FloatArray, codes: FloatArray) -> FloatArray:
        """Each row's ‖x − x̂‖² in scaled units, (rows, 1), given its codes."""

        def of(block: FloatArray) -> FloatArray:
            rows, own = np.split(block, [values.shape[1]], axis=1)
            return squares(self.scaler.apply(rows) - self._decode(own))[:, None]

        return _by_blocks(of, np.hstack([values, codes]), 1)

    def _encode(self, scaled: FloatArray) -> FloatArray:
        inputs = scaled if self.axes is None else scaled @ self.axes.T
        return inputs if self.model is None else self.model.encode(inputs, self.rank)

    def _decode(self, codes: FloatArray) -> FloatArray:
        inputs = codes if self.model is None else self.model.decode(codes)
        return inputs if self.axes is None else inputs @ self.axes


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes longer than encoding a block."""
    return ThreadpoolController()


def _by_blocks(
    function: Callable[[FloatArray], FloatArray], rows: FloatArray, columns: int
) -> FloatArray:
    results = np.full((len(rows), columns), np.nan)
    # On matrices this small, threads only wait for one another, and for long on a busy machine.
    with _libraries().limit(limits=1, user_api="blas"):
        for block in row_slices(max(rows, results, key=np.size)):
            complete = ~np.isnan(rows[block]).any(axis=1)
            results[block][complete] = function(rows[block][complete])
    return results
