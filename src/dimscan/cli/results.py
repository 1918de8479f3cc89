"""A run's answer, on standard output."""

from rich.console import Console
from rich.table import Table

from dimscan.cli.terminal import plain_console, printable, table
from dimscan.report.counts import TITLE, counts, number
from dimscan.report.sentences import remarks
from dimscan.store.summary import Summary


def show_fit(summary: Summary, folder: str) -> None:
    console = _with_counts(summary)
    for finding in summary["findings"]:
        console.print(finding)
    console.print(f"\nWritten to {folder}: report.html, summary.json, fit.nc and figures/")


def show_scan(summary: Summary, folder: str) -> None:
    console, diagnostics = _with_counts(summary), summary["diagnostics"]
    if diagnostics["resolved_ranks"]:
        console.print(f"\nSpectrum at depth {diagnostics['depth']}, in shares of the variance")
        console.print(_spectrum(diagnostics))
    for line in _findings(diagnostics, summary["settings"]["ranking"]):
        console.print(line)
    console.print(f"\nWritten to {folder}: report.html, summary.json, scan.nc and figures/")


def _with_counts(summary: Summary) -> Console:
    console, (header, lines, notes) = plain_console(), counts(summary)
    console.print(f"\n{TITLE}")
    console.print(table(header, lines))
    for sentence in (*notes, *remarks(summary)):
        console.print(printable(sentence))
    return console


def _spectrum(diagnostics: Summary) -> Table:
    columns = [diagnostics[name] for name in ("utilities", "thresholds", "pca_weights")]
    last = max(rank for rank, value in enumerate(columns[1], 1) if value is not None)
    lines = [
        [str(rank), *(number(column[rank - 1], ".2e") for column in columns)]
        for rank in range(1, last + 1)
    ]
    return table(["Rank", "Utility", "Threshold", "PCA weight"], lines)


def _findings(diagnostics: Summary, ranking: str) -> list[str]:
    lines = []
    if diagnostics["identity_r2"] is not None:
        lines.append(
            f"Thresholds against utilities: identity R² {diagnostics['identity_r2']:.3f} over "
            f"{diagnostics['resolved_ranks']} ranks, same order through rank "
            f"{diagnostics['order_agreement']}."
        )
    if diagnostics["power_law_exponent"] is not None:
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
