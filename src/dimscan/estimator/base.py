"""What the estimators share: reading X, running a fit, and giving its variables."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from dimscan.columns.transforms import Transforms
from dimscan.core.fit import answer
from dimscan.core.fit_search import fit_study
from dimscan.core.novelty import Novelty, code_ends
from dimscan.core.result import Promise, Selector
from dimscan.core.summary import PREFIXES
from dimscan.errors import InputError
from dimscan.estimator.rows import InPython, advice_in_python, dataset_of, unmasked
from dimscan.estimator.table import MixedTable, features_of, with_labels
from dimscan.intake import counts
from dimscan.intake.categories import read_as
from dimscan.intake.dataset import Dataset
from dimscan.intake.dispersion import with_dispersion
from dimscan.intake.prepare import Prepared, prepare
from dimscan.intake.sample import Sample
from dimscan.intake.screening.screen import screened
from dimscan.io.features import feature_blocks
from dimscan.io.numpy.reader import Matrix
from dimscan.io.output import MOST_NOVEL, NOVELTY
from dimscan.io.source import Source
from dimscan.methods.few_rows import linear_of_all_rows, unsplit
from dimscan.models.codec import Codec
from dimscan.names import Numbered
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.holes import too_empty
from dimscan.progress import Progress
from dimscan.read_options import Missing, NoData, Outliers, ReadOptions, SplitBy, several
from dimscan.run.filling import with_filler
from dimscan.run.inputs import StudyData, require_suitable
from dimscan.run.new_rows import Check, sample_size, weighted
from dimscan.settings import (
    Compute,
    Device,
    Effort,
    Encoder,
    FitSettings,
    ResamplingOptions,
    Scale,
    Tolerance,
    parse_tolerance,
    require_choice,
    require_whole,
)
from dimscan.store.folder import RunFolder
from dimscan.store.strict_json import Json
from dimscan.store.summary_json import to_json
from dimscan.wording import cautions
from dimscan.workers.executor import executors_for


class Estimator(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    tolerance: float | str
    effort: Effort
    random_state: int | np.random.RandomState | None
    scale: Scale
    workers: int | None
    device: Device = Compute.device  # for an estimator that was pickled without one
    encoder: Encoder = FitSettings.encoder  # and likewise those below
    keep: Sequence[str | int] | None = None
    split: SplitBy = ReadOptions.split
    outliers: Outliers | None = ReadOptions.outliers
    nodata: NoData | None = None
    label: str | Sequence[str | int] | None = None
    missing: Missing | None = ReadOptions.missing
    categories: str | Sequence[str | int] | None = None
    counts: bool = False
    dispersion: float | str | None = None
    max_features: int | None = None
    column_weight: Mapping[str, float] | Sequence[str] | None = None
    _features: Sequence[int] | None = None  # among X's columns, unless they are all
    _promise: Promise | None = None
    _novelty: Novelty | None = None
    _code_ends: FloatArray | None = None
    _names: Sequence[str] | None = None  # of the variables, unless they are z1, z2, …
    n_components_: int
    components_: FloatArray | None
    error_: float
    summary_: Json | None
    _codec: Codec

    def transform(self, X: ArrayLike) -> Any:
        """The variables, (rows, n_components_), in the order of the fit; own columns in X's."""
        check_is_fitted(self)
        codes = self._through(self._codec.encode, X)[:, self._order]
        own = self._kept_transforms
        return with_labels(codes, self.get_feature_names_out(), own, X) if own.categories else codes

    def novelty(self, X: ArrayLike) -> pd.DataFrame:
        """For each row: how unlike the training rows it is, and the feature most to blame.

        A `novelty` of 1 is the 99th percentile of the held-out rows.
        """
        check_is_fitted(self)
        if self._novelty is None:
            raise InputError(
                "This model has nothing to compare with: it had too few rows to hold any out, or "
                "an earlier dimscan made it. Fit it again, on 20 distinct rows or more."
            )
        source = self._source(X, reset=False)
        scores = np.vstack([self._novelty.of_rows(self._codec, x) for x in self._blocks(source)])
        names = np.array([*self._feature_names, None], object)
        blamed = np.nan_to_num(scores[:, 1], nan=-1)
        columns = {NOVELTY: scores[:, 0], MOST_NOVEL: names[blamed.astype(np.intp)]}
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Any:
        """z1, z2, …; or by `encoder` w1, pc1 or the kept features' own names."""
        check_is_fitted(self)
        if input_features is not None:
            given = np.asarray(input_features, dtype=object)
            if not np.array_equal(given, getattr(self, "feature_names_in_", given)):
                raise InputError("input_features is not equal to feature_names_in_.")
            if len(given) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to {self.n_features_in_}."
                )
        if (kept := self._codec.kept_features) is not None and input_features is not None:
            return given[self._places[np.sort(kept)]]
        names = self._names or [f"z{number + 1}" for number in range(self.n_components_)]
        return np.array(names, dtype=object)

    @available_if(lambda self: self.encoder == "columns")  # type: ignore[untyped-decorator]
    def get_support(self, indices: bool = False) -> Any:
        """The kept features, as a mask or as rising positions. `transform` has that order."""
        check_is_fitted(self)
        kept = self._codec.kept_features
        mask = np.isin(np.arange(self.n_features_in_), [] if kept is None else self._places[kept])
        return np.flatnonzero(mask) if indices else mask

    def _adopt(self, codec: Codec, predicts: bool) -> None:
        """Keep this one model, and say what its variables are."""
        self._codec, self.n_components_, self.components_ = codec, codec.rank, None
        kind = FitSettings(encoder=self.encoder).only_kind(predicts)
        prefix = next((prefix for prefix, own in PREFIXES.items() if own == kind), "")
        self._names = [f"{prefix}{number + 1}" for number in range(codec.rank)]
        if (kept := codec.kept_features) is not None:
            self._names = [self._feature_names[each] for each in sorted(kept)]
        if codec.model.has_linear_encoder and codec.scaler.transforms.is_numeric:
            self.components_ = np.zeros((codec.rank, self.n_features_in_))
            self.components_[:, self._places[codec.scaler.modelled]] = codec.weights()[0].T

    @property
    def _column_names(self) -> list[str]:
        return list(map(str, getattr(self, "feature_names_in_", Numbered.of(self.n_features_in_))))

    @property
    def _places(self) -> IntArray:
        """Of the features, among X's columns."""
        return np.array(range(self.n_features_in_) if self._features is None else self._features)

    @property
    def _feature_names(self) -> list[str]:
        return list(np.array(self._column_names, object)[self._places])

    @property
    def _kept_transforms(self) -> Transforms:
        """Of the variables, which have some only if they are own columns."""
        kept = self._codec.kept_features
        return Transforms() if kept is None else self._codec.scaler.transforms.of(sorted(kept))

    @property
    def _order(self) -> IntArray:
        """Of the codec's variables. Kept features come in X's order, as from any selector."""
        kept = self._codec.kept_features
        return np.arange(self.n_components_) if kept is None else np.argsort(kept)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)  # the same answer as `dimscan fit --seed`
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not (self.categories or self.label)
        tags.input_tags.categorical = tags.input_tags.string = bool(self.categories)
        tags.input_tags.positive_only = self.counts is True
        tags.input_tags.allow_nan = self.missing != "drop"
        return tags

    def _source(self, X: ArrayLike, reset: bool, **checks: Any) -> Matrix | MixedTable:
        source: Matrix | MixedTable
        X = unmasked(X)
        if (self.categories or self.label) and not issparse(X):
            if not hasattr(X, "columns"):
                X = check_array(X, dtype=None, ensure_all_finite="allow-nan", **checks)
            validate_data(self, X, skip_check_array=True, reset=reset)
            source = MixedTable(X, self._column_names, self._options_for(reset))
            has_holes = source.has_holes
        else:
            checks |= {"accept_sparse": "csr", "ensure_all_finite": "allow-nan", "reset": reset}
            values = validate_data(self, X, dtype=[np.float64, np.float32], **checks)
            source = Matrix("X", values, self._options_for(reset), self._column_names)
            has_holes = np.isnan(values.sum())
        if not has_holes:
            return source
        if not (reset or self._codec.filler):
            raise InputError(
                'Input X contains NaN. To use incomplete rows, fit again with missing="keep".'
            )
        if not self.missing:
            InPython().warning(
                "X contains NaN, so incomplete rows are used, with the cells that they have. "
                'missing="keep" turns this warning off.'
            )
        return source

    def _options_for(self, fitting: bool) -> ReadOptions:
        return self._read_options if fitting else ReadOptions.of({"nodata": self.nodata})

    def _blocks(self, source: Source) -> Iterator[FloatArray]:
        scaler = self._codec.scaler
        read_as(source, chosen := self._places.tolist(), scaler.transforms, scaler.ends)
        rows = feature_blocks(source, chosen)
        for block in self._codec.scaler.screened(rows, self._feature_names, InPython().warning):
            yield block.values
        for warning in source.warnings:
            InPython().warning(warning)

    def _through(self, compute: Callable[[FloatArray], FloatArray], X: ArrayLike) -> FloatArray:
        source, codec = self._source(X, reset=False), self._codec
        names, results = self._feature_names, []
        sample = Sample(sample_size(len(names)), seed=0)
        for caution in cautions((self.summary_ or {}).get("caveats", ())):
            InPython().warning(caution)
        for values in self._blocks(source):
            results.append(compute(values))
            sample.add({"values": values}, codec.can_encode(values))
        if unplaced := source.rows - sample.seen:
            lack = too_empty(int(codec.scaler.modelled.sum()))
            lack = lack if codec.filler else "have a new level or a fill value"
            lack = "have no counts" if codec.scaler.transforms.depth else lack
            guess = ", and their predictions use none" if codec.targets else ""
            InPython().warning(
                f"{unplaced:,} row(s) {lack}, so their variables are missing{guess}."
            )
        if sample.seen:
            rows = weighted(sample.finish()["values"])
            scored = (
                None if codec.targets else rows._replace(values=codec.scaler.apply(rows.values))
            )
            check = Check(codec, names, self._promise, self._novelty, names)
            check.report(rows, sample.seen, scored, InPython(), refuses=False)
        return np.vstack(results)

    def _settings(self) -> tuple[FitSettings, Tolerance]:
        tolerance = parse_tolerance(self.tolerance)
        settings = FitSettings(self.effort, tolerance, self.scale, self._seed(), self.encoder)
        Compute(self.workers, self.device)  # refuses them even where nothing is trained
        return settings, tolerance

    def _suited(self, settings: FitSettings, prepared: Prepared) -> FitSettings:
        """With `keep`, whose positions only X's own columns can turn into names."""
        settings = replace(settings, keep=self._named("keep", self.keep))
        require_suitable(settings, prepared)
        return settings

    def _named(self, parameter: str, columns: Any) -> tuple[str, ...]:
        """Of X, by name or position."""
        names, asked = self._column_names, () if columns is None else several(columns)
        for place in (each for each in asked if not isinstance(each, str)):
            require_whole(parameter, place, 0, len(names) - 1)
        return tuple(each if isinstance(each, str) else names[each] for each in asked)

    def _unsplit(self, dataset: Dataset, settings: FitSettings, tolerance: Tolerance) -> None:
        with advice_in_python():
            prepared = unsplit(dataset, self.scale == "standard")
        for warning in dataset.warnings:
            InPython().warning(warning)
        settings, self.summary_ = self._suited(settings, prepared), None
        self._promise = self._novelty = self._code_ends = None
        self._codec, self.error_ = linear_of_all_rows(dataset, prepared, settings, tolerance)

    @contextmanager
    def _fitted(self, dataset: Dataset, settings: FitSettings) -> Iterator[Selector]:
        """A fit in a folder of its own, which lasts until `_codec` has been taken from it."""
        with advice_in_python():
            prepared = prepare(dataset, settings.seed, self.scale == "standard")
        prepared = with_dispersion(prepared, self._read_options.dispersion)
        progress, compute = InPython(), Compute(self.workers, self.device).for_effort(self.effort)
        settings = self._suited(settings, prepared)
        with (
            executors_for(compute, progress) as executors,
            tempfile.TemporaryDirectory(prefix="dimscan-") as scratch,
        ):
            folder = RunFolder(Path(scratch))
            study = fit_study(settings, ResamplingOptions(), executors, progress)
            summary, *_, prepared = answer(study, StudyData(prepared), folder)
            yield Selector(folder, summary)
        self.summary_, (train, *held_out) = to_json(summary), prepared.parts
        values, weights = map(np.concatenate, zip(*held_out, strict=True))
        scaler, every = prepared.scaler, range(len(prepared.input_features))
        checked = weighted(values[:, (inputs := scaler.columns_of(every))], weights)
        self._novelty = Novelty.of(scaler.of_features(every), train.values[:, inputs], checked)
        self._code_ends = code_ends(self._codec, train.values)
        for warning in summary.warnings:
            progress.warning(warning)
        # A count that is out of reach, or 0, is news that a script should not miss.
        reached = summary.best.count(Selector(folder, summary).resolved(self.tolerance))
        tell = progress.notice if reached else progress.warning
        for finding in summary.findings:
            tell(finding)

    def _choose(self, selector: Selector, rank: int) -> None:
        """Keep this rank's model, and what the test rows gave it."""
        self.error_, self._promise = float(selector.curve.errors[rank]), selector.promise(rank)
        if selector.resolved(self.tolerance) != parse_tolerance(self.tolerance):
            InPython().warning(selector.without_signal())
        codec = selector.codec(rank)
        self._codec = with_filler(selector, codec, Progress()) if self.missing != "drop" else codec

    def _dataset(self, X: ArrayLike, seed: int, **given: ArrayLike | None) -> Dataset:
        source = self._source(X, reset=True, ensure_min_samples=2)
        chosen, dropped = features_of(source)
        self._features = chosen if dropped else None
        with advice_in_python():
            dataset = dataset_of(source, chosen, getattr(X, "index", None), seed, **given)
        return replace(dataset, dropped_columns=dropped).with_warnings(*counts.hint(dataset))

    @property
    def _read_options(self) -> ReadOptions:
        names = ("split", "outliers", "nodata", "counts", "dispersion", "max_features")
        require_choice("missing", self.missing or "keep", ("drop", "keep"))
        own = {
            "missing": self.missing or "keep",
            "categories": self._named("categories", self.categories),
            "label": self._named("label", self.label),
            "column_weight": self.column_weight,
        }
        return ReadOptions.of({name: getattr(self, name) for name in names} | own)

    def _screened(self, dataset: Dataset) -> Dataset:
        return screened(dataset, self._read_options, self.scale == "standard")
