"""`EffectiveVariables` where PCA would be used: CPU-seconds on the corpus. It needs umap-learn.

Each time is the least of a few, after a first call that imports and compiles. Errors are on the
estimator's own test rows. The other dimscan need not know `n_components`.
"""

import json
import statistics
import subprocess
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits
from umap import UMAP

from benchmarks.common import corpus
from benchmarks.common.commands import THIS_PYTHON, add_other
from benchmarks.common.tables import parser_for, write_table
from dimscan import EffectiveVariables

RANKS, TOLERANCES, FLOOR, COUNT_VARIABLES = (2, 3, 5), (0.05, 0.01), 1e-4, 30

# Every fit is timed in a process of its own, whichever dimscan makes it.
_FITS = """
import json, sys, time, warnings
import numpy as np
from dimscan import EffectiveVariables
warnings.simplefilter("ignore")
data = dict(np.load(sys.argv[1]))
split = {} if "groups" in data else {"split": "rows"}
EffectiveVariables(effort="instant").fit(np.random.default_rng(0).normal(size=(300, 5)))
for options, rounds in json.loads(sys.argv[2]):
    model = EffectiveVariables(effort="instant", scale=str(data["scale"]), **split, **options)
    times = []
    for _ in range(rounds):
        started = time.process_time()
        model.fit(data["X"], groups=data.get("groups"))
        times.append(time.process_time() - started)
    print(json.dumps([min(times), model.n_components_, model.summary_["curves"]["best"]]))
"""


def fits(python: Path, name: str, options: list[dict[str, Any]], rounds: int) -> list[Any]:
    """For each: its seconds, its number of variables, and its errors by rank."""
    path, wanted = corpus.real_data(f"corpus/{name}.npz"), [(each, rounds) for each in options]
    words = [str(each) for each in (python, "-c", _FITS, path, json.dumps(wanted))]
    done = subprocess.run(words, stdout=subprocess.PIPE, check=True)
    return list(map(json.loads, done.stdout.splitlines()))


def seconds(work: Callable[[], object], rounds: int = 3, calls: int = 1) -> float:
    times = []
    for _ in range(rounds):
        started = time.process_time()
        for _ in range(calls):
            work()
        times.append((time.process_time() - started) / calls)
    return min(times)


def beside_other(name: str, other: Path) -> dict[str, float]:
    """Our fit of a number of variables is compared with its fit at the last tolerance."""
    tolerances = [{"tolerance": each} for each in TOLERANCES]
    theirs, ours = (fits(python, name, tolerances, 2) for python in (other, THIS_PYTHON))
    ranked = fits(THIS_PYTHON, name, [{"n_components": rank} for rank in RANKS], 3)
    line = {}
    for rank, (time_taken, _, errors) in zip(RANKS, ranked, strict=True):
        line[f"speed at rank {rank}"] = theirs[-1][0] / time_taken
        line[f"error at rank {rank}"] = max(errors[rank], FLOOR) / max(theirs[-1][2][rank], FLOOR)
    for tolerance, own, their in zip(TOLERANCES, ours, theirs, strict=True):
        line[f"speed at {tolerance:.0%}"] = their[0] / own[0]
        line[f"more variables at {tolerance:.0%}"] = own[1] - their[1]
    return line


def beside_peers(name: str, data: dict[str, Any]) -> dict[str, float]:
    options: list[dict[str, Any]] = [*({"n_components": k} for k in RANKS), {"tolerance": 0.01}]
    *ranked, whole = (each[0] for each in fits(THIS_PYTHON, name, options, 3))
    X = data["X"].astype(np.float64)
    model = EffectiveVariables(n_components=3, scale=str(data["scale"]))  # type: ignore[arg-type]
    model.fit(X).transform(X)
    transforms = (partial(each.transform, X) for each in (model, PCA(3).fit(X)))
    own, by_pca = (seconds(each, calls=50) for each in transforms)
    return {
        **{f"rank {rank}": each for rank, each in zip(RANKS, ranked, strict=True)},
        "tolerance 1%": whole,
        "PCA at rank 2": seconds(partial(PCA(2).fit, X)),
        "UMAP over rank 2": seconds(partial(UMAP().fit, X), rounds=1) / ranked[0],
        "transform over PCA's": own / by_pca,
    }


def of_counts() -> float:
    """The time for the blood cells, over that of normalising them, the logarithm and PCA."""
    counts = np.load(corpus.real_data("corpus/pbmc_umi.npz"))["X"].astype(np.float64)

    def usual() -> None:
        totals = counts.sum(axis=1, keepdims=True)
        PCA(COUNT_VARIABLES).fit_transform(np.log1p(counts * (np.median(totals) / totals)))

    model = EffectiveVariables(n_components=COUNT_VARIABLES, counts=True)
    with threadpool_limits(1):  # PCA's idle threads would add to its time
        return seconds(partial(model.fit_transform, counts)) / seconds(usual)


def lines(other: Path | None) -> Iterator[dict[str, Any]]:
    for rows in () if other else (500, 5000):  # UMAP compiles other code for more rows
        UMAP().fit(np.random.default_rng(0).normal(size=(rows, 5)))
    for name, data in corpus.of_numbers().items():
        line = beside_other(name, other) if other else beside_peers(name, data)
        print(name, {key: round(value, 2) for key, value in line.items()}, flush=True)
        yield {"data": name} | line


def main() -> None:
    parser = parser_for(__file__, __doc__)
    add_other(parser)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    table = list(lines(options.other))
    for key in list(table[0])[1:]:
        values = [line[key] for line in table]
        middle = statistics.geometric_mean if key.startswith("error") else statistics.median
        print(f"{key}: {middle(values):.3g} ({min(values):.3g} to {max(values):.3g})")
    if not options.other:
        key = "counts over log PCA"
        table = [line | {key: ""} for line in table] + [{"data": "pbmc_umi", key: of_counts()}]
        print(f"{key}: {table[-1][key]:.3g}")
        shown = [
            {k: f"{v:.3g}" if isinstance(v, float) else v for k, v in x.items()} for x in table
        ]
        write_table(options.table, shown)


if __name__ == "__main__":
    main()
