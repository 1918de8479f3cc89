"""The distortion against its formulas, and each short cut of squared error against the long way."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import planted, problem_of
from hypothesis import given
from hypothesis import strategies as st

from dimscan.columns.distortion import Distortion, Group, Squared
from dimscan.columns.targets import Categorical
from dimscan.core.evaluation import error_sums, errors_of
from dimscan.core.method import Evaluator
from dimscan.core.problem import TEST_ROWS
from dimscan.methods.network.engine.network import JAX
from dimscan.models.base import Model, Pair, ResidualPCA
from dimscan.models.linear import pca_model
from dimscan.numerics.rows import Rows


@dataclass(frozen=True)
class AlsoSquared(Squared):
    """The same formula, for which dimscan knows no short cut."""

    kind = "also squared"


class Parabola(Pair):
    def encode(self, inputs, rank):
        return inputs[:, :1]

    def decode(self, codes):
        return np.pad(codes ** np.arange(1, 3), ((0, 0), (0, 2)))

    def to_arrays(self):
        return {}


def parabola(rows):
    return Model.of(Parabola(), ResidualPCA.fitted(Parabola(), 1, rows))


@given(st.permutations(range(5)), st.integers(0, 100))
def test_each_column_gets_its_own_loss_in_numpy_and_in_jax(order, seed):
    rng, classes, numbers = np.random.default_rng(seed), order[:3], order[3:]
    prior = (0.5, 0.3, 0.2)
    mixed = Distortion(
        (Group(Categorical(prior), tuple(classes)), Group(Squared(), tuple(numbers)))
    )
    observed, outputs = rng.normal(size=(2, 7, 5))
    observed[:, classes] = np.eye(3)[rng.integers(3, size=7)]

    means = outputs.copy()
    means[:, classes] = np.exp(outputs[:, classes]) / np.exp(outputs[:, classes]).sum(1)[:, None]
    expected = (observed - outputs) ** 2
    expected[:, classes] = -2 * observed[:, classes] * np.log(means[:, classes])
    np.testing.assert_allclose(mixed.by_column(observed, outputs), expected)
    np.testing.assert_allclose(mixed.by_row(observed, outputs), expected.sum(axis=1))
    np.testing.assert_allclose(mixed.mean(outputs), means)
    on_device = mixed.by_column(jnp.asarray(observed.T), jnp.asarray(outputs.T), JAX).T
    np.testing.assert_allclose(on_device, expected, 1e-4, 1e-5)
    np.testing.assert_allclose(mixed.mean(mixed.null_outputs(5))[0, order], [*prior, 0, 0])
    assert mixed.free_outputs(5) == 4


@pytest.mark.parametrize("ranks", [range(1, 5), [1], [3], [2, 4]])
@pytest.mark.parametrize("kind", ["pca", "residual"])
def test_a_linear_tails_closed_forms_equal_decoding_at_each_rank(rng, kind, ranks):
    problem = problem_of(planted(rng, 900, [3, 1, 0.5, 0.1]))
    pca = pca_model(problem.pca.axes)
    model = pca if kind == "pca" else parabola(problem.parts.train)
    rows, units = Rows(problem.parts.test.values, rng.dirichlet(np.ones(300))), np.arange(300) % 7
    problem = replace(problem, parts=problem.parts._replace(test=rows), test_units=units)
    general = replace(problem, distortion=Distortion.of(AlsoSquared()))
    quick, slow = (error_sums(model, ranks, p, TEST_ROWS, 3, pca) for p in (problem, general))
    for pair in zip(quick, slow, strict=True):
        np.testing.assert_allclose(*pair, 1e-6, 1e-9)

    for rank in ranks:
        own, linear = (
            np.sum((rows.values - each.decode(each.encode(rows.values, rank))) ** 2, axis=1)
            for each in (model, pca)
        )
        np.testing.assert_allclose(
            quick.by_unit[rank], np.bincount(units, rows.weights * own), 1e-4, 1e-9
        )
        gains = linear - own
        spread = np.linalg.norm(rows.weights * (gains - rows.weights @ gains))
        assert quick.gain_uncertainty[rank] == pytest.approx(spread, 1e-4, 1e-9)


def test_a_model_of_the_leading_scores_has_the_errors_of_one_of_the_features(rng):
    problem = problem_of(planted(rng, 900, 0.6 ** np.arange(9)))
    scores = problem.on_components(4)
    model = parabola(scores.parts.train)
    whole = model.on_components(problem.pca.axes[:4], rebuilds=True)
    quick = Evaluator(scores, rng).evaluate(model, range(1, 5), rng)
    slow = errors_of(whole, range(1, 5), problem, pca_model(problem.pca.axes))
    assert slow["distortion"][4] > 0.05  # which is what the scores leave out
    for name in ("distortion", "validation_distortion", "validation_by_unit", "gain_uncertainty"):
        np.testing.assert_allclose(quick[name], slow[name], 1e-4, 1e-7, err_msg=name)
