"""Whether training, and not the network, is what sets claim 6's floor."""

from benchmarks.paper.cells import Table, small
from benchmarks.paper.results import Results
from benchmarks.paper.sweeps import DEPTHS, SWEEPS


def floors(results: Results) -> Table:
    """The coldest fit of each protocol, and the trials that change how it is trained."""
    table = [["", "Updates", "Active", "Objective", "Training error", "Test error", "Gain / T"]]
    for depth in DEPTHS:
        ends = depth in (DEPTHS[0], DEPTHS[-1])
        for sweep in (s for s in SWEEPS if s.depth == depth and (ends or s.protocol == "paper")):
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
