"""dimscan inspect"""

import json
from typing import Annotated, Any

from typer import Option

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import TerminalProgress, plain_console, printable, table
from dimscan.read_options import DataKeywords
from dimscan.settings import ScanSettings

_MOST_LISTED = 30  # features
_STATISTICS = ("mean", "std", "min", "max")


@options.with_read_options(DataKeywords)
def inspect(
    inputs: options.Inputs,
    as_json: Annotated[bool, Option("--json", help="Print all of it as JSON.")] = False,
    seed: options.Seed = ScanSettings.seed,
    scale: options.Scaling = ScanSettings.scale,
    **read_options: Any,
) -> None:
    """Show what a fit would use, what it would leave out, and why."""
    progress = TerminalProgress()
    found = dimscan.inspect(inputs, seed=seed, scale=scale, progress=progress, **read_options)
    if as_json:
        print(json.dumps(found, allow_nan=False))
    else:
        _show(found)
    for warning in found["warnings"]:
        progress.warning(warning)


def _show(found: dict[str, Any]) -> None:
    from dimscan.names import by_reason
    from dimscan.wording import listed

    console, features = plain_console(), found["features"]
    console.print(f"{found['rows']:,} rows of {len(features):,} features would be used.")
    if task := found.get("task"):
        classes = [f"{c} ({n:,})" for c, n in zip(task["classes"], task["class_rows"], strict=True)]
        kind = (
            f"as {len(classes)} classes: {listed(classes, _MOST_LISTED)}"
            if classes
            else "as numbers"
        )
        console.print(printable(f"To predict: {listed(task['targets'])}, {kind}."))
    if parts := found["split"]:
        console.print(
            f"{parts['train']:,} train, {parts['validation']:,} validate and {parts['test']:,} "
            f"test, by {parts['method']}."
        )
    transforms, categories = found["transforms"], found["transforms"].get("categories", {})
    notes = {name: f" ({kind})" for kind in ("log", "periodic") for name in transforms[kind]}
    notes |= {name: f" ({len(each['levels']):,} levels)" for name, each in categories.items()}
    for name, weight in transforms.get("weights", {}).items():
        notes[name] = f"{notes.get(name, '')} × {weight:.3g}"
    if counts := transforms.get("counts"):
        console.print(f"They are counts, with a median total of {counts['depth']:,.0f}.")
    lines = [
        [
            printable(name) + notes.get(name, ""),
            *("" if name in categories else f"{found[each][place]:.5g}" for each in _STATISTICS),
        ]
        for place, name in enumerate(features[:_MOST_LISTED])
    ]
    header = ["Feature", "Mean", "Std", "Min", "Max"]
    if found["holes"]:
        header.append("Missing")
        lines = [
            [*line, f"{count:,}"] for line, count in zip(lines, found["missing"], strict=False)
        ]
    console.print("", table(header, lines))
    if len(features) > _MOST_LISTED:
        console.print(f"… and {len(features) - _MOST_LISTED:,} more, which --json lists.")

    left_out = [
        f"{len(names):,} column(s), {why}: {listed(names)}"
        for why, names in by_reason(found["dropped_columns"]).items()
    ]
    if (
        incomplete := found["dropped_rows"]
        - found["empty_rows"]
        - len(extreme := found["outlier_rows"])
    ):
        left_out.append(f"{incomplete:,} row(s) with a missing value or no weight")
    if found["empty_rows"]:
        left_out.append(f"{found['empty_rows']:,} row(s) with no counts")
    if extreme:
        left_out.append(f"{len(extreme):,} extreme row(s): {listed(extreme, _MOST_LISTED, '; ')}")
    if found["unsampled_rows"]:
        left_out.append(f"{found['unsampled_rows']:,} usable row(s), beyond --max-rows")
    left_out += found["not_read"]
    console.print("\nLeft out:" if left_out else "\nNothing is left out.")
    for line in left_out:
        console.print(f"  {printable(line)}")
    for offer in found["offers"]:
        console.print(printable(offer))
