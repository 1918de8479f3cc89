"""Own columns, each without what any given columns and the kept ones before it predict.

Kept columns can be almost equal, as neighbouring wavelengths are. To move one and hold the others
would then ask the decoder about rows that cannot exist.
"""

from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import numpy as np

from dimscan.models.base import Model, RowMap
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import FloatArray, unit_columns

_JITTER = 1e-10  # of a variance, for columns that depend on each other exactly


class Adjusted(NamedTuple):
    """Codes of which each can move without the others, and the codec that decodes those."""

    codec: Codec
    codes: FloatArray
    # (rank, rank), upper triangular: how far each own column moves with each of these codes.
    slopes: FloatArray | None = None


@dataclass(frozen=True, kw_only=True)
class _OfAdjusted(Model):
    slopes_on_codes: FloatArray
    constants: RowMap = field(repr=False)  # of the given columns
    ends: FloatArray  # (2, rank): a logarithm, for one, has no value far beyond those

    def _own(self, codes: FloatArray) -> tuple[FloatArray, FloatArray]:
        own, given = self.given.split(codes)
        leading = slice(own.shape[1])
        own = own @ self.slopes_on_codes[leading, leading] + self.constants(given)[:, leading]
        return np.clip(own, *self.ends[:, leading]), given


def adjusted(codec: Codec, codes: FloatArray) -> Adjusted:
    """Each column keeps its mean. A level or an angle has nothing to subtract, and stays as it is.

    Other kinds of variable need none of this.
    """
    if (kept := codec.kept_features) is None:
        return Adjusted(codec, codes)
    scaler, (own, given) = codec.scaler, codec.model.given.split(codes)
    transforms = scaler.transforms
    is_amount = transforms.trait("has_range", len(scaler.low))[kept] | transforms.is_relative

    def effect(given: FloatArray) -> FloatArray:
        if not codec.given:
            return np.zeros((1, codec.rank))
        inputs = codec.given.effects.restored(np.zeros((len(given), scaler.varying.sum())), given)
        return np.asarray(codec.model.encoder.encode(inputs, codec.rank) * is_amount)

    left = own - effect(given)
    unit, sizes = unit_columns(left) * is_amount, np.std(left, axis=0)
    sizes[sizes == 0] = 1
    factor = np.linalg.cholesky(unit.T @ unit + _JITTER * np.eye(codec.rank)).T * sizes
    slopes = factor / np.diag(factor)[:, None]
    mean = own.mean(axis=0) * is_amount
    constants = left.mean(axis=0) * is_amount - mean @ slopes
    model = _OfAdjusted(
        **{each.name: getattr(codec.model, each.name) for each in fields(Model)},
        slopes_on_codes=slopes,
        constants=lambda given: effect(given) + constants,
        ends=np.stack([own.min(axis=0), own.max(axis=0)]),
    )
    found = np.linalg.solve(slopes.T, (left - constants).T).T
    return Adjusted(replace(codec, model=model), codec.model.given.joined(found, given), slopes)
