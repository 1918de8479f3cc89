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
    given_beside,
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
    encoder : {{"network", "linear", "columns", "pca", "angles"}}
        "network" takes the best of all kinds. "linear" makes each variable a weighted sum of the
        features. "columns" makes each one of the features, and `get_support` then says which.
        "angles" gives one in degrees for each cycle that the rows go round, and then others.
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
        Each variable's variance before any whitening, in scaled units. Own columns and angles
        have none.
    explained_variance_ratio_ : the same
        Each one's share of the variance of held-out rows. They add up to 1 - `error_`, less
        what any given columns explain alone.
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
        if fitted.codec.kept_features is None and not fitted.codec.model.encoder.angles:
            self.explained_variance_ = own = fitted.variances
            self.explained_variance_ratio_ = (fitted.unexplained - self.error_) * own / own.sum()

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The share of these rows' variance about the training mean that the model rebuilds."""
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

    def jacobian(self, Z: ArrayLike, given: Any = None) -> FloatArray:
        """(rows, n_features_in_, n_components_): the derivatives of `inverse_transform` at Z.

        They are exact. A category has none, nor has a column that the fit left out: those are NaN.
        """
        codes = self._codes_in(Z, given)
        found = np.full((len(codes), self.n_features_in_, self.n_components_), np.nan)
        found[:, self._places] = self._codec.jacobian(codes)[:, :, self._order]
        return found

    def _rank_for(self, result: Result, tolerance: Tolerance) -> int:
        """If that is out of reach, the one with the least error."""
        if (rank := result.curve.count(tolerance)) == 0 and result.basis.given:
            Progress().warning("The given columns alone meet the tolerance. One variable is kept.")
        return max(1, result.curve.fewest, result.curve.floor_rank if rank is None else rank)

    def inverse_transform(self, X: ArrayLike, given: Any = None) -> Any:
        """Rows in the input's units, from their variables. A frame's are matched by name.

        With categories the result is a frame. Counts come as shares of their row, and a column
        that the fit left out is NaN. Any given columns come from `given`, which is a frame, an
        array, or a dict of one value each; or else from beside the variables.
        """
        inputs, codec = self._codes_in(X, given), self._codec
        rows, (codes, known) = codec.decode(inputs), np.hsplit(inputs, [codec.rank])
        if strays := count_strays(codec, self._fitted_model.code_ends, codes, rows):
            Progress().warning(stray_codes(strays))
        categories = list(codec.scaler.transforms.categories)
        if self._features is None and not (categories or codec.given):
            return rows
        frame = with_labels(rows, self._feature_names, codec.scaler.transforms, X)
        if own := codec.given:
            frame[list(own.names)] = with_labels(known, own.names, own.scaler.transforms, X)
            categories += [
                x for x in own.scaler.transforms.categories if x.levels.numbers() is None
            ]
        frame = frame.reindex(columns=self._column_names)
        return frame if categories else frame.to_numpy(np.float64, copy=True)

    def _codes_in(self, X: ArrayLike, given: Any) -> FloatArray:
        """In the order of the codec's variables, followed by any given columns."""
        check_is_fitted(self)
        known: list[FloatArray] = []
        if own := self._codec.given:
            with working_on():
                X, *known = given_beside(
                    unmasked(X), given, own, self.n_components_, self._column_names
                )
        elif given is not None:
            raise InputError("This model was fitted with no given column. Leave out given=.")
        finite = "allow-nan" if self.missing != "drop" else True
        table, kept = self._by_name(unmasked(X)), self._kept_transforms
        codes = check_array(
            as_positions(table, kept) if kept.categories else table,
            dtype=np.float64,
            ensure_all_finite=finite,
        )
        if codes.shape[1] != self.n_components_:
            raise InputError(
                f"X has {codes.shape[1]} column(s), and this model decodes {self.n_components_}. "
                "Give all that transform returned."
            )
        return np.hstack([codes[:, np.argsort(self._order)], *known])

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
