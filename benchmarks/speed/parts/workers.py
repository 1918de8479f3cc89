"""Eight fits by two workers, and by two commands that each have a core and half of the fits.

All are shards, so that the time ends with the last fit, and none draws a report.
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.common import climate
from benchmarks.speed.parts.rounds import DIMSCAN, Samples, command, in_turns, ratios

ROUNDS = 3


def measure(work: Path) -> Samples:
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)

    def scan(shard: str, workers: int, points: int = 8, steps: int = 4000) -> tuple[object, ...]:
        options = ["--points", points, "--steps", steps, "--shard", shard, "--workers", workers]
        output = tempfile.mkdtemp(dir=work)
        return *DIMSCAN, "scan", climate.layers(), "-o", output, "--device", "cpu", *options

    def pinned(half: int) -> None:
        command("taskset", "-c", cores[half], *scan(f"{half + 1}/2", 1))

    command(*scan("1/1", 1, 2, 20))  # so that both find the compiled code
    with ThreadPoolExecutor(2) as threads:
        contenders = {
            "two workers": lambda: command(*scan("1/1", 2)),
            "two pinned commands": lambda: list(threads.map(pinned, (0, 1))),
        }
        taken = in_turns(contenders, ROUNDS)
    samples = {(name, "seconds"): each for name, each in taken.items()}
    return samples | {("two workers", "over two pinned commands"): ratios(*taken.values())}
