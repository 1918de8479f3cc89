"""A trained model as a run keeps it. Workers import this, so it needs no table library."""

from typing import Any

import numpy as np

from dimscan.distortion.losses import Categorical
from dimscan.evaluation.evaluate import Measurements
from dimscan.evaluation.problem import Problem
from dimscan.models.base import Model
from dimscan.store.stored_model import StoredModel


def to_stored(
    model: Model | None,
    family: str,
    problem: Problem,
    facts: dict[str, Any],
    measurements: Measurements,
) -> StoredModel:
    """`model` is None if its training diverged."""
    facts = facts | {"family": family}
    if problem.reads_components:
        facts["inputs"] = problem.inputs
    arrays = model.to_arrays() if model else {}
    if arrays and isinstance(loss := problem.distortion.groups[0].loss, Categorical):
        arrays["prior"] = np.array(loss.prior)  # by which other programs know that it gives logits
    return StoredModel(facts, measurements, arrays)
