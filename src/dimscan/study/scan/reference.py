"""The linear model on a scan's split: the curve to beat, and the spectrum of the linear VAE."""

from dataclasses import dataclass

from dimscan.store.curve import PCA
from dimscan.study.search import Search
from dimscan.study.summarise import linear_eigenvalues
from dimscan.util.arrays import FloatArray


@dataclass(frozen=True)
class LinearReference:
    """Weights and errors are over V. Errors are PCA's, from K = 0 where each is its split's D₀."""

    variance: float  # V
    weights: FloatArray  # PCA's λ/V, or with a target reduced-rank regression's
    validation: FloatArray
    test: FloatArray

    @classmethod
    def of(cls, search: Search) -> "LinearReference":
        problem, errors = search.problem, search.board[PCA].stored.measurements
        weights = (
            linear_eigenvalues(search)
            if problem.predicts
            else problem.pca.variances / problem.variance
        )
        return cls(problem.variance, weights, errors["validation_distortion"], errors["distortion"])
