"""How each kind of variable holds up when South America is 4 °C warmer, and novelty beside MESS.

The model is `fit --effort quick` on WorldClim within the continent's bounds. Errors are means over
all its cells, by area, as shares of the test rows' variance. Each kind has its count at 1%.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import dimscan
from benchmarks.common import climate
from benchmarks.common.tables import parser_for, write_table
from dimscan.intake.read import read
from dimscan.numerics.arrays import FloatArray
from dimscan.read_options import ReadOptions
from dimscan.settings import VariableKind

BOUNDS = (-82.0, -56.0, -34.0, 13.0)
TEMPERATURES = [f"wc2.1_10m_bio_{number}" for number in (1, 5, 6, 8, 9, 10, 11)]
KINDS: dict[str, VariableKind | None] = {
    "pca": "pca",
    "columns": "columns",
    "linear_encoder": "linear",
    "best": None,
}
SEEDS = (0, 1, 2)


class Quiet(dimscan.Progress):
    def warning(self, message: str) -> None:
        pass


def mess(reference: FloatArray, new: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each row's least similarity (Elith, Kearney and Phillips 2010), and its column."""
    ranked = np.sort(reference, axis=0)
    below = np.column_stack([np.searchsorted(*pair) for pair in zip(ranked.T, new.T, strict=True)])
    share, (low, high) = below / len(ranked), ranked[[0, -1]]
    margin = np.minimum(new - low, high - new) / (high - low)
    similarity = 100 * np.where(margin < 0, margin, 2 * np.minimum(share, 1 - share))
    return similarity.min(axis=1), similarity.argmin(axis=1)


def curved_rank(run: dimscan.Run) -> int:
    """The nearest to the count at 1% whose best model has a curved encoder."""
    models, wanted = run.summary["chosen"]["best"], run.effective_dimension("1%") or 1
    ranks = [rank for rank, name in enumerate(models) if not name.startswith(("pca", "weights"))]
    return min(ranks, key=lambda rank: (abs(rank - wanted), -rank))


def measure(folder: Path, seed: int) -> list[dict[str, object]]:
    cells = read(climate.layers(), ReadOptions(bounds=BOUNDS))
    today = pd.DataFrame(cells.values, columns=cells.features)
    warmer = today + 4.0 * today.columns.isin(TEMPERATURES)
    # Every value is one that the continent has today, but rain no longer goes with its climate.
    rain = [name for name in today if int(name.rpartition("_")[2]) > 11]
    mixed = today.assign(**today[rain].sample(frac=1, random_state=seed).reset_index(drop=True))
    run = dimscan.fit(
        climate.layers(), folder, bounds=BOUNDS, effort="quick", seed=seed, progress=Quiet()
    )

    def mean(values: ArrayLike) -> str:
        return f"{np.average(np.asarray(values, float), weights=cells.areas):.4f}"

    lines: list[dict[str, object]] = []
    for name, frame in {"today": today, "warmer": warmer, "mixed": mixed}.items():
        found = run.encode(frame, rank=1, novelty=True, progress=Quiet())
        similarity, least = mess(today.to_numpy(), frame.to_numpy())
        outside, novel = similarity < 0, found.novelty.to_numpy() > 1
        same = found.most_novel.to_numpy() == today.columns[least.astype(int)]
        line: dict[str, object] = {"seed": seed, "climate": name}
        line |= {"mess_below_0": mean(outside), "novelty_above_1": mean(novel)}
        line |= {"both": mean(outside & novel), "same_feature": mean(outside & novel & same)}
        for curve, kind in KINDS.items():
            rank = run.effective_dimension("1%", curve) if kind else curved_rank(run)
            codes = run.encode(frame, rank=rank, encoder=kind, errors=True, progress=Quiet())
            line[f"{curve}_rank"] = rank
            line[f"{curve}_held_out"] = f"{run.summary['curves'][curve][rank]:.4f}"
            line[f"{curve}_error"] = mean(codes.reconstruction_error)
        lines.append(line)
    return lines


def main() -> None:
    options = parser_for(__file__, __doc__).parse_args()
    lines = [line for seed in SEEDS for line in measure(options.work / str(seed), seed)]
    write_table(options.table, lines)
    table = pd.read_csv(options.table)
    print(table.groupby("climate", sort=False).median().T)
    warmer = table[table.climate == "warmer"]
    for curve in KINDS:
        ratios = warmer[f"{curve}_error"] / warmer[f"{curve}_held_out"]
        print(f"{curve}, warmer error over the promised one, by seed:", *ratios.round(2))


if __name__ == "__main__":
    main()
