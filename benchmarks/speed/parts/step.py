"""One update of the paper's model on WorldClim, on one core."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np

from benchmarks.common import climate
from benchmarks.peers.plain_jax import PlainVae
from benchmarks.peers.torch_vae import TorchVae
from benchmarks.speed.parts.rounds import Samples, in_turns, ratios
from dimscan.methods.network.engine import loop
from dimscan.methods.network.engine.training import TrainingTask
from dimscan.methods.network.schedules import BATCH
from dimscan.scanning.job import GridJob
from dimscan.scanning.trainer import ScanTrainer
from dimscan.settings import Point, Protocol, ScanSettings

POINT, STEPS, ROUNDS = Point(4, 1e-3), 200, 25
SIDE, PRODUCTS = 1024, 5  # of the matrices that find the peak
OURS, PEAK = "dimscan paper", "products alone at the peak"


def measure(work: Path) -> Samples:
    parts = climate.parts()
    variance = parts.train.mean_square()
    beta, square = POINT.temperature * variance, np.ones((SIDE, SIDE), np.float32)

    def training_task(protocol: Protocol) -> TrainingTask:
        settings = ScanSettings(protocol)
        return ScanTrainer(parts, settings, variance).start(GridJob.at(POINT, settings))[0]

    on_device, product = jax.device_put(square), jax.jit(jax.numpy.matmul)
    contenders: dict[str, Callable[[], object]] = {
        OURS: _advancing(training_task("paper")),
        "dimscan fast": _advancing(training_task("fast")),
        "plain JAX": partial(PlainVae(parts.train, beta).advance, STEPS),
        "eager PyTorch": partial(TorchVae(parts.train, beta).advance, STEPS),
        "torch.compile": partial(TorchVae(parts.train, beta, compiled=True).advance, STEPS),
        "NumPy": lambda: [square @ square for _ in range(PRODUCTS)],
        "XLA": lambda: [product(on_device, on_device).block_until_ready() for _ in range(PRODUCTS)],
    }
    in_turns(contenders, 1)  # which compiles
    taken = in_turns(contenders, ROUNDS)

    peak = 2 * SIDE**3 * PRODUCTS / np.minimum(taken.pop("NumPy"), taken.pop("XLA"))
    taken[PEAK] = list(STEPS * _operations(training_task("paper")) / peak)
    samples = {("float32 peak", "GFLOP/s"): list(peak / 1e9)}
    for name, each in taken.items():
        samples[name, "microseconds"] = [1e6 * value / STEPS for value in each]
        if name != OURS:
            samples[name, f"over {OURS}"] = ratios(each, taken[OURS])
    return samples


def _advancing(training_task: TrainingTask) -> Callable[[], None]:
    state, done = training_task.start, 0

    def advance() -> None:
        nonlocal state, done
        state = loop.advance(
            training_task.rule,
            state,
            training_task.device_rows,
            training_task.hyperparameters,
            done,
            done + STEPS,
        )
        jax.block_until_ready(state)
        done += STEPS

    return advance


def _operations(training_task: TrainingTask) -> int:
    """Three products a layer, but for the first, whose input needs no gradient."""
    first, *others = (layer[:-1].size for layer in jax.tree.leaves(training_task.start.network))
    return int(2 * BATCH * (2 * first + 3 * sum(others)))
