"""`fit --target` beside cross-validated PLS on Tecator, and beside logistic regression on digits.

Every model predicts the same five folds, and learns from the other four alone. Tecator is looked
for in $DIMSCAN_DATA, and left out if it is not there. Finished runs are resumed.
"""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold

import dimscan
from benchmarks.common.tables import parser_for, write_table
from dimscan.settings import Encoder, Scale

FOLDS, INNER_FOLDS, MOST_COMPONENTS = 5, 10, 30
ENCODERS: tuple[Encoder, ...] = ("network", "linear")


class Problem(NamedTuple):
    name: str
    features: pd.DataFrame
    targets: pd.DataFrame
    scale: Scale
    ranks: tuple[int, ...]  # to report at

    @property
    def has_classes(self) -> bool:
        return len(self.targets.columns) == 1


def problems() -> Iterator[Problem]:
    if (path := Path(os.environ.get("DIMSCAN_DATA", "."), "tecator_meats.csv")).exists():
        table = pd.read_csv(path)
        yield Problem("tecator", table.iloc[:, :100], table.iloc[:, 100:], "standard", (1, 2, 3))
    digits = load_digits(as_frame=True)
    yield Problem("digits", digits.data, digits.target.to_frame(), "center", (1, 2, 3, 4, 6, 9))


def folds(problem: Problem, rows: Any, count: int) -> list[Any]:
    """Among these rows. Repeated spectra stay together."""
    features, targets = problem.features.iloc[rows], problem.targets.iloc[rows]
    if problem.has_classes:
        return list(StratifiedKFold(count, shuffle=True, random_state=0).split(features, targets))
    twins = np.unique(features, axis=0, return_inverse=True)[1]
    return list(GroupKFold(count, shuffle=True, random_state=0).split(features, groups=twins))


def peer(problem: Problem, known: Any, new: Any) -> tuple[str, int, Any]:
    """Its name, its number of variables, and its predictions. It is refitted on all known rows."""
    features, targets = problem.features.to_numpy(), problem.targets.to_numpy()[known]
    inner = folds(problem, known, INNER_FOLDS)
    if problem.has_classes:
        grid = {"C": np.geomspace(1e-4, 10, 11)}
        search = GridSearchCV(
            LogisticRegression(max_iter=2000), grid, cv=inner, scoring="neg_log_loss"
        )
        search.fit(features[known], targets[:, 0])
        return "logistic regression", len(search.classes_) - 1, search.predict_proba(features[new])
    sizes = {"n_components": range(1, MOST_COMPONENTS + 1)}
    search = GridSearchCV(PLSRegression(), sizes, cv=inner, scoring="r2").fit(
        features[known], targets
    )
    return "PLS", search.best_params_["n_components"], search.predict(features[new])


def ours(problem: Problem, known: Any, new: Any, work: Path) -> Iterator[tuple[str, int, Any]]:
    """The same, at each rank and at the one that validation rows chose."""
    table, names = problem.features.join(problem.targets), list(problem.targets)
    for encoder in ENCODERS:
        run = dimscan.fit(
            table.iloc[known],
            work / encoder,
            target=names,
            test=table.iloc[new],
            encoder=encoder,
            scale=problem.scale,
        )
        ranks = {f"rank {rank}": rank for rank in problem.ranks}
        for label, rank in (ranks | {"chosen": run.summary["task"]["reference_rank"]}).items():
            predicted = run.predict(problem.features.iloc[new], rank=rank).to_numpy(np.float64)
            yield f"{encoder} encoder, {label}", rank, predicted[:, int(problem.has_classes) :]


def scored(problem: Problem, predicted: Any) -> dict[str, float]:
    """Over all rows, each predicted once."""
    if problem.has_classes:
        labels = problem.targets.iloc[:, 0]
        accuracy = np.mean(predicted.argmax(axis=1) == labels)
        return {"accuracy": accuracy, "cross-entropy": log_loss(labels, predicted)}
    errors = ((problem.targets - predicted) ** 2).mean()
    r2 = np.mean(1 - errors / problem.targets.var(ddof=0))
    return {"mean R2": r2} | {f"RMSE {name}": np.sqrt(error) for name, error in errors.items()}


def main() -> None:
    options = parser_for(__file__, __doc__).parse_args()
    warnings.simplefilter("ignore", UserWarning)
    rows: list[dict[str, Any]] = []
    for problem in problems():
        splits = folds(problem, slice(None), FOLDS)
        counts, parts = defaultdict(list), defaultdict(list)
        for number, (known, new) in enumerate(splits, 1):
            work = options.work / f"{problem.name}-{number}"
            for model, count, predicted in (
                peer(problem, known, new),
                *ours(problem, known, new, work),
            ):
                counts[model].append(count)
                parts[model].append(predicted)
        order = np.argsort(np.concatenate([new for _, new in splits]))
        for model, predictions in parts.items():
            scores = scored(problem, np.vstack(predictions)[order])
            each = {
                "data": problem.name,
                "model": model,
                "variables": " ".join(map(str, counts[model])),
            }
            rows += [each | {"measure": name, "value": f"{v:.4g}"} for name, v in scores.items()]
            print(*each.values(), *(f"{name} {v:.4g}" for name, v in scores.items()), flush=True)
        write_table(options.table, rows)


if __name__ == "__main__":
    main()
