"""An explanation, on standard output."""

from typing import Any

from rich.console import Console
from rich.table import Table

from dimscan.cli.results import show_table
from dimscan.cli.terminal import plain_console, printable, table
from dimscan.explain.effects import LOW_AND_HIGH
from dimscan.explain.explained_model import ExplainedModel
from dimscan.explain.explanation import Explanation
from dimscan.report import readable
from dimscan.report.numbers import cell, miss, miss_title
from dimscan.report.sentences import own_total, worst_feature
from dimscan.wording import is_exact, share, variables

_VARIABLES, _FEATURES, _ROWS, _PAIRS, _DRIVEN = 12, 5, 5, 5, 3  # on the screen
_WEIGHED, _SUMS = 20, 6  # features and variables whose weights fit there
_OF_VARIABLES = {"utility": "Utility", "share": "Share", "correlation": "Seeds' r"}


def show_explanation(explained: ExplainedModel, found: Explanation) -> None:
    console, summary = plain_console(), explained.summary
    kind, whole = summary.output_kind, own_total(summary)
    outputs = "classes" if kind == "class" else f"{kind}s"
    if found.influence is not None and found.substitutes is None:
        console.print(f"{variables(found.rank)}, and the features that move each most")
        console.print(_drivers(found))
        console.print(f"\nWhat {'it predicts' if found.rank == 1 else 'each predicts'}")
    else:
        console.print(f"{variables(found.rank)}, and the {outputs} that each accounts for most")
    console.print(_variables(explained, found))
    console.print(f"Utility: the error that it saves after those above. Share: of the {whole}.")
    console.print(
        "Peak, At: the class's highest mean probability, and the variable's value there."
        if kind == "class"
        else f"From, To: the {kind} {explained.response_scale}, as the variable goes from low to "
        "high."
    )
    _show_readable(console, explained)
    worst = found.features.head(_FEATURES)
    if not is_exact(error := worst["error"].iloc[0]):
        sentence = worst_feature(summary, worst.index[0], error, found.rank)
        console.print(sentence and f"\n{printable(sentence)}")
        lines = [[name, share(row["error"]), miss(row)] for name, row in worst.iterrows()]
        lost = f"{whole.capitalize()} {'lost' if kind == 'feature' else 'left'}"
        console.print(table([kind.capitalize(), lost, miss_title(worst)], lines))
        console.print(f"\nThe rows {'rebuilt' if kind == 'feature' else 'predicted'} worst")
        rows = found.worst_rows.head(_ROWS)
        lines = [
            [place, share(row["error"]), *map(cell, row.iloc[2:5])]
            for place, row in rows.iterrows()
        ]
        missed = "Class" if kind == "class" else "Missed most"
        console.print(table(["Where", "Error", missed, *rows.columns[3:5].str.capitalize()], lines))
    pairs = found.couplings.stack().dropna()
    if len(pairs := pairs[pairs != 0].sort_values(key=abs, ascending=False).head(_PAIRS)):
        console.print("\nThe strongest couplings: the utility that one loses without another")
        lines = [[f"{later} without {earlier}", share(j)] for (later, earlier), j in pairs.items()]
        console.print(table(["Pair", "Coupling"], lines))
    for note in found.notes:
        console.print(printable(note))


def _show_readable(console: Console, explained: ExplainedModel) -> None:
    if explained.codec.kept_features is not None:
        show_table(console, readable.columns_table(explained))
    elif explained.codec.model.has_linear_encoder and not explained.codec.targets:
        show_table(console, readable.scaled_weights_table(explained, _WEIGHED, _SUMS))
        show_table(console, readable.weights_table(explained, _WEIGHED, _SUMS, digits=3))
    if (repeats := explained.repeatability) is not None:
        console.print(readable.repeatability(explained.summary, repeats, explained.names))


def _drivers(found: Explanation) -> Table:
    assert found.influence is not None
    assert found.correlations is not None
    lines = []
    for name in found.influence.columns[:_VARIABLES]:
        for place, (feature, part) in enumerate(found.influence[name].nlargest(_FEATURES).items()):
            weight = [] if found.weights is None else [f"{found.weights[name][feature]:.3g}"]
            related = f"{found.correlations[name][feature]:z.2f}"
            lines.append(["" if place else name, feature, f"{part:.1%}", related, *weight])
    return table(["", "Feature", "Influence", "Correlation", "Weight"][: len(lines[0])], lines)


def _variables(explained: ExplainedModel, found: Explanation) -> Table:
    kind = str(found.shares.index.name)
    keys, lines = [key for key in _OF_VARIABLES if key in found.variables], []
    for name, row in found.variables.head(_VARIABLES).iterrows():
        own = [name, *(f"{row[k]:.2f}" if k == "correlation" else share(row[k]) for k in keys)]
        curves = found.responses.loc[name] if name in found.responses.index else None
        for feature, part in found.shares[name].nlargest(_DRIVEN).items():
            if curves is not None and feature not in curves:  # a category
                feature = explained.response_names(explained.names.index(name))[
                    explained.features.index(feature)
                ]
            swing = ["", ""] if curves is None else _swing(curves[feature], kind)
            lines.append([*own, feature, share(part), *swing])
            own = [""] * len(own)
    if found.rank > _VARIABLES:
        lines.append(["…"])
    last = ["Share", "Peak", "At"] if kind == "class" else ["Share", "From", "To"]
    return table(["", *(_OF_VARIABLES[k] for k in keys), kind.capitalize(), *last], lines)


def _swing(curve: Any, kind: str) -> list[str]:
    """A class may be likeliest anywhere along a variable, so its two ends say little."""
    if kind == "class":
        return [f"{curve.max():.0%}", f"{curve.idxmax()[1]:z.2f}"]
    return [f"{end:.4g}" for end in curve.iloc[LOW_AND_HIGH]]
