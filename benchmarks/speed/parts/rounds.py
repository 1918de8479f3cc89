"""Timing in turns."""

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

Samples = dict[tuple[str, str], list[float]]  # by case and quantity, a value for each round

DIMSCAN = (sys.executable, "-m", "dimscan")


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def in_turns(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Each one's seconds. Every other round goes backwards, so that none always comes first."""
    taken = defaultdict(list)
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            taken[name].append(seconds(contenders[name]))
    return dict(taken)


def ratios(above: list[float], below: list[float]) -> list[float]:
    """Round by round."""
    return [first / second for first, second in zip(above, below, strict=True)]


def command(*words: object) -> None:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{words} failed: {done.stderr}")
