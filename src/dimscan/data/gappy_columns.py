"""--missing drop-columns: leave out the columns that have holes, and keep the rows."""

from collections.abc import Sequence

import numpy as np

from dimscan.errors import InputError
from dimscan.io.features import feature_blocks
from dimscan.io.source import Source
from dimscan.util.arrays import BoolArray

OPTION = "--missing drop-columns"


def are_gappy(holes: BoolArray) -> BoolArray:
    """For each column. A row that has no value at all counts against none."""
    return np.asarray(holes[~holes.all(axis=1)].any(axis=0))


def gappy_columns(source: Source, chosen: Sequence[int]) -> dict[str, str]:
    """Each with its reason."""
    gappy = np.zeros(len(chosen), bool)
    for block in feature_blocks(source, chosen):
        gappy |= are_gappy(np.isnan(block.values))
    for reader in source.level_readers.values():
        reader.rows[:] = 0  # they will meet these rows again
    if gappy.all():
        raise InputError(
            f"{source.label}: every column has a missing value, so {OPTION} leaves none. Pass "
            "--missing keep."
        )
    columns = np.array(chosen)[gappy].tolist()
    for column in columns:
        source.level_readers.pop(column, None)
    return {source.names[column]: OPTION for column in columns}
