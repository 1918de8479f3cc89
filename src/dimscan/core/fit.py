"""From arrays to models and curves: search, test, and add any folds and repeats."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import pairwise

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.core.cache import REPEATABILITY, Cache
from dimscan.core.data import Provenance, SplitData
from dimscan.core.distances import NEIGHBOURS
from dimscan.core.evaluation import HeldOut, given_alone, measure
from dimscan.core.excerpt import GIVEN
from dimscan.core.pooling import counterpart
from dimscan.core.result import Result
from dimscan.core.search import NO_WORKERS, ExecutorFactory, Goal, Search, search
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import (
    ANGLES,
    BEST,
    LINEAR_ENCODER,
    NO_CYCLE,
    PARTIAL_PCA,
    PCA,
    Agreement,
    ByRank,
    CountByRun,
    DistortionNames,
    Folds,
    HeldOutUnits,
    Repeats,
    WorstFeature,
)
from dimscan.errors import InputError
from dimscan.messages import Message
from dimscan.numerics.arrays import FloatArray, block_rows, plain, shares_of
from dimscan.numerics.intervals import FEWEST_TO_RESAMPLE
from dimscan.numerics.repeatability import agreement
from dimscan.numerics.rows import Rows, draw
from dimscan.numerics.threads import in_threads
from dimscan.progress import Progress
from dimscan.settings import AUTO, Tolerance

_LOW_RANKS = 8  # at which the neighbours are always measured
_MOST_SCORES = 128  # a sample for repeatability has rows enough for so many
UNFINISHED = (
    "This run is unfinished, and holds the models that were ready. Repeat its command to carry on."
)
# It is offered the number of networks so far and their result, which it may leave uncomputed.
Checkpoint = Callable[[int, Callable[[], Result]], None]


def fit(
    data: SplitData,
    goal: Goal,
    *,
    folds: Sequence[Callable[[], SplitData]] = (),
    provenance: Provenance | None = None,
    cache: Cache | None = None,
    executors: ExecutorFactory = NO_WORKERS,
    progress: Progress | None = None,
    checkpoint: Checkpoint | None = None,
) -> Result:
    """The models of each of the goal's methods, and their errors at each number of variables.

    `folds` give other splits of the same rows, each when its turn comes. A model that the `cache`
    has is not trained again. `checkpoint` hears of the instant answer before anything more is
    trained, and of what there is after a later Ctrl-C.
    """
    cache, provenance = cache or Cache(), provenance or Provenance()
    listener = progress or Progress()

    def trained(rows: SplitData, own: Goal, *place: str) -> tuple[Search, Summary]:
        found = search(rows, own, cache.within(*place), executors, listener)
        return found, _summarised(found, provenance)

    def pause(found: Search) -> None:
        def so_far() -> Result:
            tested, held_out = _tested(found, summary)
            return _concluded(found, replace(tested, unfinished=True), held_out)

        if checkpoint:
            summary = _summarised(found, provenance)
            checkpoint(summary.fits["total"], so_far)

    found = search(data, goal, cache, executors, listener, pause)
    if found.board.only == ANGLES and not found.board.of_method(ANGLES):
        raise InputError(NO_CYCLE)
    runs = [Result(cache, _summarised(found, provenance), goal.methods)]
    summary, held_out = _tested(found, runs[0].summary)
    try:
        of_folds = []
        for number, (fold, place) in enumerate(zip(folds, fold_places(len(folds)), strict=True), 1):
            listener.notice(f"Fold {number} of {len(folds)}.")
            held = measure(*trained(fold(), goal, *place)).at_ranks_of(summary)
            of_folds.append(replace(held, by_unit=found.task.as_delivered(summary, held.by_unit)))
        for seed, place in repeat_places(goal.repeats, goal.settings.seed).items():
            listener.notice(f"Training {len(runs) + 1} of {goal.repeats}, with seed {seed}.")
            again, own = trained(data, goal.seeded(seed), *place)
            runs.append(Result(again.cache, own, goal.methods))
    except KeyboardInterrupt:
        pause(found)
        raise
    if folds:
        together = _cross_validated(found, summary, HeldOut.pooled(of_folds))
        warnings = [*summary.warnings, *found.task.disagreements(together, summary)]
        summary = replace(together, warnings=warnings)
    if len(runs) > 1:
        summary = replace(summary, repeats=_compared(summary, runs, found.data.parts.test))
    return _concluded(found, summary, held_out)


def fold_places(folds: int) -> list[tuple[str, str]]:
    """Within the cache."""
    return [("folds", f"{number + 1}_of_{folds}") for number in range(folds)]


def repeat_places(repeats: int, seed: int) -> dict[int, tuple[str, str]]:
    """The same for each training after the first, by its seed."""
    seeds = ((int(seed) + number) % 2**32 for number in range(1, repeats))
    return {each: ("repeats", f"seed{each}") for each in seeds}


def _summarised(found: Search, provenance: Provenance) -> Summary:
    """Of one training on one split, with no intervals yet."""
    problem = found.problem
    summary = Summary(
        **vars(provenance) | found.data.describe(),
        settings=found.goal.settings,
        tolerance=found.goal.tolerance,
        versions=[{"dimscan": version("dimscan")}],
        distortion=_names_of(problem.distortion),
        total_variance=problem.variance,
        test_d0=found.board.test_d0 * problem.variance,
        curves=found.curves(),
    )
    summary = found.task.summarised(summary, found.board, found.basis)
    for method in found.methods:
        summary = method.summarised(summary)
    return found.task.with_errors(summary, {}).with_limits()


def _names_of(distortion: Distortion) -> DistortionNames:
    losses = list({group.loss.kind: group.loss for group in distortion.groups}.values())
    if len(losses) == 1:
        loss = losses[0]
        dispersion = getattr(loss, "dispersion", 0) or None
        return DistortionNames([loss.kind], loss.error_name, loss.total_name, dispersion)
    error = f"error ({' or '.join(each.error_name for each in losses)}, by column)"
    return DistortionNames([each.kind for each in losses], error, "variation")


def _tested(found: Search, summary: Summary) -> tuple[Summary, HeldOut]:
    """With its intervals and its signal."""
    folds, task, checks = found.folds, found.task, found.goal.checks
    held_out = folds.held_out(summary) if folds and folds.reports else measure(found, summary)
    summary = summary.with_signal(
        found.meter.signal(summary.curves) if "signal" in checks else None
    )
    if len(held_out.starts) > 1:
        summary = _cross_validated(found, summary, held_out)
    elif "intervals" in checks:
        depths = [d._replace(curve=task.banded(summary, d.curve, held_out)) for d in summary.depths]
        summary = _with_intervals(found, replace(summary, depths=depths), held_out)
    return summary, held_out


def _with_intervals(found: Search, summary: Summary, tested: HeldOut) -> Summary:
    task = found.task
    curves = {name: task.banded(summary, each, tested) for name, each in summary.curves.items()}
    if (folds := found.folds) and folds.reports and not summary.task:
        curves = {name: folds.with_more_rows(each) for name, each in curves.items()}
    units = HeldOutUnits(found.data.unit, tested.units)
    return task.scored(replace(summary, curves=curves, held_out=units), tested).with_limits()


def _cross_validated(found: Search, summary: Summary, tested: HeldOut) -> Summary:
    """With the curves of all folds together. Each fold has its own models.

    With a target, all are measured against the run's own reference rank.
    """

    def of_units(units: slice) -> Summary:
        sums = {name: tested.by_unit[name][units].sum(axis=0) for name in summary.curves}
        return found.task.with_errors(summary, {n: each / each[0] for n, each in sums.items()})

    together = _with_intervals(found, of_units(slice(None)), tested)
    alone = [of_units(slice(*ends)) for ends in pairwise([*tested.starts, None])]
    table = [
        CountByRun(
            tolerance=tolerance,
            pca=[fold.pca.count(tolerance) for fold in alone],
            best=[fold.best.count(tolerance) for fold in alone],
        )
        for tolerance in summary.listed_tolerances
    ]
    diagnostics = summary.diagnostics.copy()
    if diagnostics.get("floor_rank") is not None:
        diagnostics["floor"] = float(together.best.errors[diagnostics["floor_rank"]])
    folds = Folds(
        count=len(alone), effective_dimension=table, delivered=summary.curves_and_counts()
    )
    return replace(together, folds=folds, diagnostics=diagnostics)


def _compared(summary: Summary, runs: Sequence[Result], test: Rows) -> Repeats:
    """Trainings on one split, of which the first is the run's own. `summary` is its final form."""
    rows, variables = test.sample(block_rows(test.values.shape[1]), np.random.default_rng(0)), []
    for rank in summary.ranks_of_note:
        own, *others = (run.codec(rank).encode_scaled(rows.values)[:, :rank] for run in runs)
        least = plain(np.min([agreement(own, other, rows.weights) for other in others], axis=0))
        variables.append(Agreement(rank=rank, correlation=least[0], span=least[1]))
    curves = [run.summary.best for run in runs]
    return Repeats(
        seeds=[int(run.summary.settings.seed) for run in runs],
        curves=[plain(each.errors) for each in curves],
        effective_dimension=[
            CountByRun(tolerance=tolerance, best=[each.count(tolerance) for each in curves])
            for tolerance in summary.listed_tolerances
        ],
        variables=variables,
    )


def _concluded(found: Search, summary: Summary, held_out: HeldOut) -> Result:
    for method in found.methods:
        summary = method.concluded(summary)
    modelled = (found.basis.targets or found.basis).scaler.modelled
    by_feature = {name: each[:, modelled] for name, each in held_out.by_feature.items()}
    for name in summary.given_models:
        by_feature[f"{GIVEN}/{name}"] = given_alone(found, name).by_feature[None, modelled]
    errors, linear = by_feature[BEST], summary.curves.get(LINEAR_ENCODER)
    tolerances: list[Tolerance] = [*summary.listed_tolerances, AUTO]
    repeats = linear.models[1:] if linear and found.goal.repeats_weights else []
    summary = replace(
        summary,
        worst_features={each: _worst(summary, errors, each) for each in tolerances},
        warnings=[*summary.warnings, *_few_units(summary), *[UNFINISHED] * summary.unfinished],
        repeatability=plain(_repeatability(found, [name for name in repeats if name])),
    )
    result = Result(found.cache, summary, found.goal.methods)
    summary = replace(summary, neighbours=_neighbours(found, result))
    summary = found.task.concluded(summary, result.codec, found.basis)
    return replace(result, summary=summary, search=found, feature_errors=by_feature)


def _neighbours(found: Search, result: Result) -> dict[str, ByRank] | None:
    """At the headline's rank. As a check, also at the low ranks and at the table's other counts."""
    summary, problem = result.summary, found.problem
    if problem.predicts or problem.is_unsplit or found.data.fewest_trained <= NEIGHBOURS:
        return None
    wanted = {summary.headline.rank}
    if "neighbours" in found.goal.checks:
        wanted |= {*summary.answers, *range(_LOW_RANKS + 1)}
    served = enumerate(summary.best.models[: len(summary.pca.errors)])
    ranks = [rank for rank, name in served if rank and name and rank in wanted]

    def kept(rank: int) -> list[float]:
        """By the delivered variables and by PCA's, or by their counterparts in one fold."""
        name, search = result.model_name(rank), found
        if (folds := found.folds) and folds.reports:
            search = folds.tester(found.board[name])
            model, own = counterpart(search, found.board[name], rank)
            codec = search.distances.codec(search.model(model.name), own, summary.settings.whiten)
        else:
            codec = result.codec(rank, aligns=False)
        pca = search.model(PARTIAL_PCA if PARTIAL_PCA in search.board else PCA)
        by_pca = search.basis.codec(pca, min(rank, len(search.basis.pca_axes)))
        return [search.distances.neighbours_kept(each) for each in (codec, by_pca)]

    shares = dict(zip(ranks, in_threads(kept, ranks, found.threads), strict=True))
    return {
        curve.name: [shares[k][place] if k in shares else None for k in range(len(curve.errors))]
        for place, curve in enumerate((summary.best, summary.pca))
    }


def _worst(summary: Summary, errors: FloatArray, tolerance: Tolerance) -> WorstFeature | None:
    """Of the features that matter, the one that loses the largest share of its own variance."""
    if not (rank := summary.best.rank_at(tolerance)) or rank >= len(errors):
        return None
    shares = shares_of(errors[rank], errors[0])
    worst = summary.worst_first(shares, errors[0])[0]
    return WorstFeature(name=summary.outputs[worst], error=float(shares[worst]))


def _few_units(summary: Summary) -> Iterator[str]:
    if not summary.held_out:
        return
    unit, units = summary.held_out
    fix = "" if summary.folds else Message(" {--folds:5} tests on all of the data.")
    if units == 1:
        yield f"The test rows are just one of the {unit}, so there is no interval." + fix
    elif units < FEWEST_TO_RESAMPLE:
        yield f"Only {units} {unit} are tested, so the intervals are wide and rough." + fix


def _repeatability(found: Search, names: list[str]) -> dict[str, FloatArray]:
    """By model: each variable's |r| with its like from half of the training units, or NaN."""
    problem, rng = found.problem, np.random.default_rng(found.problem.seed)
    models = [found.board[name] for name in dict.fromkeys(names)]
    own = {each.name: each.stored.measurements.get(REPEATABILITY) for each in models}
    if baselines := [each.name for each in models if each.role == "baseline"]:
        values, weights = problem.parts.train
        rows, weights = draw(weights, block_rows(min(problem.inputs, _MOST_SCORES)), rng)
        sample, units = Rows(values[rows], weights), problem.units_of_training(rows)
        own |= dict.fromkeys(baselines, found.task.baseline_repeatability(sample, units, rng))
    return {e.name: r[: e.ranks[-1]].round(3) for e in models if (r := own[e.name]) is not None}
