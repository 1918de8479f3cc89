"""One rank's model, written for use without dimscan."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dimscan.core.result import Result
from dimscan.errors import InputError, require
from dimscan.io.atomic import atomically
from dimscan.progress import Progress
from dimscan.wording import listed


def export_onnx(result: Result, rank: int, folder: Path, progress: Progress) -> list[Path]:
    """The encoder's file and the decoder's. Neither takes its name until both are written."""
    if folder.is_file() or (folder.suffix == ".onnx" and not folder.is_dir()):
        raise InputError.of(
            "{--onnx} takes a folder, for encoder.onnx and decoder.onnx, and {path} names a file. "
            "For example: {--onnx:model}.",
            path=folder,
        )
    require("onnx", "onnx", "Exporting to ONNX")
    from dimscan.run.onnx import graphs

    codec, features = result.codec(rank), result.summary.input_features
    if codec.filler:
        progress.warning(
            "The graphs fill no holes, and give NaN for a row that has one. Run dimscan impute on "
            "such rows first."
        )
    if texts := [
        features[each.column]
        for each in codec.scaler.transforms.categories
        if each.levels.numbers() is None
    ]:
        progress.notice(
            f"The graphs take and give a number for each level of {listed(texts)}. Their metadata "
            'lists those, under "levels".'
        )
    if blurred := [features[column] for column in np.flatnonzero(codec.scaler.beyond_float32)]:
        progress.warning(
            f"The graphs take and give float32, which keeps fewer than four digits of the range of "
            f"{listed(blurred)}. If that is too few, subtract their offsets and fit again."
        )
    files = graphs(codec, features, result.names(rank), result.origin(codec))
    with ExitStack() as unfinished:
        for name, content in files.items():
            unfinished.enter_context(atomically(folder / name)).write_bytes(content)
    return [folder / name for name in files]
