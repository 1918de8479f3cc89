"""Which of an input's columns are a model's features, or its codes."""

from collections.abc import Sequence

from dimscan.data.read import measurements
from dimscan.errors import InputError
from dimscan.io.names import Features, Numbered, listed
from dimscan.io.output import CODE_NAME
from dimscan.io.source import Source
from dimscan.progress import Progress
from dimscan.store.summary import Summary


def feature_columns(
    source: Source, summary: Summary, by_position: bool, progress: Progress
) -> list[int]:
    features = tuple(summary.input_features)
    if not by_position:
        if source.read_options.columns or source.read_options.exclude:
            raise InputError(
                "The model's features are found by name, so --columns and --exclude have no use. "
                "Leave them out, or add --by-position."
            )
        left_out = len(set(summary.dropped_columns) - set(features))
        otherwise = " If the measurements are those, in that order, pass --by-position."
        return Features(features, left_out).among(source.names, source.label, otherwise)
    targets = summary.task.targets if summary.task else ()
    chosen, _ = measurements(source, set(targets) & set(summary.dropped_columns) & {*source.names})
    found = [source.names[column] for column in chosen]
    if len(found) != len(features):
        raise InputError(
            f"{source.label} has {len(found):,} column(s) of measurements ({listed(found)}), and "
            f"the model has {len(features):,} features ({listed(features)}). Choose as many with "
            "--columns or --exclude."
        )
    pairs = [f"{name} as {feature}" for name, feature in zip(found, features, strict=True)]
    progress.notice(f"By position: {listed(pairs, 40)}.")
    misplaced = {name for name, feature in zip(found, features, strict=True) if name != feature}
    if moved := [feature for feature in features if feature in misplaced]:
        progress.warning(f"These are matched to a feature of another name: {listed(moved)}.")
    return chosen


def code_columns(found: Sequence[str], source: str) -> list[int]:
    if isinstance(found, Numbered):
        return list(range(len(found)))
    names = [name for name in found if CODE_NAME.fullmatch(name)]
    wanted = [f"{names[0][0]}{number}" for number in range(1, len(names) + 1)] if names else []
    if not names or sorted(names) != sorted(wanted):
        raise InputError(
            f"{source} must have the columns z1, z2, … or n1, n2, …, each once and with no gap. "
            f"It has {listed(names or list(found))}. Give what dimscan encode wrote."
        )
    return [found.index(name) for name in wanted]
