"""`fit` at the two lowest efforts on eleven real data sets, beside other methods.

A set's score is the geometric mean, over ranks 1 to 6, of the test error over PCA's.
Results wait in the work folder, so a second call measures only what is lacking.
"""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dimscan
from benchmarks.common.commands import add_other, cost_of_fit
from benchmarks.common.corpus import of_numbers
from benchmarks.common.tables import parser_for, read_table, write_table
from benchmarks.peers import methods
from benchmarks.peers.methods import RANKS
from dimscan.io.atomic import write_atomically
from dimscan.numerics.rows import Parts, Rows

FLOOR = 1e-4  # smaller errors count as this
EFFORTS = ("instant", "quick")
Results = dict[str, dict[str, Any]]  # by method: its `errors` at RANKS, and any `cpu_seconds`


def as_files(data: Mapping[str, Any], folder: Path) -> list[object]:
    """The set as a user would give it, and the arguments of `dimscan fit` for that."""
    frame = pd.DataFrame(data["X"]).add_prefix("x")
    grouped = ["--group", "group"] if "groups" in data else []
    frame = frame.assign(group=data["groups"]) if grouped else frame
    train, validation, test = (folder / f"{name}.parquet" for name in Parts._fields)
    for part, path in enumerate((train, validation, test)):
        frame[data["part"] == part].to_parquet(path, index=False)
    return [train, "--validation", validation, "--test", test, "--scale", data["scale"], *grouped]


def scaled(data: Mapping[str, Any]) -> tuple[Parts, list[str]]:
    """As dimscan scales it, with the names of the columns that vary."""
    parts = [data["X"][data["part"] == part].astype(np.float64) for part in range(3)]
    (varying,) = np.nonzero(np.ptp(parts[0], axis=0))
    mean, spread = parts[0].mean(axis=0)[varying], parts[0].std(axis=0)[varying]
    scale = spread if data["scale"] == "standard" else np.sqrt(np.mean(spread**2))
    rows = (Rows((x[:, varying] - mean) / scale, np.full(len(x), 1 / len(x))) for x in parts)
    return Parts(*rows), [f"x{column}" for column in varying]


def curve(folder: Path, name: str) -> dict[str, Any]:
    return {"errors": dimscan.load(folder).summary["curves"][name][RANKS[0] : RANKS[-1] + 1]}


def timed(arguments: list[object], folder: Path) -> Results:
    """Each command runs from its start to its report, with its default workers."""
    results: Results = {}
    for effort in EFFORTS:
        cost = cost_of_fit(folder / effort, *arguments, "--effort", effort)
        results[effort] = curve(folder / effort, "best") | {"cpu_seconds": cost.cpu_seconds}
    others = {"pca": "pca", "own columns": "columns"}
    return results | {name: curve(folder / "instant", own) for name, own in others.items()}


def by_pivots(data: Mapping[str, Any], arguments: list[object], folder: Path) -> Results:
    """With a linear decoder, as is usual, and with dimscan's."""
    parts, names = scaled(data)
    order = methods.pivoted_qr(parts.train)[: RANKS[-1]]
    forced = ["--keep", ",".join(names[each] for each in order), "--no-report"]
    cost_of_fit(folder / "pivots", *arguments, "--effort", "instant", *forced)
    return {
        "pivoted QR": {"errors": list(methods.linear_errors(parts, order))},
        "pivoted QR, curved decoder": curve(folder / "pivots", "columns"),
    }


def by_peer(
    name: str, method: Callable[[Parts], Iterable[float]], data: Mapping[str, Any]
) -> Results:
    return {name: {"errors": list(method(scaled(data)[0]))}}


def score(errors: list[float], pca: list[float]) -> float:
    return statistics.geometric_mean(np.maximum(errors, FLOOR) / np.maximum(pca, FLOOR))


def compare(arguments: list[object], folder: Path, other: Path) -> None:
    """Print this dimscan's error and CPU time over those of another. The two take turns."""
    runs = folder / "this", folder / "other"
    for effort in EFFORTS:
        ours = cost_of_fit(runs[0], *arguments, "--effort", effort)
        theirs = cost_of_fit(runs[1], *arguments, "--effort", effort, python=other)
        error = score(*(curve(run, "best")["errors"] for run in runs))
        time = ours.cpu_seconds / theirs.cpu_seconds
        print(f"{folder.name}, {effort}, over the other: error {error:.3f}, CPU time {time:.3f}")


def main() -> None:
    parser = parser_for(__file__, __doc__)
    add_other(parser)
    parser.add_argument("--rscript", type=Path, help="an Rscript that has DRR")
    parser.add_argument("--steps", nargs="+", help="only these; the table keeps its other rows")
    options = parser.parse_args()
    lines = {(line["data"], line["method"]): line for line in read_table(options.table)}
    for name, data in of_numbers().items():
        (folder := options.work / name).mkdir(parents=True, exist_ok=True)
        arguments = as_files(data, folder)
        if options.other:
            compare(arguments, folder, options.other)
            continue
        results: Results = {}
        steps: dict[str, Callable[[], Results]] = {
            "timed": partial(timed, arguments, folder),
            "pivots": partial(by_pivots, data, arguments, folder),
            "kernel": partial(by_peer, "kernel PCA", methods.kernel_pca, data),
            "quadratic": partial(by_peer, "quadratic manifold", methods.quadratic_manifold, data),
            "drr": partial(by_peer, "DRR", partial(methods.drr, rscript=options.rscript), data),
        }
        for step in dict.fromkeys(["timed", *(options.steps or steps)]):
            if not (kept := folder / f"{step}.json").exists():
                write_atomically(kept, json.dumps(steps[step]()).encode())
            results |= json.loads(kept.read_bytes())
        for method, found in results.items():
            line = {"data": name, "method": method}
            line["score"] = f"{score(found['errors'], results['pca']['errors']):.4g}"
            line["cpu_seconds"] = f"{found['cpu_seconds']:.1f}" if "cpu_seconds" in found else ""
            errors = {f"rank_{k}": f"{e:.3g}" for k, e in enumerate(found["errors"], 1)}
            lines[name, method] = line | errors
    if not options.other:
        write_table(options.table, [lines[key] for key in sorted(lines)])
        show(read_table(options.table))


def show(lines: list[dict[str, str]]) -> None:
    by_method = defaultdict(list)
    for line in lines:
        by_method[line["method"]].append(line)
    for method, own in by_method.items():
        scores = [float(line["score"]) for line in own]
        print(f"{method}: {statistics.geometric_mean(scores):.3f}, and at worst {max(scores):.2f}")


if __name__ == "__main__":
    main()
