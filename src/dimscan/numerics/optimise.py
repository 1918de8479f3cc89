"""Newton steps for many small problems at once, and limited-memory BFGS as a sequence of steps.

SciPy's BFGS runs to its end. The search for weights pauses several starts, compares them and
resumes the best; and importing SciPy's optimisers takes as long as that search.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import numpy as np

from dimscan.numerics.arrays import FloatArray

_LENGTHS = (1.0, 0.4, 0.1, 0.02)

_MEMORY, _BACKTRACKS = 12, 3
_FIRST_STEP, _LONGEST_STEP = 0.1, 0.5  # of the point's own length


def pairs_of(terms: FloatArray) -> FloatArray:
    """(rows, pairs): w @ this is the upper triangle of termsᵀ diag(w) terms, for any w."""
    by_term = np.ascontiguousarray(terms.T)
    return np.concatenate([by_term[k] * by_term[k:] for k in range(len(by_term))]).T


def unpacked(grams: FloatArray) -> FloatArray:
    """(regressions, terms, terms), in float64, with a diagonal that rounding cannot undercut."""
    count = int(np.sqrt(2 * grams.shape[1]))
    first, second = np.triu_indices(count)
    places = np.zeros((count, count), np.intp)
    places[first, second] = places[second, first] = np.arange(len(first))
    rounding = 1 + 4 * np.finfo(grams.dtype).eps * np.eye(count)
    matrices: FloatArray = grams.take(places, axis=1) * rounding
    return matrices


def solved(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def damping(changes: FloatArray) -> FloatArray:
    """(columns,): what to multiply steps by, from the changes that they would make to logits.

    From far below a count, a full step overshoots by the ratio where its logarithm was wanted.
    """
    largest = np.maximum(np.maximum(changes.max(axis=0), -changes.min(axis=0) / 2), 1)
    return np.asarray((1 + np.log(largest)) / largest)


def step_length(loss_after: Callable[[float], float], before: float) -> tuple[float, float]:
    """The first share of a step that lowers the loss, or 0; and the loss there.

    Each column's step takes no account of the others', though their shares are tied.
    """
    tried = ((length, loss_after(length)) for length in _LENGTHS)
    return next((each for each in tried if each[1] < before), (0.0, before))


class Evaluated(Protocol):
    @property
    def value(self) -> float: ...
    @property
    def gradient(self) -> FloatArray: ...


_Evaluated = TypeVar("_Evaluated", bound=Evaluated)


def descent(
    evaluate: Callable[[FloatArray], _Evaluated], point: FloatArray
) -> Iterator[_Evaluated]:
    """The start, and then each point that is lower than the last, until none is found."""
    history: deque[tuple[FloatArray, FloatArray]] = deque(maxlen=_MEMORY)
    here = evaluate(point)
    yield here
    while here.gradient.any():
        step = -_newton_step(here.gradient, history)
        size = np.linalg.norm(step) / np.linalg.norm(point)
        step *= min(1, _LONGEST_STEP / size) if history else _FIRST_STEP / size
        for _ in range(_BACKTRACKS + 1):
            if (there := evaluate(point + step)).value < here.value:
                break
            # Go to the least point of the parabola through both values and the slope.
            fall = -np.vdot(here.gradient, step)
            step *= np.clip(fall / (2 * (there.value - here.value + fall)), 0.1, 0.5)
        else:
            return
        if np.vdot(step, change := there.gradient - here.gradient) > 0:
            history.append((step, change))
        point, here = point + step, there
        yield here


def _newton_step(gradient: FloatArray, history: deque[tuple[FloatArray, FloatArray]]) -> FloatArray:
    """The inverse Hessian that these steps and changes of gradient imply, times `gradient`."""
    result, shares = gradient.copy(), []
    for step, change in reversed(history):
        shares.append(np.vdot(step, result) / np.vdot(step, change))
        result -= shares[-1] * change
    if history:
        step, change = history[-1]
        result *= np.vdot(step, change) / np.vdot(change, change)
    for step, change in history:
        result += (shares.pop() - np.vdot(change, result) / np.vdot(step, change)) * step
    return result
