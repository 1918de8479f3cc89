"""What the Methods paragraph says of the columns: which were left out, and how each was scored."""

from collections.abc import Iterator

from dimscan.core.summary import Summary
from dimscan.intake.categories import FEWEST_ROWS_A_LEVEL, MOST_LEVELS
from dimscan.intake.column_weights import AREA
from dimscan.intake.counts import UNINFORMATIVE
from dimscan.names import EXCLUDED, NOT_SELECTED, by_reason
from dimscan.wording import counted, listed, word_list

_MOST_NAMED = 60
_REASONS = {EXCLUDED: "by choice", NOT_SELECTED: "by choice", UNINFORMATIVE: "lesser deviance"}


def columns_left_out(summary: Summary) -> Iterator[str]:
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


def distortions(summary: Summary) -> Iterator[str]:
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
        yield f"{which}{targets} {verb} centred{scaled} on the training rows{scored}."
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
