"""A run's answer, on standard output."""

from rich.console import Console
from rich.table import Table

from dimscan.cli.terminal import plain_console, printable, table
from dimscan.report import prediction_tables as task
from dimscan.report.numbers import number
from dimscan.report.sentences import remarks
from dimscan.report.tables import Counts, counts, title
from dimscan.store.summary_dict import Summary, output_kind


def show_fit(summary: Summary, folder: str) -> None:
    console = _with_counts(summary)
    for finding in summary["findings"]:
        console.print(printable(finding))
    console.print(f"\nWritten to {folder}: report.html, summary.json, fit.nc and figures/")


def show_scan(summary: Summary, folder: str) -> None:
    console, diagnostics = _with_counts(summary), summary["diagnostics"]
    if diagnostics["resolved_ranks"]:
        whole = "entropy" if output_kind(summary) == "class" else "variance"
        console.print(f"\nSpectrum at depth {diagnostics['depth']}, in shares of the {whole}")
        console.print(_spectrum(summary))
    for line in _findings(diagnostics, summary["settings"]["ranking"]):
        console.print(line)
    if "task" in summary:
        _show(console, "Operating points", task.operating_points(summary))
        for finding in summary["findings"]:
            console.print(printable(finding))
    console.print(f"\nWritten to {folder}: report.html, summary.json, scan.nc and figures/")


def _with_counts(summary: Summary) -> Console:
    console = plain_console()
    _show(console, title(summary), counts(summary))
    if "task" in summary:
        console.print(task.irreducible(summary))
        _show(console, task.scores_title(summary), task.scores(summary))
    for sentence in remarks(summary):
        console.print(printable(sentence))
    if "task" in summary and (weights := task.weights(summary)):
        _show(console, "Each variable's weights, in the features' own units", weights)
    return console


def _show(console: Console, heading: str, content: Counts) -> None:
    console.print(f"\n{heading}")
    console.print(table(content.header, content.lines))
    for note in content.notes:
        console.print(printable(note))


def _spectrum(summary: Summary) -> Table:
    diagnostics, linear = summary["diagnostics"], "PCA weight"
    columns = [diagnostics[name] for name in ("utilities", "thresholds")]
    if "task" not in summary:
        columns.append(diagnostics["pca_weights"])
    elif eigenvalues := summary["task"]["linear_eigenvalues"]:
        columns.append([*eigenvalues, *[None] * len(columns[0])])
        linear = "Linear eigenvalue"
    last = max(rank for rank, value in enumerate(columns[1], 1) if value is not None)
    lines = [
        [str(rank), *(number(column[rank - 1], ".2e") for column in columns)]
        for rank in range(1, last + 1)
    ]
    return table(["Rank", "Utility", "Threshold", linear][: len(columns) + 1], lines)


def _findings(diagnostics: Summary, ranking: str) -> list[str]:
    lines = []
    if diagnostics["identity_r2"] is not None:
        lines.append(
            f"Thresholds against utilities: identity R² {diagnostics['identity_r2']:.3f} over "
            f"{diagnostics['resolved_ranks']} ranks, same order through rank "
            f"{diagnostics['order_agreement']}."
        )
    if diagnostics.get("power_law_exponent") is not None:
        first, last = diagnostics["power_law_window"]
        lines.append(
            f"Power law over ranks {first} to {last}: exponent "
            f"{diagnostics['power_law_exponent']:.2f} (R² {diagnostics['power_law_r2']:.2f}), "
            f"utility exponent {number(diagnostics['utility_exponent'], '.2f')}, "
            f"crossover rank {number(diagnostics['crossover_rank'], 'd')}."
        )
    agreements = [
        f"{name} {agreement['same_order']:.0%}"
        for name, agreement in diagnostics["ranking_agreement"].items()
        if name != ranking
    ]
    if agreements:
        lines.append(f"Fits whose {ranking} order holds by: {', '.join(agreements)}.")
    return lines
