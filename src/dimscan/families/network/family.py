"""The networks as a `Family`. Its trainers are named and not imported, since they bring JAX."""

from collections.abc import Iterator

import numpy as np

from dimscan.compute.local import TrainerSpec
from dimscan.evaluation.leaderboard import Candidate, Leaderboard, along
from dimscan.evaluation.problem import Problem
from dimscan.evaluation.rules import winning_errors
from dimscan.families.base import CurveModels, WorkerFamily, Workload
from dimscan.families.network import budgets
from dimscan.families.network.budgets import MOST_INPUTS, MOST_LATENTS, Budget
from dimscan.families.network.jobs import FAMILY, NetworkJob
from dimscan.families.network.plan import Plan
from dimscan.families.network.prediction_plan import PredictionPlan
from dimscan.families.network.reconstruction_plan import ReconstructionPlan
from dimscan.models.base import Model
from dimscan.models.network import NetworkModel
from dimscan.settings import FitSettings, ReportOptions, ScanSettings
from dimscan.stats.curves import effective_dimension, utilities
from dimscan.store.basis import Basis
from dimscan.store.curve import NESTED
from dimscan.store.stored_model import StoredModel
from dimscan.util.arrays import FloatArray

_RECONSTRUCTION = "dimscan.families.network.reconstruction_trainer:ReconstructionTrainer"
_PREDICTION = "dimscan.families.network.prediction_trainer:PredictionTrainer"
_NEGLIGIBLE = 0.01  # of the least tolerance
_QUICK_REGULARISATIONS = 4


class NetworkFamily(WorkerFamily):
    name = FAMILY
    settings: FitSettings

    def __init__(
        self, problem: Problem, settings: FitSettings | ScanSettings, board: Leaderboard
    ) -> None:
        super().__init__(problem, settings, board)
        self._rows = len(problem.parts.train.values)
        self._plan, self._trainer = self._predicting() if problem.predicts else self._rebuilding()

    def budget(self) -> Budget:
        return budgets.budget_for(self.settings.effort, self._rows)

    def rounds(self) -> Iterator[list[NetworkJob]]:
        return self._plan.rounds()

    def workload(self) -> Workload:
        plan = self._plan
        return Workload(
            "Training networks", self._trainer, plan.most_jobs, plan.cost, plan.widest_round
        )

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        arrays = stored.weights
        network = NetworkModel.of(arrays)
        return network.with_residual(arrays["residual_axes"], arrays["residual_scale"])

    def curves(self) -> list[CurveModels]:
        """That of its one nested model, and that of the models trained for single ranks."""
        board, predicts, nested = self.board, self.problem.predicts, self._plan.nested()
        single = [each for each in board.of_family(self.name) if not each.nested]
        by_nested, by_single = (
            [board.least(models, rank) for rank in range(len(board.leaders))]
            for models in ([nested] if nested else [], single)
        )
        shown = not predicts and self.nested_model()
        return [
            CurveModels(NESTED, "Nested" if shown else None, by_nested),
            CurveModels("refined", None, by_single, from_zero=predicts),
        ]

    def nested_model(self) -> Candidate | None:
        """PCA is nested too, so a reconstruction's must save variables over the tolerances."""
        board, nested = self.board, self._plan.nested()
        if nested is None or self.problem.predicts:
            return nested
        linear = along(board.baselines)

        def needed(errors: FloatArray) -> int:
            curve = np.append(linear[0], errors[1:])
            counts = (effective_dimension(curve, each) for each in self.settings.tolerances)
            return sum(count or len(curve) for count in counts)

        sound = along([board.least([nested], rank) for rank in range(len(linear))])
        wins = not np.isnan(winning_errors(board, nested)).all()
        return nested if wins and needed(sound) < needed(linear) else None

    def _rebuilding(self) -> tuple[Plan, TrainerSpec]:
        """Where it may, it keeps only the components that can matter, judged on validation rows."""
        problem, errors = self.problem, along(self.board.baselines)
        modes, least = len(errors) - 1, ReportOptions(self.settings.tolerance).tolerances[-1]
        # Far down a wide table's spectrum, components that hold only an even share are noise.
        even_shares = errors[:-1] / (problem.inputs - np.arange(modes))
        (telling,) = np.nonzero(utilities(errors) > 2 * even_shares)
        components = min(
            effective_dimension(errors, _NEGLIGIBLE * least) or modes,
            max(MOST_LATENTS, int(telling.max(initial=0)) + 1),
            MOST_INPUTS,
            max(1, self._rows // 2),  # later components fit the training rows alone
        )
        latents = min(effective_dimension(errors, least) or modes, components, MOST_LATENTS)
        plan = ReconstructionPlan(
            self.board, self.budget(), self.settings.tolerances, self._rows, latents, problem.inputs
        )
        if problem.distortion.is_plain_squared:
            problem = problem.on_components(components)
        return plan, TrainerSpec(_RECONSTRUCTION, (problem, latents))

    def _predicting(self) -> tuple[Plan, TrainerSpec]:
        problem, linear = self.problem.on_all_components, self.settings.encoder == "linear"
        numbers, latents = not problem.distortion.is_categorical, problem.free_outputs
        if linear:
            latents = max(latents, min(problem.inputs, budgets.MOST_LINEAR_LATENTS))
        choices = budgets.FOR_NUMBERS if numbers else budgets.FOR_CLASSES
        plan = PredictionPlan(
            self.board,
            self.budget(),
            self.settings.tolerances,
            self._rows,
            min(latents, MOST_LATENTS),
            choices[: _QUICK_REGULARISATIONS if self.settings.effort == "quick" else None],
            unrolls=numbers and not linear and latents > 1,
        )
        return plan, TrainerSpec(_PREDICTION, (problem, plan.latents, linear))
