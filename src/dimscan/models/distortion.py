"""A name that estimators pickled by release 51fe2b1 hold. `Codec` drops it as they open."""

from typing import NamedTuple

from dimscan.numerics.arrays import FloatArray


class Distortion(NamedTuple):
    prior: FloatArray | None = None
