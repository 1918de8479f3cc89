"""Which models a fit trains next.

Jobs come in rounds, and a round depends only on the validation results of the rounds before it.
So the answer is the same for any number of workers, and a resumed run retraces its steps.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dimscan.efforts import FEWEST_ROWS, Budget, Polish, Shape, shape_for
from dimscan.spectrum.curves import noise_onset
from dimscan.study.jobs import Job
from dimscan.study.standings import Entry, Standings

_USUAL_GAIN = 0.6  # a refinement's error over the ordered model's, until one has been measured
_STARTS = 2  # at one rank: from PCA and from random weights, since either can get stuck
_WITHIN_REACH = 2.5  # more training seldom gains more than this factor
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
        if self.rows < FEWEST_ROWS:
            return
        yield [
            Job(f"ordered_{start}", None, self._shape(), self.budget.ordered_steps, start == "pca")
            for start in ("pca", "random")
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
        """Each tolerance as an error, with the least rank that meets it, or one past the last."""
        for tolerance in self.tolerances:
            limit = tolerance * standings.errors[0]
            within = standings.errors[: self.latents + 1] <= limit
            yield limit, int(within.argmax()) if within.any() else self.latents + 1

    def _last_useful_rank(self, standings: Standings) -> int:
        """No model describes noise. But a flat spectrum is no proof of noise until one tries."""
        onset = None if standings.is_linear else noise_onset(standings.errors, self.features)
        return min(self.latents, onset or self.latents)

    def _probes(self, standings: Standings) -> list[Job]:
        """For each tolerance, the lowest rank that looks able to meet it; the likeliest first."""
        expected, last = _expected_errors(standings), self._last_useful_rank(standings)
        odds: dict[int, float] = {}
        for limit, met in self._frontiers(standings):
            failed = max((k for k in range(met) if standings.at(k)), default=0)
            untried = range(failed + 1, min(met, last + 1))
            if untried:
                rank = next((k for k in untried if expected[k] <= limit), untried[-1])
                shortfall = expected[rank] / limit
                if met > self.latents and shortfall > _WITHIN_REACH and standings.is_linear:
                    continue
            elif 0 < len(tries := standings.at(failed)) < _STARTS:
                # A second start, unless the first was sound and fell far short.
                rank, shortfall = failed, np.nan_to_num(tries[0].honest_errors[failed] / limit)
                if shortfall > 10 * _WITHIN_REACH:
                    continue
                shortfall += 100 * _WITHIN_REACH
            else:
                continue
            odds[rank] = min(shortfall, odds.get(rank, np.inf))
        ranks = sorted(odds, key=odds.__getitem__)
        # An odd job would leave one of two cores idle; it waits for the next round.
        ranks = ranks[: max(1, len(ranks) // 2 * 2)]
        return [self._fresh(standings, k, self._shape(), self.budget.probe_steps) for k in ranks]

    def _polish(self, standings: Standings, polish: Polish) -> list[Job]:
        """The ranks that just miss a tolerance, and those that only just meet one."""
        distances: dict[int, float] = {}
        last = self._last_useful_rank(standings)
        for limit, met in self._frontiers(standings):
            for rank, weight in ((met - 1, 1.0), (met, 1.5)):
                if 1 <= rank <= last and standings.leaders[rank]:
                    distance = weight * abs(np.log(standings.errors[rank] / limit))
                    distances[rank] = min(distance, distances.get(rank, np.inf))
        shape = self._shape(polish.large)
        near = [k for k in distances if distances[k] < np.log(_WITHIN_REACH)]
        ranks = [k for k in sorted(near, key=distances.__getitem__) if _gains(standings, k, shape)]
        ranks = ranks[: polish.fits]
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
        parent = min(sound, key=lambda entry: entry.errors[rank])
        name = _name(standings, rank)
        return Job(name, rank, shape, steps, parent=parent.job.name, weights=parent.fit.weights)

    def _fresh(self, standings: Standings, rank: int, shape: Shape, steps: int) -> Job:
        from_pca = sum(entry.job.shape == shape for entry in standings.at(rank)) % 2 == 0
        return Job(_name(standings, rank), rank, shape, steps, from_pca)


def _name(standings: Standings, rank: int) -> str:
    return f"rank{rank:02d}_{len(standings.at(rank)) + 1:02d}"


def _expected_errors(standings: Standings) -> list[float]:
    """What a probe may reach: the first round's error, times the nearest probe's gain on that."""
    ordered = standings.ordered.winning_errors if standings.ordered else np.nan
    before = np.fmin(standings.pca, ordered)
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
    tries: list[Entry] = [entry for entry in standings.at(rank) if entry.job.shape == shape]
    if not tries or tries[-1].job.parent is None:
        return True
    (parent,) = (entry for entry in tries if entry.job.name == tries[-1].job.parent)
    return bool(tries[-1].honest_errors[rank] <= _WORTH_CONTINUING * parent.errors[rank])
