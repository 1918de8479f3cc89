"""A model's errors at every rank that it serves, and each curve's from the models that it chose.

The arithmetic is that of `encode`. Each measurement is indexed by K from 0, and is NaN at the other
ranks. Errors are over V.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dimscan.core.problem import FEW_OUTPUTS, TEST_ROWS, VALIDATION_ROWS, Problem
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import BEST, OF_ENCODER, PCA
from dimscan.models.base import GivenEffects, LinearTail, Model
from dimscan.models.kernel import KernelDecoder
from dimscan.models.linear import WeightedSums
from dimscan.numerics.arrays import BoolArray, FloatArray, cached_slices, row_slices, squares
from dimscan.numerics.curves import stretched
from dimscan.numerics.intervals import sums_by
from dimscan.numerics.pca import row_errors
from dimscan.numerics.threads import in_threads

if TYPE_CHECKING:
    from dimscan.core.search import Search

Measurements = dict[str, FloatArray]

_CACHED_VALUES = 1 << 15
_MOST_VALUES, _FEWEST_RANKS = 1 << 21, 64  # of a curve's errors by feature
_NESTED = "nested"


def errors_of(
    model: Model, ranks: Sequence[int], problem: Problem, rival: Model | None = None
) -> Measurements:
    """On every validation row and every test row. A baseline needs no more than this.

    The test rows' sums by unit and by output are kept too, unless the outputs are many or are
    scores. `measure` then computes them for the chosen models alone.
    """
    if problem.on_features and (axes := problem.output_axes) is not None:
        whole = problem.on_features
        rival = rival and whole.completed(rival.on_components(axes, True))
        return errors_of(whole.completed(model.on_components(axes, True)), ranks, whole, rival)
    detailed = problem.predicts or (problem.output_axes is None and problem.outputs <= FEW_OUTPUTS)
    detailed |= problem.distortion.has_shares  # a second pass would cost as much as this one
    other = _baseline_errors(problem) if rival and problem.distortion.has_shares else rival
    deepest, is_same = ranks[-1] if detailed else -1, problem.tests_on_validation
    checked = error_sums(model, ranks, problem, VALIDATION_ROWS, deepest if is_same else -1, other)
    tested = checked if is_same else error_sums(model, ranks, problem, TEST_ROWS, deepest)
    variance, by_unit = problem.variance, checked.by_unit + problem.validation_outside
    # In float32, the sums by unit of a long scan take half the room.
    found = {
        "validation_distortion": by_unit.sum(axis=1) / variance,
        "validation_by_unit": (by_unit / variance).astype(np.float32),
        "distortion": (tested.by_unit.sum(axis=1) + problem.test_outside) / variance,
    }
    if not problem.predicts:
        found["gain_uncertainty"] = checked.gain_uncertainty / variance
    if detailed:
        found["by_unit"] = (tested.by_unit / variance).astype(np.float32)
        found["by_output"], found["hits"] = tested.by_output / variance, tested.hits
    return found


class ErrorSums(NamedTuple):
    """Weighted sums over the rows. Each is indexed by K from 0, and NaN at a rank not asked for."""

    by_unit: FloatArray  # (ranks, units)
    by_output: FloatArray  # (ranks up to the deepest, outputs)
    hits: FloatArray  # (ranks, classes or categories): the weight of the rows classed rightly
    gain_uncertainty: FloatArray  # (ranks,): the standard error of its gain over a rival, by row


def error_sums(
    model: Model,
    ranks: Sequence[int],
    problem: Problem,
    part: int,
    deepest: int = -1,
    rival: Model | FloatArray | None = None,
) -> ErrorSums:
    """Over one `part` of the held-out rows, at `ranks` that rise.

    Errors by output are summed up to rank `deepest`, and by default not at all. A `rival` may come
    as its errors, (rows, ranks from 0). Rank 0 is always D₀, so it does without any given columns.
    """
    found = _error_sums(model, ranks, problem, part, deepest, rival)
    if problem.given.columns and ranks[0] == 0:
        null = problem.distortion.null_outputs(problem.outputs).astype(np.float32)
        constant = KernelDecoder(np.eye(0), np.eye(0, dtype=np.float32), null[:0], null)
        nothing = Model(
            WeightedSums(np.eye(0)), constant, given=GivenEffects(problem.given.columns)
        )
        for own, whole in zip(
            found, _error_sums(nothing, [0], problem, part, deepest), strict=True
        ):
            own[:1] = whole[:1]
    return found


class Alone(NamedTuple):
    """Of the given columns, with no variable."""

    by_unit: FloatArray  # (units, 2): D₀, and their error
    hits: FloatArray
    by_feature: FloatArray  # (all features or targets,)


def given_alone(search: "Search", name: str, part: int = TEST_ROWS) -> Alone:
    """By that model, or by the folds if those judge it. One that lacks it uses the baseline."""
    folds = search.folds
    testers = folds.searches if folds and (folds.reports or part != TEST_ROWS) else [search]
    shares, errors, hits = np.array([each.data.shares[-1] for each in testers]), [], []
    by_feature = np.zeros(len((search.basis.targets or search.basis).scaler.low))
    for share, each in zip(shares / shares.sum(), testers, strict=True):
        model = each.model(name if name in each.board else each.board.baselines[0].name)
        whole, own = (f(model, [0], each.problem, part, 0) for f in (error_sums, _error_sums))
        errors.append(share * np.vstack([whole.by_unit, own.by_unit]).T)
        hits.append(share * (own.hits[0] if each.problem.predicts else own.hits.sum(axis=1)))
        scaler = (each.basis.targets or each.basis).scaler
        by_feature[scaler.modelled] += share * scaler.by_feature(own.by_output[0])
    return Alone(np.vstack(errors), np.sum(hits, axis=0), by_feature)


def _error_sums(
    model: Model,
    ranks: Sequence[int],
    problem: Problem,
    part: int,
    deepest: int,
    rival: Model | FloatArray | None = None,
) -> ErrorSums:
    own, (rows, units, _) = _Scorer(model, ranks, problem, deepest), problem.held_out[part]
    other = _Scorer(rival, ranks, problem, -1) if isinstance(rival, Model) else rival
    by_unit, moments = np.zeros((len(ranks), units.max() + 1)), np.zeros((3, len(ranks)))
    for block, values, weights, gaps in _blocks(problem, part):
        errors = own.add(values, weights, gaps)
        by_unit += sums_by(units[block], weights[:, None] * errors, by_unit.shape[1]).T
        if other is None:
            continue
        if isinstance(other, _Scorer):
            gains = other.add(values, weights, gaps) - errors
        else:
            gains = other[block][:, ranks] - errors
        moments += [weights @ gains, weights**2 @ gains, weights**2 @ gains**2]
    gain, first, second = moments
    variance = second - 2 * gain * first + gain**2 * (rows.weights @ rows.weights)
    tables = (by_unit, own.by_output(), own.hits, np.sqrt(np.maximum(variance, 0)))
    return ErrorSums(*(by_rank(ranks[: len(table)], table) for table in tables))


def _baseline_errors(problem: Problem) -> FloatArray:
    """(validation rows, ranks from 0), once for all rivals. They have no closed form for shares."""
    if "baseline_errors" not in problem.memo:
        scorer = _Scorer(problem.baseline, problem.baseline_ranks, problem, -1)
        errors = np.vstack([scorer.add(*each[1:]) for each in _blocks(problem, VALIDATION_ROWS)])
        problem.memo["baseline_errors"] = by_rank(problem.baseline_ranks, errors.T).T
    return problem.memo["baseline_errors"]


def _blocks(
    problem: Problem, part: int
) -> Iterator[tuple[slice, FloatArray, FloatArray, BoolArray | None]]:
    rows, _, holes = problem.held_out[part]
    for at in (cached_slices if problem.distortion.has_shares else row_slices)(rows.values):
        values = rows.values[at].astype(problem.distortion.loss.precision, copy=False)
        yield at, values, rows.weights[at], None if holes is None else holes[at]


def by_rank(ranks: Sequence[int], values: FloatArray) -> FloatArray:
    """Indexed by K from 0, with NaN at the other ranks."""
    table = np.full((max(ranks, default=-1) + 1, *values.shape[1:]), np.nan)
    table[list(ranks)] = values
    return table


class _Scorer:
    """It decodes at each rank; but under plain squared error, a linear tail has closed forms."""

    def __init__(self, model: Model, ranks: Sequence[int], problem: Problem, deepest: int) -> None:
        self._model, self._problem, self._deepest = model, problem, deepest
        tail = model.tail(ranks[-1])
        if not (len(tail.axes) and problem.distortion.is_plain_squared):
            tail = LinearTail(ranks[-1], np.zeros((0, problem.outputs)))
        self._axes, self._detailed = tail.axes, tail.axes[: max(0, deepest - tail.start)]
        self._readers = tail.readers
        self._decoded = [*(rank for rank in ranks if rank < tail.start), tail.start]
        computed = [*self._decoded, *range(tail.start + 1, ranks[-1] + 1)]
        self._asked = np.searchsorted(computed, ranks)
        self._listed = self._asked[np.array(ranks) <= deepest]

        self._by_output = np.zeros((len(self._decoded), problem.outputs))
        self._gram = np.zeros((len(self._detailed),) * 2)
        self._cross, self._tail_by_output = np.zeros((2, *self._detailed.shape))
        self.hits = np.zeros((len(ranks), len(problem.distortion.loss.classed)))

    def add(self, values: FloatArray, weights: FloatArray, holes: BoolArray | None) -> FloatArray:
        """These rows' errors, (rows, ranks). They join the sums by output."""
        problem, errors = self._problem, []
        observed, distortion = problem.observed(values), problem.distortion
        codes = self._model.encode(problem.read(values), self._decoded[-1])
        score, each = distortion.against(observed), self._model.decode_each(codes, self._decoded)
        for place, (rank, outputs) in enumerate(zip(self._decoded, each, strict=True)):
            if rank <= self._deepest or distortion.has_shares:
                cells = score(outputs) if holes is None else score(outputs) * ~holes
            if distortion.has_shares:
                errors.append(cells.sum(axis=1, dtype=np.float64))
            else:
                errors.append(distortion.by_row(observed, outputs, holes))
            if rank <= self._deepest:
                self._by_output[place] += weights.astype(cells.dtype) @ cells
                self.hits[place] += weights @ distortion.hits(observed, outputs, holes)
        if len(self._axes) and holes is not None:
            errors.append(self._tail_with_holes(observed - outputs, weights, holes))
        elif len(self._axes):
            errors.append(self._tail(observed - outputs, weights, errors[-1]))
        return np.column_stack(errors)[:, self._asked]

    def _tail(self, residuals: FloatArray, weights: FloatArray, before: FloatArray) -> FloatArray:
        """(rows, its variables), given each row's error `before` them."""
        if self._readers is None:
            errors, scores = row_errors(self._axes, residuals)[:, 1:], residuals @ self._detailed.T
        else:
            scores = residuals @ self._readers.T
            steps = scores * (scores @ self._overlaps - 2 * residuals @ self._axes.T)
            errors = np.maximum(before[:, None] + np.cumsum(steps, axis=1), 0)
            scores = scores[:, : len(self._detailed)]
        self._gram += scores.T * weights @ scores
        self._cross += scores.T * weights @ residuals
        return errors

    def _tail_with_holes(
        self, residuals: FloatArray, weights: FloatArray, holes: BoolArray
    ) -> FloatArray:
        """No closed form leaves cells out, so each variable is subtracted in turn."""
        scores = residuals @ (self._axes if self._readers is None else self._readers).T
        errors, size = np.empty(scores.shape), max(1, _CACHED_VALUES // residuals.shape[1])
        for rows in (slice(start, start + size) for start in range(0, len(scores), size)):
            present = (~holes[rows]).astype(np.float64)
            left = residuals[rows] * present
            for place, axis in enumerate(self._axes):
                left -= np.einsum("i,j,ij->ij", scores[rows, place], axis, present)
                errors[rows, place] = squares(left)
                if place < len(self._detailed):
                    self._tail_by_output[place] += weights[rows] @ np.square(left)
        return errors

    @cached_property
    def _overlaps(self) -> FloatArray:
        """Of each axis with itself, and twice over with those before it."""
        gram = self._axes @ self._axes.T
        return np.triu(gram) + np.triu(gram, 1)

    def by_output(self) -> FloatArray:
        # Expanding (r − Σ s·a)² spares a pass over every row and column for each further variable.
        axes, gram = self._detailed, self._gram
        steps = axes * ((np.tril(gram) + np.tril(gram, -1)) @ axes - 2 * self._cross)
        further = np.maximum(self._by_output[-1] + np.cumsum(steps, axis=0), 0)
        further = self._tail_by_output if self._tail_by_output.any() else further
        return np.vstack([self._by_output, further])[self._listed]


@dataclass(frozen=True)
class HeldOut:
    """By curve: those of the summary, each depth's, and `nested`. Sums of scaled errors."""

    by_unit: dict[str, FloatArray]  # (units or bundles of them, ranks from 0)
    by_feature: dict[str, FloatArray]  # (ranks from 0, all features or targets), if it is delivered
    hits: dict[str, FloatArray]  # (ranks from 0, classes): the weight of the rows classed rightly
    class_weights: FloatArray  # (classes,). A reconstruction has one, for the cells of categories.
    units: int
    share: float  # the test rows' share of all the weight
    starts: Sequence[int] = (0,)  # of each fold, in `by_unit`

    @classmethod
    def pooled(cls, folds: Sequence["HeldOut"]) -> "HeldOut":
        """Each counts in step with its share of the rows."""
        shares = np.array([each.share for each in folds])
        shares, first = shares / shares.sum(), folds[0]

        def weighted(arrays: Iterable[FloatArray]) -> list[FloatArray]:
            return [share * each for share, each in zip(shares.tolist(), arrays, strict=True)]

        return cls(
            {n: np.vstack(weighted(each.by_unit[n] for each in folds)) for n in first.by_unit},
            {n: np.sum(weighted(e.by_feature[n] for e in folds), 0) for n in first.by_feature},
            {n: np.sum(weighted(each.hits[n] for each in folds), 0) for n in first.hits},
            np.sum(weighted(each.class_weights for each in folds), 0),
            sum(each.units for each in folds),
            sum(each.share for each in folds),
            np.cumsum([0, *(len(each.by_unit[BEST]) for each in folds[:-1])]).tolist(),
        )

    def at_ranks_of(self, summary: Summary) -> "HeldOut":
        """A model with fewer components uses all that it has. The best stands in for none."""
        ranks = {name: len(curve.errors) for name, curve in summary.curves.items()}
        by_unit, hits = (dict.fromkeys(ranks, x[BEST]) | x for x in (self.by_unit, self.hits))
        return replace(
            self,
            by_unit={name: stretched(by_unit[name].T, n).T for name, n in ranks.items()},
            by_feature={BEST: stretched(self.by_feature[BEST], ranks[BEST])},
            hits={name: stretched(hits[name], n) for name, n in ranks.items()},
        )


# Of a curve: the name and the rank of what is measured for each K from 0.
Sources = Sequence[tuple[str, int] | None]


def measure(
    search: "Search", summary: Summary, curves: Mapping[str, Sources] | None = None
) -> HeldOut:
    """By default the summary is the search's own, and so are the models of its curves."""
    basis, problem, curves = search.basis, search.problem, curves or sources_of(search, summary)
    found = _sums(search, summary, curves)

    def along(sources: Sources, part: int) -> FloatArray:
        absent = np.full(found[PCA][part].shape[1], np.nan)
        return np.array([found[each[0]][part][each[1]] if each else absent for each in sources])

    def by_class(values: FloatArray) -> FloatArray:
        """Folds can differ in which categories vary."""
        return values if problem.predicts else values.sum(axis=-1, keepdims=True)

    scaler, ranks = (basis.targets or basis).scaler, _deepest(summary) + 1

    def by_feature(sources: Sources) -> FloatArray:
        every = np.zeros((len(sources), len(scaler.low)), np.float32)
        every[:, scaler.modelled] = scaler.by_feature(along(sources, 1))
        return every

    delivered = [name for name in (BEST, _NESTED, *OF_ENCODER.values()) if name in curves]
    values, weights = problem.parts.test
    cells = problem.distortion.scored_cells(problem.observed(values), problem.test_holes)
    return HeldOut(
        {name: along(sources, 0).T for name, sources in curves.items()},
        {name: by_feature(curves[name][:ranks]) for name in delivered},
        {name: by_class(along(sources, 2)) for name, sources in curves.items()},
        by_class(weights @ cells),
        len(np.unique(search.data.units[-1])),
        search.data.shares[-1],
    )


def measure_in_full(search: "Search", summary: Summary, sampled: Container[str]) -> None:
    """Wherever one of these models is chosen, give it its error on all test rows, in memory.

    It keeps the sums too, so that `measure` need not compute them again.
    """
    variance, curves = search.problem.variance, sources_of(search, summary)
    for name, (by_unit, by_output, hits) in _sums(search, summary, curves, sampled).items():
        own, ranks = search.board[name].stored.measurements, np.isfinite(by_unit[:, 0]).nonzero()
        own.update(by_unit=by_unit / variance, by_output=by_output / variance, hits=hits)
        own["distortion"][ranks] = own["by_unit"][ranks].sum(axis=1)


def _sums(
    search: "Search",
    summary: Summary,
    curves: Mapping[str, Sources],
    only: Container[str] | None = None,
) -> dict[str, Sequence[FloatArray]]:
    """Of each model, at the ranks where a curve has it: by unit, by output, and hits."""
    problem, ranks = search.problem, defaultdict(set)
    for name, rank in filter(None, chain(*curves.values())):
        if only is None or name in only:
            ranks[name].add(rank)

    def of_model(name: str) -> Sequence[FloatArray]:
        if "by_unit" in (stored := search.board[name].stored.measurements):
            errors = (stored[each].astype(np.float64) for each in ("by_unit", "by_output"))
            return *(problem.variance * each for each in errors), stored["hits"]
        model, own = search.model(name), sorted(ranks[name])
        return error_sums(model, own, problem, TEST_ROWS, _deepest(summary))[:3]

    names = sorted(ranks, key=lambda name: -len(ranks[name]))  # the longest first
    return dict(zip(names, in_threads(of_model, names, search.threads), strict=True))


def _deepest(summary: Summary) -> int:
    return max(_FEWEST_RANKS, _MOST_VALUES // len(summary.outputs))


def sources_of(search: "Search", summary: Summary) -> dict[str, Sources]:
    """The model behind each K. With no variable, every curve predicts what PCA's does."""
    every = (*summary.curves.values(), *(depth.curve for depth in summary.depths))
    curves = {curve.name: curve.models for curve in every}
    if nested := summary.nested_model:
        curves[_NESTED] = [nested] * len(search.board[nested].stored.measurements["distortion"])
    return {
        name: [(each, k) if each else None for k, each in enumerate([PCA, *models[1:]])]
        for name, models in curves.items()
    }
