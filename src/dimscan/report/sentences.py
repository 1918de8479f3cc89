"""The answer at one tolerance, in words."""

from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from dimscan.io.names import listed, shortened
from dimscan.report import prediction_tables as task
from dimscan.report.numbers import is_exact, share, spread
from dimscan.stats.intervals import dimension_interval
from dimscan.store.summary_dict import (
    Summary,
    band_of,
    count_at,
    headline,
    output_kind,
    output_names,
)
from dimscan.util.wording import percent, variables


def interval_at(summary: Summary, tolerance: float) -> list[int | None] | None:
    if not (band := band_of(summary, "best")):
        return None
    return dimension_interval(np.array([band["low"], band["high"]], np.float64), tolerance)


def answer(summary: Summary, tolerance: float) -> str:
    """Such as "5 variables keep 99.5% of the variance on held-out data; PCA needs 10"."""
    best, pca = count_at(summary, tolerance), count_at(summary, tolerance, "pca")
    verb, whole = "keep", "the variance on held-out data"
    if "task" in summary:
        names = listed([shortened(name, 30) for name in summary["task"]["targets"]], 3)
        if not best:
            return f"Nothing was found to predict {names}, so the answer is 0 variables."
        verb, whole = "give", f"the best prediction of {names}"
    kept = f"{(100 - 100 * Decimal(str(tolerance))).normalize():f}% of {whole}"
    if best is None:
        floor = min(error for error in summary["curves"]["best"] if error is not None)
        other = f" PCA needs {pca:,}." if pca else ""
        return f"No set of variables keeps {kept}; the least error is {share(floor)}.{other}"
    by_pca = "never does" if pca is None else f"{'also ' if pca == best else ''}needs {pca:,}"
    return f"{variables(best)} {verb}{'s' if best == 1 else ''} {kept}; PCA {by_pca}."


def certainty(summary: Summary, tolerance: float) -> str:
    """Empty where the tolerance is out of reach."""
    if (rank := count_at(summary, tolerance)) is None:
        return ""
    error = f"The error is {share(summary['curves']['best'][rank])}"
    if (interval := interval_at(summary, tolerance)) is None:
        return task.detail(summary, tolerance) if "task" in summary else f"{error}."
    intervals = summary["intervals"]
    low, high = (intervals["curves"]["best"][edge][rank] for edge in ("low", "high"))
    count = spread(interval).replace("–", " to ").replace("+", " or more")
    count = f"the count {'is' if ' ' in count else 'stays at'} {count}."
    if "task" in summary:
        within = f"Within a {percent(intervals['level'])} interval"
        return f"{task.detail(summary, tolerance)} {within} {count}"
    return (
        f"{error}, with a {percent(intervals['level'])} interval of {share(low)} to {share(high)}. "
        f"Within that interval {count}"
    )


def worst_feature(name: str, error: float, rank: int, kind: str = "feature") -> str:
    """Empty where all are rebuilt exactly. `kind` may also be "target" or "class"."""
    if is_exact(error):
        return ""
    if kind != "feature":
        left = (
            f"{share(error)} of its {'variance' if kind == 'target' else 'cross-entropy'} is left"
        )
        return f'With {variables(rank)}, "{name}" is predicted worst: {left}.'
    loss = f"it loses {share(error)} of its variance"
    return f'With {variables(rank)}, "{name}" is rebuilt worst: {loss}.'


def remarks(summary: Summary) -> Iterator[str]:
    """On the headline's variables: the feature that they serve worst, and how they reproduce."""
    rank = headline(summary).rank
    for row in summary["effective_dimension"]:
        if row["best"] == rank and (worst := row.get("worst_feature")):
            if "task" not in summary or len(output_names(summary)) > 1:
                kind = output_kind(summary)
                yield from filter(None, [worst_feature(worst["name"], worst["error"], rank, kind)])
            break
    for each in summary["repeats"]["variables"] if summary.get("repeats") else ():
        if each["rank"] == rank:
            listed = [f"z{k} {r:.2f}" for k, r in enumerate(each["correlation"][:10], 1)]
            yield (
                f"Each variable's least correlation with its match under another seed: "
                f"{', '.join(listed)}{', …' if rank > len(listed) else '.'}"
            )
