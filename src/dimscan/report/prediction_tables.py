"""A supervised run's answer in words and tables, for the terminal, a notebook and the report."""

import numpy as np

from dimscan.report.numbers import DASH, number, share
from dimscan.report.tables import Counts, linear_label
from dimscan.store.scores import linear_model, score_as_text, score_name, score_of, score_text
from dimscan.store.summary_dict import Summary, count_at
from dimscan.util.wording import variables

_MOST_RANKS, _MOST_WEIGHTS = 12, 10
_MOST_SUMS = 6  # whose weights fit in 80 columns


def detail(summary: Summary, tolerance: float) -> str:
    """How good the prediction is at this tolerance, beside the linear model's."""
    if not (rank := count_at(summary, tolerance)):
        return ""
    linear = min(rank, len(summary["curves"]["linear"]) - 1)
    return (
        f"On held-out data it has {score_of(summary, rank)}; {linear_model(summary)} has "
        f"{score_text(summary, linear, 'linear')} with {variables(linear)}."
    )


def irreducible(summary: Summary) -> str:
    task = summary["task"]
    if not task["predictable"]:
        return "All of the error is irreducible."
    low, high = task["irreducible_interval"]
    interval = "" if low is None else f" ({share(low)} to {share(high)})"
    whole = "entropy of the classes" if task["classes"] else "variance"
    return (
        f"Irreducible error: {share(task['irreducible'])}{interval} of the {whole}. That is what "
        f"is left with {variables(task['reference_rank'])}, and more did no clearly better. A "
        "tolerance is the share of the rest that may be lost."
    )


def scores_title(summary: Summary) -> str:
    return f"Held-out {score_name(summary)}, by number of variables"


def scores(summary: Summary) -> Counts:
    """Up to just past the reference rank, and at full rank for the two linear curves."""
    task, curves = summary["task"], summary["curves"]
    ends = {len(curves[name]) - 1 for name in ("linear", "pca")}
    answers = {row["best"] for row in summary["effective_dimension"]} - {None}
    first = range(min(task["reference_rank"] + 2, _MOST_RANKS, len(curves["best"])))

    def score(curve: str, rank: int) -> str:
        measured = rank < len(curves[curve]) and curves[curve][rank] is not None
        return score_text(summary, rank, curve) if measured else DASH

    def own(rank: int) -> list[str]:
        if rank >= len(curves["best"]):
            return [DASH] * (3 if task["classes"] else 2)
        excess = summary["excess"]["best"][rank]
        cells = [share(curves["best"][rank]), DASH if excess is None else share(round(excess, 5))]
        if task["classes"]:
            return [
                score_as_text(summary, task["scores"]["best"]["balanced_accuracy"][rank]),
                *cells,
            ]
        return cells

    lines = [
        [str(rank), *(score(curve, rank) for curve in ("pca", "linear", "best")), *own(rank)]
        for rank in sorted({*first, *answers, *ends})
    ]
    balanced = ["Balanced"] if task["classes"] else []
    header = ["Variables", "PCA", linear_label(summary), "dimscan", *balanced, "Error", "Excess"]
    notes = [
        f"PCA is {'logistic ' if task['classes'] else ''}regression on the leading components."
    ]
    if task["classes"]:
        notes.append("Balanced accuracy counts each class alike. The error is the cross-entropy.")
    return Counts(header, lines, notes)


def weights(summary: Summary) -> Counts | None:
    """For `--encoder linear`: those of the features that count most."""
    found = summary["task"]["weights"]
    if not found or summary["settings"]["encoder"] != "linear":
        return None
    values = np.array(found["variables"])
    sizes = np.linalg.norm(values * found["scales"], axis=0)
    shown = sorted(np.argsort(-sizes, kind="stable")[:_MOST_WEIGHTS])
    lines = [
        [found["columns"][at], *(f"{each:.3g}" for each in values[:_MOST_SUMS, at])] for at in shown
    ]
    header = ["Feature", *(f"z{number}" for number in range(1, len(lines[0])))]
    whole = values.shape == (len(header) - 1, len(shown))
    return Counts(
        header, lines, [] if whole else ["These count most. dimscan explain writes them all."]
    )


def operating_points(summary: Summary) -> Counts:
    """For each number of active variables, the price with the least validation error."""
    fewest_first = []
    for depth in summary["depths"]:
        best_last = sorted(depth["operating_points"], key=lambda point: -point["validation_error"])
        chosen = {point["active"]: point | {"depth": depth["depth"]} for point in best_last}
        fewest_first += [chosen[active] for active in sorted(chosen)[:_MOST_RANKS]]
    lines = [
        [
            number(point["depth"]),
            number(point["active"]),
            f"{point['temperature']:.2e}",
            f"{point['rate']:.2f}",
            share(point["error"]),
            score_as_text(
                summary, 1 - point["error"] if point["accuracy"] is None else point["accuracy"]
            ),
        ]
        for point in fewest_first
    ]
    header = ["Depth", "Active", "T", "Rate (nats)", "Error", score_name(summary).capitalize()]
    return Counts(
        header,
        lines,
        ["For each number of active variables: the price that did best on the validation rows."],
    )
