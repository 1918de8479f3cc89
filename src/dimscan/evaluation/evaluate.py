"""Measure a fit's model at every rank that it serves, with the arithmetic that `encode` uses."""

import numpy as np

from dimscan.data.rows import Rows
from dimscan.evaluation import folding
from dimscan.families.network.budgets import RELATIVE_PRICE
from dimscan.models.distortion import squares
from dimscan.models.variables import Model
from dimscan.stats.linear_vae import priced_rate
from dimscan.stats.pca import row_errors
from dimscan.study.projection import Projection
from dimscan.util.arrays import FloatArray, row_slices

# Errors use every held-out row. This many settle a share of torn rows to half a per cent.
_SAMPLE_ROWS = 4096


class Assessor:
    """Each measurement is indexed by K from 0, and is NaN below the model's first rank."""

    def __init__(self, projection: Projection, rng: np.random.Generator) -> None:
        self._projection = projection
        _, validation, test = projection.parts
        self._validation_sample = validation.sample(_SAMPLE_ROWS, rng)
        self._surrogates = [
            folding.shuffled(self._validation_sample, _SAMPLE_ROWS, rng),
            projection.unrelated,
        ]
        self._test_sample = test.sample(_SAMPLE_ROWS, rng)

    def assess(self, model: Model, ranks: range, rng: np.random.Generator) -> dict[str, FloatArray]:
        """Errors are over V, and include what the projection left out."""
        projection = self._projection
        _, validation, test = projection.parts
        on_validation, uncertainty = _mean_errors(model, ranks, validation) / projection.variance
        on_test = _mean_errors(model, ranks, test)[0] / projection.variance

        # A further variable is linear, so it folds nothing, and its costs have closed forms.
        further = model.residual_scale**2 / projection.variance
        folds = [
            folding.folding(model, k, self._validation_sample, self._surrogates) for k in ranks
        ]
        torn, kept_gain = (np.pad(each, (0, len(further)), "edge") for each in np.transpose(folds))
        rises = np.array(
            [folding.perturbation_rise(model, k, self._test_sample, rng) for k in ranks]
        )
        rises /= projection.variance
        rises = np.append(rises, rises[-1] + folding.PERTURBATION**2 * np.cumsum(further))
        rows, weights = self._test_sample
        rates = np.cumsum(weights @ model.autoencoder.rates(rows))[np.array(ranks) - 1]
        prices = RELATIVE_PRICE * on_test[len(ranks) :]
        rates = np.append(rates, rates[-1] + priced_rate(further, prices))

        measured = {
            "validation_distortion": on_validation + projection.outside_validation,
            "gain_uncertainty": uncertainty,
            "distortion": on_test + projection.outside_test,
            "perturbed_distortion": on_test + projection.outside_test + rises,
            "rate": rates,
            "torn": torn,
            "kept_gain": kept_gain,
        }
        return {name: np.append([np.nan] * ranks[0], each) for name, each in measured.items()}


def _mean_errors(model: Model, ranks: range, rows: Rows) -> FloatArray:
    """From the first rank on: the mean error, and the standard error of its gain over PCA."""
    error, gain, spread = np.zeros(1), np.zeros(1), np.zeros((2, 1))
    for block in row_slices(rows.values):
        scores, weights = rows.values[block], rows.weights[block]
        errors = _row_errors(model, ranks, scores)
        gains = _left_after(scores)[:, ranks[0] :] - errors
        error, gain = error + weights @ errors, gain + weights @ gains
        spread = spread + np.stack([weights**2 @ gains**2, weights**2 @ gains])
    variance = spread[0] - 2 * gain * spread[1] + gain**2 * (rows.weights @ rows.weights)
    return np.stack([error, np.sqrt(np.maximum(variance, 0))])


def _row_errors(model: Model, ranks: range, scores: FloatArray) -> FloatArray:
    codes = model.encode(scores, model.own)
    errors = []
    for rank in ranks:
        residuals = scores - model.decode(codes[:, :rank])
        errors.append(squares(residuals))
    further = row_errors(model.residual_axes, residuals)[:, 1:]
    return np.column_stack([*errors, further])


def _left_after(scores: FloatArray) -> FloatArray:
    """PCA's error for each row, for K = 0 … inputs."""
    left = np.cumsum(np.square(scores[:, ::-1], dtype=np.float64), axis=1)[:, ::-1]
    return np.pad(left, ((0, 0), (0, 1)))
