"""A finished run, as the public verbs return it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import pandas as pd
import xarray as xr

from dimscan.core.result import Result
from dimscan.core.summary import Summary, just_above
from dimscan.errors import InputError
from dimscan.explain.explained_model import ExplainedModel
from dimscan.explain.explanation import Explanation, as_csv, explanation_of
from dimscan.explain.patterns import patterns_of
from dimscan.intake.given import Fixed
from dimscan.io.atomic import write_atomically
from dimscan.io.formats import FORMATS, Data, format_of_object
from dimscan.io.open import opened, paths_in, require_use
from dimscan.io.output import Output, check_output, has_names
from dimscan.io.source import Source
from dimscan.messages import Option, in_python
from dimscan.methods.registry import METHODS
from dimscan.progress import Progress
from dimscan.read_options import (
    TABLE_OPTIONS,
    FeatureKeywords,
    FileKeywords,
    Names,
    PathLike,
    ReadOptions,
    TableKeywords,
)
from dimscan.run import decode, stream
from dimscan.run.impute import Imputation
from dimscan.run.onnx import export_onnx
from dimscan.run.stream import Request, returned, streamed
from dimscan.settings import VariableKind, parse_tolerance, require_choice
from dimscan.store.folder import RunFolder
from dimscan.store.summary_json import from_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REMEMBERED = ("nodata", "layer", "sample_dims", "transpose", "outliers")


class Which(TypedDict, total=False):
    """As for `encode`. With no tolerance or rank, the variables are those of the report."""

    tolerance: float | str | None
    rank: int | None
    nested: bool
    encoder: VariableKind | None


@dataclass(frozen=True, eq=False)
class Run:
    """Its folder, the content of its summary.json, and that of its fit.nc or scan.nc."""

    path: Path
    summary: dict[str, Any] = field(repr=False)
    observables: xr.Dataset = field(repr=False)
    _chosen: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def effective_dimension(self, tolerance: float | str, curve: str = "best") -> int | None:
        """The fewest variables whose test error is within `tolerance`, or None if none are.

        With a target, the tolerance is on the error's excess over the irreducible error. "auto"
        gives the signal count, which is None if the error on hidden cells has no clear floor.
        """
        require_choice("curve", curve, tuple(self._summary.curves))
        self._result().resolved(tolerance)  # which refuses auto where that is not known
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
        "angles" as a1, … in degrees and then w1, …, or "columns", which needs only the kept
        features and gives those. `errors` adds each row's reconstruction error. `novelty` adds how
        unlike the training rows each is, where 1 is rare, and the feature most to blame.
        `output` is a file to write as well. An incomplete row is encoded from what it has, unless
        missing="drop" is given here or was given to the fit.
        Rows whose error passes 100% are refused without `force`, `errors` or `novelty`.
        Of counts, `depth` adds each row's total, with which `decode` gives counts again.
        A polars, xarray or AnnData object comes back as one, and all else as a pandas frame.
        """
        with self._encoded(data, output, Request.of(self.encode, locals(), **options)) as rows:
            return returned(rows, output)

    def encode_to(self, data: Data, output: PathLike, **options: Any) -> int:
        """As `encode`, with its options, for data of any size: it writes, and counts the rows."""
        with self._encoded(data, output, Request.of(self.encode, **options)) as rows:
            return streamed(rows, output)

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
        with self._predicted(data, output, Request.of(self.predict, locals(), **options)) as rows:
            return returned(rows, output)

    def predict_to(self, data: Data, output: PathLike, **options: Any) -> int:
        """As `predict`, with its options, for data of any size: it writes, and counts the rows."""
        with self._predicted(data, output, Request.of(self.predict, **options)) as rows:
            return streamed(rows, output)

    def decode(
        self,
        codes: Data,
        output: PathLike | None = None,
        *,
        encoder: VariableKind | None = None,
        probabilities: bool = False,
        depth: float | str | None = None,
        model: str | None = None,
        given: Fixed | Names | None = None,
        progress: Progress | None = None,
        **options: Unpack[TableKeywords],
    ) -> Any:
        """Rows in the input's units, or predictions, from what `encode` gave.

        The columns' names say which kind of variable they are. A bare array is read as the run's
        best, unless `encoder` says otherwise. A category gets its likeliest level, and
        `probabilities` adds that level's. Counts come as expected shares of their row, or as
        expected counts if the codes have a total, or `depth` gives one or names its column.
        If codes have no record of their model and several could be meant, `model` names one.
        Any given columns are read from the codes, unless `given` sets them, as {"batch": "A"} does.
        """
        with self._decoded(codes, output, Request.of(self.decode, locals(), **options)) as rows:
            return returned(rows, output)

    def decode_to(self, codes: Data, output: PathLike, **options: Any) -> int:
        """As `decode`, with its options, for data of any size: it writes, and counts the rows."""
        with self._decoded(codes, output, Request.of(self.decode, **options)) as rows:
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
        with self._imputed(data, output, Request.of(self.impute, locals(), **options)) as found:
            return returned(found.filled(), output)

    def impute_to(self, data: Data, output: PathLike, **options: Any) -> pd.DataFrame:
        """As `impute`, with its options, for data of any size: it writes, and gives the errors."""
        with self._imputed(data, output, Request.of(self.impute, **options)) as found:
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
        request = Request.of(self.imputation_errors, locals(), **options)
        with self._imputed(data, None, replace(request, force=True)) as found:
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
        result = self._result(encoder, nested)
        rank, progress = result.rank_for(tolerance, rank), progress or Progress()
        result.announce(rank, progress, tolerance)
        codec, features = result.codec(rank), self._summary.input_features
        return export_onnx(
            codec, features, result.names(rank), result.origin(codec), Path(onnx), progress
        )

    def explain(self, **which: Unpack[Which]) -> Explanation:
        """What the variables mean, as tables. It chooses them as `encode` does."""
        return explanation_of(self._explained(which), in_python)

    def patterns(self, **which: Unpack[Which]) -> xr.DataArray | xr.Dataset:
        """What one standard deviation of each variable does to the features, in their own units.

        After `variable` come the features' own dimensions, as in a NetCDF or a stack of images;
        or else `wavelength` if their names are numbers, and otherwise `feature`. Several of a
        NetCDF's variables make a Dataset. It chooses the variables as `explain` does.
        """
        return patterns_of(self._explained(which))

    # matplotlib is imported only once something is drawn.

    def report(
        self,
        output: PathLike | None = None,
        *,
        tolerance: float | str | None = None,
        rank: int | None = None,
        encoder: VariableKind | None = None,
        progress: Progress | None = None,
    ) -> Path:
        """Write the report, by default as the run's report.html, and return its path."""
        from dimscan.report.page import page

        folder = RunFolder(self.path)
        path = folder.report_path if output is None else Path(output)
        if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
            raise InputError.of(
                "{path} is no name for a report. Give {--output} a file that ends in .html.",
                path=path,
            )
        opening, least = self._summary.headline.tolerance, 0 if self._summary.task else 1
        result, chosen = self._result(encoder).shown(tolerance, rank, progress or Progress(), least)
        if tolerance is not None:
            opening = result.resolved(tolerance)
        elif rank is not None:
            opening = just_above(result.curve.judged[rank]) or opening
        write_atomically(path, page(result, chosen, opening, self.observables, folder))
        return path

    def figures(self) -> dict[str, "Figure"]:
        """The run's figures, by the names that they have in its folder."""
        from dimscan.report.scan_figures import scan_figures

        if self._summary.kind == "fit":
            return {"rank_distortion": self.plot_curve()}
        return scan_figures(self._summary, self.observables)

    def plot_curve(self) -> "Figure":
        """Test error against the number of variables, beside PCA's and with its interval."""
        from dimscan.report.figures import curve_figure

        return curve_figure(self._summary)

    def plot_signal(self) -> "Figure":
        """The error on hidden cells against the number of variables, with any floor."""
        from dimscan.report.figures import signal_figure

        if not (signal := self._summary.signal):
            raise InputError(
                f"{self.path} has no errors on hidden cells. A run with a target never has; for "
                "another, repeat the command that made it."
            )
        return signal_figure(self._summary, signal)

    def plot_shares(self, **which: Unpack[Which]) -> "Figure":
        """The share of each feature's variance that each variable accounts for."""
        from dimscan.report.figures import shares_figure

        return shares_figure(explained_model(self, **which))

    def plot_responses(self, **which: Unpack[Which]) -> "Figure":
        """How the features that each variable drives most move with it, in the input's units."""
        from dimscan.report.figures import responses_figure

        return responses_figure(explained_model(self, **which))

    def plot_feature_errors(self, **which: Unpack[Which]) -> "Figure":
        """The share of its variance that each feature loses, at each rank."""
        from dimscan.report.figures import feature_errors_figure

        return feature_errors_figure(explained_model(self, **which))

    def plot_scatter(self, colour: str | None = None, **which: Unpack[Which]) -> "Figure":
        """The rows on the first two variables. `colour` names a feature or a stored column."""
        from dimscan.report.figures import scatter_figure

        return scatter_figure(_in_a_plane(self, which), colour)

    def plot_biplot(self, colour: str | None = None, **which: Unpack[Which]) -> "Figure":
        """That scatter, with an arrow or a path towards the rows that have most of a feature."""
        from dimscan.report.figures import scatter_figure

        return scatter_figure(_in_a_plane(self, which), colour, features=True)

    def plot_maps(self, **which: Unpack[Which]) -> "Figure":
        """For rasters and grids: the leading variables, and the residual."""
        from dimscan.report.figures import maps_figure

        return maps_figure(explained_model(self, **which))

    def _repr_html_(self) -> str:
        from dimscan.report.page import notebook
        from dimscan.report.style import SCREEN_DPI, render

        return notebook(self._summary, render(self.plot_curve(), "png", SCREEN_DPI))

    @cached_property
    def _summary(self) -> Summary:
        return from_json(self.summary)

    def _result(self, encoder: VariableKind | None = None, nested: bool = False) -> Result:
        result = Result(RunFolder(self.path), self._summary, METHODS.values(), chosen=self._chosen)
        return result.of_kind(encoder, nested)

    def _explained(self, which: Which) -> ExplainedModel:
        explained = explained_model(self, **which)
        explained.result.repeat_caveats(Progress())
        return explained

    @contextmanager
    def _encoded(self, data: Data, output: PathLike | None, request: Request) -> Iterator[Output]:
        result = self._result(request.encoder, request.nested)
        rank = result.rank_for(request.tolerance, request.rank)
        kinds = {"nested": result.nested, "encoder": result.kind != self._summary.only_kind}
        added = {"errors": request.errors, "depth": bool(request.depth), "novelty": request.novelty}
        _require_names(output, "decoded by the wrong model", **kinds, **added)
        _require_names(output, "misread", given=bool(self._summary.given))
        with self._features(data, request, output) as source:
            yield stream.encode(result, rank, source, request)

    @contextmanager
    def _predicted(self, data: Data, output: PathLike | None, request: Request) -> Iterator[Output]:
        if self._summary.task is None:
            raise InputError.of(
                "{path} was made without a target, so it predicts nothing. Run dimscan fit with "
                "{--target}; or for this run's variables, dimscan encode.",
                path=self.path,
            )
        result = self._result(request.encoder)
        rank = result.rank_or_usual(request.tolerance, request.rank, least=0)
        _require_names(output, "misread", novelty=request.novelty)
        with self._features(data, request, output) as source:
            yield stream.predict(result, rank, source, request)

    @contextmanager
    def _imputed(
        self, data: Data, output: PathLike | None, request: Request
    ) -> Iterator[Imputation]:
        """Any files of marks, errors and probabilities are written here."""
        ReadOptions.of(request.options, FeatureKeywords)
        files = output, request.marks, request.error_table, request.probabilities
        _, marks, error_table, probabilities = files
        if len({Path(each).resolve() for each in files if each}) < sum(map(bool, files)):
            raise InputError.of(
                "{--output}, {--marks}, {--error-table} and {--probabilities} each need a file of "
                "their own."
            )
        if error_table and Path(error_table).suffix.lower() != ".csv":
            raise InputError.of(
                "{name} is no name for {--error-table}. End it in .csv.", name=error_table
            )
        result = self._result(request.encoder)
        with self._features(data, request, *files) as source:
            found = Imputation(result, source, request)
            yield found
            if probabilities:
                streamed(found.probabilities(), probabilities)
            if marks:
                streamed(found.marks(), marks)
            if error_table:
                write_atomically(Path(error_table), as_csv(found.errors))

    @contextmanager
    def _decoded(self, codes: Data, output: PathLike | None, request: Request) -> Iterator[Output]:
        given = ReadOptions.of(request.options, TableKeywords)
        _require_names(output, "misread", probabilities=request.probabilities)
        with opened(codes, given, codes=True) as source:
            self._check(source, given, codes, output)
            yield decode.decode(self._result(), source, request)

    @contextmanager
    def _features(
        self, data: Data, request: Request, *outputs: PathLike | None
    ) -> Iterator[Source]:
        given, earlier = ReadOptions.of(request.options, FileKeywords), self._summary.reading
        # What settled the reading of one file says nothing of another.
        same_file = any(path.name in earlier.get("files", ()) for path in paths_in(data))
        inherited = (*_REMEMBERED, *(TABLE_OPTIONS if same_file else ()))
        options = earlier.get("options", {})
        if format_of_object(data) is FORMATS["netcdf"] and (layout := self._result().basis.layout):
            from dimscan.io.netcdf.layout import CubeLayout

            if (cube := CubeLayout.from_text(layout)).suits(data.dims):
                data = data.expand_dims([dim for dim in cube.sample_dims if dim not in data.dims])
                options = {**options, "sample_dims": cube.sample_dims}
        with opened(data, given.completed(options, inherited)) as source:
            self._check(source, given, data, *outputs)
            yield source

    def _check(self, source: Source, given: ReadOptions, data: Data, *outputs: Any) -> None:
        require_use(given, source)
        inputs = [*paths_in(data), *source.files, *paths_in(given.mask)]
        fitted_on = self._summary.reading.get("files", {})
        for output in (Path(each) for each in outputs if each is not None):
            check_output(output, [*inputs, *RunFolder(self.path).observables()], fitted_on)


def explained_model(
    run: Run,
    tolerance: float | str | None = None,
    rank: int | None = None,
    nested: bool = False,
    encoder: VariableKind | None = None,
    progress: Progress | None = None,
) -> ExplainedModel:
    result, rank = run._result(encoder, nested).shown(tolerance, rank, progress or Progress())
    return ExplainedModel(result, rank, result.cache.read_excerpt())


def _in_a_plane(run: Run, which: Which) -> ExplainedModel:
    return replace(explained_model(run, **which), shown=2)


def _require_names(output: PathLike | None, risk: str, **flags: bool) -> None:
    if output and any(flags.values()) and not has_names(Path(output)):
        raise InputError.of(
            "A {suffix} has no column names, so with {option} it could be {risk}. Give {--output} "
            "a format that has, such as .csv.",
            suffix=Path(output).suffix.lower(),
            option=Option(max(flags, key=flags.__getitem__)),
            risk=risk,
        )
