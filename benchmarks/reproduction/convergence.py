"""How near each protocol comes to the optimum, and whether that is what sets claim 6's floor."""

import numpy as np

from reproduction.cells import Table, small
from reproduction.results import Results
from reproduction.sweeps import DEPTHS, LINEAR, PROTOCOLS, SWEEPS

_FITS_A_DECADE = 5


def objectives(results: Results) -> Table:
    """The validation objective of `paper` over that of `fast`, as the median of each decade."""
    table = [["T down to", *(f"1e-{decade}" for decade in range(1, 7))]]
    for depth in (LINEAR, *DEPTHS):
        paper, fast = (results.coarse(p, depth).validation_objective.values for p in PROTOCOLS)
        ratios = np.nanmedian((paper / fast)[1:].reshape(-1, _FITS_A_DECADE), axis=1)
        table.append([f"Depth {depth}", *(f"{ratio:.2f}" for ratio in ratios)])
    return table


def floors(results: Results) -> Table:
    """The coldest fit of each protocol, and the trials that change how it is trained."""
    table = [["", "Updates", "Active", "Objective", "Training error", "Test error", "Gain / T"]]
    for depth in DEPTHS:
        for sweep in (each for each in SWEEPS if each.depth == depth):
            fit = results.of(sweep).isel(temperature=-1)
            errors = fit.validation_objective, fit.local_gain.sum(), fit.distortion[-1]
            trial = f", {sweep.trial.replace('-', ' ')}" if sweep.trial else ""
            table.append(
                [
                    f"Depth {depth}, `{sweep.protocol}`{trial}",
                    f"{int(fit.steps):,}",
                    f"{float(fit.active_count):.0f}",
                    *(small(float(error)) for error in errors),
                    f"{float(fit.local_gain[0] / fit.temperature):.1f}",
                ]
            )
    return table
