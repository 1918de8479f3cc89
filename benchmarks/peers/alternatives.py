"""What a user would pick instead. Each has dimscan's split and scaling, and gives its counts."""

import math
from itertools import product

import loky
import numpy as np
import skdim
import torch
from sklearn.decomposition import PCA, KernelPCA

from benchmarks.peers.torch_vae import batches, layers
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.rows import Parts, Rows
from dimscan.wording import percent

TOLERANCES = (5e-2, 1e-2, 1e-3)
MOST_RANKS = 12  # that are tried one by one; PCA meets 0.1% with as many on WorldClim

_KERNEL_ROWS, _TUNING_ROWS, _NEIGHBOUR_ROWS = 3000, 1000, 10_000
_GAMMAS, _RIDGES = (0.1, 0.3, 1.0, 3.0), (1e-7, 1e-5, 1e-3)  # γ is in units of 1 / V
_STEPS, _RATE = 6000, 3e-3

Answer = dict[str, float]


def counts(errors: list[float]) -> Answer:
    """From the errors at ranks 1, 2, … A tolerance that none meets has an infinite count."""
    return {
        f"variables at {percent(tolerance)}": next(
            (rank for rank, error in enumerate(errors, 1) if error <= tolerance), math.inf
        )
        for tolerance in TOLERANCES
    }


def _error(rows: Rows, rebuilt: FloatArray) -> float:
    return Rows(rows.values - rebuilt, rows.weights).mean_square() / rows.mean_square()


def pca(parts: Parts, rng: np.random.Generator) -> Answer:
    model = PCA().fit(parts.train.sample(100_000, rng).values)  # it takes no weights
    scores = model.transform(parts.test.values)
    order = np.arange(scores.shape[1])
    rebuilt = (model.inverse_transform(scores * (order <= last)) for last in order)
    return counts([_error(parts.test, each) for each in rebuilt])


def kernel_pca(parts: Parts, rng: np.random.Generator) -> Answer:
    """One for each rank, as its inverse needs. The kernel and ridge are tuned on validation."""
    variance = parts.train.mean_square()
    few, many = (parts.train.sample(size, rng).values for size in (_TUNING_ROWS, _KERNEL_ROWS))
    validation, test = parts.validation.sample(2000, rng), parts.test.sample(10_000, rng)

    def error(train: FloatArray, rows: Rows, rank: int, gamma: float, ridge: float) -> float:
        model = KernelPCA(
            rank,
            kernel="rbf",
            gamma=gamma / variance,
            alpha=ridge,
            fit_inverse_transform=True,
            eigen_solver="arpack",
            random_state=0,
        ).fit(train.astype(np.float64))
        return _error(rows, model.inverse_transform(model.transform(np.float64(rows.values))))

    errors: list[float] = []
    for rank in range(1, min(MOST_RANKS, few.shape[1]) + 1):
        tried = {each: error(few, validation, rank, *each) for each in product(_GAMMAS, _RIDGES)}
        errors.append(error(many, test, rank, *min(tried, key=tried.__getitem__)))
        if errors[-1] <= TOLERANCES[-1]:
            break
    return counts(errors)


def two_nn(parts: Parts, rng: np.random.Generator) -> Answer:
    return {"dimension": float(skdim.id.TwoNN().fit(_distinct(parts, rng)).dimension_)}


def mle(parts: Parts, rng: np.random.Generator) -> Answer:
    return {"dimension": float(skdim.id.MLE().fit(_distinct(parts, rng)).dimension_)}


def _distinct(parts: Parts, rng: np.random.Generator) -> FloatArray:
    """A repeated row would be its own neighbour."""
    return np.unique(parts.train.sample(_NEIGHBOUR_ROWS, rng).values, axis=0).astype(np.float64)


def autoencoders(parts: Parts, rng: np.random.Generator) -> Answer:
    """One for each rank, as many at once as there are cores, until the last tolerance is met."""
    cores, seed = loky.cpu_count(), int(rng.integers(2**31))
    errors: list[float] = []
    with loky.ProcessPoolExecutor(cores) as pool:
        while len(errors) < MOST_RANKS and min(errors, default=1) > TOLERANCES[-1]:
            ranks = range(len(errors) + 1, min(len(errors) + cores, MOST_RANKS) + 1)
            started = [pool.submit(_autoencoder, parts, rank, seed) for rank in ranks]
            errors += [future.result() for future in started]
    return counts(errors)


def _autoencoder(parts: Parts, rank: int, seed: int) -> float:
    """The paper's layers, with Adam on a one-cycle schedule."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    features, draw = parts.train.values.shape[1], batches(parts.train)
    model = torch.nn.Sequential(layers(features, rank), layers(rank, features))
    adam = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, _RATE, total_steps=_STEPS)
    for _ in range(_STEPS):
        adam.zero_grad()
        torch.nn.functional.mse_loss(model(rows := draw()), rows).backward()
        adam.step()
        schedule.step()
    with torch.no_grad():
        return _error(parts.test, model(torch.from_numpy(parts.test.values)).numpy())
