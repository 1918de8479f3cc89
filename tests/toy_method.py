"""A method that dimscan does not have, with its own model."""

from dataclasses import dataclass

import numpy as np

from dimscan.core.method import InProcessMethod, Job
from dimscan.models.base import Model, Pair


@dataclass(frozen=True)
class Cubic(Pair):
    """One variable, which is an input, and a cubic in it for each output."""

    column: int
    coefficients: np.ndarray

    def encode(self, inputs, rank):
        return inputs[:, [self.column]]

    def decode(self, codes):
        return codes ** np.arange(4) @ self.coefficients

    def to_arrays(self):
        return {"column": np.array(self.column), "coefficients": self.coefficients}


class CubicMethod(InProcessMethod):
    name, label = "cubic", "Cubic in a column"

    def rounds(self):
        yield [Job(f"cubic{column}", [1]) for column in range(self.problem.inputs)]

    def train(self, job):
        column, values = int(job.name.removeprefix("cubic")), self.problem.parts.train.values
        powers = values[:, [column]] ** np.arange(4)
        return Model.of(Cubic(column, np.linalg.lstsq(powers, self.problem.observed(values))[0]))

    @classmethod
    def load(cls, stored, basis):
        return Model.of(Cubic(int(stored.weights["column"]), stored.weights["coefficients"]))
