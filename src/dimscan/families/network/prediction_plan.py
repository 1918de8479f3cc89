"""Which predictors a fit trains next. As in `study.plan`, a round depends only on earlier ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dimscan.families.network.budgets import (
    FEWEST_TO_TRAIN,
    Budget,
    Polish,
    Regularisation,
    Shape,
    shape_for,
)
from dimscan.families.network.jobs import EARLY, LINEAR, RANDOM, STARTS, UNROLLED, Job, name_of
from dimscan.stats.curves import effective_dimension
from dimscan.store.stored_model import StoredModel
from dimscan.study.supervised.standings import Choice, Standings

_STEPS_A_ROW, _FEWEST_STEPS = 4, 1000  # further passes over few rows only fit their noise
_HOPELESS = 0.25  # of the predictable error: a rank that misses by more gets just two starts


@dataclass(frozen=True)
class Plan:
    """Short ordered models try each restraint. Then come longer ones, probes and polish."""

    budget: Budget
    tolerances: Sequence[float]
    rows: int  # for training
    latents: int
    regularisations: Sequence[Regularisation]
    unrolls: bool  # whether a map of the targets can guide the encoder

    @property
    def widest_round(self) -> int:
        return max(len(self.regularisations), *(each.fits for each in self.budget.polish))

    @property
    def cost(self) -> float:
        budget, short = self.budget, self._steps(self.budget.probe_steps)
        search = (len(self.regularisations) + budget.probes) * short + 2 * self._steps(
            budget.ordered_steps
        )
        polish = (p.fits * self._steps(p.steps) * self._shape(p.large).cost for p in budget.polish)
        return self._shape().cost * search + sum(polish)

    def rounds(
        self, finished: Mapping[Job, StoredModel], standings: Callable[[], Standings]
    ) -> Iterator[list[Job]]:
        """Each round must be among the `finished` before the next is asked for."""
        if self.rows < FEWEST_TO_TRAIN:
            return
        short, long = map(self._steps, (self.budget.probe_steps, self.budget.ordered_steps))
        yield [
            Job(
                f"ordered_{number:02d}",
                None,
                self._shape(),
                short,
                LINEAR,
                regularisation=regularisation,
            )
            for number, regularisation in enumerate(self.regularisations, 1)
        ]
        best = self._by_merit(finished)[0]
        yield [
            Job(f"ordered_{start}", None, self._shape(), long, start, regularisation=best)
            for start in (LINEAR, RANDOM)
        ]
        left = self.budget.probes
        while jobs := self._probes(finished, standings())[:left]:
            left -= len(jobs)
            yield _taught(jobs, finished, standings())
        for polish in self.budget.polish:
            yield _taught(self._polish(finished, standings(), polish), finished, standings())

    def _shape(self, large: bool = False) -> Shape:
        return shape_for(self.rows, self.latents, large)

    def _steps(self, allowed: int) -> int:
        return min(allowed, max(_FEWEST_STEPS, _STEPS_A_ROW * self.rows))

    def _by_merit(self, finished: Mapping[Job, StoredModel]) -> list[Regularisation]:
        def least_error(regularisation: Regularisation) -> float:
            own = (fit for job, fit in finished.items() if job.regularisation == regularisation)
            errors = (fit.measurements.get("validation_distortion", [np.inf]) for fit in own)
            return min(float(np.nanmin(each)) for each in errors)

        return sorted(self.regularisations, key=least_error)

    def _open_ranks(self, standings: Standings) -> list[int]:
        """Those that just miss or just meet a tolerance, and those that may lower the floor."""
        if not (reference := standings.reference):
            return []
        met = [effective_dimension(standings.excess, each) or 1 for each in self.tolerances]
        ranks = [
            met[0] - 1,
            reference,
            *(k for each in met for k in (each - 1, each)),
            reference + 1,
        ]
        return [rank for rank in dict.fromkeys(ranks) if 0 < rank <= self.latents]

    def _probes(self, finished: Mapping[Job, StoredModel], standings: Standings) -> list[Job]:
        """Two at a time, at the ranks that have had the fewest."""

        def has_room(rank: int) -> bool:
            inside = 0 < rank <= standings.reference and standings.excess[rank] < _HOPELESS
            return len(_at(finished, rank)) < (STARTS if inside else 2)

        ranks = sorted(
            filter(has_room, self._open_ranks(standings)), key=lambda k: len(_at(finished, k))
        )
        return [self._probe(finished, standings, rank) for rank in ranks[:2]]

    def _probe(self, finished: Mapping[Job, StoredModel], standings: Standings, rank: int) -> Job:
        """Each try at a rank starts another way."""
        tries, steps = len(_at(finished, rank)), self._steps(self.budget.probe_steps)
        ordered = standings.least((job.name for job in _at(finished, None)), rank)
        if tries == 1 and ordered:
            return _from(finished, ordered, steps)
        start = (LINEAR, RANDOM, UNROLLED if self.unrolls else RANDOM, LINEAR)[tries]
        regularisation = self._by_merit(finished)[tries == STARTS - 1]
        return Job(
            _name(finished, rank), rank, self._shape(), steps, start, regularisation=regularisation
        )

    def _polish(
        self, finished: Mapping[Job, StoredModel], standings: Standings, polish: Polish
    ) -> list[Job]:
        """Leading networks that were still improving when their schedule ended."""
        steps, shape, jobs = self._steps(polish.steps), self._shape(polish.large), []
        for rank in self._open_ranks(standings):
            if not (leader := standings.least(standings.networks, rank)):
                continue
            parent = _named(finished, leader.name)
            improving = finished[parent].facts["best_step"] >= EARLY * parent.steps
            if not improving or standings.leaders[rank] != leader:
                continue
            name = _name(finished, rank)
            fresh = Job(name, rank, shape, steps, LINEAR, regularisation=parent.regularisation)
            jobs.append(_from(finished, leader, steps) if parent.shape == shape else fresh)
        return jobs[: polish.fits]


def _taught(
    jobs: list[Job], finished: Mapping[Job, StoredModel], standings: Standings
) -> list[Job]:
    ordered = _at(finished, None)
    best = standings.least((job.name for job in ordered), ordered[0].shape.latents)
    teacher = standings.fits[best.name].weights if best else {}
    return [replace(job, teacher=teacher) for job in jobs]


def _at(finished: Mapping[Job, StoredModel], rank: int | None) -> list[Job]:
    return sorted((job for job in finished if job.rank == rank), key=lambda job: job.name)


def _named(finished: Mapping[Job, StoredModel], name: str) -> Job:
    return next(job for job in finished if job.name == name)


def _name(finished: Mapping[Job, StoredModel], rank: int) -> str:
    return name_of(rank, len(_at(finished, rank)))


def _from(finished: Mapping[Job, StoredModel], choice: Choice, steps: int) -> Job:
    parent, rank = _named(finished, choice.name), choice.rank
    weights = finished[parent].weights
    return Job(
        _name(finished, rank),
        rank,
        parent.shape,
        steps,
        parent.name,
        weights,
        parent.regularisation,
    )
