"""One training of a fit: every family in turn, and then what their models show together."""

from dataclasses import replace

from dimscan.compute.executor import ExecutorFactory
from dimscan.data.prepare import Prepared
from dimscan.evaluation.folding import MOST_TORN
from dimscan.evaluation.rules import ReconstructionRule
from dimscan.families.kernel.base import KernelFamily
from dimscan.families.kernel.projected import ProjectedFamily
from dimscan.families.network.earlier_search import is_settled
from dimscan.families.registry import FAMILIES
from dimscan.progress import Progress
from dimscan.settings import FitSettings, ResamplingOptions
from dimscan.store import upgrade
from dimscan.store.folder import RunFolder
from dimscan.study.fit.observables import collect
from dimscan.study.fit.summarise import summarise_fit
from dimscan.study.run import Checkpoint, Study
from dimscan.study.search import Search, search
from dimscan.study.summarise import Trained


def fit_study(
    settings: FitSettings,
    resampling: ResamplingOptions,
    executors: ExecutorFactory,
    progress: Progress,
    begun: RunFolder | None = None,
) -> Study:
    """A folder that was `begun` keeps its families, and the rules that chose their models."""
    families = upgrade.families(begun.read_manifest() or {}) if begun else FAMILIES
    is_current = ProjectedFamily.name in families
    most_torn = MOST_TORN if is_current else upgrade.MOST_TORN
    settled = bool(begun and is_settled(begun, settings))
    kinds = [kind for name, kind in FAMILIES.items() if name in families]
    if settings.encoder == "pca":
        kinds = [kind for kind in kinds if not issubclass(kind, KernelFamily)]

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
