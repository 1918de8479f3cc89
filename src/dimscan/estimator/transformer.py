"""`fit`, `encode` and `decode` as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from dimscan.core.novelty import count_strays, stray_codes
from dimscan.errors import InputError
from dimscan.estimator.base import Estimator
from dimscan.estimator.rows import unmasked
from dimscan.estimator.table import as_positions, with_labels
from dimscan.intake.splits import can_hold_out
from dimscan.names import Features, normalised
from dimscan.progress import Progress
from dimscan.read_options import Missing, NoData, Outliers, ReadOptions, SplitBy
from dimscan.settings import Compute, Device, Effort, Encoder, FitSettings, Scale
from dimscan.wording import listed


class EffectiveVariables(Estimator):
    """The fewest variables that rebuild the data within a tolerance: PCA, for curved data.

    `fit` holds out 30% of its rows, half to choose models and half to measure their error. Of
    more than a million rows, it uses a sample.

    Parameters
    ----------
    tolerance : float or str
        The share of the variance that may be lost, as 0.01 or "1%". "auto" takes the signal
        count: the variables that the columns share, and at least one.
    effort : {"instant", "quick", "standard", "thorough"}
        "instant" takes seconds and trains no network. The others train more, and for longer.
    random_state : int, RandomState or None
        Seeds the split and the training. An int gives the answer of `dimscan fit --seed`.
    encoder : {"network", "linear", "columns", "pca"}
        "network" takes the best of all kinds. "linear" makes each variable a weighted sum of the
        features. "columns" makes each one of the features, and `get_support` then says which.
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
    dispersion : float or "auto", optional
        Score counts by a negative binomial with this dispersion, and not by Poisson deviance.
    max_features : int, optional
        Of more counts than this, 2,000 by default, only the most informative are used.
    column_weight : dict or list of str, optional
        A weight for each name or pattern. In a list, each pattern's columns count as one.
    workers : int, optional
        The number of processes to train in. By default there is one for each core.
    device : {"auto", "cpu", "gpu"}
        "auto" takes this machine's GPU if it has one.

    Attributes
    ----------
    n_components_ : int
        The number of variables. If the tolerance is out of reach, a warning says so and this is
        the number with the least error.
    components_ : array of shape (n_components_, n_features_in_), or None
        The variables' weights in X's own units, if they are weighted sums of numbers.
    error_ : float
        Their error on held-out rows, as a share of the variance.
    summary_ : dict or None
        What `dimscan fit` writes to summary.json. With fewer than 20 distinct rows none can be
        held out: this is then None, the model is linear, and `error_` is that of the training
        rows.
    """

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
        dispersion: float | str | None = None,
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
        self.dispersion = dispersion
        self.max_features = max_features
        self.column_weight = column_weight
        self.workers = workers
        self.device = device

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
        settings, tolerance = self._settings()
        dataset = self._dataset(X, settings.seed, weight=sample_weight, group=groups, time=times)
        dataset = self._screened(dataset)
        if not can_hold_out(dataset):
            Progress().warning(
                "There are too few rows to hold any out, so the model is linear and its error is "
                "that of the training rows. New rows will have more."
            )
            self._unsplit(dataset, settings, tolerance)
        else:
            with self._fitted(dataset, settings) as selector:
                rank = selector.curve.count(selector.resolved(tolerance))
                rank = selector.summary.diagnostics["floor_rank"] if rank is None else rank
                self._choose(selector, max(1, selector.curve.fewest, rank))
        self._adopt(self._codec, predicts=False)
        return self

    def inverse_transform(self, X: ArrayLike) -> Any:
        """Rows in the input's units, from their variables. A frame's are matched by name.

        With categories the result is a frame. Counts come as shares of their row, and a column
        that the fit left out is NaN.
        """
        check_is_fitted(self)
        finite = "allow-nan" if self._codec.filler else True
        given = self._by_name(unmasked(X))
        given = as_positions(given, own) if (own := self._kept_transforms).categories else given
        codes = check_array(given, dtype=np.float64, ensure_all_finite=finite)
        if codes.shape[1] != self.n_components_:
            raise InputError(
                f"X has {codes.shape[1]} column(s), and this model decodes {self.n_components_}. "
                "Give all that transform returned."
            )
        rows = self._codec.decode(codes := codes[:, np.argsort(self._order)])
        if strays := count_strays(self._codec, self._code_ends, codes, rows):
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
