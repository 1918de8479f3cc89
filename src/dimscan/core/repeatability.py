"""How well each linear variable repeats, for every model on the curve of linear variables."""

import numpy as np

from dimscan.core.cache import REPEATABILITY
from dimscan.core.problem import Problem
from dimscan.core.search import Search
from dimscan.methods.kernel.ridge import draw
from dimscan.numerics import repeatability
from dimscan.numerics.arrays import FloatArray, IntArray, block_rows
from dimscan.numerics.pca import project
from dimscan.numerics.regression import Line, logistic, modes

_MOST_COMPONENTS = 128


def by_model(search: Search, names: list[str]) -> dict[str, FloatArray]:
    """Each variable's |r| with its like from half of the training units. NaN is not measured."""
    problem, rng = search.problem, np.random.default_rng(search.problem.seed)
    values, weights = problem.parts.train
    rows, weights = draw(weights, block_rows(min(problem.inputs, _MOST_COMPONENTS)), rng)
    values, units = values[rows], problem.units_of_training(rows)
    if problem.predicts:
        baseline = _of_regression(problem, values, weights, units, rng)
    else:
        scores = project(problem.pca.axes[:_MOST_COMPONENTS], values)
        baseline = repeatability.of_components(scores, weights, units, rng)
    found = {}
    for candidate in (search.board[name] for name in dict.fromkeys(names)):
        own = candidate.stored.measurements.get(REPEATABILITY)
        if candidate.role == "baseline":
            own = baseline
        if own is not None:
            found[candidate.name] = own[: candidate.ranks[-1]].round(3)
    return found


def _of_regression(
    problem: Problem,
    values: FloatArray,
    weights: FloatArray,
    units: IntArray,
    rng: np.random.Generator,
) -> FloatArray:
    line, penalty, _ = problem.linear_fits
    half, count = repeatability.random_half(units, rng), len(line.slopes)
    scores = values[:, : problem.inputs] @ problem.pca.axes[:count].T
    own, observed, shares = scores[half], problem.observed(values)[half], weights[half]
    own, shares = own - np.average(own, 0, shares), shares / shares.sum()
    if problem.distortion.is_categorical:
        again = logistic(own, observed, shares, penalty, line._replace(slopes=0 * line.slopes))
    else:
        gram = own.T * shares @ own + penalty * np.eye(count)
        again = Line(np.linalg.solve(gram, own.T * shares @ observed), line.intercept)
    first, second = (scores @ modes(each, problem.pca.variances).weights for each in (line, again))
    return repeatability.correlations(first, second, weights)
