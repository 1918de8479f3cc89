"""Which networks to train next, given the validation errors so far: one plan for each task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from dimscan.core.folding import HOPELESSLY_TORN, MOST_TORN
from dimscan.core.leaderboard import VALIDATION, Candidate, Leaderboard, along
from dimscan.core.summary_parts import LINEAR_ENCODER
from dimscan.methods.kernel.base import ENOUGH
from dimscan.methods.kernel.linear import linear_models
from dimscan.methods.network.jobs import (
    LINEAR,
    METHOD,
    RANDOM,
    UNROLLED,
    Budget,
    NetworkJob,
    Polish,
    Regularisation,
    Shape,
    shape_for,
)
from dimscan.numerics.curves import effective_dimension, excess_over, noise_onset
from dimscan.settings import TOLERANCES

_EARLY = 0.6  # a network that was at its best before this share of its schedule overfitted
PLOTTED = 3  # the ranks up to this always get a network, as the signal count does

_USUAL_GAIN, _NEAR = 0.4, 2  # a network's error over the linear variables', unless one is so near
_FOLDING = 1.6  # one that filled space would have had about this many times its error without
_LIKELY_GAIN = 0.85  # is worth a network for its own sake
_ANY_GAIN = 0.95  # is worth one near a tolerance
_WITHIN_REACH = 1.4  # times a tolerance: an estimate can be off by that
_MOST_UNROLLED = 6  # Isomap's 1,500 rows are too sparse for a map of more dimensions
_HOPELESS = 3  # more training seldom gains more than this factor
_THIN_MARGIN = 1.25  # a rank that meets a tolerance by less than this may miss it on other rows
_CLIFF = 10  # one variable that divides the error by this has completed a manifold
_DROPS = (5, 25)  # to the next rank's error; each suggests a twist, and earns another start
_SMOOTH_STEPS = 2000  # longer training tears a network more
FEWEST_STEPS = 200  # twice the warm-up
_WORTH_CONTINUING = 0.98  # the last round must have lowered the error to this share
_AT_ONCE = 4  # the results of one round aim the next

_STEPS_A_ROW, _FEWEST_TO_PREDICT = 4, 1000  # further passes over few rows only fit their noise
_STARTS = 4  # at one rank, since any start can get stuck with a twist in it
_FAR_MISS = 0.25  # of the predictable error: a rank that misses by more gets just two starts


@dataclass(frozen=True)
class Plan(ABC):
    """Short probes at single ranks, and then longer training of the best."""

    board: Leaderboard
    budget: Budget
    tolerances: Sequence[float]
    rows: int  # for training
    latents: int
    prefix: str  # of its jobs' names, which keeps them apart from a lower effort's
    trained: dict[str, NetworkJob] = field(default_factory=dict, init=False)

    stem: ClassVar[str] = "rank"  # of the name of a job at one rank

    def rounds(self) -> Iterator[list[NetworkJob]]:
        for jobs in self._rounds():
            self.trained.update((job.name, job) for job in jobs)
            yield jobs

    @abstractmethod
    def _rounds(self) -> Iterator[list[NetworkJob]]: ...

    @property
    @abstractmethod
    def cost(self) -> float:
        """Of the whole budget. Most data need less."""

    @property
    @abstractmethod
    def widest_round(self) -> int: ...

    @property
    def _networks(self) -> list[Candidate]:
        return [each for each in self.board.of_method(METHOD) if each.name in self.trained]

    def _shape(self, large: bool = False) -> Shape:
        return shape_for(self.rows, self.latents, large)

    def _at(self, rank: int | None) -> list[Candidate]:
        """Those that were trained for this very rank."""
        return [each for each in self._networks if self.trained[each.name].rank == rank]

    def _name(self, rank: int) -> str:
        """For the next job at this rank."""
        return f"{self.prefix}{self.stem}{rank:02d}_{len(self._at(rank)) + 1:02d}"

    def _continued(self, parent: Candidate, rank: int, steps: int) -> NetworkJob:
        name, job, weights = self._name(rank), self.trained[parent.name], parent.stored.weights
        return NetworkJob(name, rank, job.shape, steps, job.name, weights, job.regularisation)


@dataclass(frozen=True)
class ReconstructionPlan(Plan):
    features: int
    signal_count: Callable[[], int | None] | None = None  # only plotted ranks above it are trained

    stem = "network"

    @property
    def widest_round(self) -> int:
        return max(_AT_ONCE, *(each.fits for each in self.budget.polish), 0)

    @property
    def cost(self) -> float:
        budget = self.budget
        search = self._shape().cost * budget.probes * budget.probe_steps
        return search + sum(p.fits * p.steps * self._shape(p.large).cost for p in budget.polish)

    def _rounds(self) -> Iterator[list[NetworkJob]]:
        left, count = self.budget.probes, self.signal_count and self.signal_count()
        always = dict.fromkeys([count or 1, *range(PLOTTED, 0, -1)])
        ranks = [k for k in always if k <= self.latents and self._is_open(k)]
        while jobs := [self._fresh(k, self._shape()) for k in (ranks or self._wishes())[:left]]:
            left, ranks = left - len(jobs), []
            yield jobs
        for polish in self.budget.polish:
            yield self._polish(polish)

    def _is_open(self, rank: int) -> bool:
        """Whether a lower error there could still answer a tolerance."""
        errors = self.board.errors
        return bool(errors[rank] > ENOUGH * min(*TOLERANCES, *self.tolerances) * errors[0])

    def _frontiers(self) -> Iterator[tuple[float, int]]:
        """Each tolerance as an error, with the least rank that meets it, or one past the last."""
        errors = self.board.errors[: self._last_useful_rank() + 1]
        for limit in (tolerance * errors[0] for tolerance in self.tolerances):
            within = errors <= limit
            yield limit, int(within.argmax()) if within.any() else len(errors)

    def _last_useful_rank(self) -> int:
        """The signal count; or where the error falls off a cliff, and then lies flat."""
        errors, last = self.board.errors, self.latents if self._count is None else self._count
        onset = noise_onset(errors, self.features)
        return min(last, onset) if onset and errors[onset] < errors[onset - 1] / _CLIFF else last

    @cached_property
    def _count(self) -> int | None:
        """Once the first networks are in, which may have found a curve that was taken for noise."""
        count = self.signal_count and self.signal_count()
        return None if count is None else min(count, self.latents)

    def _wishes(self) -> list[int]:
        """The ranks that may save a variable, then other starts, then any gain that is likely."""
        errors, last = self.board.errors, self._last_useful_rank()
        expected = self._expected_errors(_USUAL_GAIN)
        untried = [k for k in range(1, last + 1) if self._is_open(k) and not self._at(k)]
        saving, thin = [], []
        hopeful = [k for k in untried if expected[k] < _ANY_GAIN * errors[k]]
        for limit, met in self._frontiers():
            failed = max((k for k in range(met) if self._at(k)), default=0)
            able = [k for k in hopeful if failed < k < met and expected[k] <= _WITHIN_REACH * limit]
            if able:  # no bolder than bisection; if it misses, its residual serves the next rank
                saving.append((expected[rank := able[(len(able) - 1) // 2]] / limit, rank))
            elif met in hopeful and _THIN_MARGIN * errors[met] > limit:
                thin.append(met)  # test rows give the count, and may miss it
        again = [k for k in range(min(last, _MOST_UNROLLED), 0, -1) if self._may_be_twisted(k)]
        torn = [k for k in range(1, last + 1) if self._narrowly_failed(k)]
        shown = self._expected_errors(1.0)
        likely = [k for k in untried if shown[k] < _LIKELY_GAIN * errors[k]]
        # Under a tolerance of the user's own, the other ranks get none of the effort.
        likely = likely if len(self.tolerances) > 1 else []
        first = [*torn, *(rank for _, rank in sorted(saving))]
        ranks = list(dict.fromkeys([*first, *thin, *again, *likely]))
        # An odd job would leave one of two cores idle; it waits for the next round.
        return ranks[: min(_AT_ONCE, max(1, len(ranks) // 2 * 2))]

    def _narrowly_failed(self, rank: int) -> bool:
        """Whether its one network would save a variable, if it were a little less torn."""
        if len(tries := self._at(rank)) != 1:
            return False
        return MOST_TORN < tries[0].at(rank, "torn") <= HOPELESSLY_TORN and any(
            rank < met and tries[0].at(rank) <= limit for limit, met in self._frontiers()
        )

    def _may_be_twisted(self, rank: int) -> bool:
        """Whether one more variable gains so much that this many might do, from another start."""
        errors, tries = self.board.errors, len(self._at(rank))
        if not (0 < tries <= len(_DROPS) and self._is_open(rank) and rank + 1 < len(errors)):
            return False
        return bool(errors[rank] > _DROPS[tries - 1] * errors[rank + 1])

    def _polish(self, polish: Polish) -> list[NetworkJob]:
        """The ranks that miss a tolerance and those that only just meet one, the nearest first."""
        last, shape = self._last_useful_rank(), self._shape(polish.large)
        leaders = self.board.leaders
        wishes = [(np.log(_HOPELESS), last)] if self._count or last < self.latents else []
        for limit, met in self._frontiers():
            for rank, reach, weight in ((met - 1, _HOPELESS, 1.0), (met, _THIN_MARGIN, 1.5)):
                if not 0 < rank <= last:
                    continue
                if (distance := abs(np.log(leaders[rank].at(rank) / limit))) < np.log(reach):
                    wishes.append((weight * distance, rank))
        ranks = [
            k
            for k in dict.fromkeys(rank for _, rank in sorted(wishes))
            if leaders[k].method == METHOD and self._is_open(k) and self._gains(k, shape)
        ]
        return [self._further(rank, shape, polish.steps) for rank in ranks[: polish.fits]]

    def _tries(self, rank: int, shape: Shape) -> list[Candidate]:
        return [each for each in self._at(rank) if self.trained[each.name].shape == shape]

    def _further(self, rank: int, shape: Shape, steps: int) -> NetworkJob:
        if parent := self.board.least(self._tries(rank, shape), rank):
            return self._continued(parent, rank, self._timely(rank, steps))
        return self._fresh(rank, shape, steps)

    def _fresh(self, rank: int, shape: Shape, steps: int | None = None) -> NetworkJob:
        """The first try at a rank starts from its linear variables, and each other another way."""
        name, steps = self._name(rank), self._timely(rank, steps or self.budget.probe_steps)
        if self._narrowly_failed(rank):  # PCA's axes are the smoothest start
            return NetworkJob(name, rank, shape, min(steps, _SMOOTH_STEPS), LINEAR)
        if tries := len(self._tries(rank, shape)):
            return NetworkJob(name, rank, shape, steps, UNROLLED if tries == 1 else RANDOM)
        linear = linear_models(self.board).items()
        able = (each.weights for own, each in linear if own <= rank <= each.weights.shape[1])
        return NetworkJob(name, rank, shape, steps, LINEAR, linear=next(able, None))

    def _timely(self, rank: int, steps: int) -> int:
        """Fewer steps if the nearest fits overfitted, so that the rate decays in good time."""
        whole = (each for each in self._networks if each.stored.facts.get("outcome") != "folded")
        nearest = sorted(whole, key=lambda each: abs(each.ranks[0] - rank))[:3]
        peaks = [
            (each.stored.facts["best_step"], self.trained[each.name].steps) for each in nearest
        ]
        early = [peak for peak, schedule in peaks if peak < _EARLY * schedule]
        if 2 * len(early) <= len(peaks):
            return steps
        return min(steps, max(FEWEST_STEPS, round(2 * float(np.median(early)))))

    def _expected_errors(self, unknown: float) -> list[float]:
        """What a network may reach: the linear variables' error, times the nearest network's gain.

        Where none is near, the gain is taken to be `unknown`.
        """
        board = self.board
        before = along(board.leaders_of(LINEAR_ENCODER))
        gains: dict[int, float] = {}
        for each in (each for each in self._networks if each.stored.measurements):
            gain = each.at(rank := each.ranks[0]) / before[rank]
            if board.is_folded(each, rank):
                gain = min(_FOLDING * gain, unknown)
            elif not board.beats_baseline(each, rank):
                gain = 1.0
            gains[rank] = min(gain, gains.get(rank, 1.0))

        def gain_near(rank: int) -> float:
            nearest = min(gains, key=lambda k: (abs(k - rank), gains[k]), default=-_NEAR)
            known = gains.get(nearest, unknown)
            return known if abs(nearest - rank) <= _NEAR else min(known, unknown)

        return [error * gain_near(rank) for rank, error in enumerate(before)]

    def _gains(self, rank: int, shape: Shape) -> bool:
        """False once training a network of this shape further has stopped helping at this rank."""
        tries = {each.name: each for each in self._tries(rank, shape)}
        return all(
            self.board.is_sound(each, rank) and each.at(rank) <= _WORTH_CONTINUING * parent.at(rank)
            for each in tries.values()
            if (parent := tries.get(self.trained[each.name].start))
        )


class OneRankPlan(ReconstructionPlan):
    """All of the effort goes to its `latents`: each kind of start, and then longer training."""

    def _rounds(self) -> Iterator[list[NetworkJob]]:
        rank = self.latents
        for _ in range(min(self.budget.probes, 1 + len(_DROPS) * (rank <= _MOST_UNROLLED))):
            yield [self._fresh(rank, self._shape())]
        for polish in self.budget.polish:
            shape = self._shape(polish.large)
            if self.board.leaders[rank].method == METHOD and self._gains(rank, shape):
                yield [self._further(rank, shape, polish.steps)]


@dataclass(frozen=True)
class RefitPlan(Plan):
    """The networks that won their trial, each carried on with more rows."""

    jobs: list[NetworkJob]

    @property
    def widest_round(self) -> int:
        return len(self.jobs)

    @property
    def cost(self) -> float:
        return sum(job.cost for job in self.jobs)

    def _rounds(self) -> Iterator[list[NetworkJob]]:
        yield self.jobs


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
        return min(allowed, max(_FEWEST_TO_PREDICT, _STEPS_A_ROW * self.rows))

    def _by_merit(self) -> list[Regularisation]:
        def least_error(wanted: Regularisation) -> float:
            own = (c for c in self._networks if self.trained[c.name].regularisation == wanted)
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
        return {k: k <= floor and excess[k] < _FAR_MISS for k in ranks if 0 < k <= self.latents}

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
        name, chosen = self._name(rank), self._by_merit()[tries == _STARTS - 1]
        return NetworkJob(name, rank, self._shape(), steps, start, regularisation=chosen)

    def _polish(self, polish: Polish) -> list[NetworkJob]:
        """Leading networks that were still improving when their schedule ended."""
        steps, shape, jobs = self._steps(polish.steps), self._shape(polish.large), []
        for rank in self._open_ranks():
            best = self.board.least(self._networks, rank)
            if best is None or self.board.leaders[rank] is not best:
                continue
            parent = self.trained[best.name]
            if best.stored.facts["best_step"] >= _EARLY * parent.steps:
                job = self._continued(best, rank, steps)
                larger = replace(job, shape=shape, start=LINEAR, weights={})
                jobs.append(job if parent.shape == shape else larger)
        return jobs[: polish.fits]

    def _taught(self, jobs: list[NetworkJob]) -> list[NetworkJob]:
        best = self.board.least(self._at(None), self.latents)
        return [replace(job, teacher=best.stored.weights if best else {}) for job in jobs]
