"""The rules by which a model replaces the linear baseline. docs/fit.md explains their limits."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from dimscan.columns.distortion import LEAST_GAIN
from dimscan.core.folding import MOST_TORN
from dimscan.core.leaderboard import Candidate, Leaderboard, SelectionRule, along
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.intervals import is_clearly_lower

MOST_KEPT_GAIN = 0.5

_CLEAR = 2.0  # standard errors, over the validation units


def _fills_space(rival: Candidate, rank: int, most_torn: float) -> bool:
    return rival.at(rank, "torn") > most_torn or rival.at(rank, "kept_gain") > MOST_KEPT_GAIN


class ReconstructionRule(SelectionRule):
    """At each rank, the simplest model that clearly beats PCA, and that none clearly beats."""

    # The best of many models would otherwise win by luck on a small validation set, and lose on
    # new rows. Of forty that are no better than PCA, one clears three standard errors about one
    # time in twenty.
    standard_errors = 3.0

    def __init__(self, least_gain: float = LEAST_GAIN) -> None:
        self.least_gain = least_gain

    def beats_baseline(self, board: Leaderboard, rival: Candidate, rank: int) -> bool:
        linear = board.baseline_error(rank)
        luck = self.standard_errors * rival.at(rank, "gain_uncertainty")
        return linear - rival.at(rank) > max(self.least_gain * linear, luck)

    def is_folded(self, board: Leaderboard, rival: Candidate, rank: int) -> bool:
        gains = rival.at(rank) < board.baseline_error(rank)
        return gains and _fills_space(rival, rank, MOST_TORN)

    def leaders(self, board: Leaderboard) -> Iterator[Candidate]:
        rivals = board.rivals
        for rank, baseline in enumerate(board.baselines):
            winners = [each for each in rivals if board.beats_baseline(each, rank)]
            yield _simplest(_best_by_complexity(board, winners, rank), rank) or baseline


class PredictionRule(SelectionRule):
    """At each rank, the model of least error, if it clearly beats the linear ones up to that rank.

    Margins are in standard errors of the ratio of two models' errors, over the validation units.
    """

    clear = _CLEAR  # for a model to replace the linear one, and for any to count as predicting
    as_good = 1.0  # fewer variables that lose no more than this are as good (Breiman et al. 1984)
    most_torn = 0.1

    def __init__(self, validation_rows: int) -> None:
        self._rows = validation_rows

    def beats_baseline(self, board: Leaderboard, rival: Candidate, rank: int) -> bool:
        linear = board.baselines[: rank + 1]
        best = int(along(linear).argmin())
        return _gains((rival, rank), (linear[best], best), self.clear)

    def is_folded(self, board: Leaderboard, rival: Candidate, rank: int) -> bool:
        return _fills_space(rival, rank, self.most_torn) and board.beats_baseline(rival, rank)

    def leaders(self, board: Leaderboard) -> Iterator[Candidate | None]:
        """A linear encoder under a curved head can use more variables than the baseline has.

        Where the encoder may be curved, such ranks count only as far as they lower the error.
        """
        rivals, found, least = board.rivals, [board.baselines[0]], [board.baselines[0]]
        for rank in count(1):
            baseline, best = board.baseline(rank), _best_by_complexity(board, rivals, rank)
            winners = [c for c in best if baseline is None or board.beats_baseline(c, rank)]
            if not (leader := _simplest(winners, rank) or baseline):
                break
            found.append(leader)
            least.append(min([leader, *winners], key=lambda each: each.at(rank)))
        # A simpler model must not cost a variable, by falling short where another is as good.
        champion = found[top := int(along(found).argmin())], top
        for rank in range(1, top):
            if not _gains(champion, (least[rank], rank), self.as_good) and _gains(
                champion, (found[rank], rank), self.as_good
            ):
                found[rank] = least[rank]
        reach = max((each.ranks[-1] for each in rivals if each.complexity), default=len(found))
        last = max(reach, len(board.baselines) - 1, int(along(found).argmin()))
        yield from found[: last + 1]

    def floor_rank(self, board: Leaderboard) -> int:
        """The fewest variables that are as good as any, or 0 if nothing is predicted."""
        eligible = [
            (each, rank)
            for rank, each in enumerate(board.leaders)
            if each.role != "rival" or board.beats_baseline(each, rank)
        ]
        errors, null = board.errors, eligible[0]
        champion = min(eligible, key=lambda each: errors[each[1]])
        # A model shrunk to almost nothing has almost no standard error, and so can pass by luck.
        # One that fits two standard errors' worth of signal saves at least this share.
        least_share = self.clear**2 / (self.clear**2 + self._rows)
        slight = errors[champion[1]] > (1 - least_share) * errors[0]
        if slight or not _gains(champion, null, self.clear):
            return 0
        return next(each[1] for each in eligible[1:] if not _gains(champion, each, self.as_good))


def _best_by_complexity(
    board: Leaderboard, rivals: Sequence[Candidate], rank: int
) -> list[Candidate]:
    """The one with the least error in each class of model, the simplest class first."""
    classes = sorted({each.complexity for each in rivals})
    best = (board.least((c for c in rivals if c.complexity == own), rank) for own in classes)
    return [each for each in best if each]


def _simplest(rising: Sequence[Candidate], rank: int) -> Candidate | None:
    """Each replaces the simpler leader before it only by clearly beating it."""
    leader = None
    for each in rising:
        if leader is None or (
            each.at(rank) < (1 - LEAST_GAIN) * leader.at(rank)
            and _gains((each, rank), (leader, rank), _CLEAR)
        ):
            leader = each
    return leader


def _gains(
    one: tuple[Candidate, int], rival: tuple[Candidate, int], standard_errors: float
) -> bool:
    own, other = (
        each.stored.measurements["validation_by_unit"][rank] for each, rank in (one, rival)
    )
    return is_clearly_lower(own, other, standard_errors)


def winning_errors(board: Leaderboard, rival: Candidate) -> FloatArray:
    """Its validation errors at the baseline's ranks, and NaN unless it soundly beats that."""
    errors = rival.measured(len(board.baselines))
    for rank in np.flatnonzero(np.isfinite(errors)).tolist():
        if board.is_folded(rival, rank) or not board.beats_baseline(rival, rank):
            errors[rank] = np.nan
    return errors
