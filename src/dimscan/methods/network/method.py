"""The networks as a `Method`. Its trainers are named and not imported, since they bring JAX."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from dimscan.core.cache import StoredModel, versions_of
from dimscan.core.data import Basis
from dimscan.core.leaderboard import Candidate, Leaderboard, along
from dimscan.core.method import CurveModels, TrainerSpec, WorkerMethod, Workload
from dimscan.core.search import ExecutorFactory, Search
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import LINEAR_ENCODER, NESTED
from dimscan.methods.kernel.base import least_tolerance
from dimscan.methods.network.jobs import (
    FOR_CLASSES,
    FOR_NUMBERS,
    METHOD,
    MOST_LATENTS,
    TRIAL,
    Budget,
    NetworkJob,
    budget_for,
    turned,
)
from dimscan.methods.network.plans import (
    FEWEST_STEPS,
    PLOTTED,
    OneRankPlan,
    Plan,
    PredictionPlan,
    ReconstructionPlan,
    RefitPlan,
)
from dimscan.models.base import Model
from dimscan.models.kernel import LinearVariables
from dimscan.models.networks import NetworkVariables
from dimscan.models.projected import with_projection
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.curves import effective_dimension, excess_over, utilities
from dimscan.numerics.neighbours import room_taken
from dimscan.progress import Progress
from dimscan.settings import FEWEST_TO_TRAIN, USUAL_TOLERANCE, Effort, FitSettings
from dimscan.wording import percent, variables, word_list

_RECONSTRUCTION = "dimscan.methods.network.trainers:ReconstructionTrainer"
_PREDICTION = "dimscan.methods.network.trainers:PredictionTrainer"
_MOST_INPUTS = 255  # principal components; with its bias a layer is then as long as SOAP rotates
_MOST_LINEAR_LATENTS = 32  # of a linear encoder, unless there are more targets than that
_NEGLIGIBLE = 0.01  # of the least tolerance
_QUICK_REGULARISATIONS = 4
_LOOSER = (0.05, 0.1, 0.2, 0.5, 0.8, 0.9)  # for the progress, while 1% is out of reach
_MOST_NAMED = 4  # ranks, there
_SPARE_LATENTS = 3  # above the signal count, which networks may raise
_POOR_GUIDE = 5  # times the least error
_STRONG_CURVE = 0.5  # of PCA's error, or of the room that independent scores take
_FEWEST_TO_CAP = 8  # features; of fewer, a hidden one can be too much of what there is to know


class NetworkMethod(WorkerMethod):
    name, activity = METHOD, "Training networks"
    settings: FitSettings

    _trial: "NetworkMethod | None" = None  # if its own models learn from all rows

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self.problem = search.problem.tuning  # a network needs rows that tell it when to stop

    def train_rounds(
        self, executors: ExecutorFactory, progress: Progress, begin: Callable[[], None]
    ) -> None:
        if self.shared.folds and self._is_worth_trying:
            methods = self.shared.run_trial(executors, progress, begin).methods
            self._trial = next(each for each in methods if isinstance(each, NetworkMethod))
        super().train_rounds(executors, progress, begin)

    @property
    def _is_worth_trying(self) -> bool:
        """On few rows, networks seldom rebuild better unless there is a strong curve.

        The other models find most of those, but not one that winds, as a spiral does.
        """
        if not self.is_wanted or self.shared.data.fewest_trained < FEWEST_TO_TRAIN:
            return False
        if (
            self.problem.predicts
            or self.settings.effort == "thorough"
            or not self.shared.data.trial
        ):
            return True
        linear = along(self.board.baselines)
        if (self.board.errors < _STRONG_CURVE * linear)[linear > _NEGLIGIBLE * linear[0]].any():
            return True
        scores = (
            self.problem.left(self.problem.parts.train.values) @ self.problem.pca.axes[:PLOTTED].T
        )
        return room_taken(scores, np.random.default_rng(self.problem.seed)) < _STRONG_CURVE

    def budget(self, effort: Effort) -> Budget:
        return budget_for(effort, self._rows, self.problem.predicts)

    def rounds(self) -> Iterator[list[NetworkJob]]:
        for plan in self._plans:
            yield from (list(map(self._guided, jobs)) for jobs in plan.rounds())

    def _guided(self, job: NetworkJob) -> NetworkJob:
        """Linear variables that lose much more than another model have missed the data's shape.

        That model may be torn: the data then wind, and rows beyond them lie between their turns.
        """
        if self.problem.predicts or not self.problem.distortion.is_plain_squared:
            return job
        rank, board = job.ranks[0], self.board
        least = np.nanmin([each.at(rank) for each in board.candidates])
        for own in board.of_method(LINEAR_ENCODER):
            if own.ranks[0] == rank and own.at(rank) < _POOR_GUIDE * least:
                return replace(job, guide=LinearVariables.of(own.stored.weights))
        return job

    def workload(self) -> Workload:
        problem, latents = self.problem, self._plans[0].latents
        if problem.predicts:
            arguments = problem.on_all_components, latents, self.settings.encoder == "linear"
            trainer = TrainerSpec(_PREDICTION, arguments)
        else:
            if problem.distortion.is_plain_squared:
                problem = problem.on_components(self._components)
            trainer = TrainerSpec(_RECONSTRUCTION, (problem, latents))
        widest = max(plan.widest_round for plan in self._plans)
        return Workload(trainer, sum(plan.cost for plan in self._plans), widest)

    def status(self, jobs: Sequence[NetworkJob], finished: int) -> str:
        return "; ".join(filter(None, (_training(jobs), self._best_so_far())))

    def _best_so_far(self) -> str:
        """On validation rows, and so only about the count that the test rows will give."""
        errors, floor, aim = self.board.errors, self.board.floor_rank, self.settings.aim
        if floor == 0 or self.problem.rank:
            return ""
        judged = errors if floor is None else excess_over(errors, errors[floor])
        for tolerance in [aim] if aim else (USUAL_TOLERANCE, *_LOOSER):
            count = effective_dimension(judged, tolerance)
            if count and (aim or floor or count <= self._plans[0].latents):
                return f"best so far, about {count} at {percent(tolerance)}"
        return ""

    def summarised(self, summary: Summary) -> Summary:
        networks, nested = (self._trial or self).board.of_method(self.name), self._nested()
        diverged = [each.name for each in networks if not each.stored.measurements]
        warning = (
            f"{len(diverged)} of {len(networks)} fits diverged, and count in no curve. "
            "Look for extreme values."
        )
        versions = versions_of(each.stored for each in networks)
        if trial := self._trial:  # those that failed there were not fitted again
            tried = trial.shared.task.summarised(summary, trial.board, trial.basis).rejected
            own = [each for each in tried if trial.board[each["fit"]].method == self.name]
            summary = replace(summary, rejected=[*summary.rejected, *own])
        return replace(
            summary.with_networks(versions, [warning] if diverged else []),
            fits={"total": len(networks), "diverged": diverged},
            nested_model=nested.name if nested else summary.nested_model,
        )

    @property
    def _rows(self) -> int:
        return len(self.problem.parts.train.values)

    @cached_property
    def _plans(self) -> list[Plan]:
        """A higher effort retraces the lower ones, which are stored, and aims at what is left."""
        if self.shared.folds:
            return [self._refit_plan(self._trial)] if self._trial and self._trial._plans else []
        if self._rows < FEWEST_TO_TRAIN or not self.is_wanted:
            return []
        plan = self._prediction_plan if self.problem.predicts else self._reconstruction_plan
        efforts = enumerate(self.settings.network_efforts)
        return [plan(effort, f"{effort}_" if later else "") for later, effort in efforts]

    def _nested(self) -> Candidate | None:
        """Only a prediction has any: the one with the least errors over the ranks that matter."""
        own = [c for c in self.board.of_method(self.name) if c.nested and c.stored.measurements]
        if not own:
            return None
        useful = range(1, min(self.board.floor_rank or 1, self._plans[-1].latents) + 1)
        return min(own, key=lambda each: np.prod([each.at(k) for k in useful]))

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        network = NetworkVariables.of(arrays := stored.weights)
        return with_projection(Model.of(network), network.rank, arrays)

    def curves(self) -> list[CurveModels]:
        """That of its one nested model, and that of the models trained for single ranks."""
        board, predicts, nested = self.board, self.problem.predicts, self._nested()
        single = [each for each in board.of_method(self.name) if not each.nested]
        by_nested, by_single = (
            [board.least(models, rank) for rank in range(len(board.leaders))]
            for models in ([nested] if nested else [], single)
        )
        return [
            CurveModels(NESTED, None, by_nested),
            CurveModels("refined", None, by_single, from_zero=predicts),
        ]

    @cached_property
    def _components(self) -> int:
        """Those that can matter to a reconstruction, judged on validation rows."""
        errors = along(self.board.baselines)
        modes = len(errors) - 1
        # Far down a wide table's spectrum, components that hold only an even share are noise.
        even_shares = errors[:-1] / (self.problem.inputs - np.arange(modes))
        (telling,) = np.nonzero(utilities(errors) > 2 * even_shares)
        return min(
            self._enough_components(_NEGLIGIBLE),
            max(MOST_LATENTS, int(telling.max(initial=0)) + 1),
            _MOST_INPUTS,
            max(1, self._rows // 2),  # later components fit the training rows alone
        )

    def _enough_components(self, share: float) -> int:
        """For PCA's error to be this share of the least tolerance; or else all of them."""
        errors, least = along(self.board.baselines), least_tolerance(self.settings)
        return effective_dimension(errors, share * least) or len(errors) - 1

    def _refit_plan(self, trial: "NetworkMethod") -> Plan:
        assert self.shared.folds
        tried = map(self.shared.folds.judged, trial.board.of_method(self.name))
        winners = [
            *Leaderboard(self.board.rule, [*self.board.candidates, *tried]).leaders,
            trial._nested(),
        ]
        names = {each.name for each in winners if each and each.method == self.name}
        jobs = [job for plan in trial._plans for job in plan.trained.values() if job.name in names]
        jobs = [self._carried_on(job, trial) for job in jobs]
        return RefitPlan(
            self.board, trial._plans[-1].budget, (), self._rows, trial._plans[-1].latents, "", jobs
        )

    def _carried_on(self, job: NetworkJob, trial: "NetworkMethod") -> NetworkJob:
        """From its weights, turned to read the components here, and to give them."""
        stored = trial.board[job.name].stored
        turn = self._axes @ self.shared.columns_in(trial.shared, trial._axes.T)
        weights = turned(stored.weights, turn, rebuilds=not self.problem.predicts)
        steps = max(FEWEST_STEPS, stored.facts["best_step"] // 2)
        return replace(job, steps=steps, weights=weights, teacher={}, linear=None, start=TRIAL)

    @property
    def _axes(self) -> FloatArray:
        """(inputs, columns): what its networks read."""
        problem = self.problem
        if problem.predicts:
            return problem.pca.axes[: problem.telling_components]
        is_plain = problem.distortion.is_plain_squared
        return problem.pca.axes[: self._components] if is_plain else np.eye(problem.inputs)

    def _reconstruction_plan(self, effort: Effort, prefix: str) -> Plan:
        shared = self.board, self.budget(effort), self.settings.tolerances, self._rows
        if rank := self.problem.rank:
            latents = min(rank, self._components, MOST_LATENTS)
            return OneRankPlan(*shared, latents, prefix, self.problem.inputs)
        latents = min(self._enough_components(1), self._components, MOST_LATENTS)
        # A user's own tolerance is pursued wherever it lies.
        capped = self.problem.inputs >= _FEWEST_TO_CAP and not self.settings.aim
        signal_count = self.shared.meter.count if capped else None
        if signal_count and (count := signal_count()) is not None:
            latents = min(latents, max(PLOTTED, count) + _SPARE_LATENTS)
        return ReconstructionPlan(*shared, latents, prefix, self.problem.inputs, signal_count)

    def _prediction_plan(self, effort: Effort, prefix: str) -> Plan:
        problem, linear = self.problem.on_all_components, self.settings.encoder == "linear"
        numbers, latents = not problem.distortion.is_categorical, problem.free_outputs
        if linear:
            latents = max(latents, min(problem.inputs, _MOST_LINEAR_LATENTS))
        choices = FOR_NUMBERS if numbers else FOR_CLASSES
        tried = choices[:_QUICK_REGULARISATIONS] if effort == "quick" else choices
        unrolls = numbers and not linear and latents > 1
        shared = self.board, self.budget(effort), self.settings.tolerances, self._rows
        return PredictionPlan(*shared, min(latents, MOST_LATENTS), prefix, tried, unrolls)


def _training(jobs: Sequence[NetworkJob]) -> str:
    if any(job.nested for job in jobs):
        return "for any number of variables"
    *fewer, most = sorted({job.ranks[0] for job in jobs})
    if len(fewer) >= _MOST_NAMED:
        return f"for {fewer[0]} to {variables(most)}"
    return f"for {word_list([*fewer, variables(most)], 'and')}"
