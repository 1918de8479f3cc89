"""`fit --target` and `predict` as a scikit-learn regressor and classifier."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from dimscan.errors import InputError
from dimscan.estimator.base import Estimator
from dimscan.estimator.rows import unmasked
from dimscan.intake.dataset import Dataset, Task
from dimscan.intake.splits import can_hold_out
from dimscan.numerics.arrays import FloatArray
from dimscan.progress import Progress
from dimscan.read_options import Missing, NoData, Outliers, ReadOptions, SplitBy
from dimscan.settings import FEWEST_TO_TRAIN, Compute, Device, Effort, Encoder, FitSettings, Scale


class _Predictor(Estimator, ABC):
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

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Self:
        """Learn the variables and the prediction. A row counts in proportion to its weight.

        Rows that share a value of `groups`, or a block of `times`, stay on one side of the split.
        """
        settings, tolerance = self._settings()
        names, checked = _names_of(y), self._checked(unmasked(y))
        dataset = self._dataset(X, settings.seed, weight=sample_weight, group=groups, time=times)
        check_consistent_length(X, checked)
        dataset = self._screened(self._with_targets(dataset, checked, names))
        numbers = dataset.class_numbers()
        # With more rows than this, a class too rare to split is refused, as on the command line.
        rare = (
            numbers is not None
            and len(numbers) < FEWEST_TO_TRAIN
            and np.bincount(numbers).min() < 3
        )
        if rare or not can_hold_out(dataset):
            Progress().warning(
                "There are too few rows to hold any out, so the model is linear and its error is "
                "that of the training rows. New rows will have more."
            )
            self._unsplit(dataset, settings, tolerance)
        else:
            with self._fitted(dataset, settings) as selector:
                self._choose(selector, selector.rank_for(tolerance, None, least=0))
        self._adopt(replace(self._codec, model=self._codec.model.in_float64()), predicts=True)
        return self

    @abstractmethod
    def _checked(self, y: ArrayLike) -> NDArray[Any]:
        """As an array, once scikit-learn has accepted it for this kind of estimator."""

    @abstractmethod
    def _with_targets(self, dataset: Dataset, y: NDArray[Any], names: tuple[str, ...]) -> Dataset:
        """`y` has a value for every row of X, and `names` may be empty."""

    def _predicted(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        codec, predictions = self._codec, self._through(self._codec.predict, X)
        null = codec.distortion.mean(codec.distortion.null_outputs(predictions.shape[1]))
        return np.where(np.isnan(predictions), codec.output_scaler.undo(null), predictions)


class EffectiveRegressor(RegressorMixin, _Predictor):  # type: ignore[misc]
    """Predicts one or many numbers through the fewest variables, which `transform` gives.

    `fit` holds out 30% of its rows, half to choose models and half to measure their error.

    Parameters
    ----------
    tolerance : float or str
        The share of the predictable squared error that may be left, as 0.01 or "1%". "auto"
        takes the fewest variables that predict as well as any.
    effort : {"instant", "quick", "standard", "thorough"}
        "instant" takes seconds and trains no network. The others train more, and for longer.
    random_state : int, RandomState or None
        Seeds the split and the training. An int gives the answer of `dimscan fit --seed`.
    encoder : {"network", "linear", "columns"}
        "linear" makes each variable a weighted sum of the features. "columns" makes each one of
        the features, and `get_support` then says which.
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

    Attributes
    ----------
    n_components_ : int
        The number of variables. It is 0, with a warning, if nothing predicts y.
    components_ : array of shape (n_components_, n_features_in_), or None
        The variables' weights in X's own units, if they are weighted sums of numbers.
    error_ : float
        Their error on held-out rows, over that of predicting with no variable.
    summary_ : dict or None
        What `dimscan fit` writes to summary.json. With fewer than 20 distinct rows none can be
        held out: this is then None, the model is linear, and `error_` is that of the training rows.
    """

    def _checked(self, y: ArrayLike) -> NDArray[Any]:
        checked = validate_data(self, y=y, multi_output=True, y_numeric=True)
        return np.asarray(check_array(checked, dtype=np.float64, ensure_2d=False, input_name="y"))

    def _with_targets(self, dataset: Dataset, y: NDArray[Any], names: tuple[str, ...]) -> Dataset:
        self._flat, targets = y.ndim == 1, y.reshape(len(y), -1)
        task = Task(names or tuple(f"y{number + 1}" for number in range(targets.shape[1])))
        return replace(dataset, task=task, targets=targets[dataset.places()])

    def predict(self, X: ArrayLike) -> FloatArray:
        """In the units and the shape of the y that it was fitted on."""
        predictions = self._predicted(X)
        return predictions[:, 0] if self._flat else predictions

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class EffectiveClassifier(ClassifierMixin, _Predictor):  # type: ignore[misc]
    """Predicts classes through the fewest variables, which `transform` gives.

    `fit` holds out 30% of the rows of each class, half to choose models and half to measure their
    error.

    Parameters
    ----------
    tolerance : float or str
        The share of the predictable cross-entropy that may be left, as 0.01 or "1%". "auto"
        takes the fewest variables that predict as well as any.
    effort : {"instant", "quick", "standard", "thorough"}
        "instant" takes seconds and trains no network. The others train more, and for longer.
    random_state : int, RandomState or None
        Seeds the split and the training. An int gives the answer of `dimscan fit --seed`.
    encoder : {"network", "linear", "columns"}
        "linear" makes each variable a weighted sum of the features. "columns" makes each one of
        the features, and `get_support` then says which.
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

    Attributes
    ----------
    classes_ : array
        The labels, in the order of the columns of `predict_proba`.
    n_components_ : int
        The number of variables. It is 0, with a warning, if nothing predicts y.
    components_ : array of shape (n_components_, n_features_in_), or None
        The variables' weights in X's own units, if they are weighted sums of numbers.
    error_ : float
        Their error on held-out rows, over that of predicting with no variable.
    summary_ : dict or None
        What `dimscan fit` writes to summary.json. With fewer than 20 distinct rows none can be
        held out: this is then None, the model is linear, and `error_` is that of the training rows.
    """

    def _checked(self, y: ArrayLike) -> NDArray[Any]:
        check_classification_targets(labels := validate_data(self, y=y))
        return np.asarray(labels)

    def _with_targets(self, dataset: Dataset, y: NDArray[Any], names: tuple[str, ...]) -> Dataset:
        self.classes_, numbers = np.unique(y, return_inverse=True)
        # A class whose rows all have no weight is never predicted.
        self._learnt, numbers = np.unique(numbers[dataset.places()], return_inverse=True)
        if len(self._learnt) < 2:
            raise InputError("y has one class, so there is nothing to predict. Give at least two.")
        task = Task(names or ("y",), tuple(map(str, self.classes_[self._learnt])))
        return replace(dataset, task=task, targets=numbers[:, None].astype(np.float64))

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """(rows, classes), in the order of `classes_`."""
        learnt = self._predicted(X)
        probabilities = np.zeros((len(learnt), len(self.classes_)))
        probabilities[:, self._learnt] = learnt
        return probabilities

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


def _names_of(y: Any) -> tuple[str, ...]:
    name = getattr(y, "name", None)
    return tuple(map(str, getattr(y, "columns", [name] if name else ())))
