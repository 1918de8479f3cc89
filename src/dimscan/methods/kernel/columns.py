"""The input's own columns as a method. It has a curve, and leads only where it is asked to."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dimscan.columns.angles import Angles
from dimscan.core.cache import StoredModel
from dimscan.core.curve import COLUMNS
from dimscan.core.data import Basis, forced_columns
from dimscan.core.method import CurveModels, Job
from dimscan.core.summary import Summary
from dimscan.methods.kernel.base import MOST_CURVED, RankSearchMethod, Reach, has_stalled
from dimscan.methods.kernel.column_search import Chosen, ColumnSearch, half_whitening, with_jitter
from dimscan.methods.kernel.ridge import Sample, draw_centres, emphasis_of, fitted_decoder
from dimscan.methods.kernel.weight_search import Objective
from dimscan.models.base import Model, ResidualRegression
from dimscan.models.kernel import OwnColumns
from dimscan.numerics.pca import pivots, project
from dimscan.numerics.rows import Rows

_SWAPPED_RANKS = 6  # past these, greedy choice is as good for a fraction of the time
_LEAST_GAIN = 0.02  # for a target: two further columns that gain less end the search
_MOST_KEPT, _TAIL_VALUES = 255, 1 << 21
_METRIC_STEPS = 5


class ColumnsMethod(RankSearchMethod):
    name, label, prefix, role = COLUMNS, "Own columns", "columns", "comparison"

    def search(self) -> Reach:
        search, forced, predicts = self._search, self._forced, self.problem.predicts
        sets: list[Chosen] = [forced[:count] for count in range(len(forced) + 1)]
        while len(sets) <= self._most_curved and not self._is_done(sets):
            chosen = search.extended(sets[-1])
            if len(chosen) - len(forced) <= _SWAPPED_RANKS:
                chosen = search.swapped(chosen, len(forced))
                for rank in range(len(sets) - 1, len(forced), -1):
                    above = chosen if rank == len(sets) - 1 else sets[rank + 1]
                    better = search.clearly_better(search.shortened(above, len(forced)), sets[rank])
                    if better is sets[rank]:
                        break
                    sets[rank] = better
            sets.append(chosen)
        self._sets = [search.ordered(each, len(forced)) for each in sets]
        head = self._head(curved := len(sets) - 1)
        none = ResidualRegression.none(curved)
        self._last, self._further = (head, none) if predicts else self._with_tail(head)
        return Reach(curved, len(self._last.features))

    def train(self, job: Job) -> Model:
        if (rank := job.ranks[0]) == self.reach.curved:
            return Model.of(self._last, self._further)
        return Model.of(self._head(rank), ResidualRegression.none(rank))

    def facts(self, job: Job) -> dict[str, Any]:
        own = self._last.features if job.ranks[0] == self.reach.curved else self._sets[job.ranks[0]]
        return super().facts(job) | {"kept": [self.basis.input_features[each] for each in own]}

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        own = OwnColumns.of(stored.weights, basis.scaler, None if basis.targets else basis.pca_axes)
        return Model.of(own, ResidualRegression.of(own.curved, stored.weights))

    def curves(self) -> list[CurveModels]:
        return [CurveModels(self.name, self.label, self.board.models_of(self.name))]

    def summarised(self, summary: Summary) -> Summary:
        sets = sorted(
            (each.stored.facts["kept"] for each in self.board.of_method(self.name)), key=len
        )
        forced = forced_columns(self.settings, summary.input_features)
        return replace(summary, column_sets=sets, forced_columns=forced)

    def _is_done(self, sets: list[Chosen]) -> bool:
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
        return min(features, MOST_CURVED, self.most_variables, max(1, len(self.pool[0]) - 1))

    @cached_property
    def _samples(self) -> tuple[Sample, Sample]:
        """Training and validation rows: all the scaled columns, and the targets or the scores."""
        problem, axes = self.problem, self.problem.pca.axes[: self.components]

        def of(rows: Rows) -> Sample:
            values = rows.values
            outputs = problem.observed(values) if problem.predicts else project(axes, values)
            return Sample(values[:, : problem.inputs], outputs, rows.weights.astype(np.float32))

        return with_jitter(of(self.pool[1]), self.basis.scaler), of(self.pool[2])

    @cached_property
    def _search(self) -> ColumnSearch:
        (train, validation), sizes, rng = self._samples, self.budget.columns, self.rng(1)
        return ColumnSearch(
            train.drawn(sizes.rows, rng, emphasis_of(train.outputs)).leading_outputs(),
            validation.drawn(sizes.checked_rows, rng).leading_outputs(),
            self.basis.scaler,
            sizes.centres,
            self.problem.predicts,
            self.threads,
        )

    def _head(self, rank: int) -> OwnColumns:
        """The model of this rank's set, once a few steps have fitted its metric too."""
        chosen, search, scaler = self._sets[rank], self._search, self.basis.scaler
        sizes, rng, columns = self.budget.columns, self.rng(2, rank), scaler.columns_of(chosen)
        emphasis = emphasis_of(search.residuals(chosen, self._samples[0].leading_outputs()))
        train, validation = (
            each._replace(inputs=each.inputs[:, columns]) for each in self._samples
        )
        metric = half_whitening(train.inputs, train.weights)
        if sizes.centres:
            white, checked = (
                each._replace(inputs=(each.inputs @ metric).astype(np.float32)).leading_outputs()
                for each in (train, validation.drawn(sizes.checked_rows, rng))
            )
            objective = Objective(
                white.drawn(sizes.rows, rng, emphasis),
                white.inputs[draw_centres(white, sizes.centres, rng, emphasis)],
                checked,
                search.variance,
                noise=search.fit(chosen).error / search.variance,
                pull=0,
            )
            metric = metric @ objective.minimised([np.eye(len(metric))], _METRIC_STEPS).weights
        decoder = fitted_decoder(
            train,
            validation,
            metric,
            emphasis,
            self.budget.delivered_columns,
            self.problem.distortion,
            rng,
        )
        axes = None if self.problem.predicts else self.problem.pca.axes[: self.components]
        return OwnColumns(np.array(chosen), scaler, decoder, axes)

    def _with_tail(self, head: OwnColumns) -> tuple[OwnColumns, ResidualRegression]:
        """Further columns, each the one whose residual explains most of the others'."""
        scaler, width = self.basis.scaler, self.problem.inputs
        rows = self._samples[0].drawn(self.budget.delivered_columns.rows, self.rng(3))
        residuals = rows.inputs - head.decode(head.encode(rows.inputs, len(head.features)))
        angles = scaler.transforms.columns_of(Angles)
        free = np.setdiff1d(np.flatnonzero(scaler.modelled), [*head.features, *angles])
        room = min(_MOST_KEPT, len(rows.weights) // 2, _TAIL_VALUES // width) - len(head.features)
        room = min(room, self.most_variables - len(head.features))
        columns = scaler.columns_of(free)
        picked = columns[
            pivots(
                residuals, rows.weights, columns, room if len(columns) == len(free) else _MOST_KEPT
            )
        ]
        added = np.array([*dict.fromkeys(scaler.owners[picked].tolist())], np.intp)[: max(0, room)]
        whole, start = replace(head, features=np.append(head.features, added)), len(head.features)
        missed = residuals[:, whole.columns_between(start, len(whole.features))]
        return whole, ResidualRegression.fitted(start, missed, residuals, rows.weights)
