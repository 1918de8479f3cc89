"""One training of a scan: the linear models, a β-VAE at each point, and what they show together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dimscan.core.cache import Point
from dimscan.core.curve import PCA
from dimscan.core.fit import Checkpoint, Study
from dimscan.core.held_out import measure_in_full
from dimscan.core.leaderboard import VALIDATION, Candidate, Leaderboard
from dimscan.core.problem import Problem
from dimscan.core.rules import LeastErrorRule
from dimscan.core.search import Search, search
from dimscan.core.summarise import Trained
from dimscan.errors import InputError
from dimscan.intake.prepare import Prepared
from dimscan.methods.network.jobs import METHOD
from dimscan.methods.registry import METHODS
from dimscan.numerics.pca import truncation_errors
from dimscan.numerics.rows import Rows
from dimscan.progress import Progress
from dimscan.scanning.grid import train_grid
from dimscan.scanning.observables import LinearReference, collect, grid_points, of_prediction
from dimscan.scanning.summary import summarise_scan
from dimscan.settings import ReportOptions, ResamplingOptions, ScanSettings
from dimscan.store.folder import RunFolder
from dimscan.workers.executor import ExecutorFactory
from dimscan.workers.local import TrainerSpec

TRAINER = "dimscan.scanning.trainer:ScanTrainer"
_PREDICTION_TRAINER = "dimscan.scanning.trainer:PredictionScanTrainer"

SAMPLED = "sampled"  # among a stored fit's facts, if it was measured on these rows

# On WorldClim, the ratio of two fits' errors is then known to within 1%, and a rate to 0.01 nats.
_VALIDATION_ROWS, _TEST_ROWS = 16_384, 8_192


def scan_study(
    settings: ScanSettings,
    options: ReportOptions,
    resampling: ResamplingOptions,
    executors: ExecutorFactory,
    progress: Progress,
) -> Study:
    def train(prepared: Prepared, seed: int, folder: RunFolder, _: Checkpoint) -> Trained:
        seeded, points = replace(settings, seed=seed), grid_points(settings)
        found = train_points(prepared, seeded, points, folder, executors, progress)
        if sampled := _sampled(found.board):
            # A summary says which fits are chosen. Test errors have no part in that.
            measure_in_full(_summarised(found, seeded, options), sampled, folder, executors.threads)
        return _summarised(found, seeded, options)

    return Study(train, settings.seed, resampling, executors.threads, progress)


def _summarised(found: Search, settings: ScanSettings, options: ReportOptions) -> Trained:
    reference = LinearReference.of(found)
    fits = {each: found.board[each.name].stored for each in grid_points(settings)}
    scan = collect(fits, settings, reference)
    summary = summarise_scan(found, scan, settings, reference, options)
    if found.problem.predicts:
        scan = of_prediction(scan, found.prepared.distortion.is_categorical)
    return Trained(summary, scan, found)


def _sampled(board: Leaderboard) -> set[str]:
    """A stored fit may have been measured on all rows, whatever a new one would be."""
    return {each.name for each in board.rivals if SAMPLED in each.stored.facts}


def require_theory(prepared: Prepared) -> None:
    """A scan's thresholds and gains are those of squared error, or of a target's classes."""
    distortion = prepared.distortion
    if not (distortion.is_plain_squared or (prepared.targets and distortion.is_categorical)):
        errors = " and ".join(dict.fromkeys(each.loss.error_name for each in distortion.groups))
        raise InputError(
            f"A scan's theory holds for squared error, and these columns are scored by {errors}. "
            "Use dimscan fit."
        )


def train_points(
    prepared: Prepared,
    settings: ScanSettings,
    points: Sequence[Point],
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> Search:
    """The grid takes the place of a fit's rival families."""
    linear = (kind for kind in METHODS.values() if kind.role != "rival" and kind.in_scans)
    found = search(prepared, settings, linear, LeastErrorRule(), folder, executors, progress)
    problem, board = found.problem, found.board
    samples = held_out_samples(problem, settings)
    if problem.predicts:
        trainer = TrainerSpec(_PREDICTION_TRAINER, (problem.on_all_components, settings))
    else:
        trainer = TrainerSpec(TRAINER, (problem.parts, settings, problem.variance, samples))
    fits = train_grid(settings, points, executors.executor(trainer), folder, progress)
    ranks = range(settings.latents + 1)
    board.add(Candidate(p.name, METHOD, "rival", ranks, fit) for p, fit in fits.items())
    if samples and _sampled(board):  # PCA competes on the same rows as they do
        errors = truncation_errors(problem.pca.axes, *samples[0])
        board[PCA].stored.measurements[VALIDATION] = errors / problem.variance
    return found


def held_out_samples(problem: Problem, settings: ScanSettings) -> tuple[Rows, Rows] | None:
    """Of the validation and the test rows, the same for every fit. None if all rows are used."""
    parts = problem.parts
    few = len(parts.validation.values) <= _VALIDATION_ROWS and len(parts.test.values) <= _TEST_ROWS
    if few or settings.protocol == "paper" or problem.predicts:
        return None
    rng = np.random.default_rng(settings.seed)
    _, checked = parts.validation.sample_with_extremes(_VALIDATION_ROWS, rng)
    return checked, parts.test.sample_with_extremes(_TEST_ROWS, rng)[1]
