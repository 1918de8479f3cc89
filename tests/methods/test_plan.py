"""The search for each tolerance's rank, with made-up results in place of training."""

import numpy as np
import pytest
from helpers import candidate
from hypothesis import given
from hypothesis import strategies as st

from dimscan.core.leaderboard import Leaderboard, ReconstructionRule
from dimscan.methods.network.jobs import budget_for, shape_for
from dimscan.methods.network.plans import ReconstructionPlan
from dimscan.settings import TOLERANCES

RANKS = np.arange(25)
PCA = np.append(0.6 ** RANKS[:-1], 0)


def result(errors, first=1, torn=0.0, uncertainty=0.0):
    measured = {"validation_distortion": errors, "torn": torn, "gain_uncertainty": uncertainty}
    return {name: np.where(first <= RANKS, each, np.nan) for name, each in measured.items()}


def board_of(*results):
    """Beside PCA."""
    pca = candidate("pca", {"validation_distortion": PCA}, range(len(PCA)), "baseline")
    rivals = (candidate(f"{n:02d}", each, range(1, 24)) for n, each in enumerate(results))
    return Leaderboard(ReconstructionRule(), [pca, *rivals])


def is_linear(board):
    return {each.name for each in board.leaders} == {"pca"}


def play(train, effort="standard", tolerances=TOLERANCES, rows=100_000, best_step=10**9, **more):
    board, finished = board_of(*more.pop("simpler", ())), []
    plan = ReconstructionPlan(
        board, budget_for(effort, rows), tolerances, rows, 23, "", features=24, **more
    )
    for jobs in plan.rounds():
        assert len(jobs) <= plan.widest_round
        finished += jobs
        board.add(
            candidate(job.name, train(job), job.ranks, nested=job.nested, best_step=best_step)
            for job in jobs
        )
    assert len({job.name for job in finished}) == len(finished)
    assert sum(job.cost for job in finished) <= plan.cost
    return board, finished


def manifold(dimension, stuck=lambda job: False):
    """At its dimension a network is almost exact; below, it folds."""

    def train(job):
        if stuck(job):
            return result(np.where(job.rank < RANKS, 1e-3, 0.7) * PCA, job.rank)
        if job.rank < dimension:
            return result(0.1 * PCA, job.rank, torn=0.4)
        return result(1e-3 * PCA, job.rank)

    return train


def gaining(share):
    return lambda job: result(np.where(job.rank == RANKS, share, (1 + share) / 2) * PCA, job.rank)


@given(st.integers(1, 8), st.sampled_from([(0.01,), TOLERANCES]))
def test_the_search_finds_a_manifolds_dimension(dimension, tolerances):
    board, _ = play(manifold(dimension), tolerances=tolerances)
    assert np.argmax(board.errors <= 0.01) == dimension


def test_a_stuck_start_gets_a_second_one():
    train = manifold(3, stuck=lambda job: job.rank == 3 and job.start == "linear")
    board, _ = play(train, tolerances=(0.01,))
    assert board.leaders[3].name == "network03_02"


@pytest.mark.parametrize("effort", ["standard", "thorough"])
def test_a_higher_effort_keeps_a_count_that_only_short_training_gives(effort):
    def train(job):
        torn = 0.07 if job.rank == 3 and job.steps > 2000 else 0.4 * (job.rank < 3)
        return result(np.where(job.rank <= RANKS, 0.03, 1) * PCA, job.rank, torn)

    counts = [np.argmax(play(train, each)[0].errors <= 0.01) for each in ("quick", effort)]
    assert counts == [3, 3]


@pytest.mark.parametrize("effort", ["quick", "standard"])
def test_the_plotted_ranks_and_the_signal_count_are_always_trained(effort):
    _, jobs = play(gaining(1.0), effort, tolerances=(0.5,), signal_count=lambda: 7)
    assert sorted(job.rank for job in jobs) == [1, 2, 3, 7]


def test_every_rank_is_trained_while_networks_gain_and_few_once_they_do_not():
    many, few = ({job.rank for job in play(gaining(share))[1]} for share in (0.5, 1.0))
    assert many >= set(range(1, 16))
    assert len(few) <= 3 + len(TOLERANCES)


def test_no_network_is_trained_where_a_simpler_model_is_exact():
    assert play(gaining(0.5), simpler=[result(1e-7 * PCA)])[1] == []


def test_a_tolerance_draws_the_effort_to_its_own_ranks():
    _, jobs = play(gaining(0.5), tolerances=(1e-3,))
    assert {12, 13} <= {job.rank for job in jobs} <= {1, 2, 3, 12, 13}  # 0.5 · 0.6¹² = 1.09e-3


def test_training_stops_where_it_no_longer_helps():
    _, jobs = play(gaining(0.5), "thorough")
    continued = [(job.rank, job.shape) for job in jobs if job.start.startswith("network")]
    assert continued
    assert len(set(continued)) == len(continued)


def test_schedules_shorten_when_probes_overfit():
    _, jobs = play(gaining(0.5), best_step=400)
    assert (jobs[2].steps, jobs[3].steps) == (4000, 800)


def test_diverged_fits_leave_pca():
    board, jobs = play(lambda job: {})
    assert jobs
    np.testing.assert_array_equal(board.errors, PCA)


@pytest.mark.parametrize(
    ("share", "uncertainty", "wins"),
    [(0.9, 0.01, True), (0.9, 0.06, False), (0.99, 0.0, False), (1.5, 0.0, False)],
)
def test_only_a_clear_gain_replaces_pca(share, uncertainty, wins):
    board = board_of(result(share * PCA, uncertainty=uncertainty * PCA))
    assert is_linear(board) != wins
    assert (board.errors <= PCA).all()


def test_the_best_of_many_models_seldom_replaces_pca_by_luck(rng):
    def someone_wins():
        """Forty models as good as PCA, each measured with a standard error of a tenth."""
        shares = rng.normal(1, 0.1, 40)
        return not is_linear(board_of(*(result(s * PCA, uncertainty=PCA / 10) for s in shares)))

    assert np.mean([someone_wins() for _ in range(100)]) < 0.15


@given(st.permutations(range(4)))
def test_the_order_in_which_models_end_settles_no_tie(order):
    board = board_of()
    for number in order:
        board.add([candidate(f"{number}", result(PCA / 2), range(1, 24))])
    assert board.leaders[3].name == "0"


def test_two_families_cannot_give_their_jobs_one_name():
    with pytest.raises(ValueError, match="two jobs are named pca"):
        board_of().add([candidate("pca", result(PCA / 2), [1])])


def test_fewer_rows_get_smaller_networks_and_shorter_schedules():
    sizes = (150, 3000, 10**6)
    for amounts in (
        [shape_for(rows, 8).cost for rows in sizes],
        [budget_for("standard", rows).probe_steps for rows in sizes],
    ):
        assert amounts[0] < amounts[1] < amounts[2]


@pytest.mark.parametrize("train", [gaining(0.5), gaining(0.8), manifold(5)])
def test_a_thorough_search_makes_the_probes_of_a_standard_one(train):
    standard, thorough = (
        {job.name: (job.steps, job.shape, job.start) for job in play(train, effort)[1]}
        for effort in ("standard", "thorough")
    )
    steps = budget_for("standard", 100_000).probe_steps
    probes = {name: job for name, job in standard.items() if job[0] <= steps}
    assert probes
    assert probes.items() <= thorough.items()
