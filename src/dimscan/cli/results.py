"""A scan's answer, on standard output."""

from collections.abc import Iterable
from typing import Any

from rich.table import Table

from dimscan.cli.terminal import plain_console, table
from dimscan.settings import percent

Summary = dict[str, Any]

_DASH = "-"
_TITLE = "Variables needed, by tolerated error on held-out data"
_EXACT = 1e-10  # a smaller error is rounding


def show_fit(summary: Summary, folder: str) -> None:
    rows, errors = summary["effective_dimension"], summary["curves"]["best"]
    lines = [_counts("PCA", rows, "pca")]
    if summary["chosen"]["nested"] != "pca":
        lines.append(_counts("Nested", rows, "ordered"))
    lines.append(_counts("dimscan", rows, "best"))
    reached = (_DASH if row["best"] is None else _share(errors[row["best"]]) for row in rows)
    lines.append(["Its error", *reached])
    console = plain_console()
    console.print(f"\n{_TITLE}")
    console.print(table(["Model", *(percent(row["tolerance"]) for row in rows)], lines))
    if any(_DASH in line for line in lines):
        console.print("A dash: not reached.")
    for finding in summary["findings"]:
        console.print(finding)
    console.print(f"\nWritten to {folder}: summary.json, fit.nc and figures/")


def show_scan(summary: Summary, folder: str) -> None:
    console = plain_console()
    console.print(f"\n{_TITLE}")
    console.print(_dimensions(summary))
    console.print("Each rank uses its own best fit, so ranks are not nested.")
    if any(row["vae"] is None for row in summary["effective_dimension"]):
        console.print("A dash: not reached. The floor is the least error that the scan reached.")
    diagnostics = summary["diagnostics"]
    if diagnostics["resolved_ranks"]:
        console.print(f"\nSpectrum at depth {diagnostics['depth']}, in shares of the variance")
        console.print(_spectrum(diagnostics))
    for line in _findings(diagnostics, summary["settings"]["ranking"]):
        console.print(line)
    console.print(f"\nWritten to {folder}: summary.json, scan.nc and figures/")


def _dimensions(summary: Summary) -> Table:
    """The paper's Table 1."""
    rows, depths = summary["effective_dimension"], summary["depths"]

    def line(label: str, source: Iterable[Summary], key: str, floor: str = "") -> list[str]:
        return [*_counts(label, source, key), floor]

    lines = [line("PCA", rows, "pca")]
    if len(depths) > 1:
        lines.append(line("VAE, all depths", rows, "vae"))
    for depth in depths:
        label = f"VAE, depth {depth['depth']}"
        lines.append(line(label, depth["effective_dimension"], "vae", f"{depth['floor']:.1e}"))
    if any(row["best"] != row["vae"] for row in rows):
        lines.append(line("Best of both", rows, "best"))
    return table(["Model", *(percent(row["tolerance"]) for row in rows), "Floor"], lines)


def _counts(label: str, rows: Iterable[Summary], key: str) -> list[str]:
    return [label, *(_number(row[key], "d") for row in rows)]


def _share(error: float) -> str:
    return percent(float(f"{error:.2g}") if error > _EXACT else 0)


def _spectrum(diagnostics: Summary) -> Table:
    columns = [diagnostics[name] for name in ("utilities", "thresholds", "pca_weights")]
    last = max(rank for rank, value in enumerate(columns[1], 1) if value is not None)
    lines = [
        [str(rank), *(_number(column[rank - 1], ".2e") for column in columns)]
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
            f"utility exponent {_number(diagnostics['utility_exponent'], '.2f')}, "
            f"crossover rank {_number(diagnostics['crossover_rank'], 'd')}."
        )
    agreements = [
        f"{name} {agreement['same_order']:.0%}"
        for name, agreement in diagnostics["ranking_agreement"].items()
        if name != ranking
    ]
    if agreements:
        lines.append(f"Fits whose {ranking} order holds by: {', '.join(agreements)}.")
    return lines


def _number(value: float | None, form: str) -> str:
    return _DASH if value is None else format(value, form)
