"""The columns that a model sees: what each is called, and which loss scores it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dimscan.columns.distortion import Distortion, Group
from dimscan.columns.losses import LOSSES, SQUARED_ERROR, Squared
from dimscan.columns.scaling import Scaler
from dimscan.columns.shares import Categories, Counts
from dimscan.numerics.arrays import FloatArray, row_slices
from dimscan.numerics.holes import zeroed
from dimscan.numerics.rows import Rows

_LEAST_SHARE = 1e-12


def column_names(scaler: Scaler, features: Sequence[str]) -> list[str]:
    """Each feature that varies, or what it was transformed to."""
    names = list(features)
    for column, offset in scaler.transforms.logs:
        names[column] = f"ln({features[column]}{f' + {offset:g}' if offset else ''})"
    for column, *_ in scaler.transforms.angles:
        names[column] = f"cos({features[column]})"
        names.append(f"sin({features[column]})")
    for each in scaler.transforms.categories:
        names[each.column], *others = (f"{features[each.column]}={level}" for level in each.names())
        names += others
    if depth := scaler.transforms.depth:
        names = [*(f"ln(1 + {depth.usual:g} × share of {name})" for name in names), "ln(total)"]
    return [name for name, varies in zip(names, scaler.varying, strict=True) if varies]


def distortion_for(names: Sequence[str], train: Rows, scaler: Scaler) -> Distortion:
    """Levels and counts have their own loss. Each other loss in turn claims columns, from their
    scaled training rows, and the rest are squared."""
    if scaler.transforms.depth:
        return Distortion.of(_counts(train, scaler))
    groups = list(_categories(scaler, len(train.values)))
    free, observed = np.arange(len(names)), train.values
    for _, taken in groups:
        free, observed = np.delete(free, taken or ()), np.delete(observed, taken or (), axis=1)
    for kind in LOSSES.values():
        if free.size and (group := kind.claim([names[each] for each in free.tolist()], observed)):
            own = np.arange(len(free)) if group.columns is None else np.array(group.columns)
            groups.append(Group(group.loss, tuple(free[own].tolist())))
            free, observed = np.delete(free, own), np.delete(observed, own, axis=1)
    if not groups:
        return SQUARED_ERROR
    return Distortion((*groups, *([Group(Squared(), tuple(free.tolist()))] if free.size else [])))


def _categories(scaler: Scaler, rows: int) -> Iterator[Group]:
    """A level that no training row has is given half a row."""
    if not (found := list(scaler.level_columns())):
        return
    mean, scale = scaler.mean[scaler.varying], scaler.scale[scaler.varying]
    priors = [(own := np.where(mean[at] > 0, mean[at], 0.5 / rows)) / own.sum() for _, at in found]
    given = scaler.transforms.weights or np.ones(len(scaler.low))
    weights = [
        float(given[each.column] / -(mean[at] @ np.log(prior)))
        for (each, at), prior in zip(found, priors, strict=True)
    ]
    columns, sizes = np.concatenate([at for _, at in found]), tuple(map(len, priors))
    own_mean, own_scale = _plain(mean[columns]), _plain(scale[columns])
    loss = Categories(own_mean, own_scale, _plain(np.concatenate(priors)), sizes, tuple(weights))
    yield Group(loss, tuple(columns.tolist()))


def _counts(train: Rows, scaler: Scaler) -> Counts:
    depth = scaler.transforms.depth
    assert depth
    mean, scale = _plain(scaler.mean[scaler.varying]), _plain(scaler.scale[scaler.varying])
    loss, (values, weights) = Counts(mean, scale, (), depth.usual), train
    totals = np.sum([weights[at] @ zeroed(loss.values(values[at])) for at in row_slices(values)], 0)
    return replace(loss, prior=_plain(np.maximum(totals / totals.sum(), _LEAST_SHARE)))


def _plain(values: FloatArray) -> tuple[float, ...]:
    return tuple(values.tolist())
