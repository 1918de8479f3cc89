"""The task of variables that are to predict targets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from dimscan.core.data import Basis
from dimscan.core.evaluation import HeldOut
from dimscan.core.folding import PredictionFoldingTest
from dimscan.core.leaderboard import Leaderboard, PredictionRule, SelectionRule, along
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import BEST, LINEAR_ENCODER, Curve, TaskSummary, Weights
from dimscan.core.task import SIGNS, Task, creases, rejections
from dimscan.messages import Message
from dimscan.models.codec import Codec
from dimscan.numerics import repeatability
from dimscan.numerics.arrays import FloatArray, IntArray, plain, shares_of
from dimscan.numerics.curves import excess_over
from dimscan.numerics.intervals import excess_band, is_clearly_lower, margins
from dimscan.numerics.regression import Line, logistic, modes
from dimscan.numerics.rows import Rows
from dimscan.settings import FEWEST_TO_TRAIN
from dimscan.wording import listed, variables

_FEW_VALIDATION_ROWS = 100


class Prediction(Task):
    """A tolerance applies to the excess error, (D(K) − D_best) / (D₀ − D_best).

    D_best is the test error of the reference rank, which validation rows choose. Regression of
    reduced rank is the model to beat.
    """

    folding_test = PredictionFoldingTest

    def rule(self) -> SelectionRule:
        return PredictionRule(len(self.problem.validation_units), self.problem.rank or 0)

    def summarised(self, summary: Summary, board: Leaderboard, basis: Basis) -> Summary:
        problem, targets = self.problem, basis.targets
        assert targets
        floor, errors, scores = board.floor_rank or 0, board.errors, problem.on_all_components
        eigenvalues = problem.linear_modes.variances / problem.variance
        # A curved encoder can pass on the prediction itself; a linear one may need every input.
        is_curved = summary.settings.encoder == "network"
        task = TaskSummary(
            **targets.task.describe(),
            missing_rows=summary.untargeted_rows,
            reference_rank=floor,
            linear=all(each.role == "baseline" for each in board.leaders[: floor + 1]),
            linear_penalty=problem.linear_fits.penalty,
            linear_eigenvalues=None if targets.task.classes else eigenvalues.tolist(),
            most_variables=scores.free_outputs if is_curved else scores.inputs,
            validation_error=(errors / errors[0]).tolist(),
        )
        signs = plain({name: along(board.leaders, name) for name in SIGNS})
        rejected = rejections(board, board.test_d0)
        return replace(summary, task=task, diagnostics=signs, rejected=rejected)

    def with_errors(self, summary: Summary, errors: Mapping[str, FloatArray]) -> Summary:
        summary, task = super().with_errors(summary, errors), _task(summary)
        floor = float(summary.best.errors[task.reference_rank])
        predictable = bool(task.reference_rank) and floor < 1

        def with_excess(curve: Curve) -> Curve:
            if predictable:
                return replace(curve, excess=excess_over(curve.errors, floor))
            return replace(curve, excess=np.append(0.0, np.full(curve.highest_rank, np.nan)))

        # A depth's curve stays that of the main split, and so does its excess.
        depths = [d if errors else d._replace(curve=with_excess(d.curve)) for d in summary.depths]
        return replace(
            summary,
            curves={name: with_excess(curve) for name, curve in summary.curves.items()},
            depths=depths,
            task=replace(task, predictable=predictable, irreducible=floor if predictable else 1.0),
        )

    def banded(self, summary: Summary, curve: Curve, tested: HeldOut) -> Curve:
        """An excess can be negative, so it gets Student's t.

        A higher rank than the reference may in truth be better, so the high edge allows for each.
        """
        task, own = _task(summary), tested.by_unit[curve.name]
        if not task.predictable:
            return replace(curve, band=np.full((2, own.shape[1]), np.nan))
        best, first = tested.by_unit[BEST], task.reference_rank
        low, high = excess_band(own - best[:, [first]], tested.starts)
        if curve.name == BEST:
            high[first:] = (low[first:] + high[first:]) / 2  # the excess itself
        for rank in range(first + 1, best.shape[1]):
            if best[:, rank].sum() < best[:, 0].sum():
                fewer = slice(rank if curve.name == BEST else None)
                high[fewer] = np.maximum(
                    high, excess_band(own - best[:, [rank]], tested.starts)[1]
                )[fewer]
        if not is_clearly_lower(best[:, first], best[:, 0], PredictionRule.clear):
            low[0] = 0  # it may be that nothing is predicted
        return replace(curve, band=np.stack([low, high]))

    def scored(self, summary: Summary, tested: HeldOut) -> Summary:
        task = _task(summary)
        factor = margins(tested.by_unit[BEST], summary.settings.seed, tested.starts)[
            task.reference_rank * task.predictable
        ]
        scored, by_output = (_accuracies if task.classes else _r2)(summary, tested)
        task = replace(
            task,
            irreducible_interval=plain([task.irreducible / factor, task.irreducible * factor]),
            score_by_output=plain(by_output),
        )
        return replace(summary, curves={curve.name: curve for curve in scored}, task=task)

    def baseline_repeatability(self, rows: Rows, units: IntArray, rng: Generator) -> FloatArray:
        problem, (values, weights) = self.problem, rows
        line, penalty, _ = problem.linear_fits
        half, count = repeatability.random_half(units, rng), len(line.slopes)
        scores = problem.left(values) @ problem.pca.axes[:count].T
        own, observed, shares = scores[half], problem.wanted(values[half]), weights[half]
        own, shares = own - np.average(own, 0, shares), shares / shares.sum()
        if problem.distortion.is_categorical:
            start, offsets = line._replace(slopes=0 * line.slopes), problem.offsets(values[half])
            again = logistic(own, observed, shares, penalty, start, offsets=offsets)
        else:
            gram = own.T * shares @ own + penalty * np.eye(count)
            again = Line(np.linalg.solve(gram, own.T * shares @ observed), line.intercept)
        first, second = (scores @ modes(x, problem.pca.variances).weights for x in (line, again))
        return repeatability.correlations(first, second, weights)

    def concluded(
        self, summary: Summary, codec_at: Callable[[int], Codec], basis: Basis
    ) -> Summary:
        """With the weights of the headline's variables too, if they are weighted sums."""
        task, rank, scaler = _task(summary), summary.headline.rank, basis.scaler
        codec = codec_at(rank)
        if rank and codec.model.has_linear_encoder:
            weights, constants = codec.weights()
            own = Weights(
                columns=scaler.names(summary.input_features),
                variables=weights.T.tolist(),
                constants=constants.tolist(),
                scales=scaler.scale[scaler.varying].tolist(),
            )
            task = replace(task, weights=own)
        return replace(summary, task=task, findings=list(_findings(summary, task)))


def _task(summary: Summary) -> TaskSummary:
    assert summary.task
    return summary.task


def _r2(summary: Summary, tested: HeldOut) -> tuple[list[Curve], FloatArray]:
    errors = tested.by_feature[BEST]
    scored = [replace(curve, scores={"r2": 1 - curve.errors}) for curve in summary.curves.values()]
    return scored, 1 - shares_of(errors, errors[0])


def _accuracies(summary: Summary, tested: HeldOut) -> tuple[list[Curve], FloatArray]:
    """A class with no test row has no accuracy, and no part in the balanced one."""
    weights, scored, recalls = tested.class_weights, [], {}
    for name, curve in summary.curves.items():
        hits = tested.hits[name]
        recalls[name] = hits / np.where(weights > 0, weights, np.nan)
        balanced = recalls[name][:, weights > 0].mean(axis=1)
        scores = {"accuracy": hits.sum(axis=1), "balanced_accuracy": balanced}
        scored.append(replace(curve, scores=scores))
    return scored, recalls[BEST]


def _findings(summary: Summary, task: TaskSummary) -> Iterator[str]:
    rows, rank = summary.trained_rows["tested"], task.reference_rank
    linear = summary.curves.get(LINEAR_ENCODER)
    by_network = not (linear and summary.best.models[rank] in linear.models)
    if not task.predictable:
        guess = "how common each class is" if task.classes else "the mean"
        evidence = (
            f"The best model on the validation rows did worse than {guess} on the test rows"
            if rank
            else f"On held-out rows no model clearly beat {guess}"
        )
        names = listed(task.targets, 5)
        yield f"Nothing was found to predict {names}, so the answer is 0 variables. {evidence}."
        checked = sum(summary.rows.values()) if summary.folds else summary.rows["validation"]
        if checked < _FEW_VALIDATION_ROWS:
            yield f"With only {checked} rows to judge by, a weak relation would go unseen."
        return
    if summary.best.judged[0] <= 0:
        yield "No feature clearly adds to what the given columns predict."
        return
    model = task.linear_model + summary.of_rest
    if task.linear and rows < FEWEST_TO_TRAIN:
        yield (
            f"{rows} training rows are too few for a curved model, which takes {FEWEST_TO_TRAIN}, "
            f"so the model is {model}."
        )
    elif task.linear:
        yield f"No curved model clearly beat {model}, so that is the model."
    elif summary.fits["total"] and summary.settings.encoder == "network" and by_network:
        fix = Message("{--encoder:linear} counts the weighted sums of features that it takes.")
        if task.most_variables == 1:
            yield "A network can compute the prediction itself, so 1 variable can serve. " + fix
        elif task.classes:
            yield "A network can set many classes side by side along one variable. " + fix
    if rank == summary.best.highest_rank < task.most_variables:
        yield f"The error still fell at {variables(rank)}, the most that were tried: more may help."
    if summary.kind == "fit":
        yield from creases(summary, "targets")
    limit = summary.error_level(summary.tolerances[0])
    if folded := [e["rank"] for e in summary.rejected if e["rank"] < rank and e["error"] <= limit]:
        yield (
            f"With {variables(min(folded))}, a model came close only by folding back and forth "
            "through the targets. Such a code was rejected."
        )
