"""The runs and estimators that each release stores under golden/, and what is asked of them.

To store a release's, add it to `RELEASES`, install that release and run:
python tests/golden_cases.py tests/golden/COMMIT. This file uses public names alone, so that it
runs under any release. What it stored is never written again.
"""

import pickle
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import dimscan

FEATURES = ["a", "b", "c", "d", "e", "rain", "aspect", "level"]
TRANSFORMS = {"log": "rain", "periodic": "aspect"}
QUICK = {"effort": "quick", "tolerance": 0.01, "columns": FEATURES}
SCAN = {"depths": 1, "width": 12, "latents": 3, "points": 4, "t_max": 0.1, "t_min": 1e-4}
SCAN |= {"steps": 1500, "columns": FEATURES[:5]}
SHARDS = ("1/2", "2/2")
TARGETS, NUMBERS, TAXA = ["y1", "y2", "y3"], FEATURES[:5], [f"taxon{n}" for n in range(8)]
MIXED, GAPPY = [*"abc", "zone", "side"], [*"acde", "b_gappy"]
INSTANT = {"effort": "instant", "columns": NUMBERS}
NEW_ROWS = 12


class Pickled(NamedTuple):
    """An estimator, and what it is fitted to."""

    kind: type
    target: object = None
    rows: int | None = None
    parameters: dict = {"effort": "quick"}  # noqa: RUF012 - never changed
    columns: list = NUMBERS


class Release(NamedTuple):
    runs: dict  # by name: the verb and its options
    estimators: dict


def each_encoder(name, kind, target, encoders):
    return {
        f"{name}_{encoder}": Pickled(kind, target, 400, {"effort": effort, "encoder": encoder})
        for encoder in encoders
        for effort in ["quick" if encoder == "network" else "instant"]
    }


def variables(columns, **parameters):
    return Pickled(
        dimscan.EffectiveVariables, None, 400, {"effort": "instant"} | parameters, columns
    )


ENCODERS = ("network", "linear", "columns")
RELEASES = {
    "51fe2b1": Release(
        {
            "fit": (dimscan.fit, QUICK | TRANSFORMS),
            # With every tolerance in view, some ranks go to a network and its residual.
            "fit_all_tolerances": (
                dimscan.fit,
                {"effort": "quick", "columns": [*"abcde", "y1", "y2", "y3", "rain"]},
            ),
            "scan": (dimscan.scan, SCAN),
            "regression": (dimscan.fit, QUICK | {"target": TARGETS}),
            "classification": (dimscan.fit, QUICK | {"target": "zone", "encoder": "linear"}),
            "regression_scan": (dimscan.scan, SCAN | {"target": TARGETS}),
        },
        {
            "variables": Pickled(dimscan.EffectiveVariables),
            "regressor": Pickled(dimscan.EffectiveRegressor, TARGETS),
            "classifier": Pickled(dimscan.EffectiveClassifier, "zone"),
            # Of so few rows, the model is linear.
            "variables_pca": Pickled(dimscan.EffectiveVariables, None, 60),
            "classifier_linear": Pickled(dimscan.EffectiveClassifier, "side", 100),
        },
    ),
    "894beb7": Release(
        {
            "fit": (dimscan.fit, QUICK | TRANSFORMS),
            "raised": (dimscan.fit, INSTANT | {"effort": "quick"}),  # after the instant effort
            "scan": (dimscan.scan, SCAN),
            "regression": (dimscan.fit, QUICK | {"target": TARGETS, "columns": NUMBERS}),
            "classification": (dimscan.fit, INSTANT | {"target": "zone"}),
            "categories": (dimscan.fit, INSTANT | {"columns": MIXED, "categories": MIXED[3:]}),
            "counts": (dimscan.fit, INSTANT | {"columns": TAXA, "counts": True, "dispersion": 0.1}),
            "holes": (dimscan.fit, INSTANT | {"columns": GAPPY, "missing": "keep"}),
            # It took -9999 for a number, kept a wild row, and left out the incomplete ones.
            "faults": (dimscan.fit, INSTANT | {"columns": ["a_coded", "b_gappy", "c_wild", "d"]}),
        },
        {
            **each_encoder("variables", dimscan.EffectiveVariables, None, (*ENCODERS, "pca")),
            **each_encoder("regressor", dimscan.EffectiveRegressor, TARGETS, ENCODERS),
            **each_encoder("classifier", dimscan.EffectiveClassifier, "zone", ENCODERS),
            "variables_categories": variables(MIXED, tolerance=0.1, categories="auto"),
            "variables_counts": variables(TAXA, tolerance="auto", counts=True),
            "variables_dispersed": variables(TAXA, tolerance="auto", counts=True, dispersion=0.1),
            "variables_holes": variables(GAPPY, missing="keep"),
            "variables_unsplit": variables(NUMBERS)._replace(rows=15),
        },
    ),
}


def generated(rows=900):
    """A curved sheet of two variables, with an identifier, a constant, an angle and targets."""
    rng = np.random.default_rng(7)
    u, v = rng.uniform(-1, 1, (2, rows))
    curved = {"a": u, "b": np.sin(2 * v), "c": u * v, "d": np.cos(2 * u), "e": v**2 + u / 2}
    curved |= {"y1": np.sin(2 * u), "y2": np.cos(3 * u), "y3": u**2 + v / 3}
    table = pd.DataFrame(curved) + rng.normal(0, 0.01, (rows, len(curved)))
    table = table.assign(rain=50 * np.exp(u + v), aspect=(350 + 80 * v) % 360, level=3.0).round(4)
    zones = np.searchsorted([0.55, 0.9], np.hypot(u, v))
    table = table.assign(
        site=[f"s{number:03d}" for number in range(rows)],
        zone=np.array(["core", "edge", "far"])[zones],
        side=np.where(u + rng.normal(0, 0.3, rows) > 0, "east", "west"),
    )
    shares = np.exp(np.column_stack([u, v]) @ rng.normal(size=(2, len(TAXA))))
    table[TAXA] = rng.poisson(rng.uniform(20, 200, (rows, 1)) * shares)
    return table.assign(
        a_coded=table.a.mask(table.index % 50 == 3, -9999),
        b_gappy=table.b.mask(table.index % 5 == 1),
        c_wild=table.c.mask(table.index == 7, 812.5),
    )


def table_in(folder):
    return pd.read_parquet(folder / "table.parquet")


def numbers(frame):
    return frame.select_dtypes("number").to_numpy(np.float64)


def labels(frame):
    """Each cell of text, as a number that depends on nothing else."""
    texts = frame.select_dtypes(exclude="number").map(str)
    return texts.map(lambda text: sum(text.encode())).to_numpy(np.float64)


def kinds_in(run):
    """By the prefix of their keys: what `encode` is asked for, and at which ranks."""
    summary, curves = run.summary, run.summary["curves"]
    kinds = {"z": ({}, range(1, len(curves["best"])))}
    if summary["chosen"].get("nested"):
        kinds["n"] = {"nested": True}, (1, 2)
    if "columns" in curves:
        kinds |= {kind: ({"encoder": kind}, (1, 2)) for kind in ("columns", "linear")}
        kinds |= {} if "task" in summary else {"pca": ({"encoder": "pca"}, (2,))}
    return kinds


def run_outputs(run, table):
    """Codes, decoded rows, predictions and explanations, of every kind of variable."""
    found, rows = {}, table[run.summary["input_features"]][:NEW_ROWS]
    for prefix, (which, ranks) in kinds_in(run).items():
        for rank in ranks:
            key, codes = f"{prefix}{rank}", run.encode(rows, rank=rank, **which)
            found[f"{key}/codes"] = numbers(codes)
            found[f"{key}/decoded"] = numbers(decoded := run.decode(codes))
            if run.summary["transforms"].get("categories"):
                found[f"{key}/levels"] = labels(decoded)
            if "task" in run.summary and prefix != "n":
                found[f"{key}/predicted"] = numbers(run.predict(rows, rank=rank, **which))
            if rank <= (3 if prefix in "zn" else 1):
                explained = run.explain(rank=rank, **which)
                for name in ("variables", "shares", "features", "couplings", "influence"):
                    if (each := getattr(explained, name)) is not None:
                        found[f"{key}/{name}"] = numbers(each.sort_index())
    if "columns" in run.summary["curves"]:  # the first release had none of these
        found["novelty"] = run.encode(rows, rank=1, novelty=True)["novelty"].to_numpy(np.float64)
        found |= {"filled": numbers(run.impute(rows))} if run.summary["holes"] else {}
    return found


def estimator_outputs(estimator, table, novelty):
    rows = table[list(estimator.feature_names_in_)][:NEW_ROWS]
    found = {"codes": estimator.transform(rows), "error": np.array(estimator.error_)}
    if novelty and estimator.summary_:
        found["novelty"] = estimator.novelty(rows)["novelty"].to_numpy()
    if hasattr(estimator, "predict_proba"):
        return found | {"probabilities": estimator.predict_proba(rows)}
    if hasattr(estimator, "predict"):
        return found | {"predicted": estimator.predict(rows)}
    decoded = pd.DataFrame(estimator.inverse_transform(found["codes"]))
    return found | {"decoded": np.hstack([numbers(decoded), labels(decoded)])}


class StopAt(dimscan.Progress):
    """Ctrl-C, once a network is stored."""

    def __init__(self, folder):
        self.folder = folder

    def update(self, done, detail):
        if any(self.folder.glob("fits/network*.safetensors")):
            raise KeyboardInterrupt


def store(folder):
    folder.mkdir(parents=True)
    generated(600).to_parquet(folder / "table.parquet")
    table, expected, (runs, estimators) = table_in(folder), {}, RELEASES[folder.name]

    first = dimscan.fit(table, folder / "raised", report=False, **INSTANT)
    for suffix in ("parquet", "csv"):
        codes = first.encode(table[NUMBERS][:NEW_ROWS], folder / f"superseded.{suffix}", rank=2)
    expected["superseded"] = {"decoded": numbers(first.decode(codes))}

    for name, (verb, options) in runs.items():
        run = verb(table, folder / name, report=False, **options)
        expected[name] = run_outputs(run, table)
        rows = table[["site", *run.summary["input_features"]]][:NEW_ROWS]
        for rank in {1, len(run.summary["curves"]["best"]) - 1}:
            run.encode_to(rows, folder / f"codes_{name}_{rank}.parquet", rank=rank)
        for suffix in ("csv", "xlsx", "npy") if name == "fit" else ():
            run.encode_to(rows, folder / f"codes_{name}_2.{suffix}", rank=2)

    stop = StopAt(folder / "unfinished")
    with suppress(KeyboardInterrupt):
        dimscan.fit(table, stop.folder, workers=1, progress=stop, report=False, **runs["fit"][1])
    assert dimscan.load(stop.folder).summary["unfinished"]
    for shard in SHARDS:
        dimscan.scan(table, folder / f"shard{shard[0]}", shard=shard, **SCAN)

    for name, (kind, target, rows, parameters, columns) in estimators.items():
        own = table[:rows]
        estimator = kind(**parameters).fit(own[columns], target and own[target])
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator))
        expected[name] = estimator_outputs(estimator, table, novelty=True)
    for name, arrays in expected.items():
        np.savez_compressed(folder / f"{name}.expected.npz", **arrays)
    for lock in folder.rglob(".dimscan-lock"):
        lock.unlink()


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    store(Path(sys.argv[1]))
