"""The fast protocol beside the paper's, on WorldClim: validation objective and training time.

One worker trains one fit at a time, and the protocols take turns, so that a machine whose speed
drifts treats both alike. Finished fits are kept in the work folder, and a second call resumes.
"""

import warnings
from pathlib import Path

import dimscan
from benchmarks.common.tables import parser_for, write_table
from dimscan.datasets import worldclim
from dimscan.settings import Protocol

TEMPERATURES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
PROTOCOLS: tuple[Protocol, ...] = ("paper", "fast")


def measure(layers: Path, work: Path, temperature: float) -> dict[str, float]:
    row = {"temperature": temperature}
    for protocol in PROTOCOLS:
        folder = work / f"{protocol}-{temperature:.0e}"
        run = dimscan.scan(layers, folder, protocol=protocol, temperature=temperature, workers=1)
        fit = run.observables.squeeze(["depth", "temperature"])
        for name in ("validation_objective", "steps", "seconds"):
            row[f"{protocol}_{name}"] = float(fit[name])
    return row


def main() -> None:
    options = parser_for(__file__, __doc__).parse_args()
    # The warnings are about curves, and this reads objectives alone.
    warnings.simplefilter("ignore", UserWarning)
    layers = worldclim.obtain("10m", None, dimscan.TerminalProgress())

    rows = []
    for temperature in TEMPERATURES:
        rows.append(row := measure(layers, options.work, temperature))
        excess = row["fast_validation_objective"] / row["paper_validation_objective"] - 1
        share = row["fast_seconds"] / row["paper_seconds"]
        print(
            f"T = {temperature:.0e}: objective {excess:+.1%} in {share:.3f} of the time", flush=True
        )
    paper, fast = (sum(row[f"{protocol}_seconds"] for row in rows) for protocol in PROTOCOLS)
    print(f"In all, fast took {fast / paper:.3f} of the paper protocol's time.")

    write_table(options.table, [{name: f"{row[name]:.6g}" for name in row} for row in rows])


if __name__ == "__main__":
    main()
