"""The scan as a method: one round, with a β-VAE at each point of the grid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr

from dimscan.core.cache import StoredModel
from dimscan.core.data import Basis, SplitData
from dimscan.core.evaluation import measure_in_full
from dimscan.core.leaderboard import VALIDATION, Candidate, Leaderboard, SelectionRule
from dimscan.core.method import CurveModels, TrainerSpec, WorkerMethod, Workload
from dimscan.core.problem import Problem
from dimscan.core.search import Goal
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import PCA, VAE
from dimscan.errors import InputError
from dimscan.methods.baselines import ComponentRegressionMethod, PCAMethod, RegressionMethod
from dimscan.methods.network.method import NetworkMethod
from dimscan.models.base import Model
from dimscan.numerics.pca import truncation_errors
from dimscan.numerics.rows import Rows
from dimscan.scanning.job import SAMPLED, GridJob
from dimscan.scanning.observables import LinearReference, collect, of_prediction
from dimscan.scanning.summary import with_scan
from dimscan.settings import ReportOptions, ScanSettings, Shard

TRAINER = "dimscan.scanning.trainer:ScanTrainer"
_PREDICTION_TRAINER = "dimscan.scanning.trainer:PredictionScanTrainer"
# On WorldClim, the ratio of two fits' errors is then known to within 1%, and a rate to 0.01 nats.
_VALIDATION_ROWS, _TEST_ROWS = 16_384, 8_192


class LeastErrorRule(SelectionRule):
    """The paper's own, for a scan of a reconstruction: any gain counts, and no code is rejected."""

    def beats_baseline(self, board: Leaderboard, rival: Candidate, rank: int) -> bool:
        return rank > 0 and rival.at(rank) < board.baseline_error(rank)

    def is_folded(self, board: Leaderboard, rival: Candidate, rank: int) -> bool:
        return False

    def leaders(self, board: Leaderboard) -> Iterator[Candidate]:
        rivals = board.rivals
        for rank, baseline in enumerate(board.baselines):
            best = board.least(rivals, rank)
            yield best if best and board.beats_baseline(best, rank) else baseline


@dataclass(frozen=True)
class ScanGoal(Goal):
    """The grid takes the place of a fit's rivals."""

    settings: ScanSettings
    power_window: tuple[int, int] | None = None
    shard: Shard | None = None

    @classmethod
    def of(
        cls,
        settings: ScanSettings,
        options: ReportOptions,
        repeats: int = 1,
        shard: Shard | None = None,
    ) -> "ScanGoal":
        methods = PCAMethod, ComponentRegressionMethod, RegressionMethod, GridMethod
        window = options.power_window
        return cls(settings, methods, options.tolerance, repeats, power_window=window, shard=shard)

    def problem(self, data: SplitData) -> Problem:
        """With every validation row. A fast scan draws a sample of its own."""
        return Problem.of(data, self.settings.seed)

    def rule(self, problem: Problem) -> SelectionRule:
        return super().rule(problem) if problem.predicts else LeastErrorRule()


class GridMethod(WorkerMethod):
    name = NetworkMethod.name
    builds_on_weights = False
    goal: ScanGoal
    settings: ScanSettings
    observables: xr.Dataset  # the content of scan.nc, once it has been summarised

    def rounds(self) -> Iterator[list[GridJob]]:
        """The longest first, so that no core idles for long at the end."""
        yield sorted(self._jobs, key=lambda job: -job.cost)
        if self._samples and self._sampled:  # PCA competes on the same rows as they do
            errors = truncation_errors(self.problem.pca.axes, *self._samples[0])
            self.board[PCA].stored.measurements[VALIDATION] = errors / self.problem.variance

    def workload(self) -> Workload:
        problem, settings = self.problem, self.settings
        if problem.predicts:
            trainer = TrainerSpec(_PREDICTION_TRAINER, (problem.on_all_components, settings))
        else:
            arguments = problem.parts, settings, problem.variance, self._samples
            trainer = TrainerSpec(TRAINER, arguments)
        return Workload(trainer, sum(job.cost for job in self._jobs), widest_round=0)

    def status(self, jobs: Sequence[GridJob], finished: int) -> str:
        return f"{finished} of {len(self._jobs)} fits"

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        return NetworkMethod.load(stored, basis)

    def curves(self) -> list[CurveModels]:
        board, ranks = self.board, range(1, self.settings.latents + 1)
        models = [None, *(board.least(board.rivals, k) for k in ranks)]
        return [CurveModels(VAE, "VAE, all depths", models)]

    def summarised(self, summary: Summary) -> Summary:
        """A summary says which fits are chosen, and test errors have no part in that."""
        if self._sampled:
            measure_in_full(self.shared, self._with_section(summary), self._sampled)
            summary = replace(summary, curves=self.shared.curves())
        return self._with_section(summary)

    def _with_section(self, summary: Summary) -> Summary:
        fits = {each: self.board[each.name].stored for each in self.settings.grid}
        scan, problem = collect(fits, self.settings, LinearReference.of(self.shared)), self.problem
        is_categorical = problem.distortion.is_categorical
        self.observables = of_prediction(scan, is_categorical) if problem.predicts else scan
        options = ReportOptions(self.goal.tolerance, self.goal.power_window)
        return with_scan(summary, self.shared, self.observables, options)

    @cached_property
    def _jobs(self) -> list[GridJob]:
        settings, shard = self.settings, self.goal.shard
        points = shard.of_grid(settings) if shard else settings.grid
        return [GridJob.at(each, settings) for each in points]

    @property
    def _sampled(self) -> set[str]:
        """A stored fit may have been measured on all rows, whatever a new one would be."""
        return {each.name for each in self.board.rivals if SAMPLED in each.stored.facts}

    @cached_property
    def _samples(self) -> tuple[Rows, Rows] | None:
        """Of the validation and the test rows, the same for every fit. None is all rows."""
        _, validation, test = self.problem.parts
        few = len(validation.values) <= _VALIDATION_ROWS and len(test.values) <= _TEST_ROWS
        if few or self.settings.protocol == "paper" or self.problem.predicts:
            return None
        rng = np.random.default_rng(self.settings.seed)
        _, checked = validation.sample_with_extremes(_VALIDATION_ROWS, rng)
        return checked, test.sample_with_extremes(_TEST_ROWS, rng)[1]


def require_theory(basis: Basis) -> None:
    """A scan's thresholds and gains are those of squared error, or of a target's classes."""
    distortion = basis.distortion
    if not (distortion.is_plain_squared or (basis.targets and distortion.is_categorical)):
        errors = " and ".join(dict.fromkeys(each.loss.error_name for each in distortion.groups))
        raise InputError(
            f"A scan's theory holds for squared error, and these columns are scored by {errors}. "
            "Use dimscan fit."
        )
