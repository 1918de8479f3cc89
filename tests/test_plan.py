"""The search for each tolerance's rank, with made-up results in place of training."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimscan.evaluation.leaderboard import Standings
from dimscan.families.network.budgets import Shape, budget_for, shape_for
from dimscan.families.network.jobs import Job
from dimscan.families.network.reconstruction_plan import Plan
from dimscan.settings import TOLERANCES
from dimscan.store.stored_model import StoredModel

RANKS = np.arange(25)
PCA = np.append(0.6 ** RANKS[:-1], 0)


def result(errors, first=1, torn=0.0, uncertainty=0.0, best_step=10**9):
    measured = {"validation_distortion": errors, "torn": torn, "gain_uncertainty": uncertainty}
    measured["kept_gain"] = 0.0
    return StoredModel(
        {"best_step": best_step},
        {k: np.where(first <= RANKS, v, np.nan) for k, v in measured.items()},
        {},
    )


def play(train, effort="standard", tolerances=TOLERANCES, rows=100_000):
    finished = {}
    plan = Plan(budget_for(effort, rows), tolerances, rows, features=24, latents=23)
    for jobs in plan.rounds(lambda: Standings(PCA, finished)):
        assert len(jobs) <= plan.widest_round
        finished.update({job: train(job) for job in jobs})
    assert len({job.name for job in finished}) == len(finished)
    assert sum(job.cost for job in finished) <= plan.cost
    return Standings(PCA, finished), list(finished)


def manifold(dimension, stuck=lambda job: False):
    """At its dimension a refinement is almost exact; below, it folds."""

    def train(job):
        if job.rank is None or stuck(job):
            return result(0.7 * PCA, job.rank or 1)
        if job.rank < dimension:
            return result(1e-3 * PCA, job.rank, torn=0.4)
        return result(1e-4 * PCA, job.rank)

    return train


@given(st.integers(1, 8), st.sampled_from([(0.01,), TOLERANCES]))
def test_the_search_finds_a_manifolds_dimension(dimension, tolerances):
    standings, _ = play(manifold(dimension), tolerances=tolerances)
    assert np.argmax(standings.errors <= 0.01) == dimension


def test_a_stuck_start_gets_a_second_one():
    train = manifold(3, stuck=lambda job: job.rank == 3 and job.start == "unrolled")
    standings, _ = play(train, tolerances=(0.01,))
    assert standings.leaders[3].job.name == "rank03_02"


def test_a_tolerance_draws_the_effort_to_its_own_ranks():
    def train(job):
        return result(PCA * (0.5 if job.rank else 0.8), job.rank or 1)

    def steps_at(jobs, ranks):
        return sum(job.steps for job in jobs if job.rank in ranks)

    spread, focused = (play(train, tolerances=each)[1] for each in (TOLERANCES, (1e-3,)))
    assert {job.rank for job in focused} == {None, 12, 13}  # 0.5 · 0.6¹² = 1.09e-3
    assert steps_at(focused, (12, 13)) > steps_at(spread, (12, 13))


def test_training_stops_where_it_no_longer_helps():
    _, jobs = play(lambda job: result(PCA * (0.5 if job.rank else 0.8), job.rank or 1))
    continued = [job.rank for job in jobs if job.start.startswith("rank")]
    assert continued
    assert len(set(continued)) == len(continued)


def test_schedules_shorten_when_probes_overfit():
    _, jobs = play(lambda job: result(0.5 * PCA, job.rank or 1, best_step=400))
    assert (jobs[2].steps, jobs[-1].steps) == (4000, 800)


def test_diverged_fits_leave_pca():
    standings, _ = play(lambda job: StoredModel({"best_step": 0}, {}, {}))
    assert standings.ordered is None
    np.testing.assert_array_equal(standings.errors, PCA)


@pytest.mark.parametrize(
    ("share", "uncertainty", "wins"),
    [(0.9, 0.01, True), (0.9, 0.06, False), (0.99, 0.0, False), (1.5, 0.0, False)],
)
def test_only_a_clear_gain_replaces_pca(share, uncertainty, wins):
    fit = result(share * PCA, uncertainty=uncertainty * PCA)
    standings = Standings(PCA, {Job("ordered", None, Shape(1, 1, 1), 1): fit})
    assert standings.is_linear != wins
    assert (standings.errors <= PCA).all()


def test_the_best_of_many_models_seldom_replaces_pca_by_luck(rng):
    def someone_wins():
        """Forty models as good as PCA, each measured with a standard error of a tenth."""
        fits = [result(share * PCA, uncertainty=PCA / 10) for share in rng.normal(1, 0.1, 40)]
        jobs = [Job(f"rank01_{number}", 1, Shape(1, 1, 1), 1) for number in range(len(fits))]
        return not Standings(PCA, dict(zip(jobs, fits, strict=True))).is_linear

    assert np.mean([someone_wins() for _ in range(100)]) < 0.15


@pytest.mark.parametrize(("floor", "kept"), [(0.0, True), (0.06, False)])
def test_nested_variables_are_pcas_unless_the_ordered_model_saves_some(floor, kept):
    standings = Standings(PCA, {Job("ordered", None, Shape(1, 1, 1), 1): result(PCA / 2 + floor)})
    assert not standings.is_linear
    assert (standings.nested(TOLERANCES) is not None) == kept


def test_a_change_of_model_within_the_noise_does_not_move_its_onset():
    flat = 1e-6 * (24 - RANKS)
    jobs = [Job(f"rank{rank}", rank, Shape(1, 1, 1), 1) for rank in (3, 12)]
    standings = Standings(PCA, {jobs[0]: result(flat, 3), jobs[1]: result(flat / 2, 12)})
    assert standings.noise_after(24) == 3


@pytest.mark.parametrize("gain", [4, 8, 100])
def test_an_even_misfit_is_no_noise_if_the_next_rank_removes_it(gain):
    flat = 1e-4 * (24 - RANKS)
    jobs = [Job(f"rank{rank}", rank, Shape(1, 1, 1), 1) for rank in (2, 3)]
    standings = Standings(PCA, {jobs[0]: result(flat, 2), jobs[1]: result(flat / gain, 3)})
    assert standings.noise_after(24) == 3


def test_fewer_rows_get_smaller_networks_and_shorter_schedules():
    sizes = (150, 3000, 10**6)
    for amounts in (
        [shape_for(rows, 8).cost for rows in sizes],
        [budget_for("standard", rows).probe_steps for rows in sizes],
    ):
        assert amounts[0] < amounts[1] < amounts[2]
    assert play(manifold(2), rows=99)[1] == []
