"""What the estimators do alike: run a fit on X, keep one model, and pass new rows through it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from dimscan.columns.transforms import Transforms
from dimscan.core.fit import fit
from dimscan.core.result import Result
from dimscan.core.summary_parts import COLUMNS, LINEAR_ENCODER
from dimscan.errors import InputError
from dimscan.estimator.fitted import FromPickle, FromResult
from dimscan.estimator.parameters import Parameters
from dimscan.estimator.rows import (
    InEstimator,
    MixedTable,
    dataset_of,
    features_of,
    in_estimators,
    unmasked,
    with_labels,
    working_on,
)
from dimscan.explain.explanation import Explanation, explanation_of
from dimscan.intake import counts
from dimscan.intake.dataset import Dataset
from dimscan.intake.dispersion import with_dispersion
from dimscan.intake.given import with_given_checked
from dimscan.intake.prepare import prepare, prepare_unsplit, require_suitable
from dimscan.intake.screening.screen import screened
from dimscan.io.features import feature_blocks
from dimscan.io.numpy import Matrix
from dimscan.io.output import MOST_NOVEL, NOVELTY
from dimscan.messages import Message
from dimscan.methods.registry import linear_goal, one_model_goal
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.curves import effective_dimension
from dimscan.numerics.rows import too_empty
from dimscan.read_options import PathLike, ReadOptions
from dimscan.run.given import given_screened, read_for
from dimscan.run.new_rows import NewRows
from dimscan.run.onnx import export_onnx
from dimscan.settings import AUTO, USUAL_TOLERANCE, Compute, FitSettings, Tolerance, label
from dimscan.store import legacy
from dimscan.store.packing import Json
from dimscan.store.summary_json import caveat_of, to_json
from dimscan.wording import cautions
from dimscan.workers.local import executors_for

_PROGRESS = InEstimator()
_DTYPES = [np.float64, np.float32]
_OfRows = Callable[[Codec, FloatArray], FloatArray]


class Estimator(Parameters):
    n_components_: int
    components_: FloatArray | None
    mean_: FloatArray | None
    error_: float
    summary_: Json | None
    _fitted_model: FromResult | FromPickle
    _features: Sequence[int] | None  # among X's columns, unless they are all
    _names: Sequence[str] | None  # of the variables, unless they are z1, z2, …

    def __getstate__(self) -> dict[str, Any]:
        """With plain arrays in place of its model, so that only its own name is fixed."""
        state = dict(super().__getstate__())
        if "_fitted_model" in state:
            state["_fitted_model"] = self._fitted_model.plain()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state := legacy.estimator_state(type(self), state))
        if "_fitted_model" in state:
            self._fitted_model = FromPickle(state["_fitted_model"])

    def transform(self, X: ArrayLike) -> Any:
        """The variables, (rows, n_components_), in the order of the fit; own columns in X's."""
        check_is_fitted(self)
        return self._codes_of(X, are_new=True)

    def fit_transform(self, X: ArrayLike, y: Any = None, **fit_params: Any) -> Any:
        """`fit`, and then the variables of the same rows."""
        return self.fit(X, y, **fit_params)._codes_of(X, are_new=False)

    def _codes_of(self, X: ArrayLike, are_new: bool) -> Any:
        if (codes := self._shortcut(X)) is not None:
            return codes
        codes = self._through(Codec.encode, X, are_new)[:, self._order]
        own = self._kept_transforms
        return with_labels(codes, self.get_feature_names_out(), own, X) if own.categories else codes

    def novelty(self, X: ArrayLike) -> pd.DataFrame:
        """For each row: how unlike the training rows it is, and the feature most to blame.

        About one ordinary new row in 100 has a `novelty` above 1.
        """
        check_is_fitted(self)
        if (novelty := self._fitted_model.novelty) is None:
            raise InputError(
                "This model has nothing to compare with: it had too few rows to hold any out, or "
                "an earlier dimscan made it. Fit it again, on 20 distinct rows or more."
            )
        scores, _ = self._passed(novelty.of_rows, X)
        names = np.array([*self._feature_names, None], object)
        blamed = np.nan_to_num(scores[:, 1], nan=-1)
        columns = {NOVELTY: scores[:, 0], MOST_NOVEL: names[blamed.astype(np.intp)]}
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)

    def explain(self) -> Explanation:
        """What the variables mean, as the tables of `dimscan explain`."""
        check_is_fitted(self)
        if not (isinstance(own := self._fitted_model, FromResult) and self.summary_):
            raise InputError(
                "This model keeps no rows to explain its variables on: it was pickled or copied, "
                "or had under 20 distinct rows. Fit it again, and call explain() on the result."
            )
        return explanation_of(own.explained(), in_estimators)

    def export(self, folder: PathLike) -> list[Path]:
        """Write encoder.onnx and decoder.onnx into this folder, and return their paths."""
        check_is_fitted(self)
        names = self._feature_names, list(self.get_feature_names_out())
        with working_on():
            origin, order = self._fitted_model.origin, self._order.tolist()
            return export_onnx(self._codec, *names, origin, Path(folder), _PROGRESS, order)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Any:
        """z1, z2, …; or by `encoder` w1, pc1, a1 or the kept features' own names."""
        check_is_fitted(self)
        if input_features is not None:
            given = np.asarray(input_features, dtype=object)
            if not np.array_equal(given, getattr(self, "feature_names_in_", given)):
                raise InputError("input_features is not equal to feature_names_in_.")
            if len(given) != (count := self.n_features_in_):
                raise InputError(f"input_features should have length equal to {count}.")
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
        standardise = self.scale == "standard"
        if holds_out:
            prepared = prepare(dataset, settings.seed, standardise, settings=settings)
            prepared = with_dispersion(prepared, self._read_options.dispersion)
        else:
            _PROGRESS.warning(
                "There are too few rows to hold any out, so the model is linear and its error is "
                "that of the training rows. New rows will have more."
            )
            prepared = prepare_unsplit(dataset, standardise)
            settings = replace(settings, effort="instant")
        # Only X's own columns can turn the positions in `keep` into names.
        settings = replace(settings, keep=self._named("keep", self.keep))
        require_suitable(settings, prepared)
        predicts = dataset.task is not None
        goal = one_model_goal(settings, predicts) if holds_out else linear_goal(settings)
        compute = Compute(self.workers, self.device).for_effort(settings.effort)
        data, provenance, origins = prepared
        with executors_for(compute, _PROGRESS) as executors:
            result = fit(data, goal, provenance=provenance, executors=executors, progress=_PROGRESS)
        for warning in result.summary.warnings if holds_out else dataset.warnings:
            _PROGRESS.warning(warning)
        if settings.rank:
            rank = result.rank_for(None, settings.rank)
        else:
            rank = self._held_out_rank(result) if holds_out else _training_rank(result)
        self.error_ = float(result.curve.errors[rank])
        self.summary_ = _with_every_key(to_json(result.summary)) if holds_out else None
        fills = self.missing != "drop" and (holds_out or dataset.keeps_holes)
        self._adopt(FromResult(result, rank, fills, origins.places), result.names(rank))

    def _held_out_rank(self, result: Result) -> int:
        summary = result.summary
        tolerance = result.resolved(summary.tolerance or USUAL_TOLERANCE)
        # A count that is out of reach, or 0, is news that a script should not miss.
        tell = _PROGRESS.notice if summary.best.count(tolerance) else _PROGRESS.warning
        for finding in summary.findings:
            tell(finding)
        result.warn_of(tolerance, _PROGRESS)  # the fit itself has warned if auto fell back
        if result.curve.count(tolerance) is None and summary.is_reached(tolerance):
            _PROGRESS.warning(result.out_of_reach(tolerance))
        return self._rank_for(result, tolerance)

    def _rank_for(self, result: Result, tolerance: Tolerance) -> int:
        return result.rank_for(tolerance, None, least=0)

    def _adopt(self, fitted: FromResult, names: list[str]) -> None:
        """Keep this one model, and say what its variables are."""
        self._fitted_model, codec = fitted, fitted.codec
        self.n_components_, self._names = codec.rank, names
        self.components_ = self.mean_ = None
        if (kept := codec.kept_features) is not None:
            self._names = [self._feature_names[each] for each in sorted(kept)]
        if (
            codec.model.has_linear_encoder
            and codec.scaler.transforms.is_numeric
            and not codec.given
        ):
            scaler, (weights, constants) = codec.scaler, codec.weights()
            self.components_ = np.zeros((codec.rank, self.n_features_in_))
            self.components_[:, self._places[scaler.modelled]] = weights.T
            self.mean_ = np.zeros(self.n_features_in_)
            self.mean_[self._places] = np.nan_to_num(scaler.mean)
            if codec.targets:  # a network's variables need not be 0 at the mean row
                at_mean = self.components_ @ self.mean_ + constants
                self.mean_ -= np.linalg.lstsq(self.components_, at_mean)[0]

    @property
    def _codec(self) -> Codec:
        return self._fitted_model.codec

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

    def _shortcut(self, X: ArrayLike) -> FloatArray | None:
        """Weighted sums of plain numbers, if those give no cause for a warning."""
        special = self._is_mixed or self.nodata or issparse(X) or np.ma.is_masked(X)
        if special or (self.summary_ or {}).get("caveats") or not self._fitted_model.shortcut:
            return None
        values = validate_data(self, X, dtype=_DTYPES, ensure_all_finite=False, reset=False)
        return self._fitted_model.shortcut.codes(values)

    def _source(self, X: ArrayLike, reset: bool, **checks: Any) -> Matrix | MixedTable:
        source: Matrix | MixedTable
        X = unmasked(X)
        if self._is_mixed and not issparse(X):
            if not hasattr(X, "columns"):
                X = check_array(X, dtype=None, ensure_all_finite="allow-nan", **checks)
            validate_data(self, X, skip_check_array=True, reset=reset)
            source = MixedTable(X, self._column_names, self._options_for(reset))
            has_holes = source.has_holes
        else:
            checks |= {"accept_sparse": "csr", "ensure_all_finite": "allow-nan", "reset": reset}
            values = validate_data(self, X, dtype=_DTYPES, **checks)
            source = Matrix("X", values, self._options_for(reset), self._column_names)
            has_holes = np.isnan(values.sum())
        if not has_holes:
            return source
        if not (reset or self._fitted_model.filler):
            raise InputError(
                'Input X contains NaN. To use incomplete rows, fit again with missing="keep".'
            )
        if not self.missing:
            _PROGRESS.warning(
                "X contains NaN, so incomplete rows are used, with the cells that they have. "
                'missing="keep" turns this warning off.'
            )
        return source

    def _options_for(self, fitting: bool) -> ReadOptions:
        return self._read_options if fitting else ReadOptions.of({"nodata": self.nodata})

    def _passed(self, compute: _OfRows, X: ArrayLike) -> tuple[FloatArray, NewRows]:
        """What `compute` makes of each row, and what was seen of them."""
        source = self._source(X, reset=False)
        scaler, names = self._codec.scaler, self._feature_names
        read = read_for(source, self._places.tolist(), scaler, given := self._codec.given)
        blocks = given_screened(feature_blocks(source, read), given, len(names), _PROGRESS.warning)
        seen, results = NewRows(self._codec, names, filler=lambda: self._fitted_model.filler), []
        for block in scaler.screened(blocks, names, _PROGRESS.warning):
            seen.add(block.values, block.index)
            results.append(seen.computed(compute, block.values))
        for warning in source.warnings:
            _PROGRESS.warning(warning)
        return np.vstack(results), seen

    def _through(self, compute: _OfRows, X: ArrayLike, are_new: bool = True) -> FloatArray:
        """With every warning that bears on the result."""
        for caution in cautions(map(caveat_of, (self.summary_ or {}).get("caveats", ()))):
            _PROGRESS.warning(caution)
        results, seen = self._passed(compute, X)
        if seen.unplaced:
            scaler, lack = seen.codec.scaler, "have a new level or a fill value"
            if scaler.transforms.empty or self._fitted_model.filler:
                lack = scaler.transforms.empty or too_empty(int(scaler.modelled.sum()))
            guess = ", and their predictions use none" if seen.codec.targets else ""
            _PROGRESS.warning(
                f"{seen.unplaced:,} row(s) {lack}, so their variables are missing{guess}."
            )
        if are_new:
            seen.check(self._fitted_model.promise, self._fitted_model.novelty, _PROGRESS)
        return results

    def _dataset(self, X: ArrayLike, seed: int, *roles: ArrayLike | None) -> Dataset:
        """`roles` are the weight, group and time of each row."""
        source = self._source(X, reset=True, ensure_min_samples=2)
        chosen, dropped = features_of(source)
        self._features = chosen if dropped else None
        dataset = dataset_of(source, chosen, getattr(X, "index", None), seed, roles)
        dataset = with_given_checked(dataset, self._read_options)
        return replace(dataset, dropped_columns=dropped).with_warnings(*counts.hint(dataset))

    def _screened(self, dataset: Dataset) -> Dataset:
        return screened(dataset, self._read_options, self.scale == "standard")


def _with_every_key(summary: Json) -> Json:
    """A run always counts its own columns and its linear variables, and an estimator may not."""
    unmeasured = dict.fromkeys((COLUMNS, LINEAR_ENCODER))
    rows = [unmeasured | {"kept_columns": None} | row for row in summary["effective_dimension"]]
    return summary | {"effective_dimension": rows, "curves": unmeasured | summary["curves"]}


def _training_rank(result: Result) -> int:
    """The least within the tolerance on the training rows, which cannot show where signal ends."""
    curve, summary = result.curve, result.summary
    errors = curve.errors - curve.errors.min() * bool(summary.task)
    rank = effective_dimension(errors, tolerance := summary.aim or USUAL_TOLERANCE)
    if summary.tolerance == AUTO:
        lack = "Without held-out rows nothing shows where the signal ends, so "
        usual = label(tolerance)
        _PROGRESS.warning(lack + Message("{--tolerance:auto} takes {usual} instead.", usual=usual))
    if not summary.task:
        result.warn_of(tolerance, _PROGRESS)
    return max(curve.highest_rank if rank is None else rank, curve.fewest)
