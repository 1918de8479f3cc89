"""How much of an answer is owed to the seed of its training."""

from collections.abc import Sequence

import numpy as np

from dimscan.core.summary import Summary
from dimscan.core.summary_parts import Agreement, Counts, Repeats
from dimscan.methods.registry import load_codec
from dimscan.numerics.arrays import FloatArray, block_rows
from dimscan.numerics.repeatability import agreement
from dimscan.numerics.rows import Rows
from dimscan.store.folder import RunFolder
from dimscan.store.strict_json import plain


def compared(summary: Summary, runs: Sequence[tuple[Summary, RunFolder]], test: Rows) -> Repeats:
    """Trainings on one split, of which the first is the run's own. `summary` is its final form."""
    rows = test.sample(block_rows(test.values.shape[1]), np.random.default_rng(0))
    basis = runs[0][1].read_basis()  # the split is shared, and so are its scaling and its PCA

    def codes(run: Summary, folder: RunFolder, rank: int) -> FloatArray:
        codec = load_codec(folder, basis, str(run.best.models[rank]), rank)
        return codec.encode_scaled(rows.values)

    variables = []
    for rank in summary.ranks_of_note:
        own, *others = (codes(*run, rank) for run in runs)
        least = plain(np.min([agreement(own, other, rows.weights) for other in others], axis=0))
        variables.append(Agreement(rank=rank, correlation=least[0], span=least[1]))
    return Repeats(
        seeds=[int(run.settings.seed) for run, _ in runs],
        curves=[plain(run.best.errors) for run, _ in runs],
        effective_dimension=[
            Counts(tolerance=tolerance, best=[run.best.count(tolerance) for run, _ in runs])
            for tolerance in summary.listed_tolerances
        ],
        variables=variables,
    )
