"""Which model leads at each rank. Nothing here looks at a test error."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

import numpy as np

from dimscan.core.cache import StoredModel
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.curves import resized

# A baseline leads unless a rival beats it. A comparison has its own curve, and never leads.
Role = Literal["baseline", "rival", "comparison"]
VALIDATION = "validation_distortion"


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
    def leaders(self, board: "Leaderboard") -> Iterable[Candidate | None]:
        """At each K from 0. The first None ends them."""

    def floor_rank(self, board: "Leaderboard") -> int | None:
        """The rank whose error a tolerance is measured from, or None if that is from zero."""
        return None


class Leaderboard:
    """The models so far, of all methods. The `only` method, if one is named, leads throughout."""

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
                self._baselines |= dict.fromkeys(each.ranks, each)
        # By name: the order in which workers finish must not settle a tie.
        self._candidates, self._leaders = dict(sorted(self._candidates.items())), None

    def __getitem__(self, name: str) -> Candidate:
        return self._candidates[name]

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

    def baseline(self, rank: int) -> Candidate | None:
        return self._baselines.get(rank)

    def baseline_error(self, rank: int) -> float:
        return self._baselines[rank].at(rank) if rank in self._baselines else np.nan

    @property
    def leaders(self) -> list[Candidate]:
        """The one at each K from 0."""
        if self._leaders is None and self.only:
            self._leaders = self.models_of(self.only)
        if self._leaders is None:
            found = iter(self.rule.leaders(self))
            self._leaders = list(iter(lambda: next(found, None), None))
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

    def least(self, candidates: Iterable[Candidate], rank: int) -> Candidate | None:
        """The sound one of these with the least validation error."""
        sound = (each for each in candidates if self.is_sound(each, rank))
        return min(sound, key=lambda each: each.at(rank), default=None)


def along(models: Sequence[Candidate | None], measurement: str = VALIDATION) -> FloatArray:
    """The K-th model's measurement at rank K, or NaN where there is no model."""
    return np.array([each.at(k, measurement) if each else np.nan for k, each in enumerate(models)])
