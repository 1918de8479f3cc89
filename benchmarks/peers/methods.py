"""Each peer gives its test errors over D₀ at `RANKS`, with settings chosen on validation rows."""

import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import scipy.linalg
from sklearn.decomposition import KernelPCA

from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.pca import principal_components
from dimscan.numerics.rows import Parts, Rows

RANKS = range(1, 7)

_KERNEL_ROWS, _TUNING_ROWS = 3000, 1000
_GAMMAS, _RIDGES = (0.1, 0.3, 1.0, 3.0), (1e-7, 1e-5, 1e-3)  # γ is in units of 1 / V
_MANIFOLD_ROWS, _MANIFOLD_CANDIDATES, _MANIFOLD_RIDGES = 5000, 30, (1e-8, 1e-5, 1e-3, 1e-1)
_DRR_ROWS, _DRR_TUNING_ROWS, _DRR_COMPONENTS = 1500, 400, 16
_DRR_GRID = list(product((0.1, 1.0, 5.0), (1e-7, 1e-4)))  # σ and λ

Rebuild = Callable[[FloatArray], FloatArray]


def _error(rows: Rows, rebuilt: FloatArray) -> float:
    return Rows(rows.values - rebuilt, rows.weights).mean_square() / rows.mean_square()


def _error_of(rebuild: Rebuild, rows: Rows) -> float:
    return _error(rows, rebuild(rows.values.astype(np.float64)))


def _sample(rows: Rows, count: int) -> FloatArray:
    return rows.sample(count, np.random.default_rng(0)).values.astype(np.float64)


def kernel_pca(parts: Parts) -> Iterator[float]:
    """scikit-learn's, with an RBF kernel and its learnt inverse."""
    variance, few = parts.train.mean_square(), _sample(parts.train, _TUNING_ROWS)
    checked = parts.validation.sample(_TUNING_ROWS, np.random.default_rng(0))

    def fitted(train: FloatArray, rank: int, gamma: float, ridge: float) -> Rebuild:
        options = {"fit_inverse_transform": True, "eigen_solver": "randomized", "random_state": 0}
        model = KernelPCA(rank, kernel="rbf", gamma=gamma / variance, alpha=ridge, **options)
        model.fit(train)
        # Its inverse takes the encoder's γ, though the codes are of another scale than the rows.
        model.gamma_, encoder_gamma = gamma, model.gamma_
        model._fit_inverse_transform(model.X_transformed_fit_, train)

        def rebuild(values: FloatArray) -> FloatArray:
            model.gamma_ = encoder_gamma
            codes = model.transform(values)
            model.gamma_ = gamma
            return np.asarray(model.inverse_transform(codes))

        return rebuild

    for rank in RANKS:
        grid = product(_GAMMAS, _RIDGES)
        best = min(grid, key=lambda each: _error_of(fitted(few, rank, *each), checked))
        yield _error_of(fitted(_sample(parts.train, _KERNEL_ROWS), rank, *best), parts.test)


def quadratic_manifold(parts: Parts) -> Iterator[float]:
    """Schwerdtner and Peherstorfer (2024): greedily chosen components, and a quadratic decoder."""
    axes = principal_components(*parts.train).axes[:_MANIFOLD_CANDIDATES]
    train = _sample(parts.train, _MANIFOLD_ROWS)
    size = np.sqrt(parts.train.mean_square())

    def fitted(chosen: list[int], ridge: float) -> Rebuild:
        def terms(values: FloatArray) -> tuple[FloatArray, FloatArray]:
            scores = values @ axes[chosen].T
            first, second = np.triu_indices(len(chosen))
            products = scores[:, first] * scores[:, second] / size**2
            return scores @ axes[chosen], np.column_stack([products, np.ones(len(values))])

        linear, design = terms(train)
        gram = design.T @ design + ridge * len(design) * np.eye(design.shape[1])
        slopes = np.linalg.solve(gram, design.T @ (train - linear))
        return lambda values: (own := terms(values))[0] + own[1] @ slopes

    chosen: list[int] = []
    for _ in RANKS:
        options = product(
            ([*chosen, k] for k in range(len(axes)) if k not in chosen), _MANIFOLD_RIDGES
        )
        chosen, ridge = min(options, key=lambda each: _error_of(fitted(*each), parts.validation))
        yield _error_of(fitted(chosen, ridge), parts.test)


def drr(parts: Parts, rscript: Path) -> Iterable[float]:
    """Dimensionality reduction via regression (Laparra et al. 2015), from the R package DRR."""
    variances, axes = principal_components(*parts.train)
    axes = axes[: min(_DRR_COMPONENTS, int(np.sum(variances > 1e-10 * variances[0])))]
    size = np.sqrt(parts.train.mean_square())
    checked = parts.validation.sample(_DRR_TUNING_ROWS, np.random.default_rng(0))

    def errors(settings: tuple[float, float], count: int, held_out: Rows) -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            np.savetxt(Path(folder, "train.txt"), _sample(parts.train, count) @ axes.T / size)
            np.savetxt(Path(folder, "held_out.txt"), held_out.values @ axes.T / size)
            words = [rscript, Path(__file__).with_name("drr.R"), folder, *settings, RANKS[-1]]
            subprocess.run(list(map(str, words)), check=True)
            rebuilt = (np.loadtxt(Path(folder, f"{rank}.txt")) @ axes * size for rank in RANKS)
            return [_error(held_out, each) for each in rebuilt]

    best = min(_DRR_GRID, key=lambda each: np.log(errors(each, _DRR_TUNING_ROWS, checked)).sum())
    return errors(best, _DRR_ROWS, parts.test)


def pivoted_qr(train: Rows) -> list[int]:
    """The columns in the order of QR's pivots."""
    return list(scipy.linalg.qr(_sample(train, 20_000), mode="r", pivoting=True)[1])


def by_variance_inflation(train: Rows) -> list[int]:
    """The column with the largest variance inflation factor is dropped, again and again."""
    correlations = np.atleast_2d(np.corrcoef(_sample(train, 100_000).T))
    left, dropped = list(range(len(correlations))), []
    while left:
        own = correlations[np.ix_(left, left)] + 1e-12 * np.eye(len(left))
        dropped.append(left.pop(int(np.diag(np.linalg.inv(own)).argmax())))
    return dropped[::-1]


def linear_errors(parts: Parts, order: list[int]) -> Iterator[float]:
    """Of the first columns of `order`, with the others rebuilt by least squares."""
    train = _sample(parts.train, 100_000)
    for count in range(1, len(order) + 1):
        slopes = np.linalg.lstsq(train[:, order[:count]], train)[0]
        yield _error(parts.test, parts.test.values[:, order[:count]] @ slopes)
