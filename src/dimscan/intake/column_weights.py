"""--column-weight: how much each feature's error counts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from dimscan.errors import InputError
from dimscan.io.source import Source
from dimscan.messages import Message, Option
from dimscan.names import matching, with_number

AREA = "area"
_RANGE = 1e-6, 1e6  # which float32 still tells apart from the other columns
_UNEVEN = 1.1  # the largest cell over the smallest


def column_weights(source: Source, chosen: Sequence[int]) -> tuple[float, ...]:
    """One for each feature, or none if all are 1. The weights of a column's matches multiply."""
    names = [source.names[column] for column in chosen]
    weights, place = np.ones(len(names)), {name: at for at, name in enumerate(names)}
    for word in source.read_options.column_weight:
        if word == AREA:
            if (areas := source.feature_areas(chosen)) is None:
                raise InputError(
                    f"The features of {source.label} are not the cells of a grid with latitudes, ",
                    Message("so they have no areas. Leave out {--column-weight:area}."),
                )
            weights *= areas / areas.mean()
            continue
        pattern, weight = with_number(word, place)
        found = matching([pattern], names, "column_weight", f"{source.label}, among its features,")
        factor = 1 / len(found) if weight is None else _weight(weight)
        weights[[place[name] for name in found]] *= factor
    # A cosine's last bits differ between machines, and a run is known by its weights too.
    rounded = tuple(float(f"{each:.6g}") for each in np.clip(weights, *_RANGE))
    return rounded if set(rounded) != {1} else ()


def area_offer(source: Source, chosen: Sequence[int]) -> Iterator[str]:
    if source.read_options.column_weight or source.read_options.counts:
        return
    if (areas := source.feature_areas(chosen)) is not None and areas.max() > _UNEVEN * areas.min():
        yield Message(
            "The features are grid cells of unequal area, and each counts alike. To weight them as "
            "EOF analysis does, pass {--column-weight:area}."
        )


def _weight(text: str) -> float:
    with suppress(ValueError):
        if _RANGE[0] <= float(text) <= _RANGE[1]:
            return float(text)
    raise InputError(
        Option("column_weight"),
        f' cannot be "{text}". Give a number from {_RANGE[0]:g} to {_RANGE[1]:g}, as in ',
        Message("{--column-weight:ph=2}; or to leave a column out, use {--exclude}."),
    )
