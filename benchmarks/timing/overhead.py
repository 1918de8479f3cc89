"""The share of a 31-point fast scan of WorldClim that goes to evaluation, pruning and storage."""

import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import climate

import dimscan
from dimscan.store.folder import RunFolder
from timing.rounds import Samples, seconds

WORKERS, ROUNDS = 2, 3


class _Clock(dimscan.Progress):
    def end(self) -> None:
        self.trained = time.time()


def measure(work: Path) -> Samples:
    warnings.simplefilter("ignore", UserWarning)
    samples: Samples = defaultdict(list)
    for number in range(ROUNDS):
        run, clock, started = RunFolder(work / f"{number}"), _Clock(), time.time()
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
        samples["the scan", "seconds"].append(whole)
        for name, value in (spent | {"all four": sum(spent.values())}).items():
            samples[name, "per cent of the scan"].append(100 * value / whole)
    return dict(samples)
