"""Which model leads at each rank, by its validation errors. docs/fit.md explains the rules."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

import numpy as np

from dimscan.columns.distortion import LEAST_GAIN
from dimscan.core.cache import StoredModel
from dimscan.core.folding import MOST_KEPT_GAIN, MOST_TORN
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.curves import resized
from dimscan.numerics.intervals import is_clearly_lower

# A baseline leads unless a rival beats it. A comparison has its own curve, and never leads.
Role = Literal["baseline", "rival", "comparison"]
VALIDATION = "validation_distortion"

_CLEAR = 2.0  # standard errors, over the validation units
# A target of pure noise passes both in 4% to 9% of fits, on 40 rows.
_LARGE, _LUCKY_UNITS = 0.9, 5


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trained model with its measurements. One that diverged has none."""

    name: str
    method: str
    role: Role
    ranks: Sequence[int]  # that it was trained for; a linear tail may serve more
    stored: StoredModel
    nested: bool = False  # whether it was trained for all ranks at once
    complexity: int = 1  # it leads in place of a rival of less only by clearly beating it

    def at(self, rank: int, measurement: str = VALIDATION) -> float:
        """NaN where it has no such rank, or no such measurement."""
        values = self.stored.measurements.get(measurement, ())
        return float(values[rank]) if rank < len(values) else np.nan

    def measured(self, length: int, measurement: str = VALIDATION) -> FloatArray:
        """The same, for each K below `length`."""
        return resized(self.stored.measurements.get(measurement, np.zeros(0)), length)


class SelectionRule(ABC):
    """What it takes to replace the baseline."""

    @abstractmethod
    def beats_baseline(self, board: "Leaderboard", rival: Candidate, rank: int) -> bool: ...

    @abstractmethod
    def is_folded(self, board: "Leaderboard", rival: Candidate, rank: int) -> bool:
        """Whether it gains on the baseline by filling space."""

    @abstractmethod
    def leaders(self, board: "Leaderboard") -> Iterable[Candidate]:
        """At each K from 0."""

    def floor_rank(self, board: "Leaderboard") -> int | None:
        """The rank whose error a tolerance is measured from, or None if that is from zero."""
        return None


class Leaderboard:
    """The models so far, of all methods. The `only` method, once it has any, leads throughout."""

    def __init__(
        self, rule: SelectionRule, candidates: Iterable[Candidate] = (), only: str | None = None
    ) -> None:
        self.rule, self.only = rule, only
        self._candidates: dict[str, Candidate] = {}
        self._baselines: dict[int, Candidate] = {}
        self._leaders: list[Candidate] | None = None
        self.add(candidates)

    def add(self, candidates: Iterable[Candidate]) -> None:
        for each in candidates:
            if each.name in self._candidates:  # one would be stored and loaded as the other
                raise ValueError(f"two jobs are named {each.name}")
            self._candidates[each.name] = each
            if each.role == "baseline":
                self._baselines |= dict.fromkeys(range(each.ranks[0], each.ranks[-1] + 1), each)
        # By name: the order in which workers finish must not settle a tie.
        self._candidates, self._leaders = dict(sorted(self._candidates.items())), None

    def __getitem__(self, name: str) -> Candidate:
        return self._candidates[name]

    def __contains__(self, name: str) -> bool:
        return name in self._candidates

    @property
    def candidates(self) -> list[Candidate]:
        return list(self._candidates.values())

    def of_method(self, method: str) -> list[Candidate]:
        return [each for each in self.candidates if each.method == method]

    def leaders_of(self, method: str) -> list[Candidate]:
        """The one at each K from 0, if that method were the baselines' only rival."""
        kept = (c for c in self.candidates if c.role == "baseline" or c.method == method)
        return Leaderboard(self.rule, kept).leaders

    def models_of(self, method: str) -> list[Candidate]:
        """Its best at each K for as long as it has one. At 0 that is the baseline."""
        own, ranks = self.of_method(method), count(1)
        return [self._baselines[0], *iter(lambda: self.least(own, next(ranks)), None)]

    @property
    def rivals(self) -> list[Candidate]:
        """Those that did not diverge."""
        return [c for c in self.candidates if c.role == "rival" and c.stored.measurements]

    @property
    def baselines(self) -> list[Candidate]:
        """The one at each K from 0."""
        return [self._baselines[rank] for rank in range(len(self._baselines))]

    def baseline_error(self, rank: int) -> float:
        return self._baselines[rank].at(rank) if rank in self._baselines else np.nan

    @property
    def leaders(self) -> list[Candidate]:
        """The one at each K from 0."""
        if self._leaders is None:
            own = self.models_of(self.only) if self.only else []
            self._leaders = own if own[1:] else [*self.rule.leaders(self)]
        return self._leaders

    @property
    def errors(self) -> FloatArray:
        """The leaders' validation errors."""
        return along(self.leaders)

    @property
    def test_d0(self) -> float:
        """The test rows' error with no variable, over V. No choice depends on it."""
        return self._baselines[0].at(0, "distortion")

    @property
    def floor_rank(self) -> int | None:
        return self.rule.floor_rank(self)

    def is_folded(self, candidate: Candidate, rank: int) -> bool:
        return candidate.role != "baseline" and self.rule.is_folded(self, candidate, rank)

    def beats_baseline(self, candidate: Candidate, rank: int) -> bool:
        return self.rule.beats_baseline(self, candidate, rank)

    def is_sound(self, candidate: Candidate, rank: int) -> bool:
        """Whether it serves this rank, and does not fill space there."""
        return not np.isnan(candidate.at(rank)) and not self.is_folded(candidate, rank)

    def ever_wins(self, rival: Candidate) -> bool:
        """Whether it soundly beats the baseline at some rank."""
        ranks = range(len(self._baselines))
        return any(self.is_sound(rival, k) and self.beats_baseline(rival, k) for k in ranks)

    def least(self, candidates: Iterable[Candidate], rank: int) -> Candidate | None:
        """The sound one of these with the least validation error."""
        sound = (each for each in candidates if self.is_sound(each, rank))
        return min(sound, key=lambda each: each.at(rank), default=None)


def along(models: Sequence[Candidate | None], measurement: str = VALIDATION) -> FloatArray:
    """The K-th model's measurement at rank K, or NaN where there is no model."""
    return np.array([each.at(k, measurement) if each else np.nan for k, each in enumerate(models)])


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
        """A gain that could be luck is too slight to tell what share of it a shuffle keeps."""
        if rival.at(rank, "torn") > MOST_TORN:
            return rival.at(rank) < board.baseline_error(rank)
        return _fills_space(rival, rank, MOST_TORN) and self.beats_baseline(board, rival, rank)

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

    def __init__(self, validation_rows: int, wanted_rank: int = 0) -> None:
        self._rows, self._wanted = validation_rows, wanted_rank

    def beats_baseline(self, board: Leaderboard, rival: Candidate, rank: int) -> bool:
        linear = board.baselines[: rank + 1]
        best = int(along(linear).argmin())
        return _gains((rival, rank), (linear[best], best), self.clear)

    def is_folded(self, board: Leaderboard, rival: Candidate, rank: int) -> bool:
        return _fills_space(rival, rank, self.most_torn) and board.beats_baseline(rival, rank)

    def leaders(self, board: Leaderboard) -> list[Candidate]:
        """A linear encoder under a curved head can use more variables than the baseline has.

        Where the encoder may be curved, such ranks count only as far as they lower the error.
        """
        rivals, baselines = board.rivals, dict(enumerate(board.baselines))
        found, least = [baselines[0]], [baselines[0]]
        for rank in count(1):
            baseline, best = baselines.get(rank), _best_by_complexity(board, rivals, rank)
            winners = [c for c in best if baseline is None or board.beats_baseline(c, rank)]
            if not (leader := _simplest(winners, rank) or baseline):
                break
            found.append(leader)
            least.append(min([leader, *winners], key=lambda each: each.at(rank)))
        # A simpler model must not cost a variable, by falling short where another is as good.
        champion = found[top := int(along(found).argmin())], top
        for rank in range(1, top):
            falls_short = _gains(champion, (found[rank], rank), self.as_good)
            if falls_short and not _gains(champion, (least[rank], rank), self.as_good):
                found[rank] = least[rank]
        reach = max((each.ranks[-1] for each in rivals if each.complexity), default=len(found))
        last = max(reach, self._wanted, len(baselines) - 1, int(along(found).argmin()))
        return found[: last + 1]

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
        # Few units make any gain unsure, but luck seldom gives one so large.
        units = len(null[0].stored.measurements["validation_by_unit"][0])
        large = errors[champion[1]] < min(_LARGE, units / (units + _LUCKY_UNITS)) * errors[0]
        if slight or not (large or _gains(champion, null, self.clear)):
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


def _gains(one: tuple[Candidate, int], rival: tuple[Candidate, int], margin: float) -> bool:
    """Each is a model with a rank. The `margin` is in standard errors."""
    own, other = (each.stored.measurements["validation_by_unit"][k] for each, k in (one, rival))
    return is_clearly_lower(own, other, margin)
