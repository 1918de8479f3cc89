"""Linear predictions from principal-component scores: ridge, logistic, and either at lower rank."""

from typing import NamedTuple

import numpy as np

from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.deferred import log_softmax
from dimscan.numerics.pca import leading_signs

_ITERATIONS, _RELATIVE_GAIN = 300, 1e-7


class Line(NamedTuple):
    """outputs = scores @ slopes + intercept, on as many leading scores as it has slopes."""

    slopes: FloatArray  # (scores, outputs)
    intercept: FloatArray

    def __call__(self, scores: FloatArray) -> FloatArray:
        return np.asarray(scores[:, : len(self.slopes)] @ self.slopes + self.intercept)

    def widened(self, scores: int) -> "Line":
        """With this many slopes: the first of its own, and then zeros."""
        lacking = max(0, scores - len(self.slopes))
        return self._replace(slopes=np.pad(self.slopes[:scores], ((0, lacking), (0, 0))))


class Modes(NamedTuple):
    """slopes = weights @ patterns. Each column of `weights` gives a variable of variance 1."""

    variances: FloatArray  # (modes,): the eigenvalues of the outputs' covariance, descending
    weights: FloatArray  # (scores, modes)
    patterns: FloatArray  # (modes, outputs)


def ridge(covariances: FloatArray, variances: FloatArray, penalty: float) -> Line:
    """Least ‖y − ŷ‖² + penalty·‖slopes‖², from each score's covariance with each centred target."""
    return Line(covariances / (variances + penalty)[:, None], np.zeros(covariances.shape[1]))


def modes(line: Line, variances: FloatArray) -> Modes:
    """The first K are reduced-rank regression (Izenman 1975), if `line` is least squares."""
    spread = np.sqrt(variances[: len(line.slopes), None])
    left, singular, right = np.linalg.svd(spread * line.slopes, full_matrices=False)
    signs = leading_signs(right)
    return Modes(singular**2, left * signs / spread, (singular * signs)[:, None] * right)


def logistic(
    scores: FloatArray,
    classes: FloatArray,
    weights: FloatArray,
    penalty: float,
    start: Line,
    rank: int | None = None,
    offsets: FloatArray | float = 0.0,
) -> Line:
    """Least cross-entropy + ½·penalty·‖slopes‖², with slopes of at most `rank`.

    `offsets` are added to the logits.
    `classes` is 1 in each row's own column. scikit-learn has no reduced rank, so this is SciPy's
    L-BFGS on slopes = left @ right, with the scores scaled so that it needs few iterations.
    """
    from scipy.optimize import minimize  # here, since most fits end sooner than it is imported

    count, outputs = start.slopes.shape
    variances = weights @ scores[:, :count] ** 2
    spread = np.sqrt(variances + penalty)[:, None]
    scaled, prices = scores[:, :count] / spread.T, penalty / spread**2
    left, right = spread * start.slopes, np.zeros((0, outputs))
    if rank is not None:
        found = modes(start, variances)
        sizes = np.maximum(found.variances[:rank], 1e-12) ** 0.25  # shared evenly by the factors
        left = spread * found.weights[:, :rank] * sizes
        right = found.patterns[:rank] / sizes[:, None]
    ends = np.cumsum([left.size, right.size])

    def unpacked(values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        first, second, intercept = np.split(values, ends)
        factor = np.eye(outputs) if rank is None else second.reshape(right.shape)
        return first.reshape(left.shape), factor, intercept

    def objective(values: FloatArray) -> tuple[float, FloatArray]:
        first, second, intercept = unpacked(values)
        slopes = first @ second
        logs = log_softmax(scaled @ slopes + intercept + offsets, axis=1)
        misses = weights[:, None] * (np.exp(logs) - classes)
        pull = scaled.T @ misses + prices * slopes
        value = 0.5 * np.sum(prices * slopes**2) - np.sum(weights @ (classes * logs))
        parts = (pull @ second.T, (first.T @ pull)[: len(right)], misses.sum(axis=0))
        return float(value), np.concatenate([part.ravel() for part in parts])

    begin = np.concatenate([left.ravel(), right.ravel(), start.intercept])
    limits = {"maxiter": _ITERATIONS, "ftol": _RELATIVE_GAIN}
    best = minimize(objective, begin, jac=True, method="L-BFGS-B", options=limits).x
    first, second, intercept = unpacked(best)
    return Line(first @ second / spread, intercept)
