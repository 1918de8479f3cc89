"""What the error on hidden cells, and holes, add to `fit --effort instant`; and impute's memory.

The share of the hidden cells is timed within one fit. A fit with a fifth of its cells removed takes
turns with one of the complete table. The data are those of imputation.py, and all of WorldClim.
"""

import shutil
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import dimscan
from benchmarks.accuracy.imputation import REMOVED, tables
from benchmarks.common import climate
from benchmarks.common.commands import cost_of_fit
from benchmarks.common.tables import parser_for, write_table
from benchmarks.speed import large_data
from dimscan.core.signal_meter import SignalMeter
from dimscan.numerics.arrays import FloatArray

OPTIONS = ("--effort", "instant", "--scale", "center")


def signal_over_rest(values: FloatArray, folder: Path) -> float:
    """Within `dimscan.fit`, so without the start of a command, which would make it smaller."""
    spent, measure = [], SignalMeter.signal

    def timed(*arguments: Any) -> Any:
        started = time.perf_counter()
        found = measure(*arguments)
        spent.append(time.perf_counter() - started)
        return found

    shutil.rmtree(folder, ignore_errors=True)
    started = time.perf_counter()
    with patch.object(SignalMeter, "signal", timed):
        dimscan.fit(values, folder, effort="instant", scale="center")
    return sum(spent) / (time.perf_counter() - started - sum(spent))


def with_holes(values: FloatArray) -> FloatArray:
    return np.where(np.random.default_rng(0).random(values.shape) < REMOVED, np.nan, values)


def costs(name: str, values: FloatArray, work: Path) -> Iterator[tuple[str, str, float]]:
    np.save(whole := work / "whole.npy", values)
    np.save(gappy := work / "gappy.npy", with_holes(values))
    yield name, "hidden cells over the rest", signal_over_rest(values, work / "run")
    before = cost_of_fit(work / "run", whole, *OPTIONS)
    after = cost_of_fit(work / "run", gappy, *OPTIONS, "--missing", "keep")
    yield name, "time with holes over without", after.seconds / before.seconds


def streaming(values: FloatArray, work: Path) -> Iterator[tuple[str, str, float]]:
    """With the run that is left in `work`."""
    for times in (1, 5):
        np.save(gappy := work / "gappy.npy", np.tile(with_holes(values), (times, 1)))
        taken, peak = large_data.measure("impute", work / "run", gappy, "-o", work / "filled.npy")
        yield f"{times * len(values)} rows", "impute, seconds", taken
        yield f"{times * len(values)} rows", "impute, peak MiB", peak


def main() -> None:
    options, lines = parser_for(__file__, __doc__).parse_args(), []
    options.work.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", UserWarning)
    cells = np.vstack([part.values for part in climate.parts()])
    sets = [(each.name, each.truth) for each in tables() if each.name != "worldclim"]
    parts = [costs(*each, options.work) for each in (*sets, ("worldclim", cells))]
    for part in (*parts, streaming(cells, options.work)):
        for name, quantity, value in part:
            lines.append({"data": name, "quantity": quantity, "value": f"{value:.3g}"})
            print(*lines[-1].values(), flush=True)
    write_table(options.table, lines)


if __name__ == "__main__":
    main()
