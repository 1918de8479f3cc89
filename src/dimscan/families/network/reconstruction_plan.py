"""Which models a fit trains next.

Jobs come in rounds, and a round depends only on the validation results of the rounds before it.
So the answer is the same for any number of workers, and a resumed run retraces its steps.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dimscan.evaluation.leaderboard import Entry, Standings
from dimscan.families.network.budgets import FEWEST_TO_TRAIN, Budget, Polish, Shape, shape_for
from dimscan.families.network.jobs import EARLY, RANDOM, STARTS, UNROLLED, Job, name_of
from dimscan.stats.curves import noise_onset
from dimscan.store.stored_model import PCA

_USUAL_GAIN = 0.6  # a refinement's error over the ordered model's, until one has been measured
_MOST_UNROLLED = 6  # Isomap's 1,500 rows are too sparse for a map of more dimensions
_HOPELESS = 25  # more training or another start seldom gains more than this factor
_THIN_MARGIN = 2  # a rank that meets a tolerance by less than this may miss it on other rows
_NEAR_FLOOR = 1.1  # an error within this factor of the floor is as good as the floor
_FEWEST_STEPS = 200  # twice the warm-up
_WORTH_CONTINUING = 0.98  # the last round must have lowered the error to this share
_MOST_STRETCH = 3  # how much longer a round's jobs get when there are fewer than it allows


@dataclass(frozen=True)
class Plan:
    """First two ordered models, then a search by short probes, then polish."""

    budget: Budget
    tolerances: Sequence[float]
    rows: int  # for training
    features: int
    latents: int

    @property
    def widest_round(self) -> int:
        return max(len(self.tolerances), 2, *(each.fits for each in self.budget.polish))

    @property
    def cost(self) -> float:
        """Of the whole budget. Most data need less."""
        budget, usual = self.budget, self._shape().cost
        search = usual * (2 * budget.ordered_steps + budget.probes * budget.probe_steps)
        return search + sum(p.fits * p.steps * self._shape(p.large).cost for p in budget.polish)

    def rounds(self, standings: Callable[[], Standings]) -> Iterator[list[Job]]:
        """Each round must be in the standings before the next is asked for."""
        if self.rows < FEWEST_TO_TRAIN:
            return
        yield [
            Job(f"ordered_{start}", None, self._shape(), self.budget.ordered_steps, start)
            for start in (PCA, UNROLLED)
        ]
        left = self.budget.probes
        while jobs := self._probes(standings())[:left]:
            left -= len(jobs)
            yield jobs
        for polish in self.budget.polish:
            yield self._polish(standings(), polish)

    def _shape(self, large: bool = False) -> Shape:
        return shape_for(self.rows, self.latents, large)

    def _frontiers(self, standings: Standings) -> Iterator[tuple[float, int]]:
        """Each tolerance as an error, with the least rank that meets it, or one past the last.

        For one that is out of the networks' reach, the aim is the floor with the fewest variables.
        """
        errors = standings.errors[: self.latents + 1]
        for tolerance in self.tolerances:
            limit = tolerance * errors[0]
            if limit < _USUAL_GAIN * errors.min():
                limit = _NEAR_FLOOR * errors.min()
            within = errors <= limit
            yield limit, int(within.argmax()) if within.any() else len(errors)

    def _last_useful_rank(self, standings: Standings) -> int:
        """Where the error falls off a cliff and then lies flat, the rest is noise."""
        onset = noise_onset(standings.errors, self.features)
        return min(self.latents, onset) if onset and standings.is_cliff(onset) else self.latents

    def _probes(self, standings: Standings) -> list[Job]:
        """For each tolerance, the lowest rank that looks able to meet it; the likeliest first."""
        expected, last = _expected_errors(standings), self._last_useful_rank(standings)
        wishes = []  # (starts so far, error over the tolerance, rank)
        for limit, met in self._frontiers(standings):
            failed = max((k for k in range(met) if standings.at(k)), default=0)
            if untried := range(failed + 1, min(met, last + 1)):
                upper = untried[len(untried) // 2 :]  # no bolder than bisection
                rank = next((k for k in upper if expected[k] <= limit), untried[-1])
                wishes.append((0, expected[rank] / limit, rank))
            elif failed and failed <= last:
                tries = standings.at(failed)
                least = np.fmin.reduce([entry.errors[failed] for entry in tries])
                if len(tries) < (2 if least > _HOPELESS * limit else STARTS):
                    wishes.append((len(tries), np.nan_to_num(least / limit), failed))
        ranks = list(dict.fromkeys(rank for *_, rank in sorted(wishes)))
        # An odd job would leave one of two cores idle; it waits for the next round.
        ranks = ranks[: max(1, len(ranks) // 2 * 2)]
        return [self._fresh(standings, k, self._shape(), self.budget.probe_steps) for k in ranks]

    def _polish(self, standings: Standings, polish: Polish) -> list[Job]:
        """The ranks that miss a tolerance and those that only just meet one, the nearest first."""
        last, shape = self._last_useful_rank(standings), self._shape(polish.large)
        wishes = []
        for limit, met in self._frontiers(standings):
            for rank, reach, weight in ((met - 1, _HOPELESS, 1.0), (met, _THIN_MARGIN, 1.5)):
                if rank <= last and standings.leaders[rank] and _gains(standings, rank, shape):
                    distance = abs(np.log(standings.errors[rank] / limit))
                    if distance < np.log(reach):
                        wishes.append((weight * distance, rank))
        ranks = list(dict.fromkeys(rank for _, rank in sorted(wishes)))[: polish.fits]
        stretch = min(_MOST_STRETCH, polish.fits // max(2, len(ranks) + len(ranks) % 2))
        return [self._further(standings, k, shape, stretch * polish.steps) for k in ranks]

    def _further(self, standings: Standings, rank: int, shape: Shape, steps: int) -> Job:
        sound = [
            entry
            for entry in standings.at(rank)
            if entry.job.shape == shape and np.isfinite(entry.honest_errors[rank])
        ]
        if not sound:
            return self._fresh(standings, rank, shape, steps)
        return _from(standings, min(sound, key=lambda entry: entry.errors[rank]), rank, steps)

    def _fresh(self, standings: Standings, rank: int, shape: Shape, steps: int) -> Job:
        """Each try at a rank starts another way."""
        tries = sum(entry.job.shape == shape for entry in standings.at(rank))
        if tries == 2 and standings.ordered and standings.ordered.job.shape == shape:
            return _from(standings, standings.ordered, rank, steps)
        starts = (UNROLLED, PCA) if rank <= _MOST_UNROLLED else (PCA, RANDOM)
        start = starts[tries] if tries < len(starts) else RANDOM
        return Job(_name(standings, rank), rank, shape, _timely(standings, rank, steps), start)


def _from(standings: Standings, parent: Entry, rank: int, steps: int) -> Job:
    name, shape, steps = _name(standings, rank), parent.job.shape, _timely(standings, rank, steps)
    return Job(name, rank, shape, steps, parent.job.name, parent.fit.weights)


def _timely(standings: Standings, rank: int, steps: int) -> int:
    """Fewer steps if the nearest fits overfitted, so that the rate decays while it still gains."""
    nearest = sorted(standings.refined, key=lambda entry: abs(entry.job.ranks[0] - rank))[:3]
    peaks = [(entry.fit.facts["best_step"], entry.job.steps) for entry in nearest]
    early = [peak for peak, schedule in peaks if peak < EARLY * schedule]
    if 2 * len(early) <= len(peaks):
        return steps
    return min(steps, max(_FEWEST_STEPS, round(2 * float(np.median(early)))))


def _name(standings: Standings, rank: int) -> str:
    return name_of(rank, len(standings.at(rank)))


def _expected_errors(standings: Standings) -> list[float]:
    """What a probe may reach: the first round's error, times the nearest probe's gain on that."""
    ordered = [entry.winning_errors for entry in standings.entries if entry.job.rank is None]
    before = np.fmin.reduce([standings.pca, *ordered])
    gains = {
        rank: entry.errors[rank] / before[rank]
        for rank, entry in enumerate(standings.leaders)
        if entry and entry.job.rank == rank
    }

    def gain_near(rank: int) -> float:
        return gains[min(gains, key=lambda k: abs(k - rank))] if gains else _USUAL_GAIN

    return [error * gain_near(rank) for rank, error in enumerate(before)]


def _gains(standings: Standings, rank: int, shape: Shape) -> bool:
    """False once training a network of this shape further has stopped helping at this rank."""
    tries = {e.job.name: e for e in standings.at(rank) if e.job.shape == shape}
    return all(
        entry.honest_errors[rank] <= _WORTH_CONTINUING * tries[entry.job.start].errors[rank]
        for entry in tries.values()
        if entry.job.start in tries
    )
