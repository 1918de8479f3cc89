"""A finished run, as the public verbs return it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import pandas as pd

from dimscan.apply import stream
from dimscan.apply.export import export_onnx
from dimscan.apply.filling import imputing_codec
from dimscan.apply.impute import Imputation
from dimscan.apply.select import Selector
from dimscan.errors import InputError
from dimscan.explain.explanation import as_csv
from dimscan.io.formats import Data
from dimscan.io.open import opened, paths_in, require_use
from dimscan.io.output import Output
from dimscan.io.source import Block, Source
from dimscan.io.write import check_output, has_names, write
from dimscan.progress import Progress
from dimscan.read_options import (
    TABLE_OPTIONS,
    FeatureKeywords,
    FileKeywords,
    PathLike,
    ReadOptions,
    TableKeywords,
)
from dimscan.run_views import RunViews
from dimscan.settings import VariableKind, parse_tolerance, require_choice
from dimscan.store.folder import RunFolder
from dimscan.util.files import write_atomically


@dataclass(frozen=True, eq=False)
class Run(RunViews):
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
        by_position: bool = False,
        progress: Progress | None = None,
        **options: Unpack[FileKeywords],
    ) -> Any:
        """The variables of each row, as z1, z2, …, after any columns that are not features.

        Give `tolerance` or `rank`. `nested` gives n1, n2, …, which stay the same when more are
        added. `encoder` gives one kind of variable: "linear" as w1, w2, …, "pca" as pc1, pc2, …,
        or "columns", which needs only the kept features and gives those. `errors` adds each row's
        reconstruction error. `novelty` adds how unlike the training rows each is, where 1 is rare,
        and the feature most to blame. `output` is a file to write as well. With missing="keep",
        which is the default if the run kept holes, an incomplete row is encoded from what it has.
        A polars, xarray or AnnData object comes back as one, and all else as a pandas frame.
        """
        request = _Request(tolerance, rank, nested, encoder, errors, novelty, by_position, options)
        with self._encoded(data, output, request, progress or Progress()) as codes:
            return _returned(codes, output)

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
        by_position: bool = False,
        progress: Progress | None = None,
        **options: Unpack[FileKeywords],
    ) -> int:
        """As `encode`, for data of any size: it streams to `output`, and counts the rows."""
        request = _Request(tolerance, rank, nested, encoder, errors, novelty, by_position, options)
        with self._encoded(data, output, request, progress or Progress()) as codes:
            return _streamed(codes, output)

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
        request = _Request(tolerance, rank, False, encoder, False, novelty, by_position, options)
        with self._predicted(data, output, request, progress or Progress()) as predictions:
            return _returned(predictions, output)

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
        request = _Request(tolerance, rank, False, encoder, False, novelty, by_position, options)
        with self._predicted(data, output, request, progress or Progress()) as predictions:
            return _streamed(predictions, output)

    def decode(
        self,
        codes: Data,
        output: PathLike | None = None,
        *,
        encoder: VariableKind | None = None,
        progress: Progress | None = None,
        **options: Unpack[TableKeywords],
    ) -> Any:
        """Rows in the input's units, or predictions, from what `encode` gave.

        The columns' names say which kind of variable they are. A bare array is read as the run's
        best, unless `encoder` says otherwise.
        """
        with self._decoded(codes, output, encoder, options, progress or Progress()) as rows:
            return _returned(rows, output)

    def decode_to(
        self,
        codes: Data,
        output: PathLike,
        *,
        encoder: VariableKind | None = None,
        progress: Progress | None = None,
        **options: Unpack[TableKeywords],
    ) -> int:
        """As `decode`, for data of any size: it streams to `output`, and counts the rows."""
        with self._decoded(codes, output, encoder, options, progress or Progress()) as rows:
            return _streamed(rows, output)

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
        by_position: bool = False,
        progress: Progress | None = None,
        **options: Unpack[FeatureKeywords],
    ) -> Any:
        """The data with their holes filled, and every other cell as it is.

        The model is the one that did best on hidden validation cells. Given `tolerance` or `rank`,
        holes get the values that those variables rebuild, of the kind that `encoder` names.
        `output` is a file to write as well, `marks` one with 1 for each filled cell, and
        `error_table` a CSV of what `imputation_errors` gives.

        An object in memory comes back as one of its kind, and a file as a pandas frame.
        """
        request = _Request(tolerance, rank, False, encoder, False, False, by_position, options)
        with self._imputed(data, (output, marks, error_table), request, progress) as found:
            return _returned(found.filled(), output)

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
        by_position: bool = False,
        progress: Progress | None = None,
        **options: Unpack[FeatureKeywords],
    ) -> pd.DataFrame:
        """As `impute`, for data of any size: it streams to `output`, and returns the errors."""
        request = _Request(tolerance, rank, False, encoder, False, False, by_position, options)
        with self._imputed(data, (output, marks, error_table), request, progress) as found:
            _streamed(found.filled(), output)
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

        `error` is a share of the feature's variance, and `rms_error` is in its `unit`.
        """
        request = _Request(tolerance, rank, False, encoder, False, False, by_position, options)
        with self._imputed(data, (None, None, None), request, progress) as found:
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

    @contextmanager
    def _encoded(
        self, data: Data, output: PathLike | None, request: "_Request", progress: Progress
    ) -> Iterator[Output]:
        selector = Selector(RunFolder(self.path), self._summary, request.nested, request.encoder)
        rank = selector.rank_for(request.tolerance, request.rank)
        other_kind = selector.kind != self._summary.only_kind
        flags = {"nested": request.nested, "encoder": other_kind, "errors": request.errors}
        _require_names(output, "decoded by the wrong model", **flags, novelty=request.novelty)
        with self._features(data, output, request.options) as source:
            yield stream.encode(selector, rank, source, self._of_rows(request), progress)

    @contextmanager
    def _predicted(
        self, data: Data, output: PathLike | None, request: "_Request", progress: Progress
    ) -> Iterator[Output]:
        if self._summary.task is None:
            raise InputError(
                f"{self.path} was made without a target, so it predicts nothing. Run dimscan fit "
                "with --target; or for this run's variables, dimscan encode."
            )
        selector = Selector(RunFolder(self.path), self._summary, encoder=request.encoder)
        rank = selector.rank_or_usual(request.tolerance, request.rank, least=0)
        _require_names(output, "misread", novelty=request.novelty)
        with self._features(data, output, request.options) as source:
            yield stream.predict(selector, rank, source, self._of_rows(request), progress)

    @contextmanager
    def _imputed(
        self,
        data: Data,
        files: tuple[PathLike | None, ...],
        request: "_Request",
        progress: Progress | None,
    ) -> Iterator[Imputation]:
        """`files` are for the result, its marks and its errors. This writes the last two."""
        ReadOptions.of(request.options, FeatureKeywords)
        (output, marks, error_table), progress = files, progress or Progress()
        if len({Path(each).resolve() for each in files if each}) < sum(map(bool, files)):
            raise InputError("-o, --marks and --error-table each need a file of their own.")
        if error_table and Path(error_table).suffix.lower() != ".csv":
            raise InputError(f"{error_table} is no name for --error-table. End it in .csv.")
        selector = Selector(RunFolder(self.path), self._summary, encoder=request.encoder)
        with self._features(data, output, request.options, marks, error_table) as source:
            codec, rebuilt = imputing_codec(selector, request.tolerance, request.rank, progress)
            yield (
                found := Imputation(selector, codec, rebuilt, source, request.by_position, progress)
            )
            if marks:
                _streamed(found.marks(), marks)
            if error_table:
                write_atomically(Path(error_table), as_csv(found.errors))

    def _of_rows(self, request: "_Request") -> stream.Request:
        summary = self._summary
        usual = "keep" if summary.holes else summary.reading.get("options", {}).get("missing")
        keeps = (request.options.get("missing") or usual) == "keep"
        flags = request.by_position, request.errors, request.novelty
        return stream.Request(*flags, keeps, request.tolerance)

    @contextmanager
    def _features(
        self, data: Data, output: PathLike | None, options: FeatureKeywords, *more: PathLike | None
    ) -> Iterator[Source]:
        given, earlier = ReadOptions.of(options, FileKeywords), self._summary.reading
        # What settled the reading of one file says nothing of another.
        same_file = any(path.name in earlier.get("files", ()) for path in paths_in(data))
        inherited = ("nodata", "layer", "sample_dims", *(TABLE_OPTIONS if same_file else ()))
        with opened(data, given.completed(earlier.get("options", {}), inherited)) as source:
            for each in (output, *more):
                self._check(source, given, data, each)
            yield source

    @contextmanager
    def _decoded(
        self,
        codes: Data,
        output: PathLike | None,
        encoder: VariableKind | None,
        options: TableKeywords,
        progress: Progress,
    ) -> Iterator[Output]:
        given = ReadOptions.of(options, TableKeywords)
        with opened(codes, given, codes=True) as source:
            self._check(source, given, codes, output)
            yield stream.decode(RunFolder(self.path), self._summary, source, encoder, progress)

    def _check(
        self, source: Source, given: ReadOptions, data: Data, output: PathLike | None
    ) -> None:
        require_use(given, source)
        if output is not None:
            inputs = [*paths_in(data), *source.files, *paths_in(given.mask)]
            fitted_on = self._summary.reading.get("files", {})
            check_output(Path(output), [*inputs, *RunFolder(self.path).observables()], fitted_on)


class _Request(NamedTuple):
    tolerance: float | str | None
    rank: int | None
    nested: bool
    encoder: VariableKind | None
    errors: bool
    novelty: bool
    by_position: bool
    options: FeatureKeywords


def _require_names(output: PathLike | None, risk: str, **flags: bool) -> None:
    if output and any(flags.values()) and not has_names(Path(output)):
        raise InputError(
            f"A {Path(output).suffix.lower()} has no column names, so with "
            f"--{max(flags, key=flags.__getitem__)} it could be {risk}. Give -o a format that "
            "has, such as .csv."
        )


def _returned(rows: Output, output: PathLike | None) -> Any:
    rows = replace(rows, blocks=list(rows.blocks), warn=cache(rows.warn))  # each warning once
    if output is not None:
        write(Path(output), rows)
    return rows.source.wrap_result(rows)


def _streamed(rows: Output, output: PathLike) -> int:
    count = 0

    def counted() -> Iterator[Block]:
        nonlocal count
        for block in rows.blocks:
            count += len(block.index)
            yield block

    with closing(rows.blocks):  # type: ignore[type-var]
        write(Path(output), replace(rows, blocks=counted()))
    return count
