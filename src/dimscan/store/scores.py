"""How a supervised run's scores and linear model are named, wherever they are shown."""

import numpy as np

from dimscan.store.summary_dict import Summary


def linear_model(summary: Summary) -> str:
    """What a supervised run's `linear` curve is."""
    task = summary["task"]
    if task["classes"]:
        return "logistic regression"
    return "reduced-rank regression" if len(task["targets"]) > 1 else "linear regression"


def score_name(summary: Summary) -> str:
    return "accuracy" if summary["task"]["classes"] else "R²"


def score_text(summary: Summary, rank: int, curve: str = "best") -> str:
    """A supervised run's held-out R² or accuracy."""
    scores = summary["task"]["scores"][curve]
    return score_as_text(summary, scores.get("accuracy", scores.get("r2"))[rank])


def score_as_text(summary: Summary, score: float) -> str:
    if summary["task"]["classes"]:
        return f"{score:.1%}"
    # Enough digits that a close fit is not rounded to a perfect one.
    return f"{score:z.{int(np.clip(np.ceil(1 - np.log10(max(1 - score, 1e-6))), 3, 6))}f}"


def score_of(summary: Summary, rank: int, curve: str = "best") -> str:
    """Such as "an R² of 0.912"."""
    return f"an {score_name(summary)} of {score_text(summary, rank, curve)}"
