"""Whether a count and its error hold on new rows, when the rows are few.

`promises` fits generated tables, and compares each reported error with that on fresh rows. `seeds`
counts the variables of four small real tables at ten seeds. `components` compares PCA's variables
of a sea-surface field with those of xeofs. `spectra` predicts from raw spectra, beside tuned PLS.
A step whose data are not in $DIMSCAN_DATA is left out.
"""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn import datasets
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, GroupKFold

import dimscan
from benchmarks.common.tables import Row, run_steps
from dimscan.numerics.arrays import FloatArray, IntArray

DATA = Path(os.environ.get("DIMSCAN_DATA", "."))
KINDS = ("straight", "curved", "skewed", "noisy", "grouped")
TABLES, FRESH_ROWS, GROUP_ROWS = 200, 10_000, 5
TOLERANCES = (0.01, 0.05, 0.2, 0.5)
SEEDS, OUTER_REPEATS = range(10), range(4)


def population(kind: str, rng: np.random.Generator) -> Callable[[int], tuple[FloatArray, IntArray]]:
    """What draws so many rows, each with its group."""
    hidden, features = int(rng.integers(1, 5)), int(rng.integers(8, 41))
    mixing, phases = rng.normal(size=(hidden, features)), rng.uniform(0, 2 * np.pi, features)
    noise = rng.uniform(0.2, 0.6) if kind == "noisy" else 10 ** rng.uniform(-2, -1)
    is_curved = kind == "curved" or (kind in ("noisy", "grouped") and rng.random() < 0.5)

    def draw(rows: int) -> tuple[FloatArray, IntArray]:
        groups = np.arange(rows) // (GROUP_ROWS if kind == "grouped" else 1)
        sources = rng.uniform(-1.7, 1.7, (rows, hidden))
        sources = rng.lognormal(0, 1, sources.shape) if kind == "skewed" else sources
        errors = rng.normal(size=(rows, features))
        if kind == "grouped":  # a group shares its place, and most of its noise
            sources = sources[groups] + 0.05 * rng.normal(size=sources.shape)
            errors = errors[groups] + 0.3 * rng.normal(size=errors.shape)
        values = sources @ mixing / np.sqrt(hidden)
        return (np.sin(values + phases) if is_curved else values) + noise * errors, groups

    return draw


def fitted(seed: int) -> tuple[str, int, Any, FloatArray]:
    """A table's kind and size, a model that needs under half of its columns, and fresh rows."""
    kind, rng = KINDS[seed % len(KINDS)], np.random.default_rng(seed)
    rows, draw = round(50 * 100 ** rng.random()), population(kind, rng)
    values, groups = draw(rows)
    for tolerance in TOLERANCES[(kind == "noisy") + rng.integers(2) :]:
        model = dimscan.EffectiveVariables(tolerance, random_state=seed, outliers="keep")
        model.fit(values, groups=groups if kind == "grouped" else None)
        if 2 * model.n_components_ < values.shape[1]:
            break
    return kind, rows, model, draw(FRESH_ROWS)[0]


def promises() -> Iterator[Row]:
    found = []
    for kind, rows, model, fresh in map(fitted, range(TABLES)):
        band, error = model.summary_["intervals"]["curves"]["best"], 1 - model.score(fresh)
        low, high = (band[edge][model.n_components_] for edge in ("low", "high"))
        size = "up to 2,000 rows" if rows <= 2000 else "over 2,000 rows"
        found.append((kind, size, low <= error <= high, error / model.error_, high / low))
    table = pd.DataFrame(found, columns=["kind", "size", "held", "ratio", "width"])
    for case, own in [("all", table), *table.groupby("kind"), *table.groupby("size")]:
        yield str(case), "tables", len(own)
        yield str(case), "fresh error is in the interval", own.held.sum()
        yield str(case), "fresh error is over twice the promise", (own.ratio > 2).sum()
        yield str(case), "median of fresh error over promise", f"{own.ratio.median():.2f}"
        yield str(case), "median of high edge over low edge", f"{own.width.median():.2f}"


def seeds() -> Iterator[Row]:
    names = ("iris", "wine", "breast_cancer")
    tables = {name: getattr(datasets, f"load_{name}")().data for name in names}
    if (path := DATA / "tecator_meats.csv").exists():
        tables["tecator"] = pd.read_csv(path).iloc[:, :100]
    for name, table in tables.items():
        for tolerance in (0.05, 0.01):
            models = (dimscan.EffectiveVariables(tolerance, random_state=seed) for seed in SEEDS)
            counts = Counter(each.fit(table).n_components_ for each in models).most_common()
            said = ", ".join(f"{count} in {times}" for count, times in counts)
            yield name, f"count at {tolerance:.0%}", said


def components() -> Iterator[Row]:
    if not (path := DATA / "sst_ndjfm_anom.nc").exists():
        return
    import xeofs  # type: ignore[import-not-found]

    for case, weight in (("cells count alike", []), ("cells count by area", ["area"])):
        with tempfile.TemporaryDirectory() as folder:
            run = dimscan.fit(
                path, folder, sample_dims="time", scale="center", column_weight=weight
            )
            own = run.encode(path, rank=6, encoder="pca").filter(like="pc").to_numpy()
        peer = xeofs.single.EOF(n_modes=6, use_coslat=bool(weight), solver="full")
        theirs = peer.fit(xr.load_dataset(path).sst, dim="time").scores().to_numpy()
        least = np.abs(np.diag(np.corrcoef(own.T, theirs), 6)).min()
        yield case, "least |r| of six components", f"{least:.6f}"


def spectra() -> Iterator[Row]:
    """Each target alone, in repeated five-fold cross-validation. Twin spectra stay together."""
    for name, targets in (
        ("files/peach_spectra_brix.csv", ["Brix"]),
        ("tecator_meats.csv", ["water", "fat", "protein"]),
    ):
        if not (DATA / name).exists():
            continue
        table = pd.read_csv(DATA / name)
        values = table.drop(columns=targets).to_numpy()
        twins = np.unique(values, axis=0, return_inverse=True)[1]
        for target in targets:
            own, theirs = _rmse(values, table[target].to_numpy(), twins)
            yield target, "RMSE of dimscan", f"{own:.3f}"
            yield target, "RMSE of PLS", f"{theirs:.3f}"


def _rmse(values: FloatArray, target: FloatArray, twins: IntArray) -> FloatArray:
    misses = []
    for seed in OUTER_REPEATS:
        for known, new in GroupKFold(5, shuffle=True, random_state=seed).split(values, None, twins):
            own = dimscan.EffectiveRegressor(random_state=seed).fit(values[known], target[known])
            peer = GridSearchCV(
                PLSRegression(),
                {"n_components": range(1, 26)},
                cv=GroupKFold(5, shuffle=True, random_state=seed),
                scoring="neg_mean_squared_error",
            ).fit(values[known], target[known], groups=twins[known])
            misses.append([each.predict(values[new]) - target[new] for each in (own, peer)])
    return np.asarray(np.sqrt(np.mean(np.hstack(misses) ** 2, axis=1)))


STEPS = {each.__name__: each for each in (promises, seeds, components, spectra)}


if __name__ == "__main__":
    run_steps(__file__, __doc__, STEPS)
