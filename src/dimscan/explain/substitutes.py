"""Which other columns would serve about as well in a kept one's place."""

from typing import NamedTuple

import numpy as np

from dimscan.core.basis import Basis
from dimscan.core.excerpt import Excerpt
from dimscan.methods.kernel.column_search import ColumnSearch, with_jitter
from dimscan.methods.kernel.ridge import SEARCHED_OUTPUTS, Budget, Sample
from dimscan.numerics.arrays import IntArray
from dimscan.numerics.threads import one_thread

ABOUT_AS_WELL = 1.1  # times the error
MOST_REPLACED = 12  # of the kept columns

_NEGLIGIBLE = 1e-6  # of the variance


class Substitute(NamedTuple):
    feature: int
    error_ratio: float  # the validation error with it, over that with the column that it replaces


def substitutes(kept: IntArray, basis: Basis, excerpt: Excerpt) -> list[list[Substitute]]:
    """For each leading kept feature, the best first. Each holds while the others are kept.

    A small decoder is fitted to each set, on the excerpt's training and validation rows.
    """
    inputs, rng = int(basis.scaler.varying.sum()), np.random.default_rng(0)
    sizes = Budget.of(int(np.sum(excerpt.parts == 0))).columns

    def sample(part: int, count: int) -> Sample:
        rows = excerpt.typical[excerpt.parts[excerpt.typical] == part]
        features, targets = np.split(excerpt.values[rows], [inputs], axis=1)
        outputs = targets if basis.targets else features @ basis.pca_axes[:SEARCHED_OUTPUTS].T
        whole = Sample(features, outputs.astype(np.float32), excerpt.weights[rows])
        return whole.at(np.arange(len(rows))).drawn(count, rng)

    train, checked = with_jitter(sample(0, sizes.rows), basis.scaler), sample(1, sizes.checked_rows)
    search = ColumnSearch(train, checked, basis.scaler, sizes.centres, bool(basis.targets))
    # What lies off the leading components is in every set's error, and no set changes it much.
    rest = 0.0 if basis.targets else float(basis.pca_weights[SEARCHED_OUTPUTS:].sum())
    floor, chosen = (rest / (1 - rest) + _NEGLIGIBLE) * search.variance, tuple(kept.tolist())

    def at(place: int) -> list[Substitute]:
        own = search.fit(chosen).error + floor
        found = [
            Substitute(other[place], (search.fit(other).error + floor) / own)
            for other in search.swaps(chosen, place)
        ]
        return sorted((s for s in found if s.error_ratio <= ABOUT_AS_WELL), key=lambda s: s[1])

    with one_thread():
        return [at(place) for place in range(min(len(chosen), MOST_REPLACED))]
