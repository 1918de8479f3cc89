"""The linear models to beat: one of reduced rank at each K, and one on the first K components."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dimscan.families.network.budgets import MOST_LATENTS
from dimscan.models.autoencoder import Autoencoder
from dimscan.models.variables import Model, plain
from dimscan.stats.regression import Line, logistic, modes, ridge
from dimscan.store.stored_model import StoredModel
from dimscan.study.supervised.assessment import measured, measured_model
from dimscan.study.supervised.material import Material
from dimscan.util.arrays import FloatArray, row_slices

_SAMPLE_ROWS = 30_000  # for logistic fits, and for choosing among lines
_EVERY_COUNT, _GROWTH = 64, 1.15  # of components: each up to the first, and then fewer
_PENALTIES_A_DECADE = 2
_HEAVIEST, _LIGHTEST = 100.0, 1e-3  # times the largest variance, and times the smallest
_OVERFITTED = 1.5  # times the least error; lighter penalties would only be slower, and worse


@dataclass(frozen=True)
class Baselines:
    line: Line  # the best on validation rows, at full rank
    penalty: float
    linear: list[StoredModel]  # of each rank from 0
    pca: StoredModel  # its measurements alone


def linear_name(rank: int) -> str:
    return f"linear{rank:02d}"


def fit_baselines(material: Material, seed: int) -> Baselines:
    """Validation rows choose the penalty, and whether to drop the later components instead."""
    lines = Lines(material, seed)
    penalty, penalised = lines.best_penalised()
    leading = lines.on_leading(penalty)
    line = min([penalised, *leading[1:]], key=lines.error)
    counts = [len(each.slopes) for each in leading]
    by_pca = measured(material, counts, lambda rows: (each(rows) for each in leading))
    fits = []
    for rank in range(min(material.free_outputs, MOST_LATENTS) + 1):
        model = lines.model(line, penalty, rank)
        facts = {"rank": rank, "inputs": material.inputs, "penalty": penalty}
        fits.append(StoredModel(facts, measured_model(material, model, [rank]), model.named()))
    return Baselines(line.widened(material.inputs), penalty, fits, StoredModel({}, by_pca, {}))


class Lines:
    """Ridge regressions, or for classes multinomial logistic ones."""

    def __init__(self, material: Material, seed: int) -> None:
        self._material, self._prior = material, material.distortion.prior
        rng = np.random.default_rng(seed)
        self._train, self._checked = (rows.sample(_SAMPLE_ROWS, rng) for rows in material.parts[:2])
        outputs = np.zeros((1, material.outputs))
        self.blind = Line(outputs[:0], material.distortion.blind(outputs)[0])

    def error(self, line: Line) -> float:
        """On validation rows."""
        wanted, weights = self._material.targets(self._checked)
        return float(weights @ self._material.distortion.errors(wanted, line(self._checked.values)))

    def fitted(self, start: Line, penalty: float, rank: int | None = None) -> Line:
        """On as many components as `start` has slopes."""
        count = len(start.slopes)
        if self._prior is None:
            return ridge(self._covariances[:count], self._material.variances[:count], penalty)
        classes, weights = self._material.targets(self._train)
        return logistic(self._train.values, classes, weights, penalty, start, rank)

    def best_penalised(self) -> tuple[float, Line]:
        variances = self._material.variances
        heaviest, lightest = _HEAVIEST * variances[0], _LIGHTEST * variances[-1]
        count = round(_PENALTIES_A_DECADE * np.log10(heaviest / lightest)) + 1
        line, tried = self.blind.widened(len(variances)), []
        for penalty in np.geomspace(heaviest, lightest, count).tolist():
            line = self.fitted(line, penalty)
            tried.append((self.error(line), penalty, line))
            if self._prior is not None and tried[-1][0] > _OVERFITTED * min(e for e, *_ in tried):
                break
        return min(tried, key=lambda each: each[0])[1:]

    def on_leading(self, penalty: float) -> list[Line]:
        """Principal-component regression. Only the logistic kind needs a penalty."""
        inputs, lines = self._material.inputs, [self.blind]
        while (count := len(lines[-1].slopes)) < inputs:
            count = min(inputs, count + 1 if count < _EVERY_COUNT else round(_GROWTH * count))
            lines.append(
                self.fitted(lines[-1].widened(count), 0 if self._prior is None else penalty)
            )
        return lines

    def model(self, line: Line, penalty: float, rank: int) -> Model:
        """The best of this rank, as a network with no hidden layer."""
        variances = self._material.variances
        if not rank:
            line = self.blind
        line = line.widened(max(rank, len(line.slopes), 1))
        if rank and self._prior is not None:
            line = self.fitted(line, penalty, rank)
        latents, spread = max(rank, 1), np.sqrt(variances)
        _, weights, patterns = modes(line, variances)
        encoder = np.zeros((len(variances) + 1, 2 * latents))
        encoder[: len(weights), :latents] = weights[:, :latents] * spread[: len(weights), None]
        decoder = np.vstack([patterns[:latents], line.intercept])
        halves = (encoder.astype(np.float32),), (decoder.astype(np.float32),)
        network = Autoencoder(*halves, (), spread.astype(np.float32), self._material.distortion)
        return plain(network, np.arange(rank))

    @cached_property
    def _covariances(self) -> FloatArray:
        """(inputs, outputs), over all training rows."""
        (values, weights), inputs = self._material.parts.train, self._material.inputs
        parts = (
            values[block, :inputs].T * weights[block] @ values[block, inputs:]
            for block in row_slices(values)
        )
        return np.asarray(sum(parts))
