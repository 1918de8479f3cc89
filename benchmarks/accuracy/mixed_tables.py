"""Mixed tables: `impute` beside missMDA's imputeFAMD, and the baseline beside prince's FAMD.

A tenth of the observed cells of Ames and of NHANES are hidden at random, and both methods get the
whole table. The error of numbers is the mean, over the columns, of the squared error over that of
the column's mean. That of categories is the share of wrong levels. imputeFAMD is given the rank
that is best on these very cells, for each of the two errors. Its results wait in the work folder.
"""

import fnmatch
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dimscan
from benchmarks.accuracy.categories_and_counts import Quiet
from benchmarks.common.commands import cost_of, cost_of_fit
from benchmarks.common.tables import parser_for, write_table
from benchmarks.peers.environment import run_peer
from dimscan.io.atomic import write_atomically
from dimscan.numerics.arrays import unit_columns

TABLES = {"ames_housing": ["Order", "PID"], "nhanes": ["ID", "WT*2YR", "SDMV*"]}
HIDDEN, RANKS = 0.1, (5, 10, 20, 30, 40)
FEWEST_HIDDEN, COMPARED = 5, 5


def read(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    return table.apply(lambda column: column.str.strip() if column.dtype.kind == "O" else column)


def errors(truth: pd.DataFrame, gappy: pd.DataFrame, filled: pd.DataFrame) -> dict[str, float]:
    hidden, numbers, wrong = gappy.isna() & truth.notna(), [], []
    for name, guesses in zip(truth, filled.to_numpy().T, strict=True):
        wanted, guesses = truth[name][hidden[name]], pd.Series(guesses)[hidden[name]]
        if wanted.dtype.kind == "O":
            # missMDA puts a column's name before a level that other columns have too.
            spelt = guesses.astype(str).str.removeprefix(f"{name.replace(' ', '.')}_")
            wrong += list(spelt != wanted)
        elif len(wanted) >= FEWEST_HIDDEN:
            misses = (guesses.astype(float) - wanted) ** 2
            numbers.append(misses.mean() / ((gappy[name].mean() - wanted) ** 2).mean())
    return {"numbers": float(np.mean(numbers)), "categories": float(np.mean(wrong))}


def by_missmda(truth: pd.DataFrame, gappy: Path, rscript: Path) -> Iterator[dict[str, Any]]:
    for rank in RANKS:
        if not (kept := gappy.with_name(f"famd{rank}.json")).exists():
            script, filled = (
                Path(__file__).parents[1] / "peers/impute_famd.R",
                kept.with_suffix(".csv"),
            )
            printed = subprocess.check_output(
                list(map(str, [rscript, script, gappy, rank, filled]))
            )
            write_atomically(kept, json.dumps(list(map(float, printed.split()))).encode())
        seconds, most, in_all = json.loads(kept.read_bytes())
        found = errors(truth, read(gappy), read(kept.with_suffix(".csv")))
        yield {
            "method": f"imputeFAMD, rank {rank}, {most:g} iterations at most",
            **found,
            "cpu_seconds": seconds,
            "with_failed_calls": in_all,
        }


def by_dimscan(truth: pd.DataFrame, gappy: Path) -> dict[str, Any]:
    run, filled = gappy.with_name("run"), gappy.with_name("filled.csv")
    options = ["--categories", "auto", "--missing", "keep", "--effort", "instant", "--no-report"]
    costs = cost_of_fit(run, gappy, *options), cost_of("impute", run, gappy, "-o", filled)
    found = errors(truth, read(gappy), read(filled))
    seconds = sum(each.cpu_seconds for each in costs)
    return {"method": "dimscan", **found, "cpu_seconds": seconds, "with_failed_calls": seconds}


def agreement_with_prince(table: pd.DataFrame, folder: Path, python: Path) -> float:
    """The least |r| of the first scores, on the complete columns that have no level to pool."""
    table = table.dropna(axis=1)
    common = [
        n
        for n, cells in table.items()
        if cells.dtype.kind != "O" or cells.value_counts().min() >= 10
    ]
    table = table[common].drop_duplicates().sample(frac=1, random_state=0)
    table = table.astype(dict.fromkeys(table.select_dtypes("number"), float))
    (train, held), given = (
        np.split(np.arange(len(table)), [len(table) - 200]),
        folder / "complete.parquet",
    )
    table.iloc[np.r_[train, held[::2]]].to_parquet(given)  # validation rows are learnt from too
    theirs = run_peer(python, "prince", given, folder / "prince.npz", COMPARED)["scores"]
    shutil.rmtree(folder / "famd", ignore_errors=True)
    options: dict[str, Any] = {"validation": table.iloc[held[::2]], "test": table.iloc[held[1::2]]}
    options |= {"categories": "auto", "encoder": "pca", "effort": "instant", "report": False}
    run = dimscan.fit(table.iloc[train], folder / "famd", progress=Quiet(), **options)
    ours = run.encode(given, rank=COMPARED, progress=Quiet()).filter(like="pc").to_numpy()
    return float(np.abs(np.sum(unit_columns(ours) * unit_columns(theirs), axis=0)).min())


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--rscript", type=Path, required=True, help="an Rscript that has missMDA")
    parser.add_argument("--peers", type=Path, required=True, help="a Python that has prince")
    parser.add_argument("--peers-only", action="store_true", help="and write no table")
    options, lines = parser.parse_args(), []
    for name, others in TABLES.items():
        if not (
            path := Path(os.environ.get("DIMSCAN_DATA", "."), "corpus", f"{name}.csv")
        ).exists():
            sys.exit("Set DIMSCAN_DATA to a folder that holds corpus/.")
        truth = read(path)
        truth = truth.drop(columns=[c for each in others for c in fnmatch.filter(truth, each)])
        (folder := options.work / name).mkdir(parents=True, exist_ok=True)
        hidden = np.random.default_rng(0).random(truth.shape) < HIDDEN
        truth.mask(hidden).to_csv(gappy := folder / "gappy.csv", index=False)
        found = list(by_missmda(truth, gappy, options.rscript))
        if not options.peers_only:
            found.append(by_dimscan(truth, gappy))
            agreement = agreement_with_prince(truth, folder, options.peers)
            for each in found:
                own = {k: f"{v:.3g}" if isinstance(v, float) else v for k, v in each.items()}
                lines.append(
                    {
                        "data": name,
                        **own,
                        "least_r_with_prince": f"{agreement:.6f}" if each is found[-1] else "",
                    }
                )
                print(*lines[-1].values(), flush=True)
    if lines:
        write_table(options.table, lines)


if __name__ == "__main__":
    main()
