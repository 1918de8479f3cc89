"""How often the intervals hold the truth, on generated data.

One fit is judged on many fresh test sets, drawn from a pool whose own curve is the truth.
`few_rows.py` repeats whole fits.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

import dimscan
from benchmarks.common.tables import parser_for, write_table
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.intervals import margins

POOL, GROUP_ROWS, DRAWS = 20_000, 10, 1000
RANKS = range(1, 9)


def groups_of_rows(rng: np.random.Generator, groups: int, unevenness: float) -> FloatArray:
    """(groups, rows, features) on a manifold of 3. A group has one place and one noise level."""
    shape = np.random.default_rng(0)
    frequencies, phases = 1.5 * shape.normal(size=(3, 20)), shape.uniform(0, 2 * np.pi, 20)
    hidden = rng.uniform(-1, 1, (groups, 1, 3)) + 0.03 * rng.normal(size=(groups, GROUP_ROWS, 3))
    level = 0.02 * rng.lognormal(0, unevenness, (groups, 1, 1))
    noise = level * rng.normal(size=(groups, GROUP_ROWS, 20))
    return np.asarray(np.sin(hidden @ frequencies + phases) + noise)


def errors_of(run: dimscan.Run, values: FloatArray) -> FloatArray:
    """(groups, rows, ranks from 0): squared errors, scaled."""
    basis, rows = load_file(run.path / "basis.safetensors"), values.reshape(-1, values.shape[-1])
    rebuilt = [basis["mean"], *(run.decode(run.encode(rows, rank=k)).to_numpy() for k in RANKS)]
    errors = [np.sum(((rows - each) / basis["scale"]) ** 2, axis=1) for each in rebuilt]
    return np.stack(errors, axis=1).reshape(*values.shape[:2], -1)


def curve_of(errors: FloatArray) -> FloatArray:
    totals = errors.reshape(-1, errors.shape[-1]).sum(axis=0)
    return np.asarray(totals[1:] / totals[0])


def scored(low: FloatArray, high: FloatArray, truth: FloatArray) -> dict[str, str]:
    """Each is (draws, ranks from 1). Counts are judged at 200 tolerances along the true curve."""
    tolerances = np.geomspace(truth[:, -1].mean(), truth[:, 0].mean(), 200)[:, None, None]
    least, most, true = (
        np.sum(np.minimum.accumulate(curves, axis=1) > tolerances, axis=2)
        for curves in (low, high, truth)
    )
    on_curve, on_count = (low <= truth) & (truth <= high), (least <= true) & (true <= most)
    return {
        "curve": f"{on_curve.mean():.3f}",
        "worst rank": f"{on_curve.mean(axis=0).min():.3f}",
        "count": f"{on_count.mean():.3f}",
        "worst tolerance": f"{on_count.mean(axis=1).min():.3f}",
    }


def fresh_test_sets(pool: FloatArray, units: int, as_rows: bool = False) -> dict[str, str]:
    """`as_rows` is the control: it resamples a group's rows as though they were independent."""
    rng, edges = np.random.default_rng(units), []
    for seed in range(DRAWS):
        drawn = pool[rng.integers(len(pool), size=units)]
        factors = margins(np.vstack(list(drawn)) if as_rows else drawn.sum(axis=1), seed)[1:]
        edges.append(curve_of(drawn) * [1 / factors, factors])
    low, high = np.stack(edges, axis=1)
    return scored(low, high, np.tile(curve_of(pool), (DRAWS, 1)))


def cases(work: Path) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(1)
    run = dimscan.fit(groups_of_rows(rng, 20_000, 0.3)[:, 0], work, effort="quick")
    mild, heavy = (errors_of(run, groups_of_rows(rng, POOL, each)) for each in (0.3, 1.0))
    for units in (30, 300):
        yield {"data": "independent rows", "units": units, **fresh_test_sets(mild[:, :1], units)}
    for units in (3, 6, 30, 200):
        yield {"data": "groups", "units": units, **fresh_test_sets(mild, units)}
    yield {"data": "groups, resampled as rows", "units": 30, **fresh_test_sets(mild, 30, True)}
    for units in (30, 200):
        yield {"data": "groups with heavy tails", "units": units, **fresh_test_sets(heavy, units)}


def main() -> None:
    options = parser_for(__file__, __doc__).parse_args()
    warnings.simplefilter("ignore", UserWarning)

    rows = []
    for row in cases(options.work):
        print(*row.values(), sep="\t", flush=True)
        rows.append(row)
    write_table(options.table, rows)


if __name__ == "__main__":
    main()
