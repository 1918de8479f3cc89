"""One training of a fit: every family in turn, and then what their models show together."""

from dataclasses import replace

from dimscan.compute.executor import ExecutorFactory
from dimscan.data.prepare import Prepared
from dimscan.evaluation.rules import ReconstructionRule
from dimscan.families.registry import FAMILIES
from dimscan.progress import Progress
from dimscan.settings import FitSettings, ResamplingOptions
from dimscan.store.folder import RunFolder
from dimscan.study.fit.observables import collect
from dimscan.study.fit.summarise import summarise_fit
from dimscan.study.run import Study
from dimscan.study.search import search
from dimscan.study.summarise import Trained


def fit_study(
    settings: FitSettings,
    resampling: ResamplingOptions,
    executors: ExecutorFactory,
    progress: Progress,
) -> Study:
    def train(prepared: Prepared, seed: int, folder: RunFolder) -> Trained:
        seeded, families = replace(settings, seed=seed), FAMILIES.values()
        found = search(
            prepared, seeded, families, ReconstructionRule(), folder, executors, progress
        )
        return Trained(summarise_fit(found, settings.tolerance), collect(found), found)

    return Study(train, settings.seed, resampling, executors.threads, progress)
