"""Time and answer, beside the alternatives. Each round has its own seed, and so its own split."""

import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

import dimscan
from benchmarks.common import climate
from benchmarks.peers import alternatives
from benchmarks.speed.parts.rounds import Samples
from dimscan.datasets.synthetic import curved
from dimscan.intake.prepare import prepare
from dimscan.intake.read import read
from dimscan.read_options import ReadOptions

SEEDS = (0, 1, 2)
PEERS = {
    "PCA": alternatives.pca,
    "KernelPCA": alternatives.kernel_pca,
    "TwoNN": alternatives.two_nn,
    "MLE": alternatives.mle,
    "autoencoders": alternatives.autoencoders,
}


def measure(work: Path) -> Samples:
    warnings.simplefilter("ignore", UserWarning)
    sets: dict[str, Any] = {f"manifold of {d}": curved(20_000, d, 24, 0.01, 0) for d in (2, 5)}
    sets["WorldClim"] = climate.layers()
    samples: Samples = defaultdict(list)
    for seed in SEEDS:
        for label, data in sets.items():
            for name in ("dimscan", *PEERS):
                started = time.perf_counter()
                answer = _answer(name, data, seed, work)
                for quantity, value in (
                    answer | {"seconds": time.perf_counter() - started}
                ).items():
                    samples[f"{label}, {name}", quantity].append(value)
    return dict(samples)


def _answer(name: str, data: Any, seed: int, work: Path) -> alternatives.Answer:
    """Every contender's time starts with reading the data."""
    if name == "dimscan":
        run = dimscan.fit(data, tempfile.mkdtemp(dir=work), effort="quick", seed=seed)
        return alternatives.counts(run.summary["curves"]["best"][1:])
    parts = prepare(read(data, ReadOptions(), seed), seed, True).data.parts
    return PEERS[name](parts, np.random.default_rng(seed))
