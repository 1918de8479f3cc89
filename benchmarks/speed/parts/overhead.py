"""The share of a 31-point fast scan of WorldClim that goes to evaluation, pruning and storage."""

import time
import warnings
from collections import defaultdict
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dimscan
from benchmarks.common import climate
from benchmarks.speed.parts.rounds import Samples, seconds
from dimscan.scanning import method as search
from dimscan.store.folder import RunFolder

WORKERS, ROUNDS = 2, 3


class _Clock(dimscan.Progress):
    """When training ended, and how long the parent spent on its own steps of measuring."""

    def __init__(self) -> None:
        self.spent: dict[str, float] = defaultdict(float)

    def end(self) -> None:
        self.trained = time.time()

    def timing(self, name: str) -> AbstractContextManager[Any]:
        step = getattr(search, name)

        def call(*arguments: Any) -> Any:
            started = time.time()
            result = step(*arguments)
            self.spent[name] += time.time() - started
            return result

        return patch.object(search, name, call)


def measure(work: Path) -> Samples:
    warnings.simplefilter("ignore", UserWarning)
    samples: Samples = defaultdict(list)
    for number in range(ROUNDS):
        run, clock, started = RunFolder(work / f"{number}"), _Clock(), time.time()
        with clock.timing("measure_in_full"):
            dimscan.scan(
                climate.layers(), run.path, points=31, workers=WORKERS, device="cpu", progress=clock
            )
        whole = time.time() - started
        fits = {path.stem: run.read_model(path.stem) for path in run.path.glob("fits/*")}
        again = RunFolder(work / "again")
        spent = {
            **{
                name: sum(fit.facts[f"{name}_seconds"] for fit in fits.values()) / WORKERS
                for name in ("checking", "measuring")
            },
            "storing": sum(seconds(partial(again.write_model, *each)) for each in fits.items()),
            "summarising": (run.path / "summary.json").stat().st_mtime - clock.trained,
        }
        spent["measuring"] += sum(clock.spent.values())
        spent["summarising"] -= clock.spent["measure_in_full"]  # which also follows training
        samples["the scan", "seconds"].append(whole)
        for name, value in (spent | {"all four": sum(spent.values())}).items():
            samples[name, "per cent of the scan"].append(100 * value / whole)
    return dict(samples)
