"""Variables back to features or targets, a block at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dimscan.columns.scaling import FLOAT32_SAFE
from dimscan.core.novelty import code_ends, count_strays, stray_codes
from dimscan.errors import InputError
from dimscan.intake.categories import read_as
from dimscan.intake.roles import Roles
from dimscan.io.output import IN_OBS, TOTAL_COUNT, Output
from dimscan.io.source import Block, Source
from dimscan.messages import Message
from dimscan.models.codec import Codec
from dimscan.progress import Progress
from dimscan.run.codes import Codes
from dimscan.run.stream import ComputedRows, Request, carried_columns, predictions_of, rows_of
from dimscan.settings import not_valid


def decode(found: Codes, source: Source, request: Request) -> Output:
    (selector, chosen), progress = found, request.progress
    codec = selector.codec(len(chosen))
    kept, categories = codec.kept_features, codec.scaler.transforms.categories
    names = codec.targets.outputs if codec.targets else selector.summary.input_features
    depth, roles = _depth(codec, source, request.depth, progress)
    carry = carried_columns(source, chosen)
    if request.probabilities and (codec.targets or not categories):
        raise InputError.of("These variables rebuild no category. Leave out {--probabilities}.")

    def blocks() -> Iterator[Block]:
        source.widest = len(names)
        if kept is not None:
            own = codec.scaler.of_features(kept)
            read_as(source, chosen, own.transforms, own.ends)
        rows = rows_of(source, [*chosen, *roles.numeric], carry, "Decoding", progress)
        if kept is not None and not roles.numeric:  # measurements, with all of their pitfalls
            rows = codec.scaler.of_features(kept).screened(
                rows, selector.names(codec.rank), progress.warning
            )
        excerpt, strays = selector.cache.stored_excerpt(), 0
        ends = code_ends(codec, excerpt.values) if excerpt else None
        for block in rows:
            codes = block.values[:, : len(chosen)]
            if kept is None and (np.abs(codes) > FLOAT32_SAFE).any():
                raise InputError(
                    f"{source.label} holds codes that are infinite or huge. Encode again."
                )
            values = codec.decode(codes)
            strays += count_strays(codec, ends, codes, values)
            if roles.columns:
                values *= roles.of(replace(block, carried=()))["depth"][:, None]
            elif depth != 1:
                values *= depth
            if request.probabilities:
                values = np.hstack([values, codec.probabilities(codes)])
            yield replace(block, values=values)
        if strays:
            progress.warning(stray_codes(strays))

    if codec.targets:
        return predictions_of(codec.targets, source, ComputedRows(blocks(), carry, ()), progress)
    added = probability_names(names, codec) if request.probabilities else []
    return Output(
        source,
        [*names, *added],
        blocks(),
        carry,
        progress.warning,
        precise=bool(codec.scaler.beyond_float32.any()),
        layout=None if added else selector.basis.layout,  # which has no place for them
        categories={each.column: each.levels for each in categories},
    )


def probability_names(features: list[str], codec: Codec) -> list[str]:
    """One for each category, unlike any feature's."""
    taken, found = set(features), []
    for each in codec.scaler.transforms.categories:
        name = f"{features[each.column]}_probability"
        while name in taken:
            name += "_"
        found.append(name)
    return found


def _depth(
    codec: Codec, source: Source, asked: float | str | None, progress: Progress
) -> tuple[float, Roles]:
    """What the shares of counts are multiplied by: one number, or else a column."""
    if codec.targets or not codec.scaler.transforms.is_relative:
        if asked is not None:
            raise InputError.of("These variables rebuild no counts. Leave out {--depth}.")
        return 1.0, Roles(source, {})
    known = {*source.names, *source.identity(np.arange(0))}
    if asked is None:
        asked = next((name for name in (TOTAL_COUNT, IN_OBS[TOTAL_COUNT]) if name in known), None)
    if asked is None:
        progress.notice(
            Message("Giving each feature's expected share of its row. For counts, pass {--depth}.")
        )
        return 1.0, Roles(source, {})
    try:
        number = float(asked) if asked not in known else None
    except ValueError:
        number = None
    if number is None:
        progress.notice(f'Giving expected counts, which in each row add up to its "{asked}".')
        return 1.0, Roles(source, {"depth": str(asked)})
    if not 0 < number < math.inf:
        raise not_valid("depth", asked, "Give a positive number, or a column.")
    return number, Roles(source, {})
