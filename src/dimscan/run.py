"""A finished run, as the public verbs return it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from dimscan.apply import stream
from dimscan.apply.export import export_onnx
from dimscan.apply.select import Selector
from dimscan.errors import InputError
from dimscan.io.formats import Data
from dimscan.io.open import opened, paths_in, require_use
from dimscan.io.output import Output
from dimscan.io.source import Block, Source
from dimscan.io.write import check_output, has_names, write
from dimscan.progress import Progress
from dimscan.read_options import TABLE_OPTIONS, FileKeywords, PathLike, ReadOptions, TableKeywords
from dimscan.run_views import RunViews
from dimscan.settings import VariableKind, parse_tolerance, require_choice
from dimscan.store.folder import RunFolder


@dataclass(frozen=True, eq=False)
class Run(RunViews):
    """Its folder, the content of its summary.json, and that of its fit.nc or scan.nc."""

    def effective_dimension(self, tolerance: float | str, curve: str = "best") -> int | None:
        """The fewest variables whose test error is within `tolerance`, or None if none are.

        With a target, the tolerance is on the error's excess over the irreducible error.
        """
        require_choice("curve", curve, tuple(self._summary.curves))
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
        and the feature most to blame. `output` is a file to write as well.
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
        rank = selector.rank_for(tolerance, rank)
        return export_onnx(selector, rank, Path(onnx), progress or Progress())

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
            yield stream.encode(selector, rank, source, request.of_rows, progress)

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
            yield stream.predict(selector, rank, source, request.of_rows, progress)

    @contextmanager
    def _features(
        self, data: Data, output: PathLike | None, options: FileKeywords
    ) -> Iterator[Source]:
        given, earlier = ReadOptions.of(options, FileKeywords), self._summary.reading
        # What settled the reading of one file says nothing of another.
        same_file = any(path.name in earlier.get("files", ()) for path in paths_in(data))
        inherited = ("nodata", "layer", "sample_dims", *(TABLE_OPTIONS if same_file else ()))
        with opened(data, given.completed(earlier.get("options", {}), inherited)) as source:
            self._check(source, given, data, output)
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
    options: FileKeywords

    @property
    def of_rows(self) -> stream.Request:
        return stream.Request(self.by_position, self.errors, self.novelty)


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
