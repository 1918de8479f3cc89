"""A run's errors on hidden cells, and the signal count that follows from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dimscan.core.data import Basis
from dimscan.core.hidden import in_folds, is_smooth
from dimscan.core.leaderboard import Candidate, Leaderboard, along
from dimscan.core.problem import Problem
from dimscan.core.signal import (
    SHARED,
    CellsInRow,
    HiddenErrors,
    SplitErrors,
    count_interval,
    is_floor,
    signal_count,
    still_falls,
    unshared,
)
from dimscan.core.summary_parts import AT_RANDOM, BEST, IN_RUNS, LINEAR_ENCODER, PCA, Curve, Signal
from dimscan.models.base import Model
from dimscan.numerics.arrays import BoolArray, FloatArray, block_rows, plain
from dimscan.numerics.curves import stretched
from dimscan.numerics.intervals import margins
from dimscan.numerics.rows import Rows
from dimscan.numerics.threads import in_threads, one_thread

_FEWEST_RANKS = 12
_EVERY_RANK, _GROWTH = 20, 1.2  # past this rank, a curved model is measured at ever fewer
_VALIDATION, _TEST = 0, 1


class _Count(NamedTuple):
    errors: FloatArray  # on validation rows, (units, ranks from 0)
    curved: BoolArray  # by rank
    count: int  # type: ignore[assignment]


@dataclass(eq=False)
class SignalMeter:
    """Every model is tried on the same hidden cells, and only once."""

    problem: Problem
    basis: Basis
    board: Leaderboard
    load: Callable[[str], Model]
    threads: int | None
    _measured: dict[tuple[str, int, int], FloatArray] = field(default_factory=dict)

    @property
    def applies(self) -> bool:
        return not self.problem.predicts and self.problem.distortion.suits_least_squares

    def count(self) -> int | None:
        """Of the models so far, on validation rows. None if there is no clear floor."""
        if not self._is_measurable:
            return None
        count, curves = self._count(self._leaders).count, (self._leaders, self.board.baselines)
        return count if self._is_floor(count, _VALIDATION, *map(along, curves)) else None

    def signal(self, curves: Mapping[str, Curve]) -> Signal | None:
        """Counts are chosen on validation rows, and errors are those of the test rows.

        Those rows can withdraw a count, if they show no floor there, but cannot change it.
        """
        if not self._is_measurable:
            return None
        seed, count = self.problem.seed, self.count()
        tested, pca = (self._errors(each, _TEST) for each in (self._leaders, self.board.baselines))
        curve, pca_curve = (each.sum(axis=0) / each[:, 0].sum() for each in (tested, pca))
        band = curve * margins(tested, seed) ** np.array([[-1], [1]])
        found = Signal(
            floor=None,
            floor_interval=None,
            unshared=None,
            count=None,
            interval=None,
            pca_count=None,
            linear_count=None,
            curve=plain(curve),
            pca_curve=plain(pca_curve),
            band=plain({"low": band[0], "high": band[1]}),
            hidden=self._split or (IN_RUNS if self._smooth else AT_RANDOM),
        )
        whole = curves[BEST].errors
        if self.problem.owners is not None:  # whose leaders here are not those of any curve
            whole = along(self._leaders, "distortion") / self._leaders[0].at(0, "distortion")
        elif self.board.only:
            names = [PCA if each.name == PCA else LINEAR_ENCODER for each in self._leaders]
            whole = np.array(
                [curves[n].errors[k] for k, n in enumerate(names[: len(curves[PCA].errors)])]
            )
        if count is None or not self._is_floor(count, _TEST, whole, curves[PCA].errors):
            return found
        (checked, curved, _), features = self._count(self._leaders), self._features
        found["floor"], found["floor_interval"] = plain(curve[count]), plain(band[:, count])
        found["unshared"] = plain(unshared(count, curve[count], whole[count], self._cells(_TEST)))
        found["count"] = count
        found["interval"] = count_interval(checked, count, features, curved, seed)
        found["pca_count"] = self._count(self.board.baselines).count
        if self.board.of_method(LINEAR_ENCODER):
            found["linear_count"] = self._count(self._linear_leaders).count
        return found

    def _is_floor(self, count: int, part: int, whole: FloatArray, pca: FloatArray) -> bool:
        """`whole` and `pca` are the leaders' and PCA's errors on that part's whole rows."""
        errors = self._errors(self._leaders, part)
        hidden = errors.sum(axis=0) / errors[:, 0].sum()
        if hidden[count] >= 1 if count else np.nanmin(hidden) < SHARED:
            return False
        if self._split and len(hidden) <= self._features - 2 and still_falls(hidden):
            return False
        if self.problem.distortion.has_shares:  # near the last rank, every model is about exact
            whole = whole[: max(count + 3, self._features // 2)]
        return is_floor(count, hidden[count], whole / pca[0], pca / pca[0], self._cells(part))

    def _cells(self, part: int) -> CellsInRow:
        features, holes = self._features, self.problem.holes
        present = features * (1 - holes[part].mean()) if holes else features
        seen = self._parts[part].seen * (features / self.problem.inputs)
        return CellsInRow(features, present, seen, self.problem.owners is not None)

    @property
    def _features(self) -> int:
        """A category is hidden whole, and counts once."""
        owners = self.problem.owners
        return self.problem.inputs if owners is None else len(np.unique(owners))

    @property
    def _split(self) -> str | None:
        """What the loss does in place of hiding cells, if anything."""
        return self.problem.distortion.loss.hidden

    @property
    def _is_measurable(self) -> bool:
        return self.applies and all(part.of_components[:, 0].any() for part in self._parts)

    @property
    def _leaders(self) -> list[Candidate]:
        """A kept column has all of its noise, so own columns cannot show what the columns share."""
        return self._linear_leaders if self.board.only else self._or_baseline(self.board.leaders)

    @property
    def _linear_leaders(self) -> list[Candidate]:
        return self._or_baseline(self.board.leaders_of(LINEAR_ENCODER))

    def _or_baseline(self, leaders: list[Candidate]) -> list[Candidate]:
        """With levels, a model can lead by copying them, and hide what the columns still share.

        A model can also be rejected for learning their thresholds, which survive a shuffle. At
        PCA's own count it saves no variable, so there it may still show the floor.
        """
        if self.problem.owners is None:
            return leaders
        rank, choices = self._pca_count, [self.board.baselines, leaders]
        for each in self.board.of_method(LINEAR_ENCODER):
            if self.board.is_folded(each, rank):
                choices.append([*leaders[:rank], each, *leaders[rank + 1 :]])
        errors = [self._errors(each, _VALIDATION).sum(axis=0) for each in choices]
        return [choices[best][k] for k, best in enumerate(np.nanargmin(errors, axis=0))]

    def _count(self, models: Sequence[Candidate]) -> _Count:
        errors = self._errors(models, _VALIDATION)
        curved = np.array([each.name != PCA for each in models[: self._length]])
        count = signal_count(errors, self._features, curved)
        if models[count].name == PCA and models[self._pca_count].name == PCA:
            count = self._pca_count
        return _Count(errors, curved, count)

    def _errors(self, models: Sequence[Candidate], part: int) -> FloatArray:
        """(units, ranks from 0), with NaN where it is not measured."""
        errors = stretched(self._parts[part].of_components.T, self._length).T
        names = {k: each.name for k, each in enumerate(models[: self._length]) if each.name != PCA}
        sparse = np.round(_EVERY_RANK * _GROWTH ** np.arange(20))
        wanted = [(name, k, part) for k, name in names.items() if k < _EVERY_RANK or k in sparse]
        lacking = [each for each in wanted if each not in self._measured]
        loaded = {name: self.load(name) for name, *_ in lacking}

        def measure(key: tuple[str, int, int]) -> FloatArray:
            return self._parts[part].of_model(loaded[key[0]], key[1])

        self._measured |= zip(lacking, in_threads(measure, lacking, self.threads), strict=True)
        for rank, name in names.items():
            errors[:, rank] = self._measured.get((name, rank, part), np.nan)
        return errors

    @cached_property
    def _pca_count(self) -> int:
        errors = self._parts[_VALIDATION].of_components
        return signal_count(errors, self._features)

    @cached_property
    def _length(self) -> int:
        """Of the curves. They run well past the floor, since no model needs more ranks than PCA."""
        if self._split:
            return len(self.board.baselines)
        return min(len(self.board.baselines), 1 + max(_FEWEST_RANKS, 2 * self._pca_count))

    @cached_property
    def _smooth(self) -> bool:
        if self.problem.distortion.has_shares:
            return False
        train, rng = self.problem.parts.train, np.random.default_rng(0)
        return is_smooth(train.sample(block_rows(4 * self.problem.inputs), rng).values)

    @cached_property
    def _parts(self) -> Sequence[HiddenErrors | SplitErrors]:
        return self._split_rows() if self._split else self._hidden_cells()

    def _split_rows(self) -> list[SplitErrors]:
        problem, baseline = self.problem, self.load(PCA)

        def of(part: int) -> SplitErrors:
            rows, units = (
                problem.parts[1 + part],
                (problem.validation_units, problem.test_units)[part],
            )
            rng = np.random.default_rng(part)
            return SplitErrors(
                rows, units, problem.distortion.loss, baseline, self._length - 1, rng
            )

        return in_threads(of, (_VALIDATION, _TEST), self.threads)

    def _hidden_cells(self) -> list[HiddenErrors]:
        problem, owners, smooth = self.problem, self.basis.scaler.owners, self._smooth
        with one_thread():
            gaussian = self.basis.any_filler.gaussian

        def of(part: int) -> HiddenErrors:
            values, weights = problem.parts[1 + part]
            values = np.where(problem.holes[part], np.nan, values) if problem.holes else values
            hidden = in_folds(Rows(values, weights), owners, smooth, np.random.default_rng(part))
            units = (problem.validation_units, problem.test_units)[part]
            found = HiddenErrors(hidden, units, gaussian, problem.distortion)
            _ = found.of_components
            return found

        return in_threads(of, (_VALIDATION, _TEST), self.threads)
