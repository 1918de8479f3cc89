"""What a supervised fit and scan both start from, and the summary that both end with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dimscan.data.prepare import Prepared
from dimscan.settings import FitSettings, ReportOptions, ScanSettings
from dimscan.stats.pca import principal_components
from dimscan.stats.regression import modes
from dimscan.store.basis import Basis
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import PCA, StoredModel
from dimscan.store.summary_dict import Summary
from dimscan.study.baseline import Baseline
from dimscan.study.summarise import summary_of
from dimscan.study.supervised import verdict
from dimscan.study.supervised.baselines import Baselines, fit_baselines, linear_name
from dimscan.study.supervised.material import Material, material_of
from dimscan.study.supervised.standings import Standings
from dimscan.util.threads import one_thread


@dataclass(frozen=True)
class Ground:
    prepared: Prepared
    folder: RunFolder
    material: Material
    baselines: Baselines
    # Its weights are reduced-rank regression's eigenvalues, and its errors those of PCA's scores.
    baseline: Baseline

    @classmethod
    def laid(cls, prepared: Prepared, folder: RunFolder, seed: int) -> "Ground":
        """With the basis and the linear models stored."""
        variances, axes = components = principal_components(*prepared.feature_parts.train)
        material = material_of(prepared, components, seed)
        with one_thread():
            baselines = fit_baselines(material, seed)
        weights, scalers = variances / variances.sum(), (prepared.layout, prepared.targets)
        folder.write_basis(Basis(prepared.input_features, prepared.scaler, axes, weights, *scalers))
        folder.write_fit(PCA, baselines.pca)
        for rank, fit in enumerate(baselines.linear):
            folder.write_fit(linear_name(rank), fit)
        eigenvalues = modes(baselines.line, material.variances).variances / material.variance
        errors = (baselines.pca.measurements[f"{part}distortion"] for part in ("validation_", ""))
        baseline = Baseline(material.variance, axes, eigenvalues, *errors)
        return cls(prepared, folder, material, baselines, baseline)

    def standings(self, networks: Mapping[str, StoredModel]) -> Standings:
        return Standings(self.baselines.linear, networks, len(self.material.validation_units))

    def summary(
        self,
        standings: Standings,
        own: Summary,
        warnings: Sequence[str],
        versions: Sequence[Mapping[str, str]],
        settings: FitSettings | ScanSettings,
        reading: ReportOptions,
    ) -> Summary:
        """`own` has the keys of a fit or a scan, with the `chosen` models of its own curves."""
        prepared, baseline = self.prepared, self.baseline
        chosen = {
            "linear": [choice.name for choice in standings.linear],
            **own["chosen"],
            "best": [choice.name for choice in standings.leaders],
        }
        own = own | {"chosen": chosen}
        summary = summary_of(own, warnings, versions, baseline, prepared, settings, reading)
        is_line = self.material.distortion.prior is None
        task: dict[str, Any] = {
            "reference_rank": standings.reference,
            "linear_penalty": self.baselines.penalty,
            "linear_eigenvalues": baseline.weights.tolist() if is_line else None,
            "linear": all(
                c in standings.linear for c in standings.leaders[: standings.reference + 1]
            ),
            "most_variables": self.material.most_variables(settings.encoder),
            "validation_error": [
                standings.measured(choice) / float(baseline.validation[0])
                for choice in standings.leaders
            ],
        }
        summary["task"] |= task
        held_out = verdict.measure(summary, prepared, self.folder)
        return verdict.judged(summary, [(1.0, held_out)], prepared.unit)
