"""How models of all the rows are judged: by their like in other searches, on held-out rows.

Those searches are the folds of a cross-validation, or one plain split. A model's counterpart in
each is the one of the same method and rank.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dimscan.core.evaluation import HeldOut, Measurements, by_rank, measure, sources_of
from dimscan.core.folding import Folding
from dimscan.core.leaderboard import VALIDATION, Candidate, along
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import PCA, Curve
from dimscan.core.trial import (
    BY_UNIT,
    TESTED,
    UNSURE,
    NetworkTrial,
    credited,
    credited_curves,
    scaled,
)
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


class Counterpart(NamedTuple):
    model: Candidate
    rank: int


_Source = Callable[["Search", Candidate, int], Counterpart]


def counterpart(search: "Search", model: Candidate, rank: int) -> Counterpart:
    """If its method has none of that rank there, a lower rank serves, or else the baseline."""
    board = search.board
    own = sorted(
        board.of_method(model.method),
        key=lambda each: (each.name != model.name, abs(each.ranks[0] - model.ranks[0])),
    )
    longest = max((len(each.stored.measurements.get(VALIDATION, ())) for each in own), default=0)
    for lower, each in product(range(min(rank, longest), -1, -1), own):
        if not np.isnan(each.at(lower)):
            return Counterpart(each, lower)
    baselines = board.baselines[: rank + 1]
    return Counterpart(baselines[-1], len(baselines) - 1)


@dataclass(eq=False)
class FoldSearches:
    """They train each method only as far as the `delivered` search asks."""

    delivered: "Search"
    searches: Sequence["Search"]
    trial: NetworkTrial | None = None  # once any networks have been tried apart from them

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

    def advance(self, model: Candidate, rank: float) -> None:
        wanted = model.method, rank, model.name
        in_threads(lambda each: each.advance(*wanted), self.searches, self.delivered.threads)

    def tester(self, model: Candidate) -> "Search":
        """One of the searches that has its counterpart."""
        return self.trial.search if self.trial and self.trial.judges(model) else self.searches[0]

    def source(self, search: "Search", model: Candidate, rank: int) -> Counterpart:
        """Its counterpart; or if it was tried elsewhere, that of the model it is compared with."""
        if self.trial and self.trial.judges(model):
            model, rank = self.trial.compared_with(rank)
        return counterpart(search, model, rank)

    def judged(self, model: Candidate) -> Candidate:
        """With its counterparts' measurements in place of its own.

        It is never credited with less error than it has on the same rows, having learnt from them.
        """
        if not (own := model.stored.measurements):
            return model
        fitted = own.get(FITTED, own[VALIDATION])
        ranks = np.flatnonzero(np.isfinite(fitted)).tolist()
        self.advance(model, ranks[-1])
        found = held_out = self._pooled(self.searches, model, ranks, self.source)
        if self.trial and self.trial.judges(model):
            tried = partial(self._pooled, [self.trial.search], model, ranks)
            found = credited(found, held_out := tried(counterpart), tried(self.source))
        if model.role != "baseline":
            excess = np.maximum(1, shares_of(fitted[ranks], held_out[VALIDATION]))
            found |= {n: (found[n].T * excess).T for n in found if n.endswith((TESTED, BY_UNIT))}
        if self.reports:
            found[TESTED] *= stretched(self._over_deals, ranks[-1] + 1)[ranks]
        found = {name: by_rank(ranks, each) for name, each in found.items() if name in own}
        if "torn" in found:
            found["torn"] = np.fmax(found["torn"], own["torn"])
        if self.reports:
            own = {n: each for n, each in own.items() if n not in ("by_unit", "by_output", "hits")}
        stored = replace(model.stored, measurements=own | found | {FITTED: fitted})
        return replace(model, stored=stored)

    @cached_property
    def _over_deals(self) -> FloatArray:
        """By rank: PCA's mean error over further deals into folds, over its error in this one.

        On few rows the deal alone moves all errors by several per cent, and PCA's take no time.
        """
        problem, folds = self.delivered.problem, len(self.searches)
        (values, weights), units = problem.parts.train, problem.train_units
        deals = min(_MOST_DEALS, _DEALT_WORK // (values.size * min(values.shape)))
        is_plain = problem.distortion.is_plain_squared and not self.delivered.data.holes
        is_plain &= not problem.given.columns
        is_alike = all(each.problem.inputs == problem.inputs for each in self.searches)
        if problem.predicts or units is None or not (deals and folds > 1 and is_plain and is_alike):
            return np.ones(1)
        rng, units = np.random.default_rng(problem.seed), np.unique(units, return_inverse=True)[1]
        dealt = (rng.permutation(units.max() + 1)[units] % folds for _ in range(deals))
        others = np.sum([cross_validated_errors(values, weights, each) for each in dealt], axis=0)
        ranks, baseline = range(len(problem.pca.axes) + 1), self.searches[0].board[PCA]
        own = self._pooled(self.searches, baseline, ranks, counterpart)[TESTED]
        mean = (own + others[: len(own)] / problem.variance) / (deals + 1)
        return np.asarray((mean + _ROUNDING) / (own + _ROUNDING))

    def _pooled(
        self, searches: Sequence["Search"], model: Candidate, ranks: Sequence[int], source: _Source
    ) -> Measurements:
        """With a row for each of these ranks. Errors are over the V of the delivered search."""
        problem = self.delivered.problem
        each = [[source(search, model, rank) for rank in ranks] for search in searches]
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

        sums = [VALIDATION, *[TESTED, "perturbed_distortion"] * self.reports]
        found = {name: scales @ table(name) for name in sums}
        found |= {name: np.median(np.nan_to_num(table(name)), axis=0) for name in Folding._fields}
        found[UNSURE] = np.sqrt(scales**2 @ table(UNSURE) ** 2)
        found[BY_UNIT] = np.hstack(arrays(BY_UNIT, scales))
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
        gain = (search.data.fewest_trained / search.data.trained_rows) ** _LEARNING_EXPONENT
        return replace(
            curve, band=np.stack([curve.band[0] * (kept + (1 - kept) * gain), curve.band[1]])
        )

    def held_out(self, summary: Summary) -> HeldOut:
        """For each of the delivered curves."""
        delivered = self.delivered
        curves, board = sources_of(delivered, summary), delivered.board

        def measured(search: "Search", source: _Source) -> HeldOut:
            @cache
            def named(name: str, rank: int) -> tuple[str, int]:
                model, rank = source(search, board[name], rank)
                return model.name, rank

            own = {name: [at and named(*at) for at in curve] for name, curve in curves.items()}
            return measure(search, summary, own)

        found = HeldOut.pooled([measured(each, self.source) for each in self.searches])
        if self.trial and any(map(self.trial.judges, board.candidates)):
            tried = partial(measured, self.trial.search)
            found = credited_curves(found, tried(counterpart), tried(self.source))
        for name, curve in curves.items():  # their sums are to be those that `judged` gave
            errors = np.array([board[at[0]].at(at[1], TESTED) if at else np.nan for at in curve])
            factors = scaled(
                np.ones(1), errors * delivered.problem.variance, found.by_unit[name].sum(axis=0)
            )
            found.by_unit[name] *= factors
            if name in found.by_feature:
                found.by_feature[name] *= factors[: len(found.by_feature[name]), None]
        return found
