"""From a user's inputs to the rows that a study trains and tests on."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dimscan.data.labels import Input
from dimscan.data.prepare import Prepared, prepare, prepare_split
from dimscan.data.read import read, read_like
from dimscan.data.splits import folded
from dimscan.errors import InputError
from dimscan.io.formats import Data
from dimscan.io.names import Features
from dimscan.progress import Progress
from dimscan.read_options import ReadOptions
from dimscan.settings import FitSettings, ResamplingOptions, ScanSettings


class StudyData(NamedTuple):
    prepared: Prepared
    folds: Iterable[Prepared] = ()  # each is made only when its turn comes
    inputs: Sequence[Input | None] = ()  # None can no longer be read


def read_study_data(
    data: Data,
    read_options: ReadOptions,
    validation: Data | None,
    test: Data | None,
    settings: FitSettings | ScanSettings,
    resampling: ResamplingOptions,
    progress: Progress,
) -> StudyData:
    given = [each for each in (validation, test) if each is not None]
    if given and resampling.folds:
        raise InputError(
            "--folds holds out every row in turn, so it has no use for --validation or --test. "
            "Give either it or those."
        )
    if settings.encoder == "linear" and not read_options.supervised:
        raise InputError(
            "--encoder linear counts the weighted sums that predict a target. Give --target, or "
            "leave it out."
        )
    seed, standardise = settings.seed, settings.scale == "standard"
    dataset = read(data, read_options, seed, progress)
    checked, tested = (
        read_like(source, dataset, read_options, seed) for source in (validation, test)
    )
    prepared = prepare(dataset, seed, standardise, checked, tested, bool(resampling.folds))
    features = Features(dataset.features, len(dataset.dropped_columns))
    inputs = [Input(each, read_options, features) for each in (data, *given)]
    if not resampling.folds:
        return StudyData(prepared, (), inputs)
    splits = folded(dataset, seed, resampling.folds)
    return StudyData(prepared, (prepare_split(dataset, s, standardise) for s in splits), inputs)
