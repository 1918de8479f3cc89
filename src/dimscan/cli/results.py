"""A run's answer, on standard output."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import rich.table
from rich.console import Console

from dimscan.cli.terminal import plain_console, printable, table
from dimscan.core.summary import Summary
from dimscan.report import prediction_tables, readable, sentences
from dimscan.report.numbers import number
from dimscan.report.tables import Table, counts
from dimscan.run.run import Run, explained_model
from dimscan.settings import AUTO, ScanSettings, label
from dimscan.store.folder import RunFolder
from dimscan.store.summary_json import from_json
from dimscan.wording import shell_word


def show_run(run: Run, folder: str) -> None:
    """Of a fit or a scan. `folder` is as the user wrote it."""
    console, summary = plain_console(), from_json(run.summary)
    console.print(
        printable(f"\n{sentences.count(summary, summary.headline.tolerance)}"), style="bold"
    )
    show_table(console, counts(summary), summary.caveats)
    if task := summary.task:
        console.print(sentences.irreducible(summary, task))
        show_table(console, prediction_tables.scores(summary, task))
    for sentence in sentences.remarks(summary):
        console.print(printable(sentence))
    if summary.only_kind == "columns" and summary.headline.rank:
        show_table(console, readable.columns_table(explained_model(run)))
    else:
        for sentence in readable.remarks(summary):
            console.print(printable(sentence))
    if task and (weights := prediction_tables.weights(summary, task)):
        show_table(console, weights)
    if summary.depths:
        if summary.shown_depth.diagnostics["resolved_ranks"]:
            show_table(console, _spectrum(summary))
        for line in _scan_findings(summary):
            console.print(line)
        if task:
            show_table(console, prediction_tables.operating_points(summary, task))
    for finding in summary.findings:
        console.print(printable(finding))
    files = f"report.html, summary.json, {summary.kind}.nc and figures/"
    if not RunFolder(run.path).report_path.exists():
        files = f"summary.json and {summary.kind}.nc"
    console.print(f"\nWritten to {folder}: {files}")


def show_next_steps(run: Run, folder: Path, inputs: Sequence[object], suffix: str) -> None:
    """Commands to paste. None asks for a count that lies deep in the noise."""
    summary = from_json(run.summary)
    tolerance, rank = summary.headline
    if summary.is_deep_in_noise(rank):
        tolerance = AUTO
    which = ["--tolerance", label(tolerance)]
    if (count := summary.best.count(tolerance)) is None:
        which = ["--rank", str(rank)]
    steps: dict[str, tuple[str, list[str], str]] = {}
    if summary.holes:
        steps["the holes"] = "impute", [], "filled"
    if count != 0:
        steps["the variables"] = "encode", which, "codes"
        steps |= {"predictions": ("predict", which, "predicted")} if summary.task else {}
    commands = {
        what: [verb, folder, *inputs, *options, "-o", name + suffix]
        for what, (verb, options, name) in steps.items()
    }
    if count == 0:
        commands["the best try, all the same"] = ["explain", folder, "--rank", 1]
    for what, words in commands.items():
        plain_console().print(printable(f"For {what}: dimscan {' '.join(map(shell_word, words))}"))


def show_so_far(console: Console, run: Run) -> None:
    """The table of an unfinished fit."""
    summary = from_json(run.summary)
    so_far = counts(summary)._replace(title="Variables needed so far", notes=[], meanings=())
    show_table(console, so_far, summary.caveats)
    more = (
        "curved variables come next"
        if not summary.fits["total"]
        else "it has the networks that ended"
    )
    console.print(printable(f"{run.path} can be used as it is; {more}.\n"))


def show_table(console: Console, content: Table, caveats: Sequence[dict[str, str]] = ()) -> None:
    console.print(f"\n{content.title}")
    console.print(table([printable(name) for name in content.header], content.lines))
    for caveat in caveats:
        console.print(printable(f"Caution: {caveat['text']} {caveat['fix']}"), style="bold")
    if content.meanings:
        console.print()
        console.print(_key(content.meanings))
        console.print()
    for note in content.notes:
        console.print(printable(note))


def _key(meanings: Sequence[tuple[str, str]]) -> rich.table.Table:
    """On a narrow screen, a meaning folds under itself."""
    key = rich.table.Table.grid(padding=(0, 2))
    key.add_column(no_wrap=True)
    for name, meaning in meanings:
        key.add_row(printable(name), printable(meaning))
    return key


def _spectrum(summary: Summary) -> Table:
    depth, _, found = summary.shown_depth
    columns = {"Utility": found["utilities"], "Threshold": found["thresholds"]}
    if not summary.task:
        columns["PCA weight"] = [*found["pca_weights"]]
    elif eigenvalues := summary.task.linear_eigenvalues:
        columns["Linear eigenvalue"] = [*eigenvalues, *[None] * len(found["utilities"])]
    last = max(rank for rank, value in enumerate(found["thresholds"], 1) if value is not None)
    lines = [
        [str(rank), *(number(column[rank - 1], ".2e") for column in columns.values())]
        for rank in range(1, last + 1)
    ]
    title = f"Spectrum at depth {depth}, in shares of the {summary.distortion.total}"
    return Table(title, ["Rank", *columns], lines, [])


def _scan_findings(summary: Summary) -> Iterator[str]:
    found, settings = summary.shown_depth.diagnostics, summary.settings
    assert isinstance(settings, ScanSettings)
    if found["identity_r2"] is not None:
        yield (
            f"Thresholds against utilities: identity R² {found['identity_r2']:.3f} over "
            f"{found['resolved_ranks']} ranks, same order through rank {found['order_agreement']}."
        )
    if found.get("power_law_exponent") is not None and (window := found["power_law_window"]):
        yield (
            f"Power law over ranks {window[0]} to {window[1]}: exponent "
            f"{found['power_law_exponent']:.2f} (R² {found['power_law_r2']:.2f}), "
            f"utility exponent {number(found['utility_exponent'], '.2f')}, "
            f"crossover rank {number(found['crossover_rank'])}."
        )
    agreements = [
        f"{name} {agreement['same_order']:.0%}"
        for name, agreement in found["ranking_agreement"].items()
        if name != settings.ranking
    ]
    if agreements:
        yield f"Fits whose {settings.ranking} order holds by: {', '.join(agreements)}."
