"""One training of a fit: every family in turn, and then what their models show together."""

from collections.abc import Collection
from dataclasses import replace

from dimscan.compute.executor import ExecutorFactory
from dimscan.data.prepare import Prepared
from dimscan.evaluation.rules import ReconstructionRule
from dimscan.families.kernel.base import KernelFamily
from dimscan.families.registry import FAMILIES
from dimscan.progress import Progress
from dimscan.settings import FitSettings, ResamplingOptions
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
    families: Collection[str] | None = None,
) -> Study:
    """`families` names those of a folder that already exists. By default it has them all."""
    kinds = [kind for name, kind in FAMILIES.items() if families is None or name in families]
    if settings.encoder == "pca":
        kinds = [kind for kind in kinds if not issubclass(kind, KernelFamily)]

    def concluded(found: Search) -> Trained:
        return Trained(summarise_fit(found, settings.tolerance), collect(found), found)

    def train(prepared: Prepared, seed: int, folder: RunFolder, checkpoint: Checkpoint) -> Trained:
        def pause(found: Search) -> None:
            checkpoint(lambda: concluded(found))

        seeded = replace(settings, seed=seed)
        rule = ReconstructionRule(prepared.scaler.transforms.reads_counts)
        return concluded(search(prepared, seeded, kinds, rule, folder, executors, progress, pause))

    return Study(train, settings.seed, resampling, executors.threads, progress)
