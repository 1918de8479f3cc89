"""`fit`, `encode` and `decode` as a scikit-learn transformer."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from dimscan.core.novelty import count_strays, stray_codes
from dimscan.core.result import Result
from dimscan.errors import InputError
from dimscan.estimator.base import Estimator
from dimscan.estimator.fitted import FromResult
from dimscan.estimator.rows import (
    as_positions,
    checked_weights,
    unmasked,
    with_labels,
    working_on,
)
from dimscan.intake.splits import can_hold_out
from dimscan.models.codec import Codec
from dimscan.names import Features, normalised
from dimscan.numerics.arrays import FloatArray
from dimscan.progress import Progress
from dimscan.settings import Tolerance
from dimscan.wording import listed


@dataclass(eq=False, repr=False, kw_only=True)
class EffectiveVariables(Estimator):
    """The fewest variables that rebuild the data within a tolerance: PCA, for curved data.

    `fit` chooses a model and measures its error on held-out rows, by cross-validation if they are
    few. Unless they are many, it then fits that model to all of them. Of more than a million rows,
    it uses a sample.

    Parameters
    ----------
    tolerance : float or str
        The share of the variance that may be lost, as 0.01 or "1%". "auto" takes the signal
        count: the variables that the columns share, and at least one.
    encoder : {{"network", "linear", "columns", "pca"}}
        "network" takes the best of all kinds. "linear" makes each variable a weighted sum of the
        features. "columns" makes each one of the features, and `get_support` then says which.
    dispersion : float or "auto", optional
        Score counts by a negative binomial with this dispersion, and not by Poisson deviance.
    {shared}

    Attributes
    ----------
    n_components_ : int
        The number of variables. If the tolerance is out of reach, a warning says so and this is
        the number with the least error.
    error_ : float
        Their error on held-out rows, as a share of the variance.
    explained_variance_ : array of shape (n_components_,), or None
        Each variable's variance before any whitening, in scaled units. Own columns have none.
    explained_variance_ratio_ : the same
        Each one's share of the variance of held-out rows. They add up to 1 - `error_`.
    {attributes}
    """

    dispersion: float | str | None = None

    def fit(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Self:
        """Learn the variables. A row counts in proportion to its weight; `y` is ignored.

        Rows that share a value of `groups`, or a block of `times`, stay on one side of the split.
        """
        with working_on(X):
            settings = self._settings()
            dataset = self._screened(self._dataset(X, settings.seed, sample_weight, groups, times))
            self._fit(dataset, settings, can_hold_out(dataset))
        return self

    def _adopt(self, fitted: FromResult, names: list[str]) -> None:
        super()._adopt(fitted, names)
        self.explained_variance_ = self.explained_variance_ratio_ = None
        if fitted.codec.kept_features is None:
            self.explained_variance_ = own = fitted.variances
            self.explained_variance_ratio_ = (1 - self.error_) * own / own.sum()

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The share of these rows' variance about the training mean that the variables keep."""
        check_is_fitted(self)
        errors, seen = self._passed(Codec.errors_and_whole, X)
        weights = (
            np.ones(len(errors))
            if sample_weight is None
            else checked_weights(sample_weight, len(errors))
        )
        if seen.unplaced:
            Progress().warning(f"{seen.unplaced:,} row(s) have no variables, and are not scored.")
        lost, whole = weights @ np.nan_to_num(errors)
        return float(1 - lost / whole) if whole else 0.0

    def jacobian(self, Z: ArrayLike) -> FloatArray:
        """(rows, n_features_in_, n_components_): the derivatives of `inverse_transform` at Z.

        They are exact. A category has none, nor has a column that the fit left out: those are NaN.
        """
        codes = self._codes_in(Z)
        found = np.full((len(codes), self.n_features_in_, self.n_components_), np.nan)
        found[:, self._places] = self._codec.jacobian(codes)[:, :, self._order]
        return found

    def _rank_for(self, result: Result, tolerance: Tolerance) -> int:
        """If that is out of reach, the one with the least error."""
        rank = result.curve.count(tolerance)
        return max(1, result.curve.fewest, result.curve.floor_rank if rank is None else rank)

    def inverse_transform(self, X: ArrayLike) -> Any:
        """Rows in the input's units, from their variables. A frame's are matched by name.

        With categories the result is a frame. Counts come as shares of their row, and a column
        that the fit left out is NaN.
        """
        rows = self._codec.decode(codes := self._codes_in(X))
        if strays := count_strays(self._codec, self._fitted_model.code_ends, codes, rows):
            Progress().warning(stray_codes(strays))
        transforms = self._codec.scaler.transforms
        if transforms.categories:
            frame = with_labels(rows, self._feature_names, transforms, X)
            return frame.reindex(columns=self._column_names)
        if self._features is None:
            return rows
        whole = np.full((len(rows), self.n_features_in_), np.nan)
        whole[:, self._places] = rows
        return whole

    def _codes_in(self, X: ArrayLike) -> FloatArray:
        """In the order of the codec's variables."""
        check_is_fitted(self)
        finite = "allow-nan" if self.missing != "drop" else True
        given = self._by_name(unmasked(X))
        given = as_positions(given, own) if (own := self._kept_transforms).categories else given
        codes = check_array(given, dtype=np.float64, ensure_all_finite=finite)
        if codes.shape[1] != self.n_components_:
            raise InputError(
                f"X has {codes.shape[1]} column(s), and this model decodes {self.n_components_}. "
                "Give all that transform returned."
            )
        return np.asarray(codes[:, np.argsort(self._order)])

    def _by_name(self, X: Any) -> Any:
        found, wanted = list(getattr(X, "columns", ())), tuple(self.get_feature_names_out())
        if not any(isinstance(name, str) for name in found):
            return X
        names = list(map(str, found))
        if {*map(normalised, names)} & {*map(normalised, wanted)}:
            hint = f" This model decodes {len(wanted)} variable(s)."
            return X[[found[at] for at in Features(wanted).among(names, "X", hint)]]
        Progress().warning(
            f"X has the columns {listed(names)}, which were taken in order as {listed(wanted)}."
        )
        return X
