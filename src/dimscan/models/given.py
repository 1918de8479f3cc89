"""Columns that every decoder gets for free, so that the variables need hold only what is left."""

from typing import NamedTuple

from dimscan.columns.transforms import Transforms


class GivenColumns(NamedTuple):
    names: tuple[str, ...]
    transforms: Transforms
