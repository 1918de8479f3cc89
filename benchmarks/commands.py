"""What a whole command costs."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

TODAY = Path(sys.executable)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # with those of its workers
    peak_mib: int  # of its largest process


def cost_of(*arguments: object, python: Path = TODAY) -> Cost:
    """Of `dimscan` with these arguments, in the environment of this interpreter."""
    started = time.perf_counter()
    words = [str(each) for each in (python, "-m", "dimscan", *arguments)]
    with tempfile.TemporaryDirectory() as cache:  # so that no earlier run has compiled for it
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)  # it covers the workers that were waited for
    if status:
        sys.exit(f"This failed: {' '.join(words)}")
    seconds = time.perf_counter() - started
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024)  # from KiB


def cost_of_fit(folder: Path, *arguments: object, python: Path = TODAY) -> Cost:
    shutil.rmtree(folder, ignore_errors=True)  # a resumed run would take too little time
    return cost_of("fit", *arguments, "-o", folder, python=python)
