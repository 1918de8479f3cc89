"""The input's own columns as a method. It has a curve, and leads only where it is asked to.

Its search adds the best feature, swaps any that another betters, and looks back a rank.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dimscan.columns.angles import Angles
from dimscan.columns.scaling import Scaler
from dimscan.core.cache import StoredModel
from dimscan.core.data import Basis, forced_columns
from dimscan.core.folding import MOST_KEPT_GAIN, ReconstructionFoldingTest
from dimscan.core.method import CurveModels, Job
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import COLUMNS
from dimscan.methods.kernel.base import MOST_CURVED, RankSearchMethod, has_stalled
from dimscan.methods.kernel.ridge import (
    Regression,
    Sample,
    beside_given,
    emphasis_of,
    fitted_decoder,
)
from dimscan.methods.kernel.weight_search import Objective
from dimscan.models.base import GivenEffects, Model, ResidualRegression
from dimscan.models.kernel import KernelDecoder, OwnColumns
from dimscan.numerics.arrays import (
    FloatArray,
    IntArray,
    shares_of,
    squares,
    unit_columns,
    with_ones,
)
from dimscan.numerics.pca import pivots

Chosen = tuple[int, ...]  # features, by their place in the input

_SHORTLIST, _SHORTLIST_FOR_TARGETS = 6, 12
_MOST_CANDIDATES = 1024
_ALIKE = 0.95  # residuals that correlate so much would fill a shortlist with one choice
_CLEARLY_LOWER = 0.98
_SPREAD, _JITTER = 0.7, 0.05

_SWAPPED_RANKS = 6  # past these, greedy choice is as good for a fraction of the time
_LEAST_GAIN = 0.02  # for a target: two further columns that gain less end the search
_MOST_KEPT, _TAIL_VALUES = 255, 1 << 21
_METRIC_STEPS = 5


class Fit(NamedTuple):
    error: float  # on validation rows
    decoder: KernelDecoder  # of the chosen features' scaled columns


@dataclass(frozen=True)
class ColumnSearch:
    """The samples' inputs are all the scaled columns. Every set is tried on the same rows."""

    train: Sample
    checked: Sample
    scaler: Scaler
    centres: int
    predicts: bool
    scales: FloatArray = field(default_factory=lambda: np.zeros(0))  # of any given columns
    _fits: dict[frozenset[int], Fit] = field(default_factory=dict, init=False)

    def fit(self, chosen: Chosen) -> Fit:
        """Its decoder reads the features in rising order."""
        if (key := frozenset(chosen)) not in self._fits:
            train, columns = self.train, self.scaler.columns_of(sorted(key))
            metric = half_whitening(train.inputs[:, columns], train.weights)
            metric = beside_given(metric, self.scales)
            points = (train.beside(train.inputs[:, columns]) @ metric).astype(np.float32)
            regression = Regression(points, points[self._centres] if key else points[:0], train)
            noise = np.sum(regression.linear_residuals**2) / self.variance
            found = regression.solved(regression.penalty_for(float(noise)))
            decoder, checked = found.reading(metric, len(columns)), self.checked
            missed = checked.outputs - decoder.decode(checked.beside(checked.inputs[:, columns]))
            self._fits[key] = Fit(self.checked.error(missed), decoder)
        return self._fits[key]

    def residuals(self, chosen: Chosen, rows: Sample) -> FloatArray:
        kept = rows.beside(rows.inputs[:, self.scaler.columns_of(sorted(chosen))])
        return rows.outputs - self.fit(chosen).decoder.decode(kept).astype(np.float32)

    @cached_property
    def variance(self) -> float:
        train = self.train
        return train.error(train.outputs - train.weights @ train.outputs) + 1e-30

    def best_of(self, sets: Sequence[Chosen]) -> Chosen:
        """A tie goes to the first. The fits are too small to gain from threads."""
        return min(sets, key=lambda each: self.fit(each).error)

    def extended(self, chosen: Chosen) -> Chosen:
        return self.best_of([(*chosen, each) for each in self.shortlist(chosen)])

    def swapped(self, chosen: Chosen, forced: int) -> Chosen:
        """With each feature after the first `forced` in turn replaced, if that clearly helps."""
        for place in range(forced, len(chosen)):
            chosen = self.clearly_better(self.best_of([chosen, *self.swaps(chosen, place)]), chosen)
        return chosen

    def shortened(self, chosen: Chosen, forced: int) -> Chosen:
        """Without the one that is missed least."""
        places = range(len(chosen) - 1, forced - 1, -1)
        return self.best_of([chosen[:place] + chosen[place + 1 :] for place in places])

    def ordered(self, chosen: Chosen, forced: int) -> Chosen:
        """Each is the one that adds most to those before it, as far as a straight line can tell."""
        order, left = list(chosen[:forced]), list(chosen[forced:])
        while len(left) > 1:
            merits = self._merits(tuple(order), left, curved=False)[0]
            order.append(left.pop(int(np.argmax(merits))))
        return (*order, *left)

    def clearly_better(self, challenger: Chosen, holder: Chosen) -> Chosen:
        wins = self.fit(challenger).error < _CLEARLY_LOWER * self.fit(holder).error
        return challenger if wins else holder

    def swaps(self, chosen: Chosen, place: int) -> Iterator[Chosen]:
        """With each of the likeliest other features in this place."""
        before, later = chosen[:place], chosen[place + 1 :]
        for other in self.shortlist(before + later, passed_over=chosen[place]):
            yield (*before, other, *later)

    def shortlist(self, chosen: Chosen, passed_over: int | None = None) -> list[int]:
        """The features whose own news, beyond the chosen ones, explain most of what is missed."""
        others = [f for f in self._screened(chosen) if f not in chosen and f != passed_over]
        count = _SHORTLIST_FOR_TARGETS if self.predicts else _SHORTLIST
        if len(others) <= count:
            return others
        merits, news = self._merits(chosen, others, curved=True)
        ranked = np.argsort(-merits, kind="stable")
        picks, open_ = ranked[: count // 2].tolist(), ranked[count // 2 :]
        while len(picks) < count:  # half are the best, and half the best that differ from those
            likeness = np.abs(news[:, picks].T @ news[:, open_[:500]]).max(axis=0)
            place = int(np.argmax(likeness < _ALIKE))
            picks.append(int(open_[place]))
            open_ = np.delete(open_, place)
        return [others[pick] for pick in picks]

    def _screened(self, chosen: Chosen) -> list[int]:
        """Of very many features, those that correlate most with what is missed."""
        features, train = np.flatnonzero(self.scaler.modelled), self.train
        if len(features) > _MOST_CANDIDATES:
            cross = (self.residuals(chosen, train).T * train.weights) @ train.inputs
            merits = (squares(cross.T) / self._mean_squares)[: len(features)]
            features = features[np.sort(np.argsort(-merits, kind="stable")[:_MOST_CANDIDATES])]
        return list(map(int, features))

    def _merits(
        self, chosen: Chosen, others: Sequence[int], curved: bool
    ) -> tuple[FloatArray, FloatArray]:
        """The error that each would save, and its part that the chosen lack, of length 1."""
        train, roots = self.train, np.sqrt(self.train.weights)[:, None]
        kept = train.inputs[:, self.scaler.columns_of(sorted(chosen))]
        known = np.linalg.qr(roots * with_ones(kept))[0]

        def new_part(values: FloatArray) -> FloatArray:
            values = roots * values
            values -= known @ (known.T @ values)
            return shares_of(values, np.sqrt(np.einsum("ij,ij->j", values, values)) + 1e-6)

        own = train.inputs[:, self.scaler.columns_of(others)[: len(others)]]
        missed = roots * (self.residuals(chosen, train) if curved else train.outputs)
        news = new_part(own)
        merits = np.sum((missed.T @ news) ** 2, axis=0)
        for category, columns in self.scaler.level_columns():
            if category.column in others:  # all levels but one are news
                explained = np.sum((missed.T @ new_part(train.inputs[:, columns])) ** 2)
                merits[others.index(category.column)] = explained * (1 - 1 / len(columns))
        if curved and self.predicts:  # a target may bend with a feature, or with a product of two
            centred = unit_columns(np.column_stack([own, kept])) * np.float32(np.sqrt(len(own)))
            own, kept = np.split(centred, [len(others)], axis=1)
            for factor in (own, *(each[:, None] for each in kept.T)):
                merits += np.sum((missed.T @ new_part(own * factor)) ** 2, axis=0)
        return merits, news

    @cached_property
    def _mean_squares(self) -> FloatArray:
        inputs, weights = self.train.inputs, self.train.weights
        return np.asarray(np.einsum("i,ij,ij->j", weights, inputs, inputs) + 1e-30)

    @cached_property
    def _centres(self) -> IntArray:
        return self.train.centres(self.centres, np.random.default_rng(0))


def half_whitening(values: FloatArray, weights: FloatArray) -> FloatArray:
    """A metric in which the gap between two similar columns counts, but less than they do."""
    centred = (values - weights @ values).astype(np.float64)
    spreads = np.sqrt(weights @ centred**2) + 1e-12
    spreads[np.ptp(values, axis=0) == 0] = 1  # it varies in other rows
    variances, vectors = np.linalg.eigh((centred / spreads).T * weights @ (centred / spreads))
    widths = (np.maximum(variances, 1e-10) * variances.max(initial=1e-10)) ** 0.25
    return np.asarray(_SPREAD * vectors / widths / spreads[:, None])


def with_jitter(train: Sample, scaler: Scaler) -> Sample:
    """With a little noise on every level, which acts as a ridge.

    A category's levels add up to 1, and a sample can lack a rare one. Least squares would give
    those directions any weight, and a new row with that level would then get an absurd result.
    """
    if not (levels := [columns for _, columns in scaler.level_columns()]):
        return train
    inputs, columns = train.inputs.copy(), np.concatenate(levels)
    spreads = _JITTER / scaler.scale[scaler.varying][columns]
    inputs[:, columns] += np.random.default_rng(0).normal(0, spreads, (len(inputs), len(columns)))
    return train.reading(inputs)


def _effects(basis: Basis) -> GivenEffects:
    """A decoder of classes gives whole logits."""
    is_whole = basis.distortion.is_categorical
    return basis.effects._replace(on_outputs=None) if is_whole else basis.effects


class ColumnsMethod(RankSearchMethod):
    name, label, prefix, role = COLUMNS, "Own columns", "columns", "comparison"

    def find_ranks(self) -> Iterator[range]:
        search, forced = self._search, len(self._forced)
        sets: list[Chosen] = [self._forced[:count] for count in range(forced + 1)]
        while len(sets) <= self._most_curved and not self._is_done(sets):
            sets.append(search.extended(sets[-1]))
            if len(sets[-1]) - forced > _SWAPPED_RANKS:
                continue
            sets[-1] = search.swapped(sets[-1], forced)
            for rank in range(len(sets) - 2, forced, -1):
                better = search.clearly_better(search.shortened(sets[rank + 1], forced), sets[rank])
                if better is sets[rank]:
                    break
                sets[rank] = better
        self._sets = [search.ordered(each, forced) for each in sets]
        last, further = self._head(curved := len(sets) - 1), ResidualRegression.none(curved)
        if not self.problem.predicts:
            last, further = self._with_tail(last)
        self._last, self._sets[-1] = Model.of(last, further), tuple(last.features)
        yield from (range(rank, rank + 1) for rank in range(1, curved))
        yield range(curved, len(last.features) + 1)

    def train(self, job: Job) -> Model:
        if (rank := job.ranks[0]) == len(self._sets) - 1:
            return self._last
        return Model.of(self._head(rank), ResidualRegression.none(rank))

    def facts(self, job: Job) -> dict[str, Any]:
        kept = [self.basis.input_features[each] for each in self._sets[job.ranks[0]]]
        return super().facts(job) | {"kept": kept}

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        axes, effects = None if basis.targets else basis.pca_axes, _effects(basis)
        own = OwnColumns.of(stored.weights, basis.scaler, axes, effects)
        return Model.of(own, ResidualRegression.of(own.curved, stored.weights))

    def curves(self) -> list[CurveModels]:
        return [CurveModels(self.name, self.label, self.board.models_of(self.name))]

    def summarised(self, summary: Summary) -> Summary:
        kept = [each.stored.facts["kept"] for each in self.board.of_method(self.name)]
        forced = forced_columns(self.settings, summary.input_features)
        return replace(summary, column_sets=sorted(kept, key=len), forced_columns=forced)

    def _is_done(self, sets: list[Chosen]) -> bool:
        if self.problem.predicts and len(sets) <= (self.problem.rank or 0):
            return False  # no linear correction could serve that rank
        errors = np.array([self._search.fit(each).error for each in sets[len(self._forced) :]])
        if len(sets) > 1 and errors[-1] < self.enough * self.problem.variance:
            return True
        if self.problem.predicts:
            return has_stalled(list(1 - errors[1:] / (errors[:-1] + 1e-30)), _LEAST_GAIN)
        angles = {*self.basis.scaler.transforms.columns_of(Angles)}
        return len(sets) > self.budget.curved_columns and angles <= {*sets[-1]}

    @cached_property
    def _forced(self) -> Chosen:
        names = self.basis.input_features
        return tuple(map(names.index, forced_columns(self.settings, names)))

    @cached_property
    def _most_curved(self) -> int:
        scaler = self.basis.scaler
        features = int(scaler.modelled.sum()) - scaler.transforms.offsets  # shares add up to 1
        return min(features, MOST_CURVED, self.most_variables, max(1, len(self.pool.places) - 1))

    @cached_property
    def _train(self) -> Sample:
        return with_jitter(self.pool.train, self.basis.scaler)

    @cached_property
    def _search(self) -> ColumnSearch:
        train, sizes, rng = self._train, self.budget.columns, self.rng(1)
        return ColumnSearch(
            train.drawn(sizes.rows, rng, emphasis_of(train.outputs)).leading_outputs(),
            self.pool.validation.drawn(sizes.checked_rows, rng).leading_outputs(),
            self.basis.scaler,
            sizes.centres,
            self.problem.predicts,
            self.scales,
        )

    def _head(self, rank: int) -> OwnColumns:
        """The model of this rank's set, once a few steps have fitted its metric too."""
        chosen, search, scaler = self._sets[rank], self._search, self.basis.scaler
        sizes, rng, columns = self.budget.columns, self.rng(2, rank), scaler.columns_of(chosen)
        emphasis = emphasis_of(search.residuals(chosen, self._train.leading_outputs()))
        train = self._train.reading(self._train.inputs[:, columns])
        validation = self.pool.validation.reading(self.pool.validation.inputs[:, columns])
        metric, scales = half_whitening(train.inputs, train.weights), self.scales
        if sizes.centres:
            white, checked = (
                each.reading((each.inputs @ metric).astype(np.float32)).leading_outputs().whole
                for each in (train, validation.drawn(sizes.checked_rows, rng))
            )
            objective = Objective(
                white.drawn(sizes.rows, rng, emphasis),
                white.inputs[white.centres(sizes.centres, rng, emphasis)],
                checked,
                search.variance,
                noise=search.fit(chosen).error / search.variance,
                pull=0,
                scales=scales,
            )
            trial = objective.minimised([np.eye(len(metric))], _METRIC_STEPS)
            metric, scales = metric @ trial.weights, trial.scales
        metric = beside_given(metric, scales)
        sizes, distortion = self.budget.delivered_columns, self.problem.distortion
        axes = None if self.problem.predicts else self.axes
        for own in (sizes, sizes._replace(centres=0)):  # a line, if a curve gains by skew alone
            decoder = fitted_decoder(train, validation, metric, emphasis, own, distortion, rng)
            head = OwnColumns(np.array(chosen), scaler, decoder, axes, _effects(self.basis))
            if not (own.centres and self._gains_by_skew(Model.of(head), rank)):
                break
        return head

    def _gains_by_skew(self, model: Model, rank: int) -> bool:
        can_tell = self.problem.distortion.outputs_are_means and not self.problem.predicts
        return can_tell and self._folding_test.kept_by_sources(model, rank) > MOST_KEPT_GAIN

    @cached_property
    def _folding_test(self) -> ReconstructionFoldingTest:
        return ReconstructionFoldingTest(self.problem, self.rng(4))

    def _with_tail(self, head: OwnColumns) -> tuple[OwnColumns, ResidualRegression]:
        """Further columns, each the one whose residual explains most of the others'."""
        scaler, width, start = self.basis.scaler, self.problem.inputs, len(head.features)
        rows = self._train.drawn(self.budget.delivered_columns.rows, self.rng(3))
        whole_rows = self.problem.given.restored(*self.problem.given.split(rows.whole.inputs))
        rebuilt = head.decode(Model.of(head).encode(whole_rows, start))
        residuals = self.problem.observed(whole_rows) - rebuilt
        angles = scaler.transforms.columns_of(Angles)
        free = np.setdiff1d(np.flatnonzero(scaler.modelled), [*head.features, *angles])
        most = min(_MOST_KEPT, len(rows.weights) // 2, _TAIL_VALUES // width, self.most_variables)
        room, columns = most - start, scaler.columns_of(free)
        count = room if len(columns) == len(free) else _MOST_KEPT  # a category has several columns
        picked = columns[pivots(residuals, rows.weights, columns, count)]
        added = np.array([*dict.fromkeys(scaler.owners[picked].tolist())], np.intp)[: max(0, room)]
        whole = replace(head, features=np.append(head.features, added))
        missed = residuals[:, whole.columns_between(start, len(whole.features))]
        return whole, ResidualRegression.fitted(start, missed, residuals, rows.weights)
