"""What the estimators share: reading X, running a fit, and giving its variables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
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
from dimscan.core.fit import fit
from dimscan.core.result import Result
from dimscan.core.summary import PREFIXES
from dimscan.errors import InputError
from dimscan.estimator.fitted import Fitted, FromPickle, FromResult
from dimscan.estimator.rows import (
    InEstimator,
    MixedTable,
    dataset_of,
    features_of,
    unmasked,
    with_labels,
)
from dimscan.intake import counts
from dimscan.intake.categories import read_as
from dimscan.intake.dataset import Dataset, Sample
from dimscan.intake.dispersion import with_dispersion
from dimscan.intake.prepare import prepare, prepare_unsplit, require_suitable
from dimscan.intake.screening.screen import screened
from dimscan.io.features import feature_blocks
from dimscan.io.numpy import Matrix
from dimscan.io.output import MOST_NOVEL, NOVELTY
from dimscan.io.source import Source
from dimscan.methods.registry import fit_goal, linear_goal
from dimscan.models.codec import Codec
from dimscan.names import Numbered
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.curves import effective_dimension
from dimscan.numerics.rows import too_empty, weighted
from dimscan.progress import Progress
from dimscan.read_options import Missing, NoData, Outliers, ReadOptions, SplitBy, several
from dimscan.run.new_rows import Check, sample_size
from dimscan.settings import (
    USUAL_TOLERANCE,
    Compute,
    Device,
    Effort,
    Encoder,
    FitSettings,
    Scale,
    Tolerance,
    parse_tolerance,
    require_choice,
    require_whole,
)
from dimscan.store import legacy
from dimscan.store.packing import Json
from dimscan.store.summary_json import caveat_of, to_json
from dimscan.wording import cautions
from dimscan.workers.local import executors_for

_PARAMETERS = """
    effort : {"instant", "quick", "standard", "thorough"}
        "instant" takes seconds and trains no network. The others train more, and for longer.
    random_state : int, RandomState or None
        Seeds the split and the training. An int gives the answer of `dimscan fit --seed`.
    keep : list of str or int, optional
        With encoder="columns": the features, by name or position, that must be among them.
    scale : {"standard", "center"}
        "standard" gives each feature unit variance; "center" keeps their relative sizes.
    split : {"auto", "rows", "time"}
        "auto" keeps near copies together, and splits a series in blocks. "rows" draws rows at
        random, and "time" takes them to be in order. `fit` also takes `groups` and `times`.
    outliers : {"keep", "drop"}, optional
        What to do with a few rows that hold most of the variance. By default they are left out of
        the fit if they are surely wrong, and otherwise the fit stops. They can be transformed.
    nodata : number, str or list, optional
        Values that mean missing. Sure ones such as -9999 are found unless this holds "none".
    label : str, or list of str or int, optional
        Columns that are no features, and name any rows that `summary_` lists.
    missing : {"keep", "drop"}, optional
        "keep" uses the cells that an incomplete row has. So does the default, with a warning.
        "drop" fits without such rows, and refuses them afterwards.
    categories : "auto", or list of str or int, optional
        The columns that are categories. "auto" takes text, true/false and categorical ones.
    counts : bool
        Whether X holds raw counts, whose total in each row is to be no variable.
    max_features : int, optional
        Of more counts than this, 2,000 by default, only the most informative are used.
    column_weight : dict or list of str, optional
        A weight for each name or pattern. In a list, each pattern's columns count as one.
    workers : int, optional
        The number of processes to train in. By default there is one for each core.
    device : {"auto", "cpu", "gpu"}
        "auto" takes this machine's GPU if it has one.
"""
_ATTRIBUTES = """
    components_ : array of shape (n_components_, n_features_in_), or None
        The variables' weights in X's own units, if they are weighted sums of numbers.
    summary_ : dict or None
        What `dimscan fit` writes to summary.json. With fewer than 20 distinct rows none can be
        held out: this is then None, the model is linear, and `error_` is that of the training rows.
"""


class Estimator(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    dispersion: float | str | None
    n_components_: int
    components_: FloatArray | None
    error_: float
    summary_: Json | None
    _fitted: Fitted
    _features: Sequence[int] | None  # among X's columns, unless they are all
    _names: Sequence[str] | None  # of the variables, unless they are z1, z2, …

    def __init__(
        self,
        tolerance: float | str = 0.01,
        effort: Effort = FitSettings.effort,
        random_state: int | np.random.RandomState | None = FitSettings.seed,
        *,
        encoder: Encoder = FitSettings.encoder,
        keep: Sequence[str | int] | None = None,
        scale: Scale = FitSettings.scale,
        split: SplitBy = ReadOptions.split,
        outliers: Outliers | None = ReadOptions.outliers,
        nodata: NoData | None = None,
        label: str | Sequence[str | int] | None = None,
        missing: Missing | None = ReadOptions.missing,
        categories: str | Sequence[str | int] | None = None,
        counts: bool = False,
        max_features: int | None = None,
        column_weight: Mapping[str, float] | Sequence[str] | None = None,
        workers: int | None = None,
        device: Device = Compute.device,
    ) -> None:
        self.tolerance = tolerance
        self.effort = effort
        self.random_state = random_state
        self.encoder = encoder
        self.keep = keep
        self.scale = scale
        self.split = split
        self.outliers = outliers
        self.nodata = nodata
        self.label = label
        self.missing = missing
        self.categories = categories
        self.counts = counts
        self.max_features = max_features
        self.column_weight = column_weight
        self.workers = workers
        self.device = device

    def __init_subclass__(cls, **options: Any) -> None:
        """Its docstring gets the shared entries, and a pickle calls it by its public name."""
        super().__init_subclass__(**options)
        if "{shared}" in (text := cls.__doc__ or ""):
            cls.__doc__ = text.format(shared=_PARAMETERS.strip(), attributes=_ATTRIBUTES.strip())
            cls.__module__ = "dimscan"

    def __getstate__(self) -> dict[str, Any]:
        """With plain arrays in place of its model, so that only its own name is fixed."""
        state = dict(super().__getstate__())
        return state | ({"_fitted": self._fitted.plain()} if "_fitted" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = legacy.estimator_state(type(self), state)
        super().__setstate__(
            state | ({"_fitted": FromPickle(state["_fitted"])} if "_fitted" in state else {})
        )

    def transform(self, X: ArrayLike) -> Any:
        """The variables, (rows, n_components_), in the order of the fit; own columns in X's."""
        check_is_fitted(self)
        codes = self._through(Codec.encode, X)[:, self._order]
        own = self._kept_transforms
        return with_labels(codes, self.get_feature_names_out(), own, X) if own.categories else codes

    def novelty(self, X: ArrayLike) -> pd.DataFrame:
        """For each row: how unlike the training rows it is, and the feature most to blame.

        A `novelty` of 1 is the 99th percentile of the held-out rows.
        """
        check_is_fitted(self)
        if (novelty := self._fitted.novelty) is None:
            raise InputError(
                "This model has nothing to compare with: it had too few rows to hold any out, or "
                "an earlier dimscan made it. Fit it again, on 20 distinct rows or more."
            )
        source = self._source(X, reset=False)
        scores = np.vstack(
            [novelty.of_rows(self._filling(self._codec, x), x) for x in self._blocks(source)]
        )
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

    def _fit(self, dataset: Dataset, settings: FitSettings, holds_out: bool) -> None:
        """Find the models, and keep the one that the tolerance asks for."""
        progress, standardise = InEstimator(), self.scale == "standard"
        if holds_out:
            prepared = prepare(dataset, settings.seed, standardise)
            prepared = with_dispersion(prepared, self._read_options.dispersion)
        else:
            progress.warning(
                "There are too few rows to hold any out, so the model is linear and its error is "
                "that of the training rows. New rows will have more."
            )
            prepared, settings = (
                prepare_unsplit(dataset, standardise),
                replace(settings, effort="instant"),
            )
        # Only X's own columns can turn the positions in `keep` into names.
        require_suitable(
            settings := replace(settings, keep=self._named("keep", self.keep)), prepared
        )
        goal = fit_goal(settings) if holds_out else linear_goal(settings)
        with executors_for(
            Compute(self.workers, self.device).for_effort(settings.effort), progress
        ) as executors:
            result = fit(
                prepared.data,
                goal,
                provenance=prepared.provenance,
                executors=executors,
                progress=progress,
            )
        for warning in result.summary.warnings if holds_out else dataset.warnings:
            progress.warning(warning)
        rank = self._held_out_rank(result, progress) if holds_out else _training_rank(result)
        self.error_, self.summary_ = (
            float(result.curve.errors[rank]),
            to_json(result.summary) if holds_out else None,
        )
        fills = self.missing != "drop" and (holds_out or dataset.keeps_holes)
        self._adopt(FromResult(result, rank, fills))

    def _held_out_rank(self, result: Result, progress: Progress) -> int:
        summary, tolerance = result.summary, result.resolved(self.tolerance)
        # A count that is out of reach, or 0, is news that a script should not miss.
        tell = progress.notice if summary.best.count(tolerance) else progress.warning
        for finding in summary.findings:
            tell(finding)
        if tolerance != summary.tolerance:
            progress.warning(result.without_signal())
        return self._rank_for(result, tolerance)

    def _rank_for(self, result: Result, tolerance: Tolerance) -> int:
        return result.rank_for(tolerance, None, least=0)

    def _adopt(self, fitted: Fitted) -> None:
        """Keep this one model, and say what its variables are."""
        self._fitted, codec = fitted, fitted.codec
        self.n_components_, self.components_, predicts = codec.rank, None, bool(codec.targets)
        kind = FitSettings(encoder=self.encoder).only_kind(predicts)
        prefix = next((prefix for prefix, own in PREFIXES.items() if own == kind), "")
        self._names = [f"{prefix}{number + 1}" for number in range(codec.rank)]
        if (kept := codec.kept_features) is not None:
            self._names = [self._feature_names[each] for each in sorted(kept)]
        if codec.model.has_linear_encoder and codec.scaler.transforms.is_numeric:
            self.components_ = np.zeros((codec.rank, self.n_features_in_))
            self.components_[:, self._places[codec.scaler.modelled]] = codec.weights()[0].T

    @property
    def _codec(self) -> Codec:
        return self._fitted.codec

    def _filling(self, codec: Codec, values: FloatArray) -> Codec:
        """It takes time to choose a filler, so complete rows do without."""
        needs = not codec.filler and np.isnan(values.sum())
        return replace(codec, filler=self._fitted.filler) if needs else codec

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
        if not (reset or self._fitted.filler):
            raise InputError(
                'Input X contains NaN. To use incomplete rows, fit again with missing="keep".'
            )
        if not self.missing:
            InEstimator().warning(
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
        for block in self._codec.scaler.screened(rows, self._feature_names, InEstimator().warning):
            yield block.values
        for warning in source.warnings:
            InEstimator().warning(warning)

    def _through(
        self, compute: Callable[[Codec, FloatArray], FloatArray], X: ArrayLike
    ) -> FloatArray:
        source, codec = self._source(X, reset=False), self._codec
        names, results = self._feature_names, []
        sample = Sample(sample_size(len(names)), seed=0)
        for caution in cautions(map(caveat_of, (self.summary_ or {}).get("caveats", ()))):
            InEstimator().warning(caution)
        for values in self._blocks(source):
            results.append(compute(codec := self._filling(codec, values), values))
            sample.add({"values": values}, codec.can_encode(values))
        if unplaced := source.rows - sample.seen:
            lack = too_empty(int(codec.scaler.modelled.sum()))
            lack = lack if codec.filler else "have a new level or a fill value"
            lack = codec.scaler.transforms.empty or lack
            guess = ", and their predictions use none" if codec.targets else ""
            InEstimator().warning(
                f"{unplaced:,} row(s) {lack}, so their variables are missing{guess}."
            )
        if sample.seen:
            check = Check(codec, names, self._fitted.promise, self._fitted.novelty, names)
            check.report(weighted(sample.finish()["values"]), sample.seen, InEstimator())
        return np.vstack(results)

    def _settings(self) -> FitSettings:
        tolerance = parse_tolerance(self.tolerance)
        settings = FitSettings(self.effort, tolerance, self.scale, self._seed(), self.encoder)
        Compute(self.workers, self.device)  # refuses them even where nothing is trained
        return settings

    def _named(self, parameter: str, columns: Any) -> tuple[str, ...]:
        """Of X, by name or position."""
        names, asked = self._column_names, () if columns is None else several(columns)
        for place in (each for each in asked if not isinstance(each, str)):
            require_whole(parameter, place, 0, len(names) - 1)
        return tuple(each if isinstance(each, str) else names[each] for each in asked)

    def _dataset(self, X: ArrayLike, seed: int, **given: ArrayLike | None) -> Dataset:
        source = self._source(X, reset=True, ensure_min_samples=2)
        chosen, dropped = features_of(source)
        self._features = chosen if dropped else None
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


def _training_rank(result: Result) -> int:
    """The least within the tolerance on the training rows, which cannot show where signal ends."""
    curve, summary = result.curve, result.summary
    errors = curve.errors - curve.errors.min() * bool(summary.task)
    rank = effective_dimension(errors, summary.aim or USUAL_TOLERANCE)
    return max(curve.highest_rank if rank is None else rank, curve.fewest)
