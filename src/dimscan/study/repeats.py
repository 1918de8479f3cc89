"""How much of an answer is owed to the seed of its training."""

from collections.abc import Sequence

import numpy as np

from dimscan.data.rows import Rows
from dimscan.stats.agreement import agreement
from dimscan.store.folder import RunFolder
from dimscan.store.summary_dict import Summary, plain, ranks_of_note
from dimscan.util.arrays import FloatArray, block_rows


def compared(summary: Summary, runs: Sequence[tuple[Summary, RunFolder]], test: Rows) -> Summary:
    """Trainings on one split, of which the first is the run's own. `summary` is its final form."""
    rows = test.sample(block_rows(test.values.shape[1]), np.random.default_rng(0))
    basis = runs[0][1].read_basis()  # the split is shared, and so are its scaling and its PCA

    def codes(run: Summary, folder: RunFolder, rank: int) -> FloatArray:
        return folder.read_codec(basis, run["chosen"]["best"][rank], rank).encode_scaled(
            rows.values
        )

    variables = []
    for rank in ranks_of_note(summary):
        own, *others = (codes(*run, rank) for run in runs)
        correlation, span = np.min(
            [agreement(own, other, rows.weights) for other in others], axis=0
        )
        variables.append({"rank": rank, "correlation": correlation, "span": span})
    tables = zip(*(run["effective_dimension"] for run, _ in runs), strict=True)
    repeats: Summary = plain(
        {
            "seeds": [run["settings"]["seed"] for run, _ in runs],
            "curves": [run["curves"]["best"] for run, _ in runs],
            "effective_dimension": [
                {"tolerance": each[0]["tolerance"], "best": [row["best"] for row in each]}
                for each in tables
            ],
            "variables": variables,
        }
    )
    return repeats
