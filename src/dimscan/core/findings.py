"""What a summary means, in sentences."""

from collections.abc import Iterator

import numpy as np

from dimscan.core.curve import LINEAR_ENCODER
from dimscan.core.folding import CREASED
from dimscan.core.signal import NEGLIGIBLE
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import SPLIT_COUNTS, Signal, TaskSummary
from dimscan.settings import FEWEST_TO_TRAIN
from dimscan.wording import listed, percent, share, variables

_FEW_ROWS = 1000  # for training; below this, a network's failure says little about the data
_FEW_VALIDATION_ROWS = 100


def findings(summary: Summary) -> list[str]:
    if summary.task:
        return list(_of_prediction(summary, summary.task))
    return list(_of_reconstruction(summary)) if summary.kind == "fit" else []


def _of_reconstruction(summary: Summary) -> Iterator[str]:
    diagnostics, rows = summary.diagnostics, summary.rows["train"]
    tolerances = [each for each in summary.shown_tolerances if isinstance(each, float)]
    best, pca = ([c.count(t) or np.inf for t in tolerances] for c in (summary.best, summary.pca))
    base = summary.baseline
    if summary.only_kind in ("pca", "columns"):
        pca = best  # the user chose the kind, so it was not weighed against PCA
    elif diagnostics["linear"] and rows < FEWEST_TO_TRAIN:
        yield (
            f"{rows} training rows are too few to learn curvature, so the variables are {base}'s."
        )
    elif diagnostics["linear"]:
        cause = (
            f"the data are linear, or {rows:,} training rows are too few to learn their curvature"
            if rows < _FEW_ROWS
            else "as far as dimscan can tell, the data are linear"
        )
        yield f"No curved model clearly beat {base}, so the variables are {base}'s: {cause}."
    elif best == pca and summary.best.auto == summary.pca.auto:
        yield f"Curved models lower the error at some ranks, but save no variable over {base}."
    if np.greater(best, pca).any():
        yield (
            f"At some tolerance {base} needs fewer variables on the test rows, though it lost on "
            "the validation rows. The two differ, most often by a few extreme rows."
        )
    if missed := [each for each in summary.tolerances if summary.best.count(each) is None]:
        least = percent(diagnostics["floor"])
        rank = diagnostics["floor_rank"]
        least += (
            ", deep in the noise" if summary.is_deep_in_noise(rank) else f", with {variables(rank)}"
        )
        yield f"An error of {percent(missed[0])} or less is out of reach. The floor is {least}."
    if "counts" in summary.transforms and summary.pca.highest_rank < len(summary.features) - 1:
        yield f"Of counts, up to {variables(summary.pca.highest_rank)} were tried."
    if summary.signal:
        yield from _of_signal(summary.signal)
    yield from _creases(summary, "rows")
    rejected = [
        each
        for each in summary.rejected
        for tolerance, count in zip(tolerances, best, strict=True)
        if each["error"] <= tolerance and each["rank"] < count
    ]
    if rejected:
        *fewer, most = sorted({each["rank"] for each in rejected})
        ranks = f"{fewer[0]} to " if len(fewer) > 1 else "".join(f"{each} or " for each in fewer)
        how = "a gain that it has on shuffled data too"
        if any(each["torn"] for each in rejected):
            how = "folding back and forth through the data"
        yield (
            f"With {ranks}{variables(most)}, a model met a tolerance "
            f"only by {how}. Such a code was rejected."
        )


def _of_signal(signal: Signal) -> Iterator[str]:
    count, floor = signal["count"], signal["floor"]
    doubt = "it looks like noise, though it may be each column's own information"
    if signal["hidden"] == SPLIT_COUNTS:
        doubt = "it looks like sampling noise"
    if count is None or floor is None:
        yield "The error on hidden cells has no clear floor, so dimscan claims no noise."
    elif not count:
        yield "No variable predicts hidden cells better than the mean, so nothing is shared."
    elif (unshared := signal["unshared"] or 0) < floor:
        yield (
            f"After {variables(count)}, hidden cells are predicted no better. Their error of "
            f"{share(floor)} is mostly the cost of hiding: {share(unshared)} looks like noise."
        )
    elif floor > NEGLIGIBLE:
        low, high = signal["floor_interval"] or (None, None)
        interval = f" ({share(low)} to {share(high)})" if low and high else ""
        yield (
            f"After {variables(count)}, hidden cells are predicted no better. What is left of "
            f"them, {share(floor)}{interval}, is not shared with other columns: {doubt}."
        )


def _of_prediction(summary: Summary, task: TaskSummary) -> Iterator[str]:
    rows, rank = summary.rows["train"], task.reference_rank
    linear = summary.curves.get(LINEAR_ENCODER)
    by_network = not (linear and summary.best.models[rank] in linear.models)
    if not task.predictable:
        guess = "how common each class is" if task.classes else "the mean"
        evidence = (
            f"The best model on the validation rows did worse than {guess} on the test rows"
            if rank
            else f"On the validation rows no model clearly beat {guess}"
        )
        names = listed(task.targets, 5)
        yield f"Nothing was found to predict {names}, so the answer is 0 variables. {evidence}."
        if (checked := summary.rows["validation"]) < _FEW_VALIDATION_ROWS:
            yield f"With only {checked} validation rows, a weak relation would go unseen."
        return
    if task.linear and rows < FEWEST_TO_TRAIN:
        yield (
            f"{rows} training rows are too few for a curved model, which takes {FEWEST_TO_TRAIN}, "
            f"so the model is {task.linear_model}."
        )
    elif task.linear:
        yield f"No curved model clearly beat {task.linear_model}, so that is the model."
    elif summary.fits["total"] and summary.settings.encoder == "network" and by_network:
        fix = "--encoder linear counts the weighted sums of features that it takes."
        if task.most_variables == 1:
            yield f"A network can compute the prediction itself, so 1 variable can serve. {fix}"
        elif task.classes:
            yield f"A network can set many classes side by side along one variable. {fix}"
    if rank == summary.best.highest_rank < task.most_variables:
        yield f"The error still fell at {variables(rank)}, the most that were tried: more may help."
    if summary.kind == "fit":
        yield from _creases(summary, "targets")
    limit = summary.error_level(summary.tolerances[0])
    if folded := [e["rank"] for e in summary.rejected if e["rank"] < rank and e["error"] <= limit]:
        yield (
            f"With {variables(min(folded))}, a model came close only by folding back and forth "
            "through the targets. Such a code was rejected."
        )


def _creases(summary: Summary, things: str) -> Iterator[str]:
    """Of the models that answer a tolerance. `things` are what their codes stand for."""
    for rank in summary.answers:
        if (torn := summary.diagnostics["torn"][rank] or 0) > CREASED:
            yield (
                f"With {variables(rank)} the model is creased: {torn:.0%} of rows lie near a seam, "
                f"where similar {things} get distant codes. One more variable may smooth it."
            )
