"""The report's sentences, and how they write numbers."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from dimscan.core.signal import NEGLIGIBLE
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import COLUMNS, LINEAR_ENCODER, SPLIT_UP, Curve, TaskSummary
from dimscan.messages import joined
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.intervals import LEVEL
from dimscan.numerics.repeatability import REPEATS
from dimscan.report import given
from dimscan.settings import AUTO, Tolerance
from dimscan.wording import (
    capitalised,
    counted,
    is_exact,
    kept_share,
    listed,
    percent,
    share,
    shortened,
    variables,
    word_list,
)

DASH = "-"

_MOST_NAMED = 6  # variables in a sentence


def number(value: float | None, form: str = "d") -> str:
    return DASH if value is None or math.isnan(value) else format(value, form)


def accuracy(value: float) -> str:
    """NaN is a class with no test row."""
    return number(value, ".1%")


def miss(row: Any) -> str:
    """From a line of a table of features: its RMS error, or its accuracy if it has none."""
    if "rms_error" not in row:
        return accuracy(row["accuracy"])
    if math.isnan(row["rms_error"]):
        return f"{accuracy(row['accuracy'])} right" if row.get("accuracy", math.nan) >= 0 else DASH
    return f"{cell(row['rms_error'], 3)} {row['unit']}".strip()


def miss_title(table: Any) -> str:
    if "accuracy" not in table:
        return "RMS error"
    return "RMS error or accuracy" if "rms_error" in table else "Accuracy"


def cell(value: float | str, digits: int = 5) -> str:
    """A price, say, is written out."""
    if isinstance(value, str):
        return value
    return format(value, ".0f" if 10**digits <= abs(value) < 1e10 else f".{digits}g")


def spread(found: Sequence[int | None] | None) -> str:
    """From the least of these counts to the most; "4+" if some never got there."""
    if not found or not (reached := [count for count in found if count is not None]):
        return DASH
    least, most = min(reached), max(reached)
    if None in found:
        return f"{least}+"
    return f"{least}–{most}" if least < most else str(least)


def rounded(values: Any, digits: int = 4) -> list[Any]:
    """For JSON: short, and None where there is no number."""
    numbers = np.asarray(values, np.float64).tolist()
    return [float(f"{each:.{digits}g}") if math.isfinite(each) else None for each in numbers]


def for_json(value: Any) -> Any:
    """Named tuples as objects, and arrays as lists."""
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype.kind == "i" else rounded(value)
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: for_json(each) for key, each in value.items()}
    return list(map(for_json, value)) if isinstance(value, list | tuple) else value


def correlation(value: float) -> str:
    """Rounded down, so that one which falls short of a limit never seems to meet it."""
    return number(np.floor(100 * value) / 100, ".2f")


class Terms(NamedTuple):
    """The words that depend on whether a run rebuilds its rows, or predicts numbers or classes."""

    outputs: str
    total: str  # what the error is a share of
    own_total: str  # what one output's error is a share of
    tolerated: str = "error"
    row_error: str = "Reconstruction error"
    row_scale: str = "on the tolerance's scale"
    made: str = "rebuilt"
    lost: str = "lost"


def terms(summary: Summary) -> Terms:
    total = own = summary.distortion.total
    if not (task := summary.task):
        return Terms("features", total, own)
    if task.classes:  # one class has no entropy, but a part of the error
        total, own = f"{total} of the classes", summary.distortion.error
    outputs, scale = "classes" if task.classes else "targets", f"as a share of the {own}"
    return Terms(
        outputs, total, own, "excess error", "Prediction error", scale, "predicted", "left"
    )


def answer(summary: Summary, tolerance: Tolerance, curve: Curve | None = None) -> str:
    """The count, and any reason to doubt it."""
    return with_caveats(summary, count(summary, tolerance, curve))


def with_caveats(summary: Summary, text: str) -> str:
    return joined(" ", [text, *(each["text"] for each in summary.caveats)])


def count(
    summary: Summary, tolerance: Tolerance, curve: Curve | None = None, rank: int | None = None
) -> str:
    """Such as "5 variables keep 99.5% of the variance on held-out data; PCA needs 10".

    It is of whichever curve answers, unless one is named. A `rank` overrules the tolerance.
    """
    if summary.settings.rank and tolerance == summary.headline.tolerance:
        rank = rank or summary.settings.rank
    if rank:
        text = _at_rank(summary, curve or summary.best, rank)
    else:
        text = _count(summary, tolerance, curve)
    return joined(" ", [given.explained(summary), text]) if summary.tells_of_given else text


def _count(summary: Summary, tolerance: Tolerance, named: Curve | None) -> str:
    curve = named or summary.answering(tolerance)
    best, pca = curve.count(tolerance), summary.pca.count(tolerance)
    verb, whole = "keep", f"the {terms(summary).total} on held-out data"
    if summary.task:
        names = listed([shortened(name, 30) for name in summary.task.targets], 3)
        if not (summary.answering(tolerance).count(tolerance) or summary.tells_of_given):
            return f"Nothing was found to predict {names}, so the answer is 0 variables."
        verb, whole = "give", f"the best prediction of {names}"
    elif tolerance == AUTO and best and named not in (None, summary.best):
        text = _at_rank(summary, curve, best)
        return f"At the signal count, {text[0].lower()}{text[1:]}"
    elif tolerance == AUTO:
        return _shared(summary, best or 0, pca)
    kept = whole
    if tolerance != AUTO:
        part = f"{(100 - 100 * Decimal(str(tolerance))).normalize():f}%"
        kept = f"{part} of {whole}"
    if best is None:
        floor = min(each.floor for each in ([named] if named else summary.shown_curves))
        least = f"least {terms(summary).tolerated} is {share(floor)}"
        return f"No set of {curve.noun if named else 'variable'}s {verb}s {kept}; the {least}."
    if summary.is_too_many(best) and not named:
        return f"It takes the {len(summary.features):,} features themselves to {verb} {kept}."
    option = "" if named or curve is summary.best else " " + summary.option_for(curve)
    by_pca = "" if curve is summary.pca else f"{summary.baseline} {_needs(summary, pca, best)}"
    ending = "s" * (best == 1)
    if not summary.given:
        by_pca = by_pca and f"; {by_pca}"
        return counted(best, curve.noun) + option + f" {verb}{ending} {kept}{by_pca}."
    does = f" {verb}{ending} {kept}" if summary.task else f" bring{ending} that to {part}"
    found = given.more(best, curve.noun) + option + does
    if not best:
        found = f"No further variable is needed for {kept if summary.task else part}"
    found += given.without(summary, tolerance) if curve is summary.best else "."
    return found + (f" {capitalised(by_pca)}." if by_pca and (best or pca != 0) else "")


def _needs(summary: Summary, pca: int | None, best: int) -> str:
    if pca is None:
        return "never does"
    if summary.is_too_many(pca):
        return f"needs more variables than the {len(summary.features):,} features"
    return f"{'also ' * (pca == best)}needs {pca:,}"


def _at_rank(summary: Summary, curve: Curve, rank: int) -> str:
    ending, things, pca = "s" * (rank == 1), counted(rank, curve.noun), summary.pca
    if task := summary.task:
        score = task.score_phrase(curve.score[rank])
        if summary.tells_of_given:
            return f"{given.more(rank, curve.noun)} give{ending} {score}."
        return f"{things} give{ending} {score} on held-out data."
    by_pca = np.nan if curve is pca or rank > pca.highest_rank else pca.errors[rank]
    if summary.given:
        other = "" if np.isnan(by_pca) else f", and {summary.baseline} to {kept_share(by_pca)}"
        own = kept_share(curve.errors[rank])
        return f"{given.more(rank, curve.noun)} bring{ending} that to {own}{other}."
    other = "" if np.isnan(by_pca) else f"; {summary.baseline} loses {share(by_pca)}"
    whole = f"the {terms(summary).total} on held-out data"
    return f"{things} lose{ending} {share(curve.errors[rank])} of {whole}{other}."


def _shared(summary: Summary, best: int, pca: int | None) -> str:
    counts = "counts" in summary.transforms
    nature = "looks like sampling noise" if counts else "is particular to single columns"
    if not best and summary.given:
        return f"No further variable is needed: the rest {nature}."
    if not best and counts:
        return "0 variables: the rows differ in depth, and otherwise only by sampling noise."
    if not best:
        total = summary.distortion.total
        return f"0 variables: the columns share nothing, and all of their {total} is their own."
    floor = (summary.signal and summary.signal["unshared"]) or 0
    rest = f"the other {share(floor)} {nature}"
    carry = "carries" if best == 1 else "carry"
    rest = rest if floor > NEGLIGIBLE else "nothing is left"
    found = [f"{variables(best)} {carry} what the columns share; {rest}."]
    if summary.given:
        shared = f"{given.more(best)} {carry} what else the columns share"
        rest = rest.replace("other", "last", 1)
        found = [shared + given.without(summary, AUTO), f"{capitalised(rest)}."]
    if len(set(ends := summary.best.auto_interval or ())) > 1:
        found.append(f"The data cannot tell {ends[0]} from {ends[1]}.")
    if pca and pca > best:
        found.append(f"{capitalised(summary.baseline)} {_needs(summary, pca, best)}.")
    return joined(" ", filter(None, [*found, summary.uncurved]))


def _is_told(summary: Summary, rank: int) -> bool:
    """More variables than features are spoken of only where they were asked for."""
    return rank == summary.settings.rank or not summary.is_too_many(rank)


def certainty(summary: Summary, tolerance: Tolerance, curve: Curve | None = None) -> str:
    """Empty where the tolerance is out of reach."""
    best, task = curve or summary.answering(tolerance), summary.task
    rank = summary.best.only_rank or best.count(tolerance)
    if rank is None or not (rank or task or summary.given):
        return ""
    if not _is_told(summary, rank):
        return f"That is more than the {len(summary.features):,} features, since {SPLIT_UP}."
    error = f"The error is {share(best.errors[rank])}"
    if best.band is not None and not (task or tolerance == AUTO):
        low, high = map(share, best.band[:, rank])
        error += f", with a {percent(LEVEL)} interval of {low} to {high}"
    if best.band is None or (interval := best.interval(tolerance)) is None:
        return _scores(summary, task, best, rank) if task else f"{error}."
    interval = [interval[0], None if summary.is_too_many(interval[1]) else interval[1]]
    counts = spread(interval).replace("–", " to ").replace("+", " or more")
    counts = f"the count {'is' if ' ' in counts else 'stays at'} {counts}."
    if tolerance == AUTO:
        return f"{error} on whole rows. Within a {percent(LEVEL)} interval {counts}"
    if task:
        return f"{_scores(summary, task, best, rank)} Within a {percent(LEVEL)} interval {counts}"
    return f"{error}. Within that interval {counts}"


def irreducible(summary: Summary, task: TaskSummary) -> str:
    if not task.predictable:
        return "All of the error is irreducible."
    low, high = task.irreducible_interval or (None, None)
    interval = "" if low is None or high is None else f" ({share(low)} to {share(high)})"
    used = "the given columns and " * bool(summary.given) + variables(task.reference_rank)
    return (
        f"Irreducible error: {share(task.irreducible)}{interval} of the {terms(summary).total}. "
        f"That is what is left with {used}, and more did no clearly "
        "better. A tolerance is the share of the rest that may be lost."
    )


def worst_feature(summary: Summary, name: str, error: float, rank: int) -> str:
    """Empty where all are rebuilt exactly, or there is only one target."""
    if is_exact(error) or (summary.task and len(summary.outputs) == 1):
        return ""
    loss = f"{share(error)} of its {terms(summary).own_total}"
    how = f"predicted worst: {loss} is left" if summary.task else f"rebuilt worst: it loses {loss}"
    return f'With {variables(rank)}, "{name}" is {how}.'


def remarks(summary: Summary) -> Iterator[str]:
    """On the headline's variables: the feature that they serve worst, and how they reproduce."""
    if not _is_told(summary, rank := summary.headline.rank):
        return
    for tolerance, worst in summary.worst_features.items():
        if worst and summary.best.rank_at(tolerance) == rank:
            yield from filter(None, [worst_feature(summary, worst["name"], worst["error"], rank)])
            break
    for each in summary.repeats["variables"] if summary.repeats else ():
        if each["rank"] == rank:
            pairs = zip(summary.variable_names(rank)[:10], each["correlation"], strict=False)
            shown = [f"{name} {correlation(r)}" for name, r in pairs]
            yield (
                f"Each variable's least correlation with its match under another seed: "
                f"{', '.join(shown)}{', …' if rank > len(shown) else '.'}"
            )


def readable_remarks(summary: Summary) -> Iterator[str]:
    """At the headline's tolerance: which columns to keep, and which linear variables repeat."""
    if not summary.headline.rank or summary.best.count(summary.headline.tolerance) == 0:
        return
    tolerance, columns = summary.headline.tolerance, summary.curves.get(COLUMNS)
    rank = columns.count(tolerance) if columns else None
    if rank and rank < len(summary.features) and tolerance != AUTO:
        yield f"Columns to keep for {percent(tolerance)}: {listed(summary.kept_columns(rank))}."
    if linear := summary.curves.get(LINEAR_ENCODER):
        rank = summary.usual_rank(linear)
        found = summary.repeatability_of(str(linear.models[rank]), rank)
        if found is not None and _is_told(summary, rank):
            yield repeatability(summary, found, [f"w{k}" for k in range(1, rank + 1)])


def repeatability(summary: Summary, found: FloatArray, variable_names: Sequence[str]) -> str:
    """From each linear variable's |r|, which is NaN where it was not measured."""
    rank, known = len(found), int(np.isfinite(found).sum())
    unit = summary.held_out.unit if summary.held_out else "rows"
    how = f"learnt again from half of the {unit} used for training"
    scope = f"first {known} of the {rank:,}" if known < rank else f"{rank:,}"
    (weak,) = np.nonzero(found < REPEATS)
    if not weak.size:
        least = f"r = {correlation(float(np.nanmin(found)))}"
        if rank == 1:
            return f"The linear variable repeats: {how}, it agrees at {least}."
        return f"The {scope} linear variables repeat: {how}, each agrees at {least} or more."
    names = [f"{variable_names[k]} (r = {correlation(found[k])})" for k in weak.tolist()]
    names[_MOST_NAMED:] = [f"{len(weak) - _MOST_NAMED} more"] * (len(weak) > _MOST_NAMED)
    verb, them = ("does", "its") if len(weak) == 1 else ("do", "their")
    among = f"Of the {scope} linear variables" if rank > 1 else f"With {variables(1)}"
    return (
        f"{among}, {word_list(names, 'and')} {verb} not repeat when {how}. The error holds, but "
        f"do not interpret {them} weights."
    )


def _scores(summary: Summary, task: TaskSummary, own: Curve, rank: int) -> str:
    """How good the prediction is, beside each other curve's with as many variables as it can."""
    if not (rank or summary.tells_of_given):
        return ""
    others = [
        f"the “{curve.label}” curve has {task.score_text(curve.score[k])} with {variables(k)}"
        for curve in summary.shown_curves[1:-1]
        if curve.scores and curve is not own
        for k in np.flatnonzero(np.isfinite(curve.score[: rank + 1]))[-1:].tolist()
        if k
    ]
    first = f"On held-out data it has {task.score_phrase(own.score[rank])}"
    return f"{'; '.join([first, *others])}."
