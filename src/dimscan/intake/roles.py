"""The columns that are not features, but give a row's group, weight, place or time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dimscan.errors import InputError
from dimscan.intake.dataset import Columns, Dataset
from dimscan.io.arrow import as_floats, labels_in
from dimscan.io.geography import on_equal_area_map
from dimscan.io.source import Block, Source
from dimscan.io.table.cells import MISSING, readings
from dimscan.messages import Message, Option
from dimscan.names import unknown_column

_LABELS = ("group", "time")
_RANGES = {
    "weight": (0.0, 1e30, "a weight of 0 or more"),
    "depth": (0.0, 1e30, "a total of 0 or more"),
    "lon": (-360.0, 360.0, "a longitude in degrees"),
    "lat": (-90.0, 90.0, "a latitude in degrees"),
}


class Roles:
    """Finds each among the source's columns, or else in what identifies its rows."""

    def __init__(self, source: Source, columns: dict[str, str]) -> None:
        self._source, self.columns = source, columns
        known = source.all_names
        for role, column in columns.items():
            if column not in known:
                raise unknown_column(column, known, role, source.label)
        own = {role: source.names.index(n) for role, n in columns.items() if n in source.names}
        self._carried = [role for role in own if role in _LABELS and source.carries_columns]
        self._numeric = [role for role in own if role not in self._carried]
        self.numeric = [own[role] for role in self._numeric]
        self.carried = [own[role] for role in self._carried]

    def of(self, block: Block) -> Columns:
        """Each role's values, from a block that ends with `numeric` and carries `carried`."""
        first = block.values.shape[1] - len(self.numeric)
        found: Columns = dict(zip(self._numeric, block.values[:, first:].T, strict=True))
        cells = dict(zip(self._carried, block.carried, strict=True))
        if others := set(self.columns) - set(found) - set(cells):
            identity = self._source.identity(block.index)
            cells |= {role: identity[self.columns[role]] for role in others}
        for role, column in cells.items():
            if role in _LABELS:  # as a group, NA is a label like any other: it may be Namibia
                found[role] = labels_in(column, Option(role), MISSING if role == "time" else [""])
            else:
                found[role] = self._numbers(column, role)
        for role in set(found) & set(_RANGES):
            least, most, kind = _RANGES[role]
            if (wrong := (found[role] < least) | (found[role] > most)).any():
                row = int(wrong.argmax())
                raise InputError(
                    f'{self._source.label}, column "{self.columns[role]}", '
                    f"{self._source.place(int(block.index[row]))}: {found[role][row]:g} is not "
                    f"{kind}. Correct it, or give ",
                    Option(role),
                    " another column.",
                )
        return {role: found[role] for role in self.columns}

    def add_to(self, dataset: Dataset, found: Columns) -> Dataset:
        """With weights, and what decides the split. The user's columns overrule the format."""
        options = self._source.read_options
        split = "auto" if options.time else options.split
        known = self._source.locate(dataset.places(), dataset.features)
        dataset = replace(dataset, weights=found.get("weight"), areas=known.areas)
        dataset = replace(dataset.with_warnings(*known.warnings), block_side=options.block_km)
        if "group" in found:
            return replace(dataset, groups=pd.factorize(found["group"])[0])
        if "time" in found:
            return replace(dataset, times=self._in_order(found["time"]))
        if "lon" in found:
            east, north = np.radians([np.mod(found["lon"] + 180, 360) - 180, found["lat"]])
            return replace(dataset, positions=on_equal_area_map(east, north))
        if split == "rows":
            return dataset
        if split == "time" and known.times is None:
            return replace(dataset, times=dataset.places())
        if split == "time" or known.positions is None:
            return replace(dataset, times=known.times)
        return replace(dataset, positions=known.positions, position_unit=known.position_unit)

    def _numbers(self, column: pa.Array, role: str) -> NDArray[Any]:
        try:
            return as_floats(column)
        except pa.ArrowException as error:
            said = f'{self._source.label}: "{self.columns[role]}" does not hold numbers. Give '
            raise InputError(said, Option(role), " another column.") from error

    def _in_order(self, labels: NDArray[Any]) -> NDArray[Any]:
        codes, distinct = pd.factorize(labels)
        orders = {np.unique(each, return_inverse=True)[1].tobytes() for each in readings(distinct)}
        if len(orders) != 1:
            cause = "may have the day or the month first" if orders else "are not all times"
            raise InputError(
                f'{self._source.label}: the values of "{self.columns["time"]}", such as '
                f'"{distinct[0]}", {cause}. Write them as numbers or like 2024-01-31; or, if the ',
                Message("rows are in order of time, pass {--split:time} in place of {--time}."),
            )
        return np.asarray(np.frombuffer(orders.pop(), np.intp)[codes])
