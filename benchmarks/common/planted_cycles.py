"""Tables with a known number of cycles: shapes, and ways to hide each among further columns."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from dimscan.numerics.arrays import FloatArray

Shape = Callable[[int, Generator], FloatArray]


def circle(angles: FloatArray, radii: FloatArray | float = 1.0) -> FloatArray:
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def _angles(rows: int, rng: Generator, turns: float = 1) -> FloatArray:
    return rng.uniform(0, 2 * np.pi * turns, rows)


def _bent(rows: int, rng: Generator, turns: float = 1) -> FloatArray:
    angles = _angles(rows, rng, turns)
    harmonics = [circle(k * angles) * rng.uniform(0.3, 0.9) ** (k - 1) for k in (1, 2, 3)]
    return np.hstack(harmonics)


def _lobed(rows: int, rng: Generator) -> FloatArray:
    angles = _angles(rows, rng)
    return circle(angles, 1 + 0.25 * np.cos(rng.integers(2, 5) * angles))


def _doughnut(rows: int, rng: Generator) -> FloatArray:
    tube = circle(_angles(rows, rng))
    around = circle(_angles(rows, rng), rng.uniform(2, 3) + tube[:, 0])
    return np.column_stack([around, tube[:, 1]])


def _clusters_in_a_ring(rows: int, rng: Generator) -> FloatArray:
    count = rng.integers(4, 13)
    step = 2 * np.pi / count
    return circle(step * rng.integers(count, size=rows)) + rng.normal(0, step / 10, (rows, 2))


def _clusters(rows: int, rng: Generator) -> FloatArray:
    centres = rng.normal(size=(rng.integers(3, 12), rng.integers(2, 8)))
    return centres[rng.integers(len(centres), size=rows)] + rng.normal(
        0, rng.uniform(0.05, 0.3), (rows, centres.shape[1])
    )


def _swiss_roll(rows: int, rng: Generator) -> FloatArray:
    along = 1.5 * np.pi + _angles(rows, rng, rng.uniform(1.2, 2))
    return np.column_stack([circle(along, along), rng.uniform(-10, 10, rows)]) / 10


def _helix(rows: int, rng: Generator) -> FloatArray:
    along = _angles(rows, rng, rng.uniform(1, 3))
    return np.column_stack([circle(along), along / 5])


def _horseshoe(rows: int, rng: Generator) -> FloatArray:
    """Species along a gradient."""
    gaps = rng.random((rows, 1)) - np.linspace(0, 1, 12)
    return np.exp(-((gaps / rng.uniform(0.15, 0.4)) ** 2))


def _sphere(rows: int, rng: Generator) -> FloatArray:
    points = rng.normal(size=(rows, 3))
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))


def _with(shape: Shape, other: Callable[[int, Generator], FloatArray]) -> Shape:
    return lambda rows, rng: np.column_stack([shape(rows, rng), other(rows, rng)])


def _ring(rows: int, rng: Generator) -> FloatArray:
    return circle(_angles(rows, rng))


# Each with its number of cycles.
SHAPES: dict[str, tuple[int, Shape]] = {
    "ring": (1, _ring),
    "ellipse": (1, lambda n, rng: _ring(n, rng) * [1, rng.uniform(0.3, 0.6)]),
    "bent ring": (1, _bent),
    "lobed ring": (1, _lobed),
    "uneven ring": (1, lambda n, rng: circle(rng.vonmises(0, rng.uniform(0.5, 1.5), n))),
    "noisy ring": (1, lambda n, rng: _ring(n, rng) + rng.normal(0, 0.2, (n, 2))),
    "minor ring": (1, _with(_ring, lambda n, rng: rng.normal(0, 1.5, (n, 3)))),
    "cylinder": (1, _with(_ring, lambda n, rng: rng.uniform(-1, 1, n) * rng.uniform(1, 3))),
    "flat torus": (2, _with(_ring, lambda n, rng: _ring(n, rng) * rng.uniform(0.5, 1))),
    "doughnut": (2, _doughnut),
    "Gaussian": (0, lambda n, rng: rng.normal(size=(n, rng.integers(2, 10)))),
    "disc": (0, lambda n, rng: circle(_angles(n, rng), np.sqrt(rng.random(n)))),
    "cube": (0, lambda n, rng: rng.uniform(-1, 1, (n, rng.integers(2, 5)))),
    "sphere": (0, _sphere),
    "arc": (0, lambda n, rng: circle(_angles(n, rng, rng.uniform(0.5, 0.8)))),
    "arc of 300°": (0, lambda n, rng: circle(_angles(n, rng, 5 / 6))),
    "noisy arc": (0, lambda n, rng: circle(_angles(n, rng, 0.8)) + rng.normal(0, 0.12, (n, 2))),
    "bent arc": (0, lambda n, rng: _bent(n, rng, 0.8)),
    "slit cylinder": (0, _with(lambda n, rng: circle(_angles(n, rng, 0.8)), _angles)),
    "horseshoe": (0, _horseshoe),
    "swiss roll": (0, _swiss_roll),
    "helix": (0, _helix),
    "clusters": (0, _clusters),
    "clusters in a ring": (0, _clusters_in_a_ring),
    "skewed": (0, lambda n, rng: rng.lognormal(0, 0.7, (n, rng.integers(2, 6))) - 1),
    "U-shaped": (0, lambda n, rng: 2 * rng.beta(0.4, 0.4, (n, rng.integers(2, 5))) - 1),
    "discrete": (0, lambda n, rng: rng.integers(rng.integers(2, 6), size=(n, 5)) - 1.0),
    "sparse": (0, lambda n, rng: rng.exponential(size=(n, 5)) * (rng.random((n, 5)) < 0.4)),
}


def _moebius(rows: int, rng: Generator) -> FloatArray:
    angles = _angles(rows, rng)
    across = circle(angles / 2, rng.uniform(-0.4, 0.4, rows))
    return np.column_stack([circle(angles, 1 + across[:, 0]), across[:, 1]])


def _turning_bump(rows: int, rng: Generator) -> FloatArray:
    gaps = _angles(rows, rng)[:, None] - np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return np.asarray(np.exp(rng.uniform(1, 5) * (np.cos(gaps) - 1)))


def _frame(rows: int, rng: Generator) -> FloatArray:
    points = _ring(rows, rng)
    return np.asarray(points / np.abs(points).max(axis=1, keepdims=True))


def _sheet(rows: int, rng: Generator) -> FloatArray:
    hidden = rng.uniform(-1, 1, (rows, rng.integers(2, 4)))
    return np.sin(hidden @ rng.normal(0, 1.3, (hidden.shape[1], 10)) + rng.uniform(0, 6, 10))


def _bowl(rows: int, rng: Generator) -> FloatArray:
    points = _sphere(rows, rng)
    return np.column_stack([points[:, :2], np.abs(points[:, 2])])


def _star(rows: int, rng: Generator) -> FloatArray:
    arms = rng.normal(size=(rng.integers(3, 8), 4))
    return np.asarray(arms[rng.integers(len(arms), size=rows)] * rng.random((rows, 1)))


# No constant of the test for a cycle was chosen on these.
SHAPES |= {
    "Möbius band": (1, _moebius),
    "turning bump": (1, _turning_bump),
    "square frame": (1, _frame),
    "curved sheet": (0, _sheet),
    "star": (0, _star),
    "bowl": (0, _bowl),
    "shares": (0, lambda n, rng: rng.dirichlet(np.full(rng.integers(3, 7), 0.7), n)),
    "heavy tails": (0, lambda n, rng: rng.standard_t(4, (n, 4))),
}


def planted(name: str, rows: int, seed: int) -> FloatArray:
    """By the seed: the shape as it is, mixed into more columns, or mixed and then curved."""
    rng = np.random.default_rng([seed, rows, *name.encode()])
    values = SHAPES[name][1](rows, rng)
    if seed % 3:
        columns = values.shape[1] + rng.integers(3, 30)
        values = values @ rng.normal(size=(values.shape[1], columns))
        values /= values.std(axis=0)
    if seed % 3 == 2:
        values = np.tanh(0.6 * values + rng.normal(0, 0.4, values.shape[1]))
    noise = rng.uniform(0.01, 0.08) * values.std(axis=0)
    return np.asarray(values + noise * rng.normal(size=values.shape))
