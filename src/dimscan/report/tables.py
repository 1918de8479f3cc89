"""The table of variables by tolerance, for the terminal, a notebook and the report alike."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dimscan.report.numbers import DASH, number, share, spread
from dimscan.store.scores import score_name, score_text
from dimscan.store.summary_dict import Summary
from dimscan.util.wording import percent

NOT_NESTED = "Each rank uses its own best fit, so ranks are not nested."


class Counts(NamedTuple):
    header: list[str]
    lines: list[list[str]]
    notes: list[str]


def title(summary: Summary) -> str:
    return f"Variables needed, by tolerated {'excess ' * ('task' in summary)}error on held-out data"


def linear_label(summary: Summary) -> str:
    return "Logistic" if summary["task"]["classes"] else "Linear"


def has_nested(summary: Summary) -> bool:
    """Whether it has a nested network of its own to show."""
    return (
        summary["kind"] == "fit" and "task" not in summary and summary["chosen"]["nested"] != "pca"
    )


def counts(summary: Summary) -> Counts:
    """The lines from the interval on describe the last model, which is what `encode` delivers."""
    rows = summary["effective_dimension"]
    header = ["Model", *(percent(row["tolerance"]) for row in rows)]
    models = list(_of_fit(summary) if summary["kind"] == "fit" else _of_scan(summary))
    if "task" in summary:
        models.insert(0, _line(linear_label(summary), rows, "linear"))
    lines = [_line("PCA", rows, "pca"), *models, *_of_best(summary)]
    notes = list(_notes(summary))
    if any(DASH in line for line in [lines[0], *models]):
        notes.insert(0, "A dash: not reached.")
    if any(len(line) > len(header) for line in lines):
        header.append("Floor")
        notes.append("The floor is the least error that the scan reached.")
    return Counts(header, [line + [""] * (len(header) - len(line)) for line in lines], notes)


def _line(label: str, rows: Iterable[Summary], key: str) -> list[str]:
    return [label, *(number(row[key]) for row in rows)]


def _of_fit(summary: Summary) -> Iterator[list[str]]:
    if has_nested(summary):
        yield _line("Nested", summary["effective_dimension"], "ordered")
    yield _line("dimscan", summary["effective_dimension"], "best")


def _of_scan(summary: Summary) -> Iterator[list[str]]:
    """The paper's Table 1. Folds are pooled over the depths."""
    rows, depths = summary["effective_dimension"], [] if summary.get("folds") else summary["depths"]
    for depth in depths:
        line = _line(f"VAE, depth {depth['depth']}", depth["effective_dimension"], "vae")
        yield [*line, f"{depth['floor']:.1e}"] if "floor" in depth else line
    if len(depths) != 1:
        yield _line("VAE, all depths", rows, "vae")
    if any(row["best"] != row["vae"] for row in rows):
        yield _line("Best of all" if "task" in summary else "Best of both", rows, "best")


def _of_best(summary: Summary) -> Iterator[list[str]]:
    rows, errors = summary["effective_dimension"], summary["curves"]["best"]
    if any(row["interval"] for row in rows):
        level = percent(summary["intervals"]["level"])
        yield [f"{level} interval", *(spread(row["interval"]) for row in rows)]
    for key, things in (("repeats", "seeds"), ("folds", "folds")):
        if checks := summary.get(key):
            found = [row["best"] for row in checks["effective_dimension"]]
            yield [f"Over {len(found[0])} {things}", *map(spread, found)]
    if "task" in summary:
        scores = (DASH if row["best"] is None else score_text(summary, row["best"]) for row in rows)
        yield [f"Its {score_name(summary)}", *scores]
        return
    yield ["Its error", *(share(errors[row["best"]]) if row["best"] else DASH for row in rows)]
    if any(worst := [row.get("worst_feature") for row in rows]):
        yield ["Worst feature", *(share(each["error"]) if each else DASH for each in worst)]


def _notes(summary: Summary) -> Iterator[str]:
    if any(row.get("interval") for row in summary["effective_dimension"]):
        intervals = summary["intervals"]
        units = f"{intervals['units']:,} held-out {intervals['unit']}"
        folds = summary["folds"]
        yield f"The interval is over {units}{', from all folds together' if folds else ''}."
    if any((spread(row["interval"]).endswith("+")) for row in summary["effective_dimension"]):
        yield "A plus: the interval has no upper end."
    if summary["kind"] == "scan":
        yield NOT_NESTED
