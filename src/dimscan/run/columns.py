"""Which of an input's columns are a model's features."""

from collections.abc import Sequence
from dataclasses import replace

from dimscan.core.summary import Summary
from dimscan.errors import InputError
from dimscan.intake.read import measurements
from dimscan.io.source import Source
from dimscan.messages import Message
from dimscan.names import Features, Numbered
from dimscan.progress import Progress
from dimscan.settings import AUTO
from dimscan.wording import listed


def feature_columns(
    source: Source, summary: Summary, by_position: bool, progress: Progress
) -> list[int]:
    features = tuple(summary.input_features)
    if not by_position:
        if source.read_options.columns or source.read_options.exclude:
            raise InputError.of(
                "The model's features are found by name, so {--columns} and {--exclude} have no "
                "use. Leave them out, or add {--by-position:True}."
            )
        left_out = len(set(summary.dropped_columns) - set(features))
        otherwise = Message(
            " If the measurements are those, in that order, pass {--by-position:True}."
        )
        if source.transposed:
            otherwise = Message(" If its rows are the samples, pass {--transpose:False}.")
        return Features(features, left_out).among(source.names, source.label, otherwise)
    if summary.transforms.get("categories"):
        source.read_options = replace(source.read_options, categories=(AUTO,))
    targets = summary.task.targets if summary.task else ()
    chosen, _ = measurements(source, set(targets) & set(summary.dropped_columns) & {*source.names})
    found = [source.names[column] for column in chosen]
    if len(found) != len(features):
        raise InputError(
            f"{source.label} has {len(found):,} column(s) of measurements ({listed(found)}), and "
            f"the model has {len(features):,} features ({listed(features)}). ",
            Message("Choose as many with {--columns} or {--exclude}."),
        )
    pairs = [f"{name} as {feature}" for name, feature in zip(found, features, strict=True)]
    progress.notice(f"By position: {listed(pairs, 40)}.")
    misplaced = {name for name, feature in zip(found, features, strict=True) if name != feature}
    if moved := [feature for feature in features if feature in misplaced]:
        progress.warning(f"These are matched to a feature of another name: {listed(moved)}.")
    return chosen


def has_features(source: Source, summary: Summary, by_position: bool) -> bool:
    """All of the model's."""
    if by_position:
        return len(measurements(source)[0]) >= len(summary.input_features)
    try:
        feature_columns(source, summary, by_position, Progress())
    except InputError:
        return False
    return True


def read_columns(
    source: Source, summary: Summary, kept: Sequence[int], by_position: bool, progress: Progress
) -> tuple[list[int], list[int]]:
    """The columns of the `kept` features, and those of any features at all, kept or not."""
    try:
        every = feature_columns(source, summary, by_position, progress)
        return [every[each] for each in kept], every
    except InputError:
        if len(kept) == len(summary.input_features):
            raise
    features = [summary.input_features[each] for each in kept]
    chosen = feature_columns(
        source, replace(summary, input_features=features), by_position, progress
    )
    named = () if isinstance(source.names, Numbered) else set(summary.input_features)
    return chosen, [*chosen, *(at for at, name in enumerate(source.names) if name in named)]
