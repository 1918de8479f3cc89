"""A paragraph for a paper: what was done to which data, and with what."""

from collections.abc import Iterator
from pathlib import Path

from dimscan.core.result import Result
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import (
    IN_RUNS,
    LINEAR_ENCODER,
    PARTIAL_PCA,
    PCA,
    SPLIT_COUNTS,
    TaskSummary,
)
from dimscan.intake.categories import FEWEST_ROWS_A_LEVEL, MOST_LEVELS
from dimscan.intake.counts import UNINFORMATIVE
from dimscan.intake.transforms import AREA
from dimscan.methods.count_factors import CountFactorsMethod
from dimscan.methods.kernel.nested import NESTED_MODEL
from dimscan.methods.kernel.projected import ProjectedMethod
from dimscan.names import EXCLUDED, NOT_SELECTED, by_reason
from dimscan.numerics.intervals import FEWEST_TO_RESAMPLE, RESAMPLES
from dimscan.report import given
from dimscan.settings import (
    AUTO,
    FEWEST_TO_TRAIN,
    FitSettings,
    ScanSettings,
    Tolerance,
    VariableKind,
)
from dimscan.wording import counted, listed, percent, share, variables, word_list

_PAPER = "“β-VAEs as Effective Theories: Tolerance-Dependent Dimension”"
_BASELINES = {
    "PCA": "principal component analysis (PCA)",
    "FAMD": "the factor analysis of mixed data (FAMD; Pagès 2004)",
    "log PCA": "principal component analysis of the log-normalised counts (log PCA)",
}
_SOFTWARE = {"jax": "JAX", "optax": "Optax"}
_MOST_NAMED = 60
_REASONS = {EXCLUDED: "by choice", NOT_SELECTED: "by choice", UNINFORMATIVE: "lesser deviance"}


def methods(summary: Summary) -> tuple[str, str]:
    """What comes before and after the sentences on the `chosen_variables`."""
    settings, task = summary.settings, summary.task
    models = (
        _fit(summary, settings) if isinstance(settings, FitSettings) else _scan(summary, settings)
    )
    definition = _task_definition(summary, task) if task else [_definition(summary)]
    before = [*_input(summary), *_data(summary), *_given(summary), *models, *_compared(summary)]
    before += [*definition, *_checks(summary), *_signal(summary)]
    return " ".join(before), " ".join([*given.remarks(summary), _software(summary)])


def chosen_variables(result: Result, tolerance: Tolerance, rank: int | None, answer: str) -> str:
    """Which are reported, and the `answer` for them. `rank` is their count, if they have one."""
    summary, kind = result.summary, result.kind
    sentences = []
    if kind == "columns" and rank:
        kept = word_list(summary.kept_columns(rank), "and")
        sentences.append(f"We report {counted(rank, result.curve.noun)}: {kept}.")
    elif kind and rank:
        sentences.append(f"We report the variables labelled “{result.curve.label}”.")
    if tolerance != AUTO and not summary.settings.rank:
        answer = f"At a tolerance of {percent(tolerance)}: {answer}"
    return " ".join([*sentences, *_scale(summary, kind), answer.strip()])


def _input(summary: Summary) -> Iterator[str]:
    """The files, and the options that chose a part of them."""
    files, options = list(summary.reading.get("files", ())), summary.reading.get("options", {})
    parts = [f"{part} “{options[part]}”" for part in ("sheet", "layer") if options.get(part)]
    if bounds := options.get("bounds"):
        west, south, east, north = (f"{each:.10g}" for each in bounds)
        parts.append(f"the area from {west} to {east} in x and from {south} to {north} in y")
    if mask := options.get("mask"):
        parts.append(f"the cells within the mask {Path(mask).name}")
    if files or parts:
        of = f", of which we used {word_list(parts, 'and')}" if parts else ""
        yield f"The input was {listed(files, 3) or 'held in memory'}{of}."
    if marks := [each for each in options.get("nodata", ()) if each not in ("none", "valid_range")]:
        yield f"We took {word_list(marks, 'and')} to mean missing."


def _data(summary: Summary) -> Iterator[str]:
    rows, transforms, task = summary.rows, summary.transforms, summary.task
    unsampled = summary.unsampled_rows
    sample = f", a random sample of {sum(rows.values()) + unsampled:,}" if unsampled else ""
    aim = f"predict {listed(task.targets, 10)} from" if task else "describe"
    yield (
        f"We estimated the number of variables needed to {aim} {len(summary.features):,} "
        f"features in {sum(rows.values()):,} rows{sample}."
    )
    extreme, untargeted = len(summary.outlier_rows), task.missing_rows if task else 0
    if incomplete := summary.dropped_rows - extreme - untargeted - summary.empty_rows:
        lack = "had too few values" if summary.holes else "had a missing value"
        yield f"Another {incomplete:,} rows {lack} or no weight, and were left out."
    for count, lack in ((untargeted, "target"), (summary.empty_rows, "counts")):
        if count:
            yield f"We left out {counted(count, 'row')} with no {lack}."
    yield from _columns_left_out(summary)
    if holes := summary.holes:
        yield (
            f"In the rows that we used, {percent(holes['share'])} of the features' cells were "
            "missing. We filled each from the rest of its row before training and encoding, by a "
            "model that assumes cells to be missing at random, and measured errors on observed "
            "cells alone."
        )
    if extreme:
        yield f"We left out {counted(extreme, 'extreme row')} that dominated the variance."
    split = summary.split.replace("your own", "separately supplied")
    if task and task.classes and "supplied" not in split:
        split += ", stratified by class,"
    if summary.folds and summary.learnt_from_all:
        yield f"The rows were split by {split} into {summary.folds['count']} folds."
    else:
        yield (
            f"The rows were split by {split} into {rows['train']:,} for training, "
            f"{rows['validation']:,} for validation and {rows['test']:,} for testing."
        )
    if logged := list(transforms.get("log", ())):
        yield f"We took the logarithm of {listed(logged, 10)}."
    if angles := list(transforms.get("periodic", ())):
        yield f"We treated {listed(angles, 10)} as periodic."
    weights = ["cell area"] if summary.weighted_by_area else []
    if weight := summary.reading.get("options", {}).get("weight"):
        weights.append(weight if isinstance(weight, str) else "given weights")
    if weights:
        yield f"Rows were weighted by {' and '.join(weights)}."
    yield from _distortions(summary)


def _given(summary: Summary) -> Iterator[str]:
    if not (known := summary.given):
        return
    regression = "regression on radial functions of" if known["curved"] else "linear regression on"
    yield (
        f"Every decoder was given {word_list(known['names'], 'and')}, and we counted the further "
        f"variables. Encoders read what a {regression} the given columns left of the features."
    )
    if known["aligned"]:
        yield (
            "To align batches, we clustered the rows across them, and shifted each batch's "
            "variables by an invertible function that varies smoothly between the clusters."
        )


def _fit(summary: Summary, settings: FitSettings) -> Iterator[str]:
    total, linear = summary.fits["total"], summary.diagnostics.get("linear")
    aimed = settings.aim and not summary.task
    aim = f", aimed at an error of {percent(settings.aim or 0)}" if aimed else ""
    networks = "bottleneck predictors" if summary.task else "autoencoders"
    if LINEAR_ENCODER in summary.curves:
        yield from _closed_forms(summary)
    if CountFactorsMethod.name in summary.curves:
        yield (
            "Count factors were those of generalised PCA (Townes et al. 2019), fitted to each row "
            "by Newton's method, and decoded with or without radial functions."
        )
    if summary.cycles:
        yield (
            "A cycle was a plane in which held-out rows surrounded a hole, and round which "
            "neighbouring rows formed a closed loop. An angle was a row's direction in that plane."
        )
    if ProjectedMethod.name in summary.curves:
        yield (
            "Curved variables were found by projecting each row onto its decoder, as for a "
            "principal surface (Hastie and Stuetzle 1989)."
        )
    if total:
        nests = summary.task or summary.nested_model not in (PCA, PARTIAL_PCA, NESTED_MODEL)
        dropout = "with nested dropout (Rippel et al. 2014) or " if nests else ""
        yield (
            f"We trained {total} variational {networks} (effort “{settings.effort}”{aim}), "
            f"{dropout}at a fixed number of latent variables, using "
            "the SOAP optimiser (Vyas et al. 2024)"
            f"{' with weight decay and input noise' if summary.task else ''}."
        )
    elif linear and len(summary.shown_curves) == 2:
        yield "No network was trained, and the variables are principal components."
        return
    else:
        yield "No network was trained."
    if not (summary.task or summary.only_kind in ("columns", "angles")):
        yield (
            "For each number of variables we chose the model with the least held-out error, "
            f"rejecting space-filling codes and keeping {_BASELINES[summary.plain_baseline]}"
            f"{summary.of_rest}, or else the simpler class of model, unless another clearly "
            "beat it."
        )
        if linear:
            yield "None did, so the variables are principal components."


def _closed_forms(summary: Summary) -> Iterator[str]:
    decoder = "ridge regression on multiquadric radial functions"
    if summary.trained_rows["tested"] < FEWEST_TO_TRAIN:
        decoder = "linear regression"
    else:
        yield (
            "Linear variables were weighted sums of the features, found by variable projection "
            f"(Golub and Pereyra 1973) and decoded by {decoder}."
        )
        if summary.repeatability:
            yield "To see which repeat, we learnt them again from half of the training units."
    kept = summary.forced_columns
    forced = f", always including {listed(kept)}," if kept else ""
    yield (
        f"Own columns were subsets of the features{forced} chosen on held-out rows by forward "
        f"selection with swaps, and decoded by {decoder}."
    )


def _scale(summary: Summary, kind: VariableKind | None) -> Iterator[str]:
    """An earlier release measured no neighbours, and kept no distances."""
    settings = summary.settings
    if kind == "columns":
        return
    if settings.whiten:
        yield "Each variable was scaled to unit variance."
    elif summary.neighbours and summary.kind == "fit" and kind in (None, "linear"):
        yield (
            "The variables were mixed linearly, so that the distances between neighbouring rows "
            "match those between their reconstructions."
        )
    if settings.rotate:
        yield "The variables were rotated by varimax (Kaiser 1958)."


def _compared(summary: Summary) -> Iterator[str]:
    depths = [each.curve for each in summary.depths]  # the sentence on training names these
    if others := [f"“{c.label}”" for c in summary.shown_curves[1:-1] if c not in depths]:
        yield f"We compared {summary.baseline} with the models labelled {word_list(others, 'and')}."


def _scan(summary: Summary, settings: ScanSettings) -> Iterator[str]:
    if settings.temperature is not None:
        temperatures = f"a temperature of T = {settings.temperature:g}"
    else:
        temperatures = (
            f"{settings.points} temperatures T, log-spaced from {settings.t_max:g} to "
            f"{settings.t_min:g}"
        )
    optimiser = "Adam" if settings.protocol == "paper" else "SOAP (Vyas et al. 2024)"
    budget = f" for at most {settings.steps:,} updates" if settings.steps else ""
    supervised = summary.task is not None
    choice = (
        "and pruned them in that order."
        if supervised
        else "pruned them in that order, and for each number of variables chose the model with the "
        "least validation error, principal component analysis (PCA) included."
    )
    yield (
        f"We trained {'variational bottleneck predictors' if supervised else 'β-VAEs'} with "
        f"{word_list(settings.depths)} hidden layers of "
        f"{settings.width} units and {settings.latents} latent variables, at {temperatures}, using "
        f"{optimiser}{budget} (protocol “{settings.protocol}”). We ranked each model's latent "
        f"variables by {settings.ranking.replace('-', ' ')}, {choice}"
    )


def _task_definition(summary: Summary, task: TaskSummary) -> Iterator[str]:
    if summary.settings.encoder == "linear":
        yield "The encoders were linear, so each variable is a weighted sum of the features."
    error = summary.distortion.error
    yield (
        "For each number of variables we chose the model with the least validation error, keeping "
        f"penalised {task.linear_model}{summary.of_rest} unless another model beat it by two "
        "standard errors. The reference was the model with the fewest variables within one "
        "standard error of the best. "
        f"Extending {_PAPER}, the effective dimension is the fewest variables whose {error} on the "
        "test rows exceeds the reference's by no more than a tolerance, as a share of what the "
        f"reference gains over using no variable{_nor_given(summary)}."
    )
    if task.predictable:
        left = share(task.irreducible)
        yield f"The reference's error was {left} of that with no variable{_nor_given(summary)}."


def _definition(summary: Summary) -> str:
    if rank := summary.best.only_rank:
        return f"The number of variables was fixed at {rank:,} beforehand."
    return (
        f"Following {_PAPER}, the effective dimension is the fewest variables whose "
        f"{summary.distortion.error} on the test rows, as a share of that with no variable"
        f"{_nor_given(summary)}, is within a tolerance."
    )


def _nor_given(summary: Summary) -> str:
    return " and nothing given" * bool(summary.given)


def _signal(summary: Summary) -> Iterator[str]:
    if signal := summary.signal:
        how = f", in {IN_RUNS}," if signal["hidden"] == IN_RUNS else ""
        part = "a tenth of the features"
        if signal["hidden"] == SPLIT_COUNTS:
            part = "a random fifth of the counts"
        yield (
            f"To tell signal from noise, we hid {part} of held-out rows{how} and "
            "predicted them through each number of variables."
        )
        if signal["count"] is None:
            yield "That error had no clear floor."
        else:
            yield f"On held-out rows it reached its floor with {variables(signal['count'])}."


def _checks(summary: Summary) -> Iterator[str]:
    if folds := summary.folds:
        yield f"The errors that we report are pooled over {folds['count']}-fold cross-validation."
    if (learnt := summary.trained_rows["delivered"]) > summary.rows["train"]:
        yield (
            f"The chosen models were then fitted again on {'all ' * summary.learnt_from_all}"
            f"{learnt:,} rows. Every error is that of a model on rows that it had not seen."
        )
    if (units := summary.held_out) and units.count > 1:
        method = f"a symmetric bootstrap-t ({RESAMPLES:,} resamples)"
        if units.count < FEWEST_TO_RESAMPLE or summary.task:
            method = "Student's t"
        luck = "widened by the variation between folds" if folds else "with the models held fixed"
        yield f"Intervals are from {method} over the {units.count:,} held-out {units.unit}, {luck}."
    if repeats := summary.repeats:
        yield f"We trained with {len(repeats['seeds'])} seeds in all, on the same split."


def _software(summary: Summary) -> str:
    programs = dict.fromkeys(
        f"{_SOFTWARE.get(name, name)} {version}"
        for versions in summary.versions
        for name, version in versions.items()
    )
    return f"Software: {', '.join(programs) or 'dimscan'}; random seed {summary.settings.seed}."


def _columns_left_out(summary: Summary) -> Iterator[str]:
    """A target, or a column that weights or splits the rows, is used in another way."""
    reasons = {name: _REASONS.get(why, why) for name, why in summary.dropped_columns.items()}
    groups = [
        f"{listed(names, 10) if len(names) <= 10 else counted(len(names), 'column')} ({reason})"
        for reason, names in by_reason(reasons).items()
        if not reason.startswith("--")
    ]
    if groups:
        yield f"We left out these columns: {'; '.join(groups)}."
    if UNINFORMATIVE in summary.dropped_columns.values():
        yield "Features were chosen on all rows, by their deviance from a constant share."


def _distortions(summary: Summary) -> Iterator[str]:
    task, transforms = summary.task, summary.transforms
    categories = [name for name in summary.features if name in transforms.get("categories", ())]
    numbers = len(summary.features) - len(categories)
    if counts := transforms.get("counts"):
        yield (
            f"Counts were normalised to a total of {counts['depth']:,.0f}, and the logarithm of 1 "
            "plus each was centred on the training rows."
        )
        if not task:
            alpha = summary.distortion.dispersion
            variance = f" (variance μ + {alpha:g}μ²)" if alpha else ""
            yield (
                f"Every feature was scored on its raw counts by {summary.distortion.error}"
                f"{variance}, with each row's total as an offset."
            )
    elif numbers:
        scaled = " and scaled to unit variance" if summary.settings.scale == "standard" else ""
        which = f"The {counted(numbers, 'numeric feature')}" if categories else "Features"
        targets = " and targets" if task and not task.classes else ""
        scored = ", and scored by squared error" if categories and not task else ""
        verb = "was" if categories and numbers == 1 and not targets else "were"
        rows = "all rows" if summary.learnt_from_all else "the training rows"
        yield f"{which}{targets} {verb} centred{scaled} on {rows}{scored}."
    if categories:
        scored = ", and scored each by its cross-entropy over that of its frequencies" * (not task)
        yield f"We treated {listed(categories, _MOST_NAMED)} as categorical{scored}."
        if any(
            len(each["levels"]) > each["unpooled"] + 1 for each in transforms["categories"].values()
        ):
            yield (
                f"Within a column, we pooled the levels that had fewer than {FEWEST_ROWS_A_LEVEL} "
                f"rows or were not among the {MOST_LEVELS} commonest."
            )
    if (categories or counts) and not task:
        yield (
            "Models that were fitted by least squares were then calibrated to that distortion, by "
            "a regression for each column."
        )
    if weights := transforms.get("weights"):
        yield _weights(weights, AREA in summary.reading.get("options", {}).get("column_weight", ()))


def _weights(weights: dict[str, float], by_area: bool) -> str:
    if by_area:
        return "Each feature's error was weighted in proportion to the area of its grid cell."
    groups = by_reason({name: f"{weight:g}" for name, weight in weights.items()})
    parts = [f"{weight} for {listed(names, 5)}" for weight, names in groups.items()]
    return f"Features' errors had a weight of {word_list(parts, 'and')}."
