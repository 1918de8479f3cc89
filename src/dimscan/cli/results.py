"""What the commands print: a run's answer, the errors of a filling, and an explanation."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import rich.table
from rich.console import Console

from dimscan.cli.terminal import plain_console, printable, say, table
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import OPTIONS
from dimscan.explain.effects import LOW_AND_HIGH
from dimscan.explain.explained_model import ExplainedModel
from dimscan.explain.explanation import Explanation
from dimscan.messages import Spelling, on_command_line, spelt
from dimscan.report import given, sentences, tables
from dimscan.report.sentences import DASH, cell, miss, miss_title, number
from dimscan.report.tables import Table, counts
from dimscan.run.run import Run, explained_model
from dimscan.settings import AUTO, ScanSettings, label
from dimscan.store.folder import RunFolder
from dimscan.store.summary_json import from_json
from dimscan.wording import is_exact, share, shell_word, variables

_VARIABLES, _FEATURES, _ROWS, _PAIRS, _DRIVEN = 12, 5, 5, 5, 3  # on the screen
_WEIGHED, _SUMS = 20, 6  # features and variables whose weights fit there
_OF_VARIABLES = {"utility": "Utility", "share": "Share", "correlation": "Seeds' r"}
_MOST_FILLED = 50  # columns


def show_run(run: Run, folder: str) -> None:
    """Of a fit or a scan. `folder` is as the user wrote it."""
    summary = from_json(run.summary)
    say("\n" + sentences.count(summary, summary.headline.tolerance), style="bold")
    say(*given.remarks(summary))
    _show_table(counts(summary), summary.caveats)
    if task := summary.task:
        say(sentences.irreducible(summary, task))
        _show_table(tables.scores(summary, task))
    say(*sentences.remarks(summary))
    if summary.only_kind == "columns" and summary.headline.rank:
        explained = explained_model(run)
        _show_table(tables.columns_table(explained, explained.substitutes))
    else:
        say(*sentences.readable_remarks(summary))
    if task and (weights := tables.prediction_weights(summary, task)):
        _show_table(weights)
    if summary.depths:
        if summary.shown_depth.diagnostics["resolved_ranks"]:
            _show_table(_spectrum(summary))
        say(*_scan_findings(summary))
        if task:
            _show_table(tables.operating_points(summary, task))
    files = f"report.html, summary.json, {summary.kind}.nc and figures/"
    if not RunFolder(run.path).report_path.exists():
        files = f"summary.json and {summary.kind}.nc"
    say(*summary.findings, f"\nWritten to {folder}: {files}")


def show_next_steps(run: Run, folder: Path, inputs: Sequence[object], suffix: str) -> None:
    """Commands to paste. None asks for a count that lies deep in the noise."""
    summary = from_json(run.summary)
    tolerance, rank = summary.headline
    if summary.is_deep_in_noise(rank):
        tolerance = AUTO
    which = ["--tolerance", label(tolerance)]
    curve = summary.answering(tolerance)
    if curve.name in OPTIONS:
        which += on_command_line(OPTIONS[curve.name]).split()
    count = (curve if curve.name in OPTIONS else summary.best).count(tolerance)
    if count is None or summary.settings.rank:
        which = ["--rank", str(rank)]

    def suggest(what: str, verb: str, *words: object) -> None:
        say(f"For {what}: dimscan {' '.join(map(shell_word, [verb, folder, *words]))}")

    if summary.holes:
        suggest("the holes", "impute", *inputs, "-o", f"filled{suffix}")
    if count == 0 and not summary.tells_of_given:
        suggest("the best try, all the same", "explain", "--rank", 1)
        return
    what, own = ("the variables", which) if count != 0 else ("what is left", ["--rank", "1"])
    suggest(what, "encode", *inputs, *own, "-o", f"codes{suffix}")
    if summary.task:
        suggest("predictions", "predict", *inputs, *which, "-o", f"predicted{suffix}")


def show_so_far(console: Console, run: Run, spelling: Spelling) -> None:
    """The table of an unfinished fit."""
    summary = from_json(run.summary)
    so_far = counts(summary)._replace(title="Variables needed so far", notes=[], meanings=())
    caveats = [{key: spelt(text, spelling) for key, text in c.items()} for c in summary.caveats]
    _show_table(so_far, caveats, console)
    trained = summary.fits["total"]
    more = "it has the networks that ended" if trained else "curved variables come next"
    console.print(printable(f"{run.path} can be used as it is; {more}.\n"))


def show_filling_errors(run: Run, errors: pd.DataFrame, are_written: bool) -> None:
    """Of the columns that had holes; or of many, those with the largest errors."""
    gappy = errors[errors["filled"] > 0]
    if len(gappy) > _MOST_FILLED:
        by = "error" if "accuracy" in gappy else "rms_error"
        gappy = gappy.sort_values(by, ascending=False, kind="stable")
    lines = []
    for name, row in gappy.head(_MOST_FILLED).iterrows():
        expected = [miss(row), share(row["error"])] if row["error"] >= 0 else [DASH, DASH]
        lines.append([name, f"{row['filled']:,}", *expected])
    if lines:
        whole = "variation" if "accuracy" in errors else "variance"
        whole = "deviance" if "counts" in run.summary["transforms"] else whole
        title = "The error to expect, from test cells that were hidden as these are"
        header = ["Column", "Filled", miss_title(errors), f"Of its {whole}"]
        _show_table(Table(title, header, lines))
    if (more := len(gappy) - len(lines)) and not are_written:
        say(f"… and {more:,} more with a lower or unknown error. --error-table has all.")


def _show_table(
    content: Table, caveats: Sequence[dict[str, str]] = (), console: Console | None = None
) -> None:
    console = console or plain_console()
    console.print(f"\n{content.title}")
    console.print(table(content.header, content.lines))
    for caveat in caveats:
        console.print(printable(f"Caution: {caveat['text']} {caveat['fix']}"), style="bold")
    if content.meanings:
        key = rich.table.Table.grid(padding=(0, 2))  # so that a meaning folds under itself
        key.add_column(no_wrap=True)
        for name, meaning in content.meanings:
            key.add_row(printable(name), printable(meaning))
        console.print()
        console.print(key)
        console.print()
    for note in content.notes:
        console.print(printable(note))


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
    return Table(title, ["Rank", *columns], lines)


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


def show_explanation(explained: ExplainedModel, found: Explanation) -> None:
    console, summary = plain_console(), explained.summary
    kind, terms = summary.output_kind, sentences.terms(summary)
    if found.influence is not None and found.substitutes is None:
        say(f"{variables(found.rank)}, and the features that move each most")
        console.print(_drivers(explained))
        say(f"\nWhat {'it predicts' if found.rank == 1 else 'each predicts'}")
    else:
        say(f"{variables(found.rank)}, and the {terms.outputs} that each accounts for most")
    console.print(_variables(explained, found))
    say(f"Utility: the error that it saves after those above. Share: of the {terms.own_total}.")
    say(
        "Peak, At: the class's highest mean probability, and the variable's value there."
        if kind == "class"
        else f"From, To: the {kind} {explained.response_scale}, as the variable goes from low to "
        "high."
    )
    if known := tables.given_table(explained, _DRIVEN):
        _show_table(known)
    said = _show_readable(explained)
    worst = found.features.head(_FEATURES)
    if not is_exact(error := worst["error"].iloc[0]):
        sentence = sentences.worst_feature(summary, worst.index[0], error, found.rank)
        say(sentence and f"\n{sentence}")
        lines = [[name, share(row["error"]), miss(row)] for name, row in worst.iterrows()]
        lost = f"{terms.own_total.capitalize()} {terms.lost}"
        console.print(table([kind.capitalize(), lost, miss_title(worst)], lines))
        say(f"\nThe rows {terms.made} worst")
        rows = found.worst_rows.head(_ROWS)
        lines = [
            [place, share(row["error"]), *map(cell, row.iloc[2:5])]
            for place, row in rows.iterrows()
        ]
        missed = "Class" if kind == "class" else "Missed most"
        console.print(table(["Where", "Error", missed, *rows.columns[3:5].str.capitalize()], lines))
    pairs = found.couplings.stack().dropna()
    if len(pairs := pairs[pairs != 0].sort_values(key=abs, ascending=False).head(_PAIRS)):
        say("\nThe strongest couplings: the utility that one loses without another")
        lines = [[f"{later} without {earlier}", share(j)] for (later, earlier), j in pairs.items()]
        console.print(table(["Pair", "Coupling"], lines))
    say(*(note for note in found.notes if note not in said))


def _show_readable(explained: ExplainedModel) -> Sequence[str]:
    """Returns the notes on any weights."""
    notes: Sequence[str] = ()
    if explained.codec.kept_features is not None:
        _show_table(tables.columns_table(explained, explained.substitutes))
    elif explained.codec.model.has_linear_encoder and not explained.codec.targets:
        for each in tables.weight_tables(explained, _WEIGHED, _SUMS, digits=3):
            _show_table(each)
            notes = each.notes
    if (repeats := explained.repeatability) is not None:
        say(sentences.repeatability(explained.summary, repeats, explained.names))
    return notes


def _drivers(explained: ExplainedModel) -> rich.table.Table:
    lines = []
    for variable, name in enumerate(explained.names[:_VARIABLES]):
        for feature, part, related, weight in explained.drivers.leading(variable, _FEATURES):
            weighed = [] if weight is None else [f"{weight:.3g}"]
            lines.append([name, feature, f"{part:.1%}", f"{related:z.2f}", *weighed])
            name = ""
    return table(["", "Feature", "Influence", "Correlation", "Weight"][: len(lines[0])], lines)


def _variables(explained: ExplainedModel, found: Explanation) -> rich.table.Table:
    kind = str(found.shares.index.name)
    keys, lines = [key for key in _OF_VARIABLES if key in found.variables], []
    for name, row in found.variables.head(_VARIABLES).iterrows():
        own = [name]
        own += [(sentences.correlation if k == "correlation" else share)(row[k]) for k in keys]
        curves = found.responses.loc[name] if name in found.responses.index else None
        for feature, part in found.shares[name].nlargest(_DRIVEN).items():
            if curves is not None and feature not in curves:  # a category
                names = explained.response(explained.names.index(name)).names
                feature = names[explained.features.index(feature)]
            is_angle = explained.is_angle(explained.names.index(name))
            swing = ["", ""] if curves is None else _swing(curves[feature], kind, is_angle)
            lines.append([*own, feature, share(part), *swing])
            own = [""] * len(own)
    if found.rank > _VARIABLES:
        lines.append(["…"])
    last = ["Share", "Peak", "At"] if kind == "class" else ["Share", "From", "To"]
    return table(["", *(_OF_VARIABLES[k] for k in keys), kind.capitalize(), *last], lines)


def _swing(curve: Any, kind: str, is_angle: bool) -> list[str]:
    """A class may be likeliest anywhere along a variable, so its two ends say little."""
    if kind == "class":
        return [f"{curve.max():.0%}", f"{curve.idxmax()[1]:z.2f}"]
    if is_angle:
        return [f"{curve[at]:.4g} at {at[1]:.0f}°" for at in (curve.idxmin(), curve.idxmax())]
    return [f"{end:.4g}" for end in curve.iloc[LOW_AND_HIGH]]
