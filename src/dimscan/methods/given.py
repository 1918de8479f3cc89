"""Given columns: their effects, the baseline of partial PCA, and what a summary says of them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, cast

import numpy as np

from dimscan.core.cache import Cache, StoredModel
from dimscan.core.data import Basis, SplitData
from dimscan.core.distances import VARIANCES
from dimscan.core.evaluation import Alone, given_alone
from dimscan.core.leaderboard import along
from dimscan.core.method import CurveModels, InProcessMethod, Job
from dimscan.core.problem import VALIDATION_ROWS, Problem
from dimscan.core.search import NO_WORKERS, Goal, Search
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import PARTIAL_PCA, PCA, Curve, GivenSummary, Signal, Without
from dimscan.methods.kernel.effects import GivenRegression, effects_of
from dimscan.methods.kernel.ridge import Budget, Sample
from dimscan.models.alignment import Alignment
from dimscan.models.base import GivenEffects, Model
from dimscan.models.kernel import KernelDecoder
from dimscan.models.linear import pca_model
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.curves import first_within
from dimscan.numerics.intervals import is_clearly_lower, margins
from dimscan.numerics.threads import one_thread
from dimscan.progress import Progress
from dimscan.settings import AUTO, FitSettings, ScanSettings
from dimscan.wording import capitalised

_EFFECT = ".effect"
_CLEAR = 2.0  # standard errors, by which variables must add to a prediction


class GivenMethod(InProcessMethod):
    """Every method works on what the given columns leave, so PCA of that is the model to beat.

    Partial PCA takes out a linear regression. Where the effect is curved it is another model, and
    this method supplies it, so that PCA's curve is what other programs would give.
    """

    name, role = "given", "comparison"
    settings: FitSettings

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        return bool(problem.given.columns)

    @classmethod
    def prepared(cls, data: SplitData, settings: FitSettings | ScanSettings) -> SplitData:
        if not (given := data.basis.given):
            return data
        with one_thread():
            effects = effects_of(data, may_curve=settings.encoder != "pca" and data.is_split)
        return data.with_basis(given=replace(given, effects=effects))

    def rounds(self) -> Iterator[list[Job]]:
        if self._is_curved and not self.problem.predicts:
            yield [Job(PARTIAL_PCA, self.problem.baseline_ranks)]

    def train(self, job: Job) -> Model:
        problem = self._linear
        return replace(pca_model(problem.pca.axes), given=problem.given)

    def fit(self, job: Job) -> StoredModel:
        stored, (_, line, _) = super().fit(job), self._linear.given
        assert line
        own = {name + _EFFECT: each for name, each in line.to_arrays().items()}
        own[VARIANCES] = self._linear.pca.variances
        return replace(stored, weights=stored.weights | own)

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        line = KernelDecoder.of(stored.weights, _EFFECT)
        given = GivenEffects(basis.effects.columns, line, line)
        return replace(pca_model(stored.weights["axes"]), given=given)

    def curves(self) -> list[CurveModels]:
        if PARTIAL_PCA not in self.board:
            return []
        own, ranks = [self.board[PARTIAL_PCA]], range(len(self.board.baselines))
        return [CurveModels(PCA, PCA, [self.board.least(own, k) for k in ranks])]

    @property
    def _stops(self) -> bool:
        return False

    @property
    def _is_curved(self) -> bool:
        effect = self.problem.given.on_outputs
        return isinstance(effect, KernelDecoder) and bool(len(effect.centres))

    @cached_property
    def _linear(self) -> Problem:
        data = self.shared.data
        assert data.basis.given
        given = replace(data.basis.given, effects=effects_of(data, may_curve=False))
        return self.goal.problem(data.with_basis(given=given))

    def summarised(self, summary: Summary) -> Summary:
        return replace(summary, nested_model=PARTIAL_PCA) if PARTIAL_PCA in self.board else summary

    def concluded(self, summary: Summary) -> Summary:
        """Each curve starts at the error of the given columns alone."""
        assert self.basis.given
        alone, first = cache(partial(given_alone, self.shared)), self.board.baselines[0].name
        curves = {
            name: self._started(
                summary, each, alone(PARTIAL_PCA if PARTIAL_PCA in each.models else first)
            )
            for name, each in summary.curves.items()
        }
        summary = replace(summary, curves=curves)
        explained = 1 - float(summary.best.errors[0])
        leaders = (each.stored.weights for each in self.board.leaders[1:])
        given = GivenSummary(
            names=list(self.basis.given.names),
            explained=explained,
            added=(explained * self._added()).tolist(),
            curved=self._is_curved,
            aligned=any(map(Alignment.is_among, leaders)) and not summary.only_kind,
            without=None,
        )
        signal = summary.signal and _scaled(summary.signal, 1 - explained)
        summary = replace(summary, given=given, signal=signal)
        curves[PCA] = replace(summary.pca, label=capitalised(summary.baseline))
        summary = self._with_first_steps(replace(summary, curves=curves), explained).with_limits()
        if "without_given" in self.goal.checks and not (summary.unfinished or self.settings.rank):
            given["without"] = self._without(summary)
        return summary

    def _with_first_steps(self, summary: Summary, explained: float) -> Summary:
        """Its other lists by rank start from the given columns too."""
        whole, left = self._checked_alone.sum(axis=0)
        checked = float(left / whole)
        if task := summary.task:
            errors = [checked, *task.validation_error[1:]]
            return replace(summary, task=replace(task, validation_error=errors))
        found: Any = summary.diagnostics
        first = dict.fromkeys(("validation_error", "pca_validation_error"), checked)
        first["perturbed_error"] = 1 - explained
        if (utility := found["utilities"][0]) is not None:
            first["utilities"] = utility - explained * self.board.test_d0
        started = {name: [value, *found[name][1:]] for name, value in first.items()}
        return replace(summary, diagnostics=found | started)

    def _started(self, summary: Summary, curve: Curve, alone: Alone) -> Curve:
        by_unit, hits, _ = alone
        whole, left = by_unit.sum(axis=0)
        factor, task = margins(by_unit, self.settings.seed)[1], summary.task
        judged = left / whole * np.array([1, 1 / factor, factor])  # with the ends of its interval
        curve = replace(curve, errors=_starting(curve.errors, judged[0]))
        if task and curve.excess is not None:
            if not task.predictable:
                return curve
            judged = (judged - task.irreducible) / (1 - task.irreducible)
            if not self._variables_add(task.reference_rank):
                judged = np.minimum(judged, [0, 0, np.inf])
            curve = replace(curve, excess=_starting(curve.excess, judged[0]))
        firsts = {"r2": 1 - left / whole} | self._accuracies(hits)
        scores = {name: _starting(each, firsts[name]) for name, each in curve.scores.items()}
        band = None if curve.band is None else _starting(curve.band, judged[1:])
        return replace(curve, band=band, scores=scores)

    def _accuracies(self, hits: FloatArray) -> dict[str, float]:
        problem, (values, weights) = self.problem, self.problem.parts.test
        cells = weights @ problem.distortion.scored_cells(
            problem.observed(values), problem.test_holes
        )
        if not cells.any():
            return {}
        recalls = np.minimum(hits[cells > 0] / cells[cells > 0], 1) if problem.predicts else [0]
        return {"accuracy": hits.sum() / cells.sum(), "balanced_accuracy": float(np.mean(recalls))}

    def _variables_add(self, rank: int) -> bool:
        """To the prediction from the given columns, on validation rows."""
        own = self.board.leaders[rank].stored.measurements["validation_by_unit"][rank]
        return is_clearly_lower(own, self._checked_alone[:, 1], _CLEAR)

    @cached_property
    def _checked_alone(self) -> FloatArray:
        baseline = self.board.baselines[0].name
        return given_alone(self.shared, baseline, VALIDATION_ROWS).by_unit / self.problem.variance

    def _added(self) -> FloatArray:
        """The share of their whole effect that each column adds, by squared error on test rows."""
        given, folds = self.basis.given, self.shared.folds
        assert given
        errors = np.zeros(len(given.names) + 1)
        if len(given.names) == 1:
            return np.ones(1)
        for each in folds.searches if folds and folds.reports else [self.shared]:
            own = each.problem
            train, _, test = (Sample(own.given_in(x), own.observed(x), w) for x, w in own.parts)
            regression = GivenRegression(train, test, given, Budget.of(len(train.weights)))
            kept = given.owners < np.arange(len(errors))[:, None]
            errors += [regression.error(columns, self._is_curved) for columns in kept]
        gains = np.maximum(-np.diff(errors), 0) + 1e-30
        return np.asarray(gains / gains.sum())

    def _without(self, summary: Summary) -> Without | None:
        """Of the headline's error, by the methods that take seconds."""
        tolerance, rank = summary.headline
        is_met = tolerance != AUTO and summary.best.count(tolerance) is not None
        level = float(summary.error_level(tolerance) if is_met else summary.best.errors[rank])
        if not 0 < level < 1 or summary.only_kind == "columns":
            return None
        data, folds = self.shared.data, self.shared.folds
        if folds and folds.reports and len(data.folds) == 1:  # no model of all rows is needed
            data = data.folds[0]
        data = data.changed(_with_nothing_given)
        quick = [
            each for each in self.goal.methods if each.role != "comparison" and not each.activity
        ]
        settings = replace(self.settings, effort="instant", earlier_efforts=(), tolerance=level)
        goal = Goal(settings, quick, level, stops=not summary.task)
        search = Search.tester(data, goal, Cache(), self.threads)
        for method in search.methods:
            method.train_rounds(NO_WORKERS, Progress(), lambda: None)
        errors = along(search.board.leaders, "distortion") / search.board.test_d0
        return Without(error=level, count=first_within(errors, level))


def _starting(values: FloatArray, first: FloatArray | float) -> FloatArray:
    """With this at rank 0."""
    values = values.copy()
    values[..., 0] = first
    return values


def _with_nothing_given(data: SplitData) -> SplitData:
    return data.with_inputs(lambda rows: data.basis.effects.split(rows)[0]).with_basis(given=None)


def _scaled(signal: Signal, share: float) -> Signal:
    """Its errors were shares of what the given columns leave."""

    def scaled(errors: Any) -> Any:
        if isinstance(errors, dict):
            return {name: scaled(each) for name, each in errors.items()}
        return [*map(scaled, errors)] if isinstance(errors, list) else errors and errors * share

    names = ("floor", "floor_interval", "unshared", "curve", "pca_curve", "band")
    return cast(Signal, {n: scaled(each) if n in names else each for n, each in signal.items()})
