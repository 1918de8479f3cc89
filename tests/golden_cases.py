"""The runs and estimators that each release stores under golden/, and what is asked of them.

To store a release's, install that release and run: python tests/golden_cases.py FOLDER.
This file uses public names alone, so that it runs under any release. What it stored is never
written again: a later release gets a folder of its own.
"""

import pickle
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import dimscan

FEATURES = ["a", "b", "c", "d", "e", "rain", "aspect", "level"]
TRANSFORMS = {"log": "rain", "periodic": "aspect"}
QUICK = {"effort": "quick", "tolerance": 0.01, "columns": FEATURES}
SCAN = {"depths": 1, "width": 12, "latents": 3, "points": 4, "t_max": 0.1, "t_min": 1e-4}
SCAN |= {"steps": 1500, "columns": FEATURES[:5]}
RUNS = {
    "fit": (dimscan.fit, QUICK | TRANSFORMS),
    # With every tolerance in view, some ranks go to a network and its residual's components.
    "fit_all_tolerances": (
        dimscan.fit,
        {"effort": "quick", "columns": [*"abcde", "y1", "y2", "y3", "rain"]},
    ),
    "scan": (dimscan.scan, SCAN),
    "regression": (dimscan.fit, QUICK | {"target": ["y1", "y2", "y3"]}),
    "classification": (dimscan.fit, QUICK | {"target": "zone", "encoder": "linear"}),
    "regression_scan": (dimscan.scan, SCAN | {"target": ["y1", "y2", "y3"]}),
}
SHARDS = ("1/2", "2/2")
# Each estimator, and what it predicts. Of so few rows as the last two get, the model is linear.
ESTIMATORS = {
    "variables": (dimscan.EffectiveVariables, None, None),
    "regressor": (dimscan.EffectiveRegressor, ["y1", "y2", "y3"], None),
    "classifier": (dimscan.EffectiveClassifier, "zone", None),
    "variables_pca": (dimscan.EffectiveVariables, None, 60),
    "classifier_linear": (dimscan.EffectiveClassifier, "side", 100),
}
NEW_ROWS = 12


def generated(rows=900):
    """A curved sheet of two variables, with an identifier, a constant, an angle and targets."""
    rng = np.random.default_rng(7)
    u, v = rng.uniform(-1, 1, (2, rows))
    curved = {"a": u, "b": np.sin(2 * v), "c": u * v, "d": np.cos(2 * u), "e": v**2 + u / 2}
    curved |= {"y1": np.sin(2 * u), "y2": np.cos(3 * u), "y3": u**2 + v / 3}
    table = pd.DataFrame(curved) + rng.normal(0, 0.01, (rows, len(curved)))
    table = table.assign(rain=50 * np.exp(u + v), aspect=(350 + 80 * v) % 360, level=3.0).round(4)
    zones = np.searchsorted([0.55, 0.9], np.hypot(u, v))
    return table.assign(
        site=[f"s{number:03d}" for number in range(rows)],
        zone=np.array(["core", "edge", "far"])[zones],
        side=np.where(u + rng.normal(0, 0.3, rows) > 0, "east", "west"),
    )


def table_in(folder):
    return pd.read_parquet(folder / "table.parquet")


def numbers(frame):
    return frame.select_dtypes("number").to_numpy(np.float64)


def run_outputs(run, table):
    """Codes, decoded rows, predictions and explanations, at every rank."""
    found, rows = {}, table[run.summary["input_features"]][:NEW_ROWS]
    has_nested = run.summary["kind"] == "fit"
    for nested in (False, True)[: 1 + has_nested]:
        for rank in range(1, 3 if nested else len(run.summary["curves"]["best"])):
            key = f"{'n' if nested else 'z'}{rank}"
            codes = run.encode(rows, rank=rank, nested=nested)
            found[f"{key}/codes"] = numbers(codes)
            found[f"{key}/decoded"] = numbers(run.decode(codes))
            if "task" in run.summary and not nested:
                found[f"{key}/predicted"] = numbers(run.predict(rows, rank=rank))
            if rank <= 3:
                explained = run.explain(rank=rank, nested=nested)
                for name in ("variables", "shares", "features", "couplings", "influence"):
                    if (each := getattr(explained, name)) is not None:
                        found[f"{key}/{name}"] = numbers(each.sort_index())
    return found


def estimator_outputs(estimator, table):
    rows = table[FEATURES[:5]][:NEW_ROWS]
    found = {"codes": estimator.transform(rows), "error": np.array(estimator.error_)}
    if hasattr(estimator, "predict_proba"):
        return found | {"probabilities": estimator.predict_proba(rows)}
    if hasattr(estimator, "predict"):
        return found | {"predicted": estimator.predict(rows)}
    return found | {"decoded": estimator.inverse_transform(found["codes"])}


class StopAt(dimscan.Progress):
    """Ctrl-C, once this many fits are stored."""

    def __init__(self, folder, fits):
        self.folder, self.fits = folder, fits

    def update(self, done, detail):
        if len(list(self.folder.glob("fits/*.safetensors"))) >= self.fits:
            raise KeyboardInterrupt


def store(folder):
    folder.mkdir(parents=True)
    generated().to_parquet(folder / "table.parquet")
    table, expected = table_in(folder), {}
    for name, (verb, options) in RUNS.items():
        run = verb(table, folder / name, **options)
        expected[name] = run_outputs(run, table)
        shutil.rmtree(run.path / "figures")  # these two are large, and are drawn from the rest
        (run.path / "report.html").unlink()

    fit = dimscan.load(folder / "fit")
    rows = table[["site", *FEATURES]][:NEW_ROWS]
    for rank in (2, 7):
        fit.encode_to(rows, folder / f"codes_fit_{rank}.parquet", rank=rank)
    for name in ("scan", "regression", "classification"):
        run = dimscan.load(folder / name)
        for rank in (1, len(run.summary["curves"]["best"]) - 1):
            run.encode_to(rows, folder / f"codes_{name}_{rank}.parquet", rank=rank)

    stop = StopAt(folder / "unfinished", fit.summary["fits"]["total"] - 1)
    try:
        dimscan.fit(table, stop.folder, workers=1, progress=stop, **RUNS["fit"][1])
    except KeyboardInterrupt:
        assert not (stop.folder / "summary.json").exists()
    for shard in SHARDS:
        dimscan.scan(table, folder / f"shard{shard[0]}", shard=shard, **SCAN)

    for name, (kind, target, rows) in ESTIMATORS.items():
        own = table[:rows]
        estimator = kind(effort="quick").fit(own[FEATURES[:5]], target and own[target])
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator))
        expected[name] = estimator_outputs(estimator, table)
    for name, arrays in expected.items():
        np.savez_compressed(folder / f"{name}.expected.npz", **arrays)
    for lock in folder.rglob(".dimscan-lock"):
        lock.unlink()


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    store(Path(sys.argv[1]))
