"""The summary as strict JSON, and what every reader of one relies on."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from dimscan.stats.curves import effective_dimension

Summary = dict[str, Any]

_USUAL_TOLERANCE = 0.01
_FEW_VARIABLES = 10


class Headline(NamedTuple):
    """The tolerance and the variables that are shown unless others are asked for."""

    tolerance: float
    rank: int


def headline(summary: Summary) -> Headline:
    """The run's own tolerance, or 1%; if that is out of reach, the tightest that is not.

    If all are, the variables are the first few before any noise.
    """
    asked = summary.get("tolerance") or summary["settings"].get("tolerance")
    wanted, highest = asked or _USUAL_TOLERANCE, len(summary["curves"]["best"]) - 1
    met = [
        Headline(row["tolerance"], row["best"])
        for row in reversed(summary["effective_dimension"])
        if row["tolerance"] >= wanted and row["best"] is not None
    ]
    # To keep every feature is to say nothing, so a looser tolerance comes before that.
    telling = asked or "task" in summary
    fewer = [each for each in met if telling or each.rank < len(summary["features"])]
    if met:
        return (fewer or met)[0]
    onset = summary["diagnostics"].get("noise_after") or highest
    return Headline(wanted, min(onset, _FEW_VARIABLES, highest))


def ranks_of_note(summary: Summary) -> list[int]:
    """The headline's, and those that answer a listed tolerance."""
    answers = {row["best"] for row in summary["effective_dimension"]} - {None}
    return sorted({headline(summary).rank, *answers} - {0})


def judged_curves(summary: Summary) -> Summary:
    """Those that a tolerance applies to: the error, or with a target its excess."""
    curves: Summary = summary["excess" if "task" in summary else "curves"]
    return curves


def output_names(summary: Summary) -> list[str]:
    """Of what the variables give: the features that vary, the targets, or the classes."""
    task = summary.get("task")
    return list(map(str, task["classes"] or task["targets"]) if task else summary["features"])


def output_kind(summary: Summary) -> str:
    """What one of those is called."""
    task = summary.get("task")
    return "feature" if task is None else "class" if task["classes"] else "target"


def count_at(summary: Summary, tolerance: float, curve: str = "best") -> int | None:
    errors = np.array(judged_curves(summary)[curve], np.float64)
    return effective_dimension(np.append(np.nan_to_num(errors[0], nan=1), errors[1:]), tolerance)


def band_of(summary: Summary, curve: str) -> Summary | None:
    """The `low` and `high` edges of one of the `judged_curves`, if the run has intervals."""
    return summary["intervals"]["curves"][curve] if "intervals" in summary else None


def check_summary(summary: Summary) -> None:
    """Raise a built-in error unless it has all that `encode` and `decode` rely on."""
    curves, ranks = judged_curves(summary), len(summary["chosen"]["best"])
    supervised = "task" in summary
    beside = summary["curves"]["best"] if supervised else curves["pca"]
    errors = np.array([beside, curves["best"]], dtype=np.float64)
    nested = summary["kind"] != "fit" or (
        (summary["chosen"]["nested"] or supervised) and curves["ordered"]
    )
    lists = summary["input_features"] and isinstance(summary["dropped_columns"], dict)
    if not (errors.shape == (2, ranks) and nested and lists and summary["test_d0"] > 0):
        raise ValueError("its parts disagree")


def plain(value: Any) -> Any:
    """As strict JSON would hold it: lists, Python numbers, and None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def strict_json(content: dict[str, Any]) -> bytes:
    # `default` serves the NumPy scalars that a caller may give as settings.
    text = json.dumps(content, indent=1, allow_nan=False, default=lambda scalar: scalar.item())
    return f"{text}\n".encode()
