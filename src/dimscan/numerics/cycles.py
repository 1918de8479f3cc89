"""Whether rows go round a hole, and the plane in which they do.

A plane is two weighted sums, held as the real and the imaginary part of one. Polar coordinates
help on a disc too, and a helix looks like a ring from its end. So a plane shows a cycle only if
rows that did not choose it avoid its centre, and steps between neighbours lead once round that.
"""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dimscan.numerics.arrays import BoolArray, FloatArray, eigenvectors, squares, with_ones
from dimscan.numerics.neighbours import near_pairs

Complex = NDArray[np.complexfloating[Any, Any]]

HARMONICS, _MOST_CYCLES = 4, 4
# Of the largest variance. Minor components could press any curved sheet toward its own rim.
RIDGE = 0.015
_MOST_AXES, _ROWS_AN_AXIS = 12, 6  # principal ones, among which planes are sought
_PAIRED = 4  # of each kind of promising direction, whose pairs are the starts
_TURNS, _SHIFTS = 12, 8  # steps of the search
_SMOOTH_ROWS, _LINKED_ROWS = 200, 600
# The centre, as shares of the median radius, and the most that each may hold of a disc's rows.
_CENTRES, _EMPTY = np.array([[0.3], [0.5], [0.7]]), np.array([[0.12], [0.12], [0.25]])
_AMPLE = 12  # times the rows of the thinnest sector, is the most that such a disc is given
_BINS, _GAPS, _GAP = 120, (6, 10, 16), 0.25  # a gap's widths, and its share of the rows beside
_EMPTIER, _THINNER = 1.75, 3.5  # in the root of a count, whose standard error is 1/2
_LONGEST_LINK = np.pi / 3
# In radians along the cycle, and radii across it. Such rows are linked, as a day's hours must be.
_NEXT, _BESIDE = 0.3, 0.09
_SPARSE = 0.35  # of the most such links that a row abreast of it has
_CLOSER = 0.7  # of the way along the cycle is left out, so that a spiral's turns lie further apart
_SLOWER = 0.8  # the most of its pace that an angle may lose anywhere, so that it never turns back
_STRONG = 0.6  # of the largest swing


def harmonics(angles: FloatArray) -> FloatArray:
    """(rows, 2 × HARMONICS): the cosines of their multiples, and then the sines."""
    multiples = angles[:, None] * np.arange(1.0, HARMONICS + 1)
    return np.hstack([np.cos(multiples), np.sin(multiples)])


def unexplained(values: FloatArray, angles: FloatArray) -> FloatArray:
    """What is left of them by a smooth function of each of these angles, (rows, angles)."""
    waves = np.column_stack([np.ones(len(angles)), *map(harmonics, angles.T)])
    return np.asarray(values - waves @ np.linalg.lstsq(waves, values)[0])


def _on_circle(points: Complex) -> Complex:
    return points * (1 / (np.abs(points) + 1e-12))


def find_cycles(rows: FloatArray, is_held: BoolArray) -> FloatArray:
    """(rows, cycles): their angles, in radians. The held-out rows have no say in any plane.

    A later plane lies in what the earlier angles leave, of the columns and of the earlier radii.
    The tube of a doughnut needs those.
    """
    angles, values = np.zeros((len(rows), 0)), rows
    largest = np.linalg.eigvalsh(np.atleast_2d(np.cov(rows.T)))[-1]
    for _ in range(_MOST_CYCLES):
        points = _round_a_hole(unexplained(values, angles), is_held, largest)
        if points is None or not _is_closed(points, rows, angles):
            break
        angles = np.column_stack([angles, np.angle(points)])
        values = np.column_stack([values, np.abs(points) * np.sqrt(2 * largest)])
    return angles


def evening(angles: FloatArray, speeds: FloatArray) -> FloatArray:
    """The sum of `harmonics` that, added to an angle, makes it advance at about one speed."""
    order = np.argsort(angles)
    angles = angles[order]
    lengths = speeds[order] * np.diff(angles, prepend=angles[-1] - 2 * np.pi)
    grid = np.linspace(-np.pi, np.pi, _BINS)
    shifts = np.interp(grid, angles, 2 * np.pi * np.cumsum(lengths) / lengths.sum() - angles)
    weights = np.linalg.lstsq(with_ones(harmonics(grid)), shifts)[0][:-1]
    slowing = np.max(-np.diff(harmonics(grid) @ weights) / np.diff(grid))
    return np.asarray(weights * _SLOWER / max(slowing, _SLOWER))


def orientation(angles: FloatArray, features: FloatArray) -> tuple[float, float]:
    """The direction, ±1, and the zero that make an angle the same for any sample of the rows.

    The first feature that follows it strongly peaks at 0. The first that is well out of step with
    that one peaks in the first half turn. So x and y on a circle give the usual angle.
    """
    slopes = np.linalg.lstsq(with_ones(harmonics(angles)), features)[0]
    swings = slopes[0] + 1j * slopes[HARMONICS]
    zero = np.angle(swings[np.argmax(np.abs(swings) >= _STRONG * np.abs(swings).max())])
    across = (swings * np.exp(-1j * zero)).imag
    return np.copysign(1, across[np.argmax(np.abs(across) >= _STRONG * np.abs(across).max())]), zero


def _round_a_hole(values: FloatArray, is_held: BoolArray, largest: float) -> Complex | None:
    """The rows' points in the smoothest plane that has one."""
    own = values[~is_held]
    variances, axes = (x[..., ::-1] for x in np.linalg.eigh(own.T @ own / max(1, len(own))))
    if (count := min(_MOST_AXES, len(own) // _ROWS_AN_AXIS, len(axes))) < 2 or not largest:
        return None
    spreads = np.sqrt(variances[:count] + RIDGE * largest)
    white = (values - own.mean(axis=0)) @ axes[:, :count] / spreads
    planes = _roundest(white[~is_held], spreads)
    points = with_ones(white) @ planes
    # All rows together are more, and so less often leave a thinly filled centre empty by luck.
    return next(iter(points.T[_have_holes(points[is_held]) & _have_holes(points)]), None)


def _roundest(white: FloatArray, spreads: FloatArray) -> Complex:
    """(columns and a constant, starts): planes in which these rows lie near the unit circle.

    They start from the directions that change least between neighbours, those with the lightest
    tails, and the largest. The planes that change least come first, and so before their harmonics.
    """
    few = white[:: 1 + len(white) // _SMOOTH_ROWS]
    steps = np.subtract(*few[near_pairs(few * spreads, few * spreads, 5)])
    kinds = (-steps.T @ steps, -white.T * squares(white) @ white, np.diag(spreads))
    pairs = (combinations(eigenvectors(each).T[:_PAIRED], 2) for each in kinds)
    planes: Complex = np.array([a + 1j * b for each in pairs for a, b in each], np.complex64).T
    rows = with_ones(white).astype(np.complex64)
    for _ in range(_TURNS):  # about the mean, and with the two sums kept at right angles
        planes = rows[:, :-1].T @ _on_circle(rows[:, :-1] @ planes)
        skew, size = np.sum(planes**2, axis=0), np.sum(np.abs(planes) ** 2, axis=0) + 1e-12
        planes -= planes.conj() * skew / (size + np.sqrt(np.abs(size**2 - np.abs(skew) ** 2)))
    planes = np.pad(planes, ((0, 1), (0, 0)))
    for _ in range(_SHIFTS):
        planes = rows.T @ _on_circle(rows @ planes) / len(rows)
    return planes[:, np.argsort(np.linalg.norm(steps @ planes[:-1], axis=0))]


def _have_holes(points: Complex) -> BoolArray:
    """For each column: whether its centre is clearly far emptier than that of a disc.

    Skewed rows are thin on one side as well as in the centre, so the disc follows that side.
    """
    radii, eighths = np.abs(points), np.floor(np.angle(points) * 4 / np.pi) % 8
    counts = np.sum(eighths == np.arange(8)[:, None, None], axis=1)
    disc = np.minimum(len(points), _AMPLE * np.min(counts + np.roll(counts, 1, axis=0), axis=0))
    inside = np.sum(radii <= _CENTRES[:, None] * np.median(radii, axis=0), axis=1)
    is_clear = np.sqrt(disc * _CENTRES**2 / 2) - np.sqrt(inside + 1) > _EMPTIER
    thin = np.minimum(disc, _AMPLE * (counts.min(axis=0) + 1))
    return np.asarray(np.any(is_clear & (inside < _EMPTY * thin * _CENTRES**2 / 2), axis=0))


def _is_closed(points: Complex, rows: FloatArray, earlier: FloatArray) -> bool:
    """Both in the plane and among the rows, by a loop on which no earlier angle goes round."""
    if _has_gap(np.angle(points)):
        return False
    some = slice(None, None, 1 + (len(rows) - 1) // _LINKED_ROWS)
    points, angles = points[some], np.angle(points[some]).astype(np.float32)
    steps = angles - angles[:, None]
    steps -= 2 * np.pi * np.rint(steps / (2 * np.pi))
    is_short, is_abreast = np.abs(steps) < _LONGEST_LINK, np.abs(steps) < _NEXT
    is_local = np.all([np.abs(x - x[:, None]) < np.pi / 4 for x in earlier[some].T], axis=0)
    for own in (flat := np.column_stack([points.real, points.imag]), rows[some]):
        along = own - (across := unexplained(own, angles[:, None]))
        is_next = is_abreast & (_distances(across) < _BESIDE**2 * along.var(axis=0).sum())
        allowed = is_short & is_local
        if own is flat:  # where the few rows between a spiral's turns must not join those
            counts = is_next.sum(axis=1)
            is_dense = counts >= _SPARSE * np.max(is_abreast * counts, axis=1)
            allowed = is_short & is_dense & is_dense[:, None]
        for each in (own - _CLOSER * along, own):
            if not _winds_once((_links(each) | is_next) & allowed, steps):
                return False
    return True


def _has_gap(angles: FloatArray) -> bool:
    """Whether some stretch has clearly far fewer rows than those on both sides of it."""
    counts = np.histogram(angles, _BINS, (-np.pi, np.pi))[0]
    for width in _GAPS:
        own = np.sum([np.roll(counts, each) for each in range(width)], axis=0)
        beside = [[np.roll(own, way * k) for k in (width, max(width, 10))] for way in (1, -1)]
        sides = np.max(beside, axis=1).min(axis=0)
        if np.any((own < _GAP * sides) & (np.sqrt(sides) - np.sqrt(own) > _THINNER)):
            return True
    return False


def _distances(rows: FloatArray) -> FloatArray:
    """(rows, rows), squared."""
    rows = rows.astype(np.float32)
    return np.maximum(squares(rows) + squares(rows)[:, None] - 2 * rows @ rows.T, 0)


def _links(rows: FloatArray) -> BoolArray:
    """(rows, rows): the continuous nearest-neighbour graph (Berry and Sauer 2019).

    The widest gap that chance leaves in a thin ring grows as the logarithm of its rows.
    """
    distances, count = _distances(rows), int(2 * np.log2(len(rows)))
    reach = np.sqrt(np.partition(distances, count, axis=1)[:, count])
    return np.asarray(distances <= reach * reach[:, None])


def _winds_once(links: BoolArray, steps: FloatArray) -> bool:
    """Whether some loop of links does. `steps` are the changes in angle between any two rows."""
    unwound = np.full(len(links), np.nan)
    while (unseen := np.flatnonzero(np.isnan(unwound))).size:
        unwound[front := unseen[:1]] = 0
        while (new := np.flatnonzero(links[front].any(axis=0) & np.isnan(unwound))).size:
            before = front[links[front][:, new].argmax(axis=0)]
            unwound[front := new] = unwound[before] + steps[before, new]
    start, end = np.nonzero(links)
    turns = (steps[start, end] - unwound[end] + unwound[start]) / (2 * np.pi)
    return bool(np.gcd.reduce(np.rint(turns).astype(int)) == 1)
