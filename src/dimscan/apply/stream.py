"""A user's rows to variables, and on to features or targets, a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from dimscan.apply.columns import code_columns, feature_columns
from dimscan.apply.select import Selector
from dimscan.data.scaling import FLOAT32_SAFE
from dimscan.data.targets import Targets
from dimscan.errors import InputError
from dimscan.io.output import ERROR, Output
from dimscan.io.source import Block, Source, with_progress
from dimscan.models.codec import Codec
from dimscan.progress import Progress
from dimscan.store.curve import PCA
from dimscan.store.folder import RunFolder
from dimscan.store.summary import Summary
from dimscan.util.arrays import FloatArray

_CODES, _PREDICTIONS = ("Encoding", "codes"), ("Predicting", "predictions")


def encode(
    selector: Selector,
    rank: int,
    source: Source,
    errors: bool,
    by_position: bool,
    progress: Progress,
) -> Output:
    """The variables of every row, and if asked its error as a share of the test D₀."""
    codec = selector.codec(rank)
    if errors and codec.targets:
        raise InputError(
            "These variables predict a target and do not rebuild the features, so --errors has "
            "nothing to measure. Use dimscan predict, and compare with the target."
        )

    def codes_of(values: FloatArray) -> FloatArray:
        codes = codec.encode(values)
        if not errors:
            return codes
        return np.hstack([codes, codec.errors(values, codes) / selector.summary.test_d0])

    blocks, carry = _through(selector, codec, source, by_position, codes_of, _CODES, progress)
    names = [*selector.names(rank), *[ERROR] * errors]
    return Output(source, names, blocks, carry, progress.warning, selector.origin(codec))


def predict(
    selector: Selector, rank: int, source: Source, by_position: bool, progress: Progress
) -> Output:
    """What the model with this many variables predicts for every row."""
    codec = selector.codec(rank)
    assert codec.targets
    source.widest = len(codec.targets.outputs)
    work = _through(selector, codec, source, by_position, codec.predict, _PREDICTIONS, progress)
    return _predictions(codec.targets, source, *work, progress)


def _through(
    selector: Selector,
    codec: Codec,
    source: Source,
    by_position: bool,
    compute: Callable[[FloatArray], FloatArray],
    words: tuple[str, str],
    progress: Progress,
) -> tuple[Iterator[Block], list[int]]:
    """The blocks that `compute` makes of the features, and the columns that they carry."""
    features, (doing, results) = tuple(selector.summary.input_features), words
    chosen = feature_columns(source, selector.summary, by_position, progress)
    carry = _others(source, chosen)

    def blocks() -> Iterator[Block]:
        rows, incomplete = _rows(source, chosen, carry, doing, progress), 0
        for block in codec.scaler.screened(rows, features, progress.warning):
            values = compute(block.values)
            incomplete += int(np.isnan(values[:, 0]).sum())
            yield replace(block, values=values)
        if incomplete:
            progress.warning(
                f"{incomplete:,} row(s) have a missing value, so their {results} are missing."
            )

    selector.announce(codec.rank, progress)
    return blocks(), carry


def _predictions(
    targets: Targets, source: Source, blocks: Iterator[Block], carry: list[int], progress: Progress
) -> Output:
    """Each target; or the likeliest class, and then each one's probability."""
    (names, classes), precise = targets.task, bool(targets.scaler.beyond_float32.any())

    def with_likeliest() -> Iterator[Block]:
        with closing(blocks):  # type: ignore[type-var]
            for block in blocks:
                first = np.where(np.isnan(block.values[:, 0]), np.nan, block.values.argmax(axis=1))
                yield replace(block, values=np.column_stack([first, block.values]))

    return Output(
        source,
        [*(f"{name}_predicted" for name in names), *(f"probability_{c}" for c in classes)],
        with_likeliest() if classes else blocks,
        carry,
        progress.warning,
        precise=precise,
        predicts=True,
        classes=classes,
    )


def decode(folder: RunFolder, summary: Summary, source: Source, progress: Progress) -> Output:
    """The codes' names and their number say which model made them."""
    chosen = code_columns(source.names, source.label)
    rank, carry = len(chosen), _others(source, chosen)
    selector = Selector(folder, summary, nested=source.names[chosen[0]].startswith("n"))
    if rank > selector.highest_rank:
        raise InputError(
            f"{source.label} has {rank:,} codes, and {folder.path} makes at most "
            f"{selector.highest_rank:,}. Name the run that encoded them."
        )
    codec = selector.codec(rank)
    if source.origin not in (None, selector.origin(codec)):
        raise InputError(
            f"{source.label} was not made by the model that {folder.path} has for {rank} "
            "variable(s). Give all the codes, and the run that encoded them. For fewer variables, "
            "encode again with --rank."
        )
    if source.origin is None and selector.model_name(rank) != PCA and not selector.nested:
        progress.notice(
            f"Decoding with the model for {rank} variable(s). It suits the codes of --rank {rank}, "
            "and not the first columns of a larger set."
        )
    names = codec.targets.outputs if codec.targets else summary.input_features

    def blocks() -> Iterator[Block]:
        source.widest = len(names)
        for block in _rows(source, chosen, carry, "Decoding", progress):
            if (np.abs(block.values) > FLOAT32_SAFE).any():
                raise InputError(
                    f"{source.label} holds codes that are infinite or huge. Encode again."
                )
            yield replace(block, values=codec.decode(block.values))

    if codec.targets:
        return _predictions(codec.targets, source, blocks(), carry, progress)
    precise, layout = bool(codec.scaler.beyond_float32.any()), selector.basis.layout
    return Output(source, names, blocks(), carry, progress.warning, None, precise, layout)


def _rows(
    source: Source, chosen: Sequence[int], carry: Sequence[int], label: str, progress: Progress
) -> Iterator[Block]:
    """All rows, but of a raster only the cells that are valid in every layer."""
    rows = partial = 0
    for block in with_progress(source.blocks(chosen, carry), label, progress):
        if not source.keeps_incomplete_rows:
            complete = ~np.isnan(block.values).any(axis=1)
            partial += int((~complete).sum())
            block = Block(block.values[complete], block.index[complete])
        if len(block.index):
            rows += len(block.index)
            yield block
    if not rows:
        lack = "no cell that is valid in every layer" if source.unit == "cell" else "no rows"
        raise InputError(f"{source.label} has {lack}. Check that it is the right file, and whole.")
    for warning in source.warnings:
        progress.warning(warning)
    if partial:
        progress.warning(f"{partial:,} cell(s) lack some layer, and have no value in the result.")


def _others(source: Source, chosen: Sequence[int]) -> list[int]:
    source.use_columns(chosen)  # a writer needs a raster's grid before the first block
    return source.others(chosen)
