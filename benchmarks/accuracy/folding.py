"""The signs of a space-filling code, at each control's true dimension and at one fewer.

It reads the runs that controls.py leaves, and trains nothing. A control without a run keeps its
rows of the table.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import dimscan
from benchmarks.common.tables import parser_for, read_table, write_table
from dimscan.core.hidden import HiddenErrors, in_folds
from dimscan.core.method import loaded
from dimscan.methods.registry import METHODS
from dimscan.numerics.rows import Rows
from dimscan.store.folder import RunFolder

DIMENSIONS = {
    "gaussian-rank-5": 5,
    "uniform-rank-5": 5,
    **{f"{kind}-rank-5": 5 for kind in ("lognormal", "pareto", "student", "zero-inflated")},
    "manifold-2": 2,
    "manifold-3": 3,
    "manifold-5": 5,
    "swiss-roll": 2,
}


def hidden_over_whole(run: dimscan.Run, name: str, rank: int) -> float:
    """That model's error on hidden cells over its error on whole rows, on some test rows."""
    folder = RunFolder(run.path)
    basis, excerpt = folder.read_basis(), folder.read_excerpt()
    values = excerpt.values[excerpt.tested]
    model = loaded(folder.read_model(name), basis, METHODS.values())
    rows = Rows(values, np.full(len(values), 1 / len(values)))
    hidden = in_folds(rows, basis.scaler.owners, False, np.random.default_rng(0))
    errors = HiddenErrors(hidden, np.zeros(len(values), int), basis.any_filler.gaussian)
    missed = values - model.decode(model.encode(values, rank))
    share = errors.of_model(model, rank)[0] / errors.of_components[0, 0]
    return float(share * np.sum(values**2) / np.sum(missed**2))


def measure(run: dimscan.Run, rank: int) -> Iterator[dict[str, object]]:
    """Of each curved model of this rank, rejected or not, if it beats PCA on validation rows."""
    models = run.observables.sel(kept=rank)
    pca, whole = models.sel(model="pca"), run.observables.distortion.sel(model="pca", kept=0)
    own = (models["rank"] == rank) & models.family.isin(["network", "projected", "linear_encoder"])
    for name in models.model.values[
        own & (models.validation_distortion < pca.validation_distortion)
    ]:
        model = models.sel(model=name)
        yield {
            "model": name,
            "error": f"{float(model.distortion / whole):.3g}",
            **{sign: f"{float(model[sign]):.3f}" for sign in ("torn", "kept_gain")},
            "hidden_over_whole": f"{hidden_over_whole(run, name, rank):.3g}",
            "rejected": bool(model.rejected),
        }


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.set_defaults(work=Path("runs", "controls"))
    options, rows = parser.parse_args(), []
    for name, dimension in DIMENSIONS.items():
        if not (folder := options.work / f"{name}-standard").exists():
            rows += [row for row in read_table(options.table) if row["data"] == name]
            continue
        run = dimscan.load(folder)
        for rank in (dimension, dimension - 1):
            for found in measure(run, rank):
                rows.append({"data": name, "dimension": dimension, "rank": rank, **found})
                print(*rows[-1].values())
    write_table(options.table, rows)


if __name__ == "__main__":
    main()
