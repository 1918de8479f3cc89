"""A user's inputs as the rows of a fit, and the rows of its excerpt looked up in them again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dimscan.core.data import SplitData
from dimscan.core.excerpt import NO_MAP, WORST_ROWS, Excerpt, Frame, Labels
from dimscan.core.result import Result
from dimscan.errors import InputError
from dimscan.intake.dispersion import scored_as, with_dispersion
from dimscan.intake.labels import Input, joined, labels_of, named_labels, pixels_of
from dimscan.intake.prepare import Prepared, prepare, prepare_split, require_suitable
from dimscan.intake.read import read, read_like
from dimscan.intake.splits import Split, folded
from dimscan.io.formats import Data
from dimscan.models.base import Model
from dimscan.models.codec import Codec
from dimscan.names import Features
from dimscan.numerics.arrays import FloatArray, IntArray, block_rows, cached_slices
from dimscan.numerics.threads import in_threads, one_thread
from dimscan.progress import Progress
from dimscan.read_options import ReadOptions
from dimscan.settings import FitSettings, ScanSettings

_MOST_SUSPECTS = 2000  # of each part


class Inputs(NamedTuple):
    prepared: Prepared
    folds: Sequence[Callable[[], Prepared]]  # each is made only when its turn comes
    sources: Sequence[Input | None]  # None can no longer be read


def read_inputs(
    sources: tuple[Data, Data | None, Data | None],
    read_options: ReadOptions,
    settings: FitSettings | ScanSettings,
    folds: int | None,
    progress: Progress,
) -> Inputs:
    """`sources` are the input, and any validation and test rows."""
    data, validation, test = sources
    given = [each for each in (validation, test) if each is not None]
    if given and folds:
        raise InputError.of(
            "{--folds} holds out every row in turn, so it has no use for {--validation} or "
            "{--test}. Give either it or those."
        )
    seed, standardise = settings.seed, settings.scale == "standard"
    dataset = read(data, read_options, seed, progress, standardise, is_split=len(given) < 2)
    read_options = read_options.completed(dataset.reading["options"], ["transpose"])
    checked, tested = (
        read_like(each, dataset, read_options, seed, standardise) for each in (validation, test)
    )
    with one_thread():
        prepared = prepare(dataset, seed, standardise, checked, tested, bool(folds), settings)
    require_suitable(settings, prepared)
    prepared = with_dispersion(prepared, read_options.dispersion)
    features = Features(dataset.features, len(dataset.dropped_columns))

    def of_fold(drawn: Split) -> Prepared:
        return scored_as(prepare_split(dataset, drawn, standardise), prepared)

    splits = folded(dataset, seed, folds) if folds else ()
    again = [Input(each, read_options, features) for each in (data, *given)]
    return Inputs(prepared, [partial(of_fold, each) for each in splits], again)


def excerpt_of(result: Result, inputs: Inputs, progress: Progress) -> Excerpt:
    """Rows are numbered here through the three parts, end to end."""
    summary, search, origins = result.summary, result.search, inputs.prepared.origins
    assert search

    def look_up(rows: IntArray, room: int) -> tuple[IntArray, Labels, IntArray, Frame | None]:
        rows = rows[np.lexsort((origins.places[rows], origins.inputs[rows]))]
        try:
            return rows, *_looked_up(inputs, rows, room)
        except InputError as error:
            loss = " So the report has no maps, and knows rows only by number."
            progress.warning(error.message + loss)
            return rows, Labels.numbered(origins.places[rows]), NO_MAP, None

    # Each search reads every row, and an unfinished run's models are about to be replaced.
    ranks = [summary.headline.rank or 1] if summary.unfinished else summary.ranks_of_note
    worst = in_threads(lambda k: _worst(result.codec(k, False), search.data), ranks, search.threads)
    by_rank = dict(zip(ranks, worst, strict=True))
    return Excerpt.of(search.data, summary.settings.seed, result.feature_errors, by_rank, look_up)


def _worst(codec: Codec, data: SplitData) -> IntArray:
    codec = replace(codec, filler=None)  # the rows are filled already

    def of(model: Model, part: int, rows: slice | IntArray) -> FloatArray:
        values, scored = data.parts[part].values[rows], data.holes and not codec.targets
        outputs = model.decode(replace(codec, model=model).encode_scaled(values))
        holes = data.holes[part][rows] if scored else None
        return codec.distortion.by_row(codec.observed(values), outputs, holes)

    # A projection takes time, so only the rows that are worst without it get one.
    rough, suspects, errors, start = codec.model.unprojected(), [], [], 0
    most = WORST_ROWS if rough.encoder is codec.model.encoder else _MOST_SUSPECTS
    for part, (values, _) in enumerate(data.parts):
        before = np.concatenate([of(rough, part, at) for at in cached_slices(values)])
        own = _largest(before, min(most, max(WORST_ROWS, block_rows(values.shape[1]))))
        suspects.append(start + own)
        errors.append(of(codec.model, part, own))
        start += len(values)
    return np.concatenate(suspects)[_largest(np.concatenate(errors), WORST_ROWS)]


def _largest(values: FloatArray, count: int) -> IntArray:
    count = min(count, len(values))
    return np.argpartition(values, -count)[-count:].copy()


def _looked_up(
    inputs: Inputs, labelled: IntArray, room: int
) -> tuple[Labels, IntArray, Frame | None]:
    """The labels of these rows, and the row at each pixel of the first input's map."""
    _, provenance, origins = inputs.prepared
    pixels, frame, each = NO_MAP, None, []
    named: list[str] = []
    for number, given in enumerate(inputs.sources):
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
                pixels, frame = pixels_of(plane, room, sampled=provenance.unsampled_rows > 0)
                pixels = np.where(pixels < 0, -1, rows[pixels])
        each.append(labels)
    return joined(each), pixels, frame
