"""The signs of a space-filling code, at each control's true dimension and at one fewer.

It reads the runs that controls.py leaves, and trains nothing.
"""

from pathlib import Path

import numpy as np
from common import parser_for, write_table

import dimscan

DIMENSIONS = {
    "gaussian-rank-5": 5,
    "uniform-rank-5": 5,
    "manifold-2": 2,
    "manifold-3": 3,
    "manifold-5": 5,
    "swiss-roll": 2,
}


def measure(run: dimscan.Run, rank: int) -> dict[str, object] | None:
    """Of the best network at this rank, rejected or not, if it beats PCA on validation rows."""
    models = run.observables.sel(kept=rank)
    pca = models.sel(model="pca")
    serving = models["rank"].isin([0, rank])  # 0 is an ordered model, which serves all
    ahead = serving & (models.validation_distortion < pca.validation_distortion)
    if not ahead.any():
        return None
    own = models.isel(model=ahead.values)
    best = own.isel(model=int(np.argmin(own.validation_distortion.values)))
    rises = [float(each.perturbed_distortion - each.distortion) for each in (best, pca)]
    error = best.distortion / run.observables.distortion.sel(model="pca", kept=0)
    return {
        "error": f"{float(error):.3g}",
        **{sign: f"{float(best[sign]):.3f}" for sign in ("torn", "kept_gain")},
        "rejected": bool(best.rejected),
        "rise_over_pca": f"{rises[0] / rises[1]:.3g}",
        "delivered_error": f"{run.summary['curves']['best'][rank]:.3g}",
    }


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.set_defaults(work=Path("runs", "controls"))
    options, rows = parser.parse_args(), []
    for name, dimension in DIMENSIONS.items():
        run = dimscan.load(options.work / f"{name}-standard")
        for rank in (dimension, dimension - 1):
            if found := measure(run, rank):
                rows.append({"data": name, "dimension": dimension, "rank": rank, **found})
                print(*rows[-1].values())
    write_table(options.table, rows)


if __name__ == "__main__":
    main()
