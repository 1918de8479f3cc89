"""The CPU time of every verb: as a command, as a method of `Run`, and in the estimators.

The tables are curved, of three variables in eight columns. Commands read and write CSV, and the
others take frames. Each is timed once, after a first use that is not counted.

With --other, that interpreter runs this file too. So it imports only dimscan's public names, and
each function that only this one runs imports the rest.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dimscan

ROWS, FEATURES, DIMENSION, REMOVED = (200, 200_000), 8, 3, 0.05
OPTIONS: dict[str, dict[str, Any]] = {
    "plain": {},
    "holes": {"missing": "keep"},
    "categories": {"categories": "auto"},
    "target": {"target": "y"},
}
RANKS = dict.fromkeys(OPTIONS, DIMENSION) | {"target": 1}

Times = Iterator[tuple[str, float]]


def table(kind: str, rows: int) -> pd.DataFrame:
    from dimscan.datasets.synthetic import curved

    values = curved(rows, DIMENSION, FEATURES + 2, noise=0.01, seed=0).round(6)
    frame, extra = pd.DataFrame(values[:, :FEATURES]).add_prefix("x"), values[:, FEATURES:].T
    if kind == "holes":
        return frame.mask(np.random.default_rng(0).random(frame.shape) < REMOVED)
    if kind == "categories":
        soil, cover = (pd.qcut(each, 4, list("abcd")) for each in extra)
        return frame.assign(soil=soil, cover=cover)
    return frame.assign(y=extra[0]) if kind == "target" else frame


def of_commands(kind: str, work: Path, python: Path) -> Times:
    from benchmarks.common.commands import cost_of, cost_of_fit

    data, run, codes, out = (work / n for n in ("table.csv", "run", "codes.csv", "out.csv"))
    options = [f"--{name}={value}" for name, value in OPTIONS[kind].items()]
    rank = f"--rank={RANKS[kind]}"
    yield "inspect", cost_of("inspect", data, *options, python=python).cpu_seconds
    yield "fit", cost_of_fit(run, data, *options, "--effort=instant", python=python).cpu_seconds
    commands = {
        "encode": (data, rank, "-o", codes),
        "decode": (codes, "-o", out),
        "impute": (data, "-o", out),
        "predict": (data, rank, "-o", out),
        "explain": (rank,),
        "report": (rank,),
        "export": (rank, "--onnx", work / "onnx"),
    }
    for verb, arguments in commands.items():
        if {"impute": "holes", "predict": "target"}.get(verb, kind) == kind:
            yield verb, cost_of(verb, run, *arguments, python=python).cpu_seconds


def of_calls(kind: str, work: Path) -> Times:
    """With the run that the commands left."""
    frame, run = pd.read_csv(work / "table.csv"), dimscan.load(work / "run")
    codes, options, rank = pd.read_csv(work / "codes.csv"), dict(OPTIONS[kind]), RANKS[kind]
    calls: dict[str, Callable[[], Any]] = {
        "Run.encode": partial(run.encode, frame, rank=rank),
        "Run.decode": partial(run.decode, codes),
        "Run.impute": partial(run.impute, frame),
        "Run.predict": partial(run.predict, frame, rank=rank),
        "Run.explain": partial(run.explain, rank=rank),
        "Run.report": partial(run.report, rank=rank),
        "Run.export": partial(run.export, work / "onnx", rank=rank),
    }
    target = options.pop("target", None)
    estimator = dimscan.EffectiveRegressor if target else dimscan.EffectiveVariables
    model, features = estimator(0.05, "instant", 0, **options), frame.drop(columns=target or [])
    calls["estimator's fit"] = partial(model.fit, features, frame.get(target))
    calls["estimator's transform"] = partial(model.transform, features)
    for verb, call in calls.items():
        if {"Run.impute": "holes", "Run.predict": "target"}.get(verb, kind) == kind:
            started = time.process_time()
            call()
            yield verb, time.process_time() - started


def main() -> None:
    from benchmarks.common.commands import THIS_PYTHON, add_other, cost_of_fit
    from benchmarks.common.tables import parser_for, write_table

    add_other(parser := parser_for(__file__, __doc__))
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS)
    options, lines = parser.parse_args(), []
    os.environ["MPLCONFIGDIR"] = str(options.work / "fonts")  # or each report would list them anew
    pythons = [THIS_PYTHON, *filter(None, [options.other])]
    cases = list(product(options.rows, OPTIONS))
    seconds: dict[tuple[int, str, str], list[float]] = {}
    for (rows, kind), (number, python) in product(cases, enumerate(pythons)):
        (work := options.work / f"{number}-{rows}-{kind}").mkdir(parents=True, exist_ok=True)
        table(kind, rows).to_csv(work / "table.csv", index=False)
        if (rows, kind) == cases[0]:
            cost_of_fit(work / "run", work / "table.csv", "--effort=instant", python=python)
        for verb, taken in of_commands(kind, work, python):
            seconds.setdefault((rows, kind, verb), []).append(taken)
    for number, python in enumerate(pythons):
        folders = [options.work / f"{number}-{rows}-{kind}" for rows, kind in cases]
        command = [python, __file__, "calls", *folders]
        found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        for case, times in zip(cases, found, strict=True):
            for verb, taken in times.items():
                seconds.setdefault((*case, verb), []).append(taken)
    for (rows, kind, verb), (own, *other) in seconds.items():
        lines.append({"rows": rows, "table": kind, "verb": verb, "cpu_seconds": f"{own:.3g}"})
        print(*lines[-1].values(), *(f"({own / each:.2f} times the other's)" for each in other))
    if not options.other:
        write_table(options.table, lines)


def print_calls(folders: list[str]) -> None:
    warnings.simplefilter("ignore", UserWarning)
    found = [dict(of_calls(each.rpartition("-")[2], Path(each))) for each in [folders[0], *folders]]
    print(json.dumps(found[1:]))


if __name__ == "__main__":
    print_calls(sys.argv[2:]) if sys.argv[1:2] == ["calls"] else main()
