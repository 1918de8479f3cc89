"""The given columns of new rows: read after the features or codes, checked, and passed on."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dimscan.columns.scaling import Scaler
from dimscan.columns.transforms import Transforms
from dimscan.errors import InputError
from dimscan.intake.categories import AsSeen, read_as
from dimscan.intake.given import Fixed, find_given
from dimscan.io.levels import LevelReader
from dimscan.io.output import Output
from dimscan.io.source import Block, Source
from dimscan.messages import Message, Option
from dimscan.models.given import Given
from dimscan.read_options import Names, several
from dimscan.wording import listed_in_quotes


def read_for(
    source: Source,
    columns: Sequence[int],
    scaler: Scaler | None,
    given: Given | None,
    fixed: Fixed | None = None,
) -> list[int]:
    """Have it read these columns as that scaler's, or as codes. Gives them and the given ones."""
    find_given(source, given.names if given else (), columns, fixed)
    codes = AsSeen(Transforms(), np.tile([[-np.inf], [np.inf]], len(columns)))
    read_as(source, columns, scaler or codes, given.scaler if given else None)
    return [*columns, *source.given]


def given_screened(
    blocks: Iterable[Block], given: Given | None, start: int, warn: Callable[[str], None]
) -> Iterator[Block]:
    """As `Scaler.screened`, for the given columns from `start` on, with a count of their holes."""
    if given is None:
        yield from blocks
        return
    lacking = 0
    for block in given.scaler.screened(blocks, given.names, warn, start):
        lacking += int(np.isnan(block.values[:, start:][:, : len(given.names)]).any(axis=1).sum())
        yield block
    if lacking:
        warn(f"{lacking:,} row(s) lack a given value, so they get no result.")


def fixed_values(asked: Fixed | Names | None, given: Given | None) -> Fixed:
    """From a mapping, or from words such as batch=A. Each is a number, or one of the levels."""
    names, fixed = given.names if given else (), {}
    if not isinstance(asked, Mapping):
        asked = dict(str(word).partition("=")[::2] for word in several(asked or ()))
    for name, value in asked.items():
        if given is None or name not in names:
            fix = f"It has {listed_in_quotes(names)}." if names else Message("Leave out {--given}.")
            raise InputError(f'The model has no given column "{name}". ', fix)
        own = given.scaler.transforms.of([names.index(name)]).categories
        labels = own[0].levels.labels if own else ()
        with suppress(ValueError, TypeError):
            if labels:
                reader = LevelReader(labels)
                fixed[name] = labels[
                    int(reader.as_known(reader.positions(pa.array([str(value)])))[0])
                ]
            elif math.isfinite(float(value)):
                fixed[name] = float(value)
        if name not in fixed:
            wanted = f"one of its levels: {listed_in_quotes(labels)}" if labels else "a number"
            raise InputError(Option("given"), f' cannot set "{name}" to "{value}". Give {wanted}.')
    return fixed


def copied(source: Source) -> list[int]:
    """Those of its given columns that an output would lack, by their places among them.

    A season is text, which a grid cannot hold, and its date is passed on anyway.
    """

    def is_lost(column: int) -> bool:
        if (own := source.attached.get(column)) is None:
            return not source.carries_columns
        return own.origin is None or own.part not in ("", "season")

    return [at for at, column in enumerate(source.given) if is_lost(column)]


def with_copies(rows: Output, given: Given | None) -> Output:
    """With the names and levels of the `copied` columns, which come last but for any novelty."""
    if not (given and (places := copied(rows.source))):
        return rows
    own, names = given.scaler.of_features(places), [given.names[at] for at in places]
    start = len(rows.names) - 2 * bool(rows.blamed)
    levels = {start + each.column: each.levels for each in own.transforms.categories}
    return replace(
        rows,
        names=[*rows.names[:start], *names, *rows.names[start:]],
        categories={**rows.categories, **levels},
        precise=rows.precise or bool(own.beyond_float32.any()),
        given=len(names),
    )
