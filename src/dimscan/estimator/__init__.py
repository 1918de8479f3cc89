"""Thin fronts for scikit-learn."""

from dimscan.estimator.predictors import EffectiveClassifier, EffectiveRegressor
from dimscan.estimator.transformer import EffectiveVariables

__all__ = ["EffectiveClassifier", "EffectiveRegressor", "EffectiveVariables"]
