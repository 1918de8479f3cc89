"""Encoding by projection, and the models that are built on it without a network."""

from dataclasses import replace

import jax
import numpy as np
import onnxruntime
import pytest
from helpers import core_fit, equal_rows, small_fit
from scipy.optimize import least_squares

from dimscan.core.data import SplitData
from dimscan.datasets.synthetic import curved
from dimscan.intake.dataset import Dataset
from dimscan.intake.splits import split
from dimscan.methods import variables
from dimscan.methods.network.engine import truncation
from dimscan.methods.network.jobs import Shape
from dimscan.models.base import Model, Pair
from dimscan.models.kernel import KernelDecoder, LinearVariables
from dimscan.models.networks import Autoencoder, NetworkVariables
from dimscan.models.projected import Projected
from dimscan.models.tracing import Graph
from dimscan.numerics.pca import Components, principal_components
from dimscan.run.onnx import as_onnx

RANK, COLUMNS = 2, 6


def network(rng):
    pca, scale = Components(np.ones(COLUMNS), np.eye(COLUMNS)), np.ones(COLUMNS)
    fresh = truncation.initialise(pca, scale, Shape(2, 16, 4), np.eye(RANK), True, rng)
    bent = jax.tree.map(lambda matrix: matrix + rng.normal(0, 0.05, matrix.shape), fresh)
    mix = np.eye(RANK) + rng.normal(0, 0.2, (RANK, RANK))
    return Model.of(
        NetworkVariables(Autoencoder.of(bent.named()), np.arange(RANK), np.full(RANK, 0.1), mix)
    )


def kernel(rng):
    parts = (rng.normal(size=(9, RANK)), rng.normal(0, 0.1, (9, COLUMNS)), np.eye(3, COLUMNS))
    metric = np.eye(RANK) + rng.normal(0, 0.1, (RANK, RANK))
    decoder = KernelDecoder(metric, *map(np.float32, parts))
    return LinearVariables(np.eye(COLUMNS, RANK), decoder).model()


def fading(rng):
    """About half faded at codes of variance 1."""
    weights, decoder = np.eye(COLUMNS, RANK), kernel(rng).decoder
    line = decoder.slopes + decoder.decode(np.zeros((1, RANK))) * np.eye(3)[:, 2:]
    probes = np.vstack([rng.normal(0, 0.02, (9, 4)), rng.normal(0, 0.3, (3, 4))])
    decoder = replace(decoder, line=np.float32(line), probes=np.float32(probes))
    return LinearVariables(weights, decoder).model()


@pytest.fixture(params=[network, kernel, fading])
def model(request, rng):
    return request.param(rng)


@pytest.fixture
def rows(model, rng):
    return model.decode(rng.normal(size=(700, RANK))) + rng.normal(0, 0.1, (700, COLUMNS))


def errors(model, rows):
    return np.sum((rows - model.decode(model.encode(rows, RANK))) ** 2, axis=1)


def test_a_pullback_is_the_decoders_transposed_jacobian(model, rng):
    model, codes = model.in_float64(), rng.normal(size=(5, RANK))
    outputs, pullback = model.decoder.decode_with_pullback(codes)
    np.testing.assert_allclose(outputs, model.decode(codes), atol=1e-12)
    gradient = rng.normal(size=outputs.shape)
    slopes = [(model.decode(codes + s) - model.decode(codes - s)) / 2e-5 for s in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(pullback(gradient), np.sum(slopes * gradient, axis=2).T, atol=1e-7)


def test_an_imaginary_step_gives_the_same_slopes(model, rng):
    model, codes, along = model.in_float64(), rng.normal(size=(5, RANK)), rng.normal(size=RANK)
    slopes = (model.decode(codes + 1e-5 * along) - model.decode(codes - 1e-5 * along)) / 2e-5
    np.testing.assert_allclose(model.decode(codes + 1e-20j * along).imag / 1e-20, slopes, atol=1e-7)


def test_it_ends_where_a_least_squares_solver_does(model, rows):
    model, rows = model.in_float64(), rows[:40]
    solved = [
        least_squares(lambda code, row=row: model.decode(code[None])[0] - row, start).x
        for row, start in zip(rows, model.encode(rows, RANK), strict=True)
    ]
    found = Projected.onto(model, RANK, rows, 30).encode(rows, RANK)
    np.testing.assert_allclose(found, solved, atol=1e-4)


def test_no_step_raises_any_rows_error_however_far_out_it_lies(model, rows):
    rows = np.vstack([rows, 50 * rows[:50], np.zeros((1, COLUMNS))])
    each = [errors(Projected.onto(model.in_float64(), RANK, rows[:700], n), rows) for n in range(5)]
    assert (np.diff(each, axis=0) <= 1e-9 * each[0]).all()
    assert each[-1][:700].mean() < 0.9 * each[0][:700].mean()


class Circle(Pair):
    """Its own encoder is off by a third of a radian."""

    def encode(self, inputs, rank):
        return np.arctan2(inputs[:, 1:], inputs[:, :1]) + 1 / 3

    def decode(self, codes):
        return np.hstack([np.cos(codes), np.sin(codes)])

    def decode_with_pullback(self, codes):
        tangents = self.decode(codes + np.pi / 2)
        return self.decode(codes), lambda gradient: np.sum(gradient * tangents, 1, keepdims=True)

    def to_arrays(self):
        return {}


def test_the_nearest_point_of_a_circle_lies_on_the_same_ray(rng):
    angles = rng.uniform(-2, 2, (200, 1))
    rows = Circle().decode(angles) * rng.uniform(0.5, 2, (200, 1))
    found = Projected.onto(Model.of(Circle()), 1, rows, 4).encode(rows, 1)
    np.testing.assert_allclose(found, angles, atol=2e-3)


def test_a_stored_one_gives_each_row_the_same_codes_whatever_lies_beside_it(model, rows):
    projected, rows = Projected.onto(model, RANK, rows, 3), np.tile(rows, (3, 1))
    stored = Projected.of(model, projected.to_arrays()).in_float64()
    alone = np.vstack([stored.encode(row[None], RANK) for row in rows[2043:2053]])
    np.testing.assert_allclose(
        alone, projected.in_float64().encode(rows, RANK)[2043:2053], atol=1e-9
    )


@pytest.mark.parametrize("steps", [1, 4])
def test_onnx_takes_the_same_steps(model, rows, steps):
    projected, graph = Projected.onto(model, RANK, rows, steps), Graph("rows", COLUMNS)
    codes = projected.encode(graph.input, RANK)
    session = onnxruntime.InferenceSession(as_onnx(graph.traced(codes, "codes"), {}))
    (found,) = session.run(None, {"rows": np.float32(rows)})
    np.testing.assert_allclose(found, projected.encode(rows, RANK), atol=1e-3)
    assert np.abs(found - model.encode(rows, RANK)).max() > 0.1


def test_every_mixture_of_a_networks_latents_gives_the_same_variables(rng):
    rows = equal_rows(rng.normal(size=(2000, COLUMNS)) * np.geomspace(2, 0.3, COLUMNS))
    own, pca = network(rng), principal_components(*rows)
    plain = Model.of(NetworkVariables.plain(own.encoder.autoencoder, own.encoder.kept))
    first, second = (
        variables.projected(each, RANK, rows, rows, pca, None).encode(rows.values, RANK)
        for each in (own, plain)
    )
    np.testing.assert_allclose(np.cov(first.T, bias=True), np.eye(RANK), atol=1e-6)
    assert np.diag(np.corrcoef(first.T, second.T), RANK).min() > 0.999
    scores = rows.values @ pca.axes[:RANK].T
    assert np.abs(np.diag(np.corrcoef(first.T, scores.T), RANK)).min() > 0.9


def error_of(codec, values):
    """D / D₀"""
    scaled, rebuilt = map(codec.scaler.apply, (values, codec.decode(codec.encode(values))))
    return np.sum((scaled - rebuilt) ** 2) / np.sum(scaled**2)


def test_projection_lowers_the_error_of_linear_variables_and_keeps_their_meaning(untrained):
    values = curved(1500, 2, 10, noise=0.1, seed=3)
    drawn = split(Dataset(values, ()), seed=0)
    data = SplitData.of(values, (drawn.train, drawn.validation, drawn.test))
    best, fresh = core_fit(data, effort="quick"), values[drawn.test]
    linear = best.of_kind("linear")
    assert best.model_name(2) == "projected02"
    assert best.curve.errors[2] < 0.8 * linear.curve.errors[2]
    assert error_of(best.codec(2), fresh) == pytest.approx(best.curve.errors[2], rel=1e-3)
    first, second = (each.codec(2).encode(fresh) for each in (best, linear))
    assert np.diag(np.corrcoef(first.T, second.T), 2).min() > 0.9


@pytest.mark.parametrize(("dimension", "columns", "noise"), [(1, 6, 0), (3, 30, 0.05)])
def test_nested_variables_are_nested_and_never_worse_than_pca(dimension, columns, noise, untrained):
    values = curved(1200, dimension, columns, noise, seed=4)
    nested = core_fit(values, effort="quick").of_kind(nested=True)
    assert nested.summary.nested_model == "nested"
    own, pca = (nested.summary.curves[name].errors for name in ("ordered", "pca"))
    served = np.flatnonzero(np.isfinite(own))
    assert (own[served] <= 1.01 * pca[served] + 1e-7).all()
    assert own[dimension + 1] < 0.6 * pca[dimension + 1]
    assert own[served[-1]] < 1e-7
    few, many = (nested.codec(k).encode(values) for k in (2, served[-1]))
    np.testing.assert_allclose(few, many[:, :2], atol=1e-9)
    for rank in (2, served[-1] - 1):
        assert error_of(nested.codec(rank), values) < 2 * own[rank] + 1e-7


@pytest.mark.parametrize("source", ["uniform", "exponential"])
def test_a_mixture_of_independent_sources_gets_no_curved_encoder(source, untrained, rng, tmp_path):
    values = getattr(rng, source)(size=(3000, 3)) @ rng.normal(size=(3, 8))
    run = small_fit(values, tmp_path, effort="quick")
    assert not any(name.startswith("projected") for name in run.summary["chosen"]["best"])
    assert run.observables.rejected.sel(model="projected02", kept=2)
