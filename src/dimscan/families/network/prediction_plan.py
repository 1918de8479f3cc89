"""Which networks a prediction trains next: it chooses a regularisation, then searches by rank."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dimscan.evaluation.leaderboard import VALIDATION, Candidate
from dimscan.families.network.budgets import Polish, Regularisation
from dimscan.families.network.jobs import LINEAR, RANDOM, UNROLLED, NetworkJob
from dimscan.families.network.plan import EARLY, Plan
from dimscan.stats.curves import effective_dimension, excess_over

_STEPS_A_ROW, _FEWEST_STEPS = 4, 1000  # further passes over few rows only fit their noise
_STARTS = 4  # at one rank, since any start can get stuck with a twist in it
_HOPELESS = 0.25  # of the predictable error: a rank that misses by more gets just two starts


@dataclass(frozen=True)
class PredictionPlan(Plan):
    """It begins with a short nested model for each regularisation."""

    regularisations: Sequence[Regularisation]
    unrolls: bool  # whether a map of the targets can guide the encoder

    @property
    def widest_round(self) -> int:
        return max(len(self.regularisations), *(each.fits for each in self.budget.polish))

    @property
    def cost(self) -> float:
        budget = self.budget
        short, long = map(self._steps, (budget.probe_steps, budget.nested_steps))
        search = (len(self.regularisations) + budget.probes) * short + 2 * long
        polish = (p.fits * self._steps(p.steps) * self._shape(p.large).cost for p in budget.polish)
        return self._shape().cost * search + sum(polish)

    def best_nested(self, networks: Sequence[Candidate]) -> Candidate | None:
        """The one with the least errors over the ranks that matter."""
        useful = range(1, min(self.board.floor_rank or 1, self.latents) + 1)
        trained = (each for each in networks if each.nested and each.stored.measurements)
        return min(trained, key=lambda each: np.prod([each.at(k) for k in useful]), default=None)

    def _rounds(self) -> Iterator[list[NetworkJob]]:
        short, long = map(self._steps, (self.budget.probe_steps, self.budget.nested_steps))
        shape, name = self._shape(), f"{self.prefix}ordered"
        yield [
            NetworkJob(f"{name}_{number:02d}", None, shape, short, LINEAR, regularisation=each)
            for number, each in enumerate(self.regularisations, 1)
        ]
        best = self._by_merit()[0]
        yield [
            NetworkJob(f"{name}_{start}", None, shape, long, start, regularisation=best)
            for start in (LINEAR, RANDOM)
        ]
        left = self.budget.probes
        while jobs := self._probes()[:left]:
            left -= len(jobs)
            yield self._taught(jobs)
        for polish in self.budget.polish:
            yield self._taught(self._polish(polish))

    def _steps(self, allowed: int) -> int:
        return min(allowed, max(_FEWEST_STEPS, _STEPS_A_ROW * self.rows))

    def _by_merit(self) -> list[Regularisation]:
        def least_error(wanted: Regularisation) -> float:
            own = (
                each for each in self._networks if self._jobs[each.name].regularisation == wanted
            )
            errors = (each.stored.measurements.get(VALIDATION, [np.inf]) for each in own)
            return min(float(np.nanmin(each)) for each in errors)

        return sorted(self.regularisations, key=least_error)

    def _open_ranks(self) -> dict[int, bool]:
        """Those that just miss or just meet a tolerance, and those that may lower the floor.

        Each is listed with whether it is promising.
        """
        if not (floor := self.board.floor_rank):
            return {}
        errors = self.board.errors
        excess = excess_over(errors, errors[floor])
        met = [effective_dimension(excess, each) or 1 for each in self.tolerances]
        ranks = [met[0] - 1, floor, *(k for each in met for k in (each - 1, each)), floor + 1]
        ranks += [self.latents] * (floor > self.latents)  # linear variables may have gone further
        return {k: k <= floor and excess[k] < _HOPELESS for k in ranks if 0 < k <= self.latents}

    def _probes(self) -> list[NetworkJob]:
        """Two at a time, at the ranks that have had the fewest."""
        room = {rank: _STARTS if promising else 2 for rank, promising in self._open_ranks().items()}
        ranks = (rank for rank in room if len(self._at(rank)) < room[rank])
        return [self._probe(rank) for rank in sorted(ranks, key=lambda k: len(self._at(k)))[:2]]

    def _probe(self, rank: int) -> NetworkJob:
        """Each try at a rank starts another way."""
        tries, steps = len(self._at(rank)), self._steps(self.budget.probe_steps)
        if tries == 1 and (nested := self.board.least(self._at(None), rank)):
            return self._continued(nested, rank, steps)
        start = (LINEAR, RANDOM, UNROLLED if self.unrolls else RANDOM, LINEAR)[tries]
        chosen = self._by_merit()[tries == _STARTS - 1]
        return NetworkJob(
            self._name(rank), rank, self._shape(), steps, start, regularisation=chosen
        )

    def _polish(self, polish: Polish) -> list[NetworkJob]:
        """Leading networks that were still improving when their schedule ended."""
        steps, shape, jobs = self._steps(polish.steps), self._shape(polish.large), []
        for rank in self._open_ranks():
            best = self.board.least(self._networks, rank)
            if best is None or self.board.leaders[rank] is not best:
                continue
            parent = self._jobs[best.name]
            if best.stored.facts["best_step"] >= EARLY * parent.steps:
                job = self._continued(best, rank, steps)
                larger = replace(job, shape=shape, start=LINEAR, weights={})
                jobs.append(job if parent.shape == shape else larger)
        return jobs[: polish.fits]

    def _taught(self, jobs: list[NetworkJob]) -> list[NetworkJob]:
        best = self.board.least(self._at(None), self.latents)
        return [replace(job, teacher=best.stored.weights if best else {}) for job in jobs]
