"""From a user's inputs to the rows that a study trains and tests on."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from dimscan.errors import InputError
from dimscan.intake.dispersion import scored_as, with_dispersion
from dimscan.intake.labels import Input
from dimscan.intake.prepare import Prepared, prepare, prepare_split
from dimscan.intake.read import read, read_like
from dimscan.intake.splits import folded
from dimscan.io.formats import Data
from dimscan.methods.kernel.columns import forced_columns
from dimscan.names import Features
from dimscan.progress import Progress
from dimscan.read_options import ReadOptions
from dimscan.settings import FitSettings, ResamplingOptions, ScanSettings
from dimscan.store.strict_json import Json
from dimscan.wording import listed

_MOST_FORCED = 64

_Sources = tuple[Data, Data | None, Data | None]  # the input, and any validation and test rows


class StudyData(NamedTuple):
    prepared: Prepared
    folds: Iterable[Prepared] = ()  # each is made only when its turn comes
    inputs: Sequence[Input | None] = ()  # None can no longer be read


def read_study_data(
    sources: _Sources,
    read_options: ReadOptions,
    settings: FitSettings | ScanSettings,
    resampling: ResamplingOptions,
    progress: Progress,
    begun: Json,
) -> StudyData:
    """`begun` is the manifest of the folder, if it holds a run.

    The first release split by random rows where later ones find dates, groups or near copies, and
    used some columns that they leave out. Such a run goes on as it began, with any caveat.
    """
    rows = _read(sources, read_options, settings, resampling, progress)
    stored = begun.get("data", {})
    if not stored or "caveats" in stored or stored["fingerprint"] == rows.prepared.fingerprint:
        return rows
    with suppress(InputError):
        labels = [
            name for name in stored["input_features"] if name in rows.prepared.dropped_columns
        ]
        columns = (*(read_options.columns or "*"), *labels) if labels else read_options.columns
        at_random = stored["split"].startswith("random rows")
        split = "rows" if at_random else read_options.split
        earlier = replace(read_options, columns=columns, split=split)
        as_before = _read(sources, earlier, settings, resampling, progress)
        if as_before.prepared.fingerprint == stored["fingerprint"]:
            progress.warning(
                "This run keeps the columns and the split that it was begun with. A new folder "
                f"would differ: {rows.prepared.account()}"
            )
            return as_before
    return rows


def _read(
    sources: _Sources,
    read_options: ReadOptions,
    settings: FitSettings | ScanSettings,
    resampling: ResamplingOptions,
    progress: Progress,
) -> StudyData:
    data, validation, test = sources
    given = [each for each in (validation, test) if each is not None]
    if given and resampling.folds:
        raise InputError(
            "--folds holds out every row in turn, so it has no use for --validation or --test. "
            "Give either it or those."
        )
    if settings.kind == "scan" and settings.encoder == "linear" and not read_options.supervised:
        raise InputError(
            "In a scan, --encoder linear counts the weighted sums that predict a target. Give "
            "--target; or for those that rebuild the features, use dimscan fit."
        )
    seed, standardise = settings.seed, settings.scale == "standard"
    dataset = read(data, read_options, seed, progress, standardise, is_split=len(given) < 2)
    checked, tested = (
        read_like(each, dataset, read_options, seed, standardise) for each in (validation, test)
    )
    prepared = prepare(dataset, seed, standardise, checked, tested, bool(resampling.folds))
    require_suitable(settings, prepared)
    prepared = with_dispersion(prepared, read_options.dispersion)
    features = Features(dataset.features, len(dataset.dropped_columns))
    inputs = [Input(each, read_options, features) for each in (data, *given)]
    if not resampling.folds:
        return StudyData(prepared, (), inputs)
    splits = folded(dataset, seed, resampling.folds)
    return StudyData(
        prepared,
        (scored_as(prepare_split(dataset, s, standardise), prepared) for s in splits),
        inputs,
    )


def require_suitable(settings: FitSettings | ScanSettings, prepared: Prepared) -> None:
    """Refuse a kind of variable, or a forced column, that these data cannot have."""
    if settings.encoder == "pca" and prepared.targets:
        raise InputError(
            "PCA's variables take no notice of a target. Leave out --encoder pca or --target."
        )
    distortion = prepared.distortion
    if settings.encoder == "columns" and not (
        distortion.suits_least_squares or distortion.is_categorical
    ):
        raise InputError("Columns are chosen only by squared error. Leave out --encoder columns.")
    forced = forced_columns(settings, prepared.input_features)
    if constant := [name for name in forced if name in prepared.dropped_columns]:
        raise InputError(
            f"--keep names what is constant in the training rows, and so tells nothing: "
            f"{listed(constant)}. Take it out of --keep."
        )
    if len(forced) > (most := min(_MOST_FORCED, len(prepared.parts.train.values) // 2)):
        raise InputError(
            f"--keep names {len(forced):,} columns, and with these rows the limit is {most}. "
            "Name fewer."
        )
