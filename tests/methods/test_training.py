from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import equal_rows, planted

from dimscan.methods.network.engine import optimisers
from dimscan.methods.network.engine.loop import DeviceRows
from dimscan.methods.network.engine.network import initialise
from dimscan.methods.network.engine.optimisers import renewed, scale_by_soap
from dimscan.methods.network.engine.training import train_alone, vae_task
from dimscan.methods.network.schedules import Schedule, schedule_for


@pytest.fixture
def network(rng):
    return initialise(4, 1, 16, 3, rng)


def problem_of(values):
    return DeviceRows.of(equal_rows(values[:1500])), equal_rows(values[1500:])


def train(network, problem, schedule, seed, beta=0.04, scores=None):
    """`scores` dictates the validation objective at each check."""
    task = vae_task(network, *problem, beta, schedule, seed)
    if scores is not None:
        scores = iter(scores)
        task = replace(task, score=lambda network: next(scores))
    return train_alone(task)


@pytest.fixture
def problem(rng):
    return problem_of(planted(rng, 2000, [2.5, 1, 0.4, 0.1]))


def same(first, second):
    return all(map(np.array_equal, jax.tree.leaves(first), jax.tree.leaves(second)))


def test_the_paper_protocol_is_the_appendix():
    schedule = schedule_for("paper", 4, 1e-3)
    assert (schedule.optimiser, schedule.learning_rate, schedule.budget) == ("adam", 3e-4, 10**6)
    assert (schedule.check_every, schedule.patience) == (1000, 10_000)


def test_patience_ignores_gains_under_a_thousandth_but_the_best_is_kept(network, problem):
    schedule = Schedule("adam", 1e-3, budget=100, check_every=5, patience=15, expected_steps=100)
    trained = train(network, problem, schedule, 0, scores=[1.0, 0.9, 0.8996, 0.8993, 0.95])
    assert (trained.outcome, trained.steps, trained.best_step) == ("converged", 25, 20)
    shorter = train(network, problem, replace(schedule, budget=20), 0, scores=[4, 3, 2, 1])
    assert same(trained.network, shorter.network)


def test_small_gains_that_add_up_renew_the_patience(network, problem):
    scores = 0.9994 ** np.arange(20)
    trained = train(network, problem, Schedule("adam", 1e-3, 100, 5, 15, 100), 0, scores=scores)
    assert (trained.outcome, trained.steps) == ("out of budget", 100)


@pytest.mark.parametrize("protocol", ["paper", "fast"])
def test_a_fit_that_blows_up_is_marked_diverged(network, problem, protocol):
    schedule = replace(schedule_for(protocol, 1, 0.01, steps=2000), learning_rate=1e30)
    trained = train(network, problem, schedule, seed=0)
    assert trained.outcome == "diverged"
    assert trained.steps < schedule.budget


@pytest.mark.parametrize("protocol", ["paper", "fast"])
@pytest.mark.parametrize("row", [0, -1], ids=["in training", "in validation"])
def test_a_far_outlier_does_not_end_the_fit(network, rng, protocol, row):
    values = rng.normal(size=(2000, 4))
    values[row] = 300
    assert (
        train(network, problem_of(values), schedule_for(protocol, 1, 0.01, 400), 0).outcome
        != "diverged"
    )


@pytest.mark.parametrize("optimiser", ["adam", "soap"])
def test_pausing_for_checks_changes_no_update(network, problem, optimiser):
    schedules = [Schedule(optimiser, 1e-3, 90, every, None, 90) for every in (7, 90)]
    assert same(
        *(
            train(network, problem, schedule, 3, scores=range(100, 0, -1)).network
            for schedule in schedules
        )
    )


def test_all_temperatures_and_budgets_share_one_compilation(network, problem):
    train(network, problem, schedule_for("fast", 1, 1.0, steps=20), seed=0)
    with jax.no_tracing():
        trained = train(network, problem, schedule_for("fast", 1, 1e-6, 50), 1, beta=1e-5)
    assert trained.steps == 50


@pytest.mark.parametrize("shape", [(5, 4), (300, 4)], ids=["two sides", "one side too long"])
@pytest.mark.parametrize("as_array", [np.asarray, jnp.asarray], ids=["NumPy", "JAX"])
def test_soap_finds_the_singular_vectors_of_its_gradients(rng, shape, as_array):
    left, right = (np.linalg.qr(rng.normal(size=(size, 4)))[0] for size in shape)
    soap = scale_by_soap()
    state, update = soap.init(jnp.zeros(shape)), jax.jit(soap.update)
    for _ in range(60):
        singular = np.array([8, 4, 2, 1]) * rng.choice([-1, 1], 4)
        _, state = update(jnp.asarray(left * singular @ right.T), state)
        state = renewed(jax.tree.map(as_array, state))
    (layer,) = state.layers
    np.testing.assert_allclose(np.abs(right.T @ layer.right.basis), np.eye(4), atol=1e-4)
    if shape[0] > 256:
        assert layer.left is None
    else:
        np.testing.assert_allclose(np.abs(left.T @ layer.left.basis), np.eye(4, 5), atol=1e-4)


def test_soap_solves_a_rotated_ill_conditioned_problem_that_adam_cannot(rng):
    inputs = jnp.asarray(planted(rng, 200, np.logspace(0, -5, 12)))
    target = inputs @ rng.normal(size=(12, 6))

    def final_loss(renew):
        transformation = scale_by_soap()

        def loss(matrix):
            return jnp.mean((inputs @ matrix - target) ** 2)

        def step(carry, rate):
            direction, state = transformation.update(jax.grad(loss)(carry[0]), carry[1])
            state = jax.lax.cond(state.steps % 40 == 0, renew, lambda same: same, state)
            return (carry[0] - rate * direction, state), None

        start = jnp.zeros((12, 6))
        rates = jnp.linspace(0.03, 0, 600)
        return loss(jax.lax.scan(step, (start, transformation.init(start)), rates)[0][0])

    assert final_loss(renewed) < final_loss(lambda same: same) / 100  # never rotated, it is Adam


def test_only_a_spike_is_clipped_and_to_twice_the_running_norm():
    clip = optimisers.clip_spikes()
    state, passed = clip.init(None), []
    for norm in (0.0, 1e-6, 1e-6, 1.0):
        update, state = clip.update(jnp.array([0.6, 0.8]) * norm, state)
        passed.append(float(jnp.linalg.norm(update)))
    assert passed == pytest.approx([0, 1e-6, 1e-6, 2e-6], rel=1e-5)
