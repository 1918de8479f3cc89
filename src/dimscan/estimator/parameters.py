"""The parameters that the estimators share, and the settings of a fit that they stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state

from dimscan.estimator.rows import InEstimator
from dimscan.names import Numbered
from dimscan.read_options import (
    Missing,
    NoData,
    Outliers,
    ReadOptions,
    SplitBy,
    by_place,
    is_mask,
    several,
)
from dimscan.settings import (
    Compute,
    Device,
    Effort,
    Encoder,
    FitSettings,
    Rotation,
    Scale,
    Tolerance,
    parse_tolerance,
    require_choice,
    warn_if_inverted,
)

_PARAMETERS = """
    n_components : int or float, optional
        The number of variables. It overrules `tolerance`, and is quicker. As for PCA, a float below
        1 is the share to keep: 0.95 is a tolerance of 0.05.
    whiten : bool
        Give each variable a variance of 1, as a predictor's always have. By default, distances
        between codes match those between the scaled rows.
    rotate : "varimax", optional
        Rotate the variables so that each has a few large weights.
    effort : {"instant", "quick", "standard", "thorough"}
        "instant", the default, trains no network. The others do, and take minutes.
    random_state : int, RandomState or None
        Seeds the split and the training. An int gives the answer of `dimscan fit --seed`.
    keep : list of str or int, optional
        With encoder="columns": the features, by name, position or mask, that must be among them.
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
    given : str, or list of str or int, optional
        Columns of X that are no features, and that the decoder gets for free, such as a batch. The
        variables hold what those leave. Text and categorical ones are categories.
    label : str, or list of str or int, optional
        Columns that are no features, and name any rows that `summary_` lists.
    missing : {"keep", "drop"}, optional
        "keep" uses the cells that an incomplete row has. So does the default, with a warning.
        "drop" fits without such rows, and refuses them afterwards.
    categories : "auto", or list of str or int, optional
        The columns that are categories, by name, position or mask. "auto" takes text, true/false
        and categorical ones.
    counts : bool
        Whether X holds raw counts, whose total in each row is to be no variable.
    max_features : int, optional
        Of more counts than this, 2,000 by default, only the most informative are used.
    column_weight : dict or list of str, optional
        A weight for each name or pattern. In a list, each pattern's columns count as one.
    workers : int, optional
        The number of processes to train in. By default, or with -1, there is one for each core.
    device : {"auto", "cpu", "gpu"}
        "auto" takes this machine's GPU if it has one.
"""
_ATTRIBUTES = """
    components_ : array of shape (n_components_, n_features_in_), or None
        The variables' weights in X's own units, if they are weighted sums of numbers and nothing
        is given.
    mean_ : array of shape (n_features_in_,), or None
        With those weights, `(X - mean_) @ components_.T` gives the variables.
    summary_ : dict or None
        The keys of a run's summary.json, with None for what was not measured. With fewer than 20
        distinct rows none can be held out: this is then None, the model is linear, and `error_` is
        that of the training rows.
"""


def _names_any(columns: Any) -> bool:
    items = () if columns is None else several(columns)
    return any(items) if is_mask(items) else bool(items)


@dataclass(eq=False, repr=False)  # scikit-learn has its own
class Parameters(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    tolerance: float | str = 0.01
    effort: Effort = "instant"
    random_state: int | np.random.RandomState | None = FitSettings.seed
    _: KW_ONLY
    n_components: float | None = None
    whiten: bool = FitSettings.whiten
    rotate: Rotation | None = None
    encoder: Encoder = FitSettings.encoder
    keep: Sequence[str | int] | None = None
    scale: Scale = FitSettings.scale
    split: SplitBy = ReadOptions.split
    outliers: Outliers | None = ReadOptions.outliers
    nodata: NoData | None = None
    given: str | Sequence[str | int] | None = None
    label: str | Sequence[str | int] | None = None
    missing: Missing | None = ReadOptions.missing
    categories: str | Sequence[str | int] | None = None
    counts: bool = False
    max_features: int | None = None
    column_weight: Mapping[str, float] | Sequence[str] | None = None
    workers: int | None = None
    device: Device = Compute.device

    def __init_subclass__(cls, **options: Any) -> None:
        """Its docstring gets the shared entries, and a pickle calls it by its public name."""
        super().__init_subclass__(**options)
        if "{shared}" in (text := cls.__doc__ or ""):
            cls.__doc__ = text.format(shared=_PARAMETERS.strip(), attributes=_ATTRIBUTES.strip())
            cls.__module__ = "dimscan"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not (_names_any(self.categories) or _names_any(self.label))
        tags.input_tags.categorical = tags.input_tags.string = _names_any(self.categories)
        tags.input_tags.positive_only = self.counts is True
        tags.input_tags.allow_nan = self.missing != "drop"
        return tags

    def _settings(self) -> FitSettings:
        seed: Any = self.random_state
        if not isinstance(seed, Integral):  # an int gives the answer of `dimscan fit --seed`
            seed = check_random_state(seed).randint(2**31 - 1)
        Compute(self.workers, self.device)  # refuses them even where nothing is trained
        rank: Any = self.n_components
        tolerance: Tolerance | None = None
        if rank is None:
            warn_if_inverted(tolerance := parse_tolerance(self.tolerance), InEstimator())
        elif isinstance(rank, Real) and 0 < float(rank) < 1:
            tolerance, rank = parse_tolerance(1 - float(rank)), None
        settings = FitSettings(self.effort, tolerance, self.scale, int(seed), self.encoder)
        return replace(settings, rank=rank, whiten=self.whiten, rotate=self.rotate)

    @property
    def _read_options(self) -> ReadOptions:
        names = ("split", "outliers", "nodata", "counts", "dispersion", "max_features")
        require_choice("missing", self.missing or "keep", ("drop", "keep"))
        own = {
            "missing": self.missing or "keep",
            "categories": self._named("categories", self.categories),
            "given": self._named("given", self.given),
            "label": self._named("label", self.label),
            "column_weight": self.column_weight,
        }
        return ReadOptions.of({name: getattr(self, name) for name in names} | own)

    @property
    def _is_mixed(self) -> bool:
        """Whether X may hold more than numbers."""
        return _names_any(self.categories) or _names_any(self.label) or self.given is not None

    def _named(self, parameter: str, columns: Any) -> tuple[str, ...]:
        return by_place(parameter, columns, self._column_names)

    @property
    def _column_names(self) -> list[str]:
        return list(map(str, getattr(self, "feature_names_in_", Numbered.of(self.n_features_in_))))
