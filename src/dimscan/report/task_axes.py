"""The frame of a supervised run's curves, which its figure and its page share."""

import numpy as np

from dimscan.settings import TOLERANCES
from dimscan.store.summary_dict import Summary


def level(summary: Summary, excess: float) -> float:
    """The error over D₀ that has this excess."""
    floor = summary["task"]["irreducible"]
    return float(floor + excess * (1 - floor))


def band(summary: Summary, curve: str) -> Summary:
    """The interval of a curve's excess, as errors over D₀."""
    floor, edges = summary["task"]["irreducible"], summary["intervals"]["curves"][curve]
    return {edge: floor + (1 - floor) * np.array(each, np.float64) for edge, each in edges.items()}


def is_even(summary: Summary) -> bool:
    """Whether errors fall so little that a linear axis shows them best."""
    return bool(summary["task"]["irreducible"] > 0.15)


def least_shown(summary: Summary) -> float:
    return 0.0 if is_even(summary) else max(summary["task"]["irreducible"] / 2, TOLERANCES[-1] / 4)


def last_shown(summary: Summary) -> int:
    """The rank by which every curve has done what it will do."""
    pca, reference = (
        np.array(summary["curves"]["pca"], np.float64),
        summary["task"]["reference_rank"],
    )
    settled = int(np.argmax(pca <= np.nanmin(pca) + 0.01 * (1 - np.nanmin(pca))))
    counts = (row["pca"] or 0 for row in summary["effective_dimension"])
    ends = (*counts, settled + 1, reference + 2, len(summary["curves"]["linear"]) - 1)
    return int(min(max(ends), max(len(pca), len(summary["curves"]["best"])) - 1))
