"""Training, validation and test rows that do not leak into one another."""

from dataclasses import dataclass, replace

import numpy as np

from dimscan.arrays import FloatArray, IntArray
from dimscan.data.dataset import Dataset
from dimscan.errors import InputError

_MINIMUM_ROWS = 20  # leaves three rows each for validation and test
_TRAIN_SHARE = 0.7

_BLOCK_SIDE = 500.0  # the paper's, in km
_MINIMUM_BLOCKS = 40  # leaves about six blocks each for validation and test
_TRAIN_CELLS = 500_000  # the paper's target, which is 62% of WorldClim's land
_LEAST_TRAIN_SHARE = 0.6  # a finer grid of the same land trains on as much of it


@dataclass(frozen=True)
class Split:
    """Row numbers of the three parts, and how they were drawn."""

    train: IntArray
    validation: IntArray
    test: IntArray
    method: str
    warnings: tuple[str, ...] = ()


def split(dataset: Dataset, seed: int) -> Split:
    """Spatial blocks where rows have a place, and otherwise rows, with duplicates kept together."""
    rows = len(dataset.values)
    if dataset.positions is None:
        units = _distinct_rows(dataset.values)
        distinct = int(units.max()) + 1
        _require_rows(distinct)
        note = (
            f"{rows - distinct:,} rows repeat another; each stays on its twin's side of the split."
        )
        parts = _deal(units, _TRAIN_SHARE * rows, seed)
        return Split(*parts, "random rows", (note,) if distinct < rows else ())

    _require_rows(rows)
    side = _BLOCK_SIDE
    while (units := _blocks(dataset.positions, side)).max() + 1 < min(_MINIMUM_BLOCKS, rows):
        side /= 2
    method = f"spatial blocks of {side:.3g} {dataset.position_unit}"
    note = f"The region is small, so the split uses {method}, not {_BLOCK_SIDE:g}."
    target = float(np.clip(_TRAIN_CELLS, _LEAST_TRAIN_SHARE * rows, _TRAIN_SHARE * rows))
    return Split(*_deal(units, target, seed), method, (note,) if side < _BLOCK_SIDE else ())


def split_with(
    dataset: Dataset, seed: int, validation: Dataset | None, test: Dataset | None
) -> tuple[Dataset, Split]:
    """All the rows as one dataset, and its split. A part that is not given is drawn as usual."""
    given = {name: rows for name, rows in (("validation", validation), ("test", test)) if rows}
    if not given:
        return dataset, split(dataset, seed)
    sources = [dataset, *given.values()]
    whole = replace(
        dataset,
        values=np.vstack([source.values for source in sources]),
        weights=np.concatenate([source.relative_weights() for source in sources]),
        positions=None,
        dropped_rows=sum(source.dropped_rows for source in sources),
        warnings=tuple(warning for source in sources for warning in source.warnings),
    )
    ends = np.cumsum([len(source.values) for source in sources])
    own, *others = np.split(np.arange(ends[-1]), ends[:-1])
    parts = dict(zip(given, others, strict=True))
    method, notes = f"your own {' and '.join(given)} rows", []

    # The user's held-out rows stay whole; it is their twins in the input that give way.
    identity = _distinct_rows(whole.values)
    twins = np.isin(identity[own], identity[ends[0] :])
    if twins.any():
        note = f"{twins.sum():,} of the input's {len(own):,} rows are also among {method}"
        if len(np.unique(identity[own[~twins]])) < _MINIMUM_ROWS:
            raise InputError(f"{note}, which leaves too few to train on. Hold out other rows.")
        notes.append(f"{note}, and were left out of training.")
        whole = replace(whole, dropped_rows=whole.dropped_rows + int(twins.sum()))
    own = own[~twins]
    _require_rows(len(own))

    if lacking := {"validation", "test"} - set(given):
        drawn = split(dataset.take(own), seed)
        (name,) = lacking
        parts[name] = own[getattr(drawn, name)]
        own = np.setdiff1d(own, parts[name])
        method = f"{drawn.method} and {method}"
        notes += drawn.warnings
    elif shared := np.isin(identity[parts["test"]], identity[parts["validation"]]).sum():
        notes.append(
            f"{shared:,} test rows are also validation rows. Models are chosen on those, so the "
            "reported errors may be too low."
        )
    return whole, Split(own, parts["validation"], parts["test"], method, tuple(notes))


def can_hold_out(dataset: Dataset) -> bool:
    """Whether there are enough distinct rows to split."""
    return int(_distinct_rows(dataset.values).max()) + 1 >= _MINIMUM_ROWS


def _require_rows(distinct: int) -> None:
    if distinct < _MINIMUM_ROWS:
        raise InputError(
            f"The data have {distinct} distinct complete row(s), too few to hold any out. "
            f"Give at least {_MINIMUM_ROWS}, one sample to a row."
        )


def _distinct_rows(values: FloatArray) -> IntArray:
    """Number the rows by first appearance, so that the split does not depend on their units."""
    packed = np.ascontiguousarray(values + 0.0)  # adding zero turns -0.0 into 0.0
    keys = packed.view(np.dtype((np.void, packed.strides[0]))).ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def _blocks(positions: FloatArray, side: float) -> IntArray:
    east, north = np.floor(positions / side).astype(np.int64).T
    keys = (east - east.min()) * (np.ptp(north) + 1) + (north - north.min())
    return np.unique(keys, return_inverse=True)[1]


def _deal(units: IntArray, target: float, seed: int) -> tuple[IntArray, IntArray, IntArray]:
    """Shuffle whole units, fill training to `target` rows, and halve the other units."""
    sizes = np.bincount(units)
    order = np.random.default_rng(seed).permutation(len(sizes))
    filled = int(np.searchsorted(np.cumsum(sizes[order]), target)) + 1
    train_end = min(filled, len(sizes) - 2)
    validation_end = (train_end + len(sizes)) // 2
    place = np.argsort(order)[units]
    return (
        np.flatnonzero(place < train_end),
        np.flatnonzero((place >= train_end) & (place < validation_end)),
        np.flatnonzero(place >= validation_end),
    )
