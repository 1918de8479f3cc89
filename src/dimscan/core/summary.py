"""A run's answer, typed. docs/run-format.md says what it holds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dimscan.columns.transforms import baseline_name
from dimscan.core.data import Provenance
from dimscan.core.summary_parts import (
    ANGLES,
    BEST,
    COLUMNS,
    LINEAR_ENCODER,
    NESTED,
    OPTIONS,
    PARTIAL_PCA,
    PCA,
    VAE,
    ByRank,
    Curve,
    Depth,
    DistortionNames,
    FitDiagnostics,
    Folds,
    GivenSummary,
    HeldOutUnits,
    Rejection,
    Repeats,
    Signal,
    TaskSummary,
    WorstFeature,
)
from dimscan.messages import Message
from dimscan.numerics.arrays import FloatArray, IntArray, plain, shares_of
from dimscan.numerics.curves import resized
from dimscan.settings import (
    AUTO,
    TOLERANCES,
    USUAL_TOLERANCE,
    FitSettings,
    ReportOptions,
    ScanSettings,
    Tolerance,
    VariableKind,
    label,
)
from dimscan.wording import counted, is_exact, percent

# The letters that begin a code's name, and the kind of variable that they stand for.
PREFIXES: dict[str, VariableKind | None] = {"z": None, "n": None, "w": "linear", "pc": "pca"}
PREFIXES["a"] = "angles"  # which ordinary variables follow, as w1, w2, …

_LOOSER, _ROUND = (0.99, 0.95, 0.9, 0.8, 0.7, 0.5, 0.3, 0.2, 0.1), (0.5, 0.2, 0.1)
_MOST_LOOSER = 3
_FEW_VARIABLES = 10
_SLIGHT = 0.1  # of the features' mean variance
_AS_GOOD = 1.5  # times the error at the signal count: angles are fewer, and so copy less noise
_PAPERS_DEPTH = 4  # the one that its figures show


class Headline(NamedTuple):
    """The tolerance and the variables that are shown unless others are asked for."""

    tolerance: Tolerance
    rank: int  # of the best curve, even where another is `answering`


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary(Provenance):
    """Counts and their intervals are not held: each curve gives them at any tolerance."""

    settings: FitSettings | ScanSettings
    tolerance: Tolerance | None  # reported beside the standard six
    versions: list[dict[str, str]]
    # The data, as `SplitData.describe` gives them.
    features: list[str]
    input_features: list[str]
    rows: dict[str, int]
    trained_rows: dict[str, int]  # of the `delivered` models, and at least of the `tested` ones
    transforms: dict[str, Any]

    distortion: DistortionNames
    total_variance: float
    test_d0: float

    curves: Mapping[str, Curve]  # PCA's first, and the best last
    # Of the networks: their `total`, and the names of those under each flag.
    fits: dict[str, Any] = field(default_factory=lambda: {"total": 0, "diverged": []})
    task: TaskSummary | None = None
    given: GivenSummary | None = None
    held_out: HeldOutUnits | None = None  # once the curves have bands
    signal: Signal | None = None  # a prediction has none, nor has an old run
    looser: Sequence[float] = ()  # tolerances that suit the data, where 5% does not
    worst_features: Mapping[Tolerance, WorstFeature | None] = field(default_factory=dict)
    folds: Folds | None = None
    repeats: Repeats | None = None
    findings: list[str] = field(default_factory=list)

    # Of a fit alone.
    nested_model: str | None = None  # behind --nested
    diagnostics: FitDiagnostics = field(default_factory=lambda: FitDiagnostics())
    rejected: list[Rejection] = field(default_factory=list)
    cycles: int = 0  # that the rows go round; a scan and a prediction do not look
    unfinished: bool = False  # whether its command has more to train
    # The features of each model of own columns, rising. The last serves each K up to its length.
    column_sets: list[list[str]] = field(default_factory=list)
    forced_columns: list[str] = field(default_factory=list)  # by --keep
    # By model of linear variables: each one's |r| with its like from half of the training units.
    repeatability: dict[str, list[float | None]] = field(default_factory=dict)

    # Of `best` and of `pca`: by rank, the share of a test row's neighbours that the variables keep.
    neighbours: dict[str, ByRank] | None = None
    # Of a scan alone.
    depths: Sequence[Depth] = ()

    @property
    def kind(self) -> str:
        return self.settings.kind

    @property
    def learnt_from_all(self) -> bool:
        """Whether the delivered models did. Others like them then gave the errors."""
        return self.trained_rows["delivered"] == sum(self.rows.values())

    @property
    def tolerances(self) -> list[float]:
        """The standard six and its own, from loose to tight."""
        return ReportOptions(self.tolerance).tolerances

    @property
    def listed_tolerances(self) -> list[float]:
        """Those that summary.json has counts for."""
        return [*self.tolerances, *self.looser]

    @property
    def shown_tolerances(self) -> list[Tolerance]:
        """Those of the table, from loose to tight. With looser ones, the tightest say nothing."""
        if self.best.only_rank:
            return [self.headline.tolerance]
        kept = [t for t in self.tolerances if t >= USUAL_TOLERANCE and self.best.count(t)]
        is_loose = self.looser or self.is_noisy
        own = {*kept, *filter(None, [self.aim])} if is_loose else self.tolerances
        shown: list[Tolerance] = [*sorted({*self.looser, *own}, reverse=True)]
        wants_auto = self.tolerance == AUTO or self.in_noise(USUAL_TOLERANCE)
        if self.signal_count is not None and wants_auto:
            counts = [self.best.count(each) for each in (AUTO, *shown)]
            shown.insert(sum(k is not None and k <= (counts[0] or 0) for k in counts[1:]), AUTO)
        return shown

    @property
    def aim(self) -> float | None:
        """Its own tolerance, if that is a number."""
        return None if self.tolerance == AUTO else self.tolerance

    @property
    def signal_count(self) -> int | None:
        """None unless the error on hidden cells has a clear floor."""
        return self.signal["count"] if self.signal else None

    @property
    def noise_onset(self) -> int | None:
        """The signal count; or if that is of curved variables and the best are not, their own."""
        count, linear = self.best.count(AUTO), self.curves.get(LINEAR_ENCODER)
        if not (count and linear) or self.task:
            return count
        is_linear = self.best.models[count] in linear.models and not self.only_kind
        return max(count, linear.auto or 0) if is_linear else count

    @property
    def uncurved(self) -> str:
        """What to say if the variables at the signal count do not yet carry all of the signal."""
        if self.noise_onset == self.best.count(AUTO):
            return ""
        return Message(
            "So few must be curved, and {--effort:quick} finds those. Weighted sums, as here, need "
            "{count} to carry it all: {--encoder:linear} gives that many.",
            count=self.noise_onset,
        )

    def is_too_many(self, count: int | None) -> bool:
        """Whether it is None, or more than the features, as when each level takes a variable."""
        return count is None or count > len(self.features)

    def answering(self, tolerance: Tolerance) -> Curve:
        """The best, unless that takes too many variables and another line of the table does not."""

        def faults(curve: Curve) -> tuple[int | None, ...]:
            count = curve.count(tolerance)
            others = curve is not self.best, curve.name not in OPTIONS, count
            return count is None, self.is_too_many(count), *others

        unasked = (each for each in self.shown_curves if each.name != ANGLES)
        return self.best if self.settings.rank else min(unasked, key=faults)

    def is_reached(self, tolerance: Tolerance) -> bool:
        """By any line of the table."""
        return self.answering(tolerance).count(tolerance) is not None

    def option_for(self, curve: Curve) -> str:
        """What makes `encode` deliver another curve than the best, in brackets."""
        return Message("({option})", option=OPTIONS.get(curve.name, "which encode does not give"))

    def shortfall(self, error: str) -> str:
        """For one that no line of the table reaches."""
        curve = min(reversed(self.shown_curves), key=lambda each: each.floor)
        rank = curve.floor_rank
        where = "" if self.is_too_many(rank) else f", with {counted(rank, curve.noun)}"
        where = ", deep in the noise" if self.is_deep_in_noise(rank) else where
        return f"An error of {error} is out of reach. The floor is {percent(curve.floor)}{where}."

    def without_signal(self) -> str:
        return Message(
            "The error on hidden cells has no clear floor, so there is no signal count. "
            "{--tolerance:auto} takes {other} instead.",
            other=label(self.headline.tolerance),
        )

    def in_noise(self, tolerance: Tolerance) -> bool:
        """Whether it takes variables that copy noise, or is beyond them all."""
        count, onset = self.best.count(tolerance), self.noise_onset
        return not self.task and onset is not None and (count is None or count > onset)

    @property
    def is_noisy(self) -> bool:
        """Whether even the loosest standard tolerance lies in the noise."""
        return self.in_noise(TOLERANCES[0])

    def is_deep_in_noise(self, rank: int) -> bool:
        """Whether most of so many variables only copy noise, of which there is much."""
        return self.is_noisy and rank > 2 * max(1, self.noise_onset or 0)

    def with_networks(self, versions: list[dict[str, str]], warnings: Sequence[str]) -> "Summary":
        """With the versions that trained them, and any warnings of how they ended."""
        resumed = "This run was resumed under other versions; `versions` lists them all."
        warnings = [*self.warnings, *warnings, *[resumed] * (len(versions) > 1)]
        return replace(self, versions=versions or self.versions, warnings=warnings)

    def with_signal(self, signal: Signal | None) -> "Summary":
        """With that, and with the looser tolerances that are needed."""
        summary = replace(self, signal=signal).with_limits()
        if "noise_after" in self.diagnostics:
            onset = self.diagnostics | {"noise_after": summary.signal_count and summary.noise_onset}
            summary = replace(summary, diagnostics=onset)
        return replace(summary, looser=summary._looser_tolerances())

    def _looser_tolerances(self) -> list[float]:
        is_tight = self.is_noisy or self.is_too_many(self.best.count(TOLERANCES[0]))
        if self.task or self.best.only_rank or not is_tight:
            return []
        every = {each: self.best.count(each) for each in _LOOSER if each != self.aim}
        counts = {each: k for each, k in every.items() if k and not self.is_too_many(k)}
        tightest = {count: each for each, count in counts.items()}  # for each count
        reached = [each for each in counts if each in (*tightest.values(), *_ROUND)]
        usual = [each for each in reached if each in _ROUND]
        if self.signal_count is None:
            return sorted({*usual, *reached[-_MOST_LOOSER:]}, reverse=True)
        return [each for each in reached if not self.in_noise(each)][-_MOST_LOOSER:] or usual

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
        return self.curves[PCA if self.nested_model in (PCA, PARTIAL_PCA) else NESTED]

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
        """The ranks that answer a tolerance in the table, rising."""
        return sorted({k for k in map(self.best.rank_at, self.shown_tolerances) if k is not None})

    @property
    def ranks_of_note(self) -> list[int]:
        """Those and the headline's, but for 0."""
        return sorted({self.headline.rank, *self.answers} - {0})

    @property
    def headline(self) -> Headline:
        """The run's own tolerance, or 1%; if that is out of reach, the tightest that is not.

        The signal count takes the place of one that lies in the noise, unless the user chose it.
        Where nothing is shared, the first variable is shown all the same.
        """
        if rank := self.settings.rank:
            return Headline(just_above(self.best.judged[rank]) or USUAL_TOLERANCE, rank)
        wanted, highest = self.aim or USUAL_TOLERANCE, self.best.highest_rank
        chosen = self.aim and self.is_reached(self.aim)
        signal, asked = self.best.count(AUTO), self.tolerance == AUTO
        if signal is not None and (asked or (self.in_noise(wanted) and not chosen)):
            return Headline(AUTO, signal if self.task else max(1, signal))
        met = [each for each in sorted(self.listed_tolerances) if each >= wanted]
        met = list(filter(self.is_reached, met))
        # To keep every feature is to say nothing, so a looser tolerance comes before that.
        fewer = [each for each in met if self.best.count(each) in range(len(self.features))]
        tolerance = [*(() if self.aim or self.task else fewer), *met, wanted][0]
        if (rank := self.best.count(tolerance)) is None:
            onset = self.diagnostics.get("noise_after") or highest  # as an old run judged it
            rank = min(onset, _FEW_VARIABLES, highest)
        return Headline(tolerance, rank if self.task else max(1, rank))

    @property
    def only_kind(self) -> VariableKind | None:
        """What `fit --encoder` held its best to."""
        settings = self.settings
        return settings.only_kind(bool(self.task)) if isinstance(settings, FitSettings) else None

    def usual_rank(self, curve: Curve, tolerance: Tolerance | None = None) -> int:
        """This curve's count at that tolerance or the headline's, or else the headline's rank."""
        usual = self.headline
        own = None if self.settings.rank else curve.count(tolerance or usual.tolerance)
        return own or min(max(usual.rank, curve.fewest), curve.highest_rank)

    def curves_and_counts(self) -> dict[str, Any]:
        """The keys of summary.json that folds replace, and keep under `delivered`."""
        curves = self.curves.values()
        table = [
            {
                "tolerance": tolerance,
                **{curve.name: curve.count(tolerance) for curve in curves},
                "interval": self.best.interval(tolerance),
                "intervals": {curve.name: curve.interval(tolerance) for curve in curves},
            }
            for tolerance in self.listed_tolerances
        ]
        content = {"effective_dimension": table, "curves": {c.name: c.errors for c in curves}}
        if self.task:
            content["excess"] = {curve.name: curve.excess for curve in curves}
        return dict(plain(content))

    def with_limits(self) -> "Summary":
        """So that each curve has its count for auto, and omits no column that was forced in."""
        own = [COLUMNS, BEST] if self.only_kind == "columns" else [COLUMNS]
        curves = {
            name: replace(self._with_auto(curve), fewest=len(self.forced_columns) * (name in own))
            for name, curve in self.curves.items()
        }
        if not self.task and (rank := self.settings.rank):
            partial = (
                name for name, c in curves.items() if name != PCA or np.isnan(c.errors).any()
            )
            curves |= {name: replace(curves[name], only_rank=rank) for name in partial}
        return replace(self, curves=curves)

    def _with_auto(self, curve: Curve) -> Curve:
        """With a target, it is the fewest variables that predict as well as any."""
        if task := self.task:
            is_needed = not (self.given and self.best.count(USUAL_TOLERANCE) == 0)
            best = task.reference_rank * task.predictable * is_needed
            if curve.name != BEST:
                return replace(curve, auto=curve.count(USUAL_TOLERANCE))
            ends = [best, *(each or 0 for each in curve.interval(USUAL_TOLERANCE) or ())]
            return replace(
                curve, auto=best, auto_interval=[min(ends), max(ends)] if ends[1:] else None
            )
        if not (signal := self.signal):
            return curve
        linear = signal["linear_count"]  # of few rows there is none, and that curve is PCA's
        own = dict.fromkeys((PCA, LINEAR_ENCODER), signal["pca_count"])
        own |= {} if linear is None else {LINEAR_ENCODER: linear}
        if linear and ANGLES in (curve.name, curve.name == BEST and self.only_kind):
            level = _AS_GOOD * self.curves[LINEAR_ENCODER].errors[: linear + 1][-1]
            return replace(curve, auto=min(curve.count(level) or linear, linear))
        interval = signal["interval"] if curve.name == BEST else None
        return replace(curve, auto=own.get(curve.name, signal["count"]), auto_interval=interval)

    def worst_first(self, shares: FloatArray, variances: FloatArray) -> IntArray:
        """The outputs, by the share of its own test variance that each loses.

        A feature that hardly varies can lose many times that and do no harm, so those come last.
        Among those that lose all of it, the larger loss comes first.
        """
        if self.task:
            return np.argsort(-shares, kind="stable")
        sizes = shares_of(variances, np.full(1, variances.mean()))
        return np.lexsort((-shares * sizes, -np.minimum(shares, 1), sizes < _SLIGHT))

    def accuracy(self, curve: Curve) -> FloatArray | None:
        """By rank: the share of the categories' test cells whose level is rebuilt rightly."""
        return None if self.task else curve.scores.get("accuracy")

    @property
    def baseline(self) -> str:
        """Its name in a sentence."""
        return "partial " * bool(self.given) + self.plain_baseline

    @property
    def plain_baseline(self) -> str:
        return baseline_name(() if self.task else self.transforms)

    @property
    def tells_of_given(self) -> bool:
        """Not of a target that nothing predicts, the given columns included."""
        return bool(self.given) and (not self.task or self.task.predictable)

    @property
    def given_models(self) -> list[str]:
        """Those that start a curve with the given columns alone: the best's, and partial PCA's."""
        first = [str(self.best.models[0]), *{PARTIAL_PCA} & {*self.pca.models}]
        return first if self.given else []

    @property
    def of_rest(self) -> str:
        """To follow the name of a linear model. The effect of given columns may still be curved."""
        return " on what the given columns leave" * bool(self.given)

    def repeatability_of(self, model: str, rank: int) -> FloatArray | None:
        """Of its first variables, with NaN where it was not measured."""
        found = self.repeatability.get(model)
        return None if found is None else resized(np.array(found, np.float64), rank)

    def variable_names(self, rank: int, kind: VariableKind | None = None) -> list[str]:
        """Of that kind, or else of its best."""
        if (kind := kind or self.only_kind) == "columns":
            return self.kept_columns(rank)
        return self.code_names(next(p for p, own in PREFIXES.items() if own == kind), rank)

    def code_names(self, prefix: str, rank: int) -> list[str]:
        own = min(rank, self.cycles) if prefix == "a" else rank
        later = [f"w{number}" for number in range(1, rank - own + 1)]
        return [f"{prefix}{number}" for number in range(1, own + 1)] + later

    def kept_columns(self, rank: int) -> list[str]:
        return next((each for each in self.column_sets if len(each) >= rank), [])[:rank]

    def error_level(self, judged: Any) -> Any:
        """The error over D₀ that a tolerance, or an edge of a band, stands for."""
        floor = self.task.irreducible if self.task else 0.0
        return floor + judged * (1 - floor)


def just_above(error: float) -> float | None:
    """The least tolerance of two digits that this error meets, if there is a useful one."""
    if is_exact(error) or not 0 < error < 0.99:  # an excess can be below zero
        return None
    exponent = math.floor(math.log10(error)) - 1
    return float(f"{math.floor(error / 10**exponent) + 1}e{exponent}")
