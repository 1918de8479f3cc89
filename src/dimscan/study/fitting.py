"""Train and measure one point of a scan. Only worker processes import this, and with it JAX."""

import time
import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dimscan.arrays import BoolArray, FloatArray, IntArray
from dimscan.data.rows import Parts
from dimscan.engine import measure
from dimscan.engine.loop import Pool
from dimscan.engine.network import Network, initialise
from dimscan.engine.training import Problem, train
from dimscan.models.autoencoder import Autoencoder
from dimscan.models.variables import Model, plain, signed
from dimscan.recipes import recipe_for
from dimscan.settings import ScanSettings
from dimscan.spectrum.couplings import couplings
from dimscan.spectrum.curves import resized
from dimscan.spectrum.pca import residual_spectrum
from dimscan.store.fits import Fit, Point

# Curves and posterior statistics use every held-out row. These samples bound the rest.
_MONITOR_ROWS = 32_768  # a check then costs a twentieth of the 1,000 updates before it
_GAIN_ROWS = 32_768
_COUPLING_ROWS, _COUPLING_RANKS = 8_192, 32  # the number of prunings grows as the square of ranks


class Fitter:
    """Holds one data set on the device, for any number of fits."""

    def __init__(self, parts: Parts, settings: ScanSettings, variance: float) -> None:
        self._parts, self._settings, self._variance = parts, settings, variance
        self._pool = Pool.of(parts.train)
        rng = np.random.default_rng(settings.seed)
        self._monitor = parts.validation.sample(_MONITOR_ROWS, rng)
        self._gain_rows = parts.train.sample(_GAIN_ROWS, rng)
        self._coupling_rows = parts.test.sample(_COUPLING_ROWS, rng)

    def fit(self, point: Point, on_check: Callable[[int], None]) -> Fit:
        """A fresh start, seeded by the point alone: no other fit can change the result."""
        settings = self._settings
        rng = np.random.default_rng([settings.seed, zlib.crc32(point.name.encode())])
        network = self._fresh(point.depth, rng)
        problem = Problem(self._pool, self._monitor, point.temperature * self._variance)
        recipe = recipe_for(settings.protocol, *point, settings.steps)
        started = time.perf_counter()
        trained = train(network, problem, recipe, int(rng.integers(2**32)), on_check)
        facts = trained.facts(time.perf_counter() - started)
        if trained.outcome == "diverged":
            return Fit(facts, {}, {})
        measurements = self._measure(trained.network, problem.beta)
        model = plain(Autoencoder.of(trained.network.named()), measurements["latent"].astype(int))
        model = signed(model, self._gain_rows)
        return self._pruned(trained.network, model, Fit(facts, measurements, model.named()))

    def _fresh(self, depth: int, rng: np.random.Generator) -> Network:
        features = self._parts.train.values.shape[1]
        return initialise(features, depth, self._settings.width, self._settings.latents, rng)

    def _pruned(self, network: Network, model: Model, fit: Fit) -> Fit:
        """With the error at each rank, and what the whole model leaves."""
        _, validation, test = self._parts
        first_k = np.tri(network.latents + 1, network.latents, k=-1, dtype=bool)
        kept = _by_latent(first_k, model.kept)
        residuals = measure.residuals(network, self._gain_rows)
        gains = residual_spectrum(residuals, self._gain_rows.weights)
        errors = {
            "distortion": measure.pruned_errors(network, test, kept),
            "validation_distortion": measure.pruned_errors(network, validation, kept),
            "local_gain": resized(gains, network.latents, fill=0.0),
        }
        shares = {name: value / self._variance for name, value in errors.items()}
        return replace(fit, measurements=fit.measurements | shares)

    def _measure(self, network: Network, beta: float) -> dict[str, FloatArray]:
        """Rank on validation rows, and list everything by that rank. Errors are over V."""
        _, validation, test = self._parts
        on_validation = measure.moments(network, validation)
        order = on_validation.order(self._settings.ranking)
        errors = {
            "objective": measure.mean_objective(network, test, beta),
            "validation_objective": measure.mean_objective(network, validation, beta),
            "coupling": self._couplings(network, order, int(on_validation.active_count())),
        }
        on_test = measure.moments(network, test)
        return {
            "latent": order.astype(np.float64),
            **{name: values[order] for name, values in on_test._asdict().items()},
            **{name: np.asarray(value) / self._variance for name, value in errors.items()},
        }

    def _couplings(self, network: Network, order: IntArray, active: int) -> FloatArray:
        def errors_of(ranks: BoolArray) -> FloatArray:
            return measure.pruned_errors(network, self._coupling_rows, _by_latent(ranks, order))

        count = min(active, _COUPLING_RANKS)
        return np.pad(
            couplings(errors_of, count), (0, network.latents - count), constant_values=np.nan
        )


def _by_latent(ranks: BoolArray, order: IntArray) -> BoolArray:
    """Masks over the leading ranks, as masks over the network's own latents."""
    latents = np.zeros((len(ranks), len(order)), bool)
    latents[:, order[: ranks.shape[1]]] = ranks
    return latents
