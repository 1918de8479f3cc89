"""`fit`, `encode` and `decode` as a scikit-learn transformer."""

import tempfile
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from dimscan.arrays import FloatArray
from dimscan.data.dataset import Dataset
from dimscan.data.gather import gather
from dimscan.data.names import Numbered
from dimscan.data.prepare import prepare
from dimscan.data.readers.matrices import Matrix
from dimscan.data.roles import Roles
from dimscan.data.splits import can_hold_out
from dimscan.delivery.choice import Family
from dimscan.errors import InputError
from dimscan.intake import Intake
from dimscan.progress import Progress
from dimscan.settings import Checks, Effort, FitSettings, Scale, parse_tolerance, require_workers
from dimscan.spectrum.curves import effective_dimension
from dimscan.store.folder import RunFolder
from dimscan.study.baseline import pca_of_all_rows
from dimscan.study.fit import fit_study

_WEIGHT = "<sample_weight>"  # in brackets, so that it is no feature's name


class EffectiveVariables(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The fewest variables that rebuild the data within a tolerance: PCA, for curved data.

    `fit` holds out 30% of its rows, half to choose models and half to measure their error. Of
    more than a million rows, it uses a sample.

    Parameters
    ----------
    tolerance : the share of the variance that may be lost, as 0.01 or "1%".
    effort : "quick", "standard" or "thorough".
    random_state : seeds the split and the training.
    scale : "standard" gives each feature unit variance; "center" keeps their sizes.
    workers : processes to train in; None is one a core.

    Attributes
    ----------
    n_components_ : the number of variables. If the tolerance is out of reach, a warning says so
        and this is the number with the least error.
    error_ : their error on held-out rows, as a share of the variance.
    summary_ : what `dimscan fit` writes to summary.json. With fewer than 20 distinct rows none
        can be held out: this is then None, the variables are PCA's, and `error_` is in-sample.
    """

    def __init__(
        self,
        tolerance: float | str = 0.01,
        effort: Effort = FitSettings.effort,
        random_state: int | np.random.RandomState | None = FitSettings.seed,
        *,
        scale: Scale = FitSettings.scale,
        workers: int | None = None,
    ) -> None:
        self.tolerance = tolerance
        self.effort = effort
        self.random_state = random_state
        self.scale = scale
        self.workers = workers

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the variables. A row counts in proportion to its weight; `y` is ignored."""
        tolerance = parse_tolerance(self.tolerance)
        settings = FitSettings(self.effort, tolerance, self.scale, self._seed())
        require_workers(self.workers)
        dataset = self._dataset(X, sample_weight, settings.seed)
        standardise, progress = self.scale == "standard", Progress()
        if not can_hold_out(dataset):
            progress.warning(
                "There are too few rows to hold any out, so the variables are PCA's and their "
                "error is that of the training rows. New rows will have more."
            )
            self.summary_ = None
            self._codec, self.error_ = pca_of_all_rows(dataset, standardise, tolerance)
        else:
            prepared = prepare(dataset, settings.seed, standardise)
            with tempfile.TemporaryDirectory(prefix="dimscan-") as scratch:
                folder = RunFolder(Path(scratch))
                study = fit_study(settings, Checks(), self.workers, progress)
                summary, *_ = study.carry_out(prepared, folder)
                family = Family(folder, summary)
                reached = effective_dimension(family.curve, tolerance)
                rank = reached or max(1, summary["diagnostics"]["floor_rank"])
                self._codec, self.error_ = family.codec(rank), float(family.curve[rank])
            self.summary_ = summary
            for warning in summary["warnings"]:
                progress.warning(warning)
            tell = progress.notice if reached else progress.warning
            for finding in summary["findings"]:
                tell(finding)
        self.n_components_ = self._codec.rank
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """The variables, (rows, n_components_), most useful first."""
        check_is_fitted(self)
        source = self._source(X, reset=False)
        rows = source.blocks(range(len(source.names)))
        blocks = self._codec.scaler.screened(rows, source.names, Progress().warning)
        return np.vstack([self._codec.encode(block.values) for block in blocks])

    def inverse_transform(self, X: ArrayLike) -> FloatArray:
        """Rows in the input's units, from their variables."""
        check_is_fitted(self)
        codes = check_array(X, dtype=np.float64)
        if codes.shape[1] != self.n_components_:
            raise InputError(
                f"X has {codes.shape[1]} column(s), and this model decodes {self.n_components_}. "
                "Give all that transform returned."
            )
        return self._codec.decode(codes)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Any:
        """z1, z2, …"""
        check_is_fitted(self)
        if input_features is not None:
            given = np.asarray(input_features, dtype=object)
            if not np.array_equal(given, getattr(self, "feature_names_in_", given)):
                raise InputError("input_features is not equal to feature_names_in_.")
            if len(given) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to {self.n_features_in_}."
                )
        return np.array([f"z{number + 1}" for number in range(self.n_components_)], dtype=object)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)  # the same answer as `dimscan fit --seed`
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _source(self, X: ArrayLike, **checks: Any) -> Matrix:
        values = validate_data(
            self, X, accept_sparse="csr", dtype=[np.float64, np.float32], **checks
        )
        names = getattr(self, "feature_names_in_", Numbered.of(self.n_features_in_))
        return Matrix("X", values, Intake(), list(names))

    def _dataset(self, X: ArrayLike, sample_weight: ArrayLike | None, seed: int) -> Dataset:
        source = self._source(X, ensure_min_samples=2)
        if sample_weight is not None:
            weights = check_array(
                sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight"
            )
            if weights.shape != (source.rows,) or (weights < 0).any() or not weights.any():
                raise InputError(
                    f"sample_weight must be {source.rows:,} numbers, one for each row, with no "
                    "weight below zero and at least one above."
                )
            source.annotations = {_WEIGHT: pa.array(weights)}
        roles = Roles(source, {} if sample_weight is None else {"weight": _WEIGHT})
        return gather(source, range(len(source.names)), roles, seed, Progress())
