"""A user's rows to variables, or on to targets, a block at a time."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from dimscan.columns.counts import Counts
from dimscan.columns.targets import Targets
from dimscan.core.result import Result
from dimscan.core.summary import Summary
from dimscan.errors import InputError
from dimscan.intake.categories import read_as
from dimscan.intake.dataset import Sample
from dimscan.intake.read import measurements
from dimscan.io.features import feature_blocks
from dimscan.io.output import ERROR, MOST_NOVEL, NOVELTY, TOTAL_COUNT, Output, write
from dimscan.io.source import Block, Source, with_progress
from dimscan.messages import Message
from dimscan.models.codec import Codec
from dimscan.names import Features, Numbered
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.rows import too_empty, weighted
from dimscan.progress import Progress
from dimscan.read_options import PathLike
from dimscan.run import new_rows
from dimscan.settings import AUTO, VariableKind
from dimscan.wording import listed

_CODES, _PREDICTIONS = ("Encoding", "codes"), ("Predicting", "predictions")
_OFFER = Message(" To use what they have, pass {--missing:keep}.")


@dataclass(frozen=True)
class Request:
    """What a user asks of a run. Each verb has keywords for some of this."""

    options: Mapping[str, Any]  # how to read the input
    progress: Progress
    tolerance: float | str | None = None  # as it was given
    rank: int | None = None
    encoder: VariableKind | None = None
    nested: bool = False
    by_position: bool = False
    force: bool = False  # whatever the error
    errors: bool = False
    novelty: bool = False
    depth: bool | float | str | None = None
    model: str | None = None
    probabilities: Any = None  # whether `decode` adds them, or the file that `impute` puts them in
    marks: PathLike | None = None
    error_table: PathLike | None = None

    @classmethod
    def of(cls, verb: Callable[..., Any], named: Mapping[str, Any] = {}, /, **given: Any) -> Self:
        """From a call's arguments. Those that are not this verb's own keywords say how to read."""
        own = {*inspect.signature(verb).parameters} & {each.name for each in fields(cls)} - {
            "options"
        }
        asked = {name: value for name, value in {**named, **given}.items() if name in own}
        options = {name: value for name, value in given.items() if name not in own}
        return cls(options, asked.pop("progress", None) or Progress(), **asked)

    def keeps_holes(self, summary: Summary) -> bool:
        asked = self.options.get("missing")
        return bool(asked == "keep" if asked else summary.reading.get("keeps_holes"))


class ComputedRows(NamedTuple):
    """Computed, with any novelty as their last two values."""

    blocks: Iterator[Block]
    carry: list[int]
    blamed: Sequence[str]  # the features that `most_novel` chooses from

    @property
    def added(self) -> list[str]:
        return [NOVELTY, MOST_NOVEL] if self.blamed else []


def encode(result: Result, rank: int, source: Source, request: Request) -> Output:
    """The variables of every row, and if asked its error as a share of the test D₀."""
    codec, errors = _codec(result, rank, source, request), request.errors
    kept = codec.kept_features
    if errors and codec.targets:
        raise InputError.of(
            "These variables predict a target and do not rebuild the features, so {--errors} has "
            "nothing to measure. Use dimscan predict, and compare with the target."
        )

    if request.novelty and (taken := {NOVELTY, MOST_NOVEL} & set(result.names(rank))):
        raise InputError.of(
            'A kept column is called "{name}", and {--novelty} adds one of that name. Leave out '
            "{--novelty}, or get it with another {--encoder}.",
            name=min(taken),
        )

    depth = codec.scaler.transforms.find(Counts)
    if request.depth and not depth:
        raise InputError.of("This run's features are not counts. Leave out {--depth}.")

    def codes_of(codec: Codec, values: FloatArray) -> FloatArray:
        parts = [codec.encode(values) if errors or codec.needs_whole_rows else values]
        if request.depth and depth:
            parts.append(np.where(np.isnan(parts[0][:, :1]), np.nan, depth.totals(values)))
        if errors:
            parts.append(codec.errors(values, parts[0]) / result.summary.test_d0)
        return np.hstack(parts)

    rows = _through(result, codec, source, request, codes_of, _CODES)
    names = [
        *result.names(rank),
        *[TOTAL_COUNT] * bool(request.depth),
        *[ERROR] * errors,
        *rows.added,
    ]
    precise = kept is not None and bool(codec.scaler.beyond_float32[kept].any())
    origin, warn = result.origin(codec), request.progress.warning
    own = () if kept is None else codec.scaler.transforms.of(kept.tolist()).categories
    output = Output(
        source, names, rows.blocks, rows.carry, warn, origin, precise, blamed=rows.blamed
    )
    return replace(output, categories={each.column: each.levels for each in own})


def predict(result: Result, rank: int, source: Source, request: Request) -> Output:
    """What the model with this many variables predicts for every row."""
    codec = _codec(result, rank, source, request)
    assert codec.targets
    source.widest = len(codec.targets.outputs)
    compute = Codec.predict if codec.needs_whole_rows else Codec.decode
    rows = _through(result, codec, source, request, compute, _PREDICTIONS)
    return predictions_of(codec.targets, source, rows, request.progress)


def _codec(result: Result, rank: int, source: Source, request: Request) -> Codec:
    """Own columns get any filler now, since it decides whether the other features are read."""
    codec, summary = result.codec(rank), result.summary
    if not request.keeps_holes(result.summary):
        return replace(codec, filler=None)
    if (kept := codec.kept_features) is None:
        return codec
    if not has_features(source, summary, request.by_position):
        return replace(codec, filler=None)
    if codec.needs_whole_rows:
        return result.with_filler(codec, request.progress)
    chosen, _ = read_columns(source, summary, kept.tolist(), request.by_position, Progress())
    scaler = codec.scaler.of_features(kept)
    source.use_columns(chosen)
    read_as(source, chosen, scaler.transforms, scaler.ends)
    is_gappy = any(_has_holes(block.values) for block in feature_blocks(source, chosen))
    return result.with_filler(codec, request.progress) if is_gappy else codec


def _has_holes(values: FloatArray) -> bool:
    """In a row that has any value. The sea around a map is no hole."""
    holes = np.isnan(values)
    return bool(holes.any() and (holes.any(axis=1) & ~holes.all(axis=1)).any())


def _through(
    result: Result,
    codec: Codec,
    source: Source,
    request: Request,
    compute: Callable[[Codec, FloatArray], FloatArray],
    words: tuple[str, str],
) -> ComputedRows:
    """What `compute` makes of the features that the model needs: all, or its own columns."""
    (doing, results), names, progress = words, result.summary.input_features, request.progress
    kept = None if request.errors or codec.needs_whole_rows else codec.kept_features
    places = list(range(len(names))) if kept is None else kept.tolist()
    scaler, features = codec.scaler.of_features(places), [names[each] for each in places]
    chosen, measured = read_columns(source, result.summary, places, request.by_position, progress)
    carry = sorted(set(carried_columns(source, chosen)) - set(measured))
    read_as(source, chosen, scaler.transforms, scaler.ends)
    novelty = result.novelty(places, required=request.novelty)
    fills = request.keeps_holes(result.summary) and kept is None

    def blocks() -> Iterator[Block]:
        nonlocal codec
        rows, incomplete = rows_of(source, chosen, carry, doing, progress, fills), 0
        sample, empty, filled = Sample(new_rows.sample_size(len(names)), seed=0), 0, 0
        for block in scaler.screened(rows, features, progress.warning):
            if fills and not codec.filler and _has_holes(block.values):  # it takes time to choose
                codec = result.with_filler(codec, request.progress)
            values = compute(codec, block.values)
            complete = codec.can_encode(block.values)
            if codec.filler:
                filled += int((complete & np.isnan(block.values[:, scaler.modelled]).any(1)).sum())
            is_empty = ~complete & np.isfinite(block.values.sum(axis=1)) & (kept is None)
            incomplete += int((~complete & ~is_empty).sum())
            empty += int(is_empty.sum())
            sample.add({"values": block.values, "index": block.index}, complete)
            if novelty and request.novelty:
                values = np.hstack([values, novelty.of_rows(codec, block.values)])
            yield replace(block, values=values)
        if empty:
            progress.warning(
                f"{empty:,} {source.unit}(s) {scaler.transforms.empty}, so their {results} are "
                "missing."
            )
        if filled and not source.read_options.missing:
            progress.notice(
                f"{filled:,} incomplete {source.unit}(s) got their {results} from the values that "
                "they have. " + Message("{--missing:drop} would give them none.")
            )
        if incomplete and fills:
            lack = f"{source.unit}(s) {too_empty(int(scaler.modelled.sum()))}"
            progress.warning(f"{incomplete:,} {lack}, so their {results} are missing.")
        elif incomplete:
            progress.warning(
                f"{incomplete:,} row(s) have a missing value, so their {results} are missing."
                + _OFFER
                if kept is None or results != "codes"
                else f"{incomplete:,} row(s) lack a kept column, so they cannot be decoded."
            )
        if sample.seen:
            drawn = sample.finish()
            own = weighted(drawn["values"], source.locate(drawn["index"], ()).areas)
            check = new_rows.Check(codec, names, result.promise(codec.rank), novelty, features)
            refuses = not (request.force or request.errors or request.novelty)
            again = partial(new_rows.read_again, source, measured, codec)
            check.report(own, sample.seen, progress, refuses, again)

    result.announce(codec.rank, progress, request.tolerance)
    return ComputedRows(blocks(), carry, features if request.novelty else ())


def predictions_of(
    targets: Targets, source: Source, rows: ComputedRows, progress: Progress
) -> Output:
    """Each target; or the likeliest class, and then each one's probability."""
    (names, classes), precise = targets.task, bool(targets.scaler.beyond_float32.any())
    probabilities = [f"probability_{label}" for label in classes]

    def with_likeliest() -> Iterator[Block]:
        with closing(rows.blocks):  # type: ignore[type-var]
            for block in rows.blocks:
                likeliest = block.values[:, : len(classes)].argmax(axis=1)
                first = np.where(np.isnan(block.values[:, 0]), np.nan, likeliest)
                yield replace(block, values=np.column_stack([first, block.values]))

    return Output(
        source,
        [*(f"{name}_predicted" for name in names), *probabilities, *rows.added],
        with_likeliest() if classes else rows.blocks,
        rows.carry,
        progress.warning,
        precise=precise,
        predicts=True,
        classes=classes,
        blamed=rows.blamed,
    )


def each_block(
    source: Source, chosen: Sequence[int], carry: Sequence[int], label: str, progress: Progress
) -> Iterator[Block]:
    """There is at least one. Levels come as they were met."""
    block = None
    for block in with_progress(feature_blocks(source, chosen, carry, as_met=True), label, progress):
        yield block
    if block is None:
        raise _empty(source, f"no {source.unit}s{' with a value' * (source.unit == 'cell')}")


def _empty(source: Source, lack: str) -> InputError:
    return InputError(f"{source.label} has {lack}. Check that it is the right file, and whole.")


def rows_of(
    source: Source,
    chosen: Sequence[int],
    carry: Sequence[int],
    label: str,
    progress: Progress,
    keeps_holes: bool = False,
) -> Iterator[Block]:
    """All rows; but of a raster, unless it `keeps_holes`, only the cells that every layer has."""
    rows = lacking = 0
    for block in with_progress(feature_blocks(source, chosen, carry), label, progress):
        if not (source.keeps_incomplete_rows or keeps_holes):
            complete = ~np.isnan(block.values).any(axis=1)
            lacking += int((~complete).sum())
            block = Block(block.values[complete], block.index[complete])
        if len(block.index):
            rows += len(block.index)
            yield block
    if not rows:
        raise _empty(
            source, "no cell that is valid in every layer" if source.unit == "cell" else "no rows"
        )
    for warning in source.warnings:
        progress.warning(warning)
    if lacking:
        lack = f"{lacking:,} cell(s) lack some layer, and have no value in the result."
        progress.warning(lack if label == "Decoding" else lack + _OFFER)


def carried_columns(source: Source, chosen: Sequence[int]) -> list[int]:
    source.use_columns(chosen)  # a writer needs a raster's grid before the first block
    return source.others(chosen)


def returned(rows: Output, output: PathLike | None) -> Any:
    rows = replace(rows, blocks=list(rows.blocks), warn=cache(rows.warn))  # each warning once
    if output is not None:
        write(Path(output), rows)
    return rows.source.wrap_result(rows)


def streamed(rows: Output, output: PathLike) -> int:
    count = 0

    def counted() -> Iterator[Block]:
        nonlocal count
        for block in rows.blocks:
            count += len(block.index)
            yield block

    with closing(rows.blocks):  # type: ignore[type-var]
        write(Path(output), replace(rows, blocks=counted()))
    return count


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
