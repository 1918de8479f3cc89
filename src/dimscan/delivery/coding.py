"""A user's rows to variables and back, with a word on anything that looks wrong."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dimscan.data.read import Source, read_records
from dimscan.data.records import Features, Numbered, Records, listed
from dimscan.data.scaling import FLOAT32_SAFE
from dimscan.delivery.choice import Family
from dimscan.errors import InputError
from dimscan.progress import Progress
from dimscan.settings import percent
from dimscan.store.folder import RunFolder

ERROR = "reconstruction_error"
_CODE = re.compile(r"([zn])([1-9]\d*)")


def encode(family: Family, rank: int, data: Source, errors: bool, progress: Progress) -> Records:
    """The variables of every row, and if asked its error as a share of the test D₀."""
    summary, codec = family.summary, family.codec(rank)
    features = tuple(summary["input_features"])
    left_out = len(set(summary["dropped_columns"]) - set(features))
    records = read_records(data, Features(features, left_out))
    for warning in (*records.warnings, *codec.scaler.doubts(records.values, features)):
        progress.warning(warning)

    values = codec.encode(records.values)
    if incomplete := int(np.isnan(values[:, 0]).sum()):
        progress.warning(f"{incomplete:,} row(s) have a missing value, so their codes are missing.")
    names = [f"{family.letter}{number}" for number in range(1, rank + 1)]
    if np.isnan(promised := family.curve[rank]):
        progress.warning(
            f"With {rank} variable(s) the nested model folds back and forth through the data, so "
            "near rows can get far codes. Use more of them, or leave out --nested."
        )
    else:
        error = percent(round(promised, 10))
        progress.notice(f"{rank} variable(s), with an error of {error} on held-out rows.")
    if errors:
        values = np.hstack([values, codec.errors(records.values) / summary["test_d0"]])
        names.append(ERROR)
    codes = replace(records, values=values, names=tuple(names), origin=family.origin(codec))
    # Any column named like a code would be taken for one by `decode`.
    return _renamed(codes, [n for n in _carried(codes) if _CODE.fullmatch(n.strip())], progress)


def decode(folder: RunFolder, summary: dict[str, Any], data: Source, progress: Progress) -> Records:
    """The codes' names and their number say which model made them."""
    codes = read_records(data, _code_columns)
    rank = len(codes.names)
    family = Family(folder, summary, nested=codes.names[0].startswith("n"))
    if rank > family.highest_rank:
        raise InputError(
            f"{codes.source} has {rank:,} codes, and {folder.path} makes at most "
            f"{family.highest_rank:,}. Name the run that encoded them."
        )
    codec = family.codec(rank)
    if codes.origin not in (None, family.origin(codec)):
        raise InputError(
            f"{codes.source} was not made by the model that {folder.path} has for {rank} "
            "variable(s). Give all the codes, and the run that encoded them. For fewer variables, "
            "encode again with --rank."
        )
    if (np.abs(codes.values) > FLOAT32_SAFE).any():
        raise InputError(f"{codes.source} holds codes that are infinite or huge. Encode again.")
    for warning in codes.warnings:
        progress.warning(warning)
    if codes.origin is None and codec.model is not None and not family.nested:
        progress.notice(
            f"Decoding with the model for {rank} variable(s). It suits the codes of --rank {rank}, "
            "and not the first columns of a larger set."
        )
    names = tuple(summary["input_features"])
    rows = replace(codes, values=codec.decode(codes.values), names=names, origin=None)
    return _renamed(rows, [], progress)


def _code_columns(found: Sequence[str], source: str) -> list[int]:
    if isinstance(found, Numbered):
        return list(range(len(found)))
    names = [name for name in found if _CODE.fullmatch(name)]
    wanted = [f"{names[0][0]}{number}" for number in range(1, len(names) + 1)] if names else []
    if not names or sorted(names) != sorted(wanted):
        raise InputError(
            f"{source} must have the columns z1, z2, … or n1, n2, …, each once and with no gap. "
            f"It has {listed(names or list(found))}. Give what dimscan encode wrote."
        )
    return [found.index(name) for name in wanted]


def _carried(records: Records) -> list[str]:
    return [] if records.carried is None else [str(name) for name in records.carried.columns]


def _renamed(records: Records, reserved: list[str], progress: Progress) -> Records:
    """Move aside the carried columns that have a reserved name, or that of a new column."""
    carried = _carried(records)
    taken = {*records.names, *reserved}
    clashes = [name for name in carried if name in taken]
    if records.carried is None or not clashes:
        return records
    suffix = "_input"
    while any(f"{name}{suffix}" in (*taken, *carried) for name in clashes):
        suffix += "_"
    progress.warning(f"To keep the names apart, {suffix} was added to: {listed(clashes)}.")
    names = [f"{name}{suffix}" if name in taken else name for name in carried]
    return replace(records, carried=records.carried.set_axis(names, axis=1))
