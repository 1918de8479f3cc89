"""What the variables are good for, beside PCA's and UMAP's at the same count. It needs umap-learn.

Every method learns from the same rows, and is judged on others.

neighbours: the share of a test row's 10 nearest training rows that stay its nearest.
k-means: the variance of the scaled test rows about their cluster's mean, for 10 clusters.
species: the mean AUC of boosted trees for 30 kinds of Swiss tree, on spatial blocks.
digits: the accuracy of 5 nearest neighbours. fat: the R² of a Gaussian process on meat spectra.
"""

import statistics
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from threadpoolctl import threadpool_limits
from umap import UMAP

import dimscan
from benchmarks.accuracy.corpus import scaled
from benchmarks.common import climate, corpus
from benchmarks.common.tables import parser_for, read_table, write_table
from benchmarks.peers.methods import by_variance_inflation
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.rows import Parts, weighted

RANKS, UMAP_RANKS, PREDICTING_RANKS = range(2, 9), (2, 5), (2, 4)
CLUSTERS, TESTED_ROWS, CLIMATE_ROWS = 10, 1000, (21_000, 4500, 4500)
SCALED: dict[str, Any] = {"scale": "center", "outliers": "keep", "nodata": "none"}

Codes = tuple[FloatArray, FloatArray]  # of the training rows and of the test rows
Line = dict[str, Any]


def variables(parts: Parts, ranks: Sequence[int], work: Path) -> Iterator[tuple[str, int, Codes]]:
    """Each method's, of rows that are already scaled."""
    train, validation, test = (rows.values for rows in parts)
    given = {"validation": validation, "test": test, "report": False, **SCALED}
    instant, quick = (dimscan.fit(train, work / e, effort=e, **given) for e in ("instant", "quick"))
    kinds: list[tuple[str, dimscan.Run, Any]] = [
        ("instant", instant, None),
        ("quick", quick, None),
        ("own columns", instant, "columns"),
    ]

    def both(encode: Callable[[FloatArray], Any]) -> Codes:
        return np.asarray(encode(train), float), np.asarray(encode(test), float)

    for rank in (each for each in ranks if each < train.shape[1]):
        yield "PCA", rank, both(PCA(rank, random_state=0).fit(train).transform)
        for name, run, kind in kinds:
            wanted = {"rank": rank, "encoder": kind, "force": True}
            yield name, rank, both(lambda x: run.encode(x, **wanted).filter(regex=r"^[zx]\d"))  # noqa: B023
        if rank in UMAP_RANKS or ranks == PREDICTING_RANKS:
            umap = UMAP(n_components=rank, random_state=0).fit(train)
            yield "UMAP", rank, (umap.embedding_.astype(float), umap.transform(test).astype(float))


def nearest(train: FloatArray, test: FloatArray) -> Any:
    step = 1 + len(test) // TESTED_ROWS
    return NearestNeighbors(n_neighbors=10).fit(train).kneighbors(test[::step])[1]


def geometry(work: Path) -> Iterator[Line]:
    sets = {name: scaled(data)[0] for name, data in corpus.of_numbers().items()}
    drawn = zip(climate.parts(), CLIMATE_ROWS, strict=True)
    sets["worldclim"] = Parts(*(rows.sample(n, np.random.default_rng(0)) for rows, n in drawn))
    for data, parts in sets.items():
        train, test = parts.train.values, parts.test.values
        true = nearest(train, test)
        for method, rank, codes in variables(parts, RANKS, work / data):
            line = {"data": data, "method": method, "rank": rank}
            kept = (true[:, :, None] == nearest(*codes)[:, None]).sum() / true.size
            yield {"use": "neighbours", **line, "value": kept}
            clusters = KMeans(CLUSTERS, n_init=4, random_state=0).fit(codes[0])
            means = pd.DataFrame(train).groupby(clusters.labels_).mean().to_numpy()
            lost = np.sum((test - means[clusters.predict(codes[1])]) ** 2) / np.sum(test**2)
            yield {"use": "k-means", **line, "value": lost}


def species(codes: Codes, known: Any, wanted: Any) -> float:
    def auc(column: int) -> float:
        trees = HistGradientBoostingClassifier(max_iter=40, max_depth=3, random_state=0)
        chances = trees.fit(codes[0], known[:, column]).predict_proba(codes[1])[:, 1]
        return float(roc_auc_score(wanted[:, column], chances))

    return statistics.mean(map(auc, np.flatnonzero(wanted.any(axis=0)).tolist()))


def digits(codes: Codes, known: Any, wanted: Any) -> float:
    return float(KNeighborsClassifier().fit(codes[0], known).score(codes[1], wanted))


def fat(codes: Codes, known: Any, wanted: Any) -> float:
    train, test = (each / codes[0].std(axis=0) for each in codes)
    kernel = 1.0 * RBF(np.ones(train.shape[1])) + WhiteKernel()
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    return float(process.fit(train, known).score(test, wanted))


def prediction(work: Path) -> Iterator[Line]:
    """In each of three folds. "with the target" is linear variables that were fitted to it."""
    trees = pd.read_csv(corpus.real_data("studies/swiss_trees.csv"))
    meats = pd.read_csv(corpus.real_data("tecator_meats.csv")).drop_duplicates()
    images, labels = load_digits(return_X_y=True)
    tasks: list[tuple[Any, ...]] = [
        (species, trees.loc[:, :"topo"], trees.filter(like="swi"), trees["blk"], "standard"),
        (digits, images, labels, np.arange(len(images)), "center"),
        (fat, meats.filter(like="x_"), meats["fat"], np.arange(len(meats)), "standard"),
    ]
    for score, X, y, groups, scale in tasks:
        y, found = np.asarray(y), []
        fifths = np.zeros(len(X), int)
        for fold, (_, rows) in enumerate(GroupKFold(5).split(X, groups=groups)):
            fifths[rows] = fold
        for fold in range(3):
            part = np.select([fifths == fold, fifths == fold + 1], [2, 1], 0)
            parts = scaled({"X": np.asarray(X), "part": part, "scale": scale})[0]
            train, test = parts.train.values, parts.test.values
            every = list(variables(parts, PREDICTING_RANKS, work / f"{score.__name__}{fold}"))
            known = np.vstack([train, parts.validation.values])
            order = by_variance_inflation(weighted(train))
            kind = dimscan.EffectiveClassifier if score is digits else dimscan.EffectiveRegressor
            for rank in PREDICTING_RANKS:
                every.append(("VIF", rank, (train[:, order[:rank]], test[:, order[:rank]])))
                model = kind(n_components=rank, **SCALED).fit(
                    known, np.concatenate([y[part == 0], y[part == 1]])
                )
                every.append(("with the target", rank, tuple(map(model.transform, (train, test)))))
            found += [(m, k, score(codes, y[part == 0], y[part == 2])) for m, k, codes in every]
        means = pd.DataFrame(found, columns=["method", "rank", "value"]).groupby(["method", "rank"])
        for line in means.mean().reset_index().to_dict("records"):
            yield {"use": "prediction", "data": score.__name__, **line}


def show(lines: pd.DataFrame) -> None:
    table = lines.astype({"rank": int, "value": float}).set_index(["use", "data", "rank", "method"])
    values = table["value"].unstack("method")
    for use in {"neighbours", "k-means"} & {*lines["use"]}:
        logs = np.log(values.loc[use].div(values.loc[use]["PCA"], axis=0)).dropna(axis=1, how="all")
        by_set = logs.groupby("data").mean()
        ratios = pd.concat([logs.groupby("rank").mean(), by_set, by_set.mean().to_frame("all").T])
        print(f"\n{use}, over PCA's\n{np.exp(ratios).round(2)}")
    if "prediction" in {*lines["use"]}:
        print(f"\n{values.loc['prediction'].round(3).to_string()}")


PARTS = {"geometry": geometry, "prediction": prediction}


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)  # the many small fits only wait for further threads
    for part in options.parts:
        new = [line | {"value": f"{line['value']:.4g}"} for line in PARTS[part](options.work)]
        uses = {line["use"] for line in new}
        write_table(
            options.table, [x for x in read_table(options.table) if x["use"] not in uses] + new
        )
    show(pd.DataFrame(read_table(options.table)))


if __name__ == "__main__":
    main()
