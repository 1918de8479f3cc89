"""One training of a fit: every method in turn, and then what their models show together."""

from dataclasses import replace

from dimscan.core.fit import Checkpoint, Study
from dimscan.core.fit_summary import summarise_fit
from dimscan.core.folding import MOST_TORN
from dimscan.core.rules import ReconstructionRule
from dimscan.core.search import Search, search
from dimscan.core.summarise import Trained
from dimscan.intake.prepare import Prepared
from dimscan.methods.kernel.base import KernelMethod
from dimscan.methods.kernel.projected import ProjectedMethod
from dimscan.methods.network.earlier_search import is_settled
from dimscan.methods.registry import METHODS
from dimscan.progress import Progress
from dimscan.settings import FitSettings, ResamplingOptions
from dimscan.store import legacy as upgrade
from dimscan.store.folder import RunFolder
from dimscan.store.observables import collect
from dimscan.workers.executor import ExecutorFactory


def fit_study(
    settings: FitSettings,
    resampling: ResamplingOptions,
    executors: ExecutorFactory,
    progress: Progress,
    begun: RunFolder | None = None,
) -> Study:
    """A folder that was `begun` keeps its methods, and the rules that chose their models."""
    methods = upgrade.families(begun.read_manifest() or {}) if begun else METHODS
    is_current = ProjectedMethod.name in methods
    most_torn = MOST_TORN if is_current else upgrade.MOST_TORN
    settled = bool(begun and is_settled(begun, settings))
    kinds = [kind for name, kind in METHODS.items() if name in methods]
    if settings.encoder == "pca":
        kinds = [kind for kind in kinds if not issubclass(kind, KernelMethod)]

    def concluded(found: Search) -> Trained:
        return Trained(summarise_fit(found, settings.tolerance), collect(found), found)

    def train(prepared: Prepared, seed: int, folder: RunFolder, checkpoint: Checkpoint) -> Trained:
        def pause(found: Search) -> None:
            checkpoint(lambda: concluded(found))

        seeded = replace(settings, seed=seed)
        rule = ReconstructionRule(prepared.scaler.transforms.reads_counts, most_torn)
        return concluded(
            search(
                prepared,
                seeded,
                kinds,
                rule,
                folder,
                executors,
                progress,
                pause,
                settled,
                is_current,
            )
        )

    return Study(train, settings.seed, resampling, executors.threads, progress)
