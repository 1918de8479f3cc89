"""The networks that the first release's search left in a folder. They still compete."""

import re

from dimscan.methods.network.jobs import NetworkJob, Shape
from dimscan.settings import FitSettings
from dimscan.store.folder import RunFolder

_NAME = re.compile(r"([a-z]+_)?(ordered_(pca|unrolled)|rank\d\d_\d\d)")


def superseded_jobs(folder: RunFolder) -> list[NetworkJob]:
    """Of a reconstruction. No search asks for these names any more."""
    names = sorted(path.stem for path in folder.model_path("any").parent.glob("*.safetensors"))
    stored = {name: folder.stored_model(name) for name in filter(_NAME.fullmatch, names)}
    return [
        NetworkJob(
            name,
            facts["rank"] or None,
            Shape(*(facts[each] for each in Shape._fields)),
            facts["steps"],
        )
        for name, model in stored.items()
        if model and (facts := model.facts)
    ]


def is_settled(folder: RunFolder, settings: FitSettings) -> bool:
    """Whether that search finished at this effort, so that its answer must stay as it is."""
    summary = folder.earlier_summary()
    if not summary or summary.unfinished or not isinstance(summary.settings, FitSettings):
        return False
    same = summary.settings.effort == settings.effort
    return same and 0 < summary.fits["total"] == len(superseded_jobs(folder))
