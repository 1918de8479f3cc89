"""What the summaries of a scan and of a fit have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from dimscan.data.prepare import Prepared
from dimscan.settings import FitSettings, ReportOptions, ScanSettings
from dimscan.stats.curves import effective_dimension
from dimscan.store.folder import FORMAT_VERSION
from dimscan.store.summary_dict import plain
from dimscan.study.baseline import Baseline
from dimscan.util.arrays import FloatArray


def summary_of(
    findings: Mapping[str, Any],
    warnings: Sequence[str],
    versions: Sequence[Mapping[str, str]],
    baseline: Baseline,
    prepared: Prepared,
    settings: FitSettings | ScanSettings,
    reading: ReportOptions,
) -> dict[str, Any]:
    """A study's own keys and warnings, among those of every run."""
    if len(versions) > 1:
        resumed = "This run was resumed under other versions; `versions` lists them all."
        warnings = [*warnings, resumed]
    summary: dict[str, Any] = plain(
        {
            "format_version": FORMAT_VERSION,
            "kind": "fit" if isinstance(settings, FitSettings) else "scan",
            **prepared.describe(),
            "tolerance": reading.tolerance,
            "warnings": [*prepared.warnings, *warnings],
            **findings,
            "total_variance": baseline.variance,
            "test_d0": baseline.test[0] * baseline.variance,
            "settings": asdict(settings),
            "versions": versions or [{"dimscan": version("dimscan")}],  # if nothing was trained
        }
    )
    return summary


def dimension_table(
    curves: Mapping[str, FloatArray], reading: ReportOptions
) -> list[dict[str, Any]]:
    """d_eff on each curve, at each tolerance."""
    return [
        {
            "tolerance": tolerance,
            **{name: effective_dimension(curve, tolerance) for name, curve in curves.items()},
        }
        for tolerance in reading.tolerances
    ]
