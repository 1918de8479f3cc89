"""What screening does to ordinary data and to planted faults, and what it costs.

A table has `lost` if a mend left out a row or took a value for missing, and is `stopped` if
screening would refuse a fit. It is `warned` for either of those, another mend or a caution.

The real data are $DIMSCAN_DATA/corpus, each with its own split as in corpus.py, and WorldClim.
"""

import os
import re
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import dimscan
from benchmarks.accuracy.corpus import as_files
from benchmarks.common import climate
from benchmarks.common.commands import cost_of_fit
from benchmarks.common.planted_faults import FAULTY, ORDINARY, Generator
from benchmarks.common.tables import parser_for, write_table
from dimscan.datasets.synthetic import curved
from dimscan.intake.dataset import Dataset
from dimscan.intake.read import read
from dimscan.intake.screening.fill_values import screen_fill_values
from dimscan.intake.screening.leaks import with_split_tested
from dimscan.intake.screening.screen import screened
from dimscan.intake.splits import split
from dimscan.read_options import ReadOptions
from dimscan.settings import Scale

SHAPES = ((100, 4), (300, 8), (1000, 8), (300, 100), (3000, 4), (3000, 20))
SEEDS = range(10, 20)  # the rules were set on others
ALARM = re.compile(
    r"extreme row|The count|nearly repeat|far from the other|looks like|are alike|resembles|"
    r"as missing|Training takes|sum of the others"
)
Line = dict[str, Any]


def line(part: str, data: str, **figures: object) -> Line:
    blank = dict.fromkeys(
        ("tables", "warned", "lost", "stopped", "seconds", "of_fit", "warnings"), ""
    )
    return {"part": part, "data": data} | blank | figures


def alarms(found: list[str]) -> list[str]:
    return [each for each in found if ALARM.search(each)]


def outcome(found: Mapping[str, Any]) -> dict[str, int]:
    """Of `inspect`, or of a summary."""
    return {
        "warned": int(bool(alarms(found["warnings"]))),
        "lost": int(bool(found["outlier_rows"] or found["transforms"].get("fill_values"))),
        "stopped": int(any("would be refused" in each for each in alarms(found["warnings"]))),
    }


def tables(generator: Generator) -> Iterator[Any]:
    for rows, columns in SHAPES:
        for seed in SEEDS:
            yield generator(np.random.default_rng([seed, rows, columns]), rows, columns)


def generated(part: str, generators: dict[str, Generator]) -> Iterator[Line]:
    for name, generator in generators.items():
        totals, found = Counter[str](), list(map(dimscan.inspect, tables(generator)))
        for each in found:
            totals.update(outcome(each))
        yield line(part, name, tables=len(found), **totals)


def fresh_rows() -> Iterator[Line]:
    """Fit half of a table's shuffled rows, and transform the other half."""
    for name, generator in ORDINARY.items():
        warned = []
        for seed, (rows, columns) in enumerate(SHAPES):
            rng = np.random.default_rng(seed)
            old, new = np.array_split(rng.permutation(generator(rng, 2 * rows, columns)), 2)
            with warnings.catch_warnings(record=True) as heard:
                warnings.simplefilter("always")
                model = dimscan.EffectiveVariables(0.05, "instant", outliers="keep").fit(old)
                heard.clear()
                model.transform(new)
            warned.append(any("Most to blame" in str(each.message) for each in heard))
        yield line("fresh rows", name, tables=len(warned), warned=sum(warned))


def screening_seconds(dataset: Dataset, standardise: bool = True) -> float:
    """The least of three. Exact duplicates are found beforehand, since a split needs them too."""
    bare = Dataset(
        dataset.values,
        dataset.features,
        areas=dataset.areas,
        positions=dataset.positions,
        distinct=dataset.distinct_rows(),
    )

    def once() -> float:
        started = time.perf_counter()
        screen_fill_values(bare.values, bare.features, np.ones(len(bare.features), bool), True)
        ready = screened(bare, ReadOptions(), standardise)
        first = time.perf_counter() - started
        drawn, started = split(ready, 0), time.perf_counter()
        with_split_tested(ready, drawn, standardise)
        return first + time.perf_counter() - started

    return min(once() for _ in range(3))


def real(work: Path) -> Iterator[Line]:
    sets: list[tuple[str, list[object], Dataset, bool]] = []
    for path in sorted(Path(os.environ["DIMSCAN_DATA"], "corpus").glob("*.npz")):
        data = dict(np.load(path))
        data["scale"] = "center" if data["scale"] == "center" else "standard"
        (folder := work / path.stem).mkdir(parents=True, exist_ok=True)
        rows = read(data["X"], ReadOptions())
        sets.append((path.stem, as_files(data, folder), rows, data["scale"] == "standard"))
    sets.append(("WorldClim", [climate.layers()], read(climate.layers(), ReadOptions()), True))
    for name, arguments, rows, standardise in sets:
        cost = cost_of_fit(folder := work / name / "run", *arguments, "--effort", "instant")
        found = dimscan.load(folder).summary
        seconds = screening_seconds(rows, standardise)
        timing = {"seconds": f"{seconds:.2f}", "of_fit": f"{seconds / cost.seconds:.3f}"}
        said = " ".join(alarms(found["warnings"])).replace(f"{work}/", "")
        yield line("real", name, tables=1, **outcome(found), warnings=said, **timing)


def as_one_table() -> Iterator[Line]:
    """Each set in its file's order, without its groups. Many are series, and are split so."""
    folder = Path(os.environ["DIMSCAN_DATA"], "corpus")
    for path in sorted([*folder.glob("*.npz"), *folder.glob("*.csv")]):
        if path.suffix == ".csv":
            found = dimscan.inspect(path)
        else:
            data = np.load(path)
            scale: Scale = "center" if data["scale"] == "center" else "standard"
            found = dimscan.inspect(data["X"], scale=scale)
        said = " ".join(alarms(found["warnings"]))
        yield line("one table", path.stem, tables=1, **outcome(found), warnings=said)


def growth() -> Iterator[Line]:
    for rows in (10_000, 100_000, 1_000_000):
        values = curved(rows, 4, 20, 0.01, seed=0)
        noise = np.random.default_rng(0).normal(0, 1e-4, values.shape)
        for kind, each in (("", values), (" in pairs", values[np.arange(rows) // 2] + noise)):
            seconds = screening_seconds(Dataset(each, tuple(map(str, range(20)))))
            yield line("growth", f"{rows:,} rows{kind}", seconds=f"{seconds:.2f}")


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--parts", nargs="+", help="only these, and write no table")
    options = parser.parse_args()
    parts = {
        "ordinary": generated("ordinary", ORDINARY),
        "faulty": generated("faulty", FAULTY),
        "fresh": fresh_rows(),
        "real": real(options.work),
        "one-table": as_one_table(),
        "growth": growth(),
    }
    lines = []
    for part in options.parts or parts:
        for each in parts[part]:
            print(*each.values(), flush=True)
            lines.append(each)
    if not options.parts:
        write_table(options.table, lines)


if __name__ == "__main__":
    main()
