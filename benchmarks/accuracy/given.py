"""What is left beyond given columns.

`sheets` gives some true factors of planted sheets, or columns that have nothing to do with them.
`alanine` gives two dihedral angles. `batches` compares with harmonypy on real donors, and on
counts with a planted batch effect. `time` compares CPU seconds with those of a fit with nothing
given. All but `sheets` need $DIMSCAN_DATA.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import dimscan
from benchmarks.common.corpus import real_data
from benchmarks.common.tables import Row, run_steps
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray

SHEETS, SEEDS, RANK = range(1000, 1040), range(3), 10
BENDS: list[Callable[[FloatArray], FloatArray]] = [
    lambda u: u,
    lambda u: np.exp(5 * u),
    lambda u: -(u**3),
    lambda u: np.log(u + 1.001),
    lambda u: np.tanh(3 * u),
    lambda u: np.tan(1.5 * u),
]
LABELS = np.array(["A", "B", "C"])
ANGLES: dict[str, Any] = {"given": ["phi", "psi"], "periodic": {"phi": "radians", "psi": "radians"}}


def summary_of(table: Any, effort: Any = "instant", **options: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return dimscan.fit(table, folder, effort=effort, report=False, **options).summary


def sheet(seed: int) -> tuple[pd.DataFrame, int, list[str], list[str]]:
    """The table, its dimension, its columns of bent true factors, and its irrelevant ones."""
    rng, dimension = np.random.default_rng(seed), 2 + seed % 4
    rows, features = int(rng.choice([1000, 3000, 12_000])), int(rng.integers(15, 41))
    hidden, slopes = rng.uniform(-1, 1, (rows, dimension)), rng.normal(size=(dimension, features))
    slopes *= rng.uniform(1, 2, features) / np.linalg.norm(slopes, axis=0)
    values = np.sin(hidden @ slopes + rng.uniform(0, 2 * np.pi, features))
    table = pd.DataFrame(values + 0.02 * rng.normal(size=values.shape)).add_prefix("x")
    true = [f"true{number}" for number in range(rng.integers(1, dimension))]
    for name, factor in zip(true, hidden.T, strict=False):
        table[name] = BENDS[rng.integers(len(BENDS))](factor)
    table["other"], table["label"] = rng.normal(size=rows), rng.choice(list("abcd"), rows)
    return table, dimension, true, ["other", "label"]


def sheets(seeds: range = SHEETS) -> Iterator[Row]:
    found = []
    for seed in seeds:
        table, dimension, true, others = sheet(seed)
        fits = [
            summary_of(table, given=given, exclude=[n for n in (*true, *others) if n not in given])
            for given in ([], true, others)
        ]
        counts = {
            "signal count": [each["signal"]["count"] for each in fits],
            "count at 1%": [each["effective_dimension"][1]["best"] for each in fits],
        }
        for case, (alone, with_true, with_others) in counts.items():
            falls = None not in (alone, with_true) and alone - with_true == len(true)
            checks = {
                "is the dimension, with nothing given": alone == dimension,
                "is the dimension less the true columns": with_true == dimension - len(true),
                "falls by the number of true columns": falls,
                "is unchanged by irrelevant columns": with_others == alone,
            }
            found.append({"case": case} | checks)
    for case, sums in pd.DataFrame(found).groupby("case").sum().iterrows():
        yield from ((str(case), str(name), f"{n} of {len(seeds)}") for name, n in sums.items())


def alanine() -> Iterator[Row]:
    path, options = (
        real_data("studies/alanine_with_angles.csv"),
        {"scale": "center", "split": "rows"},
    )
    for effort in ("instant", "quick", "standard"):
        fits = [summary_of(path, effort, seed=seed, **ANGLES, **options) for seed in SEEDS]
        for name in ("best", "pca")[: 1 + (effort == "instant")]:
            errors = np.mean([each["curves"][name][:4] for each in fits], axis=0)
            case = effort if name == "best" else "partial PCA"
            yield from ((case, f"error at rank {k}", round(x, 4)) for k, x in enumerate(errors))


def components_of(counts: FloatArray, count: int) -> FloatArray:
    totals = counts.sum(axis=1, keepdims=True)
    logs = np.log1p(counts / totals * np.median(totals))
    return np.asarray(PCA(count, random_state=0).fit_transform(logs))


def with_batch_effect(counts: FloatArray, seed: int) -> tuple[FloatArray, IntArray, BoolArray]:
    """Each gene is thinned by a factor of the batch, and by another of the batch and the cell's
    cluster. One cluster is in the first batch alone."""
    kinds = KMeans(6, n_init=3, random_state=0).fit_predict(components_of(counts, RANK))
    batches = (rng := np.random.default_rng(seed)).integers(3, size=len(counts))
    batches[alone := kinds == rng.integers(6)] = 0
    genes = counts.shape[1]
    factors = np.exp(rng.normal(0, 0.3, (3, 1, genes)) + rng.normal(0, 0.15, (3, 6, genes)))
    kept = (factors / factors.max(axis=(0, 1)))[batches, kinds]
    return rng.binomial(counts.astype(int), kept).astype(float), batches, alone


def nearest(points: FloatArray, count: int) -> IntArray:
    return np.asarray(KDTree(points).query(points, count + 1)[1][:, 1:])


class Cells(NamedTuple):
    values: FloatArray  # that dimscan is given
    scores: FloatArray  # 30 principal components, of which harmonypy is given some
    batches: IntArray
    alone: BoolArray  # the kind that only one batch has
    removed: FloatArray | None = None  # the components of the counts that thinning took away

    def judged(self, codes: FloatArray) -> dict[str, float]:
        near, each = nearest(codes, 30), [self.batches == b for b in np.unique(self.batches)]
        simpson = np.sum([own[near].mean(axis=1) ** 2 for own in each], axis=0)

        def kept(truth: FloatArray) -> float:
            pairs = ((nearest(codes[own], 10), nearest(truth[own], 10)) for own in each)
            return float(np.mean([np.mean((a[:, None] == b[..., None]).any(2)) for a, b in pairs]))

        found = {"mixing": np.mean(1 / simpson[~self.alone]), "neighbours kept": kept(self.scores)}
        if self.removed is not None:
            found["neighbours in unseen counts kept"] = kept(self.removed)
            found["purity of the lone kind"] = self.alone[near[self.alone]].mean()
        return found


def batches(seeds: range = SEEDS) -> Iterator[Row]:
    import harmonypy

    donors = pd.read_csv(real_data("studies/pbmc_donors.csv"))
    scores, numbers = donors.iloc[:, 1:].to_numpy(), pd.factorize(donors["donor"])[0]
    counts, found = np.load(real_data("corpus/pbmc_umi.npz"))["X"].astype(float), []
    for seed in seeds:
        thinned, planted, alone = with_batch_effect(counts, 100 + seed)
        components, removed = (components_of(each, 30) for each in (thinned, counts - thinned))
        cases = {
            "donors": Cells(scores, scores, numbers, np.zeros(len(scores), bool)),
            "planted, as components": Cells(components, components, planted, alone, removed),
            "planted, as counts": Cells(thinned, components, planted, alone, removed),
        }
        for case, cells in cases.items():
            labels = pd.DataFrame({"batch": LABELS[cells.batches]})
            model = dimscan.EffectiveVariables(n_components=RANK, given="batch", scale="center")
            model.set_params(random_state=seed, counts=cells.values is thinned)
            table = pd.DataFrame(cells.values).add_prefix("x").join(labels)
            codes = {"dimscan": model.fit_transform(table), "untreated": cells.scores[:, :RANK]}
            for count in (RANK, 30):
                some = cells.scores[:, :count].copy()
                peer = harmonypy.run_harmony(
                    some, labels, "batch", random_state=seed, verbose=False
                )
                codes[f"harmonypy on {count} components"] = np.asarray(peer.Z_corr)[:, :RANK]
            found += [{"case": f"{case}: {name}"} | cells.judged(z) for name, z in codes.items()]
    for case, means in pd.DataFrame(found).groupby("case", sort=False).mean().iterrows():
        yield from ((case, name, round(mean, 3)) for name, mean in means.dropna().items())


def timed() -> Iterator[Row]:
    counts, planted, _ = with_batch_effect(np.load(real_data("corpus/pbmc_umi.npz"))["X"], 100)
    cells = pd.DataFrame(counts).add_prefix("x").assign(batch=LABELS[planted])
    pines = pd.DataFrame(np.load(real_data("corpus/indian_pines.npz"))["X"]).add_prefix("x")
    turbine = pd.DataFrame(np.load(real_data("corpus/gas_turbine.npz"))["X"]).add_prefix("x")
    cases: dict[str, tuple[Any, dict[str, Any], dict[str, Any]]] = {
        "alanine": (real_data("studies/alanine_with_angles.csv"), ANGLES, {"split": "rows"}),
        "donors": (real_data("studies/pbmc_donors.csv"), {"given": ["donor"]}, {"split": "rows"}),
        "counts": (cells, {"given": ["batch"]}, {"counts": True, "split": "rows"}),
        "Indian Pines, one band": (pines, {"given": ["x100"]}, {}),
        "gas turbine, three sensors": (turbine, {"given": ["x0", "x1", "x2"]}, {}),
        "500 of its rows": (turbine[::30], {"given": ["x0", "x1", "x2"]}, {}),
    }
    for case, (table, given, options) in cases.items():
        seconds = np.zeros((3, 2))
        for repeat, side in np.ndindex(seconds.shape):
            started = time.process_time()
            summary_of(table, **options, **(given if side else {"exclude": given["given"]}))
            seconds[repeat, side] = time.process_time() - started
        without, with_given = seconds.min(axis=0)
        yield case, "CPU time over that with nothing given", round(with_given / without, 2)


STEPS: dict[str, Callable[[], Iterator[Row]]] = {
    "sheets": sheets,
    "alanine": alanine,
    "batches": batches,
    "time": timed,
}

if __name__ == "__main__":
    run_steps(__file__, __doc__, STEPS)
