"""Which networks a reconstruction trains next: it searches for each tolerance's rank."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dimscan.evaluation.leaderboard import Candidate, along
from dimscan.evaluation.rules import best_nested, winning_errors
from dimscan.families.network.budgets import Polish, Shape
from dimscan.families.network.jobs import FROM_PCA, RANDOM, UNROLLED, NetworkJob
from dimscan.families.network.plan import EARLY, STARTS, Plan
from dimscan.stats.curves import noise_onset

_USUAL_GAIN = 0.6  # a probe's error over the nested model's, until one has been measured
_MOST_UNROLLED = 6  # Isomap's 1,500 rows are too sparse for a map of more dimensions
_HOPELESS = 25  # more training or another start seldom gains more than this factor
_THIN_MARGIN = 2  # a rank that meets a tolerance by less than this may miss it on other rows
_NEAR_FLOOR = 1.1  # an error within this factor of the floor is as good as the floor
_CLIFF = 10  # one variable that divides the error by this has completed a manifold
_NEAR_SIGNAL = 0.05  # of what the signal count's model saves
_FEWEST_STEPS = 200  # twice the warm-up
_WORTH_CONTINUING = 0.98  # the last round must have lowered the error to this share
_MOST_STRETCH = 3  # how much longer a round's jobs get when there are fewer than it allows


@dataclass(frozen=True)
class ReconstructionPlan(Plan):
    features: int
    signal_count: Callable[[], int | None] | None = None  # no single rank above it is trained

    @property
    def widest_round(self) -> int:
        return max(
            len(self.tolerances) + bool(self.signal_count),
            2,
            *(each.fits for each in self.budget.polish),
        )

    @property
    def cost(self) -> float:
        budget, usual = self.budget, self._shape().cost
        search = usual * (2 * budget.nested_steps + budget.probes * budget.probe_steps)
        return search + sum(p.fits * p.steps * self._shape(p.large).cost for p in budget.polish)

    def best_nested(self, networks: Sequence[Candidate]) -> Candidate | None:
        return best_nested(self.board, networks)

    def _rounds(self) -> Iterator[list[NetworkJob]]:
        shape, steps = self._shape(), self.budget.nested_steps
        yield [
            NetworkJob(f"{self.prefix}ordered_{start}", None, shape, steps, start)
            for start in (FROM_PCA, UNROLLED)
        ]
        left = self.budget.probes
        while jobs := self._probes()[:left]:
            left -= len(jobs)
            yield jobs
        for polish in self.budget.polish:
            yield self._polish(polish)

    def _frontiers(self) -> Iterator[tuple[float, int]]:
        """Each tolerance as an error, with the least rank that meets it, or one past the last.

        For one that is out of the networks' reach, the aim is the floor with the fewest variables.
        """
        errors = self.board.errors[: self.latents + 1]
        limits = [tolerance * errors[0] for tolerance in self.tolerances]
        if (count := self._count) is not None and errors[count] > min(limits):
            # In place of those in the noise: as good with fewer variables, or better with as many.
            errors, level = errors[: count + 1], errors[count]
            margin = min(_NEAR_SIGNAL * (errors[0] - level), (1 - _USUAL_GAIN) * level / 2)
            limits = [*(each for each in limits if each >= level), level + margin, level - margin]
        for limit in limits:
            if limit < _USUAL_GAIN * errors.min():
                limit = _NEAR_FLOOR * errors.min()
            within = errors <= limit
            yield limit, int(within.argmax()) if within.any() else len(errors)

    def _last_useful_rank(self) -> int:
        """The signal count; or where the error falls off a cliff, and then lies flat."""
        errors, last = self.board.errors, self.latents if self._count is None else self._count
        onset = noise_onset(errors, self.features)
        return min(last, onset) if onset and errors[onset] < errors[onset - 1] / _CLIFF else last

    @cached_property
    def _count(self) -> int | None:
        """Once the nested models are in, which may have found a curve that was taken for noise."""
        count = self.signal_count and self.signal_count()
        return None if count is None else min(count, self.latents)

    def _probes(self) -> list[NetworkJob]:
        """For each tolerance, the lowest rank that looks able to meet it; the likeliest first."""
        expected, last = self._expected_errors(), self._last_useful_rank()
        wishes = []  # (starts so far, error over the tolerance, rank)
        for limit, met in self._frontiers():
            failed = max((k for k in range(met) if self._at(k)), default=0)
            if untried := range(failed + 1, min(met, last + 1)):
                upper = untried[len(untried) // 2 :]  # no bolder than bisection
                rank = next((k for k in upper if expected[k] <= limit), untried[-1])
                wishes.append((0, expected[rank] / limit, rank))
            elif failed and failed <= last:
                tries = self._at(failed)
                least = np.fmin.reduce([each.at(failed) for each in tries])
                if len(tries) < (2 if least > _HOPELESS * limit else STARTS):
                    wishes.append((len(tries), np.nan_to_num(least / limit), failed))
        ranks = list(dict.fromkeys(rank for *_, rank in sorted(wishes)))
        # An odd job would leave one of two cores idle; it waits for the next round.
        ranks = ranks[: max(1, len(ranks) // 2 * 2)]
        return [self._fresh(rank, self._shape(), self.budget.probe_steps) for rank in ranks]

    def _polish(self, polish: Polish) -> list[NetworkJob]:
        """The ranks that miss a tolerance and those that only just meet one, the nearest first."""
        last, shape, leaders = (
            self._last_useful_rank(),
            self._shape(polish.large),
            self.board.leaders,
        )
        wishes = []
        for limit, met in self._frontiers():
            for rank, reach, weight in ((met - 1, _HOPELESS, 1.0), (met, _THIN_MARGIN, 1.5)):
                if rank <= last and leaders[rank].role == "rival" and self._gains(rank, shape):
                    distance = abs(np.log(leaders[rank].at(rank) / limit))
                    if distance < np.log(reach):
                        wishes.append((weight * distance, rank))
        ranks = list(dict.fromkeys(rank for _, rank in sorted(wishes)))[: polish.fits]
        stretch = min(_MOST_STRETCH, polish.fits // max(2, len(ranks) + len(ranks) % 2))
        return [self._further(rank, shape, stretch * polish.steps) for rank in ranks]

    def _tries(self, rank: int, shape: Shape) -> list[Candidate]:
        return [each for each in self._at(rank) if self._jobs[each.name].shape == shape]

    def _further(self, rank: int, shape: Shape, steps: int) -> NetworkJob:
        if parent := self.board.least(self._tries(rank, shape), rank):
            return self._continued(parent, rank, self._timely(rank, steps))
        return self._fresh(rank, shape, steps)

    def _fresh(self, rank: int, shape: Shape, steps: int) -> NetworkJob:
        """Each try at a rank starts another way."""
        tries, steps = len(self._tries(rank, shape)), self._timely(rank, steps)
        nested = self.best_nested(self._networks) if tries == 2 else None
        if nested and self._jobs[nested.name].shape == shape:
            return self._continued(nested, rank, steps)
        starts = (UNROLLED, FROM_PCA) if rank <= _MOST_UNROLLED else (FROM_PCA, RANDOM)
        start = starts[tries] if tries < len(starts) else RANDOM
        return NetworkJob(self._name(rank), rank, shape, steps, start)

    def _timely(self, rank: int, steps: int) -> int:
        """Fewer steps if the nearest fits overfitted, so that the rate decays in good time."""
        single = (each for each in self._networks if not each.nested)
        nearest = sorted(single, key=lambda each: abs(each.ranks[0] - rank))[:3]
        peaks = [(each.stored.facts["best_step"], self._jobs[each.name].steps) for each in nearest]
        early = [peak for peak, schedule in peaks if peak < EARLY * schedule]
        if 2 * len(early) <= len(peaks):
            return steps
        return min(steps, max(_FEWEST_STEPS, round(2 * float(np.median(early)))))

    def _expected_errors(self) -> list[float]:
        """What a probe may reach: the first round's error, times the nearest probe's gain."""
        nested = [winning_errors(self.board, each) for each in self._at(None)]
        before = np.fmin.reduce([along(self.board.baselines), *nested])
        gains = {
            rank: leader.at(rank) / before[rank]
            for rank, leader in enumerate(self.board.leaders)
            if leader.name in self._jobs and self._jobs[leader.name].rank == rank
        }

        def gain_near(rank: int) -> float:
            return gains[min(gains, key=lambda k: abs(k - rank))] if gains else _USUAL_GAIN

        return [error * gain_near(rank) for rank, error in enumerate(before)]

    def _gains(self, rank: int, shape: Shape) -> bool:
        """False once training a network of this shape further has stopped helping at this rank."""
        tries = {each.name: each for each in self._tries(rank, shape)}
        return all(
            self.board.is_sound(each, rank) and each.at(rank) <= _WORTH_CONTINUING * parent.at(rank)
            for each in tries.values()
            if (parent := tries.get(self._jobs[each.name].start))
        )
