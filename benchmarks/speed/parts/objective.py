"""The time that the fast protocol needs to reach what the paper's reaches in PyTorch, on one core.

Its rate decays to zero, so a fit that falls short cannot go on. It starts with half its usual
updates, then starts again with twice as many until it gets there, and is charged for every try.
PyTorch is charged for the updates in `goals`, at the pace of a stretch timed beside ours.
"""

import math
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.common import climate
from benchmarks.peers.torch_vae import PAPER, TorchVae
from benchmarks.speed.parts.goals import goals
from benchmarks.speed.parts.rounds import Samples, ratios, seconds
from dimscan.methods.network.engine.measure import mean_objective
from dimscan.methods.network.engine.training import train_alone
from dimscan.methods.network.schedules import schedule_for
from dimscan.scanning.job import GridJob
from dimscan.scanning.trainer import ScanTrainer
from dimscan.settings import Point, ScanSettings

SEEDS, DEPTH = (0, 1, 2), ScanSettings.depths[0]
SHARES = (0.5, 1, 2, 4, 8)  # of the usual updates
MARGINS = {"to the objective": 0.0, "to within 1%": 0.01}


def measure(work: Path) -> Samples:
    samples: Samples = defaultdict(list)
    aims = goals()
    for seed in SEEDS:
        totals: dict[str, float] = defaultdict(float)
        for aim in aims:
            tries = _tries(aim["temperature"], aim["validation_objective"], seed)
            times = {"PyTorch": _pace(aim["temperature"]) * aim["steps"]}
            for name, margin in MARGINS.items():
                times[name] = next((spent for spent, over in tries if over <= margin), math.inf)
            case = f"T = {aim['temperature']:.0e}"
            for name, value in times.items():
                samples[case, f"seconds, {name}"].append(value)
                totals[name] += value
            samples[case, "tries"].append(len(tries))
            samples[case, "per cent above, at the last try"].append(100 * tries[-1][1])
        for name, value in totals.items():
            samples["all", f"seconds, {name}"].append(value)
    for name in MARGINS:
        pair = (samples["all", f"seconds, {each}"] for each in ("PyTorch", name))
        samples["all", f"times faster, {name}"] = ratios(*pair)
    return dict(samples)


def _tries(temperature: float, goal: float, seed: int) -> list[tuple[float, float]]:
    """After each: the seconds so far, with checks and compiling, and the excess over the goal."""
    parts, spent, tries = climate.parts(), 0.0, []
    variance, usual = parts.train.mean_square(), schedule_for("fast", DEPTH, temperature).budget
    for share in SHARES:
        settings = ScanSettings(steps=round(share * usual), seed=seed)
        job = GridJob.at(Point(DEPTH, temperature), settings)
        training = train_alone(ScanTrainer(parts, settings, variance).start(job)[0])
        reached = mean_objective(training.network, parts.validation, temperature * variance)
        spent += training.seconds
        tries.append((spent, reached / variance / goal - 1))
        if reached / variance <= goal:
            break
    return tries


def _pace(temperature: float) -> float:
    """Seconds an update, with its share of a check."""
    train, monitor = climate.parts().train, climate.monitor()
    model = TorchVae(train, temperature * train.mean_square())
    model.advance(50)
    training = seconds(partial(model.advance, PAPER.check_every))
    return (training + seconds(partial(model.objective, monitor))) / PAPER.check_every
