"""How models of all the rows are judged: by their like in other searches, on held-out rows.

Those searches are the folds of a cross-validation, or one plain split. A model's counterpart in
each is the one of the same method and rank. Networks take too long for several folds, so one
further split, the trial, tells how their errors compare with those of the other models.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dimscan.core.evaluation import HeldOut, Measurements, by_rank, measure, sources_of
from dimscan.core.folding import Folding
from dimscan.core.leaderboard import VALIDATION, Candidate, Leaderboard, along
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import PCA, Curve
from dimscan.numerics.arrays import FloatArray, shares_of
from dimscan.numerics.curves import stretched
from dimscan.numerics.pca import cross_validated_errors
from dimscan.numerics.threads import in_threads

if TYPE_CHECKING:
    from dimscan.core.search import Search

FITTED = "fitted_distortion"  # a model's error on rows that it learnt from
_LEARNING_EXPONENT = 2  # on generated tables, that part seldom falls faster with the rows
_MOST_DEALS, _DEALT_WORK = 9, 1 << 24  # in rows × columns², for all of them
_ROUNDING = 1e-9  # of the variance
_BY_UNIT, _UNSURE, _TESTED = "validation_by_unit", "gain_uncertainty", "distortion"


class Counterpart(NamedTuple):
    model: Candidate
    rank: int


def counterpart(board: Leaderboard, model: Candidate, rank: int) -> Counterpart:
    """If its method has none of that rank there, a lower rank serves, or else the baseline."""
    own = sorted(
        board.of_method(model.method),
        key=lambda each: (each.name != model.name, abs(each.ranks[0] - model.ranks[0])),
    )
    longest = max((len(each.stored.measurements.get(VALIDATION, ())) for each in own), default=0)
    served = (
        Counterpart(c, k) for k in range(min(rank, longest), -1, -1) for c in own if c.at(k) >= 0
    )
    return next(served, None) or Counterpart(
        board.baselines[: rank + 1][-1], min(rank, len(board.baselines) - 1)
    )


@dataclass(eq=False)
class FoldSearches:
    """They train each method only as far as the `delivered` search asks."""

    delivered: "Search"
    searches: Sequence["Search"]
    trial: "Search | None" = None  # where the networks were tried, once they have been
    _judges: Leaderboard | None = None  # the delivered models, as they were then

    def __post_init__(self) -> None:
        """The rows of all folds choose one penalty for the linear predictions."""
        if self.delivered.problem.predicts:
            every = self.delivered, *self.searches
            solvers = [each.problem.on_all_components.line_solver for each in every]
            for own in solvers:
                own.judges = solvers[1:]

    @property
    def reports(self) -> bool:
        """Whether the test errors are theirs. The delivered models never see a user's own."""
        return 2 in self.delivered.data.roles.train

    def advance(self, method: str, rank: float) -> None:
        in_threads(lambda each: each.advance(method, rank), self.searches, self.delivered.threads)

    def with_trial(self, trial: "Search") -> None:
        board = self.delivered.board
        self.trial, self._judges = trial, Leaderboard(board.rule, board.candidates)

    def tester(self, model: Candidate) -> "Search":
        """One of the searches that has its counterpart."""
        return self.trial if self.trial and self._is_on_trial(model) else self.searches[0]

    def source(self, search: "Search", model: Candidate, rank: int) -> Counterpart:
        """Its counterpart; or if it was tried elsewhere, that of the model it is compared with."""
        if self._judges and self._is_on_trial(model):
            leaders = self._judges.leaders
            model = leaders[rank := self._judges.floor_rank or min(rank, len(leaders) - 1)]
        return counterpart(search.board, model, rank)

    def _is_on_trial(self, model: Candidate) -> bool:
        is_apart = self.trial and self.trial is not self.searches[0] and self._judges
        return bool(is_apart and self._judges and not self._judges.of_method(model.method))

    def judged(self, model: Candidate) -> Candidate:
        """With its counterparts' measurements in place of its own.

        It is never credited with less error than it has on the same rows, having learnt from them.
        """
        if not (own := model.stored.measurements):
            return model
        fitted = own.get(FITTED, own[VALIDATION])
        ranks = np.flatnonzero(np.isfinite(fitted)).tolist()
        self.advance(model.method, ranks[-1])
        found = self._pooled(self.searches, partial(self._sources, model, ranks))
        held_out = found[VALIDATION]
        if self.trial and self._is_on_trial(model):
            tried = self._pooled(
                [self.trial], lambda s: [counterpart(s.board, model, k) for k in ranks]
            )
            found = _compared(
                found, tried, self._pooled([self.trial], partial(self._sources, model, ranks))
            )
            held_out = tried[VALIDATION]
        if model.role != "baseline":
            excess = np.maximum(1, shares_of(fitted[ranks], held_out))
            found |= {n: (found[n].T * excess).T for n in found if n.endswith((_TESTED, _BY_UNIT))}
        if _TESTED in found:
            found[_TESTED] = found[_TESTED] * stretched(self._over_deals, ranks[-1] + 1)[ranks]
        found = {n: by_rank(ranks, each) for n, each in found.items() if n in own}
        if "torn" in found:
            found["torn"] = np.fmax(found["torn"], own["torn"])
        if self.reports:
            own = {n: each for n, each in own.items() if n not in ("by_unit", "by_output", "hits")}
        return replace(
            model, stored=replace(model.stored, measurements=own | found | {FITTED: fitted})
        )

    @cached_property
    def _over_deals(self) -> FloatArray:
        """By rank: PCA's mean error over further deals into folds, over its error in this one.

        On few rows the deal alone moves all errors by several per cent, and PCA's take no time.
        """
        problem, folds = self.delivered.problem, len(self.searches)
        (values, weights), units = problem.parts.train, problem.train_units
        deals = min(_MOST_DEALS, _DEALT_WORK // (values.size * min(values.shape)))
        is_plain = problem.distortion.is_plain_squared and not (
            problem.predicts or self.delivered.data.holes
        )
        is_alike = all(each.problem.inputs == problem.inputs for each in self.searches)
        if not (deals and folds > 1 and is_plain and is_alike) or units is None:
            return np.ones(1)
        rng, units = np.random.default_rng(problem.seed), np.unique(units, return_inverse=True)[1]
        dealt = (rng.permutation(units.max() + 1)[units] % folds for _ in range(deals))
        others = np.sum([cross_validated_errors(values, weights, each) for each in dealt], axis=0)
        ranks, baseline = range(len(problem.pca.axes) + 1), self.searches[0].board[PCA]
        own = self._pooled(self.searches, partial(self._sources, baseline, ranks))[_TESTED]
        mean = (own + others[: len(own)] / problem.variance) / (deals + 1)
        return np.asarray((mean + _ROUNDING) / (own + _ROUNDING))

    def _sources(
        self, model: Candidate, ranks: Sequence[int], search: "Search"
    ) -> list[Counterpart]:
        return [self.source(search, model, rank) for rank in ranks]

    def _pooled(
        self, searches: Sequence["Search"], sources: Callable[["Search"], list[Counterpart]]
    ) -> Measurements:
        """With a row for each source. Errors are over the V of the delivered search."""
        problem, each = self.delivered.problem, list(map(sources, searches))
        shares = np.array([search.data.shares[-1] for search in searches])
        shares /= shares.sum()
        scales = shares * [search.problem.variance / problem.variance for search in searches]

        def table(name: str) -> FloatArray:
            return np.array([[model.at(rank, name) for model, rank in own] for own in each])

        def arrays(name: str, factors: FloatArray) -> list[FloatArray]:
            rows = ([model.stored.measurements[name][k] for model, k in own] for own in each)
            return [
                factor * np.array(own) for factor, own in zip(factors.tolist(), rows, strict=True)
            ]

        sums = [VALIDATION, *[_TESTED, "perturbed_distortion"] * self.reports]
        found = {name: scales @ table(name) for name in sums}
        found |= {name: np.median(np.nan_to_num(table(name)), axis=0) for name in Folding._fields}
        found[_UNSURE] = np.sqrt(scales**2 @ table(_UNSURE) ** 2)
        found[_BY_UNIT] = np.hstack(arrays(_BY_UNIT, scales))
        if problem.predicts and self.reports:
            found["hits"] = np.sum(arrays("hits", shares), axis=0)
        return found

    def with_more_rows(self, curve: Curve) -> Curve:
        """Its band reaches lower, since the delivered models have more rows than the tested ones.

        Those can mend only the part of the error that the training rows do not have.
        """
        assert curve.band is not None
        search = self.delivered
        models = [search.board[name] if name else None for name in curve.models]
        kept = np.fmin(1, shares_of(along(models, FITTED), along(models)))
        gain = (search.training_rows / search.data.trained_rows) ** _LEARNING_EXPONENT
        return replace(
            curve, band=np.stack([curve.band[0] * (kept + (1 - kept) * gain), curve.band[1]])
        )

    def held_out(self, summary: Summary) -> HeldOut:
        """For each of the delivered curves."""
        delivered = self.delivered
        curves, board = sources_of(delivered, summary), delivered.board

        def measured(search: "Search", source: Callable[[Candidate, int], Counterpart]) -> HeldOut:
            @cache
            def named(name: str, rank: int) -> tuple[str, int]:
                model, rank = source(board[name], rank)
                return model.name, rank

            own = {
                name: [each and named(*each) for each in curve] for name, curve in curves.items()
            }
            return measure(search, summary, own)

        found = HeldOut.pooled([measured(s, partial(self.source, s)) for s in self.searches])
        if (trial := self.trial) and any(map(self._is_on_trial, board.candidates)):
            own = measured(trial, partial(counterpart, trial.board))
            other = measured(trial, partial(self.source, trial))
            hits = {n: _scaled(each, own.hits[n], other.hits[n]) for n, each in found.hits.items()}
            found = replace(
                found,
                by_unit={
                    n: _by_unit(x.T, own.by_unit[n].T, other.by_unit[n].T).T
                    for n, x in found.by_unit.items()
                },
                by_feature={
                    n: _scaled(x, own.by_feature[n], other.by_feature[n])
                    for n, x in found.by_feature.items()
                },
                hits={name: np.minimum(each, found.class_weights) for name, each in hits.items()},
            )
        # Their sums are then those that `judged` gave.
        errors = {
            name: np.array(
                [board[each[0]].at(each[1], _TESTED) if each else np.nan for each in own]
            )
            for name, own in curves.items()
        }
        variance = delivered.problem.variance
        by_unit = {
            n: _scaled(x, errors[n] * variance, x.sum(axis=0)) for n, x in found.by_unit.items()
        }
        return replace(found, by_unit=by_unit)


def _compared(pooled: Measurements, own: Measurements, other: Measurements) -> Measurements:
    """One model's `pooled` errors, times the ratio of a second one's `own` to its `other` ones."""
    ratios = [name for name in pooled if name.endswith(_TESTED) or name == "hits"]
    found = own | {name: _scaled(pooled[name], own[name], other[name]) for name in ratios}
    found[_BY_UNIT] = _by_unit(pooled[_BY_UNIT], own[_BY_UNIT], other[_BY_UNIT])
    doubt = found[_BY_UNIT] - _scaled(pooled[_BY_UNIT].T, own[VALIDATION], other[VALIDATION]).T
    return found | {_UNSURE: np.hypot(pooled[_UNSURE], np.linalg.norm(doubt, axis=1))}


def _scaled(values: FloatArray, own: FloatArray, other: FloatArray) -> FloatArray:
    return values * np.divide(own, other, out=np.ones_like(own), where=other > 0)


def _by_unit(pooled: FloatArray, own: FloatArray, other: FloatArray) -> FloatArray:
    """The same for (ranks, units). The units carry the ratio's doubt into any test or interval."""
    whole, mine, others = (each.sum(axis=1, keepdims=True) for each in (pooled, own, other))
    found, doubt = _scaled(pooled, mine, others), own - _scaled(other, mine, others)
    np.add.at(found.T, np.arange(own.shape[1]) % found.shape[1], _scaled(doubt, whole, others).T)
    return found
