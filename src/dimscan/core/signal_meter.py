"""The errors of a search's models on hidden cells, from which `signal.py` reads a count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from dimscan.core.evaluation import given_alone
from dimscan.core.hidden import HiddenErrors, SplitErrors, in_folds, is_smooth
from dimscan.core.leaderboard import Candidate, along
from dimscan.core.pooling import Counterpart
from dimscan.core.problem import TEST_ROWS, VALIDATION_ROWS
from dimscan.core.signal import (
    SHARED,
    CellsInRow,
    count_interval,
    is_floor,
    signal_count,
    still_falls,
    unshared,
)
from dimscan.core.summary_parts import AT_RANDOM, BEST, IN_RUNS, LINEAR_ENCODER, PCA, Curve, Signal
from dimscan.models.base import Model
from dimscan.numerics.arrays import FloatArray, IntArray, block_rows, plain
from dimscan.numerics.curves import stretched
from dimscan.numerics.intervals import margins
from dimscan.numerics.threads import in_threads

if TYPE_CHECKING:
    from dimscan.core.search import Search

_FEWEST_RANKS = 12
_EVERY_RANK, _GROWTH = 20, 1.2  # past this rank, a curved model is measured at ever fewer


@dataclass(eq=False)
class SignalMeter:
    """Every model is tried on the same hidden cells, and only once."""

    search: "Search"
    _measured: dict[tuple[str, int, int, bool], FloatArray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Cells are hidden from the folds' models, if it has any."""
        self.board, folds = self.search.board, self.search.folds
        self._searches = folds.searches if folds else [self.search]
        self.problem = self._searches[0].problem

    def count(self) -> int | None:
        """Of the models so far, on validation rows. None if there is no clear floor."""
        if not self._is_measurable:
            return None
        count, curves = self._count(self._leaders), (self._leaders, self.board.baselines)
        whole, pca = (self._of_what_is_left(along(each)) for each in curves)
        return count if self._is_floor(count, VALIDATION_ROWS, whole, pca) else None

    def signal(self, curves: Mapping[str, Curve]) -> Signal | None:
        """Counts are chosen on validation rows, and errors are those of the test rows.

        Those rows can withdraw a count, if they show no floor there, but cannot change it.
        """
        if not self._is_measurable:
            return None
        seed, plain_count, leaders = self.problem.seed, self.count(), self._leaders
        pca = along(self.board.baselines, "distortion") / self.board.test_d0
        whole, pca = map(self._of_what_is_left, (self._on_whole_rows(leaders, curves), pca))
        is_clear = plain_count is not None and self._is_floor(plain_count, TEST_ROWS, whole, pca)
        count, projected = self._projected((plain_count or 0) * is_clear)
        tested = self._errors(leaders, TEST_ROWS, projected)
        pca = self._errors(self.board.baselines, TEST_ROWS)
        curve, pca_curve = (each.sum(axis=0) / each[:, 0].sum() for each in (tested, pca))
        starts = np.cumsum([0, *(len(each.of_components) for each in self._parts[TEST_ROWS][:-1])])
        band = curve * margins(tested, seed, starts.tolist()) ** np.array([[-1], [1]])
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
        if plain_count is None or not is_clear:
            return found
        checked, cells = self._errors(leaders, VALIDATION_ROWS, projected), self._cells(TEST_ROWS)
        found["floor"], found["floor_interval"] = plain(curve[count]), plain(band[:, count])
        past = min(plain_count + 1, len(whole) - 1)  # where the model's own misfit is mended
        found["unshared"] = plain(unshared(past, curve[count], whole[past], cells))
        found["count"], found["pca_count"] = count, self._count(self.board.baselines)
        curved = self._curved(leaders, projected)
        found["interval"] = count_interval(
            checked, count, self._features, curved, seed, 1 / self._left
        )
        if self.board.of_method(LINEAR_ENCODER):
            found["linear_count"] = self._count(self._linear_leaders)
        return found

    def _projected(self, count: int) -> tuple[int, list[int]]:
        """The count once rows are projected onto the decoders of these ranks, just below it.

        Weighted sums cannot quite follow a curved sheet, and a further one mends that. So until
        curved encoders have been tried, their count is too high. A projection must do as well as
        any weighted sums, and nearly as well as the projections of more variables.
        """
        leaders, ranks = self._leaders, list[int]()
        is_free = self.search.goal.settings.encoder == "network"
        is_due = is_free and not any(each.complexity for each in self.board.rivals)
        if is_due and self.problem.distortion.is_plain_squared:
            for rank in (k for k in reversed(range(count)) if leaders[k].name != PCA):
                ranks.append(rank)
                if max(self._count(leaders, each) for each in ([rank], ranks)) > rank:
                    break
                count = rank
        return count, ranks

    def _of_what_is_left(self, errors: FloatArray) -> FloatArray:
        """As the errors on hidden cells are: over that of any given columns alone."""
        return np.append(errors[0], errors[1:] / self._left)

    @cached_property
    def _left(self) -> float:
        if not self.problem.given.columns:
            return 1.0
        whole, left = given_alone(self.search, PCA).by_unit.sum(axis=0)
        return float(left / whole) or 1.0

    def _on_whole_rows(self, leaders: list[Candidate], curves: Mapping[str, Curve]) -> FloatArray:
        """Their test errors, over D₀."""
        if self.problem.owners is not None:  # whose leaders here are not those of any curve
            return along(leaders, "distortion") / leaders[0].at(0, "distortion")
        if not self.board.only:
            return curves[BEST].errors
        names = [PCA if each.name == PCA else LINEAR_ENCODER for each in leaders]
        ranks = len(curves[PCA].errors)
        return np.array([curves[name].errors[k] for k, name in enumerate(names[:ranks])])

    def _is_floor(self, count: int, part: int, whole: FloatArray, pca: FloatArray) -> bool:
        """`whole` and `pca` are the leaders' and PCA's errors on that part's whole rows."""
        errors = self._errors(self._leaders, part)
        hidden = errors.sum(axis=0) / errors[:, 0].sum()
        if hidden[count] >= 1 if count else np.nanmin(hidden) < SHARED:
            return False
        is_cut = len(hidden) <= self._features - 2 if self._split else self._cells(part).has_levels
        if is_cut and still_falls(hidden):
            return False
        if self.problem.distortion.has_shares:  # near the last rank, every model is about exact
            whole = whole[: max(count + 3, self._features // 2)]
        whole, pca, rows = whole / pca[0], pca / pca[0], len(self.problem.parts.train.values)
        return is_floor(count, hidden[count], whole, pca, self._cells(part), rows)

    def _cells(self, part: int) -> CellsInRow:
        problem, features = self.problem, self._features
        *_, holes = problem.held_out[part]
        present = features if holes is None else features * (1 - holes.mean())
        seen = self._parts[part][0].seen * (features / problem.inputs)
        has_levels = problem.owners is not None
        directions = len(self.board.baselines) - 1 if has_levels else features
        return CellsInRow(features, present, seen, has_levels, directions)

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
        applies = not self.problem.predicts and self.problem.distortion.suits_least_squares
        return applies and all(self._of_components(part, 1).any() for part in range(2))

    @property
    def _leaders(self) -> list[Candidate]:
        """A kept column has all of its noise, so own columns cannot show what the columns share."""
        return self._linear_leaders if self.board.only else self._or_baseline(self.board.leaders)

    @property
    def _linear_leaders(self) -> list[Candidate]:
        return self._or_baseline(self.board.leaders_of(LINEAR_ENCODER))

    def _or_baseline(self, leaders: list[Candidate]) -> list[Candidate]:
        """With levels, a model can lead by copying them, and hide what the columns still share.

        A model can also be rejected for learning their thresholds, which survive a shuffle. Where
        PCA is near its floor it saves no variable, so there it may still show the floor.
        """
        if self.problem.owners is None:
            return leaders
        choices, pca = (
            [self.board.baselines, leaders],
            self._of_components(VALIDATION_ROWS, self._length),
        )
        near = signal_count(pca, self._features, np.full(self._length, 2))
        for each, rank in product(self.board.of_method(LINEAR_ENCODER), {near, self._pca_count}):
            if self.board.is_folded(each, rank):
                choices.append([*leaders[:rank], each, *leaders[rank + 1 :]])
        errors = [self._errors(each, VALIDATION_ROWS).sum(axis=0) for each in choices]
        return [choices[best][k] for k, best in enumerate(np.nanargmin(errors, axis=0))]

    def _curved(self, models: Sequence[Candidate], projected: Sequence[int]) -> IntArray:
        """1 for a curved model, and 2 if it was fitted to other inputs than it is compared on."""
        curved = np.array([each.name != PCA for each in models[: self._length]], np.intp)
        if self.problem.owners is not None:  # it saw the levels that are now hidden
            return 2 * curved
        curved[list(projected)] += len(projected) > 1
        return curved

    def _count(self, models: Sequence[Candidate], projected: Sequence[int] = ()) -> int:
        errors = self._errors(models, VALIDATION_ROWS, projected)
        count = signal_count(
            errors, self._features, self._curved(models, projected), 1 / self._left
        )
        is_pca = models[count].name == PCA and models[self._pca_count].name == PCA
        return self._pca_count if is_pca else count

    def _errors(
        self, models: Sequence[Candidate], part: int, projected: Sequence[int] = ()
    ) -> FloatArray:
        """(units, ranks from 0), with NaN where it is not measured."""
        errors = self._of_components(part, self._length)
        names = {k: each.name for k, each in enumerate(models[: self._length]) if each.name != PCA}
        sparse = np.round(_EVERY_RANK * _GROWTH ** np.arange(20))
        keys = {k: (name, k, part, k in projected) for k, name in names.items()}
        wanted = [key for k, key in keys.items() if k < _EVERY_RANK or k in sparse]
        lacking = [each for each in wanted if each not in self._measured]
        load, folds = cache(lambda search, name: search.model(name)), self.search.folds

        def measure(key: tuple[str, int, int, bool]) -> FloatArray:
            own, found = Counterpart(self.board[key[0]], key[1]), []
            for search, hidden in zip(self._searches, self._parts[part], strict=True):
                model, rank = folds.source(search, *own) if folds else own
                if model.name == PCA:
                    found.append(stretched(hidden.of_components.T, rank + 1)[-1])
                elif key[-1] and isinstance(hidden, HiddenErrors):
                    found.append(hidden.of_projection(load(search, model.name), rank))
                else:
                    found.append(hidden.of_model(load(search, model.name), rank))
            return self._stacked(found)

        measured = in_threads(measure, lacking, self.search.threads)
        self._measured |= zip(lacking, measured, strict=True)
        for rank, key in keys.items():
            errors[:, rank] = self._measured.get(key, np.nan)
        return errors

    def _of_components(self, part: int, ranks: int) -> FloatArray:
        return self._stacked([stretched(h.of_components.T, ranks).T for h in self._parts[part]])

    def _stacked(self, folds: Sequence[FloatArray]) -> FloatArray:
        shares = (each.data.shares[-1] for each in self._searches)
        return np.concatenate([share * own for share, own in zip(shares, folds, strict=True)])

    @cached_property
    def _pca_count(self) -> int:
        ranks = min(each.of_components.shape[1] for each in self._parts[VALIDATION_ROWS])
        ranks = min(ranks, self._features + 1)  # levels would let it creep on far past that
        errors = self._of_components(VALIDATION_ROWS, ranks)
        return signal_count(errors, self._features, whole=1 / self._left)

    @cached_property
    def _length(self) -> int:
        """Of the curves. They run well past the floor, since no model needs more ranks than PCA."""
        if self._split:
            return len(self.board.baselines)
        ranks = min(self._features, max(_FEWEST_RANKS, 2 * self._pca_count))
        return min(len(self.board.baselines), 1 + ranks)

    @cached_property
    def _smooth(self) -> bool:
        if self.problem.distortion.has_shares:
            return False
        train, rng = self.problem.parts.train, np.random.default_rng(0)
        return is_smooth(
            self.problem.left(train.sample(block_rows(4 * self.problem.inputs), rng).values)
        )

    @cached_property
    def _parts(self) -> Sequence[Sequence[HiddenErrors | SplitErrors]]:
        """By part, and then by fold."""

        def of(search: "Search") -> list[HiddenErrors | SplitErrors]:
            baseline = search.model(PCA) if self._split else search.basis.any_filler.gaussian
            distortion, found = search.problem.distortion, list[HiddenErrors | SplitErrors]()
            for part, (rows, units, holes) in enumerate(search.problem.held_out):
                if isinstance(baseline, Model):
                    ranks = len(search.board.baselines) - 1
                    found.append(SplitErrors(rows, units, distortion.loss, baseline, ranks, part))
                    continue
                left, given = search.problem.left(rows.values), search.problem.given_in(rows.values)
                rows = rows._replace(
                    values=left if holes is None else np.where(holes, np.nan, left)
                )
                owners, rng = search.basis.scaler.owners, np.random.default_rng(part)
                hidden = in_folds(rows, owners, self._smooth, rng, len(self._searches))
                found.append(
                    HiddenErrors(hidden, units, baseline, distortion, search.problem.given, given)
                )
            return found

        return list(zip(*in_threads(of, self._searches, self.search.threads), strict=True))
