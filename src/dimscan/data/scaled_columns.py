"""The columns that a model sees: what each is called, and which loss scores it."""

from collections.abc import Sequence

import numpy as np

from dimscan.data.scaling import Scaler
from dimscan.distortion.base import Distortion, Group
from dimscan.distortion.losses import LOSSES, SQUARED_ERROR, Squared
from dimscan.util.arrays import FloatArray


def column_names(scaler: Scaler, features: Sequence[str]) -> list[str]:
    """Each feature that varies, or what it was transformed to."""
    names = list(features)
    for column, offset in scaler.transforms.logs:
        names[column] = f"ln({features[column]}{f' + {offset:g}' if offset else ''})"
    for column, *_ in scaler.transforms.angles:
        names[column] = f"cos({features[column]})"
        names.append(f"sin({features[column]})")
    return [name for name, varies in zip(names, scaler.varying, strict=True) if varies]


def distortion_for(names: Sequence[str], observed: FloatArray) -> Distortion:
    """Each loss in turn claims columns, from their scaled training rows. The rest are squared."""
    groups, free = [], np.arange(len(names))
    for kind in LOSSES.values():
        if free.size and (group := kind.claim([names[each] for each in free.tolist()], observed)):
            own = np.arange(len(free)) if group.columns is None else np.array(group.columns)
            groups.append(Group(group.loss, tuple(free[own].tolist())))
            free, observed = np.delete(free, own), np.delete(observed, own, axis=1)
    if not groups:
        return SQUARED_ERROR
    return Distortion((*groups, *([Group(Squared(), tuple(free.tolist()))] if free.size else [])))
