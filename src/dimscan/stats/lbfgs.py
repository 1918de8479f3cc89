"""Limited-memory BFGS as a sequence of steps.

SciPy's runs to its end. The search for weights pauses several starts, compares them and resumes the
best; and importing SciPy's optimisers takes as long as that search.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import numpy as np

from dimscan.util.arrays import FloatArray

_MEMORY, _BACKTRACKS = 12, 3
_FIRST_STEP, _LONGEST_STEP = 0.1, 0.5  # of the point's own length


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
