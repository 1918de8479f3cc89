"""What a whole command costs."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

THIS_PYTHON = Path(sys.executable)

# On Linux, a process starts with its parent's peak memory. So a small parent starts the command.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # with those of its workers
    peak_mib: int  # of its largest process


def cost_of(*arguments: object, python: Path = THIS_PYTHON) -> Cost:
    """Of `dimscan` with these arguments, in the environment of this interpreter."""
    started = time.perf_counter()
    words = [str(each) for each in (python, "-m", "dimscan", *arguments)]
    with tempfile.TemporaryDirectory() as cache:  # so that no earlier run has compiled for it
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        launch = [sys.executable, "-c", _LAUNCHER, *words]
        done = subprocess.run(launch, stdout=subprocess.PIPE, env=environment, text=True)
    if done.returncode:
        sys.exit(f"This failed: {' '.join(words)}")
    cpu_seconds, peak_kib = done.stdout.split()
    return Cost(time.perf_counter() - started, float(cpu_seconds), int(peak_kib) // 1024)


def cost_of_fit(folder: Path, *arguments: object, python: Path = THIS_PYTHON) -> Cost:
    shutil.rmtree(folder, ignore_errors=True)  # a resumed run would take too little time
    return cost_of("fit", *arguments, "-o", folder, python=python)


def add_other(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--other",
        type=Path,
        metavar="PYTHON",
        help="Compare with the dimscan of this interpreter, and leave the table as it is.",
    )
