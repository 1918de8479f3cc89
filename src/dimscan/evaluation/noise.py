"""Where a reconstruction's signal ends, judged on validation errors under plain squared error."""

import numpy as np

from dimscan.evaluation.leaderboard import Leaderboard
from dimscan.stats.curves import noise_onset
from dimscan.util.arrays import FloatArray

_CLIFF = 10  # one variable that divides the error by this has completed a manifold
_STRUCTURE = 3  # unless the next divides it by this: what was left was then no noise


def is_cliff(errors: FloatArray, rank: int) -> bool:
    return rank > 0 and bool(errors[rank] < errors[rank - 1] / _CLIFF)


def noise_after(board: Leaderboard, features: int) -> int | None:
    """After a cliff, this is judged on the leader's own residual.

    The best curve itself steps down wherever another model takes over, even within noise.
    """
    errors = board.errors
    following = np.append(errors[1:], 0)
    for rank, leader in enumerate(board.leaders):
        settles = following[rank] > errors[rank] / _STRUCTURE
        if leader.role == "rival" and is_cliff(errors, rank) and settles:
            own = np.append(errors[:rank], leader.measured(len(errors))[rank:])
            if noise_onset(own[np.isfinite(own)], features) == rank:
                return rank
    return noise_onset(errors, features)
