"""A user's rows to variables, or on to targets, a block at a time."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from dimscan.columns.counts import Counts
from dimscan.columns.targets import Targets
from dimscan.core.result import Result
from dimscan.core.summary import Summary
from dimscan.errors import InputError
from dimscan.intake.categories import read_as
from dimscan.intake.given import Fixed
from dimscan.intake.read import measurements
from dimscan.io.attached import Attached, attach
from dimscan.io.features import feature_blocks
from dimscan.io.output import ERROR, MOST_NOVEL, NOVELTY, TOTAL_COUNT, Output, write
from dimscan.io.source import Block, Source, with_progress
from dimscan.messages import Message
from dimscan.models.codec import Codec
from dimscan.names import Features, Numbered, normalised
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.rows import too_empty
from dimscan.progress import Progress
from dimscan.read_options import Names, PathLike
from dimscan.run.given import copied, given_screened, read_for, with_copies
from dimscan.run.new_rows import NewRows, has_holes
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
    given: Fixed | Names | None = None  # what `decode` sets for all rows
    probabilities: Any = None  # whether `decode` adds them, or the file that `impute` puts them in
    marks: PathLike | None = None
    error_table: PathLike | None = None

    @classmethod
    def of(cls, verb: Callable[..., Any], named: Mapping[str, Any] = {}, /, **given: Any) -> Self:
        """From a call's arguments. Those that are not this verb's own keywords say how to read."""
        known = {each.name for each in fields(cls)} - {"options"}
        own = known.intersection(inspect.signature(verb).parameters)
        asked = {name: value for name, value in {**named, **given}.items() if name in own}
        options = {name: value for name, value in given.items() if name not in own}
        return cls(options, asked.pop("progress", None) or Progress(), **asked)

    def keeps_holes(self, summary: Summary) -> bool:
        asked = self.options.get("missing")
        return bool(asked == "keep" if asked else summary.reading.get("keeps_holes"))


def encode(result: Result, rank: int, source: Source, request: Request) -> Output:
    """The variables of every row, and if asked its error as a share of the test D₀."""
    codec, errors = result.codec(rank), request.errors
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
        parts = [codec.encode(values) if errors or codec.needs_whole_rows else values[:, :rank]]
        if request.depth and depth:
            parts.append(
                np.where(
                    np.isnan(parts[0][:, :1]),
                    np.nan,
                    depth.totals(values[:, : len(codec.scaler.low)]),
                )
            )
        if errors:
            parts.append(codec.errors(values, parts[0]) / result.summary.test_d0)
        return np.hstack(parts)

    rows = _through(result, codec, source, request, codes_of, _CODES)
    added = [*[TOTAL_COUNT] * bool(request.depth), *[ERROR] * errors, *rows.names]
    own = () if kept is None else codec.scaler.transforms.of(kept.tolist()).categories
    rows = replace(
        rows,
        names=[*result.names(rank), *added],
        origin=result.origin(codec),
        precise=kept is not None and bool(codec.scaler.beyond_float32[kept].any()),
        categories={each.column: each.levels for each in own},
    )
    return with_copies(rows, codec.given)


def predict(result: Result, rank: int, source: Source, request: Request) -> Output:
    """What the model with this many variables predicts for every row."""
    codec = result.codec(rank)
    assert codec.targets
    source.widest = len(codec.targets.outputs)

    def predicted(codec: Codec, values: FloatArray) -> FloatArray:
        return codec.predict(values) if codec.needs_whole_rows else codec.decode(values)

    rows = _through(result, codec, source, request, predicted, _PREDICTIONS)
    return as_predictions(rows, codec.targets)


def _matched(
    result: Result, codec: Codec, source: Source, request: Request
) -> tuple[Codec, dict[int, int]]:
    """The codec for this source, and the column of each feature that the source has.

    Own columns can do without the other features. They get any filler now, since it decides
    whether those are read.
    """
    summary, names, kept = result.summary, result.summary.input_features, codec.kept_features
    bare = replace(codec, filler=None)
    try:
        columns = feature_columns(source, summary, request)
    except InputError as mismatch:
        if not (kept is None or request.errors or bare.needs_whole_rows or len(kept) == len(names)):
            own = replace(summary, input_features=[names[each] for each in kept])
            columns = feature_columns(source, own, request)
            return bare, dict(zip(kept.tolist(), columns, strict=True))
        columns = _with_absent(source, summary, request, mismatch)
    if not request.keeps_holes(summary):
        codec = bare
    elif kept is not None and (codec.needs_whole_rows or _is_gappy(source, columns, codec, kept)):
        codec = result.with_filler(codec, request.progress)
    return codec, dict(enumerate(columns))


def _with_absent(
    source: Source, summary: Summary, request: Request, mismatch: InputError
) -> list[int]:
    """With a column of holes for each feature that the source lacks, if the user has asked."""
    names, found = summary.input_features, set(map(normalised, source.names))
    absent = dict.fromkeys(name for name in names if normalised(name) not in found)
    by_name = not (request.by_position or isinstance(source.names, Numbered))
    if not by_name or not 0 < len(absent) <= len(names) / 2:
        raise mismatch
    if request.options.get("missing") != "keep":
        raise InputError(mismatch.message, Message(" To do without, pass {--missing:keep}."))
    present = replace(summary, input_features=[name for name in names if name not in absent])
    columns = iter(feature_columns(source, present, request))
    request.progress.warning(
        f"{source.label} lacks {len(absent):,} of the model's {len(names):,} features, which count "
        f"as missing in every {source.unit}: {listed(list(absent))}."
    )
    return [attach(source, Attached(n, None)) if n in absent else next(columns) for n in names]


def _is_gappy(source: Source, columns: list[int], codec: Codec, kept: IntArray) -> bool:
    """In the columns of the `kept` features."""
    scaler, own_columns = codec.scaler.of_features(kept), [columns[each] for each in kept]
    _use_columns(source, own_columns)
    read_as(source, own_columns, scaler)
    return any(has_holes(block.values) for block in feature_blocks(source, own_columns))


def _through(
    result: Result,
    codec: Codec,
    source: Source,
    request: Request,
    compute: Callable[[Codec, FloatArray], FloatArray],
    words: tuple[str, str],
) -> Output:
    """What `compute` makes of the features that the model needs: all, or its own columns.

    Any novelty follows those values, and only its columns have names yet.
    """
    (doing, results), names, progress = words, result.summary.input_features, request.progress
    codec, columns = _matched(result, codec, source, request)
    kept = None if request.errors or codec.needs_whole_rows else codec.kept_features
    places = list(range(len(names))) if kept is None else kept.tolist()
    scaler, features = codec.scaler.of_features(places), [names[each] for each in places]
    chosen, measured = [columns[each] for each in places], list(columns.values())
    if len(columns) < len(names) and not isinstance(source.names, Numbered):
        every = set(names)  # a feature is not carried along, though the model does without it
        measured += [at for at, name in enumerate(source.names) if name in every]
    carry = sorted(set(carried_columns(source, chosen)) - set(measured))
    read = read_for(source, chosen, scaler, codec.given)
    copies = [len(chosen) + at for at in copied(source) if words == _CODES]
    novelty = result.novelty(places, required=request.novelty)
    fills = request.keeps_holes(result.summary) and kept is None

    def blocks() -> Iterator[Block]:
        filler = partial(result.best_filler, progress) if fills else None
        seen, empty, filled = NewRows(codec, names, features, filler), 0, 0
        rows = rows_of(source, read, carry, doing, progress, fills)
        rows = given_screened(rows, codec.given, len(chosen), progress.warning)
        for block in scaler.screened(rows, features, progress.warning):
            placed = seen.add(block.values, block.index)
            values = seen.computed(compute, block.values)
            values = np.hstack([values, block.values[:, copies]]) if copies else values
            if seen.codec.filler:
                holes = np.isnan(block.values[:, np.flatnonzero(scaler.modelled)])
                filled += int((placed & holes.any(axis=1)).sum())
            if kept is None:
                empty += int((~placed & np.isfinite(block.values.sum(axis=1))).sum())
            if novelty and request.novelty:
                values = np.hstack([values, novelty.of_rows(seen.codec, block.values)])
            yield replace(block, values=values)
        lost, incomplete = f", so their {results} are missing.", seen.unplaced - empty
        if empty:
            progress.warning(f"{empty:,} {source.unit}(s) {scaler.transforms.empty}{lost}")
        if filled and not source.read_options.missing:
            progress.notice(
                f"{filled:,} incomplete {source.unit}(s) got their {results} from the values that "
                "they have. " + Message("{--missing:drop} would give them none.")
            )
        if incomplete and fills:
            lack = too_empty(int(scaler.modelled.sum()))
            progress.warning(f"{incomplete:,} {source.unit}(s) {lack}{lost}")
        elif incomplete and (kept is None or results != "codes"):
            progress.warning(f"{incomplete:,} row(s) have a missing value{lost}" + _OFFER)
        elif incomplete:
            lost = ", so they cannot be decoded."
            progress.warning(f"{incomplete:,} row(s) lack a kept column{lost}")
        promise = result.promise(codec.rank)
        refuses = not (request.force or request.errors or request.novelty)
        seen.check(promise, novelty, progress, refuses, origin=(source, measured))

    result.announce(codec.rank, progress, request.tolerance)
    added, blamed = ([NOVELTY, MOST_NOVEL], features) if request.novelty else ([], [])
    return Output(source, added, blocks(), carry, progress.warning, blamed=blamed)


def as_predictions(rows: Output, targets: Targets) -> Output:
    """Each target; or the likeliest class, and then each one's probability."""
    names, classes = targets.task
    probabilities = [f"probability_{label}" for label in classes]

    def with_likeliest() -> Iterator[Block]:
        with closing(rows.blocks):  # type: ignore[type-var]
            for block in rows.blocks:
                likeliest = block.values[:, : len(classes)].argmax(axis=1)
                first = np.where(np.isnan(block.values[:, 0]), np.nan, likeliest)
                yield replace(block, values=np.column_stack([first, block.values]))

    return replace(
        rows,
        names=[*(f"{name}_predicted" for name in names), *probabilities, *rows.names],
        blocks=with_likeliest() if classes else rows.blocks,
        precise=bool(targets.scaler.beyond_float32.any()),
        predicts=True,
        classes=classes,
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
        is_grid = source.unit == "cell"
        raise _empty(source, "no cell that is valid in every layer" if is_grid else "no rows")
    for warning in source.warnings:
        progress.warning(warning)
    if lacking:
        lack = f"{lacking:,} cell(s) lack some layer, and have no value in the result."
        progress.warning(lack if label == "Decoding" else lack + _OFFER)


def carried_columns(source: Source, chosen: Sequence[int]) -> list[int]:
    _use_columns(source, chosen)  # a writer needs a raster's grid before the first block
    return source.others(chosen)


def _use_columns(source: Source, chosen: Sequence[int]) -> None:
    """But for those that stand in for absent features."""
    source.use_columns([at for at in chosen if at not in source.attached])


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


def feature_columns(source: Source, summary: Summary, request: Request) -> list[int]:
    """The source's column for each of the model's features, by name or if asked by position."""
    features, progress = tuple(summary.input_features), request.progress
    if not request.by_position:
        samples = source.unusable if source.transposed else ()
        if source.read_options.columns or {*source.read_options.exclude} - {*samples}:
            raise InputError.of(
                "The model's features are found by name, so {--columns} and {--exclude} have no "
                "use. Leave them out, or add {--by-position:True}."
            )
        left_out = len(set(summary.dropped_columns) - set(features))
        hint = Message(" If the measurements are those, in that order, pass {--by-position:True}.")
        if source.transposed:
            hint = Message(" If its rows are the samples, pass {--transpose:False}.")
        return Features(features, left_out).among(source.names, source.label, hint)
    if summary.transforms.get("categories"):
        source.read_options = replace(source.read_options, categories=(AUTO,))
    others = {
        *(summary.task.targets if summary.task else ()),
        *(summary.given["names"] if summary.given else ()),
    }
    chosen, _ = measurements(source, others & set(summary.dropped_columns) & {*source.names})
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
