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
from dimscan.estimator.rows import advice_for_estimators, as_positions, unmasked, with_labels
from dimscan.intake.splits import can_hold_out
from dimscan.names import Features, normalised
from dimscan.progress import Progress
from dimscan.settings import Tolerance
from dimscan.wording import listed


@dataclass(eq=False, repr=False, kw_only=True)
class EffectiveVariables(Estimator):
    """The fewest variables that rebuild the data within a tolerance: PCA, for curved data.

    `fit` holds out 30% of its rows, half to choose models and half to measure their error. Of
    more than a million rows, it uses a sample.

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
        with advice_for_estimators():
            settings = self._settings()
            dataset = self._screened(self._dataset(X, settings.seed, sample_weight, groups, times))
            self._fit(dataset, settings, can_hold_out(dataset))
        return self

    def _rank_for(self, result: Result, tolerance: Tolerance) -> int:
        """If that is out of reach, the one with the least error."""
        rank = result.curve.count(tolerance)
        rank = result.summary.diagnostics["floor_rank"] if rank is None else rank
        return max(1, result.curve.fewest, rank)

    def inverse_transform(self, X: ArrayLike) -> Any:
        """Rows in the input's units, from their variables. A frame's are matched by name.

        With categories the result is a frame. Counts come as shares of their row, and a column
        that the fit left out is NaN.
        """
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
        rows = self._codec.decode(codes := codes[:, np.argsort(self._order)])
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
