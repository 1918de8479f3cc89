"""How fast dimscan is, beside its peers. `make speed` installs those, and runs this.

Contenders take turns within each round, so that a machine whose speed drifts treats all alike.
Each part's rows replace those in the table as that part ends.
"""

import multiprocessing
import os
import pkgutil
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.common.tables import parser_for, read_table, write_table
from benchmarks.speed.parts.rounds import Samples
from dimscan.workers import devices

PARTS = ("step", "objective", "workers", "overhead", "encoding", "start", "peers")
ON_ONE_CORE = ("step", "objective")


def measure(part: str, work: Path) -> Samples:
    if part in ON_ONE_CORE:
        os.environ["DIMSCAN_NO_CACHE"] = "1"
        os.environ |= devices.environment(gpu=False)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory(dir=work) as folder:
        samples: Samples = pkgutil.resolve_name(f"benchmarks.speed.parts.{part}:measure")(
            Path(folder)
        )
    return samples


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    for part in options.parts:
        # A process of its own, as thread pools are sized once.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            samples = process.submit(measure, part, options.work.absolute()).result()
        rows = [row for row in read_table(options.table) if row["part"] != part]
        for (case, quantity), values in samples.items():
            spread = {
                "median": statistics.median(values),
                "least": min(values),
                "most": max(values),
            }
            figures = {name: f"{value:.4g}" for name, value in spread.items()}
            rows.append(
                {"part": part, "case": case, "quantity": quantity, **figures, "rounds": len(values)}
            )
            print("{case}: {quantity} {median} ({least} to {most})".format(**rows[-1]), flush=True)
        write_table(options.table, sorted(rows, key=lambda row: PARTS.index(row["part"])))


if __name__ == "__main__":
    main()
