"""One model at one rank, between the input's units and the variables."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dimscan.data.scaling import Scaler
from dimscan.data.targets import Targets
from dimscan.models.distortion import Distortion, squares
from dimscan.models.variables import Model
from dimscan.util.arrays import FloatArray, row_slices
from dimscan.util.threads import one_thread


@dataclass(frozen=True)
class Codec:
    """Scale, project, and pass through a network. PCA has no network, and a scan no projection.

    With `targets`, it decodes to those in place of the features. A row with a missing value comes
    out as a row of NaN.
    """

    rank: int
    scaler: Scaler
    axes: FloatArray | None  # (inputs, varying features)
    model: Model | None
    targets: Targets | None = None

    @property
    def output_scaler(self) -> Scaler:
        return self.targets.scaler if self.targets else self.scaler

    @property
    def distortion(self) -> Distortion:
        return Distortion(self.targets.prior if self.targets else None)

    @property
    def output_axes(self) -> FloatArray | None:
        """What the network's outputs are scores on. Targets are never projected."""
        return None if self.targets else self.axes

    def encode(self, values: FloatArray) -> FloatArray:
        """(rows, features) to (rows, rank)."""
        return _by_blocks(
            lambda block: self.encode_scaled(self.scaler.apply(block)), values, self.rank
        )

    def decode(self, codes: FloatArray) -> FloatArray:
        """(rows, rank) to (rows, features), or to targets or probabilities."""
        return _by_blocks(self._decoded, codes, len(self.output_scaler.low))

    def predict(self, values: FloatArray) -> FloatArray:
        """Both halves in one, which even with no variable tells which rows are incomplete."""
        return _by_blocks(
            lambda block: self._decoded(self.encode_scaled(self.scaler.apply(block))),
            values,
            len(self.output_scaler.low),
        )

    def _decoded(self, codes: FloatArray) -> FloatArray:
        return self.output_scaler.undo(self.decode_scaled(codes))

    def misses(self, scaled: FloatArray, codes: FloatArray) -> FloatArray:
        """(rows, scaled outputs): the distortion of these rows, column by column."""
        outputs = self._outputs(codes)
        return self.distortion.misses(scaled[:, -outputs.shape[1] :], outputs)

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
        return axes if self.output_axes is None else axes @ self.output_axes, scale

    def projected(self, scaled: FloatArray) -> FloatArray:
        """What the network reads. Any targets after the features are left out."""
        return scaled if self.axes is None else scaled[:, : self.axes.shape[1]] @ self.axes.T

    def encode_scaled(self, scaled: FloatArray) -> FloatArray:
        inputs = self.projected(scaled)
        return inputs if self.model is None else self.model.encode(inputs, self.rank)

    def decode_scaled(self, codes: FloatArray) -> FloatArray:
        return self.distortion.expected(self._outputs(codes))

    def _outputs(self, codes: FloatArray) -> FloatArray:
        outputs = codes if self.model is None else self.model.decode(codes)
        return outputs if self.output_axes is None else outputs @ self.output_axes


def _by_blocks(
    function: Callable[[FloatArray], FloatArray], rows: FloatArray, columns: int
) -> FloatArray:
    results = np.full((len(rows), columns), np.nan)
    with one_thread():
        for block in row_slices(max(rows, results, key=np.size)):
            complete = ~np.isnan(rows[block]).any(axis=1)
            results[block][complete] = function(rows[block][complete])
    return results
