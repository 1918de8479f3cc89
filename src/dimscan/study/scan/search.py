"""One training of a scan: the linear models, a β-VAE at each point, and what they show together."""

from collections.abc import Sequence
from dataclasses import replace

from dimscan.compute.executor import ExecutorFactory
from dimscan.compute.local import TrainerSpec
from dimscan.data.prepare import Prepared
from dimscan.errors import InputError
from dimscan.evaluation.leaderboard import VALIDATION, Candidate, Leaderboard
from dimscan.evaluation.rules import LeastErrorRule
from dimscan.families.network.jobs import FAMILY
from dimscan.families.registry import FAMILIES
from dimscan.progress import Progress
from dimscan.settings import ReportOptions, ResamplingOptions, ScanSettings
from dimscan.stats.pca import truncation_errors
from dimscan.store.curve import PCA
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import Point
from dimscan.study.held_out import measure_in_full
from dimscan.study.run import Checkpoint, Study
from dimscan.study.scan.grid import train_grid
from dimscan.study.scan.observables import collect, grid_points, of_prediction
from dimscan.study.scan.reference import LinearReference
from dimscan.study.scan.sampling import SAMPLED, held_out_samples
from dimscan.study.scan.summarise import summarise_scan
from dimscan.study.search import Search, search
from dimscan.study.summarise import Trained

TRAINER = "dimscan.study.scan.trainer:ScanTrainer"
_PREDICTION_TRAINER = "dimscan.study.scan.trainer:PredictionScanTrainer"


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
    linear = (kind for kind in FAMILIES.values() if kind.role != "rival" and kind.in_scans)
    found = search(prepared, settings, linear, LeastErrorRule(), folder, executors, progress)
    problem, board = found.problem, found.board
    samples = held_out_samples(problem, settings)
    if problem.predicts:
        trainer = TrainerSpec(_PREDICTION_TRAINER, (problem.on_all_components, settings))
    else:
        trainer = TrainerSpec(TRAINER, (problem.parts, settings, problem.variance, samples))
    fits = train_grid(settings, points, executors.executor(trainer), folder, progress)
    ranks = range(settings.latents + 1)
    board.add(Candidate(p.name, FAMILY, "rival", ranks, fit) for p, fit in fits.items())
    if samples and _sampled(board):  # PCA competes on the same rows as they do
        errors = truncation_errors(problem.pca.axes, *samples[0])
        board[PCA].stored.measurements[VALIDATION] = errors / problem.variance
    return found
