"""--missing drop-columns: leave out the columns that have holes, and keep the rows."""

from collections.abc import Sequence

import numpy as np

from dimscan.errors import InputError
from dimscan.intake.sample import Sample, default_limit
from dimscan.intake.screening.fill_values import screen_fill_values
from dimscan.io.features import feature_blocks
from dimscan.io.source import Source
from dimscan.numerics.arrays import BoolArray

OPTION = "--missing drop-columns"


def are_gappy(holes: BoolArray) -> BoolArray:
    """For each column. A row that has no value at all counts against none."""
    return np.asarray(holes[~holes.all(axis=1)].any(axis=0))


def gappy_columns(source: Source, chosen: Sequence[int]) -> dict[str, str]:
    """Each with its reason."""
    gappy = np.zeros(len(chosen), bool)
    sample = Sample(default_limit(len(chosen)), seed=0)
    for block in feature_blocks(source, chosen):
        gappy |= are_gappy(np.isnan(block.values))
        sample.add({"values": block.values}, np.asarray(~np.isinf(block.values).any(axis=1)))
    if sample.seen and source.read_options.guesses_missing and not source.read_options.counts:
        values, numbers = sample.finish()["values"], ~np.isin(chosen, list(source.level_readers))
        screen_fill_values(values, [source.names[at] for at in chosen], numbers, guesses=True)
        gappy |= are_gappy(np.isnan(values))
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
