"""Claims 5 to 8: what is read off the rank–distortion curves."""

import numpy as np
import xarray as xr

from benchmarks.paper.cells import Table, by_protocol, count, out_of, small, span, typical
from benchmarks.paper.results import Results
from benchmarks.paper.sweeps import DEPTHS, PROTOCOLS
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.curves import effective_dimension
from dimscan.scanning.summary import best_per_rank, find_tail, fit_power_law
from dimscan.settings import TOLERANCES, Protocol
from dimscan.wording import percent

_PAPERS_PCA, _PAPERS_VAE = (6, 9, 10, 12, 15, 17), (2, 5, 5, 8, 14, None)  # its Table 1
_RANKS = (1, 2, 3, 4, 8)  # of the head, and where the paper sees the tail begin to suffer
_HEADER = [percent(tolerance) for tolerance in TOLERANCES]


def table_one(results: Results) -> Table:
    def lines(label: str, curve: FloatArray, papers: tuple[int | None, ...]) -> Table:
        errors = (percent(curve[rank or -1] / curve[0]) for rank in papers)
        return [[label, *_counts(curve)], ["… its error at the paper's count", *errors]]

    table = [["", *_HEADER], ["**PCA in the paper**", *map(count, _PAPERS_PCA)]]
    table += map(list, lines("PCA", results.baseline.test, _PAPERS_PCA))
    table.append(["**VAE in the paper**", *map(count, _PAPERS_VAE)])
    for protocol in PROTOCOLS:
        scans = [results.scan(protocol, depth) for depth in DEPTHS]
        names = ["distortion", "validation_distortion"]
        together = xr.concat([scan[names].drop_vars("depth") for scan in scans], "temperature")
        curve = best_per_rank(together, results.baseline).test
        table += map(list, lines(f"VAE, `{protocol}`", curve, _PAPERS_VAE))
        for depth, scan in zip(DEPTHS, scans, strict=True) if protocol == "paper" else ():
            table.append([f"… depth {depth} alone", *_counts(results.diagnosed(scan)["curve"])])
    return table


def heads(results: Results) -> Table:
    table = [["", *(f"K = {rank}" for rank in _RANKS), "Floor"]]
    for depth in DEPTHS:
        found = results.diagnosed(results.coarse("paper", depth))
        errors = (f"{100 * found['curve'][rank]:.3g}%" for rank in _RANKS)
        table.append([f"Depth {depth}", *errors, small(found["floor"])])
    return table


def power_law(results: Results) -> Table:
    def measure(protocol: Protocol) -> dict[str, str]:
        scan = results.scan(protocol)
        found, quarters = results.diagnosed(scan), results.interleaved(protocol)
        tail = find_tail(best_per_rank(scan, results.baseline).validation)
        assert tail is not None
        own = fit_power_law(found["curve"], tail)
        return {
            "Exponent of D over ranks 4 to 17": f"{found['power_law_exponent']:.2f}",
            "… on each quarter of the grid": span([q["power_law_exponent"] for q in quarters]),
            "… over the ranks clear of the floor": f"{own.exponent:.2f}, {tail[0]} to {tail[1]}",
            "Exponent of the utilities": f"{found['utility_exponent']:.2f}",
            "Crossover rank": count(found["crossover_rank"]),
            "… again on each quarter": span([q["crossover_rank"] for q in quarters], "d"),
        }

    return by_protocol(measure)


def one_fit(results: Results) -> Table:
    """Over the fits that have an active coordinate, each against the whole scan."""

    def measure(protocol: Protocol) -> dict[str, str]:
        scan = results.scan(protocol)
        found = results.diagnosed(scan)
        fits = scan.isel(temperature=scan.active_count.values > 0)
        active = fits.active_count.values.astype(int)
        worth = (found["utilities"] >= fits.temperature.values[:, None]).sum(axis=1)
        excess = fits.distortion.values / results.baseline.test[0] / found["curve"]
        whole, halved = (excess[np.arange(len(active)), k] for k in (active, (active + 1) // 2))
        return {
            "Active count, less the scan's count of utilities ≥ T": typical(active - worth, ".0f"),
            "… within 1": out_of(abs(active - worth) <= 1),
            "Its error over the scan's, with all that are active": typical(whole),
            "… with the first half of them": typical(halved, ".1f"),
        }

    return by_protocol(measure)


def _counts(curve: FloatArray) -> list[str]:
    return [count(effective_dimension(curve, tolerance)) for tolerance in TOLERANCES]
