"""A request to a run, checked and opened as a stream of results."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from dimscan.apply import decode, stream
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
from dimscan.settings import VariableKind
from dimscan.store.folder import RunFolder
from dimscan.util.files import write_atomically

_REMEMBERED = ("nodata", "layer", "sample_dims", "transpose")


class Request(NamedTuple):
    tolerance: float | str | None
    rank: int | None
    nested: bool
    encoder: VariableKind | None
    errors: bool
    novelty: bool
    by_position: bool
    options: FeatureKeywords
    depth: bool = False
    force: bool = False


@dataclass(frozen=True, eq=False)
class RunStreams(RunViews):
    @contextmanager
    def _encoded(
        self, data: Data, output: PathLike | None, request: Request, progress: Progress
    ) -> Iterator[Output]:
        selector = Selector(RunFolder(self.path), self._summary, request.nested, request.encoder)
        rank = selector.rank_for(request.tolerance, request.rank)
        other_kind = selector.kind != self._summary.only_kind
        flags = {
            "nested": request.nested,
            "encoder": other_kind,
            "errors": request.errors,
            "depth": request.depth,
        }
        _require_names(output, "decoded by the wrong model", **flags, novelty=request.novelty)
        with self._features(data, output, request.options) as source:
            yield stream.encode(selector, rank, source, self._of_rows(request), progress)

    @contextmanager
    def _predicted(
        self, data: Data, output: PathLike | None, request: Request, progress: Progress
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
        request: Request,
        progress: Progress | None,
    ) -> Iterator[Imputation]:
        """`files` are for the result, and for its marks, errors and probabilities, written here."""
        ReadOptions.of(request.options, FeatureKeywords)
        (output, marks, error_table, probabilities), progress = files, progress or Progress()
        if len({Path(each).resolve() for each in files if each}) < sum(map(bool, files)):
            raise InputError(
                "-o, --marks, --error-table and --probabilities each need a file of their own."
            )
        if error_table and Path(error_table).suffix.lower() != ".csv":
            raise InputError(f"{error_table} is no name for --error-table. End it in .csv.")
        selector = Selector(RunFolder(self.path), self._summary, encoder=request.encoder)
        with self._features(data, output, request.options, *files[1:]) as source:
            codec, rebuilt = imputing_codec(selector, request.tolerance, request.rank, progress)
            found = Imputation(selector, codec, rebuilt, source, self._of_rows(request), progress)
            if probabilities:
                found.require_categories()
            yield found
            if probabilities:
                streamed(found.probabilities(), probabilities)
            if marks:
                streamed(found.marks(), marks)
            if error_table:
                write_atomically(Path(error_table), as_csv(found.errors))

    def _of_rows(self, request: Request) -> stream.Request:
        asked = request.options.get("missing")
        keeps = asked == "keep" if asked else self._summary.reading.get("keeps_holes", False)
        flags = request.by_position, request.errors, request.novelty
        forced = request.force or request.errors or request.novelty
        return stream.Request(*flags, keeps, request.tolerance, request.depth, forced)

    @contextmanager
    def _features(
        self, data: Data, output: PathLike | None, options: FeatureKeywords, *more: PathLike | None
    ) -> Iterator[Source]:
        given, earlier = ReadOptions.of(options, FileKeywords), self._summary.reading
        # What settled the reading of one file says nothing of another.
        same_file = any(path.name in earlier.get("files", ()) for path in paths_in(data))
        inherited = (*_REMEMBERED, *(TABLE_OPTIONS if same_file else ()))
        with opened(data, given.completed(earlier.get("options", {}), inherited)) as source:
            for each in (output, *more):
                self._check(source, given, data, each)
            yield source

    @contextmanager
    def _decoded(
        self,
        codes: Data,
        output: PathLike | None,
        request: decode.Request,
        options: TableKeywords,
        progress: Progress,
    ) -> Iterator[Output]:
        given = ReadOptions.of(options, TableKeywords)
        _require_names(output, "misread", probabilities=request.probabilities)
        with opened(codes, given, codes=True) as source:
            self._check(source, given, codes, output)
            yield decode.decode(RunFolder(self.path), self._summary, source, request, progress)

    def _check(
        self, source: Source, given: ReadOptions, data: Data, output: PathLike | None
    ) -> None:
        require_use(given, source)
        if output is not None:
            inputs = [*paths_in(data), *source.files, *paths_in(given.mask)]
            fitted_on = self._summary.reading.get("files", {})
            check_output(Path(output), [*inputs, *RunFolder(self.path).observables()], fitted_on)


def _require_names(output: PathLike | None, risk: str, **flags: bool) -> None:
    if output and any(flags.values()) and not has_names(Path(output)):
        raise InputError(
            f"A {Path(output).suffix.lower()} has no column names, so with "
            f"--{max(flags, key=flags.__getitem__)} it could be {risk}. Give -o a format that "
            "has, such as .csv."
        )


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
