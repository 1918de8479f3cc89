"""What every method is asked to solve, with the best linear prediction of any targets.

Workers receive this, so it needs no table library.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.core.calibration import calibrated
from dimscan.core.data import FOLD, SplitData
from dimscan.models.base import NOTHING_GIVEN, GivenEffects, Model
from dimscan.models.linear import pca_model
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, block_rows, row_slices
from dimscan.numerics.intervals import bundled
from dimscan.numerics.pca import (
    LARGEST_EXACT,
    Components,
    off_axes,
    principal_components,
    project,
    truncation_errors,
)
from dimscan.numerics.regression import Line, Modes, logistic, modes, ridge
from dimscan.numerics.rows import Parts, Rows, weighted
from dimscan.numerics.threads import one_thread

_SAMPLE_ROWS = 30_000  # for logistic fits, and for choosing among lines
_EVERY_COUNT, _GROWTH = 64, 1.15  # of components: each up to the first, and then fewer
_PENALTIES_A_DECADE = 2
_HEAVIEST, _LIGHTEST = 100.0, 1e-3  # times the largest variance, and times the smallest
_UNCHOSEN = 0.05  # of the mean variance: the penalty where there are no rows to choose one on
_OVERFITTED = 1.5  # times the least error; lighter penalties would only be slower, and worse

VALIDATION_ROWS, TEST_ROWS = 0, 1  # their places in `Problem.held_out`
FEW_OUTPUTS = 256  # every model's errors are then kept for each of them

_ROUNDING = 1e-11  # of the features' variance: a smaller component is float32's
_EXACT_FOR_A_RANK = 512  # columns; of more, half as many components are estimated
_SPARE_AXES = 32  # where the loss has a limit of its own, and PCA is only a start
_MOST_CHECKED = 32_768  # validation rows, which settle the ratio of two errors to about 1%
_FEW_UNITS = 5  # give no standard error worth having, so their rows stand in
_BLOCKS, _BLOCK = 16, 256  # of shuffled rows, which can be 20,000 columns wide


class LinearFits(NamedTuple):
    line: Line  # the best on validation rows, at full rank
    penalty: float
    leading: list[Line]  # on more and more of the leading components, from none


class LineSolver:
    """Ridge regressions, or for classes multinomial logistic ones.

    The problem's inputs are principal-component scores. A line adds to any given columns' effect.
    """

    def __init__(self, problem: "Problem") -> None:
        self._problem, self._distortion = problem, problem.distortion
        self._variances, self._inputs = problem.pca.variances, problem.inputs
        rng = np.random.default_rng(problem.seed)
        self._train, self._checked = (rows.sample(_SAMPLE_ROWS, rng) for rows in problem.parts[:2])
        self._offsets = [problem.offsets(rows.values) for rows in (self._train, self._checked)]
        null = problem.distortion.null_outputs(problem.outputs)
        self.null = Line(null[:0], null[0])
        self.judges: Sequence[LineSolver] = ()  # whose validation rows choose in place of its own

    def best(self, chooses: bool = True) -> LinearFits:
        """With the penalty that validation rows choose."""
        with one_thread():
            penalty = _UNCHOSEN * float(self._variances.mean())
            if chooses:
                each = [judge._errors for judge in self.judges or [self]]
                tried = (key for key in each[0] if all(key in own for own in each))
                penalty = min(tried, key=lambda key: sum(own[key] for own in each))
            line = self.fitted(self.null.widened(self._inputs), penalty)
            return LinearFits(line, penalty, self._on_leading(penalty))

    def fitted(self, start: Line, penalty: float, rank: int | None = None) -> Line:
        """On as many components as `start` has slopes. A ridge fit is always of full rank."""
        if self._distortion.is_categorical:
            values, weights = self._train
            classes = self._problem.observed(values)
            return logistic(values, classes, weights, penalty, start, rank, self._offsets[0])
        count = len(start.slopes)
        return ridge(self._covariances[:count], self._variances[:count], penalty)

    def _error(self, line: Line) -> float:
        values, weights = self._checked
        observed, outputs = self._problem.observed(values), line(values) + self._offsets[1]
        return float(weights @ self._distortion.by_row(observed, outputs))

    @cached_property
    def _errors(self) -> dict[float, float]:
        """By penalty, on a grid that is the same for every fold."""
        variances = (self.judges or [self])[0]._variances
        heaviest, lightest = _HEAVIEST * variances[0], _LIGHTEST * variances[-1]
        count = round(_PENALTIES_A_DECADE * np.log10(heaviest / lightest)) + 1
        line, is_logistic = self.null.widened(self._inputs), self._distortion.is_categorical
        found = {}
        for penalty in np.geomspace(heaviest, lightest, count).tolist():
            line = self.fitted(line, penalty)
            found[penalty] = error = self._error(line)
            if is_logistic and error > _OVERFITTED * min(found.values()):
                break
        return found

    def _on_leading(self, penalty: float) -> list[Line]:
        """Principal-component regression. Only the logistic kind needs a penalty."""
        lines, penalty = [self.null], penalty if self._distortion.is_categorical else 0
        while (count := len(lines[-1].slopes)) < self._inputs:
            count = min(self._inputs, count + 1 if count < _EVERY_COUNT else round(_GROWTH * count))
            lines.append(self.fitted(lines[-1].widened(count), penalty))
        return lines

    @cached_property
    def _covariances(self) -> FloatArray:
        """(inputs, outputs), over all training rows."""
        (values, weights), wanted = self._problem.parts.train, self._problem.wanted
        scores = values[:, : self._inputs]
        sums = (scores[at].T * weights[at] @ wanted(values[at]) for at in row_slices(values))
        return np.asarray(sum(sums))


@dataclass(frozen=True, eq=False)
class Problem:
    """A model reads each row's first `inputs` columns, and any given ones that follow them.

    In a reconstruction its `outputs` are those inputs. In a prediction they are the last columns.
    """

    parts: Parts
    inputs: int
    outputs: int
    distortion: Distortion
    variance: float  # V: the training rows' distortion with no variable
    pca: Components  # of the training inputs, or of what given columns leave of them
    validation_units: IntArray  # of each row, from 0: rows that share one are not independent
    test_units: IntArray
    seed: int
    given: GivenEffects = NOTHING_GIVEN
    train_units: IntArray | None = None  # None if each row is its own

    # Of the outputs. Those cells are filled, but never scored.
    train_holes: BoolArray | None = None  # only where a calibration needs them
    validation_holes: BoolArray | None = None
    test_holes: BoolArray | None = None
    owners: IntArray | None = None  # each input's feature, if some are the levels of one
    is_unsplit: bool = False  # whether the three parts are the same rows
    rank: int | None = None  # the number of variables that was asked for
    tuning_rows: int = 0  # at the end of the training rows, as `PartRoles` explains
    tuning_holes: BoolArray | None = None
    has_folds: bool = False  # which judge its models
    tests_on_validation: bool = False  # whether those are the same rows, in the same units
    # These are set by `on_components`.
    on_features: "Problem | None" = None  # for measuring by feature, or leaving out holes
    reads_components: bool = False
    output_axes: FloatArray | None = None  # (outputs, features), where the outputs are scores
    validation_outside: FloatArray | float = 0.0  # each unit's error off those axes
    test_outside: float = 0.0  # and that of all test rows
    shuffled_features: FloatArray | None = None  # validation rows so shuffled, as scores
    memo: dict[str, FloatArray] = field(default_factory=dict, init=False)  # for `core.evaluation`

    @classmethod
    def of(cls, data: SplitData, seed: int, rank: int | None = None) -> "Problem":
        """Its holes must have been filled."""
        roles, tuning_rows, data = data.roles, len(data.parts.validation.values), data.arranged()
        train, scaler, distortion = data.parts.train, data.basis.scaler, data.basis.distortion
        inputs, predicts = int(scaler.varying.sum()), data.basis.targets is not None
        given = data.basis.effects
        outputs = train.values.shape[1] - inputs - given.columns or inputs
        rng, (trained, checked, tested) = np.random.default_rng(seed), data.units
        pooled = np.append(trained, checked) if roles == FOLD and trained is not None else checked
        if is_few := len(np.unique(pooled)) < _FEW_UNITS:
            checked = np.arange(len(checked))
        # A reconstruction's bundles of test units are the first that this seed draws.
        validation_units = bundled(checked, rng if predicts else rng.spawn(1)[0])
        is_same = roles.test == roles.validation and not is_few
        null = distortion.null_outputs(outputs)
        holes, *held_out = data.holes if data.holes and not predicts else (None, None, None)

        def null_errors(rows: slice) -> FloatArray:
            observed = train.values[rows, -outputs:] if predicts else train.values[rows, :inputs]
            return distortion.by_row(observed, null, None if holes is None else holes[rows])

        variance = sum(train.weights[rows] @ null_errors(rows) for rows in row_slices(train.values))
        offsets, limit = scaler.transforms.offsets, distortion.loss.exact_components
        # An offset is no feature, so no component has any of it.
        features = given.left(train.values[:, : inputs + given.columns])[:, : inputs - offsets]
        if rank and not predicts:  # which few components settle
            enough = 2 * (rank + _SPARE_AXES) if limit else max(_EXACT_FOR_A_RANK, 4 * rank)
            limit = min(limit or LARGEST_EXACT, enough)
        pca = principal_components(features, train.weights, limit or LARGEST_EXACT)
        return cls(
            data.parts,
            inputs,
            outputs,
            distortion,
            float(variance),
            pca._replace(axes=np.pad(pca.axes, ((0, 0), (0, offsets)))) if offsets else pca,
            validation_units=validation_units,
            test_units=validation_units if is_same else bundled(tested, rng),
            seed=seed,
            given=given,
            train_units=trained,
            train_holes=holes if distortion.has_shares else None,
            validation_holes=held_out[0],
            test_holes=held_out[1],
            owners=scaler.owners if scaler.transforms.categories else None,
            is_unsplit=not data.is_split,
            rank=rank,
            tuning_rows=tuning_rows * (1 in roles.train),
            has_folds=bool(data.folds),
            tests_on_validation=is_same,
            tuning_holes=None if holes is None else holes[-tuning_rows:],
        )

    @cached_property
    def tuning(self) -> "Problem":
        """With the rows that tune a model as its validation rows, and none of them for training."""
        if not (count := self.tuning_rows):
            return self
        (values, weights), start = self.parts.train, slice(-count)
        train, checked = (weighted(values[at], weights[at]) for at in (start, slice(-count, None)))
        assert self.train_units is not None
        return replace(
            self,
            parts=Parts(train, checked, self.parts.test),
            train_units=self.train_units[start],
            train_holes=None if self.train_holes is None else self.train_holes[start],
            validation_units=bundled(self.train_units[-count:], np.random.default_rng(self.seed)),
            validation_holes=self.tuning_holes,
            tuning_rows=0,
            tests_on_validation=False,
        )

    def screened(self) -> "Problem":
        """With a sample of a reconstruction's validation rows, if a choice needs fewer."""
        if self.predicts or len(self.validation_units) <= _MOST_CHECKED:
            return self
        rng, holes = np.random.default_rng(self.seed), self.validation_holes
        places, rows = self.parts.validation.sample_with_extremes(_MOST_CHECKED, rng)
        return replace(
            self,
            parts=self.parts._replace(validation=rows),
            validation_units=self.validation_units[places],
            validation_holes=None if holes is None else holes[places],
        )

    @property
    def predicts(self) -> bool:
        return bool(self.parts.train.values.shape[1] > self.inputs + self.given.columns)

    @property
    def only_rank(self) -> int | None:
        """The one to search. A prediction needs others too, to find the error that none removes."""
        return None if self.predicts else self.rank

    @property
    def free_outputs(self) -> int:
        """The most variables that the outputs can need, if the encoder may be curved."""
        return min(self.inputs, self.distortion.free_outputs(self.outputs))

    @cached_property
    def highest_rank(self) -> int:
        """Of a reconstruction. Under a loss with no closed forms, each rank takes time."""
        if not (tried := self.distortion.loss.ranks_tried):
            return len(self.pca.axes)
        most = min(len(self.pca.axes), self.free_outputs, tried[1])
        if self.rank or most <= tried[0]:
            return min(most, self.rank or most)
        rows = self.parts.validation.sample(block_rows(self.inputs), np.random.default_rng(0))
        errors = truncation_errors(self.pca.axes[:most], self.left(rows.values), rows.weights)
        telling = np.sum(-np.diff(errors) > 3 * errors[1:] / self.inputs)
        return min(most, int(np.clip(2 * telling, *tried)))

    @property
    def baseline_ranks(self) -> Sequence[int]:
        """Those at which it is measured."""
        alone = self.rank and self.distortion.has_shares
        return [0, self.highest_rank] if alone else range(self.highest_rank + 1)

    @cached_property
    def baseline(self) -> Model:
        """Of a reconstruction."""
        return self.calibrated(pca_model(self.pca.axes), self.baseline_ranks)

    def calibrated(self, model: Model, ranks: Sequence[int]) -> Model:
        """A model that was fitted by least squares, with outputs that the distortion can score."""
        if not self.distortion.has_shares:
            return self.completed(model)
        model = model.with_given(self.given)
        return calibrated(model, ranks, self.distortion, self.parts.train, self.train_holes)

    def completed(self, model: Model) -> Model:
        """One that needs no calibration, with the effects of any given columns."""
        return model.with_given(self.given, gives_logits=not self.distortion.outputs_are_means)

    @property
    def telling_components(self) -> int:
        """How many are more than rounding."""
        return int(np.sum(self.pca.variances > _ROUNDING * self.pca.variances.sum()))

    @property
    def held_out(self) -> list[tuple[Rows, IntArray, BoolArray | None]]:
        """The validation rows and then the test rows, each with their units and their holes."""
        validation = self.parts.validation, self.validation_units, self.validation_holes
        return [validation, (self.parts.test, self.test_units, self.test_holes)]

    def units_of_training(self, rows: IntArray) -> IntArray:
        return rows if self.train_units is None else self.train_units[rows]

    def observed(self, values: FloatArray) -> FloatArray:
        """The columns that a model is judged on."""
        return values[:, -self.outputs :] if self.predicts else values[:, : self.outputs]

    def read(self, values: FloatArray) -> FloatArray:
        """Those that it reads."""
        return values[:, : self.inputs + self.given.columns]

    def given_in(self, values: FloatArray) -> FloatArray:
        return self.read(values)[:, self.inputs :]

    def left(self, values: FloatArray) -> FloatArray:
        """The inputs, less the effect of any given columns."""
        return self.given.left(self.read(values))

    def offsets(self, values: FloatArray) -> FloatArray | float:
        """Their effect on the outputs."""
        effect = self.given.on_outputs
        return effect.decode(self.given_in(values)).astype(values.dtype) if effect else 0.0

    def wanted(self, values: FloatArray) -> FloatArray:
        """What least squares should fit: the observed numbers less that effect, or the classes."""
        is_whole = self.distortion.is_categorical or not self.given.on_outputs
        return self.observed(values) if is_whole else self.observed(values) - self.offsets(values)

    def on_components(self, count: int, can_fold: bool = True) -> "Problem":
        """The same problem, with the features replaced by their first `count` scores.

        It is smaller, and gives the same errors: what the scores leave out is added back. That
        holds for any prediction, and for a reconstruction under plain squared error.
        `can_fold` keeps the shuffled rows that the folding test needs.
        """
        assert self.predicts or self.distortion.is_plain_squared
        axes = self.pca.axes[:count]

        left = Parts(*(Rows(self.left(values), weights) for values, weights in self.parts))

        def scores(own: Rows, rows: Rows) -> Rows:
            others = rows.values[:, self.inputs :]
            return Rows(np.hstack([project(axes, own.values), others]), rows.weights)

        parts, given = Parts(*map(scores, left, self.parts)), self.given._replace(on_inputs=None)
        pca = Components(self.pca.variances[:count], np.eye(count))
        smaller = replace(
            self, parts=parts, inputs=count, pca=pca, given=given, reads_components=True
        )
        if self.predicts:
            return smaller
        values, rng = parts.train.values[:, :count], np.random.default_rng(self.seed)
        checked, tested = (rows.weights * off_axes(axes, rows.values) for rows in left[1:])
        mixed = (project(axes, left.validation.shuffled(_BLOCK, rng)) for _ in range(_BLOCKS))
        held_out = self.parts._replace(train=self.parts.train.sample(1, np.random.default_rng(0)))
        by_feature = self.test_holes is not None or self.outputs <= FEW_OUTPUTS
        return replace(
            smaller,
            outputs=count,
            pca=pca._replace(
                variances=np.einsum("i,ij,ij->j", parts.train.weights, values, values)
            ),
            given=GivenEffects(given.columns),
            validation_holes=None,
            test_holes=None,
            owners=None,
            on_features=replace(self, parts=held_out) if by_feature else None,
            output_axes=axes,
            validation_outside=np.bincount(self.validation_units, checked).astype(np.float64),
            test_outside=float(tested.sum()),
            shuffled_features=np.vstack(list(mixed)) if can_fold else None,
        )

    @cached_property
    def on_all_components(self) -> "Problem":
        """For a prediction. Even the smallest is kept: a target may depend on nothing else."""
        return self if self.reads_components else self.on_components(self.telling_components)

    @cached_property
    def linear_fits(self) -> LinearFits:
        """For a prediction, from the scores of `on_all_components`. Several methods use these."""
        if not self.reads_components:
            return self.on_all_components.linear_fits
        return self.line_solver.best(chooses=not self.is_unsplit)

    @cached_property
    def linear_modes(self) -> Modes:
        """Of the best of those fits, with a weight for every score."""
        scores = self.on_all_components
        return modes(scores.linear_fits.line.widened(scores.inputs), scores.pca.variances)

    @cached_property
    def line_solver(self) -> LineSolver:
        """Of a prediction that reads components."""
        return LineSolver(self)
