"""The curves and the other parts of a summary. docs/run-format.md says what each key holds.

The typed dictionaries are as summary.json has them, with None for what was not measured.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from dimscan.columns.categories import Label
from dimscan.columns.counts import Poisson
from dimscan.messages import Message, Option
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.curves import first_within
from dimscan.numerics.intervals import dimension_interval
from dimscan.settings import AUTO, Tolerance

# Every run has these two curves. The first is also the name of its model.
PCA, BEST = "pca", "best"
PARTIAL_PCA = "partial_pca"  # the model of that curve, where the effect of given columns is curved
LINEAR = "linear"  # the curve of a prediction's baseline
VAE = "vae"  # the curve of a scan's networks, of all depths together
NESTED = "ordered"  # the curve of a fit's one nested model
COLUMNS, LINEAR_ENCODER, ANGLES = "columns", "linear_encoder", "angles"  # of kinds of variable
OF_ENCODER = {"pca": PCA, "columns": COLUMNS, "linear": LINEAR_ENCODER, "angles": ANGLES}
OPTIONS = {name: Option("encoder", kind) for kind, name in OF_ENCODER.items()}  # that deliver each
OPTIONS[NESTED] = Option("nested")
_NOUNS = {
    BEST: "variable",
    PCA: "principal component",
    COLUMNS: "own column",
    LINEAR_ENCODER: "linear variable",
    ANGLES: "variable",
}
NO_CYCLE = Message(
    "No cycle was found in these data, so they have no variables that are angles. Leave out "
    "{--encoder:angles}. A scan, a fit with a target and an earlier release look for none, and a "
    "feature that is {--periodic} is not searched."
)
SPLIT_UP = "a category or an angle can take several"  # why there are more variables than features

ByRank = list[float | None]
AT_RANDOM, IN_RUNS, SPLIT_COUNTS = "at random", "runs of neighbours", Poisson.hidden  # of `hidden`


@dataclass(frozen=True, eq=False)
class Curve:
    """Arrays are indexed by K from 0, and are NaN at a rank that has no model."""

    name: str
    label: str | None  # in tables and legends; None if the curve is stored and not shown
    errors: FloatArray  # on the test rows, over their D₀
    models: Sequence[str | None]  # the name of the one behind each K
    excess: FloatArray | None = None  # with a target: the errors' excess over the irreducible
    band: FloatArray | None = None  # (2, ranks): the low and the high edge of `judged`
    # With a target: "r2", or "accuracy" and "balanced_accuracy". With categories: "accuracy".
    scores: Mapping[str, FloatArray] = field(default_factory=dict)
    fewest: int = 0  # no count is below this: the number of columns that --keep forces in
    only_rank: int | None = None  # the one that was searched, if so: then no count is known
    auto: int | None = None  # its count for --tolerance auto
    auto_interval: Sequence[int | None] | None = None

    @property
    def judged(self) -> FloatArray:
        """What a tolerance applies to."""
        return self.errors if self.excess is None else self.excess

    @property
    def highest_rank(self) -> int:
        return len(self.errors) - 1

    @property
    def floor_rank(self) -> int:
        return int(np.nanargmin(self.judged))

    @property
    def floor(self) -> float:
        return float(self.judged[self.floor_rank])

    @property
    def noun(self) -> str:
        """What one of its variables is called."""
        return _NOUNS.get(self.name, f"“{self.label}” variable")

    @property
    def score(self) -> FloatArray:
        """With a target: the accuracy, or else R²."""
        return self.scores["accuracy" if "accuracy" in self.scores else "r2"]

    def count(self, tolerance: Tolerance) -> int | None:
        """The fewest variables within `tolerance`, or None if it is out of reach."""
        if self.only_rank:
            return None
        if tolerance == AUTO:
            return self.auto and min(max(self.auto, self.fewest), self.highest_rank)
        return first_within(np.append(self.judged[0], self._allowed(self.judged)[1:]), tolerance)

    def rank_at(self, tolerance: Tolerance) -> int | None:
        """The number of variables to show for it."""
        return self.only_rank or self.count(tolerance)

    def interval(self, tolerance: Tolerance) -> Sequence[int | None] | None:
        """That count on each edge of the band, or None if there is no band."""
        if tolerance == AUTO:
            return self.auto_interval
        if self.band is None or self.only_rank:
            return None
        ends = dimension_interval(self._allowed(self.band), tolerance)
        if ends and self.excess is not None and self.name == BEST:  # some rank of it is the best
            return [self.highest_rank if each is None else each for each in ends]
        return ends

    def _allowed(self, errors: FloatArray) -> FloatArray:
        return np.where(np.arange(errors.shape[-1]) < self.fewest, np.nan, errors)


def depth_curve(depth: int, errors: FloatArray, models: Sequence[str | None], **more: Any) -> Curve:
    return Curve(f"depth {depth}", f"VAE, depth {depth}", errors, models, **more)


class DistortionNames(NamedTuple):
    losses: list[str]  # the kinds in use
    error: str  # such as "mean squared error"
    total: str  # that error with no variable, such as "variance"
    dispersion: float | None = None  # of a negative binomial


class HeldOutUnits(NamedTuple):
    """What the intervals resample."""

    unit: str  # such as "rows" or "blocks"
    count: int  # type: ignore[assignment]


class WorstFeature(TypedDict):
    name: str
    error: float  # as a share of its own


class Signal(TypedDict):
    """Errors on hidden cells, over that of the mean. With no clear floor it has curves alone."""

    floor: float | None
    floor_interval: list[float | None] | None
    unshared: float | None  # the floor, unless that is mostly owed to hiding
    count: int | None
    interval: list[int] | None
    pca_count: int | None
    linear_count: int | None
    curve: ByRank
    pca_curve: ByRank
    band: dict[str, ByRank]  # the `low` and the `high` edge of `curve`
    hidden: str  # how the cells were chosen
    worst_feature: NotRequired[WorstFeature | None]


class Without(TypedDict):
    """The fewest variables that reach an error with nothing given, at the instant effort."""

    error: float  # over D₀
    count: int | None


class GivenSummary(TypedDict):
    """Shares of D₀, on the test rows."""

    names: list[str]
    explained: float  # by those columns alone
    added: list[float]  # by each, to those before it
    curved: bool  # whether their effect is
    aligned: bool  # whether the best variables of any rank are shifted to align batches
    without: Without | None


class Rejection(TypedDict):
    """A space-filling code that would have led at its rank."""

    fit: str
    rank: int
    error: float
    perturbed_error: NotRequired[float]
    rate: float | None
    torn: float
    kept_gain: float


class FitDiagnostics(TypedDict, total=False):
    """Lists describe the model behind each K of `best`. A prediction has the first three alone."""

    rate: ByRank
    torn: ByRank
    kept_gain: ByRank
    perturbed_error: ByRank
    validation_error: list[float]
    pca_validation_error: list[float]
    utilities: list[float]  # from rank 1
    linear: bool
    floor: float | None  # None unless every rank was searched
    floor_rank: int | None
    noise_after: int | None


class OperatingPoint(TypedDict):
    temperature: float
    active: int
    rate: float
    validation_error: float
    error: float
    accuracy: float | None


class DepthDiagnostics(TypedDict, total=False):
    """The paper's read-outs. Lists run from rank 1."""

    utilities: ByRank
    thresholds: ByRank
    resolved_ranks: int
    identity_r2: float | None
    order_agreement: int
    ranking_agreement: dict[str, dict[str, float]]
    # These presume that the error can fall to zero, so a prediction has none of them.
    pca_weights: list[float]
    floor: float
    crossover_rank: int | None
    power_law_window: list[int] | None
    power_law_exponent: float | None
    power_law_amplitude: float | None
    power_law_r2: float | None
    utility_exponent: float | None
    operating_points: list[OperatingPoint]  # of a prediction alone


class Depth(NamedTuple):
    """A scan's networks of one depth. With folds, these are still of the main split."""

    depth: int
    curve: Curve
    diagnostics: DepthDiagnostics


class CountByRun(TypedDict):
    """The count at one tolerance, in each fold or with each seed."""

    tolerance: float
    best: list[int | None]
    pca: NotRequired[list[int | None]]


class Folds(TypedDict):
    count: int
    effective_dimension: list[CountByRun]
    delivered: dict[str, Any]  # the main split's curves and counts, under summary.json's own keys


class Agreement(TypedDict):
    """Of each variable at one rank, with its match under another seed."""

    rank: int
    correlation: list[float]
    span: ByRank


class Repeats(TypedDict):
    seeds: list[int]
    curves: list[ByRank]
    effective_dimension: list[CountByRun]
    variables: list[Agreement]


class Weights(TypedDict):
    """Variables that are weighted sums, in the input's units."""

    columns: list[str]
    variables: list[list[float]]
    constants: list[float]
    scales: list[float]


@dataclass(frozen=True)
class TaskSummary:
    """What was predicted, and how well it can be."""

    kind: str
    targets: list[str]
    classes: list[Label]
    missing_rows: int
    reference_rank: int  # the fewest variables that validation rows found as good as any
    linear: bool  # whether the linear model leads up to that rank
    linear_penalty: float
    linear_eigenvalues: list[float] | None
    most_variables: int
    validation_error: list[float]
    # These are read off the test rows.
    predictable: bool = False
    irreducible: float = 1.0
    irreducible_interval: list[float | None] | None = None
    score_by_output: list[ByRank] | None = None
    weights: Weights | None = None

    @property
    def linear_model(self) -> str:
        if self.classes:
            return "logistic regression"
        return "reduced-rank regression" if len(self.targets) > 1 else "linear regression"

    @property
    def score_name(self) -> str:
        return "accuracy" if self.classes else "R²"

    def score_text(self, score: float) -> str:
        if self.classes:
            return f"{score:.1%}"
        # Enough digits that a close fit is not rounded to a perfect one.
        return f"{score:z.{int(np.clip(np.ceil(1 - np.log10(max(1 - score, 1e-6))), 3, 6))}f}"

    def score_phrase(self, score: float) -> str:
        """Such as "an R² of 0.912"."""
        return f"an {self.score_name} of {self.score_text(score)}"
