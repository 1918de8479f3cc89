"""Holes filled from the rest of their row, so that any model can encode it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from dimscan.models.base import Model
from dimscan.models.kernel import linear_variables
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.numerics.gaussian import Gaussian


class Refinement(NamedTuple):
    """A curved model rebuilds the row, and what it misses in the row's own cells corrects that."""

    model: Model
    rank: int
    misses: Gaussian
    steps: int
    ends: FloatArray | None = None  # (2, columns), of the training rows; an old one has none

    def each_step(self, values: FloatArray, holes: BoolArray) -> Iterator[FloatArray]:
        """A wrong guess can lead the next farther out, so none strays past the first or `ends`."""
        low, high = (-np.inf, np.inf) if self.ends is None else self.ends
        bounds = np.minimum(values, low), np.maximum(values, high)
        for _ in range(self.steps):
            rebuilt = self.model.decode(self.model.encode(values, self.rank))
            guesses = np.clip(rebuilt + self.misses.filled(values - rebuilt, holes), *bounds)
            values = np.where(holes, guesses, values)
            yield values


@dataclass(frozen=True)
class Filler:
    """In scaled units."""

    start: "Gaussian | Filler"
    refinement: Refinement | None = None
    origin: FloatArray | float = 0.0  # of the rows that it is given, as those two see it

    @property
    def gaussian(self) -> Gaussian:
        """Its linear part."""
        found = self.start.gaussian if isinstance(self.start, Filler) else self.start
        return replace(found, mean=found.mean - self.origin)

    def filled(self, values: FloatArray, holes: BoolArray) -> FloatArray:
        """A copy in float64. It reads nothing of `values` in the holes."""
        result, (gappy,) = values.astype(np.float64), np.nonzero(holes.any(axis=1))
        given, holes = result[gappy], holes[gappy]
        found = self.start.filled(np.where(holes, 0, given + self.origin), holes)
        if self.refinement and gappy.size:
            *_, found = self.refinement.each_step(found, holes)
        result[gappy] = np.where(holes, found - self.origin, given)
        return result

    def to_arrays(self) -> dict[str, FloatArray]:
        """Of a run's own: a Gaussian, which linear variables may refine."""
        parts = {"start": vars(self.start)}
        if own := self.refinement:
            sizes = {"axes": own.model.input_axes, "rank": own.rank, "steps": own.steps}
            sizes |= {} if own.ends is None else {"ends": own.ends}
            parts |= {"misses": vars(own.misses), "model": own.model.to_arrays() | sizes}
        arrays = {f"{part}/{name}": each for part in parts for name, each in parts[part].items()}
        return arrays | {"origin": np.asarray(self.origin)}

    @classmethod
    def of(cls, arrays: Mapping[str, FloatArray]) -> Self:
        def part(name: str) -> dict[str, FloatArray]:
            return {key.split("/")[1]: each for key, each in arrays.items() if name + "/" in key}

        refinement = None
        if own := part("model"):
            model = linear_variables(own).on_components(own["axes"], rebuilds=True)
            misses = Gaussian(**part("misses"))
            rank, steps = int(own["rank"]), int(own["steps"])
            refinement = Refinement(model, rank, misses, steps, own.get("ends"))
        return cls(Gaussian(**part("start")), refinement, arrays["origin"])
