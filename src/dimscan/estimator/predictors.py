"""`fit --target` and `predict` as a scikit-learn regressor and classifier."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from dimscan.columns.targets import TargetNames
from dimscan.errors import InputError
from dimscan.estimator.base import Estimator
from dimscan.estimator.rows import unmasked, working_on
from dimscan.intake.dataset import Dataset
from dimscan.intake.splits import can_hold_out
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import FloatArray
from dimscan.settings import FEWEST_TO_TRAIN


class _Predictor(Estimator, ABC):
    dispersion = None  # only a reconstruction is scored by it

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
        with working_on(X):
            settings, names, checked = self._settings(), _names_of(y), self._checked(unmasked(y))
            dataset = self._dataset(X, settings.seed, sample_weight, groups, times)
            check_consistent_length(X, checked)
            dataset = self._screened(self._with_targets(dataset, checked, names))
            self._fit(dataset, settings, not _has_rare_class(dataset) and can_hold_out(dataset))
        return self

    @abstractmethod
    def _checked(self, y: ArrayLike) -> NDArray[Any]:
        """As an array, once scikit-learn has accepted it for this kind of estimator."""

    @abstractmethod
    def _with_targets(self, dataset: Dataset, y: NDArray[Any], names: tuple[str, ...]) -> Dataset:
        """`y` has a value for every row of X, and `names` may be empty."""

    def _predicted(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        codec, predictions = self._codec, self._through(Codec.predict, X)
        null = codec.distortion.mean(codec.distortion.null_outputs(predictions.shape[1]))
        return np.where(np.isnan(predictions), codec.output_scaler.undo(null), predictions)


class EffectiveRegressor(RegressorMixin, _Predictor):  # type: ignore[misc]
    """Predicts one or many numbers through the fewest variables, which `transform` gives.

    `fit` chooses a model and measures its error on held-out rows, by cross-validation if they are
    few. Unless they are many, it then fits that model to all of them.

    Parameters
    ----------
    tolerance : float or str
        The share of the predictable squared error that may be left, as 0.01 or "1%". "auto"
        takes the fewest variables that predict as well as any.
    encoder : {{"network", "linear", "columns"}}
        "linear" makes each variable a weighted sum of the features. "columns" makes each one of
        the features, and `get_support` then says which.
    {shared}

    Attributes
    ----------
    n_components_ : int
        The number of variables. It is 0, with a warning, if nothing predicts y.
    error_ : float
        Their error on held-out rows, over that of predicting with no variable.
    {attributes}
    """

    def _checked(self, y: ArrayLike) -> NDArray[Any]:
        checked = validate_data(self, y=y, multi_output=True, y_numeric=True)
        return np.asarray(check_array(checked, dtype=np.float64, ensure_2d=False, input_name="y"))

    def _with_targets(self, dataset: Dataset, y: NDArray[Any], names: tuple[str, ...]) -> Dataset:
        self._flat, targets = y.ndim == 1, y.reshape(len(y), -1)
        task = TargetNames(names or tuple(f"y{number + 1}" for number in range(targets.shape[1])))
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

    `fit` chooses a model and measures its error on held-out rows of each class, by cross-validation
    if they are few. Unless they are many, it then fits that model to all of them.

    Parameters
    ----------
    tolerance : float or str
        The share of the predictable cross-entropy that may be left, as 0.01 or "1%". "auto"
        takes the fewest variables that predict as well as any.
    encoder : {{"network", "linear", "columns"}}
        "linear" makes each variable a weighted sum of the features. "columns" makes each one of
        the features, and `get_support` then says which.
    {shared}

    Attributes
    ----------
    classes_ : array
        The labels, in the order of the columns of `predict_proba`.
    n_components_ : int
        The number of variables. It is 0, with a warning, if nothing predicts y.
    error_ : float
        Their error on held-out rows, over that of predicting with no variable.
    {attributes}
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
        task = TargetNames(names or ("y",), tuple(map(str, self.classes_[self._learnt])))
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


def _has_rare_class(dataset: Dataset) -> bool:
    """Among few rows. Among more, a class too rare to split is refused, as on the command line."""
    numbers = dataset.class_numbers()
    return numbers is not None and len(numbers) < FEWEST_TO_TRAIN and np.bincount(numbers).min() < 3


def _names_of(y: Any) -> tuple[str, ...]:
    name = getattr(y, "name", None)
    return tuple(map(str, getattr(y, "columns", [name] if name else ())))
