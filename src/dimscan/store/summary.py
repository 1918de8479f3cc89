"""A run's answer, typed. `store.summary_json` turns it into summary.json and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dimscan.settings import FitSettings, ReportOptions, ScanSettings, VariableKind
from dimscan.stats.curves import resized
from dimscan.store.curve import BEST, COLUMNS, NESTED, PCA, VAE, Curve
from dimscan.store.summary_parts import (
    Depth,
    DistortionNames,
    FitDiagnostics,
    Folds,
    HeldOutUnits,
    Rejection,
    Repeats,
    TaskSummary,
    WorstFeature,
)
from dimscan.util.arrays import FloatArray

# The letters that begin a code's name, and the kind of variable that they stand for.
PREFIXES: dict[str, VariableKind | None] = {"z": None, "n": None, "w": "linear", "pc": "pca"}

_USUAL_TOLERANCE = 0.01
_FEW_VARIABLES = 10
_PAPERS_DEPTH = 4  # the one that its figures show


class Headline(NamedTuple):
    """The tolerance and the variables that are shown unless others are asked for."""

    tolerance: float
    rank: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary:
    """Counts and their intervals are not held: each curve gives them at any tolerance."""

    settings: FitSettings | ScanSettings
    tolerance: float | None  # reported beside the standard six
    versions: list[dict[str, str]]
    warnings: list[str]

    # The data, as `Prepared.describe` gives them.
    features: list[str]
    input_features: list[str]
    rows: dict[str, int]
    split: str
    weighted_by_area: bool
    transforms: dict[str, Any]
    reading: dict[str, Any]
    dropped_rows: int
    unsampled_rows: int
    dropped_columns: dict[str, str]
    fingerprint: str
    outlier_rows: list[str]
    caveats: list[dict[str, str]]  # the `text` and the `fix` of each
    distortion: DistortionNames
    total_variance: float
    test_d0: float

    curves: Mapping[str, Curve]  # PCA's first, and the best last
    fits: dict[str, Any]  # of the networks: their `total`, and the names of those under each flag
    task: TaskSummary | None = None
    held_out: HeldOutUnits | None = None  # once the curves have bands
    worst_features: Mapping[float, WorstFeature | None] = field(default_factory=dict)
    folds: Folds | None = None
    repeats: Repeats | None = None
    findings: list[str] = field(default_factory=list)

    # Of a fit alone.
    nested_model: str | None = None  # behind --nested
    diagnostics: FitDiagnostics = field(default_factory=lambda: FitDiagnostics())
    rejected: list[Rejection] = field(default_factory=list)
    unfinished: bool = False  # whether its command has more to train
    # The features of each model of own columns, rising. The last serves each K up to its length.
    column_sets: list[list[str]] = field(default_factory=list)
    forced_columns: list[str] = field(default_factory=list)  # by --keep
    # By model of linear variables: each one's |r| with its like from half of the training units.
    repeatability: dict[str, list[float | None]] = field(default_factory=dict)

    # Of a scan alone.
    depths: Sequence[Depth] = ()

    @property
    def kind(self) -> str:
        return self.settings.kind

    @property
    def tolerances(self) -> list[float]:
        """Those of the table, from loose to tight."""
        return ReportOptions(self.tolerance).tolerances

    @property
    def pca(self) -> Curve:
        return self.curves[PCA]

    @property
    def best(self) -> Curve:
        """What `encode` delivers."""
        return self.curves[BEST]

    @property
    def nested(self) -> Curve:
        """What `encode --nested` delivers."""
        return self.curves[PCA if self.nested_model == PCA else NESTED]

    @property
    def shown_curves(self) -> list[Curve]:
        """Those for a table or a chart, each with a label: PCA's first, and the best last."""
        *others, best = (curve for curve in self.curves.values() if curve.label)
        if not self.depths or self.folds:  # a depth's curve is of the main split alone
            return [*others, best]
        pooled = [self.curves[VAE]] if len(self.depths) > 1 else []
        others = [curve for curve in others if curve.name != VAE]
        return [*others, *(each.curve for each in self.depths), *pooled, best]

    @property
    def shown_depth(self) -> Depth:
        """The one that a scan's diagnostics describe."""
        return next((each for each in self.depths if each.depth == _PAPERS_DEPTH), self.depths[0])

    @property
    def outputs(self) -> list[str]:
        """The names of what the variables give: the features that vary, targets, or classes."""
        task = self.task
        return list(map(str, task.classes or task.targets) if task else self.features)

    @property
    def output_kind(self) -> str:
        """What one of those is called."""
        return "feature" if self.task is None else "class" if self.task.classes else "target"

    @property
    def answers(self) -> list[int]:
        """The ranks that answer a listed tolerance, rising."""
        return sorted({k for k in map(self.best.count, self.tolerances) if k is not None})

    @property
    def ranks_of_note(self) -> list[int]:
        """Those and the headline's, but for 0."""
        return sorted({self.headline.rank, *self.answers} - {0})

    @property
    def headline(self) -> Headline:
        """The run's own tolerance, or 1%; if that is out of reach, the tightest that is not.

        If all are, the variables are the first few before any noise.
        """
        wanted, highest = self.tolerance or _USUAL_TOLERANCE, self.best.highest_rank
        counts = ((each, self.best.count(each)) for each in reversed(self.tolerances))
        met = [Headline(each, k) for each, k in counts if each >= wanted and k is not None]
        # To keep every feature is to say nothing, so a looser tolerance comes before that.
        telling = self.tolerance or self.task
        fewer = [each for each in met if telling or each.rank < len(self.features)]
        if met:
            return (fewer or met)[0]
        onset = self.diagnostics.get("noise_after") or highest
        return Headline(wanted, min(onset, _FEW_VARIABLES, highest))

    @property
    def only_kind(self) -> VariableKind | None:
        """What `fit --encoder` held its best to."""
        settings = self.settings
        return settings.only_kind(bool(self.task)) if isinstance(settings, FitSettings) else None

    def usual_rank(self, curve: Curve, tolerance: float | None = None) -> int:
        """This curve's count at that tolerance or the headline's, or else the headline's rank."""
        usual = self.headline
        own = curve.count(tolerance or usual.tolerance)
        return own or min(max(usual.rank, curve.fewest), curve.highest_rank)

    def with_forced_columns(self) -> "Summary":
        """So that no count of own columns leaves out one that was forced in."""
        own = [COLUMNS, BEST] if self.only_kind == "columns" else [COLUMNS]
        fewest = len(self.forced_columns)
        curves = {n: replace(c, fewest=fewest) if n in own else c for n, c in self.curves.items()}
        return replace(self, curves=curves)

    def repeatability_of(self, model: str, rank: int) -> FloatArray | None:
        """Of its first variables, with NaN where it was not measured."""
        found = self.repeatability.get(model)
        return None if found is None else resized(np.array(found, np.float64), rank)

    def variable_names(self, rank: int, kind: VariableKind | None = None) -> list[str]:
        """Of that kind, or else of its best."""
        if (kind := kind or self.only_kind) == "columns":
            return self.kept_columns(rank)
        prefix = next(prefix for prefix, own in PREFIXES.items() if own == kind)
        return [f"{prefix}{number}" for number in range(1, rank + 1)]

    def kept_columns(self, rank: int) -> list[str]:
        return next((each for each in self.column_sets if len(each) >= rank), [])[:rank]

    def error_level(self, judged: Any) -> Any:
        """The error over D₀ that a tolerance, or an edge of a band, stands for."""
        floor = self.task.irreducible if self.task else 0.0
        return floor + judged * (1 - floor)
