"""From a user's inputs to the rows that a fit or a scan trains and tests on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from dimscan.errors import InputError
from dimscan.intake.dataset import Dataset
from dimscan.intake.dispersion import scored_as, with_dispersion
from dimscan.intake.labels import Input
from dimscan.intake.prepare import Prepared, prepare, prepare_split, require_suitable
from dimscan.intake.read import read, read_like
from dimscan.intake.splits import Split, folded
from dimscan.io.formats import Data
from dimscan.names import Features
from dimscan.progress import Progress
from dimscan.read_options import ReadOptions
from dimscan.settings import FitSettings, ScanSettings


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
    checked, tested = (
        read_like(each, dataset, read_options, seed, standardise) for each in (validation, test)
    )
    prepared = prepare(dataset, seed, standardise, checked, tested, bool(folds))
    require_suitable(settings, prepared)
    prepared = with_dispersion(prepared, read_options.dispersion)
    features = Features(dataset.features, len(dataset.dropped_columns))

    def of_fold(rows: Dataset, drawn: Split) -> Prepared:
        return scored_as(prepare_split(rows, drawn, standardise), prepared)

    return Inputs(
        prepared,
        [
            partial(of_fold, dataset, each)
            for each in (folded(dataset, seed, folds) if folds else ())
        ],
        [Input(each, read_options, features) for each in (data, *given)],
    )
