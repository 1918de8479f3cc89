"""The given columns in the input's terms, and own columns without their effect."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace

import numpy as np

from dimscan.core.excerpt import Column
from dimscan.models.base import Model, RowMap
from dimscan.models.codec import Codec
from dimscan.models.given import Given
from dimscan.numerics.arrays import FloatArray


@dataclass(frozen=True, kw_only=True)
class _OfAdjusted(Model):
    """It decodes own columns from which the effect of the given ones was taken."""

    effect: RowMap = field(repr=False)
    ends: FloatArray  # (2, rank): a logarithm, for one, has no value far beyond those

    def _own(self, codes: FloatArray) -> tuple[FloatArray, FloatArray]:
        own, given = self.given.split(codes)
        leading = slice(own.shape[1])
        return np.clip(own + self.effect(given)[:, leading], *self.ends[:, leading]), given


def adjusted(codec: Codec, codes: FloatArray) -> tuple[Codec, FloatArray]:
    """With codes that do not follow the given columns, so that each can move without the other.

    Only own columns need this. A level or an angle has no effect to subtract, and stays as it is.
    """
    if not codec.given or (kept := codec.kept_features) is None:
        return codec, codes
    effects, scaler = codec.given.effects, codec.scaler
    (own, given), transforms = effects.split(codes), scaler.transforms
    is_amount = transforms.trait("has_range", len(scaler.low))[kept] | transforms.is_relative

    def expected(given: FloatArray) -> FloatArray:
        inputs = effects.restored(np.zeros((len(given), scaler.varying.sum())), given)
        return codec.model.encoder.encode(inputs, codec.rank)

    mean = expected(given).mean(axis=0)
    model = _OfAdjusted(
        **{each.name: getattr(codec.model, each.name) for each in fields(Model)},
        effect=lambda given: (expected(given) - mean) * is_amount,
        ends=np.stack([own.min(axis=0), own.max(axis=0)]),
    )
    return replace(codec, model=model), effects.joined(own - model.effect(given), given)


def given_columns(given: Given, expanded: FloatArray) -> Iterator[Column]:
    """In the input's units, or as its levels."""
    labels = {each.column: each.levels.labels for each in given.scaler.transforms.categories}
    for at, (name, values) in enumerate(zip(given.names, given.undo(expanded).T, strict=True)):
        if at in labels:
            yield Column(name, [str(labels[at][int(each)]) for each in values], None)
        else:
            yield Column(name, [f"{each:z.6g}" for each in values], values.tolist())
