"""A finished run, as the public verbs return it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from dimscan.apply import decode
from dimscan.apply.export import export_onnx
from dimscan.apply.select import Selector
from dimscan.io.formats import Data
from dimscan.progress import Progress
from dimscan.read_options import (
    FeatureKeywords,
    FileKeywords,
    PathLike,
    TableKeywords,
)
from dimscan.run_streams import Request, RunStreams, returned, streamed
from dimscan.settings import VariableKind, parse_tolerance, require_choice
from dimscan.store.folder import RunFolder


@dataclass(frozen=True, eq=False)
class Run(RunStreams):
    """Its folder, the content of its summary.json, and that of its fit.nc or scan.nc."""

    def effective_dimension(self, tolerance: float | str, curve: str = "best") -> int | None:
        """The fewest variables whose test error is within `tolerance`, or None if none are.

        With a target, the tolerance is on the error's excess over the irreducible error. "auto"
        gives the signal count, which is None if the error on hidden cells has no clear floor.
        """
        require_choice("curve", curve, tuple(self._summary.curves))
        Selector(RunFolder(self.path), self._summary).resolved(tolerance)  # an old run has no auto
        return self._summary.curves[curve].count(parse_tolerance(tolerance))

    def encode(
        self,
        data: Data,
        output: PathLike | None = None,
        *,
        tolerance: float | str | None = None,
        rank: int | None = None,
        nested: bool = False,
        encoder: VariableKind | None = None,
        errors: bool = False,
        novelty: bool = False,
        depth: bool = False,
        by_position: bool = False,
        force: bool = False,
        progress: Progress | None = None,
        **options: Unpack[FileKeywords],
    ) -> Any:
        """The variables of each row, as z1, z2, …, after any columns that are not features.

        Give `tolerance` or `rank`. `nested` gives n1, n2, …, which stay the same when more are
        added. `encoder` gives one kind of variable: "linear" as w1, w2, …, "pca" as pc1, pc2, …,
        or "columns", which needs only the kept features and gives those. `errors` adds each row's
        reconstruction error. `novelty` adds how unlike the training rows each is, where 1 is rare,
        and the feature most to blame. `output` is a file to write as well. An incomplete row is
        encoded from what it has, unless missing="drop" is given here or was given to the fit.
        Rows whose error passes 100% are refused without `force`, `errors` or `novelty`.
        Of counts, `depth` adds each row's total, with which `decode` gives counts again.
        A polars, xarray or AnnData object comes back as one, and all else as a pandas frame.
        """
        request = Request(
            tolerance, rank, nested, encoder, errors, novelty, by_position, options, depth, force
        )
        with self._encoded(data, output, request, progress or Progress()) as codes:
            return returned(codes, output)

    def encode_to(
        self,
        data: Data,
        output: PathLike,
        *,
        tolerance: float | str | None = None,
        rank: int | None = None,
        nested: bool = False,
        encoder: VariableKind | None = None,
        errors: bool = False,
        novelty: bool = False,
        depth: bool = False,
        by_position: bool = False,
        force: bool = False,
        progress: Progress | None = None,
        **options: Unpack[FileKeywords],
    ) -> int:
        """As `encode`, for data of any size: it streams to `output`, and counts the rows."""
        request = Request(
            tolerance, rank, nested, encoder, errors, novelty, by_position, options, depth, force
        )
        with self._encoded(data, output, request, progress or Progress()) as codes:
            return streamed(codes, output)

    def predict(
        self,
        data: Data,
        output: PathLike | None = None,
        *,
        tolerance: float | str | None = None,
        rank: int | None = None,
        encoder: VariableKind | None = None,
        novelty: bool = False,
        by_position: bool = False,
        progress: Progress | None = None,
        **options: Unpack[FileKeywords],
    ) -> Any:
        """Each row's targets, or its likeliest class and each one's probability, like `encode`.

        With no `tolerance` or `rank`, the variables are those of the report.
        """
        request = Request(tolerance, rank, False, encoder, False, novelty, by_position, options)
        with self._predicted(data, output, request, progress or Progress()) as predictions:
            return returned(predictions, output)

    def predict_to(
        self,
        data: Data,
        output: PathLike,
        *,
        tolerance: float | str | None = None,
        rank: int | None = None,
        encoder: VariableKind | None = None,
        novelty: bool = False,
        by_position: bool = False,
        progress: Progress | None = None,
        **options: Unpack[FileKeywords],
    ) -> int:
        """As `predict`, for data of any size: it streams to `output`, and counts the rows."""
        request = Request(tolerance, rank, False, encoder, False, novelty, by_position, options)
        with self._predicted(data, output, request, progress or Progress()) as predictions:
            return streamed(predictions, output)

    def decode(
        self,
        codes: Data,
        output: PathLike | None = None,
        *,
        encoder: VariableKind | None = None,
        probabilities: bool = False,
        depth: float | str | None = None,
        model: str | None = None,
        progress: Progress | None = None,
        **options: Unpack[TableKeywords],
    ) -> Any:
        """Rows in the input's units, or predictions, from what `encode` gave.

        The columns' names say which kind of variable they are. A bare array is read as the run's
        best, unless `encoder` says otherwise. A category gets its likeliest level, and
        `probabilities` adds that level's. Counts come as expected shares of their row, or as
        expected counts if the codes have a total, or `depth` gives one or names its column.
        If codes have no record of their model and several could be meant, `model` names one.
        """
        request = decode.Request(encoder, probabilities, depth, model)
        with self._decoded(codes, output, request, options, progress or Progress()) as rows:
            return returned(rows, output)

    def decode_to(
        self,
        codes: Data,
        output: PathLike,
        *,
        encoder: VariableKind | None = None,
        probabilities: bool = False,
        depth: float | str | None = None,
        model: str | None = None,
        progress: Progress | None = None,
        **options: Unpack[TableKeywords],
    ) -> int:
        """As `decode`, for data of any size: it streams to `output`, and counts the rows."""
        request = decode.Request(encoder, probabilities, depth, model)
        with self._decoded(codes, output, request, options, progress or Progress()) as rows:
            return streamed(rows, output)

    def impute(
        self,
        data: Data,
        output: PathLike | None = None,
        *,
        tolerance: float | str | None = None,
        rank: int | None = None,
        encoder: VariableKind | None = None,
        marks: PathLike | None = None,
        error_table: PathLike | None = None,
        probabilities: PathLike | None = None,
        by_position: bool = False,
        force: bool = False,
        progress: Progress | None = None,
        **options: Unpack[FeatureKeywords],
    ) -> Any:
        """The data with their holes filled, and every other cell as it is.

        The model is the one that did best on hidden validation cells. Given `tolerance` or `rank`,
        holes get the values that those variables rebuild, of the kind that `encoder` names.
        `output` is a file to write as well, `marks` one with 1 for each filled cell, and
        `error_table` a CSV of what `imputation_errors` gives. `probabilities` is a file with that
        of each level that was filled in. `force` is as for `encode`.

        An object in memory comes back as one of its kind, and a file as a pandas frame.
        """
        request = Request(
            tolerance, rank, False, encoder, False, False, by_position, options, force=force
        )
        files = output, marks, error_table, probabilities
        with self._imputed(data, files, request, progress) as found:
            return returned(found.filled(), output)

    def impute_to(
        self,
        data: Data,
        output: PathLike,
        *,
        tolerance: float | str | None = None,
        rank: int | None = None,
        encoder: VariableKind | None = None,
        marks: PathLike | None = None,
        error_table: PathLike | None = None,
        probabilities: PathLike | None = None,
        by_position: bool = False,
        force: bool = False,
        progress: Progress | None = None,
        **options: Unpack[FeatureKeywords],
    ) -> pd.DataFrame:
        """As `impute`, for data of any size: it streams to `output`, and returns the errors."""
        request = Request(
            tolerance, rank, False, encoder, False, False, by_position, options, force=force
        )
        files = output, marks, error_table, probabilities
        with self._imputed(data, files, request, progress) as found:
            streamed(found.filled(), output)
            return found.errors

    def imputation_errors(
        self,
        data: Data,
        *,
        tolerance: float | str | None = None,
        rank: int | None = None,
        encoder: VariableKind | None = None,
        by_position: bool = False,
        progress: Progress | None = None,
        **options: Unpack[FeatureKeywords],
    ) -> pd.DataFrame:
        """For each feature: the cells that `impute` has `filled`, and the error to expect there.

        `error` is a share of the feature's variance, and `rms_error` is in its `unit`. Of a
        category it is a share of the entropy, and there is an `accuracy`.
        """
        request = Request(
            tolerance, rank, False, encoder, False, False, by_position, options, force=True
        )
        with self._imputed(data, (None,) * 4, request, progress) as found:
            return found.errors

    def export(
        self,
        onnx: PathLike,
        *,
        tolerance: float | str | None = None,
        rank: int | None = None,
        nested: bool = False,
        encoder: VariableKind | None = None,
        progress: Progress | None = None,
    ) -> list[Path]:
        """Write encoder.onnx and decoder.onnx into the folder `onnx`, and return their paths."""
        selector = Selector(RunFolder(self.path), self._summary, nested, encoder)
        rank, progress = selector.rank_for(tolerance, rank), progress or Progress()
        selector.announce(rank, progress, tolerance)
        return export_onnx(selector, rank, Path(onnx), progress)
