"""Choose the rows that a run keeps: typical ones, the worst, and one for each pixel of a map."""

from collections.abc import Sequence
from dataclasses import replace
from operator import getitem
from pathlib import Path

import numpy as np

from dimscan.core.excerpt import WORST_ROWS, Excerpt
from dimscan.core.held_out import HeldOut
from dimscan.core.summary import Summary
from dimscan.errors import InputError
from dimscan.intake.labels import Frame, Input, Labels, joined, labels_of, named_labels, pixels_of
from dimscan.intake.prepare import Prepared
from dimscan.methods.registry import load_codec
from dimscan.models.base import Model
from dimscan.numerics.arrays import FloatArray, IntArray, block_rows, row_slices
from dimscan.numerics.threads import in_threads
from dimscan.progress import Progress
from dimscan.store.folder import RunFolder

_MOST_VALUES = 1 << 21  # for each of the three purposes: 8 MiB
_MOST_ROWS, _FEWEST_ROWS = 4000, 200
_MOST_SUSPECTS = 2000  # of each part
_NO_MAP: IntArray = np.zeros((0, 0), np.int64)


def excerpt_of(
    summary: Summary,
    prepared: Prepared,
    held_out: HeldOut,
    inputs: Sequence[Input | None],
    folder: RunFolder,
    workers: int | None,
    progress: Progress,
) -> Excerpt:
    """Rows are numbered here through the three parts, end to end."""
    parts, origins = prepared.parts, prepared.origins
    starts = np.cumsum([0, *(len(rows.values) for rows in parts)])
    room = max(_FEWEST_ROWS, _MOST_VALUES // parts.train.values.shape[1])
    rng = np.random.default_rng(summary.settings.seed)

    def drawn(start: int, stop: int) -> IntArray:
        return start + rng.choice(stop - start, min(stop - start, room, _MOST_ROWS), replace=False)

    typical, tested = drawn(0, starts[3]), drawn(*starts[2:])
    # Each search reads every row, and an unfinished run's models are about to be replaced.
    searched = [summary.headline.rank or 1] if summary.unfinished else summary.ranks_of_note
    labelled = np.union1d(typical, _worst(summary, prepared, folder, searched, workers))
    labelled = labelled[np.lexsort((origins.places[labelled], origins.inputs[labelled]))]
    try:
        labels, pixels, frame = _looked_up(prepared, inputs, labelled, room)
    except InputError as error:
        progress.warning(f"{error} So the report has no maps, and knows rows only by number.")
        labels = Labels([f"row {row + 1:,}" for row in origins.places[labelled].tolist()])
        pixels, frame = _NO_MAP, None

    kept = np.unique(np.concatenate([labelled, tested, pixels[pixels >= 0]]))
    part = np.searchsorted(starts, kept, side="right") - 1
    own = [kept[part == number] - starts[number] for number in range(3)]
    weights: list[FloatArray] = [
        share * rows.weights[at]
        for rows, at, share in zip(parts, own, prepared.part_weights, strict=True)
    ]

    def among_kept(rows: IntArray) -> IntArray:
        return np.where(rows < 0, -1, np.searchsorted(kept, rows)).astype(np.int32)

    return Excerpt(
        np.vstack([rows.values[at] for rows, at in zip(parts, own, strict=True)]),
        np.concatenate(weights),
        part.astype(np.int8),
        among_kept(labelled),
        among_kept(typical),
        among_kept(tested),
        among_kept(pixels),
        np.array(searched, np.int64),
        held_out.by_feature,
        labels,
        frame,
        np.vstack([*map(getitem, prepared.holes, own)]) if prepared.holes else None,
    )


def _worst(
    summary: Summary, prepared: Prepared, folder: RunFolder, ranks: list[int], workers: int | None
) -> IntArray:
    basis = folder.read_basis()

    def at_rank(rank: int) -> IntArray:
        codec = load_codec(folder, basis, str(summary.best.models[rank]), rank)
        codec = replace(codec, filler=None)  # the rows are filled already

        def of(model: Model, part: int, rows: slice | IntArray) -> FloatArray:
            values, scored = prepared.parts[part].values[rows], prepared.holes and not codec.targets
            outputs = model.decode(replace(codec, model=model).encode_scaled(values))
            holes = prepared.holes[part][rows] if scored else None
            return codec.distortion.by_row(values[:, -outputs.shape[1] :], outputs, holes)

        # A projection takes time, so only the rows that are worst without it get one.
        rough, suspects, errors, start = codec.model.unprojected(), [], [], 0
        for part, (values, _) in enumerate(prepared.parts):
            before = np.concatenate([of(rough, part, at) for at in row_slices(values)])
            own = _largest(
                before, min(_MOST_SUSPECTS, max(WORST_ROWS, block_rows(values.shape[1])))
            )
            suspects.append(start + own)
            errors.append(of(codec.model, part, own))
            start += len(values)
        return np.concatenate(suspects)[_largest(np.concatenate(errors), WORST_ROWS)]

    return np.concatenate([np.zeros(0, np.intp), *in_threads(at_rank, ranks, workers)])


def _largest(values: FloatArray, count: int) -> IntArray:
    count = min(count, len(values))
    return np.argpartition(values, -count)[-count:].copy()


def _looked_up(
    prepared: Prepared, inputs: Sequence[Input | None], labelled: IntArray, room: int
) -> tuple[Labels, IntArray, Frame | None]:
    """The labels of these rows, and the row at each pixel of the first input's map."""
    origins = prepared.origins
    pixels, frame, each = _NO_MAP, None, []
    named: list[str] = []
    for number, given in enumerate(inputs):
        if given is None:
            raise InputError("The shards had their data in memory, so it cannot be read again.")
        index = origins.places[labelled[origins.inputs[labelled] == number]]
        with given.again() as (source, chosen):
            named = named if number else named_labels(source)
            labels = labels_of(source, chosen, index, named)
            (rows,) = np.nonzero(origins.inputs == number)
            if number:
                places = [f"{Path(source.label).name}, {place}" for place in labels.places]
                labels = replace(labels, places=places)
            elif plane := source.plane(origins.places[rows]):
                pixels, frame = pixels_of(plane, room, sampled=prepared.unsampled_rows > 0)
                pixels = np.where(pixels < 0, -1, rows[pixels])
        each.append(labels)
    return joined(each), pixels, frame
