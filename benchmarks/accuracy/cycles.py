"""Cycles: which planted and real data have them, what one angle keeps, and the time of looking.

The constants of the test for a cycle were chosen on seeds from 1000.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.signal import find_peaks

from benchmarks.common import climate
from benchmarks.common.corpus import of_numbers, real_data
from benchmarks.common.planted_cycles import SHAPES, planted
from benchmarks.common.tables import parser_for, read_table, write_table
from dimscan import EffectiveVariables
from dimscan.core.data import SplitData
from dimscan.core.fit import fit
from dimscan.core.result import Result
from dimscan.intake.prepare import prepare
from dimscan.intake.read import read
from dimscan.methods.baselines import PCAMethod
from dimscan.methods.kernel.angles import AnglesMethod
from dimscan.methods.registry import fit_goal
from dimscan.read_options import ReadOptions
from dimscan.settings import FitSettings

Line = tuple[str, str, object]  # the data, what is measured, and its value
SEEDS = range(10)
TABLES: dict[str, dict[str, Any]] = {
    "ames_housing.csv": {"categories": "auto", "outliers": "keep"},
    "nhanes.csv": {"categories": "auto", "outliers": "keep"},
}


def angles_of(data: SplitData, seed: int) -> Result:
    """A fit of one rank, with no rival."""
    goal = fit_goal(FitSettings("instant", seed=seed, rank=1))
    return fit(data, replace(goal, methods=[PCAMethod, AnglesMethod], checks=()))


def with_own_split(data: dict[str, Any]) -> SplitData:
    rows = [np.flatnonzero(data["part"] == part) for part in range(3)]
    found = SplitData.of(data["X"].astype(float), rows, standardise=data["scale"] == "standard")
    if "groups" not in data:
        return found
    train, checked, tested = (np.unique(data["groups"][x], return_inverse=True)[1] for x in rows)
    return replace(found, units=(train, checked, tested))


def shapes() -> Iterator[Line]:
    """Each is as it is, mixed or curved, by its seed. Those with a cycle get more seeds."""
    for (name, (cycles, _)), rows in product(SHAPES.items(), (200, 600, 2000)):
        tables = (planted(name, rows, seed) for seed in range(6 if cycles else 3))
        fits = (EffectiveVariables(n_components=1, workers=1).fit(each) for each in tables)
        found = "".join(str((each.summary_ or {})["cycles"]) for each in fits)
        yield f"{name}, {rows} rows", f"cycles by seed, of {cycles}", found


def real() -> Iterator[Line]:
    every = {name: with_own_split(each) for name, each in of_numbers().items()}
    every["WorldClim"] = climate.data()
    for name in ("pbmc_umi", "microbiome_counts"):
        counts = np.load(real_data(f"corpus/{name}.npz"))["X"]
        every[name] = prepare(read(counts, ReadOptions.of({"counts": True})), 0, True).data
    for name, options in TABLES.items():
        every[name] = prepare(
            read(real_data(f"corpus/{name}"), ReadOptions.of(options)), 0, True
        ).data
    for name, data in every.items():
        found = (angles_of(data, seed).summary.cycles for seed in SEEDS)
        yield name, "cycles by seed", "".join(map(str, found))


def walking() -> Iterator[Line]:
    """A stride runs from one peak of the joint that moves most to the next."""
    data = of_numbers()["mocap_walk"]
    values, joint = data["X"].astype(float), data["X"][:, data["X"].var(axis=0).argmax()]
    fits = [fit(with_own_split(data), fit_goal(FitSettings("instant", seed=k))) for k in range(3)]
    for curve, rank in ("angles", 1), ("best", 1), ("best", 2):
        errors = [each.summary.curves[curve].errors[rank] for each in fits]
        yield "walking", f"{curve} at rank {rank}, by seed", " ".join(f"{x:.4f}" for x in errors)
    angles = [each.of_kind("angles").codec(1).encode(values)[:, 0] for each in fits]
    turns = list[float]()
    for trial in (data["groups"] == each for each in np.unique(data["groups"])):
        peaks = find_peaks(joint[trial], prominence=np.ptp(joint) / 2)[0]
        turns += np.abs(np.diff(np.unwrap(angles[0][trial], period=360)[peaks]) / 360).tolist()
    yield "walking", "strides", len(turns)
    yield "walking", "turns in a stride", f"{min(turns):.3f} to {max(turns):.3f}"
    gaps = np.abs((np.array(angles[1:]) - angles[0] + 180) % 360 - 180)
    yield "walking", "mean degrees between seeds", f"{gaps.mean():.2f}"


def _share_of_looking(task: Callable[[], object]) -> str:
    """Over the rest of the task, in processor time. Each is the least of three."""
    look, looking, whole = AnglesMethod._found, [], []

    def timed(method: AnglesMethod) -> Any:
        start, found = time.thread_time(), look(method)
        looking.append(time.thread_time() - start)
        return found

    with patch.object(AnglesMethod, "_found", timed):
        for _ in range(3):
            start, _ = time.process_time(), task()
            whole.append(time.process_time() - start - looking[-1])
    return f"{1000 * min(looking):.1f} ms, {min(looking) / min(whole):.1%}"


def timings() -> Iterator[Line]:
    """A swiss roll has a hole, and so takes the whole test."""
    for name, rows in product(("curved sheet", "swiss roll"), (200, 2000, 200_000)):
        values = planted(name, rows, 0)
        for how, options in ("tolerance=0.01", {}), ("n_components=2", {"n_components": 2}):
            model = EffectiveVariables(workers=1).set_params(**options)
            yield f"{name}, {rows} rows", how, _share_of_looking(partial(model.fit, values))
    whole = partial(fit, climate.data(), fit_goal(FitSettings("instant")))
    yield "WorldClim", "every model", _share_of_looking(whole)


PARTS = {each.__name__: each for each in (shapes, real, walking, timings)}


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of few rows, and of extreme ones
    table = [row for row in read_table(options.table) if row["part"] not in options.only]
    for part in options.only:
        for line in PARTS[part]():
            table.append(
                dict(zip(("part", "data", "measure", "value"), (part, *line), strict=True))
            )
            print(*line, sep="\t", flush=True)
    write_table(options.table, sorted(table, key=lambda row: list(PARTS).index(row["part"])))


if __name__ == "__main__":
    main()
