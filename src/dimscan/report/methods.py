"""A paragraph for a paper: what was done to which data, and with what."""

from collections.abc import Iterator, Sequence

from dimscan.io.names import listed
from dimscan.report.numbers import share
from dimscan.report.sentences import answer, certainty
from dimscan.stats.intervals import FEWEST_TO_RESAMPLE, RESAMPLES
from dimscan.store.scores import linear_model
from dimscan.store.summary_dict import Summary
from dimscan.util.wording import percent

_PAPER = "“β-VAEs as Effective Theories: Tolerance-Dependent Dimension”"
_SOFTWARE = {"jax": "JAX", "optax": "Optax"}


def methods(summary: Summary, tolerance: float) -> str:
    models = _fit(summary) if summary["kind"] == "fit" else _scan(summary)
    definition = _task_definition(summary) if "task" in summary else [_definition()]
    result = [answer(summary, tolerance), certainty(summary, tolerance)]
    sentences = [*_data(summary), *models, *definition, *_checks(summary)]
    sentences += [f"At a tolerance of {percent(tolerance)}: {result[0]}", result[1]]
    return " ".join(filter(None, [*sentences, _software(summary)]))


def _data(summary: Summary) -> Iterator[str]:
    rows, transforms = summary["rows"], summary.get("transforms", {})
    sampled = summary.get("unsampled_rows")
    sample = f", a random sample of {sum(rows.values()) + sampled:,}" if sampled else ""
    aim = (
        f"predict {listed(summary['task']['targets'], 10)} from"
        if "task" in summary
        else "describe"
    )
    yield (
        f"We estimated the number of variables needed to {aim} {len(summary['features']):,} "
        f"features in {sum(rows.values()):,} rows{sample}."
    )
    if summary["dropped_rows"]:
        yield f"Another {summary['dropped_rows']:,} rows could not be used and were left out."
    split = summary["split"].replace("your own", "separately supplied")
    if "task" in summary and summary["task"]["classes"] and "supplied" not in split:
        split += ", stratified by class,"
    yield (
        f"The rows were split by {split} into {rows['train']:,} for training, "
        f"{rows['validation']:,} for validation and {rows['test']:,} for testing."
    )
    if logged := list(transforms.get("log", ())):
        yield f"We took the logarithm of {listed(logged, 10)}."
    if angles := list(transforms.get("periodic", ())):
        yield f"We treated {listed(angles, 10)} as periodic."
    weights = ["cell area"] if summary.get("weighted_by_area") else []
    if weight := summary.get("reading", {}).get("options", {}).get("weight"):
        weights.append(weight if isinstance(weight, str) else "given weights")
    if weights:
        yield f"Rows were weighted by {' and '.join(weights)}."
    scaled = " and scaled to unit variance" if summary["settings"]["scale"] == "standard" else ""
    numbers = " and targets" if "task" in summary and not summary["task"]["classes"] else ""
    yield f"Features{numbers} were centred{scaled} on the training rows."


def _fit(summary: Summary) -> Iterator[str]:
    settings, total = summary["settings"], summary["fits"]["total"]
    if "task" in summary:
        yield (
            f"We trained {total} variational bottleneck predictors (effort "
            f"“{settings['effort']}”), with nested dropout (Rippel et al. 2014) or at a fixed "
            "number of latent variables, using the SOAP optimiser (Vyas et al. 2024) with weight "
            "decay and input noise."
            if total
            else "No network was trained."
        )
    elif not total:
        yield "No network was trained, and the variables are principal components."
    else:
        aim = (
            f", aimed at an error of {percent(settings['tolerance'])}"
            if settings["tolerance"]
            else ""
        )
        yield (
            f"We trained {total} variational autoencoders (effort “{settings['effort']}”{aim}), "
            "with nested dropout (Rippel et al. 2014) or at a fixed number of latent variables, "
            "using the SOAP optimiser (Vyas et al. 2024). For each number of variables we chose "
            "the model with the least validation error, rejecting space-filling codes and keeping "
            "principal component analysis (PCA) unless a network clearly beat it."
        )
        if summary["diagnostics"]["linear"]:
            yield "None did, so the variables are principal components."


def _scan(summary: Summary) -> Iterator[str]:
    settings = summary["settings"]
    if settings["temperature"] is not None:
        prices = f"an information price of T = {settings['temperature']:g}"
    else:
        prices = (
            f"{settings['points']} information prices T, log-spaced from {settings['t_max']:g} to "
            f"{settings['t_min']:g}"
        )
    optimiser = "Adam" if settings["protocol"] == "paper" else "SOAP (Vyas et al. 2024)"
    budget = f" for at most {settings['steps']:,} updates" if settings["steps"] else ""
    supervised = "task" in summary
    choice = (
        "and pruned them in that order."
        if supervised
        else "pruned them in that order, and for each number of variables chose the model with the "
        "least validation error, principal component analysis (PCA) included."
    )
    yield (
        f"We trained {'variational bottleneck predictors' if supervised else 'β-VAEs'} with "
        f"{_either(settings['depths'])} hidden layers of "
        f"{settings['width']} units and {settings['latents']} latent variables, at {prices}, using "
        f"{optimiser}{budget} (protocol “{settings['protocol']}”). We ranked each model's latent "
        f"variables by {settings['ranking'].replace('-', ' ')}, {choice}"
    )


def _task_definition(summary: Summary) -> Iterator[str]:
    if summary["settings"]["encoder"] == "linear":
        yield "The encoders were linear, so each variable is a weighted sum of the features."
    error = "cross-entropy" if summary["task"]["classes"] else "mean squared error"
    yield (
        "For each number of variables we chose the model with the least validation error, keeping "
        f"penalised {linear_model(summary)} unless a network beat it by two standard errors. The "
        "reference was the model with the fewest variables within one standard error of the best. "
        f"Extending {_PAPER}, the effective dimension is the fewest variables whose {error} on the "
        "test rows exceeds the reference's by no more than a tolerance, as a share of what the "
        "reference gains over using no variable."
    )
    if summary["task"]["predictable"]:
        left = share(summary["task"]["irreducible"])
        yield f"The reference's error was {left} of that with no variable."


def _definition() -> str:
    return (
        f"Following {_PAPER}, the effective dimension is the fewest variables whose mean squared "
        "error on the test rows, as a share of that of the training mean, is within a tolerance."
    )


def _checks(summary: Summary) -> Iterator[str]:
    if folds := summary.get("folds"):
        yield f"The errors that we report are pooled over {folds['count']}-fold cross-validation."
    if (intervals := summary.get("intervals")) and intervals["units"] > 1:
        method = f"a symmetric bootstrap-t ({RESAMPLES:,} resamples)"
        if intervals["units"] < FEWEST_TO_RESAMPLE or "task" in summary:
            method = "Student's t"
        yield (
            f"Intervals are from {method} over the {intervals['units']:,} held-out "
            f"{intervals['unit']}, with the models held fixed."
        )
    if repeats := summary.get("repeats"):
        yield f"We trained with {len(repeats['seeds'])} seeds in all, on the same split."


def _software(summary: Summary) -> str:
    programs = dict.fromkeys(
        f"{_SOFTWARE.get(name, name)} {version}"
        for versions in summary["versions"]
        for name, version in versions.items()
    )
    return (
        f"Software: {', '.join(programs) or 'dimscan'}; random seed {summary['settings']['seed']}."
    )


def _either(values: Sequence[int]) -> str:
    *first, last = map(str, values)
    return f"{', '.join(first)} or {last}" if first else last
